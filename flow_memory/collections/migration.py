"""Creates, extends and drops a collection's tables."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from flow_memory.collections import keywords, queries
from flow_memory.collections.catalog import COLLECTIONS, RECEIPTS, SIGNS
from flow_memory.collections.declaration import retyped
from flow_memory.collections.schema import INDEXED_BYTES, Readings, Schema
from flow_memory.collections.session import Session
from flow_memory.collections.tables import Tables, plain_name
from flow_memory.collections.values import checked_value, retyped_text, unknown
from flow_memory.errors import Conflict, InvalidInput, LimitExceeded


def merged(name: str, old: Schema, new: Schema) -> Schema:
    """Combine two schemas. What `new` leaves out is kept, because other workers may still be on the old code."""
    remedy = "That could lose data. Add another field, or export the records, drop the collection and import them."
    if old.key != new.key:
        raise InvalidInput(f"The key of {name!r} is {old.key!r}, and cannot become {new.key!r}. {remedy}")
    for field, kind in new.fields.items():
        if (was := old.fields.get(field, kind)) is not kind:
            raise InvalidInput(
                f"Field {field!r} of {name!r} is {was.__name__}, and cannot become {kind.__name__}.",
                f"Declare it as {was.__name__}, or add another field. Only an import changes a field's type, to str "
                "with as_text or to Decimal with as_decimal.",
            )
    for field, target in new.links.items():
        if old.links.get(field, None if field == old.key else target) != target:
            raise InvalidInput(f"Field {field!r} of {name!r} cannot be linked to {target!r} now. {remedy}")
    if old.owner and new.owner not in (None, old.owner):
        raise InvalidInput(
            f"The owner of {name!r} is {old.owner!r}, and cannot become {new.owner!r}: that would give its records to "
            "other users. Export the records, drop the collection and import them."
        )
    kept = old.fields.keys() - new.fields.keys()
    required = {*(field for field in old.required if field in kept), *new.required}
    fields = old.fields | new.fields
    return Schema(
        fields,
        old.key,
        old.generates_keys or new.generates_keys,
        [field for field in fields if field in required],
        {field: value for field, value in old.defaults.items() if field in kept} | new.defaults,
        list(dict.fromkeys(old.index + new.index)),
        list(dict.fromkeys(old.unique + new.unique)),
        list(dict.fromkeys(old.search + new.search)),
        old.links | new.links,
        old.owner or new.owner,
    )


def create(session: Session, name: str, wanted: Schema) -> Tables:
    """Create the collection, or add the fields, indexes and links that it lacks."""
    session.lock_definitions([name], linked=wanted.links.values())
    _check_links(session, name, wanted)
    if name in session.collections:
        old = session.lock(name)
        if (schema := merged(name, old.schema, wanted)) == old.schema:
            return old
    else:
        old, schema = _create_with_key_only(session, name, wanted), wanted
    columns = dict(old.columns)
    for field in schema.fields:
        columns.setdefault(field, plain_name(field, columns.values()))
    new = replace(old, schema=schema, columns=columns, life=secrets.token_hex(8))
    if not old.schema.search:
        new = replace(new, uses_pgvector=session.database.has_pgvector)
    _save(session, new)
    records = session.execute(sa.select(sa.func.count()).select_from(new.records)).scalar_one()
    session.allow_for(records)
    _add_columns(session, new, [field for field in schema.fields if field not in old.schema.fields])
    if records:
        _fill_in_defaults(session, old.schema, new)
        _check_records(session, old.schema, new)
    _execute_all(session, _links_and_indexes(session, old.schema, new))
    if schema.search != old.schema.search:
        _index_text(session, old.schema, new)
    return session.lock(name)


def retype(session: Session, name: str, kinds: Mapping[str, type]) -> None:
    """Give fields the type `str` or `Decimal`, in every record. The caller must have called `lock_definitions`."""
    old = session.lock(name)
    columns, key, table = dict(old.columns), old.schema.key, f'"{old.table_name}"'
    for field in kinds:
        if field in old.schema.links or (field == key and session.links_to(name)):
            raise InvalidInput(f"Field {field!r} of {name!r} is one end of a link, so its type cannot change.")
        # With a new name for the column, a read that began earlier fails and begins again. It would find it empty.
        columns[field] = plain_name(field, {*old.columns.values(), *columns.values()})
    new = replace(old, schema=retyped(old.schema, kinds), columns=columns, life=secrets.token_hex(8))
    _save(session, new)
    rows = queries.row_ids(session, old, None, key)
    session.allow_for(len(rows))
    _add_columns(session, new, kinds)
    update = new.records.update().where(new.records.c._row == sa.bindparam("_old"))
    for page in queries.batches(rows, queries.PAGE):
        converted = []
        for row in queries.rows_with_ids(session, old, page):
            record = old.record_of(row)
            for field in (field for field in kinds if record[field] is not None):
                what = f"Field {field!r} of the stored record {str(record[key])!r:.80}"
                record[field] = checked_value(session.settings, kinds[field], retyped_text(record[field]), what)
            values = new.row_of(record)
            converted.append({each: values[each] for field in kinds for each in new.types(field)} | {"_old": row._row})
        session.execute(update, converted)

    def in_receipt(field: str, value: Any) -> Any:
        return retyped_text(value) if field in kinds and value is not None else value

    # A repeated write is answered from its receipt, in which `forget_user` must also recognise keys and owners.
    session.edit_receipts(
        old, partial(in_receipt, key), lambda record: {field: in_receipt(field, record[field]) for field in record}
    )
    # Most indexes end with the key, so all are made again.
    indexes = [
        old.own_name("key"),
        *(each for field in columns if field != key for each in _indexes(old, old.schema, field)),
    ]
    _execute_all(session, (f'DROP INDEX "{each}"' for each in indexes))
    _execute_all(session, (f'ALTER TABLE {table} DROP COLUMN "{each}"' for field in kinds for each in old.types(field)))
    _execute_all(session, [_key_index(new), *_links_and_indexes(session, Schema({}, key), new)])


def _save(session: Session, tables: Tables) -> None:
    session.execute(COLLECTIONS.update().where(COLLECTIONS.c.id == tables.id).values(definition=tables.definition))
    session.revise_catalog()


def _key_index(tables: Tables) -> str:
    column = tables.columns[tables.schema.key]
    return f'CREATE UNIQUE INDEX {tables.own_name("key")} ON "{tables.table_name}" ("{column}")'


def _check_links(session: Session, name: str, schema: Schema) -> None:
    for field, collection in schema.links.items():
        if collection != name and collection not in session.collections:
            problem = unknown(f"Field {field!r} links to the unknown collection", collection, session.collections)
            raise InvalidInput(f"{problem} Create that one first.")
        if collection == name and field == schema.key:
            raise InvalidInput(f"The key {field!r} cannot link to its own collection.")
        other = schema if collection == name else session.tables(collection).schema
        if (kind := other.fields[other.key]) is not schema.fields[field]:
            raise InvalidInput(
                f"Field {field!r} links to {collection!r}, so it must be of type {kind.__name__}, like that key."
            )


def _create_with_key_only(session: Session, name: str, wanted: Schema) -> Tables:
    """Create the table with only its key. `create` then adds the other fields, as it does to an existing collection."""
    (number, table_name), key = _reserve(session, name), wanted.key
    links = {key: wanted.links[key]} if key in wanted.links else {}
    schema = Schema({key: wanted.fields[key]}, key, links=links)
    tables = Tables(session.sql, number, name, table_name, schema, {key: plain_name(key, ())}, False, "")
    row = f"_row {_type(session, session.sql.row_id)} CONSTRAINT {tables.own_name('rows')} PRIMARY KEY"
    column, *others = _column_definitions(session, tables, key)
    create_table = f'CREATE TABLE "{table_name}" ({", ".join([row, f"{column} NOT NULL", *others])})'
    _execute_all(session, [create_table, _key_index(tables)])
    entry = COLLECTIONS.insert().values(id=number, project=session.settings.project, name=name, table_name=table_name)
    session.execute(entry.values(definition=tables.definition, changes=0, last_key=0))
    return tables


def _reserve(session: Session, name: str) -> tuple[int, str]:
    """Choose a new collection's id and table name. Those that open transactions have chosen are locked, and skipped."""
    is_ours: dict[int | str, bool] = {}
    while True:
        entries = session.execute(sa.select(COLLECTIONS.c.id, COLLECTIONS.c.table_name)).all()
        taken = {*(part for each in entries for part in each), *sa.inspect(session.connection).get_table_names()}
        taken.update(each for each in is_ours if not is_ours[each])
        number = 1 + max((each for each in taken if isinstance(each, int)), default=0)
        chosen = number, plain_name(f"{session.settings.project} {name}", taken)
        # Look again once they are locked, since another may have committed them just before.
        if all(each in is_ours for each in chosen):
            return chosen
        for each in chosen:
            is_ours[each] = session.execute(sa.select(session.sql.try_lock(f"table {each!r}"))).scalar_one()


