import asyncio
import subprocess
import sys
from contextlib import suppress

import pytest

from flow_memory import AsyncMemory, LimitExceeded, Memory, StoreUnavailable, WrongKind
from flow_memory.engine import commands
from flow_memory.engine.plans import execute, follow
from tests.leases import wait_for_renewal
from tests.servers import wait_until
from tests.store.cancelling import cancel_after


def is_mine(store, item="a.csv", **options):
    with store.once("done", item, **options) as mine:
        return mine


def test_a_clean_exit_records_the_item(store):
    with store.once("done", "a.csv") as mine:
        assert mine is True
        assert store.keys() == []
        assert is_mine(store) is False
        assert is_mine(store, "b.csv") is True
    assert store.get("done") == ["b.csv", "a.csv"]
    assert is_mine(store) is False


def test_an_exception_frees_the_item(store):
    with pytest.raises(KeyError), store.once("done", "a.csv"):
        raise KeyError
    assert store.keys() == []
    assert is_mine(store) is True


def test_a_key_of_another_kind_is_refused_before_the_work(store):
    store.put("done", "text")
    with pytest.raises(WrongKind), store.once("done", 1):
        pytest.fail("the work began")


def test_a_live_holders_claim_is_renewed(real_url, project, quick_renewals):
    store = Memory(real_url).scope("project")
    with store.once("done", "a.csv"):
        wait_for_renewal(store, "~claim:")
        assert is_mine(store) is False


@pytest.mark.slow
def test_a_killed_holders_claim_ends_with_its_lease(real_url, project):
    code = f"""
from flow_memory import Memory
with Memory({real_url!r}).scope("project").once("done", "a.csv", lease=1) as mine:
    print(mine, flush=True)
    input()
"""
    store = Memory(real_url).scope("project")
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        holder.kill()
    wait_until(lambda: is_mine(store))


@pytest.mark.parametrize("turns", [1, 2, 5, 200])
async def test_a_cancelled_holder_frees_the_item(real_url, project, turns):
    store = AsyncMemory(real_url).scope("project")

    async def hold():
        async with store.once("done", 1):
            await asyncio.Event().wait()

    await cancel_after(turns, hold())
    async with store.once("done", 1) as mine:
        assert mine is True


def test_an_item_that_cannot_be_recorded_is_freed(store):
    with pytest.raises(WrongKind), store.once("done", "a.csv"):
        store.put("done", "text")
    store.remove("done")
    assert is_mine(store) is True


def test_each_item_is_forgotten_on_its_own_clock(store):
    assert is_mine(store, "for good") and is_mine(store, "long", remember_for=600)
    assert all(is_mine(store, item, remember_for=0.3) for item in "ab")
    wait_until(lambda: store.unseen("done", ["for good", "long", "a", "b"]) == ["a", "b"])
    assert [is_mine(store, item) for item in ("for good", "long", "a", "a")] == [False, False, True, False]
    assert store.keys() == ["done"]


def test_steady_traffic_does_not_keep_old_items(store):
    for item in range(5):
        is_mine(store, item, remember_for=0.2)
    newer = iter(range(5, 10_000))
    wait_until(lambda: is_mine(store, next(newer), remember_for=0.2) and min(store.get("done")) > 5)


def test_max_length_keeps_the_newest(store):
    assert [is_mine(store, item, max_length=2) for item in "abbca"] == [True, True, False, True, True]
    assert store.get("done") == ["c", "a"]


def test_a_full_list_is_refused_before_the_work(open_memory):
    store = open_memory(max_items=2).scope("project")
    with store.once("done", 1), store.once("done", 2), store.once("done", 3):
        pass
    with pytest.raises(LimitExceeded, match="'done'"), store.once("done", 4):
        pytest.fail("the work began")
    assert (is_mine(store, 1), is_mine(store, 4, max_length=2), store.get("done")) == (False, True, [1, 4])


def test_a_claim_that_an_outage_left_behind_does_not_refuse_the_retry(proxy, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.3")
    store = Memory(proxy.url).scope("project")
    proxy.lose_reply = lambda request: b"~claim" in request
    with pytest.raises(StoreUnavailable):
        is_mine(store)
    proxy.lose_reply = lambda request: False
    assert is_mine(store) is True


def test_a_unit_that_is_done_again_adds_to_run_memory_once(memory):
    store, run = memory.scope("project"), memory.scope("run", "r")

    def work(tries_left):
        with suppress(KeyError), store.once("done", 1):
            results.append([run.increment("n"), run.increment("n")])
            run.add_to_list("list", "a")
            run.put("parts", [])
            run.add_to_list("parts", "a")
            if tries_left:
                raise KeyError

    results = []
    for tries_left in (2, 1, 0):
        work(tries_left)
    assert (results, run.get_many(["n", "list", "parts"])) == ([[1, 2]] * 3, {"n": 2, "list": ["a"], "parts": ["a"]})


def test_max_length_also_bounds_the_deadlines(real_url, project):
    store = Memory(real_url).scope("project")
    assert all(is_mine(store, item, max_length=10, remember_for=3600) for item in range(100))
    assert store.get("done") == list(range(90, 100))
    assert follow(store._backend, execute(store._namespace, commands.stat("~deadlines:done")))[0][1] <= 30
