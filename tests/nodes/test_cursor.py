"""A cursor in real flows, and the documented way to map."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from prefect import flow, task
from prefect.runtime import flow_run, task_run

from flow_memory.nodes import aio, current, get, increment, memory_flow, memory_transaction
from tests.servers import wait_until

pytestmark = pytest.mark.slow

ROWS = [{"id": "a", "at": 1}, {"id": "b", "at": 2}]


@pytest.fixture
def store(flow_store):
    return flow_store.scope("project")


def orders():
    return current("project").cursor("orders", start=0)


def unseen(cursor):
    return cursor.unseen([row for row in ROWS if row["at"] >= cursor.since], at="at", key="id")


@task
def load(rows, failures=0):
    if task_run.run_count <= failures:
        raise ConnectionError
    for row in rows:
        current("project").add_to_list("loaded", row["id"])


@pytest.mark.parametrize("decorator", [flow, memory_flow])
@pytest.mark.parametrize("submitted", [False, True])
def test_a_load_that_succeeds_on_its_second_try_moves_the_watermark(store, decorator, submitted):
    retried = load.with_options(retries=1)

    @decorator
    def sync():
        with orders() as cursor:
            future = (retried.submit if submitted else retried)(unseen(cursor), failures=1)
        if future:
            future.wait()

    assert [sync(return_state=True).is_completed() for _ in range(2)] == [True, True]
    assert (store.get("orders"), store.get("loaded")) == (2, ["a", "b"])


def test_a_task_that_fetches_for_itself_is_given_the_rows_again_on_its_second_try(store):
    @task(retries=1)
    def fetch_and_load(cursor):
        load.fn(unseen(cursor), failures=1)

    @memory_flow
    def sync():
        with orders() as cursor:
            fetch_and_load.submit(cursor)

    sync()
    assert (store.get("orders"), store.get("loaded")) == (2, ["a", "b"])


def test_one_failed_page_among_the_submitted_stores_nothing(store, caplog):
    @memory_flow
    def sync(failures):
        with orders() as cursor:
            first, second = unseen(cursor)
            load.submit([first], failures)
            load.submit([second])

    sync(failures=1)
    assert (store.get("orders"), store.get("loaded")) == (None, ["b"])
    assert re.search("'orders'.*did not succeed", caplog.text)
    sync(failures=0)
    assert (store.get("orders"), sorted(store.get("loaded"))) == (2, ["a", "b", "b"])


@pytest.mark.parametrize(("fails", "given"), [("inside", [2, 2]), ("after", [2, 0])])
def test_a_flows_retry_repeats_only_an_unfinished_sync_and_keeps_its_count(store, fails, given):
    counts = []

    def fail_once(where):
        if where == fails and flow_run.run_count == 1:
            raise ConnectionError

    @memory_flow(retries=1)
    def sync():
        with orders() as cursor:
            counts.append(len(rows := unseen(cursor)))
            increment("rows", len(rows))
            fail_once("inside")
        fail_once("after")
        return get("rows")

    assert (sync(), counts, store.get("orders")) == (2, given, 2)


@pytest.mark.parametrize("commits", [True, False])
def test_a_cursor_in_a_transaction_is_stored_only_by_its_commit(store, commits):
    @memory_flow
    def sync():
        with suppress(ConnectionError), memory_transaction("project") as writes:
            with orders() as cursor:
                load(unseen(cursor))
            writes.increment("syncs")
            assert not store.exists("orders")
            if not commits:
                raise ConnectionError

    sync()
    assert (store.get("orders"), store.get("syncs")) == ((2, 1) if commits else (None, None))


def test_an_async_flow_syncs(store):
    @memory_flow
    async def sync():
        async with aio.current("project").cursor("orders", start=0) as cursor:
            load.submit(await unseen(cursor))

    for _ in range(2):
        asyncio.run(sync())
    assert (store.get("orders"), store.get("loaded")) == (2, ["a", "b"])


def test_each_move_sends_one_event(store, client, project):
    @memory_flow
    def sync():
        for _ in range(2):
            with orders() as cursor:
                load.submit(unseen(cursor)).wait()
            wait_until(lambda: store.exists("orders"))
        current("project").advance("orders", 1)
        current("project").advance("last", 1)

    def events():
        wanted = {
            "event": {"name": ["flow-memory.watermark.advanced"]},
            "resource": {"labels": {"flow-memory.project": project}},
            "order": "ASC",
        }
        found = client.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]
        return found and found[-1]["resource"]["flow-memory.key"] == "last" and found

    run_id = sync(return_state=True).state_details.flow_run_id
    moved, _ = wait_until(events, 60)
    assert (moved["resource"]["flow-memory.key"], moved["resource"]["flow-memory.scope"]) == ("orders", "project")
    assert f"prefect.flow-run.{run_id}" in [each["prefect.resource.id"] for each in moved["related"]]
    assert moved["payload"] == {}


DEPLOYED = """
from flow_memory.nodes import current, memory_flow

@memory_flow(name="Ada's sync")
def sync():
    for key in ("-new orders", "from flow scope", "nowhere"):
        with current("deployment").cursor(key, start=0):
            pass
"""


def test_a_deployment_that_starts_afresh_prints_a_command_that_moves_its_watermark(
    flow_store, prefect_server, client, tmp_path
):
    laptop = flow_store.scope("deployment", "Ada's sync")
    with laptop.cursor("-new orders", start=0) as cursor:
        unseen(cursor)
    flow_store.scope("flow", "Ada's sync").put("from flow scope", 7)
    (tmp_path / "flows.py").write_text(DEPLOYED)
    flow_id = client.create_flow_from_name("Ada's sync")
    deployment = client.create_deployment(flow_id, "production", entrypoint="flows.py:sync", path=str(tmp_path))
    run = client.create_flow_run_from_deployment(deployment)
    environment = {**os.environ, **prefect_server, "PREFECT__FLOW_RUN_ID": str(run.id)}
    subprocess.run([sys.executable, "-m", "prefect.engine"], cwd=tmp_path, env=environment, check=True)

    def lines():
        logs = client.request("POST", "/logs/filter", json={"logs": {"flow_run_id": {"any_": [str(run.id)]}}}).json()
        found = [(log["level"], log["message"]) for log in logs if "begins at start" in log["message"]]
        return len(found) == 3 and found

    levels, messages = zip(*wait_until(lines, 60), strict=True)
    assert levels == (30, 30, 20) and "Deployment scope" in messages[0] and "Flow scope" in messages[1]
    shell = {"PATH": str(Path(sys.executable).parent), "FLOW_MEMORY_URL": os.environ["FLOW_MEMORY_URL"]}
    for command in re.findall("`(.*)`", "\n".join(messages)):
        subprocess.run(command, shell=True, env=shell, check=True)

    production = flow_store.scope("deployment", "Ada's sync/production")
    assert production.get_many(production.keys()) == {"-new orders": 2, "from flow scope": 7}
    with production.cursor("-new orders", start=0) as cursor:
        assert unseen(cursor) == []


def test_once_inside_a_mapped_task_leaves_only_the_failed_item_to_do(store):
    @task
    def import_file(name, broken):
        with current("project").once("imported", name) as mine:
            if mine:
                load.fn([{"id": name}], failures=name == broken)

    @memory_flow
    def import_files(broken):
        import_file.map(current("project").unseen("imported", [*"abc"]), broken).result()

    assert import_files("b", return_state=True).is_failed()
    assert (sorted(store.get("imported")), store.holds()) == (["a", "c"], [])
    import_files(None)
    assert sorted(store.get("imported")) == sorted(store.get("loaded")) == [*"abc"]
