"""Many processes, forks, event loops and cancelled calls."""

import asyncio
import gc
import multiprocessing
import random
import signal
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from flow_memory import AsyncMemory, Memory
from tests.servers import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def quick_garbage_collection():
    """Hides the objects of earlier tests from the collector, which takes over a second to go through them."""
    gc.freeze()
    yield
    gc.unfreeze()


def mixed_writes(store, worker, barrier):
    counts, popped, won = [], [], []
    barrier.wait(120)
    for number in range(100):
        counts.append(store.increment("count"))
        store.append("text", f"{worker}-{number}", separator=" ")
        store.add_to_list("queue", [worker, number])
        popped.append(store.pop_from_list("queue", end="first"))
        won += [("unique", number)] * store.add_to_list("unique", number, unique=True)
        won += [("put", number)] * store.put(f"first {number}", worker, if_absent=True)
        won += [("item", number)] * store.add_to_dictionary("dictionary", str(number), worker)
        store.update("updated", lambda old: old + 1, default=0)
        store.increment("paid", idempotency_key=number)
        with store.batch() as batch:
            batch.increment("from", -1)
            batch.increment("to")
        assert sum(batch.results) == 0
    return counts, popped, won


@pytest.mark.slow
def test_eight_processes_make_a_thousand_mixed_writes_each(real_url, project):
    store, spawn = Memory(real_url).scope("project"), multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(8, spawn) as workers:
        reports = list(workers.map(mixed_writes, [store] * 8, range(8), [manager.Barrier(8)] * 8))
    counts, popped, won = (sorted(each for some in part for each in some) for part in zip(*reports, strict=True))
    assert counts == list(range(1, 801))
    assert popped == [[worker, number] for worker in range(8) for number in range(100)]
    assert won == [(race, number) for race in ("item", "put", "unique") for number in range(100)]
    words = sorted(store.get("text").split(), key=lambda word: word[0])
    assert words == [f"{worker}-{number}" for worker, number in popped]
    assert (store.get("queue"), store.get("unique"), len(store.get("dictionary"))) == ([], list(range(100)), 100)
    assert [store.get(key) for key in ("count", "updated", "paid", "from", "to")] == [800, 800, 100, -800, 800]


def in_forks(count, work):
    """The exit codes of children that did the work."""
    children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(count)]
    for child in children:
        child.start()
    try:
        wait_until(lambda: not any(child.is_alive() for child in children), 60)
    finally:
        for child in children:
            child.kill()
    return [child.exitcode for child in children]


async def count_up(store, key, times):
    return await asyncio.gather(*(store.increment(key) for _ in range(times)))


@contextmanager
def repeating(*calls):
    """Repeats each call in a thread of its own, and gives the list of their results."""
    results, stop = [], threading.Event()

    def repeat(call):
        while not stop.is_set():
            results.append(call())

    with ThreadPoolExecutor(len(calls)) as threads:
        futures = [threads.submit(repeat, call) for call in calls]
        try:
            yield results
        finally:
            stop.set()
    for future in futures:
        future.result()


def test_children_forked_while_threads_are_in_mid_call_use_the_parents_stores(real_url, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_MAX_CONNECTIONS", "2")
    memory, awaited = Memory(real_url), AsyncMemory(real_url).scope("project")
    store = memory.scope("project")

    def child():
        memory.close()
        for _ in range(10):
            store.increment("children")
        asyncio.run(count_up(awaited, "children", 10))

    calls = [lambda: store.increment("parent")] * 3 + [lambda: asyncio.run(awaited.increment("parent"))]
    with repeating(*calls) as counts:
        wait_until(lambda: len(counts) > 20)
        assert in_forks(8, child) == [0] * 8
    assert sorted(counts) == list(range(1, store.get("parent") + 1))
    assert store.get("children") == 160


async def test_a_fork_inside_an_event_loop_leaves_the_parents_calls_alone(real_url, project):
    store = AsyncMemory(real_url).scope("project")

    def child():
        asyncio.run(count_up(store, "children", 10))
        gc.collect()

    await count_up(store, "parent", 10)
    under_way = asyncio.ensure_future(count_up(store, "parent", 10))
    for _ in range(3):
        await asyncio.sleep(0)
    assert in_forks(2, child) == [0, 0]
    assert sorted(await under_way + await count_up(store, "parent", 10)) == list(range(11, 31))
    assert await store.get("children") == 20


def test_blocking_calls_that_a_signal_interrupts_leave_the_store_usable(real_url, project):
    """This is how Prefect times out or cancels a flow that is not async."""
    store, chance = Memory(real_url).scope("project"), random.Random(6)

    def write():
        with store.batch() as batch:
            batch.increment("a")
            batch.increment("b")

    def child():
        write()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(1000):
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(0.00001, 0.0004))
                write()
                signal.setitimer(signal.ITIMER_REAL, 0)
        with ThreadPoolExecutor(1) as another_thread:
            another_thread.submit(store.increment, "after").result()

    assert in_forks(1, child) == [0]
    assert 0 < store.get("a") == store.get("b") < 1001
    assert store.get("after") == 1


