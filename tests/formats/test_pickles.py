"""What releases 0.1 and 0.2 pickled can be loaded and used."""

import asyncio
import base64
import dataclasses
import json
import pickle
import subprocess
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest
from pydantic_ai.messages import ModelRequest

import flow_memory
from flow_memory import Job, Memory, NotAllowed, TimedOut

FOLDERS = {"0.1": "version_1", "0.2": "release_0_2"}
# A release -> a name -> its pickle. A name that starts with a capital starts with that of the object's class.
PICKLES = {
    release: json.loads((Path(__file__).parent / folder / "pickles.json").read_text())
    for release, folder in FOLDERS.items()
}
HELLO = {"role": "user", "content": "Hi"}
AT = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)


def pickled(release, name):
    return base64.b64decode(PICKLES[release][name])


def load(release, name):
    return pickle.loads(pickled(release, name))


from_0_1, from_0_2 = partial(load, "0.1"), partial(load, "0.2")


@pytest.fixture(autouse=True)
def memory(tmp_path, monkeypatch):
    """The store and the collections that the pickles name."""
    monkeypatch.chdir(tmp_path)
    return Memory("sqlite:///memory.db", collections_url="sqlite:///records.db")


@pytest.fixture
def store(memory):
    return memory.scope("run", 7)


@pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in PICKLES for name in PICKLES[release] if name[0].isupper()]
)
def test_each_loads_as_its_class_and_pickles_again(release, name):
    loaded, class_name = load(release, name), name.partition(",")[0]
    assert type(pickle.loads(pickle.dumps(loaded))) is type(loaded)
    if class_name in flow_memory.__all__:
        assert isinstance(loaded, getattr(flow_memory, class_name))
    else:
        assert type(loaded).__name__ == class_name
    if dataclasses.is_dataclass(loaded):  # a field that was added since needs a default
        assert dataclasses.replace(loaded) == loaded


@pytest.mark.parametrize(("release", "name"), [("0.1", "Unset"), ("0.1", "Facts"), ("0.2", "ImportReport")])
def test_a_process_that_has_imported_nothing_loads_it(release, name):
    code = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    said = subprocess.check_output([sys.executable, "-c", code], input=pickled(release, name))
    assert said.decode().strip() == name


@pytest.mark.parametrize("release", PICKLES)
def test_stores(release, memory, store):
    load(release, "Store").increment("n")
    load(release, "Memory").scope("run", 7).increment("n")
    asyncio.run(load(release, "AsyncStore").increment("n"))
    asyncio.run(load(release, "AsyncMemory").scope("run", 7).increment("n"))
    with load(release, "Batch") as batch:
        batch.increment("n")
    with load(release, "Once") as mine:
        assert mine
    assert [store.get(key) for key in ("n", "done")] == [5, [1]]
    assert store.remove("n", if_value=load(release, "Unset"))


def test_threads_and_adapters_of_0_1():
    assert from_0_1("Thread").add([HELLO] * 3).context_window == [HELLO] * 2
    assert asyncio.run(from_0_1("AsyncThread").retrieve()).message_count == 2
    asyncio.run(from_0_1("FlowMemorySession").add_items([HELLO]))
    assert asyncio.run(from_0_1("FlowMemorySession").get_items()) == [HELLO]
    from_0_1("FlowMemoryChatMessageHistory").add_user_message("Hi")
    assert [message.content for message in from_0_1("FlowMemoryChatMessageHistory").messages] == ["Hi"]
    assert from_0_1("MessageHistory").load_sync() == []


def test_facts_of_0_1(memory):
    from_0_1("Facts").import_document(from_0_1("ImportReport").document)
    asyncio.run(from_0_1("AsyncFacts").add_memory("Is brief", owner="self"))
    assert [item.content for item in from_0_1("Facts").get_memory()] == ["Likes tea", "Is brief"]
    assert [item.content for item in memory.facts("ada").get_memory()] == ["Likes tea"]
    assert isinstance(from_0_1("Remembered").superseded, flow_memory.MemoryItem)


async def test_a_sent_batch_an_async_batch_and_a_bound_method(store):
    assert from_0_2("Batch, sent").results == [1, True]
    async with from_0_2("AsyncBatch") as batch:
        batch.increment("n")
    assert from_0_2("a store's method")("n") == store.get("n") == 2


async def enter(stack, name):
    """Enter a pickle of 0.2 with `with` or `async with`, whichever it is for."""
    loaded = from_0_2(name)
    return await stack.enter_async_context(loaded) if name.startswith("Async") else stack.enter_context(loaded)


@pytest.mark.parametrize("name", ["Once", "AsyncOnce"])
async def test_once_keeps_its_item_its_max_length_and_its_ttl(name, store):
    store.put("done", [8, 9])
    for is_new in True, False:
        async with AsyncExitStack() as stack:
            assert await enter(stack, name) is is_new
    assert store.get("done") == [9, 1]
    assert 7000 < (store.info("done").expires_at - datetime.now(UTC)).total_seconds() <= 7201


