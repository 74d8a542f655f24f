"""Compares an add to a thread with an earlier release's: python -m benchmarks.thread_adds CHECKOUT_OF_THAT_RELEASE"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import redis_url, report

TURN = [{"role": "user", "content": "q" * 220}, {"role": "assistant", "content": "a" * 215}]
CASES = {"full at 50": (50, 50), "no limit, 100": (0, 100), "no limit, 100,000": (0, 100_000)}
ROUNDS, CALLS = 100, 5


def serve(checkout, url, pipe):
    """In a process of its own, time a few adds to each thread that is named."""
    sys.path.insert(0, checkout)
    import flow_memory

    assert Path(flow_memory.__file__).is_relative_to(checkout)
    memory = flow_memory.Memory(url)
    threads = {case: memory.thread(case, limit, 2000, user_id="ada") for case, (limit, _) in CASES.items()}
    for case, (_, length) in CASES.items():
        threads[case].add(TURN * (length // 2), with_messages=False)
    pipe.send("ready")
    while case := pipe.recv():
        times = []
        for _ in range(CALLS):
            start = time.perf_counter()
            threads[case].add(TURN, with_messages=False)
            times.append(time.perf_counter() - start)
        pipe.send(times)


def compare(backend, checkouts, urls):
    context, pipes = multiprocessing.get_context("spawn"), []
    for checkout, url in zip(checkouts, urls, strict=True):
        pipe, other_end = context.Pipe()
        context.Process(target=serve, args=(checkout, url, other_end), daemon=True).start()
        other_end.close()
        pipe.recv()
        pipes.append(pipe)
    times = {case: ([], []) for case in CASES}
    for _ in range(ROUNDS):
        for case in CASES:
            for pipe, taken in zip(pipes, times[case], strict=True):
                pipe.send(case)
                taken += pipe.recv()
    for pipe in pipes:
        pipe.send(None)
    for case in CASES:
        report(f"{backend}, {case} / the release", *times[case], target=1.15)
    _, short, long = (ours for ours, _ in times.values())
    report(f"{backend}, at 100,000 / at 100", long, short, target=1.2)


if __name__ == "__main__":
    checkouts = str(Path(__file__).resolve().parents[1]), str(Path(sys.argv[1]).resolve())
    with redis_url() as ours, redis_url() as theirs, tempfile.TemporaryDirectory() as folder:
        compare("Redis", checkouts, (ours, theirs))
        compare("SQLite", checkouts, [f"sqlite:///{folder}/{name}.db" for name in ("ours", "theirs")])
