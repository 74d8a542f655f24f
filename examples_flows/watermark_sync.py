"""Each run copies only the rows that changed since the last. The watermark never moves back."""

from prefect import task

from flow_memory.nodes import current, get, memory_flow


@task
def copy_changes(source: dict[str, int], since: int) -> dict[str, int]:
    return {row: version for row, version in source.items() if version > since}


@memory_flow
def sync(source: dict[str, int]) -> list[str]:
    copied = copy_changes(source, since=get("watermark", default=0, scope="flow"))
    # A plain put could let a slow run take back the progress of a faster one.
    current("flow").update("watermark", lambda old: max([old, *copied.values()]), default=0)
    return list(copied)


if __name__ == "__main__":
    print(sync({"ada": 1, "bob": 2}))
    print(sync({"ada": 3, "bob": 2}))
    print(sync({"ada": 3, "bob": 2}))
