"""Forms that are sent late: from another session, after a change that their page never showed, or to a busy store."""

import html
import re
import sqlite3
from contextlib import closing, contextmanager

import pytest

from flow_memory import Memory, NotAllowed
from tests.manager.serving import words


def send(client, shown, having, **typed):
    """Send the page's form that contains this text, with its hidden fields."""
    forms = re.findall(r'<form method="post".*?</form>', shown.text, re.DOTALL)
    form = next(each for each in forms if having in each)
    hidden = re.findall(r'(?:type="hidden"|<button class="button") name="(\w+)" value="([^"]*)"', form)
    fields = {name: html.unescape(value) for name, value in hidden}
    return client.post(html.unescape(re.search(r' action="([^"]*)"', form)[1]), data=fields | typed)


def texts(items):
    return [item.content for item in items]


@pytest.fixture
def rex(memory):
    agent = memory.facts("ada", "rex")
    agent.update_memory(agent.add_memory("Likes tea", category="food").item_id, "Likes chai")
    return agent


@pytest.mark.parametrize(
    ("user_id", "address", "button"),
    [
        ("ada", "/tools?agent=rex", "Save permissions"),
        ("ada", "/categories/food", "Merge"),
        ("ada", "/history", "Restore"),
        (None, "/store/group/g/keys/k/remove", "Remove key"),
    ],
)
def test_a_form_without_typed_text_is_asked_again_in_a_new_session(memory, rex, client_of, user_id, address, button):
    rex.create_category("drink")
    memory.scope("group", "g").put("k", 1)
    client = client_of(memory).signed_in(user_id)
    shown = client.get(address)
    client.cookies.clear()
    assert f"“{button}” was not done" in words(send(client, shown, f'value="{button}"'))
    asked = send(client.signed_in(user_id), shown, f'value="{button}"', into="drink")
    assert asked.url.path == shown.url.path and "nothing was done" in asked.text
    assert (rex.authorized(), texts(rex.get_memory(category="food"))) == (None, ["Likes chai"])
    assert memory.scope("group", "g").get("k") == 1


def test_signing_in_again_leaves_open_forms_working(memory, ada):
    shown = ada.get("/facts")
    assert "Fact added" in send(ada.signed_in("ada"), shown, "Add fact", content="Likes tea").text


def test_a_preview_outlives_a_lost_session(memory, ada):
    preview = ada.post("/import", data={"text": "- Likes tea"})
    ada.cookies.clear()
    assert ada.hidden(preview, "preview") not in send(ada, preview, "Confirm import").text
    kept = send(ada.signed_in("ada"), preview, "Confirm import", **{"keep-0": "on"})
    assert "Imported 1 fact" in send(ada, kept, "Go on with the import", **{"keep-0": "on"}).text


def test_a_store_that_is_down_gives_text_back_only_to_its_author(memory, ada, client_of, tmp_path):
    shown, bob = ada.get("/facts"), client_of(memory).signed_in("bob")
    for client, is_shown in ((ada, True), (bob, False)):
        client.signer._sign_ins._backend = Memory(f"sqlite:///{tmp_path}")._backend  # a folder cannot be opened
        answer = send(client, shown, "Add fact", content="Is private")
        assert (answer.status_code, "Is private" in answer.text) == (503, is_shown)


@pytest.mark.parametrize(("chosen", "kept"), [("food", {"meals": 1}), ("drink", {"drink": 1, "meals": 0})])
def test_an_edit_follows_its_renamed_category(ada, rex, chosen, kept):
    shown = ada.get(f"/facts/{rex.get_memory()[0].item_id}?category=food&back=/facts?category=food")
    rex.rename_category("food", "meals")
    assert "Fact saved" in send(ada, shown, "Save", content="Likes mate", category=chosen).text
    assert (rex.categories(), texts(rex.get_memory())) == (kept, ["Likes mate"])


def test_saving_over_a_conflict_follows_a_renamed_category(ada, rex):
    (item,) = rex.get_memory()
    shown = ada.get(f"/facts/{item.item_id}")
    rex.update_memory(item.item_id, "Likes cocoa")
    rex.rename_category("food", "meals")
    conflict = send(ada, shown, "Save", content="Likes mate", category="food")
    assert conflict.status_code == 409 and re.search('id="category"[^>]* value="meals"', conflict.text)


