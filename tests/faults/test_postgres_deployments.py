"""The store on PostgreSQL as it is found in production: shared, pooled, encrypted, restricted or read-only."""

import logging
import os
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from flow_memory import FlowMemoryError, Memory, StoreUnavailable
from flow_memory.admin.health import check_health
from flow_memory.databases.postgres_connections import Driver
from tests.faults.load import Load
from tests.servers import PostgresServer, free_port
from tests.test_docs import ROOT, blocks
from tests.topologies import Certificates

TABLES = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname != 'flow_memory' ORDER BY 1, 2"


@pytest.fixture
def url(postgres_server):
    """Of an empty database."""
    return postgres_server.database(pgvector=False)


def use_every_part(url):
    """Gives the number of times that this was done in the database."""
    memory = Memory(url)
    notes = memory.collection("notes")
    notes.create({"text": str}, search="text")
    assert notes.get(notes.put({"text": "a note"}))["text"] == "a note"
    memory.thread("t").add({"role": "user", "content": "Hello"})
    return memory.scope("project").increment("uses")


def error_of(call):
    """All that a traceback of the call's error shows, but for the lines of source."""
    with pytest.raises(FlowMemoryError) as raised:
        call()
    return "".join(line for line in traceback.format_exception(raised.value) if not line.startswith("  "))


def test_many_workers_start_at_once_on_an_empty_database(url, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "60")
    barrier = threading.Barrier(12)

    def start(number):
        own_url = f"{url}?application_name=worker-{number}"  # so that each has connections of its own
        barrier.wait()
        Memory(own_url).collections() if number % 2 else Memory(own_url).scope("project").get("uses", default=0)
        return use_every_part(own_url)

    with ThreadPoolExecutor(12) as workers:
        assert sorted(workers.map(start, range(12))) == list(range(1, 13))
    assert Memory(url).collection("notes").count() == 12


def test_a_worker_waits_for_a_server_that_has_no_connection_to_spare(postgres_server, url, monkeypatch):
    postgres_server.run(f"ALTER ROLE {url.rpartition('/')[2]} CONNECTION LIMIT 1")
    with psycopg.connect(url) as only:
        monkeypatch.setattr("flow_memory.databases.postgres.time.sleep", lambda _: only.close())
        assert (Memory(url).scope("project").increment("n"), only.closed) == (1, True)


def test_a_role_needs_only_to_own_the_schema(postgres_server, url):
    name, administrator = url.rpartition("/")[2], f"{postgres_server.url.rpartition('/')[0]}/{url.rpartition('/')[2]}"
    postgres_server.run(f"ALTER DATABASE {name} OWNER TO postgres; REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC")
    postgres_server.run("REVOKE ALL ON SCHEMA public FROM PUBLIC", administrator)
    with pytest.raises(StoreUnavailable, match=r"permission denied.*owner of the schema flow_memory"):
        Memory(url).scope("project").put("k", 1)
    postgres_server.run(f"CREATE SCHEMA flow_memory AUTHORIZATION {name}", administrator)
    assert use_every_part(url) == 1


def test_a_roles_own_defaults_change_nothing(postgres_server, url):
    defaults = "default_transaction_isolation = serializable", "bytea_output = escape", "search_path = ''"
    for default in (*defaults, "standard_conforming_strings = off", "client_encoding = LATIN1"):
        postgres_server.run(f"ALTER ROLE CURRENT_USER SET {default}", url)
    with Load(url) as load:
        load.advance(10)
    load.assert_exact()
    store = Memory(url).scope("group", "雪\\")
    store.put("雪\\", {"\\x00": "雪"})
    assert store.get("雪\\") == {"\\x00": "雪"}


def test_a_newer_format_is_refused_and_left_alone(postgres_server, url):
    Memory(url).scope("project").put("k", 1)
    postgres_server.run("UPDATE flow_memory._store_format SET version = 2", url)
    newcomer = Memory(f"{url}?application_name=newcomer").scope("project")
    for call in (lambda: newcomer.get("k"), newcomer.clear):
        with pytest.raises(StoreUnavailable, match=r"format version 2.*Upgrade"):
            call()
    assert postgres_server.run("SELECT count(*) FROM flow_memory._store_entries", url) == [(1,)]


def test_a_schema_that_was_dropped_is_made_again(postgres_server, url):
    store = Memory(url).scope("project")
    store.increment("n")
    postgres_server.run("DROP SCHEMA flow_memory CASCADE", url)
    assert store.increment("n") == 1
    postgres_server.run("DROP SCHEMA flow_memory CASCADE", url)
    with psycopg.connect(url) as connection, store.batch(connection=connection) as batch:
        batch.increment("n")
    assert store.get("n") == 1


