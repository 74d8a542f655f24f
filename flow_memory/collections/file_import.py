"""Imports a file in one transaction. It is read and checked first, so that other writers wait only for the write."""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import orjson

from flow_memory.aliases import Name, Progress
from flow_memory.collections import migration
from flow_memory.collections.operations import with_embedding
from flow_memory.collections.results import FieldChange, RecordsImported
from flow_memory.collections.schema import Schema, checked_fields, schema_from_json, schema_to_json
from flow_memory.collections.session import Project, Session, Write
from flow_memory.collections.upsert import Given, Writer, batched, missing_key, repeated_key
from flow_memory.collections.values import instant, json_to_hash
from flow_memory.engine.runtime import runtime
from flow_memory.errors import Conflict, Note, StoreUnavailable
from flow_memory.files.bad_rows import BadRows
from flow_memory.settings import Settings

if TYPE_CHECKING:
    from flow_memory.collections.files.records import FileRecords


class _DryRun(Exception):
    """Raised to roll back a dry run's transaction. Its argument is the result."""


@contextmanager
def _using_temporary_folder() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreUnavailable(
            f"Nothing was imported: the records could not be kept in the temporary folder ({error}). "
            "Free some space there, or set TMPDIR to another folder."
        ) from None


class Spool:
    """Holds the checked records in a temporary SQLite file, so that they take no memory and repeated keys are found."""

    def __init__(self, settings: Settings, name: str, schema: Schema) -> None:
        self._name, self._key, self._generates_keys = name, schema.key, schema.generates_keys
        # A file cannot leave a cell out, so a blank cell of a required field gets the field's default.
        self._defaults = checked_fields(
            settings, schema, {name: value for name, value in schema.defaults.items() if name in schema.required}, ""
        )
        self.keys, self.contents = sha256(), sha256()
        self._file = sqlite3.connect("")
        self._file.executescript("PRAGMA journal_mode = OFF; CREATE TABLE given (key TEXT UNIQUE, data BLOB)")
        self.count = self.highest = self.repeats = self.keyless = 0
        self.first_keyless = ""

    @_using_temporary_folder()
    def add(self, records: "FileRecords") -> None:
        has_padded_key = False
        for location, fields in records:
            fields |= {name: value for name, value in self._defaults.items() if fields.get(name, value) is None}
            key = fields.get(self._key)
            if key is None and not self._generates_keys:
                records.bad_rows.add(missing_key(self._key, self._name).at(location))
                continue
            if isinstance(key, str) and key != key.strip() and not has_padded_key:
                has_padded_key = True
                records.note(
                    f"{location}: The key {key!r:.80} has a space at an end, so it is another record than "
                    f"{key.strip()!r:.80}, as is any key like it.",
                    "If they are the same record, remove the space.",
                )
            if key is None:
                self.keyless, self.first_keyless = self.keyless + 1, self.first_keyless or location
            self.highest = max(self.highest, key) if type(key) is int else self.highest
            text = None if key is None else str(instant(key) if isinstance(key, datetime) else key)
            self.keys.update(f"{text}\0".encode() if text else b"")
            self.contents.update(json_to_hash(fields, str))
            try:
                self._file.execute("INSERT INTO given VALUES (?, ?)", (text, pickle.dumps((location, fields))))
                self.count += 1
            except sqlite3.IntegrityError:
                (data,) = self._file.execute("SELECT data FROM given WHERE key = ?", (text,)).fetchone()
                if (earlier := Given(*pickle.loads(data))).fields != fields:
                    records.bad_rows.add(repeated_key(earlier.place, location, self._key))
                self.repeats += 1

    def __iter__(self) -> Iterator[Given]:
        with _using_temporary_folder():
            for (data,) in self._file.execute("SELECT data FROM given ORDER BY rowid"):
                yield Given(*pickle.loads(data))

    def close(self) -> None:
        self._file.close()


