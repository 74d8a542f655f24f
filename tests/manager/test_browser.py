"""The pages in headless Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.leases import kill
from tests.manager.serving import press

pytestmark = pytest.mark.slow

MARKUP = """</textarea></title>"'><script>document.title='ran'</script><img src=x>{{7*7}}"""


def test_a_fact_is_added_edited_restored_and_deleted(memory, visit):
    facts, page = memory.facts("ada"), visit("ada")
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
    page.get_by_label("New fact").fill("Lives in Berlin\nnear the canal")
    page.get_by_label("Category").fill("My Home 家")
    press(page, "Add fact")
    expect(page.get_by_label("Category")).to_have_accessible_description(
        "Use 2 to 50 of a–z, 0–9, _ and -, as in my_home."
    )
    expect(page.get_by_label("Category")).to_be_focused()
    page.get_by_label("Category").fill("home")
    press(page, "Add fact")
    expect(page.get_by_role("link", name="home 1")).to_be_visible()
    (item,) = facts.get_memory()
    assert item.content == "Lives in Berlin\nnear the canal"

    press(page, "Edit Lives")
    facts.update_memory(item.item_id, "Lives in Porto")
    page.get_by_label("Fact", exact=True).fill("Lives in Lisbon")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Lives in Porto")
    press(page, "Save mine instead")
    assert facts.get_memory()[0].content == "Lives in Lisbon"

    press(page, "History")
    press(page, "Restore Lives in Berlin")
    press(page, "All facts")
    press(page, "Delete Lives in Berlin")
    assert len(facts.get_memory()) == 1
    press(page, "Delete fact")
    assert facts.get_memory() == []
    press(page, "Sign out")
    assert page.goto("/facts").status == 401


def test_by_keyboard_alone(memory, visit):
    rex = memory.facts("ada", "rex")
    rex.add_memory("Dislikes cilantro")
    page = visit("ada")
    for key in ["Tab", "Enter", "Tab"]:
        page.keyboard.press(key)
    page.keyboard.type("Likes a/b tests")
    with page.expect_navigation():
        page.keyboard.press("Control+Enter")
    page.keyboard.type("/tests\n")
    expect(page.locator(".rows .text")).to_have_text(["Likes a/b tests"])
    page.goto("/tools?agent=rex")
    page.get_by_role("switch", name="Delete facts").press("Space")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert len(rex.authorized()) == 7 and "delete_memory" not in rex.authorized()


def test_import_and_export_need_no_script(memory, visit):
    page = visit("ada", java_script_enabled=False)
    press(page, "Import")
    upload = {"name": "<img src=x>.md", "mimeType": "text/markdown", "buffer": b"## Food\n- Likes tea\n- Likes mud"}
    page.get_by_label("Upload a file").set_input_files(upload)
    press(page, "Preview")
    expect(page.get_by_text("<img src=x>.md")).to_be_visible()
    page.get_by_label("Likes mud").uncheck()
    assert memory.users() == []
    press(page, "Confirm import")
    press(page, "Export")
    with page.expect_download() as download:
        press(page, "Download JSON")
    assert [fact["content"] for fact in json.loads(download.value.path().read_text())["facts"]] == ["Likes tea"]


def test_any_text_is_a_name_and_a_value(memory, visit):
    page = visit(None)
    for name in ["..", "~a/b?#%2F\r\n é"]:
        store = memory.scope("group", name)
        store.put(name, "\n007\n")
        page.goto("/store")
        page.locator("tbody a").click()
        page.get_by_role("searchbox").fill(name[:2])
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.locator("tbody a").click()
        press(page, "Edit value")
        page.get_by_label("Text").press("Control+End")
        page.keyboard.type("8")
        press(page, "Save")
        assert store.get(name) == "\n007\n8"
        store.clear()


@pytest.mark.parametrize("user_id", [MARKUP, None], ids=["user", "operator"])
def test_every_page_shows_markup_as_text_and_fits_a_phone(memory, visit, user_id):
    text = MARKUP + "w" * 200
    agent = memory.facts(MARKUP, text)
    agent.update_memory(agent.add_memory(text + " before").item_id, text)
    agent.update_identity({text: text})
    memory.scope("group", text).put(text, {text: text})
    queues = memory.scope("flow", text)
    queues.put(text, [text, text])
    for most in (1, 5):  # the first becomes a dead letter, and the second is left abandoned
        kill(queues.take(text, max_attempts=most, dead_letter=text + "!"))
    queues.advance(text + "?", 1)
    memory.thread(text, storage_key=text).add({"role": "user", "content": text})
    page = visit(user_id, viewport={"width": 360, "height": 700})
    waiting, shapes, showing = [page.url], set(), 0
    while waiting:
        assert page.goto(waiting.pop()).status == 200
        planted, spare, words, links = page.evaluate(
            """[document.querySelectorAll("body script, img[src=x]").length,
            innerWidth - document.documentElement.scrollWidth,
            document.querySelector("main").textContent,
            [...document.querySelectorAll("a[href^='/']")].map((link) => link.href)]"""
        )
        assert planted == 0 and spare >= 0, page.url
        showing += MARKUP in words
        for link in links:
            shape = re.sub(r"\b(back|list)=[^&]*&?", "", link)
            if not re.search(r"category=|kind=|/everything\?", shape) and shape not in shapes:
                shapes.add(shape)
                waiting.append(link)
    assert showing >= 8
    expect(page.get_by_role("navigation", name="Main")).to_be_hidden()
    press(page, "Menu")
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_chosen(visit):
    page = visit("ada", color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 19)")
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 246)")
