"""Collections under other writers, lost connections and servers that hang."""

import asyncio
import multiprocessing
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from flow_memory import AsyncMemory, Conflict, InvalidInput, Memory, StoreUnavailable
from flow_memory.collections.files.spool import Spool
from flow_memory.collections.upsert import Writer
from tests.collections.conftest import collections_url, companies, contacts, memory  # noqa: F401
from tests.servers import PostgresServer, Proxy, free_port

# ruff: noqa: F811
WORKER = """
import sys
from flow_memory import Conflict, Memory
name = sys.argv[1]
sys.stdin.read()
events, counters = Memory().collection("events"), Memory().collection("counters")
counters.create({"name": str, "value": int}, key="name")
events.create({"text": str, "counter": str, name: int}, search="text", links={"counter": "counters"})
counters.put({"name": "all", "value": 0}, idempotency_key="first")
for number in range(15):
    events.put({"text": f"by {name}", "counter": "all", name: number})
    while True:
        value = counters.get("all")["value"]
        try:
            counters.update("all", {"value": value + 1}, if_matches={"value": value})
            break
        except Conflict:
            pass
"""


@pytest.mark.slow
def test_processes_create_and_write_one_collection_at_once(collections_url, request, monkeypatch):
    if collections_url.startswith("postgres"):  # in which not even the catalog exists yet
        monkeypatch.setenv(
            "FLOW_MEMORY_COLLECTIONS_URL", request.getfixturevalue("postgres_server").database(pgvector=True)
        )
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "60")
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, f"w{n}"], stdin=subprocess.PIPE) for n in range(4)]
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait() for worker in workers] == [0] * 4
    events = Memory().collection("events")
    assert [event["id"] for event in events.find()] == list(range(1, 61)) and len(events.search("by", limit=99)) == 60
    assert events.aggregate(sum=["w0", "w3"]) == [{"count": 60, "sum_w0": 105, "sum_w3": 105}]
    assert Memory().collection("counters").get("all")["value"] == 60


def test_a_removal_and_a_link_that_race_leave_no_orphan(companies, contacts):
    def link(number):
        with suppress(InvalidInput):
            return contacts.put({"email": f"n{number}", "company_id": number})

    def remove(number):
        with suppress(Conflict):
            return companies.remove(number)

    companies.put([{"id": number} for number in range(10, 40)])
    with ThreadPoolExecutor(2) as pool:
        for number in range(10, 40):
            linked, removed = pool.submit(link, number), pool.submit(remove, number)
            assert bool(linked.result()) != bool(removed.result())


def put_and_count(collection, email):
    collection.put({"email": email})
    assert collection.count({"email": email}) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_connections_of_its_own(contacts):
    child = multiprocessing.get_context("fork").Process(target=put_and_count, args=(contacts, "child"))
    child.start()
    put_and_count(contacts, "parent")
    child.join()
    assert (child.exitcode, contacts.count()) == (0, 6)


