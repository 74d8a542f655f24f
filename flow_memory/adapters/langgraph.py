"""A checkpointer for LangGraph, and so for LangChain's `create_agent`. Needs the extra `langgraph`."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from flow_memory.adapters.history import checked_memory
from flow_memory.adapters.langgraph_store import FlowMemoryBaseStore
from flow_memory.adapters.langgraph_turns import turn_input
from flow_memory.aliases import Duration, Name
from flow_memory.errors import InvalidInput
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.threads import checkpoints
from flow_memory.threads.checkpoints import Address, Channel, Checkpoints, Run
from flow_memory.threads.keys import random_hex
from flow_memory.threads.msgpack_parts import ENCODING
from flow_memory.threads.pieces import Typed

__all__ = ["FlowMemoryBaseStore", "FlowMemorySaver", "turn_input"]

# Keys of a run's own copy of `configurable`. LangGraph leaves keys with this prefix out of what it stores and streams.
_RUNTIME, _RUNS = "__pregel_runtime", "__pregel_flow_memory_runs"
# The newest run of each thread, for a subgraph that does not inherit `_RUNS`, as when the thread's id is not text.
_newest_runs: WeakValueDictionary[tuple[int, str], Run] = WeakValueDictionary()
_LONG_LIST_BYTES = 50_000


class FlowMemorySaver(BaseCheckpointSaver[str]):
    """Keeps a graph's checkpoints in threads. Pass it as `checkpointer=`, to a sync or an async graph.

    A thread's owner is the `user_id` that is given here, in the config's `configurable` or in the run's context.
    Another user gets `NotAllowed`. With `ttl`, a thread expires that many seconds after its last step.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory | None = None,
        ttl: Duration | None = None,
        *,
        user_id: Name | None = None,
        storage_key: Name = "langgraph",
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self._store, self._user_id = Checkpoints(checked_memory(memory), storage_key, ttl), user_id

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._tuple(self._store.get(self._address(config), get_checkpoint_id(config)))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._tuple(await self._store.get_async(self._address(config), get_checkpoint_id(config)))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        candidates = _candidates(self._store.listed(*self._thread_and_user(config)), config, before)
        while limit != 0 and (found := self._store.find(candidates, partial(self._tuple, wanted=filter))):
            limit = limit and limit - 1
            yield found

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        candidates = _candidates(await self._store.listed_async(*self._thread_and_user(config)), config, before)
        while limit != 0 and (found := await self._store.find_async(candidates, partial(self._tuple, wanted=filter))):
            limit = limit and limit - 1
            yield found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        address = self._address(config)
        self._store.put(address, *self._put_arguments(config, checkpoint, metadata, new_versions))
        return _config(address, checkpoint["id"])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        address = self._address(config)
        await self._store.put_async(address, *self._put_arguments(config, checkpoint, metadata, new_versions))
        return _config(address, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        address, checkpoint_id = self._address(config), config["configurable"]["checkpoint_id"]
        self._store.add_writes(address, checkpoint_id, task_id, task_path, self._indexed(writes))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        address, checkpoint_id = self._address(config), config["configurable"]["checkpoint_id"]
        await self._store.add_writes_async(address, checkpoint_id, task_id, task_path, self._indexed(writes))

    def delete_thread(self, thread_id: str) -> None:
        """Delete the thread, with all its checkpoints. Raise `NotAllowed` if the saver's user is not its owner."""
        self._store.delete(self._store.address(thread_id, "", self._user_id))

    async def adelete_thread(self, thread_id: str) -> None:
        """As `delete_thread`."""
        await self._store.delete_async(self._store.address(thread_id, "", self._user_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Delete each thread's checkpoints except the latest, and those that it is rebuilt from.

        With `strategy="delete"`, delete the whole threads.
        """
        for address in self._to_prune(thread_ids, strategy):
            if strategy == "delete":
                self._store.delete(address)
            else:
                self._store.prune(address, self._needs_parent)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """As `prune`."""
        for address in self._to_prune(thread_ids, strategy):
            if strategy == "delete":
                await self._store.delete_async(address)
            else:
                await self._store.prune_async(address, self._needs_parent)

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Count up, with a random suffix so that two branches of a thread never give a channel the same version."""
        return f"{int(str(current or 0).partition('.')[0]) + 1:012}.{random_hex(6)}"

    def _address(self, config: RunnableConfig) -> Address:
        given = config.get("configurable", {})
        space = given.get("checkpoint_ns", "")
        address = self._store.address(given.get("thread_id"), space, self._user_id, *self._users_in(given))
        if _RUNTIME not in given:
            return address
        # A run's config is all that LangGraph passes to each of its calls, so the run's record is kept in it.
        thread = id(self._store), address.thread_id
        if thread not in (runs := given.get(_RUNS, {})):
            _newest_runs[thread] = run = (_newest_runs.get(thread) if space else None) or Run()
            given[_RUNS] = runs = runs | {thread: run}
        return address._replace(run=runs[thread])

    def _users_in(self, configurable: Mapping[str, Any]) -> tuple[Any, str | None]:
        """Return the config's `user_id` and the context's. Only a run has a context: `get_state` has none."""
        context = getattr(configurable.get(_RUNTIME), "context", None)
        given = context.get("user_id") if isinstance(context, Mapping) else getattr(context, "user_id", None)
        return configurable.get("user_id"), self._store.user_in_context(given)

    def _thread_and_user(self, config: RunnableConfig | None) -> tuple[str | None, str | None]:
        given = (config or {}).get("configurable", {})
        address = self._store.address(given.get("thread_id", "any"), "", self._user_id, *self._users_in(given))
        return address.thread_id if "thread_id" in given else None, address.user_id

    def _to_prune(self, thread_ids: Sequence[str], strategy: str) -> Sequence[Address]:
        if strategy not in ("keep_latest", "delete") or isinstance(thread_ids, str):
            raise InvalidInput("prune takes a list of thread ids, and the strategy 'keep_latest' or 'delete'.")
        return [self._store.address(thread_id, "", self._user_id) for thread_id in thread_ids]

    def _needs_parent(self, body: Typed) -> bool:
        """Tell whether a `DeltaChannel` in this checkpoint is rebuilt from the writes of earlier checkpoints."""
        return bool(self.serde.loads_typed(body)["metadata"].get("counters_since_delta_snapshot"))

    def _serialize(self, value: Any) -> Typed:
        if (typed := self.serde.dumps_typed(value))[0].startswith("pickle"):
            raise InvalidInput("A value in the state needs pickle, and this saver stores no pickle. Convert it.")
        return typed

    def _serialize_channel(self, name: str, value: Any) -> Typed:
        encoding, data = self._serialize(value)
        if encoding != ENCODING and len(data) > _LONG_LIST_BYTES and isinstance(value, list):
            self._store.warn_once(
                "serde",
                f"The saver's serde stores all of {name!r} again at each change, since it encrypts or has its own "
                "format. So the thread grows with the square of its turns. Call prune, or use a DeltaChannel.",
            )
        return encoding, data

    def _put_arguments(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> tuple[str, str | None, Typed, dict[str, Channel]]:
        versions = checkpoint["channel_versions"]
        channels = {
            name: Channel(versions.get(name), partial(self._serialize_channel, name, value), name in new_versions)
            for name, value in checkpoint["channel_values"].items()
        }
        metadata = get_checkpoint_metadata(config, metadata)
        body = {"checkpoint": {**checkpoint, "channel_values": {}}, "metadata": metadata}
        return checkpoint["id"], get_checkpoint_id(config), self._serialize(body), channels

    def _indexed(self, writes: Sequence[tuple[str, Any]]) -> Sequence[tuple[int, str, Typed]]:
        return [(WRITES_IDX_MAP.get(name, at), name, self._serialize(value)) for at, (name, value) in enumerate(writes)]

    def _tuple(self, found: checkpoints.Checkpoint | None, wanted: Any = None) -> CheckpointTuple | None:
        """Deserialise a checkpoint. Return None if there is none, or if its metadata lacks the `wanted` values."""
        if found is None:
            return None
        load = self.serde.loads_typed
        body, address = load(found.body), found.address
        if not all(body["metadata"].get(name) == value for name, value in (wanted or {}).items()):
            return None
        body["checkpoint"]["channel_values"] = {name: load(value) for name, value in found.channels.items()}
        writes: dict[tuple[str, int], tuple[str, str, Typed]] = {}
        for call in found.writes:
            for index, channel, value in call["writes"]:
                # A task's first write wins, except that errors and interrupts (negative indexes) are replaced.
                if index < 0 or (call["task"], index) not in writes:
                    writes[call["task"], index] = (call["path"], channel, value)
        ordered = sorted(writes.items(), key=lambda each: (each[1][0], *each[0]))
        pending = [(task, channel, load(value)) for (task, _), (_, channel, value) in ordered]
        parent = _config(address, found.parent) if found.parent else None
        return CheckpointTuple(_config(address, found.id), body["checkpoint"], body["metadata"], parent, pending)


def _config(address: Address, checkpoint_id: str) -> RunnableConfig:
    """Make a checkpoint's config. It includes the user, since LangGraph passes it to the saver's next calls."""
    given = {"thread_id": address.thread_id, "checkpoint_ns": address.space, "checkpoint_id": checkpoint_id}
    return {"configurable": given | ({} if address.user_id is None else {"user_id": address.user_id})}


def _candidates(
    listed: Sequence[tuple[str, Address]], config: RunnableConfig | None, before: RunnableConfig | None
) -> Iterator[tuple[str, Address]]:
    """Skip the checkpoints that `config` or `before` rules out, so that they need not be read."""
    given, end = (config or {}).get("configurable", {}), get_checkpoint_id(before) if before else None
    for checkpoint_id, address in listed:
        in_space = given.get("checkpoint_ns") in (None, address.space)
        if in_space and given.get("checkpoint_id") in (None, checkpoint_id) and not (end and checkpoint_id >= end):
            yield checkpoint_id, address
