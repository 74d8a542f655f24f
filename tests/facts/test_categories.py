import pytest

from flow_memory import Conflict, InvalidInput, NotFound


@pytest.fixture
def facts(memory):
    facts = memory.facts("ada", "reviewer")
    facts.update_memory(facts.add_memory("Likes tabs", category="style").item_id, "Likes spaces")
    facts.add_memory("Reads tests first", category="style", owner="self")
    facts.add_memory("Likes tea", category="food")
    return facts


def test_a_renamed_category_takes_its_facts_and_history_along(facts):
    assert facts.rename_category("style", "code") == 2
    assert facts.categories() == {"code": 2, "food": 1}
    assert [each.category for each in facts.history()] == ["code"]


def test_a_name_that_is_taken_needs_a_merge(facts):
    with pytest.raises(Conflict, match="merge_category"):
        facts.rename_category("style", "food")
    assert (facts.merge_category("style", "food"), facts.categories()) == (2, {"food": 3})


def test_a_missing_or_invalid_name_changes_nothing(facts):
    with pytest.raises(NotFound):
        facts.merge_category("none", "food")
    with pytest.raises(InvalidInput, match="code_style"):
        facts.rename_category("style", "Code Style")
    assert (facts.rename_category("food", "food"), facts.categories()) == (0, {"food": 1, "style": 2})


def test_a_move_reaches_only_what_the_caller_sees(memory, facts):
    facts.add_memory("Is brief", category="manner", owner="self")
    facts.rename_category("manner", "tone")
    memory.facts("ada").rename_category("style", "code")
    assert memory.facts("ada").categories() == {"code": 1, "food": 1}
    assert facts.categories() == {"code": 1, "food": 1, "style": 1, "tone": 1}


def test_a_change_can_depend_on_what_was_seen(memory, facts):
    (own,) = facts.get_memory(owner="self")
    assert (facts.get_item(own.item_id), memory.facts("ada").get_item(own.item_id)) == (own, None)
    with pytest.raises(Conflict):
        facts.delete_memory(own.item_id, if_content="Something else")
    facts.delete_memory(own.item_id, if_content=own.content)
    assert facts.update_identity({"tone": "brief"}, if_values={"tone": None}) == {"tone": "brief"}
    with pytest.raises(Conflict):
        facts.update_identity({"tone": "warm"}, if_values={"tone": None})
    assert (facts.get_item(own.item_id), facts.identity()) == (None, {"tone": "brief"})