def test_one_store_serves_several_event_loops_at_once(real_url, project):
    store = AsyncMemory(real_url).scope("project")
    with ThreadPoolExecutor(4) as threads:
        counts = threads.map(lambda _: asyncio.run(count_up(store, "n", 10)), range(20))
    assert sorted(count for some in counts for count in some) == list(range(1, 201))


@pytest.fixture
def named_url(redis_server, project):
    return f"{redis_server.url}?client_name={project}"


@pytest.fixture
def connections(redis_server, project):
    """Counts the connections to `named_url`, none of which may be left to the garbage collector."""
    gc.disable()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        yield lambda: sum(client["name"] == project for client in redis_server.client.client_list())
        gc.enable()
        gc.collect()
    assert [str(warning.message) for warning in caught] == []


@pytest.mark.parametrize("held", ["for good", "by the loop's work"])
def test_a_loop_that_ends_leaves_no_connection(named_url, connections, held):
    kept = AsyncMemory(named_url) if held == "for good" else None

    async def work():
        await count_up((kept or AsyncMemory(named_url)).scope("project"), "n", 5)
        assert connections() or not kept

    for _ in range(5):
        asyncio.run(work())
        wait_until(lambda: connections() == 0, 5)
    assert Memory(named_url).scope("project").get("n") == 25


def test_a_call_made_while_the_loop_shuts_down_leaves_no_connection(named_url, connections):
    store = AsyncMemory(named_url).scope("project")

    async def stream():
        try:
            yield await store.increment("n")
        finally:
            await asyncio.sleep(0.01)
            await store.increment("n")

    async def abandon(generator):
        await anext(generator)

    unfinished = stream()
    asyncio.run(abandon(unfinished))
    wait_until(lambda: connections() == 0, 5)
    assert asyncio.run(store.get("n")) == 2


def test_a_loop_that_ends_with_calls_under_way_leaves_no_connection(named_url, connections, redis_server):
    store = AsyncMemory(named_url).scope("project")

    async def leave():
        await count_up(store, "n", 5)
        redis_server.client.client_pause(300, all=False)
        calls = [asyncio.ensure_future(store.increment("n")) for _ in range(5)]
        await asyncio.sleep(0.01)
        return calls

    assert [call.cancelled() for call in asyncio.run(leave())] == [True] * 5
    wait_until(lambda: connections() == 0, 5)


async def test_a_cancelled_call_applies_whole_or_not_at_all_and_disturbs_no_other(real_url, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_MAX_CONNECTIONS", "3")
    store, chance = AsyncMemory(real_url).scope("project"), random.Random(6)
    acknowledged, cancelled = set(), set()

    async def write(item):
        async with store.batch() as batch:
            batch.add_to_list("items", item)
            batch.increment("n")
        acknowledged.add(item)

    async def work(worker):
        for item in range(worker * 50, worker * 50 + 50):
            call = asyncio.ensure_future(write(item))
            await asyncio.sleep(0)
            await asyncio.wait([call], timeout=chance.choice([0, 0.0005, 0.002, 30]))
            if call.cancel():
                cancelled.add(item)
            with suppress(asyncio.CancelledError):
                await call
            assert await store.increment(f"own {worker}", worker + 1) == (item % 50 + 1) * (worker + 1)

    await asyncio.gather(*map(work, range(6)))
    items = await store.get("items")
    assert cancelled and acknowledged and sorted([*cancelled, *acknowledged]) == list(range(300))
    assert len(items) == len(set(items)) == await store.get("n")
    assert set(items) - cancelled == acknowledged
