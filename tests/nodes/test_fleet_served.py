"""Deployments that a process of their own serves, against a Prefect server with a scheduler."""

import logging
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from prefect.client.schemas.schedules import RRuleSchedule
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelling, Scheduled

from flow_memory import Memory
from tests.servers import free_port, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

FLOWS = """
import asyncio, os, time
from prefect import serve, task
from prefect.deployments import run_deployment
from prefect.flow_runs import suspend_flow_run
from prefect.runtime import deployment, flow_run
from flow_memory.nodes import add_to_list, aio, current, get, increment, memory_flow, put

@memory_flow
def tally():
    add_to_list("runs", [deployment.name, increment("count", scope="flow"), increment("count")], scope="project")

@memory_flow
def endless():
    put("k", 1)
    add_to_list("list", 1, idempotency_key="x")
    put(flow_run.id, os.getpid(), scope="project")
    while True:
        time.sleep(0.1)

@memory_flow(persist_result=True, retries=1)
async def endless_async():
    await aio.put("k", 1)
    await aio.put(flow_run.id, os.getpid(), scope="project")
    await asyncio.Event().wait()

@task
def write_for(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        current().increment("n")
        time.sleep(0.01)

@memory_flow
def inner(run_id):
    put("k", 1)
    put(run_id, os.getpid(), scope="project")
    while True:
        futures = write_for.map([2, 2])
        write_for(2)
        futures.wait()

@memory_flow
def busy():
    inner(flow_run.id)

@task
def collect(item):
    add_to_list("items", item)

@memory_flow(persist_result=True)
def approval():
    collect("before")
    increment("bodies")
    suspend_flow_run()
    collect("after")
    put(flow_run.id, [get("items"), get("bodies")], scope="project")

@task
def load(file, name):
    current("group", group_id=name).add_to_list("began", os.getpid())
    while not current("group", group_id=name).get("may finish"):
        time.sleep(0.2)
    current("group", group_id=name).add_to_list("loaded", file)

@memory_flow
def importer(name):
    for file in "abc":
        with current("group", group_id=name).once("imported", file, lease=3600) as mine:
            if mine:
                load.submit(file, name)

@memory_flow
def divide(by):
    return 1 / by

@memory_flow
def dispatch():
    for by in (0, 1):
        with current("flow").once("divided", by):
            run = run_deployment("divide/plain", parameters={"by": by}, poll_interval=0.5)
            put(f"run {by}", run.id, scope="flow")

if __name__ == "__main__":
    serve(
        divide.to_deployment("plain"),
        dispatch.to_deployment("plain"),
        importer.to_deployment("plain"),
        tally.to_deployment("east"),
        tally.to_deployment("west"),
        endless.to_deployment("plain"),
        endless.with_options(name="persisted", persist_result=True).to_deployment("plain"),
        endless_async.to_deployment("plain"),
        busy.to_deployment("plain"),
        approval.to_deployment("plain"),
    )
"""


@contextmanager
def running(folder, environment, *arguments):
    """A Python process, which is ended with all that it started. Its output shows when a test fails."""
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, start_new_session=True)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def eventually(condition):
    """Asks seldom, since the server and the runs need the processor."""

    def ask():
        time.sleep(0.3)
        with suppress(httpx.TransportError, ObjectNotFound):
            return condition()

    return wait_until(ask, 150)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("served")
    (made / "flows.py").write_text(FLOWS)
    return made


@pytest.fixture(scope="module")
def environment(folder, redis_server):
    return {
        **os.environ,
        "PREFECT_HOME": str(folder),
        "PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api",
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        "FLOW_MEMORY_URL": redis_server.url,
        "FLOW_MEMORY_PROJECT": "served",
    }


