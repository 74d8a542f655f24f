"""What format version 1 stored opens whole, and can be worked on."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from flow_memory import Memory
from flow_memory.admin.restore import restore
from tests.servers import RedisServer

STORED = Path(__file__).parent / "version_1"
FACTS = [("Moved to Lisbon", "home", "user"), ("Short answers work", "general", "self")]


@pytest.fixture(params=["sqlite", "redis", "backup"])
def memory(request, tmp_path):
    url = f"sqlite:///{tmp_path}/memory.db"
    if request.param == "redis":
        with RedisServer(tmp_path) as server:
            for line in (STORED / "redis.jsonl").read_text().splitlines():
                server.client.execute_command(*(part.encode("latin-1") for part in json.loads(line)))
            yield Memory(server.url)
        return
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "memory.db")) as connection:
            connection.executescript((STORED / "sqlite.sql").read_text("utf-8"))
    else:
        restore(Memory(url), STORED / "backup.jsonl", lambda *_: None)
    yield Memory(url)


def described(facts):
    return [(item.content, item.category, item.owner) for item in facts.get_memory()]


def test_the_store(memory):
    store = memory.scope("group", "ticket:7")
    dictionary = {"z": 1, "a": {"y": [], "b": 2}}
    expected = {"dictionary": dictionary, "empty": [], "list": [{"b": 1e16, "a": None}, "x"], "text": "é 007"}
    assert repr({key: store.get(key) for key in store.keys()}) == repr({**expected, "~exact": 2**64 - 1})
    assert store.add_to_list("list", {"a": None, "b": 1e16}, unique=True) is False
    assert (store.info("text").written_at, store.history("text")) == (None, [])
    assert store.append("text", "!") == 6 and store.info("text").written_at
    assert store.remove("dictionary", if_value=dictionary) is True


def test_a_thread(memory):
    added = memory.thread("t").add([{"role": "user", "content": text} for text in "ab"])
    assert [message["content"] for message in added.messages] == ["Be brief.", "a", "b"]


def test_facts(memory):
    facts = memory.facts("ada", "reviewer")
    facts.add_memory("moved to lisbon.")
    assert described(facts) == FACTS
    assert (facts.identity(), facts.authorized()) == ({"tone": "brief"}, ["add_memory", "get_memory"])
    assert facts.categories() == {"empty": 0, "general": 1, "home": 1}
    assert facts.restore(facts.history()[0].item_id).content == "Lives in Berlin"


@pytest.mark.parametrize("extension", ["json", "yaml", "markdown", "txt"])
def test_an_export(flow_memory, extension):
    facts = flow_memory.facts("ada", "reviewer")
    facts.import_file(STORED / f"facts.{extension}")
    assert (sorted(described(facts)), facts.identity(), len(facts.categories())) == (FACTS, {"tone": "brief"}, 3)
