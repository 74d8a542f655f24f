import asyncio
import operator
import subprocess
import sys
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from prefect import flow

from flow_memory import InvalidInput, Memory, NotAllowed, WrongKind
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.threads.browser import ThreadBrowser
from tests.servers import wait_until


class Model(BaseChatModel):
    """Calls its one tool for each question, and then repeats the result."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **__):
        call = {"name": "refund", "args": {"amount": 5}, "id": f"call-{len(messages)}"}
        answer = AIMessage(messages[-1].content) if messages[-1].type == "tool" else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=answer)])


def agent(saver, work=lambda: "Refunded", **options):
    def refund(amount: int) -> str:
        """Pay back."""
        return work()

    return create_agent(Model(), [refund], checkpointer=saver, **options)


def config(thread_id="t", **others):
    return {"configurable": {"thread_id": thread_id, **others}}


def graph(saver, fields, **nodes):
    built = StateGraph(TypedDict("State", fields, total=False))
    built.add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))
    return built.compile(checkpointer=saver)


@pytest.fixture
def memory(real_url, project):
    return Memory(real_url)


async def test_conformance(memory):
    @checkpointer_test(name="FlowMemorySaver")
    async def saver():
        yield FlowMemorySaver(memory)

    results = (await validate(saver)).results
    assert {name: each.failures for name, each in results.items() if each.failures} == {}
    assert {name for name, each in results.items() if each.passed} == {
        "put",
        "put_writes",
        "get_tuple",
        "list",
        "delete_thread",
        "prune",
    }


async def test_an_agent_has_the_history_that_langgraphs_own_saver_gives(memory):
    histories = []
    for saver in (FlowMemorySaver(memory), InMemorySaver()):
        clerk = agent(saver)
        clerk.invoke({"messages": ["one"]}, config())
        await clerk.ainvoke({"messages": ["two"]}, config())
        earlier = list(clerk.get_state_history(config()))[5]
        clerk.invoke({"messages": ["another two"]}, earlier.config)
        histories.append(
            [
                (each.next, each.metadata["step"], [m.content for m in each.values["messages"]])
                for each in clerk.get_state_history(config())
            ]
        )
    assert histories[0] == histories[1] and histories[0][0][2][4] == "another two"
    assert [item["data"]["content"] for item in ThreadBrowser(memory, "langgraph", "t").items()] == histories[0][0][2]
    with pytest.raises(WrongKind, match="checkpoints"):
        memory.thread("t", storage_key="langgraph").retrieve()
    assert memory.thread("t", storage_key="langgraph").clear().updated and memory.storage_keys() == []


RESUME = """
import sys
from tests.adapters.test_langgraph import *
clerk = agent(FlowMemorySaver(Memory(sys.argv[1])), lambda: interrupt("May I?"))
print(clerk.invoke(Command(resume="Approved"), config())["messages"][-1].content)
"""


@pytest.mark.slow
def test_an_interrupt_is_resumed_in_another_process(memory, real_url, request):
    clerk = agent(FlowMemorySaver(memory), lambda: interrupt("May I?"))
    assert clerk.invoke({"messages": ["Refund me"]}, config())["__interrupt__"][0].value == "May I?"
    assert (
        subprocess.check_output([sys.executable, "-c", RESUME, real_url], cwd=request.config.rootpath) == b"Approved\n"
    )
    assert [each.type for each in clerk.get_state(config()).values["messages"]] == ["human", "ai", "tool", "ai"]


@pytest.mark.slow
def test_a_prefect_retry_goes_on_where_the_agent_failed(flow_store):
    outcomes = iter([0, 1])

    @flow(retries=1)
    def chat(text):
        clerk = agent(FlowMemorySaver(), lambda: str(1 // next(outcomes)))
        return clerk.invoke(None if clerk.get_state(config()).next else {"messages": [text]}, config())

    assert [each.content for each in chat("Refund me")["messages"]] == ["Refund me", "", "1", "1"]


def test_the_owner_is_named_by_the_saver_or_the_config(memory):
    agent(FlowMemorySaver(memory, user_id="ada")).invoke({"messages": ["one"]}, config())
    shared = agent(FlowMemorySaver(memory))
    assert len(shared.invoke({"messages": ["two"]}, config(user_id="ada"))["messages"]) == 8
    bobs = FlowMemorySaver(memory, user_id="bob")
    for call in (
        lambda: shared.invoke({"messages": ["x"]}, config(user_id="bob")),
        lambda: list(shared.get_state_history(config(user_id="bob"))),
        lambda: shared.checkpointer.put_writes(config(user_id="bob", checkpoint_id="1"), [("a", 1)], "task"),
        lambda: bobs.delete_thread("t"),
        lambda: bobs.get_tuple(config(user_id="ada")),
    ):
        with pytest.raises(NotAllowed):
            call()
    assert list(bobs.list(None)) == [] and memory.threads("langgraph", user_id="ada") == ["t"]


@pytest.mark.slow
def test_a_large_state_is_stored_once_and_survives_a_backup(memory, tmp_path):
    data = bytes(range(250)) * 100_000
    steps = graph(
        FlowMemorySaver(memory),
        {"data": bytes, "n": int},
        load=lambda _: {"data": data},
        a=lambda _: {"n": 1},
        b=lambda _: {"n": 2},
    )
    steps.invoke({"n": 0}, config())
    backup(memory, tmp_path / "backup", lambda *_: None)
    assert (tmp_path / "backup").stat().st_size < 3 * len(data)  # as a channel and as its task's write, in base64
    restore(other := Memory(f"sqlite:///{tmp_path}/other.db"), tmp_path / "backup", lambda *_: None)
    assert FlowMemorySaver(other).get(config())["channel_values"] == {"data": data, "n": 2}


@pytest.mark.slow
def test_a_steps_cost_does_not_grow_with_the_checkpoints(proxy, project):
    counter, costs = (
        graph(FlowMemorySaver(Memory(proxy.url)), {"n": int}, count=lambda state: {"n": state["n"] + 1}),
        [],
    )
    for _ in range(60):
        before = proxy.requests, proxy.answered_bytes
        counter.invoke({"n": 0}, config(), durability="sync")
        costs.append((proxy.requests - before[0], proxy.answered_bytes - before[1]))
    assert costs[-1][0] <= 7 and costs[-1][1] < 1.1 * costs[5][1]


async def test_the_finished_ones_of_many_parallel_tasks_are_not_run_again(memory):
    ran = []

    async def work(number):
        ran.append(number)
        if number == 0 and len(ran) <= 70:
            while len(ran) < 70:
                await asyncio.sleep(0.01)
            interrupt("Wait")
        return {"done": [number]}

    built = StateGraph(TypedDict("State", {"done": Annotated[list, operator.add]}))
    built.add_node("work", work).add_conditional_edges(START, lambda _: [Send("work", number) for number in range(70)])
    await built.compile(checkpointer=FlowMemorySaver(memory)).ainvoke({"done": []}, config())
    result = await built.compile(checkpointer=FlowMemorySaver(memory)).ainvoke(Command(resume=1), config())
    assert result["done"] == list(range(70)) and len(ran) == 71


def test_pruning_keeps_what_the_latest_state_needs(memory):
    def extended(items, updates):
        return [*items, *(item for update in updates for item in update)]

    saver = FlowMemorySaver(memory)
    fields = {"fixed": str, "messages": Annotated[list, DeltaChannel(extended, snapshot_frequency=3)]}
    steps = graph(saver, fields, note=lambda state: {"messages": [len(state["messages"])]})
    steps.invoke({"fixed": "kept"}, config())
    for _ in range(7):
        steps.invoke({}, config())
    assert ThreadBrowser(memory, "langgraph", "t").items() == list(range(8))
    saver.prune(["t"])
    assert steps.get_state(config()).values == {"fixed": "kept", "messages": list(range(8))}
    assert len(list(saver.list(config()))) < 12


def test_a_thread_expires_whole_and_one_that_went_mid_run_is_stored_whole_again(memory):
    saver = FlowMemorySaver(memory, ttl=3600)
    steps = graph(saver, {"fixed": str, "n": int}, a=lambda _: saver.delete_thread("t"), b=lambda _: {"n": 1})
    steps.invoke({"fixed": "kept"}, config(user_id="ada"), durability="sync")
    assert steps.get_state(config()).values == {"fixed": "kept", "n": 1} and memory.threads("langgraph", user_id="ada")
    assert 0 < ThreadBrowser(memory, "langgraph", "t").extent().ms_left <= 3_600_000
    FlowMemorySaver(memory, ttl=0.05).put_writes(config(checkpoint_id="1"), [("n", 2)], "task")
    wait_until(lambda: memory.storage_keys() == [])


def test_no_pickle_is_stored(flow_memory):
    saver = FlowMemorySaver(serde=JsonPlusSerializer(pickle_fallback=True))
    with pytest.raises(InvalidInput, match="no pickle"):
        graph(saver, {"odd": object}, make=lambda _: {"odd": range(3)}).invoke({}, config())
