"""The operator's pages of collections, without a browser."""

import csv
import html
import io
import re
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from flow_memory import Memory
from flow_memory.collections.collection import Collection
from flow_memory.manager import page, record_lists
from flow_memory.search.embeddings import DEFAULT_MODEL
from tests.manager.serving import words

PEOPLE = "/collections/people"
ANA = f"{PEOPLE}/record/edit?key=ana"
IMPORT, CONFIRM = "/collections/import/file", "/collections/import/confirm"


def keys_on(response):
    assert response.status_code == 200
    return re.findall(r'<th scope="row"><a [^>]*><bdi>(.*?)</bdi>', response.text)


def pages_from(client, address, rel="next"):
    responses = [client.get(address)]
    while link := re.search(f'rel="{rel}" href="([^"]*)"', responses[-1].text):
        responses.append(client.get(html.unescape(link[1])))
    return responses


def keys_in(client, address):
    """On all pages, following Next."""
    return [key for response in pages_from(client, address) for key in keys_on(response)]


def exported(client, response):
    """The keys in the file that the page's link to CSV gives."""
    return [row[0] for row in csv.reader(io.StringIO(client.get(client.link(response, "CSV")).text))][1:]


@pytest.mark.slow
@pytest.mark.usefixtures("on_each_database")
@pytest.mark.parametrize("index", [[], ["flag", "price", "text"]])
def test_pages_follow_the_order_of_find_through_ties_and_missing_values(memory, operator, monkeypatch, index):
    monkeypatch.setattr(record_lists, "PAGE_SIZE", 3)
    monkeypatch.setitem(page._templates.globals, "page_size", 3)
    things = memory.collection("things")
    things.create({"flag": bool, "price": Decimal, "text": str}, index=index)
    texts = ["", None, ".", "é\r\n" * 200]
    things.put([{"flag": [True, None, False][n % 3], "price": n % 4 or None, "text": texts[n % 4]} for n in range(13)])
    for order in ("-id", "flag", "-flag", "-price", "text", "-text"):
        wanted = [str(record["id"]) for record in things.find(order_by=order)]
        pages = pages_from(operator, f"/collections/things?sort={order}")
        assert [key for each in pages for key in keys_on(each)] == wanted == exported(operator, pages[1])
        assert [re.search(r"(\d+) to \d+ of 13", words(each))[1] for each in pages] == ["1", "4", "7", "10", "13"]
        assert list(map(keys_on, pages_from(operator, pages[-1].url, "prev"))) == list(map(keys_on, pages[::-1]))


def test_the_position_follows_writes_and_a_page_that_has_emptied_leads_back(people, operator):
    people.put([{"name": f"p{number:02}"} for number in range(60)])
    second = operator.link(operator.get(PEOPLE), "Next")
    people.put({"name": "al"})
    assert "52 to 62 of 62" in words(operator.get(second))
    people.remove_where({"name": {"$gt": "p09"}})
    assert keys_on(operator.get(operator.link(operator.get(second), "Previous")))[:2] == ["al", "ana"]


def test_filters_and_searches_narrow_the_list_and_its_export(people, operator):
    people.put({"name": "bo", "age": 50, "note": "=Cold chain", "boss": "ana"})
    for query, wanted in {
        "field=age&test=gt&value=40": ["bo"],
        "field=note&test=missing": ["ana"],
        "field=seen&test=eq&value=2026-04-03": ["ana"],
        "field=seen&test=gt&value=2026-04-03": [],
        "field=age&test=gt&value=30&field2=age&test2=lt&value2=40": ["ana"],
        "field=&value=1&field2=age&test2=gt&value2=30&field7=note&test7=present": ["bo"],
        'where={"boss.age":34}': ["bo"],
        "q=COLD": ["bo"],
        "q=cold&field=age&test=lt&value=40": [],
    }.items():
        assert keys_in(operator, f"{PEOPLE}?{query}") == wanted
    assert operator.get(f"{PEOPLE}/export?q=cold").text.splitlines()[1:] == ["bo,50,'=Cold chain,ana,,,"]
    people.create({"name": str, "note": str}, key="name", search=["note"])
    found = [keys_in(operator, f"{PEOPLE}?{query}") for query in ("q=chains", "q=ana&sort=age", "q=zzqx")]
    assert found == [["bo"], ["ana"], []]


def test_each_condition_is_kept_and_there_is_room_for_another(people, operator):
    people.put({"name": "bo", "age": 50})
    response = operator.get(f"{PEOPLE}?field=&field2=age&test2=gt&value2=30&field3=age&test3=lt&value3=40")
    assert re.findall(r'id="value\d*" name="\w+" value="(\d*)"', response.text) == ["30", "40", ""]
    assert exported(operator, response) == ["ana"]


