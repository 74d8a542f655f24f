"""The store on PostgreSQL under lost replies, cut connections, crashes, and clients that freeze or are interrupted.

test_clients.py and test_killed_writer.py run on it too: rival processes, forks, signals and cancellations at random.
"""

import asyncio
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pytest

from flow_memory import AsyncMemory, Memory, StoreUnavailable, TimedOut
from tests.faults.load import Load
from tests.faults.test_clients import in_forks
from tests.faults.test_network import in_tasks, in_threads
from tests.servers import PostgresServer, Proxy, wait_until

COMMIT = b"COMMIT\0"
WAITING = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
HOLDING = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted"


@pytest.fixture
def url(postgres_url, project):
    return postgres_url()


@pytest.fixture
def direct(url):
    return Memory(url).scope("project")


@pytest.fixture
def proxy(postgres_server, url):
    with Proxy(postgres_server.port) as running:
        running.url = url.replace(f":{postgres_server.port}/", f":{running.port}/")
        yield running


@contextmanager
def held(url):
    """Another transaction has written to Project scope, and is still open."""
    with psycopg.connect(url) as connection:
        with Memory(url).scope("project").batch(connection=connection) as batch:
            batch.put("holder", 1)
        yield


def test_a_write_whose_commit_gets_no_reply_applies_once_and_gives_its_first_result(connect, proxy, direct):
    store = connect(proxy.url).scope("project")
    store.put("queue", [1, 2, 3])
    proxy.lose_next_reply(COMMIT, meanwhile=lambda: direct.pop_from_list("queue"))
    assert (store.pop_from_list("queue"), direct.get("queue")) == (3, [1])

    proxy.lose_next_reply(COMMIT, meanwhile=direct.clear)
    assert (store.increment("n", 5), direct.keys()) == (5, [])

    store.put("before", 1)
    proxy.lose_next_reply(COMMIT, meanwhile=lambda: direct.put("after", 1))
    store.clear()
    assert (direct.keys(), proxy.lost) == (["after"], 3)


@pytest.mark.parametrize("drive", [in_threads, in_tasks])
def test_each_write_applies_once_while_connections_are_cut(proxy, direct, drive):
    chance, cut = random.Random(6), []

    def cut_request(data):
        if chance.random() < 0.1:
            cut.append(data)
            raise OSError

    direct.put("queue", list(range(35)))
    proxy.before_request, proxy.lose_reply = cut_request, lambda _: chance.random() < 0.08
    _, added, counts, popped = zip(*drive(proxy.url, 30), strict=True)
    every = list(range(30))
    assert sorted(map(int, direct.get("text").split(",")[:-1])) == sorted(direct.get("list")) == sorted(popped) == every
    assert (sorted(counts), set(added), direct.get("queue")) == (list(range(1, 31)), {True}, list(range(30, 35)))
    assert proxy.lost > 5 and any(COMMIT in data for data in cut)


