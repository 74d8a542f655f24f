"""The contract of each action, on every backend, sync and async."""

from datetime import timedelta
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field

from flow_memory import InvalidInput, LimitExceeded, Memory, WrongKind
from tests.servers import wait_until

VALUES = [
    *("007", "true", "1.2.3", "", "[]", "{}", "null", 'a"\\\n\0é😀'),
    *(0, False, None, 1.0, -0.0, 1e300, 2**53 + 1, 2**64 - 1, -(2**63)),
    *([], {}, [[]], [{}, [], None], {"z": 1, "": [], "a": {"y": 1, "b": 2}}),
]


def test_what_goes_in_comes_out(store):
    for value in VALUES:
        assert store.put("k", value) is True
        assert repr(store.get("k", default="missing")) == repr(value)
        store.add_to_list("list", value)
        assert repr(store.pop_from_list("list", default="missing")) == repr(value)
        store.add_to_dictionary("dictionary", "item", value)
        assert repr(store.get_from_dictionary("dictionary", "item", default="missing")) == repr(value)


def test_missing_things_give_the_default_and_are_not_created(store):
    assert store.get("k") is None
    assert store.get("k", default=[1], return_as="text") == [1]
    assert store.pop_from_list("k", default="none") == "none"
    assert store.get_from_dictionary("k", "item", default=3) == 3
    assert not (store.remove("k") or store.remove_from_list("k", 1) or store.remove_from_dictionary("k", "item"))
    assert store.exists("k") is False
    assert store.keys() == []


def test_put_if_absent_leaves_even_none_alone(store):
    assert store.put("k", None, if_absent=True) is True
    assert store.put("k", 2, if_absent=True) is False
    assert store.get("k", default="missing") is None


class Invoice(BaseModel):
    total: int = Field(alias="Total")


def test_return_as(store):
    store.put("dictionary", {"a": [True, None], 'é"': "x"})
    store.put("text", '{"n": 123456789012345678901234567890}')
    store.put("model", Invoice(Total=3))
    assert store.get("dictionary", return_as="text") == '{"a":[true,null],"é\\"":"x"}'
    assert store.get("dictionary", return_as="JSON") == {"a": [True, None], 'é"': "x"}
    assert store.get("text", return_as="Text").startswith('{"n": 1')
    assert store.get("text", return_as="json") == {"n": 123456789012345678901234567890}
    assert store.get("model", return_as=Invoice) == Invoice(Total=3)
    assert store.get("model", return_as=dict[str, int]) == {"total": 3}


def test_a_failed_validation_shows_no_value(store):
    store.put("k", {"total": "hunter2"})
    with pytest.raises(InvalidInput, match=r"'k' is not a valid Invoice \(total: int_parsing") as caught:
        store.get("k", return_as=Invoice)
    assert "hunter2" not in str(caught.value) and caught.value.__context__ is None


def test_append_counts_characters_and_separates_only_after_text(store):
    assert store.append("k", "", separator=", ") == 0
    assert store.append("k", "é", separator=", ") == 1
    assert store.append("k", '"😀"', separator="\n") == 5
    assert store.get("k") == 'é\n"😀"'
    store.put("k", "\\u0041\x01é\\")
    assert store.append("k", "!") == 10


def test_append_past_the_limit_leaves_the_old_text(store):
    text = '"' * (2**20 - 2)
    store.put("k", text)
    with pytest.raises(LimitExceeded, match="'k' would pass 1,048,576 bytes"):
        store.append("k", "é", separator=" ")
    assert store.get("k") == text
    assert store.append("k", "é") == 2**20 - 1


@pytest.mark.parametrize("value", ["text", 5, None, True, [], [1], {}, {"a": 1}], ids=repr)
def test_an_action_for_another_kind_is_refused(store, value):
    actions = {
        str: [lambda: store.append("k", "x")],
        int: [lambda: store.increment("k")],
        list: [
            lambda: store.add_to_list("k", 1),
            lambda: store.pop_from_list("k"),
            lambda: store.remove_from_list("k", 1),
        ],
        dict: [
            lambda: store.add_to_dictionary("k", "a", 2),
            lambda: store.get_from_dictionary("k", "a"),
            lambda: store.remove_from_dictionary("k", "a"),
        ],
    }
    store.put("k", value)
    for action in [each for kind, some in actions.items() if kind is not type(value) for each in some]:
        with pytest.raises(WrongKind, match="Key 'k' holds"):
            action()
    assert repr(store.get("k")) == repr(value)


