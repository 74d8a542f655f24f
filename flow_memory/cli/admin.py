"""The commands that look after the store."""

from pathlib import Path

from flow_memory.cli import output
from flow_memory.cli.options import HERE, AsJson, Where


def backup(file: Path, /, *, where: Where = HERE, as_json: AsJson = False) -> None:
    """Write a whole project to a file: scopes, threads and facts, with their expiry."""
    from flow_memory.admin.backup import backup

    memory = where.memory()
    with output.progress_bar("Backing up") as progress:
        keys = backup(memory, file, progress)
    output.report(
        as_json, {"keys": keys}, f"Wrote {output.counted(keys, 'key')} of project {memory.project!r} to {file}."
    )


def restore(file: Path, /, *, replace: bool = False, where: Where = HERE, as_json: AsJson = False) -> None:
    """Check a backup whole, then write it into the project.

    Args:
        file: A file made by backup, of any store and project.
        replace: First empty the scopes, threads and users that are in the backup and have data already.
    """
    from flow_memory.admin.restore import restore

    memory = where.memory()
    with output.progress_bar("Restoring") as progress:
        keys, expired = restore(memory, file, progress, replace=replace)
    text = f"Restored {output.counted(keys, 'key')} into project {memory.project!r}."
    output.report(as_json, {"keys": keys, "expired": expired}, text + (f" {expired:,} had expired." if expired else ""))


def doctor(*, where: Where = HERE, as_json: AsJson = False) -> None:
    """Show which store and project are in use, the latency, and what would lose data."""
    from flow_memory.admin.health import check_health

    health = check_health(where.memory())
    lines = [("Store", health.store), ("Project", health.project), *(("Server", each) for each in health.servers)]
    lines.append(("Latency", f"{health.latency_ms:.2f} ms a read"))
    lines += [("Warning", text) for text in health.warnings] or [("Risks", "none found")]
    lines += [("Note", text) for text in health.notes]
    output.report(as_json, health, "\n".join(f"{label:<9}{output.safe(text)}" for label, text in lines))
