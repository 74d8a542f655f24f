"""What a unit of work wrote to Run scope, when the flow is tried again."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from prefect import flow, task
from prefect.flow_engine import run_flow
from prefect.flow_runs import suspend_flow_run
from prefect.runtime import flow_run
from prefect.states import Scheduled

from flow_memory.nodes import add_to_list, aio, current, get, memory_flow, memory_transaction
from tests.conftest import url_of
from tests.nodes.test_flows import suspend_then_resume

pytestmark = pytest.mark.usefixtures("flow_store")


class Files:
    """Does the work on a file. It fails once for each time that the file is named in `failing`."""

    def __init__(self, *failing):
        self.failing, self.done = list(failing), []

    def __call__(self, file):
        if file in self.failing:
            self.failing.remove(file)
            raise OSError(file)
        self.done.append(file)


@pytest.fixture(params=["redis", "sqlite", "postgres"])
def each_store(request, flow_store, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_URL", url_of(request.param, request))


def run_keys(redis_keys):
    return [key for key in redis_keys() if ":run:" in key]


@pytest.mark.parametrize("persist", [False, True])
def test_the_readmes_example_with_a_retry(each_store, persist, redis_keys):
    load = Files("b.csv")

    @memory_flow(retries=1, persist_result=persist)
    def import_files(files):
        for file in files:
            with current("flow").once("imported", file) as mine:
                if mine:
                    add_to_list("results", file.upper())
                    load(file)
        return get("results", default=[])

    assert (import_files(["a.csv", "b.csv"]), load.done) == (["A.CSV", "B.CSV"], ["a.csv", "b.csv"])
    assert run_keys(redis_keys) == []


@pytest.mark.parametrize("loop", ["all", "unseen"])
def test_three_attempts_end_as_one_would(each_store, loop, caplog):
    load = Files("b", "d")

    @memory_flow(retries=2)
    def gather():
        run, files = current(), list("abcd")
        if not run.exists("total"):
            run.put("total", 100)
        run.add_to_list("log", "start")
        for file in files if loop == "all" else current("flow").unseen("done", files):
            with current("flow").once("done", file) as mine:
                if mine:
                    with run.batch() as batch:
                        batch.increment("total")
                        batch.add_to_list("log", file)
                    run.update("sizes", lambda old, file=file: old | {file: 1}, default={})
                    run.advance("last", file)
                    load(file)
        run.add_to_list("log", "end")
        return run.get_many(run.keys())

    sizes = dict.fromkeys("abcd", 1)
    assert gather() == {"last": "d", "log": ["start", *"abcd", "end"], "sizes": sizes, "total": 104}
    assert load.done == list("abcd") and "WARNING" not in caplog.text


@pytest.mark.parametrize("keep", [False, True])
def test_a_body_that_empties_a_key_between_units_sees_the_same_again(keep):
    load = Files("d")

    @memory_flow(retries=1, keep_between_attempts=keep)
    def in_groups():
        groups = []
        for group in ("ab", "cd"):
            current().put("group", [])
            for file in group:
                with current("flow").once("done", file) as mine:
                    if mine:
                        load(file)
                        current().add_to_list("group", file)
            groups.append(current().get("group"))
        return groups

    assert in_groups() == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize("second_attempt", ["meets the unit", "leaves it out", "clears"])
def test_a_body_that_takes_another_way_gets_the_writes_or_a_warning(second_attempt, caplog):
    @memory_flow(retries=1)
    def changeable():
        if flow_run.run_count == 1:
            current().put("list", [])
        elif second_attempt == "clears":
            current().clear()
        if flow_run.run_count == 1 or second_attempt != "leaves it out":
            with current("flow").once("done", 1) as mine:
                if mine:
                    current().add_to_list("list", 1)
        assert flow_run.run_count == 2
        return current().get("list")

    result = changeable()
    assert (
        ("finished units of work wrote to them: 'list'" in caplog.text)
        == (result is None)
        == (second_attempt == "leaves it out")
    )
    assert ("clear() deleted what" in caplog.text) == (second_attempt == "clears")


@pytest.mark.slow
def test_writes_from_tasks_subflows_and_threads_belong_to_their_unit():
    load = Files("b")

    @task
    def in_task(file):
        add_to_list("list", f"task {file}")

    @flow
    def in_subflow(file):
        current().add_to_list("list", f"subflow {file}")

    @memory_flow(retries=1)
    def spread():
        run = current()
        for file in "ab":
            with current("flow").once("done", file, max_length=1) as mine, ThreadPoolExecutor() as threads:
                if mine:
                    in_task.submit(file).wait()
                    in_subflow(file)
                    threads.submit(run.add_to_list, "list", f"thread {file}").result()
                    load(file)
        assert flow_run.run_count == 2
        return run.get("list")

    assert spread() == [f"{writer} {file}" for file in "ab" for writer in ("task", "subflow", "thread")]


def test_an_item_that_was_forgotten_meanwhile_is_still_not_done_again():
    load = Files("c")

    @memory_flow(retries=1)
    def forgetful():
        for file in "abc":
            with current("flow").once("done", file, max_length=1) as mine:
                if mine:
                    load(file)
                    current().add_to_list("list", file)
        return current().get("list")

    assert forgetful() == load.done == list("abc")


async def test_jobs_that_were_taken_side_by_side_keep_their_results(flow_store):
    load = Files(2)
    flow_store.scope("project").put("jobs", [0, 1, 2, 3])

    async def worker():
        while True:
            async with aio.current("project").take("jobs") as job:
                if job is None:
                    return
                await aio.add_to_list("results", job.item)
                load(job.item)

    @memory_flow(retries=1)
    async def drain():
        errors = await asyncio.gather(worker(), worker(), return_exceptions=True)
        assert errors == [None, None]
        return sorted(await aio.get("results"))

    assert await drain() == sorted(load.done) == [0, 1, 2, 3]


def test_a_list_in_run_scope_starts_again_with_the_attempt():
    @memory_flow(retries=1)
    def distinct():
        found = []
        for word in "aba":
            with current().once("seen", word) as is_new:
                found += [word] * is_new
                current().increment("n", int(is_new))
        assert flow_run.run_count == 2
        return found, current().get("n")

    assert distinct() == (["a", "b"], 2)


def test_a_resumed_run_has_its_finished_units_writes(client):
    @memory_flow(persist_result=False)
    def approval():
        with current("flow").once("done", 1) as mine:
            if mine:
                add_to_list("list", 1)
        suspend_flow_run()
        return get("list")

    assert suspend_then_resume(client, approval) == [1]


def test_a_retry_by_hand_says_what_is_missing(client, caplog):
    @memory_flow
    def by_hand():
        with current("flow").once("done", 1):
            pass
        assert flow_run.run_count == 2

    run_id = by_hand(return_state=True).state_details.flow_run_id
    client.set_flow_run_state(run_id, Scheduled(name="AwaitingRetry"), force=True)
    with suppress(AssertionError):
        run_flow(by_hand, flow_run=client.read_flow_run(run_id))
    assert caplog.text.count("This retry began after the run had ended") == 1


def test_a_subflow_in_a_unit_is_not_taken_for_that_of_a_skipped_unit():
    load = Files("b")

    @flow(persist_result=True)
    def child(file):
        load(file)
        return file.upper()

    @memory_flow(retries=1, persist_result=True)
    def parent():
        for file in "abc":
            with current("flow").once("done", file) as mine:
                if mine:
                    current().add_to_list("list", child(file))
        return current().get("list"), child("after")

    assert (parent(), load.done) == ((["A", "B", "C"], "AFTER"), ["a", "b", "c", "after"])


async def test_units_that_outlive_a_failed_gather_are_done_by_the_retry():
    both_hold = asyncio.Barrier(2)

    async def handle(file):
        async with aio.current("flow").once("done", file) as mine:
            if mine:
                await aio.current().add_to_list("list", file)
                if flow_run.run_count == 1:
                    await both_hold.wait()
                    if file == "a":
                        await asyncio.Event().wait()
                    raise OSError

    @memory_flow(retries=1)
    async def gathering():
        await asyncio.gather(*map(handle, "ab"))
        return sorted(await aio.current().get("list"))

    assert await gathering() == ["a", "b"]


def test_what_a_failed_attempt_still_holds_is_freed_for_the_retry(flow_store):
    load, store = Files("b"), flow_store.scope("project")
    store.put("jobs", [1])

    def new(files):
        for file in files:
            with store.once("done", file) as mine:
                if mine:
                    yield file

    @memory_flow(retries=1)
    def careless():
        store.lock("l", timeout=0).__enter__()  # as when a time-out comes just then
        job, generators[flow_run.run_count] = store.take("jobs").__enter__(), new("abc")
        for file in generators[flow_run.run_count]:
            load(file)
            current().add_to_list("list", file)
        return job.attempt, current().get("list")

    generators = {}
    assert careless() == (2, ["a", "b", "c"])
    generators[1].close()  # while the server still runs


def test_a_batch_belongs_to_the_units_that_filled_it():
    @memory_flow(retries=1)
    def batched():
        with memory_transaction() as writes:
            writes.increment("attempts")
            for file in "ab":
                with current("flow").once("done", file) as mine:
                    if mine:
                        writes.add_to_list("list", file)
        assert flow_run.run_count == 2
        return current().get_many(["attempts", "list"])

    assert batched() == {"attempts": 1, "list": ["a", "b"]}


def test_a_unit_that_is_done_again_keeps_its_finished_inner_units_writes():
    load = Files(2)

    @memory_flow(retries=1)
    def nested():
        with current("flow").once("files", "f"):
            current().put("rows", 0)
            for row in range(4):
                with current("flow").once("rows", row) as mine:
                    if mine:
                        load(row)
                        current().increment("rows")
        return current().get("rows")

    assert nested() == 4


def test_what_a_retry_cannot_put_right_is_warned_of(flow_store, caplog):
    store = flow_store.scope("project")

    @memory_flow(retries=1)
    def child():
        with store.once("done", "child"):
            pass
        assert flow_run.run_count == 2

    @memory_flow(retries=1)
    def parent():
        if flow_run.run_count == 1:
            child()
        for file in ("fails", "succeeds"):
            with suppress(OSError), store.once("done", file) as mine:
                if mine:
                    current().update("n", lambda old: old + 1, default=0)
                    if file == "fails":
                        raise OSError
        assert flow_run.run_count == 2

    parent()
    for warning in ("This subflow's retry skips", "from a value that a failed unit wrote"):
        assert caplog.text.count(warning) == 1
