"""Files, backups, the command line and the nodes."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from flow_memory import Conflict, InvalidInput, Memory, StoreUnavailable
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.cli.main import main
from tests.collections.test_records import WHOLE, Customer


def quiet(done, total):
    return None


def test_a_file_makes_a_collection(memory, tmp_path):
    (file := tmp_path / "parts.csv").write_text(
        "code;name;price\n00123;Red valve;1,50\n00124;Pipe;12,00\n00124;Pipe;12,00\n"
    )
    parts = memory.collection("parts")
    trial = parts.import_file(file, key="code", dry_run=True, search="name")
    assert (trial.added, trial.created, trial.schema.search, memory.collections()) == (2, True, ["name"], [])
    assert "repeat an earlier row" in trial.notes[-1]
    assert parts.import_file(file, key="code", search="name").schema == trial.schema == parts.schema()
    assert parts.search("valve")[0].record["code"] == "00123" and parts.count({"price": 1.5}) == 1


def test_an_import_is_all_or_none_and_keeps_the_fields_that_the_file_lacks(contacts, tmp_path):
    file, before = tmp_path / "contacts.csv", contacts.find()
    rows = "Email,Company ID\nana,2\n" + "".join(f"n{number},1\n" for number in range(1500))
    for last, message in [
        ("x,9", "row 1,?503: .* no record '9'"),
        ("ana,1", "row 1,?503: .* also that of .*row 2"),
        (",1", "no 'email'"),
    ]:
        file.write_text(rows + last)
        for dry_run in (True, False):
            with pytest.raises(InvalidInput, match=message):
                contacts.import_file(file, dry_run=dry_run)
    assert contacts.find() == before
    file.write_text(rows)
    done = contacts.import_file(file)
    assert (done.added, done.updated, contacts.get("ana")) == (1500, 1, before[0] | {"company_id": 2})


def test_a_blank_cell_takes_the_default_and_an_idempotency_key_stands_for_one_files_keys(memory, tmp_path, caplog):
    customers, file = memory.collection("customers"), tmp_path / "customers.csv"
    customers.create(Customer, key="id")
    for rows in ("a,Ada,", "b,Bo,1.50", "b,Bob,1.50"):
        file.write_text(f"ID,Name,Owed\n{rows}")
        customers.import_file(file, search="Name", idempotency_key="k")
    assert [(each["name"], str(each["owed"])) for each in customers.find()] == [("Ada", "0.00"), ("Bo", "1.50")]
    assert caplog.text.count("other contents") == 1


@pytest.mark.parametrize("extension", ["csv", "jsonl"])
def test_an_export_comes_back(contacts, tmp_path, extension):
    contacts.put([WHOLE, {"email": "=1+1", "notes": "@x"}, *({"email": f"n{number}"} for number in range(300))])
    before = contacts.find()
    assert contacts.export(tmp_path / f"all.{extension}") == contacts.remove_where({})
    contacts.import_file(tmp_path / f"all.{extension}")
    assert repr(contacts.find()) == repr(before)


def everything(memory):
    return repr(
        [(name, memory.collection(name).schema(), memory.collection(name).find()) for name in memory.collections()]
    )


def test_a_backup_moves_collections_between_databases(memory, companies, contacts, tmp_path, postgres_url):
    contacts.put(WHOLE)
    companies.create({"id": int, "name": str, "country": str, "owner": str}, key="id", links={"owner": "contacts"})
    companies.update(1, {"owner": "ana"})
    notes = memory.collection("notes")
    notes.create({"text": str})
    notes.remove(notes.put({"text": "gone"}))
    memory.scope("project").put("key", 1)
    file = tmp_path / "backup"
    assert backup(memory, file, quiet) == (1, 7)
    for url in (f"sqlite:///{tmp_path}/moved.db", postgres_url(True)):
        moved = Memory(collections_url=url)
        assert restore(moved, file, quiet, only="collections") == (0, 0, 7)
        assert everything(moved) == everything(memory) and moved.collection("contacts").search("fish")
        assert moved.collection("notes").put({"text": "new"}) == 2
        with pytest.raises(Conflict, match="already has records"):
            restore(moved, file, quiet, only="collections")
        assert restore(moved, file, quiet, replace=True) == (1, 0, 7) and everything(moved) == everything(memory)


def test_a_store_with_no_database_neither_drops_nor_overwrites_a_backups_collections(
    memory, contacts, tmp_path, redis_server, monkeypatch
):
    memory.scope("project").put("key", 1)
    backup(memory, file := tmp_path / "backup", quiet)
    monkeypatch.delenv("FLOW_MEMORY_COLLECTIONS_URL")
    with pytest.raises(InvalidInput, match="FLOW_MEMORY_COLLECTIONS_URL"):
        restore(fleet := Memory(redis_server.url), file, quiet)
    assert fleet.scope("project").keys() == [] and restore(fleet, file, quiet, only="store") == (1, 0, 0)
    with pytest.raises(InvalidInput, match="has collections"):
        backup(fleet, file, quiet)


def test_a_newer_format_is_refused(contacts, collections_url, request):
    def set_version(number):
        if collections_url.startswith("sqlite"):
            with closing(sqlite3.connect(collections_url.removeprefix("sqlite:///"))) as plain:
                plain.executescript(f"UPDATE _catalog SET version = {number}")
        else:
            request.getfixturevalue("postgres_server").run(
                f"UPDATE flow_memory._catalog SET version = {number}", collections_url
            )

    set_version(2)
    try:
        with pytest.raises(StoreUnavailable, match="format version 2"):
            contacts.put({"email": "new"})
    finally:
        set_version(1)


def test_the_command_line(contacts, tmp_path, capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        printed = capsys.readouterr()
        return printed.out + printed.err

    assert "contacts    4" in run("collections", "list")
    assert json.loads(run("collections", "list", "--json"))[0]["schema"]["fields"]["id"] == "int"
    (ana,) = json.loads(
        run("collections", "find", "contacts", "--where", '{"spend": 0.1}', "--expand", "company_id", "--json")
    )
    assert (ana["spend"], ana["company_id"]["name"]) == ("0.10", "Frio")
    shown = run("collections", "find", "contacts", "--order-by", "-age", "--limit", "1")
    assert "Buys ice" in shown and "1 of 4 records" in shown
    assert "ana" in run("collections", "search", "contacts", "frozen")
    assert "Did you mean 'contacts'" in run("collections", "find", "contact", status=1)
    run("collections", "export", "contacts", tmp_path / "out.csv")
    assert "Would add 4 records" in run(
        "collections", "import", "copy", tmp_path / "out.csv", "--key", "email", "--dry-run"
    )
    assert "--yes" in run("collections", "drop", "contacts", status=1)
    assert "6 records" in run("backup", tmp_path / "backup")
    report = run("doctor")
    assert "2 collections in" in report and "s3cret" not in report
    assert "4 records" in run("collections", "drop", "contacts", "--yes")


@pytest.mark.parametrize("collections_url", ["postgres"], indirect=True)
def test_the_nodes_use_the_blocks_database(prefect_server, contacts, collections_url, tmp_path, project, monkeypatch):
    import asyncio

    from prefect import flow, unmapped

    from flow_memory.nodes import FlowMemoryStore, aio
    from flow_memory.nodes import collections as nodes

    FlowMemoryStore(url=f"sqlite:///{tmp_path}/memory.db", collections_url=collections_url).save(project)
    monkeypatch.delenv("FLOW_MEMORY_COLLECTIONS_URL")
    monkeypatch.setenv("FLOW_MEMORY_BLOCK", project)

    @flow
    def blocking():
        keys = nodes.put_records.map("contacts", [{"email": "x", "notes": "Sells kelp"}, {"email": "y"}]).result()
        nodes.update_record.map("contacts", keys, unmapped({"spend": Decimal("2.50")})).result()
        with pytest.raises(InvalidInput, match="would take this dict apart"):
            nodes.put_records.map("contacts", {"email": "z"})
        return (
            nodes.remove_record("contacts", "y"),
            nodes.find_records("contacts", {"spend": 2.5}),
            nodes.open_search("contacts", "kelp"),
        )

    @flow
    async def awaited():
        return await aio.collections.get_record("contacts", "x"), await aio.collections.open_search(
            "contacts", where={"spend": 2.5}
        )

    removed, records, hits = blocking()
    assert removed and records == [hits[0].record] == [contacts.get("x")]
    record, hits = asyncio.run(awaited())
    assert [record] == [hit.record for hit in hits] == records


def test_the_fixture_hides_the_developers_collections(contacts, flow_memory):
    assert flow_memory.collections() == Memory().collections() == []
