"""Times the Memory Manager's pages over HTTP with 100,000 keys, items and facts, and a tenth as many scopes.

python -m benchmarks.manager [how many]
"""

import os
import secrets
import statistics
import sys
import tempfile
import time

import httpx

from benchmarks.measuring import redis_url
from flow_memory import Memory
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import Draft
from flow_memory.store.editor.scope import digest
from tests.manager.serving import served

REPEATS = 7


def fill(url, size):
    """Gives a project with large things in it, and one with many scopes."""
    memory, crowded = Memory(url, "large"), Memory(url, "crowded")
    store = memory.scope("group", "g")
    for start in range(0, size, 5000):
        numbers = range(start, min(size, start + 5000))
        with store.batch() as batch:
            for number in numbers:
                batch.put(f"key-{number:06}", f"value {number}")
        drafts = [Draft(f"Owns book {number} of shelf {number % 997}", f"topic_{number % 20}") for number in numbers]
        memory.facts("many").import_document(Document(drafts))
    memory.facts("few").import_document(Document(drafts[:1000]))
    store.put("list", list(range(size)))
    store.put("dictionary", {f"item-{number}": number for number in range(size)})
    memory.thread("t", max_messages=0).add([{"role": "user", "content": f"Message {number}"} for number in range(size)])
    for number in range(size // 10):
        crowded.scope("group", number).put("key", 1)
    return memory, crowded


def measure(app, user_id, case, path, form=None):
    with httpx.Client(base_url=app.state.settings.origin, trust_env=False, timeout=120) as client:
        client.headers["Origin"] = app.state.settings.origin
        client.get(app.state.signer.link(user_id))
        times = []
        for _ in range(REPEATS + 1):
            start = time.perf_counter()
            response = client.post(path, data=form) if form else client.get(path)
            times.append((time.perf_counter() - start) * 1000)
            assert response.status_code == (303 if form else 200), (path, response.status_code)
    print(f"  {case:<36} median {statistics.median(times[1:]):>7,.0f} ms   first {times[0]:>7,.0f} ms", flush=True)


def run(url, size):
    print(url.partition(":")[0])
    memory, crowded = fill(url, size)
    keys, middle = "/store/group/g/keys", size // 2
    unchanged = {"value": middle, "seen": digest(b"%d" % middle)}
    with served(memory) as app:
        for case in [
            ("keys, middle page", f"/store/group/g?after=key-{middle:06}"),
            ("list, middle page", f"{keys}/list?page={middle // 50}"),
            ("dictionary, middle page", f"{keys}/dictionary?cursor={middle}"),
            ("thread, newest page", "/threads/agent-memory/t"),
            ("edit a dictionary's item", f"{keys}/dictionary/edit?item=item-{middle}", unchanged),
            ("edit a list's item", f"{keys}/list/edit?index={middle}", unchanged),
            ("all scopes", "/store"),
            ("all threads", "/threads"),
        ]:
            measure(app, None, *case)
        measure(app, "few", "1,000 facts", "/facts")
        measure(app, "many", f"{size:,} facts", "/facts")
        measure(app, "many", f"search of {size:,} facts", "/facts?q=shelf+421")
    with served(crowded) as app:
        measure(app, None, f"{size // 10:,} scopes", "/store")


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 100_000
    os.environ.update(FLOW_MEMORY_UI_SECRET=secrets.token_hex(32), FLOW_MEMORY_EMBEDDINGS="off")
    with tempfile.TemporaryDirectory() as folder:
        run(f"sqlite:///{folder}/memory.db", size)
    with redis_url() as url:
        run(url, size)
