"""Owners of threads, and handing over or erasing one user."""

import json
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage

from flow_memory import Memory, NotAllowed
from flow_memory.adapters.langchain import FlowMemoryChatMessageHistory
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.adapters.openai_agents import FlowMemorySession
from flow_memory.cli.main import main
from tests.adapters.test_langgraph import agent, config
from tests.threads.test_thread import said


def test_a_thread_is_refused_to_a_caller_who_names_another_user(memory):
    memory.thread("t").add(said("before"))
    assert memory.thread("t", user_id="bob").retrieve().message_count == 1
    memory.thread("t", user_id="ada").add(said("mine"))
    other = memory.thread("t", user_id="bob")
    for call in (
        other.retrieve,
        other.clear,
        lambda: other.add(said("x")),
        lambda: other.add([]),
        lambda: other.summarize(str, 0),
    ):
        with pytest.raises(NotAllowed, match="another user"):
            call()
    assert memory.thread("t").add(said("operator")).message_count == 3
    assert [memory.threads(user_id=user) for user in ("ada", "bob")] == [["t"], []]
    memory.thread("t", user_id="ada").clear()
    assert other.add(said("new")).messages == said("new")


async def test_so_is_an_adapters(real_url, project):
    ours, theirs = (FlowMemorySession("s", Memory(real_url), user_id=user) for user in ("ada", "bob"))
    await FlowMemorySession("s", Memory(real_url)).add_items(said(*range(60)))
    for _ in range(2):
        await ours.add_items(said("mine"))
    for name, *args in [("get_items",), ("get_items", 1), ("add_items", said("x")), ("pop_item",), ("clear_session",)]:
        with pytest.raises(NotAllowed):
            await getattr(theirs, name)(*args)
    assert len(await ours.get_items()) == 62


def fill(memory, user):
    facts = memory.facts(user, "helper")
    facts.update_memory(facts.add_memory(f"{user} first draft").item_id, f"{user} fact")
    facts.remember_agent_fact(f"{user} note")
    facts.update_identity({"tone": f"{user} tone"})
    thread = memory.thread(f"{len(user)}", storage_key="own", user_id=user)
    thread.add(said(f"{user} old", f"{user} message"))
    thread.summarize(lambda _: f"{user} summary", keep_last=1)
    FlowMemoryChatMessageHistory(f"{len(user)}", memory, user_id=user).add_message(
        HumanMessage(f"{user} chain", id="1")
    )
    graph = agent(FlowMemorySaver(memory))
    graph.invoke({"messages": [HumanMessage(f"{user} first words", id="1")]}, config(f"{len(user)}", user_id=user))
    graph.update_state(config(f"{len(user)}"), {"messages": [HumanMessage(f"{user} graph", id="1")]})


def test_all_of_a_user_is_exported_and_erased_and_nothing_of_another(
    connect, real_url, project, redis_server, all_redis_keys, request
):
    for user in ("zelda", "bob"):
        fill(Memory(real_url), user)
    memory = connect(real_url)
    bobs, text = json.loads(memory.export_user("bob")), memory.export_user("zelda")
    kept = ("first draft", "fact", "note", "tone", "message", "summary", "chain", "first words", "graph")
    assert [each for each in kept if f"zelda {each}" not in text] == [] and "bob" not in text
    assert memory.storage_keys() == ["langchain", "langgraph", "own"]
    threads = [("langchain", "5"), ("langgraph", "5"), ("own", "5")]
    for dry_run in (True, False):
        report = memory.forget_user("zelda", dry_run=dry_run)
        assert (report.facts, report.history, report.agents, report.threads) == (2, 1, ["helper"], threads)
    assert (memory.users(), memory.forget_user("zelda").threads, memory.threads("langgraph")) == (["bob"], [], ["3"])
    assert json.loads(memory.export_user("bob")) | {"exported_at": 0} == bobs | {"exported_at": 0}
    if real_url.startswith("sqlite"):
        left = [path.read_bytes() for path in Path(real_url.removeprefix("sqlite:///")).parent.glob("memory.db*")]
    elif real_url.startswith("postgres"):
        query = "SELECT value FROM flow_memory._store_items UNION ALL SELECT reply FROM flow_memory._store_receipts "
        query += "UNION ALL SELECT convert_to(namespace, 'UTF8') || key || value FROM flow_memory._store_entries"
        left = [row for (row,) in request.getfixturevalue("postgres_server").run(query, real_url)]
    else:
        redis_server.client.config_set("rdbcompression", "no")
        left = [redis_server.client.dump(key) for key in all_redis_keys()]
    assert b"bob message" in b"".join(left) and b"zelda" not in b"".join(left)


def test_the_commands(flow_memory, tmp_path, capsys):
    fill(flow_memory, "ada")
    assert main(["export-user", "ada", str(tmp_path / "ada.json")]) == 0
    assert len(json.loads((tmp_path / "ada.json").read_text())["threads"]) == 3
    assert main(["threads", "3", "--storage-key", "langgraph"]) == 0 and "ada graph" in capsys.readouterr().out
    assert [main(["forget-user", "ada", *flags]) for flags in ([], ["--dry-run"])] == [1, 0]
    assert "Would erase 2 facts and 3 threads" in capsys.readouterr().out and flow_memory.users() == ["ada"]
    assert main(["forget-user", "ada", "--yes"]) == 0 and flow_memory.users() == flow_memory.storage_keys() == []


@pytest.mark.parametrize("call", ["forget_user", "export_user"])
def test_on_redis_with_no_database_for_collections_it_warns_that_records_are_left(redis_server, project, caplog, call):
    getattr(Memory(redis_server.url), call)("ada")
    assert "No records were looked for" in caplog.text
