"""The store on PostgreSQL beside bare psycopg, and beside itself at other sizes: python -m benchmarks.postgres"""

from functools import partial
from itertools import count

import orjson
import psycopg

from benchmarks import patterns, store
from benchmarks.measuring import in_turns, report
from flow_memory import Memory
from tests.servers import PostgresServer

_numbers = count(10**8)


def beside_bare_psycopg(url):
    ours, bare = Memory(url).scope("project"), psycopg.connect(url, autocommit=True)
    assert (
        bare.execute("SELECT current_setting('fsync'), current_setting('synchronous_commit')").fetchone() == ("on",) * 2
    )
    bare.execute("CREATE TABLE bare (key text PRIMARY KEY, value bytea)")

    def select():
        return orjson.loads(bare.execute("SELECT value FROM bare WHERE key = %s", ["k"]).fetchone()[0])

    def upsert():
        statement = "INSERT INTO bare VALUES (%s, %s) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        bare.execute(statement, ["k", orjson.dumps(store.value())])

    for shape, make in (("text", lambda: f"{next(_numbers):0248}"), ("dictionary", store.value)):
        report(f"put, a {shape} / upsert", *in_turns(lambda make=make: ours.put("k", make()), upsert), target=3)
        report(f"get, a {shape} / SELECT + orjson", *in_turns(partial(ours.get, "k"), select), target=2)
    writes = {
        "add_to_list": lambda: ours.add_to_list("list", store.value()),
        "pop_from_list": lambda: ours.pop_from_list("list"),
        "add_to_dictionary": lambda: ours.add_to_dictionary("dictionary", next(_numbers), store.value()),
        "increment": lambda: ours.increment("count"),
    }
    for name, write in writes.items():
        report(f"{name} / upsert", *in_turns(write, upsert), target=3)


if __name__ == "__main__":
    with PostgresServer() as server:
        beside_bare_psycopg(server.url)
        store.batches(server.url, rounds=5)
        store.at_two_sizes("PostgreSQL", server.url)
        patterns.at_two_sizes("PostgreSQL", server.url)
