"""A category can hold a fact's meaning, so a model reads it with the fact, and nothing drops it in silence."""

import json

import pytest

from flow_memory import Memory
from tests.facts.scripted_model import ScriptedModel


@pytest.fixture
def facts(flow_memory):
    facts = flow_memory.facts("ada", "nurse")
    facts.import_text("- Has a cat\n\n## Stopped taking\n- Metformin")
    return facts


def stored(facts):
    return sorted((item.category, item.content) for item in facts.get_memory())


def test_the_prompt_has_every_category_but_general(facts):
    facts.add_memory("Long answers", category="what_failed", owner="self")
    lines = {line for line in facts.prompt_block().splitlines() if line.startswith("- ")}
    assert lines == {"- Has a cat", "- [stopped_taking] Metformin", "- [what_failed] Long answers"}


def test_a_fact_is_left_out_of_the_prompt_rather_than_shown_without_its_category(facts):
    assert facts.prompt_block("Metformin", max_tokens=16) == "What you know about the user:\n- Has a cat"


def test_every_tool_answers_with_the_category(facts):
    tools = {tool.__name__: tool for tool in facts.tools()}
    (found,) = tools["get_memory"](query="metformin", limit=1)
    known = tools["add_memory"]("Metformin", category="takes")
    candidate = tools["remember_user_fact"]("Asked about metformin", overrides=True)["candidates"][0]
    edited = tools["update_memory"](found["item_id"], "Metformin 500")
    retired = tools["remember_user_fact"]("Metformin 850", replaces=found["item_id"])["superseded"]
    assert [each["category"] for each in (found, known, candidate, edited, retired)] == ["stopped_taking"] * 5


def test_a_search_finds_a_fact_by_its_present_category(facts):
    def found(query):
        return [item.content for item in facts.get_memory(query=query)]

    assert found("what has she stopped?") == ["Metformin"]
    facts.rename_category("stopped_taking", "paused")
    assert (found("stopped"), found("paused")) == ([], ["Metformin"])


@pytest.mark.slow
def test_the_judge_reads_the_category_of_an_override_and_of_duplicates(facts, monkeypatch):
    with ScriptedModel({"replaced": None, "same": []}) as server:
        monkeypatch.setenv("FLOW_MEMORY_JUDGE_MODEL", server.model)
        facts = Memory().facts("ada")
        facts.remember_user_fact("Needs metformin", overrides=True)
        facts.compact()
    override, duplicates = map(json.loads, server.prompts)
    assert override == {"new": "Needs metformin", "earlier": {"1": "[stopped_taking] Metformin", "2": "Has a cat"}}
    assert duplicates == {"1": ["[stopped_taking] Metformin", "Needs metformin"]}


@pytest.mark.slow
def test_learn_says_in_which_category_a_fact_is_known(facts):
    with ScriptedModel({"facts": [{"content": "Metformin", "category": "takes"}]}) as server:
        learned = facts.learn([{"role": "user", "content": "I take Metformin"}], server.model)
    assert learned.passed_over == ["'[stopped_taking] Metformin' is known already."]


@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        ("true", "outdated", [("outdated", "I take insulin"), ("true", "Takes insulin")]),
        ("general", "outdated", [("outdated", "Takes insulin")]),
        ("true", "general", [("true", "Takes insulin")]),
        ("true", "true", [("true", "Takes insulin")]),
    ],
)
def test_compaction_drops_no_category(flow_memory, first, second, left):
    facts = flow_memory.facts("ada")
    facts.add_memory("Takes insulin", category=first)
    facts.add_memory("I take insulin", category=second)
    facts.compact()
    assert stored(facts) == left


def test_an_import_says_when_a_known_fact_is_under_another_heading(facts):
    before = stored(facts)
    assert facts.import_text("- Metformin").passed_over == facts.import_text(facts.export()).passed_over == []
    assert facts.import_text("## Takes\n- Metformin").passed_over == [
        'The category takes of "Metformin" was passed over: that fact is known, and stays in stopped_taking. '
        "If its meaning has changed, edit it."
    ]
    assert stored(facts) == before