def import_records(
    project: Project,
    name: str,
    schema: Schema,
    records: "FileRecords",
    *,
    alters: bool,
    dry_run: bool,
    if_matches: str | None,
    idempotency_key: Name | None,
    progress: Progress,
) -> RecordsImported:
    """Store the file's records. With `alters`, first create the collection or change it to this schema."""
    from flow_memory.collections.files.notation import refuse_rereading

    # These stay out of the receipt: release 0.2 fails on another entry there, and `forget_user` would miss the values.
    unchanged, changes = 0, list[FieldChange]()
    readings = records.readings()
    reads_anew = migration.with_readings(records.earlier, readings) != records.earlier

    def write(session: Session) -> dict[str, Any]:
        session.database.expect_large_write()
        if (
            alters or reads_anew
        ):  # wait here for another first import, so that only one reports having created the collection
            session.lock_definitions([name], linked=schema.links.values())
        created = name not in session.collections
        tables = migration.create(session, name, schema) if alters else session.lock(name)
        if any(tables.schema.fields.get(field) is not kind for field, kind in schema.fields.items()):
            raise Conflict(f"Collection {name!r} was changed while the file was read. Import it again.")

        def store() -> dict[str, Any]:
            nonlocal unchanged, changes
            rereadings = records.rereadings(tables.readings)
            with BadRows() as bad_rows:
                writer = Writer(
                    session,
                    tables,
                    merges=True,
                    highest=spool.highest,
                    refuse=bad_rows.add,
                    check_change=partial(refuse_rereading, rereadings) if rereadings else None,
                )
                for batch in batched(spool):
                    writer.write(batch)
                    progress(writer.added + writer.replaced, spool.count)
                writer.finish()
            if reads_anew:
                migration.add_readings(session, name, readings)
            unchanged, changes = writer.unchanged, writer.changes
            outcome = {
                "added": writer.added,
                "updated": writer.replaced,
                "created": created,
                "schema": schema_to_json(tables.schema),
            }
            digest = sha256(orjson.dumps(outcome) + writer.merged.digest() + spool.contents.digest()).hexdigest()[:32]
            if if_matches not in (None, digest):
                raise Conflict(f"Collection {name!r} or the file has changed since the dry run. Nothing was imported.")
            return outcome | {"digest": digest}

        result = session.with_receipt(
            tables,
            Write("import", idempotency_key, spool.keys.hexdigest(), spool.contents.hexdigest()),
            store,
            lambda same: same,
        )
        result["unchanged"] = unchanged
        if idempotency_key is not None:
            count = Write("import count", idempotency_key, [spool.keys.hexdigest(), result["digest"]])
            result["unchanged"] = session.with_receipt(tables, count, lambda: unchanged, int)
        if dry_run:
            raise _DryRun(result)
        return result

    with closing(Spool(project.settings, name, schema)) as spool:
        spool.add(records)
        try:
            result = with_embedding(project, name, write, progress)
        except _DryRun as undone:
            result = undone.args[0]
    if spool.keyless and not result["created"]:
        given = f"{spool.keyless:,} of {spool.count:,} records had no {schema.key!r}, and were added with a new one"
        if spool.keyless == spool.count:
            records.note(f"{given}.")
        else:
            records.note(
                f"{given}, the first at {spool.first_keyless}.",
                f"Give each record its {schema.key!r}, or a later file that has the same one will overwrite it.",
            )
    notes = records.notes
    if not dry_run and runtime().origin():  # in a flow, nobody may look at the result
        for warning in (note for note in notes if isinstance(note, Note) and note.remedies):
            runtime().warn(f"Import into {name!r}: {warning}")
    if spool.repeats:
        notes.append(f"Rows that repeat an earlier row, and were stored only once: {spool.repeats:,}.")
    if (changed := result["updated"] - result["unchanged"]) and not changes:
        notes.append("An earlier import had this idempotency_key. These are its counts; its changes were not kept.")
    done: dict[str, Any] = result | {"schema": schema_from_json(result["schema"])}
    return RecordsImported(**done, notes=notes, dry_run=dry_run, changed=changed, changes=changes)
