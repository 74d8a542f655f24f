"""The store in PostgreSQL. Needs the extra `postgres`.

A request that writes is one transaction, under an advisory lock on its namespace. It takes two round trips as a rule.
"""

import asyncio
import math
import os
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.resources import files
from json import JSONDecodeError
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa

from flow_memory.backends import refusals
from flow_memory.backends.command_table import writes
from flow_memory.backends.interface import (
    FORMAT_VERSION,
    Clear,
    Command,
    Execute,
    Inspect,
    ListNamespaces,
    ListOwned,
    ReadEach,
    Request,
)
from flow_memory.backends.sql.postgres_loading import needs_no_query
from flow_memory.backends.sql.postgres_namespaces import delete_expired, namespaces, owned, read_each
from flow_memory.backends.sql.postgres_rows import PostgresRows, Send
from flow_memory.backends.sql.requests import answer
from flow_memory.concurrency import store_workers
from flow_memory.databases.errors import DatabaseFailure, newer_format
from flow_memory.databases.postgres import Attempt, PostgresPool, create_tables
from flow_memory.databases.postgres_connections import Preparable
from flow_memory.errors import StoreUnavailable
from flow_memory.settings import Settings

# The server ends the transaction if its client falls silent, which frees the lock. A client that stops in the middle
# of a long message is not idle, and only `transaction_timeout`, new in version 17, catches it.
_LOCK = Preparable("""
    SELECT set_config('lock_timeout', %s, true), set_config('idle_in_transaction_session_timeout', %s, true),
    CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL THEN set_config('transaction_timeout', %s, true)
    END, pg_advisory_xact_lock(%s)""")
_BEGIN, _COMMIT = (Preparable("BEGIN ISOLATION LEVEL READ COMMITTED"), ()), (Preparable("COMMIT"), ())
_SWEEP_PAUSE_MS = 1000  # after a sweep that found nothing
_SWEEP_SECONDS = 0.5  # callers' open transactions may hold all of a pooler's connections
# The extra time that a large request gets: for each argument or item read, and for each byte sent.
_SECONDS_PER_PART, _SECONDS_PER_BYTE, _MAX_EXTRA = 0.0001, 1e-6, 100
LOCKED = (
    "Another transaction is writing this scope. If it is yours, from batch(connection=) or cursor(connection=), "
    "commit it before you write to the scope in any other way."
)


class _Pool(PostgresPool):
    url_name = "The store's URL"
    timeout_advice = LOCKED

    def _unavailable(self, cause: str) -> Exception:
        return DatabaseFailure(cause)

    def _set_up(self, connection: sa.Connection) -> None:
        schema = files(__package__).joinpath("postgres.sql")
        create_tables(connection, "_store_format", lambda: connection.exec_driver_sql(schema.read_text("utf-8")))
        version = connection.exec_driver_sql("SELECT version FROM flow_memory._store_format").scalar_one()
        if version > FORMAT_VERSION:
            raise newer_format(self.location, version, FORMAT_VERSION)


class _Turn(asyncio.Lock):
    has_failed = False
    """Whether the store was unavailable to the write that last held it."""


