"""The operator's pages of collections in headless Chromium."""

from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.manager.serving import press

pytestmark = pytest.mark.slow

MARKUP = """</textarea>"'><script>document.title='ran'</script><img src=x>{{7*7}}"""


@pytest.fixture
def contacts(memory, on_each_database):
    companies, contacts = memory.collection("companies"), memory.collection("contacts")
    companies.create({"id": int, "name": str}, key="id")
    companies.put({"id": 1, "name": "Frio"})
    fields = {"email": str, "name": str, "company": int, "age": int, "notes": str, "title": str, "nick": str}
    fields |= {"met": datetime, "spend": Decimal, "tags": list, "active": bool}
    contacts.create(fields, key="email", links={"company": "companies"})
    contacts.put([{"email": f"p{n:03}@example.com", "name": f"Person {n}", "age": n, "company": 1} for n in range(120)])
    return contacts


def field(page, name):
    return page.get_by_label(name, exact=True)


def test_records_are_found_changed_and_followed_without_losing_the_place(contacts, visit):
    page = visit(None, java_script_enabled=False)
    press(page, "Collections")
    press(page, "contacts")
    page.get_by_role("searchbox").fill("person")
    page.keyboard.press("Enter")
    page.wait_for_url("**q=person**")
    page.get_by_text("Filter and sort").click()
    field(page, "Field").select_option("age")
    field(page, "Condition").select_option("is at least")
    field(page, "Value").fill("10")
    field(page, "Field 2").select_option("company")
    field(page, "Condition 2").select_option("has a value")
    field(page, "Sort by").select_option("age, descending")
    press(page, "Apply")
    press(page, "Next")
    first = page.get_by_role("rowheader").first

    press(page, "Edit p069")
    field(page, "name").fill(f"Person {MARKUP}")
    field(page, "name").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Saved record p069@example.com of contacts.")
    assert contacts.get("p069@example.com")["name"] == f"Person {MARKUP}"
    press(page, "Delete p069")
    press(page, "Cancel")
    expect(first).to_have_text("p069@example.com")

    press(page, "Delete p069")
    contacts.update("p069@example.com", {"notes": "Just signed"})
    press(page, "Delete record")
    expect(page.locator("blockquote")).to_contain_text("Just signed")
    press(page, "Delete record")
    expect(first).to_have_text("p068@example.com")
    expect(page.get_by_text("109 records")).to_be_visible()

    page.get_by_role("link", name="1", exact=True).first.click()
    expect(page.get_by_text("Frio")).to_be_visible()
    press(page, "119 in contacts")
    expect(first).to_have_text("p000@example.com")


def test_an_edit_writes_only_what_was_typed_and_survives_conflicts(contacts, visit):
    met = datetime(2026, 4, 3, 9, 30, 0, 5, timezone(timedelta(hours=5, minutes=45)))
    ana = {"email": "ana", "notes": f"\r\none\rtwo\n{MARKUP}", "title": "", "met": met, "spend": Decimal("1.50")}
    contacts.put(ana | {"tags": [1.0, "é"], "active": False})
    before, page = contacts.get("ana"), visit(None)
    page.goto("/collections/contacts/record/edit?key=ana")
    field(page, "name").fill("Mine")
    contacts.update("ana", {"name": "Theirs", "age": 35})
    press(page, "Save")
    expect(page.locator("blockquote")).to_have_text("Theirs")
    expect(field(page, "name")).to_have_value("Mine")
    press(page, "Save mine instead")
    assert repr(contacts.get("ana")) == repr(before | {"name": "Mine", "age": 35})

    contacts.update("ana", {"notes": "one\r\ntwo", "name": "long " * 40})
    press(page, "Edit")
    field(page, "notes").fill("one\nthree")
    field(page, "name").fill("short\n")
    page.locator("[name=empty-field-title]").uncheck()
    page.locator("[name=empty-field-nick]").check()
    press(page, "Save")
    now = contacts.get("ana")
    assert [now[name] for name in ("notes", "name", "title", "nick")] == ["one\r\nthree", "short", None, ""]

    press(page, "Edit")
    field(page, "age").fill("36")
    contacts.remove("ana")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("was removed")
    press(page, "Add it again")
    assert contacts.get("ana")["age"] == 36


@pytest.mark.usefixtures("on_each_store")
def test_the_previewed_file_is_imported_and_exported(memory, visit, tmp_path):
    file, page = tmp_path / "orders.csv", visit(None)
    file.write_text("Code,Due,Note\nA1,03/04/2026,=1+1\nB2,05/06/2026,fine\n")
    press(page, "Collections")
    press(page, "Import a file")
    field(page, "File").set_input_files(file)
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("orders.csv")
    file.write_text("Code\nOther\n")
    field(page, "Date order").select_option("dmy")
    press(page, "Preview")
    expect(page.get_by_role("cell", name="2026-04-03")).to_be_visible()
    press(page, "Change options")
    field(page, "Date order").select_option("mdy")
    press(page, "Preview")
    expect(field(page, "Key column")).to_have_value("code")
    field(page, "due").select_option("time")
    press(page, "Update preview")
    expect(page.get_by_role("cell", name="2026-03-04 00:00")).to_be_visible()
    page.go_back()
    field(page, "due").select_option("date")
    assert memory.collections() == []
    press(page, "Import 2 records")
    expect(page.get_by_role("status")).to_have_text("Added 2 records to orders.")
    page.go_back()
    expect(page.get_by_role("heading", name="orders.csv has been imported")).to_be_visible()
    press(page, "Open the collection")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    lines = Path(download.value.path()).read_text("utf-8-sig").splitlines()
    assert lines == ["code,due,note", "A1,2026-03-04,'=1+1", "B2,2026-05-06,fine"]
    press(page, "Drop collection")
    expect(page.get_by_role("heading", name="Drop orders, with its 2 records?")).to_be_visible()
    press(page, "Drop collection")
    assert memory.collections() == []
