import pytest

from flow_memory import Conflict, Memory, WrongKind
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import follow, run


@pytest.fixture
def store(url, project):
    return Memory(url).scope("project")


def send(store, *sent):
    return follow(store._backend, run(store._namespace, *sent))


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
