"""In Chromium: a page acts only for the person, and on the data, that it was made for."""

import json

import pytest
from playwright.sync_api import expect

from flow_memory import Memory
from flow_memory.search.embeddings import DEFAULT_MODEL
from tests.facts.scripted_model import ScriptedModel
from tests.manager.serving import press, served
from tests.servers import wait_until
from tests.threads.test_thread import said
from tests.threads.test_window import anthropic

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("on_each_store"),
    pytest.mark.parametrize("on_each_store", ["sqlite", "redis"], indirect=True),
]


def contents(items):
    return [item.content for item in items]


def tab(page, address):
    other = page.context.new_page()
    other.goto(address)
    return other


def test_a_tab_that_was_left_open_does_nothing_for_the_next_person(memory, visit):
    for user in ("ada", "bob"):
        memory.facts(user).add_memory(f"Of {user}", category="food")
    adding = visit("ada")
    deleting, asked, exporting = (
        tab(adding, each) for each in ("/facts?category=food", "/categories/food/delete", "/export")
    )
    adding.get_by_label("New fact").fill("Is\nprivate")
    tab(adding, visit.link("bob"))
    for page, name in [
        (adding, "Add fact"),
        (deleting, "Delete category"),
        (asked, "Delete category"),
        (exporting, "Download JSON"),
    ]:
        press(page, name)
        expect(page.get_by_role("alert")).to_contain_text("Someone else has signed in")
    assert contents(memory.facts("bob").get_memory()) == ["Of bob"]
    tab(adding, visit.link("ada"))
    adding.reload()
    press(adding, "Send again")
    assert contents(memory.facts("ada").get_memory()) == ["Of ada", "Is\nprivate"]


def test_signing_out_ends_the_session_and_its_links_on_every_server_and_its_forms(memory, visit, client_of):
    link, page = visit.link("ada"), visit("ada")
    typing, cookies = tab(page, "/facts"), {each["name"]: each["value"] for each in page.context.cookies()}
    typing.get_by_label("New fact").fill("Half a thought")
    other_server = client_of(memory)
    other_server.cookies.update(cookies)
    assert other_server.get("/facts").status_code == 200
    press(page, "Sign out")
    assert other_server.get("/facts").status_code == 401
    page.go_back()
    expect(page.get_by_role("heading", name="You are signed out")).to_be_visible()
    page.goto(link)
    expect(page.get_by_role("heading", name="This link no longer works")).to_be_visible()
    press(typing, "Add fact")
    assert "Half a thought" not in typing.content()
    page.goto(visit.link("ada"))
    typing.reload()
    expect(typing.get_by_role("alert")).to_contain_text("You have signed out since")
    assert "Half a thought" not in typing.content() and memory.users() == []


def test_what_arrives_during_the_question_is_asked_about_again(memory, visit):
    facts, thread, page = memory.facts("ada", "rex"), memory.thread("t", user_id="ada"), visit("ada")
    facts.add_memory("Likes tea", category="food")
    thread.add(said("one"))
    for address, button, arrives, now, left in [
        (
            "/categories/food/delete",
            "Delete category",
            lambda: facts.add_memory("Likes rice", category="food"),
            "2 facts",
            facts.get_memory,
        ),
        (
            "/threads/agent-memory/t/delete",
            "Delete thread",
            lambda: thread.add(said("two")),
            "2 messages",
            memory.threads,
        ),
        (
            "/agent/remove?agent=rex",
            "Remove agent",
            lambda: facts.remember_agent_fact("A note"),
            "1 own fact",
            facts.agents,
        ),
        ("/everything/erase", "Erase everything", lambda: thread.add(said("three")), "1 conversation", memory.threads),
    ]:
        page.goto(address)
        arrives()
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text("has changed since you were asked")
        expect(page.get_by_role("main")).to_contain_text(now)
        assert left()
        press(page, button)
        assert not left()
    assert memory.users() == []


def test_an_older_tab_does_not_turn_tools_on_again(memory, visit):
    agent = memory.facts("ada", "rex")
    agent.get_memory()
    older = tab(visit("ada"), "/tools?agent=rex")
    newer = tab(older, "/tools?agent=rex")
    newer.get_by_label("Read facts").uncheck()
    for page in (newer, older):
        press(page, "Save permissions")
    expect(older.get_by_role("alert")).to_contain_text("Nothing was saved")
    expect(older.get_by_label("Read facts")).not_to_be_checked()
    assert "get_memory" not in agent.authorized()


