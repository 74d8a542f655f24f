"""Whose thread a graph's run stores, and what it stores once that user is erased."""

import asyncio
from dataclasses import dataclass
from uuid import uuid4

import pytest

from flow_memory import Memory, NotAllowed
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.threads.browser import ThreadBrowser
from tests.adapters.test_langgraph import agent, config, graph

FIELDS = {"text": str, "n": int}


@dataclass
class Context:
    user_id: str


@pytest.fixture
def memory(real_url, project):
    return Memory(real_url)


@pytest.mark.parametrize("context", [Context, dict])
async def test_the_owner_is_taken_from_the_context(memory, context):
    clerk = agent(FlowMemorySaver(memory), context_schema=Context if context is Context else None)
    await clerk.ainvoke({"messages": ["one"]}, config(), context=context(user_id="ada"))
    for given, user_id in [(config(), "bob"), (config(user_id="ada"), "bob"), (config(user_id="bob"), "ada")]:
        with pytest.raises(NotAllowed):
            clerk.invoke({"messages": ["two"]}, given, context=context(user_id=user_id))
    assert len(clerk.invoke({"messages": ["two"]}, config(), context=context(user_id="ada"))["messages"]) == 8
    assert memory.forget_user("ada").threads == [("langgraph", "t")]


def test_an_empty_user_in_the_context_is_no_user(flow_memory):
    clerk = agent(FlowMemorySaver(), context_schema=Context)
    clerk.invoke({"messages": ["one"]}, config(user_id="ada"), context=Context(user_id=""))
    assert flow_memory.threads("langgraph", user_id="ada") == ["t"]


@pytest.mark.parametrize("user_id", [1.5, {"tenant": "a"}, "x" * 5000], ids=["float", "dict", "too long"])
def test_a_user_in_the_context_that_is_no_id_is_warned_of_once(flow_memory, caplog, user_id):
    steps = graph(FlowMemorySaver(), FIELDS, count=lambda _: {"n": 1})
    assert steps.invoke({}, config(), context=Context(user_id)) == {"n": 1}
    assert ThreadBrowser(flow_memory, "langgraph", "t").extent().owner is None
    steps.invoke({}, config(user_id="ada"), context=Context(user_id))
    assert flow_memory.threads("langgraph", user_id="ada") == ["t"]
    assert caplog.text.count("put a user_id in the config") == 1


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("named", [{}, {"user_id": "ada"}])
def test_a_run_stores_nothing_once_its_user_is_erased(memory, durability, named):
    def erase(state):
        if state["n"]:
            Memory(memory._settings.url).forget_user("ada")

    inner = graph(None, FIELDS, copy=lambda state: state)
    steps, given = graph(FlowMemorySaver(memory), FIELDS, erase=erase, inner=inner), config(thread_id := uuid4())
    steps.invoke({"text": "old", "n": 0}, config(thread_id, user_id="ada"))
    with pytest.raises(NotAllowed, match="erased during this run"):
        steps.invoke({"n": 1}, config(thread_id, **named), durability=durability)
    assert memory.storage_keys() == []
    steps.invoke({"n": 0}, given)
    assert steps.get_state(given).values == {"n": 0}


@pytest.mark.parametrize("way", ["forget_user", "the Manager"])
async def test_a_first_turn_that_was_erased_stays_out_of_the_conversation_that_follows(memory, way):
    reached, go_on = asyncio.Event(), asyncio.Event()

    async def wait(state):
        if state["text"] == "old":
            reached.set()
            await go_on.wait()
        return state

    steps = graph(FlowMemorySaver(memory), FIELDS, wait=wait, inner=graph(None, FIELDS, copy=lambda state: state))
    old = asyncio.create_task(steps.ainvoke({"text": "old"}, config(user_id="ada"), durability="sync"))
    await reached.wait()
    memory.forget_user("ada") if way == "forget_user" else ThreadBrowser(memory, "langgraph", "t").delete(None)
    await steps.ainvoke({"text": "new"}, config(user_id="ada"))
    go_on.set()
    with pytest.raises(NotAllowed, match="erased during this run"):
        await old
    assert '"new"' in (exported := memory.export_user("ada")) and '"old"' not in exported


def test_a_thread_that_goes_in_another_way_during_a_run_keeps_its_owner(memory):
    saver = FlowMemorySaver(memory)
    graph(saver, FIELDS, a=lambda _: None).invoke({"text": "old"}, config(user_id="ada"))
    graph(saver, FIELDS, a=lambda _: saver.delete_thread("t")).invoke({"n": 1}, config(), durability="sync")
    assert memory.threads("langgraph", user_id="ada") == ["t"]


def test_the_savers_record_of_a_run_is_not_streamed(flow_memory):
    steps = graph(FlowMemorySaver(), FIELDS, a=lambda _: {"n": 1})
    chunks = list(steps.stream({"n": 0}, given := config(), stream_mode=["checkpoints", "debug", "tasks"]))
    assert chunks and "flow_memory_runs" not in repr([chunks, given, steps.get_state(given)])
