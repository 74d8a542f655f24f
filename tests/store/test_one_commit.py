"""`batch(connection=)` and `cursor(connection=)` write in the caller's own PostgreSQL transaction."""

import asyncio
import gc
import os
import random
import subprocess
import sys
import threading
import time
import uuid
import weakref
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import httpx
import pytest

from flow_memory import AsyncMemory, Conflict, FlowMemoryError, InvalidInput, Memory, StoreUnavailable, WrongKind
from flow_memory.store import events
from tests.servers import wait_until

psycopg = pytest.importorskip("psycopg")
sa = pytest.importorskip("sqlalchemy")
pytestmark = pytest.mark.slow

BY = {"at": "seq", "key": "id"}
BUSY = "stayed busy .* with a COPY|another command is already in progress"  # psycopg 3.2 refuses by itself


@pytest.fixture
def url(postgres_url):
    return postgres_url()


@pytest.fixture
def store(url, project):
    return Memory(url).scope("flow", "sync")


@pytest.fixture
def table(url, postgres_server):
    name = f"loaded_{uuid.uuid4().hex[:8]}"
    postgres_server.run(f"CREATE TABLE {name} (id int)", url)
    return name


@pytest.fixture
def loaded(table, url, postgres_server):
    return lambda: [each for (each,) in postgres_server.run(f"SELECT id FROM {table} ORDER BY id", url)]


@contextmanager
def through_psycopg(url):
    with psycopg.connect(url, row_factory=psycopg.rows.dict_row, cursor_factory=psycopg.RawCursor) as connection:
        yield connection, connection.execute


@contextmanager
def through_sqlalchemy(url):
    with sa.create_engine(url.replace(":", "+psycopg:", 1), poolclass=sa.NullPool).begin() as connection:
        yield connection, connection.exec_driver_sql


@asynccontextmanager
async def through_async(driver, url):
    if driver == "psycopg":
        async with await psycopg.AsyncConnection.connect(url) as connection:
            yield connection, connection.execute
        return
    from sqlalchemy.ext.asyncio import create_async_engine

    async with create_async_engine(url.replace("postgresql", driver, 1), poolclass=sa.NullPool).begin() as connection:
        yield connection, connection.exec_driver_sql


def rows(*ids):
    return [{"id": each, "seq": each} for each in ids]


@pytest.mark.parametrize("transaction", [through_psycopg, through_sqlalchemy])
def test_rows_and_their_record_are_stored_together_or_not_at_all(store, url, table, loaded, transaction):
    def sync(source, fails):
        with suppress(OSError), transaction(url) as (connection, execute):
            with store.cursor("orders", start=0, connection=connection) as cursor:
                for row in cursor.unseen([row for row in source if row["seq"] >= cursor.since], **BY):
                    execute(f"INSERT INTO {table} VALUES ({row['id']})")
            before = store.get("runs")
            with store.batch(connection=connection) as batch:
                batch.increment("runs")
                batch.add_to_list("log", "50%s é \\x00", max_length=1)
                batch.advance("mark", len(source))
            assert (batch.results[0], store.get("runs")) == ((before or 0) + 1, before)
            if fails:
                raise OSError
        return loaded(), store.get("orders"), store.get("runs")

    assert sync(rows(1, 2), fails=True) == ([], None, None)
    assert sync(rows(1, 2), fails=False) == ([1, 2], 2, 1)
    assert sync(rows(1, 2, 3), fails=True) == ([1, 2], 2, 1)
    assert sync(rows(1, 2, 3), fails=False) == ([1, 2, 3], 3, 2)
    assert store.get("log") == ["50%s é \\x00"]


@pytest.mark.parametrize("driver", ["psycopg", "postgresql+psycopg", "postgresql+asyncpg"])
async def test_async_connections_do_the_same(url, project, table, loaded, driver):
    store = AsyncMemory(url).scope("flow", "sync")
    for source, fails in [(rows(1), False), (rows(1, 2), True), (rows(1, 2), False)]:
        with suppress(OSError):
            async with through_async(driver, url) as (connection, execute):
                async with store.cursor("orders", start=0, connection=connection) as cursor:
                    for row in await cursor.unseen(source, **BY):
                        await execute(f"INSERT INTO {table} VALUES ({row['id']})")
                async with store.batch(connection=connection) as batch:
                    batch.add_to_list("log", len(source), unique=True)
                    batch.pop_from_list("missing")
                if fails:
                    raise OSError
    assert (loaded(), await store.get("orders"), await store.get("log")) == ([1, 2], 2, [1, 2])
    async with through_async(driver, url) as (connection, _):
        with pytest.raises(InvalidInput, match="is async"), Memory(url).scope("project").batch(connection=connection):
            pass


