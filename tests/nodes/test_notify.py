"""Which writes send `flow-memory.key.changed`."""

import pickle
from types import SimpleNamespace

import pytest

from flow_memory import InvalidInput, Memory, WrongKind
from flow_memory.store import events


@pytest.fixture
def changed(monkeypatch):
    """Gives the keys that were announced since it was last called."""
    keys = []
    recorder = SimpleNamespace(emit=lambda event, labels, payload, commit: keys.append(labels["key"]))
    monkeypatch.setattr(events, "runtime", lambda: recorder)

    def since():
        found, keys[:] = keys[:], []
        return found

    return since


@pytest.fixture(params=["group", "run"])
def store(request, connect, real_url, project):
    return connect(real_url).scope(request.param, "a", notify=True)


def test_a_write_that_changes_its_key_is_announced_once(store, changed):
    writes = [
        lambda: store.put("k", "a"),
        lambda: store.append("k", "b"),
        lambda: store.update("k", str.upper, history=3),
        lambda: store.put("k", "c", history=3),
        lambda: store.revert("k"),
        lambda: store.expire("k", 60),
        lambda: store.remove("k"),
        lambda: store.add_to_list("k", 1, unique=True),
        lambda: store.add_to_list("k", 2, max_length=1),
        lambda: store.pop_from_list("k"),
        lambda: store.put("k", {"a": 1}),
        lambda: store.add_to_dictionary("k", "a", 2),
        lambda: store.remove_from_dictionary("k", "a"),
        store.clear,
        lambda: store.advance("k", 5),
        lambda: store.increment("k", -5),
    ]
    assert [(write(), changed())[1] for write in writes] == [["k"]] * len(writes)


def test_a_write_that_changes_nothing_is_not_announced(store, changed):
    store.put("list", [1])
    store.put("empty", [])
    store.put("dictionary", {"a": 1})
    store.increment("n", 5)
    assert changed() == ["list", "empty", "dictionary", "n"]

    assert store.advance("n", 4) == 5
    assert store.put("n", 6, if_absent=True) is False
    assert store.add_to_list("list", 1, unique=True) is False
    assert store.remove_from_list("list", 2) is False
    assert store.pop_from_list("empty") is None
    assert store.remove_from_dictionary("dictionary", "b") is False
    assert store.remove("missing") is store.expire("missing", 5) is False
    with pytest.raises(WrongKind):
        store.increment("list")
    assert changed() == []


def test_a_batch_announces_each_key_once(store, changed):
    with store.batch() as batch:
        batch.increment("n")
        batch.add_to_list("~jobs", "a", unique=True)
        batch.increment("n")
        batch.remove("missing")
        batch.advance("mark", 7)
    assert batch.results == [1, True, 2, False, 7]
    assert sorted(changed()) == ["mark", "n", "~jobs"]
    store.clear()
    assert sorted(changed()) == ["mark", "n", "~jobs"]


def test_taking_a_job_is_not_announced(store, changed):
    store.add_to_list("jobs", "a")
    with store.take("jobs") as job, store.lock("door"):
        assert job.item == "a"
    assert changed() == ["jobs"]


def test_only_a_store_that_asked_for_it_notifies_also_after_pickling(flow_memory, changed):
    plain, notifying = flow_memory.scope("project"), flow_memory.scope("project", notify=True)
    assert b"notify" not in pickle.dumps(plain)
    plain.put("quiet", 1)
    pickle.loads(pickle.dumps(notifying)).put("told", 1)
    assert changed() == ["told"]
    with pytest.raises(InvalidInput, match="notify"):
        Memory().scope("project", notify="no")