def test_every_acknowledged_write_outlives_a_crash_and_the_client_carries_on(monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "60")
    with PostgresServer() as server:
        with Load(server.url) as load:
            load.advance()
            server.restart()
            load.advance()
            # The server answers the death of any one of its processes by killing the rest, and recovering.
            ((writer,),) = server.run("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
            os.kill(writer, signal.SIGKILL)
            wait_until(lambda: server._answers() and not os.path.exists(f"/proc/{writer}"))
            load.advance()
        load.assert_exact()

        with Proxy(server.port) as proxy:
            store = Memory(server.url.replace(f":{server.port}/", f":{proxy.port}/")).scope("project")
            store.put("queue", [1, 2, 3])
            proxy.lose_next_reply(COMMIT, meanwhile=server.restart)
            assert (store.pop_from_list("queue"), store.get("queue"), proxy.lost) == (3, [1, 2], 1)


def test_a_server_that_hangs_is_unavailable_until_it_goes_on(postgres_server, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "1")
    url = postgres_server.database(pgvector=False)
    store = Memory(url).scope("project")
    store.put("n", 1)
    others = "SELECT pid FROM pg_stat_activity WHERE usename = current_user AND pid != pg_backend_pid()"
    processes = [postgres_server.process.pid, *(pid for (pid,) in postgres_server.run(others, url))]
    try:
        for pid in processes:
            os.kill(pid, signal.SIGSTOP)
        with pytest.raises(StoreUnavailable, match=r"key 'n'.*did not answer in time\.$"):
            store.increment("n")
        with pytest.raises(StoreUnavailable, match="timeout"):
            store.get("n")
    finally:
        for pid in processes:
            os.kill(pid, signal.SIGCONT)
    assert store.increment("n") == 2


def test_when_a_commit_is_never_answered_the_error_says_how_to_repeat_safely(proxy, direct, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "1")
    store, goes_on = Memory(proxy.url).scope("project"), threading.Event()
    store.put("n", 0)
    proxy.lose_reply = lambda request: COMMIT in request and goes_on.wait()
    with pytest.raises(StoreUnavailable, match=r"key 'n'.*may have been stored; an idempotency_key"):
        store.increment("n", idempotency_key="x")
    proxy.lose_reply = lambda _: False
    goes_on.set()
    assert (store.increment("n", idempotency_key="x"), direct.get("n")) == (1, 1)


FREEZING = """
import os, signal, sys
from flow_memory import Memory
from flow_memory.backends.sql import postgres
answer = postgres.answer
def freeze_once(*arguments):
    postgres.answer = answer
    os.kill(os.getpid(), signal.SIGSTOP)
    return answer(*arguments)
postgres.answer = freeze_once
print(Memory(sys.argv[1]).scope("project").increment("n"))
"""


def test_a_rival_outwaits_a_frozen_client_whose_write_still_applies_once(postgres_server, url, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "4")
    store = Memory(url).scope("project")
    store.put("n", 0)
    with subprocess.Popen([sys.executable, "-c", FREEZING, url], stdout=subprocess.PIPE) as frozen:
        try:
            os.waitpid(frozen.pid, os.WUNTRACED)
            assert postgres_server.run(HOLDING)
            assert store.increment("n") == 1
        finally:
            frozen.send_signal(signal.SIGCONT)
        assert (frozen.stdout.read(), store.get("n")) == (b"2\n", 2)


def test_a_client_that_is_cut_off_within_a_long_message_loses_the_scope(postgres_server, proxy, direct, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.5")
    store, goes_on = Memory(proxy.url).scope("project"), threading.Event()
    store.get("k")
    # Nor does the server learn that the client has hung up.
    proxy.before_request = lambda data: b"_store_" not in data and len(data) > 10_000 and goes_on.wait()
    try:
        with pytest.raises(StoreUnavailable):
            store.put("k", "x" * 500_000)
        assert postgres_server.run(HOLDING)
        assert direct.put("k", 1, if_absent=True)
    finally:
        goes_on.set()


def test_threads_that_are_stuck_on_one_scope_hold_up_no_other_and_no_read(postgres_server, url, direct):
    with ThreadPoolExecutor(40) as threads:
        with held(url):
            stuck = [threads.submit(direct.increment, "n") for _ in range(40)]
            wait_until(lambda: postgres_server.run(WAITING))
            assert (Memory(url).scope("group", "other").increment("n"), direct.get("n", default=0)) == (1, 0)
            assert len(postgres_server.run(WAITING)) == 1 and not any(call.done() for call in stuck)
        assert sorted(call.result() for call in stuck) == list(range(1, 41))


async def test_so_do_tasks(postgres_server, url):
    store, other = AsyncMemory(url).scope("project"), AsyncMemory(url).scope("group", "other")
    with held(url):
        stuck = [asyncio.ensure_future(store.increment("n")) for _ in range(100)]
        await asyncio.to_thread(wait_until, lambda: postgres_server.run(WAITING))
        assert (await other.increment("n"), await store.get("n", default=0)) == (1, 0)
        assert not any(call.done() for call in stuck)
    assert await asyncio.gather(*stuck) == list(range(1, 101))


async def test_tasks_that_are_stuck_give_up_together(url, proxy, direct, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.5")
    store, sent = AsyncMemory(proxy.url).scope("project"), []
    proxy.before_request = sent.append
    with held(url):
        errors = await asyncio.gather(*(store.increment("n") for _ in range(100)), return_exceptions=True)
    assert {type(error) for error in errors} == {StoreUnavailable} and "Another transaction" in str(errors[0])
    assert sum(b"BEGIN" in data for data in sent) < 10 and direct.keys() == ["holder"]


async def test_a_write_that_is_cancelled_while_its_commit_is_in_doubt_is_settled_first(proxy, direct):
    store, arrived, cancelled = AsyncMemory(proxy.url).scope("project"), threading.Event(), threading.Event()
    await store.put("n", 0)
    sent = []

    def cut_the_first_commit(data):
        sent.append(data)
        if COMMIT in data and not arrived.is_set():
            arrived.set()
            cancelled.wait()
            raise OSError

    proxy.before_request = cut_the_first_commit
    call = asyncio.ensure_future(store.increment("n"))
    await asyncio.to_thread(arrived.wait)
    call.cancel()
    asyncio.get_running_loop().call_later(0.01, cancelled.set)
    await asyncio.wait([call])
    assert (call.cancelled(), sum(b"BEGIN" in data for data in sent), direct.get("n")) == (True, 2, 1)


def test_a_signal_ends_the_wait_for_a_scope_and_the_write_never_lands(postgres_server, url, direct):
    def interrupt():
        wait_until(lambda: postgres_server.run(WAITING))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as thread, held(url), pytest.raises(KeyboardInterrupt):
            thread.submit(interrupt)
            direct.increment("n", 100)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert direct.increment("n") == 1


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_signals_at_any_point_of_a_write_leave_its_only_connection_usable(url, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_MAX_CONNECTIONS", "1")
    store, chance = Memory(url).scope("project"), random.Random(6)

    def write():
        with store.batch() as batch:
            batch.increment("a")
            batch.increment("b")

    def child():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(200):
            write()  # opens the connection again, or each later signal would only interrupt that
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(0.00001, 0.002))
                write()
                signal.setitimer(signal.ITIMER_REAL, 0)

    assert in_forks(1, child) == [0]
    assert 200 <= store.increment("a", 0) == store.get("b") < 400


def test_those_who_wait_for_a_lock_hold_no_connection(url, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_MAX_CONNECTIONS", "1")
    store = Memory(url).scope("project")

    def count():
        with store.lock("l"):
            return store.put("n", store.get("n") + 1)

    with ThreadPoolExecutor(5) as threads:
        with store.lock("l"):
            waiting = [threads.submit(count) for _ in range(5)]
            wait_until(lambda: all(call.running() for call in waiting))
            assert all(store.put("n", 0) for _ in range(20))
        assert [call.result() for call in waiting] == [True] * 5
    assert store.get("n") == 5


def test_expiry_and_leases_go_by_the_servers_clock(postgres_server, caplog):
    url, set_clock = postgres_server.database_with_clock()
    set_clock(start := 1_000_000_000_000)  # in 2001
    store = Memory(url).scope("project")
    store.put("k", 1, ttl=3600)
    holder = store.lock("l", lease=3600)
    holder.__enter__()
    set_clock(start + 3_599_999)
    with pytest.raises(TimedOut), store.lock("l", timeout=0):
        pass
    assert store.keys() == ["k"]
    set_clock(start + 3_600_000)
    with store.lock("l", timeout=0):
        assert store.keys() == []
    holder.__exit__(None, None, None)
    assert "'l' lapsed" in caplog.text


def test_the_sweep_takes_a_bounded_share_and_keeps_up(postgres_server):
    url, set_clock = postgres_server.database_with_clock()
    set_clock(now := 1_800_000_000_000)
    memory = Memory(url)

    def rows():
        tables = (f"(SELECT count(*) FROM flow_memory._store_{each})" for each in ("entries", "items", "receipts"))
        return postgres_server.run(f"SELECT {', '.join(tables)}", url)[0]

    def fill(name):
        with memory.scope("group", name).batch() as batch:
            batch.put("long", list(range(1000)), ttl=1)
            for number in range(200):
                batch.put(f"k{number}", number, ttl=2)
        for number in range(40):
            memory.scope("group", name).increment("k0", idempotency_key=number)

    fill("first")
    full = rows()
    set_clock(now := now + 2 * 86_400_000)
    memory.scope("project").put("k", 1)
    assert rows() == (full[0] + 1, full[1] - 100, full[2] - 33)
    for round_ in range(3):
        fill(round_)
        assert rows() == (full[0] + 1, *full[1:])
        set_clock(now := now + 2 * 86_400_000)


def test_writes_in_a_callers_transaction_sweep_too_and_keep_no_swept_row_locked(postgres_server):
    url, set_clock = postgres_server.database_with_clock()
    store = Memory(url).scope("project")
    for day in range(3):
        set_clock(1_800_000_000_000 + day * 86_400_000)
        with psycopg.connect(url) as connection:
            with store.batch(connection=connection) as batch:
                for number in range(100):
                    batch.put(f"{day}:{number}", number, ttl=1)
            assert postgres_server.run("SELECT count(*) FROM flow_memory._store_entries", url) == [(0,)]
