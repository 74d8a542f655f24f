import pytest
from prefect import flow
from pydantic_ai import Agent, BinaryContent
from pydantic_ai.durable_exec.prefect import PrefectDurability
from pydantic_ai.models.test import TestModel

from flow_memory import Memory, nodes
from flow_memory.adapters.pydantic_ai import MessageHistory


def weather(city: str) -> dict:
    return {"city": city, "degrees": 21.0}


def forecaster(**options):
    return Agent(TestModel(), name="forecaster", system_prompt="Be brief.", tools=[weather], **options)


async def test_messages_come_back_exactly(real_url, project):
    history, agent = MessageHistory("t", Memory(real_url)), forecaster()
    for prompt in [["Look", BinaryContent(b"\x89\xff", media_type="image/png")], *"abcdefghijklmnopqrstuvwxyz"]:
        result = await agent.run(prompt, message_history=await history.load())
        await history.save(result.new_messages())
    loaded = history.load_sync()
    assert len(loaded) == 56 and loaded[1:] == result.all_messages()[1:]
    assert loaded[0].parts[1].content[1].data == b"\x89\xff"
    await history.clear()
    assert await history.load() == []


@pytest.mark.parametrize("limit", [{"max_messages": 4}, {"max_token_estimate": 25}], ids=str)
async def test_a_limit_keeps_the_system_prompt_and_whole_turns(flow_memory, limit):
    history, agent = MessageHistory("t", **limit), forecaster()
    await history.save((await agent.run("first")).new_messages())
    await history.save((await agent.run("second", message_history=await history.load())).new_messages()[:1])
    loaded = await history.load()
    assert [[part.content for part in message.parts] for message in loaded] == [["Be brief."], ["second"]]


async def test_inside_a_retried_prefect_flow_a_turn_is_saved_once(flow_store):
    agent, attempts = forecaster(capabilities=[PrefectDurability()]), []

    @flow(retries=1)
    async def chat(message_id, prompt):
        history = MessageHistory("t", nodes.memory())
        result = await agent.run(prompt, message_history=await history.load())
        await history.save(result.new_messages(), idempotency_key=message_id)
        attempts.append(prompt)
        assert len(attempts) > 1

    await chat(1, "first")
    await chat(2, "second")
    parts = [part for message in await MessageHistory("t").load() for part in message.parts]
    assert attempts == ["first", "first", "second"]
    assert [part.content for part in parts if part.part_kind == "user-prompt"] == ["first", "second"]


async def test_a_raised_limit_gives_no_result_without_its_call(flow_memory):
    for prompt in ("first", "second"):
        messages = (await forecaster().run(prompt)).new_messages()
        await MessageHistory("t", max_messages=7).save(messages)
    system, *rest = await MessageHistory("t", max_messages=20).load()
    assert ([part.content for part in system.parts], rest) == (["Be brief."], messages)
