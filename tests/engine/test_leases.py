import multiprocessing
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from flow_memory import Memory
from flow_memory.engine.leases import Lease
from tests.leases import wait_for_renewal
from tests.servers import RedisServer


def is_free(store, item):
    with store.once("done", item) as mine:
        return mine


@pytest.mark.parametrize(("seconds", "interval"), [(1.5, 0.5), (6, 2)])
def test_a_short_lease_is_renewed_three_times_in_its_length(flow_memory, seconds, interval):
    store = flow_memory.scope("project")
    assert Lease(store._backend, store._namespace, int(seconds * 1000), "k").interval == interval


@pytest.mark.slow
def test_a_thousand_holders_share_one_thread_and_keep_their_claims(real_url, project, quick_renewals):
    store = Memory(real_url).scope("project")
    with ExitStack() as holders:
        assert all(holders.enter_context(store.once("done", item)) for item in range(1000))
        wait_for_renewal(store, "~claim:")
        assert [thread.name for thread in threading.enumerate()].count("flow-memory-leases") == 1
        assert not any(is_free(store, item) for item in range(1000))
    assert len(store.get("done")) == 1000


def test_when_no_thread_can_start_nothing_is_claimed(flow_memory):
    code = """
import threading, pytest
from unittest.mock import patch
from flow_memory import FlowMemoryError, Memory
store = Memory().scope("project")
with patch.object(threading.Thread, "start", side_effect=RuntimeError("can't start new thread")):
    with pytest.raises(FlowMemoryError, match="nothing was claimed"), store.once("done", 1):
        pass
with store.once("done", 1) as mine:
    print(mine)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


@pytest.mark.slow
def test_a_store_that_hangs_does_not_cost_the_leases_in_another(flow_memory, tmp_path, quick_renewals, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "120")  # longer than this test waits
    healthy = flow_memory.scope("project")
    with RedisServer(tmp_path) as server:
        hanging = Memory(server.url).scope("project")
        with hanging.once("done", 1), healthy.once("done", 1), server.frozen():
            for _ in range(3):
                wait_for_renewal(healthy, "~claim:")
            assert not is_free(healthy, 1)


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_renews_its_own_leases(flow_memory, quick_renewals):
    store = flow_memory.scope("project")

    def child():
        with store.once("done", "child"):
            wait_for_renewal(store, "~claim:done:")

    with store.once("other", "parent"):
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
    assert process.exitcode == 0
