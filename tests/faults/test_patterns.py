"""Locks, queues, caches and watermarks, with exact counts under rivals, lost replies and killed holders."""

import multiprocessing
import random
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

from flow_memory import Job, Memory, TimedOut
from tests.servers import wait_until

WORKERS, ROUNDS = 4, 25


def work(store, worker):
    fences, jobs, claimed = [], [], []

    def fetch_token():
        time.sleep(0.05)
        return store.increment("fetches")

    token = store.get_or_set("token", fetch_token)
    for number in range(ROUNDS):
        with store.lock("l") as fence:
            store.put("unguarded", [*store.get("unguarded", default=[]), fence])
            fences.append(fence)
        assert store.advance("watermark", number * WORKERS + worker) >= number * WORKERS + worker
        with store.once("done", number, remember_for=600) as mine:
            claimed += [number] * mine
    while True:
        with suppress(KeyError), store.take("jobs", max_attempts=3, dead_letter="dead") as job:
            if job is None:
                return token, fences, jobs, claimed
            jobs.append((job.item, job.attempt))
            if job.attempt <= job.item % 4:
                raise KeyError


def check_rivals(store, pool):
    store.put("jobs", list(range(40)))
    with pool(WORKERS) as workers:
        tokens, *parts = zip(*workers.map(work, [store] * WORKERS, range(WORKERS)), strict=True)
    fences, jobs, claimed = (sorted(each for some in part for each in some) for part in parts)
    assert (tokens, store.get("fetches")) == ((1,) * WORKERS, 1)
    assert fences == store.get("unguarded") and len(set(fences)) == WORKERS * ROUNDS
    assert jobs == [(item, attempt) for item in range(40) for attempt in range(1, min(item % 4 + 1, 3) + 1)]
    assert (store.get("jobs"), sorted(store.get("dead"))) == ([], list(range(3, 40, 4)))
    assert claimed == sorted(store.get("done")) == list(range(ROUNDS))
    marks = [version.value for version in store.history("watermark")]
    assert marks == sorted(set(marks), reverse=True) and marks[0] == store.get("watermark") == WORKERS * ROUNDS - 1


@pytest.mark.slow
def test_rival_processes(real_url, project):
    check_rivals(
        Memory(real_url).scope("project"), partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))
    )


def test_lost_replies(proxy, project):
    chance = random.Random(6)
    proxy.lose_reply = lambda request: chance.random() < 0.15
    check_rivals(Memory(proxy.url).scope("project"), ThreadPoolExecutor)
    assert proxy.lost > 100


@pytest.mark.slow
def test_a_killed_holder_gives_everything_back(real_url, project):
    code = f"""
from flow_memory import Memory
store = Memory({real_url!r}).scope("project")
last_chance = store.take("jobs", lease=1, max_attempts=1, dead_letter="dead")
with store.lock("l", lease=1), store.take("jobs", lease=1), last_chance:
    store.get_or_set("token", lambda: print(flush=True) or input(), timeout=1)
"""
    store = Memory(real_url).scope("project")
    store.put("jobs", ["first", "poison", "third"])
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(TimedOut), store.lock("l", timeout=1.2):
            pytest.fail("two holders")
        assert store.get("jobs") == ["third"]
        holder.kill()
    assert store.get_or_set("token", lambda: "mine") == "mine"
    with store.lock("l") as fence:
        assert fence > 0

    def first_job():
        with store.take("jobs") as job:
            return job if job and job.item != "third" else None

    assert (wait_until(first_job), wait_until(lambda: first_job() or store.get("dead"))) == (
        Job("first", 2),
        ["poison"],
    )


@pytest.mark.parametrize("pattern", ["remember_for", "take"])
def test_the_work_does_not_grow_with_the_list(redis_server, project, pattern):
    def commands_and_bytes(length):
        store = Memory(redis_server.url).scope("group", length)
        store.put("list", list(range(10**6, 10**6 + length)))
        for item in range(2):
            before = redis_server.client.info("stats")
            with store.take("list") if pattern == "take" else store.once("list", item, remember_for=600):
                store.advance("watermark", item)
        after = redis_server.client.info("stats")
        return [after[name] - before[name] for name in ("total_commands_processed", "total_net_output_bytes")]

    short, long = commands_and_bytes(100), commands_and_bytes(20_000)
    assert long[0] <= short[0] + 10 and long[1] <= short[1] + 500
