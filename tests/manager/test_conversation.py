from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_to_dict
from pydantic_ai import messages as ai

from flow_memory.manager.conversation import turns

EXCHANGE = [("user", None, "Hi"), ("assistant", "Calls find", "{}"), ("tool", "Result", "found")]


def read(items):
    return [(turn.role, part.label, part.text) for item in items for turn in turns(item) for part in turn.parts]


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
        {"type": "function_call", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "output": "found"},
    ]
    assert read(items) == EXCHANGE


def test_langchain():
    call = {"name": "find", "args": {}, "id": "1"}
    items = [HumanMessage("Hi"), AIMessage("", tool_calls=[call]), ToolMessage("found", tool_call_id="1")]
    assert read(map(message_to_dict, items)) == EXCHANGE


def test_pydantic_ai():
    items = [
        ai.ModelRequest([ai.UserPromptPart("Hi")]),
        ai.ModelResponse([ai.ToolCallPart("find", {})]),
        ai.ModelRequest([ai.ToolReturnPart("find", "found")]),
    ]
    assert read(ai.ModelMessagesTypeAdapter.dump_python(items, mode="json")) == EXCHANGE


WORDS = st.sampled_from(["role", "content", "type", "data", "kind", "parts", "request", "tool_calls", "function"])


@given(st.recursive(st.none() | st.booleans() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)))
def test_any_json_can_be_shown(item):
    assert turns(item) and all(isinstance(text, str) for *_, text in read([item]))