def _execute_all(session: Session, statements: Iterable[str]) -> None:
    for statement in statements:
        session.connection.exec_driver_sql(statement)


def _type(session: Session, kind: sa.types.TypeEngine[object] | sa.types.TypeEngine[int]) -> str:
    return kind.compile(session.connection.dialect)


def _reference(session: Session, tables: Tables, field: str) -> str:
    other = tables if tables.schema.links[field] == tables.name else session.tables(tables.schema.links[field])
    # The check is deferred to the commit, so that records stored in one call can link to each other.
    return f'REFERENCES "{other.table_name}" ("{other.columns[other.schema.key]}") DEFERRABLE INITIALLY DEFERRED'


def _column_definitions(session: Session, tables: Tables, field: str) -> list[str]:
    first, *others = (f'"{column}" {_type(session, kind)}' for column, kind in tables.types(field).items())
    return [f"{first} {_reference(session, tables, field)}" if field in tables.schema.links else first, *others]


def _add_columns(session: Session, new: Tables, added: Collection[str]) -> None:
    for field in added:
        definitions = _column_definitions(session, new, field)
        _execute_all(session, (f'ALTER TABLE "{new.table_name}" ADD COLUMN {each}' for each in definitions))


def _fill_in_defaults(session: Session, old: Schema, new: Tables) -> None:
    for field in new.schema.defaults.keys() - old.fields.keys():
        value = checked_value(session.settings, new.schema.fields[field], new.schema.defaults[field], field)
        row = new.row_of(dict.fromkeys(new.schema.fields) | {field: value})
        session.execute(new.records.update().values({column: row[column] for column in new.types(field)}))


