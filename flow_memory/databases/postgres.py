"""A pool of connections to PostgreSQL: its URL, first use, retries and errors. Needs the extra `postgres`."""

import logging
import math
import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from flow_memory.concurrency import current_gate
from flow_memory.databases import postgres_url
from flow_memory.databases.postgres_connections import AllInUse, Connections, Driver, Statement
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

T = TypeVar("T")

logger = logging.getLogger("flow_memory")

SCHEMA = "flow_memory"

_MOST_CONNECTIONS = 10
# PostgreSQL's error codes, the SQLSTATEs.
_MISSING = {"3F000", "42P01", "42883", "42704"}  # a schema, table, function or type
_OTHER_SESSION = {"26000", "42P05"}  # a prepared statement is gone or is there already: a pooler went undetected
# The others are deadlocks, changed tables, and our own pauses.
_RETRYABLE = {"40P01", "40001", "42703", "23503", "25P03", "25P04", *_MISSING, *_OTHER_SESSION}
_LOST = {"", "080", "08P", "57P"}  # how the code begins if the connection broke, or the server is stopping
_TIMED_OUT = {"57014", "55P03"}
# An error while connecting has no code.
_BUSY = re.compile("too many|connection slots|no more connections|the database system is|closed the connection")
_REMEDIES = {
    "25006": " Use the URL of the primary server, and a role that may write.",
    "54000": " A key, an item's key or a value is too large for PostgreSQL. Use a smaller one.",
    "53100": " Free some space on the server's disk, and try again.",
    "42501": f" Make this role the owner of the schema {SCHEMA} or a member of its owner, or let it create one.",
}


@dataclass
class Attempt:
    """One try at a piece of work, on a connection from the pool. The work begins and commits its own transaction."""

    connection: sa.Connection
    driver: Driver
    seconds: float
    """How long the server may take to answer."""
    in_doubt: bool
    """Whether a commit may have been applied with no answer. The work sets it, and the next try is given it."""

    def send(self, statements: list[Statement]) -> list[Any]:
        """Execute the statements in one round trip, and return the rows of the last query."""
        return self.driver.send(statements)


class PostgresPool(ABC):
    """Connects on first use. A subclass creates its own tables, and says in the errors what was being used."""

    url_name: str
    """What an error calls the URL, at the start of a sentence."""
    timeout_advice: str

    def __init__(self, url: str, settings: Settings, json_dumps: Callable[[Any], bytes] = orjson.dumps) -> None:
        parts = _connection_options(url, self.url_name)
        host = str(parts.get("host") or parts.get("hostaddr") or parts.get("service", ""))
        # With no database named, the server opens the one that has the role's name.
        port, name = str(parts.get("port", 5432)), str(parts.get("dbname") or parts.get("user", ""))
        # After an @ or / that was not encoded, the rest of a password is read as one of these, and errors show them.
        if "@" in host + name or not all(each.isdigit() for each in port.split(",") if each):
            raise InvalidInput(f"{self.url_name} has a stray @ or /. Percent-encode those in its password.")
        self.location = f"postgresql://{host}:{port}/{name}"
        self._is_set_up = False
        most = min(settings.max_connections, _MOST_CONNECTIONS)
        self._connections = Connections(parts, most, settings.timeout, json_dumps)

    @abstractmethod
    def _set_up(self, connection: sa.Connection) -> None:
        """Create the tables if they are missing. Called before the first piece of work."""

    @abstractmethod
    def _unavailable(self, cause: str) -> Exception: ...

    def run(
        self,
        work: Callable[[Attempt], T],
        writes: bool,
        timeout: float,
        started: float | None = None,
        *,
        sets_up: bool = True,
    ) -> T:
        """Call `work`, and again after a deadlock or a lost connection, until the time is up.

        The lost connection may have committed, so work that writes must leave a receipt and look for it first.
        No setting may outlast a transaction, so that a pooler such as PgBouncer can share the connection.
        """
        deadline, gate = (started or time.monotonic()) + timeout, current_gate.get() if writes else None
        attempt: Attempt | None = None

        def try_on(connection: sa.Connection, driver: Driver) -> T:
            nonlocal attempt
            driver.seconds = max(deadline - time.monotonic(), timeout / 10)
            attempt = Attempt(connection, driver, driver.seconds, bool(attempt and attempt.in_doubt))
            if sets_up and not self._is_set_up:
                if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
                    raise self._unavailable(f"the database's encoding is {encoding}. Create one in UTF8.")
                self._set_up(connection)
                self._is_set_up = True
            return work(attempt)

        with ExitStack() as passing:
            while True:
                previous = attempt
                if gate and not (attempt and attempt.in_doubt):  # a cancellation waits for a commit to be settled
                    passing.close()
                    passing.enter_context(gate.passing())
                try:
                    return self._connections.lend(try_on, deadline)
                except AllInUse:
                    cause = f"all of this process's connections stayed in use for {timeout:g} s."
                except (sa.exc.DBAPIError, psycopg.Error) as raised:
                    error: Any = getattr(raised, "orig", raised)
                    state, is_connected = sqlstate_of(error), attempt is not previous
                    if is_connected:
                        is_lost = isinstance(error, psycopg.OperationalError) and state[:3] in _LOST
                        retryable = is_lost or state in _RETRYABLE
                        if attempt and not is_lost and error.diag.severity_nonlocalized == "ERROR":
                            attempt.in_doubt &= bool(previous and previous.in_doubt)  # this try was rolled back
                    else:  # a server that has answered before may be restarting
                        retryable = bool(attempt or self._is_set_up or _BUSY.search(str(error)))
                    self._is_set_up &= state not in _MISSING
                    self._connections.may_prepare &= state not in _OTHER_SESSION
                    if retryable and time.monotonic() + 0.2 < deadline:
                        time.sleep(random.uniform(0, 0.02 if is_connected else 0.2))
                        continue
                    cause = cause_of(error, timeout, self.timeout_advice)
                if attempt and attempt.in_doubt:
                    cause += " The write may have been stored; an idempotency_key makes it safe to repeat."
                    if gate and gate.is_closed:
                        logger.warning("A write was cancelled, and it may yet be applied: %s", cause)
                raise self._unavailable(cause)

    def inspect(self, timeout: float) -> dict[str, str]:
        """Report the server's version, and the settings that decide whether it can lose a write."""
        names = ("server_version", "fsync", "synchronous_commit", "transaction_read_only")
        query = sa.select(*map(sa.func.current_setting, names))
        found = dict(
            zip(names, self.run(lambda each: each.connection.execute(query).one(), False, timeout), strict=True)
        )
        return found | {"description": f"PostgreSQL {found['server_version'].split()[0]}"}

    def close(self) -> None:
        self._connections.close()

    def __del__(self) -> None:
        try:  # noqa: SIM105 - while Python shuts down, suppress() may be gone
            self.close()
        except Exception:  # the constructor may have failed
            pass


