import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel, ParrotFakeChatModel
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage
from langchain_core.runnables.history import RunnableWithMessageHistory

from flow_memory import Memory
from flow_memory.adapters.langchain import FlowMemoryChatMessageHistory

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
