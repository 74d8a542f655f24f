"""Backing up and restoring collections."""

from itertools import pairwise

import pytest

from flow_memory import Conflict, InvalidInput, Memory
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from tests.collections import conftest as fixtures
from tests.collections.test_records import WHOLE

collections_url = fixtures.collections_url
memory = fixtures.memory
companies = fixtures.companies
contacts = fixtures.contacts


def quiet(done, total):
    return None


def everything(memory):
    return repr(
        [(name, memory.collection(name).schema(), memory.collection(name).find()) for name in memory.collections()]
    )


@pytest.mark.parametrize("target", ["sqlite", pytest.param("pgvector", marks=pytest.mark.slow)])
def test_a_backup_moves_collections_between_databases(memory, companies, contacts, tmp_path, request, target):
    contacts.put(WHOLE)
    companies.create({"id": int, "name": str, "country": str, "owner": str}, key="id", links={"owner": "contacts"})
    companies.update(1, {"owner": "ana"})
    notes = memory.collection("notes")
    notes.create({"text": str})
    notes.remove(notes.put({"text": "gone"}))
    memory.scope("project").put("key", 1)
    file = tmp_path / "backup"
    assert backup(memory, file, quiet) == (1, 7)
    url = f"sqlite:///{tmp_path}/moved.db" if target == "sqlite" else request.getfixturevalue("postgres_url")(True)
    moved = Memory(collections_url=url)
    assert restore(moved, file, quiet, only="collections") == (0, 0, 7)
    assert everything(moved) == everything(memory) and moved.collection("contacts").search("fish")
    assert moved.collection("notes").put({"text": "new"}) == 2
    with pytest.raises(Conflict, match="already has records"):
        restore(moved, file, quiet, only="collections")
    assert restore(moved, file, quiet, replace=True) == (1, 0, 7) and everything(moved) == everything(memory)


def test_an_owner_is_restored_and_outlives_a_backup_that_lacks_it(memory, tmp_path):
    orders, fields = memory.collection("orders"), {"user": str}
    orders.create(fields)
    orders.put({"user": "ada"})
    backup(memory, tmp_path / "before", quiet)
    orders.create(fields, owner="user")
    backup(memory, tmp_path / "after", quiet)
    expected = everything(memory)
    orders.drop()
    for file in ("after", "before"):
        restore(memory, tmp_path / file, quiet, replace=True)
        assert everything(memory) == expected and orders.schema().owner == "user"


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


@pytest.mark.slow
@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
def test_a_project_moves_into_and_out_of_one_postgres_database(
    memory, contacts, tmp_path, postgres_url, redis_server, project, monkeypatch
):
    contacts.put(WHOLE)
    memory.scope("project").put("key", 1)
    monkeypatch.delenv("FLOW_MEMORY_COLLECTIONS_URL")
    moves = [
        Memory(postgres_url()),
        Memory(postgres_url(), f"{project}-copy"),
        Memory(redis_server.url, collections_url=f"sqlite:///{tmp_path}/beside-redis.db"),
        Memory(postgres_url()),  # over what the first move left
        Memory(f"sqlite:///{tmp_path}/last.db"),
    ]
    for number, (source, target) in enumerate(pairwise([memory, *moves])):
        backup(source, file := tmp_path / f"{number}.jsonl", quiet)
        assert restore(target, file, quiet, replace=True) == (1, 0, 7)
        assert (everything(target), target.scope("project").get("key")) == (everything(memory), 1)
