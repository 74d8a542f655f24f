import pytest

from flow_memory import Memory
from flow_memory.facts import compaction
from tests.servers import wait_until


def contents(items):
    return [item.content for item in items]


def test_it_merges_and_moves_out_and_all_can_be_restored(memory):
    facts = memory.facts("ada")
    kept = facts.add_memory("Prefers dark mode", expires_at="2999-01-01")
    twin = facts.add_memory("Likes dark mode")
    stale = facts.add_memory("Is on holiday", expires_at="2020-01-01")
    distinct = ["Prefers tabs over spaces", "Prefers spaces over tabs", "Has 2 children", "Has 3 children"]
    for content in distinct:
        facts.add_memory(content)

    for dry_run in (True, False):
        assert contents(facts.history()) == [stale.content]
        report = facts.compact(dry_run=dry_run)
        assert (report.merged, report.merged_into, report.expired) == ([twin], {twin.item_id: kept.item_id}, [stale])
    assert contents(facts.get_memory()) == [kept.content, *distinct]
    again = facts.add_memory("Likes dark mode")
    assert (again.item_id, again.expires_at) == (kept.item_id, None)

    for item in (twin, stale):
        facts.restore(item.item_id)
    report = facts.compact()
    assert (report.merged, report.expired, len(facts.get_memory())) == ([], [], 7)


def test_deleting_a_fact_erases_the_duplicates_merged_into_it(flow_memory):
    facts = flow_memory.facts("ada")
    kept = facts.add_memory("Prefers dark mode")
    facts.add_memory("Likes dark mode")
    facts.compact()
    facts.delete_memory(kept.item_id)
    assert facts.history() == []
    assert facts.add_memory("Likes dark mode").content == "Likes dark mode"


def test_old_history_is_pruned(flow_memory, monkeypatch):
    facts = flow_memory.facts("ada")
    facts.update_memory(facts.add_memory("One").item_id, "Two")
    assert facts.compact().pruned == 0
    monkeypatch.setenv("FLOW_MEMORY_HISTORY_DAYS", "1e-9")
    wait_until(lambda: Memory().facts("ada").compact().pruned == 1)
    assert (facts.history(), contents(facts.get_memory())) == ([], ["Two"])


def test_it_runs_by_itself_after_so_many_writes(flow_memory, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_COMPACT_EVERY", "3")
    facts, counts = Memory().facts("ada"), []
    for content in ("Prefers dark mode", "Likes dark mode", "Has a cat"):
        facts.add_memory(content)
        counts.append(len(facts.get_memory()))
    assert counts == [1, 2, 2]


@pytest.mark.parametrize("position", [0, 1])
def test_a_fact_that_is_edited_meanwhile_is_not_merged(flow_memory, monkeypatch, position):
    facts = flow_memory.facts("ada")
    items = [facts.add_memory(content) for content in ("Prefers dark mode", "Likes dark mode")]
    judge = compaction.duplicate_groups

    def judge_while_another_writes(*args, **options):
        facts.update_memory(items[position].item_id, "Has a cat")
        return judge(*args, **options)

    monkeypatch.setattr(compaction, "duplicate_groups", judge_while_another_writes)
    assert facts.compact().merged == [] and len(facts.get_memory()) == 2


@pytest.mark.parametrize(("owner", "left"), [("user", 1), ("self", 2)])
def test_an_agents_note_on_the_user_is_not_a_note_on_itself(flow_memory, owner, left):
    facts = flow_memory.facts("ada", "reviewer")
    for content in ("User prefers short answers", "Prefers short answers"):
        facts.add_memory(content, owner=owner)
    facts.compact()
    assert len(facts.get_memory()) == left