def test_a_key_or_a_whole_email_is_found_in_fields_that_are_not_searched(people, operator):
    people.create({"name": str, "note": str}, key="name", search=["note"])
    people.put([{"name": "di", "mail": "Ána@Example.com"}, {"name": "cy", "mail": "diÁna@example.com"}])
    people.put([{"name": "al", "note": "Asks for ana and di"}, {"name": "zo", "note": "Ana"}])
    assert keys_in(operator, f"{PEOPLE}?q=+Ána@example.COM+")[0] == "di"
    assert "cy" not in keys_in(operator, f"{PEOPLE}?q=Ána@example.com")
    assert "di" not in keys_in(operator, f"{PEOPLE}?q=Ána@example.com&field=age&test=present")
    found = operator.get(f"{PEOPLE}?q=ana")
    assert keys_on(found) == exported(operator, found) == ["ana", "zo", "al"]
    assert exported(operator, operator.get(f"{PEOPLE}?q=ana&sort=-name")) == ["zo", "ana", "al"]


@pytest.mark.slow
def test_weaker_matches_are_shown_below_a_line_and_are_not_exported(people, client_of, monkeypatch, tmp_path):
    monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", DEFAULT_MODEL)
    memory = Memory(f"sqlite:///{tmp_path}/store.db", collections_url=people._project.url)
    tickets, operator = memory.collection("tickets"), client_of(memory).signed_in(None)
    tickets.create({"subject": str}, search=["subject"])
    tickets.put([{"subject": each} for each in ("Wrong size was sent", "Order has not arrived", "Is it back in stock")])
    found = operator.get("/collections/tickets?q=shoes do not fit")
    assert re.search("1 record .*Wrong size.*Weaker matches.*Order has not", words(found))
    assert exported(operator, found) == ["1"]
    assert "Remove 1 record from" in operator.get(operator.link(found, "Remove the matches")).text
    found = operator.get("/collections/tickets?q=parcel tracking number")
    assert ("No close match" in found.text, keys_on(found)[0]) == (True, "2")


def test_a_collection_with_no_search_fields_says_so_and_offers_them(people, operator):
    people.update("ana", {"note": "Ships cold chains"})
    before, found = people.schema(), operator.get(f"{PEOPLE}?q=chain+shipping")
    assert (keys_on(found), "has no search fields" in found.text) == ([], True)
    address = operator.link(found, "Choose fields")
    assert re.findall(r'name="search" value="(\w+)"', operator.get(address).text) == ["name", "note", "boss", "mail"]
    assert [operator.post(address, data={"search": each}).status_code for each in ([], ["age"])] == [422, 400]
    found = operator.post(address, data={"search": ["note"]})
    assert (keys_on(found), "has no search fields" in found.text) == (["ana"], False)
    assert people.schema() == replace(before, search=["note"])


def test_a_search_shows_the_part_of_a_long_text_that_matches(people, operator):
    people.create({"name": str, "note": str}, key="name", search=["note"])
    people.update("ana", {"note": "Calls often. " * 500 + "Wants a <b>kayak</b>."})
    for query in ("q=kayak", "q=kayak&sort=age"):
        assert "Wants a &lt;b&gt;kayak&lt;/b&gt;." in operator.get(f"{PEOPLE}?{query}").text


@pytest.mark.parametrize(
    "query", ["field=age&value=x", "field=nope", "field=age&test=x&value=1", "where=[", "where=1", "sort=more"]
)
def test_a_bad_filter_is_explained_beside_its_form(people, operator, query):
    response = operator.get(f"{PEOPLE}?{query}")
    assert response.status_code == 422
    assert "Filter and sort" in response.text


def test_counting_stops_at_a_bound_unless_it_is_asked_for(people, operator, monkeypatch):
    monkeypatch.setattr(record_lists, "MOST_COUNTED", 55)
    people.put([{"name": f"p{number}"} for number in range(60)])
    assert "Over 55 records" in operator.get(PEOPLE).text
    assert "61 records" in operator.get(f"{PEOPLE}?count=1").text


def test_a_new_key_loses_the_spaces_around_it(people, operator):
    added = operator.post(f"{PEOPLE}/add", data={"field-name": " bo\u00a0"})
    assert "Added record bo of people. The spaces around its key were left out." in added.text
    assert "needs a key" in operator.post(f"{PEOPLE}/add", data={"field-name": " "}).text
    assert keys_in(operator, PEOPLE) == ["ana", "bo"]


def test_saving_returns_to_the_record_and_a_notice_names_its_collection(memory, people, operator):
    memory.collection("pets").create({"name": str})
    saved = operator.edit(f"{ANA}&back=/collections/pets", **{"field-age": "35"})
    assert (saved.url.path, "Saved record ana of people." in saved.text) == (f"{PEOPLE}/record", True)
    deleted = operator.edit(operator.link(saved, "Delete"))
    assert (deleted.url.path, "Deleted record ana of people." in deleted.text) == ("/collections/pets", True)