PREPARED = "SELECT statement FROM pg_prepared_statements"


def test_a_sqlalchemy_connection_gets_no_prepared_statement_and_its_commit_stores_the_writes(store, url):
    with sa.create_engine(url.replace(":", "+psycopg:", 1), poolclass=sa.NullPool).connect() as connection:
        for _ in range(6):
            with store.batch(connection=connection) as batch:
                batch.increment("n")
        connection.commit()
        assert (store.get("n"), connection.exec_driver_sql(PREPARED).all()) == (6, [])


async def test_so_does_an_async_one(url, project):
    from sqlalchemy.ext.asyncio import create_async_engine

    store = AsyncMemory(url).scope("project")
    async with create_async_engine(url.replace(":", "+psycopg:", 1), poolclass=sa.NullPool).connect() as connection:
        for _ in range(6):
            async with store.batch(connection=connection) as batch:
                batch.increment("n")
        await connection.commit()
        assert (await store.get("n"), (await connection.exec_driver_sql(PREPARED)).all()) == (6, [])


@pytest.fixture
def commits(monkeypatch):
    """For each event, the commit that it waits for."""
    found = []
    monkeypatch.setattr(events, "runtime", lambda: SimpleNamespace(emit=lambda *event: found.append(event[-1])))
    return found


def test_only_a_write_that_has_an_event_asks_for_its_transaction(url, project, commits):
    engine, sent = sa.create_engine(url.replace(":", "+asyncpg:", 1), poolclass=sa.NullPool), []
    sa.event.listen(engine, "before_cursor_execute", lambda *call: sent.append(call[2]))

    async def write(notify):
        from sqlalchemy.ext.asyncio import AsyncEngine

        store = AsyncMemory(url).scope("project", notify=notify)
        async with AsyncEngine(engine).begin() as connection, store.batch(connection=connection) as batch:
            batch.put("a", 1)
            batch.put("b", 1)
        return sum("pg_locks" in each for each in sent), [commit() for commit in commits]

    assert [asyncio.run(write(notify)) for notify in (False, True)] == [(0, []), (1, [True, True])]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_events_of_a_transaction_share_one_question_and_do_not_keep_it_open(url, project, commits):
    store, connection = Memory(url).scope("project", notify=True), psycopg.connect(url)
    for key in "abc":
        with store.batch(connection=connection) as batch:
            batch.put(key, 1)
    (commit,) = set(commits)
    assert (len(commits), commit()) == (3, None)
    abandoned = weakref.ref(connection)
    del connection, batch
    gc.collect()
    assert abandoned() is None and wait_until(lambda: commit() is False)


@pytest.mark.parametrize("others", [rows(6), [{"id": 9, "seq": 4}]], ids=["a later row", "only a late row"])
def test_a_cursor_that_was_overtaken_rolls_the_rows_back(store, url, table, loaded, others):
    options = {"start": 0, "lookback": 2}
    with store.cursor("orders", **options) as cursor:
        cursor.unseen(rows(5), **BY)
    with pytest.raises(Conflict, match="'orders'"), psycopg.connect(url) as connection:  # noqa: SIM117
        with store.cursor("orders", **options, connection=connection) as cursor:
            for row in cursor.unseen(others + rows(100), **BY):
                connection.execute(f"INSERT INTO {table} VALUES ({row['id']})")
            with store.cursor("orders", **options) as rival:
                assert rival.unseen(others, **BY) == others
    assert loaded() == [] and store.get("orders") < 100


def test_two_cursors_in_one_transaction_follow_each_other(store, url):
    with psycopg.connect(url) as connection:
        for page, new in [(rows(1, 2), rows(1, 2)), (rows(2, 3), rows(3))]:
            with store.cursor("orders", start=0, connection=connection) as cursor:
                assert cursor.unseen(page, **BY) == new
    assert store.get("orders") == 3


