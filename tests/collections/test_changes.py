"""What an import reports as changed, and that unchanged records are not written."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
import sqlalchemy as sa

from flow_memory import Conflict, Memory
from flow_memory.collections.results import FieldChange
from flow_memory.search import embeddings
from flow_memory.search.vectors import encoded
from tests.collections.test_records import WHOLE

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


@contextmanager
def rows_written():
    """Yield a list that gets the parameters of each write to a collection's records, words or vectors."""
    rows = []

    def note(connection, cursor, statement, parameters, context, is_many):
        if statement.startswith(("INSERT", "UPDATE", "DELETE")) and not any(
            name in statement for name in ("_receipts", "_collections", "_catalog")
        ):
            rows.extend(parameters if is_many else [parameters])

    sa.event.listen(sa.Engine, "after_cursor_execute", note)
    try:
        yield rows
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", note)


def counts(report):
    assert report.changed + report.unchanged == report.updated
    return report.added, report.changed, report.unchanged


def test_only_what_differs_is_reported_and_written(memory, tmp_path):
    parts, file = memory.collection("parts"), tmp_path / "parts.csv"
    rows = [f"{number},Part {number},{number}.50" for number in range(200)]
    file.write_text("\n".join(["id,name,price", *rows]))
    assert counts(parts.import_file(file, key="id")) == (200, 0, 0)
    rows[7], rows[150] = "7,Valve,", "150,Part 150,9.00"
    file.write_text("\n".join(["id,name,price", *rows, "200,New,1.00"]))
    trial = parts.import_file(file, dry_run=True)
    assert parts.get(7)["name"] == "Part 7"
    with rows_written() as written:
        done = parts.import_file(file, if_matches=trial.digest)
    assert counts(trial) == counts(done) == (1, 2, 198) and len(written) == 3
    assert trial.changes == done.changes
    assert done.changes == [
        FieldChange(7, "name", "Part 7", "Valve"),
        FieldChange(7, "price", Decimal("7.50"), None),
        FieldChange(150, "price", Decimal("150.50"), Decimal("9.00")),
    ]


@pytest.mark.parametrize("rows", ["1,999.75\n2,4.00", "1,1.75\n2,400.00", "1,1.75\n3,4.00"])
def test_a_dry_run_approves_only_the_values_that_it_read(memory, tmp_path, rows):
    parts, file = memory.collection("parts"), tmp_path / "parts.csv"
    parts.create({"id": int, "price": Decimal}, key="id")
    parts.put(stored := {"id": 1, "price": Decimal("1.50")})
    file.write_text("id,price\n1,1.75\n2,4.00")
    trial = parts.import_file(file, dry_run=True)
    file.write_text(f"id,price\n{rows}")
    with pytest.raises(Conflict, match="the file has changed since the dry run"):
        parts.import_file(file, if_matches=trial.digest)
    assert parts.find() == [stored]


@pytest.mark.parametrize("extension", ["csv", "jsonl"])
def test_an_export_changes_nothing_and_neither_does_the_same_put(contacts, tmp_path, extension):
    contacts.put(WHOLE)
    contacts.export(file := tmp_path / f"all.{extension}")
    with rows_written() as written:
        done = contacts.import_file(file)
        assert contacts.put([WHOLE, {"email": "di"}]) == [WHOLE["email"], "di"]
        assert contacts.update(WHOLE["email"], {"company_id": 2}) == WHOLE
    assert (counts(done), done.changes, written) == ((0, 0, 5), [], [])


def test_a_file_with_some_fields_is_compared_in_those(contacts, tmp_path):
    (file := tmp_path / "links.csv").write_text("email,company_id\nana,1\nbo,2\ncy,\ndi,\n")
    done = contacts.import_file(file)
    assert counts(done) == (0, 2, 2)
    assert done.changes == [FieldChange("bo", "company_id", 1, 2), FieldChange("cy", "company_id", 2, None)]
    assert contacts.get("bo")["tags"] == ["vip"]


def test_equal_values_that_read_back_differently_are_written(contacts):
    for field, old, new in [
        ("spend", Decimal("1.5"), Decimal("1.50")),
        ("seen", NOON, NOON.astimezone(timezone(timedelta(hours=1)))),
        ("seen", NOON, NOON.replace(tzinfo=None)),
        ("tags", [1, [0]], [True, [0]]),
        ("tags", [1], [1.0]),
        ("more", {"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ("notes", None, ""),
    ]:
        contacts.put({"email": "di", field: old})
        contacts.put({"email": "di", field: new})
        assert repr(contacts.get("di")[field]) == repr(new)


def test_an_unchanged_record_keeps_its_unique_value(companies):
    same, rival = companies.get(1), {"id": 2, "name": "Frio"}
    for records in ([same, rival], [rival, same]):
        with pytest.raises(Conflict, match="'name' is unique"):
            companies.put(records)
    assert [each["name"] for each in companies.find()] == ["Frio", "Kälte"]


def test_the_first_fifty_fields_are_listed(memory, tmp_path):
    grid, file = memory.collection("grid"), tmp_path / "grid.csv"
    for value in "xy":
        file.write_text("id,a,b,c\n" + "".join(f"{number},{value},{value},{value}\n" for number in range(1100)))
        done = grid.import_file(file, key="id")
    assert (counts(done), len(done.changes), done.changes[-1]) == ((0, 1100, 0), 50, FieldChange(16, "b", "x", "y"))


def test_only_a_changed_text_is_embedded_again(contacts, tmp_path, monkeypatch):
    class Model:
        name = "listening"

        def embed(self, texts):
            embedded.extend(texts)
            return [encoded([1.0, float(len(text))]) for text in texts]

    embedded = []
    monkeypatch.setitem(embeddings._loaded, "listening", Model())
    monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", "listening")
    contacts = Memory().collection("contacts")
    assert contacts.embed() == 2
    embedded.clear()
    (file := tmp_path / "notes.csv").write_text("email,notes\nana,Ships frozen fish\ncy,Buys kelp\ned,Sells nets\n")
    assert counts(contacts.import_file(file)) == (1, 1, 1)
    assert sorted(embedded) == ["Buys kelp", "Sells nets"] and contacts.embed() == 0


def test_a_repeat_gives_the_first_counts(contacts, tmp_path):
    (file := tmp_path / "ages.csv").write_text("email,age\nana,35\nbo,29\n")
    first, repeat = (contacts.import_file(file, idempotency_key="today") for _ in range(2))
    assert counts(first) == counts(repeat) == (0, 1, 1)
    assert (len(first.changes), repeat.changes) == (1, []) and "An earlier import" in repeat.notes[-1]
