"""A connection to a SQLite file: its transactions, its errors, waiting for other processes, and forks."""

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

from flow_memory.concurrency import Gate, current_gate
from flow_memory.databases.errors import DatabaseFailure, newer_format
from flow_memory.errors import InvalidInput

T = TypeVar("T")

_MAX_LOG_BYTES = 4 << 20
_BUSY_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_PRAGMAS = f"""
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;
    PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {_MAX_LOG_BYTES}"""


def path_in(url: str) -> Path:
    """Return the absolute path that a sqlite:/// URL names."""
    scheme, _, text = url.partition(":///")
    if scheme.lower() != "sqlite" or text in ("", ":memory:"):
        raise InvalidInput("A SQLite URL must name a file: sqlite:///relative.db or sqlite:////absolute/path.db.")
    path = Path(text).expanduser()
    if not path.is_absolute() and not path.parent.is_dir():
        raise InvalidInput(
            f"The SQLite path {text!r} is relative, and there is no folder {str(path.parent)!r} here. "
            f"Create it, or write an absolute path with four slashes: sqlite:////{text}"
        )
    return path.absolute()


def describe(connection: sqlite3.Connection) -> dict[str, str]:
    """Report SQLite's version, and the file's size and integrity, for the health check."""
    (size,) = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    (integrity,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    description = f"SQLite {sqlite3.sqlite_version}, {size / 1e6:,.1f} MB"
    return {"description": description, "integrity": integrity, "sqlite_version": sqlite3.sqlite_version}


class FileFormat(NamedTuple):
    """One kind of file: the store's, or the collections'."""

    application_id: bytes
    version: int
    schema: Sequence[str]
    """The statements that create the tables of a new file."""
    on_connect: Callable[[sqlite3.Connection], None]


class DamagedFile(DatabaseFailure):
    """The caller should close its connections, or they would go on reading this file after it has been replaced."""


class _Busy(sqlite3.OperationalError):
    """The file is in use, in a way for which SQLite raises no error itself."""


class SQLiteConnection:
    """Opens on first use, and serves one thread at a time. SQLite's errors are raised as `DatabaseFailure`."""

    def __init__(self, path: Path, file_format: FileFormat, *, writes: bool) -> None:
        self.location = f"sqlite:///{path}"
        self._path = path
        self._format = file_format
        self._log = f"{os.path.realpath(path)}-wal"
        self._writes = writes
        self._connection: sqlite3.Connection | None = None
        self.lock = threading.RLock()  # unlike a plain Lock, it can be released only by the thread that holds it
        with _registry_lock:
            _connections.add(self)

    def transact(self, work: Callable[[sqlite3.Connection], T], started: float, timeout: float) -> T:
        """Call `work` in a transaction, and roll back if it raises. Wait for a busy file until `started + timeout`."""

        def attempt(connection: sqlite3.Connection) -> T:
            if connection.in_transaction:  # this is a signal handler, which has interrupted another call
                raise _Busy
            is_full = False
            try:
                connection.execute("BEGIN IMMEDIATE" if self._writes else "BEGIN")
                self._check_version(connection)
                result = work(connection)
                connection.execute("COMMIT")
            except sqlite3.Error as error:
                is_full = _code_of(error) in _FULL_CODES
                raise
            finally:
                connection.rollback()
                if self._writes:  # also after a rollback, which leaves the log as long as the write made it
                    self._checkpoint_if_due(connection, is_full)
            return result

        return self._retry_while_busy(attempt, started, timeout, current_gate.get() if self._writes else None)

    def _checkpoint_if_due(self, connection: sqlite3.Connection, is_full: bool) -> None:
        """Copy a long write-ahead log into the file, in place of SQLite's automatic checkpoints.

        Those take no lock, and before 3.51.3 a checkpoint that starts just as another connection's commit resets the
        log can damage the file. So this connection holds the write lock while a second one makes the checkpoint.
        """
        with suppress(sqlite3.Error, OSError):  # the write has ended, and the next write tries again
            if (size := os.stat(self._log).st_size) > _MAX_LOG_BYTES or is_full:
                try:
                    connection.execute("BEGIN IMMEDIATE")
                    if self.checkpoint() and (size > 2 * _MAX_LOG_BYTES or is_full):
                        _shrink_log(connection)
                finally:
                    connection.rollback()

    def checkpoint(self) -> bool:
        """Copy the log's commits into the file, and return whether all are there. Call it with the write lock held."""
        with closing(sqlite3.connect(self._path, timeout=0, isolation_level=None)) as other:
            other.execute("PRAGMA synchronous = FULL")
            is_busy, pages, copied = other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return not is_busy and pages == copied

    def vacuum(self, started: float, timeout: float) -> None:
        """Rewrite the file. `secure_delete` zeroes a deleted row, but not the copies that it left in other pages."""
        self._retry_while_busy(lambda connection: connection.execute("VACUUM").close(), started, timeout, None)

    def empty_log(self, started: float, timeout: float) -> None:
        """Copy the write-ahead log into the file and truncate it, so that it keeps no deleted data."""

        def attempt(connection: sqlite3.Connection) -> None:
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise _Busy

        self._retry_while_busy(attempt, started, timeout, None)

    def _retry_while_busy(
        self, attempt: Callable[[sqlite3.Connection], T], started: float, timeout: float, gate: Gate | None
    ) -> T:
        deadline = started + timeout
        # SQLite's own busy handler backs off to 100 ms, which lets newcomers starve whoever has waited longest.
        while True:
            # A signal handler, such as that of Prefect's time-out, can raise right after any call. So the lock is
            # taken inside the `try` that releases it.
            try:
                if not self.lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
                    break
                self._connection = self._connection or self._connect()
                if gate is None:
                    return attempt(self._connection)
                with gate.passing():  # raises if the async caller has been cancelled
                    return attempt(self._connection)
            except sqlite3.Error as error:
                code = _code_of(error)
                if not isinstance(error, _Busy) and code not in _BUSY_CODES:
                    raise _failure(error, code) from None
            finally:
                try:  # noqa: SIM105 - a signal could interrupt the call of suppress()
                    self.lock.release()
                except RuntimeError:
                    pass
            if time.monotonic() >= deadline:
                break
            time.sleep(random.uniform(0.0005, 0.004))
        raise DatabaseFailure(f"the file stayed locked for {timeout:g} s. End the process that holds it, and retry.")

    def _connect(self) -> sqlite3.Connection:
        # The file is created here to make it private. Closing any descriptor of a file drops all of the process's
        # locks on it, so an existing file is never opened, and no other thread may connect until this one is closed.
        with _creation_lock:
            try:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            except OSError as error:
                raise _failure(error) from None
            connection = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            is_new = self._is_new(connection)  # first, since the pragmas would change another program's file
            connection.executescript(_PRAGMAS)
            if is_new:
                connection.execute("BEGIN IMMEDIATE")
                if self._is_new(connection):
                    for statement in self._format.schema:
                        connection.execute(statement)
                    connection.execute(f"PRAGMA application_id = {int.from_bytes(self._format.application_id)}")
                    connection.execute(f"PRAGMA user_version = {self._format.version}")
                connection.execute("COMMIT")
            self._check_version(connection)
            self._format.on_connect(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_new(self, connection: sqlite3.Connection) -> bool:
        application_id, tables = connection.execute(
            "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        ).fetchone()
        if application_id != int.from_bytes(self._format.application_id) and (application_id or tables):
            raise sqlite3.DatabaseError("it is another program's database")
        return not application_id

    def _check_version(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > self._format.version:
            raise newer_format(self.location, version, self._format.version)

    def close(self) -> None:
        with self.lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    __del__ = _disconnect


def _shrink_log(connection: sqlite3.Connection) -> None:
    """Give the log's space back. SQLite does that at the first commit after a checkpoint, so commit a no-op."""
    try:
        connection.rollback()
        connection.executescript("PRAGMA journal_size_limit = 0; BEGIN IMMEDIATE")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        connection.execute(f"PRAGMA user_version = {version}")
        connection.execute("COMMIT")
    finally:
        connection.execute(f"PRAGMA journal_size_limit = {_MAX_LOG_BYTES}")


def _code_of(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # the primary result code


def _failure(error: Exception, code: int = 0) -> DatabaseFailure:
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return DamagedFile("the file is damaged, or is not a SQLite database. Restore a backup, or use another path.")
    if code in _FULL_CODES:
        return DatabaseFailure(f"{error}. The disk is full or failing; free some space and try again.")
    return DatabaseFailure(f"{error}. Check the path, its permissions and the free space.")


_connections: WeakSet[SQLiteConnection] = WeakSet()
_registry_lock = threading.Lock()
_creation_lock = threading.Lock()
_held_for_fork: list[SQLiteConnection] = []


def _close_for_fork() -> None:
    """A child that inherited an open connection would believe that it holds the parent's file locks."""
    _registry_lock.acquire()
    for connection in list(_connections):
        connection.lock.acquire()
        _held_for_fork.append(connection)
        connection.close()


def _release_after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().lock.release()
    _registry_lock.release()


@atexit.register
def _close_all() -> None:
    """SQLite deletes the write-ahead log when the last connection closes."""
    for connection in list(_connections):
        connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_for_fork, after_in_parent=_release_after_fork, after_in_child=_release_after_fork)
