"""Each run loads only the rows that it has not had. Each deployment has a watermark of its own."""

from typing import Any

from prefect import task

from flow_memory.nodes import current, memory_flow

Row = dict[str, Any]


@task(retries=2)
def load(rows: list[Row]) -> list[str]:
    """Stands in for an upsert."""
    return [row["id"] for row in rows]


@memory_flow
def sync(source: list[Row]) -> list[str]:
    # The watermark moves only if the block succeeds. A row may be committed up to 10 versions late.
    with current("deployment").cursor("customers", start=0, lookback=10) as cursor:
        rows = [row for row in source if row["version"] >= cursor.since]
        return load(cursor.unseen(rows, at="version", key="id"))


if __name__ == "__main__":
    table = [{"id": "ada", "version": 21}, {"id": "bob", "version": 24}]
    print(sync(table))
    table += [{"id": "tied", "version": 24}, {"id": "late", "version": 22}]
    print(sync(table))
    print(sync(table))
