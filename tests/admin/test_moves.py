"""A backup never loses, without a warning, what is moved from one key to another while it runs."""

import multiprocessing
from contextlib import suppress
from itertools import count

import orjson
import pytest

from flow_memory import Memory
from flow_memory.admin import snapshot
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from tests.servers import wait_until

FILLERS = {
    "small": {},
    "many keys": {f"m{number}": number for number in range(25)},
    "many items": {"m": list(range(120))},
}


@pytest.fixture
def source(real_url, project, monkeypatch):
    monkeypatch.setattr(snapshot, "_ITEMS_AT_ONCE", 50)
    monkeypatch.setattr(snapshot, "_KEYS_AT_ONCE", 10)
    return Memory(real_url)


@pytest.fixture
def store(source):
    return source.scope("group", "shop")


def fill(store, contents):
    with store.batch() as batch:
        for key, value in contents.items():
            batch.put(key, value)


def backed_up(memory, path, write=lambda: None):
    """The items of each key in a backup, beside which `write` is called after each round trip."""
    backup(memory, path, lambda done, total: done < total and write())
    found = {}
    for line in map(orjson.loads, path.read_bytes().splitlines()[1:-1]):
        assert line["continued"] == (line["key"] in found)
        found.setdefault(line["key"], []).extend(line["items"])
    return found


def move_order(store, number):
    """Each move is to a new key, which sorts before and after all others in turn."""
    with store.batch() as batch:
        batch.remove(f"{'az'[number % 2]}:{number}")
        batch.put(f"{'za'[number % 2]}:{number + 1}", "order")


def fail_job(store):
    with suppress(KeyError), store.take("jobs", max_attempts=1, dead_letter="dead"):
        raise KeyError


def jobs_in(found):
    return sorted([*found.get("jobs", []), *found.get("dead", []), *(j["item"] for j in found.get("~taken:jobs", []))])


@pytest.mark.parametrize("filler", FILLERS.values(), ids=FILLERS)
def test_a_value_that_keeps_moving_is_there_once(source, store, tmp_path, caplog, filler):
    fill(store, {**filler, "a:0": "order"})
    numbers = count()
    found = backed_up(source, tmp_path / "backup", lambda: move_order(store, next(numbers)))
    assert [items for key, items in found.items() if key not in filler] == [["order"]]
    assert found.keys() > filler.keys() and not caplog.text


@pytest.mark.parametrize(("jobs", "filler"), [(3, "small"), (30, "many keys"), (150, "small")])
def test_a_job_on_its_way_to_the_dead_letters_is_there_once(source, store, tmp_path, caplog, jobs, filler):
    fill(store, {**FILLERS[filler], "jobs": list(range(jobs))})
    assert jobs_in(backed_up(source, tmp_path / "backup", lambda: fail_job(store))) == list(range(jobs))
    assert "not of one instant" not in caplog.text


def test_values_of_one_length_that_change_places_are_each_there_once(source, store, tmp_path):
    fill(store, {**FILLERS["many keys"], "a": 1, "z": 2})
    found = backed_up(source, tmp_path / "backup", lambda: fill(store, {"a": store.get("z"), "z": store.get("a")}))
    assert sorted(found["a"] + found["z"]) == [1, 2]


def test_a_scope_that_changes_all_over_is_backed_up_with_a_warning(source, store, tmp_path, caplog):
    keys, numbers = list(FILLERS["many keys"]), count()
    fill(store, dict.fromkeys(keys, -1))
    found = backed_up(source, tmp_path / "backup", lambda: fill(store, dict.fromkeys(keys, next(numbers))))
    assert sorted(found) == sorted(keys)
    assert f"The backup of {source.project}:group:shop is not of one instant" in caplog.text


@pytest.mark.slow
def test_keys_that_expire_meanwhile_are_no_cause_for_a_warning(source, store, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(snapshot, "_ROUNDS", 1)
    fill(store, FILLERS["many keys"])
    store.put("a", 1, ttl=0.3)
    trips = count()
    backed_up(source, tmp_path / "backup", lambda: next(trips) > 3 and wait_until(lambda: not store.exists("a")))
    assert not caplog.text


def test_a_key_that_is_read_again_keeps_its_history(source, store, tmp_path):
    fill(store, FILLERS["many keys"])
    numbers = count()
    store.put("~kept", -1, history=100)
    backed_up(source, tmp_path / "backup", lambda: store.put("~kept", next(numbers), history=100))
    restore(target := Memory(f"sqlite:///{tmp_path}/target.db"), tmp_path / "backup", lambda *_: None)
    restored = target.scope("group", "shop")
    assert [version.value for version in restored.history("~kept")] == list(range(restored.get("~kept"), -2, -1))


def rival(url):
    store = Memory(url).scope("group", "shop")
    for number in count():
        move_order(store, number)
        fail_job(store)
        store.requeue("dead", "jobs")


@pytest.mark.slow
def test_backups_beside_another_process(source, store, real_url, tmp_path, caplog):
    fill(store, {"a:0": "order", "jobs": [1, 2]})
    process = multiprocessing.get_context("fork").Process(target=rival, args=[real_url])
    process.start()
    try:
        wait_until(lambda: not store.exists("a:0"))
        for size, filler in FILLERS.items():
            fill(store, filler)
            wrong = 0
            for _ in range(100 if size == "small" else 15):
                caplog.clear()
                found = backed_up(source, tmp_path / "backup")
                is_whole = (list(found.values()).count(["order"]), jobs_in(found)) == (1, [1, 2])
                wrong += not is_whole and (size == "small" or not caplog.text)
            assert (size, wrong, process.is_alive()) == (size, 0, True)
    finally:
        process.kill()
        process.join()
