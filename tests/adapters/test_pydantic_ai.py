import math
from datetime import UTC, datetime
from ipaddress import IPv4Address

import pytest
from prefect import flow
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.durable_exec.prefect import PrefectDurability
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel

from flow_memory import InvalidInput, Memory, nodes
from flow_memory.adapters.pydantic_ai import MessageHistory
from flow_memory.threads.browser import ThreadBrowser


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


@pytest.mark.slow
@pytest.mark.parametrize("names_the_turn", [False, True])
async def test_inside_a_retried_prefect_flow_a_turn_is_saved_once(flow_store, names_the_turn):
    agent, attempts = forecaster(capabilities=[PrefectDurability()]), []

    @flow(retries=1)
    async def chat(message_id, prompt):
        history = MessageHistory("t", nodes.memory(), idempotency_key=message_id if names_the_turn else None)
        result = await agent.run(prompt, message_history=await history.load())
        await history.save(result.new_messages(), idempotency_key=None if names_the_turn else message_id)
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


async def test_what_a_tool_gave_comes_back_exactly(flow_memory):
    odd = {"at": datetime(2026, 1, 1, tzinfo=UTC), "bytes": b"\xff", "n": 10**20, "p": -math.inf}
    photo = BinaryContent(b"\xff" * 800_000, media_type="image/png")
    messages = [
        ModelRequest([UserPromptPart(["Look", photo])]),
        ModelResponse([ToolCallPart("f", {"n": 10**20}, "1")], provider_details={"logprob": -math.inf}),
        ModelRequest([ToolReturnPart("f", odd, "1", metadata=odd)]),
    ]
    history = MessageHistory("t", max_token_estimate=1200)
    await history.save(messages)
    loaded = await history.load()
    assert loaded[1:] == messages[1:] and loaded[0].parts[0].content[1].data == photo.data


async def test_instructions_send_current_facts_and_leave_none_in_the_thread(flow_memory, caplog):
    facts, history, sent = flow_memory.facts("ada"), MessageHistory("t", user_id="ada"), []
    model = FunctionModel(lambda _, info: sent.append(info.instructions) or ModelResponse([TextPart("Hi")]))
    agent = Agent(model, instructions=lambda: facts.prompt_block())
    for text in ("Has a cat", "Has a dog"):
        item = facts.add_memory(text)
        await history.save((await agent.run("Hello", message_history=await history.load())).new_messages())
        facts.delete_memory(item.item_id)
    assert (
        sent[1].endswith("user:\n- Has a dog") and "Has a" not in flow_memory.export_user("ada") and caplog.text == ""
    )


@pytest.mark.parametrize("known", [[], ["Has a cat"]])
async def test_facts_in_a_system_prompt_are_warned_of(flow_memory, caplog, known):
    facts, history = flow_memory.facts("ada"), MessageHistory("t")
    list(map(facts.add_memory, known))
    await history.save((await Agent(TestModel(), system_prompt=facts.prompt_block()).run("Hi")).new_messages())
    await history.load()
    assert caplog.text.count("deleted facts are still sent") == 2


async def test_a_summary_takes_in_the_first_question_and_keeps_the_system_prompt(flow_memory):
    history, agent = MessageHistory("t"), forecaster()
    for prompt in ("first", "second", "third"):
        result = await agent.run(prompt, message_history=await history.load())
        await history.save(result.new_messages())
        await history.summarize(lambda messages: "+".join(part.content for part in messages[0].parts), keep_last=1)
    assert [message.parts[0].content[-9:] for message in (await history.load())[:3]] == [
        "Be brief.",
        "on:\nfirst",
        "third",
    ]


async def test_a_first_turn_that_is_over_the_limit_keeps_its_question(flow_memory):
    history = MessageHistory("t", max_messages=2)
    await history.save((await forecaster().run("first")).new_messages())
    kinds = [part.part_kind for message in await history.load() for part in message.parts]
    assert kinds == ["system-prompt", "user-prompt", "tool-call", "tool-return", "text"]


async def test_a_tools_own_object_is_stored_as_pydantic_writes_it(flow_memory):
    class Found(BaseModel):
        text: str
        address: IPv4Address

    history = MessageHistory("t")
    await history.save([ModelRequest([ToolReturnPart("f", Found(text="é" * 20_000, address="127.0.0.1"), "1")])])
    assert (await history.load())[0].parts[0].content == {"text": "é" * 20_000, "address": "127.0.0.1"}
    with pytest.raises(InvalidInput, match="new_messages"):
        await history.save([{"role": "user", "content": "x"}])


async def test_a_raised_ttl_is_stored(flow_memory):
    messages = [ModelRequest([UserPromptPart("Hi")])]
    for ttl, key in [(60, "first"), (3600, None), (None, "last")]:
        await MessageHistory("t", ttl=ttl).save(messages, idempotency_key=key)
    assert ThreadBrowser(flow_memory, "pydantic-ai", "t").extent().ms_left > 3_000_000


@pytest.mark.parametrize("kind", ["instructions", "system_prompt"])
async def test_facts_that_are_appended_on_change_are_neither_kept_nor_sent_again(flow_memory, kind, caplog):
    facts, history, sent = flow_memory.facts("ada"), MessageHistory("t", user_id="ada"), []

    def respond(messages, info):
        sent.append(f"{ModelMessagesTypeAdapter.dump_json(messages)} {info.instructions}")
        return ModelResponse([TextPart("Hi")])

    agent = Agent(FunctionModel(respond))
    options = {"name": "facts"} if kind == "instructions" else {"dynamic": True}
    getattr(agent, kind)(on_change="append", **options)(lambda: facts.prompt_block())
    for pet in ("cat", None, "dog", "hen"):
        item = pet and facts.add_memory(f"Has a {pet}")
        await history.save(await agent.run("Hello", message_history=await history.load()))
        assert {each for each in ("cat", "dog", "hen") if f"Has a {each}" in sent[-1]} == {pet} - {None}
        if item:
            facts.delete_memory(item.item_id)
    assert "Has a" not in flow_memory.export_user("ada") and caplog.text == ""


async def test_facts_that_an_older_release_stored_are_not_sent_again(flow_memory, monkeypatch):
    facts, history, agent = flow_memory.facts("ada"), MessageHistory("t"), Agent(TestModel())
    agent.instructions(name="facts", on_change="append")(lambda: facts.prompt_block())
    with monkeypatch.context() as older:
        older.setattr(MessageHistory, "_without_facts", lambda _, item: item)
        for text in ("Has a cat", "Has a dog"):
            facts.add_memory(text)
            await history.save(await agent.run("Hello", message_history=await history.load()))
        assert "Has a dog" in str(ModelMessagesTypeAdapter.dump_json(await history.load()))
    assert "Has a" not in str(ModelMessagesTypeAdapter.dump_json(await history.load()))


def test_messages_from_a_generator_are_saved(flow_memory):
    history, messages = MessageHistory("t"), [ModelRequest([UserPromptPart("Hi")]), ModelResponse([TextPart("Hello")])]
    history.save_sync(message for message in messages)
    with pytest.raises(InvalidInput, match="new_messages"):
        history.save_sync(None)
    assert history.load_sync() == messages
