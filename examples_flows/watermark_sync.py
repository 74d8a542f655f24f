"""Each run copies only the rows that changed since the last. Each deployment has a watermark of its own."""

from prefect import task

from flow_memory.nodes import get, memory_flow, memory_transaction


@task
def copy_changes(source: dict[str, int], since: int) -> dict[str, int]:
    return {row: version for row, version in source.items() if version > since}


@memory_flow
def sync(source: dict[str, int]) -> list[str]:
    since = get("watermark", default=0, scope="deployment")
    with memory_transaction("deployment") as writes:
        copied = copy_changes(source, since)
        # Stored only if the whole block succeeds, and never moved back by a slower run.
        writes.advance("watermark", max(copied.values(), default=since))
    return list(copied)


if __name__ == "__main__":
    print(sync({"ada": 1, "bob": 2}))
    print(sync({"ada": 3, "bob": 2}))
    print(sync({"ada": 3, "bob": 2}))
