import threading
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from flow_memory import Memory
from flow_memory.engine import runtime
from flow_memory.store.editor.scope import ScopeEditor
from tests.leases import kill
from tests.manager.serving import press
from tests.servers import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("on_each_store"),
    pytest.mark.parametrize("on_each_store", ["sqlite", "redis"], indirect=True),
]

RUN_ID = "0a1b2c3d-0000-4000-8000-000000000000"


class FlowRun:
    def json(self):
        return b'"%b","sync"' % RUN_ID.encode()

    def retried_at(self):
        return None

    def journal(self):
        return None


@pytest.fixture
def store(memory):
    return memory.scope("group", "g")


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)


def test_removing_takes_only_what_was_shown(store, visit):
    for key in ("tmp-a", "old-TMP", "keep"):
        store.put(key, ["first"])
    page = visit(None)
    page.goto("/store/group/g")
    search(page, "tmp")
    press(page, "tmp-a")
    press(page, "Remove key")
    store.add_to_list("tmp-a", "arrived")
    press(page, "Remove key")
    shows(page, "nothing was erased")
    shows(page, '["first","arrived"]')
    press(page, "Remove key")
    expect(page.get_by_role("searchbox")).to_have_value("tmp")

    press(page, "Remove all keys")
    store.put("tmp-late", 1)
    press(page, "Remove 1 key")
    shows(page, "tmp-late")
    assert store.keys() == ["keep", "old-TMP", "tmp-late"]
    press(page, "Remove 2 keys")
    shows(page, "2 keys removed.")
    assert store.keys() == ["keep"]


def test_an_item_is_followed_as_its_list_moves(store, visit):
    store.put("jobs", ["a", "b", "c", "d", "e"])
    page = visit(None)
    page.goto("/store/group/g/keys/jobs")
    press(page, "Edit item 1")
    store.pop_from_list("jobs", end="first")
    page.get_by_label("Text").fill("mine")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert store.get("jobs") == ["mine", "c", "d", "e"]

    store.pop_from_list("jobs", end="first")
    press(page, "Remove item 2")
    store.pop_from_list("jobs", end="first")
    press(page, "Remove item")
    assert store.get("jobs") == ["e"]

    press(page, "Edit item 0")
    press(page, "Use several lines")
    page.get_by_label("Text").fill("two\nlines")
    store.put("jobs", ["another"])
    press(page, "Save")
    press(page, "Add mine at the end")
    assert store.get("jobs") == ["another", "two\nlines"]

    press(page, "Remove item 0")
    store.pop_from_list("jobs", end="first")
    press(page, "Remove item")
    shows(page, "nothing was removed")
    assert store.get("jobs") == ["two\nlines"]


def test_a_key_is_created_filled_and_found_again(memory, visit):
    page, store = visit(None), memory.scope("deployment", "sync/production")
    press(page, "All scopes")
    press(page, "New key")
    page.get_by_label("Scope", exact=True).select_option("deployment")
    page.get_by_label("Name of the scope").fill("sync/production")
    page.get_by_label("Key", exact=True).fill("Seen-Files")
    page.get_by_label("Type").select_option("list")
    page.get_by_label("Expire in").fill("48")
    press(page, "Create key")
    shows(page, "Expires in 2 days")
    press(page, "Add item")
    page.get_by_label("Value").fill("<b>first</b>\n")
    press(page, "Add item")
    assert store.get("Seen-Files") == ["<b>first</b>"] and store.info("Seen-Files").expires_at

    store.put("Seen-Files", [f"File-{number}.csv" for number in range(5000)])
    press(page, "All scopes")
    press(page, "Find a key")
    search(page, "n-fil")
    press(page, "Seen-Files")
    search(page, "file-49")
    press(page, "Next")
    for button in ("Cancel", "Save"):
        press(page, "Edit item 4950")
        page.get_by_label("Text").fill("File-4950.txt")
        press(page, button)
        expect(page.get_by_role("searchbox")).to_have_value("file-49")
        expect(page.locator(".slot").first).to_have_text("4939")
    assert store.get("Seen-Files")[4950] == "File-4950.txt"
    press(page, "Back to the results")
    expect(page.get_by_role("searchbox")).to_have_value("n-fil")


