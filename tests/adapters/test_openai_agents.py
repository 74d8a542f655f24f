import pytest
from agents import Agent, RunConfig, Runner, Session, SessionSettings, SQLiteSession, function_tool
from agents.testing.model import ScriptedModel, assistant_message, function_call

from flow_memory import Memory
from flow_memory.adapters.openai_agents import FlowMemorySession


@function_tool
def weather(city: str) -> str:
    return f"Sun in {city}"


async def converse(session, turns=2):
    steps = []
    for turn in range(turns):
        steps += [[function_call("weather", {"city": "Oslo"}, call_id=f"call-{turn}")]]
        steps += [[assistant_message("Sunny.", item_id=f"answer-{turn}")]]
    model = ScriptedModel(steps)
    for turn in range(turns):
        agent = Agent(name="forecaster", model=model, tools=[weather])
        await Runner.run(agent, f"Question {turn}", session=session, run_config=RunConfig(tracing_disabled=True))
    return [call.input for call in model.calls]


@pytest.fixture
def memory(real_url, project):
    return Memory(real_url)


async def test_it_does_what_the_sdks_own_session_does(memory):
    ours, theirs = FlowMemorySession("s", memory), SQLiteSession("s")
    assert isinstance(ours, Session)
    assert await converse(ours, 15) == await converse(theirs, 15)
    assert len(await FlowMemorySession("s", memory).get_items()) == 60
    for name, *args in [
        *(("get_items",), ("get_items", 3), ("get_items", 0), ("pop_item",), ("add_items", []), ("get_items", 100)),
        *(("clear_session",), ("pop_item",), ("get_items",)),
    ]:
        assert await getattr(ours, name)(*args) == await getattr(theirs, name)(*args)
    theirs.close()


async def test_the_sessions_settings_limit_what_is_read(memory):
    session = FlowMemorySession("s", memory, session_settings=SessionSettings(limit=1))
    await session.add_items([{"type": "reasoning", "id": str(number), "summary": []} for number in range(3)])
    assert [len(await session.get_items(limit)) for limit in (None, 2)] == [1, 2]


@pytest.mark.parametrize("limit", [{"max_messages": 7}, {"max_token_estimate": 25}], ids=str)
async def test_a_limit_keeps_the_system_message_and_whole_turns(memory, limit):
    session = FlowMemorySession("s", memory, **limit)
    await session.add_items([{"role": "system", "content": "Be brief."}])
    await converse(session, 3)
    items = await session.get_items()
    assert [item.get("role", item.get("type")) for item in items] == [
        *("system", "user", "function_call", "function_call_output", "assistant")
    ]
    assert items[1]["content"] == "Question 2"


async def test_a_trimmed_session_gives_no_result_without_its_call_after_a_pop(memory):
    session = FlowMemorySession("s", memory, max_messages=6)
    await converse(session, 2)
    await session.pop_item()
    assert [item.get("role", item.get("type")) for item in await session.get_items()] == [
        *("user", "function_call", "function_call_output")
    ]
