"""Counting attempts, setting an item aside after its last, and bringing it back."""

import pickle
from contextlib import suppress

import pytest

from flow_memory import InvalidInput, Job, WrongKind
from tests.leases import kill

RULES = {"max_attempts": 2, "dead_letter": "dead"}


def fail_job(store, **options):
    with suppress(KeyError), store.take("jobs", **options) as job:
        raise KeyError
    return job


def fail_item(store, item="bad.csv"):
    with suppress(KeyError), store.once("done", item, **RULES) as mine:
        raise KeyError
    return mine


def test_an_item_that_keeps_failing_is_skipped_while_it_is_a_dead_letter(store, caplog):
    assert [fail_item(store) for _ in range(3)] == [True, True, False]
    assert (store.get("dead"), store.get("done"), store.holds()) == (["bad.csv"], None, [])
    assert caplog.text.count("An item of key 'done' failed attempt 2, and is now in the list 'dead'") == 1
    assert "bad.csv" not in caplog.text
    store.remove_from_list("dead", "bad.csv")
    assert [fail_item(store) for _ in range(3)] == [True, True, False]


def test_kills_count_as_attempts(store):
    assert [kill(store.once("done", 1, **RULES)) for _ in range(2)] == [True, True]
    with store.once("done", 1, **RULES) as mine:
        assert (mine, store.get("dead"), store.holds()) == (False, [1], [])


def test_a_success_forgets_the_failures(store):
    fail_item(store)
    with store.once("done", "bad.csv", **RULES):
        pass
    store.pop_from_list("done")
    assert [fail_item(store) for _ in range(3)] == [True, True, False]


def test_once_refuses_what_would_lose_an_item_before_the_work(store):
    with pytest.raises(InvalidInput, match="Pass both"):
        store.once("done", 1, max_attempts=3)
    store.put("dead", "text")
    with pytest.raises(WrongKind, match="'dead'"), store.once("done", 1, **RULES):
        pytest.fail("the work began")


@pytest.mark.parametrize("raises", [False, True])
def test_a_job_that_is_put_back_keeps_its_place_and_its_attempts(store, raises):
    store.put("jobs", ["a", "b"])
    fail_job(store, **RULES)
    for _ in range(3):
        with suppress(KeyError), store.take("jobs", **RULES) as job:
            job.put_back()
            assert (job, store.get("jobs")) == (Job("a", 2), ["b"])
            if raises:
                raise KeyError
    assert (store.get("jobs"), store.get("dead")) == (["a", "b"], None)


def test_a_put_back_that_could_not_work_is_refused(store):
    store.put("jobs", ["a"])
    with store.take("jobs") as job, pytest.raises(InvalidInput, match="another process"):
        pickle.loads(pickle.dumps(job)).put_back()
    with pytest.raises(InvalidInput, match="is finished"):
        job.put_back()


def test_a_job_that_is_out_can_be_stored_as_its_two_fields(store):
    store.put("jobs", ["a"])
    with store.take("jobs") as job:
        store.put("log", [job, vars(job)])
    assert store.get("log") == [{"item": "a", "attempt": 1}] * 2


def test_a_job_that_blocks_its_queue_is_warned_of(store, caplog):
    store.put("jobs", ["a", "b"])
    for failures in range(1, 5):
        fail_job(store)
        assert (f"has failed {failures} times, and holds up" in caplog.text) == (failures >= 3)


@pytest.mark.parametrize(
    "remove",
    [
        lambda store: store.remove_from_list("jobs", "a"),
        lambda store: store.pop_from_list("jobs", end="first"),
        lambda store: store.put("jobs", ["b"]),
    ],
)
@pytest.mark.parametrize(
    "add", [lambda store: store.add_to_list("jobs", "a"), lambda store: store.put("jobs", ["b", "a"])]
)
def test_a_job_that_was_removed_starts_afresh_and_the_others_do_not(store, remove, add):
    store.put("jobs", ["b", "a"])
    with suppress(KeyError), store.take("jobs"), store.take("jobs"):
        raise KeyError
    store.put("jobs", ["a", "b"])
    remove(store)
    add(store)
    with store.take("jobs") as first, store.take("jobs") as second:
        assert (first, second) == (Job("b", 2), Job("a", 1))


def test_a_refused_batch_keeps_the_counts(store):
    store.put("jobs", ["a"])
    store.put("text", "")
    fail_job(store)
    with pytest.raises(WrongKind), store.batch() as batch:
        batch.pop_from_list("jobs")
        batch.add_to_list("jobs", "a")
        batch.increment("text")
    assert fail_job(store) == Job("a", 2)


def test_a_queue_that_expired_meanwhile_comes_back_with_an_expiry(store):
    store.put("jobs", ["a"], ttl=600)
    with suppress(KeyError), store.take("jobs"):
        store.remove("jobs")  # as its expiry would
        raise KeyError
    assert store.get("jobs") == ["a"] and store.info("jobs").expires_at


def test_requeue_moves_all_to_the_end_with_no_attempts(store):
    store.put("jobs", ["a", "next"])
    assert [fail_job(store, **RULES).attempt for _ in range(2)] == [1, 2]
    assert (store.requeue("dead", "jobs"), store.requeue("dead", "jobs"), store.requeue("none", "jobs")) == (1, 0, 0)
    assert (store.get("dead"), store.pop_from_list("jobs", end="first"), fail_job(store)) == ([], "next", Job("a", 1))


def test_requeue_moves_a_long_list_in_order(store):
    store.put("dead", [number // 2 for number in range(1100)])
    assert (store.requeue("dead", "jobs"), store.get("jobs")) == (1100, [number // 2 for number in range(1100)])


def test_requeue_does_not_mark_the_items_of_a_once_as_done(store):
    assert fail_item(store) and fail_item(store)
    assert (store.requeue("dead", "done"), store.get("done"), fail_item(store)) == (1, None, True)
    store.put("jobs", ["a"])
    assert fail_item(store) and fail_job(store, **RULES) and fail_job(store, **RULES)
    for key in ("done", "jobs"):
        with pytest.raises(InvalidInput, match="several keys"):
            store.requeue("dead", key)
    assert store.get("dead") == ["bad.csv", "a"]


def test_requeue_refuses_other_kinds_and_loses_nothing(store):
    store.put("dead", [1])
    store.put("text", "")
    for error, keys in ((WrongKind, ("dead", "text")), (WrongKind, ("text", "dead")), (InvalidInput, ("dead", "dead"))):
        with pytest.raises(error):
            store.requeue(*keys)
    assert store.get("dead") == [1]


def test_requeue_does_not_mark_an_item_as_done_that_was_set_aside_by_hand(store):
    store.add_to_list("dead", "bad.csv")
    assert not fail_item(store)
    assert (store.requeue("dead", "done"), store.get("done"), fail_item(store)) == (1, None, True)
