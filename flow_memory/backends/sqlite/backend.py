"""Runs each request as one SQLite transaction."""

import asyncio
import sqlite3
from collections.abc import Callable
from functools import partial
from json import JSONDecodeError
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from flow_memory.backends import refusals
from flow_memory.backends.interface import READS, Clear, Command, Inspect, Namespace, Request, Run, path_of
from flow_memory.backends.sqlite import reads, writes
from flow_memory.backends.sqlite.database import Busy, Channel, code_of
from flow_memory.backends.sqlite.rows import Rows, now_ms
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_HANDLERS: dict[str, Callable[..., Any]] = {
    handler.__name__.rstrip("_"): handler
    for handler in (
        *(reads.stat, reads.keys, reads.read, reads.range_, reads.get_items, reads.scan, reads.read_receipt),
        *(reads.expect, reads.expect_item, reads.expect_unlisted),
        *(writes.set_, writes.delete, writes.expire, writes.renew, writes.write_receipt, writes.splice, writes.append),
        *(
            writes.increment,
            writes.push,
            writes.pop,
            writes.remove_item,
            writes.set_items,
            writes.delete_items,
        ),
    )
}


class SQLiteBackend:
    def __init__(self, url: str, settings: Settings) -> None:
        path = _path_in(url)
        self.location = f"sqlite:///{path}"
        self._timeout = settings.timeout
        # Apart, so that reads go on while a write waits for another process.
        self._reader = Channel(path, self.location, writes=False)
        self._writer = Channel(path, self.location, writes=True)
        self._turns: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()

    def perform(self, request: Request) -> Any:
        return self._perform(request, monotonic() + self._timeout)

    async def perform_async(self, request: Request) -> Any:
        deadline = monotonic() + self._timeout
        if not (isinstance(request, Clear) or (isinstance(request, Run) and _writes(request))):
            return await asyncio.to_thread(self._perform, request, deadline)
        # A loop has few threads. Writes that each took one to wait for the file would leave none for reads.
        async with self._turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            cancelled = Event()
            try:
                return await asyncio.to_thread(self._perform, request, deadline, cancelled)
            except asyncio.CancelledError:
                cancelled.set()
                raise

    def _perform(self, request: Request, deadline: float, cancelled: Event | None = None) -> Any:
        try:
            if isinstance(request, Run):
                if not _writes(request):
                    return self._reader.transact(partial(_run, request, False), deadline)
                return self._writer.transact(partial(_run, request, True), deadline, cancelled)
            if isinstance(request, Clear):
                self._writer.transact(partial(_clear, request.namespace), deadline, cancelled)
                return self._writer.empty_log(deadline) if request.scrub else None
            if isinstance(request, Inspect):
                return self._reader.transact(_inspect, deadline)
            return self._reader.transact(partial(_namespaces, request.start), deadline)
        except JSONDecodeError:
            raise refusals.damaged_value(self.location, refusals.keys_of(request)) from None
        except (sqlite3.Error, OSError) as error:
            if code_of(error) in _DAMAGED:
                self.close()  # or a sound file put in its place would go unnoticed
            raise refusals.unavailable(self.location, self._explain(error), refusals.keys_of(request)) from None

    def _explain(self, error: Exception) -> str:
        if isinstance(error, Busy):
            return f"the file stayed locked for {self._timeout:g} s. End the process that holds it, and try again."
        if code_of(error) in _DAMAGED:
            return "the file is damaged, or is no SQLite database. Restore a backup, or choose another path."
        if code_of(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return f"{error}. The disk is full or failing; free some space and try again."
        return f"{error}. Check the path, its permissions and the free space."

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    async def close_async(self) -> None:
        await asyncio.to_thread(self.close)


def _path_in(url: str) -> Path:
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


def _writes(request: Run) -> bool:
    return not all(command.op in READS for command in request.commands)


def _clear(namespace: Namespace, connection: sqlite3.Connection) -> None:
    Rows(connection, namespace).clear()


def _run(request: Run, sweep: bool, connection: sqlite3.Connection) -> list[Any]:
    rows = Rows(connection, request.namespace)
    replies = [_apply(rows, command) for command in request.commands]
    if sweep:
        rows.sweep(len(replies))
    return replies


def _apply(rows: Rows, command: Command) -> Any:
    if command.receipt and (earlier := rows.receipt(command.receipt)) is not None:
        return earlier
    reply = _HANDLERS[command.op](rows, command, *command.args)
    if command.receipt:
        rows.store_receipt(command.receipt, reply)
    return reply


def _inspect(connection: sqlite3.Connection) -> list[dict[str, str]]:
    (size,) = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    (integrity,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    return [{"description": f"SQLite {sqlite3.sqlite_version}, {size / 1e6:,.1f} MB", "integrity": integrity}]


def _namespaces(start: tuple[str, ...], connection: sqlite3.Connection) -> list[Namespace]:
    path = path_of(*start)
    found = connection.execute(
        "SELECT namespace FROM (SELECT DISTINCT namespace FROM entries WHERE namespace >= ? AND namespace < ?) AS n "
        "WHERE EXISTS (SELECT 1 FROM entries WHERE namespace = n.namespace AND (expiry IS NULL OR expiry > ?))",
        (path, path + ";", now_ms()),
    )
    return [Namespace.from_path(each) for (each,) in sorted(found) if f"{each}:".startswith(f"{path}:")]
