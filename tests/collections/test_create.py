"""Creating a collection, and changing it while it has records."""

import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from pydantic import BaseModel

from flow_memory import Conflict, InvalidInput, LimitExceeded, Memory, NotFound, Schema


def test_create_adds_fields_indexes_links_and_search(memory, companies, caplog):
    class Before(BaseModel):
        code: str
        company: int | None = None
        title: str | None = None

    class After(Before):
        price: Decimal = Decimal("1.50")
        note: str | None = None

    parts = memory.collection("parts")
    parts.create(Before, key="code", index="company")
    parts.put({"code": "a", "company": 1, "title": "Red valve"})
    for _ in range(2):
        parts.create(After, key="code", index="price", unique="title", search="title", links={"company": "companies"})
    assert parts.get("a") == {"code": "a", "company": 1, "title": "Red valve", "price": Decimal("1.50"), "note": None}
    assert len(parts.search("valves", {"company.country": "PT", "price": 1.5})) == 1
    with pytest.raises(Conflict):
        companies.remove(1)
    parts.update("a", {"note": "Leaks"})
    parts.create(After, key="code", search="note")
    assert len(parts.search("leak")) == len(parts.search("valve")) == 1

    schema = parts.schema()
    assert caplog.text == ""
    parts.create(Before, key="code")  # a worker that has not been upgraded
    assert parts.schema() == schema and "(price, note)" in caplog.text
    assert (schema.index, schema.search, schema.links) == (
        ["company", "price"],
        ["title", "note"],
        {"company": "companies"},
    )


def test_a_change_that_the_records_would_not_survive_is_refused(memory, companies):
    class Stricter(BaseModel):
        id: int
        owner: str

    fields, things = {"id": int, "company": int, "text": str}, memory.collection("things")
    things.create(fields, key="id")
    things.put([{"id": 1, "company": 9, "text": "x" * 2000}, {"id": 2, "company": 9}])
    for given, options, error, message in [
        (fields | {"company": str}, {}, InvalidInput, "is int, and cannot become str"),
        (fields, {"key": "company"}, InvalidInput, "cannot become 'company'"),
        (Stricter, {}, InvalidInput, "'owner' .* cannot be required"),
        (fields | {"new": int}, {"unique": ["company"]}, Conflict, "cannot be unique"),
        (fields, {"index": ["text"]}, LimitExceeded, "1,024 bytes"),
        (fields, {"links": {"company": "companies"}}, InvalidInput, "not keys of 'companies'"),
        (fields, {"links": {"company": "compnies"}}, InvalidInput, "Did you mean 'companies'"),
        (fields, {"links": {"text": "companies"}}, InvalidInput, "must be of type int"),
        (fields, {"index": ["txt"]}, InvalidInput, "Did you mean 'text'"),
        (fields, {"search": ["company"]}, InvalidInput, "search takes a field of type str"),
        ({"id": int, "a.b": int}, {}, InvalidInput, "cannot name a field"),
        ({"id": int, "data": bytes}, {}, InvalidInput, "cannot have the type 'bytes'"),
        ({"id": int, "either": int | str}, {}, InvalidInput, "'either' cannot have the type"),
        ({"id": int, "when": "datetme"}, {}, InvalidInput, "Did you mean 'datetime'"),
    ]:
        with pytest.raises(error, match=message):
            things.create(given, **{"key": "id"} | options)
    assert things.schema() == Schema(fields, "id") and things.count() == 2


def test_names_are_only_names(memory):
    names = [
        "Name",
        "name",
        'a"; DROP TABLE x; --',
        "xmin",
        "_row",
        "select",
        "%s",
        "价格",
        "é" * 200,
        "é" * 199,
        ":x",
        "?",
    ]
    for collection in ('"; --', "é" * 512, "é" * 511):
        odd = memory.collection(collection)
        odd.create(dict.fromkeys(names, str), key="_row", index=names, unique=names[:3], search=names)
        record = {name: f"v{number}" for number, name in enumerate(names)}
        odd.put(record)
        assert odd.find(record, order_by=names) == [odd.search("v3")[0].record] == [record]
        assert odd.aggregate(group_by=names) == [record | {"count": 1}]


def test_another_memorys_change_is_seen_at_once(memory, companies, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "9")  # which has connections and a catalog of its own
    other = Memory().collection("companies")
    other.create({"id": int, "name": str, "country": str, "city": str}, key="id")
    assert companies.update(1, {"city": "Porto"})["city"] == "Porto"
    other.drop()
    with pytest.raises(NotFound):
        companies.get(1)
    other.create({"code": str}, key="code")
    assert companies.put({"code": "x"}) == "x"


def test_people_can_read_the_tables_and_the_database_guards_the_links(contacts, collections_url, project, request):
    tables = f"{project.replace('-', '_')}_contacts JOIN {project.replace('-', '_')}_companies ON company_id = id"
    query = f"SELECT email, name, CAST(spend AS TEXT) FROM {tables} WHERE age > 30 ORDER BY email"
    orphan = f"DELETE FROM {project.replace('-', '_')}_companies"
    if collections_url.startswith("sqlite"):
        with closing(sqlite3.connect(collections_url.removeprefix("sqlite:///"), isolation_level=None)) as plain:
            assert plain.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            rows = plain.execute(query).fetchall()
            with pytest.raises(sqlite3.IntegrityError):
                plain.executescript(f"PRAGMA foreign_keys = ON; {orphan}")
    else:
        server, url = (
            request.getfixturevalue("postgres_server"),
            f"{collections_url}?options=-csearch_path%3Dflow_memory",
        )
        rows = server.run(query, url)
        with pytest.raises(Exception, match="foreign key"):
            server.run(orphan, url)
    assert rows == [("ana", "Frio", "0.10"), ("cy", "Kälte", None)]
