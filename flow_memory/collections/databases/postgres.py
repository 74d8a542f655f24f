"""Collections in a schema of their own in PostgreSQL. Needs the extra `postgres`."""

import sqlalchemy as sa

from flow_memory.collections.catalog import catalog_statements
from flow_memory.collections.databases.interface import Sql, unavailable
from flow_memory.collections.databases.postgres_sql import SCHEMA, PostgresSql
from flow_memory.databases.postgres import PostgresPool
from flow_memory.errors import StoreUnavailable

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

    def _set_up(self, connection: sa.Connection) -> str:
        execute = connection.exec_driver_sql
        has_catalog = f"SELECT count(*) FROM pg_tables WHERE schemaname = '{SCHEMA}' AND tablename = '_catalog'"
        if not execute(has_catalog).scalar():
            execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({int.from_bytes(b'FlMc')})")
            if not execute(has_catalog).scalar():
                execute("SAVEPOINT extension")
                try:
                    execute("CREATE EXTENSION IF NOT EXISTS vector")
                except sa.exc.DBAPIError:  # pgvector is not installed, or this role may not add it
                    execute("ROLLBACK TO extension")
                if not execute(f"SELECT to_regnamespace('{SCHEMA}')").scalar():
                    execute(f"CREATE SCHEMA {SCHEMA}")
                execute(";".join([f"SET LOCAL search_path = {SCHEMA}", *catalog_statements(connection.dialect)]))
            execute("COMMIT")
        vector_schema = execute(_SCHEMA_OF_PGVECTOR).scalar()
        self.has_pgvector = bool(vector_schema)
        return f"{SCHEMA}, {vector_schema}" if vector_schema else SCHEMA

    def analyze(self, connection: sa.Connection, table: sa.Table) -> None:
        connection.exec_driver_sql(f'ANALYZE "{table.name}"')

    def inspect(self, timeout: float) -> dict[str, str]:
        def read(connection: sa.Connection) -> dict[str, str]:
            names = ("server_version", "fsync", "synchronous_commit", "transaction_read_only")
            values = connection.execute(sa.select(*map(sa.func.current_setting, names))).one()
            found = dict(zip(names, values, strict=True))
            vectors = "with" if self.has_pgvector else "without"
            return found | {"description": f"PostgreSQL {found['server_version'].split()[0]}, {vectors} pgvector"}

        return self.transact(read, writes=True, timeout=timeout)