def test_adding_and_importing_ask_before_they_bring_a_renamed_category_back(ada, rex):
    listed, preview = ada.get("/facts?category=food"), ada.post("/import", data={"text": "## Food\n- Likes rice"})
    rex.rename_category("food", "meals")
    refused = send(ada, listed, "Add fact", content="Likes soup", category="food")
    assert "was renamed or deleted" in refused.text and "Likes soup</textarea>" in refused.text
    assert "New categories: food" in words(send(ada, preview, "Confirm import", **{"keep-0": "on"}))
    assert rex.categories() == {"meals": 1}
    send(ada, refused, "Add fact", content="Likes soup", category="food")
    assert rex.categories() == {"food": 1, "meals": 1}


def test_a_restore_shows_each_text_before_it_replaces_it(ada, rex):
    shown = ada.get("/history")
    for text in ("Likes cocoa", "Likes mate"):
        rex.update_memory(rex.get_memory()[0].item_id, text)
        shown = send(ada, shown, "Restore")
        assert "Restore this fact?" in shown.text and text in shown.text and texts(rex.get_memory()) == [text]
    send(ada, shown, "Restore")
    assert texts(rex.get_memory()) == ["Likes tea"]


def test_a_restore_shows_a_text_that_the_list_cut_short(ada, rex):
    rex.update_memory(rex.get_memory()[0].item_id, "Likes " + "very " * 30 + "sweet chai")
    assert "sweet chai</blockquote>" in send(ada, ada.get("/history"), "Restore").text


@pytest.mark.usefixtures("on_each_store")
@pytest.mark.parametrize("keep", ["on", ""])
def test_erasing_everything_offers_to_keep_the_blocks(memory, ada, rex, keep):
    assert "blocked" not in ada.get("/everything/erase").text
    rex.authorize(["get_memory"])
    memory.facts("ada", "max").add_memory("A note", owner="self")
    asked = ada.get("/everything/erase")
    assert "You have blocked tools of rex. An agent whose blocks are erased has all its tools back" in words(asked)
    done = send(ada, asked, "Erase everything", keep_blocks=keep)
    assert ("blocks on 1 agent are kept" if keep else "every agent has all its tools back") in done.text
    assert (memory.facts("ada").agents(), rex.authorized()) == ((["rex"], ["get_memory"]) if keep else ([], None))
    assert rex.get_memory() == rex.history() == []


@pytest.fixture
def impatient(memory, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.05")
    return Memory(memory.location)


@contextmanager
def held(memory, begin):
    """Another connection has a transaction open on the store's file."""
    with closing(sqlite3.connect(memory.location.removeprefix("sqlite:///"))) as other:
        other.execute(begin)
        other.execute("SELECT count(*) FROM entries").fetchall()
        yield


def test_signing_out_of_a_busy_store_holds_at_once_and_is_recorded_later(memory, rex, impatient, client_of):
    ada, other_server = client_of(impatient).signed_in("ada"), client_of(memory)
    link, cookies = ada.signer.link("ada"), dict(ada.cookies)
    other_server.cookies.update(cookies)
    with held(memory, "BEGIN IMMEDIATE"):
        answer = send(ada, ada.get("/facts"), "Sign out")
        assert "could not be recorded" in answer.text and not ada.cookies
        assert ada.get(link).status_code == 401 and ada.signer.signed_in(cookies[ada.signer.cookie]) is None
    assert other_server.get("/facts").status_code == 200
    assert send(ada, answer, "Finish signing out").status_code == 200
    assert other_server.get("/facts").status_code == 401


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN IMMEDIATE"], ids=["reader", "writer"])
def test_an_erasure_that_could_not_finish_says_so_until_it_has(memory, rex, impatient, client_of, tmp_path, begin):
    rex.authorize([])
    ada = client_of(impatient).signed_in("ada")
    with held(memory, begin):
        answer = send(ada, ada.get("/everything/erase"), "Erase everything", keep_blocks="on")
        assert answer.status_code == 503 and "The erasure is not finished" in answer.text
        assert "Your erasure is not finished" in ada.get("/facts").text
        with pytest.raises(NotAllowed):
            rex.get_memory()
    done = send(ada, answer, "Finish erasing")
    assert "are erased" in done.text and "not finished" not in done.text and rex.authorized() == []
    assert not any(b"Likes" in file.read_bytes() for file in tmp_path.glob("memory.db*"))