def test_remove_if_value_compares_like_items(store):
    for stored, unequal, equal in [
        (None, 0, None),
        (1, 1.0, 1),
        ([1, {"a": 1, "b": 2}], [{"a": 1, "b": 2}, 1], [1, {"b": 2, "a": 1}]),
        ({"x": {"a": 1, "b": 2}, "y": 1}, {"x": {"a": 1, "b": 2}, "y": True}, {"y": 1, "x": {"b": 2, "a": 1}}),
        ([], {}, []),
    ]:
        store.put("k", stored)
        assert store.remove("k", if_value=unequal) is False
        assert store.remove("k", if_value=equal) is True
        assert not store.exists("k")


def test_unique_items_are_told_apart_by_their_json(store):
    store.put("k", [{"a": 1, "b": 2}])
    assert store.add_to_list("k", {"b": 2, "a": 1}, unique=True) is False
    assert [store.add_to_list("k", item, unique=True) for item in (1, 1.0, True, "1", 1)] == [True] * 4 + [False]
    assert store.pop_from_list("k", end="FIRST") == {"a": 1, "b": 2}
    assert store.add_to_list("k", {"b": 2, "a": 1}, unique=True) is True


def test_max_length_drops_the_oldest_and_forgets_them(store):
    store.put("k", [1, 2, 3, 4])
    store.add_to_list("k", [5], max_length=2)
    assert store.get("k") == [4, [5]]
    assert store.add_to_list("k", 1, unique=True) is True


def test_remove_from_list_takes_the_first_equal_item(store):
    store.put("k", ["a", "b", "a"])
    assert store.remove_from_list("k", "a") is True
    assert store.get("k") == ["b", "a"]
    assert [store.remove_from_list("k", item) for item in "aab"] == [True, False, True]
    assert store.get("k") == []


def test_a_dictionary_keeps_its_order_at_any_size(store):
    expected = {f"key-{number * 7919 % 2003}": number for number in range(1100)}
    store.put("k", expected)
    assert store.add_to_dictionary("k", "key-0", "changed") is False
    assert store.add_to_dictionary("k", 5, "new") is True
    assert list(store.get("k").items()) == list({**expected, "key-0": "changed", "5": "new"}.items())


def test_increment_is_exact_or_refused(store):
    assert store.increment("k", 2**53) == 2**53
    assert store.increment("k") == 2**53 + 1
    with pytest.raises(LimitExceeded, match="64-bit"):
        store.increment("k", 2**63 - 1)
    assert store.get("k") == 2**53 + 1
    assert [repr(store.increment("f", by)) for by in (0.1, 0.2, 0.7, 1)] == ["0.1", repr(0.1 + 0.2), "1.0", "2.0"]
    assert store.remove("big", if_value=store.increment("big", 1e15)) is True
    store.put("f", 1e308)
    with pytest.raises(LimitExceeded):
        store.increment("f", 1e308)
    with pytest.raises(LimitExceeded):
        store.increment("new", 2**63)
    assert store.keys() == ["f", "k"]


def test_no_two_names_share_data(memory, url, project):
    names = ["invoice_extractor.last_total", "a/b", "Größe 1", "a:b", "a%3Ab", "{a}", "a}:key:b", "*", " ", "a\0b"]
    names += ["~", "~~", "~claim:x", "keys", "a", "A", "x" * 512]
    for name in names:
        memory.scope("group", name).put("k", name)
        memory.scope("project").put(name, name)
    assert [memory.scope("group", name).get("k") for name in names] == names
    assert [memory.scope("project").get(name) for name in names] == names
    assert memory.scope("project").keys() == sorted(names)
    assert memory.scope("project").keys("~") == ["~", "~claim:x", "~~"]
    assert memory.scope("project").keys("a}") == ["a}:key:b"]
    assert memory.scope("flow", "a").keys() == memory.scope("run", "a").keys() == []
    assert Memory(url, project + ":group").scope("project").keys() == []


