"""An import into SQLite that runs out of space, on its own disk or in the temporary folder."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from flow_memory import Memory, StoreUnavailable
from tests.faults.test_sqlite_file import files_limited_to, in_child

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_URL", f"sqlite:///{tmp_path}/memory.db")
    (tmp_path / "notes.csv").write_text("id,text\n" + "".join(f"{number},{'x' * 10_000}\n" for number in range(900)))
    return tmp_path


def log_size(folder):
    return (folder / "memory.collections.db-wal").stat().st_size


def notes_with_one_record():
    notes = Memory().collection("notes")
    notes.create({"id": int, "text": str}, "id")
    notes.put({"id": -1, "text": "kept"})
    return notes


def import_until_full(folder, room):
    notes, limit = notes_with_one_record(), files_limited_to(room)

    def limit_once_the_file_is_read(done, total):
        if (done, total) == (900, 900):
            limit.__enter__()

    with pytest.raises(StoreUnavailable, match="disk is full"):
        notes.import_file(folder / "notes.csv", progress=limit_once_the_file_is_read)
    assert log_size(folder) < 100_000
    assert notes.put({"id": -2}) and notes.count() == 2
    limit.__exit__(None, None, None)
    assert notes.import_file(folder / "notes.csv").added == 900


@pytest.mark.parametrize("room", [1_000_000, 6_000_000])
def test_an_import_that_fills_the_disk_gives_the_space_back(folder, room):
    in_child(import_until_full, folder, room)
    with closing(sqlite3.connect(folder / "memory.collections.db")) as file:
        assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_large_import_leaves_no_large_log(folder):
    notes = notes_with_one_record()
    assert notes.import_file(folder / "notes.csv").added == 900
    assert log_size(folder) < 100_000 and notes.count() == 901


def test_an_import_is_refused_if_it_fits_in_the_log_but_not_also_in_the_file(folder, monkeypatch):
    notes, usage = notes_with_one_record(), shutil.disk_usage(folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=12_000_000))
    with pytest.raises(StoreUnavailable, match=r"needs \d+ MB more, and the disk has 12 MB free"):
        notes.import_file(folder / "notes.csv")
    assert notes.count() == 1 and notes.remove(-1)


def import_with_no_temporary_space(folder):
    notes = notes_with_one_record()
    with files_limited_to(500_000), pytest.raises(StoreUnavailable, match=r"temporary folder.*TMPDIR"):
        notes.import_file(folder / "notes.csv")
    assert notes.count() == 1


def test_a_full_temporary_folder_is_named(folder):
    in_child(import_with_no_temporary_space, folder)
