import pytest

from flow_memory import Draft
from flow_memory.facts.judge.duplicates import duplicate_groups
from flow_memory.settings import Settings


def groups(*facts, **options):
    return duplicate_groups(Settings(), {fact: Draft(fact) for fact in facts}, ask_model=False, **options)


@pytest.mark.parametrize(
    "same",
    [
        ["Prefers dark mode", "Likes dark mode"],
        ["Lives in Berlin", "The user lives in Berlin.", "I live in Berlin", "User is based in Berlin"],
        ["Dislikes olives", "I don't like olives", "The user does not like olives"],
        ["My name is Kim", "The user’s name is Kim", "Name is Kim"],
        ["I'm vegan", "Is vegan"],
        ["I have a cat", "Has a cat"],
        ["I study law", "Studies law"],
        ["住在北京", "住在北京。"],
    ],
)
def test_one_statement_in_other_words_is_a_group(same):
    assert groups("Plays the oboe", *same) == [same]


@pytest.mark.parametrize(
    "different",
    [
        ["Prefers tabs over spaces", "Prefers spaces over tabs"],
        ["Likes cilantro", "Does not like cilantro"],
        ["Has 2 children", "Has 3 children"],
        ["Lives in Berlin", "Works in Berlin", "Lived in Berlin", "I lived in Berlin", "Ada lives in Berlin"],
        ["Works at Acme", "Administers Acme's GitHub"],
        ["Lives in Berlin", "Moved to Lisbon"],
        ["Knows C", "Knows C++", "Knows C#"],
        ["Likes apples", "Likes Apple"],
        ["Takes vitamin A", "Takes vitamin"],
        ["Is a manager", "Is the manager", "Was the manager"],
        ["I ran a shop", "I run a shop"],
        ["I built boats", "I build boats"],
        ["Offset is -5", "Offset is 5", "Offset is 0.5", "Offset is .5"],
        ["User reports are slow", "Reports are slow"],
        ["User tests run nightly", "Tests run nightly"],
        ["Does not prefer tea", "Does not like tea"],
        ["Ada manages Kim", "Kim manages Ada"],
        ["The manager is Kim", "My manager is Kim"],
        ["The manager is Kim", "The user's manager is Kim"],
        ["The car is red", "Car is red"],
        ["Mag Tee", "Mag keinen Tee"],
        ["...", "!!!", "()", ":)", ":("],
    ],
)
def test_facts_that_differ_in_meaning_stay_apart(different):
    assert groups(*different) == []


def test_an_agent_is_not_its_user():
    assert groups("I like tea", "The user likes tea", about_user=False) == []
