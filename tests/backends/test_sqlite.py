"""The store's SQLite file: its URL, permissions and version, and what deleted data leaves in it."""

import sqlite3
import stat
from contextlib import closing

import pytest

from flow_memory import InvalidInput, Memory, StoreUnavailable
from tests.servers import wait_until


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "memory.db"


@pytest.fixture
def memory(path):
    return Memory(f"sqlite:///{path}")


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_the_file_is_made_on_first_use_and_is_private(memory, path):
    assert not path.parent.exists()
    memory.scope("project").put("k", 1)
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]


def test_a_removed_value_is_not_in_the_closed_file(memory, path):
    with memory:
        memory.scope("project").put("k", {"card": "hunter2" * 2000})
        memory.scope("project").remove("k")
    assert [b"hunter2" in file.read_bytes() for file in path.parent.iterdir()] == [False]


def test_expired_rows_of_any_scope_are_swept_as_work_goes_on(memory, path):
    memory.scope("group", "a").put("k", [1, 2], ttl=0.01)
    wait_until(lambda: not memory.scope("group", "a").exists("k"))
    memory.scope("project").put("other", 1)
    assert (sql(path, "SELECT key FROM entries"), sql(path, "SELECT * FROM items")) == ([("other",)], [])


def test_a_newer_format_is_refused_by_name(memory, path):
    memory.scope("project").put("k", 1)
    sql(path, "PRAGMA user_version = 2")
    with pytest.raises(StoreUnavailable, match="format version 2"):
        memory.scope("project").get("k")


def test_another_programs_database_is_left_alone(memory, path):
    path.parent.mkdir()
    sql(path, "CREATE TABLE theirs (a)")
    before = path.read_bytes()
    with pytest.raises(StoreUnavailable, match="another program's"):
        memory.scope("project").put("k", 1)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "url", ["sqlite://", "sqlite:///:memory:", "sqlite://memory.db", "sqlite:///no/such/memory.db"]
)
def test_a_url_that_names_no_clear_file_is_refused(url):
    with pytest.raises(InvalidInput, match="sqlite:////"):
        Memory(url)
