"""The index by owner, FLOW_MEMORY_REQUIRE_OWNER, and what an erasure leaves."""

import inspect
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage
from pydantic_ai.messages import ModelRequest

from flow_memory import InvalidInput, Memory, NotAllowed
from flow_memory.adapters.langchain import FlowMemoryChatMessageHistory
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.adapters.openai_agents import FlowMemorySession
from flow_memory.adapters.pydantic_ai import MessageHistory
from flow_memory.backends.redis import requests, scripts
from flow_memory.threads.browser import ThreadBrowser
from tests.adapters.test_langgraph import config, graph
from tests.conftest import slow
from tests.formats.samples import SOURCES, loaded
from tests.servers import wait_until
from tests.threads.test_thread import said


@pytest.fixture(params=["false", "true"])
def trust(request, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TRUST_OWNER_INDEX", request.param)


@pytest.fixture
def as_release_0_2(monkeypatch):
    """Makes a call with scripts that, like that release's, know nothing of the index."""

    def call(function, *args):
        with monkeypatch.context() as patch:
            patch.setattr(requests, "script_for", lambda ops, frees, _: scripts.script_for(ops, frees))
            function(*args)

    return call


def counter(memory):
    return graph(FlowMemorySaver(memory), {"n": int}, count=lambda _: {"n": 1})


def test_a_users_threads_are_listed_as_they_come_and_go(trust, memory, url):
    long = "x" * 200 + ":{}"
    assert memory.threads(user_id="ada") == []
    for name in ("b", long, "a", "cleared"):
        memory.thread(name, user_id="ada").add(said("Hi"))
    memory.thread("expired", user_id="ada", ttl=0.01).add(said("Hi"))
    memory.thread("cleared").clear()
    memory.thread("cleared", user_id="bob").add(said("Hi"))
    memory.scope("group", "g").put("options", {"owner": "ada"})
    Memory(url, memory.project + "2").thread("another project's", user_id="ada").add(said("Hi"))
    wait_until(lambda: memory.threads(user_id="ada") == ["a", "b", long])
    assert (memory.threads(user_id="bob"), memory.threads("other", user_id="ada")) == (["cleared"], [])


def test_export_and_erasure_cost_the_same_beside_other_users_threads(trust, real_url, project, monkeypatch):
    memory, sent, costs = Memory(real_url), [], []
    perform = type(memory._backend).perform
    monkeypatch.setattr(type(memory._backend), "perform", lambda *args: sent.append(args) or perform(*args))
    for others in (0, 10):
        for number in range(others):
            memory.thread(number, user_id="bob").add(said("Hi"))
        memory.thread("t", user_id="ada").add(said("Hi"))
        sent.clear()
        assert len(json.loads(memory.export_user("ada"))["threads"]) == len(memory.forget_user("ada").threads) == 1
        costs.append(len(sent))
    assert costs[0] == costs[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_the_threads_that_release_0_2_stored_are_found(trust, source, tmp_path, request):
    from tests.formats.test_release_0_2 import STORED

    with loaded(STORED, source, tmp_path, request) as url:
        memory = Memory(url)
        everything = [(key, name) for key in memory.storage_keys() for name in memory.threads(key)]
        owners = {names: ThreadBrowser(memory, *names).extent().owner for names in everything}
        users = set(owners.values()) - {None}
        assert users
        for user in users:
            assert memory.forget_user(user).threads == [names for names in everything if owners[names] == user]


def test_on_redis_an_older_workers_threads_are_found_until_the_index_is_trusted(
    redis_server, project, monkeypatch, as_release_0_2
):
    memory = Memory(redis_server.url)
    monkeypatch.setenv("FLOW_MEMORY_TRUST_OWNER_INDEX", "true")
    trusting = Memory(redis_server.url)
    assert trusting.threads(user_id="ada") == []
    for name in "abc":
        as_release_0_2(memory.thread(name, user_id="ada").add, said("Hi"))
    assert memory.threads(user_id="ada") == trusting.threads(user_id="ada") == ["a", "b", "c"]
    as_release_0_2(memory.thread("a").clear)
    as_release_0_2(memory.thread("a", user_id="bob").add, said("Hi"))
    memory.thread("d", user_id="ada").add(said("Hi"))
    scans = redis_server.client.info("commandstats")["cmdstat_scan"]["calls"]
    assert [name for _, name in trusting.forget_user("ada").threads] == ["b", "c", "d"]
    assert redis_server.client.info("commandstats")["cmdstat_scan"]["calls"] == scans


def test_redis_index_shrinks_and_expires_with_its_threads(redis_server, project, redis_keys):
    memory, client = Memory(redis_server.url), redis_server.client
    memory.thread("kept", user_id="ada").add(said("Hi"))
    (index,) = [key for key in redis_keys() if ":owners}" in key]
    memory.thread("brief", user_id="ada", ttl=0.01).add(said("Hi"))
    wait_until(lambda: memory.threads() == ["kept"])
    memory.thread("longer", user_id="ada", ttl=3600).add(said("Hi"))
    assert (client.zcard(index), client.ttl(index)) == (2, -1)
    memory.thread("kept").clear()
    assert client.zcard(index) == 1 and 0 < client.ttl(index) <= 3600
    memory.thread("longer", ttl=7200).add(said("Hi"))
    assert client.ttl(index) > 3600
    memory.forget_user("ada")
    assert redis_keys() == []


@pytest.mark.parametrize("real_url", ["sqlite", *slow("postgres")], indirect=True)
def test_an_expired_thread_is_erased_from_the_database(real_url, project, request, monkeypatch):
    memory = Memory(real_url)
    for module in ("sqlite_rows", "postgres_namespaces"):
        monkeypatch.setattr(f"flow_memory.backends.sql.{module}.SCRUBBED_ROWS", 1)
    memory.thread("kept", user_id="bob").add(said("bob's text"))
    memory.thread("t", 0, user_id="quentin", ttl=0.05).add(said(*["quentin's text"] * 500))
    wait_until(lambda: memory.threads() == ["kept"])
    memory.thread("t", user_id="bob").add(said("Hi"))  # its sweep deletes only a part

    def stored():
        if real_url.startswith("sqlite"):
            return b"".join(map(Path.read_bytes, request.getfixturevalue("tmp_path").glob("memory.db*")))
        rows = request.getfixturevalue("postgres_server").run("SELECT value FROM flow_memory._store_items", real_url)
        return b"".join(row for (row,) in rows)

    assert b"quentin" in stored()
    memory.forget_user("quentin")
    assert b"quentin" not in stored() and b"bob's text" in stored()


def test_a_sqlite_file_that_lacks_the_index_gets_it(tmp_path):
    memory = Memory(f"sqlite:///{tmp_path}/old.db")
    memory.thread("t", user_id="ada").add(said("Hi"))
    memory.close()
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.execute("DROP INDEX items_by_owner")
    assert memory.threads(user_id="ada") == ["t"]


def uses(memory, user_id):
    """Every way to read or write the thread "t"."""
    thread, session = memory.thread("t", user_id=user_id), FlowMemorySession("t", memory, user_id=user_id)
    history = MessageHistory("t", memory, user_id=user_id)
    chain = FlowMemoryChatMessageHistory("t", memory, user_id=user_id)
    steps, given = counter(memory), config(user_id=user_id)
    return [
        lambda: thread.add(said("Hi")),
        lambda: session.add_items(said("Hi")),
        lambda: history.save([ModelRequest.user_text_prompt("Hi")]),
        lambda: chain.add_message(HumanMessage("Hi")),
        lambda: steps.invoke({"n": 0}, given),
        thread.retrieve,
        lambda: thread.summarize(str, 0),
        session.get_items,
        session.pop_item,
        history.load,
        lambda: chain.messages,
        lambda: steps.get_state(given),
        lambda: list(steps.get_state_history(given)),
        thread.clear,
        session.clear_session,
        lambda: FlowMemorySaver(memory, user_id=user_id).delete_thread("t"),
    ]


async def call(use):
    if inspect.isawaitable(result := use()):
        await result


async def test_where_owners_are_required_a_thread_needs_a_user_and_an_owner(real_url, project, monkeypatch):
    for use in uses(Memory(real_url), None)[:5]:
        await call(use)
    monkeypatch.setenv("FLOW_MEMORY_REQUIRE_OWNER", "true")
    memory = Memory(real_url)
    for user_id, cause in [(None, "names no user"), ("ada", "has messages and no owner")]:
        for use in uses(memory, user_id):
            with pytest.raises(NotAllowed, match=cause):
                await call(use)
    with pytest.raises(NotAllowed, match="names no user"):
        list(FlowMemorySaver(memory).list(None))
    assert len(memory.storage_keys()) == 5
    for key in memory.storage_keys():
        browser = ThreadBrowser(memory, key, "t")
        assert (browser.extent().length, browser.extent().owner) == (1, None)
        browser.delete(None)
    for use in uses(memory, "ada"):
        await call(use)
    assert memory.forget_user("ada").threads == [("langchain", "t"), ("pydantic-ai", "t")]


def test_a_flag_that_is_neither_true_nor_false_is_refused(monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_REQUIRE_OWNER", "ture")
    with pytest.raises(InvalidInput, match="FLOW_MEMORY_REQUIRE_OWNER"):
        Memory()
