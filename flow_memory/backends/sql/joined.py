"""The PostgreSQL store inside the caller's own transaction, for `batch(connection=)` and `cursor(connection=)`.

It never commits and never resends. A write keeps its namespace's lock until the caller's transaction ends.
"""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import psycopg
import sqlalchemy as sa

from flow_memory.backends.command_table import writes
from flow_memory.backends.interface import Execute, Request
from flow_memory.backends.sql.postgres import LOCKED, PostgresBackend, time_allowed, worded_errors
from flow_memory.backends.sql.postgres_rows import PostgresRows, Send
from flow_memory.backends.sql.requests import answer
from flow_memory.concurrency import current_gate, store_workers
from flow_memory.databases.borrowed import BorrowedConnection
from flow_memory.databases.errors import DatabaseFailure
from flow_memory.databases.postgres import cause_of, sqlstate_of
from flow_memory.errors import Conflict, InvalidInput

_DATABASE = "SELECT current_database(), CAST(extract(epoch FROM pg_postmaster_start_time()) AS text)", ()
_TABLES = "SELECT FROM flow_memory._store_format", ()  # has our pool make them again if they were dropped
_TRANSACTION = (
    """SELECT CAST(extract(epoch FROM now()) AS text),
    current_setting('transaction_isolation'), current_setting('client_encoding')""",
    (),
)
# The id of the innermost savepoint that has written, which is the greatest that this connection has locked. Unlike the
# transaction's own id, it also shows a rollback to one of the caller's savepoints. pg_locks has only the low 32 bits.
_SAVEPOINT_ID = """
    SELECT CAST(top + coalesce(max((CAST(CAST(transactionid AS text) AS bigint) - top) & 4294967295), 0) AS text)
    FROM CAST(CAST(pg_current_xact_id() AS text) AS bigint) AS top
    LEFT JOIN pg_locks ON pid = pg_backend_pid() AND locktype = 'transactionid' GROUP BY top"""
_SAVEPOINT, _RELEASE, _UNDO = ((f"{verb} flow_memory", ()) for verb in ("SAVEPOINT", "RELEASE", "ROLLBACK TO"))
# The caller's own `lock_timeout` is put back once the lock is held.
_LOCK = """
    SELECT set_config('lock_timeout', callers, true) FROM (SELECT current_setting('lock_timeout') AS callers,
        set_config('lock_timeout', %s, true), pg_advisory_xact_lock(%s)) AS locked"""


@dataclass(frozen=True)
class _Commit:
    """Equal for all the writes of one transaction or savepoint. It does not keep the caller's connection alive."""

    backend: PostgresBackend
    transaction_id: str

    def __call__(self) -> bool | None:
        query = "SELECT pg_xact_status(CAST(%s AS xid8))", (self.transaction_id,)
        ((status,),) = self.backend.pool.run(lambda each: each.send([query]), False, self.backend.timeout)
        return None if status == "in progress" else bool(status == "committed")


class JoinedBackend:
    """Serves one `with`. Its first request checks the connection, so make one before the caller writes any rows."""

    def __init__(self, backend: PostgresBackend, connection: Any) -> None:
        self._backend = backend
        self._connection = BorrowedConnection(connection, backend.timeout)
        self._transaction_start: str | None = None
        self.location = backend.location

    def perform(self, request: Request) -> Any:
        if self._connection.is_async:
            raise InvalidInput("connection is async. Use it in `async with`, on a store of AsyncMemory or aio.current.")
        return self._perform(partial(self._connection.send, None), request)

    async def perform_async(self, request: Request) -> Any:
        send = partial(self._connection.send, asyncio.get_running_loop())
        return await store_workers.run(self._perform, send, request)

    def _perform(self, send: Send, request: Request) -> Any:
        assert isinstance(request, Execute)
        self._last_request = send, request
        with self._sending(request) as timeout:
            if self._transaction_start is None:
                self._check_connection(send, timeout)
            rows = PostgresRows(send, request.namespace, request.stamp)
            if writes(request):
                return self._write(send, rows, request, timeout)
            rows.begin(request.commands)
            return answer(rows, request)

    def pending_commit(self) -> _Commit:
        """The commit that the last write waits for. It blocks, so for an async connection call it in a thread."""
        send, request = self._last_request
        with self._sending(request):
            return _Commit(self._backend, send([(_SAVEPOINT_ID, ())])[0][0])

    @contextmanager
    def _sending(self, request: Execute) -> Iterator[float]:
        """Hold a cancellation back, and word the driver's errors. Gives the time-out."""
        timeout, gate = time_allowed(self._backend.timeout, request), current_gate.get()
        with worded_errors(self.location, request), gate.passing() if gate else nullcontext():
            try:
                yield timeout
            except (sa.exc.SQLAlchemyError, psycopg.Error) as raised:
                error = getattr(raised, "orig", raised)
                if sqlstate_of(error) == "25P01":  # SAVEPOINT, outside a transaction
                    raise InvalidInput(
                        "connection is in autocommit, so your rows and their record would not be stored together. "
                        "Turn autocommit off, or open a transaction around the `with`."
                    ) from None
                raise DatabaseFailure(
                    f"on the connection that was passed, {cause_of(error, timeout, LOCKED)}"
                ) from None

    def _check_connection(self, send: Send, timeout: float) -> None:
        # Ours is asked first, since the caller's transaction may take the last connection that a pooler has.
        ours = self._backend.pool.run(lambda each: each.send([_TABLES, _DATABASE]), False, timeout)
        ((started, isolation, encoding),) = send([_SAVEPOINT, _RELEASE, _TRANSACTION])
        if encoding != "UTF8":
            raise InvalidInput("connection's encoding cannot carry every key. Connect with client_encoding=utf8.")
        if send([_DATABASE]) != ours:
            raise InvalidInput(
                f"connection leads to another database than the store at {self.location}, so one commit cannot "
                "cover both. Connect to the store's database, or leave connection= out."
            )
        if isolation != "read committed":
            raise InvalidInput(
                f"connection's isolation level is {isolation}, which would hide what other writers have stored. "
                "Use read committed."
            )
        self._transaction_start = started

    def _write(self, send: Send, rows: PostgresRows, request: Execute, timeout: float) -> Any:
        if send([_TRANSACTION])[0][0] != self._transaction_start:
            raise InvalidInput(
                "connection was committed or rolled back inside the `with`, so nothing is recorded for its rows. "
                "Rows that were committed will be given again. End the transaction after the `with`."
            )
        try:
            rows.begin(request.commands, _SAVEPOINT, (_LOCK, (str(math.ceil(timeout * 1000)), rows.lock_number())))
            replies = answer(rows, request)
            rows.end(_RELEASE)
        except BaseException as error:
            # A conflict is retried unseen, so it must not undo what the caller's other threads have sent meanwhile.
            with suppress(Exception):
                send([_RELEASE] if isinstance(error, Conflict) and not rows.has_written else [_UNDO, _RELEASE])
            raise
        self._backend.sweep_beside(rows)
        return replies

    def close(self) -> None:
        pass

    async def close_async(self) -> None:
        pass
