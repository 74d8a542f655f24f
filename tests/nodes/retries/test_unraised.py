"""Failures that raise nothing inside a `with` leave the work done, and are warned of."""

import logging
from contextlib import ExitStack, contextmanager, suppress
from uuid import UUID

import pytest
from prefect import flow, task
from prefect.client.orchestration import SyncPrefectClient
from prefect.runtime import flow_run
from prefect.states import Failed

from flow_memory.nodes import aio, current, memory_flow, memory_transaction
from flow_memory.nodes.retries import returned

pytestmark = pytest.mark.slow


@pytest.fixture
def store(flow_store):
    store = flow_store.scope("project")
    store.put("jobs", ["a"])
    return store


@pytest.fixture
def warnings(caplog):
    return lambda: [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]


@contextmanager
def cursor():
    with current("project").cursor("mark", start=0) as opened:
        yield opened.unseen([{"n": 1}], at="n", key="n")


@contextmanager
def in_transaction():
    with memory_transaction("project") as writes:
        writes.advance("mark", 1)
        yield


UNITS = {
    "once": (lambda: current("project").once("done", 1), "done", [1]),
    "take": (lambda: current("project").take("jobs"), "jobs", []),
    "cursor": (cursor, "mark", 1),
    "transaction": (in_transaction, "mark", 1),
}


def fail():
    raise OSError


@pytest.mark.parametrize("unit", UNITS)
def test_a_subflow_that_fails_under_return_state_is_named(store, warnings, unit):
    opened, key, stored = UNITS[unit]
    child = flow(fail, name="load-it")

    @flow
    def parent():
        child(return_state=True)  # not part of the unit
        with opened():
            flow(lambda: None, name="fine")()
            return str(child(return_state=True).state_details.flow_run_id)

    run_id = parent()
    (warning,) = warnings()
    assert f"{key!r}" in warning and f"although run {run_id} of flow 'load-it' did not succeed" in warning
    assert "state.result()" in warning and store.get(key) == stored


@pytest.mark.parametrize(
    "broken",
    [task(fail), task(lambda: Failed()), task(fail, retries=1, retry_condition_fn=lambda *_: False)],
    ids=["raises", "returns", "declines a retry"],
)
def test_a_task_that_fails_is_named_by_each_unit_around_it_without_asking_prefect(store, warnings, broken, monkeypatch):
    monkeypatch.setattr(SyncPrefectClient, "read_task_runs", None)  # a call would be warned of

    @memory_flow
    def parent():
        with current("project").take("jobs"), current("project").once("done", 1):
            broken.with_options(name="load")(return_state=True)
        with current("project").once("done", 2):
            pass

    parent()
    assert [("'done'" in each, "although task run 'load-" in each) for each in warnings()] == [(1, 1), (0, 1)]
    assert (store.get("jobs"), store.get("done")) == ([], [1, 2])


async def test_an_async_flow_is_warned_too(store, warnings):
    async def broken():
        raise OSError

    @memory_flow
    async def parent():
        async with aio.current("project").once("done", 1):
            await task(broken, name="load")(return_state=True)
            await flow(broken, name="child")(return_state=True)

    await parent()
    (warning,) = warnings()
    assert "task run 'load-" in warning and "of flow 'child'" in warning


def test_a_second_try_that_succeeds_and_a_failure_that_is_raised_get_no_warning(store, warnings):
    def flaky(tries):
        logging.getLogger("prefect.task_runs").error("about to try")
        return 1 / tries.pop()

    @flow
    def parent():
        tries = [1, 0, 1, 0]
        with current("project").once("done", 1):
            task(lambda: flaky(tries), retries=1)()
            flow(lambda: flaky(tries), retries=1)()
        with suppress(OSError), current("project").once("done", 2):
            task(fail)()

    parent()
    assert (warnings(), store.get("done")) == ([], [1])


@pytest.mark.parametrize(
    ("unit", "decorator"), [*((each, memory_flow) for each in UNITS), ("cursor", flow), ("once", task)]
)
def test_a_returned_failure_names_what_was_stored(store, caplog, unit, decorator):
    opened, key, stored = UNITS[unit]

    @decorator
    def run():
        with opened():
            return Failed(message="bad rows")

    details = run(return_state=True).state_details
    (record,) = [each for each in caplog.records if each.levelno == logging.WARNING]
    assert "stored all the same" in record.getMessage() and repr(key) in record.getMessage()
    run_id = "task_run_id" if decorator is task else "flow_run_id"
    assert getattr(record, run_id) == str(getattr(details, run_id))
    assert store.get(key) == stored


@pytest.mark.parametrize("decorator", [memory_flow, flow, task])
def test_a_run_that_raises_or_has_stored_nothing_gets_no_such_warning(store, warnings, decorator):
    @decorator
    def run(raises):
        with current("project").once("done", 1), current("project").cursor("no rows", start=0):
            pass
        return fail() if raises else Failed()

    assert run(True, return_state=True).is_failed() and run(False, return_state=True).is_failed()
    assert warnings() == []


def test_a_run_that_stores_ever_new_keys_remembers_only_as_many_as_it_names(store, warnings):
    @memory_flow
    def run():
        for number in range(30):
            with current("project").once(f"done {number}", 1):
                pass
        assert len(returned._stored[UUID(flow_run.id)]) == 11
        return Failed()

    run(return_state=True)
    (warning,) = warnings()
    assert "key 'done 9', and more." in warning


def test_tasks_and_subflows_run_inside_a_thousand_open_units(store):
    @memory_flow
    def run():
        with suppress(KeyError), ExitStack() as batch:
            for item in range(1000):
                batch.enter_context(current("project").once("done", item))
            results = task(lambda: [1])(), flow(lambda: [2])(), task(fail)(return_state=True).is_failed()
            raise KeyError  # so that no unit asks Prefect about the subflow
        return results

    assert run() == ([1], [2], True)