@pytest.fixture(scope="module")
def client(folder, environment):
    api = environment["PREFECT_API_URL"]
    start = ("-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(httpx.URL(api).port))
    with running(folder, environment, *start), SyncPrefectClient(api) as opened:
        eventually(lambda: httpx.get(f"{api}/health", trust_env=False).is_success)
        with running(folder, environment, "flows.py"):
            eventually(lambda: opened.read_deployment_by_name("approval/plain"))
            yield opened


@pytest.fixture
def memory(redis_server):
    return Memory(redis_server.url, "served")


@pytest.fixture
def keys_of(redis_server):
    """Without what only recognises a resend."""
    return lambda run_id: [
        key
        for key in redis_server.client.scan_iter(f"*:run:{run_id}*", count=5000)
        if not re.search(rb"}:(receipt:sender-\w+|receipts)$", key)
    ]


def start(client, deployment, **parameters):
    deployment_id = client.read_deployment_by_name(deployment).id
    return client.create_flow_run_from_deployment(deployment_id, parameters=parameters).id


def test_two_deployments_share_flow_and_project_scope_over_scheduled_runs(client, memory, keys_of):
    deployments = [client.read_deployment_by_name(f"tally/{name}").id for name in ("east", "west")]
    first = datetime.now(UTC) + timedelta(seconds=12)
    twice = RRuleSchedule(rrule=f"DTSTART:{first:%Y%m%dT%H%M%SZ}\nRRULE:FREQ=SECONDLY;INTERVAL=3;COUNT=2")
    for deployment in deployments:
        client.create_deployment_schedules(deployment, [(twice, True)])

    def ended():
        runs = client.read_flow_runs(flow_run_filter=FlowRunFilter(deployment_id={"any_": deployments}))
        return len(runs) == 4 and all(run.state.is_final() for run in runs) and runs

    runs = eventually(ended)
    assert [(run.state_name, run.auto_scheduled, keys_of(run.id)) for run in runs] == [("Completed", True, [])] * 4
    names, flow_counts, run_counts = map(sorted, zip(*memory.scope("project").get("runs"), strict=True))
    assert (names, flow_counts, run_counts) == (["east", "east", "west", "west"], [1, 2, 3, 4], [1] * 4)
    assert memory.scope("flow", "tally").get("count") == 4


@pytest.mark.parametrize("name", ["endless", "persisted", "endless-async", "busy"])
def test_a_cancelled_runs_keys_are_deleted(client, memory, keys_of, name):
    run_id = start(client, f"{name}/plain")
    eventually(lambda: memory.scope("project").get(run_id))
    assert memory.scope("run", run_id).get("k") == 1
    client.set_flow_run_state(run_id, Cancelling())
    eventually(lambda: client.read_flow_run(run_id).state.is_cancelled())
    wait_until(lambda: not keys_of(run_id))


@pytest.mark.parametrize("mishap", ["cancelled", "killed", "killed and retried"])
def test_the_next_run_does_what_a_dead_run_had_claimed(client, memory, mishap):
    store, run_id = memory.scope("group", mishap), start(client, "importer/plain", name=mishap)
    eventually(lambda: len(store.get("began", default=[])) == 3)
    assert [(hold.flow_run_id, hold.flow_name) for hold in store.holds()] == [(str(run_id), "importer")] * 3
    if mishap == "cancelled":
        client.set_flow_run_state(run_id, Cancelling())
    else:
        os.kill(store.get("began")[0], signal.SIGKILL)
    eventually(lambda: client.read_flow_run(run_id).state.is_final() and not is_alive(store.get("began")[0]))

    store.put("may finish", True)
    if mishap == "killed and retried":
        client.set_flow_run_state(run_id, Scheduled(name="AwaitingRetry"), force=True)
    else:
        run_id = start(client, "importer/plain", name=mishap)
    eventually(lambda: client.read_flow_run(run_id).state.is_completed())
    assert (sorted(store.get("loaded")), sorted(store.get("imported")), store.holds()) == ([*"abc"], [*"abc"], [])


def test_a_deployments_run_that_fails_inside_once_is_named_in_the_callers_log(client, memory):
    store, run_id = memory.scope("flow", "dispatch"), start(client, "dispatch/plain")

    def whole_log():
        logs = client.read_logs(LogFilter(flow_run_id={"any_": [run_id]}))
        return any(log.message.startswith("Finished in state") and not log.task_run_id for log in logs) and logs

    (warning,) = [log.message for log in eventually(whole_log) if log.level == logging.WARNING]
    assert f"'divided' counts as done, although run {store.get('run 0')} of flow 'divide' (Failed)" in warning
    assert store.get("divided") == [0, 1]


def is_alive(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


def test_a_suspended_run_resumes_in_a_new_process_with_its_memory(client, memory, keys_of):
    run_id = start(client, "approval/plain")
    eventually(lambda: client.read_flow_run(run_id).state.is_paused())
    assert memory.scope("run", run_id).get("items") == ["before"]
    client.resume_flow_run(run_id)
    eventually(lambda: client.read_flow_run(run_id).state.is_final())
    assert client.read_flow_run(run_id).state_name == "Completed"
    assert (memory.scope("project").get(run_id), keys_of(run_id)) == ([["before", "after"], 2], [])


def test_a_killed_runs_keys_expire(client, folder, environment, real_url, keys_of):
    memory = Memory(real_url, "killed")
    settings = {"FLOW_MEMORY_URL": real_url, "FLOW_MEMORY_PROJECT": "killed", "FLOW_MEMORY_RUN_TTL": "3"}
    with running(folder, {**environment, **settings}, "-c", "import flows; flows.endless()"):
        (run_id,) = eventually(memory.scope("project").keys)
        time.sleep(4)
    run = memory.scope("run", run_id)
    assert run.keys() == ["k", "list"]
    wait_until(lambda: not run.keys() and not keys_of(run_id))
    assert memory.scope("project").keys() == [run_id]
