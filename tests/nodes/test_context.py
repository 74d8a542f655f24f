"""Which store the nodes use."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points

import pytest
from prefect import flow
from prefect.deployments import run_deployment
from prefect.flow_engine import run_flow

from flow_memory import InvalidInput, Memory, ScopeUnavailable
from flow_memory.nodes import FlowMemoryStore, aio, current, get, increment, memory, memory_flow, put
from tests.servers import wait_until


async def test_a_block_chooses_url_and_project(prefect_server, redis_server, project, monkeypatch):
    await FlowMemoryStore(url=redis_server.url, project=f"{project}-block").save(project)
    monkeypatch.delenv("FLOW_MEMORY_URL")
    monkeypatch.setenv("FLOW_MEMORY_BLOCK", project)

    @memory_flow
    async def count():
        return await aio.increment("n", scope="project"), await aio.current("project").increment("n")

    assert await count() == (1, 2)
    assert Memory(redis_server.url, f"{project}-block").scope("project").get("n") == 2


def test_the_block_is_registered_and_keeps_its_url_secret():
    assert entry_points(group="prefect.collections")["flow_memory"].load().FlowMemoryStore is FlowMemoryStore
    assert "hunter2" not in repr(FlowMemoryStore(url="redis://:hunter2@localhost"))


def test_a_missing_block_is_an_error(prefect_server, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_BLOCK", "no-such-block")
    with pytest.raises(InvalidInput, match="'no-such-block'"):
        memory()


def deployed_run(client, the_flow):
    deployment = client.create_deployment(client.create_flow(the_flow), name="deployed")
    return client.create_flow_run_from_deployment(deployment)


@pytest.mark.slow
def test_a_deployments_run_on_the_default_file_warns_once(client, monkeypatch, tmp_path, caplog):
    monkeypatch.delenv("FLOW_MEMORY_URL")
    for variable in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))

    @memory_flow
    def local():
        increment.map(["n"] * 3)
        flow(lambda: increment("n"), name="inner")()

    local()
    assert "In a container" not in caplog.text
    run_flow(local, flow_run=deployed_run(client, local))
    assert caplog.text.count("In a container") == 1


def test_a_deployments_run_started_by_a_flow_has_its_own_run_scope(flow_store, client):
    @memory_flow
    def child():
        return get("k", default="not shared")

    @memory_flow
    def parent():
        put("k", "shared")
        started = run_deployment(deployed_run(client, child).deployment_id, timeout=0)
        assert started.parent_task_run_id
        return run_flow(child, flow_run=started), current().get("k")

    assert parent() == ("not shared", "shared")


@pytest.mark.slow
def test_a_later_run_in_another_process_finds_what_a_served_flow_stored(flow_store, prefect_server, client, tmp_path):
    (tmp_path / "served.py").write_text("""
from __future__ import annotations
from pydantic import BaseModel
from flow_memory.nodes import add_to_list, memory_flow, put

class Order(BaseModel):
    total: int

@memory_flow(name="served-orders")
def orders(order: Order):
    put("scratch", 1)
    add_to_list("totals", order.total, scope="flow")

if __name__ == "__main__":
    orders.serve("nightly", parameters={"order": {"total": 5}})
""")
    environment = {**os.environ, **prefect_server, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with subprocess.Popen([sys.executable, "served.py"], cwd=tmp_path, env=environment) as server:
        try:
            (deployment,) = wait_until(
                lambda: [each for each in client.read_deployments() if each.name == "nightly"], 90
            )
            run = client.create_flow_run_from_deployment(deployment.id)
            wait_until(lambda: client.read_flow_run(run.id).state.is_final(), 90)
        finally:
            server.terminate()

    assert flow(lambda: get("totals", scope="flow"), name="served-orders")() == [5]
    assert flow_store.scope("run", run.id).keys() == []


@pytest.mark.slow
def test_a_store_given_to_a_subflow_shows_prefect_no_password(client):
    @flow
    def inner(given):
        pass

    secret = Memory("redis://:hunter2@127.0.0.1:1")
    for given in (secret, secret.scope("project"), secret.thread("t"), secret.facts("ada")):
        run = client.read_flow_run(inner(given, return_state=True).state_details.flow_run_id)
        assert "given" in run.parameters and "hunter2" not in repr([run.parameters, given, vars(given)])


def test_each_deployment_has_a_scope_of_its_own(flow_store, client):
    @flow
    def inner():
        return increment("n", scope="deployment")

    @memory_flow
    def sync():
        return increment("n", scope="deployment"), inner()

    def deployed(name):
        deployment = client.create_deployment(client.create_flow(sync), name=name)
        return run_flow(sync, flow_run=client.create_flow_run_from_deployment(deployment))

    assert [deployed("staging"), deployed("production"), sync(), sync()] == [(1, 2), (1, 2), (1, 2), (3, 4)]
    assert flow_store.scopes("deployment") == ["sync", "sync/production", "sync/staging"]
    with pytest.raises(ScopeUnavailable, match="flow-name/deployment-name"):
        current("deployment")


def test_every_write_from_inside_a_flow_is_stamped(flow_store):
    @flow
    def writer():
        store = current("project")
        put("node", 1, scope="project", history=1)
        store.add_to_list("current", 1)
        Memory().scope("project").increment("memory")
        with ThreadPoolExecutor() as threads:
            threads.submit(store.put, "thread", 1).result()
        stores.append(store)

    stores = []
    run_id = str(writer(return_state=True).state_details.flow_run_id)
    (store,) = stores
    writes = [*map(store.info, ["node", "current", "memory", "thread"]), *store.history("node")]
    assert [(each.flow_run_id, each.flow_name) for each in writes] == [(run_id, "writer")] * 5
    store.put("afterwards", 1)
    assert store.info("afterwards").flow_run_id is None


def test_an_adapter_in_a_flow_uses_the_block_as_the_nodes_do(
    prefect_server, redis_server, project, monkeypatch, caplog
):
    history = pytest.importorskip("flow_memory.adapters.langchain").FlowMemoryChatMessageHistory
    FlowMemoryStore(url=redis_server.url, project=f"{project}-block").save(project)
    monkeypatch.setenv("FLOW_MEMORY_BLOCK", project)

    @flow
    def chat():
        history("t").add_user_message("Hi")
        assert not caplog.text.count("FLOW_MEMORY_BLOCK")
        return memory().threads("langchain"), Memory().threads("langchain")

    assert chat() == (["t"], [])
    assert "this flow's nodes use FLOW_MEMORY_BLOCK" in caplog.text
