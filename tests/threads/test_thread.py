from concurrent.futures import ThreadPoolExecutor

import pytest

from flow_memory import InvalidInput, Memory
from flow_memory.backends.interface import Execute
from flow_memory.engine import commands
from flow_memory.threads.browser import ThreadBrowser
from tests.servers import wait_until

SYSTEM = {"role": "system", "content": "Be brief."}


def said(*texts):
    return [{"role": "user", "content": str(text)} for text in texts]


def test_add_retrieve_and_clear_tell_whether_the_list_changed(memory):
    thread = memory.thread("t")
    states = [
        thread.retrieve(),
        thread.add(said("a")[0]),
        thread.add([]),
        thread.retrieve(),
        thread.clear(),
        thread.clear(),
    ]
    assert [(state.message_count, state.updated) for state in states] == [
        *((0, False), (1, True), (1, False), (1, False), (0, True), (0, False))
    ]
    assert (states[1].messages, states[1].context_window, states[1].thread_id) == (said("a"), said("a"), "t")


def test_messages_come_back_untouched_but_for_the_case_of_the_role(memory):
    messages = [
        {"name": "ada", "role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}], "n": 2**60},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"arguments": "{}"}}]},
    ]
    given = [{**messages[0], "role": "User"}, messages[1]]
    assert repr(memory.thread("t").add(given).messages) == repr(messages)
    assert given[0]["role"] == "User"


def test_max_messages_is_stored_with_the_thread(memory):
    assert memory.thread("t").add(said(*range(60))).messages == said(*range(10, 60))
    memory.thread("t", max_messages=0).add(said("a"))
    assert memory.thread("t").add(said("b")).message_count == 52
    narrow = memory.thread("t", max_messages=2).retrieve()
    assert (narrow.message_count, narrow.context_window) == (52, said("a", "b"))
    memory.thread("t", max_messages=2).add(said("c"))
    assert memory.thread("t").add(said("d")).messages == said("c", "d")


def test_a_leading_system_message_stays_and_counts(memory):
    thread = memory.thread("t", max_messages=3)
    assert thread.add([SYSTEM, *said(1, 2, 3)]).messages == [SYSTEM, *said(2, 3)]
    assert thread.add(said(4)).messages == [SYSTEM, *said(3, 4)]
    assert [memory.thread("t", max_messages=1).add(said(5)).updated for _ in range(2)] == [True, False]


def test_threads_are_listed_by_storage_key_and_get_an_id_if_they_have_none(memory):
    made = [memory.thread(empty, storage_key="a").add(said(1)).thread_id for empty in ("", None)]
    for storage_key, thread_id in [("a*", "x"), ("a:b", "y}:keys"), ("ab", 0), ("a", "gone")]:
        memory.thread(thread_id, storage_key=storage_key).add(said(storage_key))
    memory.thread("gone", storage_key="a").clear()
    assert memory.threads("a") == sorted(set(made)) and len(set(made)) == 2
    assert [memory.threads(key) for key in ("a*", "a:b", "ab")] == [["x"], ["y}:keys"], ["0"]]
    assert memory.threads() == memory.thread("x").retrieve().messages == []


def test_an_idempotency_key_applies_once_in_a_threads_life(memory):
    thread = memory.thread("t")
    assert [thread.add(said("a"), idempotency_key="x").updated for _ in range(2)] == [True, False]
    assert thread.clear(idempotency_key="x").updated is True
    assert thread.add(said("b"), idempotency_key="x").messages == said("b")
    again = thread.clear(idempotency_key="x")
    assert (again.messages, again.updated) == (said("b"), False)


def test_each_add_renews_the_ttl(real_url, project):
    memory = Memory(real_url)
    stored = ThreadBrowser(memory, "agent-memory", "t")
    memory.thread("t", ttl=3600).add(said(0))
    shorten = [commands.expire(key, 1_800_000) for key in ("options", "messages")]
    memory._backend.perform(Execute(stored._namespace, shorten))
    assert stored.extent().ms_left <= 1_800_000
    assert memory.thread("t").add(said(1)).message_count == 2
    assert 1_800_000 < stored.extent().ms_left <= 3_600_000
    memory.thread("t", ttl=0.05).add(said(2))
    wait_until(lambda: memory.threads() == [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, {"content": "no role"}),
        ({}, {"role": "robot", "content": "x"}),
        ({}, {"role": "user", "content": None}),
        ({}, {"role": "user", "content": 5}),
        ({}, {"role": "user", "content": "x" * 2**25}),
        ({}, {"role": "assistant", "content": "x", "tool_calls": "f()"}),
        ({}, "just text"),
        ({"max_messages": -1}, SYSTEM),
        ({"max_token_estimate": -1}, SYSTEM),
        ({"start_on": "tool"}, SYSTEM),
        ({"storage_key": ""}, SYSTEM),
        ({"max_token_estimate": 9, "count_tokens": lambda text: None}, SYSTEM),
    ],
)
def test_bad_input_stores_nothing(flow_memory, options, message):
    with pytest.raises(InvalidInput):
        flow_memory.thread("t", **options).add([SYSTEM, message])
    assert flow_memory.threads() == []


def test_pairs_stay_together_while_others_write(real_url, project):
    thread = Memory(real_url).thread("t", max_messages=100)

    def converse(worker):
        return [thread.add(said(f"{worker}-{turn}?", f"{worker}-{turn}!")).message_count for turn in range(10)]

    with ThreadPoolExecutor(8) as workers:
        counts = sorted(count for some in workers.map(converse, range(8)) for count in some)
    texts = [message["content"] for message in thread.retrieve().messages]
    assert counts == [min(count, 100) for count in range(2, 162, 2)]
    assert [text.replace("?", "!") for text in texts[::2]] == texts[1::2]


def test_an_add_whose_reply_was_lost_applies_once(proxy, project):
    proxy.lose_next_reply(b"\r\npush\r\n")
    state = Memory(proxy.url).thread("t").add(said("a"), idempotency_key="x")
    assert (proxy.lost, state.messages, state.updated) == (1, said("a"), True)
