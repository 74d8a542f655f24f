"""What release 0.1 pickled can be loaded and used."""

import asyncio
import base64
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import flow_memory
from flow_memory import Memory

PICKLES = json.loads((Path(__file__).parent / "version_1" / "pickles.json").read_text())
HELLO = {"role": "user", "content": "Hi"}


def load(name):
    return pickle.loads(base64.b64decode(PICKLES[name]))


@pytest.fixture(autouse=True)
def memory(tmp_path, monkeypatch):
    """The store that the pickles name."""
    monkeypatch.chdir(tmp_path)
    return Memory("sqlite:///memory.db")


@pytest.mark.parametrize("name", PICKLES)
def test_each_loads_as_its_class_and_pickles_again(name):
    assert type(load(name)).__name__ == type(pickle.loads(pickle.dumps(load(name)))).__name__ == name


@pytest.mark.parametrize("name", ["Unset", "Facts"])
def test_a_process_that_has_imported_nothing_loads_it(name):
    code = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    said = subprocess.check_output([sys.executable, "-c", code], input=base64.b64decode(PICKLES[name]))
    assert said.decode().strip() == name


def test_stores(memory):
    load("Store").increment("n")
    load("Memory").scope("run", 7).increment("n")
    asyncio.run(load("AsyncStore").increment("n"))
    asyncio.run(load("AsyncMemory").scope("run", 7).increment("n"))
    with load("Batch") as batch:
        batch.increment("n")
    with load("Once") as mine:
        assert mine
    assert [memory.scope("run", 7).get(key) for key in ("n", "done")] == [5, [1]]
    assert memory.scope("run", 7).remove("n", if_value=load("Unset"))


def test_threads_and_adapters():
    assert load("Thread").add([HELLO] * 3).context_window == [HELLO] * 2
    assert asyncio.run(load("AsyncThread").retrieve()).message_count == 2
    asyncio.run(load("FlowMemorySession").add_items([HELLO]))
    assert asyncio.run(load("FlowMemorySession").get_items()) == [HELLO]
    load("FlowMemoryChatMessageHistory").add_user_message("Hi")
    assert [message.content for message in load("FlowMemoryChatMessageHistory").messages] == ["Hi"]
    assert load("MessageHistory").load_sync() == []


def test_facts(memory):
    load("Facts").import_document(load("ImportReport").document)
    asyncio.run(load("AsyncFacts").add_memory("Is brief", owner="self"))
    assert [item.content for item in load("Facts").get_memory()] == ["Likes tea", "Is brief"]
    assert [item.content for item in memory.facts("ada").get_memory()] == ["Likes tea"]
    assert isinstance(load("Remembered").superseded, flow_memory.MemoryItem)
