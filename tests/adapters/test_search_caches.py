from flow_memory import Memory
from flow_memory.adapters.langgraph import FlowMemoryBaseStore
from flow_memory.search.caches import caches


def test_facts_threads_and_items_share_one_limit(monkeypatch, tmp_path):
    url = f"sqlite:///{tmp_path}/memory.db"
    Memory(url).facts("ada").add_memory("Likes tea")
    Memory(url).thread("t", user_id="ada").add({"role": "user", "content": "Tea, please"})
    FlowMemoryBaseStore(Memory(url)).put(("ada",), "k", {"text": "tea"})

    def search_all():
        caches.reset()
        memory = Memory(url)
        assert memory.facts("ada").get_memory(query="tea") and memory.search_threads("tea", user_id="ada")
        assert FlowMemoryBaseStore(memory).search(("ada",), query="tea")[0].score
        assert caches._total == sum(cache.size() for cache in caches._kept.values())
        return list(caches._kept)

    _, *recent = search_all()
    monkeypatch.setenv("FLOW_MEMORY_CACHE_BYTES", str(caches._total - 1))
    assert search_all() == recent and len(recent) == 2
    monkeypatch.setenv("FLOW_MEMORY_CACHE_BYTES", "0")
    assert search_all() == recent[1:]


def test_an_erased_users_messages_leave_this_process_at_once(tmp_path):
    caches.reset()
    memory = Memory(f"sqlite:///{tmp_path}/memory.db")
    for user in ("ada", "bob"):
        memory.thread(user, user_id=user).add({"role": "user", "content": f"I am {user}"})
        memory.search_threads(user, user_id=user)
    memory.forget_user("ada")
    assert [said.text for cache in caches._kept.values() for said in cache.said.values()] == ["I am bob"]
