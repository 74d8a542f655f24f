"""The way in: one project's memory in one store."""

from dataclasses import replace
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from flow_memory.aliases import Duration, Name
from flow_memory.backends.opening import open_backend
from flow_memory.codec import arguments
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking
from flow_memory.errors import InvalidInput
from flow_memory.settings import load_settings
from flow_memory.store.listing import scope_names
from flow_memory.store.runtime import runtime
from flow_memory.store.scopes import scope_namespace
from flow_memory.store.store import AsyncStore, Store
from flow_memory.threads.log import DEFAULT_STORAGE_KEY, Log, thread_ids
from flow_memory.threads.messages import TokenCounter
from flow_memory.threads.thread import AsyncThread, Thread
from flow_memory.threads.window import Budget

# Facts take long to import, which the command line and a flow that only stores would pay for.
if TYPE_CHECKING:
    from flow_memory.facts.awaited import AsyncFacts
    from flow_memory.facts.facts import Facts

AnyThread = TypeVar("AnyThread", Thread, AsyncThread)


def _user_ids(self: Bound) -> Plan[list[str]]:
    """The sorted ids of the users who have facts."""
    from flow_memory.facts.users import user_ids

    return user_ids(self)


def _forget_user_facts(self: Bound, user_id: Name) -> Plan[None]:
    """Erase all of a user's facts, history and vectors, and their agents' facts, identities and permissions."""
    from flow_memory.facts.users import forget_user_facts

    return forget_user_facts(self, user_id)


class _Project(Bound, Generic[AnyThread]):
    _thread: type[AnyThread]

    def __init__(self, url: str | None = None, project: Name | None = None) -> None:
        """Arguments left out come from `FLOW_MEMORY_URL` and `FLOW_MEMORY_PROJECT`. Nothing connects yet."""
        if not isinstance(url, str | None):
            raise InvalidInput(f"url is a {type(url).__name__}. Pass text, such as 'redis://localhost:6379/0'.")
        settings = load_settings() if url is None else replace(load_settings(), url=url)
        if url is None and project is None and settings.block and settings.url and runtime().origin():
            runtime().warn(
                "Memory() uses FLOW_MEMORY_URL, and this flow's nodes use FLOW_MEMORY_BLOCK, which may name another "
                "store or project. Call flow_memory.nodes.memory() for theirs, or pass url=."
            )
        project = arguments.name(settings, settings.project if project is None else project, "project")
        super().__init__(replace(settings, project=project), open_backend(settings))

    @property
    def project(self) -> str:
        return self._settings.project

    @property
    def location(self) -> str:
        """The store's URL, without its password or options."""
        return self._backend.location

    def thread(
        self,
        thread_id: Name | None = None,
        max_messages: int | None = None,
        max_token_estimate: int = 0,
        storage_key: Name = DEFAULT_STORAGE_KEY,
        start_on: str | None = None,
        count_tokens: TokenCounter | None = None,
        ttl: Duration | None = None,
    ) -> AnyThread:
        """A conversation, with a new unique id if none is given.

        `max_messages` (50 for a new thread, 0 for no limit) and `ttl` are stored by the next add, and
        stay as they are when left out. The other options shape the context window.
        """
        log = Log(self._settings, storage_key, thread_id, max_messages, ttl)
        return self._thread(self, log, Budget(max_token_estimate, count_tokens), start_on)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of project {self.project!r} at {self._backend.location}>"


class Memory(_Project[Thread]):
    """One project's memory. Safe to share among threads, and to use after a fork."""

    _thread = Thread
    scopes = blocking(scope_names)
    threads = blocking(thread_ids)
    users = blocking(_user_ids)
    forget_user_facts = blocking(_forget_user_facts)

    def facts(self, user_id: Name | None = None, agent_id: Name | None = None) -> "Facts":
        """The facts of a user, of an agent, or of an agent working for a user."""
        from flow_memory.facts.facts import Facts

        return Facts(self, user_id, agent_id)

    def scope(self, scope: str, name: Name | None = None) -> Store:
        """A scope's store.

        The arguments are `("run", id)`, `("group", id)`, `("flow", name)`,
        `("deployment", "flow/name")` or `("project")`.
        """
        return Store(self._settings, self._backend, scope_namespace(self._settings, scope, name))

    def close(self) -> None:
        """Drop idle connections now rather than at exit. A later call opens new ones."""
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncMemory(_Project[AsyncThread]):
    """The calls of `Memory`, awaited. Safe to use from several event loops."""

    _thread = AsyncThread
    scopes = awaitable(scope_names)
    threads = awaitable(thread_ids)
    users = awaitable(_user_ids)
    forget_user_facts = awaitable(_forget_user_facts)

    def facts(self, user_id: Name | None = None, agent_id: Name | None = None) -> "AsyncFacts":
        """As `Memory.facts`."""
        from flow_memory.facts.awaited import AsyncFacts
        from flow_memory.facts.facts import Facts

        return AsyncFacts(Facts(self, user_id, agent_id))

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
