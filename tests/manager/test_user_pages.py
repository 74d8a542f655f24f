import html
import re
from datetime import timedelta

import pytest

from flow_memory import Memory, NotAllowed
from tests.facts.scripted_model import ScriptedModel, Status


@pytest.fixture
def facts(memory):
    return memory.facts("ada")


@pytest.fixture
def rex(memory):
    agent = memory.facts("ada", "rex")
    agent.update_identity({"tone": "brief"})
    return agent


def contents(facts, **filters):
    return [item.content for item in facts.get_memory(**filters)]


@pytest.mark.usefixtures("on_each_store")
def test_facts_are_paged_newest_first_and_searched(ada, facts):
    facts.import_text("\n".join(f"- Owns book {number}." for number in range(60)))
    facts.add_memory("Dislikes cilantro", category="food")
    first, last = ada.get("/facts").text, ada.get("/facts?page=99").text
    assert "Dislikes cilantro" in first and "Page 2 of 2" in last
    assert all((f"book {number}." in first) != (f"book {number}." in last) for number in range(60))
    assert "Owns book" not in ada.get("/facts?q=cilantro").text
    assert "No fact matches" in ada.get("/facts?q=book&category=food").text


def test_a_known_fact_is_not_added_or_edited_into_a_second(ada, facts):
    facts.add_memory("Likes tea", category="food")
    other = facts.add_memory("Likes coffee")
    assert "already known, under food" in ada.post("/facts", data={"content": "likes tea."}).text
    assert "Another fact already says this" in ada.edit(f"/facts/{other.item_id}", content="Likes tea").text
    assert contents(facts) == ["Likes tea", "Likes coffee"]


def test_moving_a_fact_leaves_its_text_and_expiry(ada, facts):
    item = facts.add_memory("One\rTwo\nThree", expires_at="2999-01-01")
    ada.edit(f"/facts/{item.item_id}", content="One\r\nTwo\r\nThree", category="moved")
    (moved,) = facts.get_memory(category="moved")
    assert (moved.content, moved.expires_at) == (item.content, item.expires_at)


def test_the_edit_of_a_deleted_fact_keeps_the_text(ada, facts):
    item = facts.add_memory("Likes tea")
    facts.delete_memory(item.item_id)
    answer = ada.post(f"/facts/{item.item_id}", data={"content": "Likes chai", "seen": item.updated_at.isoformat()})
    assert answer.status_code == 409 and "Likes chai" in answer.text and "Add as a new fact" in answer.text


def test_what_changed_after_the_question_is_not_deleted(ada, facts, rex):
    item = facts.add_memory("Lives in Berlin")
    addresses = [f"/facts/{item.item_id}/delete", "/identity/tone/delete?agent=rex"]
    seen = {address: ada.hidden(ada.get(address), "seen") for address in addresses}
    rex.update_memory(item.item_id, "Lives in Porto")
    rex.update_identity({"tone": "warm"})
    assert [ada.post(address, data={"seen": seen[address]}).status_code for address in addresses] == [409, 409]
    assert (contents(facts), rex.identity()) == (["Lives in Porto"], {"tone": "warm"})
    for address in addresses:
        ada.edit(address)
    assert (contents(facts), facts.history(), rex.identity()) == ([], [], {})


@pytest.mark.usefixtures("on_each_store")
def test_a_renamed_category_takes_its_history_along(ada, facts):
    facts.update_memory(facts.add_memory("Likes tea", category="fod").item_id, "Likes chai")
    facts.add_memory("Likes rice", category="food")
    assert "already have a category" in ada.post("/categories/fod", data={"name": "food"}).text
    ada.post("/categories/fod", data={"name": "food", "merge": "on"})
    assert facts.categories() == {"food": 2}
    assert [(each.content, each.category) for each in facts.history()] == [("Likes tea", "food")]


def test_categories_are_made_and_deleted(ada, facts):
    assert "as in code_style" in ada.post("/categories", data={"name": "Стиль"}).text
    assert "This category is empty" in ada.post("/categories", data={"name": "food"}).text
    facts.add_memory("Likes rice", category="food")
    assert "erases 1 fact" in ada.get("/categories/food/delete").text and facts.categories() == {"food": 1}
    ada.post("/categories/food/delete")
    assert facts.categories() == {}


