import asyncio
import json
import operator
import random
import zlib
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, TypedDict

import numpy as np
import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.graph import StateGraph
from pydantic_ai import messages as pydantic

from flow_memory import InvalidInput, Memory
from flow_memory.adapters.langchain import FlowMemoryChatMessageHistory
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.adapters.openai_agents import FlowMemorySession
from flow_memory.adapters.pydantic_ai import MessageHistory
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.backends.interface import Execute, ReadEach
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.search import embeddings
from flow_memory.search.caches import caches
from flow_memory.search.vectors import encoded
from flow_memory.threads.keys import MESSAGES, OPTIONS, VECTORS
from flow_memory.threads.search import excerpts
from tests.adapters.test_langgraph import agent, config
from tests.servers import wait_until
from tests.threads.test_thread import SYSTEM, said


class Model:
    """Gives each text a vector of its own, and lists the texts."""

    name = "listing"

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return [encoded(np.random.default_rng(zlib.crc32(text.encode())).normal(size=8)) for text in texts]


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", Model.name)
    monkeypatch.setattr(embeddings, "_loaded", {Model.name: (model := Model())})
    return model


@pytest.fixture
def local(tmp_path):
    return Memory(f"sqlite:///{tmp_path}/memory.db")


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


def found(memory, query=None, **options):
    return [hit.text for hit in memory.search_threads(query, **{"user_id": "ada"} | options)]


def send(thread, *sent):
    return thread._backend.perform(Execute(thread._log._namespace, sent))


def vector_count(thread):
    (stat,) = send(thread, commands.stat(VECTORS))
    return stat[1] if stat else 0


def test_a_search_finds_the_users_own_messages_with_their_times(memory):
    at = datetime(1969, 7, 20, 20, 17, 40, 1, tzinfo=UTC)
    messages = [SYSTEM, *said("Where is my refund?"), {"role": "assistant", "content": "It left on Monday."}]
    assert memory.thread("t", user_id="ada").add(messages, at=at).messages == messages
    memory.thread("t", user_id="ada", storage_key="other").add(said("Good morning"))
    memory.thread("bobs", user_id="bob").add(said("A refund, please"))
    memory.thread("nobodys").add(said("A refund, please"))
    question, answer = memory.search_threads("refunds", user_id="ada")
    assert (question.thread_id, question.storage_key, question.role, question.at) == ("t", "agent-memory", "user", at)
    assert (answer.role, answer.text) == ("assistant", "It left on Monday.") and question.score > answer.score > 0
    assert found(memory) == ["Good morning", "It left on Monday.", "Where is my refund?"]
    assert found(memory, storage_keys=["other"]) == found(memory, since=timedelta(minutes=1)) == ["Good morning"]
    memory.thread("t").clear()
    memory.thread("t", user_id="bob").add(said("My refund"))
    assert found(memory, "refund") == []


def test_a_period_includes_its_ends_and_leaves_out_messages_without_a_time(local):
    times = [None, day(1), "2024-01-02T23:30:00", "2024-01-03T01:00:00+01:00"]
    local.thread("t", user_id="ada").add(said("tea 0", "tea 1", "tea 2", "tea 3"), at=times)
    assert found(local) == ["tea 3", "tea 2", "tea 1", "tea 0"] and found(local, limit=1) == ["tea 3"]
    assert found(local, since=day(1), until=date(2024, 1, 2)) == ["tea 2", "tea 1"]
    assert found(local, "tea", since="2024-01-03") == ["tea 3"] and found(local, "tea", until=day(1)) == ["tea 1"]


