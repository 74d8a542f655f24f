"""The operator's pages of collections, without a browser."""

import html
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from flow_memory import Memory
from flow_memory.collections.collection import Collection
from flow_memory.manager import record_lists

PEOPLE = "/collections/people"
ANA = f"{PEOPLE}/record/edit?key=ana"
IMPORT, CONFIRM = "/collections/import/file", "/collections/import/confirm"


@pytest.fixture
def people(memory):
    people = memory.collection("people")
    fields = {"name": str, "age": int, "note": str, "boss": str, "mail": str, "seen": datetime, "more": dict}
    people.create(fields, key="name", unique=["mail"], links={"boss": "people"})
    people.put({"name": "ana", "age": 34, "more": {"$odd": 1.5}, "seen": datetime(2026, 4, 3, 9, tzinfo=UTC)})
    return people


def keys_in(client, address):
    """On all pages, following Next."""
    keys = []
    while address:
        response = client.get(address)
        assert response.status_code == 200
        keys += re.findall(r'<th scope="row"><a [^>]*><bdi>(.*?)</bdi>', response.text)
        following = re.search(r'rel="next" href="([^"]*)"', response.text)
        address = following and html.unescape(following[1])
    return keys


def confirmation(client, preview):
    return {name: client.hidden(preview, name) for name in ("preview", "seen")}


@pytest.mark.slow
@pytest.mark.parametrize("index", [[], ["flag", "price", "text"]])
def test_pages_follow_the_order_of_find_through_ties_and_missing_values(memory, operator, monkeypatch, index):
    monkeypatch.setattr(record_lists, "PAGE_SIZE", 3)
    things = memory.collection("things")
    things.create({"flag": bool, "price": Decimal, "text": str}, index=index)
    texts = ["", None, ".", "é\r\n" * 200]
    things.put([{"flag": [True, None, False][n % 3], "price": n % 4 or None, "text": texts[n % 4]} for n in range(13)])
    for order in ("-id", "flag", "-flag", "-price", "text", "-text"):
        wanted = [str(record["id"]) for record in things.find(order_by=order)]
        assert keys_in(operator, f"/collections/things?sort={order}") == wanted


def test_filters_and_searches_narrow_the_list_and_its_export(people, operator):
    people.put({"name": "bo", "age": 50, "note": "=Cold chain", "boss": "ana"})
    for query, wanted in {
        "field=age&test=gt&value=40": ["bo"],
        "field=note&test=missing": ["ana"],
        "field=seen&test=eq&value=2026-04-03": ["ana"],
        "field=seen&test=gt&value=2026-04-03": [],
        'where={"boss.age":34}': ["bo"],
        "q=COLD": ["bo"],
        "q=cold&field=age&test=lt&value=40": [],
    }.items():
        assert keys_in(operator, f"{PEOPLE}?{query}") == wanted
    assert operator.get(f"{PEOPLE}/export?q=cold").text.splitlines()[1:] == ["bo,50,'=Cold chain,ana,,,"]
    people.create({"name": str, "note": str}, key="name", search=["note"])
    found = [keys_in(operator, f"{PEOPLE}?{query}") for query in ("q=chains", "q=ana&sort=age", "q=zzqx")]
    assert found == [["bo"], ["ana"], []]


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


@pytest.mark.usefixtures("on_each_store")
def test_adding_never_replaces(people, operator):
    response = operator.post(f"{PEOPLE}/add", data={"field-name": "ana", "field-note": "typed"})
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


def test_a_user_sees_no_collection(people, ada):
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


@pytest.mark.parametrize(
    ("into", "text", "argument", "label"),
    [("", "day\n03/04/2026\n", "date_order", "Date order"), ("people", "name,zz\nbo,1\n", "ignore", "Ignore")],
)
def test_a_fault_in_an_import_names_the_field_that_mends_it(people, operator, into, text, argument, label):
    refused = operator.post(f"{IMPORT}?into={into}", files={"file": ("a.csv", text)})
    assert f"Set “{label}” to" in refused.text and f"{argument}=" not in refused.text
    assert f'<label for="{argument}">{label}</label>' in refused.text
