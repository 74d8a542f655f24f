"""Watermarks, cursors, queues, dedupe, stamps and waiting: python -m benchmarks.patterns"""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from itertools import count
from unittest.mock import patch

from benchmarks.measuring import in_turns, isolate_prefect, redis_url, report
from flow_memory import Memory
from flow_memory.backends.interface import DEADLINES, Execute
from flow_memory.codec.values import item_of
from flow_memory.engine.commands import set_items
from flow_memory.store import writes

_numbers = count(10**8)


def at_two_sizes(backend, url):
    stores = [Memory(url).scope("group", size) for size in (100_000, 100)]
    for store, size in zip(stores, (100_000, 100), strict=True):
        store.put("jobs", list(range(size)))
        # What `once` would have recorded, each item with its deadline. Calling it that often takes many minutes.
        store.put("done", list(range(size)))
        deadline = item_of(int(time.time() + 3600) * 1000)
        deadlines = {item_of(item).digest.hex(): deadline for item in range(size)}
        store._backend.perform(Execute(store._namespace, [set_items(DEADLINES + "done", deadlines, size)]))

    def once(store):
        with store.once("done", next(_numbers), remember_for=3600):
            pass

    def take(store):
        with store.take("jobs"):
            store.add_to_list("jobs", next(_numbers))

    for case, work in {"once": once, "take": take, "advance": lambda store: store.advance("k", next(_numbers))}.items():
        times = in_turns(*(partial(work, store) for store in stores), rounds=20, calls=10)
        report(f"{backend}: {case}, 100,000 / 100", *times, target=1.5)


def rows_that_share_a_time(backend, url):
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)

    def sync(store, rows, expected):
        start = time.perf_counter()
        with store.cursor("orders", start=noon) as cursor:
            assert len(cursor.unseen(rows, at="changed_at", key="id")) == expected
        return time.perf_counter() - start

    cases = {"first sync": ([], []), "nothing new": ([], []), "one later row": ([], [])}
    for _ in range(5):
        for at, size in enumerate((100_000, 10_000)):
            store = Memory(url).scope("group", next(_numbers))
            rows = [{"id": number, "changed_at": noon} for number in range(size)]
            cases["first sync"][at].append(sync(store, rows, size))
            cases["nothing new"][at].append(sync(store, rows, 0))
            cases["one later row"][at].append(sync(store, [*rows, {"id": 0, "changed_at": noon.replace(hour=13)}], 1))
            store.clear()
    for case, times in cases.items():
        report(f"{backend}: {case}, 100,000 / 10,000", *times, target=12)


def stamps(backend, url):
    store, stamp, is_on = Memory(url).scope("project"), writes.stamp, [True]

    def put(stamped):
        is_on[0] = stamped
        store.put("k", f"{next(_numbers):0248}")  # SQLite does not sync a write that changes nothing

    with patch.object(writes, "stamp", lambda store: stamp(store) if is_on[0] else b""):
        report(
            f"{backend}: put in a flow, stamped / not", *in_turns(partial(put, True), partial(put, False)), target=1.1
        )


def waiting(backend, url):
    store, delays = Memory(url).scope("project"), []
    with ThreadPoolExecutor(1) as thread:
        for number in range(40):
            seen = thread.submit(lambda key: store.wait_for_key(key, timeout=10) and time.perf_counter(), number)
            time.sleep(0.2 + number / 1000)
            store.put(number, True)
            written = time.perf_counter()
            delays.append((seen.result() - written) * 1000)
    case = f"{backend}: noticing a change"
    print(f"{case:<44} median {statistics.median(delays):.0f} ms, longest {max(delays):.0f}   target 100")


if __name__ == "__main__":
    with redis_url() as redis, tempfile.TemporaryDirectory() as folder:
        stores = {"Redis": redis, "SQLite": f"sqlite:///{folder}/memory.db"}
        for measure in (at_two_sizes, rows_that_share_a_time, waiting):
            for each in stores.items():
                measure(*each)
        isolate_prefect(folder)
        from prefect import flow
        from prefect.testing.utilities import prefect_test_harness

        with prefect_test_harness(server_startup_timeout=120):
            for each in stores.items():
                flow(stamps)(*each)