def test_a_standby_can_be_read_and_takes_writes_once_it_is_promoted():
    with PostgresServer() as server:
        store = Memory(server.url).scope("project")
        store.put("n", 1)
        server.run("CHECKPOINT")
        server.restart({"standby.signal": ""})
        assert store.get("n") == 1 and "read-only" in check_health(Memory(server.url)).warnings[0]
        with pytest.raises(StoreUnavailable, match=r"key 'n'.*read-only.*primary server, and a role that may write\.$"):
            store.increment("n")
        server.run("SELECT pg_promote()")
        assert store.increment("n") == 2


def test_a_direct_connection_prepares_its_statements_and_outlives_a_change_of_the_tables(postgres_server, url):
    memory = Memory(url)
    store = memory.scope("project")
    store.increment("n")
    postgres_server.run("VACUUM FULL flow_memory._store_entries", url)
    assert store.increment("n") == 2
    query = "SELECT generic_plans + custom_plans FROM pg_prepared_statements WHERE statement LIKE '%_store_load_1%'"
    assert memory._backend.pool.run(lambda each: each.send([(query, ())]), False, 5) == [(2,)]


@pytest.mark.parametrize("lost", ["all", "only the commit"])
def test_a_connection_that_loses_its_prepared_statements_writes_once_and_prepares_no_more(url, lost):
    memory = Memory(url)
    store = memory.scope("project")

    def run(statement):
        return memory._backend.pool.run(lambda each: each.send([(statement, ())]), False, 5)

    store.increment("n")
    ((name,),) = run("SELECT name FROM pg_prepared_statements WHERE statement = 'COMMIT'")
    run("DISCARD ALL" if lost == "all" else f'DEALLOCATE "{name}"')
    assert (store.increment("n"), store.get("n"), run("SELECT name FROM pg_prepared_statements")) == (2, 2, [])


def test_behind_a_pooler_that_passes_for_a_direct_connection(postgres_server, url, monkeypatch):
    monkeypatch.setattr(Driver._statement_names, "func", lambda driver: {} if driver.may_prepare else None)
    with postgres_server.behind_pgbouncer(url) as bounced:
        stores = [Memory(f"{bounced}?application_name=worker-{each}").scope("project") for each in range(3)]
        assert [store.increment("n") for store in stores * 3] == list(range(1, 10))


def test_a_callers_transaction_may_take_the_last_connection_of_a_pooler(postgres_server, url):
    with postgres_server.behind_pgbouncer(url) as bounced, psycopg.connect(bounced) as other:
        store = Memory(bounced).scope("project")
        other.execute("SELECT")
        with psycopg.connect(bounced) as connection, store.batch(connection=connection) as batch:
            batch.increment("n")
        assert store.get("n") == 1


def test_behind_pgbouncer_in_transaction_mode(postgres_server, url):
    with postgres_server.behind_pgbouncer(url) as bounced:
        with Load(bounced) as load:
            assert [use_every_part(bounced) for _ in range(8)] == list(range(1, 9))
            with psycopg.connect(bounced) as connection, load.store.batch(connection=connection) as batch:
                batch.put("joined", 1)
            load.advance()
        load.assert_exact()
        assert load.store.get("joined") == 1
        left_behind = """SELECT name FROM pg_prepared_statements UNION SELECT locktype FROM pg_locks
            WHERE locktype = 'advisory' UNION SELECT name FROM pg_settings WHERE source = 'session'"""
        with psycopg.connect(bounced) as one, psycopg.connect(bounced) as other:
            found = {name for each in (one, other) for (name,) in each.execute(left_behind)}
        assert found <= {"application_name", "transaction_isolation"}  # each transaction starts the second anew


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A server that asks every role but its administrator for TLS and a password, and its authority's file."""
    certificates = Certificates(tmp_path_factory.mktemp("certificates"))
    with PostgresServer() as server:
        server.restart(
            {
                "server.pem": certificates.server.read_text(),
                "postgresql.auto.conf": "ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n",
                "pg_hba.conf": "host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n",
            }
        )
        yield server, certificates.authority


