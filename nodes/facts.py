"""An agent's tools, `prompt_block`, `learn` and `compact` as tasks, and a flow that compacts for everyone."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from prefect import flow
from prefect.context import TaskRunContext
from prefect.logging import get_run_logger

from flow_memory.aliases import Name
from flow_memory.codec.times import Moment
from flow_memory.facts.compaction import CompactionReport
from flow_memory.facts.facts import Facts
from flow_memory.facts.items import DEFAULT_CATEGORY, MemoryItem, length_warning
from flow_memory.facts.learn import Learned
from flow_memory.facts.remember import Remembered
from flow_memory.facts.users import compact_everyone
from flow_memory.threads.keys import DEFAULT_STORAGE_KEY

from .context import memory
from .node import node

__all__ = [
    "add_memory",
    "compact",
    "compact_all_facts",
    "delete_memory",
    "get_memory",
    "learn",
    "prompt_block",
    "remember_agent_fact",
    "remember_user_fact",
    "update_identity",
    "update_memory",
]


@node
def add_memory(
    content: str,
    *,
    category: str = DEFAULT_CATEGORY,
    owner: str = "user",
    expires_at: Moment | None = None,
    user_id: Name | None = None,
    agent_id: Name | None = None,
) -> MemoryItem:
    """Store a fact, and return its item. No other fact is retired.

    `owner` is `"user"`, or `"self"` for one of the agent's own. `expires_at` is a datetime, a date, ISO 8601 text, or a
    `timedelta` from now. If the owner already has the text, ignoring case, spacing and a full stop, that item is
    returned, and keeps its category.
    """
    return _facts(user_id, agent_id, content).add_memory(content, category=category, owner=owner, expires_at=expires_at)


@node
def get_memory(
    query: str | None = None,
    *,
    category: str | None = None,
    owner: str | None = None,
    limit: int | None = None,
    user_id: Name | None = None,
    agent_id: Name | None = None,
) -> list[MemoryItem]:
    """Return the facts that `user_id`, `agent_id` or both see, without those that have expired.

    With a `query`, the best match comes first. Without one, they are the newest `limit` facts, oldest first. `category`
    and `owner` (`"user"` or `"self"`) narrow them.
    """
    return _facts(user_id, agent_id).get_memory(category=category, owner=owner, query=query, limit=limit)


@node
def update_memory(
    item_id: str,
    content: str,
    *,
    category: str | None = None,
    user_id: Name | None = None,
    agent_id: Name | None = None,
) -> MemoryItem:
    """Change a fact's text, and its `category` if given, and return the item. The old version goes to the history."""
    return _facts(user_id, agent_id, content).update_memory(item_id, content, category=category)


@node
def delete_memory(item_id: str, *, user_id: Name | None = None, agent_id: Name | None = None) -> None:
    """Erase a fact for good, with its history. Raise `NotFound` if there is none."""
    _facts(user_id, agent_id).delete_memory(item_id)


@node
def remember_user_fact(
    fact: str,
    overrides: bool = False,
    *,
    replaces: str | None = None,
    expires_at: Moment | None = None,
    category: str | None = None,
    user_id: Name | None = None,
    agent_id: Name | None = None,
) -> Remembered:
    """Store a fact about the user, and return it with the fact that it retired, if any.

    With `overrides`, the one fact that it clearly contradicts is retired to the history. If that is unclear, none is,
    and the result has `candidates`. `replaces` gives the id of the fact to retire. Without a `category`, a new fact
    inherits that of the fact that it retires, which the result's `note` says. With one, a known fact is moved too.
    """
    facts = _facts(user_id, agent_id, fact)
    return facts.remember_user_fact(fact, overrides, replaces=replaces, expires_at=expires_at, category=category)


@node
def remember_agent_fact(
    fact: str,
    overrides: bool = False,
    *,
    replaces: str | None = None,
    expires_at: Moment | None = None,
    category: str | None = None,
    user_id: Name | None = None,
    agent_id: Name | None = None,
) -> Remembered:
    """Store one of the agent's own facts. The arguments and the result are those of `remember_user_fact`."""
    facts = _facts(user_id, agent_id, fact)
    return facts.remember_agent_fact(fact, overrides, replaces=replaces, expires_at=expires_at, category=category)


@node
def update_identity(
    attributes: Mapping[str, str], *, user_id: Name | None = None, agent_id: Name | None = None
) -> dict[str, str]:
    """Merge attributes into the agent's identity, and return all of it. An empty string removes an attribute."""
    return _facts(user_id, agent_id).update_identity(attributes)


@node
def prompt_block(
    query: str | None = None, *, max_tokens: int = 1000, user_id: Name | None = None, agent_id: Name | None = None
) -> str:
    """Return what `user_id`, `agent_id` or both know as text for a system prompt.

    It has the agent's identity, the facts that best match `query`, and then the newest, as far as they fit in
    `max_tokens` at three characters a token. Build it again for each request.
    """
    return _facts(user_id, agent_id).prompt_block(query, max_tokens=max_tokens)


@node
def learn(
    thread_or_messages: Any,
    *,
    model: Any,
    storage_key: Name = DEFAULT_STORAGE_KEY,
    dry_run: bool = False,
    user_id: Name | None = None,
    agent_id: Name | None = None,
) -> Learned:
    """Have a language model find facts in the user's unread messages, store them, and return what was learnt.

    It takes what `Facts.learn` does, or the id of a thread under `storage_key`. With `dry_run`, nothing is stored.
    """
    if isinstance(thread_or_messages, Name):
        thread_or_messages = memory().thread(thread_or_messages, storage_key=storage_key, user_id=user_id)
    return _facts(user_id, agent_id).learn(thread_or_messages, model, dry_run)


@node
def compact(*, dry_run: bool = False, user_id: Name | None = None, agent_id: Name | None = None) -> CompactionReport:
    """Merge duplicates, move expired facts to the history, prune old history, and return a report.

    Merged and expired facts can be restored. With `dry_run`, nothing is changed.
    """
    return _facts(user_id, agent_id).compact(dry_run)


@flow
def compact_all_facts(dry_run: bool = False) -> dict[str, int]:
    """Compact the facts of every user and agent, and return the totals `merged`, `expired` and `pruned`."""
    totals = Counter(merged=0, expired=0, pruned=0)
    for report in compact_everyone(memory(), dry_run):
        totals.update(merged=len(report.merged), expired=len(report.expired), pruned=report.pruned)
    get_run_logger().info("%s: %s", "A dry run of compaction" if dry_run else "Compacted", dict(totals))
    return dict(totals)


def _facts(user_id: Name | None, agent_id: Name | None, content: object = None) -> Facts:
    """Return the caller's facts. If `content` is too long, repeat the warning in Prefect's log, where it is seen."""
    if isinstance(content, str) and (warning := length_warning(content)) and TaskRunContext.get():
        get_run_logger().warning(warning)
    return memory().facts(user_id, agent_id)
