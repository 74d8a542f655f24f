"""Seeing who holds what, and freeing it."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from flow_memory import InvalidInput, Job, Memory, TimedOut
from tests.leases import kill
from tests.servers import wait_until


def summary(store):
    return sorted((hold.kind, hold.key, hold.item, hold.lapsed) for hold in store.holds())


def test_each_live_hold_is_listed_until_it_ends(store):
    store.put("~jobs", [{"id": 1}])
    with store.lock("a:b"), store.once("done:x", "a.csv"), store.take("~jobs"):
        assert summary(store) == [
            ("claim", "done:x", "a.csv", False),
            ("job", "~jobs", {"id": 1}, False),
            ("lock", "a:b", None, False),
        ]
        for hold in store.holds():
            assert hold.flow_run_id is hold.flow_name is None
            assert all(abs(datetime.now(UTC) - at) < timedelta(minutes=1) for at in (hold.since, hold.renewed_at))
    assert store.holds() == []


def test_the_last_renewal_moves_on(real_url, project, quick_renewals):
    store = Memory(real_url).scope("project")
    with store.lock("l", lease=3600):
        (first,) = store.holds()
        wait_until(lambda: store.holds()[0].renewed_at > first.renewed_at + timedelta(seconds=0.3))
        assert (store.holds()[0].id, store.holds()[0].since) == (first.id, first.since)


def test_a_dead_holders_holds_stay_listed_until_they_are_released(store):
    store.put("jobs", ["a", "b"])
    for unit in (store.lock("l"), store.once("done", 1), store.take("jobs", max_attempts=1, dead_letter="dead")):
        kill(unit)
    assert summary(store) == [("claim", "done", 1, True), ("job", "jobs", "a", True), ("lock", "l", None, True)]
    holds = store.holds()
    assert all(hold.since and hold.renewed_at is None for hold in holds)
    assert [store.release(hold) for hold in holds * 2] == [True] * 3 + [False] * 3
    assert (store.holds(), store.get("jobs"), store.get("dead")) == ([], ["a", "b"], None)
    with store.take("jobs") as job:
        assert job == Job("a", 1)


def test_the_next_caller_frees_a_dead_holders_hold_and_says_so(store, caplog):
    store.put("jobs", ["a"])
    for unit in (store.lock("l"), store.once("done", 1), store.take("jobs")):
        kill(unit)
    with store.lock("l", timeout=0), store.once("done", 1) as mine, store.take("jobs") as job:
        assert (mine, job) == (True, Job("a", 2))
    assert (store.holds(), caplog.text.count("which has stopped")) == ([], 3)


def test_a_release_leaves_a_later_holder_alone_and_warns_the_earlier(store, caplog):
    earlier, later = store.lock("l"), store.lock("l", timeout=0)
    with earlier:
        (hold,) = store.holds()
        assert store.release(hold) is True
        later.__enter__()
        assert store.release(hold) is False
    assert "was released while it was held" in caplog.text
    assert [each.lapsed for each in store.holds()] == [False]
    later.__exit__(None, None, None)
    with pytest.raises(InvalidInput, match="holds"):
        store.release("l")


def test_a_time_out_names_the_holder(store):
    with (
        store.lock("l"),
        pytest.raises(TimedOut, match=r"outside any flow run since 20\d\d-"),
        store.lock("l", timeout=0),
    ):
        pytest.fail("two holders")


def test_a_time_out_of_get_or_set_names_the_holder(flow_memory):
    store = flow_memory.scope("project")

    def make():
        assert summary(store) == [("lock", "k", None, False)]
        with pytest.raises(TimedOut, match=r"being made by a caller outside any flow run since 20\d\d-"):
            store.get_or_set("k", list, timeout=0)
        return 1

    assert store.get_or_set("k", make) == 1


def test_a_lock_leaves_no_key_and_its_fence_outlasts_a_clear(redis_server, project, redis_keys):
    store, fences = Memory(redis_server.url).scope("group", 7), []
    for number in range(200):
        with suppress(KeyError), store.lock("l") as fence:
            fences.append(fence)
            raise KeyError
        if number == 100:
            store.clear()
    assert (fences, redis_keys()) == (sorted(set(fences)), [])


def test_an_abandoned_job_that_is_added_again_as_unique_is_done_once(store):
    store.put("jobs", ["a", "b"])
    kill(store.take("jobs"))
    with store.batch() as batch:
        batch.add_to_list("jobs", "c", unique=True)
        batch.add_to_list("jobs", "a", unique=True)
    assert (batch.results, store.holds(), store.get("jobs")) == ([True, True], [], ["b", "c", "a"])
    with store.take("jobs"):  # one that is being worked on may be wanted again
        assert store.add_to_list("jobs", "b", unique=True) is True
        assert summary(store) == [("job", "jobs", "b", False)]


def test_a_repeated_add_that_stores_nothing_leaves_the_abandoned_job(store):
    store.add_to_list("jobs", "a", unique=True, idempotency_key="order-1")
    kill(store.take("jobs"))
    store.add_to_list("jobs", "a", unique=True, idempotency_key="order-1")
    with store.take("jobs") as job:
        assert job == Job("a", 2)