def test_an_integer_or_uuid_id_means_its_text(memory):
    for name in (0, uuid4()):
        memory.scope("Group", name).put("k", 1)
        assert memory.scope("group", str(name)).get("k") == 1


def test_expiry_is_kept_by_adding_and_cleared_by_put(store):
    store.put("cleared", 1, ttl=1.2)
    store.put("cleared", 2)
    store.append("text", "a", ttl=1.2)
    store.increment("float", ttl=timedelta(seconds=1.2))
    store.add_to_list("list", 1, ttl=1.2)
    store.add_to_dictionary("dictionary", "a", 1, ttl=1.2)
    store.update("updated", lambda _: [1], ttl=1.2)
    store.append("text", "b")
    store.increment("float", 0.5)
    store.pop_from_list("list")
    store.add_to_list("list", 2)
    store.remove_from_dictionary("dictionary", "a")
    store.update("updated", lambda _: {"a": 1})
    wait_until(lambda: store.keys() == ["cleared"])
    assert store.get("list") is None
    assert store.add_to_list("list", 2, unique=True) is True


def test_a_run_key_expires_at_the_earlier_of_ttl_and_lease(open_memory):
    short_lease, long_lease = open_memory(run_ttl=0.2).scope("run", "a"), open_memory(run_ttl=600).scope("run", "b")
    short_lease.put("k", [1], ttl=600)
    short_lease.put("no ttl", 1)
    long_lease.increment("k", ttl=0.5)
    long_lease.increment("k")
    long_lease.put("stays", 1)
    wait_until(lambda: (short_lease.keys(), long_lease.keys()) == ([], ["stays"]))


def test_an_idempotency_key_gives_the_first_result_again(store):
    store.put("queue", ["a", "b"])
    for _ in range(2):
        assert store.increment("n", idempotency_key="x") == 1
        assert store.increment("other", 5, idempotency_key="x") == 5
        assert store.pop_from_list("queue", idempotency_key="x") == "b"
        assert store.add_to_list("queue", "c", idempotency_key="x") is True
        assert store.pop_from_list("nothing", default="none", idempotency_key="x") == "none"
        assert store.update("list", lambda old: [*old, 1], default=[], idempotency_key="x") == [1]
        store.add_to_list("nothing", "late")
    assert (store.get("n"), store.get("queue"), store.get("list")) == (1, ["a", "c"], [1])
    store.clear()
    assert store.keys() == []
    assert store.increment("n", 7, idempotency_key="x") == 7


def test_a_refused_write_leaves_no_receipt(store):
    store.put("k", "text")
    with pytest.raises(WrongKind):
        store.increment("k", idempotency_key="x")
    store.remove("k")
    assert store.increment("k", idempotency_key="x") == 1


def test_collections_stop_growing_at_the_limit(open_memory):
    store = open_memory(max_items=2).scope("project")
    store.put("list", [1, 2])
    store.put("dictionary", {"a": 1, "b": 2})
    for write in (lambda: store.add_to_list("list", 3), lambda: store.add_to_dictionary("dictionary", "c", 3)):
        with pytest.raises(LimitExceeded, match="more than 2 items"):
            write()
    store.add_to_list("list", 4, max_length=2)
    store.add_to_dictionary("dictionary", "a", 4)
    assert (store.get("list"), store.get("dictionary")) == ([2, 4], {"a": 4, "b": 2})


def test_update_tries_again_when_another_writer_came_between(store, url):
    other, seen = Memory(url).scope("group", "ticket-7"), []

    def add(old):
        seen.append(list(old))
        if len(seen) < 3:
            other.add_to_list("k", "other")
        old.append("mine")
        return old

    assert store.update("k", add, default=[]) == ["other", "other", "mine"]
    assert seen == [[], ["other"], ["other", "other"]]


def test_an_amount_past_signed_64_bits_is_refused_even_if_the_sum_would_fit(store):
    store.put("n", -5)
    with pytest.raises(LimitExceeded):
        store.increment("n", 2**63)
    assert store.get("n") == -5
