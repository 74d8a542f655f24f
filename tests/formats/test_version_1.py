"""What format version 1 stored opens whole, and can be worked on."""

from pathlib import Path

import pytest

from flow_memory import Memory
from tests.formats.samples import SOURCES, loaded

STORED = Path(__file__).parent / "version_1"
FACTS = [("Moved to Lisbon", "home", "user"), ("Short answers work", "general", "self")]


@pytest.fixture(params=SOURCES)
def memory(request, tmp_path):
    with loaded(STORED, request.param, tmp_path, request) as url:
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
