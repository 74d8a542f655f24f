"""Times LangGraph's store, alone and beside other users' items: python -m benchmarks.langgraph_store"""

import random
import tempfile
from functools import partial

from langgraph.store.base import PutOp

from benchmarks.measuring import in_turns, redis_url, report
from flow_memory import Memory
from flow_memory.adapters.langgraph import FlowMemoryBaseStore
from tests.servers import PostgresServer

WORDS = ["tea", "Lisbon", "works", "sister", "runs", "allergic", "piano", "Monday", "prefers", "train", "dog", "email"]
USER, OTHERS = ("memories", "user-100"), 200


def fill(store, namespace, count):
    rng = random.Random(1)
    store.batch([PutOp(namespace, str(n), {"content": " ".join(rng.choices(WORDS, k=8))}) for n in range(count)])


def main(backend, url):
    crowded, alone = (FlowMemoryBaseStore(Memory(url, name), owner=lambda labels: labels[1]) for name in "ab")
    for number in range(OTHERS + 1):
        fill(crowded, ("memories", f"user-{number}"), 100)
    fill(alone, USER, 100)
    for case, call in {
        "put": lambda store: store.put(USER, "0", {"content": "Drinks tea"}),
        "get": lambda store: store.get(USER, "0"),
        "query of 100": lambda store: store.search(USER, query="What does she drink?"),
    }.items():
        times = in_turns(partial(call, crowded), partial(call, alone), rounds=10, calls=10)
        report(f"{case}, 20,000 others / none, {backend}", *times, target=1.2)
    fill(alone, large := ("memories", "large"), 2000)
    times = in_turns(*(partial(alone.search, each, query="What does she drink?") for each in (large, USER)), 5, 4)
    report(f"query of 2,000 / of 100, {backend}", *times, target=20)


if __name__ == "__main__":
    with redis_url() as redis, tempfile.TemporaryDirectory() as folder, PostgresServer() as postgres:
        main("SQLite", f"sqlite:///{folder}/memory.db")
        main("Redis", redis)
        main("PostgreSQL", postgres.database(pgvector=False))
