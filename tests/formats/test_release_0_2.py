"""What release 0.2 added to format version 1 opens whole, and can be worked on.

The samples were taken while the flow `nightly` ran, just after another process had been killed with jobs, a lock and a
claim in its hands. Every expiry, lease and deadline in them had either passed by then, or lasts until 2126.
"""

import asyncio
import operator
import re
from contextlib import ExitStack
from datetime import UTC, date, datetime
from decimal import Decimal
from hashlib import sha256
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from prefect.runtime import flow_run
from pydantic_ai.models.test import TestModel as ScriptedModel

from flow_memory import Job, Memory, NotAllowed, TimedOut
from flow_memory.adapters.langchain import FlowMemoryChatMessageHistory
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.adapters.openai_agents import FlowMemorySession
from flow_memory.adapters.pydantic_ai import MessageHistory
from flow_memory.nodes import current, memory_flow
from tests.formats.samples import SOURCES, loaded

STORED = Path(__file__).parent / "release_0_2"
# The run of `nightly` in each sample.
RUN_IDS = {
    "sqlite": "266ea499-0930-4943-afdf-877087c44b7b",
    "backup": "266ea499-0930-4943-afdf-877087c44b7b",
    "backup in postgres": "266ea499-0930-4943-afdf-877087c44b7b",
    "redis": "15aa13a8-c043-4da4-8447-dd7e91a71726",
}
FIRST, SECOND = {"job": 1}, {"job": 2}


@pytest.fixture(params=SOURCES)
def source(request):
    return request.param


@pytest.fixture
def memory(source, tmp_path, request):
    with loaded(STORED, source, tmp_path, request) as url:
        yield Memory(url)


@pytest.fixture
def store(memory):
    return memory.scope("project")


def claims(store, key, item):
    with store.once(key, item) as mine:
        return mine


def finished_jobs(store, key):
    jobs = []
    while True:
        with store.take(key) as job:
            if job is None:
                return jobs
            jobs.append(job)


def contents(items):
    return [item.content for item in items]


def test_stamps_histories_and_watermarks(store, source):
    for written in store.info("stamped"), *store.history("stamped"):
        assert (written.flow_run_id, written.flow_name) == (RUN_IDS[source], "nightly")
        assert written.written_at.date() == date(2026, 12, 26)
    assert (store.info("setting").flow_name, store.info("expiring").expires_at.year) == (None, 2126)

    assert store.revert("setting", 2) == store.get("setting") == "low"
    assert [version.value for version in store.history("setting")] == ["low", ["high"], {"level": 2}]

    first, second, third = (datetime(2026, 3, day, 9, 30, tzinfo=UTC) for day in (1, 2, 3))
    assert [store.advance("watermark", at) for at in (first, third)] == [second, third]
    assert datetime.fromisoformat(store.revert("watermark", 2)) == first


def test_once_forgets_an_item_whose_deadline_has_passed_and_takes_over_a_lapsed_claim(store):
    sent = ["for good", "for a century", "for a moment"]
    assert store.unseen("sent", sent) == ["for a moment"]
    assert [claims(store, "sent", item) for item in sent * 2] == [False, False, True, False, False, False]
    assert [claims(store, "claimed", item) for item in ("held", "abandoned")] == [False, True]


def test_a_held_lock_stays_held_and_the_fence_grows(store):
    with pytest.raises(TimedOut), store.lock("held", timeout=0):
        pass
    with store.lock("abandoned", timeout=0) as fence:
        assert fence > 3


def test_jobs_keep_their_attempts_and_only_those_whose_lease_has_ended_come_back(store):
    assert finished_jobs(store, "out") == []
    assert finished_jobs(store, "failed") == [Job(FIRST, 3), Job(SECOND, 1)]
    assert finished_jobs(store, "abandoned") == [Job(FIRST, 2), Job(SECOND, 1)]
    assert finished_jobs(store, "abandoned-limited") == [Job(FIRST, 3), Job(SECOND, 1)]
    assert not store.exists("dead")
    assert finished_jobs(store, "abandoned-last") == [Job(SECOND, 1)]
    assert store.get("dead") == [FIRST]


def copy_for_run(source, run_id, folder):
    """Prefect chooses a run's id, so the samples are copied with that id in place of their own."""
    folder.mkdir()
    for name in "sqlite.sql", "redis.jsonl", "backup.jsonl":
        (folder / name).write_bytes((STORED / name).read_bytes().replace(RUN_IDS[source].encode(), run_id.encode()))
    *lines, checksum = (folder / "backup.jsonl").read_bytes().splitlines(keepends=True)
    lines.append(re.sub(b"[0-9a-f]{64}", sha256(b"".join(lines)).hexdigest().encode(), checksum))
    (folder / "backup.jsonl").write_bytes(b"".join(lines))
    return folder