def _check_records(session: Session, old: Schema, new: Tables) -> None:
    """Raise if the stored records break a rule that the new schema adds."""

    def exists(statement: sa.Select[Any]) -> bool:
        return session.execute(statement.select_from(new.records).limit(1)).first() is not None

    schema, any_row = new.schema, sa.select(sa.literal(1))
    for field, kind in schema.fields.items():
        column, named = new.compared(field), f"Field {field!r} of {new.name!r} cannot"
        if field in schema.required and field not in old.required and exists(any_row.where(column.is_(None))):
            raise InvalidInput(f"{named} be required: stored records lack it. Make it optional, or give it a default.")
        is_long = any_row.where(session.sql.bytes_in(column) > INDEXED_BYTES)
        if kind is str and field in schema.indexed - old.indexed and exists(is_long):
            raise LimitExceeded(f"{named} have an index: a stored text is over {INDEXED_BYTES:,} bytes.")
        present = any_row.where(column.is_not(None))
        is_repeated = present.group_by(column).having(sa.func.count() > 1)
        if field in schema.unique and field not in old.unique and exists(is_repeated):
            raise Conflict(f"{named} be unique: stored records share a value. Find them with aggregate(group_by=).")
        if field in schema.links and field not in old.links:
            other = session.tables(schema.links[field])
            key = other.compared(other.schema.key, other.records.alias())
            if exists(present.where(~sa.exists().where(key == column))):
                raise InvalidInput(f"{named} be a link: some stored values are not keys of {other.name!r}.")


