"""A pool of connections to PostgreSQL: its transactions, time-outs, errors and forks. Needs the extra `postgres`."""

import math
import os
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import nullcontext, suppress
from typing import Any, TypeVar
from weakref import WeakSet

import orjson
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.json import set_json_dumps, set_json_loads

from flow_memory.concurrency import current_gate
from flow_memory.errors import InvalidInput, StoreUnavailable
from flow_memory.settings import Settings

T = TypeVar("T")

_MOST_CONNECTIONS = 10
# SQLSTATEs of a deadlock, and of a table that was changed or dropped after this transaction had looked it up.
_RETRYABLE = {"40P01", "40001", "42P01", "42703", "23503"}
_TIMED_OUT = {"57014", "55P03"}


class _Connection(psycopg.Connection[Any]):
    """Limits each wait on the client's side. The server's time-outs are no help if it hangs or the network fails."""

    seconds = math.inf

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(_until(time.monotonic() + self.seconds, gen), *args, **kwargs)
        except _NoAnswer:
            self.close()
            raise


class _NoAnswer(psycopg.OperationalError):
    pass


def _until(deadline: float, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    """Give one of psycopg's generators a deadline. psycopg resumes it ten times a second, even if nothing arrives."""
    try:
        step = next(steps)
        while time.monotonic() < deadline:
            step = steps.send((yield step))
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise _NoAnswer("the server did not answer in time")


class PostgresPool(ABC):
    """Connects on first use. A subclass creates its own tables, and says in the errors what was being used."""

    url_name: str
    """What an error calls the URL, at the start of a sentence."""
    timeout_advice: str

    def __init__(self, url: str, settings: Settings, json_dumps: Callable[[Any], bytes]) -> None:
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:  # its text would quote the URL, password and all
            raise InvalidInput(
                f"{self.url_name} is not a valid PostgreSQL URL. Write "
                "postgresql://user:password@host/database, with special characters percent-encoded."
            ) from None
        host, port, name = (str(parts.get(*each)) for each in (("host", ""), ("port", 5432), ("dbname", "")))
        # After an @ or / that was not encoded, the rest of a password is read as one of these, and errors show them.
        if "@" in host + name or not all(each.isdigit() for each in port.split(",") if each):
            raise InvalidInput(f"{self.url_name} has a stray @ or /. Percent-encode those in its password.")
        self.location = f"postgresql://{host}:{port}/{name}"
        self._search_path = ""
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: _connect(url, settings.timeout, json_dumps),
            isolation_level="AUTOCOMMIT",  # `_begin` sends BEGIN together with the settings, in one round trip
            pool_size=min(settings.max_connections, _MOST_CONNECTIONS),
            max_overflow=0,
            pool_timeout=settings.timeout,
            pool_use_lifo=True,
            use_native_hstore=False,
            hide_parameters=True,
        )
        _engines.add(self._engine)

    @abstractmethod
    def _set_up(self, connection: sa.Connection) -> str:
        """Create the tables if they are missing, and return the search path. Called before the first transaction."""

    @abstractmethod
    def _unavailable(self, cause: str) -> StoreUnavailable: ...

    def transact(self, work: Callable[[sa.Connection], T], *, writes: bool, timeout: float) -> T:
        """Call `work` in a transaction, and again after a deadlock or a lost connection, until the time is up.

        The lost connection may have committed, so work that writes must leave a receipt and look for it first.
        """
        deadline, gate = time.monotonic() + timeout, current_gate.get() if writes else None
        was_connected = in_doubt = False
        while True:
            is_connected = False
            try:
                with gate.passing() if gate else nullcontext(), self._engine.connect() as connection:
                    is_connected = was_connected = True
                    self._begin(connection, writes, max(deadline - time.monotonic(), timeout / 10))
                    result = work(connection)
                    in_doubt = writes
                    connection.exec_driver_sql("COMMIT")
                    return result
            except sa.exc.TimeoutError:
                cause = f"all of this process's connections stayed in use for {timeout:g} s."
            except sa.exc.DBAPIError as error:
                state = getattr(error.orig, "sqlstate", None)
                # A failure to connect is retried only if this call had reached the server, which may be restarting.
                retryable = (error.connection_invalidated or state in _RETRYABLE) if is_connected else was_connected
                if retryable and time.monotonic() + 0.2 < deadline:
                    time.sleep(random.uniform(0, 0.02 if is_connected else 0.2))
                    continue
                if state in _TIMED_OUT:
                    cause = f"there was no result within {timeout:g} s. {self.timeout_advice}"
                else:  # only the first line, since the others can quote stored data
                    cause = str(error.orig).strip().partition("\n")[0].rstrip(".") + "."
            doubt = " The write may have been stored; an idempotency_key makes it safe to repeat." if in_doubt else ""
            raise self._unavailable(cause + doubt)

    def _begin(self, connection: sa.Connection, writes: bool, seconds: float) -> None:
        """Every setting ends with the transaction, so a pooler such as PgBouncer can share the connection."""
        limit = _limit_waits(connection, seconds)
        if not self._search_path:
            if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
                raise self._unavailable(f"the database's encoding is {encoding}. Create one in UTF8.")
            self._search_path = self._set_up(connection)
        connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if writes else 'REPEATABLE READ READ ONLY'}; {limit};"
            f"SET LOCAL search_path = {self._search_path}; SET LOCAL TimeZone = UTC; SET LOCAL DateStyle = ISO;"
            "SET LOCAL extra_float_digits = 1; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;"
            # This frees the locks of a writer that has vanished without closing its connection.
            f"SET LOCAL idle_in_transaction_session_timeout = {60_000 if writes else 0}"
        )

    def allow(self, connection: sa.Connection, seconds: float) -> None:
        """Give each further statement of this transaction that many seconds."""
        connection.exec_driver_sql(_limit_waits(connection, seconds))

    def close(self) -> None:
        self._engine.dispose()

    def __del__(self) -> None:
        with suppress(Exception):  # the constructor may have failed, or Python may be shutting down
            self.close()


def _connect(url: str, timeout: float, json_dumps: Callable[[Any], bytes]) -> _Connection:
    connection = _Connection.connect(
        url, autocommit=True, prepare_threshold=None, connect_timeout=math.ceil(timeout), client_encoding="UTF8"
    )
    connection.seconds = timeout
    set_json_dumps(json_dumps, connection)
    set_json_loads(orjson.loads, connection)
    return connection


def _limit_waits(connection: sa.Connection, seconds: float) -> str:
    """Set the client's time-out, and return the statement that makes the server give up just before it."""
    driver: Any = connection.connection.driver_connection
    driver.seconds = seconds
    return f"SET LOCAL statement_timeout = {math.ceil(seconds * 900)}"


_engines: WeakSet[sa.Engine] = WeakSet()


def _after_fork() -> None:
    """Drop the connections that a child inherits, without closing them, since the parent still uses them."""
    for engine in list(_engines):
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
