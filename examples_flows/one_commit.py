"""Loads rows by plain INSERT, exactly once: they and their watermark are stored by one commit.

It needs the extra `postgres`, and FLOW_MEMORY_URL=postgresql://… It creates the table example_customers there.
"""

import os
from typing import Any

import psycopg

from flow_memory.nodes import current, memory_flow


# If two runs overlap, the later one gets a Conflict, which rolls its rows back. Its retry loads what is left.
@memory_flow(retries=2)
def load_customers(source: list[dict[str, Any]]) -> list[str]:
    with (
        psycopg.connect(os.environ["FLOW_MEMORY_URL"]) as connection,  # commits last, when the cursor has written
        current("flow").cursor("customers", start=0, connection=connection) as cursor,
    ):
        fetched = [row for row in source if row["version"] >= cursor.since]
        rows = cursor.unseen(fetched, at="version", key="id")
        connection.cursor().executemany("INSERT INTO example_customers VALUES (%(id)s, %(version)s)", rows)
    return [row["id"] for row in rows]


if __name__ == "__main__":
    with psycopg.connect(os.environ["FLOW_MEMORY_URL"]) as setup:
        setup.execute("CREATE TABLE IF NOT EXISTS example_customers (id text, version int)")
    table = [{"id": "ada", "version": 21}, {"id": "bob", "version": 24}]
    print(load_customers(table))
    table.append({"id": "tied", "version": 24})
    print(load_customers(table))
    print(load_customers(table))
