"""Sends statements on a connection that the caller owns: psycopg's or SQLAlchemy's, blocking or async."""

import asyncio
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.rows import tuple_row

from flow_memory.errors import InvalidInput


class BorrowedConnection:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        blocking = getattr(connection, "sync_connection", connection)  # SQLAlchemy's AsyncConnection wraps one
        self.is_async = isinstance(connection, psycopg.AsyncConnection) or blocking is not connection
        if not isinstance(blocking, psycopg.Connection | psycopg.AsyncConnection | sa.Connection):
            raise InvalidInput(
                f"connection is a {type(connection).__name__}. Pass an open connection of psycopg 3 or SQLAlchemy, "
                "such as that of engine.begin() or session.connection()."
            )
        if isinstance(blocking, sa.Connection) and blocking.dialect.name != "postgresql":
            raise InvalidInput(f"connection leads to {blocking.dialect.name}. Pass one to the store's PostgreSQL.")

    def send(self, loop: asyncio.AbstractEventLoop | None, statements: list[tuple[str, Sequence[Any]]]) -> list[Any]:
        """Return the rows of the last statement. For an async connection, call it in a thread beside its `loop`."""
        rows: list[Any] = []
        for each in statements:
            if loop and self.is_async:
                rows = asyncio.run_coroutine_threadsafe(self._execute_async(*each), loop).result()
            elif isinstance(self._connection, sa.Connection):
                rows = _through_sqlalchemy(self._connection, *each)
            else:  # a cursor of our own, since the connection may have another kind of cursor or row
                with psycopg.Cursor(self._connection, row_factory=tuple_row) as cursor:
                    rows = cursor.fetchall() if cursor.execute(*each, prepare=False).description else []
        return rows

    async def _execute_async(self, statement: str, parameters: Sequence[Any]) -> Any:
        if not isinstance(self._connection, psycopg.AsyncConnection):
            return await self._connection.run_sync(_through_sqlalchemy, statement, parameters)
        async with psycopg.AsyncCursor(self._connection, row_factory=tuple_row) as cursor:
            await cursor.execute(statement, parameters, prepare=False)
            return await cursor.fetchall() if cursor.description else []


def _through_sqlalchemy(connection: sa.Connection, statement: str, parameters: Sequence[Any]) -> list[Any]:
    numbers = count()
    named = sa.text(re.sub("%s", lambda _: f":p{next(numbers)}", statement))
    result = connection.execute(named, {f"p{number}": each for number, each in enumerate(parameters)})
    rows = result.all() if result.returns_rows else []
    return [tuple(bytes(each) if isinstance(each, memoryview) else each for each in row) for row in rows]  # psycopg2's
