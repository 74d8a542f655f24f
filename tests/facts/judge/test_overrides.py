from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.overrides import LATE, cases
from flow_memory import Document, Draft, InvalidInput, Memory
from flow_memory.facts.judge.overrides import choose_replaced
from flow_memory.search.embeddings import DEFAULT_MODEL, load_embedder
from flow_memory.settings import Settings

SETTINGS = Settings()


def choose(new, *earlier, similarities=None, **options):
    cosines = similarities and [similarities.get(fact, 0) for fact in earlier]
    return choose_replaced(SETTINGS, Draft(new), {fact: Draft(fact) for fact in earlier}, cosines, **options)


def pairs(name):
    """Lines of an earlier fact and a new one."""
    text = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8")
    return [tuple(line.split(" / ")) for line in text.splitlines()]


@pytest.mark.parametrize(("old", "new"), pairs("replaced"))
def test_a_fact_that_is_contradicted_is_chosen_however_dissimilar(old, new):
    assert choose(new, "Plays the oboe", old, similarities={"Plays the oboe": 0.9, old: 0.1}) == (old, [])
    assert choose(new, "Plays the oboe", old, "Brother lives in Oslo") == (old, [])


@pytest.mark.parametrize(("old", "new"), pairs("kept"))
def test_a_fact_that_may_still_hold_stays(old, new):
    assert choose(new, old, similarities={old: 0.5})[0] is None
    assert choose(new, old)[0] is None


def test_the_early_cases_meet_their_targets_by_words_alone():
    results = [(choose(case.new, *case.earlier)[0], case.replaces) for case in cases() if case.part != LATE]
    assert sum(chosen == target for chosen, target in results) / len(results) >= 0.9
    assert sum(chosen not in (None, target) for chosen, target in results) / len(results) <= 0.01


OTHERS = ["Plays the oboe", "Collects old maps", "Reads the news at breakfast", "Keeps bees", "Sings in a choir"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Oh, and I can't get enough of Nina Simone's songs", "Funny, I loved Nina Simone once, but her songs bore me"),
        ("Ines Duarte | mentor | Olaf Berg", "Ines Duarte | mentor | Tariq Aziz"),
        ("Die Besprechung mit Frau Keller ist am Montag", "Die Besprechung mit Frau Keller ist am Freitag"),
        ("最喜欢的颜色是蓝色", "最喜欢的颜色是绿色"),
    ],
)
def test_a_clear_lead_retires_a_fact_that_the_rules_cannot_read(old, new):
    assert choose(new, *OTHERS, old) == (old, [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Works in Berlin", "Lives in Berlin"),
        ("Likes Python", "Likes Rust"),
        ("Lives in Berlin", "Might now move away from Berlin"),
        ("Lives in Berlin", "Does she still live in Berlin?"),
        ("Ada lives in Leeds", "Ada's cousin moved to Leeds"),
        ("Likes Berlin", "Left Berlin"),
        ("Likes cats and dogs", "No longer likes dogs"),
        (
            "The sales report for the north region was sent in 2023",
            "The sales report for the north region was sent in 2024",
        ),
        ("Wants type hints in all public functions", "Does not want type hints in private test helper functions"),
        ("Wohnt in Berlin", "Arbeitet in Berlin"),
        ("Spricht Deutsch", "Spricht Englisch"),
        ("住在北京", "在北京工作"),
    ],
)
def test_a_fact_that_may_still_hold_stays_however_far_it_leads(old, new):
    assert choose(new, *OTHERS, old)[0] is None
    assert choose(new, *OTHERS, old, similarities={old: 0.9})[0] is None


@pytest.mark.parametrize(
    ("embeddings", "others"),
    [
        *(("off", others) for others in (0, 1, 300)),
        (DEFAULT_MODEL, 1),
        *(pytest.param(DEFAULT_MODEL, others, marks=pytest.mark.slow) for others in (0, 300)),
    ],
)
def test_everyday_facts_among_few_or_many(flow_memory, monkeypatch, embeddings, others):
    monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", embeddings)
    try:
        load_embedder(Settings(embeddings=embeddings))
    except InvalidInput as error:
        pytest.skip(str(error))
    for number, (old, new, retires) in enumerate(
        [
            ("Lives in Berlin", "Moved to Lisbon", True),
            ("Works in Berlin", "Moved to Lisbon", False),
            ("Prefers tabs over spaces", "Prefers spaces over tabs", True),
            ("Likes Python", "Likes Rust", False),
        ]
    ):
        facts = Memory().facts(number)
        facts.remember_user_fact(old)
        facts.import_document(Document([Draft(f"Invoice {each} went to accounts") for each in range(others)]))
        superseded = facts.remember_user_fact(new, overrides=True).superseded
        assert (superseded and superseded.content) == (old if retires else None)


def test_a_fact_that_has_already_expired_retires_nothing(flow_memory):
    facts = flow_memory.facts("ada")
    old = facts.remember_user_fact("Lives in Berlin").item
    for choice in ({"overrides": True}, {"replaces": old.item_id}):
        assert facts.remember_user_fact("Moved to Lisbon", expires_at=timedelta(days=-1), **choice).superseded is None
    assert facts.get_memory() == [old]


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


@pytest.mark.slow
@given(sentences, st.lists(sentences, max_size=30))
def test_any_text_gets_an_answer_from_among_the_earlier_facts(new, earlier):
    chosen, likely = choose(new, *earlier)
    assert {chosen, *likely} <= {None, *earlier}
    assert not (chosen and likely)
