"""The Prefect tasks for collections."""

from decimal import Decimal

import pytest

from flow_memory import InvalidInput
from tests.collections import conftest as fixtures

collections_url = fixtures.collections_url
memory = fixtures.memory
companies = fixtures.companies
contacts = fixtures.contacts


def test_the_nodes_use_the_blocks_database(prefect_server, contacts, collections_url, tmp_path, project, monkeypatch):
    import asyncio

    from prefect import flow, unmapped

    from flow_memory.nodes import FlowMemoryStore, aio
    from flow_memory.nodes import collections as nodes

    FlowMemoryStore(url=f"sqlite:///{tmp_path}/memory.db", collections_url=collections_url).save(project)
    monkeypatch.delenv("FLOW_MEMORY_COLLECTIONS_URL")
    monkeypatch.setenv("FLOW_MEMORY_BLOCK", project)

    @flow
    def blocking():
        keys = nodes.put_records.map("contacts", [{"email": "x", "notes": "Sells kelp"}, {"email": "y"}]).result()
        nodes.update_record.map("contacts", keys, unmapped({"spend": Decimal("2.50")})).result()
        with pytest.raises(InvalidInput, match="would take this dict apart"):
            nodes.put_records.map("contacts", {"email": "z"})
        return (
            nodes.remove_record("contacts", "y"),
            nodes.find_records("contacts", {"spend": 2.5}),
            nodes.open_search("contacts", "kelp"),
        )

    @flow
    async def awaited():
        return await aio.collections.get_record("contacts", "x"), await aio.collections.open_search(
            "contacts", where={"spend": 2.5}
        )

    removed, records, hits = blocking()
    assert removed and records == [hits[0].record] == [contacts.get("x")]
    record, hits = asyncio.run(awaited())
    assert [record] == [hit.record for hit in hits] == records


@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
def test_the_nodes_take_a_data_frame(prefect_server, contacts):
    import asyncio

    import pandas as pd
    from prefect import flow, task

    from flow_memory.nodes import aio
    from flow_memory.nodes import collections as nodes

    @task
    def extract(email):
        return pd.DataFrame({"email": [email, "di"], "age": [7, None]})

    @flow
    def blocking():
        with pytest.raises(InvalidInput, match="would take this DataFrame apart"):
            nodes.put_records.map("contacts", extract("w"))
        return nodes.put_records.submit("contacts", extract.submit("x")).result()

    @flow
    async def awaited():
        return await aio.collections.put_records("contacts", extract("y"))

    assert (blocking(), asyncio.run(awaited()), contacts.count({"age": 7})) == (["x", "di"], ["y", "di"], 2)


@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
def test_an_imports_warnings_are_logged_in_the_run(prefect_server, memory, tmp_path, caplog):
    import asyncio

    from prefect import flow, task

    from flow_memory import AsyncMemory

    (file := tmp_path / "a.csv").write_text("Item,Unit Price\npen,tbd\nink,5\n")

    @task
    def in_a_task():
        memory.collection("a").import_file(file, dry_run=True)
        memory.collection("a").import_file(file)

    @flow
    async def importing():
        in_a_task()
        await AsyncMemory().collection("b").import_file(file)

    memory.collection("outside").import_file(file)
    asyncio.run(importing())
    logged = [(each.name, each.getMessage()[:15]) for each in caplog.records if "Unit Price" in each.getMessage()]
    assert logged == [("prefect.task_runs", "Import into 'a'"), ("prefect.flow_runs", "Import into 'b'")]
