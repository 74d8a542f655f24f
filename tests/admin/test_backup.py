import stat
import time
from itertools import count
from types import SimpleNamespace

import pytest

from flow_memory import Conflict, InvalidInput, Memory
from flow_memory.admin import snapshot
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from tests.conftest import slow, url_of

VALUES = {
    "text": "007",
    "none": None,
    "~exact": 2**64 - 1,
    "empty list": [],
    "empty dictionary": {},
    "list": [{"b": number, "a": 0.1} for number in range(2500)],
    "dictionary": {f"é{number * 7 % 2503}": [number] for number in range(2500)},
}


def quiet(done, total):
    assert 0 <= done <= total


@pytest.fixture
def source(real_url, project):
    memory = Memory(real_url)
    for key, value in VALUES.items():
        memory.scope("group", "a:b").put(key, value)
    return memory


@pytest.fixture(params=["sqlite", "redis", *slow("postgres")])
def target(request, tmp_path, project):
    url = f"sqlite:///{tmp_path}/target.db" if request.param == "sqlite" else url_of(request.param, request)
    return Memory(url, f"{project}-target")


@pytest.mark.parametrize("at_once", [50_000, pytest.param(10, marks=pytest.mark.slow)], ids=["whole", "in pages"])
def test_a_project_comes_back_whole_in_any_store(source, target, real_url, project, tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(snapshot, "_ITEMS_AT_ONCE", at_once)
    Memory(real_url, project + "x").scope("project").put("foreign", 1)
    source.scope("run", "r").put("k", 1)
    source.thread("t", max_messages=1).add({"role": "user", "content": "Hi"})
    facts = source.facts("ada", "reviewer")
    item = facts.update_memory(facts.add_memory("One", owner="self").item_id, "Two")
    keys, _ = backup(source, tmp_path / "backup", quiet)

    assert restore(target, tmp_path / "backup", quiet) == (keys, 0, 0)
    group = target.scope("group", "a:b")
    assert repr({key: group.get(key) for key in VALUES}) == repr(VALUES)
    assert group.add_to_list("list", {"a": 0.1, "b": 2499}, unique=True) is False
    assert (target.scope("run", "r").get("k"), target.scope("project").keys()) == (1, [])
    assert target.thread("t").add({"role": "user", "content": "Ho"}).message_count == 1
    restored = target.facts("ada", "reviewer")
    assert (restored.get_memory(query="two"), restored.history()) == ([item], facts.history())
    assert stat.S_IMODE((tmp_path / "backup").stat().st_mode) == 0o600


def test_expiry_goes_on_running(flow_memory, target, tmp_path, monkeypatch):
    def restore_after(seconds):
        clock = SimpleNamespace(time_ns=lambda: time.time_ns() + seconds * 10**9)
        monkeypatch.setattr("flow_memory.admin.restore.time", clock)
        return restore(target, tmp_path / "backup", quiet, replace=True)

    flow_memory.scope("project").put("soon", [1], ttl=7200)
    flow_memory.scope("project").put("never", 1)
    backup(flow_memory, tmp_path / "backup", quiet)
    assert restore_after(3600) == (2, 0, 0)
    assert 3000 < target.scope("project").info("soon").expires_at.timestamp() - time.time() < 3601
    assert (restore_after(7201), target.scope("project").keys()) == ((1, 1, 0), ["never"])


def test_a_file_cut_or_changed_anywhere_is_refused_before_any_write(flow_memory, tmp_path):
    for name in "ab":
        flow_memory.scope("group", name).put("k", {"a": 1})
    file, target = tmp_path / "backup", Memory(project="target")
    backup(flow_memory, file, quiet)
    whole = file.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*(whole[:at] for at in range(len(whole))), *flipped, whole + whole]:
        file.write_bytes(damaged)
        with pytest.raises(InvalidInput, match=r"damaged|cut"):
            restore(target, file, quiet)
    file.write_bytes(whole.replace(b'"version":1', b'"version":3'))
    with pytest.raises(InvalidInput, match="format version 3"):
        restore(target, file, quiet)
    assert target.scope("group", "a").keys() == []


def test_data_that_is_there_is_replaced_only_when_asked(flow_memory, tmp_path):
    store = flow_memory.scope("project")
    store.put("old", 1)
    backup(flow_memory, tmp_path / "backup", quiet)
    store.put("new", 1)
    flow_memory.scope("group", "other").put("k", 1)
    with pytest.raises(Conflict, match="--replace"):
        restore(flow_memory, tmp_path / "backup", quiet)
    assert store.keys() == ["new", "old"]
    restore(flow_memory, tmp_path / "backup", quiet, replace=True)
    assert (store.keys(), flow_memory.scope("group", "other").keys()) == (["old"], ["k"])


def test_a_backup_that_fails_leaves_the_last_one_and_overwrites_nothing_else(flow_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_BYTES_AT_ONCE", 40)
    store, file, numbers = flow_memory.scope("project"), tmp_path / "backup", count(0, 100)
    store.put("queue", list(range(100)))
    backup(flow_memory, file, quiet)
    before = file.read_bytes()
    with pytest.raises(Conflict, match="'queue'"):
        backup(flow_memory, file, lambda *_: store.put("queue", list(range(start := next(numbers), start + 100))))
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])
    file.write_text("notes")
    with pytest.raises(InvalidInput, match="not a backup"):
        backup(flow_memory, file, quiet)


def test_the_wrong_project_or_an_empty_store_does_not_replace_a_backup(flow_memory, tmp_path):
    file, other, empty = tmp_path / "backup", Memory(project="other"), Memory(f"sqlite:///{tmp_path}/empty.db")
    assert [backup(empty, file, quiet), backup(empty, file, quiet)] == [(0, 0)] * 2
    for memory in (flow_memory, other):
        memory.scope("project").put("k", 1)
    assert [backup(flow_memory, file, quiet), backup(flow_memory, file, quiet)] == [(1, 0)] * 2
    before = file.read_bytes()
    for memory, message in ((other, "not of 'other'"), (empty, "is empty in sqlite")):
        with pytest.raises(InvalidInput, match=message):
            backup(memory, file, quiet)
    assert file.read_bytes() == before


def test_stamps_histories_and_jobs_that_are_out_come_back(source, target, tmp_path):
    store = source.scope("deployment", "sync/production")
    for value in (1, 2):
        store.advance("watermark", value)
    store.put("jobs", ["a"])
    with store.take("jobs", lease=0.3):
        backup(source, tmp_path / "backup", quiet)
    restore(target, tmp_path / "backup", quiet)
    restored = target.scope("deployment", "sync/production")
    assert (restored.info("watermark"), restored.history("watermark")) == (
        store.info("watermark"),
        store.history("watermark"),
    )
    with restored.take("jobs", timeout=30) as job:
        assert (job.item, restored.revert("watermark")) == ("a", 1)
