import asyncio
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from agents import Agent, RunConfig, Runner, Session, SessionSettings, SQLiteSession, function_tool
from agents.extensions.memory import EncryptedSession
from agents.memory import OpenAIResponsesCompactionSession
from agents.testing.model import ScriptedModel, assistant_message, function_call

from flow_memory import InvalidInput, Memory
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


async def test_an_encrypted_session_gets_the_newest_items(memory):
    inputs = await converse(EncryptedSession("s", FlowMemorySession("s", memory, max_messages=8), "key"), 5)
    assert [item["content"] for item in inputs[-2] if item.get("role") == "user"] == [
        f"Question {n}" for n in (2, 3, 4)
    ]
    inputs = await converse(EncryptedSession("t", FlowMemorySession("t", memory, max_messages=6), "key"), 5)
    assert [item.get("role", item.get("type")) for item in inputs[-2]][:2] == ["assistant", "user"]


async def test_compaction_reads_all_that_it_replaces(memory):
    compacted = []

    async def compact(**request):
        compacted.extend(request["input"])
        return SimpleNamespace(output=[{"role": "user", "content": "Summary"}], usage=None)

    session = FlowMemorySession("s", memory, max_token_estimate=30)
    await converse(session, 5)
    assert [len(await session.get_items(limit)) for limit in (None, 3, 1000)] == [8, 3, 20]
    client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    await OpenAIResponsesCompactionSession("s", session, client=client, compaction_mode="input").run_compaction(
        {"force": True}
    )
    assert len(compacted) == 20 and len(await session.get_items(1000)) == 1


async def test_a_cancelled_add_is_settled_first(tmp_path):
    session = FlowMemorySession("s", Memory(f"sqlite:///{tmp_path}/memory.db"))
    await session.get_items()
    with closing(sqlite3.connect(tmp_path / "memory.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.add_items([{"role": "user", "content": "late"}]), 0.1)
    await session.add_items([{"role": "user", "content": "next"}])
    assert [item["content"] for item in await session.get_items()] == ["next"]


async def test_the_turn_in_progress_is_never_deleted_and_what_does_not_fit_is_warned_of(memory, caplog):
    session, turn = FlowMemorySession("s", memory, max_messages=3), [{"role": "user", "content": "Question"}]
    await session.add_items([{"role": "user", "content": "Earlier"}, *turn])
    for number in range(40):
        for item in ({"type": "function_call", "arguments": "{}"}, {"type": "function_call_output", "output": "abc"}):
            turn.append(item | {"call_id": f"call-{number}"})
            await session.add_items(turn[-1:])
    assert await session.get_items() == await session.get_items(1000) == turn and caplog.text == ""
    assert await FlowMemorySession("s", memory, max_token_estimate=7).get_items() == turn[:1] + turn[-4:]
    assert "does not fit max_token_estimate=7" in caplog.text


async def test_with_a_limit_the_cost_follows_the_window(proxy, project):
    session = FlowMemorySession("s", Memory(proxy.url), max_token_estimate=20)
    await session.add_items([{"role": "user", "content": str(number)} for number in range(5000)])
    before = proxy.answered_bytes
    await session.add_items([{"role": "user", "content": "last"}])
    assert len(await session.get_items()) == 10 and proxy.answered_bytes - before < 5000


async def test_a_summary_and_facts_in_the_instructions(memory):
    session, facts = FlowMemorySession("s", memory, max_messages=20, user_id="ada"), memory.facts("ada")
    await converse(session, 3)
    assert await session.summarize(lambda items: f"{len(items)} items", keep_last=3)
    model = ScriptedModel([[assistant_message("Hi", item_id=name)] for name in "ab"])
    agent = Agent(name="helper", model=model, instructions=lambda context, agent: facts.prompt_block())
    for text in ("Has a cat", "Has a dog"):
        item = facts.add_memory(text)
        await Runner.run(agent, "Hello", session=session, run_config=RunConfig(tracing_disabled=True))
        facts.delete_memory(item.item_id)
    assert model.calls[1].system_instructions.endswith("user:\n- Has a dog") and "Has a" not in memory.export_user(
        "ada"
    )
    assert [item["content"][-10:] for item in model.calls[1].input[:2]] == ["n:\n8 items", "Question 2"]


@pytest.mark.parametrize("given", ["Hi", {"role": "user", "content": "Hi"}])
async def test_a_text_or_one_item_is_not_taken_apart(flow_memory, given):
    with pytest.raises(InvalidInput, match="Pass a list"):
        await FlowMemorySession("s").add_items(given)


def test_a_url_in_place_of_a_memory_is_refused():
    with pytest.raises(InvalidInput, match=r"Memory\(url\)"):
        FlowMemorySession("s", "sqlite:///memory.db")


async def test_items_from_a_generator_are_saved(flow_memory):
    session, items = FlowMemorySession("s"), [{"role": "user", "content": text} for text in "ab"]
    await session.add_items(item for item in items)
    assert await session.get_items() == items
