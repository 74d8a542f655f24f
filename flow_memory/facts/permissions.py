"""Which tools a user lets an agent use."""

from collections.abc import Iterable

from flow_memory.codec import arguments, values
from flow_memory.errors import InvalidInput, NotAllowed
from flow_memory.facts.layout import TOOLS
from flow_memory.facts.repository import Repository, setting

TOOL_NAMES = (
    "add_memory",
    "get_memory",
    "update_memory",
    "delete_memory",
    "remember_user_fact",
    "remember_agent_fact",
    "update_identity",
)


def checked_tool_names(names: Iterable[str], what: str) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InvalidInput(f"{what} must be a list of tool names, such as ['get_memory'].")
    chosen = {arguments.choice(name, f"A tool in {what}", TOOL_NAMES) for name in names}
    return [name for name in TOOL_NAMES if name in chosen]


def authorize(repository: Repository, tool_names: Iterable[str] | None) -> None:
    agent_id = repository.require_agent("authorize")
    names = None if tool_names is None else checked_tool_names(tool_names, "tool_names")
    repository.transact(setting(TOOLS, {agent_id: names}))


def authorized(repository: Repository) -> list[str] | None:
    json = repository.agent_id and repository.fetch(TOOLS, [repository.agent_id])[repository.agent_id]
    return list(values.decode(json)) if json else None


def require(repository: Repository, tool: str) -> None:
    if (chosen := authorized(repository)) is not None and tool not in chosen:
        raise NotAllowed(
            f"The user has not authorised agent {repository.agent_id!r} to use {tool}. Ask them to allow it."
        )
