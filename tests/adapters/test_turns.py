import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from agents import Agent, RunConfig, Runner, function_tool
from agents.extensions.memory import EncryptedSession
from agents.testing.model import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai.models.test import TestModel

from flow_memory import InvalidInput, Memory
from flow_memory.adapters.langchain import FlowMemoryChatMessageHistory
from flow_memory.adapters.langgraph import FlowMemorySaver, turn_input
from flow_memory.adapters.openai_agents import FlowMemorySession
from flow_memory.adapters.pydantic_ai import MessageHistory


@pytest.fixture
def session(real_url, project):
    memory = Memory(real_url)
    return lambda key=None, **options: FlowMemorySession("s", memory, idempotency_key=key, **options)


async def turn(session, answer, question="Yes"):
    seen = await said(session)
    await session.add_items([{"role": "user", "content": question}])
    await session.add_items([{"role": "assistant", "content": answer}])
    return seen


async def said(session):
    return " ".join(item["content"] for item in await session.get_items())


@pytest.mark.parametrize("limit", [{}, {"max_messages": 6}, {"max_token_estimate": 99}], ids=str)
async def test_a_repeat_replaces_its_own_turn_among_others_like_it(session, limit, caplog):
    for key in "abcd":
        await turn(session(key, **limit), key)
    start = "" if "max_messages" in limit else "Yes a "
    assert await turn(session("c", **limit), "C") == start + "Yes b Yes d"
    await turn(session(**limit), "e")
    assert caplog.text == ""
    await turn(session("d", **limit), "D", "Other words")
    assert (await said(session())).endswith("Yes C Yes e Other words D") and "d" not in (await said(session())).split()


async def test_a_turn_is_found_after_a_summary_and_one_inside_it_is_warned_of(session, caplog):
    for key in "abc":
        await turn(session(key), key)
    await session().summarize(lambda _: "Said", keep_last=4)
    await turn(session("b"), "B")
    assert (await said(session())).endswith("Said Yes c Yes B") and caplog.text == ""
    await turn(session("a"), "A")
    assert (await said(session())).endswith("Said Yes c Yes B Yes A") and "cannot be replaced" in caplog.text


async def test_turns_that_are_saved_and_repeated_at_once_each_stay_once(session):
    for attempt in "12":
        await asyncio.gather(*(turn(session(key), key + attempt, key) for key in "abcd"))
    assert sorted((await said(session())).split()) == ["a", "a2", "b", "b2", "c", "c2", "d", "d2"]


async def test_one_object_can_repeat_its_turn_or_go_on(session):
    same = session("a")
    for answer, question in [("1", "Yes"), ("2", "Yes"), ("3", "More")]:
        await turn(same, answer, question)
    assert await said(same) == "Yes 2 More 3"


async def test_a_repeat_does_not_remove_a_history_that_was_compacted(session, caplog):
    await turn(first := session("a"), "a")
    await first.clear_session()
    await first.add_items([{"role": "user", "content": "Everything"}])
    await turn(session("a"), "A")
    assert await said(session()) == "Everything Yes A" and "cannot be replaced" in caplog.text


@pytest.mark.parametrize("encrypted", [False, True])
async def test_a_run_that_resumes_under_the_same_key_keeps_its_question(flow_memory, encrypted):
    def session(key="a"):
        plain = FlowMemorySession("s", idempotency_key=key)
        return EncryptedSession("s", plain, "key") if encrypted else plain

    call, config = [function_call("refund", {}, call_id="1")], RunConfig(tracing_disabled=True)
    tool = function_tool(lambda: "Refunded", name_override="refund", needs_approval=True)
    agent = Agent(name="helper", model=ScriptedModel([call, call, [assistant_message("Done")]]), tools=[tool])
    for _ in range(2):
        result = await Runner.run(agent, "Refund", session=session(), run_config=config)
    (state := result.to_state()).approve(result.interruptions[0])
    await Runner.run(agent, state, session=session(), run_config=config)
    kinds = [item.get("role", item.get("type")) for item in await session(None).get_items()]
    assert kinds == ["user", "function_call", "function_call_output", "assistant"]


async def test_the_system_prompt_outlives_the_first_turns_copy(flow_memory):
    agent = PydanticAgent(TestModel(custom_output_text="Hi"), system_prompt="Be brief.")
    for key in "aaba":
        history = MessageHistory("t", idempotency_key=key)
        await history.save(await agent.run(key, message_history=await history.load()))
    assert [part.content for each in await history.load() for part in each.parts] == ["Be brief.", "b", "Hi", "a", "Hi"]


