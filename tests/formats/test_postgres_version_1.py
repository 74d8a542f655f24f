"""What version 1 of the store's format put in PostgreSQL opens whole, and can be worked on."""

from pathlib import Path

import pytest

from flow_memory import Job, Memory, NotAllowed, StoreUnavailable
from tests.formats.postgres_version_1.make import LONG_NAME, VALUES
from tests.formats.test_release_0_2 import claims, contents, finished_jobs

pytestmark = pytest.mark.slow
SAMPLE = Path(__file__).parent / "postgres_version_1" / "postgres.sql"
DEFINITIONS = r"""
    SELECT pg_get_functiondef(oid) FROM pg_proc WHERE proname LIKE '\_store\_%' UNION ALL
    SELECT indexdef FROM pg_indexes WHERE tablename LIKE '\_store\_%' UNION ALL
    SELECT concat_ws(' ', table_name, ordinal_position, column_name, data_type, is_nullable, collation_name)
    FROM information_schema.columns WHERE table_name LIKE '\_store\_%'"""


@pytest.fixture
def url(postgres_server):
    url = postgres_server.database(pgvector=False)
    postgres_server.run(SAMPLE.read_text("utf-8"), url)
    return url


def test_the_store(url):
    memory = Memory(url)
    group, store = memory.scope("group", "ticket:7"), memory.scope("project")
    assert repr({key: group.get(key) for key in group.keys()}) == repr(VALUES)
    assert group.add_to_list("list", {"b": 1e16}, unique=True) is False
    assert memory.scope("group", LONG_NAME).get("k") == 1 and LONG_NAME in memory.scopes("group")
    assert (store.exists("expired"), store.info("expiring").expires_at.year) == (False, 2126)
    assert [store.increment("count", idempotency_key=key) for key in ("first", "second")] == [1, 2]
    assert store.revert("setting") == "low"
    with store.cursor("orders", start=0, lookback=10) as cursor:
        assert cursor.unseen([{"id": name, "at": 5} for name in "ab"], at="at", key="id") == [{"id": "b", "at": 5}]
    assert [claims(store, "sent", file) for file in ("a.csv", "b.csv")] == [False, True]
    assert [(hold.kind, hold.key, hold.lapsed) for hold in store.holds()] == [
        ("lock", "export", True),
        ("job", "jobs", True),
    ]
    assert store.requeue("dead", "jobs") == 1
    assert finished_jobs(store, "jobs") == [Job("abandoned", 2), Job("waiting", 1), Job("dead", 1)]


def test_a_thread_facts_and_a_collection(url):
    memory = Memory(url)
    with pytest.raises(NotAllowed):
        memory.thread("t", user_id="bob").retrieve()
    assert memory.thread("t").add({"role": "user", "content": "Ho"}).messages[0]["content"] == "Hi"
    facts = memory.facts("ada")
    facts.add_memory("lives in lisbon.")
    assert (contents(facts.get_memory()), contents(facts.history())) == (["Lives in Lisbon"], ["Lives in Berlin"])
    assert memory.collection("notes").search("fish")[0].record == {"id": 1, "text": "Frozen fish"}


def test_it_has_all_that_a_new_database_gets(url, postgres_server, postgres_url, project):
    """The schema is created once, so a change to it needs a migration to reach a database that is in use."""
    for each in (url, postgres_url()):
        Memory(each).scope("project").put("k", 1)
    assert set(postgres_server.run(DEFINITIONS, url)) >= set(postgres_server.run(DEFINITIONS, postgres_url())) != set()


def test_a_newer_format_is_refused(url, postgres_server):
    postgres_server.run("UPDATE flow_memory._store_format SET version = 2", url)
    with pytest.raises(StoreUnavailable, match="version 2"):
        Memory(url).scope("project").get("count")
