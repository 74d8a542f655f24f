"""The run's lifetime under `memory_flow`."""

import asyncio
import json
import threading
import time
from contextlib import suppress

import pytest
from prefect import Flow, flow, task
from prefect.context import FlowRunContext
from prefect.exceptions import Pause, UnfinishedRun
from prefect.flow_engine import run_flow
from prefect.flow_runs import resume_flow_run, suspend_flow_run
from prefect.flows import load_flow_from_entrypoint
from prefect.runtime import flow_run
from prefect.states import Failed
from prefect.task_runners import ThreadPoolTaskRunner

from flow_memory import InvalidInput, StoreUnavailable
from flow_memory.nodes import add_to_list, aio, current, get, increment, memory_flow, put, remove, snapshot
from flow_memory.nodes.retries import attempt
from tests.conftest import url_of
from tests.leases import wait_for_renewal
from tests.nodes.versions import OLD_PREFECT
from tests.servers import wait_until

pytestmark = pytest.mark.usefixtures("flow_store")


@task
def slowly(value):
    time.sleep(0.2)
    return value


def test_a_returned_future_gets_its_value_and_no_key_is_left(redis_keys):
    @memory_flow
    def lazy():
        add_to_list.submit("unawaited", slowly.submit(1))
        return get.submit("k", wait_for=[put.submit("k", slowly.submit("value"))])

    assert lazy.with_options(on_completion=[lambda *_: None])().result() == "value"
    assert redis_keys() == []


@pytest.mark.parametrize("fails", [False, True])
def test_queued_tasks_are_run_even_if_nobody_waits(flow_store, redis_keys, fails):
    @memory_flow(task_runner=ThreadPoolTaskRunner(max_workers=1))
    def hasty():
        slowly.submit(1)
        increment.map(["n"] * 5, scope="project")
        put.submit("k", 1)
        assert not fails

    assert hasty(return_state=True).is_failed() == fails
    assert flow_store.scope("project").get("n") == 5
    assert not [key for key in redis_keys() if ":run:" in key]


@pytest.mark.slow
def test_a_plain_flow_leaves_its_keys_to_the_lease(monkeypatch, redis_keys):
    monkeypatch.setenv("FLOW_MEMORY_RUN_TTL", "3")

    @flow(retries=1)
    def plain():
        assert increment("attempts") == 2
        return redis_keys()

    assert plain()
    wait_until(lambda: not redis_keys())


@pytest.mark.parametrize("backend", ["redis", "sqlite", "postgres"])
@pytest.mark.slow
def test_the_lease_is_renewed_while_the_run_lives(monkeypatch, request, backend, quick_renewals):
    monkeypatch.setenv("FLOW_MEMORY_URL", url_of(backend, request))

    @memory_flow
    def long():
        add_to_list("k", 1, idempotency_key="x")
        put("brief", 1, ttl=2)
        wait_for_renewal(current(), "k")
        wait_until(lambda: not current().exists("brief"))
        add_to_list("k", 1, idempotency_key="x")
        return current().keys(), get("k")

    assert long() == (["k"], [1])


@pytest.mark.parametrize(
    ("options", "logged"),
    [
        ({"persist_result": True}, "kept, with 1 keys"),
        ({}, "emptied"),
    ],
)
@pytest.mark.parametrize("failure", ["exception", "state", "future", pytest.param("timeout", marks=pytest.mark.slow)])
def test_after_a_retry_each_item_is_there_once(options, logged, failure, caplog, redis_keys, snapshots):
    if OLD_PREFECT and failure in ("state", "future"):
        pytest.skip("this Prefect makes no second attempt")
    attempts = []

    @task
    def collect(item):
        add_to_list("items", item)

    @memory_flow(retries=1, timeout_seconds=3 if failure == "timeout" else None, **options)
    def flaky():
        collect("a")
        collect("b")
        attempts.append(1)
        if len(attempts) > 1:
            return get("items")
        if failure == "exception":
            raise ValueError
        if failure == "timeout":
            wait_until(lambda: False)
        return Failed() if failure == "state" else [get.submit("")]

    state = flaky(return_state=True)
    assert (state.result(), len(attempts)) == (["a", "b"], 2)
    assert f"Attempt 2: Run memory was {logged}" in caplog.text
    assert (redis_keys(), len(snapshots(state))) == ([], 1)


