"""The SQLite file: opening it, transactions, waiting for other processes, and forks."""

import atexit
import os
import random
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

from flow_memory.backends.interface import FORMAT_VERSION
from flow_memory.backends.refusals import newer_format
from flow_memory.concurrency import Gate

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"FlMe")
_LOG_BYTES = 4 << 20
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
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Busy(sqlite3.OperationalError):
    """The file was in use."""


def code_of(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class Channel:
    """One connection, opened on first use and used by one thread at a time."""

    def __init__(self, path: Path, location: str, *, writes: bool) -> None:
        self._path = path
        self._log = f"{os.path.realpath(path)}-wal"
        self._location = location
        self._writes = writes
        self._begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
        self._connection: sqlite3.Connection | None = None
        self.lock = threading.RLock()  # which knows its owner, so that only the holder can release it
        with _registry_lock:
            _channels.add(self)

    def transact(self, work: Callable[[sqlite3.Connection], T], deadline: float, gate: Gate | None = None) -> T:
        """Run `work` in a transaction, which is rolled back if it raises. None begins once the gate is closed."""

        def attempt(connection: sqlite3.Connection) -> T:
            if connection.in_transaction:  # a signal handler's call, inside another
                raise Busy
            try:
                connection.execute(self._begin)
                self._check_version(connection)
                result = work(connection)
                connection.execute("COMMIT")
            finally:
                connection.rollback()
            if self._writes:
                self._checkpoint_if_due(connection)
            return result

        def through_gate(connection: sqlite3.Connection) -> T:
            assert gate is not None
            with gate.passing():
                return attempt(connection)

        return self._when_free(through_gate if gate else attempt, deadline)

    def _checkpoint_if_due(self, connection: sqlite3.Connection) -> None:
        """Before 3.51.3, SQLite can damage a file if a checkpoint starts just as another connection's commit resets
        the log, and its automatic checkpoints take no lock. So one connection keeps writers out while another does it.
        """
        with suppress(sqlite3.Error, OSError):  # the write is committed, and the next one tries this again
            if os.stat(self._log).st_size > _LOG_BYTES:
                try:
                    connection.execute("BEGIN IMMEDIATE")
                    with closing(sqlite3.connect(self._path, timeout=0, isolation_level=None)) as other:
                        other.execute("PRAGMA synchronous = FULL")
                        other.execute("PRAGMA wal_checkpoint(PASSIVE)")
                finally:
                    connection.rollback()

    def empty_log(self, deadline: float) -> None:
        """Move the write-ahead log into the file and cut it to nothing, old pages included."""

        def attempt(connection: sqlite3.Connection) -> None:
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Busy

        self._when_free(attempt, deadline)

    def _when_free(self, attempt: Callable[[sqlite3.Connection], T], deadline: float) -> T:
        # SQLite's own waiting backs off to 100 ms, which lets newcomers starve whoever waited longest.
        while True:
            # A signal's exception, such as Prefect's time-out, can come right after any call. So the lock is
            # taken, and a transaction begun, inside the `try` that ends it.
            try:
                if not self.lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
                    break
                self._connection = self._connection or self._connect()
                return attempt(self._connection)
            except sqlite3.OperationalError as error:
                if not isinstance(error, Busy) and code_of(error) not in _BUSY:
                    raise
            finally:
                try:  # noqa: SIM105 - suppress() would be another call
                    self.lock.release()
                except RuntimeError:
                    pass
            if time.monotonic() >= deadline:
                break
            time.sleep(random.uniform(0.0005, 0.004))
        raise Busy

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing any descriptor of a file drops the process's locks on it, so an existing file is never
        # opened here, and no other thread connects in between.
        with _creation_lock:
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            connection = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            is_new = self._is_new(connection)
            for pragma in (
                "journal_mode = WAL",
                "synchronous = FULL",
                "secure_delete = ON",
                "foreign_keys = ON",
                "wal_autocheckpoint = 0",
                f"journal_size_limit = {_LOG_BYTES}",
            ):
                connection.execute(f"PRAGMA {pragma}")
            if is_new:
                connection.execute("BEGIN IMMEDIATE")
                for statement in _SCHEMA if self._is_new(connection) else ():
                    connection.execute(statement)
                connection.execute("COMMIT")
            self._add_stamps(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _add_stamps(self, connection: sqlite3.Connection) -> None:
        """Release 0.1 has no such column, and works on beside it."""
        question = "SELECT 1 FROM pragma_table_info('entries') WHERE name = 'stamp'"
        if not connection.execute(question).fetchone():
            connection.execute("BEGIN IMMEDIATE")
            self._check_version(connection)
            if not connection.execute(question).fetchone():
                connection.execute("ALTER TABLE entries ADD COLUMN stamp BLOB")
            connection.execute("COMMIT")

    @staticmethod
    def _is_new(connection: sqlite3.Connection) -> bool:
        owner, tables = connection.execute(
            "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        ).fetchone()
        if owner != _APPLICATION_ID and (owner or tables):
            raise sqlite3.DatabaseError("it is another program's database")
        return not owner

    def _check_version(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise newer_format(self._location, version)

    def close(self) -> None:
        with self.lock:
            self.close_held()

    def close_held(self) -> None:
        """Close, for a caller that holds the lock."""
        if self._connection:
            self._connection.close()
            self._connection = None

    __del__ = close_held


_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_channels: WeakSet[Channel] = WeakSet()
_registry_lock = threading.Lock()
_creation_lock = threading.Lock()
_held_for_fork: list[Channel] = []


def _close_for_fork() -> None:
    """A child that inherits an open connection believes that it holds the parent's file locks."""
    _registry_lock.acquire()
    for channel in list(_channels):
        channel.lock.acquire()
        _held_for_fork.append(channel)
        channel.close_held()


def _release_after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().lock.release()
    _registry_lock.release()


@atexit.register
def _close_all() -> None:
    """The last connection to close deletes the write-ahead log."""
    for channel in list(_channels):
        channel.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_for_fork, after_in_parent=_release_after_fork, after_in_child=_release_after_fork)
