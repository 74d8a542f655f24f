import pytest
from hypothesis import given
from hypothesis import strategies as st

from flow_memory.facts.judging.overrides import choose_replaced
from flow_memory.settings import Settings

SETTINGS = Settings()


def choose(new, *earlier, similarities=None, **options):
    return choose_replaced(SETTINGS, new, {fact: fact for fact in earlier}, similarities, **options)


def pairs(text):
    return [tuple(line.strip().split(" / ")) for line in text.strip().splitlines()]


REPLACED = pairs("""
    Prefers tabs over spaces / Prefers spaces over tabs
    Likes cilantro / Does not like cilantro
    Has 2 children / Has 3 children
    Lives in Berlin / Moved to Lisbon
    The user lives in Berlin. / I've moved to Lisbon
    lives in berlin / moved to lisbon
    Lives in Berlin / Lives in New York
    Moved to Lisbon / Moved to Porto
    Moved to Lisbon / Lives in Oslo
    Lives in Berlin / Moved to Lisbon last month
    Lives in Berlin / Moved to Lisbon in March
    Lives in Berlin / Moved from Berlin to Lisbon
    Lives in Berlin / No longer lives in Berlin
    Lives in Berlin / Used to live in Berlin
    Lives in Berlin / User now lives in Lisbon, Portugal
    Works at Acme / Works at Globex
    Works at Acme / Left Acme and joined Globex
    Works at Acme / Employer is Globex
    Works at Acme as a tester / Works at Globex as a designer
    Is a tester at Acme / Works at Globex
    Name is Kim / Name is Kimberly
    Has a cat / Has 2 cats
    Has no children / Has 1 child
    Has two kids / Has 3 children
    Is vegetarian / No longer vegetarian
    Is allergic to nuts / Isn't allergic to nuts
    Prefers Python / Prefers Rust
    Prefers dark mode / Switched to light mode
    Uses tabs for indentation / Uses spaces for indentation
    Editor is Vim / Changed editor to Zed
    The build takes 5 minutes / The build takes 9 minutes
    Timezone: UTC+1 / Timezone: UTC-5
    Mag Oliven / Mag keine Oliven
    Любит кофе / Не любит кофе
""")

KEPT = pairs("""
    Lives in Berlin / Works in Berlin
    Works in Berlin / Lives in Berlin
    Works at Acme / Administers Acme's GitHub
    Administers Acme's GitHub / Works at Acme
    Prefers dark mode / Likes dark mode
    Works in Berlin / Moved to Lisbon
    Lives in Berlin / Ada's sister lives in Lisbon
    Ada's sister lives in Berlin / Moved to Lisbon
    Lives in Berlin / Lived in Lisbon
    Lived in Berlin / Lives in Lisbon
    Lives in Berlin / Was based in Lisbon
    Lives in Berlin / Wants to move to Lisbon
    Lives in Berlin / Is moving to Lisbon next year
    Lives in Berlin / Has not moved to Lisbon
    Lives in Berlin / Does not live in Lisbon
    Lives in Berlin / Lives in Lisbon?
    Lives in Berlin / Lives in Germany
    Lives in Berlin / Lives in a small flat
    Lives in Berlin / Lives in Nice in the summer
    Lives in Berlin / Moved to Paris in 2009
    Lives in Berlin / Moved to Paris as a child
    Lives in Berlin / Moved to Paris ten years ago
    Lives in Berlin / Moved to Linux
    Lives in Berlin / Moved to the Payments team
    Lives in Berlin / Moved the meeting to Friday
    Lives in Berlin and works at Acme / Moved to Lisbon
    Works at Acme / Works at night
    Works at Acme / Also works at Globex
    Works at Acme / Joined a choir
    Works at Acme / Joined the Berlin Chess Club
    Works at Acme / Joined Twitter
    Works at Acme / Works at Acme Corp
    Studies at MIT / Attends PyCon
    Likes cats and dogs / Does not like dogs
    Likes coffee cake / Does not like coffee
    Likes ice cream / Does not like cream
    Drinks coffee / Does not drink coffee after 6pm
    Likes Python / Likes Rust
    Likes Python / Loves Rust now
    Prefers Python / Likes Rust
    Knows C / Does not know C++
    Uses Python / Uses Rust
    Uses Docker / Now uses Terraform
    Uses Postgres for billing / Uses MySQL for analytics
    Uses Python for work / Uses Slack for work
    Prefers short answers / Prefers formal answers
    Has 2 children / Has 3 cats
    Has a 3-year-old son / Has a 5-year-old son
    Has a meeting at 3pm / Has a meeting at 5pm
    Plays tennis on Mondays / Plays tennis on Fridays
    Works on ticket 12 / Works on ticket 13
    Order 12 is open / Order 13 is closed
    Revenue was 4M in 2023 / Revenue was 4M in 2024
    The library supports Python 3.11 / The library supports Python 3.12
    Is tall / Is German
    Is a teacher / Is a father
    Sister is Mia / Sister is Zoe
    Friend's name is Mia / Friend's name is Zoe
    Manager is Kim / Manager is on holiday
    Wife is Carla / Wife is a doctor
    Wife is Carla / Wife is Italian
    The database is PostgreSQL / The database is slow
    The car is red / The car is electric
    Favourite colour is red / Favourite food is rice
    Goes to the gym / Goes to church
    Drives a Golf / Drives the kids to school
    Allergy: nuts / Allergy: milk
    Note: call Kim / Note: buy milk
    Is called Kim / Called Mum
    Zimmer 12 ist frei / Zimmer 14 ist frei
    Spricht Deutsch / Spricht Englisch
    Trabalha no Porto / Trabalha Porto
    住在北京 / 在北京工作
""")


@pytest.mark.parametrize(("old", "new"), REPLACED)
def test_a_fact_that_is_contradicted_is_chosen(old, new):
    assert choose(new, "Plays the oboe", old, "Brother lives in Oslo") == (old, [])


@pytest.mark.parametrize(("old", "new"), KEPT)
def test_a_fact_that_may_still_hold_stays_however_similar(old, new):
    assert choose(new, old, similarities={old: 0.99})[0] is None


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
