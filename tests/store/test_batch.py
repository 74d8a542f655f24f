from datetime import UTC, datetime, timedelta

import pytest

from flow_memory import InvalidInput, LimitExceeded, WrongKind


def test_writes_see_the_earlier_ones_and_give_their_results(store):
    with store.batch() as batch:
        batch.put("list", [1])
        batch.add_to_list("list", 1, unique=True)
        batch.pop_from_list("list")
        batch.increment("n", idempotency_key="x")
        batch.increment("n", idempotency_key="x")
        batch.remove("list", if_value=[])
        assert store.keys() == []
    assert batch.results == [True, False, 1, 1, 1, True]
    assert store.keys() == ["n"]


def test_a_refused_write_takes_back_the_others_with_their_expiry(store):
    before = {"dictionary": {"b": 1, "a": 2}, "list": [1, 2, 3], "n": 1, "text": "é"}
    for key, value in before.items():
        store.put(key, value, ttl=6000)
    with pytest.raises(WrongKind, match="'text'"), store.batch() as batch:
        batch.remove_from_dictionary("dictionary", "b")
        batch.remove_from_dictionary("dictionary", "a")
        batch.remove_from_list("list", 2)
        batch.add_to_list("list", 4, max_length=1, ttl=600)
        batch.put("list", "replaced")
        batch.increment("n", 0.5, idempotency_key="x")
        batch.append("text", "more")
        batch.put("new", {"a": 1})
        batch.increment("text")
    assert repr({key: store.get(key) for key in store.keys()}) == repr(before)
    assert store.add_to_list("list", 2, unique=True) is False
    assert store.append("text", "!") == 2
    assert store.increment("n", idempotency_key="x") == 2
    assert [store.info(key).expires_at > datetime.now(UTC) + timedelta(hours=1) for key in before] == [True] * 4


def test_an_exception_in_the_block_sends_nothing(store):
    with pytest.raises(KeyError), store.batch() as batch:
        batch.put("k", 1)
        raise KeyError
    with pytest.raises(InvalidInput, match="not open"):
        batch.put("k", 1)
    assert store.keys() == []


@pytest.mark.parametrize("limit", [{"max_call_items": 3}, {"max_call_bytes": 150}], ids=str)
def test_the_limits_of_a_call_hold_for_the_whole_batch(open_memory, limit):
    store = open_memory(**limit).scope("project")
    with pytest.raises(LimitExceeded, match="The batch has 4 items"), store.batch() as batch:
        batch.put("a", ["x" * 50] * 2)
        batch.put("b", ["x" * 50] * 2)
    assert store.keys() == []
