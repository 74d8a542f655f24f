import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_to_dict
from pydantic_ai import messages as ai

from flow_memory.threads.transcript import turns
from tests.threads.test_shapes import EXCHANGES
from tests.threads.test_window import anthropic

EXCHANGE = [("user", "Hi", None), ("assistant", "{}", "found")]


def read(items):
    return [(turn.role, line.text, line.result) for turn in turns(list(items)) for line in turn.lines]


def test_chat_completions():
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    items = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "found"},
    ]
    assert read(items) == EXCHANGE


def test_openai_agents():
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "function_call", "call_id": "1", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "found"},
    ]
    assert read(items) == EXCHANGE


def test_langchain():
    call = {"name": "find", "args": {}, "id": "1"}
    items = [
        HumanMessage("Hi"),
        AIMessage([{"type": "tool_use", "id": "1", "name": "find", "input": {}}], tool_calls=[call]),
        ToolMessage("found", tool_call_id="1"),
    ]
    assert read(map(message_to_dict, items)) == EXCHANGE


def test_pydantic_ai():
    items = [
        ai.ModelRequest([ai.UserPromptPart("Hi")]),
        ai.ModelResponse([ai.ToolCallPart("find", {}, "1")]),
        ai.ModelRequest([ai.ToolReturnPart("find", "found", "1")]),
    ]
    assert read(ai.ModelMessagesTypeAdapter.dump_python(items, mode="json")) == EXCHANGE


@pytest.mark.parametrize("exchange", [anthropic("a", "b"), *EXCHANGES.values()])
def test_each_call_has_its_result_and_none_is_the_users(exchange):
    calls = [line for turn in turns(exchange) for line in turn.lines if line.kind in ("call", "result")]
    assert calls and all(line.kind == "call" and line.result for line in calls)
    assert {turn.role for turn in turns(exchange)} == {"assistant"}


def test_a_failure_is_marked_and_a_result_whose_call_is_gone_is_the_tools():
    call, answer = anthropic("a", "b")
    answer["content"] = [answer["content"][1] | {"is_error": True}, answer["content"][0]]
    assert [line.failed for line in turns([call, answer])[0].lines] == [False, True]
    assert [turn.role for turn in turns([answer])] == ["tool"]


WORDS = st.sampled_from(["role", "content", "type", "data", "kind", "parts", "request", "tool_calls", "function"])


@given(st.recursive(st.none() | st.booleans() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)))
def test_any_json_can_be_shown(item):
    assert turns([item]) and all(isinstance(text, str) for _, text, _ in read([item]))
