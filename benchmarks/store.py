"""The store beside bare redis-py, and beside itself at other sizes: python -m benchmarks.store"""

import tempfile
import tracemalloc
from functools import partial
from itertools import count

import orjson
import redis

from benchmarks.measuring import in_turns, redis_url, report
from flow_memory import Memory

_numbers = count(10**8)


def value():
    """250 bytes of JSON, different each time."""
    return {"id": next(_numbers), "name": "Ada Lovelace", "tags": ["new", "paid"], "total": 12.5, "note": "x" * 167}


def filled(store, key, length):
    store.put(key, [value() for _ in range(length)])
    return key


def beside_bare_redis(url):
    store, bare, one = Memory(url).scope("project"), redis.Redis.from_url(url), value()
    assert len(orjson.dumps(one)) == 250

    def bare_get():
        return orjson.loads(bare.get("bare"))

    def bare_set(what):
        return lambda: bare.set("bare", orjson.dumps(what))

    # A dictionary that is put becomes a Redis hash, so it costs more than a text of the same size.
    for shape, what in (("text", "x" * 248), ("dictionary", one)):
        report(f"put, a {shape} / SET", *in_turns(partial(store.put, "k", what), bare_set(what)), target=1.8)
        report(f"get, a {shape} / GET + orjson", *in_turns(partial(store.get, "k"), bare_get), target=1.3)
    times = in_turns(lambda: store.add_to_list("list", value()), lambda: bare.set("bare", orjson.dumps(value())))
    report("add_to_list / SET", *times, target=1.8)
    times = in_turns(lambda: store.add_to_dictionary("dictionary", next(_numbers), one), bare_set(one))
    report("add_to_dictionary / SET", *times, target=1.8)


def batches(url, rounds=15):
    store = Memory(url).scope("project")
    items = [value() for _ in range(1000)]
    keys = [f"key-{number}" for number in range(1000)]
    kinds = {
        "add_to_list": lambda target: [target.add_to_list("batched", item) for item in items],
        "put of a text": lambda target: [target.put(key, "x" * 248) for key in keys],
        "put of a dictionary": lambda target: [target.put(key, item) for key, item in zip(keys, items, strict=True)],
    }

    def batched(write):
        with store.batch() as batch:
            write(batch)

    for name, write in kinds.items():
        times = in_turns(partial(batched, write), partial(write, store), rounds=rounds, calls=1)
        report(f"1,000 × {name}, batch / singly", *times, target=0.2)


def at_two_sizes(backend, url):
    store = Memory(url).scope("group", "sizes")
    keys = filled(store, "long", 100_000), filled(store, "short", 100)

    def compare(case, work, undo):
        def between():
            for key in keys:
                with store.batch() as batch:
                    for _ in range(10):
                        undo(batch, key)

        times = in_turns(*(partial(work, key) for key in keys), rounds=60, calls=10, between=between)
        report(f"{backend}: {case}, 100,000 / 100", *times, target=1.5)

    def pop(target, key):
        target.pop_from_list(key)

    compare("add", lambda key: store.add_to_list(key, value()), pop)
    compare("add unique", lambda key: store.add_to_list(key, value(), unique=True), pop)
    compare("pop", partial(pop, store), lambda batch, key: batch.add_to_list(key, value()))

    reads = [partial(store.get, key) for key in ("long", filled(store, "medium", 10_000))]
    report(f"{backend}: read a list, 100,000 / 10,000", *in_turns(*reads, rounds=15, calls=1), target=12)
    if backend == "Redis":
        bare = redis.Redis.from_url(url)
        names = [next(bare.scan_iter(f"*:key:{key}", count=10_000)) for key in ("long", "medium")]
        bare_reads = [lambda name=name: list(map(orjson.loads, bare.lrange(name, 0, -1))) for name in names]
        report("the same with bare LRANGE + orjson", *in_turns(*bare_reads, rounds=15, calls=1), target=12)
    long, medium = map(peak_memory, reads)
    case = f"{backend}: its peak memory"
    print(f"{case:<44} {long / 1e6:,.1f} / {medium / 1e6:,.1f} MB = {long / medium:.3f}×   target 12×")

    for key, length in zip(keys, (100_000, 100), strict=True):
        store.put(key, {str(number): value() for number in range(length)})
    compare("set an item", lambda key: store.add_to_dictionary(key, next(_numbers) % 100, value()), lambda *_: None)
    compare("get an item", lambda key: store.get_from_dictionary(key, next(_numbers) % 100), lambda *_: None)


def peak_memory(work):
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


if __name__ == "__main__":
    with redis_url() as url, tempfile.TemporaryDirectory() as folder:
        beside_bare_redis(url)
        batches(url)
        at_two_sizes("Redis", url)
        at_two_sizes("SQLite", f"sqlite:///{folder}/memory.db")
