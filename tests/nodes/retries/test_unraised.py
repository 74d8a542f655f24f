"""Failures that raise nothing inside a `with` leave the work done, and are warned of."""

import logging
from contextlib import ExitStack, contextmanager, suppress
from uuid import UUID

import pytest
from prefect import flow, task
from prefect.client.orchestration import SyncPrefectClient
from prefect.deployments import run_deployment
from prefect.runtime import flow_run
from prefect.states import Cancelled, Failed
from prefect.transactions import transaction

from flow_memory.nodes import aio, current, memory_flow, memory_transaction
from flow_memory.nodes.retries import returned, unraised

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
    assert f"{key!r}" in warning and f"although run {run_id} of flow 'load-it' (Failed) did not succeed" in warning
    assert "call result()" in warning and store.get(key) == stored


@pytest.mark.parametrize(
    "broken",
    [
        task(fail),
        task(lambda: Failed()),
        task(lambda: Cancelled()),
        task(fail, retries=1, retry_condition_fn=lambda *_: False),
    ],
    ids=["raises", "returns", "returns cancelled", "declines a retry"],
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


@pytest.mark.parametrize("unit", UNITS)
def test_a_task_that_never_ran_because_its_input_failed_is_named(store, warnings, unit):
    @flow
    def parent():
        rows = task(fail).submit()
        rows.wait()
        with UNITS[unit][0]():
            assert task(lambda _: 1, name="load")(rows) is None

    parent()
    (warning,) = warnings()
    assert "task run 'load-" in warning and "never run, since a task that it depends on failed" in warning


def test_a_deployments_run_that_has_not_ended_is_named_unless_it_was_only_to_be_started(store, warnings, client):
    deployment = client.create_deployment(client.create_flow_from_name("unserved"), "plain")

    @flow
    def parent():
        with current("project").once("done", 1):
            run = run_deployment(deployment, timeout=0)
        with current("project").once("done", 2):
            run_deployment(deployment, timeout=0, as_subflow=False)
        return run.id

    run_id = parent()
    (warning,) = warnings()
    assert f"although run {run_id} of flow 'unserved' (Scheduled) had not ended" in warning
    assert store.get("done") == [1, 2]


def test_a_rollback_that_raises_nothing_is_named_once_for_each_key(store, warnings):
    @flow
    def parent():
        tries = [1, 0]
        with transaction():
            for item in range(3):
                with current("project").once("done", item):
                    pass
            task(lambda: 1 / tries.pop(), retries=1)()

    parent()
    (warning,) = warnings()
    assert "'done' is not done" in warning and "rolled back" in warning and not store.exists("done")


def test_a_cursor_that_opens_before_the_last_has_settled_says_that_it_repeats_its_rows(store, warnings):
    @flow
    def parent():
        with transaction():
            for _ in range(2):
                with cursor() as rows:
                    assert rows
        with cursor() as rows:
            assert not rows

    parent()
    (warning,) = warnings()
    assert "'mark' still waits for its tasks or its transaction" in warning


def test_a_returned_cancellation_names_what_was_stored(store, warnings):
    @memory_flow
    def run():
        with cursor():
            return Cancelled()

    assert run(return_state=True).is_cancelled()
    assert ["stored all the same" in each for each in warnings()] == [True]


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


def test_a_muted_task_logger_is_warned_of_once(store, warnings, monkeypatch):
    monkeypatch.setattr(logging.getLogger("prefect.task_runs"), "disabled", True)
    unraised._warn_of_muted_logger.cache_clear()

    @memory_flow
    def parent():
        for item in range(2):
            with current("project").once("done", item):
                task(fail)(return_state=True)

    parent()
    assert ["prefect.task_runs is disabled" in each for each in warnings()] == [True]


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