def test_the_history_deletes_only_what_is_retired(ada, facts):
    old = facts.remember_user_fact("Lives in Berlin").item
    new = facts.remember_user_fact("Lives in Lisbon", replaces=old.item_id).item
    facts.update_memory(new.item_id, "Lives in Porto")
    assert ada.post(f"/history/{new.item_id}/delete").status_code == 404
    ada.post(f"/history/{old.item_id}/delete")
    assert [each.content for each in facts.history()] == ["Lives in Lisbon"]


def test_a_version_that_another_fact_says_is_not_restored(ada, facts):
    item = facts.update_memory(facts.add_memory("Likes tea").item_id, "Likes chai")
    facts.add_memory("Likes tea")
    retired_at = ada.hidden(ada.get("/history"), "retired_at")
    answer = ada.post(f"/history/{item.item_id}/restore", data={"retired_at": retired_at})
    assert answer.status_code == 409 and "Nothing was restored" in answer.text
    assert contents(facts) == ["Likes chai", "Likes tea"]


def test_the_user_manages_an_agent_that_may_do_nothing(ada, facts, rex):
    ada.post("/tools?agent=rex")
    with pytest.raises(NotAllowed):
        rex.get_memory()
    assert "Checks tests" in ada.post("/facts?agent=rex", data={"content": "Checks tests"}).text
    ada.post("/identity?agent=rex", data={"name": "a/b", "value": "c"})
    ada.edit("/identity/a~2Fb?agent=rex", value="d")
    ada.edit("/identity/tone/delete?agent=rex")
    ada.post("/tools?agent=rex", data={"get_memory": "on"})
    assert (contents(rex, owner="self"), contents(facts), rex.identity()) == (["Checks tests"], [], {"a/b": "d"})


def test_an_attribute_that_changed_meanwhile_is_a_conflict(ada, rex):
    seen = ada.hidden(ada.get("/identity/tone?agent=rex"), "seen")
    rex.update_identity({"tone": "warm"})
    answer = ada.post("/identity/tone?agent=rex", data={"value": "curt", "seen": seen})
    assert answer.status_code == 409 and "warm" in answer.text and "curt" in answer.text
    assert ada.post("/identity?agent=rex", data={"name": "tone", "value": "curt"}).status_code == 422
    assert rex.identity() == {"tone": "warm"}


@pytest.mark.parametrize("format", ["json", "yaml", "markdown", "txt"])
def test_an_export_comes_back_by_import(memory, ada, rex, format):
    rex.add_memory("Likes tea\n- and cake", category="food")
    rex.remember_agent_fact("Checks tests")
    export = ada.get(f"/export?format={format}&agent=rex")
    before, upload = rex.export("markdown"), {"file": (export.headers["content-disposition"][22:-1], export.content)}
    memory.forget_user_facts("ada")
    assert "Name the agent" in ada.post("/import", files=upload).text
    preview = ada.post("/import", files=upload, data={"agent": "rex"})
    assert "2 new facts" in preview.text and contents(rex) == []
    ada.post("/import/confirm", data={"preview": ada.hidden(preview, "preview"), "keep-0": "on", "keep-1": "on"})
    assert rex.export("markdown") == before


def test_a_long_import_is_stored_whole_and_for_its_own_user(memory, ada, facts, client_of):
    preview = ada.post("/import", data={"text": "\n".join(f"- Owns book {number}" for number in range(250))})
    form = {"preview": ada.hidden(preview, "preview")} | {f"keep-{at}": "on" for at in range(200)}
    assert client_of(memory).signed_in("bob").post("/import/confirm", data=form).status_code == 400
    assert "Imported 250 facts" in ada.post("/import/confirm", data=form).text
    assert len(contents(facts)) == 250 and memory.users() == ["ada"]


def test_a_bad_import_says_why_and_keeps_the_text(ada):
    answer = ada.post("/import", data={"text": '{"facts": [oops'})
    assert answer.status_code == 422 and "line 1" in answer.text and "[oops</textarea>" in answer.text
    assert "10 MiB" in ada.post("/import", files={"file": ("big.txt", b"x" * (11 << 20))}).text.split('"error"')[1]


@pytest.mark.slow
def test_only_a_configured_model_is_asked_and_only_once(memory, facts, client_of, monkeypatch):
    with ScriptedModel({"facts": [{"content": "Lives in Lisbon", "category": "home"}]}, Status(401)) as model:
        monkeypatch.setenv("FLOW_MEMORY_MODELS", model.model)
        ada = client_of(Memory(memory._settings.url)).signed_in("ada")
        assert "not on offer" in ada.post("/import", data={"text": "We moved.", "model": model.model}).text
        form = {"text": "We moved to Lisbon.", "model": f"scripted at {model.url.split('/')[2]}"}
        assert form["model"] in ada.get("/import").text
        ada.post(
            "/import/confirm", data={"preview": ada.hidden(ada.post("/import", data=form), "preview"), "keep-0": 1}
        )
        assert len(model.requests) == 1 and contents(facts, category="home") == ["Lives in Lisbon"]
        failed = ada.post("/import", data=form).text
        assert "refused the key" in failed and "to Lisbon.</textarea>" in failed


