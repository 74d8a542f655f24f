"""The options that several commands share."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from flow_memory.errors import InvalidInput
from flow_memory.memory import Memory
from flow_memory.store.store import Store

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON, for scripts.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    url: str | None = None
    """The store. By default FLOW_MEMORY_URL, which keeps a password out of the list of processes."""
    project: str | None = None
    """By default FLOW_MEMORY_PROJECT."""

    def memory(self) -> Memory:
        return Memory(self.url, self.project)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scope(Where):
    group: str | None = None
    """Use this group's scope instead of the project's."""
    flow: str | None = None
    """Use the scope of the flow of this name."""
    run: str | None = None
    """Use the scope of the flow run with this id."""

    def store(self) -> Store:
        chosen = [(scope, name) for scope in ("group", "flow", "run") if (name := getattr(self, scope)) is not None]
        if len(chosen) > 1:
            raise InvalidInput("A key is in one scope. Pass only one of --group, --flow and --run.")
        return self.memory().scope(*chosen[0]) if chosen else self.memory().scope("project")


HERE, PROJECT_SCOPE = Where(), Scope()