def test_the_history_deletes_one_row_and_offers_to_retire_the_newer_fact(memory, visit):
    facts, page = memory.facts("ada"), visit("ada")
    home = facts.update_memory(facts.add_memory("Lives in Bonn").item_id, "Lives in Berlin")
    moved = facts.remember_user_fact("Moved to Rome", replaces=home.item_id).item
    facts.remember_user_fact("Moved to Lisbon", replaces=moved.item_id)
    page.goto("/history")
    press(page, "Delete Lives in Bonn")
    expect(page.locator("blockquote")).to_have_text("Lives in Bonn")
    press(page, "Delete for good")
    press(page, "Restore Lives in Berlin")
    expect(page.locator("blockquote").last).to_have_text("Moved to Lisbon")
    press(page, "Restore, and retire")
    assert (contents(facts.get_memory()), contents(facts.history())) == (
        ["Lives in Berlin"],
        ["Moved to Lisbon", "Moved to Rome"],
    )


def test_a_user_edits_and_comes_back_to_the_same_search_and_page(memory, visit):
    facts, page = memory.facts("ada"), visit("ada")
    facts.import_text("\n".join(f"- Owns book {number}" for number in range(60)))
    facts.add_memory("Likes tea", category="food")
    page.goto("/facts?q=book&page=2")
    start = page.url
    for steps in (["Edit Owns", "Cancel"], ["Delete Owns", "Delete fact"]):
        for step in steps:
            press(page, step)
        assert page.url.startswith(start)
    press(page, "Edit Owns")
    page.get_by_label("Category").fill("Code Style")
    page.get_by_label("Expires").fill("2999-01-31")
    press(page, "Save")
    (item,) = facts.get_memory(category="code_style")
    assert (page.url, f"{item.expires_at:%F %R}") == (start, "2999-01-31 23:59")
    page.goto(f"/facts/{item.item_id}")
    page.get_by_label("Expires").fill("")
    press(page, "Save")
    page.goto("/categories/code_style")
    page.get_by_label("Move its facts into").select_option("food")
    press(page, "Merge")
    assert [each.expires_at for each in facts.get_memory(category="food")] == [None, None]


def test_a_user_reads_and_downloads_their_own_threads_only(memory, visit):
    call, answer = anthropic("a")
    answer["content"][0] |= {"content": "x" * 5000 + " the end", "is_error": True}
    thread = memory.thread("mine", user_id="ada")
    thread.add([*said("old", "Look it up"), call, answer])
    thread.summarize(lambda _: "They said hello", keep_last=3)
    for name, user in (("bobs", "bob"), ("nobodys", None)):
        memory.thread(name, user_id=user).add(said("secret"))
    page = visit("ada")
    for name in ("bobs", "nobodys"):
        for end in ("", "/messages/1", "/delete"):
            assert page.goto(f"/threads/agent-memory/{name}{end}").status == 404
    page.goto("/threads")
    expect(page.get_by_role("row")).to_have_count(2)
    press(page, "mine")
    expect(page.locator(".conversation .eyebrow")).to_have_text(
        ["Summary of the earlier conversation", "User", "Assistant", "Calls f", "Failed"]
    )
    press(page, "Show all 5,008 characters")
    expect(page.locator(".bubble")).to_contain_text("the end")
    page.goto("/export")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download everything").click()
    assert [each["thread_id"] for each in json.loads(download.value.path().read_text())["threads"]] == ["mine"]


def test_a_model_reads_only_while_the_page_is_open(memory, browser, monkeypatch):
    released = []

    def answer(piece):
        wait_until(lambda: len(released) >= len(model.requests))
        return {"facts": [{"content": piece.partition(".")[0], "category": "pets"}]}

    with ScriptedModel(answer) as model:
        monkeypatch.setenv("FLOW_MEMORY_MODELS", model.model)
        with served(Memory(memory.location)) as app, browser.new_page(base_url=app.state.settings.origin) as page:

            def start():
                page.goto("/import")
                page.get_by_label("Or paste text").fill(
                    "\n\n".join(f"Has a {pet}. " * 250 for pet in ("cat", "dog", "hen"))
                )
                page.get_by_label("Read it with").select_option(index=1)
                page.get_by_role("button", name="Preview").click(no_wait_after=True)

            page.goto(app.state.signer.link("ada"))
            start()
            wait_until(lambda: model.requests)
            page.goto("/facts")
            released += [1] * 4
            start()
            expect(page.get_by_role("heading", name="3 new facts")).to_be_visible(timeout=30_000)
            press(page, "Confirm import")
    assert len(model.requests) == 4 and len(memory.facts("ada").get_memory()) == 3


def test_nonsense_matches_nothing_by_meaning(memory, client_of, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", DEFAULT_MODEL)
    for text in ("Has a dog named Biscuit", "Works at Shopify", "Is allergic to peanuts"):
        memory.facts("ada").add_memory(text)
    ada = client_of(Memory(memory.location)).signed_in("ada")
    assert "No fact matches" in ada.get("/facts?q=zxqv blorp").text and "1 match," in ada.get("/facts?q=pets").text
