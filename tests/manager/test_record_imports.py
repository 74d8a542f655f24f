"""Importing records through the pages, and the progress of long operations."""

import re
import sqlite3
import threading
from contextlib import closing, contextmanager
from decimal import Decimal

import pytest

from flow_memory import Memory
from flow_memory.manager import operations
from tests.manager.serving import words

IMPORT, CONFIRM = "/collections/import/file", "/collections/import/confirm"

pytestmark = pytest.mark.usefixtures("on_each_database")


def previewed(client, text, into=""):
    return client.post(f"{IMPORT}?into={into}", files={"file": ("things.csv", text)})


def confirmation(client, preview):
    return {name: client.hidden(preview, name) for name in ("preview", "seen")}


def test_an_import_is_asked_again_if_it_would_now_replace_a_record(people, operator):
    preview = operator.post(f"{IMPORT}?into=people", files={"file": ("a.csv", "name,age\nbo,1\n")})
    people.put({"name": "bo", "age": 50})
    again = operator.post(CONFIRM, data=confirmation(operator, preview))
    assert (again.status_code, people.get("bo")["age"]) == (409, 50)
    operator.post(CONFIRM, data=confirmation(operator, again))
    assert people.get("bo")["age"] == 1


def test_an_import_is_asked_again_only_if_a_record_that_it_changes_was_edited(people, operator):
    people.put({"name": "bo", "age": 50})
    preview = operator.post(f"{IMPORT}?into=people", files={"file": ("a.csv", "name,age\nbo,1\n")})
    people.put({"name": "bo", "age": 51})
    again = operator.post(CONFIRM, data=confirmation(operator, preview))
    assert (again.status_code, people.get("bo")["age"]) == (409, 51)
    people.put({"name": "cy", "age": 3})
    operator.post(CONFIRM, data=confirmation(operator, again))
    assert people.get("bo")["age"] == 1


def test_a_confirmation_that_is_sent_twice_imports_once(memory, operator):
    preview = operator.post(IMPORT, data={"into": "pets"}, files={"file": ("../a.csv", "name,legs\nRex,4\n")})
    assert memory.collections() == []
    for _ in range(2):
        assert operator.post(CONFIRM, data=confirmation(operator, preview)).status_code == 200
    assert memory.collection("pets").count() == 1
    assert "has expired" in operator.post(CONFIRM, data={"preview": "other"}).text


@pytest.mark.parametrize(
    ("into", "text", "argument", "label"),
    [("", "day\n03/04/2026\n", "date_order", "Date order"), ("people", "name,zz\nbo,1\n", "ignore", "Ignore")],
)
def test_a_fault_in_an_import_names_the_field_that_mends_it(people, operator, into, text, argument, label):
    refused = operator.post(f"{IMPORT}?into={into}", files={"file": ("a.csv", text)})
    assert f"Set “{label}” to" in refused.text and f"{argument}=" not in refused.text
    assert f'<label for="{argument}">{label}</label>' in refused.text


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("Name,SKU\npen,A1\nink,B2\n", "sku"),
        ("orderId,Email\n7,a@x.pt\n8,b@x.pt\n", "orderId"),
        ("Code,Id\nA,7\nB,8\n", "id"),
        ("Order No,SKU\n7,A1\n7,B2\n", ""),
        ("Name,Id,SKU\n#1,5001,A1\n#1,,B2\n", ""),
        ("Name,Email\nAna,a@x.pt\nBo,\n", ""),
        ("Name,Zip Code\nAna,1000\nBo,2000\n", ""),
    ],
)
def test_only_an_obvious_key_is_proposed(memory, operator, text, key):
    preview = previewed(operator, text)
    assert re.search(r'<option value="(\w*)" selected', preview.text)[1] == key
    assert ("No column is the key" in preview.text) == (not key)
    operator.post(CONFIRM, data=confirmation(operator, preview) | {"key": key})
    operator.post(CONFIRM, data=confirmation(operator, previewed(operator, text, "things")))
    assert memory.collection("things").count() == (2 if key else 4)


def test_a_changed_key_or_type_is_previewed_before_it_is_imported(memory, operator):
    preview = previewed(operator, "SKU,Shelf,Price,Name\nA1,4242,3,pen\nB2,17,4,ink\n")
    choices = {"key": "", "type-shelf": "text", "type-price": "decimal", "type-name": "text"}
    preview = operator.post(CONFIRM, data=confirmation(operator, preview) | choices)
    assert ("nothing was imported yet" in preview.text, memory.collections()) == (True, [])
    operator.post(CONFIRM, data=confirmation(operator, preview) | choices)
    wanted = {"id": 1, "sku": "A1", "shelf": "4242", "price": Decimal(3), "name": "pen"}
    assert repr(memory.collection("things").get(1)) == repr(wanted)


def test_a_column_id_that_is_made_text_stays_the_key(memory, operator):
    preview = previewed(operator, "id,n\n7,1\n8,2\n")
    for _ in range(2):
        preview = operator.post(CONFIRM, data=confirmation(operator, preview) | {"type-id": "text"})
    assert memory.collection("things").get("7") == {"id": "7", "n": 1}


def test_a_refusal_names_the_field_that_makes_a_column_text(memory, operator):
    operator.post(CONFIRM, data=confirmation(operator, previewed(operator, "SKU,Name\n4242,pen\n")))
    refused = previewed(operator, "SKU,Name\n0341,ink\n", "things")
    assert "Set “As text” to “SKU” to make the field text" in refused.text
    data = {"preview": operator.hidden(refused, "preview"), "as_text": "SKU"}
    operator.post(CONFIRM, data=confirmation(operator, operator.post(f"{IMPORT}?into=things", data=data)))
    assert [each["sku"] for each in memory.collection("things").find()] == ["0341", "4242"]


