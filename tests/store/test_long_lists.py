"""Work on long lists and many keys follows what was asked, and gives the same results as on short ones."""

import random
import sqlite3
import tracemalloc
from contextlib import closing, suppress
from functools import partial

import pytest

from flow_memory import LimitExceeded, Memory, WrongKind
from flow_memory.store.retries.run_memory import RunMemory
from tests.servers import wait_until


@pytest.fixture
def store(real_url, project):
    return Memory(real_url).scope("project")


def calls(server):
    return {name.removeprefix("cmdstat_"): each["calls"] for name, each in server.client.info("commandstats").items()}


@pytest.mark.parametrize("length", [5, 40, 3000])
@pytest.mark.slow
def test_a_batch_of_removals_among_other_writes_ends_as_a_python_list_would(store, length):
    chance = random.Random(length)
    store.put("text", "a")
    for round_ in range(25):
        before = [chance.randrange(length) for _ in range(length)]
        store.put("k", before)
        model, results = list(before), []
        with suppress(WrongKind), store.batch() as batch:
            for _ in range(80):
                item, roll = chance.randrange(length), chance.random()
                if roll < 0.55:
                    batch.remove_from_list("k", item)
                    results.append(item in model and not model.remove(item))
                elif roll < 0.8:
                    batch.pop_from_list("k", end="first" if roll < 0.65 else "last")
                    results.append(model.pop(0 if roll < 0.65 else -1) if model else None)
                else:
                    cap = chance.randint(1, length) if roll > 0.98 else None
                    batch.add_to_list("k", item, max_length=cap)
                    model, results = [*model, item][-(cap or 10**6) :], [*results, True]
            if round_ % 3 == 0:
                batch.increment("text")
                model, results = before, []
        assert (store.get("k"), batch.results) == (model, results)
        assert store.unseen("k", range(length)) == sorted(set(range(length)) - set(model))
        assert store.remove("k", if_value=model)


def test_removals_share_one_walk_along_the_list(redis_server, project):
    store = Memory(redis_server.url).scope("project")
    store.put("k", list(range(20_000)))
    redis_server.client.config_resetstat()
    with store.batch() as batch:
        for item in range(5000, 15_000, 10):
            batch.remove_from_list("k", item)
    made = calls(redis_server)
    assert (made["lrem"], made["lrange"]) == (2, 15) and made["lpos"] <= 5


def test_a_long_trim_keeps_the_newest_and_the_expiry(store, real_url, redis_server):
    store.put("k", list(range(30_000)), ttl=600)
    redis_server.client.config_resetstat()
    store.add_to_list("k", "new", max_length=3)
    assert sum(calls(redis_server).values()) < 100
    assert (store.get("k"), store.unseen("k", [0, 29_999]), store.keys()) == ([29_998, 29_999, "new"], [0], ["k"])
    assert store.info("k").expires_at


@pytest.mark.slow
def test_a_long_trim_keeps_a_threads_system_message(real_url, project):
    messages = [{"role": "user" if number else "system", "content": str(number)} for number in range(11_000)]
    Memory(real_url).thread("t", max_messages=0).add(messages[:-1])
    assert Memory(real_url).thread("t", max_messages=3).add(messages[-1]).messages == [messages[0], *messages[-2:]]


def test_a_long_list_is_read_without_a_copy_in_lua_even_if_it_is_replaced_meanwhile(proxy, redis_server, project):
    store, direct = Memory(proxy.url).scope("project"), Memory(redis_server.url).scope("project")
    for replacement in (list(range(5000)), "text", []):
        direct.put("k", list(range(2000)))
        proxy.before_request = lambda data, new=replacement: (
            data.startswith(b"*4\r\n$6\r\nLRANGE") and direct.put("k", new)
        )
        assert store.get("k") == replacement


