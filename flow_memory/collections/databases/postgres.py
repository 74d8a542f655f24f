"""Collections in a schema of their own in PostgreSQL. Needs the extra `postgres`."""

import math
import os
import random
import time
from collections.abc import Callable, Generator
from contextlib import nullcontext, suppress
from typing import Any, TypeVar
from weakref import WeakSet

import orjson
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.json import set_json_dumps, set_json_loads

from flow_memory.codec.values import dumps
from flow_memory.collections.catalog import catalog_statements
from flow_memory.collections.databases.interface import Sql, unavailable
from flow_memory.collections.databases.postgres_sql import SCHEMA, PostgresSql
from flow_memory.concurrency import current_gate
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

T = TypeVar("T")

MOST_CONNECTIONS = 10

# A deadlock, or a table that was changed or dropped after this transaction had read the catalog.
_WORTH_ANOTHER_TRY = {"40P01", "40001", "42P01", "42703", "23503"}
_TIMED_OUT = {"57014", "55P03"}


class _Connection(psycopg.Connection[Any]):
    """The server's own time-outs are no help when it hangs, or the network loses its packets."""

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
    """psycopg resumes the generator ten times a second, also when nothing has arrived."""
    try:
        step = next(steps)
        while time.monotonic() < deadline:
            step = steps.send((yield step))
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise _NoAnswer("the server did not answer in time")


