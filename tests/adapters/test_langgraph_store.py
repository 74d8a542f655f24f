import asyncio
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy
import pytest
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from flow_memory import AsyncMemory, InvalidInput, Memory
from flow_memory.adapters.langgraph import FlowMemoryBaseStore
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.cli.main import main
from flow_memory.engine import commands
from flow_memory.engine.plans import execute, follow
from flow_memory.graph_store import layout
from flow_memory.search import embeddings
from flow_memory.search.caches import caches
from flow_memory.search.vectors import encoded
from tests.conftest import slow, url_of

ADA, BOB = ("memories", "ada"), ("memories", "bob")
LABELS = ["a", "ab", "A", "a:b", "a%3Ab", "a_", ";", "0", "é", "{a}", "b"]
KEYS = ["k", "K", "", ":", "b::k", "~k", "\0", "🙂"]
VALUES = [None, True, 1, 2.5, "x", "1", [], [1, 2], [{"a": 1, "b": 2}], {"a": 1}, {"a": 1, "b": {"c": "x"}}, {}]


def owner(namespace):
    return namespace[1] if namespace[0] == "memories" else None


@pytest.fixture(params=["sqlite", "redis", *slow("postgres", "cluster")])
def real_url(request):
    return url_of(request.param, request)


@pytest.fixture
def memory(real_url, project):
    return Memory(real_url)


@pytest.fixture
def store(memory):
    return FlowMemoryBaseStore(memory, owner=owner)


@pytest.fixture
def local(tmp_path):
    return FlowMemoryBaseStore(Memory(f"sqlite:///{tmp_path / 'local.db'}"))


@pytest.fixture
def embedded(monkeypatch):
    """Sets a model that knows food from travel, and gives the texts that it has embedded."""
    texts, topics = [], (("pizza", "dinner"), ("lisbon", "holiday"))

    class Model:
        name = "topics"

        def embed(self, given):
            texts.extend(given)
            counts = [[sum(word in text.lower() for word in topic) for topic in topics] for text in given]
            return [encoded(numpy.array([*each, 0.1], numpy.float32)) for each in counts]

    monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", "topics")
    monkeypatch.setattr(embeddings, "_loaded", {"topics": Model()})
    return texts


def keys(items):
    return [item.key for item in items]


def send(memory, *sent):
    return follow(memory._backend, execute(layout.namespace_of(memory._settings), *sent))


def stored_keys(memory):
    return follow(memory._backend, layout.list_keys(layout.namespace_of(memory._settings), ""))


def ms_left(memory):
    return [stat[2] for stat in send(memory, *map(commands.stat, stored_keys(memory)))]


def random_operation(rng, namespaces):
    namespace, choose = rng.choice(namespaces), rng.choice
    prefix, page = namespace[: rng.randint(0, 3)], {"limit": choose([0, 1, 3, 100]), "offset": choose([0, 0, 1, 2])}
    pattern = tuple(choose([label, label, "*"]) for label in namespace)
    ends = [
        MatchCondition("prefix", pattern[: rng.randint(1, 3)]),
        MatchCondition("suffix", pattern[-choose([1, 2]) :]),
    ]
    filters = [
        None,
        {"v": choose(VALUES)},
        {"v": {choose(["$eq", "$ne"]): choose(VALUES)}, "missing": None},
        {"n": {choose(["$gt", "$gte"]): choose([1, "2"]), choose(["$lt", "$lte"]): choose([3, 10])}},
    ]
    put = PutOp(namespace, choose(KEYS), {"v": choose(VALUES), "n": choose([1, 2, 2.5, "3", 10])})
    return choose(
        [
            *[put] * 3,
            put._replace(value=None),
            GetOp(namespace, put.key),
            *[SearchOp(prefix, choose(filters), **page)] * 2,
            ListNamespacesOp(tuple(rng.sample(ends, rng.randint(0, 2))), choose([None, 1, 2]), **page),
        ]
    )


def comparable(result):
    if isinstance(result, list):
        return list(map(comparable, result))
    return (result.namespace, result.key, json.dumps(result.value)) if hasattr(result, "key") else result


