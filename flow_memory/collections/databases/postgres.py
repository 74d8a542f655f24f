"""Collections in a schema of their own in PostgreSQL. Needs the extra `postgres`."""

from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa

from flow_memory.collections.catalog import catalog_statements
from flow_memory.collections.databases.interface import Sql, unavailable
from flow_memory.collections.databases.postgres_sql import PostgresSql
from flow_memory.databases.postgres import SCHEMA, Attempt, PostgresPool, create_tables, limit_waits
from flow_memory.errors import StoreUnavailable

T = TypeVar("T")

_SCHEMA_OF_PGVECTOR = "SELECT typnamespace::regnamespace::text FROM pg_type WHERE typname = 'halfvec'"


class Postgres(PostgresPool):
    sql: Sql = PostgresSql()
    resends = True
    has_pgvector = False
    url_name = "The collections' URL"
    timeout_advice = (
        "Another process may be writing this collection. "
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
        vector_schema = execute(_SCHEMA_OF_PGVECTOR).scalar()
        self.has_pgvector = bool(vector_schema)
        self._search_path = f"{SCHEMA}, {vector_schema}" if vector_schema else SCHEMA

    def transact(self, work: Callable[[sa.Connection], T], *, writes: bool, timeout: float) -> T:
        def transaction(attempt: Attempt) -> T:
            connection = attempt.connection
            connection.exec_driver_sql(
                f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if writes else 'REPEATABLE READ READ ONLY'};"
                f"{limit_waits(connection, attempt.seconds)}; SET LOCAL search_path = {self._search_path};"
                "SET LOCAL TimeZone = UTC; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 1;"
                "SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;"
                # This frees the locks of a writer that has vanished without closing its connection.
                f"SET LOCAL idle_in_transaction_session_timeout = {60_000 if writes else 0}"
            )
            result = work(connection)
            attempt.in_doubt = writes
            connection.exec_driver_sql("COMMIT")
            return result

        return self.run(transaction, writes, timeout)

    def allow(self, connection: sa.Connection, seconds: float) -> None:
        connection.exec_driver_sql(limit_waits(connection, seconds))

    def analyze(self, connection: sa.Connection, table: sa.Table) -> None:
        connection.exec_driver_sql(f'ANALYZE "{table.name}"')

    def inspect(self, timeout: float) -> dict[str, str]:
        found = super().inspect(timeout)
        return found | {"description": f"{found['description']}, {'with' if self.has_pgvector else 'without'} pgvector"}
