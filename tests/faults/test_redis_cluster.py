"""A cluster whose slots move and whose masters fail."""

import pytest
from redis.crc import key_slot

from flow_memory import Memory, StoreUnavailable
from flow_memory.admin.health import check_health
from tests.faults.load import Load
from tests.servers import Proxy, RedisServer, wait_until
from tests.topologies import PRODUCT_MARKS, Cluster, cluster_command

pytestmark = pytest.mark.slow

SLOT = key_slot(b"default:project")
NAMES = sorted(f"name-{number}" for number in range(30))


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as running:
        yield running


def other_than(node, cluster):
    return cluster.nodes[cluster.nodes.index(node) - 1]


@pytest.mark.parametrize("binary", PRODUCT_MARKS)
def test_a_slot_moves_under_load(tmp_path, monkeypatch, binary):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "60")
    with Cluster(tmp_path, binary=binary) as cluster:
        with Load(cluster.url) as load:
            for _ in range(3):
                load.advance()
                source = cluster.owner(SLOT)
                source.client.config_resetstat()
                with cluster.moving(SLOT, other_than(source, cluster)) as move:
                    assert move(3) == 3
                    wait_until(lambda source=source: source.refusals("ASK") > 8)
            load.advance()
        load.assert_exact()
        assert [node for node in cluster.nodes if node.client.dbsize()] == [cluster.owner(SLOT)]


def test_half_a_namespace_is_never_read_or_written(cluster, connect):
    store = connect(cluster.url, timeout=1).scope("project")
    store.put("list", [1, 2])
    with cluster.moving(SLOT, other_than(cluster.owner(SLOT), cluster)) as move:
        move(2)
        for action in (lambda: store.get("list"), lambda: store.add_to_list("list", 3)):
            with pytest.raises(StoreUnavailable, match="being moved") as caught:
                action()
            assert "may have been applied" not in str(caught.value)
    assert store.get("list") == [1, 2]


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_masters_failure_under_load_loses_nothing_that_waited(cluster, monkeypatch, fault):
    monkeypatch.setenv("FLOW_MEMORY_WAIT_FOR_REPLICAS", "1")
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "45")
    master = cluster.owner(SLOT)
    for _ in range(2):
        cluster.add_replica(master)
    with Load(cluster.url) as load:
        load.advance()
        getattr(master, fault)()
        assert Memory(cluster.url).threads() == []
        load.advance()
    load.assert_exact()


def test_listing_and_doctor_cover_every_master_from_one_address(cluster, connect):
    url = f"redis+cluster://127.0.0.1:{cluster.nodes[0].port}"
    memory = connect(url)
    for name in NAMES:
        memory.thread(name).add({"role": "user", "content": "Hi"})
        memory.facts(name).add_memory("Likes tea")
    assert all(node.client.dbsize() for node in cluster.nodes)
    with cluster.moving(key_slot(b"default:facts:name-0"), cluster.add_node()):
        pass
    assert memory.threads() == memory.users() == NAMES

    cluster.nodes[2].client.config_set("maxmemory-policy", "allkeys-lru")
    health = check_health(Memory(url))
    ports = sorted(int(server.partition(":")[2].partition(",")[0]) for server in health.servers)
    assert ports == sorted(node.port for node in cluster.nodes)
    assert sum("allkeys-lru" in warning for warning in health.warnings) == 1


def test_a_listing_finds_a_namespace_that_moves_to_a_node_already_searched(cluster):
    first, last = cluster.nodes[0], cluster.nodes[2]
    slots = {name: key_slot(f"default:facts:{name}".encode()) for name in NAMES}
    name = next(name for name in NAMES if cluster.owner(slots[name]) is last)
    memory = Memory(cluster.url)
    memory.facts(name).add_memory("Likes tea")
    with Proxy(last.port) as proxy, cluster.moving(slots[name], first) as move:
        moved = []
        proxy.before_request = lambda request: b"SCAN" in request and moved.append(move(1000))
        last.client.config_set("cluster-announce-port", proxy.port)
        wait_until(lambda: f":{proxy.port}@".encode() in cluster_command(first, "NODES"))
        assert memory.users() == [name]
        assert moved[0] > 0


def test_the_wrong_scheme_is_named(cluster, tmp_path, connect):
    stranger = other_than(cluster.owner(SLOT), cluster)
    with pytest.raises(StoreUnavailable, match=r"Start the URL with redis\+cluster://"):
        connect(stranger.url).scope("project").put("k", 1)
    with pytest.raises(StoreUnavailable, match=r"Start the URL with redis\+cluster://"):
        connect(stranger.url).threads()  # one node's share would pass for the whole
    with RedisServer(tmp_path) as alone, pytest.raises(StoreUnavailable, match="Start the URL with redis://"):
        connect(alone.url.replace("redis:", "redis+cluster:")).scope("project").put("k", 1)
