"""A flow that forks."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from prefect.client.schemas.objects import FlowRun

from flow_memory.nodes import ancestry


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_child_forked_while_a_thread_looks_for_the_outermost_run_can_look_too(monkeypatch):
    slow, other = (FlowRun(flow_id=uuid4(), parent_task_run_id=uuid4()) for _ in range(2))
    asked, answer = threading.Event(), threading.Event()

    def look_up(flow_run, _):
        if flow_run.id == slow.id:
            asked.set()
            answer.wait(60)
        return ancestry.Root(flow_run.id, flow_run.flow_id, None)

    monkeypatch.setattr(ancestry, "_look_up", look_up)
    # The child ends at once, without the exit handlers that it has inherited from earlier flows.
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(ancestry.root_of(other).id != other.id))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(ancestry.root_of, slow)
        assert asked.wait(30)
        child.start()
        answer.set()
    child.join(20)
    child.kill()
    assert child.exitcode == 0
