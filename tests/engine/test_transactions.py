import asyncio

import pytest

from flow_memory import Conflict, Memory
from flow_memory.engine import commands
from flow_memory.engine.plans import follow, follow_async
from flow_memory.engine.transactions import transact


@pytest.fixture
def store(real_url, project):
    store = Memory(real_url).scope("project")
    store.put("accounts", {"a": 100})
    return store


def transfer(transaction):
    transaction.set("accounts", "a", (yield from transaction.get("accounts", "a")) - 1)
    transaction.set("accounts", "b", ((yield from transaction.get("accounts", "b")) or 0) + 1)
    transaction.add(commands.increment("transfers"))
    return (yield from transaction.get("accounts", "b"))


async def test_rivals_each_apply_once_blocking_or_async(store):
    def plan():
        return transact(store._namespace, 10, transfer)

    rivals = [follow_async(store._backend, plan()) for _ in range(10)]
    rivals += [asyncio.to_thread(follow, store._backend, plan()) for _ in range(10)]
    assert sorted(await asyncio.gather(*rivals)) == [(number, [b"%d" % number]) for number in range(1, 21)]
    assert store.get("accounts") == {"a": 80, "b": 20}


def test_a_dry_run_and_a_refusal_write_nothing(store):
    calls = []

    def refusing(transaction):
        calls.append((yield from transfer(transaction)))
        raise Conflict("No.")

    assert follow(store._backend, transact(store._namespace, 10, transfer, dry_run=True)) == (1, [])
    with pytest.raises(Conflict, match="No"):
        follow(store._backend, transact(store._namespace, 10, refusing))
    assert (calls, store.keys(), store.get("accounts")) == ([1], ["accounts"], {"a": 100})
