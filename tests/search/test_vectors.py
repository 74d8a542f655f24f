import numpy as np
import pytest

from flow_memory.search.index import Index, rank
from flow_memory.search.vectors import decoded, encoded


def vector(*values):
    return encoded(np.array(values, np.float32))


def index_of(vectors, contents=None):
    index = Index()
    for item_id, each in vectors.items():
        index.put(item_id, (contents or {}).get(item_id, "fact"))
        index.set_vector(item_id, each)
    return index


def random_vectors(count, seed=0):
    rows = np.random.default_rng(seed).normal(0.5, 1, (count, 16)).astype(np.float32)
    return {f"{seed}-{number}": encoded(row) for number, row in enumerate(rows)}


def test_the_stored_form_is_little_endian_half_floats_of_unit_length():
    assert vector(0, -2, 0) == bytes.fromhex("0000 00bc 0000")


def test_a_vector_goes_with_its_item_or_its_text():
    index = index_of({"a": vector(1, 0), "b": vector(0, 1), "c": vector(3, 4), "d": vector(-1, 0)})
    index.remove("a")
    index.remove("a")
    index.set_vector("a", vector(1, 0))
    index.put("b", "another text")
    assert sorted(index.vectors.ids) == ["c", "d"]
    near, opposite = index.similarities(vector(1, 0), ["c", "d"])
    assert near > 0 > opposite
    assert index.similarities(vector(1, 0), ["b", "c"]) is None
    assert index.similarities(vector(0, 0), ["c", "d"]) is None


def test_an_item_without_a_vector_is_still_found_by_keyword():
    index = index_of({"near": vector(1, 0), "far": vector(0, 1)})
    index.put("new", "tea")
    assert "new" in rank([index, Index()], "tea", vector(1, 0))
    index.remove("near")
    index.remove("far")
    assert list(rank([index], "tea", vector(1, 0))) == ["new"]


def test_keywords_decide_between_equal_vectors():
    index = index_of({"a": vector(1, 1), "b": vector(1, 1)}, {"b": "ticket 4711"})
    assert list(rank([index], "4711", vector(1, 0))) == ["b", "a"]


def test_a_word_that_every_fact_has_does_not_outweigh_meaning():
    index = index_of({"a": vector(0, 1), "b": vector(1, 0)}, {"a": "user", "b": "user with many more words"})
    assert list(rank([index], "user", vector(1, 0))) == ["b", "a"]


def test_what_most_facts_share_counts_for_less():
    query, about_the_user = vector(3, 2, 0), {str(number): vector(1, 0, number / 100) for number in range(50)}
    index = index_of({**about_the_user, "on the topic": vector(0, 1, 0)})
    cosines = dict(zip(index.vectors.ids, index.vectors.matrix @ decoded(query), strict=True))
    assert min(cosines, key=cosines.get) == next(rank([index], "", query)) == "on the topic"


@pytest.mark.parametrize("count", [1, 10, 300])
def test_split_indexes_rank_every_item_as_one_does(count):
    first, second, (query,) = random_vectors(count), random_vectors(5, 1), random_vectors(1, 2).values()
    ranking = list(rank([index_of(first), index_of(second)], "", query))
    assert ranking == list(rank([index_of(first | second)], "", query))
    assert sorted(ranking) == sorted(first | second)


def test_an_edited_index_ranks_as_a_fresh_one():
    vectors, (query,) = random_vectors(100), random_vectors(1, 2).values()
    index = index_of(vectors)
    list(rank([index], "", query))
    for item_id in list(vectors)[::2]:
        index.remove(item_id)
        del vectors[item_id]
    for item_id, each in random_vectors(40, 1).items():
        vectors[item_id] = encoded(decoded(each) + decoded(query))
        index.put(item_id, "fact")
        index.set_vector(item_id, vectors[item_id])
    assert list(rank([index], "", query)) == list(rank([index_of(vectors)], "", query))
