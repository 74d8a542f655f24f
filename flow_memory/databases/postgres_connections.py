"""Connections to PostgreSQL that outlast a server that hangs, a signal in mid-call, and a fork."""

import math
import os
import selectors
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from hashlib import sha256
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakSet

import orjson
import psycopg
import sqlalchemy as sa
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.types.json import set_json_dumps, set_json_loads

T = TypeVar("T")
Statement = tuple[str, Sequence[Any]]
"""SQL with `%s` for each parameter, and the parameters: bytes, texts, integers or None."""

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class AllInUse(Exception):
    """No connection became free in time."""


class _NoAnswer(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("the server did not answer in time")


class Preparable(str):
    """A statement that searches no table, so that a plan made once stays good however the tables grow."""


class Driver(psycopg.Connection[Any]):
    """Limits each wait on the client's side. The server's time-outs are no help if it hangs or the network fails."""

    seconds = math.inf
    may_prepare = True

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(_until(time.monotonic() + self.seconds, gen), *args, **kwargs)
        except _NoAnswer:
            self.close()
            raise

    @cached_property
    def _statement_names(self) -> dict[str, bytes] | None:
        """Those that are prepared. None behind a pooler, where the next transaction may be in another session.

        A pooler gives its client a process id of its own making, to route cancellations by.
        """
        is_direct = self.execute("SELECT pg_backend_pid()").fetchone() == (self.pgconn.backend_pid,)
        return {} if is_direct and self.may_prepare else None

    @cached_property
    def _selector(self) -> selectors.BaseSelector:
        selector = _Selector()
        selector.register(self.pgconn.socket, selectors.EVENT_READ)
        return selector

    @cached_property
    def _loader(self) -> Any:
        return Transformer(self)

    def send(self, statements: list[Statement]) -> list[Any]:
        """Execute the statements in one round trip, and return the rows of the last query. After an error, close it.

        psycopg's own pipeline sends each statement by itself. A client that froze between two would keep its locks,
        since the server does not count that as idle.
        """
        libpq, names = self.pgconn, self._statement_names
        libpq.enter_pipeline_mode()
        for statement, parameters in statements:
            formats = [Format.BINARY if isinstance(each, bytes) else Format.TEXT for each in parameters]
            values = [each if each is None or isinstance(each, bytes) else str(each).encode() for each in parameters]
            if names is None or not isinstance(statement, Preparable):
                libpq.send_query_params(_numbered(statement, len(values)), values, None, formats, Format.BINARY)
                continue
            if statement not in names:
                # Named for its text, so that even in another client's session the name cannot run another statement.
                names[statement] = f"{sha256(statement.encode()).hexdigest()[:16]}_{statement.split()[0]}".encode()
                libpq.send_prepare(names[statement], _numbered(statement, len(values)))
            libpq.send_query_prepared(names[statement], values, formats, Format.BINARY)
        libpq.pipeline_sync()
        last = self._last_query_result()
        libpq.exit_pipeline_mode()
        if last is None:
            return []
        self._loader.set_pgresult(last, format=Format.BINARY)
        rows: list[Any] = self._loader.load_rows(0, last.ntuples, tuple)
        last.clear()
        return rows

    def _last_query_result(self) -> Any:
        libpq, deadline, last = self.pgconn, time.monotonic() + self.seconds, None
        while True:
            self._selector.modify(libpq.socket, selectors.EVENT_READ | (selectors.EVENT_WRITE * libpq.flush()))
            if not self._selector.select(deadline - time.monotonic()):
                raise _NoAnswer
            libpq.consume_input()
            while not libpq.is_busy():
                if (result := libpq.get_result()) is None:  # between the results of two statements
                    continue
                if (status := result.status) == ExecStatus.TUPLES_OK:
                    last = result
                elif status == ExecStatus.PIPELINE_SYNC:
                    return last
                elif status == ExecStatus.FATAL_ERROR:
                    error = error_from_result(result)
                    raise error if error.sqlstate else psycopg.OperationalError(*error.args)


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

    may_prepare = True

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
            self._open[place][1].may_prepare = self.may_prepare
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
