"""`copy_to` moves keys to another scope with everything that belongs to them."""

from datetime import timedelta

import pytest

from flow_memory import Conflict, InvalidInput, Memory, NotFound


@pytest.fixture
def target(memory):
    return Memory(memory._settings.url).scope("deployment", "sync/production")


def test_keys_arrive_with_their_expiry_stamp_and_history(store, target):
    contents = {"text": "a", "list": [1, {"b": 2}], "dictionary": {"z": 1, "a": 2}, "empty": [], "~tilde": None}
    for key, value in contents.items():
        store.put(key, value)
    store.advance("mark", 1)
    store.advance("mark", 2)
    store.expire("mark", 3600)

    assert store.copy_to(target) == 6
    assert target.get_many(target.keys()) == store.get_many(store.keys()) == {**contents, "mark": 2}
    assert target.history("mark") == store.history("mark")
    assert target.info("text") == store.info("text")
    assert abs(target.info("mark").expires_at - store.info("mark").expires_at) < timedelta(minutes=5)
    assert target.revert("mark") == 1


def test_once_remembers_its_items_and_failures_but_no_claim_is_copied(store, target):
    rules = {"max_attempts": 2, "dead_letter": "dead"}
    with store.once("files", "done", remember_for=3600):
        pass
    with pytest.raises(ZeroDivisionError), store.once("files", "bad", **rules):
        raise ZeroDivisionError
    with store.once("files", "held"), store.lock("export"):
        assert store.copy_to(target) == 1
    assert (target.holds(), target.unseen("files", ["done", "held"])) == ([], ["held"])
    with pytest.raises(ZeroDivisionError), target.once("files", "bad", **rules):
        raise ZeroDivisionError
    assert target.get("dead") == ["bad"]


def test_a_job_that_is_out_arrives_as_abandoned(store, target):
    store.put("jobs", ["first", "second"])
    with store.take("jobs"):
        store.copy_to(target, ["jobs"])
    assert [(hold.item, hold.lapsed) for hold in target.holds()] == [("first", True)]
    with target.take("jobs") as job:
        assert job.item == "first"


def test_a_refused_copy_writes_nothing(store, target):
    store.put("a", 1)
    store.put("b", 2)
    target.put("b", 3)
    with pytest.raises(Conflict, match="already has the key 'b'"):
        store.copy_to(target)
    with pytest.raises(NotFound, match="no key 'c'"):
        store.copy_to(target, ["a", "c"])
    with pytest.raises(InvalidInput, match="Pass a list"):
        store.copy_to(target, "a")
    with pytest.raises(InvalidInput, match="Pass the store"):
        store.copy_to("deployment")
    assert (store.copy_to(target, []), target.keys()) == (0, ["b"])
    assert (store.copy_to(target, ["a", "a"]), target.get_many(["a", "b"])) == (1, {"a": 1, "b": 3})


def test_more_than_one_call_takes_goes_to_another_backend_and_project(store, tmp_path, monkeypatch):
    contents = {f"key {number}": [number] * 3 for number in range(210)}
    with store.batch() as batch:
        for key, value in contents.items():
            batch.put(key, value)
    monkeypatch.setenv("FLOW_MEMORY_PROJECT", "other")
    monkeypatch.setenv("FLOW_MEMORY_MAX_CALL_ITEMS", "250")
    target = Memory(f"sqlite:///{tmp_path}/other.db").scope("project")
    assert store.copy_to(target) == 210
    assert target.get_many(target.keys()) == contents


def test_a_copy_from_run_scope_warns_that_it_expires(memory, target, caplog):
    run = memory.scope("run", "some-run")
    run.put("k", 1)
    run.copy_to(target)
    assert target.info("k").expires_at and "its copy expires too" in caplog.text
    target.expire("k", None)
    assert target.info("k").expires_at is None
