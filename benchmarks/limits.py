"""The largest calls within the limits, and calls past them: python -m benchmarks.limits [CASE ...]

Redis's time is the CPU time of its process. Memory is the peak resident size of a process of the case's own.
"""

import multiprocessing
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import orjson
import redis

from flow_memory import Document, Draft, LimitExceeded, Memory
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.store.retries.run_memory import RunMemory


def texts(start, count):
    return [f"{number:0248}" for number in range(start, start + count)]


def long_list(store, length, **options):
    for start in range(0, length, 50_000):
        with store.batch() as batch:
            for item in texts(start, 50_000):
                batch.add_to_list("k", item)
    if options:
        store.expire("k", **options)


def peak_mb():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


@contextmanager
def measured(url, case):
    client = redis.Redis.from_url(url)
    client.config_set("slowlog-log-slower-than", 1000)
    client.slowlog_reset()
    before, ours, start = client.info(), peak_mb(), time.perf_counter()
    yield
    seconds, after = time.perf_counter() - start, client.info()
    grown = {name: after[name] - before[name] for name in after if name.startswith(("used_cpu", "total_net"))}
    longest = max((entry["duration"] for entry in client.slowlog_get(128)), default=0) / 1000
    print(
        f"{case:<44} {seconds:6.2f} s, Redis {grown['used_cpu_user'] + grown['used_cpu_sys']:5.2f} s, longest "
        f"{longest:5.0f} ms, sent {grown['total_net_input_bytes'] / 1e6:4.0f} MB, Redis's peak "
        f"{after['used_memory_peak'] / 1e6:5,.0f} MB, ours {ours:,.0f} to {peak_mb():,.0f} MB",
        flush=True,
    )


def removals(url, _):
    store, items = Memory(url).scope("project"), texts(0, 100_000)
    for place, chosen in {
        "head": items[:1000],
        "tail": items[-1000:],
        "all over": random.Random(6).sample(items, 1000),
    }.items():
        store.remove("k")
        with measured(url, "put a list of 100,000"):
            store.put("k", items)
        with measured(url, f"remove 1,000 of it, {place}"), store.batch() as batch:
            for item in chosen:
                batch.remove_from_list("k", item)


def million(url, _):
    store, bare = Memory(url).scope("project"), redis.Redis.from_url(url)
    long_list(store, 1_000_000)
    for _ in range(2):
        with measured(url, "bare LRANGE of 1,000,000, with orjson"):
            list(map(orjson.loads, bare.lrange("flow-memory:{default:project}:key:k", 0, -1)))
        with measured(url, "get of the same"):
            store.get("k")
    with measured(url, "add to it with max_length=1000"):
        store.add_to_list("k", 1, max_length=1000)


def many_keys(url, _):
    run = Memory(url).scope("run", "r")
    with measured(url, "a batch of 100,000 puts"), run.batch() as batch:
        for number in range(100_000):
            batch.put(number, number)
    with measured(url, "renewing the lease on them"):
        RunMemory(run, journaled=False).renew()


def small_items(url, _):
    with measured(url, "put list(range(100_000))"):
        Memory(url).scope("project").put("k", list(range(100_000)))


def import_facts(url, _):
    line = "- Owns book {:06} of the shelf {:03}, which is in the room at the top of the stairs\n"
    text = "".join(line.format(number, number % 997) for number in range(100_000))
    with measured(url, f"import 100,000 facts, {len(text) / 1e6:.0f} MB"):
        Memory(url).facts("ada").import_text(text)


def compaction(url, _):
    facts = Memory(url).facts("ada")
    facts.import_document(Document([Draft(f"Fact {number}", expires_at=timedelta(0)) for number in range(5000)]))
    for number in range(198):
        facts.add_memory(f"New fact {number}")
    with measured(url, "the 200th write, with 5,000 expired facts"):
        facts.add_memory("One more")


def many_users(url, _):
    users = [Memory(url).facts(number, "agent") for number in range(65)]
    for facts in users:
        facts.import_document(Document([Draft(f"Owns book {number} of shelf {number % 97}") for number in range(300)]))
    for _ in range(2):
        for count in (64, 65):
            with measured(url, f"search {count} users in turn"):
                for facts in users[:count]:
                    facts.get_memory(query="shelf 42", limit=5)


def backups(url, folder):
    memory = Memory(url)
    for number in range(2000):
        memory.scope("project").add_to_list("k", f"{number:0100000}")
    with measured(url, "back up 2,000 items of 100 kB"):
        backup(memory, folder / "backup", lambda *_: None)
    memory.scope("project").clear()
    long_list(memory.scope("project"), 1_000_000)
    with measured(url, "back up 1,000,000 items"):
        backup(memory, folder / "backup", lambda *_: None)


def sqlite_sweep(_, folder):
    memory = Memory(f"sqlite:///{folder}/memory.db")
    long_list(memory.scope("group", "other"), 1_000_000, ttl=0.5)
    time.sleep(0.5)
    times = []
    for number in range(50):
        start = time.perf_counter()
        memory.scope("project").put("k", number)
        times.append(time.perf_counter() - start)
    print(f"{'SQLite: a put after 1,000,000 items expired':<44} the longest of 50 takes {max(times) * 1000:.0f} ms")


def refusals(url, folder):
    resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000,) * 2)
    memory = Memory(url)
    backup(memory, folder / "backup", lambda *_: None)
    with open(folder / "backup", "r+b") as file:
        file.truncate(len(file.readline()))
        file.truncate(2 << 30)
    for case, (call, make) in {
        "a text of 400 MB": (memory.scope("project").put, lambda: ("k", "x" * 400_000_000)),
        "2,000 texts of 1 MB": (memory.scope("project").put, lambda: ("k", ["x" * 1_000_000] * 2000)),
        "a backup's line of 2 GB": (restore, lambda: (memory, folder / "backup", lambda *_: None)),
        "an import of 1,300,000 lines": (memory.facts("ada").import_text, lambda: ("- fact\n" * 1_300_000,)),
    }.items():
        given, start = make(), time.perf_counter()
        try:
            call(*given)
        except LimitExceeded:
            print(f"{f'refusing {case}':<44} {time.perf_counter() - start:6.2f} s")
        del given
    with open(folder / "backup", "rb") as file:
        start = time.perf_counter()
        command = [Path(sys.executable).with_name("flow-memory"), "put", "k", "-", "--url", url]
        said = subprocess.run(command, stdin=file, capture_output=True, text=True).stderr
    print(f"{'refusing 2 GB on standard input':<44} {time.perf_counter() - start:6.2f} s   {said.strip()}")


CASES = (
    removals,
    million,
    many_keys,
    small_items,
    import_facts,
    compaction,
    many_users,
    backups,
    sqlite_sweep,
    refusals,
)

if __name__ == "__main__":
    from tests.servers import RedisServer  # not in the cases' processes, whose memory is measured

    os.environ["FLOW_MEMORY_EMBEDDINGS"] = "off"
    for case in CASES:
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
                process = multiprocessing.get_context("spawn").Process(target=case, args=(server.url, Path(folder)))
                process.start()
                process.join()
                if process.exitcode:
                    sys.exit(f"{case.__name__} failed.")
