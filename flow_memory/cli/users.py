"""The commands that hand over or erase one user's data."""

from pathlib import Path

from flow_memory.cli import output
from flow_memory.cli.options import HERE, AsJson, Where, Yes, confirm
from flow_memory.users import Forgotten


def export_user(user: str, file: Path | None = None, /, *, where: Where = HERE) -> None:
    """Write a user's facts, history, identities, threads, records and items as JSON, to a new file or standard output.

    Args:
        user: The user's id.
        file: The file to create.
    """
    text = where.memory().export_user(user)
    if file is None:
        return output.say_export(text)
    output.write_new(file, text)
    return output.say(f"Wrote {file}.")


def forget_user(
    user: str, /, *, dry_run: bool = False, yes: Yes = False, where: Where = HERE, as_json: AsJson = False
) -> None:
    """Erase a user's facts, and every thread, record and LangGraph item that they own, for good.

    Args:
        user: The user's id.
        dry_run: Show what would go, and erase nothing.
    """
    memory = where.memory()

    def summary(done: Forgotten) -> str:
        amounts = [output.counted(done.facts, "fact"), output.counted(len(done.threads), "thread")]
        amounts += [output.counted(*each) for each in ((done.records, "record"), (done.items, "item")) if each[0]]
        return f"{', '.join(amounts[:-1])} and {amounts[-1]} of user {user!r}"

    if not (yes or dry_run):
        confirm(summary(memory.forget_user(user, dry_run=True)))
    done = memory.forget_user(user, dry_run)
    lines = [f"{'Would erase' if dry_run else 'Erased'} {summary(done)}."]
    for name, key, other in done.kept:
        lines.append(f"Record {str(key)!r} of {name!r} stays, because a record of {other!r} links to it.")
    output.report(as_json, done, "\n".join(lines))
