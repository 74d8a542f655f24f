"""What only Redis can get wrong."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from flow_memory import AsyncMemory, Memory, StoreUnavailable, WrongKind
from tests.servers import free_port, wait_until


@pytest.fixture
def store(redis_server, project):
    return Memory(redis_server.url).scope("group", "ticket:7")


def data_keys(redis_keys):
    return [key.partition("}:")[2] for key in redis_keys() if ":receipt" not in key]


def test_the_stored_format_is_that_of_version_1(store, redis_server, project, redis_keys):
    store.put("text", "é")
    store.put("empty", [])
    store.add_to_list("list", {"b": 1e16, "a": 1.5e-7})
    store.add_to_dictionary("dictionary", "a", 1)
    client, prefix = redis_server.client, f"flow-memory:{{{project}:group:ticket%3A7}}:"
    assert data_keys(redis_keys) == [
        *("counts:list", "digests:dictionary", "digests:list", "format"),
        *("key:dictionary", "key:empty", "key:list", "key:text", "keys", "order:dictionary", "stamps"),
    ]
    assert client.mget(prefix + "format", prefix + "key:text", prefix + "key:empty") == [b"1", '"é"'.encode(), b"[]"]
    assert client.lrange(prefix + "key:list", 0, -1) == [b'{"b":1e+16,"a":1.5e-7}']
    assert client.lindex(prefix + "digests:list", 0).hex() == "e72c7033e324842bbc567763d3a1822a"
    assert client.hgetall(prefix + "key:dictionary") == {b"a": b"1"}


def test_a_newer_format_is_refused_by_name(store, redis_server, redis_keys):
    store.put("k", 1)
    redis_server.client.set(next(key for key in redis_keys() if key.endswith(":format")), 2)
    for action in (lambda: store.get("k"), lambda: store.put("k", 2), store.clear):
        with pytest.raises(StoreUnavailable, match="format version 2"):
            action()


def test_removed_expired_and_undone_values_leave_nothing(store, redis_server, redis_keys):
    store.put("stays", 1)
    store.put("removed", {"a": [1]})
    store.put("expires", [1], ttl=0.01)
    with pytest.raises(WrongKind), store.batch() as batch:
        batch.put("removed", [2])
        batch.put("new", [2])
        batch.append("stays", "x")
    with store.batch() as batch:
        batch.put("removed", [2])
        batch.remove("removed")
    wait_until(lambda: not store.exists("expires"))
    store.increment("stays")
    assert data_keys(redis_keys) == ["format", "key:stays", "keys", "stamps"]
    assert redis_server.client.hkeys(redis_keys()[-1]) == [b"stays"]
    store.clear()
    assert redis_keys() == []


def test_every_key_of_a_run_carries_the_lease(redis_server, project, all_redis_keys):
    run = Memory(redis_server.url).scope("run", "r")
    run.add_to_list("list", 1, ttl=10**6, idempotency_key="x")
    run.add_to_dictionary("dictionary", "a", 1)
    run.append("text", "a")
    run.advance("watermark", 1)
    assert all(0 < redis_server.client.ttl(key) <= 86_400 for key in all_redis_keys())
    assert len(all_redis_keys()) == 20


def test_a_write_that_is_resent_across_a_clear_does_not_land_again(proxy, redis_server, project, all_redis_keys):
    store, direct = Memory(proxy.url).scope("project"), Memory(redis_server.url).scope("project")
    for write, result in [(partial(store.put, "card", "1234"), True), (partial(store.pop_from_list, "list"), None)]:
        direct.put("list", ["hunter2"])
        proxy.lose_next_reply(b"EVAL", meanwhile=direct.clear)
        assert (write(), direct.keys()) == (result, [])
    direct.put("n", 987_654_320)
    proxy.lose_next_reply(b"EVAL", meanwhile=direct.clear)
    with pytest.raises(StoreUnavailable, match="was applied, but its reply was lost"):
        store.increment("n")
    receipts = [redis_server.client.get(key) for key in all_redis_keys() if not key.endswith(":receipts")]
    assert sorted(receipt.partition(b"\n")[2] for receipt in receipts) == [b"1", b"?"]
    assert all(0 < redis_server.client.ttl(key) <= 300 for key in all_redis_keys())


def test_a_fact_that_is_resent_after_its_user_was_forgotten_stays_erased(proxy, redis_server, project):
    facts, direct = Memory(proxy.url).facts("ada"), Memory(redis_server.url)
    facts.add_memory("One")
    proxy.lose_next_reply(b"\r\nset_items\r\n", meanwhile=lambda: direct.forget_user_facts("ada"))
    facts.add_memory("Two")
    assert (proxy.lost, direct.users()) == (1, [])


def test_a_write_whose_reply_was_lost_applies_once(proxy, project):
    store = Memory(proxy.url).scope("project")

    def in_batch():
        with store.batch() as batch:
            batch.increment("n")
            batch.pop_from_list("missing")
            batch.add_to_list("list", "c")
        return batch.results

    for write, result in [
        (lambda: store.add_to_list("list", "a"), True),
        (lambda: store.add_to_list("list", "b", unique=True), True),
        (lambda: store.pop_from_list("list"), "b"),
        (lambda: store.put("lock", 1, if_absent=True), True),
        (in_batch, [1, None, True]),
        (lambda: asyncio.run(AsyncMemory(proxy.url).scope("project").increment("n")), 2),
        (lambda: store.update("n", lambda old: proxy.lose_next_reply() or old + 1), 3),
    ]:
        store.exists("warm")
        proxy.lose_next_reply(b"EVAL")
        assert write() == result
    assert (store.get("list"), store.get("n")) == (["a", "c"], 3)
    assert proxy.lost >= 7


def test_a_resent_clear_spares_what_was_written_since(proxy, redis_server, project):
    store, direct = Memory(proxy.url).scope("project"), Memory(redis_server.url).scope("project")
    store.put("old", 1)
    proxy.lose_next_reply(b"\r\nclear\r\n", meanwhile=lambda: direct.put("new", 1))
    store.clear()
    assert (proxy.lost, store.keys()) == (1, ["new"])


def test_an_action_or_a_batch_is_one_round_trip(proxy, project):
    store = Memory(proxy.url).scope("project")
    for _ in range(2):  # the first pass may have to load scripts
        before = proxy.requests
        store.put("k", [1])
        store.get("k")
        store.add_to_list("k", 2, unique=True, ttl=60, idempotency_key="x")
        with store.batch() as batch:
            batch.increment("n")
            batch.remove("k", if_value=[1, 2])
    assert proxy.requests - before == 4


def test_150_threads_wait_their_turn(store, redis_server):
    store.increment("n", 0)
    redis_server.client.client_pause(500)
    with ThreadPoolExecutor(150) as threads:
        assert sorted(threads.map(store.increment, ["n"] * 150)) == list(range(1, 151))


@pytest.mark.parametrize("trouble", ["down", "hung"])
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_server_that_does_not_answer_is_an_error_without_the_password(monkeypatch, trouble, mode):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.3")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if trouble == "hung" else free_port()
        url = f"redis://:hunter2@127.0.0.1:{port}"
        with pytest.raises(StoreUnavailable, match=f"key 'k' in the store at redis://127.0.0.1:{port}") as caught:
            if mode == "sync":
                Memory(url).scope("project").put("k", 1)
            else:
                asyncio.run(AsyncMemory(url).scope("project").put("k", 1))
    assert "hunter2" not in str(caught.value)