@pytest.mark.parametrize(("keep", "persist", "counts"), [(True, False, [1, 2]), (False, True, [1, 1])])
def test_keep_between_attempts_decides_until_no_retry_is_left(keep, persist, counts, redis_keys):
    seen = []

    @memory_flow(retries=1, persist_result=persist, keep_between_attempts=keep)
    def doomed():
        seen.append(increment("n"))
        raise ValueError

    assert doomed(return_state=True).is_failed()
    assert (seen, redis_keys()) == (counts, [])


def test_a_suspended_run_that_persists_results_keeps_its_memory(redis_keys):
    @memory_flow(persist_result=True)
    def suspended():
        put("k", 1)
        raise Pause

    with suppress(Pause, UnfinishedRun):
        suspended()
    assert any(key.endswith(":key:k") for key in redis_keys())


async def test_cancellation_deletes_at_once_and_again_after_a_straggler(redis_keys):
    started, release, seen = threading.Event(), threading.Event(), []

    @task
    def straggler():
        started.set()
        release.wait(30)
        current().put("late", 1)

    @memory_flow
    async def cancelled():
        await aio.put("k", 1)
        straggler.submit()
        await asyncio.Event().wait()

    def watch():
        seen.append(wait_until(lambda: not redis_keys()))
        release.set()

    running = asyncio.create_task(cancelled())
    await asyncio.to_thread(started.wait, 30)
    threading.Thread(target=watch).start()
    running.cancel()
    await asyncio.wait([running])
    assert (seen, redis_keys()) == ([True], [])


async def test_generators_are_flows_too(redis_keys):
    @memory_flow
    def blocking():
        yield increment("n")
        yield increment("n")

    @memory_flow
    async def awaited():
        yield await aio.increment("n")

    assert (list(blocking()), [each async for each in awaited()], redis_keys()) == ([1, 2], [1], [])


def test_the_artifact_holds_what_is_left_and_no_removed_key(snapshots):
    def work():
        put("left", {"a": ["```", None]})
        add_to_list("list", "é")
        put("card", "1234")
        remove.submit("card", wait_for=[slowly.submit(1)])

    (markdown,) = snapshots(memory_flow(work)(return_state=True))
    assert json.loads(markdown.partition("```json")[2][:-4]) == {"left": {"a": ["```", None]}, "list": ["é"]}
    assert "Cut" not in markdown
    assert snapshots(memory_flow(snapshot=False)(work)(return_state=True)) == []


@pytest.mark.parametrize(("keys", "notice"), [(0, "2 are shortened and 0"), (400, "left out")])
def test_the_artifact_is_capped_and_says_so(snapshots, keys, notice):
    @memory_flow
    def big():
        with current().batch() as batch:
            batch.put("a long list", ["é" * 100] * 5000)
            batch.put("a long text", "é" * 200_000)
            batch.put("b", "small")
            for number in range(keys):
                batch.put(f"key {number}", {"text": "x" * 500})

    (markdown,) = snapshots(big(return_state=True))
    assert len(markdown.encode()) <= snapshot.CAP
    assert "**Cut" in markdown and notice in markdown and '"b": "small"' in markdown


def test_a_failed_clean_up_hides_neither_result_nor_error(monkeypatch, caplog):
    def broken(*_, **__):
        raise StoreUnavailable("gone")

    monkeypatch.setattr(attempt.RunMemory, "empty", broken)
    monkeypatch.setattr(attempt.RunMemory, "keys", broken)

    @memory_flow
    def divide(by):
        return 6 / by

    assert divide(2) == 3
    with pytest.raises(ZeroDivisionError):
        divide(0)
    assert "will expire with its lease: gone" in caplog.text


