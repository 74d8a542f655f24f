import math
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel, ParrotFakeChatModel
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage, message_to_dict
from langchain_core.runnables.history import RunnableWithMessageHistory

from flow_memory import Memory
from flow_memory.adapters.langchain import FlowMemoryChatMessageHistory
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.engine.plans import follow
from tests.adapters.test_langgraph import agent, config

pytestmark = pytest.mark.filterwarnings("ignore:.*(RunnableWithMessageHistory|BaseChatMessageHistory)")


class Model(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sun in {city}"


def take_turn(history, question):
    call = AIMessage("", tool_calls=[{"name": "weather", "args": {"city": "Oslo"}, "id": question}])
    earlier = history.messages
    result = create_agent(Model(responses=[call, AIMessage("Sunny.")]), [weather]).invoke(
        {"messages": [*earlier, HumanMessage(question)]}
    )
    history.add_messages(result["messages"][len(earlier) :])
    return result["messages"]


def test_an_agents_messages_come_back_exactly(real_url, project):
    history = FlowMemoryChatMessageHistory("t", Memory(real_url))
    for turn in range(13):
        messages = take_turn(history, f"Question {turn}")
    assert len(messages) == 52 and history.messages == messages
    history.clear()
    history.add_message(ChatMessage("Hm.", role="critic"))
    assert history.messages == [ChatMessage("Hm.", role="critic")]


async def test_it_serves_a_runnable_with_message_history(flow_memory):
    chain = RunnableWithMessageHistory(
        ParrotFakeChatModel(), lambda session_id: FlowMemoryChatMessageHistory(session_id)
    )
    chain.invoke("one", {"configurable": {"session_id": "a"}})
    await chain.ainvoke("two", {"configurable": {"session_id": "a"}})
    history = FlowMemoryChatMessageHistory("a")
    assert [message.content for message in await history.aget_messages()] == ["one", "one", "two", "two"]
    await history.aclear()
    assert flow_memory.threads("langchain") == []


@pytest.mark.parametrize("limit", [{"max_messages": 7}, {"max_token_estimate": 25}], ids=str)
def test_a_limit_keeps_the_system_message_and_whole_turns(flow_memory, limit):
    history = FlowMemoryChatMessageHistory("t", **limit)
    history.add_message(SystemMessage("Be brief."))
    for turn in range(3):
        take_turn(history, f"Question {turn}")
    assert [message.type for message in history.messages] == ["system", "human", "ai", "tool", "ai"]
    assert history.messages[1].content == "Question 2"


def test_a_raised_limit_gives_no_result_without_its_call(flow_memory):
    for turn in range(2):
        messages = take_turn(FlowMemoryChatMessageHistory("t", max_messages=6), f"Question {turn}")
    assert FlowMemoryChatMessageHistory("t", max_messages=20).messages == messages[-4:]


def test_a_history_within_its_limit_is_whole_though_it_starts_with_no_question(flow_memory):
    messages = take_turn(FlowMemoryChatMessageHistory("other"), "Question")[1:]
    history = FlowMemoryChatMessageHistory("t", max_messages=20)
    history.add_messages(messages)
    assert history.messages == messages


def test_what_json_lacks_comes_back_exactly(real_url, project, caplog):
    artifact = {"at": datetime(2026, 1, 1, tzinfo=UTC), "pair": (1, Decimal("1.50")), 7: {"a"}}
    messages = [
        HumanMessage([{"type": "image", "base64": "x" * 1_100_000}, {"type": "media", "data": b"\xff"}]),
        AIMessage("", tool_calls=[{"name": "f", "args": {"n": 10**20}, "id": "1"}], response_metadata={"p": -math.inf}),
        ToolMessage("Done", tool_call_id="1", artifact=artifact),
    ]
    history = FlowMemoryChatMessageHistory("t", Memory(real_url), max_token_estimate=2100)
    history.add_messages(messages)
    assert history.messages == messages and caplog.text == ""
    history.add_message(AIMessage("Kept", response_metadata={"odd": range(3)}))
    assert (
        history.messages[-1].response_metadata == {"odd": "range(0, 3)"} and "a range cannot be stored" in caplog.text
    )


@pytest.mark.parametrize("limit", [0, 6])
def test_saving_all_the_messages_each_turn_adds_only_the_new_ones(real_url, project, limit):
    history, clerk, counts = FlowMemoryChatMessageHistory("t", Memory(real_url), max_messages=limit), agent(None), []
    history.add_message(SystemMessage("Be brief."))
    for turn in range(4):
        history.add_user_message("The same question")  # which has no id until the agent gives it one
        result = clerk.invoke({"messages": history.messages})
        for _ in range(2):
            history.add_messages(result["messages"])
        counts.append(len(history.messages))
        if turn == 1:
            assert history.summarize(lambda messages: messages[-1].content, keep_last=1)
    assert counts == ([5, 5, 6, 6] if limit else [5, 9, 10, 14])
    assert [each.type for each in history.messages[:3]] == ["system", "human", "human"]


def test_the_ids_of_an_earlier_releases_thread_are_known_and_a_changed_message_is_warned_of(flow_memory, caplog):
    history, first = FlowMemoryChatMessageHistory("t"), HumanMessage("one", id="1")
    follow(flow_memory._backend, history._log.push(history._log.encode([message_to_dict(first)])))
    history.add_messages([first, HumanMessage("two", id="2")])
    assert caplog.text == ""
    history.add_message(HumanMessage("edited", id="2"))
    assert [each.content for each in history.messages] == ["one", "two"] and "other content" in caplog.text
    history.clear()
    history.add_message(first)
    assert history.messages == [first]


def test_a_plain_threads_budget_holds_on_an_adapters_thread(flow_memory):
    take_turn(FlowMemoryChatMessageHistory("t"), "Question")
    windows = [flow_memory.thread("t", None, budget, "langchain").retrieve().context_window for budget in (1, 2, 100)]
    assert list(map(len, windows)) == [0, 1, 4]


def test_facts_that_are_sent_with_each_request_are_current_and_not_stored(flow_memory):
    facts, sent = flow_memory.facts("ada"), []

    @wrap_model_call
    def with_facts(request, call):
        sent.append(facts.prompt_block())
        return call(request.override(system_message=SystemMessage(sent[-1])))

    clerk, item = agent(FlowMemorySaver(), middleware=[with_facts]), facts.add_memory("Has a cat")
    clerk.invoke({"messages": ["one"]}, config(user_id="ada"))
    facts.delete_memory(item.item_id)
    facts.add_memory("Has a dog")
    clerk.invoke({"messages": ["two"]}, config(user_id="ada"))
    assert "cat" in sent[0] and "dog" in sent[-1] and "Has a cat" not in sent[-1] + flow_memory.export_user("ada")


def test_a_reused_message_is_warned_of_and_a_cached_answer_comes_back(flow_memory, caplog):
    history, question, answer = FlowMemoryChatMessageHistory("t"), HumanMessage("Go on", id="1"), AIMessage("a", id="2")
    answer.usage_metadata = {"total_cost": 0}
    history.add_messages([question, answer])
    history.add_messages([question, answer, HumanMessage("new", id="3")])
    assert history.messages[:2] == [question, answer] and caplog.text == ""
    history.add_messages([question, AIMessage("b", id="4")])
    assert "give it a new id" in caplog.text
