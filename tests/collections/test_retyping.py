"""An import's `as_text` and `as_decimal`, which change a field's type in the stored records too."""

from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from flow_memory import Conflict, InvalidInput
from flow_memory.cli.main import main
from flow_memory.collections.catalog import RECEIPTS
from flow_memory.collections.queries import PAGE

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
    assert (done.added, done.unchanged) == (1, 1) and "makes the field 'sku' text" in done.notes[1]
    assert "row 2: The key '0341' makes a new record beside '341'" in done.notes[0]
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
def test_a_later_file_that_doubles_a_record_of_the_number_key_is_warned_of(load):
    load("sku\n341\n7\n", key="sku")
    load("sku\nA1\n", as_text="sku")
    assert load("sku\n007\n7\n0999\n").notes == []
    assert "row 3: The key '0341' makes a new record beside '341'" in load("sku\n007\n0341\n").notes[0]


@only_on_sqlite
@pytest.mark.parametrize("option", ["as_text", "as_decimal"])
def test_stored_numbers_become_what_a_file_says(things, load, option):
    things.create({"id": int, "x": float, "y": Decimal}, key="id")
    load(text := "id,x,y\n1,5,1.50\n2,10000000000000000,100\n3,0.00001,0.0000001\n")
    assert load(text, **{option: ["x", "y"]}).unchanged == 3


def test_earlier_writes_can_be_repeated_and_forgotten(memory, things, load):
    things.create({"user": int, "note": str, "bin": int}, owner="user")
    key = things.put({"user": 7, "note": "private", "bin": 1}, idempotency_key="put")
    things.update(key, {"note": "secret"}, idempotency_key="update")
    load("user,bin\n8,01\n", as_text=["user", "bin"])
    assert things.update(key, {"note": "secret"}, idempotency_key="update") == things.get(key)
    load("id,user\nA1,8\n", as_text="id")
    assert things.put({"user": "7", "note": "private", "bin": "1"}, idempotency_key="put") == str(key)
    assert memory.forget_user("7").records == 1
    assert "secret" not in things._project.read(lambda session: str(session.execute(RECEIPTS.select()).all()))


@only_on_sqlite
def test_a_repeat_that_is_skipped_changes_no_type(things, load):
    load("id,x\n1,5\n", idempotency_key="today")
    assert load("id,x\n1,05\n", idempotency_key="today", as_text="x").notes == []
    assert things.find() == [{"id": 1, "x": 5}]


def test_a_loop_during_which_the_key_becomes_text_is_ended(things, load):
    things.create({"id": int}, key="id")
    things.put([{"id": number} for number in range(PAGE + 1)])
    next(loop := things.iterate())
    load("id\nA1\n", as_text="id")
    with pytest.raises(Conflict, match="Begin the loop again"):
        list(loop)


@only_on_sqlite
def test_a_key_of_dates_stays_one(load):
    load(days := "day\n25/1/2026\n", key="day")
    with pytest.raises(InvalidInput, match="The key 'day' cannot become text"):
        load(days, as_text="day")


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
