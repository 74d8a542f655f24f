"""Importing files into a collection, and exporting them from it."""

import pytest

from flow_memory import InvalidInput
from tests.collections.test_records import WHOLE, Customer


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
