"""How long the command takes from start to exit: python -m benchmarks.command"""

import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

from benchmarks.measuring import redis_url


def measure(case, *arguments):
    command = [Path(sys.executable).with_name("flow-memory"), *arguments]
    times = timeit.repeat(partial(subprocess.run, command, check=True, capture_output=True), number=1, repeat=16)[1:]
    median = statistics.median(times)
    print(f"{'flow-memory ' + case:<44} median {median:.2f} s   slowest {max(times):.2f} s   target 0.5 s")


if __name__ == "__main__":
    measure("--help", "--help")
    with redis_url() as url, tempfile.TemporaryDirectory() as folder:
        for backend, address in (("SQLite", f"sqlite:///{folder}/memory.db"), ("Redis", url)):
            for arguments in (["put", "k", "v"], ["keys"], ["facts", "list", "--user", "ada"]):
                measure(f"{arguments[0]}, {backend}", *arguments, "--url", address)
