"""The contract of facts, on every backend, sync and async."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from flow_memory import Conflict, InvalidInput, Memory, NotFound
from flow_memory.facts import records
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import Draft


@pytest.fixture
def facts(memory):
    return memory.facts("ada", "reviewer")


def contents(items):
    return [item.content for item in items]


def test_a_fact_is_added_found_edited_and_deleted(facts):
    item = facts.add_memory(" Prefers tabs ", category="code_style")
    own = facts.add_memory("Tabs annoy the linter", owner="Self")
    assert re.fullmatch(r"\d{8}_[0-9a-f]{4}", item.item_id) and item.updated_at.tzinfo is UTC
    assert (item.content, item.category, item.owner, own.owner) == ("Prefers tabs", "code_style", "user", "self")
    assert facts.get_memory() == [item, own]
    assert facts.get_memory(category="code_style") == facts.get_memory(owner="user", query="tabs") == [item]
    assert facts.get_memory(limit=1) == facts.get_memory(query="linter") == [own]

    edited = facts.update_memory(item.item_id, "Prefers spaces", category="habits", if_updated_at=item.updated_at)
    assert facts.get_memory(query="spaces") == [edited] and edited.created_at == item.created_at
    with pytest.raises(Conflict, match="changed meanwhile"):
        facts.update_memory(item.item_id, "Prefers neither", if_updated_at=item.updated_at)
    facts.delete_memory(item.item_id)
    assert (facts.get_memory(), facts.history()) == ([own], [])
    with pytest.raises(NotFound):
        facts.restore(item.item_id)


def test_the_same_fact_twice_is_one_item(facts):
    item = facts.add_memory("Lives in Köln")
    assert facts.remember_user_fact("lives  in KÖLN.").item == facts.add_memory("Lives in Köln .") == item
    other = facts.add_memory("Lives in Köln?")
    with pytest.raises(Conflict, match=item.item_id):
        facts.update_memory(other.item_id, "LIVES IN KÖLN")
    assert facts.update_memory(item.item_id, "LIVES IN KÖLN").content == "LIVES IN KÖLN"


def test_an_id_is_never_made_twice(facts, monkeypatch):
    monkeypatch.setattr(
        records.secrets, "token_hex", lambda size, real=records.secrets.token_hex: "a" * 8 if size == 4 else real(size)
    )
    first = facts.add_memory("One")
    facts.delete_memory(first.item_id)
    assert len({first.item_id, facts.add_memory("Two").item_id, facts.add_memory("Three", owner="self").item_id}) == 3


def test_a_category_can_be_empty_and_goes_with_its_items_and_their_history(facts):
    facts.create_category("empty")
    gone = facts.add_memory("Drinks tea", category="food")
    facts.add_memory("Ask about lunch", category="food", owner="self")
    facts.remember_user_fact("Drinks coffee", replaces=gone.item_id)
    stays = facts.add_memory("Has a cat")
    assert facts.categories() == {"empty": 0, "food": 2, "general": 1}
    assert (facts.delete_category("food"), facts.delete_category("empty")) == (2, 0)
    assert (facts.categories(), facts.get_memory(), facts.history()) == ({"general": 1}, [stays], [])
    with pytest.raises(NotFound):
        facts.delete_category("food")


def test_an_override_retires_one_fact_which_can_be_restored(facts):
    berlin = facts.add_memory("Lives in Berlin", category="home")
    facts.add_memory("Works in Berlin")
    assert facts.remember_user_fact("Moved to Lisbon").superseded is None
    result = facts.remember_user_fact("Moved to Lisbon", overrides=True)
    assert result.superseded == berlin and contents(facts.get_memory()) == ["Works in Berlin", "Moved to Lisbon"]
    assert [(old.item_id, old.reason, old.replaced_by) for old in facts.history()] == [
        (berlin.item_id, "superseded", result.item.item_id)
    ]
    assert facts.remember_user_fact("Moved to Lisbon", replaces=berlin.item_id).item == result.item
    assert facts.restore(berlin.item_id).content == "Lives in Berlin"
    assert facts.remember_user_fact("Moved to Lisbon", overrides=True).superseded is None
    assert (len(facts.get_memory()), facts.history()) == (3, [])


def test_replaces_must_name_a_fact_of_the_same_owner(facts):
    item = facts.add_memory("Has a cat")
    with pytest.raises(NotFound):
        facts.remember_agent_fact("Has a dog", replaces=item.item_id)
    assert facts.remember_user_fact("has a cat", replaces=item.item_id).superseded is None
    assert facts.get_memory() == [item]


def test_any_earlier_text_can_be_restored(facts):
    item = facts.add_memory("One")
    for content in ("Two", "Three"):
        facts.update_memory(item.item_id, content)
    assert facts.restore(item.item_id, retired_at=facts.history()[-1].retired_at).content == "One"
    assert contents(facts.history()) == ["Three", "Two"]


def test_an_expired_fact_is_hidden_until_it_is_said_again(facts):
    facts.add_memory("Is on holiday", expires_at="2020-01-01")
    assert facts.get_memory() == facts.get_memory(query="holiday") == []
    later = facts.add_memory("Is on holiday", expires_at=timedelta(days=1))
    assert facts.get_memory() == [later] and later.expires_at > datetime.now(UTC)


def test_identity_merges_and_leads_the_prompt_block(facts):
    facts.update_identity({"name": "Rex", "tone": "warm"})
    assert facts.update_identity({"tone": "", "role": "reviewer"}) == {"name": "Rex", "role": "reviewer"}
    facts.add_memory("Prefers\n\ntabs")
    for number in range(20):
        facts.add_memory(f"Note number {number}", owner="self")
    block = facts.prompt_block("tabs", max_tokens=45)
    assert block == (
        "Your identity:\n- name: Rex\n- role: reviewer\n\n"
        "What you know about the user:\n- Prefers tabs\n\nYour own notes:\n- Note number 19"
    )
    assert len(block) <= 135 and facts.prompt_block(max_tokens=0) == ""


def test_nothing_reaches_another_users_items_or_another_agents_own(memory, facts, url, project):
    shared = facts.add_memory("Secret shared", category="shared-secret")
    own = facts.add_memory("Secret draft", category="own-secret", owner="self")
    facts.update_memory(own.item_id, "Secret own")
    facts.update_identity({"secret": "Secret name"})
    strangers = [
        memory.facts(*ids) for ids in [("bob", "reviewer"), (None, "reviewer"), (None, "ada"), ("ada:x", None)]
    ]
    strangers.append(Memory(url, project + "-other").facts("ada", "reviewer"))
    colleagues = [memory.facts("ada", "writer"), memory.facts("ada")]
    for caller, hidden in [(each, [shared, own]) for each in strangers] + [(each, [own]) for each in colleagues]:
        seen = [caller.get_memory(), caller.get_memory(query="secret"), caller.history(), caller.categories()]
        seen = repr([*seen, caller.export("json"), caller.prompt_block("secret"), caller.identity(), caller.compact()])
        assert ("Secret shared" in seen) == (shared not in hidden)
        assert "secret" not in seen.lower().replace("secret shared", "").replace("shared-secret", "")
        for item in hidden:
            for call, *more in [(caller.update_memory, "Mine"), (caller.delete_memory,), (caller.restore,)]:
                with pytest.raises(NotFound):
                    call(item.item_id, *more)
    assert contents(facts.get_memory()) == ["Secret shared", "Secret own"]


def test_forgetting_a_user_leaves_the_others(memory, facts):
    facts.update_memory(facts.add_memory("One", owner="self").item_id, "Two")
    facts.update_identity({"name": "Rex"})
    memory.facts("bob").add_memory("Three")
    assert (memory.users(), memory.facts("ada").agents(), len(facts.get_memory())) == (["ada", "bob"], ["reviewer"], 1)
    memory.forget_user_facts("ada")
    assert (memory.users(), facts.get_memory(), facts.history(), facts.identity()) == (["bob"], [], [], {})


@pytest.mark.parametrize(
    ("ids", "call", "message"),
    [
        (("u", "a"), lambda facts: facts.add_memory("x", category="Code Style"), "Use 'code_style'"),
        (("u", "a"), lambda facts: facts.create_category("x"), "2 to 50"),
        (("u", "a"), lambda facts: facts.create_category("ab\n"), "Use 'ab'"),
        (("u", "a"), lambda facts: facts.add_memory("  "), "not empty"),
        (("u", "a"), lambda facts: facts.add_memory("x", owner="bob"), "'user', 'self'"),
        (("u", "a"), lambda facts: facts.add_memory("x", expires_at="soon"), "not a time"),
        (("u", "a"), lambda facts: facts.get_memory(limit=-1), "0 or more"),
        (("u", "a"), lambda facts: facts.update_identity({"a": "b", "age": 3}), "dict of texts"),
        (("u", "a"), lambda facts: facts.authorize("get_memory"), "a list of tool names"),
        (("u", "a"), lambda facts: facts.authorize(["rm"]), "Pass one of"),
        (("u", None), lambda facts: facts.remember_agent_fact("x"), "Pass agent_id="),
        (("u", None), lambda facts: facts.update_identity({"a": "b"}), "Pass agent_id="),
        ((None, "a"), lambda facts: facts.add_memory("x"), "Pass user_id="),
        (("", "a"), None, "user_id is empty"),
        ((None, None), None, "Pass user_id=, agent_id= or both"),
    ],
)
def test_bad_input_is_told_what_to_pass(flow_memory, ids, call, message):
    with pytest.raises(InvalidInput, match=message):
        call(flow_memory.facts(*ids))
    assert flow_memory.facts("u", "a").categories() == {} == flow_memory.facts("u", "a").identity()


def test_a_long_fact_is_stored_with_a_warning(flow_memory, caplog):
    facts = flow_memory.facts("ada")
    facts.add_memory("word " * 300)
    assert not caplog.records
    facts.add_memory("word " * 301)
    assert "301 words" in caplog.text and len(facts.get_memory()) == 2
    facts.import_text("- " + "other " * 302, format="markdown")
    assert "302 words" in caplog.text and len(facts.get_memory()) == 3


def test_an_agents_override_about_itself_leaves_its_note_on_the_user(flow_memory):
    facts = flow_memory.facts("ada", "reviewer")
    facts.remember_agent_fact("User's name is Ada")
    assert facts.remember_agent_fact("My name is Rex", overrides=True).superseded is None


def test_an_import_brings_back_a_fact_that_had_expired(facts):
    item = facts.add_memory("Is on holiday", expires_at="2020-01-01")
    stale = Document([Draft("Is on holiday", expires_at=datetime(2021, 1, 1, tzinfo=UTC))], [], {})
    assert facts.import_document(stale).added == []
    assert [len(facts.import_text("- Is on holiday", format="markdown").added) for _ in range(2)] == [1, 0]
    assert [(each.item_id, each.expires_at) for each in facts.get_memory()] == [(item.item_id, None)]


def test_an_override_that_is_said_again_offers_what_has_come_to_contradict_it(flow_memory):
    facts = flow_memory.facts("ada")
    for city in ("Berlin", "Lisbon", "Lisbon"):
        assert facts.remember_user_fact(f"Lives in {city}", overrides=True).candidates == []
    paris = facts.add_memory("Lives in Paris")
    result = facts.remember_user_fact("Lives in Lisbon", overrides=True)
    assert (result.superseded, result.candidates) == (None, [paris])
    assert facts.remember_user_fact("Lives in Lisbon", replaces=paris.item_id).superseded == paris