def test_langchains_history_points_to_ids(flow_memory):
    with pytest.raises(InvalidInput, match="Give each message an id"):
        FlowMemoryChatMessageHistory("t", idempotency_key="a")


def test_a_graph_knows_a_message_that_a_summary_replaced(flow_memory, caplog):
    def summarise(state):
        return {"messages": [RemoveMessage(state["messages"][0].id), AIMessage("Summary")]}

    graph = StateGraph(MessagesState).add_node(summarise).add_edge(START, "summarise").compile(FlowMemorySaver())
    config = {"configurable": {"thread_id": "t", "message_id": 7}}
    graph.invoke(turn_input(graph.get_state(config), "Hi", 7), config)
    assert turn_input(graph.get_state(config), "Hi", 7) is None
    assert caplog.text.count("Message '7' is not sent") == 1
    with pytest.raises(InvalidInput, match="message_id"):
        turn_input(graph.get_state(config), "Hi", None)


def test_a_new_message_keeps_the_result_of_a_call_beside_one_that_failed(flow_memory):
    def ask(state):
        calls = [{"name": "f", "args": {}, "id": name} for name in "ab"]
        return {"messages": [AIMessage("", tool_calls=calls)] if len(state["messages"]) == 1 else []}

    built = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
    built.add_node("a", lambda _: {"messages": [ToolMessage("Paid", tool_call_id="a")]}).add_edge("ask", "a")
    built.add_node("b", lambda _: interrupt("Sure?")).add_edge("ask", "b")
    graph, config = built.compile(FlowMemorySaver()), {"configurable": {"thread_id": "t"}}
    graph.invoke(turn_input(graph.get_state(config), "Pay", 1), config)
    result = graph.invoke(turn_input(graph.get_state(config), "Stop", 2), config, interrupt_before=["ask"])
    assert [each.text[:9] for each in result["messages"]] == ["Pay", "", "Paid", "This call", "Stop"]


@pytest.mark.parametrize("before", ["update", "first update", "resume"])
def test_a_message_is_sent_after_another_call_had_its_config(flow_memory, before):
    built = StateGraph(MessagesState).add_node("ask", lambda _: interrupt("Sure?") and {}).add_edge(START, "ask")
    graph, config = built.compile(FlowMemorySaver()), {"configurable": {"thread_id": "t", "message_id": 2}}
    if before != "first update":
        graph.invoke({"messages": ["Pay"]}, {"configurable": {"thread_id": "t", "message_id": 1}})
    if before == "resume":
        graph.invoke(Command(resume="No"), config)
    else:
        graph.update_state(config, {"messages": [AIMessage("A note")]}, as_node="ask")
    assert graph.invoke(turn_input(graph.get_state(config), "Stop", 2), config)["messages"][-1].text == "Stop"


def test_a_list_that_only_appends_gets_no_result_twice_and_may_hold_dicts(flow_memory):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    built = StateGraph(State).add_node("answer", lambda _: {}).add_edge(START, "answer")
    graph, config = built.compile(FlowMemorySaver()), {"configurable": {"thread_id": "t"}}
    call = AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": "a"}])
    failed = [{"role": "user", "content": "Pay"}, call, ToolMessage("Paid", tool_call_id="a")]
    graph.invoke({"messages": failed}, config, interrupt_before=["answer"])
    assert [each.text for each in turn_input(graph.get_state(config), "Well?", 2)["messages"]] == ["Well?"]


@pytest.mark.parametrize(
    ("attempts", "warnings"),
    [
        ([["a"], ["a"]], 0),
        ([["a", "a"]], 0),
        ([["a", "b"], ["a", "b"]], 0),
        ([["a"], ["b"]], 1),
        ([["a", "b", "a"]], 1),
    ],
    ids=str,
)
async def test_one_key_for_several_messages_is_warned_of(flow_memory, caplog, attempts, warnings):
    for questions in attempts:
        session = FlowMemorySession("t", idempotency_key="k")
        for question in questions:
            await session.add_items([{"role": "user", "content": question}])
            await session.add_items([{"role": "assistant", "content": "ok"}])
    assert caplog.text.count("give each message its own key") == warnings


async def test_saving_all_messages_again_is_warned_of_but_importing_them_is_not(flow_memory, caplog):
    agent, history, messages = PydanticAgent("test"), MessageHistory("t"), []
    for question in "abc":
        messages = (await agent.run(question, message_history=messages)).all_messages()
    await history.save(messages[:4])
    assert not caplog.text
    await history.save(messages)
    assert caplog.text.count("not its all_messages()") == 1
