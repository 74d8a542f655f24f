"""Runs each request as one SQLite transaction."""

import asyncio
import sqlite3
from collections.abc import Callable
from functools import cache, partial
from json import JSONDecodeError
from pathlib import Path
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from flow_memory.backends import command_table, refusals
from flow_memory.backends.interface import Clear, Command, Inspect, Namespace, Request, Run, path_of
from flow_memory.backends.sqlite import reads, writes
from flow_memory.backends.sqlite.database import Busy, Channel, code_of
from flow_memory.backends.sqlite.rows import Rows, now_ms
from flow_memory.concurrency import current_gate, store_workers
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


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
        return self._perform(request, self._deadline(request))

    async def perform_async(self, request: Request) -> Any:
        deadline = self._deadline(request)
        if not command_table.writes(request):
            return await store_workers.run(self._perform, request, deadline)
        # Writes that each took a thread to wait for the file would leave none for reads.
        async with self._turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            return await store_workers.run(self._perform, request, deadline)

    def _deadline(self, request: Request) -> float:
        return monotonic() + (min(self._timeout, request.timeout) if isinstance(request, Run) else self._timeout)

    def _perform(self, request: Request, deadline: float) -> Any:
        try:
            if isinstance(request, Run):
                if not command_table.writes(request):
                    return self._reader.transact(partial(_run, request, False), deadline)
                return self._writer.transact(partial(_run, request, True), deadline, current_gate.get())
            if isinstance(request, Clear):
                self._writer.transact(partial(_clear, request), deadline, current_gate.get())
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
        await store_workers.run(self.close)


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


@cache
def _handler(op: str) -> Callable[..., Any]:
    functions = vars(writes if command_table.COMMANDS[op].effect else reads)
    handler: Callable[..., Any] = functions.get(op) or functions[f"{op}_"]
    return handler


def _clear(request: Clear, connection: sqlite3.Connection) -> None:
    Rows(connection, request.namespace).clear(request.spared)


def _run(request: Run, sweep: bool, connection: sqlite3.Connection) -> list[Any]:
    rows = Rows(connection, request.namespace, request.stamp)
    replies = [_apply(rows, command) for command in request.commands]
    if sweep:
        rows.sweep(len(replies))
    return replies


def _apply(rows: Rows, command: Command) -> Any:
    if command.receipt and (earlier := rows.receipt(command.receipt)) is not None:
        return earlier
    reply = _handler(command.op)(rows, command, *command.args)
    if command.receipt:
        rows.store_receipt(command.receipt, reply)
    return reply


def _inspect(connection: sqlite3.Connection) -> list[dict[str, str]]:
    (size,) = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    (integrity,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    description = f"SQLite {sqlite3.sqlite_version}, {size / 1e6:,.1f} MB"
    return [{"description": description, "integrity": integrity, "sqlite_version": sqlite3.sqlite_version}]


def _namespaces(start: tuple[str, ...], connection: sqlite3.Connection) -> list[Namespace]:
    path = path_of(*start)
    found = connection.execute(
        "SELECT namespace FROM (SELECT DISTINCT namespace FROM entries WHERE namespace >= ? AND namespace < ?) AS n "
        "WHERE EXISTS (SELECT 1 FROM entries WHERE namespace = n.namespace AND (expiry IS NULL OR expiry > ?))",
        (path, path + ";", now_ms()),
    )
    return [Namespace.from_path(each) for (each,) in sorted(found) if f"{each}:".startswith(f"{path}:")]
