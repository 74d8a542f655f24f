"""Several processes, and what is left in the store."""

import multiprocessing
import pickle
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

from flow_memory import Memory
from flow_memory.facts import cache, repository
from flow_memory.search.caches import caches


def write(facts, worker):
    for number in range(15):
        facts.add_memory(f"Ticket {worker}-{number} is open")
        facts.add_memory(f"Shared ticket {number} is open")
        facts.update_identity({f"{worker}-{number}": "x"})


@pytest.mark.slow
def test_writers_in_several_processes_lose_and_repeat_nothing(real_url, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_COMPACT_EVERY", "20")
    facts = Memory(real_url).facts("ada", "reviewer")
    assert facts.get_memory(query="ticket") == []
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as workers:
        list(workers.map(write, [facts] * 4, range(4)))
    found = facts.get_memory(query="ticket")
    assert len(found) == len({item.item_id for item in found}) == len({item.content for item in found}) == 75
    assert len(facts.identity()) == 60


@pytest.mark.parametrize("writes", [2, 12, 30], ids=["recent", "listed", "fallen behind"])
def test_a_copy_catches_up_however_far_behind_it_is(flow_memory, monkeypatch, writes):
    monkeypatch.setattr(repository, "CHANGES_KEPT", 20)
    facts = flow_memory.facts("ada")
    gone, edited = facts.add_memory("Old note"), facts.add_memory("Old draft")
    assert len(facts.get_memory(query="old")) == 2
    # As in another process: this one would take the deleted fact out of its copy at once.
    monkeypatch.setattr("flow_memory.facts.facts.purge_caches", lambda *_: None)
    facts.delete_memory(gone.item_id)
    expected = [facts.update_memory(edited.item_id, "New draft")]
    expected += [facts.add_memory(f"New note {number}") for number in range(writes)]
    assert gone.item_id in caches._kept[cache._key(facts._repository, facts._repository.partitions[0])].items
    assert (facts.get_memory(), facts.get_memory(query="old")) == (expected, [])


def test_a_copy_notices_that_another_process_forgot_the_user(flow_memory, monkeypatch):
    monkeypatch.setattr(caches, "drop", lambda namespace: None)
    facts = flow_memory.facts("ada")
    for content in ("One", "Two"):
        item = facts.add_memory(content)
        assert facts.get_memory() == [item]
        flow_memory.forget_user_facts("ada")
    assert facts.get_memory() == []


@pytest.mark.parametrize("erase", ["item", "category", "user"])
def test_what_is_erased_leaves_this_processs_copy_at_once(flow_memory, erase):
    facts = flow_memory.facts("ada")
    item = facts.add_memory("zebrafish", category="pets")
    assert facts.get_memory(query="zebrafish") == [item]

    def anywhere():
        copies = [copy for (group, _), copy in caches._kept.items() if group == facts._repository.namespace]
        return b"zebrafish" in pickle.dumps([(copy.items, copy._index) for copy in copies])

    assert anywhere()
    {
        "item": lambda: facts.delete_memory(item.item_id),
        "category": lambda: facts.delete_category("pets"),
        "user": lambda: flow_memory.forget_user_facts("ada"),
    }[erase]()
    assert not anywhere()


def test_a_forgotten_user_is_in_neither_the_sqlite_file_nor_its_log(tmp_path):
    memory = Memory(f"sqlite:///{tmp_path}/memory.db")
    facts = memory.facts("ada", "reviewer")
    facts.update_memory(facts.add_memory("hunter2 " * 100).item_id, "hunter2 again")
    facts.update_identity({"name": "hunter2"})
    memory.facts("bob").add_memory("Stays")

    def anywhere():
        # Read by another process: closing the file here would drop this one's locks on it.
        return subprocess.run(["grep", "-rq", "hunter2", tmp_path], check=False).returncode == 0

    assert anywhere()
    memory.forget_user_facts("ada")
    assert not anywhere()


def test_a_deleted_fact_is_in_no_redis_key(redis_server, redis_keys):
    memory = Memory(redis_server.url)
    facts = memory.facts("ada")
    item = facts.update_memory(facts.add_memory("hunter2").item_id, "hunter2 again")

    def anywhere():
        return any(b"hunter2" in redis_server.client.dump(key) for key in redis_keys())

    redis_server.client.config_set("rdbcompression", "no")
    assert anywhere()
    facts.delete_memory(item.item_id)
    assert not anywhere()
    memory.forget_user_facts("ada")
    assert redis_keys() == []


def test_a_write_whose_reply_was_lost_applies_once(proxy, project):
    facts = Memory(proxy.url).facts("ada")
    item = facts.add_memory("One")
    proxy.lose_next_reply(b"\r\nset_items\r\n")
    facts.update_memory(item.item_id, "Two")
    assert (proxy.lost, len(facts.history())) == (1, 1)
