"""Writers that are killed with SIGKILL in the middle of their work."""

import random
import subprocess
import sys
import time

import pytest

from flow_memory import Memory

WRITER = """
import itertools, os, sys
from flow_memory import Memory

store, name = Memory(sys.argv[1]).scope("project"), sys.argv[2]
for number in itertools.count():
    with store.batch() as batch:
        batch.add_to_list(f"list {name}", number)
        batch.put(f"large {name}", [f"{number:0500}"] * 100)
        batch.add_to_dictionary(f"dictionary {name}", str(number), number)
        batch.increment("batches")
    os.write(1, b"+")
"""


@pytest.mark.parametrize("rounds", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_every_acknowledged_batch_is_there_and_none_is_half_applied(real_url, project, rounds):
    store, chance, total = Memory(real_url).scope("project"), random.Random(6), 0
    for round_ in range(rounds):
        writers = {
            name: subprocess.Popen([sys.executable, "-c", WRITER, real_url, name], stdout=subprocess.PIPE)
            for name in (f"{round_}a", f"{round_}b", f"{round_}c")
        }
        try:
            assert [writer.stdout.read(5) for writer in writers.values()] == [b"+++++"] * 3
        finally:
            for writer in writers.values():
                time.sleep(chance.uniform(0, 0.1))
                writer.kill()
        for name, writer in writers.items():
            with writer:
                acknowledged = 5 + len(writer.stdout.read())
            assert writer.returncode == -9
            store.increment("batches", 0)  # a write waits for a commit that the server is still making
            applied = len(store.get(f"list {name}"))
            assert applied - acknowledged in (0, 1)  # the last may have been killed before it could say so
            assert store.get(f"list {name}") == list(range(applied))
            assert store.get(f"large {name}") == [f"{applied - 1:0500}"] * 100
            assert store.get(f"dictionary {name}") == {str(number): number for number in range(applied)}
            total += applied
        assert store.increment("batches", 0) == total