def test_prefects_own_database_by_prefects_own_url(secured):
    server, _ = secured
    plain = server.database(pgvector=False)
    url = plain.replace("postgresql:", "postgresql+asyncpg:") + "?ssl=require"
    upgrade = [sys.executable, "-m", "prefect", "server", "database", "upgrade", "--yes"]
    subprocess.run(upgrade, env=os.environ | {"PREFECT_API_DATABASE_CONNECTION_URL": url}, check=True)
    prefects = server.run(TABLES, plain)
    assert use_every_part(url) == 1
    assert ("public", "flow_run") in prefects and server.run(TABLES, plain) == prefects
    store, long = Memory(url).scope("project"), ["é" * 100_000] * 30
    assert store.put("long", long) and store.get("long") == long


def test_sqlalchemys_form_of_url_may_list_hosts_and_has_its_options_checked(postgres_server, url):
    name, hosts = url.rpartition("/")[2], f"host=127.0.0.1:{free_port()}&host=127.0.0.1:{postgres_server.port}"
    listed = f"postgresql+asyncpg://{name}:s3cret@/{name}?{hosts}&prepared_statement_cache_size=0"
    assert Memory(listed).scope("project").increment("n") == 1
    assert "option 'command_timeout', which libpq lacks" in error_of(lambda: Memory(f"{listed}&command_timeout=5"))


def test_tls_is_checked_as_the_url_says(secured, tmp_path):
    server, authority = secured
    url = server.database(pgvector=False).replace("postgresql:", "postgresql+asyncpg:")
    assert Memory(f"{url}?ssl=verify-full&sslrootcert={authority}").scope("project").increment("n") == 1
    for query, cause in (
        ("ssl=disable", "no encryption"),
        (f"ssl=verify-full&sslrootcert={Certificates(tmp_path).authority}", "certificate verify failed"),
    ):
        with pytest.raises(StoreUnavailable, match=cause):
            Memory(f"{url}?{query}").scope("project").increment("n")


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+asyncpg"])
@pytest.mark.parametrize(
    "rest",
    [
        "me:hunter2@{server}/postgres",
        "me@{server}/postgres?password=hunter2",
        "postgres:hunter2@{server}/missing",
        "me:hunter2@127.0.0.1:{closed}/db",
        "me:hunter2%zz@{server}/postgres",
        "me:hunter2 hunter2@{server}/postgres",
        "me:hunter2/hunter2@{server}/postgres",
        "me:hunter2@hunter2@{server}/postgres",
        "me:hunter2?hunter2=@{server}/postgres",
        "me:hunter2@{server}/postgres?nonsense=1",
        "me:hunter2@{server}/postgres?ssl=maybe",
    ],
)
def test_no_error_shows_the_password(secured, scheme, rest, caplog):
    url = f"{scheme}://" + rest.format(server=f"127.0.0.1:{secured[0].port}", closed=free_port())
    with caplog.at_level(logging.DEBUG):
        assert "hunter2" not in error_of(lambda: Memory(url).scope("project").get("k")) + caplog.text


def test_no_error_shows_a_stored_value(postgres_server, url, caplog):
    store = Memory(url).scope("project")
    store.put("k", 1)
    for table in ("entries", "items"):  # the server's error quotes the row that breaks a constraint
        postgres_server.run(f"ALTER TABLE flow_memory._store_{table} ADD CHECK (length(value) < 5)", url)
    with caplog.at_level(logging.DEBUG):
        shown = [error_of(lambda value=value: store.put("k", value)) for value in ("private", ["private"])]
    for text in (*shown, caplog.text):
        assert "private" not in text and b"private".hex() not in text
    assert all("key 'k'" in text and "check constraint" in text for text in shown) and store.get("k") == 1


def test_the_documented_vacuum_takes_an_erased_users_text_out_of_the_databases_files(postgres_server, url):
    def is_in(folder):
        postgres_server.run("CHECKPOINT")
        found = f"position('a private matter' IN pg_read_binary_file('{folder}/' || name, 0, 20000000, true)) > 0"
        files = f"pg_ls_dir('{folder}') AS name WHERE NOT (pg_stat_file('{folder}/' || name, true)).isdir"
        return postgres_server.run(f"SELECT bool_or({found}) FROM {files}")[0][0]

    memory = Memory(url)
    for user, text in (("bob", "Hello"), ("ada", "a private matter")):
        memory.thread(user, user_id=user).add([{"role": "user", "content": text}] * 3)
    postgres_server.run("ANALYZE", url)
    memory.forget_user("ada")
    ((oid,),) = postgres_server.run("SELECT oid FROM pg_database WHERE datname = current_database()", url)
    postgres_server.run("VACUUM", url)
    assert is_in(f"base/{oid}")
    (vacuum,) = blocks(ROOT / "docs/reference/postgresql.md", "sql")
    postgres_server.run(vacuum, url)
    assert not is_in(f"base/{oid}") and is_in("pg_wal")