def test_it_is_a_flow_of_the_users_file(tmp_path, redis_keys):
    (tmp_path / "orders.py").write_text('''
from __future__ import annotations
from prefect import flow
from pydantic import BaseModel
from flow_memory.nodes import increment, memory_flow

class Order(BaseModel):
    total: int

@memory_flow(retries=2)
def count(order: Order) -> int:
    """Counts."""
    return increment("total", order.total)

@flow
def plain(): ...
''')
    loaded, plain = (load_flow_from_entrypoint(f"{tmp_path}/orders.py:{name}") for name in ("count", "plain"))
    renamed = loaded.with_options(name="renamed")
    assert type(loaded) is Flow and (loaded.name, loaded.description, loaded.retries) == ("count", "Counts.", 2)
    assert loaded.version == renamed.version == plain.version
    assert renamed.parameters.definitions["Order"]["properties"]["total"]["type"] == "integer"
    assert loaded({"total": "5"}) == renamed({"total": 5}) == 5
    assert redis_keys() == []


def test_the_function_alone_and_methods_still_work():
    class Counter:
        @memory_flow
        def count(self, by):
            return increment("n", by)

    assert Counter().count(3) == 3
    assert memory_flow(lambda: 1, name="one").fn() == 1
    with pytest.raises(InvalidInput, match="in place of @flow"):
        memory_flow(flow(lambda: 1, name="one"))


def suspend_then_resume(client, the_flow, meanwhile=lambda: None):
    deployment = client.create_deployment(client.create_flow(the_flow), name="suspended")
    run = client.create_flow_run_from_deployment(deployment)
    with suppress(Pause, UnfinishedRun):
        run_flow(the_flow, flow_run=run)
    meanwhile()
    resume_flow_run(run.id)
    return run_flow(the_flow, flow_run=client.read_flow_run(run.id))


@task
def collect_into(store, item):
    store.add_to_list("items", item)


@pytest.mark.parametrize(("persist", "logged"), [(True, "kept, with 1 keys"), (False, "emptied")])
def test_a_resume_is_another_attempt(client, caplog, redis_keys, persist, logged):
    @memory_flow(persist_result=persist)
    def approval():
        collect_into(current(), "a")
        suspend_flow_run()
        return get("items")

    assert suspend_then_resume(client, approval) == ["a"]
    assert f"Attempt 1, resumed: Run memory was {logged}" in caplog.text
    assert redis_keys() == []


def test_a_resume_starts_the_lease_again(client, redis_server, redis_keys):
    def stored():
        return next(key for key in redis_keys() if key.endswith(":key:items"))

    @memory_flow(persist_result=True)
    def approval():
        collect_into(current(), "a")
        suspend_flow_run()
        return redis_server.client.ttl(stored())

    assert suspend_then_resume(client, approval, lambda: redis_server.client.expire(stored(), 600)) > 600


def test_a_run_suspended_from_outside_after_its_last_task_keeps_its_memory(client, redis_keys):
    attempts = []

    @memory_flow(persist_result=True)
    def interrupted():
        collect_into(current(), "a")
        attempts.append(1)
        if len(attempts) == 1:
            suspend_flow_run(flow_run_id=flow_run.id)
            # The engine learns of it from an event, which a busy server can fail to deliver.
            FlowRunContext.get().flow_run_suspension_request.mark_requested(client.read_flow_run(flow_run.id).state)
        return current().get("items")

    assert suspend_then_resume(client, interrupted) == ["a"]
    assert (len(attempts), redis_keys()) == (2, [])


async def test_a_run_cancelled_as_it_begins_holds_no_lease(monkeypatch):
    started, release, begun, leases = threading.Event(), threading.Event(), threading.Event(), []
    begin = attempt.Attempt.begin

    def late(self):
        started.set()
        release.wait(30)
        begin(self)
        begun.set()

    monkeypatch.setattr(attempt.Attempt, "begin", late)
    monkeypatch.setattr(attempt.RunMemory, "hold", lambda memory: leases.append(memory))

    @memory_flow
    async def cancelled(): ...

    running = asyncio.create_task(cancelled())
    await asyncio.to_thread(started.wait, 30)
    running.cancel()
    await asyncio.wait([running])
    release.set()
    assert await asyncio.to_thread(begun.wait, 30)
    assert leases == []


@pytest.mark.slow
def test_a_failure_hook_finds_run_scope_empty_and_the_others_as_they_were(flow_store):
    found = []

    @memory_flow(on_failure=[lambda *_: found.extend(current(scope).get("k") for scope in ("run", "flow"))])
    def failing():
        current().put("k", 1)
        current("flow").put("k", 2)
        raise OSError

    assert failing(return_state=True).is_failed() and found == [None, 2]
