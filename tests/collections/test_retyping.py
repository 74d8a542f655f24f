"""An import's `as_text` and `as_decimal`, which change a field's type in the stored records too."""

from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from flow_memory import Conflict, InvalidInput
from flow_memory.cli.main import main

only_on_sqlite = pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)


def test_a_key_becomes_text_and_its_records_keep_all_else(things, load):
    load("SKU,Name,Shelf\n4242,Blue pen,1\n341,Ink,2\n", key="sku", search="name")
    things.create({"sku": int, "name": str, "shelf": int}, key="sku", index="name", unique="shelf")
    tomorrow = "SKU,Name,Shelf\n0341,Pad,3\n4242,Blue pen,1\n"
    with pytest.raises(InvalidInput, match=r"Pass as_text=\['SKU'\] to make the field text"):
        load(tomorrow)
    trial = load(tomorrow, as_text=["SKU"], dry_run=True)
    assert things.get(341)["name"] == "Ink"
    done = load(tomorrow, as_text=["SKU"], if_matches=trial.digest)
    assert (done.added, done.unchanged) == (1, 1) and "'sku' was changed from int to str" in done.notes[0]
    assert [(each["sku"], each["shelf"]) for each in things.find()] == [("0341", 3), ("341", 2), ("4242", 1)]
    assert things.search("pen")[0].record == things.get("4242")
    with pytest.raises(Conflict, match="unique"):
        things.put({"sku": "7", "shelf": 1})
    assert load(tomorrow, as_text=["SKU"]).unchanged == load(tomorrow).unchanged == 2


def test_each_type_is_converted_beside_links_and_all_or_none(contacts, load):
    contacts.update("ana", {"born": date(1990, 2, 1), "rating": 0.1, "active": True})
    before, options = contacts.find(), {"as_text": ["spend", "born", "active"], "as_decimal": ["age", "rating"]}
    header = "email,age,spend,born,active,rating,company_id\n"
    with pytest.raises(InvalidInput, match="has no record '9'"):
        load(header + "ed,4.5,,,,,9\n", into=contacts, **options)
    assert contacts.find() == before
    load(header + "ed,4.5,,,,,2\n", into=contacts, **options)
    changed = {"age": Decimal(34), "spend": "0.10", "born": "1990-02-01", "rating": Decimal("0.1"), "active": "true"}
    assert repr(contacts.get("ana")) == repr(before[0] | changed)
    assert [each["email"] for each in contacts.find(order_by="age")] == ["ed", "bo", "ana", "cy", "di"]


@only_on_sqlite
def test_a_default_is_converted_too(things, load):
    class Part(BaseModel):
        id: int
        bin: int = 7

    things.create(Part, key="id")
    load("id,bin\n1,01\n", as_text="bin")
    assert things.get(things.put({"id": 2}))["bin"] == "7"


@only_on_sqlite
def test_what_cannot_change_its_type_is_refused(contacts, companies, load):
    for text, into, options, message in [
        ("id\n1\n", companies, {"as_text": "id"}, "one end of a link"),
        ("email,company_id\na,1\n", contacts, {"as_text": "company_id"}, "one end of a link"),
        ("id\n1\n", companies, {"as_decimal": "id"}, "key takes a field of type"),
        ("email,notes\na,1\n", contacts, {"as_decimal": "notes"}, "is str, and cannot become Decimal"),
        ("email,tags\na,1\n", contacts, {"as_text": "tags"}, "is list, and cannot become str"),
        ("email,age\na,1\n", contacts, {"as_text": "aeg"}, "no column 'aeg'. Did you mean 'age'"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            load(text, into=into, **options)


@only_on_sqlite
def test_the_command_advises_the_flag_that_allows_fractions(things, load, tmp_path, capsys):
    load("id,Bin,Unit Price\n1,7,3\n", as_text="Bin")
    (tmp_path / "t.csv").write_text("id,Bin,Unit Price\n2,08,4.5\n")
    command = ["collections", "import", "things", str(tmp_path / "t.csv")]
    assert main(command) == 1 and "Pass --as-decimal 'Unit Price' to allow fractions." in capsys.readouterr().err
    assert main([*command, "--as-decimal", "Unit Price"]) == 0
    assert [(each["bin"], each["unit_price"]) for each in things.find()] == [("7", 3), ("08", Decimal("4.5"))]
