"""A query's own spelling comes first."""

import unicodedata

import numpy as np
import pytest

from flow_memory.search.index import Index, rank
from flow_memory.search.vectors import encoded

CASES = [
    ("bán", "Họ muốn bán xe cũ", "bạn thân"),
    (unicodedata.normalize("NFD", "BÁN"), "Họ muốn bán xe cũ", "bạn"),
    ("ban", "ban nhạc hay nhất", "bạn"),
    ("đi", "Tôi đi làm", "di"),
    ("cafés", "Runs a small café", "cafe"),
    ("всё", "Это всё моё", "все"),
    ("xe bán", "bán nhà và xe cũ", "bạn có xe"),
]


@pytest.mark.parametrize(("query", "exact", "other"), CASES)
def test_the_exact_spelling_outranks_another_which_is_still_found(query, exact, other):
    user, agent = Index(), Index()
    user.put("a", other)
    agent.put("b", exact)
    assert list(rank([user, agent], query, None)) == ["b", "a"]
    near, far = map(encoded, np.eye(2, dtype=np.float32))
    user.set_vector("a", near)
    agent.set_vector("b", far)
    assert list(rank([user, agent], query, near)) == ["b", "a"]


def test_one_exact_word_does_not_outrank_more_words():
    index = Index()
    index.put("a", "Jose Smith")
    index.put("b", "José García")
    assert list(rank([index], "jose garcia", None)) == ["b", "a"]
