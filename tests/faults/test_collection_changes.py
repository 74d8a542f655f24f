"""Collections in PostgreSQL that another process creates, alters, replaces or drops meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import count
from urllib.parse import urlsplit

import psycopg
import pytest

from flow_memory import Conflict, InvalidInput, Memory, NotFound, StoreUnavailable
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.collections.operations import no_progress
from tests.servers import Proxy, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def url(postgres_url, project, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_URL", f"sqlite:///{tmp_path}/memory.db")
    monkeypatch.setenv("FLOW_MEMORY_COLLECTIONS_URL", postgres_url(False))
    return postgres_url(False)


@contextmanager
def behind_proxy(url):
    """A `Memory` with connections and a cached catalog of its own, as another process has, and its proxy."""
    with Proxy(port := urlsplit(url).port) as proxy:
        yield Memory(collections_url=url.replace(f":{port}/", f":{proxy.port}/")), proxy
        proxy.before_request = lambda data: None


@pytest.fixture
def orders_csv(tmp_path):
    (tmp_path / "orders.csv").write_text("id,note\n" + "".join(f"{number},fish\n" for number in range(100)))
    return tmp_path / "orders.csv"


def waiting_for_locks(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]


READS = {
    "count": lambda memory, _: memory.collection("orders").count(),
    "get": lambda memory, _: len([each for each in memory.collection("orders").get_many(range(100)).values() if each]),
    "search": lambda memory, _: len(memory.collection("orders").search("fish", limit=200)),
    "export": lambda memory, folder: memory.collection("orders").export(folder / "out.csv"),
    "backup": lambda memory, folder: backup(memory, folder / "out.backup", no_progress)[1],
}


@pytest.mark.parametrize("read", READS)
def test_a_read_has_every_record_wherever_a_restore_comes_in(url, orders_csv, tmp_path, read):
    Memory().collection("orders").import_file(orders_csv, "id", search="note")
    backup(Memory(), tmp_path / "saved", no_progress)
    with behind_proxy(url) as (reader, proxy), ThreadPoolExecutor(1) as pool:
        reader.collections()
        for position in count():
            requests, restoring = count(), []

            def interpose(_, position=position, requests=requests, restoring=restoring):
                if next(requests) == position:
                    restoring.append(pool.submit(restore, Memory(), tmp_path / "saved", no_progress, replace=True))
                    wait_until(lambda: restoring[0].done() or waiting_for_locks(url))

            proxy.before_request = interpose
            assert READS[read](reader, tmp_path) == 100, position
            if not restoring:
                break
            assert restoring[0].result().records == 100
    assert position >= (1 if read == "get" else 4)


def test_an_export_of_a_collection_that_is_dropped_meanwhile_keeps_the_earlier_file(url, orders_csv):
    Memory().collection("orders").import_file(orders_csv, "id")
    before = orders_csv.read_text()
    with behind_proxy(url) as (reader, proxy):
        orders = reader.collection("orders")
        proxy.before_request = lambda data: b"_orders" in data and Memory().collection("orders").drop()
        with pytest.raises(NotFound):
            orders.export(orders_csv)
    assert orders_csv.read_text() == before


def test_a_read_during_which_a_field_becomes_text_gives_its_values(url, orders_csv):
    Memory().collection("orders").import_file(orders_csv, "id")
    with behind_proxy(url) as (reader, proxy):
        orders, done = reader.collection("orders"), []

        def retype(data):
            if b"ACCESS SHARE" in data and not done:
                done.append(Memory().collection("orders").import_file(orders_csv, as_text="id"))

        proxy.before_request = retype
        assert [each["id"] for each in orders.find(limit=2)] == ["0", "1"]


@contextmanager
def open_import(collection, path, **options):
    """Hold an import just before its commit."""
    is_open, go_on = threading.Event(), threading.Event()

    def progress(done, total):
        if (done, total) == (100, 100):
            is_open.set()
            go_on.wait()

    with ThreadPoolExecutor(2) as pool:
        importing = pool.submit(collection.import_file, path, "id", progress=progress, **options)
        try:
            wait_until(lambda: is_open.is_set() or importing.done())
            yield pool
        finally:
            go_on.set()
        assert importing.result().added == 100


@pytest.mark.parametrize("dry_run", [False, True])
def test_other_collections_are_created_and_dropped_beside_a_first_import(url, orders_csv, project, dry_run):
    memory = Memory()
    # The last would get the same table name as the one that is being imported.
    others = [Memory(project=f"{project}-2").collection("orders"), *map(memory.collection, ["items", "orders_"])]
    with open_import(memory.collection("orders"), orders_csv, dry_run=dry_run, search="note"):
        for other in others:
            other.create({"text": str}, search="text")
            other.create({"text": str, "more": int})
            assert other.put({"text": "fish"}) == 1
        assert others[1].drop() and memory.collections() == ["orders_"]
    assert memory.collections() == ["orders"] * (not dry_run) + ["orders_"]
    assert [len(other.search("fish")) for other in others[::2]] == [1, 1]


def test_a_create_of_the_same_collection_waits_for_the_import_and_adds_to_it(url, orders_csv):
    orders = Memory().collection("orders")
    with open_import(orders, orders_csv) as pool:
        creating = pool.submit(orders.create, {"id": int, "size": int}, "id")
        wait_until(lambda: waiting_for_locks(url))
    creating.result()
    assert orders.get(1) == {"id": 1, "note": "fish", "size": None}


def test_the_catalog_lock_of_release_0_2_and_an_import_take_turns(url, orders_csv):
    def create_as_0_2_does():
        with psycopg.connect(url) as connection:
            connection.execute("SELECT FROM flow_memory._catalog FOR UPDATE")
            return connection.execute("SELECT project, name FROM flow_memory._collections").fetchall()

    with open_import(Memory().collection("orders"), orders_csv) as pool:
        creating = pool.submit(create_as_0_2_does)
        wait_until(lambda: waiting_for_locks(url))
    assert (Memory().project, "orders") in creating.result()


def test_a_drop_waits_for_a_new_link_to_its_collection_and_is_refused(url):
    companies, committing, go_on = Memory().collection("companies"), threading.Event(), threading.Event()
    companies.create({"name": str})
    with behind_proxy(url) as (other, proxy), ThreadPoolExecutor(2) as pool:
        proxy.before_request = lambda data: b"UPDATE _catalog" in data and (committing.set(), go_on.wait())
        creating = pool.submit(other.collection("people").create, {"firm": int}, links={"firm": "companies"})
        try:
            wait_until(committing.is_set)
            dropping = pool.submit(companies.drop)
            wait_until(lambda: waiting_for_locks(url))
        finally:
            go_on.set()
        creating.result()
        with pytest.raises(Conflict, match="links to 'companies'"):
            dropping.result()


def test_collections_that_are_created_at_once_each_get_tables_of_their_own(url):
    def fill(name):
        collection = Memory().collection(name)
        collection.create({"text": str}, search="text")
        return collection.put({"text": name}) and collection.find()

    names = ["a" + "_" * number for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(fill, names)) == [[{"id": 1, "text": name}] for name in names]


EAST = timezone(timedelta(hours=9))
KEYS_AND_MISSING = {'it\'s 100% \\ "é"; --': "", -(2**63): 1, date(1, 2, 3): date(1, 3, 2)}
KEYS_AND_MISSING[datetime(9999, 12, 31, 23, 59, 59, 500, UTC)] = datetime(2000, 1, 1)
RECORD = {"rate": 0.1 + 0.2, "cost": Decimal("-1.10"), "day": date(2026, 4, 3), "is_on": False, "tags": [1, "a"]}
RECORD |= {"at": datetime(2026, 4, 3, 1, tzinfo=EAST), "local": datetime(1, 1, 1), "more": {"n": 2**64 - 1}}


def test_a_get_is_one_round_trip_that_leaves_nothing_on_the_connection_and_needs_no_setting(url):
    unusual = ["DateStyle=German", "extra_float_digits=0", "standard_conforming_strings=off", "search_path=none"]
    with behind_proxy(f"{url}?options={'%20'.join(f'-c{each}' for each in unusual).replace('=', '%3D')}") as both:
        memory, proxy = both

        def settings(session):
            session.connection.exec_driver_sql("ROLLBACK")
            prepared = "SELECT name, statement FROM pg_prepared_statements"
            return session.connection.exec_driver_sql(f"SELECT name, setting FROM pg_settings UNION {prepared}").all()

        before = set(memory._collections.read(settings))
        for key, missing in KEYS_AND_MISSING.items():
            record, things = {"key": key} | RECORD, memory.collection(type(key).__name__)
            things.create({name: type(value) for name, value in record.items()} | {"unset": datetime}, "key")
            things.put(record)
            requests = proxy.requests
            for _ in range(6):
                assert repr(things.get(key)) == repr(record | {"unset": None})
            assert things.get(missing, default=7) == 7
            assert things.get_many([key, missing]) == {key: record | {"unset": None}, missing: None}
            assert proxy.requests - requests == 8
        assert set(memory._collections.read(settings)) == before


def test_a_get_follows_what_another_process_does_to_the_collection(url):
    theirs = Memory().collection("things")
    theirs.create({"id": int, "size": int}, "id")
    theirs.put({"id": 1, "size": 2})
    with behind_proxy(url) as (memory, proxy):
        ours = memory.collection("things")
        assert ours.get(1) == {"id": 1, "size": 2}
        theirs.create({"id": int, "size": int, "note": str}, "id")
        assert ours.get(1) == {"id": 1, "size": 2, "note": None}
        for record in ({"id": 1, "size": "big", "note": 3}, {"id": 1}, {"id": "a"}, {"id": "2026-04-03"}, {"id": 1}):
            theirs.drop()
            theirs.create({name: type(value) for name, value in record.items()}, "id")
            theirs.put(record)
            assert ours.get(record["id"]) == record
            requests = proxy.requests
            assert ours.get(record["id"]) == record and proxy.requests == requests + 1
        with pytest.raises(InvalidInput, match="whole number"):
            ours.get("a")
        proxy.lose_next_reply(b"_things")
        assert (ours.get(1), proxy.lost) == ({"id": 1}, 1)
        theirs.drop()
        with pytest.raises(NotFound):
            ours.get(1)


def test_a_get_that_waits_for_a_restore_has_the_record_whatever_the_default_isolation(url, orders_csv, tmp_path):
    Memory().collection("orders").import_file(orders_csv, "id")
    backup(Memory(), tmp_path / "saved", no_progress)
    strict = Memory(collections_url=f"{url}?options=-cdefault_transaction_isolation%3Dserializable")
    assert strict.collection("orders").get(1)
    with behind_proxy(url) as (other, proxy), ThreadPoolExecutor(1) as pool:
        getting = []

        def get_before_the_commit(data):
            if b"COMMIT\0" in data and not getting:
                getting.append(pool.submit(strict.collection("orders").get, 1))
                wait_until(lambda: waiting_for_locks(url))

        other.collections()
        proxy.before_request = get_before_the_commit
        restore(other, tmp_path / "saved", no_progress, replace=True)
        assert getting[0].result() == {"id": 1, "note": "fish"}


def test_a_get_of_a_locked_table_times_out(url, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "1")
    orders = Memory().collection("orders")
    orders.create({"note": str})
    assert orders.get(1) is None
    with psycopg.connect(url) as other:
        query = "SELECT table_name FROM flow_memory._collections WHERE project = %s"
        other.execute(f'LOCK flow_memory."{other.execute(query, [Memory().project]).fetchone()[0]}"')
        with pytest.raises(StoreUnavailable, match=r"within 1 s|in time"):
            orders.get(1)