def test_a_refused_batch_leaves_nothing_of_itself_and_the_transaction_usable(store, url, table, loaded):
    store.put("text", "a")
    store.put("list", [1, 2])
    with psycopg.connect(url) as connection:
        connection.execute(f"INSERT INTO {table} VALUES (1)")
        with pytest.raises(WrongKind), store.batch(connection=connection) as batch:
            batch.add_to_list("list", 3, max_length=2)
            batch.add_to_list("list", 1, unique=True)  # its query sends the first add
            batch.increment("text")
        with store.batch(connection=connection) as batch:
            batch.put("text", "b")
        assert connection.execute("SHOW lock_timeout").fetchone() == ("0",)
    assert (loaded(), store.get("list")) == ([1], [1, 2])


def test_an_unfit_connection_is_refused_before_the_body_runs(store, url, postgres_server, tmp_path):
    def refusal(connection, of=store):
        errors = set()
        for begin in (lambda: of.batch(connection=connection), lambda: of.cursor("k", start=0, connection=connection)):
            with pytest.raises(InvalidInput) as raised, begin():
                pytest.fail("the body ran")
            errors.add(str(raised.value))
        (error,) = errors
        return error

    engine = sa.create_engine(url.replace(":", "+psycopg:", 1), poolclass=sa.NullPool)
    with psycopg.connect(url, autocommit=True) as connection:
        assert "autocommit" in refusal(connection)
        with connection.transaction(), store.batch(connection=connection) as batch:
            batch.put("in a transaction", 1)
    with engine.connect() as connection:
        assert "autocommit" in refusal(connection.execution_options(isolation_level="AUTOCOMMIT"))
    with engine.connect() as connection:
        assert "repeatable read" in refusal(connection.execution_options(isolation_level="REPEATABLE READ"))
    for encoding in ("LATIN1", "SQL_ASCII"):
        with psycopg.connect(url, client_encoding=encoding) as connection:
            assert "client_encoding=utf8" in refusal(connection)
    with psycopg.connect(postgres_server.url) as connection:
        assert "another database" in refusal(connection)
        assert "needs a store in PostgreSQL" in refusal(connection, Memory(f"sqlite:///{tmp_path}/m").scope("project"))
        assert "Run scope" in refusal(connection, Memory(url).scope("run", "r"))
    with sa.create_engine("sqlite://").connect() as connection:
        assert "leads to sqlite" in refusal(connection)
    assert "engine.begin()" in refusal(engine)
    assert store.keys() == ["in a transaction"]


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_a_transaction_that_ended_inside_the_with_records_nothing(store, url, end):
    with psycopg.connect(url) as connection, pytest.raises(InvalidInput, match="inside the `with`"):  # noqa: SIM117
        with store.cursor("orders", start=0, connection=connection) as cursor:
            cursor.unseen(rows(1), **BY)
            getattr(connection, end)()
    assert store.keys() == []


def test_a_connection_in_pipeline_mode_sees_what_was_loaded(store, url):
    given = []
    for _ in range(2):
        with (
            psycopg.connect(url) as connection,
            connection.pipeline(),
            store.cursor("orders", start=0, connection=connection) as cursor,
        ):
            given.append(cursor.unseen(rows(1), **BY))
    assert given == [rows(1), []]


def test_unseen_during_a_copy_names_the_cause(store, url, table, monkeypatch):
    with store.cursor("orders", start=0) as cursor:
        cursor.unseen(rows(1), **BY)
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.2")
    with (
        pytest.raises((InvalidInput, StoreUnavailable), match=BUSY),
        psycopg.connect(url) as connection,
        Memory(url).scope("flow", "sync").cursor("orders", start=0, connection=connection) as cursor,
        connection.cursor().copy(f"COPY {table} FROM STDIN"),
    ):
        cursor.unseen(rows(1), **BY)


async def test_an_async_connection_is_waited_for_but_not_during_a_copy(url, project, table, monkeypatch):
    Memory(url).scope("project").put("orders", 1)
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.5")
    store = AsyncMemory(url).scope("project")
    async with (
        await psycopg.AsyncConnection.connect(url) as connection,
        store.cursor("orders", start=0, connection=connection) as cursor,
    ):
        busy = connection.execute("SELECT pg_sleep(0.05)")
        assert (await asyncio.gather(busy, cursor.unseen(rows(1), **BY)))[1] == rows(1)
        async with connection.cursor().copy(f"COPY {table} FROM STDIN"):
            with pytest.raises((InvalidInput, StoreUnavailable), match=BUSY):
                await cursor.unseen(rows(1), **BY)


def test_writing_to_the_scope_before_the_commit_names_the_cause(store, url, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "1")
    with psycopg.connect(url) as connection:
        with store.batch(connection=connection) as batch:
            batch.put("a", 1)
        with pytest.raises(StoreUnavailable, match=r"batch\(connection=\).*commit it before"):
            Memory(url).scope("flow", "sync").put("b", 1)
        assert Memory(url).scope("flow", "another").put("b", 1)
    assert store.keys() == ["a"]


