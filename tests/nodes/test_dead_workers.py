"""A hold is freed when its flow run has ended and it has missed two renewals. test_fleet_served.py kills real runs."""

import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest
from prefect import flow
from prefect.runtime import flow_run
from prefect.states import Cancelling, Crashed, Running

from flow_memory import Job, TimedOut
from flow_memory.nodes import aio, current, liveness, memory_flow
from tests.leases import wait_for_renewal
from tests.servers import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_renewals")]


@pytest.fixture
def store(flow_store):
    store = flow_store.scope("project")
    store.put("jobs", ["a"])
    return store


def take_all(store):
    """Takes a lock, a claim and a job for an hour, and never gives them up. Gives their leases."""
    lock, *units = store.lock("l", lease=3600), store.once("done", 1, lease=3600), store.take("jobs", lease=3600)
    for each in (lock, *units):
        contextvars.copy_context().run(each.__enter__)
    return [lock._held, *(unit._lease for unit in units)]


@flow
def follow_up(lock_timeout=30):
    store = current("project")
    with store.once("done", 1) as mine, store.take("jobs") as job:
        try:
            with store.lock("l", timeout=lock_timeout):
                return mine, job, "locked"
        except TimedOut as error:
            return mine, job, str(error)


@pytest.fixture
def holder(store):
    """A finished run that took all three, and whose leases are still renewed."""
    leases = []
    state = flow(lambda: leases.extend(take_all(store)), name="holder")(return_state=True)
    yield state.state_details.flow_run_id, leases
    for lease in leases:
        lease.stop()


def test_what_an_ended_run_held_is_freed_whatever_the_lease(store, holder, caplog):
    run_id, leases = holder
    assert {(hold.flow_run_id, hold.flow_name) for hold in store.holds()} == {(str(run_id), "holder")}
    for lease in leases:
        lease.stop()
    assert follow_up() == (True, Job("a", 2), "locked")
    assert caplog.text.count(f"was held by run {run_id} of flow 'holder'") == 3


async def test_an_async_flow_frees_them_too(store, holder):
    for lease in holder[1]:
        lease.stop()

    @memory_flow
    async def later():
        async with aio.current("project").take("jobs") as job, aio.current("project").once("done", 1) as mine:
            return mine, job

    assert await later() == (True, Job("a", 2))


def test_a_holder_that_still_renews_keeps_them_although_its_run_has_ended(holder, monkeypatch):
    monkeypatch.setattr("flow_memory.store.holds._MISSED_INTERVALS", 100)  # a busy machine must not look like a death
    mine, job, error = follow_up(lock_timeout=1)
    assert (mine, job) == (False, None) and f"held by run {holder[0]} of flow 'holder' since" in error


def test_a_run_that_is_being_cancelled_is_waited_for_although_it_still_renews(store, holder, client):
    run_id, leases = holder
    client.set_flow_run_state(run_id, Cancelling(), force=True)

    def die_once_it_has_been_noticed():
        wait_until(lambda: str(run_id) in liveness._known)
        wait_for_renewal(store, "~claim:")
        for lease in leases:
            lease.stop()

    with ThreadPoolExecutor() as threads:
        death = threads.submit(die_once_it_has_been_noticed)
        assert follow_up() == (True, Job("a", 2), "locked")
        death.result()


def test_a_holder_that_is_silent_keeps_them_while_its_run_goes_on(store):
    @flow
    def silent():
        for lease in take_all(store):
            lease.stop()
        assert "stayed taken" in follow_up(lock_timeout=1)[2]
        return follow_up(lock_timeout=0)[:2]

    assert silent() == (False, None)


def test_a_subflow_that_was_left_running_counts_as_ended_with_its_parent(store, client):
    leases = []

    @flow
    def child():
        leases.extend(take_all(store))
        return flow_run.id

    state = flow(lambda: child(), name="parent")(return_state=True)
    client.set_flow_run_state(state.result(), Running(), force=True)
    client.set_flow_run_state(state.state_details.flow_run_id, Crashed(), force=True)
    for lease in leases:
        lease.stop()
    assert follow_up() == (True, Job("a", 2), "locked")


def test_a_retry_waits_for_its_own_dead_holds(store):
    @flow(retries=1)
    def retried():
        if flow_run.run_count == 1:
            for lease in take_all(store):
                lease.stop()
            raise OSError
        return follow_up.fn()

    assert retried() == (True, Job("a", 2), "locked")


def test_a_retry_says_that_it_skips_what_its_earlier_attempt_still_holds(store, caplog, monkeypatch):
    monkeypatch.setattr("flow_memory.store.holds.read_token", lambda _: None)  # as for a claim of release 0.2
    claim = store.once("done", 1)

    @flow(retries=1)
    def retried():
        if flow_run.run_count == 1:
            contextvars.copy_context().run(claim.__enter__)
        with store.once("done", 1) as mine:
            assert flow_run.run_count == 2
            return mine, flow_run.id

    mine, run_id = retried()
    claim._lease.stop()
    (logged,) = [each for each in caplog.messages if each.startswith("Skip")]
    assert not mine and f"held by run {run_id}" in logged


@pytest.mark.parametrize(("decorator", "line"), [(memory_flow, "Skipped 3 items"), (flow, "Skipping the items")])
def test_items_that_another_run_holds_get_one_line_in_the_log(store, caplog, decorator, line):
    @decorator
    def late():
        for item in range(5):
            with current("project").once("done", item):
                pass

    @flow(name="holder")
    def holder():
        with store.once("done", 0), store.once("done", 1), store.once("done", 2):
            late()
        return flow_run.id

    run_id = holder()
    (logged,) = [each for each in caplog.messages if each.startswith("Skip")]
    assert logged.startswith(line) and f"held by run {run_id} of flow 'holder'" in logged
