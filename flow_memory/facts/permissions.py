"""Which tools a user lets an agent use."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.errors import InvalidInput, NotAllowed, StoreUnavailable
from flow_memory.facts.items import MemoryItem
from flow_memory.facts.layout import AGENTS, TOOLS
from flow_memory.facts.repository import Repository, set_items_work

TOOL_NAMES = (
    "add_memory",
    "get_memory",
    "update_memory",
    "delete_memory",
    "remember_user_fact",
    "remember_agent_fact",
    "update_identity",
)
"""The tools for facts."""
PERMISSIONS = (*TOOL_NAMES, "search_conversations")
"""The tools that a user can allow. A stored choice lists those allowed, so it refuses a tool that is added later."""


def checked_tool_names(names: Iterable[str], what: str, known: tuple[str, ...] = TOOL_NAMES) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InvalidInput(f"{what} must be a list of tool names, such as ['get_memory'].")
    chosen = {arguments.choice(name, f"A tool in {what}", known) for name in names}
    return [name for name in known if name in chosen]


def authorize(repository: Repository, tool_names: Iterable[str] | None) -> None:
    agent_id = repository.require_agent("authorize")
    names = None if tool_names is None else checked_tool_names(tool_names, "tool_names", PERMISSIONS)
    repository.transact(set_items_work(TOOLS, {agent_id: names}))


def authorized(repository: Repository) -> list[str] | None:
    json = repository.agent_id and repository.fetch(TOOLS, [repository.agent_id])[repository.agent_id]
    return list(values.decode(json)) if json else None


def require(repository: Repository, tool: str, *, writes_note: bool = False) -> bool:
    """Raise `NotAllowed` unless the agent may use the tool, and return whether it may also read facts.

    Users see `remember_agent_fact` as "Keep its own notes", so any call that `writes_note` needs that tool too.
    An agent is registered at its first call, even a read, so that the user can see it and restrict it.
    """
    if (agent_id := repository.agent_id) is None:
        return True
    (json,), (is_listed,) = repository.execute(*(commands.get_items(key, [agent_id]) for key in (TOOLS, AGENTS)))
    if not is_listed:
        with suppress(StoreUnavailable):  # a full store refuses this write, and reading must still work
            repository.execute(commands.set_items(AGENTS, {agent_id: values.item_of(True)}, commands.NO_LIMIT))
    if tool not in (chosen := values.decode(json) if json else PERMISSIONS):
        raise NotAllowed(f"The user has not authorised agent {agent_id!r} to use {tool}. Ask them to allow it.")
    if writes_note and repository.user_id and "remember_agent_fact" not in chosen:
        raise NotAllowed(
            f"The user has not authorised agent {agent_id!r} to keep its own notes. "
            "Ask them to allow remember_agent_fact."
        )
    return "get_memory" in chosen


def redacted(item: MemoryItem, content: str = "", category: str = "") -> MemoryItem:
    """Replace an item's text and category by what the agent itself sent, for an agent that may not read facts."""
    return replace(item, content=content.strip(), category=category)