@pytest.mark.slow
def test_a_lease_is_renewed_in_slices_that_reach_every_key_and_receipt(real_url, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_RUN_TTL", "3")
    with Memory(real_url).scope("run", "r").batch() as batch:
        batch.put("brief", 1)
        for number in range(1500):
            batch.increment(number, idempotency_key="x")
    monkeypatch.setenv("FLOW_MEMORY_RUN_TTL", "600")
    run, requests = Memory(real_url).scope("run", "r"), []
    perform = run._backend.perform
    with monkeypatch.context() as patch:
        patch.setattr(run._backend, "perform", lambda request: requests.append(1) or perform(request))
        RunMemory(run, journaled=False).renew()
    run.expire("brief", 3)
    wait_until(lambda: not run.exists("brief"))
    with run.batch() as batch:
        for number in range(1500):
            batch.increment(number, 5, idempotency_key="x")
    assert (len(run.keys()), set(batch.results)) == (1500, {1}) and len(requests) >= 6


def test_a_large_request_is_sent_once_however_short_the_time_out(proxy, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.2")
    sent = []
    proxy.before_request = lambda data: sent.append(b"\r\nEVAL" in data[:30])
    with Memory(proxy.url).scope("project").batch() as batch:
        for number in range(20_000):
            batch.put(number, number)
    assert sum(sent) == 1


@pytest.mark.parametrize("key", ["other", "k"])
def test_sqlite_deletes_an_expired_list_a_slice_at_a_time(tmp_path, key):
    store = Memory(f"sqlite:///{tmp_path}/memory.db").scope("project")
    store.put("k", list(range(350)), ttl=0.5)
    wait_until(lambda: not store.exists("k"))
    left = []
    with closing(sqlite3.connect(tmp_path / "memory.db")) as file:
        for number in range(4):
            store.put(key, number)
            left += file.execute("SELECT (SELECT count(*) FROM items), count(*) FROM entries").fetchall()
    assert (left, store.get(key)) == ([(250, 2), (150, 2), (50, 2), (0, 1)], 3)


@pytest.mark.slow
def test_sqlite_checkpoints_only_while_no_other_can_commit(tmp_path, monkeypatch):
    path, connect, blocked = tmp_path / "memory.db", sqlite3.connect, []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(path, timeout=0)) as rival:
                try:
                    rival.execute("BEGIN IMMEDIATE")
                    blocked.append(False)
                except sqlite3.OperationalError:
                    blocked.append(True)

    def traced(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    store = Memory(f"sqlite:///{path}").scope("project")
    for number in range(30):
        store.put("k", str(number % 10) * 1_000_000)
    assert len(blocked) >= 4 and all(blocked) and (tmp_path / "memory.db-wal").stat().st_size < 8 << 20


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_small_item_takes_little_memory(store):
    assert peak_bytes(lambda: store.put("k", list(range(10_000)))) < 10_000 * 500


def test_what_is_far_past_the_limit_is_refused_before_it_is_encoded(flow_memory):
    def refused(call):
        with pytest.raises(LimitExceeded):
            call()

    store, megabyte, text = flow_memory.scope("project"), "x" * 10**6, "x" * 50 * 10**6
    message = {"role": "user", "content": megabyte}
    for call in (
        lambda: store.put("k", text),
        lambda: store.put("k", [megabyte] * 2000),
        lambda: store.add_to_list("k", {"a": [[megabyte] * 1000] * 1000}),
        lambda: store.append("k", text),
        lambda: flow_memory.thread("t").add([message] * 2000),
        lambda: flow_memory.facts("ada").add_memory(text),
    ):
        assert peak_bytes(partial(refused, call)) < 10 * 10**6


def test_a_batch_is_refused_as_it_passes_the_limit_and_stays_refused(flow_memory):
    store = flow_memory.scope("project")
    with pytest.raises(LimitExceeded, match="The batch"), store.batch() as batch, suppress(LimitExceeded):
        for number in range(2000):
            batch.put(number, "x" * 10**6)
    assert (number, store.keys()) == (33, [])