@pytest.mark.parametrize(("seed", "steps"), [(1, 80), pytest.param(2, 400, marks=pytest.mark.slow)])
async def test_random_batches_get_the_answers_of_langgraphs_own_store(memory, seed, steps):
    rng, ours, theirs = random.Random(seed), FlowMemoryBaseStore(memory), InMemoryStore()
    deepest = [tuple(rng.choices(LABELS, k=3)) for _ in range(4)]
    namespaces = [("a", "b"), ("a:b",), ("ab",), *(labels[:depth] for labels in deepest for depth in (1, 2, 3))]
    born = {}
    for step in range(steps):
        batch = [random_operation(rng, namespaces) for _ in range(rng.randint(1, 3))]
        answers = await ours.abatch(batch) if step % 2 else ours.batch(batch)
        expected = []
        for op in batch:  # one by one, since a `get` makes LangGraph's store list a namespace that holds nothing
            expected.append(None if isinstance(op, PutOp) else theirs.batch([op])[0])
            drop_empty_namespaces(theirs, born)
        assert comparable(answers) == comparable(expected), batch
        puts = {(op.namespace, op.key): op for op in batch if isinstance(op, PutOp)}
        theirs.batch(puts.values())
        for position, (address, op) in enumerate(puts.items()):
            born.pop(address, None) if op.value is None else born.setdefault(address, (step, position))
        drop_empty_namespaces(theirs, born)


def drop_empty_namespaces(theirs, born):
    """LangGraph's store remembers each namespace that was ever named, and orders them by that. Ours has only items."""
    held = sorted((min(born[name, key] for key in items), name, items) for name, items in theirs._data.items() if items)
    theirs._data.clear()
    theirs._data.update((name, items) for _, name, items in held)


def test_a_put_keeps_the_time_of_creation(local):
    local.put(ADA, "k", {"n": 1})
    first = local.get(ADA, "k")
    local.put(ADA, "k", {})
    second = local.get(ADA, "k")
    assert second.value == {} and first.created_at == second.created_at < second.updated_at


