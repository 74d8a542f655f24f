import os
import pickle
import subprocess
import sys

import pytest

from flow_memory import AsyncMemory, Memory


@pytest.mark.slow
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


def test_a_pickle_holds_no_models_key_and_takes_that_of_the_process_that_loads_it(flow_memory, monkeypatch):
    secrets = {"MODEL_API_KEY": "hunter2", "MODELS": "m@http://u:hunter2@h/v1", "JUDGE_MODEL": "m@http://h?key=hunter2"}
    for name, secret in secrets.items():
        monkeypatch.setenv(f"FLOW_MEMORY_{name}", secret)
    memory = Memory()
    pickled = pickle.dumps([memory, memory.scope("project"), memory.thread(7), memory.facts(7), AsyncMemory().facts(7)])
    assert b"hunter2" not in pickled
    monkeypatch.setenv("FLOW_MEMORY_MODEL_API_KEY", "the worker's")
    assert pickle.loads(pickled)[3]._settings.model_api_key == "the worker's"


async def test_an_async_node_can_be_sent_to_another_process(flow_memory):
    import cloudpickle

    from flow_memory.nodes import aio

    await pickle.loads(cloudpickle.dumps(aio.put)).fn("k", 1, scope="project")
    assert flow_memory.scope("project").get("k") == 1