class Postgres:
    sql: Sql = PostgresSql()
    resends = True
    has_pgvector = False

    def __init__(self, url: str, settings: Settings) -> None:
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:  # which would quote the URL
            raise InvalidInput(
                "The collections' URL is not one that PostgreSQL reads. Write "
                "postgresql://user:password@host/database, with special characters percent-encoded."
            ) from None
        # An @ in a password that was not encoded leaves the rest of it in the host.
        if "@" in str(parts.get("host", "")) + str(parts.get("dbname", "")) or not _is_port(parts.get("port", "")):
            raise InvalidInput("The collections' URL has a stray @ or /. Percent-encode those in its password.")
        self.location = f"postgresql://{parts.get('host', '')}:{parts.get('port', 5432)}/{parts.get('dbname', '')}"
        self._search_path = ""
        timeout = settings.timeout
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: _connect(url, timeout),
            isolation_level="AUTOCOMMIT",  # BEGIN is sent with the settings, in one round trip
            pool_size=min(settings.max_connections, MOST_CONNECTIONS),
            max_overflow=0,
            pool_timeout=timeout,
            pool_use_lifo=True,
            use_native_hstore=False,
            hide_parameters=True,
        )
        _databases.add(self)

    def transact(self, work: Callable[[sa.Connection], T], *, writes: bool, timeout: float) -> T:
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
                is_passing = error.connection_invalidated or state in _WORTH_ANOTHER_TRY
                if (is_passing if is_connected else was_connected) and time.monotonic() + 0.2 < deadline:
                    time.sleep(random.uniform(0, 0.02 if is_connected else 0.2))
                    continue
                cause = _explained(error, timeout)
            doubt = " The write may have been stored; an idempotency_key makes it safe to repeat." if in_doubt else ""
            raise unavailable(self.location, cause + doubt)

    def _begin(self, connection: sa.Connection, writes: bool, seconds: float) -> None:
        """Every setting is local, so a pooler can hand the server's connection on."""
        limit = _limited(connection, seconds)
        self._search_path = self._search_path or self._set_up(connection)
        connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if writes else 'REPEATABLE READ READ ONLY'}; {limit};"
            f"SET LOCAL search_path = {self._search_path}; SET LOCAL TimeZone = UTC; SET LOCAL DateStyle = ISO;"
            "SET LOCAL extra_float_digits = 1; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;"
            # A writer that vanished must not keep its collection locked.
            f"SET LOCAL idle_in_transaction_session_timeout = {60_000 if writes else 0}"
        )

    def _set_up(self, connection: sa.Connection) -> str:
        """Creates the catalog if there is none, and gives the search path."""
        ask = connection.exec_driver_sql
        if (encoding := ask("SHOW server_encoding").scalar()) != "UTF8":
            raise unavailable(self.location, f"the database's encoding is {encoding}. Create one in UTF8.")
        has_catalog = f"SELECT count(*) FROM pg_tables WHERE schemaname = '{SCHEMA}' AND tablename = '_catalog'"
        if not ask(has_catalog).scalar():
            ask(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({int.from_bytes(b'FlMc')})")
            if not ask(has_catalog).scalar():
                ask("SAVEPOINT extension")
                try:
                    ask("CREATE EXTENSION IF NOT EXISTS vector")
                except sa.exc.DBAPIError:  # it is not installed, or this role may not
                    ask("ROLLBACK TO extension")
                if not ask(f"SELECT to_regnamespace('{SCHEMA}')").scalar():
                    ask(f"CREATE SCHEMA {SCHEMA}")
                ask(";".join([f"SET LOCAL search_path = {SCHEMA}", *catalog_statements(connection.dialect)]))
            ask("COMMIT")
        vectors = ask("SELECT typnamespace::regnamespace::text FROM pg_type WHERE typname = 'halfvec'").scalar()
        self.has_pgvector = bool(vectors)
        return f"{SCHEMA}, {vectors}" if vectors else SCHEMA

    def allow(self, connection: sa.Connection, seconds: float) -> None:
        connection.exec_driver_sql(_limited(connection, seconds))

    def analyze(self, connection: sa.Connection, table: sa.Table) -> None:
        connection.exec_driver_sql(f'ANALYZE "{table.name}"')

    def inspect(self, timeout: float) -> dict[str, str]:
        def read(connection: sa.Connection) -> dict[str, str]:
            names = ("server_version", "fsync", "synchronous_commit", "transaction_read_only")
            found = dict(
                zip(names, connection.execute(sa.select(*map(sa.func.current_setting, names))).one(), strict=True)
            )
            vectors = "with" if self.has_pgvector else "without"
            return found | {"description": f"PostgreSQL {found['server_version'].split()[0]}, {vectors} pgvector"}

        return self.transact(read, writes=True, timeout=timeout)

    def close(self) -> None:
        self._engine.dispose()

    def forget_connections(self) -> None:
        self._engine.dispose(close=False)

    def __del__(self) -> None:
        with suppress(Exception):  # the constructor may have failed, or Python be ending
            self.close()


def _is_port(text: object) -> bool:
    return all(port.isdigit() for port in str(text).split(",") if port)


def _connect(url: str, timeout: float) -> _Connection:
    connection = _Connection.connect(
        url, autocommit=True, prepare_threshold=None, connect_timeout=math.ceil(timeout), client_encoding="UTF8"
    )
    connection.seconds = timeout
    set_json_dumps(dumps, connection)
    set_json_loads(orjson.loads, connection)
    return connection


def _limited(connection: sa.Connection, seconds: float) -> str:
    """Limits the client's waiting, and gives the statement that makes the server give up just before."""
    driver: Any = connection.connection.driver_connection
    driver.seconds = seconds
    return f"SET LOCAL statement_timeout = {math.ceil(seconds * 900)}"


def _explained(error: sa.exc.DBAPIError, timeout: float) -> str:
    if getattr(error.orig, "sqlstate", None) in _TIMED_OUT:
        return (
            f"there was no result within {timeout:g} s. Another process may be writing this collection. "
            "Try again, index the fields in use, or raise FLOW_MEMORY_TIMEOUT."
        )
    return str(error.orig).strip().partition("\n")[0].rstrip(".") + "."  # the further lines can quote a record


_databases: WeakSet[Postgres] = WeakSet()


def _after_fork() -> None:
    for database in list(_databases):
        database.forget_connections()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
