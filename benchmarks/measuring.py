"""Times rivals in turns, so that a change in the machine's speed touches them alike."""

import os
import statistics
import tempfile
import time
from contextlib import contextmanager

from tests.servers import RedisServer


@contextmanager
def redis_url():
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        yield server.url


def in_turns(ours, peer, rounds=40, calls=50, between=lambda: None):
    """The seconds that each call of each took. The first round only warms up, and `between` is not timed."""
    times = ([], [])
    for number in range(rounds + 1):
        for work, taken in zip((ours, peer), times, strict=True):
            for _ in range(calls):
                start = time.perf_counter()
                work()
                if number:
                    taken.append(time.perf_counter() - start)
        between()
    return times


async def in_turns_async(ours, peer, rounds=40, calls=50):
    """The same for functions that are awaited."""
    times = ([], [])
    for number in range(rounds + 1):
        for work, taken in zip((ours, peer), times, strict=True):
            for _ in range(calls):
                start = time.perf_counter()
                await work()
                if number:
                    taken.append(time.perf_counter() - start)
    return times


def report(case, ours, peer, target):
    """Print a line of medians and p99s, and their ratios."""
    medians = [statistics.median(times) for times in (ours, peer)]
    tails = [statistics.quantiles(times, n=100, method="inclusive")[98] for times in (ours, peer)]
    ratio = medians[0] / medians[1]
    print(
        f"{case:<44} median {medians[0] * 1e6:>9,.0f} / {medians[1] * 1e6:>9,.0f} µs = {ratio:6.3f}×   "
        f"p99 {tails[0] * 1e6:>9,.0f} / {tails[1] * 1e6:>9,.0f} µs = {tails[0] / tails[1]:6.3f}×   "
        f"target {target:g}× {'met' if ratio <= target else 'MISSED'}",
        flush=True,
    )


def isolate_prefect(folder):
    """Before Prefect is imported: a home of its own, little logging, and no telemetry."""
    os.environ.pop("FLOW_MEMORY_BLOCK", None)
    os.environ.update(PREFECT_HOME=folder, PREFECT_LOGGING_LEVEL="WARNING", DO_NOT_TRACK="1")
    os.environ.update(PREFECT_SERVER_ANALYTICS_ENABLED="false", PREFECT_SERVER_LOGGING_LEVEL="CRITICAL")
