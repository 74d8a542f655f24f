import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flow_memory.threads.window import Budget, context_window, message_info


def text(role, tokens=1):
    return {"role": role, "content": "abc" * tokens}


def openai(*ids):
    calls = [{"id": each, "type": "function", "function": {"name": "f", "arguments": "{ }"}} for each in ids]
    results = [{"role": "tool", "tool_call_id": each, "content": "abc"} for each in ids]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def anthropic(*ids):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": each, "name": "f", "input": {}} for each in ids]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": each, "content": "abc"} for each in ids]},
    ]


def window(messages, tokens=0, max_messages=None, start_on_user=False, count_tokens=None):
    lead = [first for first in messages[:1] if first.get("role") == "system"]
    most = max_messages - len(lead) if max_messages else None
    return context_window(lead, messages[len(lead) :], Budget(tokens, count_tokens), most, start_on_user)[:2]


def cost(messages):
    return sum(message_info(message).tokens(None) for message in messages)


def test_the_estimate_is_a_third_of_the_characters_rounded_up():
    assert [cost([{"role": "user", "content": "é" * length}]) for length in (0, 1, 3, 4)] == [0, 1, 1, 2]
    assert cost(openai("a", "b")[:1]) == 2
    assert cost([{"role": "assistant", "content": [{"type": "tool_use", "id": "a", "input": {"q": "abcdefg"}}]}]) == 5
    assert (
        cost([{"role": "user", "content": [{"type": "text", "text": "abc"}, {"type": "image", "source": {}}]}]) == 1001
    )


@pytest.mark.parametrize("count_tokens", [str.split, lambda text: len(text.split())])
def test_a_tokenizer_replaces_the_estimate(count_tokens):
    messages = [{"role": "user", "content": "one two"}, {"role": "user", "content": "extraordinarily lengthy"}]
    assert window(messages, 3, count_tokens=count_tokens) == (messages[1:], False)


@pytest.mark.parametrize("exchange", [shape(*ids) for shape in (openai, anthropic) for ids in ("a", "ab", ("", ""))])
def test_a_call_and_its_results_are_in_or_out_together(exchange):
    messages = [text("user"), *exchange, text("assistant")]
    whole = messages[1:]
    assert window(messages, cost(whole))[0] == window(messages, max_messages=len(whole))[0] == whole
    assert window(messages, cost(whole) - 1)[0] == window(messages, max_messages=len(whole) - 1)[0] == whole[-1:]
    assert window(messages[2:])[0] == whole[-1:]
    assert window(messages[:-2])[0] == messages[:1]
    assert window(whole, start_on_user=True) == ([], False)


def test_a_call_that_is_given_in_both_shapes_is_one_call():
    call, result = openai("a")
    messages = [{**call, "content": anthropic("a")[0]["content"]}, result]
    assert window(messages, 2) == (messages, False)


def test_the_system_message_stays_first_and_counts():
    messages = [text("system", 2), text("user"), text("assistant"), text("user"), text("assistant")]
    assert window(messages, 5)[0] == window(messages, max_messages=4)[0] == [messages[0], *messages[2:]]
    assert window(messages, 5, start_on_user=True)[0] == [messages[0], *messages[3:]]


def test_a_newest_message_that_does_not_fit_is_left_out_and_reported():
    messages = [text("system"), text("user"), text("assistant", 10)]
    assert window(messages, 10) == (messages[:1], True)
    assert window([text("system", 11), text("user")], 10) == ([], True)


PIECES = [[text("user", 2)], [text("assistant")], [text("system")], openai("a"), openai("a", "b"), anthropic("c", "d")]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(PIECES + [[message] for piece in PIECES[3:] for message in piece]), max_size=8),
    st.integers(0, 15),
    st.integers(0, 8),
    st.booleans(),
)
def test_any_window_is_within_its_limits_and_acceptable(pieces, tokens, max_messages, start_on_user):
    chosen, _ = window([message for piece in pieces for message in piece], tokens, max_messages, start_on_user)
    assert cost(chosen) <= (tokens or 1000) and len(chosen) <= (max_messages or 1000)
    waiting = set()
    for reading in map(message_info, chosen):
        assert set(reading.results) <= waiting and (reading.results or not waiting)
        waiting = waiting - set(reading.results) | set(reading.calls)
    assert not waiting
    rest = chosen[1:] if chosen and chosen[0]["role"] == "system" else chosen
    assert not (start_on_user and rest) or rest[0] == text("user", 2)


@given(st.lists(st.sampled_from(PIECES[:2] + PIECES[3:]), min_size=1, max_size=6), st.booleans(), st.integers(0, 15))
def test_a_window_holds_all_the_newest_exchanges_that_fit(pieces, has_system, tokens):
    lead = [text("system")] if has_system else []
    tails = [lead + [message for piece in pieces[start:] for message in piece] for start in range(len(pieces) + 1)]
    expected = next((tail for tail in tails if cost(tail) <= (tokens or 1000)), [])
    assert window(tails[0], tokens)[0] == expected