@pytest.mark.slow
def test_a_retry_replays_the_journal(source, prefect_server, flow_memory, tmp_path, monkeypatch, request):
    @memory_flow(retries=1, snapshot=False)
    def nightly():
        if flow_run.run_count == 1:
            folder = copy_for_run(source, flow_run.id, tmp_path / "samples")
            monkeypatch.setenv("FLOW_MEMORY_URL", stack.enter_context(loaded(folder, source, tmp_path, request)))
            raise RuntimeError("This stands for the attempt that release 0.2 ran.")
        run, done = current(), []
        run.put("total", 100)
        for number in 1, 2, 3:
            with current("project").once("loaded", number) as mine:
                if mine:
                    done.append(number)
                    run.increment("total", number)
                    run.add_to_list("rows", {"row": number})
        return done, run.get("total"), run.get("rows")

    with ExitStack() as stack:
        assert nightly() == ([3], 106, [{"row": 1}, {"row": 2}, {"row": 3}])


def test_a_thread_keeps_its_summary(memory):
    thread = memory.thread("summarized", user_id="ada")
    added = thread.add({"role": "user", "content": "d"})
    lead, summary, *rest = (message["content"] for message in added.messages)
    assert (lead, added.summary, rest) == ("Be brief.", "Said a and b.", ["c", "d"]) and added.summary in summary
    again = thread.summarize(lambda messages: " ".join(message["content"] for message in messages), keep_last=1)
    assert again.summary.endswith("Said a and b. c")


def test_threads_keep_their_owner(memory):
    with pytest.raises(NotAllowed):
        memory.thread("summarized", user_id="bob").retrieve()
    erased = sorted(thread_id for _, thread_id in memory.forget_user("ada").threads)
    assert erased == ["agents", "chat", "graph", "langchain", "pydantic", "summarized"]
    assert memory.threads() == ["typed"]


def test_messages_keep_the_types_that_json_lacks(memory):
    assert memory.thread("typed").retrieve().messages[0]["more"] == b"\xff"
    answer = FlowMemoryChatMessageHistory("langchain", memory).messages[1]
    assert answer.additional_kwargs == {"more": [Decimal("1.10"), date(2026, 3, 1), (1, 2), {3}, 2**70]}


def test_the_adapters_histories(memory):
    history = FlowMemoryChatMessageHistory("langchain", memory, user_id="ada")
    history.add_messages([history.messages[1], HumanMessage("Bye", id="3")])
    assert contents(history.messages) == ["Hi", "Hello", "Bye"]
    messages = MessageHistory("pydantic", memory, user_id="ada").load_sync()
    assert [contents(message.parts) for message in messages] == [["Hi"], ["Hello"]]
    session = FlowMemorySession("agents", memory, user_id="ada")
    assert asyncio.run(session.pop_item()) == {"role": "user", "content": "Hi"}


class State(TypedDict):
    steps: Annotated[list, operator.add]


def test_a_graph_resumes_without_running_a_node_whose_writes_are_pending(memory):
    builder = StateGraph(State)
    builder.add_node("draft", lambda _: {"steps": ["draft again"]})
    builder.add_node("check", lambda _: {"steps": ["check again"]})
    builder.add_node("ask", lambda _: {"steps": [interrupt("Send it?")]})
    builder.add_edge(START, "draft").add_edge("draft", "check").add_edge("draft", "ask")
    graph = builder.compile(checkpointer=FlowMemorySaver(memory))
    config = {"configurable": {"thread_id": "graph", "user_id": "ada"}}
    assert [each.value for each in graph.get_state(config).interrupts] == ["Send it?"]
    assert graph.invoke(Command(resume="yes"), config) == {"steps": ["draft by 0.2", "yes", "check by 0.2"]}
    assert [state.metadata["step"] for state in graph.get_state_history(config)] == [2, 1, 0, -1]


def test_learn_reads_no_message_again_and_brings_back_no_deleted_fact(memory):
    facts, chat = memory.facts("ada"), memory.thread("chat", user_id="ada")
    assert contents(facts.get_memory()) == ["Likes green tea", "Lives in Lisbon"]
    found = [{"content": content, "category": "general"} for content in ("Plays the cello", "Has a cat")]
    model = ScriptedModel(custom_output_args={"facts": found})
    unchanged = facts.learn(chat, model)
    assert (unchanged.added, unchanged.passed_over) == ([], [])
    chat.add({"role": "user", "content": "I play the cello, and I have a cat."})
    learned = facts.learn(chat, model)
    assert contents(learned.added) == ["Has a cat"] and "deleted or replaced" in learned.passed_over[0]


def test_facts_that_were_merged_or_restored_after_a_merge_stay_so(memory):
    facts = memory.facts("bob")
    assert [(item.content, item.reason) for item in facts.history()] == [("The user likes strong coffee", "merged")]
    assert facts.compact().merged == []
    assert sorted(contents(facts.get_memory())) == ["Has a dog", "Likes strong coffee", "The user has a dog"]
