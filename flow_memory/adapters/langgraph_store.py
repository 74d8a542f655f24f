"""A store for LangGraph's long-term memory. Needs the extra `langgraph`."""

from collections.abc import Callable, Iterable
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    get_text_at_path,
)

from flow_memory.adapters.history import checked_memory
from flow_memory.aliases import Name
from flow_memory.errors import InvalidInput
from flow_memory.graph_store.graph_store import GraphStore, Read, Write
from flow_memory.memory import AsyncMemory, Memory


class FlowMemoryBaseStore(BaseStore):
    """Keeps LangGraph's long-term memory. Pass it as `store=`, to a sync or an async graph. It needs no setup.

    `owner` is a function from a namespace to the id of its user, or to None for a shared one. It is called at each put,
    and makes `export_user` and `forget_user` cover the item. It does not restrict who can read. `ttl` is a dict with
    LangGraph's `default_ttl`, in minutes, and `refresh_on_read`.
    """

    supports_ttl = True

    def __init__(
        self,
        memory: Memory | AsyncMemory | None = None,
        *,
        owner: Callable[[tuple[str, ...]], Name | None] | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        if ttl is not None and not (isinstance(ttl, dict) and ttl.keys() <= TTLConfig.__optional_keys__):
            raise InvalidInput("ttl must be a dict such as {'default_ttl': 60, 'refresh_on_read': True}, in minutes.")
        self._store = GraphStore(checked_memory(memory), owner, get_text_at_path)
        self.ttl_config = ttl

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Answer the reads, and then apply the puts and deletes, all or none. Return a result for each operation."""
        ops = list(ops)
        return list(map(_result, ops, self._store.run(list(map(self._operation, ops)))))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """As `batch`."""
        ops = list(ops)
        return list(map(_result, ops, await self._store.run_async(list(map(self._operation, ops)))))

    def _operation(self, op: Op) -> Read | Write:
        if isinstance(op, PutOp):
            return self._store.put(op.namespace, op.key, op.value, op.index, op.ttl)
        if isinstance(op, GetOp):
            return self._store.get(op.namespace, op.key, op.refresh_ttl)
        if isinstance(op, SearchOp):
            return self._store.search(op.namespace_prefix, op.filter, op.query, op.limit, op.offset, op.refresh_ttl)
        if isinstance(op, ListNamespacesOp):
            return self._store.namespaces(op.match_conditions or (), op.max_depth, op.limit, op.offset)
        raise InvalidInput(f"The batch has a {type(op).__name__}. Pass GetOp, PutOp, SearchOp or ListNamespacesOp.")


def _result(op: Op, found: Any) -> Any:
    if isinstance(op, SearchOp):
        return [SearchItem(**each) for each in found]
    return Item(**found) if isinstance(op, GetOp) and found else found