def has_table(connection: sa.Connection, name: str) -> bool:
    count = f"SELECT count(*) FROM pg_tables WHERE schemaname = '{SCHEMA}' AND tablename = '{name}'"
    return bool(connection.exec_driver_sql(count).scalar())


def create_tables(connection: sa.Connection, last_table: str, create: Callable[[], object]) -> None:
    """Make the schema and call `create`, unless `last_table` exists. Of workers that start at once, only one does."""
    execute = connection.exec_driver_sql
    if not has_table(connection, last_table):
        execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({int.from_bytes(b'FlMc')})")
        if not has_table(connection, last_table):
            # Not IF NOT EXISTS, which needs the right to create schemas even if this one is there.
            if not execute(f"SELECT count(*) FROM pg_namespace WHERE nspname = '{SCHEMA}'").scalar():
                execute(f"CREATE SCHEMA {SCHEMA}")
            create()
        execute("COMMIT")


def sqlstate_of(error: object) -> str:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""  # psycopg2 has the second


def cause_of(error: object, timeout: float, timeout_advice: str) -> str:
    """Word a driver's error. Only its first line is used, since the others can quote stored data."""
    if (state := sqlstate_of(error)) in _TIMED_OUT:
        return f"there was no result within {timeout:g} s. {timeout_advice}"
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{first_line}.{_REMEDIES.get(state, '')}"


def _connection_options(url: str, url_name: str) -> dict[str, Any]:
    """Read a URL as libpq does or, if it names a driver as Prefect's does, as SQLAlchemy and asyncpg do."""
    scheme = postgres_url.SCHEME.match(url)
    assert scheme is not None
    try:
        if not scheme["driver"]:
            return conninfo_to_dict("postgresql://" + re.sub(r"(?<=[?&])ssl=(?!true)", "sslmode=", url[scheme.end() :]))
        _, given = PGDialect_psycopg().create_connect_args(sa.make_url(url))  # type: ignore[no-untyped-call]
        # asyncpg's size of its cache is set for a pooler, which we detect.
        options = {
            "sslmode" if name == "ssl" else name: each for name, each in given.items() if "cache_size" not in name
        }
        return conninfo_to_dict(make_conninfo(**options))
    except (psycopg.Error, sa.exc.ArgumentError, ValueError) as error:  # its text can quote the password
        unknown = re.search(r'invalid (?:URI query parameter:|connection option) "(\w+)"', str(error))
        if unknown and re.search(rf"@[^@]*[?&]{unknown[1]}=[^@]*$", url):
            raise InvalidInput(f"{url_name} has the option {unknown[1]!r}, which libpq lacks. Remove it.") from None
        raise InvalidInput(
            f"{url_name} is not a valid PostgreSQL URL. Write "
            "postgresql://user:password@host/database, with special characters percent-encoded."
        ) from None


def limit_waits(connection: sa.Connection, seconds: float) -> str:
    """Set the client's time-out, and return the statement that makes the server give up just before it."""
    driver: Any = connection.connection.driver_connection
    driver.seconds = seconds
    return f"SET LOCAL statement_timeout = {math.ceil(seconds * 900)}"
