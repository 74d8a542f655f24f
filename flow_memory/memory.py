"""The way in: one project's memory in one store."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from flow_memory.aliases import Duration, Filter, Name
from flow_memory.backends.factory import open_backend
from flow_memory.codec import arguments
from flow_memory.collections.url import WithCollections
from flow_memory.concurrency import collections_workers
from flow_memory.engine.methods import in_thread
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking
from flow_memory.engine.runtime import runtime
from flow_memory.errors import InvalidInput
from flow_memory.settings import load_settings
from flow_memory.store.keys import scope_names
from flow_memory.store.scopes import scope_namespace
from flow_memory.store.store import AsyncStore, Store
from flow_memory.threads.browser import storage_keys, thread_ids
from flow_memory.threads.keys import DEFAULT_STORAGE_KEY
from flow_memory.threads.log import Log
from flow_memory.threads.search import search_threads
from flow_memory.threads.thread import AsyncThread, Thread
from flow_memory.threads.window import Budget, TokenCounter
from flow_memory.users import export_user, forget_user

# Facts and collections take long to import, which the command line and a flow that only stores would pay for.
if TYPE_CHECKING:
    from flow_memory.collections.async_collection import AsyncCollection
    from flow_memory.collections.collection import Collection
    from flow_memory.facts.async_facts import AsyncFacts
    from flow_memory.facts.facts import Facts

AnyThread = TypeVar("AnyThread", Thread, AsyncThread)


def _user_ids(self: Bound) -> Plan[list[str]]:
    """Return the sorted ids of the users who have facts. A user is listed from an agent's first call for them."""
    from flow_memory.facts.users import user_ids

    return user_ids(self)


def _forget_user_facts(self: Bound, user_id: Name) -> Plan[None]:
    """Erase all of a user's facts, history and vectors, and their agents' facts, identities and permissions.

    Their threads and records stay. `forget_user` erases those too.
    """
    from flow_memory.facts.users import forget_user_facts

    return forget_user_facts(self, user_id)


class _Project(WithCollections, Generic[AnyThread]):
    _thread: type[AnyThread]

    def __init__(self, url: str | None = None, project: Name | None = None, collections_url: str | None = None) -> None:
        """Arguments left out come from the `FLOW_MEMORY_*` settings of those names. Nothing connects yet."""
        if not isinstance(collections_url, str | None):
            raise InvalidInput(f"collections_url is a {type(collections_url).__name__}. Pass text.")
        if not isinstance(url, str | None):
            raise InvalidInput(f"url is a {type(url).__name__}. Pass text, such as 'redis://localhost:6379/0'.")
        settings = load_settings() if url is None else replace(load_settings(), url=url)
        if url is None and project is None and settings.block and settings.url and runtime().origin():
            runtime().warn(
                "Memory() uses FLOW_MEMORY_URL, and this flow's nodes use FLOW_MEMORY_BLOCK, which may name another "
                "store or project. Call flow_memory.nodes.memory() for theirs, or pass url=."
            )
        project = arguments.name(settings, settings.project if project is None else project, "project")
        if collections_url is not None:
            settings = replace(settings, collections_url=collections_url)
        super().__init__(replace(settings, project=project), open_backend(settings))

    @property
    def project(self) -> str:
        """The name of the project. Projects on one server never see each other's data."""
        return self._settings.project

    @property
    def location(self) -> str:
        """The store's URL, without its password or options."""
        return self._backend.location

    def _collection_names(self) -> list[str]:
        return self._collections.read(lambda session: sorted(session.collections))

    def _close_collections(self) -> None:
        if "_collections" in vars(self):
            self._collections.database.close()

    def thread(
        self,
        thread_id: Name | None = None,
        max_messages: int | None = None,
        max_token_estimate: int = 0,
        storage_key: Name = DEFAULT_STORAGE_KEY,
        start_on: str | None = None,
        count_tokens: TokenCounter | None = None,
        ttl: Duration | None = None,
        user_id: Name | None = None,
    ) -> AnyThread:
        """Return the thread of a conversation, with a new unique id if none is given. Nothing is stored until an add.

        An add deletes the oldest messages beyond `max_messages`: 50 for a new thread, and 0 is no limit. The thread
        expires `ttl` after its last add. Both are stored by an add, and stay as they are when left out.

        The context window holds up to `max_token_estimate` tokens, as counted by `count_tokens`, a function of a text.
        With `start_on="user"`, its first message after the system message is a user's.

        Each `storage_key` is a separate set of threads. The first write that names a `user_id` makes that user the
        owner, and a call that names another raises `NotAllowed`.
        """
        log = Log(self._settings, storage_key, thread_id, max_messages, ttl, user_id)
        return self._thread(self, log, Budget(max_token_estimate, count_tokens), start_on)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of project {self.project!r} at {self._backend.location}>"


