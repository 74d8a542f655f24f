"""The store in a SQLite file: its tables, and the backend."""

import asyncio
import sqlite3
import time
from functools import partial
from json import JSONDecodeError
from typing import Any
from weakref import WeakValueDictionary

from flow_memory.backends import refusals
from flow_memory.backends.command_table import writes
from flow_memory.backends.interface import (
    FORMAT_VERSION,
    Clear,
    Execute,
    Inspect,
    ListNamespaces,
    ListOwned,
    ReadEach,
    Request,
)
from flow_memory.backends.sql.requests import answer
from flow_memory.backends.sql.sqlite_rows import IS_OWNER, SQLiteRows
from flow_memory.concurrency import store_workers
from flow_memory.databases.errors import DatabaseFailure
from flow_memory.databases.sqlite import DamagedFile, FileFormat, SQLiteConnection, describe, path_in
from flow_memory.settings import Settings

_SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, key TEXT NOT NULL, kind BLOB NOT NULL,
        length INTEGER NOT NULL, expiry INTEGER, own_expiry INTEGER, value BLOB, UNIQUE (namespace, key))""",
    "CREATE INDEX entries_by_expiry ON entries (expiry) WHERE expiry IS NOT NULL",
    """CREATE TABLE items (
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, position INTEGER NOT NULL,
        name BLOB, digest BLOB NOT NULL, value BLOB NOT NULL, UNIQUE (entry, position))""",
    "CREATE INDEX items_by_digest ON items (entry, digest, position) WHERE name IS NULL",
    "CREATE UNIQUE INDEX items_by_name ON items (entry, name) WHERE name IS NOT NULL",
    """CREATE TABLE receipts (
        namespace TEXT NOT NULL, id TEXT NOT NULL, expiry INTEGER NOT NULL, own_expiry INTEGER NOT NULL,
        reply BLOB NOT NULL, UNIQUE (namespace, id))""",
    "CREATE INDEX receipts_by_expiry ON receipts (expiry)",
)


def _upgrade(connection: sqlite3.Connection) -> None:
    """Add the column that release 0.1 lacks, and the index that 0.2 lacks. Both releases can still share the file."""
    has_column = "SELECT 1 FROM pragma_table_info('entries') WHERE name = 'stamp'"
    if not connection.execute(has_column).fetchone():
        connection.execute("BEGIN IMMEDIATE")
        if not connection.execute(has_column).fetchone():
            connection.execute("ALTER TABLE entries ADD COLUMN stamp BLOB")
        connection.execute("COMMIT")
    connection.execute(f"CREATE INDEX IF NOT EXISTS items_by_owner ON items (digest) WHERE {IS_OWNER}")


_FORMAT = FileFormat(b"FlMe", FORMAT_VERSION, _SCHEMA, _upgrade)


def _answer(
    request: Execute | ReadEach | Clear | ListNamespaces | ListOwned, is_write: bool, connection: sqlite3.Connection
) -> Any:
    if isinstance(request, ListOwned):
        return SQLiteRows.owned(connection, request)
    if isinstance(request, ListNamespaces):
        return SQLiteRows.namespaces(connection, request.start)
    if isinstance(request, ReadEach):
        return [answer(SQLiteRows(connection, each), request) for each in request.namespaces]
    if isinstance(request, Clear):
        return answer(SQLiteRows(connection, request.namespace), request)
    replies = answer(rows := SQLiteRows(connection, request.namespace, request.stamp), request)
    if is_write:
        rows.sweep(len(replies))
    return replies


class SQLiteBackend:
    def __init__(self, url: str, settings: Settings) -> None:
        path = path_in(url)
        # Two connections, so that reads go on while a write waits for another process.
        self._reader = SQLiteConnection(path, _FORMAT, writes=False)
        self._writer = SQLiteConnection(path, _FORMAT, writes=True)
        self.location = self._writer.location
        self._timeout = settings.timeout
        self._write_locks: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()

    def perform(self, request: Request) -> Any:
        return self._perform(request, time.monotonic())

    async def perform_async(self, request: Request) -> Any:
        started = time.monotonic()
        if not writes(request):
            return await store_workers.run(self._perform, request, started)
        # Writes queue in the event loop. If each took a thread to wait for the file, none would be left for reads.
        async with self._write_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            return await store_workers.run(self._perform, request, started)

    def _perform(self, request: Request, started: float) -> Any:
        timeout = min(self._timeout, request.timeout) if isinstance(request, Execute) else self._timeout
        is_write = writes(request)
        connection = self._writer if is_write else self._reader
        try:
            if isinstance(request, Inspect):
                return [connection.transact(describe, started, timeout)]
            reply = connection.transact(partial(_answer, request, is_write), started, timeout)
            if isinstance(request, Clear) and request.scrub:
                while connection.transact(SQLiteRows.delete_expired, started, timeout):
                    started = time.monotonic()
                connection.empty_log(started, timeout)
            return reply
        except JSONDecodeError:
            raise refusals.damaged_value(self.location, refusals.keys_of(request)) from None
        except DatabaseFailure as failure:
            if isinstance(failure, DamagedFile):
                self.close()
            raise refusals.unavailable(self.location, str(failure), refusals.keys_of(request)) from None

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    async def close_async(self) -> None:
        await store_workers.run(self.close)