def test_a_range_skips_what_it_cannot_compare_and_takes_dates(local):
    for key, at in {
        "old": date(2025, 1, 1),
        "new": date(2026, 1, 1),
        "none": None,
        "list": [1],
        "n": 2**60 + 1,
    }.items():
        local.put(ADA, key, {"at": at})
    assert keys(local.search(ADA, filter={"at": {"$gt": date(2025, 6, 1)}})) == ["new"]
    assert keys(local.search(ADA, filter={"at": {"$gt": 2**60}})) == ["n"]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (PutOp(ADA, "k", ["x"]), "Pass a dict"),
        (PutOp(ADA, "k", {"v": b"x"}), "JSON cannot hold"),
        (PutOp(ADA, "k", {"v": "x" * 2_000_000}), "MAX_VALUE_BYTES"),
        (PutOp(ADA, "k" * 600, {}), "MAX_KEY_LENGTH"),
        (PutOp(ADA, "\ud800", {}), "lone surrogate"),
        (PutOp(ADA, "k", {}, index="text"), "Pass a list"),
        (PutOp(ADA, "k", {}, index=[1]), "list of paths"),
        (PutOp(ADA, "k", {}, ttl=0), "minutes"),
        (PutOp((), "k", {}), "at least one label"),
        (PutOp(("a", ""), "k", {}), "empty or not text"),
        (SearchOp("memories"), "Pass a list"),
        (SearchOp(ADA, {"v": {"$in": [1]}}), "operator '\\$in'"),
        (SearchOp(ADA, {"v": {"$gt": None}}), "Pass a number"),
        (SearchOp(ADA, {"$or": [{"v": 1}]}), "must all match"),
        (SearchOp(ADA, limit=-1), "limit"),
        (SearchOp(ADA, query=["x"]), "Pass text"),
        ("get", "Pass GetOp"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_batch_with_bad_input_stores_nothing(local, op, message):
    with pytest.raises(InvalidInput, match=message):
        local.batch([PutOp(ADA, "good", {}), op])
    assert local.search(()) == []


def test_the_longest_key_fits(store):
    store.put(ADA, key := "".join(chr(random.Random(n).randrange(0x20000, 0x2A000)) for n in range(499)), {})
    assert keys(store.search(ADA)) == [key]


def test_listings_go_past_a_page(store, monkeypatch):
    monkeypatch.setattr(layout, "PAGE", 1)
    namespaces = [("a",), ("a", "0"), ("a", ";"), ("a", "b"), ("b",)]
    store.batch([PutOp(namespace, str(n), {}) for namespace in namespaces for n in range(7)])
    assert store.list_namespaces() == namespaces
    assert len(store.search(("a",), limit=100)) == 28


def test_an_item_expires_with_all_that_was_kept_for_it(embedded, store, memory):
    store.put(ADA, "k", {"text": "pizza"}, ttl=0.2 / 60)
    store.search(ADA, query="dinner")
    deadline = time.monotonic() + 10
    while stored_keys(memory) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert stored_keys(memory) == store.search(ADA, query="dinner") == store.list_namespaces() == []


def test_a_read_restarts_the_ttl_unless_told_not_to(memory):
    store = FlowMemoryBaseStore(memory, owner=owner, ttl={"default_ttl": 1})
    store.put(ADA, "k", {})
    for read in (lambda **how: store.get(ADA, "k", **how), lambda **how: store.search(ADA, **how)):
        send(memory, *(commands.expire(key, 30_000) for key in stored_keys(memory)))
        read(refresh_ttl=False)
        assert max(ms_left(memory)) <= 30_000
        read()
        assert 30_000 < min(ms_left(memory)) <= 60_000
    store.put(ADA, "k", {}, ttl=None)
    store.get(ADA, "k")
    assert ms_left(memory) == [-1, -1]


def test_a_query_ranks_the_indexed_fields_and_the_other_items_follow(local):
    local.put(ADA, "hidden", {"text": "pizza"}, index=False)
    local.put(ADA, "other field", {"text": "tea", "note": "pizza"}, index=["text"])
    local.put(ADA, "list", {"notes": [{"text": "tea"}, {"text": "cold pizzas"}], "n": 1}, index=["notes[*].text"])
    local.put(ADA, "whole", {"likes": {"food": ["tea\npizza", "a hot pizza"]}, "n": 2})
    local.put(BOB, "bob's", {"text": "pizza"})
    found = local.search(ADA, query="hot pizza")
    assert keys(found) == ["whole", "list", "hidden", "other field"]
    assert 1 > found[0].score > found[1].score > 0 and found[2].score is found[3].score is None
    assert keys(local.search(ADA, query="hot pizza", offset=1, limit=2)) == ["list", "hidden"]
    assert keys(local.search(ADA, query="hot pizza", filter={"n": 1}, limit=1)) == ["list"]
    local.put(ADA, "whole", {"likes": "tea"})
    local.delete(ADA, "list")
    assert [item.score for item in local.search(ADA, query="hot pizza")] == [None] * 3


def test_a_search_embeds_each_text_once_and_a_put_none(embedded, store):
    store.put(ADA, "food", {"text": "Likes pizza"}, index=["text"])
    store.put(ADA, "trip", {"text": "Went to Lisbon"}, index=["text"])
    store.put(BOB, "trip", {"text": "Bob's holiday"})
    assert embedded == []
    assert keys(store.search(ADA, query="holiday")) == ["trip", "food"]
    caches.reset()  # as another process would start
    found = store.search(ADA, query="dinner")
    assert keys(found) == ["food", "trip"] and found[0].score > 0.5 > found[1].score
    assert sorted(embedded) == ["Likes pizza", "Went to Lisbon", "dinner", "holiday"]
    store.put(ADA, "trip", {"text": "Pizza"}, index=["text"])
    assert store.search(ADA, query="dinner")[1].score > 0.5


def test_a_long_text_ranks_as_its_best_passage(embedded, tmp_path):
    local = FlowMemoryBaseStore(Memory(f"sqlite:///{tmp_path / 'memory.db'}"))
    local.put(ADA, "mixed", {"text": "Pizza in Lisbon"})
    local.put(ADA, "long", {"text": "A day in Lisbon. " * 200 + "Then it rained. " * 50 + "We had pizza."})
    found = local.search(ADA, query="dinner")
    assert keys(found) == ["long", "mixed"] and max(map(len, embedded)) < 1000


def test_the_indexes_stay_within_the_cache_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("FLOW_MEMORY_CACHE_BYTES", "12000")
    store = FlowMemoryBaseStore(Memory(f"sqlite:///{tmp_path / 'memory.db'}"))
    for user in "abcde":
        store.put((user,), "k", {"text": "pizza"})
        assert store.search((user,), query="pizza")[0].score
    assert len(caches._kept) == 2


def test_racing_puts_leave_one_owner(memory):
    def put(user):
        for _ in range(5):
            FlowMemoryBaseStore(memory, owner=lambda _: user).put(ADA, "k", {"by": user})

    with ThreadPoolExecutor() as pool:
        list(pool.map(put, "abcd"))
    winner = FlowMemoryBaseStore(memory).get(ADA, "k").value["by"]
    assert stored_keys(memory)[1:] == [layout.owner_key(winner, layout.item_key(ADA, "k"))]


def test_the_command_line_exports_and_erases_one_users_items(store, memory, real_url, monkeypatch, capsys):
    store.put(ADA, "owned", {"text": "pizza"})
    store.put((*ADA, "work"), "deeper", {})
    FlowMemoryBaseStore(memory).batch([PutOp(ADA, "no owner", {}), PutOp((*ADA, "work"), "deeper", {"n": 2})])
    FlowMemoryBaseStore(memory, owner=lambda _: "eve").put(ADA, "eve's", {})
    store.batch([PutOp(namespace, "k", {}) for namespace in (("memories", "adam"), ("shared", "ada"))])
    store.search(ADA, query="pizza")
    monkeypatch.setenv("FLOW_MEMORY_URL", real_url)

    assert main(["export-user", "ada"]) == 0
    exported = json.loads(capsys.readouterr().out)["items"]
    assert sorted(keys_ := [item["key"] for item in exported]) == ["deeper", "no owner", "owned"]
    assert exported[keys_.index("owned")] == store.get(ADA, "owned").dict()
    assert memory.forget_user("ada", dry_run=True).items == 3
    assert main(["forget-user", "ada", "--yes"]) == 0
    assert "0 threads and 3 items of user 'ada'" in capsys.readouterr().out
    assert not any(layout.namespace_of(memory._settings) == group for group, _ in caches._kept)
    assert keys(store.search(())) == ["eve's", "k", "k"] and len(stored_keys(memory)) == 5


@pytest.mark.parametrize("count", [3, pytest.param(1500, marks=pytest.mark.slow)])
def test_a_restore_brings_back_items_with_their_owners_and_ttl(store, memory, tmp_path, count):
    store.batch([PutOp(ADA, str(n), {"n": n}, ttl=None if n else 5) for n in range(count)])
    backup(memory, tmp_path / "backup", lambda *_: None)
    restore(other := Memory(f"sqlite:///{tmp_path / 'other.db'}"), tmp_path / "backup", lambda *_: None)
    assert sum(left > 0 for left in ms_left(other)) == 2
    assert FlowMemoryBaseStore(other).search((), limit=count) == store.search((), limit=count)
    assert other.forget_user("ada").items == count and stored_keys(other) == []


@pytest.mark.slow
def test_langmems_tools_keep_each_users_memories_in_a_graph(real_url, project):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langmem import create_manage_memory_tool, create_search_memory_tool

    tools = [
        make(namespace=("memories", "{user_id}")) for make in (create_manage_memory_tool, create_search_memory_tool)
    ]
    builder = StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools")
    graph = builder.compile(store=FlowMemoryBaseStore(AsyncMemory(real_url), owner=owner))

    for invoke in (graph.invoke, lambda *given: asyncio.run(graph.ainvoke(*given))):

        def call(user, tool, invoke=invoke, **args):
            asking = AIMessage("", tool_calls=[{"name": tool, "args": args, "id": "1"}])
            return invoke({"messages": [asking]}, {"configurable": {"user_id": user}})["messages"][-1].content

        def recall(user, query, call=call):
            return [each["value"]["content"] for each in json.loads(call(user, "search_memory", query=query) or "[]")]

        tea = call("ada", "manage_memory", content="Drinks tea").split()[-1]
        city = call("ada", "manage_memory", content="Lives in Porto").split()[-1]
        call("ada", "manage_memory", action="update", id=city, content="Lives in Lisbon")
        assert recall("ada", "where does she live") == ["Lives in Lisbon", "Drinks tea"]
        assert recall("bob", "where does she live") == []
        call("ada", "manage_memory", action="delete", id=tea)
        assert recall("ada", "tea") == ["Lives in Lisbon"]
        assert Memory(real_url).forget_user("ada").items == 1
