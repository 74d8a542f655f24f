"""Compares threads with the Agents SDK's RedisSession and LangGraph's SqliteSaver: python -m benchmarks.sessions"""

import asyncio
import tempfile
from functools import partial
from typing import TypedDict

from agents.extensions.memory import RedisSession
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

from benchmarks.measuring import in_turns, in_turns_async, redis_url, report
from flow_memory import AsyncMemory, Memory
from flow_memory.adapters.langgraph import FlowMemorySaver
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


class State(TypedDict):
    messages: list


def graph_call(saver, thread_id, earlier_calls=0):
    """Return a function that invokes a one-step graph with 20 messages of state, storing three checkpoints."""
    graph = StateGraph(State).add_node("step", lambda _: {"messages": TURN * 10}).add_edge(START, "step")
    call = partial(graph.compile(checkpointer=saver).invoke, {}, {"configurable": {"thread_id": thread_id}})
    for _ in range(earlier_calls):
        call()
    return call


def savers(name, memory, folder):
    ours = FlowMemorySaver(memory)
    with SqliteSaver.from_conn_string(f"{folder}/{name}.db") as peer:
        report(
            f"a graph's run, {name} / SqliteSaver", *in_turns(graph_call(ours, "a"), graph_call(peer, "a"), 10, 20), 1
        )
    report(
        f"at 6,000 checkpoints / a new thread, {name}",
        *in_turns(graph_call(ours, "b", 2000), graph_call(ours, "c"), 5, 10),
        1.2,
    )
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
            savers(backend, Memory(address), folder)