@pytest.mark.parametrize("outcome", ["fails", "is still running"])
def test_a_task_that_has_not_succeeded_rolls_the_rows_back(prefect_server, store, url, table, loaded, outcome):
    from prefect import flow, task

    may_end = threading.Event()

    @flow
    def sync():
        try:
            with psycopg.connect(url) as connection, store.cursor("k", start=0, connection=connection) as cursor:
                cursor.unseen(rows(1), **BY)
                connection.execute(f"INSERT INTO {table} VALUES (1)")
                future = task(lambda: 1 / 0 if outcome == "fails" else may_end.wait()).submit()
                future.wait(timeout=None if outcome == "fails" else 0.01)
        finally:
            may_end.set()

    with pytest.raises(FlowMemoryError, match="has failed or is still running"):
        sync()
    assert (loaded(), store.keys()) == ([], [])


ANNOUNCER = """
import sys, time, psycopg
from contextlib import suppress
from prefect import flow
from flow_memory import Memory
from flow_memory.nodes import events

url = sys.argv[1]

def sync(connection, key):
    with Memory(url).scope("project").cursor(key, start=0, connection=connection) as cursor:
        cursor.unseen([{"seq": 1}], at="seq", key="seq")

@flow
def load():
    with suppress(OSError), psycopg.connect(url) as connection:
        sync(connection, "rolled back")
        time.sleep(3 * events._POLL_SECONDS)
        raise OSError
    with psycopg.connect(url) as connection:
        sync(connection, "committed")
        with connection.transaction(force_rollback=True):
            sync(connection, "rolled back to a savepoint")
        time.sleep(3 * events._POLL_SECONDS)

load()
with psycopg.connect(url) as connection:
    with Memory(url).scope("project", notify=True).batch(connection=connection) as batch:
        batch.add_to_list("just before the exit", 1)
"""


def test_an_event_is_sent_only_for_a_write_that_was_committed(prefect_server, url, project):
    def announced():
        wanted = {"resource": {"labels": {"flow-memory.project": project}}, "order": "ASC"}
        reply = httpx.post(
            f"{prefect_server['PREFECT_API_URL']}/events/filter", json={"filter": wanted}, trust_env=False
        )
        keys = [each["resource"]["flow-memory.key"] for each in reply.json()["events"]]
        return "just before the exit" in keys and keys

    subprocess.run([sys.executable, "-c", ANNOUNCER, url], env={**os.environ, **prefect_server}, check=True)
    assert wait_until(announced, 60) == ["committed", "just before the exit"]


WORKER = """
import sys, time, psycopg
from flow_memory import Conflict, Memory

url, table = sys.argv[1:]
store = Memory(url).scope("flow", "sync")
source = [{"id": number, "seq": number // 7} for number in range(3000)]  # each page ends among rows of one time
with psycopg.connect(url) as connection:
    while True:
        try:
            with connection.transaction():
                with store.cursor("orders", start=0, connection=connection) as cursor:
                    page = [row for row in source if row["seq"] >= cursor.since][:25]
                    new = cursor.unseen(page, at="seq", key="id")
                    connection.cursor().executemany(f"INSERT INTO {table} VALUES (%(id)s)", new)
                    time.sleep(0.02)
                time.sleep(0.02)  # so that many kills come between our write and the commit
        except Conflict:
            continue
        if not new:
            break
"""


def test_three_workers_that_are_killed_at_random_load_each_row_once(store, url, table, loaded):
    def start():
        return subprocess.Popen([sys.executable, "-c", WORKER, url, table])

    def watermark_from(least):
        return (now := store.get("orders", default=0)) >= least and now

    workers, chance, kills, mark = [start() for _ in range(3)], random.Random(20), 0, -1
    try:
        while mark < 2999 // 7:
            # A kill for every few pages, so that their number does not depend on the machine's speed.
            mark = wait_until(partial(watermark_from, min(mark + 20, 2999 // 7)), 60)
            time.sleep(chance.uniform(0, 0.05))
            victim = workers.pop(chance.randrange(3))
            kills += victim.poll() is None
            victim.kill()
            victim.wait()
            workers.append(start())
        assert [worker.wait(60) for worker in workers] == [0, 0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert loaded() == list(range(3000)) and kills >= 10
