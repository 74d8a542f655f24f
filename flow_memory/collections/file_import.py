"""Imports a file in one transaction. It is read and checked first, so that other writers wait only for the write."""

import os
from contextlib import closing
from dataclasses import replace
from hashlib import sha256
from typing import Any

import orjson

from flow_memory.aliases import Fields, Name, Progress
from flow_memory.collections import migration, queries
from flow_memory.collections.declaration import declared
from flow_memory.collections.files.names import matching
from flow_memory.collections.files.options import Options
from flow_memory.collections.files.records import FileRecords
from flow_memory.collections.files.rereading import Rereadings
from flow_memory.collections.files.spool import Spool
from flow_memory.collections.operations import with_embedding
from flow_memory.collections.results import FieldChange, RecordsImported
from flow_memory.collections.schema import Record, schema_from_json, schema_to_json
from flow_memory.collections.session import Project, Session, Write
from flow_memory.collections.tables import Tables
from flow_memory.collections.upsert import Writer, batched
from flow_memory.engine.runtime import runtime
from flow_memory.errors import Conflict, Note
from flow_memory.files.bad_rows import BadRows


class _RollBack(Exception):
    """Raised to roll back the transaction of an import that is to store nothing. Its argument is the result."""


class FileImport:
    """One import, with the arguments of `Collection.import_file`. The constructor works out the file's columns."""

    def __init__(
        self,
        project: Project,
        name: str,
        path: str | os.PathLike[str],
        key: str | None,
        search: Fields,
        options: Options,
        progress: Progress,
    ) -> None:
        self._project, self._name, self._progress = project, name, progress
        tables = project.read(lambda session: session.collections.get(name))
        stored, earlier = (tables.schema, tables.readings) if tables else (None, {})
        self._records = FileRecords(project.settings, path, name, stored, key, options, progress, earlier)
        schema = self._records.schema
        named = [matching(str(each), schema.fields) or each for each in queries.names_in(search, "search")]
        searched = declared(project.settings, name, schema.fields, schema.key, search=named, owner=schema.owner).search
        self._schema = replace(schema, search=list(dict.fromkeys([*schema.search, *searched])))
        self._alters = self._schema != stored
        self._reads_anew = migration.with_readings(earlier, self._records.readings()) != earlier
        # These stay out of the receipt: release 0.2 fails on another entry there, and `forget_user` would miss them.
        self._unchanged, self._changes = 0, list[FieldChange]()
        self.first_added: list[Record] = []
        """After `run`, the first few of the new records, as the file has them."""

    def run(
        self, dry_run: bool = False, if_matches: str | None = None, idempotency_key: Name | None = None
    ) -> RecordsImported:
        def write(session: Session) -> dict[str, Any]:
            session.database.expect_large_write()
            if self._alters or self._reads_anew:  # of two first imports, only one may report creating the collection
                session.lock_definitions([self._name], linked=self._schema.links.values())
            created = self._name not in session.collections
            tables, keys = self._locked_tables(session), spool.keys.hexdigest()
            result = session.with_receipt(
                tables,
                Write("import", idempotency_key, keys, spool.contents.hexdigest()),
                lambda: self._store(session, tables, spool, created, if_matches),
                lambda same: same,
            )
            result["unchanged"] = self._unchanged
            if idempotency_key is not None:
                count = Write("import count", idempotency_key, [keys, result["digest"]])
                result["unchanged"] = session.with_receipt(tables, count, lambda: self._unchanged, int)
            if dry_run or len(self._retyped_in(result)) < len(self._records.retyped):  # the latter is a skipped repeat
                raise _RollBack(result)
            return result

        with closing(Spool(self._project.settings, self._name, self._schema)) as spool:
            spool.add(self._records)
            try:
                result = with_embedding(self._project, self._name, write, self._progress)
            except _RollBack as undone:
                result = undone.args[0]
        return self._report(result, spool, dry_run)

    def _retyped_in(self, result: dict[str, Any]) -> dict[str, type]:
        fields = schema_from_json(result["schema"]).fields
        return {name: kind for name, kind in self._records.retyped.items() if fields.get(name) is kind}

    def _locked_tables(self, session: Session) -> Tables:
        name, schema = self._name, self._schema
        if self._records.retyped:
            migration.retype(session, name, self._records.retyped)
        tables = migration.create(session, name, schema) if self._alters else session.lock(name)
        if any(tables.schema.fields.get(field) is not kind for field, kind in schema.fields.items()):
            raise Conflict(f"Collection {name!r} was changed while the file was read. Import it again.")
        return tables

    def _store(
        self, session: Session, tables: Tables, spool: Spool, created: bool, if_matches: str | None
    ) -> dict[str, Any]:
        rereadings = Rereadings(session, tables, self._records, spool)
        with BadRows() as bad:
            writer = Writer(
                session, tables, merges=True, highest=spool.highest, refuse=bad.add, compare=rereadings.compare
            )
            for batch in batched(spool):
                writer.write(batch)
                self._progress(writer.added + writer.replaced, spool.count)
            rereadings.finish(bad.add)
            writer.finish()
        if self._reads_anew:
            migration.add_readings(session, self._name, self._records.readings())
        self._unchanged, self._changes, self.first_added = writer.unchanged, writer.changes, writer.first_added
        schema = schema_to_json(tables.schema)
        outcome = {"added": writer.added, "updated": writer.replaced, "created": created, "schema": schema}
        digest = sha256(orjson.dumps(outcome) + writer.merged.digest() + spool.contents.digest()).hexdigest()[:32]
        if if_matches not in (None, digest):
            raise Conflict(
                f"Collection {self._name!r} or the file has changed since the dry run. Nothing was imported."
            )
        return outcome | {"digest": digest}

    def _report(self, result: dict[str, Any], spool: Spool, dry_run: bool) -> RecordsImported:
        for name, kind in self._retyped_in(result).items():
            self._records.note(
                f"This import makes the field {name!r} {'text' if kind is str else 'decimal'}, in every stored record.",
                f"Any program that declares or writes it must then use the type {kind.__name__}.",
            )
        if spool.keyless and not result["created"]:
            key = self._schema.key
            given = f"{spool.keyless:,} of {spool.count:,} records had no {key!r}, and were added with a new one"
            if spool.keyless == spool.count:
                self._records.note(f"{given}.")
            else:
                self._records.note(
                    f"{given}, the first at {spool.first_keyless}.",
                    f"Give each record its {key!r}, or a later file that has the same one will overwrite it.",
                )
        notes = self._records.notes
        if not dry_run and runtime().origin():  # in a flow, nobody may look at the result
            for warning in (note for note in notes if note.is_warning):
                runtime().warn(f"Import into {self._name!r}: {warning}")
        if spool.repeats:
            notes.append(Note(f"Rows that repeat an earlier row, and were stored only once: {spool.repeats:,}."))
        if (changed := result["updated"] - result["unchanged"]) and not self._changes:
            notes.append(
                Note("An earlier import had this idempotency_key. These are its counts; its changes were not kept.")
            )
        done: dict[str, Any] = result | {"schema": schema_from_json(result["schema"]), "notes": notes}
        return RecordsImported(**done, dry_run=dry_run, changed=changed, changes=self._changes)
