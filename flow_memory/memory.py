"""The way in: one project's memory in one store."""

from typing import Self

from flow_memory.backends.opening import open_backend
from flow_memory.commands import arguments
from flow_memory.commands.arguments import Name
from flow_memory.commands.plans import Bound
from flow_memory.settings import load_settings
from flow_memory.store.scopes import scope_namespace
from flow_memory.store.store import AsyncStore, Store


class _Project(Bound):
    def __init__(self, url: str | None = None, project: Name | None = None) -> None:
        """Arguments left out come from `FLOW_MEMORY_URL` and `FLOW_MEMORY_PROJECT`. Nothing connects yet."""
        settings = load_settings(url=url)
        project = arguments.name(settings, settings.project if project is None else project, "project")
        super().__init__(settings.model_copy(update={"project": project}), open_backend(settings))

    @property
    def project(self) -> str:
        return self._settings.project

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of project {self.project!r} at {self._backend.location}>"


class Memory(_Project):
    """One project's memory. Safe to share among threads, and to use after a fork."""

    def scope(self, scope: str, name: Name | None = None) -> Store:
        """The store of `("run", id)`, `("group", id)`, `("flow", name)` or `("project")`."""
        return Store(self._settings, self._backend, scope_namespace(self._settings, scope, name))

    def close(self) -> None:
        """Drop idle connections now rather than at exit. A later call opens new ones."""
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncMemory(_Project):
    """The calls of `Memory`, awaited. Safe to use from several event loops."""

    def scope(self, scope: str, name: Name | None = None) -> AsyncStore:
        """As `Memory.scope`."""
        return AsyncStore(self._settings, self._backend, scope_namespace(self._settings, scope, name))

    async def close(self) -> None:
        """As `Memory.close`."""
        await self._backend.close_async()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