class PostgresBackend:
    def __init__(self, url: str, settings: Settings) -> None:
        self.pool = _Pool(url, settings)
        self.location = self.pool.location
        self.timeout = settings.timeout
        self._process = 0
        self._nothing_to_sweep_at = 0
        self._async_turns: WeakValueDictionary[tuple[object, str], _Turn] = WeakValueDictionary()

    def perform(self, request: Request) -> Any:
        return self._perform(request, time.monotonic())

    async def perform_async(self, request: Request) -> Any:
        started = time.monotonic()
        if not (isinstance(request, Execute | Clear) and writes(request)):
            return await store_workers.run(self._perform, request, started)
        # Writes to one namespace queue in the event loop, or they would take all of the threads.
        async with (
            turn := self._async_turns.setdefault((asyncio.get_running_loop(), request.namespace.path), _Turn())
        ):
            # A long queue may outlast the time-out while it moves. One that is stuck must not fail one by one.
            if turn.has_failed and time.monotonic() > started + (timeout := time_allowed(self.timeout, request)):
                raise refusals.unavailable(self.location, _no_turn(timeout), refusals.keys_of(request))
            turn.has_failed = False
            try:
                return await store_workers.run(self._perform, request, started)
            except StoreUnavailable:
                turn.has_failed = True
                raise

    def _perform(self, request: Request, started: float) -> Any:
        timeout = time_allowed(self.timeout, request)
        with worded_errors(self.location, request):
            if isinstance(request, Inspect):
                return [self.pool.inspect(timeout)]
            if isinstance(request, ListNamespaces):
                return self.pool.run(lambda each: namespaces(each.send, request.start), False, timeout)
            if isinstance(request, ListOwned):
                return self.pool.run(lambda each: owned(each.send, request), False, timeout)
            if isinstance(request, ReadEach):
                return self.pool.run(lambda each: read_each(each.send, request), False, timeout)
            if not writes(request):
                return self.pool.run(lambda each: _read(each.send, request), False, timeout, started)
            with self._turn(request.namespace.path, started, timeout) as sender:
                reply = self.pool.run(partial(self._write, request, sender, timeout, {}), True, timeout, started)
            scrubs = isinstance(request, Clear) and request.scrub
            while scrubs:
                scrubs = self.pool.run(lambda each: delete_expired(each.send), True, timeout)
            return reply

    def _write(
        self, request: Execute | Clear, sender: bytes, timeout: float, sent: dict[bytes, Any], attempt: Attempt
    ) -> Any:
        """`sent` has the replies of this request's earlier attempts, whose commit got no answer.

        Each commit stores its token in the sender's receipt. Once the lock is held, that shows whether one was applied.
        """
        rows, commands = rows_for(attempt.send, request)
        idle_ms = math.ceil(timeout * 500)  # so a rival outwaits a client that froze
        lock = _LOCK, (math.ceil(attempt.seconds * 900), idle_ms, idle_ms * 10, rows.lock_number())
        rows.begin(commands, _BEGIN, lock)
        if sent and (applied := rows.sender_receipt(sender)) in sent:
            rows.end(_COMMIT)
            return sent[applied]
        attempt.in_doubt = False
        token = secrets.token_bytes(12)
        replies = sent[token] = answer(rows, request)
        attempt.in_doubt = rows.has_written
        if rows.has_written:
            rows.store_sender_receipt(sender, token)
        if not self._should_sweep(rows):
            rows.end(_COMMIT)
        elif rows.end(rows.sweep(), _COMMIT) == [(False,)]:
            self._nothing_to_sweep_at = rows.now
        return replies

    def _should_sweep(self, rows: PostgresRows) -> bool:
        return rows.has_written and abs(rows.now - self._nothing_to_sweep_at) >= _SWEEP_PAUSE_MS

    def sweep_beside(self, rows: PostgresRows) -> None:
        """Sweep for a write in the caller's transaction, but not in it: that would keep other scopes' rows locked."""
        if self._should_sweep(rows):
            with suppress(DatabaseFailure):  # the write does not depend on it
                if self.pool.run(lambda each: each.send([rows.sweep()]), False, _SWEEP_SECONDS) == [(True,)]:
                    return
            self._nothing_to_sweep_at = rows.now

    @contextmanager
    def _turn(self, path: str, started: float, timeout: float) -> Iterator[bytes]:
        """Let one thread at a time wait for a namespace, so that a busy one leaves connections for the others.

        Gives a sender's id that no other request is using.
        """
        if self._process != os.getpid():
            self._turns: WeakValueDictionary[str, Any] = WeakValueDictionary()
            self._idle_senders: list[bytes] = []
            self._process = os.getpid()
        turn, senders = self._turns.setdefault(path, threading.RLock()), self._idle_senders
        try:  # a signal's exception can come right after the lock is taken
            if not turn.acquire(timeout=max(started + timeout - time.monotonic(), 0)):
                raise DatabaseFailure(_no_turn(timeout))
            try:
                sender = senders.pop()
            except IndexError:
                sender = secrets.token_hex(12).encode()
            yield sender
            senders.append(sender)  # not after an error, when its transaction may still be open on the server
        finally:
            try:  # noqa: SIM105 - a signal could interrupt the call of suppress()
                turn.release()
            except RuntimeError:
                pass

    def close(self) -> None:
        self.pool.close()

    async def close_async(self) -> None:
        await store_workers.run(self.close)


def _no_turn(timeout: float) -> str:
    return f"this process's earlier writes to the scope got no result within {timeout:g} s, so this one was not sent."


def _read(send: Send, request: Execute | Clear) -> Any:
    rows, commands = rows_for(send, request)
    if all(map(needs_no_query, commands)):  # one statement sees one instant, with no transaction
        rows.begin(commands)
        return answer(rows, request)
    rows.begin(commands, ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ()))
    replies = answer(rows, request)
    rows.end(_COMMIT)
    return replies


def rows_for(send: Send, request: Execute | Clear) -> tuple[PostgresRows, Sequence[Command]]:
    if isinstance(request, Clear):
        return PostgresRows(send, request.namespace), ()
    return PostgresRows(send, request.namespace, request.stamp), request.commands


def time_allowed(timeout: float, request: Request) -> float:
    if not isinstance(request, Execute):
        return timeout
    arguments = [each for command in request.commands for each in command.args]
    parts, size = request.reads + len(arguments), sum(len(each) for each in arguments if isinstance(each, bytes))
    return min(timeout, request.timeout) + min(int(parts * _SECONDS_PER_PART + size * _SECONDS_PER_BYTE), _MAX_EXTRA)


@contextmanager
def worded_errors(location: str, request: Request) -> Iterator[None]:
    try:
        yield
    except JSONDecodeError:
        raise refusals.damaged_value(location, refusals.keys_of(request)) from None
    except DatabaseFailure as failure:
        raise refusals.unavailable(location, str(failure), refusals.keys_of(request)) from None
