import pytest
from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.capabilities import AbstractCapability, CompactionResult
from pydantic_ai.messages import CompactionPart
from pydantic_ai.models.function import FunctionModel

from flow_memory.adapters.pydantic_ai import MessageHistory
from flow_memory.threads.browser import ThreadBrowser


class Compactor(AbstractCapability):
    """Compacts at the prompt "compact", and after a tool's call."""

    def __init__(self, keep):
        self.keep = keep

    async def before_model_request(self, ctx, request_context):
        if any(getattr(part, "content", "") in ("compact", "looked") for part in request_context.messages[-1].parts):
            ctx.request_compaction()
        return request_context

    async def compact_history(self, ctx, request):
        part, keep = CompactionPart("Summary"), self.keep + (request.messages[-1].parts[0].content == "looked")
        messages = [ModelRequest([request.messages[0].parts[0], part]), *request.messages[-keep:]]
        return CompactionResult(messages=messages, part=part, handler="test")


def agent(keep=1):
    def respond(messages, _):
        wants_tool = messages[-1].parts[-1].content == "look"
        return ModelResponse([ToolCallPart("look") if wants_tool else TextPart("ok")])

    def look():
        return "looked"

    return Agent(FunctionModel(respond), system_prompt="Be brief.", tools=[look], capabilities=[Compactor(keep)])


def outline(messages):
    return " ".join(getattr(part, "content", "call") for message in messages for part in message.parts)


async def run(history, prompt, keep=1):
    return await agent(keep).run(prompt, message_history=await history.load())


@pytest.mark.parametrize("limit", [{}, {"max_token_estimate": 500}], ids=str)
@pytest.mark.parametrize("keep", [1, 3])
async def test_the_next_run_gets_the_compacted_history_and_the_thread_keeps_all(flow_memory, keep, limit, caplog):
    history, compactions = MessageHistory("t", **limit), 0
    for prompt in ("a", "b", "compact", "c", "look", "d", "compact", "e"):
        await history.save(result := await run(history, prompt, keep))
        assert outline(await history.load()) == outline(result.all_messages())
        compactions += len(result.compactions)
    assert compactions == 3 and caplog.text == ""
    assert ThreadBrowser(flow_memory, "pydantic-ai", "t").extent().length == 18


async def test_a_compaction_hides_no_turn_that_it_did_not_see(flow_memory):
    history = MessageHistory("t")
    await history.save(await run(history, "a"))
    slow = await run(history, "compact")
    await history.save(await run(history, "meanwhile"))
    await history.save(slow)
    assert outline(await history.load()) == "Be brief. a ok meanwhile ok compact ok"


async def test_new_messages_alone_are_warned_of(flow_memory, caplog):
    history = MessageHistory("t")
    for prompt in ("a", "compact"):
        await history.save((await run(history, prompt)).new_messages())
    assert caplog.text.count("Pass the result itself") == 1


@pytest.mark.parametrize("starts_again", [False, True])
async def test_a_compaction_does_not_bring_back_a_conversation_that_was_erased(flow_memory, starts_again):
    history = MessageHistory("t", user_id="ada")
    await history.save(await run(history, "a"))
    slow = await run(history, "compact")
    flow_memory.forget_user("ada")
    if starts_again:
        await history.save(await run(history, "anew"))
    await history.save(slow)
    assert outline(await history.load()).endswith("compact ok") and "Summary" not in flow_memory.export_user("ada")
