"""A Redis that cannot or will not serve: the error is clear, and the old data is whole."""

import resource
from contextlib import contextmanager, suppress

import pytest

from flow_memory import Job, Memory, StoreUnavailable
from tests.leases import kill
from tests.servers import RedisServer, wait_until
from tests.topologies import PASSWORD, PRODUCT_MARKS, replicated, subfolder

OLD = {"text": "a", "n": 1, "list": [1, 2, 3], "dictionary": {"a": 1, "b": 2}}
MAYBE_APPLIED = "may have been applied"


@pytest.fixture(params=PRODUCT_MARKS)
def binary(request):
    return request.param


@pytest.fixture
def server(tmp_path, binary):
    with RedisServer(subfolder(tmp_path, "redis"), binary=binary) as running:
        yield running


def filled(memory):
    store = memory.scope("project")
    for key, value in OLD.items():
        store.put(key, value)
    return store


def contents(store):
    return {key: store.get(key) for key in store.keys()}


def in_batch(store):
    with store.batch() as batch:
        batch.remove("text")
        batch.put("new", 1)


GROWING = [
    lambda store: store.put("list", "other"),
    lambda store: store.append("text", "b"),
    lambda store: store.increment("n"),
    lambda store: store.add_to_list("list", 4, max_length=2),
    lambda store: store.add_to_dictionary("dictionary", "c", 3),
    lambda store: store.update("n", lambda old: old + 1),
    in_batch,
]


def assert_writes_are_refused(store, words):
    for write in GROWING:
        with pytest.raises(StoreUnavailable, match=words) as caught:
            write(store)
        assert MAYBE_APPLIED not in str(caught.value)
    assert contents(store) == OLD


def test_a_full_redis_refuses_growth_and_allows_reads_and_removals(server, connect):
    store = filled(connect(server.url))
    server.client.config_set("maxmemory", 1)
    assert_writes_are_refused(store, "out of memory")
    assert store.get_from_dictionary("dictionary", "b") == 2

    assert store.pop_from_list("list", idempotency_key="x") == store.pop_from_list("list", idempotency_key="x") == 3
    assert store.remove_from_list("list", 1) and store.remove_from_dictionary("dictionary", "a")
    assert store.remove("n", if_value=1)
    with store.batch() as batch:
        batch.remove("text")
        batch.pop_from_list("list")
    assert contents(store) == {"list": [], "dictionary": {"b": 2}}
    store.clear()
    assert [key for key in server.client.keys() if b":receipt" not in key] == []


def test_a_queue_can_be_drained_and_mended_in_a_full_redis(server, connect):
    store = connect(server.url).scope("project")
    store.put("jobs", ["a", "b", "c"])
    kill(store.lock("door"))
    server.client.config_set("maxmemory", 1)

    with store.take("jobs") as job:
        job.put_back()
    with suppress(KeyError), store.take("jobs", max_attempts=1, dead_letter="dead"):
        raise KeyError
    assert (store.get("dead"), store.requeue("dead", "jobs")) == (["a"], 1)
    kill(store.take("jobs"))
    assert [store.release(hold) for hold in store.holds()] == [True, True]
    assert store.expire("jobs", 600)
    for item in "bca":
        with store.take("jobs") as job:
            assert job == Job(item, 1)
    assert (contents(store), store.holds()) == ({"jobs": [], "dead": []}, [])


@pytest.mark.parametrize("key", ["orders", "a:b", "~mine"])
def test_a_full_redis_names_the_users_key_and_none_of_ours(server, connect, key):
    store = connect(server.url).scope("project")
    server.client.config_set("maxmemory", 1)
    for refused in (
        lambda: store.once(key, 1, max_attempts=2, dead_letter="dead").__enter__(),
        lambda: store.lock(key).__enter__(),
        lambda: store.get_or_set(key, list),
        lambda: store.advance(key, 1),
        lambda: store.put(key, 1, history=2),
        lambda: store.add_to_list(key, 1, unique=True),
    ):
        with pytest.raises(StoreUnavailable, match=f"^Cannot use key '{key}' in .*out of memory"):
            refused()
    assert (store.keys(), store.holds()) == ([], [])


def test_threads_and_facts_can_be_read_and_removed_in_a_full_redis(server, connect):
    memory = connect(server.url)
    threads = [memory.thread(name) for name in "ab"]
    for thread in threads:
        thread.add({"role": "user", "content": "Hi"})
    facts = memory.facts("ada", "reviewer")
    tea, _, _ = (facts.add_memory(text, category=text.split()[1]) for text in ("Likes tea", "Has cats", "Plays go"))
    facts.update_memory(tea.item_id, "Likes green tea")
    facts.update_identity({"tone": "brief"})
    server.client.config_set("maxmemory", 1)

    for write in (
        lambda: threads[0].add({"role": "user", "content": "More"}),
        lambda: facts.add_memory("Lives in Oslo"),
        lambda: facts.update_memory(tea.item_id, "Likes coffee"),
    ):
        with pytest.raises(StoreUnavailable, match="out of memory"):
            write()
    assert (memory.threads(), threads[0].retrieve().message_count) == (["a", "b"], 1)
    assert [item.content for item in facts.get_memory(query="tea")] == ["Likes green tea"]

    threads[0].clear()
    threads[1].clear(idempotency_key="x")
    facts.delete_memory(tea.item_id)
    assert facts.delete_category("cats") == 1
    assert facts.update_identity({"tone": ""}) == {}
    assert (memory.threads(), [item.content for item in facts.get_memory()], facts.history()) == ([], ["Plays go"], [])
    memory.forget_user_facts("ada")
    assert memory.users() == []


