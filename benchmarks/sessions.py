"""Our Session beside the OpenAI Agents SDK's RedisSession, on one Redis: python -m benchmarks.sessions"""

import asyncio

from agents.extensions.memory import RedisSession

from benchmarks.measuring import in_turns_async, redis_url, report
from flow_memory import AsyncMemory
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


if __name__ == "__main__":
    with redis_url() as url:
        asyncio.run(main(url))
