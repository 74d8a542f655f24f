"""The store beside Prefect's Variables, and the nodes beside an empty task: python -m benchmarks.flows"""

import os
import tempfile
from functools import partial

from benchmarks.measuring import in_turns, isolate_prefect, redis_url, report
from benchmarks.store import value
from flow_memory import Memory


def main(urls):
    from prefect import task
    from prefect.testing.utilities import prefect_test_harness
    from prefect.variables import Variable

    from flow_memory.nodes import add_to_list, get, memory_flow, put

    @task
    def empty():
        pass

    one, many = value(), [value() for _ in range(1000)]

    @memory_flow(snapshot=False)
    def compare(backend):
        store = Memory().scope("project")
        times = in_turns(partial(store.put, "k", one), partial(Variable.set, "k", one, overwrite=True), 10, 10)
        report(f"{backend}: put / Variable.set", *times, target=1 / 40)
        times = in_turns(partial(store.get, "k"), partial(Variable.get, "k"), 10, 10)
        report(f"{backend}: get / Variable.get", *times, target=1 / 40)
        for name, call in {
            "put": partial(put, "k", one),
            "get": partial(get, "k"),
            "add_to_list": partial(add_to_list, "list", one),
        }.items():
            report(f"{backend}: {name} node / empty task", *in_turns(call, empty, 150, 1), target=1.2)
        report(
            f"{backend}: put node, 1,000 items / empty task",
            *in_turns(partial(put, "many", many), empty, 60, 1),
            target=2,
        )

    with prefect_test_harness(server_startup_timeout=120):
        for backend, url in urls.items():
            os.environ["FLOW_MEMORY_URL"] = url
            compare(backend)


if __name__ == "__main__":
    with redis_url() as url, tempfile.TemporaryDirectory() as folder:
        isolate_prefect(folder)
        main({"Redis": url, "SQLite": f"sqlite:///{folder}/memory.db"})
