import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest

from flow_memory import AsyncMemory, Memory


def work(store, worker):
    claimed = []
    for number in range(25):
        store.add_to_list("items", [worker, number])
        store.add_to_list("unique", number, unique=True)
        store.update("count", lambda old: old + 1, default=0)
        with store.once("done", number) as mine:
            claimed += [number] * mine
    return claimed


@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
@pytest.mark.slow
def test_eight_writers_lose_and_repeat_nothing(real_url, project, pool):
    store = Memory(real_url).scope("project")
    with pool(8) as workers:
        claimed = [number for some in workers.map(work, [store] * 8, range(8)) for number in some]
    assert sorted(store.get("items")) == [[worker, number] for worker in range(8) for number in range(25)]
    assert store.get("count") == 200
    assert sorted(store.get("unique")) == sorted(store.get("done")) == sorted(claimed) == list(range(25))


async def test_150_async_calls_at_once_wait_their_turn(real_url, project):
    store = AsyncMemory(real_url).scope("project")
    assert sorted(await asyncio.gather(*(store.increment("n") for _ in range(150)))) == list(range(1, 151))


async def test_update_awaits_an_async_function(real_url, project):
    async def double(old):
        return old * 2

    assert await AsyncMemory(real_url).scope("project").update("k", double, default=2) == 4
