"""Flows whose tasks run in other processes, such as the workers of a Dask cluster."""

import os
import time

import pytest
from distributed import LocalCluster
from prefect import flow, task, unmapped
from prefect.runtime import flow_run
from prefect.task_runners import ProcessPoolTaskRunner
from prefect_dask import DaskTaskRunner

from flow_memory.nodes import add_to_list, current, get, increment, memory_flow, put
from tests.nodes.versions import OLD_PREFECT
from tests.servers import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(prefect_server, redis_server):
    settings = {"FLOW_MEMORY_URL": redis_server.url, "FLOW_MEMORY_PROJECT": "dask"}
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, env=settings, **options) as running:
        yield running


@pytest.fixture
def project(monkeypatch):
    """The workers outlive a test, and read their settings from their own environment."""
    monkeypatch.setenv("FLOW_MEMORY_PROJECT", "dask")
    return "{dask:run:"


@pytest.fixture
def runner(cluster, flow_store):
    return DaskTaskRunner(address=cluster.scheduler_address)


def test_workers_share_run_scope_and_nothing_is_left(runner, redis_keys, snapshots):
    @task
    def meet():
        add_to_list("workers", os.getpid(), unique=True)
        wait_until(lambda: len(current().get("workers")) == 2, 90)
        return get("greeting")

    @flow(task_runner=runner)
    def inner():
        return increment.submit("n", 100).result()

    @memory_flow(task_runner=runner)
    def spread():
        put("greeting", "hello")
        greetings = [each.result() for each in [meet.submit(), meet.submit()]]
        counts = increment.map(["n"] * 20).result()
        copied = get.submit("copy", wait_for=[put.submit("copy", get.submit("n"))]).result()
        return greetings, sorted(counts), copied, inner(), os.getpid() in get("workers")

    state = spread(return_state=True)
    assert state.result() == (["hello"] * 2, list(range(1, 21)), 20, 120, False)
    assert '"n": 120' in snapshots(state)[0]
    assert redis_keys() == []


@pytest.mark.parametrize("workers", ["dask", "process pool"])
def test_a_large_value_reaches_another_process_as_it_is(runner, workers):
    large = {"numbers": list(range(300))}

    @memory_flow(task_runner=runner if workers == "dask" else ProcessPoolTaskRunner(max_workers=1))
    def hand_over():
        put.submit("submitted", large).result()
        add_to_list.submit("by keyword", item=large).result()
        put.map(["mapped"], [large]).result()
        put.map(["unmapped"], unmapped(large)).result()
        missing = get.submit("missing", default=large).result()
        return [get("submitted"), *get("by keyword"), get("mapped"), get("unmapped"), missing]

    assert hand_over() == [large] * 5


@pytest.mark.parametrize("fails", [False, True])
def test_tasks_that_nobody_waits_for_end_before_the_clean_up(runner, flow_store, redis_keys, fails):
    @task
    def late(store, number):
        time.sleep(0.3)
        store.add_to_list("late", number)
        increment(f"finished {fails}", scope="project")

    @memory_flow(task_runner=runner)
    def hasty():
        for number in range(6):
            late.submit(current(), number)
        assert not fails

    assert hasty(return_state=True).is_failed() == fails
    assert flow_store.scope("project").get(f"finished {fails}") == 6
    assert redis_keys() == []


@pytest.mark.skipif(OLD_PREFECT, reason="this Prefect makes no second attempt")
def test_a_failed_future_that_is_returned_keeps_memory_for_the_retry(runner, redis_keys):
    @task
    def flaky():
        assert increment("tries") == 2
        return "done"

    @memory_flow(task_runner=runner, retries=1, keep_between_attempts=True)
    def retried():
        return flaky.submit()

    assert retried(return_state=True).is_completed()
    assert redis_keys() == []


@pytest.mark.parametrize("kind", ["dask", "process pool"])
def test_a_retry_keeps_what_a_finished_units_remote_tasks_wrote(runner, kind, redis_keys, caplog):
    @task
    def load(file, fails):
        add_to_list("results", file)
        with current("flow").once(f"parts {kind}", file) as mine:
            if mine:
                increment("parts")
        assert not fails

    @memory_flow(retries=1, task_runner=runner if kind == "dask" else ProcessPoolTaskRunner(max_workers=1))
    def spread():
        put("results", [])
        futures = []
        for file in "ab":
            with current("flow").once(kind, file) as mine:
                futures += [load.submit(file, file == "b" and flow_run.run_count == 1)] if mine else []
        for future in futures:
            future.result()
        return get("results"), get("parts"), len(futures)

    is_warned = OLD_PREFECT and kind == "process pool"
    assert spread() == (["b"] if is_warned else ["a", "b"], 2, 1)
    assert ("Upgrade Prefect" in caplog.text) == is_warned
    assert redis_keys() == []
