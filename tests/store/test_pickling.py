import os
import pickle
import subprocess
import sys

from flow_memory import Memory


def test_a_store_thread_or_facts_pickles_alike_in_every_process_so_that_cache_keys_hold(tmp_path):
    url = f"sqlite:///{tmp_path}/memory.db"
    code = f"""
import pickle, sys
from flow_memory import Memory
memory = Memory({url!r}, "billing")
sys.stdout.buffer.write(pickle.dumps([memory.scope("group", 7), memory.thread(7), memory.facts(7, "agent")]))
"""
    pickles = {
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": str(seed)})
        for seed in range(1, 6)
    }
    assert len(pickles) == 1
    pickle.loads(pickles.pop())[0].put("k", 1)
    assert Memory(url, "billing").scope("group", 7).get("k") == 1
