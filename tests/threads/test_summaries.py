"""Summaries, and reading no more than the window needs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from flow_memory import AsyncMemory, FlowMemoryError, InvalidInput, Memory
from flow_memory.engine.plans import follow
from flow_memory.engine.prompts import SUMMARY_HEADING as HEADING
from tests.threads.test_shapes import EXCHANGES
from tests.threads.test_thread import SYSTEM, said
from tests.threads.test_window import PIECES, openai


def joined(messages):
    return " ".join(message["content"].removeprefix(HEADING) for message in messages)


def summary(text):
    return {"role": "user", "content": HEADING + text}


def test_a_summary_follows_the_system_message_and_takes_in_the_last(memory):
    thread = memory.thread("t", max_messages=6)
    thread.add([SYSTEM, *said(1, 2, 3, 4)])
    state = thread.summarize(joined, keep_last=2)
    assert state.messages == state.context_window == [SYSTEM, summary("1 2"), *said(3, 4)]
    assert (state.summary, state.updated, state.message_count) == ("1 2", True, 4)
    assert not thread.summarize(lambda _: 1 / 0, keep_last=2).updated
    assert thread.add(said(*range(5, 12))).context_window == [SYSTEM, summary("1 2"), *said(7, 8, 9, 10, 11)]
    assert thread.summarize(joined, keep_last=0).messages == [SYSTEM, summary("1 2 7 8 9 10 11")]
    thread.add(said("a", "b"))
    assert memory.thread("t", max_token_estimate=3 + 18 + 1).retrieve().context_window[1:] == [
        summary("1 2 7 8 9 10 11"),
        *said("b"),
    ]
    thread.clear()
    assert thread.add(said("new")).messages == said("new")


@pytest.mark.parametrize("exchange", [openai("a", "b"), *EXCHANGES.values()])
def test_no_call_is_parted_from_its_result(flow_memory, exchange):
    for keep_last in range(1, len(exchange) + 1):
        thread = flow_memory.thread()
        thread.add([*said("old"), *exchange])
        assert thread.summarize(joined, keep_last).context_window[1:] == exchange
    thread.add([*said("next"), *exchange[:-1]])
    thread.summarize(lambda _: "x", keep_last=0)
    assert thread.add(exchange[-1]).context_window[1:] == exchange


def test_the_summary_has_the_shape_of_the_other_messages(flow_memory):
    for name, shape in [
        ("gemini", {"parts": [{"text": HEADING + "x"}]}),
        ("bedrock", {"content": [{"text": HEADING + "x"}]}),
    ]:
        thread = flow_memory.thread()
        thread.add(EXCHANGES[name] * 2)
        assert thread.summarize(lambda _: "x", keep_last=0).context_window == [{"role": "user", **shape}]


@pytest.mark.parametrize(("limit", "left"), [(0, (3, 4, 5, 6, 7)), (6, (3, 4, 5, 6, 7)), (4, (5, 6, 7))])
def test_messages_that_arrive_meanwhile_are_kept(real_url, project, limit, left):
    thread = Memory(real_url).thread("t", max_messages=0)
    thread.add([SYSTEM, *said(0, 1, 2, 3, 4)])

    def slow(messages):
        Memory(real_url).thread("t", max_messages=limit).add(said(5, 6, 7))
        return joined(messages)

    assert thread.summarize(slow, keep_last=2).messages == [SYSTEM, summary("0 1 2"), *said(*left)]


def test_a_message_that_equals_a_folded_one_is_kept(flow_memory):
    thread = flow_memory.thread("t", max_messages=6)
    thread.add(said("next", "ok") * 3)
    assert thread.summarize(lambda _: thread.add(said(1, 2)) and "x", keep_last=2).messages[1:] == said(
        "next", "ok", 1, 2
    )


def test_a_thread_that_was_cleared_or_summarised_meanwhile_is_left_as_it_is(flow_memory):
    thread = flow_memory.thread("t")
    for meanwhile, expected in [(thread.clear, []), (lambda: thread.summarize(joined, 0), [summary("1 2")])]:
        thread.add(said(1, 2))
        state = thread.summarize(lambda _, meanwhile=meanwhile: meanwhile() and "late", keep_last=1)
        assert (state.updated, state.messages, thread.retrieve().messages) == (False, expected, expected)


@pytest.mark.parametrize(
    ("summarizer", "error"),
    [
        (lambda _: 1 / 0, ZeroDivisionError),
        (lambda _: " ", InvalidInput),
        (lambda _: None, InvalidInput),
        (None, InvalidInput),
        (FunctionModel(lambda *_: 1 / 0), FlowMemoryError),
    ],
)
def test_a_summarizer_that_fails_changes_nothing(flow_memory, summarizer, error):
    before = flow_memory.thread("t").add(said(1, 2, 3)).messages
    with pytest.raises(error):
        flow_memory.thread("t").summarize(summarizer, keep_last=1)
    assert flow_memory.thread("t").retrieve().messages == before


async def test_a_model_reads_a_long_thread_in_parts_and_a_function_may_be_async(flow_memory):
    prompts = []

    def answer(messages, _):
        prompts.append(messages[-1].parts[-1].content)
        return ModelResponse([TextPart(f"summary {len(prompts)}")])

    async def awaited(messages):
        return joined(messages)

    thread = AsyncMemory().thread("t", max_messages=0)
    await thread.add([*said(*(f"{number} {'word ' * 200}" for number in range(30))), *openai("a"), *said("last")])
    assert (await thread.summarize(FunctionModel(answer), keep_last=1)).summary == "summary 3"
    assert "summary 2" in prompts[2] and "assistant calls f" in prompts[2] and "last" not in prompts[2]
    assert all(f"user: {number} word" in "".join(prompts) for number in range(30))
    assert (await thread.summarize(awaited, keep_last=0)).summary == "summary 3 last"


def test_without_the_messages_only_the_window_is_read(proxy, project):
    memory = Memory(proxy.url)
    memory.thread("t", max_messages=0).add([SYSTEM, *said(*range(5000))], with_messages=False)
    thread, before = memory.thread("t", max_token_estimate=203), proxy.answered_bytes
    for state in (thread.add(said(5000), with_messages=False), thread.retrieve(with_messages=False)):
        assert (state.messages, state.message_count, state.context_window) == (
            None,
            5002,
            [SYSTEM, *said(*range(4901, 5001))],
        )
    assert proxy.answered_bytes - before < 40_000


@settings(max_examples=80)
@given(
    pieces=st.lists(
        st.sampled_from([*PIECES, EXCHANGES["responses"][:3], *([each] for each in PIECES[4])]), min_size=1, max_size=20
    ),
    tokens=st.integers(0, 40),
    most=st.integers(0, 20),
    start_on=st.sampled_from([None, "user"]),
)
def test_the_window_is_the_same_either_way(flow_memory, pieces, tokens, most, start_on):
    name = flow_memory.thread(max_messages=0).add([message for piece in pieces for message in piece]).thread_id
    thread = flow_memory.thread(name, most, tokens, start_on=start_on)
    whole, (_, paged) = (
        thread.retrieve(),
        follow(
            flow_memory._backend, thread._log.window(thread._window, follow(flow_memory._backend, thread._log.tail(1)))
        ),
    )
    assert (paged.messages, paged.over_budget) == (whole.context_window, whole.over_budget)


def test_a_models_thinking_is_not_stored_in_the_summary(flow_memory):
    thread = flow_memory.thread("t")
    thread.add({"role": "user", "content": "Hi"})
    model = FunctionModel(lambda *_: ModelResponse([TextPart("<thinking>Keep it short</thinking>\nA greeting")]))
    assert thread.summarize(model, keep_last=0).summary == "A greeting"
