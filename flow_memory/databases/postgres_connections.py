"""Connections to PostgreSQL that outlast a server that hangs, a signal in mid-call, and a fork."""

import math
import os
import selectors
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakSet

import orjson
import psycopg
import sqlalchemy as sa
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.types.json import set_json_dumps, set_json_loads

T = TypeVar("T")

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class AllInUse(Exception):
    """No connection became free in time."""


class _NoAnswer(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("the server did not answer in time")


class Driver(psycopg.Connection[Any]):
    """Limits each wait on the client's side. The server's time-outs are no help if it hangs or the network fails."""

    seconds = math.inf

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(_until(time.monotonic() + self.seconds, gen), *args, **kwargs)
        except _NoAnswer:
            self.close()
            raise

    def send(self, statements: list[tuple[str, Sequence[Any]]]) -> list[Any]:
        """Execute the statements in one round trip, and return the rows of the last. After an error, close it.

        psycopg's own pipeline sends each statement by itself. A client that froze between two would keep its locks,
        since the server does not count that as idle.
        """
        libpq, adapter = self.pgconn, Transformer(self)
        libpq.enter_pipeline_mode()
        for statement, parameters in statements:
            values: Any = adapter.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
            query = _numbered(statement, len(parameters))
            libpq.send_query_params(query, values, adapter.types, adapter.formats, Format.BINARY)
        libpq.pipeline_sync()
        last = self._last_result()
        libpq.exit_pipeline_mode()
        adapter.set_pgresult(last)
        return adapter.load_rows(0, last.ntuples, tuple) if last.ntuples else []

    def _last_result(self) -> Any:
        libpq, deadline, last = self.pgconn, time.monotonic() + self.seconds, None
        while True:
            with _Selector() as selector:
                selector.register(libpq.socket, selectors.EVENT_READ | (selectors.EVENT_WRITE * libpq.flush()))
                if not selector.select(deadline - time.monotonic()):
                    raise _NoAnswer
            libpq.consume_input()
            while not libpq.is_busy():
                if (result := libpq.get_result()) is None:  # between the results of two statements
                    continue
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return last
                if result.status == ExecStatus.FATAL_ERROR:
                    error = error_from_result(result)
                    raise error if error.sqlstate else psycopg.OperationalError(*error.args)
                last = result


@lru_cache(maxsize=256)
def _numbered(statement: str, parameters: int) -> bytes:
    return (statement % tuple(f"${each + 1}" for each in range(parameters)) if parameters else statement).encode()


def _until(deadline: float, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    """Give one of psycopg's generators a deadline. psycopg resumes it ten times a second, even if nothing arrives."""
    try:
        step = next(steps)
        while time.monotonic() < deadline:
            step = steps.send((yield step))
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise _NoAnswer


class Connections:
    """Lends out a limited number of connections, which it opens as they are needed.

    SQLAlchemy's pool loses a place, or keeps its lock, if a signal raises in it. That is how Prefect times a flow out.
    """

    def __init__(self, options: dict[str, Any], most: int, timeout: float, json_dumps: Callable[[Any], bytes]) -> None:
        options = options | {"connect_timeout": math.ceil(timeout), "client_encoding": "UTF8"}

        def connect() -> Driver:
            driver = Driver.connect(autocommit=True, prepare_threshold=None, **options)
            driver.seconds = timeout
            set_json_dumps(json_dumps, driver)
            set_json_loads(orjson.loads, driver)
            return driver

        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=connect,
            isolation_level="AUTOCOMMIT",  # the work sends BEGIN together with its first statement, in one round trip
            poolclass=sa.NullPool,
            pool_reset_on_return=None,
            use_native_hstore=False,
            hide_parameters=True,
        )
        self._most = most
        self._start()
        _all.add(self)

    def _start(self) -> None:
        self._open: dict[int, tuple[sa.Connection, Driver]] = {}
        self._borrowers: dict[int, object] = {}
        self._returned: SimpleQueue[None] = SimpleQueue()

    def lend(self, work: Callable[[sa.Connection, Driver], T], deadline: float) -> T:
        borrowers, borrower, place = self._borrowers, object(), 0
        try:
            while borrowers.setdefault(place, borrower) is not borrower:
                if not (place := (place + 1) % self._most):
                    if time.monotonic() > deadline:
                        raise AllInUse
                    with suppress(Empty):
                        self._returned.get(timeout=0.05)
            return self._use(place, work)
        finally:
            if place in borrowers and borrowers[place] is borrower:  # no call here, which a signal could interrupt
                del borrowers[place]
                if self._returned.empty():
                    self._returned.put(None)

    def _use(self, place: int, work: Callable[[sa.Connection, Driver], T]) -> T:
        """A connection is kept only if it ends up idle. Closing any other rolls its transaction back."""
        if place not in self._open or self._open[place][1].closed:
            opened = self._engine.connect()
            self._open[place] = opened, opened.connection.driver_connection  # type: ignore[assignment]
        (connection, driver), is_idle = self._open[place], False
        try:
            try:
                result = work(connection, driver)
            except Exception:
                with suppress(psycopg.Error, sa.exc.SQLAlchemyError):
                    is_idle = _make_idle(connection, driver)
                raise
            with suppress(psycopg.Error, sa.exc.SQLAlchemyError):
                is_idle = _make_idle(connection, driver)
            return result
        finally:
            if not is_idle:
                driver.pgconn.finish()

    def close(self) -> None:
        """Close those that are not in use."""
        for place in list(self._open):
            borrowers, borrower = self._borrowers, object()
            try:
                if borrowers.setdefault(place, borrower) is borrower and place in self._open:
                    self._open.pop(place)[1].close()
            finally:
                if place in borrowers and borrowers[place] is borrower:
                    del borrowers[place]

    def forget_inherited(self) -> None:
        """Closing them would end the parent's sessions, and leaving their sockets open would keep its locks alive."""
        with open(os.devnull, "rb") as nothing:
            for connection, driver in self._open.values():
                _inherited.append(connection)
                if not driver.closed:
                    os.dup2(nothing.fileno(), driver.fileno(), inheritable=False)
        self._start()


def _make_idle(connection: sa.Connection, driver: Driver) -> bool:
    libpq = driver.pgconn
    if driver.closed or libpq.pipeline_status or libpq.transaction_status == TransactionStatus.ACTIVE:
        return False
    connection.rollback()
    if libpq.transaction_status != TransactionStatus.IDLE:  # SQLAlchemy sees nothing of `send`
        driver.rollback()
    return True


_all: WeakSet[Connections] = WeakSet()
_inherited: list[sa.Connection] = []


def _after_fork() -> None:
    for connections in list(_all):
        connections.forget_inherited()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
