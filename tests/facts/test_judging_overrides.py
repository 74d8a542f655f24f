from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.overrides import cases
from flow_memory.facts.judging.overrides import choose_replaced
from flow_memory.settings import Settings

SETTINGS = Settings()


def choose(new, *earlier, similarities=None, **options):
    return choose_replaced(SETTINGS, new, {fact: fact for fact in earlier}, similarities, **options)


def pairs(name):
    """Lines of an earlier fact and a new one."""
    text = Path(__file__).with_name(f"judging_{name}.txt").read_text(encoding="utf-8")
    return [tuple(line.split(" / ")) for line in text.splitlines()]


@pytest.mark.parametrize(("old", "new"), pairs("replaced"))
def test_a_fact_that_is_contradicted_is_chosen_however_dissimilar(old, new):
    assert choose(new, "Plays the oboe", old, similarities={"Plays the oboe": 0.9, old: 0.1}) == (old, [])
    assert choose(new, "Plays the oboe", old, "Brother lives in Oslo") == (old, [])


@pytest.mark.parametrize(("old", "new"), pairs("kept"))
def test_a_fact_that_may_still_hold_stays_however_similar(old, new):
    assert choose(new, old, similarities={old: 0.99})[0] is None
    assert choose(new, old)[0] is None


def test_the_held_out_cases_meet_their_targets():
    results = [(choose(new, *earlier)[0], target) for part, earlier, new, target in cases() if part == "held out"]
    right = sum(chosen == target for chosen, target in results) / len(results)
    wrong = sum(chosen not in (None, target) for chosen, target in results) / len(results)
    assert right >= 0.85
    assert wrong <= 0.03


def test_of_two_equally_good_targets_neither_is_retired():
    chosen, likely = choose("Moved to Lisbon", "Lives in Berlin", "Plays the oboe", "Is based in Rome")
    assert (chosen, set(likely)) == (None, {"Lives in Berlin", "Is based in Rome"})


def test_the_exact_contradiction_beats_the_implied_one():
    assert choose("Does not like tea", "Likes green tea", "Likes tea")[0] == "Likes tea"


def test_there_are_at_most_five_candidates_and_similarity_orders_them():
    earlier = [f"Likes {food}" for food in ["figs", "plums", "rice", "kale", "corn", "leeks", "dates"]]
    chosen, likely = choose("Likes pears", *earlier, similarities={"Likes plums": 0.8, "Likes figs": 0.7})
    assert (chosen, likely[:2], len(likely)) == (None, ["Likes plums", "Likes figs"], 5)


def test_unrelated_facts_are_no_candidates():
    assert choose("Likes pears", "Drives a van") == (None, [])
    assert choose("Likes pears") == (None, [])


def test_candidates_are_found_in_a_script_without_spaces():
    assert choose("现在住在上海", "喜欢喝茶", "住在北京") == (None, ["住在北京"])


def test_an_agent_is_not_its_user():
    new, old = "I prefer short answers", "The user prefers long answers"
    assert choose(new, old)[0] == old
    assert choose(new, old, about_user=False)[0] is None


WORDS = (
    "I user 's the a is was has not no longer now instead of from to moved changed replaced with as for in at and but "
    "likes prefers over uses lives works left quit stopped got job new Berlin Vim editor 2 3 May pm last , : ; 住"
)
sentences = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=7).map(" ".join) | st.text(min_size=1)


@given(sentences, st.lists(sentences, max_size=30))
def test_any_text_gets_an_answer_from_among_the_earlier_facts(new, earlier):
    chosen, likely = choose(new, *earlier)
    assert {chosen, *likely} <= {None, *earlier}
    assert not (chosen and likely)