@pytest.mark.parametrize("name", ["Take", "AsyncTake"])
async def test_take_keeps_its_list_and_its_dead_letter(name, store):
    store.put("jobs", ["fails", "succeeds"])
    with pytest.raises(RuntimeError):
        async with AsyncExitStack() as stack:
            raise RuntimeError(await enter(stack, name))
    async with AsyncExitStack() as stack:
        assert await enter(stack, name) == Job("succeeds", 1)
    assert (store.get("jobs"), store.get("dead")) == ([], ["fails"])


@pytest.mark.parametrize("name", ["Lock", "AsyncLock"])
async def test_a_lock_keeps_its_name_and_its_timeout(name, store):
    async with AsyncExitStack() as stack:
        with store.lock("report"), pytest.raises(TimedOut):
            await enter(stack, name)
        earlier = await enter(stack, name)
    with store.lock("report", timeout=0) as fence:
        assert fence > earlier


def test_threads_and_adapters_of_0_2_keep_their_limit_and_their_user(memory):
    assert from_0_2("Thread").add([HELLO] * 3).context_window == [HELLO] * 2
    assert asyncio.run(from_0_2("AsyncThread").retrieve()).message_count == 2
    asyncio.run(from_0_2("FlowMemorySession").add_items([HELLO] * 3))
    assert asyncio.run(from_0_2("FlowMemorySession").get_items()) == [HELLO] * 2
    from_0_2("FlowMemoryChatMessageHistory").add_user_message("Hi")
    assert [message.content for message in from_0_2("FlowMemoryChatMessageHistory").messages] == ["Hi"]
    from_0_2("MessageHistory").save_sync([ModelRequest.user_text_prompt("Hi")])
    assert [message.parts[0].content for message in from_0_2("MessageHistory").load_sync()] == ["Hi"]
    for thread_id in "t", "session", "langchain", "pydantic":
        with pytest.raises(NotAllowed):
            memory.thread(thread_id, storage_key="chats", user_id="bob").retrieve()


def test_facts_of_0_2(memory):
    from_0_2("Facts").import_document(from_0_2("Document"))
    asyncio.run(from_0_2("AsyncFacts").add_memory("Is brief", owner="self"))
    from_0_2("a facts tool's method")("Has a cat")
    assert [item.content for item in memory.facts("ada").get_memory()] == ["Likes tea", "Has a cat"]
    assert [item.content for item in memory.facts("ada", "reviewer").get_memory(owner="self")] == ["Is brief"]
    assert memory.facts("ada", "reviewer").identity() == {"tone": "brief"}


def test_collections_and_a_tool_that_keeps_its_filter(memory):
    memory.collection("notes").create({"id": int, "text": str, "shop": str}, key="id", search=["text"])
    from_0_2("Collection").put({"id": 1, "text": "Fish", "shop": "north"})
    asyncio.run(from_0_2("AsyncCollection").put({"id": 2, "text": "Fish", "shop": "south"}))
    assert from_0_2("Memory").collection("notes").count() == memory.collection("notes").count() == 2
    assert [record["id"] for record in from_0_2("a collection tool's method")("notes", "fish")["records"]] == [1]


def test_results_keep_their_fields():
    assert from_0_2("Job") == Job({"job": 1}, 2)
    assert from_0_2("KeyInfo") == flow_memory.KeyInfo("list", 2, AT.replace(year=2126), AT, "7", "nightly")
    assert from_0_2("Version") == flow_memory.Version([1], AT, "7", "nightly")
    assert (from_0_2("ThreadState").messages, from_0_2("ThreadState").summary) == ([HELLO], "A summary.")
    assert from_0_2("Forgotten").threads == [("chats", "t")]
    item, retired = from_0_2("MemoryItem"), from_0_2("HistoryItem")
    assert (item.content, retired.content, retired.replaced_by) == ("Lives in Lisbon", "Lives in Berlin", item.item_id)
    assert [from_0_2("Remembered").item] == from_0_2("Learned").added == [item]
    assert from_0_2("CompactionReport").merged_into == {retired.item_id: item.item_id}
    report = from_0_2("ImportReport")
    assert (report.added, report.identity_changes[0].old) == ([from_0_2("Draft")], "warm")
    assert from_0_2("Hit").record == {"id": 1, "total": Decimal("1.10")}
    imported, schema = from_0_2("RecordsImported"), from_0_2("Schema")
    assert (imported.added, imported.updated, imported.schema, schema.fields["total"]) == (2, 1, schema, Decimal)
    assert (imported.changed, imported.unchanged, imported.changes) == (1, 0, [])
    assert isinstance(from_0_2("AgentNeeded"), flow_memory.InvalidInput) and str(from_0_2("TimedOut")) == "text"


def test_what_prefect_sends_to_another_process():
    block = from_0_2("FlowMemoryStore")
    assert (block.url.get_secret_value(), block.project) == ("sqlite:///memory.db", "billing")
    assert from_0_2("a node's large argument").unwrap() == list(range(50))
