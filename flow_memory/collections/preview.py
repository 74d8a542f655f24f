"""An import as the web pages make it: with a proposed key, chosen types, and a sample of what it would add."""

from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from flow_memory.aliases import Fields, Progress
from flow_memory.collections import queries
from flow_memory.collections.collection import Collection
from flow_memory.collections.files.names import names_a_key
from flow_memory.collections.files.records import Options
from flow_memory.collections.operations import no_progress
from flow_memory.collections.results import RecordsImported
from flow_memory.collections.schema import Record
from flow_memory.errors import InvalidInput


class FileImport:
    """Takes the arguments of `Collection.import_file`, and the option `types`."""

    def __init__(
        self, collection: Collection, path: Path, key: str | None = None, search: Fields = None, **options: Any
    ) -> None:
        self._collection, self._path, self.key, self._search = collection, path, key, search
        self._options = Options(**options)

    def obvious_key(self) -> str | None:
        """Return the first column that is named like a key, if each row has a value of its own in it.

        A later one is not tried: in the lines of orders, a product's code can be unique by chance.
        """
        if self.key or self._collection._stored_schema():
            return None
        with suppress(InvalidInput):  # the dry run reports it
            records = self._collection._file_records(self._path, None, self._options, no_progress)
            key = records.schema.key
            named = (name for name in records.schema.fields if name != key and names_a_key(name))
            if (name := next(named, None)) and records.schema.fields[name] in (str, int):
                seen: set[Any] = {None}
                for _, record in records:
                    if key in record or record.get(name) in seen:  # a column `id` is the key already
                        return None
                    seen.add(record[name])
                return name
        return None

    def run(
        self,
        progress: Progress,
        *,
        dry_run: bool = False,
        if_matches: str | None = None,
        idempotency_key: str | None = None,
    ) -> RecordsImported:
        records = self._collection._file_records(self._path, self.key, self._options, progress)
        return self._collection._import(records, self._search, dry_run, if_matches, idempotency_key, progress)

    def first_added(self, limit: int) -> list[Record]:
        """Return the first of the file's records whose keys are not stored."""
        collection, added = self._collection, list[Record]()
        records = collection._file_records(self._path, self.key, self._options, no_progress)
        key, rest = records.schema.key, (record for _, record in records)
        while len(added) < limit and (batch := list(islice(rest, queries.PAGE))):
            keys = [each[key] for each in batch if each.get(key) is not None]
            found = collection._read(partial(queries.get, keys=keys)) if records.stored_schema else []
            stored = {each[key] for each in found if each}
            added += (each for each in batch if each.get(key) not in stored)
        return added[:limit]