@pytest.mark.parametrize(
    "options",
    [
        *({"user_id": None}, {"query": 3}, {"limit": 0}, {"storage_keys": "langgraph"}),
        *({"since": "March"}, {"until": 5}, {"since": day(2), "until": day(1)}),
    ],
)
def test_a_bad_search_is_refused(local, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        found(local, **options)


@pytest.mark.parametrize("at", ["yesterday", 1_700_000_000, [day(1)], []])
def test_a_bad_time_stores_nothing(local, at):
    with pytest.raises(InvalidInput, match=r"^at "):
        local.thread("t").add(said("a", "b"), at=at)
    assert local.threads() == []


def test_only_what_was_said_is_read_in_each_framework(local):
    thinking = {"type": "thinking", "thinking": "hidden"}
    local.thread("t", user_id="ada").add(
        [
            {"role": "system", "content": "hidden"},
            {"role": "assistant", "content": [thinking, {"type": "text", "text": "own 1"}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "hidden"}]},
            {"role": "assistant", "content": "<think>hidden</think> own 2"},
        ]
    )
    request = [pydantic.SystemPromptPart("hidden"), pydantic.UserPromptPart("pydantic 1")]
    response = [pydantic.ThinkingPart("hidden"), pydantic.TextPart("pydantic 2")]
    result = [pydantic.ToolReturnPart("look", "hidden", "1"), pydantic.UserPromptPart("hidden")]
    MessageHistory("t", local, user_id="ada").save_sync(
        [pydantic.ModelRequest(request), pydantic.ModelResponse(response), pydantic.ModelRequest(result)]
    )
    FlowMemoryChatMessageHistory("t", local, user_id="ada").add_messages(
        [
            SystemMessage("hidden"),
            HumanMessage("chain 1"),
            ToolMessage("hidden", tool_call_id="1"),
            AIMessage("chain 2"),
        ]
    )
    items = [
        *said("sdk 1"),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hidden"}]},
        {"type": "function_call_output", "call_id": "1", "output": "hidden"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "sdk 2"}]},
    ]
    asyncio.run(FlowMemorySession("t", local, user_id="ada").add_items(items))
    assert found(local)[::-1] == [f"{name} {number}" for name in ("own", "pydantic", "chain", "sdk") for number in "12"]


def test_a_graphs_messages_are_found_as_it_goes_on(local):
    graph = agent(saver := FlowMemorySaver(local))
    for question in ("Shoes", "Socks"):
        graph.invoke({"messages": [question]}, config(user_id="ada"))
        assert found(local) == found(local)  # so that the thread is next checked the quick way
        hit = local.search_threads(question, user_id="ada")[0]
        assert (hit.text, hit.storage_key) == (question, "langgraph")
    assert found(local) == ["Refunded", "Socks", "Refunded", "Shoes"]
    saver.delete_thread("t")
    assert found(local) == []


def test_a_graphs_pairs_of_role_and_text_are_messages(local):
    graph = StateGraph(TypedDict("State", {"messages": Annotated[list, operator.add]}))
    graph.add_node("answer", lambda _: {"messages": [("ai", "Hello"), "of no role", None]}).set_entry_point("answer")
    given = {"messages": [("system", "hidden"), ("user", "Hi")]}
    graph.compile(checkpointer=FlowMemorySaver(local)).invoke(given, config(user_id="ada"))
    assert found(local) == ["Hello", "Hi"]


