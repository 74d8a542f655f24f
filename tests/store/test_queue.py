import asyncio
from contextlib import ExitStack, suppress

import pytest

from flow_memory import AsyncMemory, InvalidInput, Job, Memory, StoreUnavailable, WrongKind
from flow_memory.admin.backup import backup
from tests.servers import wait_until
from tests.store.cancelling import cancel_after


def fail(store, **options):
    with suppress(KeyError), store.take("jobs", **options) as job:
        raise KeyError
    return job


def test_a_job_ends_with_a_clean_exit_and_returns_to_the_head_after_an_exception(store):
    store.put("jobs", [None, {"b": 1, "a": 2**64 - 1}])
    assert [fail(store), fail(store)] == [Job(None, 1), Job(None, 2)]
    with store.take("jobs") as first, store.take("jobs") as second, store.take("jobs", timeout=0.02) as third:
        assert repr((first, second, third)) == repr((Job(None, 3), Job({"b": 1, "a": 2**64 - 1}, 1), None))
    store.add_to_list("jobs", None)
    assert (fail(store), store.get("jobs"), store.keys()) == (Job(None, 1), [None], ["jobs"])


def test_a_job_that_keeps_failing_goes_to_the_dead_letters(store):
    store.put("jobs", ["bad", "bad", "next"])
    attempts = [fail(store, max_attempts=2, dead_letter="dead").attempt for _ in range(4)]
    assert (attempts, store.get("dead"), store.get("jobs")) == ([1, 2, 1, 2], ["bad", "bad"], ["next"])


def test_equal_jobs_count_their_own_attempts(store):
    store.put("jobs", ["same"] * 3)
    with suppress(KeyError), store.take("jobs"), store.take("jobs"):
        raise KeyError
    with ExitStack() as held:
        assert [held.enter_context(store.take("jobs")).attempt for _ in range(3)] == [2, 2, 1]


def test_what_would_lose_a_job_is_refused_before_the_work(store):
    store.put("jobs", [1])
    store.put("text", "a")
    for options in ({"max_attempts": 1}, {"dead_letter": "dead"}, {"max_attempts": 1, "dead_letter": "jobs"}):
        with pytest.raises(InvalidInput, match="Pass both"):
            store.take("jobs", **options)
    for key, options in (("text", {}), ("jobs", {"max_attempts": 1, "dead_letter": "text"})):
        with pytest.raises(WrongKind), store.take(key, **options):
            pytest.fail("the work began")
    with suppress(KeyError), store.take("jobs", max_attempts=1, dead_letter="dead"):
        store.put("dead", "text")
        raise KeyError
    assert store.get("jobs") == [1]


def test_an_emptied_queue_keeps_only_its_role_which_goes_with_it(real_url, project, tmp_path):
    memory = Memory(real_url)
    store = memory.scope("project")
    store.put("jobs", [1])
    fail(store)
    with store.take("jobs"):
        pass
    assert backup(memory, tmp_path / "backup", lambda *_: None) == (2, 0)
    store.remove("jobs")
    assert backup(memory, tmp_path / "later", lambda *_: None) == (0, 0)


def test_a_holder_that_lost_its_lease_is_warned_and_frees_no_other(real_url, project, caplog):
    store = Memory(real_url).scope("project")
    store.put("jobs", list(range(40)))
    with ExitStack() as others:
        for _ in range(39):
            others.enter_context(store.take("jobs"))
        cut_off = store.take("jobs", lease=0.1)
        with cut_off:
            cut_off._lease.stop()
            assert wait_until(lambda: others.enter_context(store.take("jobs"))) == Job(39, 2)
        assert "may be done again" in caplog.text
    assert (caplog.text.count("lapsed"), store.get("jobs")) == (1, [])


@pytest.mark.parametrize("turns", [1, 3, 8, 13, 21, 34, 55, 400])
async def test_a_cancelled_taker_leaves_the_job_in_the_list(real_url, project, turns):
    store = AsyncMemory(real_url).scope("project")
    await store.put("jobs", [1])

    async def hold():
        async with store.take("jobs"):
            await asyncio.Event().wait()

    holder = await cancel_after(turns, hold())
    assert holder.cancelled() and await store.get("jobs") == [1]


def test_a_job_that_an_outage_left_taken_is_given_to_the_retry(proxy, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.3")
    store = Memory(proxy.url).scope("project")
    store.put("jobs", ["a"])
    proxy.lose_reply = lambda request: b"\r\nsplice\r\n" in request
    with pytest.raises(StoreUnavailable):
        fail(store)
    proxy.lose_reply = lambda request: False
    assert fail(store).item == "a"
