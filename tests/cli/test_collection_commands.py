"""The `flow-memory collections` commands."""

import json

from flow_memory.cli.main import main
from tests.collections import conftest as fixtures

collections_url = fixtures.collections_url
memory = fixtures.memory
companies = fixtures.companies
contacts = fixtures.contacts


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
    contacts.update("bo", {"notes": "Calls often. " * 500 + "Wants a kayak."})
    shown = run("collections", "search", "contacts", "kayak")
    assert "… Calls often." in shown and "Wants a kayak." in shown and shown.count("Calls") < 50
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


def test_an_import_shows_what_it_changes(contacts, tmp_path, capsys):
    (file := tmp_path / "new.csv").write_text(
        "email,age,notes\nana,35,Ships frozen fish\nbo,29,\ncy,51,Buys ice \ned,1,\n"
    )
    command = ["collections", "import", "contacts", str(file)]
    assert main([*command, "--dry-run"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Key  Field  Old         New",
        "ana  age    34          35",
        "cy   notes  'Buys ice'  'Buys ice '",
        "Would add 1 record to 'contacts', change 2, and leave 1 unchanged.",
    ]
    assert main([*command, "--json"]) == 0
    done = json.loads(capsys.readouterr().out)
    assert (done["changed"], done["unchanged"]) == (2, 1)
    assert done["changes"][0] == {"key": "ana", "field": "age", "old": 34, "new": 35}
