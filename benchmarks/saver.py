"""Measures what LangGraph's threads take of Redis, and times a run against SqliteSaver: python -m benchmarks.saver"""

import secrets
import tempfile
from functools import partial
from typing import TypedDict

import redis
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.measuring import in_turns, redis_url, report
from flow_memory import Memory
from flow_memory.adapters.langgraph import FlowMemorySaver

TURN = [{"role": "user", "content": "q" * 220}, {"role": "assistant", "content": "a" * 215}]


class State(TypedDict):
    messages: list


def one_step(state, node):
    return StateGraph(state).add_node("step", node).add_edge(START, "step")


def answer(state):
    return {"messages": [AIMessage(secrets.token_hex(250))]}


def answer_and_trim(state):
    return {"messages": [*(RemoveMessage(old.id) for old in state["messages"][:-99]), *answer(state)["messages"]]}


class ToolCaller(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def agent_with_a_tool():
    def look_up() -> str:
        """Look something up."""
        return secrets.token_hex(125)

    def replies():
        while True:
            yield AIMessage("", tool_calls=[{"name": "look_up", "args": {}, "id": secrets.token_hex(8)}])
            yield secrets.token_hex(125)

    return create_agent(ToolCaller(messages=replies()), [look_up]).builder


def turn(graph, thread_id):
    """Add 1 kB to a chat: a question of 500 characters, and its answer."""
    graph.invoke({"messages": [secrets.token_hex(250)]}, {"configurable": {"thread_id": thread_id}})


def sizes(url):
    client = redis.Redis.from_url(url)
    chat = one_step(MessagesState, answer)
    cases = {
        "a chat": chat,
        "a chat that keeps 100 messages": one_step(MessagesState, answer_and_trim),
        "a chat in a subgraph": one_step(MessagesState, chat.compile()),
        "an agent that calls a tool in each turn": agent_with_a_tool(),
    }
    for number, (name, built) in enumerate(cases.items()):
        graph, taken = built.compile(checkpointer=FlowMemorySaver(Memory(url))), {}
        for turns in range(1, 301):
            turn(graph, f"size-{number}")
            if turns in (50, 150, 300):
                keys = client.scan_iter(f"*:size-{number}}}:*")
                taken[turns] = sum(client.memory_usage(key, samples=0) for key in keys) / 1e6
        print(f"{name:<44}", "   ".join(f"{turns} turns {size:5.2f} MB" for turns, size in taken.items()), flush=True)


def graph_call(saver, thread_id, earlier_calls=0):
    """Return a function that invokes a one-step graph with 20 messages of state, storing three checkpoints."""
    graph = one_step(State, lambda _: {"messages": TURN * 10}).compile(checkpointer=saver)
    call = partial(graph.invoke, {}, {"configurable": {"thread_id": thread_id}})
    for _ in range(earlier_calls):
        call()
    return call


def speeds(name, memory, folder):
    ours = FlowMemorySaver(memory)
    with SqliteSaver.from_conn_string(f"{folder}/{name}.db") as peer:
        times = in_turns(graph_call(ours, "a"), graph_call(peer, "a"), 60, 5)
        report(f"a graph's run, {name} / SqliteSaver", *times, 1)
        chats = [one_step(MessagesState, answer).compile(checkpointer=saver) for saver in (ours, peer)]
        times = in_turns(*(partial(turn, chat, "chat") for chat in chats), 150, 1)
        report(f"a turn of a chat of 150, {name} / SqliteSaver", *times, 1)
    times = in_turns(graph_call(ours, "b", 2000), graph_call(ours, "c"), 20, 5)
    report(f"at 6,000 checkpoints / a new thread, {name}", *times, 1.2)


if __name__ == "__main__":
    with redis_url() as url, tempfile.TemporaryDirectory() as folder:
        sizes(url)
        for backend, address in (("Redis", url), ("SQLite", f"sqlite:///{folder}/memory.db")):
            speeds(backend, Memory(address), folder)
