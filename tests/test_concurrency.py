"""When a cancellation reaches the caller, the write has either happened or never will."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from flow_memory import AsyncMemory, Memory
from flow_memory.backends.sql.sqlite import SQLiteRows
from flow_memory.concurrency import Workers
from flow_memory.facts import facts as facts_module
from flow_memory.facts import search
from flow_memory.nodes import aio
from flow_memory.store.store import Store
from tests.servers import wait_until


class Hold:
    """Stops the calls of a function at their start, until released."""

    def __init__(self, monkeypatch, owner, name):
        self.reached, self.released, self.ended = threading.Event(), threading.Event(), threading.Event()
        real = getattr(owner, name)

        def held(*args, **kwargs):
            self.reached.set()
            self.released.wait(30)
            try:
                return real(*args, **kwargs)
            finally:
                self.ended.set()

        monkeypatch.setattr(owner, name, held)


async def cancel_at(hold, call):
    task = asyncio.ensure_future(call)
    assert await asyncio.to_thread(hold.reached.wait, 30)
    task.cancel()
    return task


@pytest.mark.parametrize("through", ["facts", "tool", "facts node", "store node"])
async def test_a_write_in_a_worker_does_not_begin_after_its_cancellation(real_url, project, monkeypatch, through):
    monkeypatch.setenv("FLOW_MEMORY_URL", real_url)
    facts = AsyncMemory().facts("ada")
    (tool,) = await facts.tools(["add_memory"])
    hold = Hold(monkeypatch, *((Store, "put") if through == "store node" else (facts_module, "write_and_compact")))
    call = {
        "facts": lambda: facts.add_memory("Late"),
        "tool": lambda: tool("Late"),
        "facts node": lambda: aio.facts.add_memory.fn("Late", user_id="ada"),
        "store node": lambda: aio.put.fn("k", "Late", scope="project"),
    }[through]
    with pytest.raises(asyncio.CancelledError):
        await (await cancel_at(hold, call()))
    hold.released.set()
    assert await asyncio.to_thread(hold.ended.wait, 30)
    assert (Memory().users(), Memory().scope("project").keys()) == ([], [])


async def test_a_write_that_has_begun_ends_before_its_cancellation_is_raised(flow_memory, monkeypatch):
    hold = Hold(monkeypatch, SQLiteRows, "add_items")
    task = await cancel_at(hold, AsyncMemory().scope("project").add_to_list("k", 1))
    assert not (await asyncio.wait([task], timeout=0.05))[0]
    task.cancel()
    hold.released.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert flow_memory.scope("project").get("k") == [1]


async def test_so_it_does_in_a_scope_that_cancels_every_await(proxy, redis_server, project):
    store, direct = AsyncMemory(proxy.url).scope("project"), Memory(redis_server.url).scope("project")
    await store.increment("n")
    released = threading.Event()
    proxy.before_request = lambda data: b"\r\nincrement\r\n" in data and released.wait(30)
    with anyio.move_on_after(0.1) as scope:
        await store.increment("n")
    late = redis_server.refusals("REFUSED")
    released.set()
    await asyncio.to_thread(wait_until, lambda: redis_server.refusals("REFUSED") > late)
    assert scope.cancelled_caught and direct.get("n") == 1


async def test_work_that_found_no_thread_never_writes(flow_memory, monkeypatch):
    workers, store = Workers("test", 2), flow_memory.scope("project")

    def refuse(_):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(threading.Thread, "start", refuse)
        await workers.run(store.put, "k", 1)
    assert await workers.run(store.keys) == []


async def test_searches_that_wait_for_the_model_hold_up_no_other_call(real_url, project, monkeypatch):
    class Embedder:
        name = "slow"

        def embed(self, texts):
            if texts != ["tea"]:
                embedded.extend(texts)
                released.wait(30)
            return [b"\x00\x3c\x00\x00"] * len(texts)

    embedded, released, memory = [], threading.Event(), AsyncMemory(real_url)
    monkeypatch.setattr(search, "load_embedder", lambda _: Embedder())
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    facts, store = memory.facts("ada"), memory.scope("project")
    item = await facts.add_memory("Likes tea")
    searches = asyncio.gather(*(facts.get_memory(query="tea") for _ in range(40)))
    await asyncio.to_thread(wait_until, lambda: embedded)
    assert (await store.put("k", 1), await store.get("k"), await facts.get_memory()) == (True, 1, [item])
    assert not searches.done()
    released.set()
    assert (await searches, embedded) == ([[item]] * 40, ["Likes tea"])
