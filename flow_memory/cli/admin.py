"""The commands `backup`, `restore` and `doctor`."""

from collections import Counter
from pathlib import Path
from typing import Literal

from flow_memory.cli import output
from flow_memory.cli.options import HERE, AsJson, Where
from flow_memory.memory import Memory
from flow_memory.store.status import project_status


def backup(file: Path, /, *, where: Where = HERE, as_json: AsJson = False) -> None:
    """Write a whole project to a file: scopes, threads, facts and collections."""
    from flow_memory.admin.backup import backup

    memory = where.memory()
    with output.progress_bar("Backing up") as progress:
        keys, records = backup(memory, file, progress)
    counts, text = _counts(keys, records)
    output.report(as_json, counts, f"Wrote {text} of project {memory.project!r} to {file}.")


def _counts(keys: int, records: int) -> tuple[dict[str, int], str]:
    counts = {"keys": keys, "records": records} if records else {"keys": keys}
    return counts, " and ".join(output.counted(count, name[:-1]) for name, count in counts.items())


def restore(
    file: Path,
    /,
    *,
    replace: bool = False,
    only: Literal["store", "collections"] | None = None,
    where: Where = HERE,
    as_json: AsJson = False,
) -> None:
    """Check the whole of a backup, then write it into the project.

    Args:
        file: A file made by backup, of any store and project.
        replace: First empty the scopes, threads, users and collections that are in the backup and have data already.
        only: Restore just the store with its threads and facts, or just the collections.
    """
    from flow_memory.admin.restore import restore

    memory = where.memory()
    jobs = _jobs_out(memory) if replace and only != "collections" else {}
    with output.progress_bar("Restoring") as progress:
        keys, expired, records = restore(memory, file, progress, replace=replace, only=only)
    left = _jobs_out(memory) if jobs else {}
    for queue, count in Counter(queue for hold_id, queue in jobs.items() if hold_id not in left).items():
        output.warn(
            f"{queue} had {output.counted(count, 'job')} out or abandoned that the backup lacks. --replace erases "
            "such jobs with their scope, so add again any that a worker has not finished."
        )
    counts, counted = _counts(keys, records)
    text = f"Restored {counted} into project {memory.project!r}."
    output.report(as_json, counts | {"expired": expired}, text + (f" {expired:,} had expired." if expired else ""))


def _jobs_out(memory: Memory) -> dict[str, str]:
    """For the id of each job that is taken and not done, its queue as a message names it."""
    return {
        row.hold.id: f"The queue {row.hold.key!r} of {output.scope_label(row.scope, row.name)}"
        for row in project_status(memory).holds
        if row.hold.kind == "job"
    }


def doctor(*, where: Where = HERE, as_json: AsJson = False) -> None:
    """Show which store and project are in use, the latency, and what would lose data."""
    from flow_memory.admin.health import check_health

    health = check_health(where.memory())
    lines = [("Store", health.store), ("Project", health.project), *(("Server", each) for each in health.servers)]
    lines.append(("Latency", f"{health.latency_ms:.2f} ms a read"))
    lines.append(("Records", health.collections))
    lines += [("Warning", text) for text in health.warnings] or [("Risks", "none found")]
    lines += [("Note", text) for text in health.notes]
    output.report(as_json, health, output.labelled(lines))
