"""Collections in a SQLite file. Locks, forks and checkpoints are handled as for the store's file."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from flow_memory.backends.sqlite.database import DAMAGED, Channel, Layout, code_of, explained, inspected
from flow_memory.codec.values import dumps
from flow_memory.collections.catalog import catalog_statements
from flow_memory.collections.databases.interface import Sql, unavailable
from flow_memory.collections.databases.sqlite_sql import SQLiteSql, add_functions
from flow_memory.concurrency import current_gate

T = TypeVar("T")


class _Link:
    """A channel as SQLAlchemy's connection. The channel begins and ends the transactions."""

    def __init__(self, path: Path, location: str, *, writes: bool) -> None:
        self.channel = Channel(path, location, _LAYOUT, writes=writes)
        self._raw: sqlite3.Connection | None = None
        self._connection: sa.Connection

    def run(self, work: Callable[[sa.Connection], T], raw: sqlite3.Connection) -> T:
        if raw is not self._raw:
            self._connection, self._raw = _wrapped(raw), raw
        try:
            return work(self._connection)
        except sa.exc.DBAPIError as error:
            raise error.orig or error from None


class _Borrowed:
    """Keeps SQLAlchemy from ending the channel's transaction, or closing its connection."""

    def __init__(self, raw: sqlite3.Connection) -> None:
        self.cursor = raw.cursor

    def _ignored(self, *_: object, **__: object) -> None:
        return None

    commit = rollback = close = create_function = _ignored


def _wrapped(raw: sqlite3.Connection) -> sa.Connection:
    engine = sa.create_engine(
        "sqlite://",
        creator=lambda: _Borrowed(raw),
        poolclass=sa.NullPool,
        json_serializer=lambda value: dumps(value).decode(),
        json_deserializer=orjson.loads,
        hide_parameters=True,
    )
    # After a signal's exception, such as Prefect's time-out, SQLAlchemy would give the connection up.
    sa.event.listen(engine, "handle_error", lambda context: setattr(context, "is_disconnect", False))
    return engine.connect()


def _prepare(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA cache_size = -32768")
    add_functions(connection)


_LAYOUT = Layout(b"FlMc", catalog_statements(sqlite.dialect()), _prepare)


class SQLite:
    sql: Sql = SQLiteSql()
    resends = has_pgvector = False

    def __init__(self, path: Path) -> None:
        self.location = f"sqlite:///{path}"
        self._path = path
        self._writer = _Link(path, self.location, writes=True)
        # A long read, such as an export, holds up no other.
        self._idle_readers: list[_Link] = []

    def transact(self, work: Callable[[sa.Connection], T], *, writes: bool, timeout: float) -> T:
        return self._on_link(lambda link, raw: link.run(work, raw), writes, timeout)

    def _on_link(self, work: Callable[[_Link, sqlite3.Connection], T], writes: bool, timeout: float) -> T:
        link, gate = (self._writer, current_gate.get()) if writes else (self._reader(), None)
        is_open = False

        def begun(raw: sqlite3.Connection) -> T:
            nonlocal is_open
            is_open = True
            return work(link, raw)

        try:
            return link.channel.transact(begun, time.monotonic() + timeout, gate)
        except (sqlite3.Error, OSError) as error:
            if is_open and isinstance(error, OSError):  # about another file, such as an export
                raise
            if code_of(error) in DAMAGED:
                link.channel.close()
            raise unavailable(self.location, explained(error, timeout)) from None
        finally:
            if not writes and len(self._idle_readers) < 8:
                self._idle_readers.append(link)

    def _reader(self) -> _Link:
        try:
            return self._idle_readers.pop()
        except IndexError:
            return _Link(self._path, self.location, writes=False)

    def allow(self, connection: sa.Connection, seconds: float) -> None:
        """Only the wait for another writer is limited."""

    def analyze(self, connection: sa.Connection, table: sa.Table) -> None:
        connection.exec_driver_sql("PRAGMA analysis_limit = 1000")
        connection.exec_driver_sql(f'ANALYZE "{table.name}"')

    def inspect(self, timeout: float) -> dict[str, str]:
        return self._on_link(lambda _, raw: inspected(raw), False, timeout)

    def close(self) -> None:
        for link in (self._writer, *self._idle_readers):
            link.channel.close()
