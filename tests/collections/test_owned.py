"""Exporting and erasing a user's records."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from flow_memory import AsyncMemory, Memory, NotFound, StoreUnavailable
from flow_memory.cli.main import main
from tests.collections import test_owner, test_search
from tests.collections.test_tools import ON_SQLITE

orders, with_model, models = test_owner.orders, test_search.with_model, test_search.models


def file_bytes(tmp_path):
    return b"".join(path.read_bytes() for path in tmp_path.glob("records.db*"))


def test_only_the_users_records_are_exported_and_erased(memory, orders):
    accounts, articles = memory.collection("accounts"), memory.collection("articles")
    accounts.create({"id": int}, key="id", owner="id")
    articles.create({"customer": str})
    accounts.put({"id": 7}), articles.put({"customer": "ada"})
    assert json.loads(memory.export_user("ada"))["records"] == {
        "orders": [{"id": 1, "customer": "ada", "total": "9.50", "note": "blue kettle"}]
    }
    assert [memory.forget_user(user, dry_run=True).records for user in ("ada", 7, "07")] == [1, 1, 0]
    assert orders.count() == 3 and memory.forget_user("ada").records == 1
    assert [hit.record["id"] for hit in orders.search("blue kettle")] == [2]
    assert (orders.count(), accounts.count(), articles.count(), memory.forget_user("ada").records) == (2, 1, 1, 0)


def test_a_record_that_others_link_to_stays_and_is_reported(memory, orders, caplog):
    posts = memory.collection("posts")
    fields = {"id": int, "by": str, "order": int, "parent": int}
    posts.create(fields, key="id", owner="by", links={"order": "orders", "parent": "posts"})
    orders.put({"id": 4, "customer": "ada"})
    posts.put(
        [
            {"id": 1, "by": "ada", "order": 1},
            {"id": 2, "by": "bo", "parent": 1},
            {"id": 3, "by": "ada", "order": 4, "parent": 4},
            {"id": 4, "by": "ada", "parent": 3},
        ]
    )
    for dry_run in (True, False):
        done = memory.forget_user("ada", dry_run)
        assert (done.records, done.kept) == (3, [("orders", 1, "posts"), ("posts", 1, "posts")])
        assert len(caplog.messages) == (0 if dry_run else 2)
    assert "1 of the user's records in 'orders', because records of 'posts'" in caplog.text
    assert [each["id"] for each in posts.find()] == [1, 2] and orders.get(1) and not orders.get(4)
    posts.update(2, {"parent": None})
    done = memory.forget_user("ada")
    assert (done.records, done.kept) == (2, [])


def test_a_retried_write_does_not_bring_a_record_back(memory, orders):
    both = [{"id": 5, "customer": "ada"}, {"id": 6, "customer": "bo"}]
    orders.put(both, idempotency_key="k")
    updated = [orders.update(key, {"note": "x"}, idempotency_key="k") for key in (5, 6)]
    memory.forget_user("ada")
    assert orders.put(both, idempotency_key="k") == [None, 6] and orders.get(5) is None
    assert orders.update(6, {"note": "x"}, idempotency_key="k") == updated[1]
    with pytest.raises(NotFound, match="forget_user"):
        orders.update(5, {"note": "x"}, idempotency_key="k")


@ON_SQLITE
def test_nothing_is_left_in_the_files(collections_url, tmp_path, with_model, models):
    memory = with_model("one")
    notes = memory.collection("notes")
    notes.create({"id": str, "user": str, "text": str}, key="id", owner="user", search="text")
    notes.put({"id": "b", "user": "bo", "text": "harmless"})
    notes.put([{"id": f"zelda-{n}", "user": "zelda", "text": "quixotic"} for n in (1, 2)], idempotency_key="k")
    notes.update("zelda-1", {"text": "xylograph"}, idempotency_key="k")
    vectors = memory._collections.read(lambda each: each.execute(each.tables("notes").vectors.select()).all())
    traces = [b"zelda", b"uixot", b"ylograph", *(row.vector for row in vectors[1:])]
    assert len(traces) == 5 and all(trace in file_bytes(tmp_path) for trace in traces)
    memory.forget_user("zelda")
    assert [trace for trace in traces if trace in file_bytes(tmp_path)] == []
    assert notes.search("harmless")[0].record["id"] == "b"


@ON_SQLITE
@pytest.mark.slow
def test_no_copy_is_left_of_rows_that_moved_between_pages(memory, tmp_path):
    notes, chance, stored = memory.collection("notes"), random.Random(1), []
    notes.create({"id": str, "user": str, "text": str}, key="id", owner="user", search="text")
    users = [f"user{number:02}x" for number in range(20)]
    for _ in range(30):
        stored += [{"id": f"{chance.random()}{user}", "user": user} for user in users]
        written = stored[-20:] + chance.sample(stored[:-20], min(5, len(stored) - 20))
        notes.put([each | {"text": f"{each['user']} " * chance.randrange(1, 40)} for each in written])
    for user in users:
        assert memory.forget_user(user).records == 30 and user.encode() not in file_bytes(tmp_path)


@ON_SQLITE
def test_an_erasure_that_cannot_empty_the_log_raises_and_can_be_finished(memory, orders, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.1")
    with closing(sqlite3.connect(tmp_path / "records.db", isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM _catalog").fetchall()
        with pytest.raises(StoreUnavailable, match=r"collections.*stayed locked"):
            Memory().forget_user("ada")
    assert memory.forget_user("ada").records == 0 and b"blue" not in file_bytes(tmp_path)


@ON_SQLITE
def test_no_file_is_made_for_collections_that_were_never_used(memory, tmp_path):
    assert json.loads(memory.export_user("ada"))["records"] == {} and memory.forget_user("ada").records == 0
    assert not (tmp_path / "records.db").exists()


@ON_SQLITE
async def test_async(orders):
    memory = AsyncMemory()
    assert "blue kettle" in await memory.export_user("ada") and (await memory.forget_user("ada")).records == 1


@ON_SQLITE
def test_the_command_names_what_stays(memory, orders, capsys):
    orders.put({"id": 4, "customer": "ada"})
    memory.collection("parcels").create({"order": int}, links={"order": "orders"})
    memory.collection("parcels").put({"order": 1})
    assert main(["forget-user", "ada", "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["kept"] == [["orders", 1, "parcels"]]
    assert main(["forget-user", "ada", "--yes"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Erased 0 facts, 0 threads and 1 record of user 'ada'.",
        "Record '1' of 'orders' stays, because a record of 'parcels' links to it.",
    ]


@ON_SQLITE
def test_an_agent_stays_blocked_while_the_records_are_being_erased(memory, orders, tmp_path, monkeypatch):
    memory.facts("ada", "rex").authorize([])
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.05")
    with closing(sqlite3.connect(tmp_path / "records.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailable):
            Memory().forget_user("ada")
    assert memory.facts("ada", "rex").authorized() == []


@pytest.mark.slow
def test_a_read_only_role_exports_a_user_where_collections_were_never_used(postgres_server, postgres_url, project):
    url = postgres_url()
    Memory(url).facts("ada").add_memory("Likes tea")
    postgres_server.run("ALTER ROLE CURRENT_USER SET default_transaction_read_only = on", url)
    assert "Likes tea" in Memory(f"{url}?application_name=reader").export_user("ada")
    postgres_server.run("SET default_transaction_read_only = off; COMMIT; ALTER ROLE CURRENT_USER RESET ALL", url)
    notes = Memory(f"{url}?application_name=writer").collection("notes")
    notes.create({"user": str, "text": str}, owner="user")
    notes.put({"user": "ada", "text": "A kettle"})
    assert "A kettle" in Memory(f"{url}?application_name=reader").export_user("ada")
