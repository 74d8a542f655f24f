"""The commands for facts. They ignore an agent's permissions, since whoever runs them has full access anyway."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App, Parameter

from flow_memory.cli import output
from flow_memory.cli.options import HERE, AsJson, Where, Yes, confirm
from flow_memory.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from flow_memory.facts.facts import Facts
    from flow_memory.facts.items import MemoryItem

app = App(name="facts", help="See and change long-term facts.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Whose(Where):
    user: str | None = None
    """The user whose facts these are."""
    agent: str | None = None
    """The agent whose own facts are included. Without --user, only those."""

    def facts(self) -> "Facts":
        from flow_memory.facts.facts import Facts

        if self.user is None and self.agent is None:
            raise InvalidInput("Say whose facts: pass --user, --agent or both.")
        return Facts(self.memory(), self.user, self.agent, by_user=True)


NOBODY = Whose()


def _show(items: "list[MemoryItem]", as_json: bool, empty: str) -> None:
    rows = ((item.item_id, item.category, item.owner, item.content) for item in items)
    output.report_rows(as_json, items, ("Id", "Category", "Owner", "Fact"), rows, empty)


@app.command(name="list")
def list_(
    *, category: str | None = None, limit: int | None = None, whose: Whose = NOBODY, as_json: AsJson = False
) -> None:
    """List facts, oldest first.

    Args:
        category: Only this category.
        limit: Show only this many of the newest facts.
    """
    _show(whose.facts().get_memory(category=category, limit=limit), as_json, "No facts here.")


@app.command
def search(
    query: str, /, *, category: str | None = None, limit: int = 10, whose: Whose = NOBODY, as_json: AsJson = False
) -> None:
    """Find facts, best first.

    Args:
        query: What to look for.
        category: Only this category.
        limit: The most facts to show.
    """
    _show(whose.facts().get_memory(query=query, category=category, limit=limit), as_json, "No fact matches.")


@app.command
def add(
    content: str,
    /,
    *,
    category: str = "general",
    owner: str | None = None,
    expires_at: str | None = None,
    whose: Whose = NOBODY,
    as_json: AsJson = False,
) -> None:
    """Store a fact.

    Args:
        content: One short fact.
        category: Lower-case letters, digits, _ or -.
        owner: user, or self for the agent's own. By default the user, if there is one.
        expires_at: The ISO 8601 date or time when it stops being true.
    """
    owner = owner or ("self" if whose.user is None else "user")
    item = whose.facts().add_memory(content, category=category, owner=owner, expires_at=expires_at)
    output.report(as_json, item, f"Stored as {item.item_id} in {item.category}.")


@app.command
def export(
    file: Path | None = None, /, *, format: str | None = None, whose: Whose = NOBODY, as_json: AsJson = False
) -> None:
    """Write facts to a new file, or to standard output.

    Args:
        file: The file to create.
        format: json, yaml, markdown or txt. By default the file's extension, or json.
    """
    text = whose.facts().export(format or (file.suffix[1:] if file else "") or "json")
    if file is None:
        return output.say_export(text)
    output.write_new(file, text)
    return output.report(as_json, {"file": str(file)}, f"Wrote {file}.")


@app.command(name="import")
def import_(
    file: Path,
    /,
    *,
    format: str | None = None,
    encoding: str | None = None,
    model: str | None = None,
    dry_run: bool = False,
    whose: Whose = NOBODY,
    as_json: AsJson = False,
) -> None:
    """Add the facts in a file, all or none.

    Args:
        file: An export or a list of facts; with --model, any text.
        format: json, yaml, markdown, txt, csv, tsv or jsonl. By default the file's extension decides, or its content.
        encoding: The file's encoding, such as cp1252, if it is not UTF-8, UTF-16 or UTF-32.
        model: A language model that picks out the facts, such as openai:gpt-5 or name@http://localhost:8080/v1.
        dry_run: Show what would be added, and store nothing.
    """
    with output.progress_bar("Reading") as progress:
        done = whose.facts().import_file(
            file, format=format, encoding=encoding, model=model, dry_run=dry_run, progress=progress
        )
    if as_json:
        fields = ("added", "skipped", "passed_over", "expired", "identity_changes")
        return output.say_json({name: getattr(done, name) for name in fields} | {"dry_run": dry_run})
    if dry_run and done.added:
        output.table(("Category", "Fact"), ((draft.category, draft.content) for draft in done.added), "")
    for sentence in done.passed_over:
        output.say(output.safe(sentence))
    for draft in done.expired:
        output.say(f"The expiry of {draft.content!r:.200} has passed ({draft.expires_at:%Y-%m-%d %H:%M} UTC).")
    for change in done.identity_changes:
        verb = "would change" if dry_run else "changed"
        output.say(f"The identity's {change.name!r} {verb} from {change.old!r} to {change.new!r}.")
    verb = "Would add" if dry_run else "Added"
    return output.say(f"{verb} {output.counted(len(done.added), 'fact')}; {len(done.skipped):,} known already.")


@app.command
def compact(*, dry_run: bool = False, whose: Whose = NOBODY, as_json: AsJson = False) -> None:
    """Merge duplicates, move out what has expired, and prune old history.

    Args:
        dry_run: Show what would be done, and change nothing.
    """
    done = whose.facts().compact(dry_run)
    moved = [(item.item_id, f"merged into {done.merged_into[item.item_id]}", item.content) for item in done.merged]
    moved += [(item.item_id, "expired", item.content) for item in done.expired]
    if moved and not as_json:
        output.table(("Id", "Why", "Fact"), moved, "")
    summary = f"{len(done.merged):,} merged, {len(done.expired):,} expired, {done.pruned:,} pruned from the history."
    output.report(as_json, done, f"Dry run: {summary}" if dry_run else summary)


@app.command
def forget(*, user: str, yes: Yes = False, where: Where = HERE, as_json: AsJson = False) -> None:
    """Erase all of a user's facts, and their agents', for good.

    Args:
        user: The user to forget.
    """
    memory = where.memory()
    if not yes:
        if sys.stdin.isatty() and user not in memory.users():
            raise NotFound(f"User {user!r} has no facts in project {memory.project!r}. Check the id.")
        confirm(f"all the facts of user {user!r}")
    memory.forget_user_facts(user)
    output.report(as_json, {"forgotten": user}, f"User {user!r} has no facts now.")
