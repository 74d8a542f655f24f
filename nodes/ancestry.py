"""Finds the outermost flow run, which names Run scope and Deployment scope."""

import os
import threading
from collections import OrderedDict
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from flow_memory.errors import ScopeUnavailable


class Root(NamedTuple):
    id: UUID
    flow_id: UUID
    deployment_id: UUID | None


_ROOTS_KEPT = 10_000
_roots: OrderedDict[UUID, Root] = OrderedDict()
_lock = threading.RLock()


def _replace_lock() -> None:
    """A forked child needs a new lock: the thread that held the old one was not copied."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)


def root_of(flow_run: FlowRun) -> Root:
    """The outermost run above this one. A deployment's run is its own root, even if another flow started it.

    A subflow costs API calls once in each process.
    """
    if flow_run.deployment_id or not flow_run.parent_task_run_id:
        return Root(flow_run.id, flow_run.flow_id, flow_run.deployment_id)
    if root := _roots.get(flow_run.id):
        return root
    with _lock:
        root = _roots.get(flow_run.id) or _look_up(flow_run, flow_run.parent_task_run_id)
        _roots[flow_run.id] = root
        if len(_roots) > _ROOTS_KEPT:
            _roots.popitem(last=False)
    return root


def _look_up(flow_run: FlowRun, parent_task_run_id: UUID) -> Root:
    with get_client(sync_client=True) as client:
        parent_id = client.read_task_run(parent_task_run_id).flow_run_id
        if parent_id is None:
            return Root(flow_run.id, flow_run.flow_id, None)
        return _roots.get(parent_id) or root_of(client.read_flow_run(parent_id))


@lru_cache(maxsize=256)
def deployment_name(root: Root) -> str:
    """The name "flow/deployment", or only "flow" without a deployment. Prefect allows no slash in either part."""
    try:
        with get_client(sync_client=True) as client:
            flow = client.read_flow(root.flow_id).name
            return f"{flow}/{client.read_deployment(root.deployment_id).name}" if root.deployment_id else flow
    except ObjectNotFound:
        raise ScopeUnavailable(
            "Deployment scope is named by this run's deployment, which has been deleted. Deploy the flow again."
        ) from None
