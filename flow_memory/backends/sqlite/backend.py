"""Runs each request as one SQLite transaction."""

import asyncio
import sqlite3
from collections.abc import Callable
from functools import cache, partial
from json import JSONDecodeError
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from flow_memory.backends import command_table, refusals
from flow_memory.backends.interface import Clear, Command, Execute, Inspect, Namespace, Request, path_of
from flow_memory.backends.sqlite import reads, writes
from flow_memory.backends.sqlite.database import DAMAGED, Channel, code_of, explained, inspected, path_in
from flow_memory.backends.sqlite.rows import Rows, now_ms
from flow_memory.backends.sqlite.tables import STORE
from flow_memory.concurrency import current_gate, store_workers
from flow_memory.settings import Settings


class SQLiteBackend:
    def __init__(self, url: str, settings: Settings) -> None:
        path = path_in(url)
        self.location = f"sqlite:///{path}"
        self._timeout = settings.timeout
        # Apart, so that reads go on while a write waits for another process.
        self._reader = Channel(path, self.location, STORE, writes=False)
        self._writer = Channel(path, self.location, STORE, writes=True)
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
        return monotonic() + (min(self._timeout, request.timeout) if isinstance(request, Execute) else self._timeout)

    def _perform(self, request: Request, deadline: float) -> Any:
        try:
            if isinstance(request, Execute):
                if not command_table.writes(request):
                    return self._reader.transact(partial(_run, request, False), deadline)
                return self._writer.transact(partial(_run, request, True), deadline, current_gate.get())
            if isinstance(request, Clear):
                self._writer.transact(partial(_clear, request), deadline, current_gate.get())
                return self._writer.empty_log(deadline) if request.scrub else None
            if isinstance(request, Inspect):
                return [self._reader.transact(inspected, deadline)]
            return self._reader.transact(partial(_namespaces, request.start), deadline)
        except JSONDecodeError:
            raise refusals.damaged_value(self.location, refusals.keys_of(request)) from None
        except (sqlite3.Error, OSError) as error:
            if code_of(error) in DAMAGED:
                self.close()  # or a sound file put in its place would go unnoticed
            raise refusals.unavailable(
                self.location, explained(error, self._timeout), refusals.keys_of(request)
            ) from None

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    async def close_async(self) -> None:
        await store_workers.run(self.close)


@cache
def _handler(op: str) -> Callable[..., Any]:
    functions = vars(writes if command_table.COMMANDS[op].effect else reads)
    handler: Callable[..., Any] = functions.get(op) or functions[f"{op}_"]
    return handler


def _clear(request: Clear, connection: sqlite3.Connection) -> None:
    Rows(connection, request.namespace).clear(request.spared)


def _run(request: Execute, sweep: bool, connection: sqlite3.Connection) -> list[Any]:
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


def _namespaces(start: tuple[str, ...], connection: sqlite3.Connection) -> list[Namespace]:
    path = path_of(*start)
    found = connection.execute(
        "SELECT namespace FROM (SELECT DISTINCT namespace FROM entries WHERE namespace >= ? AND namespace < ?) AS n "
        "WHERE EXISTS (SELECT 1 FROM entries WHERE namespace = n.namespace AND (expiry IS NULL OR expiry > ?))",
        (path, path + ";", now_ms()),
    )
    return [Namespace.from_path(each) for (each,) in sorted(found) if f"{each}:".startswith(f"{path}:")]
