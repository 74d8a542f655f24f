"""What the status of a project shows, and what it leaves out."""

from contextlib import suppress

import pytest

from flow_memory import Memory
from flow_memory.store.status import DeadLetterRow, QueueRow, Status, jobs_of, project_status, status_of
from tests.leases import kill
from tests.servers import wait_until


@pytest.fixture
def memory(real_url, project):
    return Memory(real_url)


def test_plain_keys_threads_and_other_projects_are_left_out(memory, store, real_url):
    store.put("list", [1])
    store.put("~lock:mine", "a")
    store.put("kept", {"a": 1}, history=3)
    memory.thread("t").add({"role": "user", "content": "Hi"})
    with Memory(real_url, memory.project + "-other").scope("project").lock("l"):
        assert project_status(memory) == Status()


def test_a_queue_counts_its_waiting_taken_and_abandoned_jobs(memory, store):
    store.put("~a:b", [1, 2, 3, 4])
    with store.take("~a:b"):
        kill(store.take("~a:b"))
        status = project_status(memory)
        assert status.queues == [QueueRow("group", "ticket-7", "~a:b", length=2, out=1, abandoned=1)]
        assert [(row.hold.item, row.state) for row in status.holds] == [(1, "held"), (2, "abandoned")]
        assert [job.item for job in jobs_of(store, "~a:b")] == [1, 2]
    store.remove("~a:b")
    assert project_status(memory).queues == [QueueRow("group", "ticket-7", "~a:b", length=0, out=0, abandoned=1)]


def test_a_queue_that_no_worker_has_come_to_is_among_the_other_lists(memory, store, monkeypatch):
    def others(**limit):
        status = project_status(memory, **limit, other_lists=True)
        return [(row.key, row.length) for row in status.parts()["other_lists"]], status.unread

    monkeypatch.setattr("flow_memory.store.status._AT_ONCE", 2)
    for key, value in {"a": 1, "b": {"x": 1}, "empty": [], "jobs": [1, 2], "~later": [1, 2, 3]}.items():
        store.put(key, value)
    assert others(seconds=0) == ([], 1)
    memory.scope("run", "r").put("results", [1])
    assert others() == ([("~later", 3), ("jobs", 2)], 0)
    with suppress(KeyError), store.take("jobs", max_attempts=1, dead_letter="dead"):
        raise KeyError
    assert others() == ([("~later", 3)], 0)


def test_dead_letters_show_while_they_have_items(store):
    store.put("a:jobs", [1])
    rules = {"max_attempts": 1, "dead_letter": "dead"}
    with suppress(KeyError), store.take("a:jobs", **rules), store.once("done", 2, **rules):
        raise KeyError
    assert status_of([store]).dead_letters == [DeadLetterRow("group", "ticket-7", "dead", 2, ["a:jobs", "done"])]
    store.pop_from_list("dead"), store.pop_from_list("dead")
    assert status_of([store]).dead_letters == []


@pytest.mark.slow
def test_a_hold_falls_silent_before_its_lease_ends(store, quick_renewals):
    kill(store.lock("a"))
    lock = store.lock("b", lease=3600)
    with lock:
        lock._held.stop()
        wait_until(lambda: [row.state for row in status_of([store]).holds] == ["lapsed", "silent"])


def test_watermarks_of_advance_and_cursor_are_found_in_every_scope(memory, store, monkeypatch):
    monkeypatch.setattr("flow_memory.store.status._AT_ONCE", 2)
    for key in "abc":
        store.advance(key, 1)
    with memory.scope("project").cursor("orders", start=0) as cursor:
        cursor.unseen([{"id": 1, "at": 5}], at="at", key="id")
    rows = project_status(memory).watermarks
    assert [(row.name, row.key) for row in rows] == [(None, "orders"), *(("ticket-7", key) for key in "abc")]
    assert all(0 <= row.age < 60 for row in rows)
