import pytest
from prefect import flow

from flow_memory import NotAllowed
from flow_memory.nodes import aio, facts

WHO = {"user_id": "ada", "agent_id": "reviewer"}


async def test_every_tool_is_a_task(flow_store, caplog):
    @flow
    async def learn():
        first, second = facts.add_memory.map(["One", "word " * 301], **WHO).result()
        facts.update_memory(first.item_id, "Lives in Berlin", **WHO)
        facts.delete_memory(second.item_id, **WHO)
        facts.remember_user_fact("Moved to Lisbon", overrides=True, **WHO)
        await aio.facts.remember_agent_fact("Short answers work", **WHO)
        facts.update_identity({"tone": "brief"}, **WHO)
        assert facts.compact(**WHO).merged == []
        assert [item.content for item in facts.get_memory(query="Lisbon", **WHO)] == ["Moved to Lisbon"]
        return facts.prompt_block(**WHO)

    assert [line for line in (await learn()).splitlines() if line.startswith("-")] == [
        *("- tone: brief", "- Moved to Lisbon", "- Short answers work")
    ]
    assert any(record.name == "prefect.task_runs" and "301 words" in record.message for record in caplog.records)
    assert "Lisbon" not in caplog.text


def test_a_task_meets_the_users_choice(flow_store):
    flow_store.facts(**WHO).authorize(["add_memory"])
    with pytest.raises(NotAllowed):
        facts.prompt_block(**WHO)


def test_the_flow_compacts_every_user_and_agent(flow_store):
    for ids, owner in [(("ada", None), "user"), (("bob", "reviewer"), "self"), ((None, "alone"), "self")]:
        for content in ("Prefers dark mode", "Likes dark mode"):
            flow_store.facts(*ids).add_memory(content, owner=owner)
    assert [facts.compact_all_facts(dry_run)["merged"] for dry_run in (True, False, False)] == [3, 3, 0]
