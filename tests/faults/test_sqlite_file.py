"""A SQLite file that cannot grow, is damaged, or is locked by another process."""

import asyncio
import multiprocessing
import resource
import sqlite3
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager

import pytest

from flow_memory import AsyncMemory, Memory, StoreUnavailable

OLD = {"text": "hunter2", "list": [f"{number:0200}" for number in range(300)], "dictionary": {"a": 1}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def url(path):
    """A closed file that holds OLD."""
    with Memory(f"sqlite:///{path}") as memory:
        for key, value in OLD.items():
            memory.scope("project").put(key, value)
    return f"sqlite:///{path}"


def contents(url):
    with Memory(url) as memory:
        return {key: memory.scope("project").get(key) for key in memory.scope("project").keys()}


def integrity(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall()


def in_child(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(work, *arguments).result()


@contextmanager
def files_limited_to(size):
    """The kernel refuses this process any write to a file beyond `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def fill_up(url):
    store, added = Memory(url).scope("project"), 0
    with files_limited_to(400_000):
        with pytest.raises(StoreUnavailable, match=r"key 'list'.*disk is full"), store.batch() as batch:
            batch.remove("list")
            batch.put("text", "x" * 900_000)
        with pytest.raises(StoreUnavailable, match=r"key 'new'.*disk is full"):
            while True:
                store.add_to_list("new", "x" * 5000)
                added += 1
        assert {key: store.get(key) for key in OLD} == OLD
        assert len(store.get("new")) == added
    store.add_to_list("new", "after")
    return added


def test_a_full_disk_refuses_whole_writes_and_the_same_client_carries_on(url, path):
    added = in_child(fill_up, url)
    assert contents(url) == {**OLD, "new": ["x" * 5000] * added + ["after"]}
    assert integrity(path) == [("ok",)]


def start_without_room(url, room):
    store = Memory(url).scope("project")
    with files_limited_to(room), pytest.raises(StoreUnavailable, match="disk is full"):
        store.put("k", "x" * 100_000)
    store.put("after", 1)


@pytest.mark.parametrize("room", [5000, *(pytest.param(room, marks=pytest.mark.slow) for room in (0, 35_000))])
def test_a_file_that_was_begun_on_a_full_disk_works_once_there_is_room(path, room):
    in_child(start_without_room, f"sqlite:///{path}", room)
    assert contents(f"sqlite:///{path}") == {"after": 1}


def test_a_file_that_is_opened_on_a_full_disk_stays_whole(url):
    in_child(start_without_room, url, 0)
    assert contents(url) == {**OLD, "after": 1}


DAMAGE = {
    "header": lambda data: b"x" * 100 + data[100:],
    "schema": lambda data: data[:100] + b"\xff" * 3996 + data[4096:],
    "pages": lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
    "cut short": lambda data: data[: len(data) // 2],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_left_as_it_is(url, path, damage):
    whole = path.read_bytes()
    path.write_bytes(damaged := DAMAGE[damage](whole))
    with Memory(url) as memory:
        store = memory.scope("project")
        for action in (lambda: store.get("list"), lambda: store.put("k", 1), store.keys, store.clear):
            with pytest.raises(StoreUnavailable, match=r"memory\.db: the file is damaged.*Restore a backup"):
                action()
    assert path.read_bytes() == damaged
    path.write_bytes(whole)
    assert {key: store.get(key) for key in store.keys()} == OLD


def test_a_client_that_met_a_damaged_file_uses_the_one_put_in_its_place(url, path, tmp_path):
    whole = path.read_bytes()
    path.write_bytes(DAMAGE["pages"](whole))
    store = Memory(url).scope("project")
    for action in (lambda: store.get("list"), lambda: store.put("k", 1)):
        with pytest.raises(StoreUnavailable, match="damaged"):
            action()
    (tmp_path / "copy").write_bytes(whole)
    (tmp_path / "copy").replace(path)
    store.put("k", 1)
    assert contents(url) == {**OLD, "k": 1}


@pytest.mark.parametrize("garbage", [b'\xff\xfeunter2"', b'{hunter2"'])
def test_a_value_that_is_damaged_inside_a_sound_page_is_a_clear_error(url, path, garbage):
    path.write_bytes(path.read_bytes().replace(b'"hunter2"', garbage))
    store = Memory(url).scope("project")
    for action in (lambda: store.get("text"), lambda: asyncio.run(AsyncMemory(url).scope("project").get("text"))):
        with pytest.raises(StoreUnavailable, match=r"key 'text'.*damaged") as caught:
            action()
        assert "unter2" not in str(caught.value)
    with pytest.raises(StoreUnavailable, match="damaged"):
        store.update("text", str.upper)
    store.put("text", "hunter2")
    assert contents(url) == OLD


@contextmanager
def locked(path, mode="NORMAL"):
    """Another process is in the middle of a write. In EXCLUSIVE mode it keeps readers out too."""
    script = (
        "import sqlite3, sys; connection = sqlite3.connect(sys.argv[1]);"
        f"connection.executescript('PRAGMA locking_mode = {mode}; BEGIN IMMEDIATE; DELETE FROM entries');"
        "print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"\n"
        yield


@pytest.mark.parametrize("mode", ["NORMAL", "EXCLUSIVE"])
def test_a_file_that_stays_locked_is_an_error_until_it_is_free(url, path, monkeypatch, mode):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.2")
    store, awaited = Memory(url).scope("project"), AsyncMemory(url).scope("project")
    with locked(path, mode):
        for action in (lambda: store.increment("n"), lambda: asyncio.run(awaited.increment("n"))):
            with pytest.raises(StoreUnavailable, match=r"key 'n'.*locked for 0\.2 s\. End the process"):
                action()
    assert store.increment("n") == 1
    assert contents(url) == {**OLD, "n": 1}


async def test_async_writes_that_wait_for_the_file_hold_up_neither_reads_nor_the_loops_threads(url, path):
    store = AsyncMemory(url).scope("project")
    with locked(path):
        writes = [asyncio.ensure_future(store.increment("n")) for _ in range(50)]
        await asyncio.sleep(0.05)
        assert await asyncio.gather(store.get("text"), asyncio.to_thread(int)) == ["hunter2", 0]
        assert not any(write.done() for write in writes)
    assert sorted(await asyncio.gather(*writes)) == list(range(1, 51))


def test_a_write_that_is_cancelled_while_it_waits_for_the_file_is_never_applied(url, path):
    store = AsyncMemory(url).scope("project")

    async def give_up():
        with locked(path), pytest.raises(TimeoutError):
            await asyncio.wait_for(store.put("text", "stale"), 0.1)
        await store.put("after", 1)
        await store.remove("after")

    asyncio.run(give_up())
    assert contents(url) == OLD
