import pytest
from hypothesis import given
from hypothesis import strategies as st

from flow_memory.store.editor.list_items import Stretch


def found(before, index, after):
    """Where the item at `index` is said to be afterwards. Each letter is an item."""
    old, new = (Stretch({at: each.encode() for at, each in enumerate(text)}, len(text)) for text in (before, after))
    return new.find(index, old.mark(index))


@pytest.mark.parametrize(
    ("before", "index", "after", "now"),
    [
        ("sas", 0, "as", None),
        ("sas", 0, "s", None),
        ("sas", 2, "as", 1),
        ("sas", 2, "sa", None),
        ("sas", 0, "sasb", 0),
        ("ss", 0, "s", None),
        ("sasa", 0, "sa", None),
        ("s" * 99, 0, "s" * 98, None),
        ("sa", 0, "as", None),
        ("xsa", 1, "as", None),
        ("sa", 0, "bsa", 1),
        ("sa", 0, "s", 0),
        ("asb", 1, "asc", 1),
    ],
)
def test_an_equal_item_is_not_taken_for_one_that_has_gone(before, index, after, now):
    assert found(before, index, after) == now


@given(st.text("abc", min_size=1, max_size=12), st.data())
def test_after_pops_an_item_is_at_its_new_index_or_is_not_found(items, data):
    index, pops = (data.draw(st.integers(0, len(items) - 1)) for _ in range(2))
    assert found(items, index, items) == index
    # The last item has no follower, so once it is the only one, nothing shows which of its equals it is.
    is_in_doubt = index == pops == len(items) - 1 and items.count(items[index]) > 1
    assert found(items, index, items[pops:]) == (None if pops > index or is_in_doubt else index - pops)
