import json

import pytest

from flow_memory import Draft
from flow_memory.facts.judge.duplicates import duplicate_groups
from flow_memory.facts.judge.overrides import choose_replaced
from flow_memory.settings import Settings
from tests.facts.scripted_model import ScriptedModel, Status

EARLIER = {"dog": Draft("Has a dog named Rex"), "oboe": Draft("Plays the oboe")}
ALIKE = {
    "a": Draft("Walks to work every day"),
    "b": Draft("Plays the oboe"),
    "c": Draft("Goes to work on foot every day"),
}


def settings(server):
    return Settings(judge_model=server.model)


def number_of_the_dog(prompt):
    return {"replaced": next(int(number) for number, fact in json.loads(prompt)["earlier"].items() if "dog" in fact)}


def all_pairs(prompt):
    return {"same": [int(number) for number in json.loads(prompt)]}


def test_the_model_decides_an_override_that_the_rules_cannot():
    assert choose_replaced(Settings(), Draft("Rex died"), EARLIER, None) == (None, ["dog"])
    with ScriptedModel(number_of_the_dog) as server:
        assert choose_replaced(settings(server), Draft("Rex died"), EARLIER, None) == ("dog", [])


def test_the_model_is_not_asked_about_a_clear_override():
    with ScriptedModel({"replaced": 1}) as server:
        assert choose_replaced(settings(server), Draft("Does not play the oboe"), EARLIER, None) == ("oboe", [])
    assert server.requests == []


def test_a_model_that_finds_no_target_leaves_the_candidates(caplog):
    with ScriptedModel({"replaced": None}) as server:
        assert choose_replaced(settings(server), Draft("Rex died"), EARLIER, None) == (None, ["dog"])
    assert "JUDGE_MODEL" not in caplog.text


@pytest.mark.parametrize("answer", [Status(500), "Rex, I think", {"replaced": 0}, {"replaced": 3}, {"replaced": True}])
def test_a_failing_model_retires_nothing_and_the_warning_quotes_no_fact(answer, caplog):
    with ScriptedModel(answer) as server:
        assert choose_replaced(settings(server), Draft("Rex died"), EARLIER, None) == (None, ["dog"])
    assert "FLOW_MEMORY_JUDGE_MODEL" in caplog.text
    assert "Rex" not in caplog.text


def test_the_model_merges_unclear_pairs_only_when_it_may_be_asked():
    with ScriptedModel(all_pairs) as server:
        assert duplicate_groups(settings(server), ALIKE, ask_model=False) == []
        assert server.requests == []
        assert duplicate_groups(settings(server), ALIKE, ask_model=True) == [["a", "c"]]


@pytest.mark.parametrize(
    "pair",
    [
        ("Prefers tabs over spaces", "Prefers spaces over tabs"),
        ("Likes cilantro", "Does not like cilantro"),
        ("Has 2 children", "Has 3 children"),
        ("Lives in Berlin", "Works in Berlin"),
        ("The manager is Kim", "My manager is Kim"),
        ("Sister lives in Berlin", "Lives in Berlin"),
    ],
)
def test_a_model_that_agrees_to_everything_cannot_merge_facts_known_to_differ(pair):
    with ScriptedModel(all_pairs) as server:
        assert duplicate_groups(settings(server), dict(zip("ab", map(Draft, pair), strict=True)), ask_model=True) == []


@pytest.mark.parametrize("answer", [Status(500), "Yes", {"same": [1, 2]}])
def test_a_failing_model_leaves_only_the_merges_of_the_rules(answer, caplog):
    with ScriptedModel(answer) as server:
        assert duplicate_groups(settings(server), ALIKE | {"d": Draft("I play the oboe")}, ask_model=True) == [
            ["b", "d"]
        ]
    assert "FLOW_MEMORY_JUDGE_MODEL" in caplog.text
    assert "work" not in caplog.text


def test_one_compaction_makes_at_most_five_calls():
    facts = {f"{verb}{n}": Draft(f"{verb} tool{n} daily") for n in range(300) for verb in ("Runs", "Starts")}
    with ScriptedModel(all_pairs) as server:
        assert len(duplicate_groups(settings(server), facts, ask_model=True)) == 100
    assert len(server.requests) == 5