def test_of_many_equal_matches_the_latest_is_found(local):
    local.thread("t", user_id="ada").add(said("tea", "a", "b") * 12, at=[day(1 + each // 3) for each in range(36)])
    assert local.search_threads("tea", user_id="ada", limit=1)[0].at == day(12)


def test_reading_many_threads_at_once_gives_the_replies_of_each(real_url, project):
    memory = Memory(real_url)
    threads = [memory.thread(f"é'{{{'x' * 30 * length}", user_id="ada") for length in range(6)]
    for length, thread in enumerate(threads):
        thread.add(said(*"abcde"[:length]))
    reads = [commands.read(OPTIONS), commands.get_items(OPTIONS, ["owner", "missing"]), commands.stat(MESSAGES)]
    reads += [commands.range_(MESSAGES, -count, -1) for count in (3, 1)]
    request = ReadEach([thread._log._namespace for thread in threads], reads)
    assert memory._backend.perform(request) == [send(thread, *reads) for thread in threads]


def test_a_question_that_is_stored_only_for_its_system_prompt_counts_as_trimmed(local):
    history = MessageHistory("t", local, user_id="ada", max_messages=3)
    for prompts in (
        [pydantic.SystemPromptPart("Be brief"), pydantic.UserPromptPart("a")],
        [pydantic.UserPromptPart("b")],
    ):
        history.save_sync([pydantic.ModelRequest(prompts), pydantic.ModelResponse([pydantic.TextPart("Yes")])])
        assert found(local) == ["Yes", prompts[-1].content]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_times_and_vectors_follow_their_messages_through_any_changes(real_url, project, model, seed):
    """The texts repeat, and some writes are those of release 0.2, which knows neither times nor vectors."""
    memory, chance, expected = Memory(real_url), random.Random(seed), []
    thread, session = memory.thread("t", 6, user_id="ada"), FlowMemorySession("t", memory, storage_key="agent-memory")
    thread.add(SYSTEM)
    summary = []
    for step in range(1, 25):
        change, text = (
            chance.choice(["add", "add", "add", "pop", "summarize", "old add", "old pop"]),
            chance.choice("ab"),
        )
        before = vector_count(thread)
        if change == "add":
            times = [day(step) + timedelta(seconds=each) for each in range(chance.randint(1, 3))]
            thread.add(said(text) * len(times), at=times)
            expected = (expected + [(text, at) for at in times])[-5:]
        elif change == "old add":
            send(
                thread, commands.push(MESSAGES, [values.item_of(*said(text))], 99, cap=6, pinned=values.item_of(SYSTEM))
            )
            expected = [*expected, (text, None)][-5:]
        elif change == "summarize" and len(expected) > 1:
            thread.summarize(lambda _, step=step: f"Summary {step}", keep_last=1)
            summary, expected = [(f"Summary {step}", expected[-2][1])], expected[-1:]
        elif change.endswith("pop") and expected:
            asyncio.run(session.pop_item()) if change == "pop" else send(thread, commands.pop(MESSAGES, "last"))
            expected.pop()
        after = vector_count(thread)
        hits = excerpts(memory, "a", "ada", around=9, limit=1)
        seen = [hit for each in hits for hit in (*each.before, each.hit, *each.after)]
        assert [(hit.text, hit.at) for hit in seen] == summary + expected
        assert vector_count(thread) <= len({*summary, *expected}) and after <= before
        assert change.startswith("old") or after <= len({*summary, *expected})


def imported(thread, *texts):
    thread.add(said(*texts), at=day(1))


def old_add(thread, text, cap=0):
    send(thread, commands.push(MESSAGES, [values.item_of(*said(text))], 99, cap=cap))


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (lambda thread: (thread.clear(), imported(thread, *"xbcde")), "xbcde"),
        (lambda thread: imported(thread, *"bcde"), "ebcde"),
        (lambda thread: old_add(thread, "e", cap=5), "bcdee"),
        (lambda thread: (old_add(thread, "f", cap=5), send(thread, commands.pop(MESSAGES, "last"))), "bcde"),
        (lambda thread: (send(thread, commands.pop(MESSAGES, "last")), old_add(thread, "x")), "abcdx"),
        (lambda thread: send(thread, commands.delete(MESSAGES)), ""),
    ],
    ids=["imported again", "trimmed", "0.2 trims", "0.2 trims and pops", "0.2 pops and adds", "0.2 deletes"],
)
def test_a_thread_at_rest_is_checked_in_two_commands_which_miss_no_change(real_url, project, monkeypatch, change, left):
    memory, sent = Memory(real_url), []
    imported(thread := memory.thread("t", 5, user_id="ada"), *"abcde")
    assert found(memory) == found(memory) == list("edcba")
    perform = type(memory._backend).perform
    monkeypatch.setattr(type(memory._backend), "perform", lambda *args: sent.append(args[1]) or perform(*args))
    assert found(memory) == list("edcba") and [len(each.commands) for each in sent[1:]] == [2]
    change(thread)
    assert sorted(found(memory)) == sorted(left)


def test_a_write_runs_no_model_and_other_processes_reuse_the_vectors(real_url, project, model):
    memory = Memory(real_url)
    thread = memory.thread("t", 3, user_id="ada")
    thread.add(said("a", "b", "c"))
    assert model.texts == [] and len(found(memory, "?")) == vector_count(thread) == 3
    thread.add(said("d", "e"))
    assert vector_count(thread) == 1
    caches.reset()
    assert sorted(found(memory, "?")) == ["c", "d", "e"] and model.texts == [*"?abc?de"]
    send(thread, commands.delete(MESSAGES), commands.delete(OPTIONS))  # all that the clear of release 0.2 deletes
    assert memory.threads() == []


def test_vectors_expire_with_their_thread(redis_server, redis_keys, model):
    memory = Memory(redis_server.url)
    (thread := memory.thread("t", user_id="ada", ttl=60)).add(said("a"))
    assert found(memory, "a") == ["a"] and 0 < send(thread, commands.stat(VECTORS))[0][2] <= 60_000
    memory.thread("t", ttl=0.05).add(said("b"))
    wait_until(lambda: not redis_keys())
    assert found(memory, "a") == []


def test_a_thread_that_is_erased_while_the_model_runs_stays_erased(model, local, monkeypatch):
    local.thread("t", user_id="ada").add(said("a"))

    def embed(texts):
        if texts == ["a"]:
            local.forget_user("ada")
        return Model().embed(texts)

    monkeypatch.setattr(model, "embed", embed)
    found(local, "?")
    assert local.threads() == [] and found(local, "?") == []


def test_a_repeated_turn_takes_its_copys_place_and_vector(model, local):
    def save(key, text):
        asyncio.run(
            (session := FlowMemorySession("t", local, user_id="ada", idempotency_key=key)).add_items(said(text))
        )
        return session

    save("1", "a"), save("2", "b")
    earlier = {hit.text: hit.at for hit in local.search_threads("?", user_id="ada")}
    assert vector_count(save("1", "c")) == 1
    new, kept = local.search_threads(user_id="ada")
    assert (new.text, kept.text, kept.at) == ("c", "b", earlier["b"]) and new.at > kept.at


def test_the_sdks_compaction_adds_messages_back_with_their_times(local):
    local.thread("t", user_id="ada", storage_key="openai-agents").add(said("a", "b", "a"), at=[day(1), None, day(3)])
    session = FlowMemorySession("t", local, user_id="ada")

    def times_after_replacing(items):
        asyncio.run(session.clear_session())
        asyncio.run(session.add_items(items))
        return [hit.at for hit in local.search_threads(user_id="ada")]

    assert times_after_replacing(said("a", "b", "a")) == [day(3), day(1), None]  # as after a compaction that failed
    assert times_after_replacing([*said("b", "a"), {"type": "compaction", "encrypted_content": "x"}]) == [day(3), None]
    assert times_after_replacing(said("a"))[0] > day(3)


def test_a_summary_of_an_older_release_does_not_take_the_last_ones_time(local):
    (thread := local.thread("t", user_id="ada")).add(said("a"), at=day(1))
    thread.summarize(lambda _: "First", keep_last=0)
    assert [(hit.role, hit.at) for hit in local.search_threads("first", user_id="ada")] == [("summary", day(1))]
    send(thread, commands.set_items(OPTIONS, {"summary": values.item_of("Second")}, 99))
    assert [(hit.text, hit.at) for hit in local.search_threads(user_id="ada")] == [("Second", None)]


def test_backups_and_exports_keep_the_times(model, local, tmp_path):
    local.thread("t", user_id="ada").add(said("a", "b"), at=[None, day(2)])
    hits = local.search_threads("a", user_id="ada")
    backup(local, tmp_path / "backup", lambda *_: None)
    restore(copy := Memory(f"sqlite:///{tmp_path}/copy.db"), tmp_path / "backup", lambda *_: None)
    assert copy.search_threads("a", user_id="ada") == hits
    (thread,) = json.loads(copy.export_user("ada"))["threads"]
    assert (thread["messages"], thread["times"]) == (said("a", "b"), [None, "2024-01-02T00:00:00+00:00"])


def test_the_operator_searches_every_thread_by_its_words_and_stores_nothing(model, local):
    local.thread("1", user_id="ada").add(said("tea", "cake"))
    local.thread("2").add(said("tea"))
    assert sorted(each.hit.thread_id for each in excerpts(local, "tea", None)) == ["1", "2"] and model.texts == []
