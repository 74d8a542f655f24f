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
    """Store a fact, or return the item that already has its text."""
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
    """Return the facts that the caller sees, best first for a query."""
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
    """Change a fact, keeping the old text in the history."""
    return _facts(user_id, agent_id, content).update_memory(item_id, content, category=category)


@node
def delete_memory(item_id: str, *, user_id: Name | None = None, agent_id: Name | None = None) -> None:
    """Erase a fact with its history."""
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
    """Store a fact about the user. With `overrides`, retire the fact that it clearly replaces."""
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
    """Store one of the agent's own facts. With `overrides`, retire the fact that it clearly replaces."""
    facts = _facts(user_id, agent_id, fact)
    return facts.remember_agent_fact(fact, overrides, replaces=replaces, expires_at=expires_at, category=category)


@node
def update_identity(
    attributes: Mapping[str, str], *, user_id: Name | None = None, agent_id: Name | None = None
) -> dict[str, str]:
    """Merge attributes into the agent's identity. An empty string removes one."""
    return _facts(user_id, agent_id).update_identity(attributes)


@node
def prompt_block(
    query: str | None = None, *, max_tokens: int = 1000, user_id: Name | None = None, agent_id: Name | None = None
) -> str:
    """Return the identity and the most relevant facts, as text for a system prompt."""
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
    """Store the facts that a model finds in the user's unread messages. A thread can be given by its id."""
    if isinstance(thread_or_messages, Name):
        thread_or_messages = memory().thread(thread_or_messages, storage_key=storage_key, user_id=user_id)
    return _facts(user_id, agent_id).learn(thread_or_messages, model, dry_run)


@node
def compact(*, dry_run: bool = False, user_id: Name | None = None, agent_id: Name | None = None) -> CompactionReport:
    """Merge duplicates, move expired facts to the history, and prune old history."""
    return _facts(user_id, agent_id).compact(dry_run)


@flow
def compact_all_facts(dry_run: bool = False) -> dict[str, int]:
    """Compact the facts of every user and agent of the project, and return the totals."""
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