def _links_and_indexes(session: Session, old: Schema, new: Tables) -> Iterator[str]:
    schema, table = new.schema, f'"{new.table_name}"'
    for field in (field for field in schema.fields if field != schema.key):
        column = new.compared(field)
        wanted = _indexes(new, schema, field)
        existing = _indexes(new, old, field)
        if field in old.fields and field in schema.links and field not in old.links:
            yield from (f'DROP INDEX "{name}"' for name in existing)
            yield from session.sql.add_link(
                table, f'"{column.name}"', _type(session, column.type), _reference(session, new, field)
            )
            existing = {}
        yield from (statement for name, statement in wanted.items() if name not in existing)


def _indexes(tables: Tables, schema: Schema, field: str) -> dict[str, str]:
    """Return the field's indexes, as a dict from each name to its CREATE statement."""
    column, key = (f'"{tables.compared(each).name}"' for each in (field, schema.key))
    indexes = {"unique": ("UNIQUE INDEX", column)} if field in schema.unique else {}
    ascending, *descending = tables.sql.index_orders(column, key)
    if field in schema.index or field in schema.links:
        indexes["by"] = ("INDEX", ascending)
    if field in schema.index and descending:
        indexes["down"] = ("INDEX", descending[0])
    named = {tables.own_name(f"{part}_{tables.columns[field]}"): each for part, each in indexes.items()}
    return {name: f'CREATE {kind} "{name}" ON "{tables.table_name}" ({order})' for name, (kind, order) in named.items()}


def _index_text(session: Session, old: Schema, new: Tables) -> None:
    if not old.search:
        for table in (new.words, new.vectors):
            table.create(session.connection)
        _execute_all(session, session.sql.words_index(new.words))
    row, last = new.records.c._row, 0
    while page := session.execute(sa.select(new.records).where(row > last).order_by(row).limit(queries.PAGE)).all():
        texts = {each._row: keywords.texts_of(new.schema, new.record_of(each)) for each in page}
        keywords.index(session, new, texts, session.count_changes(new, len(page)), are_new=False)
        last = page[-1]._row


def add_passages(session: Session, name: str) -> None:
    """Give a collection its table of passages, which only those that have a long text need."""
    session.lock_definitions([name])
    if (old := session.lock(name)).has_passages or not old.schema.search:
        return
    new = replace(old, has_passages=True)
    # Release 0.2 leaves these two behind when it drops a collection, whose id is then used again.
    _execute_all(session, [session.sql.drop_table(new.passages.name)])
    session.execute(SIGNS.delete().where(SIGNS.c.collection == -new.id))
    new.passages.create(session.connection)
    _save(session, new)


def with_readings(old: Readings, new: Readings) -> Readings:
    return old | {field: list(dict.fromkeys([*old.get(field, ()), *added])) for field, added in new.items()}


def add_readings(session: Session, name: str, readings: Readings) -> None:
    """Remember how an import read the fields. If that is new, the caller must have called `lock_definitions`."""
    old = session.lock(name)
    if (new := replace(old, readings=with_readings(old.readings, readings))).readings != old.readings:
        _save(session, new)


def drop(session: Session, names: Collection[str]) -> list[str]:
    """Drop the collections, and return the names of those that existed. Links among them do not prevent it."""
    session.lock_definitions(names)
    dropped = [session.lock(name) for name in names if name in session.collections]
    existing = [tables.name for tables in dropped]
    for name in existing:
        for other, field in session.links_to(name):
            if other not in existing:
                raise Conflict(f"Field {field!r} of {other!r} links to {name!r}. Drop that collection first.")
    for tables in dropped:
        _execute_all(session, map(session.sql.drop_table, [*tables.table_names, tables.own_name("fts")]))
        for table in (RECEIPTS, SIGNS):
            session.execute(table.delete().where(table.c.collection.in_([tables.id, -tables.id])))
        session.execute(COLLECTIONS.delete().where(COLLECTIONS.c.id == tables.id))
    session.revise_catalog()
    return existing
