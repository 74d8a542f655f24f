"""Redis URLs."""

import pytest

from flow_memory import InvalidInput, Memory
from flow_memory.backends.redis.address import parse_address


def test_urls_of_each_topology():
    sentinel = parse_address("rediss+sentinel://me:p%40ss@a,[::1]:26380/main/2?sentinel_password=s")
    assert (sentinel.endpoints, sentinel.service, sentinel.tls) == ([("a", 26379), ("::1", 26380)], "main", True)
    assert sentinel.options == {"username": "me", "password": "p@ss", "db": 2}
    assert sentinel.sentinel_options == {"password": "s"}
    assert parse_address("redis+cluster://a:1,b:2").endpoints == [("a", 1), ("b", 2)]
    assert parse_address("unix://:pw@/run/redis.sock?db=1&password=pw").location == "unix:///run/redis.sock?db=1"
    assert parse_address("valkeys+cluster://host").tls


@pytest.mark.parametrize(
    "url",
    [
        *("", "hunter2@localhost", "http://:hunter2@localhost", "redis://:hunter2/x@localhost", "redis://"),
        *("redis://:hunter2@localhost/zero", "redis://:hunter2@localhost?socket_timeout=60"),
        *("redis://me:12#hunter2@localhost", "redis+sentinel://:hunter2@localhost", "redis+cluster://localhost/1"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInput) as caught:
        Memory(url)
    assert "hunter2" not in str(caught.value)
