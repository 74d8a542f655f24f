"""Writes all of a project's collections to a backup as JSON lines, and restores them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from flow_memory.aliases import Progress
from flow_memory.collections import migration, queries
from flow_memory.collections.catalog import COLLECTIONS
from flow_memory.collections.collection import Collection
from flow_memory.collections.databases.interface import unavailable
from flow_memory.collections.schema import Schema, checked_fields, schema_from_json, schema_to_json, with_owner
from flow_memory.collections.session import Project, Session, logger
from flow_memory.collections.upsert import Given, Writer, batched
from flow_memory.collections.values import as_json
from flow_memory.errors import Conflict, InvalidInput, StoreUnavailable
from flow_memory.search.embeddings import load_embedder

Line = dict[str, Any]
"""A line has `collection`, and either `schema`, `last_key` and any `readings`, or one `record`. Schemas come first."""


def dump(project: Project, write: Callable[[Line], None]) -> int:
    """Write the lines of one snapshot, and return the number of records."""
    has_begun = False

    def read(session: Session) -> int:
        nonlocal has_begun
        if has_begun:
            raise unavailable(project.database.location, "the connection was lost during the backup. Try again.")
        last_keys = {entry.id: entry.last_key for entry in session.execute(COLLECTIONS.select())}
        # Hold them all before the first line: until then, the read can begin again if one has been replaced.
        collections = {name: session.tables(name) for name in session.collections}
        has_begun, count = True, 0
        for name, tables in collections.items():
            head = {"collection": name, "schema": schema_to_json(tables.schema), "last_key": last_keys[tables.id]}
            write(head | {"readings": tables.readings} if tables.readings else head)
        for name, tables in collections.items():
            for record in queries.every_record(session, tables):
                write({"collection": name, "record": as_json(record)})
                count += 1
        return count

    return project.read(read)


def load(project: Project, heads: list[Line], records: Callable[[], Iterator[Line]], replaces: bool) -> int:
    """Replace the collections that the schema lines `heads` name, in one transaction. Return the number of records."""
    schemas = {head["collection"]: schema_from_json(head["schema"]) for head in heads}

    def write(session: Session) -> int:
        session.lock_definitions(schemas)
        session.database.expect_large_write()
        for name in schemas:
            if not replaces and name in session.collections and queries.count(session, session.lock(name)):
                raise Conflict(
                    f"Project {session.settings.project!r} already has records in collection {name!r}. "
                    "Pass --replace, or restore into another project."
                )
            if name in session.collections:
                schemas[name] = _with_owner_of(session.lock(name).schema, schemas[name])
        migration.drop(session, schemas)
        # Links can form a cycle, so add them once all collections exist. A link on the key cannot be added later.
        for name, schema in schemas.items():
            links = {field: target for field, target in schema.links.items() if field == schema.key}
            migration.create(session, name, replace(schema, links=links))
        for name, schema in schemas.items():
            migration.create(session, name, schema)
        for head in heads:
            migration.add_readings(session, head["collection"], head.get("readings", {}))
        writers = {
            head["collection"]: Writer(
                session, session.lock(head["collection"]), merges=False, highest=head["last_key"], links_later=True
            )
            for head in heads
        }
        for name, lines in groupby(records(), lambda line: line["collection"]):
            checked = (checked_fields(project.settings, schemas[name], line["record"], name) for line in lines)
            for batch in batched(Given(f"Collection {name!r}", fields) for fields in checked):
                writers[name].write(batch)
        for writer in writers.values():
            writer.finish()
        total = sum(writer.added for writer in writers.values())
        session.allow_for(total)
        return total

    return project.write(write)


def _with_owner_of(replaced: Schema, restored: Schema) -> Schema:
    """Keep an owner that the backup is too old to have, or agents' tools would show every user all the records."""
    if restored.owner or not (owner := replaced.owner):
        return restored
    fields = restored.fields | {owner: restored.fields.get(owner, replaced.fields[owner])}
    return with_owner(replace(restored, fields=fields), owner)


def embed_all(project: Project, heads: list[Line], progress: Progress) -> None:
    """Embed the restored records, since a backup holds no vectors."""
    try:
        for head in heads:
            if head["schema"]["search"] and load_embedder(project.settings):
                Collection(project, head["collection"]).embed(progress=progress)
    except (InvalidInput, StoreUnavailable) as error:
        logger.warning("The collections are restored, but not yet embedded; embed() finishes that. %s", error)
