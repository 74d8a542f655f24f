"""The SQLite file: opening it, transactions, waiting for other processes, and forks."""

import atexit
import os
import random
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar
from weakref import WeakSet

from flow_memory.backends.interface import FORMAT_VERSION
from flow_memory.backends.refusals import newer_format
from flow_memory.concurrency import Gate
from flow_memory.errors import InvalidInput

T = TypeVar("T")

_LOG_BYTES = 4 << 20
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Busy(sqlite3.OperationalError):
    """The file was in use."""


def code_of(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def path_in(url: str) -> Path:
    scheme, _, text = url.partition(":///")
    if scheme.lower() != "sqlite" or text in ("", ":memory:"):
        raise InvalidInput("A SQLite URL names a file: sqlite:///relative.db or sqlite:////absolute/path.db.")
    path = Path(text).expanduser()
    if not path.is_absolute() and not path.parent.is_dir():
        raise InvalidInput(
            f"The SQLite path {text!r} is relative, and there is no folder {str(path.parent)!r} here. "
            f"Create it, or write an absolute path with four slashes: sqlite:////{text}"
        )
    return path.absolute()


def explained(error: Exception, timeout: float) -> str:
    if isinstance(error, Busy):
        return f"the file stayed locked for {timeout:g} s. End the process that holds it, and try again."
    if code_of(error) in DAMAGED:
        return "the file is damaged, or is no SQLite database. Restore a backup, or choose another path."
    if code_of(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return f"{error}. The disk is full or failing; free some space and try again."
    return f"{error}. Check the path, its permissions and the free space."


def inspected(connection: sqlite3.Connection) -> dict[str, str]:
    (size,) = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    (integrity,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    description = f"SQLite {sqlite3.sqlite_version}, {size / 1e6:,.1f} MB"
    return {"description": description, "integrity": integrity, "sqlite_version": sqlite3.sqlite_version}


class Layout(NamedTuple):
    """What one kind of file holds."""

    application_id: bytes
    statements: Sequence[str]
    """These fill a new file."""
    prepare: Callable[[sqlite3.Connection], None]
    """Called with each new connection."""


class Channel:
    """One connection, opened on first use and used by one thread at a time."""

    def __init__(self, path: Path, location: str, layout: Layout, *, writes: bool) -> None:
        self._layout = layout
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
                if self._is_new(connection):
                    for statement in self._layout.statements:
                        connection.execute(statement)
                    connection.execute(f"PRAGMA application_id = {int.from_bytes(self._layout.application_id)}")
                    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                connection.execute("COMMIT")
            self._check_version(connection)
            self._layout.prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_new(self, connection: sqlite3.Connection) -> bool:
        owner, tables = connection.execute(
            "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        ).fetchone()
        if owner != int.from_bytes(self._layout.application_id) and (owner or tables):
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