def test_removing_from_a_redis_that_filled_up_makes_room(server):
    store, written = Memory(server.url).scope("project"), 0
    server.client.config_set("maxmemory", server.client.info("memory")["used_memory"] + 3_000_000)
    with pytest.raises(StoreUnavailable, match="out of memory"):
        while written < 1000:
            written += store.add_to_list("list", "x" * 20_000)
    assert len(store.get("list")) == written > 10
    assert store.remove("list")
    wait_until(lambda: not server.client.info("memory")["lazyfree_pending_objects"])
    assert store.put("list", ["x" * 20_000])


def test_a_replica_serves_reads_and_refuses_writes(tmp_path, binary, connect):
    with replicated(tmp_path, binary=binary) as (master, replica):
        filled(connect(master.url, wait_for_replicas=1))
        store = connect(replica.url, wait_for_replicas=0).scope("project")
        assert_writes_are_refused(store, "read-only replica")
        for removal in (store.clear, lambda: store.remove("n")):
            with pytest.raises(StoreUnavailable, match="read-only replica"):
                removal()
        assert contents(store) == OLD


@pytest.mark.parametrize("credentials", ["", f":{PASSWORD}-wrong@", f"nobody:{PASSWORD}@"])
def test_a_wrong_password_is_tried_once_and_not_shown(server, connect, credentials):
    server.client.config_set("requirepass", PASSWORD)
    store = filled(connect(server.url.replace("//", f"//:{PASSWORD}@")))
    before = server.client.info("stats")["total_connections_received"]
    with pytest.raises(StoreUnavailable, match="user name or password") as caught:
        connect(server.url.replace("//", f"//{credentials}")).scope("project").put("n", 2)
    assert server.client.info("stats")["total_connections_received"] == before + 1
    assert PASSWORD not in str(caught.value) and MAYBE_APPLIED not in str(caught.value)
    assert contents(store) == OLD


def test_a_write_sent_to_a_hung_server_is_an_error_and_safe_to_repeat(server, connect):
    store = filled(connect(server.url))
    impatient = connect(server.url, timeout=1).scope("project")
    assert impatient.increment("n", 0) == 1
    with server.frozen():
        with pytest.raises(StoreUnavailable, match=f"did not answer.*FLOW_MEMORY_TIMEOUT.*{MAYBE_APPLIED}"):
            impatient.increment("n", idempotency_key="x")
        with pytest.raises(StoreUnavailable, match="did not answer") as caught:
            impatient.get("n")
        assert MAYBE_APPLIED not in str(caught.value)
    assert impatient.increment("n", idempotency_key="x") == 2
    assert contents(store) == {**OLD, "n": 2}


def test_after_a_failed_snapshot_writes_are_refused_until_the_disk_is_back(server, connect, tmp_path):
    store = filled(connect(server.url))
    server.client.config_set("save", "3600 1")

    def snapshot_gives(status):
        server.client.bgsave()
        wait_until(lambda: not server.client.info("persistence")["rdb_bgsave_in_progress"])
        assert server.client.info("persistence")["rdb_last_bgsave_status"] == status

    with full_disk(server, 1):
        snapshot_gives("err")
        assert_writes_are_refused(store, "cannot write to its disk")
    snapshot_gives("ok")
    assert store.increment("n") == 2


@contextmanager
def full_disk(server, size):
    """No file of the server's can grow past `size`."""
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    yield
    if server.process.poll() is None:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)


@pytest.mark.slow
def test_a_write_that_misses_the_append_only_file_is_never_acknowledged(tmp_path, binary, connect):
    with RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always", binary=binary) as server:
        store, written = filled(connect(server.url, timeout=2)), 0
        with full_disk(server, 200_000):
            with pytest.raises(StoreUnavailable, match=MAYBE_APPLIED):
                while written < 1000:
                    written += store.add_to_list("log", f"{written:05000}")
            assert server.process.wait(30) == 1  # Redis gives up rather than answer
        server.start()
        assert contents(store) == {**OLD, "log": [f"{number:05000}" for number in range(written)]}
        assert written > 10


def test_valkeys_own_scheme_is_taken(redis_server, project):
    store = Memory(redis_server.url.replace("redis:", "valkey:")).scope("project")
    assert store.increment("n") == Memory(redis_server.url).scope("project").get("n") == 1


def test_a_disabled_wait_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_WAIT_FOR_REPLICAS", "1")
    with RedisServer(tmp_path, "--rename-command", "WAIT", "") as server:
        with pytest.raises(StoreUnavailable, match=r"WAIT is disabled.*may have been applied"):
            Memory(server.url).scope("project").put("k", 1)
        assert Memory(server.url).scope("project").get("k") == 1


def test_a_server_at_its_maxclients_is_named(tmp_path, connect):
    with RedisServer(tmp_path) as server:
        server.client.config_set("maxclients", 1)
        with pytest.raises(StoreUnavailable, match="reached its maxclients"):
            connect(server.url, timeout=0.5).scope("project").put("k", 1)
