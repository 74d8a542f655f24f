"""A checkpointer for LangGraph, and so for LangChain's `create_agent`. Needs the extra `langgraph`."""

import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from typing import Any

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

from flow_memory.aliases import Duration, Name
from flow_memory.errors import InvalidInput
from flow_memory.memory import AsyncMemory, Memory, default_memory
from flow_memory.threads import checkpoints
from flow_memory.threads.checkpoints import Channel, Checkpoints, Place, Typed

__all__ = ["FlowMemorySaver"]

_Listed = list[tuple[str, Place]]


class FlowMemorySaver(BaseCheckpointSaver[str]):
    """Pass it as `checkpointer=`. A thread's owner is `user_id`, here or in the config's `configurable`.

    With `ttl`, a thread expires that long after its last step.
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
        self._store, self._user_id = Checkpoints(memory or default_memory(), storage_key, ttl), user_id

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        place = self._place(config)
        return self._tuple(place, self._store.get(place, get_checkpoint_id(config)))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        place = self._place(config)
        return self._tuple(place, await self._store.get_async(place, get_checkpoint_id(config)))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        count = 0
        for checkpoint_id, place in _chosen(self._store.listed(*self._whose(config)), config, before):
            if count == limit:
                break
            if (found := self._tuple(place, self._store.get(place, checkpoint_id))) and _matches(found, filter):
                count += 1
                yield found

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        count = 0
        for checkpoint_id, place in _chosen(await self._store.listed_async(*self._whose(config)), config, before):
            if count == limit:
                break
            found = self._tuple(place, await self._store.get_async(place, checkpoint_id))
            if found and _matches(found, filter):
                count += 1
                yield found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        place = self._place(config)
        self._store.put(place, *self._parts(config, checkpoint, metadata, new_versions))
        return _config(place, checkpoint["id"])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        place = self._place(config)
        await self._store.put_async(place, *self._parts(config, checkpoint, metadata, new_versions))
        return _config(place, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self._store.add_writes(
            self._place(config), config["configurable"]["checkpoint_id"], task_id, task_path, self._indexed(writes)
        )

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        checkpoint_id = config["configurable"]["checkpoint_id"]
        await self._store.add_writes_async(
            self._place(config), checkpoint_id, task_id, task_path, self._indexed(writes)
        )

    def delete_thread(self, thread_id: str) -> None:
        self._store.delete(self._store.place(thread_id, "", self._user_id))

    async def adelete_thread(self, thread_id: str) -> None:
        await self._store.delete_async(self._store.place(thread_id, "", self._user_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        for place in self._to_prune(thread_ids, strategy):
            if strategy == "delete":
                self._store.delete(place)
            else:
                self._store.prune(place, self._needs_parent)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        for place in self._to_prune(thread_ids, strategy):
            await (
                self._store.delete_async(place)
                if strategy == "delete"
                else self._store.prune_async(place, self._needs_parent)
            )

    def get_next_version(self, current: str | None, channel: None) -> str:
        """The random part tells apart the values of two branches."""
        return f"{int(str(current or 0).partition('.')[0]) + 1:012}.{secrets.token_hex(6)}"

    def _place(self, config: RunnableConfig) -> Place:
        given = config.get("configurable", {})
        return self._store.place(
            given.get("thread_id"), given.get("checkpoint_ns", ""), self._user_id, given.get("user_id")
        )

    def _whose(self, config: RunnableConfig | None) -> tuple[str | None, str | None]:
        given = (config or {}).get("configurable", {})
        place = self._store.place(given.get("thread_id", "any"), "", self._user_id, given.get("user_id"))
        return place.thread_id if "thread_id" in given else None, place.user_id

    def _to_prune(self, thread_ids: Sequence[str], strategy: str) -> Sequence[Place]:
        if strategy not in ("keep_latest", "delete") or isinstance(thread_ids, str):
            raise InvalidInput("prune takes a list of thread ids, and the strategy 'keep_latest' or 'delete'.")
        return [self._store.place(thread_id, "", self._user_id) for thread_id in thread_ids]

    def _needs_parent(self, body: Typed) -> bool:
        """A `DeltaChannel` is rebuilt from the writes since its last snapshot."""
        return bool(self.serde.loads_typed(body)["metadata"].get("counters_since_delta_snapshot"))

    def _dumped(self, value: Any) -> Typed:
        if (typed := self.serde.dumps_typed(value))[0].startswith("pickle"):
            raise InvalidInput(
                "The state holds a value that only pickle can store, and no pickle is stored. Convert it."
            )
        return typed

    def _parts(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> tuple[str, str | None, Typed, dict[str, Channel]]:
        versions = checkpoint["channel_versions"]
        channels = {
            name: Channel(versions.get(name), partial(self._dumped, value), name in new_versions)
            for name, value in checkpoint["channel_values"].items()
        }
        body = {
            "checkpoint": {**checkpoint, "channel_values": {}},
            "metadata": get_checkpoint_metadata(config, metadata),
        }
        return checkpoint["id"], get_checkpoint_id(config), self._dumped(body), channels

    def _indexed(self, writes: Sequence[tuple[str, Any]]) -> Sequence[tuple[int, str, Typed]]:
        return [
            (WRITES_IDX_MAP.get(name, index), name, self._dumped(value)) for index, (name, value) in enumerate(writes)
        ]

    def _tuple(self, place: Place, found: checkpoints.Checkpoint | None) -> CheckpointTuple | None:
        if found is None:
            return None
        load = self.serde.loads_typed
        body = load(found.body)
        body["checkpoint"]["channel_values"] = {name: load(value) for name, value in found.channels.items()}
        writes: dict[tuple[str, int], tuple[str, str, Typed]] = {}
        for call in found.writes:
            for index, channel, value in call["writes"]:
                if index < 0 or (call["task"], index) not in writes:  # only an error or an interrupt replaces another
                    writes[call["task"], index] = (call["path"], channel, checkpoints.unpacked(value))
        ordered = sorted(writes.items(), key=lambda each: (each[1][0], *each[0]))
        pending = [(task, channel, load(value)) for (task, _), (_, channel, value) in ordered]
        parent = _config(place, found.parent) if found.parent else None
        return CheckpointTuple(_config(place, found.id), body["checkpoint"], body["metadata"], parent, pending)


def _config(place: Place, checkpoint_id: str) -> RunnableConfig:
    """It names the user, since LangGraph makes its next calls with it."""
    given = {"thread_id": place.thread_id, "checkpoint_ns": place.space, "checkpoint_id": checkpoint_id}
    return {"configurable": given | ({} if place.user_id is None else {"user_id": place.user_id})}


def _chosen(listed: _Listed, config: RunnableConfig | None, before: RunnableConfig | None) -> _Listed:
    given, latest = (config or {}).get("configurable", {}), get_checkpoint_id(before) if before else None
    return [
        (checkpoint_id, place)
        for checkpoint_id, place in listed
        if given.get("checkpoint_ns") in (None, place.space)
        and given.get("checkpoint_id") in (None, checkpoint_id)
        and not (latest and checkpoint_id >= latest)
    ]


def _matches(found: CheckpointTuple, wanted: dict[str, Any] | None) -> bool:
    return all(found.metadata.get(name) == value for name, value in (wanted or {}).items())
