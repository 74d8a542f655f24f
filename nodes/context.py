"""Which memory, and which scope of it, the running flow means."""

import os
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.logging import get_run_logger
from prefect.utilities.asyncutils import run_coro_as_sync

from flow_memory.aliases import Name
from flow_memory.codec import arguments
from flow_memory.errors import InvalidInput, ScopeUnavailable
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.settings import PREFIX, VARIABLES, load_settings
from flow_memory.store.retries.run_memory import is_first_to
from flow_memory.store.scopes import SCOPES
from flow_memory.store.store import AsyncStore, Store

from .ancestry import deployment_name, root_of
from .block import FlowMemoryStore
from .stand_in import stand_in


class _Memories(NamedTuple):
    blocking: Memory
    awaited: AsyncMemory
    is_default: bool


def memory() -> Memory:
    """Return the `Memory` that the nodes use: that of `FLOW_MEMORY_BLOCK` if it is set, or else of the settings."""
    return _memories().blocking


def async_memory() -> AsyncMemory:
    """Return the memory that the nodes use, as an `AsyncMemory`."""
    return _memories().awaited


def current(
    scope: str = "run", *, group_id: Name | None = None, flow_name: str | None = None, notify: bool = False
) -> Store:
    """Return the store of one of the running flow's scopes. Unlike a node's, its calls are not task runs.

    `scope` is `"run"`, `"deployment"`, `"flow"`, `"group"` or `"project"`. Group scope needs a `group_id`, and
    `flow_name` reaches another flow's Flow scope. With `notify`, each key that a write changes sends the Prefect event
    `flow-memory.key.changed`. Raises `ScopeUnavailable` if the scope needs a running flow and there is none.
    """
    named = _scope_name(scope, group_id, flow_name)
    return memory().scope(*named, notify=notify)


def async_current(
    scope: str = "run", *, group_id: Name | None = None, flow_name: str | None = None, notify: bool = False
) -> AsyncStore:
    """Return the store of a scope as an `AsyncStore`. The arguments are those of the blocking `current`."""
    named = _scope_name(scope, group_id, flow_name)
    return async_memory().scope(*named, notify=notify)


def _scope_name(scope: str, group_id: Name | None, flow_name: str | None) -> tuple[str, Name | None]:
    scope = arguments.choice(scope, "scope", SCOPES)
    for keyword, given, owner in (("group_id", group_id, "group"), ("flow_name", flow_name, "flow")):
        if given is not None and scope != owner:
            raise InvalidInput(
                f"{keyword} has no meaning in {scope.title()} scope. Pass scope={owner!r}, or leave it out."
            )
    if scope == "group":
        if group_id is None or group_id == "":
            raise InvalidInput("Group scope needs a group_id, such as a ticket's or a chat's id. Pass group_id=.")
        return scope, group_id
    if scope == "project" or flow_name is not None:
        return scope, flow_name
    context = FlowRunContext.get()
    if context and context.flow and context.flow_run:
        if scope == "flow":
            return scope, context.flow.name
        root = root_of(context.flow_run)
        if scope == "run":
            return scope, root.id
        is_plain = root.id == context.flow_run.id and not root.deployment_id
        return scope, context.flow.name if is_plain else deployment_name(root)
    if names := stand_in():
        return scope, getattr(names, scope)
    remedy = {
        "flow": "pass flow_name=",
        "deployment": "use memory().scope('deployment', 'flow-name/deployment-name')",
        "run": "pass scope='project', or scope='group' with a group_id",
    }[scope]
    raise ScopeUnavailable(
        f"{scope.title()} scope is named by the running flow, and there is none here. Call this inside a flow "
        f"(a thread of your own needs contextvars.copy_context), or {remedy}."
    )


def _memories() -> _Memories:
    environment = tuple(map(os.environ.get, VARIABLES))
    context = FlowRunContext.get()
    flow_run = context.flow_run if context else None
    if os.environ.get(PREFIX + "BLOCK"):
        # The block is loaded once for each run, so that a long-lived process sees a changed password.
        return _cached(environment, root_of(flow_run).id) if flow_run else _open()
    memories = _cached(environment, None)
    if memories.is_default and flow_run and (root := root_of(flow_run)).deployment_id:
        _warn_of_local_file(memories.blocking, root.id)
    return memories


@lru_cache(maxsize=16)
def _cached(environment: tuple[str | None, ...], flow_run_id: UUID | None) -> _Memories:
    return _open()


def _open() -> _Memories:
    settings = load_settings()
    url = project = collections = None
    if settings.block:
        block = _load_block(settings.block)
        url, project = block.url.get_secret_value(), block.project or None
        collections = (block.collections_url.get_secret_value() if block.collections_url else "") or None
    return _Memories(
        Memory(url, project, collections), AsyncMemory(url, project, collections), url is None and settings.url is None
    )


def _load_block(name: str) -> FlowMemoryStore:
    try:
        block = run_coro_as_sync(FlowMemoryStore.aload(name.removeprefix(f"{FlowMemoryStore.get_block_type_slug()}/")))
    except ValueError as error:
        if not isinstance(error.__cause__, ObjectNotFound):
            raise
        raise InvalidInput(
            f"FLOW_MEMORY_BLOCK names {name!r}, and Prefect has no such Flow Memory Store block. "
            "Save one with FlowMemoryStore(url=...).save(name), or correct the name."
        ) from None
    assert block is not None
    return block


@lru_cache(maxsize=64)
def _warn_of_local_file(local: Memory, flow_run_id: UUID) -> None:
    if is_first_to(local.scope("run", flow_run_id), "warn-of-local-file"):
        get_run_logger().warning(
            "This deployment keeps its memory in the default SQLite file on this machine. In a container, "
            "that file goes with the run. Set FLOW_MEMORY_URL or FLOW_MEMORY_BLOCK to choose a store."
        )
