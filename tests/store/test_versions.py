from datetime import UTC, datetime, timedelta

import pytest

from flow_memory import LimitExceeded, NotFound, WrongKind
from tests.servers import wait_until


def kept(store, key="k"):
    return [version.value for version in store.history(key)]


def test_info_tells_of_the_last_change_to_the_contents(store):
    assert store.info("k") is None
    before = datetime.now(UTC)
    store.put("k", [1, 2], ttl=600)
    first = store.info("k")
    assert (first.kind, first.length, first.flow_run_id, first.flow_name) == ("list", 2, None, None)
    assert before <= first.written_at <= datetime.now(UTC) < first.expires_at - timedelta(seconds=500)
    store.add_to_list("k", 1, unique=True)
    store.put("k", 1, if_absent=True)
    store.remove_from_list("k", 3)
    assert store.expire("k", None) and not store.expire("missing", 1)
    assert (store.info("k").written_at, store.info("k").expires_at) == (first.written_at, None)


def test_every_kind_of_write_is_stamped(store):
    for key, action, *arguments in [
        *[("text", "append", "a")] * 2,
        *[("n", "increment")] * 2,
        *[("list", "add_to_list", 1)] * 2,
        ("list", "remove_from_list", 1),
        ("list", "pop_from_list"),
        *[("dictionary", "add_to_dictionary", "a", 1)] * 2,
        ("dictionary", "remove_from_dictionary", "a"),
        ("n", "update", str),
    ]:
        before = datetime.now(UTC)
        getattr(store, action)(key, *arguments)
        assert store.info(key).written_at >= before, action


def test_the_last_values_that_were_written_so_are_kept(store):
    for value in (1, "two", [3], {"b": None, "a": 2**64 - 1}):
        store.put("k", value, history=3)
    store.put("k", "refused", history=3, if_absent=True)
    assert repr(kept(store)) == repr([{"b": None, "a": 2**64 - 1}, [3], "two"])
    assert store.history("k")[0].written_at == store.info("k").written_at
    for _ in range(2):
        store.put("k", 5, history=2, idempotency_key="x")
        store.update("k", lambda old: old + 1, history=2, idempotency_key="x")
    store.put("k", "not kept")
    assert (kept(store), store.keys()) == ([6, 5], ["k"])


def test_revert_goes_back_from_the_present_value(store):
    for value in (1, 2, 3):
        store.put("k", value, history=10, ttl=600)
    assert (store.revert("k", 2), kept(store)) == (1, [1, 3, 2, 1])
    store.increment("k", 99)
    assert (store.revert("k"), store.get("k")) == (1, 1) and store.info("k").expires_at
    for key, steps in (("k", 5), ("missing", 1)):
        with pytest.raises(NotFound, match="history=N"):
            store.revert(key, steps)


def test_the_history_goes_with_its_key(store):
    for key in ("removed", "expires", "later", "saved", "~own"):
        store.put(key, "old", history=5, ttl=0.5 if key in ("expires", "saved") else None)
        if key == "saved":
            store.put("saved", "no longer expires")
    store.expire("later", 0.5)
    store.remove("removed")
    wait_until(lambda: store.keys() == ["saved", "~own"])
    for key in ("removed", "expires", "later", "saved", "~own"):
        store.put(key, "new", history=5)
        assert kept(store, key) == (["new", "old"] if key in ("saved", "~own") else ["new"])


def test_a_refused_batch_leaves_history_and_stamp_alone(store):
    store.put("k", 1, history=1)
    store.put("text", "a")
    before = store.history("k"), store.info("k")
    with pytest.raises(WrongKind), store.batch() as batch:
        batch.put("k", 2, history=1)
        batch.remove("k")
        batch.put("k", 3, history=1)
        batch.increment("text")
    assert (store.history("k"), store.info("k")) == before


def test_a_history_has_limits(open_memory):
    store = open_memory(max_value_bytes=100).scope("project")
    for value, history in ((1, 1001), (["a" * 60] * 2, 1)):
        with pytest.raises(LimitExceeded, match="history of key 'k'"):
            store.put("k", value, history=history)
    assert store.keys() == []
