"""A durable Redis that is killed, or forgets its scripts, under load."""

from pathlib import Path

import pytest
import yaml

from flow_memory import Memory, StoreUnavailable
from flow_memory.admin.health import check_health
from tests.faults.load import Load
from tests.servers import Proxy, RedisServer
from tests.topologies import PASSWORD, PRODUCT_MARKS, PRODUCTS

COMPOSE_FILE = Path(__file__).parents[2] / "compose.yaml"
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "60")


@pytest.mark.parametrize("binary", PRODUCT_MARKS)
def test_every_acknowledged_write_outlives_kill_9_and_the_client_carries_on(tmp_path, binary):
    with RedisServer(tmp_path, *DURABLE, binary=binary) as server:
        with Load(server.url) as load:
            for round_ in range(5):
                load.advance()
                if round_ == 2:
                    server.client.bgrewriteaof()
                server.restart()
            load.advance()
        load.assert_exact()


def test_a_write_applied_just_before_a_kill_is_not_applied_again(tmp_path):
    with RedisServer(tmp_path, *DURABLE) as server, Proxy(server.port) as proxy:
        store = Memory(proxy.url).scope("project")
        store.put("queue", [1, 2, 3])
        proxy.lose_next_reply(b"EVAL", meanwhile=server.restart)
        assert (store.pop_from_list("queue"), store.get("queue"), proxy.lost) == (3, [1, 2], 1)


@pytest.mark.parametrize("binary", PRODUCT_MARKS)
def test_a_flushed_script_cache_goes_unnoticed(tmp_path, binary):
    with RedisServer(tmp_path, binary=binary) as server:
        with Load(server.url) as load:
            for _ in range(10):
                load.advance(5)
                server.client.script_flush()
            load.advance(5)
        load.assert_exact()
        assert server.refusals("NOSCRIPT") > 10


@pytest.mark.parametrize(
    "binary", [PRODUCTS["redis"], pytest.param(PRODUCTS["redis8"], marks=pytest.mark.slow)], ids=["redis", "redis8"]
)
def test_the_compose_files_arguments_give_a_durable_redis_with_a_password(tmp_path, binary):
    service = yaml.safe_load(COMPOSE_FILE.read_text("utf-8"))["services"]["redis"]
    name, *arguments = (PASSWORD if word.startswith("${REDIS_PASSWORD") else word for word in service["command"])
    assert name == "redis-server"
    with RedisServer(tmp_path, *arguments, binary=binary) as server:
        url = server.url.replace("//", f"//:{PASSWORD}@")
        with Load(url) as load:
            load.advance()
            server.restart()
            load.advance()
        load.assert_exact()
        health = check_health(Memory(url))
        assert (health.warnings, health.notes) == ([], [])
        with pytest.raises(StoreUnavailable, match="password"):
            Memory(server.url).scope("project").get("count")
