"""Who is calling: the partitions that they reach, and the tools that the user lets them use."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

from flow_memory.aliases import Name
from flow_memory.codec import arguments, values
from flow_memory.engine.plans import Bound
from flow_memory.errors import FlowMemoryError, InvalidInput, NotAllowed
from flow_memory.facts.compaction import compact
from flow_memory.facts.layout import AGENTS, TOOLS, Partition, partition_of
from flow_memory.facts.repository import Edit, Repository

T = TypeVar("T")
logger = logging.getLogger("flow_memory")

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


class Caller:
    """One user, one agent, or one agent working for one user."""

    def __init__(self, memory: Bound, user_id: Name | None, agent_id: Name | None, *, by_user: bool = False) -> None:
        """`by_user` is the user managing an agent's facts, whom the agent's permissions do not bind."""
        if user_id is None and agent_id is None:
            raise InvalidInput("Facts belong to a user or an agent. Pass user_id=, agent_id= or both.")
        self._settings = settings = memory._settings
        self.user_id = None if user_id is None else arguments.name(settings, user_id, "user_id")
        self.agent_id = None if agent_id is None else arguments.name(settings, agent_id, "agent_id")
        self._by_user = by_user
        self._repository = Repository(settings, memory._backend, self.user_id, self.agent_id)
        self._partitions = [partition_of(None)] if self.user_id else []
        self._partitions += [partition_of(self.agent_id)] if self.agent_id else []

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of user {self.user_id!r} and agent {self.agent_id!r}>"

    def agents(self) -> list[str]:
        """The agents that have written for this user or been authorised. An agent sees only itself."""
        known = sorted(agent_id for agent_id, _ in self._repository.scan(AGENTS))
        return [agent_id for agent_id in known if self.agent_id in (None, agent_id)]

    def authorize(self, tool_names: Iterable[str] | None) -> None:
        """Store which tools the user lets this agent use. None withdraws the choice, which allows all."""
        agent_id = self._require_agent("authorize")
        names = None if tool_names is None else checked_tool_names(tool_names, "tool_names")
        self._repository.edit(lambda edit: edit.set(TOOLS, agent_id, names))

    def authorized(self) -> list[str] | None:
        """The tools that the user chose for this agent, or None if they have not chosen."""
        json = self.agent_id and self._repository.fetch(TOOLS, [self.agent_id])[self.agent_id]
        return list(values.decode(json)) if json else None

    def _permit(self, tool: str) -> None:
        if not self._by_user and (chosen := self.authorized()) is not None and tool not in chosen:
            raise NotAllowed(
                f"The user has not authorised agent {self.agent_id!r} to use {tool}. Ask them to allow it."
            )

    def _require_agent(self, what: str) -> str:
        if self.agent_id is None:
            raise InvalidInput(f"{what} is about one agent, and the caller is the user. Pass agent_id=.")
        return self.agent_id

    def _partition(self, owner: str | None) -> Partition:
        """For None, the user's if there is a user."""
        if owner is None:
            return self._partitions[0]
        if arguments.choice(owner, "owner", ("user", "self")) == "self":
            return partition_of(self._require_agent("owner='self'"))
        if self.user_id is None:
            raise InvalidInput("This agent works for no user. Pass user_id=, or keep the fact with owner='self'.")
        return self._partitions[0]

    def _write(self, work: Callable[[Edit], T], *, dry_run: bool = False) -> T:
        result, number = self._repository.edit(work, dry_run=dry_run)
        every = self._settings.compact_every
        if number and every and number % every == 0:
            try:
                compact(self._repository, self._partitions, dry_run=False, ask_model=False)
            except FlowMemoryError as error:
                logger.warning("The write was stored, but the compaction after it failed: %s", error)
        return result