def test_a_keys_writers_and_holders_are_named_and_it_is_reverted(store, visit, monkeypatch):
    monkeypatch.setenv("PREFECT_UI_URL", "http://prefect.example")
    page = visit(None)
    with monkeypatch.context() as in_a_flow:
        in_a_flow.setattr(type(runtime.runtime()), "origin", lambda _: FlowRun())
        for value in ("monday", "tuesday"):
            store.put("cursor", value, history=5)
        with store.lock("export"), store.once("files", "a.csv"):
            page.goto("/store/group/g")
    for row in ("tr:has-text('cursor')", "li:has-text('export')", "li:has-text('files')"):
        expect(page.locator(f"main {row}").get_by_role("link", name="run 0a1b2c3d")).to_have_attribute(
            "href", f"http://prefect.example/runs/flow-run/{RUN_ID}"
        )
    press(page, "cursor")
    shows(page, "by sync")
    press(page, "History")
    press(page, 'Revert to "monday"')
    store.put("cursor", "wednesday", history=5)
    press(page, "Revert")
    shows(page, 'Now: "wednesday"')
    press(page, "Revert")
    assert [each.value for each in store.history("cursor")] == ["monday", "wednesday", "tuesday", "monday"]


def test_stuck_work_is_found_and_mended_from_the_start_page(store, visit):
    store.put("jobs", ["poison", "b.csv", "c.csv"])
    with suppress(OSError), store.take("jobs", max_attempts=1, dead_letter="dead"):
        raise OSError
    kill(store.take("jobs"))
    kill(store.lock("export"))
    page = visit(None)
    shows(page, "Lock export")
    search(page, " B.CSV ")
    expect(page.locator("main")).not_to_contain_text("export")
    press(page, "Release the job")
    expect(page.get_by_role("link", name="Cancel")).to_be_focused()
    press(page, "Release")
    shows(page, "The job is back")
    expect(page.get_by_role("searchbox")).to_have_value("B.CSV")
    press(page, "Status")
    press(page, "Requeue")
    press(page, "Requeue")
    shows(page, "1 item requeued.")
    assert store.get("jobs") == ["b.csv", "c.csv", "poison"] and [hold.key for hold in store.holds()] == ["export"]


def test_a_key_that_is_written_without_pause_is_edited_expired_and_removed(store, visit):
    stop = threading.Event()

    def count():
        while not stop.wait(0.01):
            store.increment("hits")

    def insist(button, regardless):
        before = store.get("hits")
        wait_until(lambda: store.get("hits") != before)
        press(page, button)
        expect(page.get_by_role("alert")).to_be_visible()
        press(page, regardless)

    store.put("hits", 0)
    page, writer = visit(None), threading.Thread(target=count)
    writer.start()
    try:
        page.goto("/store/group/g/keys/hits")
        press(page, "Edit value")
        page.get_by_label("Integer").fill("1000000")
        insist("Save", "Replace whatever it holds now")
        assert store.get("hits") >= 1_000_000
        press(page, "Change expiry")
        page.get_by_label("Expire in").fill("2")
        insist("Set expiry", "whatever it holds now")
        shows(page, "Expires in 2 hours")
        press(page, "Remove key")
        insist("Remove key", "Remove whatever it holds now")
        assert store.get("hits", default=0) < 1_000_000
    finally:
        stop.set()
        writer.join()


def test_a_run_keys_expiry_respects_the_runs_lease(memory, visit, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_RUN_TTL", str(7 * 86_400))
    run = Memory(memory._settings.url).scope("run", RUN_ID)
    run.put("k", 1)
    page = visit(None)
    page.goto(f"/store/run/{RUN_ID}/keys/k")
    for days, notice in [("30", "Expiry changed. The run's lease cuts it short: it expires in 7 days"), ("3", "")]:
        press(page, "Change expiry")
        page.get_by_label("Expire in").fill(days)
        page.get_by_label("Unit").select_option("days")
        press(page, "Set expiry")
        expect(page.locator(".notice")).to_contain_text(notice or "Expiry changed.")
        assert round(ScopeEditor(run).entry("k").ms_left / 86_400_000) == min(int(days), 7)
    expect(page.locator(".notice")).not_to_contain_text("lease")