class Memory(_Project[Thread]):
    """One project's memory. Safe to share among threads, and to use after a fork."""

    _thread = Thread
    scopes = blocking(scope_names)
    threads = blocking(thread_ids)
    search_threads = blocking(search_threads)
    storage_keys = blocking(storage_keys)
    users = blocking(_user_ids)
    export_user = blocking(export_user)
    forget_user = blocking(forget_user)
    forget_user_facts = blocking(_forget_user_facts)

    def facts(self, user_id: Name | None = None, agent_id: Name | None = None) -> "Facts":
        """Return the facts of a user, of an agent, or of an agent that works for a user.

        All of a user's agents share the user's facts. An agent's own facts and identity are separate for each user.
        """
        from flow_memory.facts.facts import Facts

        return Facts(self, user_id, agent_id)

    def collection(self, name: Name) -> "Collection":
        """Return the collection of that name, a table of records. If it does not exist yet, call its `create`."""
        from flow_memory.collections.collection import Collection

        return Collection(self._collections, name)

    def collections(self) -> list[str]:
        """Return the sorted names of the project's collections."""
        return self._collection_names()

    def collection_tools(
        self,
        names: Iterable[Name] | Mapping[str, Filter | None],
        where: Filter | None = None,
        writes: bool | Mapping[str, Iterable[str]] = False,
        *,
        on_error: str = "output",
    ) -> list[Callable[..., Any]]:
        """Return plain functions with which a model searches these collections, and with `writes` changes them.

        `where` is a filter that confines every read and write. `names` can be a dict that gives each collection a
        filter of its own. `writes` is true for every write, or maps a collection to the fields that may change, or to
        `"all"`. A mistake goes back to the model as `{"error": ...}`, or with `on_error="raise"` is raised.
        """
        from flow_memory.collections.tools import collection_tools

        return collection_tools(self, names, where, writes, on_error)

    def scope(self, scope: str, name: Name | None = None, *, notify: bool = False) -> Store:
        """Return the store of a scope.

        The arguments are `("run", id)`, `("group", id)`, `("flow", name)`, `("deployment", "flow/name")` or
        `("project")`. With `notify`, each key that a write changes sends the Prefect event `flow-memory.key.changed`.
        """
        return Store(self._settings, self._backend, scope_namespace(self._settings, scope, name), notify)

    def close(self) -> None:
        """Drop idle connections now rather than at exit. A later call opens new ones."""
        self._backend.close()
        self._close_collections()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncMemory(_Project[AsyncThread]):
    """The calls of `Memory`, awaited. Safe to use from several event loops."""

    _thread = AsyncThread
    scopes = awaitable(scope_names)
    threads = awaitable(thread_ids)
    search_threads = awaitable(search_threads)
    storage_keys = awaitable(storage_keys)
    users = awaitable(_user_ids)
    export_user = awaitable(export_user)
    forget_user = awaitable(forget_user)
    forget_user_facts = awaitable(_forget_user_facts)

    def facts(self, user_id: Name | None = None, agent_id: Name | None = None) -> "AsyncFacts":
        """Return the facts of a user, of an agent, or of both, as `Memory.facts` does. Their calls are awaited."""
        from flow_memory.facts.async_facts import AsyncFacts
        from flow_memory.facts.facts import Facts

        return AsyncFacts(Facts(self, user_id, agent_id))

    def collection(self, name: Name) -> "AsyncCollection":
        """Return the collection of that name, a table of records. If it does not exist yet, await its `create`."""
        from flow_memory.collections.async_collection import AsyncCollection
        from flow_memory.collections.collection import Collection

        return AsyncCollection(Collection(self._collections, name))

    async def collections(self) -> list[str]:
        """Return the sorted names of the project's collections."""
        return await collections_workers.run(self._collection_names)

    async def collection_tools(
        self,
        names: Iterable[Name] | Mapping[str, Filter | None],
        where: Filter | None = None,
        writes: bool | Mapping[str, Iterable[str]] = False,
        *,
        on_error: str = "output",
    ) -> list[Callable[..., Any]]:
        """Return async functions with which a model uses these collections. See `Memory.collection_tools`."""
        from flow_memory.collections.tools import collection_tools

        tools = await collections_workers.run(collection_tools, self, names, where, writes, on_error)
        return [in_thread(collections_workers, tool) for tool in tools]

    def scope(self, scope: str, name: Name | None = None, *, notify: bool = False) -> AsyncStore:
        """As `Memory.scope`."""
        return AsyncStore(self._settings, self._backend, scope_namespace(self._settings, scope, name), notify)

    async def close(self) -> None:
        """As `Memory.close`."""
        await self._backend.close_async()
        await collections_workers.run(self._close_collections)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def default_memory() -> Memory:
    """For an adapter that is given none: in a flow whose nodes use a Prefect block, theirs."""
    return runtime().block_memory() or Memory()
