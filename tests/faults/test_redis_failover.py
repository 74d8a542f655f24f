"""Waiting for replicas, and a change of master under Sentinel."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from flow_memory import Memory, StoreUnavailable
from tests.faults.load import Load
from tests.servers import Proxy, RedisServer, wait_until
from tests.topologies import PASSWORD, PRODUCT_MARKS, Sentinels, replicated

UNCONFIRMED = "only 0 of the 1 replicas.*may have been applied"


@pytest.fixture(params=PRODUCT_MARKS)
def pair(request, tmp_path):
    with replicated(tmp_path, binary=request.param) as servers:
        yield servers


def promote(replica):
    replica.client.replicaof("NO", "ONE")
    return Memory(replica.url).scope("project")


@pytest.mark.slow
def test_only_a_write_that_waited_is_sure_to_outlive_the_master(pair, connect):
    master, replica = pair
    careful = connect(master.url, wait_for_replicas=1, timeout=2).scope("project")
    hasty = connect(master.url, wait_for_replicas=0).scope("project")
    assert careful.put("waited", 1)
    with replica.frozen():
        master.client.client_kill_filter(_type="replica")
        assert hasty.put("did not wait", 1)
        with pytest.raises(StoreUnavailable, match=UNCONFIRMED):
            careful.put("unconfirmed", 1)
        master.kill()
    assert promote(replica).keys() == ["waited"]


def test_an_unconfirmed_write_applies_once_and_its_repeat_waits_too(pair, connect):
    master, replica = pair
    store = connect(master.url, wait_for_replicas=1, timeout=1).scope("project")
    with replica.frozen():
        for _ in range(2):
            with pytest.raises(StoreUnavailable, match=UNCONFIRMED):
                store.increment("n", idempotency_key="x")
            assert store.get("n") == 1
    assert connect(master.url, timeout=30).scope("project").increment("n", idempotency_key="x") == 1
    master.kill()
    assert promote(replica).get("n") == 1


@pytest.mark.parametrize("op", ["increment", "clear"])
@pytest.mark.slow
def test_a_resend_on_a_new_connection_waits_for_the_first_try(pair, connect, op):
    master, replica = pair
    with Proxy(master.port) as proxy:
        store = connect(proxy.url, wait_for_replicas=1, timeout=2).scope("project")
        store.clear()
        store.increment("n")

        def freeze_first(request):
            """The replica confirms all that comes before the operation, and nothing after."""
            if f"\r\n{op}\r\n".encode() in request:
                proxy.before_request = lambda request: None
                replica.freeze()

        proxy.before_request = freeze_first
        proxy.lose_next_reply(f"\r\n{op}\r\n".encode())
        with pytest.raises(StoreUnavailable, match=UNCONFIRMED):
            store.clear() if op == "clear" else store.increment("n")
        assert (proxy.lost, store.get("n")) == (1, None if op == "clear" else 2)


def test_a_resend_to_the_new_master_finds_its_receipt_there(tmp_path, connect):
    with replicated(tmp_path) as (master, replica), Proxy(master.port) as proxy:
        store = connect(proxy.url).scope("project")
        store.put("queue", [1, 2, 3])

        def fail_over():
            wait_until(lambda: Memory(replica.url).scope("project").get("queue") == [1, 2])
            promote(replica)
            proxy.lead_to(replica.port)

        proxy.lose_next_reply(b"EVAL", meanwhile=fail_over)
        assert (store.pop_from_list("queue"), proxy.lost) == (3, 1)
        assert Memory(replica.url).scope("project").get("queue") == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_sentinel_failover_under_load_loses_nothing_that_waited(tmp_path, monkeypatch, fault):
    monkeypatch.setenv("FLOW_MEMORY_WAIT_FOR_REPLICAS", "1")
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "45")
    with replicated(tmp_path, 2) as (master, *replicas), Sentinels(tmp_path, master) as sentinels:
        sentinels.wait_until_able_to_fail_over()
        for server in (master, *replicas):
            server.client.config_set("min-replicas-to-write", 1)
        with Load(sentinels.url) as load:
            load.advance()
            getattr(master, fault)()
            load.advance()
        load.assert_exact()
        wait_until(lambda: sentinels.master_ports() <= {replica.port for replica in replicas})


def test_a_new_master_is_given_time_to_gain_a_replica(tmp_path):
    with RedisServer(tmp_path, "--min-replicas-to-write", 1) as master, Sentinels(tmp_path, master, 1) as sentinels:
        with pytest.raises(StoreUnavailable, match="too few healthy replicas"):
            Memory(master.url).scope("project").increment("n")
        with ThreadPoolExecutor() as threads:
            write = threads.submit(Memory(sentinels.url).scope("project").increment, "n")
            wait_until(lambda: write.done() or master.refusals("NOREPLICAS") > 2)
            master.client.config_set("min-replicas-to-write", 0)
            assert write.result() == 1


@pytest.mark.slow
def test_a_client_leaves_a_deposed_master_that_still_takes_writes(tmp_path, connect):
    with replicated(tmp_path) as (master, replica), Sentinels(tmp_path, master, count=1) as sentinels:
        store = connect(sentinels.url).scope("project")
        store.put("where", "old")
        promote(replica).put("where", "new")
        # Sentinel forgets the old master, so it never hangs up on that one's clients.
        sentinels.servers[0].client.sentinel_remove("memory")
        sentinels.servers[0].client.sentinel_monitor("memory", "127.0.0.1", replica.port, 1)
        wait_until(lambda: store.get("where") == "new", 10)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_one_sentinel_is_enough_to_find_the_master_and_none_to_stay_with_it(tmp_path, connect, fault):
    with RedisServer(tmp_path) as master, Sentinels(tmp_path, master) as sentinels:
        for sentinel in sentinels.servers[:2]:
            getattr(sentinel, fault)()
        memory = connect(sentinels.url)
        store = memory.scope("project")
        assert store.increment("n") == 1
        getattr(sentinels.servers[2], fault)()
        started = master.client.time()[0]
        count = 1
        while master.client.time()[0] < started + 2:  # past the time to ask Sentinel again
            count += 1
            assert store.increment("n") == count


def test_sentinel_errors_name_what_to_correct(tmp_path, connect):
    with RedisServer(tmp_path) as master, Sentinels(tmp_path, master, count=1) as sentinels:
        with pytest.raises(StoreUnavailable, match="knows no service 'other'") as caught:
            connect(sentinels.url.replace("/memory", "/other"), timeout=1).scope("project").put("k", 1)
        assert "may have been applied" not in str(caught.value)

        sentinels.servers[0].client.execute_command("ACL", "SETUSER", "default", f">{PASSWORD}")
        with pytest.raises(StoreUnavailable, match="sentinel_password"):
            connect(sentinels.url, timeout=8).scope("project").put("k", 1)
        assert connect(f"{sentinels.url}?sentinel_password={PASSWORD}").scope("project").put("k", 1)
