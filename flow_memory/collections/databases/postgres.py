"""Collections in a schema of their own in PostgreSQL. Needs the extra `postgres`."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.sql import quote

from flow_memory.collections.catalog import FORMAT_VERSION, catalog_statements
from flow_memory.collections.databases.interface import READ_CATALOG, Sql, unavailable
from flow_memory.collections.databases.postgres_sql import PostgresSql
from flow_memory.databases.postgres import SCHEMA, Attempt, PostgresPool, create_tables, has_table, limit_waits
from flow_memory.errors import StoreUnavailable

T = TypeVar("T")

_FIND_PGVECTOR = """
    SELECT typnamespace::regnamespace::text, has_schema_privilege(typnamespace, 'USAGE'), quote_ident(current_user)
    FROM pg_type JOIN pg_extension ON extnamespace = typnamespace WHERE typname = 'halfvec' AND extname = 'vector'"""
# psycopg would read these types by the session's DateStyle and TimeZone, which JSON does not depend on.
_AS_JSON = {sa.Date: ("to_json({})", date), sa.DateTime: ("to_json({} AT TIME ZONE 'UTC')", datetime)}


class Postgres(PostgresPool):
    sql: Sql = PostgresSql()
    resends = True
    has_pgvector = False
    url_name = "The collections' URL"
    timeout_advice = (
        "Another process may be writing, importing or restoring this collection, or one that is linked with it. "
        "Try again, index the fields in use, or raise FLOW_MEMORY_TIMEOUT."
    )

    def _unavailable(self, cause: str) -> StoreUnavailable:
        return unavailable(self.location, cause)

    def _set_up(self, connection: sa.Connection) -> None:
        execute = connection.exec_driver_sql

        def create() -> None:
            execute("SAVEPOINT extension")
            try:
                execute("CREATE EXTENSION IF NOT EXISTS vector")
            except sa.exc.DBAPIError:  # pgvector is not installed, or this role may not add it
                execute("ROLLBACK TO extension")
            execute(";".join([f"SET LOCAL search_path = {SCHEMA}", *catalog_statements(connection.dialect)]))

        create_tables(connection, "_catalog", create)
        schema, self.has_pgvector, role = execute(_FIND_PGVECTOR).first() or (None, False, None)
        self._search_path = f"{SCHEMA}, {schema}" if self.has_pgvector else SCHEMA
        self._barred_pgvector = {"pgvector_schema": schema, "role": role} if schema and not self.has_pgvector else {}

    def transact(self, work: Callable[[sa.Connection], T], *, writes: bool, timeout: float) -> T:
        def transaction(attempt: Attempt) -> T:
            connection = attempt.connection
            begin = (
                f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if writes else 'REPEATABLE READ READ ONLY'};"
                f"{limit_waits(connection, attempt.seconds)}; SET LOCAL search_path = {self._search_path};"
                "SET LOCAL TimeZone = UTC; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 1;"
                "SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;"
                # This frees the locks of a writer that has vanished without closing its connection.
                f"SET LOCAL idle_in_transaction_session_timeout = {60_000 if writes else 0}"
            )
            # A write may wait for locks, and must read the catalog after that.
            connection.info["catalog"] = _last_rows(connection, begin if writes else f"{begin};{READ_CATALOG}")
            result = work(connection)
            attempt.in_doubt = writes
            connection.exec_driver_sql("COMMIT")
            return result

        return self.run(transaction, writes, timeout)

    def read_catalog(self, connection: sa.Connection) -> Sequence[Any]:
        rows: Sequence[Sequence[Any]] = connection.info["catalog"] or connection.exec_driver_sql(READ_CATALOG).all()
        return rows[0]

    def hold(self, connection: sa.Connection, tables: Sequence[str]) -> None:
        """A name leads to the newest table that has it, whatever the snapshot. A newer table would seem empty."""
        names = ", ".join(f'"{name}"' for name in tables)
        in_snapshot = f"""SELECT 1 FROM pg_class WHERE oid = '"{tables[-1]}"'::regclass"""
        if not _last_rows(connection, f"LOCK {names} IN ACCESS SHARE MODE; {in_snapshot}"):
            raise psycopg.errors.SerializationFailure("the collection was replaced during the read. Try again")

    def rows_by_key(
        self, revision: str, key: sa.Column[Any], keys: Sequence[Any], timeout: float
    ) -> list[Sequence[Any]] | None:
        forms = {each.name: _AS_JSON.get(type(each.type), ("{}", None)) for each in key.table.columns}
        columns = ", ".join(form.format(f'r."{name}"') for name, (form, _) in forms.items())

        def read(attempt: Attempt) -> list[Any]:
            driver: Any = attempt.connection.connection.driver_connection
            literals = ", ".join(quote(each, driver) for each in keys)
            # Statements that are sent together are one transaction. With READ COMMITTED, the SELECT takes its snapshot
            # after its locks, so the revision that it sees belongs to the table that it reads.
            script = (
                f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {limit_waits(attempt.connection, attempt.seconds)};"
                f"SET LOCAL extra_float_digits = 1; SELECT {columns} FROM {SCHEMA}._catalog c "
                f'LEFT JOIN {SCHEMA}."{key.table.name}" r ON r."{key.name}" IN ({literals}) '
                f"WHERE c.revision = {quote(revision, driver)} AND c.version <= {FORMAT_VERSION}"
            )
            try:
                return _last_rows(attempt.connection, script)
            except (psycopg.ProgrammingError, psycopg.DataError):  # the table is gone, or has other columns now
                return []

        if not (rows := self.run(read, False, timeout)):
            return None
        kinds = [kind for _, kind in forms.values()]
        return [
            [kind.fromisoformat(value) if kind and value else value for kind, value in zip(kinds, row, strict=True)]
            for row in rows
            if row[0] is not None
        ]

    def expect_large_write(self) -> None:
        """Do nothing: the server frees the space of what is rolled back."""

    def may_have_tables(self, timeout: float) -> bool:
        return self._is_set_up or self.run(
            lambda attempt: has_table(attempt.connection, "_catalog"), False, timeout, sets_up=False
        )

    def scrub(self, timeout: float) -> None:
        """Do nothing: the files are the server's."""

    def check_links(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")

    def allow(self, connection: sa.Connection, seconds: float) -> None:
        connection.exec_driver_sql(limit_waits(connection, seconds))

    def analyze(self, connection: sa.Connection, table: sa.Table) -> None:
        connection.exec_driver_sql(f'ANALYZE "{table.name}"')

    def inspect(self, timeout: float) -> dict[str, str]:
        found = super().inspect(timeout) | self._barred_pgvector
        return found | {"description": f"{found['description']}, {'with' if self.has_pgvector else 'without'} pgvector"}


def _last_rows(connection: sa.Connection, statements: str) -> list[Any]:
    """Execute statements that have no parameters in one round trip, and return the rows of the last."""
    driver: Any = connection.connection.driver_connection
    cursor = driver.execute(statements)
    while cursor.nextset():
        pass
    return cursor.fetchall() if cursor.pgresult.ntuples else []
