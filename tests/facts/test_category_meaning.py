"""A category can hold a fact's meaning, so a model reads it with the fact, and nothing drops it in silence."""

import json

import pytest

from flow_memory import InvalidInput, Memory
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


@pytest.mark.parametrize(("name", "owner"), [("remember_user_fact", "user"), ("remember_agent_fact", "self")])
def test_an_inherited_category_is_reported_and_the_call_in_the_note_changes_it(facts, name, owner):
    old = facts.add_memory("Insulin", category="stopped_taking", owner=owner)
    (remember,) = facts.tools([name])
    first = remember("Takes insulin again", replaces=old.item_id)
    assert first["item"]["category"] == "stopped_taking"
    assert "inherited the category 'stopped_taking'" in first["note"]
    assert f"{name}(fact='Takes insulin again', category=" in first["note"]
    second = remember(fact="Takes insulin again", category="Takes Now")
    assert second["item"]["item_id"] == first["item"]["item_id"] and not {"note", "next_step"} & second.keys()
    assert "- [takes_now] Takes insulin again" in facts.prompt_block().splitlines()


@pytest.mark.parametrize(
    ("old", "given", "new", "is_noted"),
    [
        ("former", None, "former", True),
        ("former", "home", "home", False),
        ("former", "general", "general", False),
        ("general", None, "general", False),
    ],
)
def test_an_override_inherits_a_category_only_if_none_is_given(facts, old, given, new, is_noted):
    facts.add_memory("Lives in Berlin", category=old)
    done = facts.remember_user_fact("Moved to Lisbon", overrides=True, category=given)
    assert (done.superseded.category, done.item.category, bool(done.note)) == (old, new, is_noted)


def test_a_known_fact_is_moved_only_by_a_valid_category_in_a_call_that_has_not_expired(facts):
    before = stored(facts)
    assert facts.remember_user_fact("Metformin").note is None
    facts.remember_user_fact("Metformin", category="takes", expires_at="2001-01-01")
    with pytest.raises(InvalidInput, match="category"):
        facts.remember_user_fact("Metformin", category="")
    assert stored(facts) == before
    cat = facts.get_memory(category="general")[0]
    assert facts.remember_user_fact("metformin.", category="takes", replaces=cat.item_id).superseded == cat
    assert stored(facts) == [("takes", "Metformin")]
    assert {item.category for item in facts.history()} == {"general", "stopped_taking"}


def test_an_agent_that_may_not_read_is_told_of_an_inherited_category_but_not_its_name(facts):
    (old,) = facts.get_memory(category="stopped_taking")
    facts.authorize(["remember_user_fact"])
    done = facts.remember_user_fact("Takes it again", replaces=old.item_id)
    assert "inherited its category" in done.note and "stopped_taking" not in repr(done)


def test_the_tool_that_edits_a_fact_can_move_it(facts):
    (old,) = facts.get_memory(category="stopped_taking")
    (update_memory,) = facts.tools(["update_memory"])
    assert update_memory(old.item_id, "Takes metformin again", category="general")["category"] == "general"


@pytest.mark.slow
def test_a_learnt_fact_keeps_the_models_category_when_it_overrides(facts):
    facts.add_memory("Does not eat meat", category="avoids")
    with ScriptedModel({"facts": [{"content": "Eats meat", "category": "food"}]}) as server:
        learned = facts.learn([{"role": "user", "content": "I eat meat"}], server.model)
    assert [item.category for item in learned.superseded + learned.added] == ["avoids", "food"]
