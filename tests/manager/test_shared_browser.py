"""In Chromium: what Back and Reload give to the next person, and to one whose session was lost."""

import pytest
from playwright.sync_api import expect

from tests.manager.serving import press

pytestmark = pytest.mark.slow

SECRET = "Sees a therapist on Mondays"


def sign_in_elsewhere(page, link):
    with page.context.new_page() as other:
        other.goto(link)


def sent_again(page, steps):
    """Go back to a page that answered a form, and have the browser send that form again."""
    for _ in range(steps):
        try:
            page.go_back()
        except Exception as error:
            assert "ERR_CACHE_MISS" in str(error)
            page.wait_for_url("chrome-error://*/")
    response = page.reload()
    assert response.request.method == "POST"
    return response


@pytest.mark.parametrize("following", [None, "bob", "ada"])
def test_the_history_gives_no_text_back_after_signing_out(memory, visit, following):
    page = visit("ada")
    press(page, "Import")
    page.get_by_label("Or paste text").fill(f"- {SECRET}")
    for name in ("Preview", "Confirm import", "Sign out"):
        press(page, name)
    if following:
        sign_in_elsewhere(page, visit.link(following))
    response = sent_again(page, 2)
    assert response.status == (409 if following else 401) and "therapist" not in response.text()
    assert page.locator("form").count() == 0 and memory.users() == ["ada"]


def test_after_a_lost_session_only_the_author_gets_the_text_back(memory, visit):
    page = visit("ada")
    page.get_by_label("New fact").fill(SECRET)
    page.context.clear_cookies()
    press(page, "Add fact")
    expect(page.get_by_text("Then reload this page")).to_be_visible()
    assert "therapist" not in page.content()
    sign_in_elsewhere(page, visit.link("bob"))
    assert "therapist" not in sent_again(page, 0).text()
    sign_in_elsewhere(page, visit.link("ada"))
    sent_again(page, 0)
    expect(page.get_by_label("Content")).to_have_value(SECRET)
    assert memory.users() == []
    press(page, "Send again")
    assert [item.content for item in memory.facts("ada").get_memory()] == [SECRET]


def test_back_does_not_refill_a_box_for_the_next_person(visit):
    page = visit("ada")
    page.get_by_label("New fact").press_sequentially(SECRET)
    press(page, "Sign out")
    page.goto(visit.link("bob"))
    for _ in range(2):
        page.go_back()
    expect(page.get_by_role("complementary")).to_contain_text("bob")
    expect(page.get_by_label("New fact")).to_have_value("")


def test_after_a_lost_session_a_question_is_asked_again_by_name(memory, visit):
    rex, page = memory.facts("ada", "rex"), visit("ada")
    rex.add_memory("Likes tea", category="food")
    for address, button, title, left in [
        ("/categories/food/delete", "Delete category", "Delete the category food?", rex.categories),
        ("/agent/remove?agent=rex", "Remove agent", "Remove this agent?", memory.facts("ada").agents),
        ("/everything/erase", "Erase everything", "Erase everything about you?", memory.users),
    ]:
        page.goto(address)
        page.context.clear_cookies()
        press(page, button)
        expect(page.get_by_role("heading", name=f"“{button}” was not done")).to_be_visible()
        assert page.locator("form").count() == 0
        sign_in_elsewhere(page, visit.link("ada"))
        page.reload() if button == "Erase everything" else press(page, "Ask me again")
        expect(page.get_by_role("heading", name=title)).to_be_visible()
        assert left()
        press(page, button)
        assert not left()
