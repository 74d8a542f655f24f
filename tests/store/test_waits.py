import asyncio
import threading

import pytest

from flow_memory import AsyncMemory, InvalidInput, Memory, TimedOut, WrongKind
from tests.servers import wait_until


def test_get_many_gives_each_key_as_it_was_given(store):
    store.put(7, [1])
    store.put("none", None)
    assert store.get_many([7, "none", "missing"], default=0) == {7: [1], "none": None, "missing": 0}
    assert store.get_many([]) == {}
    with pytest.raises(InvalidInput, match="Pass a list"):
        store.get_many("none")


def test_unseen_keeps_order_and_type(store):
    assert store.unseen("k", (1, 2)) == [1, 2]
    store.put("k", [*range(0, 2500, 2), {"a": 1, "b": 2}])
    assert store.unseen("k", range(2500)) == list(range(1, 2500, 2))
    assert store.unseen("k", [{"b": 2, "a": 1}, "0", (1,), 0]) == ["0", (1,)]
    store.put("k", "text")
    with pytest.raises(WrongKind):
        store.unseen("k", [1])


def test_scopes_names_those_that_hold_a_key(memory, project):
    memory.scope("deployment", "sync/production").put("k", 1)
    memory.scope("project").put("k", 1)
    with memory.scope("group", "only a lock").lock("l"):
        assert [memory.scopes(kind) for kind in ("deployment", "group", "project")] == [
            ["sync/production"],
            [],
            [project],
        ]
    with pytest.raises(InvalidInput):
        memory.scopes("facts")


def test_waiting_ends_with_the_value_or_names_the_cause(store):
    with pytest.raises(TimedOut, match="'k' was not written"):
        store.wait_for_key("k", timeout=0)
    store.put("k", None)
    assert store.wait_for_key("k", timeout=0) is None
    with pytest.raises(TimedOut, match="did not meet until="):
        store.wait_for_key("k", timeout=0.05, until=bool)
    store.put("k", "7")
    assert store.wait_for_key("k", timeout=None, until=lambda value: value > 6, return_as=int) == 7
    with pytest.raises(InvalidInput, match="timeout"):
        store.wait_for_key("k", timeout=-1)


async def test_waiting_holds_no_connection(real_url, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_MAX_CONNECTIONS", "1")
    store = AsyncMemory(real_url).scope("project")

    async def work():
        async with store.take("jobs", timeout=30) as job, store.lock("l"):
            return job.item

    waiting = asyncio.gather(store.wait_for_key("n", timeout=30, until=lambda n: n == 3), work(), work())
    async with store.lock("l"):
        for number in range(3):
            await asyncio.sleep(0.02)
            await store.add_to_list("jobs", number)
            await store.increment("n")
    assert sorted(await waiting) == [0, 1, 3]


def test_get_or_set_makes_a_value_once(store):
    with pytest.raises(ZeroDivisionError):
        store.get_or_set("k", lambda: 1 / 0)
    assert (
        store.get_or_set("k", lambda: (1, None), ttl=600, timeout=0) == store.get_or_set("k", pytest.fail) == [1, None]
    )
    assert store.info("k").expires_at and store.keys() == ["k"]
    assert store.get_or_set("none", lambda: None) is store.get_or_set("none", pytest.fail) is None


def test_those_who_wait_time_out_or_take_over(real_url, project):
    store, began, fail = Memory(real_url).scope("project"), threading.Event(), threading.Event()

    def first():
        with pytest.raises(ZeroDivisionError):
            store.get_or_set("k", lambda: began.set() or fail.wait(30) / 0)

    threading.Thread(target=first).start()
    wait_until(began.is_set)
    with pytest.raises(TimedOut, match="Another caller"):
        store.get_or_set("k", pytest.fail, timeout=0.05)
    fail.set()
    assert store.get_or_set("k", lambda: "second") == "second"


async def test_a_cancelled_maker_lets_the_next_one_in(real_url, project):
    store, began = AsyncMemory(real_url).scope("project"), asyncio.Event()

    async def endless():
        began.set()
        await asyncio.Event().wait()

    maker = asyncio.create_task(store.get_or_set("k", endless))
    await began.wait()
    maker.cancel()
    await asyncio.wait([maker])
    assert await store.get_or_set("k", lambda: asyncio.sleep(0, "made"), timeout=0) == "made"
