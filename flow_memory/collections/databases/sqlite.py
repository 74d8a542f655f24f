"""Collections in a SQLite file: SQLAlchemy on top of the connections of `databases.sqlite`."""

import shutil
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from flow_memory.codec.values import dumps
from flow_memory.collections.catalog import catalog_statements
from flow_memory.collections.databases.interface import READ_CATALOG, Sql, unavailable
from flow_memory.collections.databases.sqlite_sql import SQLiteSql, add_functions
from flow_memory.databases.errors import DatabaseFailure
from flow_memory.databases.sqlite import DamagedFile, FileFormat, SQLiteConnection, describe

T = TypeVar("T")

_MOST_IDLE_READERS = 8
_SMALL_WRITE_BYTES = 1 << 20


def _on_connect(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA cache_size = -32768")  # 32 MiB
    add_functions(connection)


_FORMAT = FileFormat(b"FlMc", 1, catalog_statements(sqlite.dialect()), _on_connect)


class _Borrowed:
    """What SQLAlchemy gets in place of the driver's connection, so that it cannot end our transaction or close it."""

    def __init__(self, raw: sqlite3.Connection) -> None:
        self.cursor = raw.cursor

    def _ignore(self, *_: object, **__: object) -> None:
        return None

    commit = rollback = close = create_function = _ignore


class _Connection(SQLiteConnection):
    """Keeps one SQLAlchemy connection for as long as the driver's connection under it stays open."""

    _raw: sqlite3.Connection | None = None
    _wrapper: sa.Connection

    def call(self, work: Callable[[sa.Connection], T], raw: sqlite3.Connection) -> T:
        if raw is not self._raw:
            self._wrapper, self._raw = _wrap(raw), raw
        size = _size(raw) if self._writes else 0
        try:
            result = work(self._wrapper)
        except sa.exc.DBAPIError as error:  # `transact` knows only the driver's errors
            raise error.orig or error from None
        if self._writes and (growth := _size(raw) - size) > _SMALL_WRITE_BYTES:
            self._check_room(growth)
        return result

    def _check_room(self, growth: int) -> None:
        """New pages go to the log, and then to the file. If they fit only once, they would keep the disk full."""
        needed = growth + max(growth - Path(self._log).stat().st_size, 0)
        if needed > (free := shutil.disk_usage(self._path).free):
            raise DatabaseFailure(
                f"this write needs {needed / 1e6:,.0f} MB more, and the disk has {free / 1e6:,.0f} MB free. "
                "Free some space and try again."
            )


def _size(raw: sqlite3.Connection) -> int:
    return int(raw.execute("PRAGMA page_count").fetchone()[0] * raw.execute("PRAGMA page_size").fetchone()[0])


def _wrap(raw: sqlite3.Connection) -> sa.Connection:
    engine = sa.create_engine(
        "sqlite://",
        creator=lambda: _Borrowed(raw),
        poolclass=sa.NullPool,
        json_serializer=lambda value: dumps(value).decode(),
        json_deserializer=orjson.loads,
        hide_parameters=True,
    )
    # SQLAlchemy would discard the connection when a signal handler raises, as that of Prefect's time-out does.
    sa.event.listen(engine, "handle_error", lambda context: setattr(context, "is_disconnect", False))
    return engine.connect()


class SQLite:
    sql: Sql = SQLiteSql()
    resends = has_pgvector = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer = _Connection(path, _FORMAT, writes=True)
        self.location = self._writer.location
        # Each read takes a connection to itself, so that a long one, such as an export, holds up no other.
        self._idle_readers: list[_Connection] = []

    def transact(self, work: Callable[[sa.Connection], T], *, writes: bool, timeout: float) -> T:
        return self._transact(lambda connection, raw: connection.call(work, raw), writes, timeout)

    def _transact(self, work: Callable[[_Connection, sqlite3.Connection], T], writes: bool, timeout: float) -> T:
        try:
            connection = self._writer if writes else self._idle_readers.pop()
        except IndexError:
            connection = _Connection(self._path, _FORMAT, writes=False)
        try:
            return connection.transact(lambda raw: work(connection, raw), time.monotonic(), timeout)
        except DatabaseFailure as failure:
            if isinstance(failure, DamagedFile):
                connection.close()
            raise unavailable(self.location, str(failure)) from None
        finally:
            if not writes and len(self._idle_readers) < _MOST_IDLE_READERS:
                self._idle_readers.append(connection)

    def read_catalog(self, connection: sa.Connection) -> Sequence[Any]:
        return connection.exec_driver_sql(READ_CATALOG).one()

    def hold(self, connection: sa.Connection, tables: Sequence[str]) -> None:
        """Do nothing: SQLite's snapshot includes which tables there are."""

    def rows_by_key(self, revision: str, key: sa.Column[Any], keys: Sequence[Any], timeout: float) -> None:
        """A file has no round trips to save."""

    def expect_large_write(self) -> None:
        """The log can shrink only once its earlier commits are in the file, and a full disk has no room for those."""
        with suppress(sqlite3.Error):  # the write itself may still fit
            self._writer.checkpoint()

    def may_have_tables(self, timeout: float) -> bool:
        return True  # callers look for the file first, which spares them importing this module

    def scrub(self, timeout: float) -> None:
        try:
            self._writer.vacuum(time.monotonic(), timeout)
            self._writer.empty_log(time.monotonic(), timeout)
        except DatabaseFailure as failure:
            raise unavailable(self.location, str(failure)) from None

    def check_links(self, connection: sa.Connection) -> None:
        """Do nothing: SQLite's commit only looks at a count of broken links."""

    def allow(self, connection: sa.Connection, seconds: float) -> None:
        """SQLite's statements have no time limit. Only the wait for another writer has."""

    def analyze(self, connection: sa.Connection, table: sa.Table) -> None:
        connection.exec_driver_sql("PRAGMA analysis_limit = 1000")
        connection.exec_driver_sql(f'ANALYZE "{table.name}"')

    def inspect(self, timeout: float) -> dict[str, str]:
        return self._transact(lambda _, raw: describe(raw), False, timeout)

    def close(self) -> None:
        for connection in (self._writer, *self._idle_readers):
            connection.close()
