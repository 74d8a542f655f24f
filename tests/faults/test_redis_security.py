"""TLS, and the user that docs/reference/redis.md describes."""

import re
from importlib.resources import files
from urllib.parse import urlencode

import pytest
import redis

from flow_memory import Memory, StoreUnavailable
from flow_memory.admin.health import check_health
from tests.topologies import (
    PASSWORD,
    PRODUCT_MARKS,
    Certificates,
    Cluster,
    Sentinels,
    add_documented_user,
    documented_acl,
    secured,
    subfolder,
)


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


@pytest.fixture
def server(tmp_path, certificates):
    with secured(tmp_path, certificates) as running:
        yield running


def test_the_rule_grants_every_command_in_the_scripts(redis_server):
    package = files("flow_memory.backends.redis")
    lua = "".join(file.read_text("utf-8") for file in (package / "lua").iterdir() if file.name.endswith(".lua"))
    words = set(re.findall(r"'([A-Z]+)'", lua))
    words |= {side + word for word in words & {"PUSH", "POP"} for side in "LR"}
    in_scripts = {word.lower() for word in words} & {name.decode() for name in redis_server.client.command_list()}
    granted = set()
    for word in documented_acl():
        if word.startswith("+"):
            granted.update(redis_server.client.acl_cat(word[2:]) if word[1] == "@" else [word[1:]])
    assert "hset" in in_scripts and in_scripts - granted == set()


@pytest.mark.parametrize("binary", PRODUCT_MARKS)
def test_the_user_works_and_is_confined(tmp_path, certificates, binary):
    with secured(tmp_path, certificates, binary) as server:
        memory = Memory(f"{server.url}&client_name=worker")
        assert memory.thread("t").add({"role": "user", "content": "Hi"}).message_count == 1
        assert memory.threads() == ["t"]
        assert check_health(memory).warnings == [
            "This Redis user may not run INFO, so persistence and eviction could not be checked."
        ]
        with redis.Redis("127.0.0.1", server.port, username="flow-memory", password=PASSWORD) as user:
            for command in (("GET", "other"), ("FLUSHALL",), ("KEYS", "*"), ("CONFIG", "GET", "save")):
                with pytest.raises(redis.exceptions.NoPermissionError):
                    user.execute_command(*command)

        server.client.execute_command("ACL", "SETUSER", "flow-memory", "+info", "+config|get")
        assert "no persistence" in check_health(memory).warnings[0]


@pytest.mark.parametrize("binary", PRODUCT_MARKS)
@pytest.mark.parametrize("missing", ["-evalsha", "-type", "-set", "resetkeys"])
def test_a_missing_permission_points_to_the_rule(tmp_path, certificates, binary, missing):
    with secured(tmp_path, certificates, binary) as server:
        server.client.execute_command("ACL", "SETUSER", "flow-memory", missing)
        with pytest.raises(StoreUnavailable, match="ACL rule"):
            Memory(server.url).scope("project").put("k", 1)


@pytest.mark.parametrize("binary", PRODUCT_MARKS)
def test_a_write_that_may_not_wait_is_reported_as_in_doubt(tmp_path, certificates, binary, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_WAIT_FOR_REPLICAS", "1")
    with secured(tmp_path, certificates, binary) as server:
        server.client.execute_command("ACL", "SETUSER", "flow-memory", "-wait")
        store = Memory(server.url).scope("project")
        with pytest.raises(StoreUnavailable, match=r"ACL rule.*may have been applied"):
            store.increment("n")
        assert store.get("n") == 1


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("another authority", "certificate.*ssl_ca_certs"),
        ("no client certificate", "ssl_certfile"),
        ("missing file", "ssl_ca_certs"),
        ("not a certificate", "ssl_ca_certs"),
        pytest.param("no TLS", "rediss://", marks=pytest.mark.slow),  # is retried until the time-out
    ],
)
def test_a_tls_mistake_is_named(server, certificates, connect, tmp_path, mistake, words):
    base = server.url.partition("?")[0]
    (tmp_path / "junk").write_text("junk")

    def trusting(path):
        return f"{base}?{urlencode({'ssl_ca_certs': path, 'ssl_certfile': certificates.client})}"

    url = {
        "another authority": trusting(Certificates(subfolder(tmp_path, "other")).authority),
        "no client certificate": f"{base}?{urlencode({'ssl_ca_certs': certificates.authority})}",
        "missing file": trusting(tmp_path / "missing"),
        "not a certificate": trusting(tmp_path / "junk"),
        "no TLS": base.replace("rediss:", "redis:"),
    }[mistake]
    with pytest.raises(StoreUnavailable, match=words) as caught:
        connect(url, timeout=2).scope("project").put("k", 1)
    assert PASSWORD not in str(caught.value)
    assert Memory(server.url).scope("project").keys() == []


def test_a_certificate_for_another_host_is_refused_unless_the_url_allows_it(tmp_path, connect):
    with secured(tmp_path, Certificates(tmp_path, "other.test")) as server:
        with pytest.raises(StoreUnavailable, match="mismatch"):
            connect(server.url).scope("project").put("k", 1)
        assert connect(f"{server.url}&ssl_check_hostname=false").scope("project").put("k", 1)


@pytest.mark.slow
def test_the_user_reaches_a_cluster_over_tls(tmp_path, certificates, connect):
    with Cluster(tmp_path, certificates=certificates) as cluster:
        for node in cluster.nodes:
            add_documented_user(node)
        memory = connect(
            f"rediss+cluster://flow-memory:{PASSWORD}@127.0.0.1:{cluster.nodes[0].tls_port}?{certificates.query}"
        )
        for name in "abcdefghij":
            memory.thread(name).add({"role": "user", "content": "Hi"})
        assert memory.threads() == list("abcdefghij")
        assert all(node.client.dbsize() for node in cluster.nodes)


def test_the_user_reaches_sentinels_master_over_tls(tmp_path, server, certificates, connect):
    with Sentinels(tmp_path, server, count=1, certificates=certificates) as sentinels:
        place = f"127.0.0.1:{sentinels.servers[0].tls_port}/memory/1"
        assert (
            connect(f"rediss+sentinel://flow-memory:{PASSWORD}@{place}?{certificates.query}")
            .scope("project")
            .put("k", 1)
        )
    assert Memory(server.url).scope("project").get("k") == 1