def test_a_preview_warns_of_a_new_agent_and_no_message_speaks_of_settings(ada, rex):
    assert "You have no agent named <bdi>rx" in ada.post("/import", data={"text": rex.export(), "agent": "rx"}).text
    refusal = ada.post("/identity?agent=rex", data={"name": "x" * 600, "value": "y"}).text
    assert "has 600 characters" in refusal and "FLOW_MEMORY" not in refusal


def test_a_time_is_shown_rounded_and_exactly(ada, facts):
    item = facts.add_memory("Is away", expires_at=timedelta(days=2))
    assert f'in 2 days <span class="exact">{item.expires_at:%F %T} UTC' in ada.get("/facts").text


def action(answer, path):
    """Where the page's first form under this path is posted."""
    return html.unescape(re.search(f'<form method="post" action="({path}[^"]*)"', answer.text)[1])


def test_restoring_an_earlier_text_of_a_replaced_fact_asks_about_the_newer_one(ada, facts):
    item = facts.update_memory(facts.add_memory("In Berln").item_id, "In Berlin")
    facts.remember_user_fact("In Lisbon", replaces=item.item_id)
    (version,) = [each for each in facts.history() if each.content == "In Berln"]
    address, row = f"/history/{item.item_id}/restore", {"retired_at": version.retired_at.isoformat()}
    question = ada.post(address, data=row | {"newer": "ask"})
    assert "Restore this fact?" in question.text and contents(facts) == ["In Lisbon"]
    ada.post(address, data=row | {"newer": "retire", "seen": ada.hidden(question, "seen")})
    assert contents(facts) == ["In Berln"]


@pytest.mark.parametrize("refused_first", [False, True])
def test_a_restore_leads_back_to_its_page_of_the_history(ada, facts, refused_first):
    facts.update_memory(facts.add_memory("Likes tea").item_id, "Likes chai")
    shown = ada.get("/history?page=2")
    row = {"retired_at": ada.hidden(shown, "retired_at"), "newer": "ask"}
    if refused_first:
        same = facts.add_memory("Likes tea")
        shown = ada.post(action(shown, "/history"), data=row)
        facts.delete_memory(same.item_id)
    answer = ada.post(action(shown, "/history"), data=row)
    assert answer.url.raw_path == b"/history?page=2" and contents(facts) == ["Likes tea"]


def test_adding_a_fact_keeps_the_search(ada, facts):
    facts.add_memory("Owns a bicycle")
    address = action(ada.get("/facts?q=tea"), "/facts")
    for content, said in [("", "Write the fact first"), ("Likes tea", "Fact added")]:
        answer = ada.post(address, data={"content": content}).text
        assert said in answer and 'name="q" value="tea"' in answer and "bicycle" not in answer


@pytest.mark.parametrize(
    ("theirs", "mine", "kept"),
    [
        ("", "2999-01-01", ""),
        ("2999-02-02", "2999-01-01", "2999-02-02"),
        ("", "2999-03-03", "2999-03-03"),
        ("2999-02-02", "", ""),
    ],
)
def test_saving_over_a_conflict_writes_the_expiry_only_if_it_was_changed(ada, facts, theirs, mine, kept):
    def save(shown, expires):
        hidden = {name: ada.hidden(shown, name) for name in ("seen", "seen_expires")}
        return ada.post(address, data={"content": "Likes chai", "expires": expires, **hidden})

    address = f"/facts/{facts.add_memory('Likes tea', expires_at='2999-01-01').item_id}"
    opened = ada.get(address)
    ada.edit(address, content="Likes tea", expires=theirs)
    conflict = save(opened, mine)
    assert conflict.status_code == 409 and f"Expires: {theirs or 'never'}" in conflict.text
    save(conflict, re.search('type="date"[^>]* value="([^"]*)"', conflict.text)[1])
    (item,) = facts.get_memory()
    assert (item.content, f"{item.expires_at:%F}" if item.expires_at else "") == ("Likes chai", kept)