def test_the_advice_for_headers_with_commas_and_quotes_works(memory, operator):
    header = 'SKU,"Price, net","Size 5"""\n'
    operator.post(CONFIRM, data=confirmation(operator, previewed(operator, f"{header}A,3,3\n")))
    refused = previewed(operator, f"{header}A,4.5,4.5\n", "things")
    advice = re.search("“As decimal” to “(.*?)”", words(refused))[1]
    data = {"preview": operator.hidden(refused, "preview"), "as_decimal": advice}
    operator.post(CONFIRM, data=confirmation(operator, operator.post(f"{IMPORT}?into=things", data=data)))
    assert list(memory.collection("things").get("A").values()) == ["A", 4.5, 4.5]


def test_a_type_that_does_not_fit_is_refused_and_can_be_taken_back(operator):
    preview = previewed(operator, "SKU,Name\nA1,pen\n")
    refused = operator.post(CONFIRM, data=confirmation(operator, preview) | {"type-name": "integer", "again": "on"})
    assert (refused.status_code, "row 2, column 'Name'" in words(refused)) == (422, True)
    assert 'name="type-name"' in refused.text
    preview = operator.post(IMPORT, data={"preview": operator.hidden(refused, "preview"), "type-name": "text"})
    assert "1 record to add" in preview.text


def test_the_preview_shows_warnings_changes_and_new_records_but_no_unchanged_ones(people, operator):
    people.put([{"name": f"p{number}", "age": number} for number in range(300)])
    rows = "".join(f"p{number},{999 if number == 280 else number}\n" for number in range(300))
    preview = previewed(operator, f"Name,Age\n{rows}ana ,1\n", "people")
    shown = words(preview)
    assert "1 record to add, 1 to change, and 299 unchanged" in shown
    assert re.search("row 302: The key 'ana ' has a space.*another name as fields.*p280 age 280 999.*ana␣", shown)
    assert re.findall(r"\bp\d+", shown) == ["p280"]
    done = operator.post(CONFIRM, data=confirmation(operator, preview))
    assert "Added 1 record to people, changed 1, and left 299 unchanged." in done.text
    assert "things.csv has been imported" in operator.get(preview.url).text


@contextmanager
def locked(url):
    """Hold the lock that every writer of collections needs."""
    if url.startswith("sqlite"):
        connection, lock = sqlite3.connect(url.removeprefix("sqlite:///")), "BEGIN IMMEDIATE"
    else:
        import psycopg

        connection, lock = psycopg.connect(url), "LOCK flow_memory._collections IN EXCLUSIVE MODE"
    with closing(connection):
        connection.execute(lock)
        yield


@pytest.mark.slow
def test_a_locked_database_loses_neither_the_file_nor_the_confirmation(people, client_of, monkeypatch, tmp_path):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "1")
    url = people._project.url
    operator = client_of(Memory(f"sqlite:///{tmp_path}/store.db", collections_url=url)).signed_in(None)
    with locked(url):
        refused = previewed(operator, "name,age\nbo,1\n", "people")
    preview = operator.post(f"{IMPORT}?into=people", data={"preview": operator.hidden(refused, "preview")})
    with locked(url):
        kept = operator.post(CONFIRM, data=confirmation(operator, preview))
    assert (refused.status_code, kept.status_code, people.count()) == (503, 503, 1)
    assert "Your import is kept" in kept.text
    assert "Added 1 record to people." in operator.post(CONFIRM, data=confirmation(operator, kept)).text
    assert "has been imported" in operator.get(kept.url).text


@pytest.mark.slow
def test_a_browser_is_shown_the_progress_of_an_import_and_an_export(people, operator, monkeypatch):
    preview, progress = previewed(operator, "name,age\nbo,1\n", "people"), operations.Operation.progress
    may_go_on, is_waiting = threading.Event(), threading.Event()

    def held_up(operation, done, total):
        progress(operation, done, total)
        is_waiting.set()
        assert may_go_on.wait(30)

    def finished(waiting, step):
        assert is_waiting.wait(30)
        shown = operator.get(waiting.url, headers=browser)
        assert (shown.headers["refresh"], bool(re.search(rf"{step}: \d+%", shown.text))) == ("1", True)
        may_go_on.set()
        return operator.get(waiting.url)

    monkeypatch.setattr(operations.Operation, "progress", held_up)
    monkeypatch.setattr(operations, "PATIENCE_SECONDS", 0)
    browser = {"Accept": "text/html"}
    waiting = operator.post(CONFIRM, data=confirmation(operator, preview), headers=browser)
    assert "Added 1 record" in finished(waiting, "Reading the file").text

    may_go_on.clear()
    is_waiting.clear()
    ready = finished(operator.get("/collections/people/export?sort=age", headers=browser), "Writing the file")
    address = operator.link(ready, "download it")
    assert [line[:3] for line in operator.get(address).text.splitlines()[1:]] == ["bo,", "ana"]
    assert "downloaded already" in operator.get(address).text


@pytest.mark.parametrize(("limit", "value"), [("KEPT_SECONDS", -1), ("MOST_KEPT", 0)])
def test_an_upload_is_not_kept_for_ever(memory, operator, monkeypatch, limit, value):
    preview = previewed(operator, "SKU,Name\nA1,pen\n")
    monkeypatch.setattr(operations, limit, value)
    assert "has expired" in operator.post(CONFIRM, data=confirmation(operator, preview)).text
    assert memory.collections() == []
