import asyncio
import subprocess
import sys
import time

import pytest

from flow_memory import AsyncMemory, Memory, WrongKind
from tests.servers import wait_until


def is_mine(store, item="a.csv"):
    with store.once("done", item) as mine:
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


def test_a_live_holder_keeps_its_claim_past_the_lease(real_url, project):
    store = Memory(real_url).scope("project")
    with store.once("done", "a.csv", lease=1):
        time.sleep(2.2)
        assert is_mine(store) is False


def test_a_killed_holders_claim_ends_with_its_lease(real_url, project):
    code = f"""
from flow_memory import Memory
with Memory({real_url!r}).scope("project").once("done", "a.csv", lease=1):
    print(flush=True)
    input()
"""
    store = Memory(real_url).scope("project")
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert is_mine(store) is False
        holder.kill()
    wait_until(lambda: is_mine(store))


@pytest.mark.parametrize("turns", [1, 2, 5, 200])
async def test_a_cancelled_holder_frees_the_item(real_url, project, turns):
    store = AsyncMemory(real_url).scope("project")

    async def hold():
        async with store.once("done", 1):
            await asyncio.Event().wait()

    holder = asyncio.create_task(hold())
    for _ in range(turns):
        await asyncio.sleep(0)
    holder.cancel()
    await asyncio.wait([holder])
    async with store.once("done", 1) as mine:
        assert mine is True


def test_an_item_that_cannot_be_recorded_is_freed(store):
    with pytest.raises(WrongKind), store.once("done", "a.csv"):
        store.put("done", "text")
    store.remove("done")
    assert is_mine(store) is True
