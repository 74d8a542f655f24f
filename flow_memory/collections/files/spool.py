"""Holds a file's checked records until they are written."""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from hashlib import sha256

from flow_memory.collections.files.records import FileRecords
from flow_memory.collections.schema import Schema, checked_fields
from flow_memory.collections.upsert import Given, missing_key, repeated_key
from flow_memory.collections.values import instant, json_to_hash
from flow_memory.errors import StoreUnavailable
from flow_memory.settings import Settings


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
    def add(self, records: FileRecords) -> None:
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
                data = pickle.dumps((location, fields, records.doubtful))
                self._file.execute("INSERT INTO given VALUES (?, ?)", (text, data))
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

    @_using_temporary_folder()
    def has_key(self, key: str) -> bool:
        return bool(self._file.execute("SELECT 1 FROM given WHERE key = ?", (key,)).fetchone())

    def close(self) -> None:
        self._file.close()
