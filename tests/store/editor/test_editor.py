import pytest

from flow_memory import Conflict, LimitExceeded, Memory, WrongKind
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import execute, follow
from flow_memory.store.editor import history, search, snapshots
from flow_memory.store.editor.scope import ScopeEditor


@pytest.fixture
def store(url, project):
    return Memory(url).scope("project")


def send(store, *sent):
    return follow(store._backend, execute(store._namespace, *sent))


def test_an_item_is_changed_by_position_and_the_index_follows(store):
    store.put("k", ["a", "b", "a", "c"])
    changes = [commands.splice("k", 2, b'"a"', None), commands.splice("k", 1, b'"b"', values.stored_item(b'"d"'))]
    with pytest.raises(WrongKind):
        send(store, *changes, commands.increment("k"))
    assert store.get("k") == ["a", "b", "a", "c"]
    send(store, *changes)
    for stale in (changes[0], commands.splice("k", 9, b'"a"', None), commands.splice("missing", 0, b"1", None)):
        with pytest.raises(Conflict):
            send(store, stale)
    assert [store.add_to_list("k", item, unique=True) for item in "abd"] == [False, True, False]
    assert store.remove("k", if_value=["a", "d", "c", "b"])


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4])
def test_a_scan_ends_cleanly_even_on_a_full_page(store, size):
    store.put("k", {str(number): number for number in range(size)})
    cursor, names = 0, []
    for _ in range(size // 2 + 1):
        ((cursor, _, page),) = send(store, commands.scan("k", cursor, 2))
        names += page
    assert (cursor, list(map(int, names))) == (0, list(range(size)))


def before_the_write(monkeypatch, store, op, rival):
    """Calls `rival` once, between the check and the write."""
    perform, waiting = store._backend.perform, [rival]

    def interleaved(request):
        if waiting and request.commands[-1].op == op:
            waiting.pop()()
        return perform(request)

    monkeypatch.setattr(store._backend, "perform", interleaved)


@pytest.mark.parametrize(
    ("old", "new"), [(1, 2), ([], ["a"]), (["a"], ["b"]), ({}, []), ({"a": 1}, {"b": 1}), ({"a": 1}, {"a": 2})]
)
def test_a_key_is_removed_only_while_it_holds_what_was_shown(store, old, new):
    scope = ScopeEditor(store)
    store.put("k", old)
    shown = snapshots.snapshot(scope, "k")
    store.put("k", new)
    with pytest.raises(Conflict):
        snapshots.remove_key(scope, shown)
    assert store.get("k") == new and snapshots.snapshot(scope, "k").seen != shown.seen
    snapshots.remove_key(scope, snapshots.snapshot(scope, "k"))
    assert store.keys() == []


def test_keys_that_arrive_or_change_during_a_removal_stay(store, monkeypatch):
    scope = ScopeEditor(store)
    for key, value in {"a": 1.5, "b": [1], "c": {"x": {"z": 1, "y": 2}}, "d": [], "e": 1, "~f": {}}.items():
        store.put(key, value)
    shown = snapshots.select(scope, "")
    store.put("e", 2)
    store.put("new", 1)
    before_the_write(monkeypatch, store, "delete", lambda: store.add_to_list("b", 2))
    assert snapshots.remove_keys(scope, shown) == ["a", "c", "d", "~f"] and store.keys() == ["b", "e", "new"]


def test_an_item_is_told_from_its_equals_after_the_list_has_moved(store, monkeypatch):
    scope = ScopeEditor(store)
    store.put("k", ["a", "b", "x", "x", "c"])
    seen = scope.locate("k", 2).seen
    store.pop_from_list("k", end="first")
    before_the_write(monkeypatch, store, "splice", lambda: store.put("k", ["y", "z", "b", "x", "x", "c"]))
    scope.edit("k", 2, seen, "mine")
    assert store.get("k") == ["y", "z", "b", "mine", "x", "c"]


def test_searches_pause_and_go_on_without_a_gap(store, monkeypatch):
    monkeypatch.setattr(search, "_SCAN_LIMIT", 6)
    monkeypatch.setattr(search, "_KEYS_AT_ONCE", 4)
    monkeypatch.setattr("flow_memory.store.editor.scope.ITEMS_AT_ONCE", 4)
    scope, names = ScopeEditor(store), [f"{number:02}-{'Straße' if number % 9 < 4 else 'weg'}" for number in range(30)]
    wanted = [name for name in names if "ß" in name]

    def whole(find, cursor):
        rows = []
        while cursor is not None:
            found = find(cursor)
            assert len(found.rows) <= 3
            rows, cursor = rows + found.rows, found.following
        return rows

    for name in names:
        store.put(name, 1)
    store.put("list", names)
    store.put("dictionary", dict.fromkeys(names, 0))
    assert whole(lambda after: search.find_keys(scope, "STRASSE", after, 3), "") == wanted
    in_list = whole(lambda at: search.find_items(scope, scope.entry("list"), "STRASSE", at, 3), 0)
    assert [names[position] for position, _ in in_list] == wanted
    in_dictionary = whole(lambda at: search.find_items(scope, scope.entry("dictionary"), "STRASSE", at, 3), 0)
    assert [name for name, _ in in_dictionary] == wanted


def test_a_revert_is_refused_once_the_key_has_changed(store):
    scope = ScopeEditor(store)
    for value in ({"a": 1}, [2], 3):
        store.put("k", value, history=5)
    shown, (_, oldest) = snapshots.snapshot(scope, "k"), history.version_page(scope, "k", 2, 50)[0]
    store.put("k", 4)
    with pytest.raises(Conflict):
        scope.overwrite("k", shown.contents, oldest.value)
    scope.overwrite("k", snapshots.snapshot(scope, "k").contents, oldest.value)
    assert [each.value for each in store.history("k")] == [{"a": 1}, 3, [2], {"a": 1}]


def test_an_item_is_found_after_a_long_list_has_moved_far(store, monkeypatch):
    monkeypatch.setattr("flow_memory.store.editor.scope._REACH", 3)
    scope = ScopeEditor(store)
    store.put("k", list(range(20)))
    seen = scope.locate("k", 15).seen
    for popped in (2, 12):
        store.put("k", list(range(popped, 20)))
        assert scope.locate("k", 15, seen)[:2] == (15 - popped, b"15")


def test_keys_that_this_process_could_not_create_are_still_edited(store, url, monkeypatch):
    key = "k" * 40
    store.put(key, {"": 1, "a": 2})
    monkeypatch.setenv("FLOW_MEMORY_MAX_KEY_LENGTH", "20")
    scope = ScopeEditor(Memory(url).scope("project"))
    scope.edit(key, "", scope.locate(key, "").seen, 3)
    scope.add_item(key, "b", 4)
    scope.set_expiry(key, 60)
    assert store.get(key) == {"": 3, "a": 2, "b": 4} and store.info(key).expires_at
    with pytest.raises(LimitExceeded):
        scope.create(key + "2", 1, None)
