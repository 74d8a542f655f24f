"""Each provider's messages are stored untouched, paired and counted."""

import math
from datetime import UTC, datetime

import pytest
from openai.types.chat import ChatCompletionMessage, ChatCompletionMessageParam
from pydantic import BaseModel, TypeAdapter

from flow_memory import LimitExceeded
from flow_memory.threads.window import message_info

LONG = "abc" * 1000
EXCHANGES = {
    "bedrock": [
        {"role": "assistant", "content": [{"text": "abc"}, {"toolUse": {"toolUseId": "1", "name": "f", "input": {}}}]},
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": LONG}, {"json": {"a": 1}}]}}],
        },
    ],
    "ollama": [
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": each, "function": {"name": "f", "arguments": {}}} for each in "12"],
        },
        {"role": "tool", "tool_name": "f", "content": LONG},
        {"role": "tool", "tool_name": "f", "content": "abc"},
    ],
    "gemini": [
        {"role": "model", "parts": [{"thoughtSignature": "x" * 9000, "functionCall": {"name": "f", "args": {}}}] * 2},
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "f", "response": {"x": text}}} for text in (LONG, "")],
        },
    ],
    "gemini's python": [
        {
            "role": "model",
            "parts": [{"text": None, "function_call": {"id": "1", "name": "f", "args": {}}, "inline_data": None}],
        },
        {"role": "user", "parts": [{"function_response": {"id": "1", "name": "f", "response": {"x": LONG}}}]},
    ],
    "responses": [
        {
            "type": "reasoning",
            "id": "r",
            "summary": [{"type": "summary_text", "text": "abc"}],
            "encrypted_content": "x" * 9000,
        },
        *({"type": "function_call", "call_id": each, "name": "f", "arguments": "{}"} for each in "12"),
        {"type": "function_call_output", "call_id": "2", "output": LONG},
        {"type": "function_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "abc"}]},
    ],
}


def cost(*messages):
    return sum(message_info(message).tokens(None) for message in messages)


@pytest.mark.parametrize("exchange", EXCHANGES.values(), ids=EXCHANGES)
def test_a_call_and_its_results_are_in_or_out_together(flow_memory, exchange):
    question, answer = ({"role": role, "content": "abc"} for role in ("user", "assistant"))
    messages = [question, *exchange, answer]
    assert flow_memory.thread("t").add(messages).context_window == messages and 1000 < cost(*exchange) < 1020
    for budget, window in [(cost(*exchange, answer), messages[1:]), (cost(*exchange, answer) - 1, [answer])]:
        assert flow_memory.thread("t", max_token_estimate=budget).retrieve().context_window == window
    assert flow_memory.thread("t", len(exchange)).retrieve().context_window == [answer]
    assert flow_memory.thread("cut").add([exchange[-1], answer]).context_window == [answer]
    assert flow_memory.thread("open").add([question, *exchange[:-1]]).context_window == [question]


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        ({"content": None, "reasoning_content": LONG}, 1000),
        ({"content": "", "reasoning_details": [{"type": "reasoning.text", "text": LONG, "signature": LONG}]}, 1000),
        ({"content": [{"reasoningContent": {"reasoningText": {"text": LONG * 2, "signature": LONG}}}]}, 2000),
        ({"content": [{"type": "document", "source": {"type": "text", "data": LONG * 3}}]}, 3000),
        ({"content": [{"type": "search_result", "content": [{"type": "text", "text": LONG * 3}]}]}, 3000),
        ({"content": [{"text": LONG * 2}, {"cachePoint": {"type": "default"}}]}, 2000),
        ({"content": [{"image": {"format": "png", "source": {"bytes": b"x" * 90_000}}}]}, 1000),
        ({"content": [{"type": "file", "text": LONG * 2}, {"name": LONG}, {"values": [1] * 1499}]}, 4007),
        ({"content": "", "images": ["x" * 90_000] * 2}, 2000),
        ({"parts": [{"inlineData": {"data": "x" * 90_000}}, "abc"]}, 1001),
    ],
)
def test_all_text_that_would_be_sent_counts(flow_memory, fields, tokens):
    message = {"role": "assistant", **fields}
    assert flow_memory.thread("t", max_token_estimate=tokens).add(message).context_window == [message]
    assert flow_memory.thread("t", max_token_estimate=tokens - 1).retrieve().over_budget


def test_an_sdks_object_comes_back_as_the_sdk_would_send_it(flow_memory):
    class Own(BaseModel):
        role: str = "user"
        content: str
        name: str | None = None

    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    sent = [{"role": "assistant", "content": "Hi"}, {"role": "assistant", "content": None, "tool_calls": [call]}]
    given = [ChatCompletionMessage.construct(**each) for each in sent]
    stored = (
        flow_memory.thread("t").add([*given, {**sent[1], "tool_calls": given[1].tool_calls}, Own(content="x")]).messages
    )
    assert stored == [*sent, sent[1], {"role": "user", "content": "x"}]
    TypeAdapter(list[ChatCompletionMessageParam]).validate_python(stored)


def test_what_json_lacks_comes_back(memory):
    odd = {"n": 10**5000, "p": -math.inf, "half": "\ud83d", "bytes": b"\xff", "keys": {1: 2}, "$flow-memory": "bytes"}
    message = {"role": "user", "content": "\ud83d", "odd": odd}
    state = memory.thread("t").add(message | {"at": datetime(2026, 1, 1, tzinfo=UTC)})
    assert state.messages == state.context_window == [message | {"at": "2026-01-01T00:00:00+00:00"}]


@pytest.mark.slow
def test_a_message_of_20_mb(connect, real_url, project):
    thread = connect(real_url).thread("t", max_token_estimate=2000)
    photo = {"role": "user", "content": [{"image": {"source": {"bytes": bytes(range(250)) * 80_000}}}]}
    assert thread.add([photo, photo]).context_window == [photo, photo]
    with pytest.raises(LimitExceeded, match="FLOW_MEMORY_MAX_MESSAGE_BYTES"):
        thread.add({"role": "user", "content": [b"x" * 40_000_000]})
