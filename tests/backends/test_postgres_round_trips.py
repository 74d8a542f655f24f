"""Round trips are what a real network charges for, so they are counted here, and so are the rows that are read."""

import psycopg
import pytest

from flow_memory import Memory
from tests.servers import Proxy

pytestmark = pytest.mark.slow


def in_batch(write):
    def work(store):
        with store.batch() as batch:
            for number in range(1000):
                write(batch, number)

    return work


MOST = {
    "get": (1, lambda store: store.get("text")),
    "get a long text": (1, lambda store: store.get("long")),
    "get a list": (1, lambda store: store.get("list")),
    "get a dictionary": (1, lambda store: store.get("dictionary")),
    "get an item": (1, lambda store: store.get_from_dictionary("dictionary", "a")),
    "put": (2, lambda store: store.put("text", "b", ttl=60, idempotency_key="x")),
    "put a dictionary": (2, lambda store: store.put("dictionary", {"b": 1})),
    "add": (2, lambda store: store.add_to_list("list", 4, unique=True, max_length=3)),
    "add an item": (2, lambda store: store.add_to_dictionary("dictionary", "a", 2)),
    "increment": (2, lambda store: store.increment("count")),
    "pop": (2, lambda store: store.pop_from_list("list")),
    "history": (1, lambda store: store.history("text")),
    "1,000 pops": (2, in_batch(lambda batch, number: batch.pop_from_list("queue", end=("first", "last")[number % 2]))),
    "1,000 adds and pops": (2, in_batch(lambda batch, n: (batch.add_to_list("list", n), batch.pop_from_list("list")))),
    "1,000 puts": (20, in_batch(lambda batch, number: batch.put(number, {"n": number}, ttl=60))),
    "1,000 adds": (20, in_batch(lambda batch, number: batch.add_to_list("list", number, unique=True))),
    "1,000 capped adds": (20, in_batch(lambda batch, number: batch.add_to_list("list", number, max_length=10))),
    "1,000 items": (20, in_batch(lambda batch, number: batch.add_to_dictionary("dictionary", number % 700, number))),
}


@pytest.mark.parametrize("case", MOST)
def test_round_trips(postgres_server, postgres_url, project, case):
    most, work = MOST[case]
    with Proxy(postgres_server.port) as proxy:
        store = Memory(postgres_url().replace(f":{postgres_server.port}/", f":{proxy.port}/")).scope("project")
        for key, value in {"text": "a", "long": "a" * 100_000, "list": [1, 2, 3], "dictionary": {"a": 1}}.items():
            store.put(key, value)
        store.put("queue", list(range(1500)))
        before = proxy.requests
        work(store)
        assert 1 <= proxy.requests - before <= most


def test_a_write_reads_few_items_of_a_list_that_has_grown_since_the_tables_were_analysed(postgres_server):
    url = postgres_server.database(pgvector=False)
    store = Memory(url).scope("project")
    store.put("list", [1])
    postgres_server.run("VACUUM ANALYZE", url)
    store.put("list", list(range(5000)))
    with psycopg.connect(url) as connection:
        with store.batch(connection=connection) as batch:
            batch.add_to_list("list", "new", unique=True, max_length=5000)
            batch.remove_from_list("list", 4000)
            batch.pop_from_list("list", end="first")
        read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = '_store_items'"
        assert 3 <= connection.execute(read).fetchone()[0] < 20
    assert batch.results == [True, True, 1]


def test_a_warm_search_checks_all_of_a_users_threads_together(postgres_server, postgres_url, project):
    with Proxy(postgres_server.port) as proxy:
        memory = Memory(postgres_url().replace(f":{postgres_server.port}/", f":{proxy.port}/"))
        for number in range(20):
            memory.thread(number, user_id="ada").add({"role": "user", "content": "Tea"})
        hits, before = memory.search_threads("tea", user_id="ada"), proxy.requests
        assert memory.search_threads("tea", user_id="ada") == hits and proxy.requests - before == 2