def test_an_interrupted_write_leaves_nothing_and_the_collection_works_on(contacts):
    import sqlalchemy as sa

    def interrupt(connection, cursor, statement, *_):
        if "_words" in statement:
            raise KeyboardInterrupt

    sa.event.listen(sa.Engine, "after_cursor_execute", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            contacts.put({"email": "new", "notes": "text"})
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", interrupt)
    put_and_count(contacts, "later")
    assert contacts.get("new") is None


@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("raised", [KeyboardInterrupt, TimeoutError])
def test_a_signals_exception_is_not_lost_while_a_write_is_hashed(contacts, raised):
    class Signalling(Decimal):
        def __str__(self):
            signal.raise_signal(signal.SIGUSR1)

    def handler(*_):
        raise raised

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(raised):
            contacts.remove_where({"spend": Signalling("0.10")}, idempotency_key="k")
        with closing(Spool(contacts._settings, "c", contacts.schema())) as spool, pytest.raises(raised):
            spool.add([("row 2", {"email": "ed", "spend": Signalling(1)})])
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert contacts.count() == 4


async def test_a_cancelled_write_has_happened_or_never_will(contacts, monkeypatch):
    writing, go_on, finish = threading.Event(), threading.Event(), Writer.finish
    monkeypatch.setattr(Writer, "finish", lambda self: (writing.set(), go_on.wait(), finish(self)))
    task = asyncio.create_task(AsyncMemory().collection("contacts").put({"email": "new"}))
    await asyncio.to_thread(writing.wait)
    task.cancel()
    asyncio.get_running_loop().call_later(0.05, go_on.set)
    with pytest.raises(asyncio.CancelledError):
        await task
    assert contacts.get("new")


def test_a_locked_collection_is_unavailable_for_writes_and_can_be_read(contacts, collections_url, monkeypatch):
    import psycopg

    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.5")
    impatient, is_file = Memory().collection("contacts"), collections_url.startswith("sqlite")
    with closing(
        sqlite3.connect(collections_url.removeprefix("sqlite:///")) if is_file else psycopg.connect(collections_url)
    ) as other:
        other.execute("BEGIN IMMEDIATE" if is_file else "SELECT FROM flow_memory._collections FOR UPDATE")
        with pytest.raises(StoreUnavailable, match=r"0\.5 s"):
            impatient.put({"email": "new"})
        assert contacts.count() == 4


@pytest.mark.parametrize("content", [b"not a database" * 100, None])
def test_a_file_that_cannot_be_used(tmp_path, content):
    (tmp_path / "file").write_bytes(content or b"")
    with pytest.raises(StoreUnavailable, match="Cannot use the collections"):
        Memory(collections_url=f"sqlite:///{tmp_path}/file{'' if content else '/below.db'}").collections()


@pytest.fixture
def proxied(postgres_url, project, monkeypatch):
    """A collection behind a proxy, and the proxy."""
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "3")
    url = postgres_url(False)
    with Proxy(port := urlsplit(url).port) as proxy:
        events = Memory(collections_url=url.replace(f":{port}/", f":{proxy.port}/")).collection("events")
        events.create({"text": str})
        yield events, proxy


@pytest.mark.parametrize("statement", [b"BEGIN", b"INSERT", b"COMMIT\0"])
def test_a_write_whose_answer_is_lost_applies_once(proxied, statement):
    events, proxy = proxied
    proxy.lose_next_reply(statement)
    assert events.put({"text": "a"}) == 1
    proxy.lose_next_reply(b"COMMIT\0")
    assert (events.remove(1), proxy.lost, events.count()) == (True, 2, 0)


@pytest.mark.slow
def test_a_server_that_hangs_is_unavailable(proxied):
    events, proxy = proxied
    answers = threading.Event()
    proxy.before_request = lambda data: b"COMMIT\0" in data and answers.wait()
    with pytest.raises(StoreUnavailable, match=r"did not answer in time\. The write may have been stored"):
        events.put({"text": "a"}, idempotency_key="k")
    proxy.before_request = lambda data: answers.wait()
    with pytest.raises(StoreUnavailable, match="timeout"):
        events.count()
    answers.set()
    assert (events.put({"text": "a"}, idempotency_key="k"), events.count()) == (1, 1)


def test_a_server_that_is_down_is_named_without_its_password():
    with pytest.raises(StoreUnavailable, match=r"postgresql://127\.0\.0\.1:\d+/db") as error:
        Memory(collections_url=f"postgresql+asyncpg://me:s3cret@127.0.0.1:{free_port()}/db").collections()
    assert "s3cret" not in str(error.value) and error.value.__context__ is None


@pytest.mark.slow
def test_writes_go_on_after_a_crash_of_the_server():
    with PostgresServer() as server:
        events = Memory(collections_url=server.url).collection("events")
        events.create({"text": str})
        events.put({"text": "before"})
        server.stop()
        server.start()
        events.put({"text": "after"})
        assert events.count() == 2


@pytest.mark.slow
def test_a_database_in_another_encoding_is_refused():
    with PostgresServer(encoding="LATIN1") as server, pytest.raises(StoreUnavailable, match="LATIN1"):
        Memory(collections_url=server.url).collections()
