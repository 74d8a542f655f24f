"""A backup is consistent while others write. Here they write after each of its round trips."""

from itertools import count

import pytest

from flow_memory import Document, Draft, LimitExceeded, Memory
from flow_memory.admin import snapshot
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.backends.interface import Execute
from flow_memory.engine import commands


@pytest.fixture
def source(real_url, project, monkeypatch):
    monkeypatch.setattr(snapshot, "_ITEMS_AT_ONCE", 50)
    monkeypatch.setenv("FLOW_MEMORY_COMPACT_EVERY", "0")
    return Memory(real_url)


@pytest.fixture
def restored(source, tmp_path):
    def beside(write):
        backup(source, tmp_path / "backup", lambda done, total: done < total and write())
        target = Memory(f"sqlite:///{tmp_path}/target.db")
        restore(target, tmp_path / "backup", lambda *_: None)
        assert not list(tmp_path.glob(".*"))
        return target

    return beside


@pytest.mark.parametrize("repeats", [1, 7, 1000])
def test_a_list_is_whole_as_of_some_instant(source, restored, repeats):
    store, numbers, states = source.scope("project"), count(1000), []
    store.put("queue", [number // repeats for number in range(400)])

    def write():
        with store.batch() as batch:
            batch.pop_from_list("queue", end="first")
            batch.pop_from_list("queue", end="first")
            batch.add_to_list("queue", next(numbers))
        states.append(store.get("queue"))

    assert restored(write).scope("project").get("queue") in states


def test_equal_items_keep_the_order_of_their_own_keys(source, restored):
    items = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"b": 2, "a": 1}] * 50
    source.scope("project").put("k", items)
    for number in range(60):
        source.scope("project").put("kept", number, history=100)
    target = restored(lambda: None).scope("project")
    assert (repr(target.get("k")), target.history("kept")) == (repr(items), source.scope("project").history("kept"))


def test_no_job_falls_between_its_list_and_its_holder(source, restored):
    store, held = source.scope("project"), []
    store.put("jobs", list(range(300)))

    def write():
        held.append(store.take("jobs", lease=3600))
        held[-1].__enter__()

    target = restored(write).scope("project")
    ((_, taken, _),) = target._backend.perform(Execute(target._namespace, [commands.read("~taken:jobs")]))
    assert len(taken) + len(target.get("jobs")) == 300
    for job in reversed(held):
        job.__exit__(None)


@pytest.mark.parametrize("edited", [1, 200])
def test_facts_agree_with_themselves(source, restored, edited):
    facts, numbers, states = source.facts("ada"), count(), []
    facts.import_document(Document([Draft(f"Car {number} is blue") for number in range(200)]))
    ids = [item.item_id for item in facts.get_memory()]

    def write():
        number = next(numbers)
        facts.update_memory(ids[number * 7 % edited], f"Car {number * 7 % edited} has colour {number}")
        states.append((facts.get_memory(), facts.history()))

    target = restored(write).facts("ada")
    items = target.get_memory()
    assert (items, target.history()) in states
    assert [target.add_memory(item.content) for item in items] == items
    assert target.add_memory("Car 0 is blue").content == "Car 0 is blue"


def test_replies_are_bounded_in_bytes(source, restored, monkeypatch):
    store, sizes = source.scope("project"), []
    monkeypatch.setattr(snapshot, "_BYTES_AT_ONCE", 100_000)
    items = ["small"] * 20 + [f"{number:030000}" for number in range(25)]
    store.put("list", items)
    store.put("dictionary", dict(zip(map(str, count()), items, strict=False)))
    for number in range(20):
        store.put(number, items[-1])
    perform = source._backend.perform
    monkeypatch.setattr(
        source._backend, "perform", lambda request: sizes.append(len(repr(reply := perform(request)))) or reply
    )
    target = restored(lambda: None).scope("project")
    assert max(sizes) < 140_000
    assert target.get_many(target.keys()) == store.get_many(store.keys())


def test_a_line_past_the_limit_is_refused(flow_memory, tmp_path, monkeypatch):
    backup(flow_memory, tmp_path / "backup", lambda *_: None)
    with open(tmp_path / "backup", "r+b") as file:
        file.truncate(len(file.readline()))
        file.truncate(10**8)
    for limit in ("VALUE", "CALL"):
        monkeypatch.setenv(f"FLOW_MEMORY_MAX_{limit}_BYTES", "1000")
    with pytest.raises(LimitExceeded, match="12,000 bytes in line 2"):
        restore(Memory(), tmp_path / "backup", lambda *_: None)


def test_a_small_scope_takes_one_request_on_each_backend(url, project, tmp_path):
    memory, trips = Memory(url), []
    contents = {"text": "é" * 9000, "~list": [1, 2], "empty": [], "dictionary": {"b": 1, "a": 2}}
    for key, value in contents.items():
        memory.scope("project").put(key, value)
    backup(memory, tmp_path / "backup", lambda done, total: trips.append(done))
    restore(target := Memory(f"sqlite:///{tmp_path}/target.db"), tmp_path / "backup", lambda *_: None)
    assert (trips, target.scope("project").get_many(list(contents))) == ([0, 1], contents)
