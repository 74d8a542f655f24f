"""Sends statements on a connection that the caller owns: psycopg's or SQLAlchemy's, blocking or async."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.rows import tuple_row

from flow_memory.errors import InvalidInput


class BorrowedConnection:
    def __init__(self, connection: Any, timeout: float) -> None:
        self._connection, self._timeout = connection, timeout
        blocking = getattr(connection, "sync_connection", connection)  # SQLAlchemy's AsyncConnection wraps one
        self.is_async = isinstance(connection, psycopg.AsyncConnection) or blocking is not connection
        if not isinstance(blocking, psycopg.Connection | psycopg.AsyncConnection | sa.Connection):
            kind = f"{type(connection).__module__.partition('.')[0]}.{type(connection).__name__}"
            raise InvalidInput(
                f"connection is of the type {kind}. Pass an open connection of psycopg 3 or SQLAlchemy, "
                "such as that of engine.begin() or session.connection()."
            )
        if isinstance(blocking, sa.Connection) and blocking.dialect.name != "postgresql":
            raise InvalidInput(f"connection leads to {blocking.dialect.name}. Pass one to the store's PostgreSQL.")
        self._blocking = blocking

    def send(self, loop: asyncio.AbstractEventLoop | None, statements: list[tuple[str, Sequence[Any]]]) -> list[Any]:
        """Return the rows of the last statement. For an async connection, call it in a thread beside its `loop`."""
        connection = self._innermost(loop)
        self._wait_until_free(connection, loop)
        rows: list[Any] = []
        for each in statements:
            if loop and self.is_async:
                rows = asyncio.run_coroutine_threadsafe(_execute_async(connection, *each), loop).result()
            elif isinstance(connection, sa.Connection):
                rows = _through_sqlalchemy(connection, *each)
            else:  # a cursor of our own, since the connection may have another kind of cursor or row
                with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
                    cursor.execute(*each, prepare=False)
                    rows = cursor.fetchall() if _is_query(each[0]) else []
        return rows

    def _innermost(self, loop: Any) -> Any:
        """The psycopg connection, also under SQLAlchemy, which would have psycopg prepare our statements on it."""
        if not isinstance(self._blocking, sa.Connection):
            return self._connection
        if not self._blocking.in_transaction():  # as its own statements do, or its commit() would send nothing
            if self.is_async:
                asyncio.run_coroutine_threadsafe(self._connection.begin().start(), loop).result()
            else:
                self._connection.begin()
        driver = self._blocking.connection.driver_connection
        return driver if isinstance(driver, psycopg.Connection | psycopg.AsyncConnection) else self._connection

    def _wait_until_free(self, driver: Any, loop: Any) -> None:
        """psycopg holds a lock while the caller's code runs in a COPY, and would wait for that lock for ever."""
        if not (isinstance(driver, psycopg.Connection | psycopg.AsyncConnection) and driver.lock.locked()):
            return
        if isinstance(driver, psycopg.AsyncConnection):
            is_free = asyncio.run_coroutine_threadsafe(_becomes_free(driver.lock, self._timeout), loop).result()
        elif is_free := driver.lock.acquire(timeout=self._timeout):
            driver.lock.release()
        if not is_free:
            raise InvalidInput(
                f"connection stayed busy for {self._timeout:g} s with a COPY, a stream or another statement. Call "
                "unseen() before you start that, and finish it inside the `with`."
            )


async def _execute_async(connection: Any, statement: str, parameters: Sequence[Any]) -> Any:
    if not isinstance(connection, psycopg.AsyncConnection):
        return await connection.run_sync(_through_sqlalchemy, statement, parameters)
    async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
        await cursor.execute(statement, parameters, prepare=False)
        return await cursor.fetchall() if _is_query(statement) else []


async def _becomes_free(lock: asyncio.Lock, timeout: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout), lock:
            return True
    return False


def _is_query(statement: str) -> bool:
    """The cursor cannot tell in psycopg's pipeline mode, where a result arrives only when it is fetched."""
    return statement.lstrip().startswith("SELECT")


def _through_sqlalchemy(connection: sa.Connection, statement: str, parameters: Sequence[Any]) -> list[Any]:
    numbers = count()
    named = sa.text(re.sub("%s", lambda _: f":p{next(numbers)}", statement))
    result = connection.execute(named, {f"p{number}": each for number, each in enumerate(parameters)})
    rows = result.all() if _is_query(statement) else []
    return [tuple(bytes(each) if isinstance(each, memoryview) else each for each in row) for row in rows]  # psycopg2's
