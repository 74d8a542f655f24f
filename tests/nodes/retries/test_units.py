"""An item is done when its block's tasks have succeeded, and its transaction has committed."""

import threading
import time
from contextlib import suppress
from functools import partial

import pytest
from prefect import flow, task
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.transactions import transaction

from flow_memory import FlowMemoryError, Memory, WrongKind
from flow_memory.nodes import add_to_list, aio, current, get, memory_flow, memory_transaction
from tests.nodes.versions import OLD_PREFECT
from tests.servers import wait_until


@pytest.fixture
def store(flow_store):
    return flow_store.scope("project")


def is_free(store, item):
    with suppress(KeyError), store.once("done", item) as mine:
        raise KeyError
    return mine


@pytest.mark.parametrize("decorator", [memory_flow, flow])
def test_an_item_waits_for_its_tasks_and_the_loop_does_not(store, decorator, caplog):
    release = threading.Event()

    @task
    def load(file):
        assert release.wait(30) and file != "bad"

    @decorator
    def submitting():
        futures = []
        for files in (["a"], ["b", "bad"]):
            with current("project").once("done", files[0]):
                futures += load.map(files)
        seen = store.get("done"), is_free(store, "a"), is_free(store, "b")
        release.set()
        for future in futures * (decorator is flow):
            future.wait()
        return seen

    assert submitting() == (None, False, False)
    assert (store.get("done"), is_free(store, "b")) == (["a"], True)
    assert "free for another try: a task that was submitted for it did not succeed" in caplog.text


def test_a_task_that_a_plain_flow_drops_frees_its_item(store):
    @flow(task_runner=ThreadPoolTaskRunner(max_workers=1))
    def dropping():
        claimed = threading.Event()
        task(lambda: claimed.wait(30) and wait_until(lambda: is_free(store, 1))).submit()
        with store.once("done", 1):
            task(lambda: None).submit()
        claimed.set()

    dropping()
    assert (store.get("done"), is_free(store, 1)) == (None, True)


def test_a_job_whose_task_fails_goes_back_and_a_retry_keeps_the_others_results(store):
    store.put("jobs", ["a", "b"])
    failing = ["b"]

    @task
    def load(item):
        add_to_list("results", item)
        if item in failing:
            raise OSError(failing.pop())

    @memory_flow(retries=1)
    def drain():
        futures = []
        for _ in range(store.info("jobs").length):
            with store.take("jobs") as job:
                futures.append(load.submit(job.item))
        for future in futures:
            future.result()
        return sorted(get("results"))

    assert (drain(), store.get("jobs")) == (["a", "b"], [])


def test_an_item_that_cannot_be_recorded_after_its_task_fails_the_flow(store):
    left = threading.Event()

    @memory_flow
    def spoiled():
        with store.once("done", 1):
            task(lambda: left.wait(30) and store.put("done", "text")).submit()
        left.set()

    with pytest.raises(WrongKind):
        spoiled()


@pytest.mark.parametrize("where", ["flow", "task", "keyed in a task", "no flow"])
@pytest.mark.parametrize("commits", [True, False])
def test_an_item_is_recorded_at_commit_and_freed_at_rollback(store, where, commits, project):
    def work():
        with suppress(KeyError), transaction(key=project if "keyed" in where else None):
            with transaction(), Memory().scope("project").once("done", 1):
                pass
            seen.append((store.get("done"), is_free(store, 1)))
            if not commits:
                raise KeyError

    seen = []
    {"flow": flow(work), "no flow": work}.get(where, flow(lambda: task(work)(), name="outer"))()
    assert (seen, store.get("done"), is_free(store, 1)) == ([(None, False)], [1] if commits else None, not commits)


def test_a_tasks_retry_does_not_repeat_a_finished_unit(store):
    tries = []

    @task(retries=1)
    def flaky():
        with store.once("done", 1) as mine:
            tries.append((mine, store.get("done")))
        assert len(tries) == 2

    flow(lambda: task(lambda: flaky())(), name="outer")()
    assert tries == [(True, None), (False, [1])]


class Load:
    def __init__(self):
        self.ends = []
        self.task = task(lambda: None, name="load")
        self.task.on_commit(lambda _: self.ends.append("committed"))
        self.task.on_rollback(lambda _: self.ends.append("rolled back"))


@pytest.mark.parametrize("within", ["flow", "task", "memory_transaction", "transaction"])
@pytest.mark.parametrize("failure", [None, KeyError, WrongKind])
def test_a_memory_transaction_stores_all_or_rolls_back_and_fails(store, within, failure):
    load = Load()
    store.put("n", "text" if failure is WrongKind else 0)

    def inner():
        with memory_transaction("project") as writes:
            load.task()
            with store.once("done", 1):
                writes.advance("watermark", 5)
                writes.increment("n")
            assert not store.exists("watermark")
            if failure is KeyError and within in ("flow", "task"):
                raise KeyError

    def nested():
        with memory_transaction("project") if within == "memory_transaction" else transaction():
            inner()
            assert not store.exists("watermark")
            if failure is KeyError:
                raise KeyError

    body = {"flow": inner, "task": task(inner)}.get(within, nested)
    state = (memory_flow if within == "transaction" else flow)(lambda: body(), name="sync")(return_state=True)
    assert type(state.result(raise_on_failure=False)) is (failure or type(None))
    assert (store.get("watermark"), is_free(store, 1)) == ((None, True) if failure else (5, False))
    commits_on = OLD_PREFECT and (within, failure) == ("transaction", WrongKind)
    assert load.ends == ["rolled back" if failure and not commits_on else "committed"]


def test_what_a_task_committed_is_not_half_undone_when_the_task_fails_later(store):
    load = Load()

    @task
    def sync():
        with memory_transaction("project") as writes:
            load.task()
            writes.advance("watermark", 5)
        raise KeyError

    assert flow(lambda: sync(), name="outer")(return_state=True).is_failed()
    assert (store.get("watermark"), load.ends) == (5, ["committed"])


def test_what_prefect_would_hide_is_said(store):
    def bad_hook(_):
        raise KeyError

    hooked = task(lambda: None)
    hooked.on_commit(bad_hook)
    failing = task(lambda: time.sleep(0.1) or 1 / 0)

    @flow
    def caught():
        for work in (partial(failing, return_state=True), failing.submit, hooked):
            with (
                pytest.raises(FlowMemoryError, match="rolled back"),
                store.once("done", 1),
                memory_transaction("project") as writes,
            ):
                work()
                writes.put("k", 1)
        with transaction(), memory_transaction("project"):
            pass

    with pytest.raises(ValueError, match="inside a plain transaction"):
        caught()
    assert store.keys() == [] and is_free(store, 1)


@pytest.mark.parametrize("fails", [False, True])
async def test_an_async_memory_transaction(store, fails):
    store.put("n", "text" if fails else 0)

    @memory_flow
    async def sync():
        async with aio.memory_transaction("project") as writes, aio.current("project").once("done", 1):
            writes.advance("watermark", await aio.advance("run", 5))
            writes.increment("n")
        return writes.results

    result = await (await sync(return_state=True)).aresult(raise_on_failure=False)
    assert isinstance(result, WrongKind) if fails else result == [5, 1]
    assert (store.get("watermark"), is_free(store, 1)) == ((None, True) if fails else (5, False))
