"""Compares threads with the Agents SDK's RedisSession: python -m benchmarks.sessions"""

import asyncio
import tempfile
from functools import partial

from agents.extensions.memory import RedisSession

from benchmarks.measuring import in_turns, in_turns_async, redis_url, report
from flow_memory import AsyncMemory, Memory
from flow_memory.adapters.openai_agents import FlowMemorySession

TURN = [{"role": "user", "content": "q" * 220}, {"role": "assistant", "content": "a" * 215}]


async def main(url):
    ours, peer = FlowMemorySession("s", AsyncMemory(url)), RedisSession.from_url("s", url=url)
    times = await in_turns_async(lambda: ours.add_items(TURN), lambda: peer.add_items(TURN))
    report("Session.add_items, two items / RedisSession", *times, target=0.5)
    for session in (ours, peer):
        await session.clear_session()
        await session.add_items(TURN * 25)
    report(
        "Session.get_items, 50 items / RedisSession", *await in_turns_async(ours.get_items, peer.get_items), target=1
    )
    await peer.close()


def long_threads(name, memory):
    threads = [memory.thread(str(size), 0, 2000) for size in (100_000, 100)]
    for thread, size in zip(threads, (100_000, 100), strict=True):
        thread.add(TURN * (size // 2), with_messages=False)
    report(
        f"add at 100,000 messages / at 100, {name}",
        *in_turns(*(partial(each.add, TURN, with_messages=False) for each in threads), 5),
        1.2,
    )


if __name__ == "__main__":
    with redis_url() as url, tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(url))
        for backend, address in (("Redis", url), ("SQLite", f"sqlite:///{folder}/memory.db")):
            long_threads(backend, Memory(address))