@pytest.mark.parametrize("key", ["ana", "ana "])
def test_adding_never_replaces(people, operator, key):
    response = operator.post(f"{PEOPLE}/add", data={"field-name": key, "field-note": "typed"})
    assert response.status_code == 422
    assert "another record has this one" in response.text
    assert 'value="typed"' in response.text
    assert people.get("ana")["age"] == 34


@pytest.mark.parametrize(
    ("field", "text"), [("age", "1.5"), ("age", "9" * 30), ("boss", "nobody"), ("mail", "taken"), ("more", "[]")]
)
def test_a_refused_value_is_kept_with_its_error(people, operator, field, text):
    people.put({"name": "bo", "mail": "taken"})
    before = people.get("ana")
    response = operator.edit(ANA, **{f"field-{field}": text})
    assert response.status_code == 422
    assert f'name="field-{field}" aria-invalid' in response.text
    assert people.get("ana") == before


@pytest.mark.parametrize(("call", "step"), [("update", "edit"), ("remove_where", "delete")])
def test_a_write_between_the_check_and_the_change_is_a_conflict(people, operator, monkeypatch, call, step):
    original = getattr(Collection, call)

    def overtaken(*arguments, **options):
        people.put(people.get("ana") | {"note": "theirs"})
        return original(*arguments, **options)

    monkeypatch.setattr(Collection, call, overtaken)
    response = operator.edit(f"{PEOPLE}/record/{step}?key=ana", **{"field-note": "mine"})
    assert response.status_code == 409
    assert "theirs" in response.text
    assert people.get("ana")["note"] == "theirs"


@pytest.mark.usefixtures("on_each_database")
def test_a_record_with_the_most_fields_is_edited_and_deleted(memory, operator):
    wide = memory.collection("wide")
    wide.create({f"f{number}": int for number in range(299)})
    wide.put({"f0": 0})
    operator.edit("/collections/wide/record/edit?key=1", **{"field-f298": "7"})
    assert wide.get(1)["f298"] == 7
    operator.edit("/collections/wide/record/delete?key=1")
    assert wide.count() == 0


def test_a_record_that_others_link_to_stays(people, operator):
    people.update("ana", {"boss": "ana"})
    seen = operator.hidden(operator.get(f"{PEOPLE}/record/delete?key=ana"), "seen")
    people.put({"name": "bo", "boss": "ana"})
    assert "1 in people, by boss" in operator.post(f"{PEOPLE}/record/delete?key=ana", data={"seen": seen}).text
    assert people.count() == 2


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.parametrize("key", ["", "../a b\r\n?#%", datetime(2026, 4, 3, tzinfo=UTC) + timedelta(microseconds=1)])
def test_any_key_and_any_name_have_an_address(memory, operator, key):
    odd = memory.collection('import/"é"')
    odd.create({"k": type(key)}, key="k")
    odd.put({"k": key})
    address = "/collections"
    for _ in range(2):
        address = html.unescape(re.search(r'<th scope="row"><a href="([^"]*)"', operator.get(address).text)[1])
    assert operator.get(address).status_code == 200
    disposition = operator.get(address.partition("/record?")[0] + "/export").headers["content-disposition"]
    assert re.fullmatch(r'attachment; filename="import-[\d-]+\.csv"', disposition)


def test_a_user_sees_no_collection(people, ada):
    for step in ("remove", "drop", "search-fields"):
        assert ada.get(f"{PEOPLE}/{step}").status_code == ada.post(f"{PEOPLE}/{step}").status_code == 403
    for step in (
        "export/progress",
        "export/download",
        "people/search-fields/progress",
        "import/preview",
        "import/progress",
    ):
        assert ada.get(f"/collections/{step}?id=1").status_code == 403
    for address in ("/collections", PEOPLE, f"{PEOPLE}/export", f"{PEOPLE}/record?key=ana", IMPORT):
        assert ada.get(address).status_code == 403
    for address in (ANA, f"{PEOPLE}/add", f"{PEOPLE}/record/delete?key=ana", IMPORT, CONFIRM):
        assert ada.post(address).status_code == 403


@pytest.mark.slow
def test_with_redis_alone_the_page_says_what_to_set(redis_server, project, client_of):
    operator = client_of(Memory(redis_server.url)).signed_in(None)
    for address in ("/collections", IMPORT, PEOPLE):
        assert "FLOW_MEMORY_COLLECTIONS_URL" in operator.get(address).text


@pytest.mark.slow
def test_importing_the_manager_loads_no_database():
    code = "import sys, flow_memory.manager.app; assert not {'sqlalchemy', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
