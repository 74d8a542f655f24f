"""Under the `flow_memory` fixture, a task's or a flow's own function can be called with no flow run."""

import pytest
from prefect import flow, task

from flow_memory import ScopeUnavailable
from flow_memory.nodes import aio, current, increment, memory_flow


def count():
    return [current(scope).increment("calls") for scope in ("run", "flow", "deployment")]


def test_a_task_and_a_plain_flow_share_the_scopes_of_the_test(flow_memory):
    assert (task(count).fn(), flow(count).fn()) == ([1, 1, 1], [2, 2, 2])
    assert current("flow").get("calls") == flow_memory.scope("run", "test").get("calls") == 2


async def test_a_memory_flow_has_the_scopes_that_its_run_would(flow_memory):
    child = memory_flow(count, name="child")

    @memory_flow
    async def parent():
        return await aio.current().increment("calls"), child.fn()

    assert (await parent.fn(), await parent.fn()) == ((1, [2, 1, 1]), (1, [2, 2, 2]))
    assert (
        flow_memory.scope("flow", "child").get("calls") == flow_memory.scope("deployment", "parent").get("calls") == 2
    )


@pytest.mark.slow
def test_nodes_can_be_called_there(prefect_server, flow_memory):
    assert memory_flow(lambda: [increment("n"), increment("n")]).fn() == [1, 2]


def test_without_the_fixture_there_is_no_such_scope():
    with pytest.raises(ScopeUnavailable):
        memory_flow(count).fn()
