import pytest

from flow_memory import Memory, TimedOut
from flow_memory.engine import commands
from flow_memory.engine.plans import execute, follow
from tests.leases import wait_for_renewal


def test_one_holds_it_and_each_gets_a_greater_fence(store):
    with pytest.raises(KeyError), store.lock("l") as first:
        with pytest.raises(TimedOut, match="'l' stayed taken"), store.lock("l", timeout=0.02):
            pytest.fail("two holders")
        raise KeyError
    with store.lock("l", timeout=0) as second, store.lock("other", timeout=0):
        assert 0 < first < second and store.keys() == []


def test_a_live_holders_lease_is_renewed(real_url, project, quick_renewals):
    store = Memory(real_url).scope("project")
    with store.lock("l"):
        wait_for_renewal(store, "~lock:")
        with pytest.raises(TimedOut), store.lock("l", timeout=0):
            pytest.fail("two holders")


def test_a_holder_that_lost_it_is_warned_and_does_not_free_the_next(flow_memory, caplog):
    store = flow_memory.scope("project")
    cut_off, following = store.lock("l", lease=0.05), store.lock("l")
    with cut_off:
        cut_off._held.stop()
        following.__enter__()
    assert "another may have held it too" in caplog.text
    with pytest.raises(TimedOut), store.lock("l", timeout=0):
        pytest.fail("two holders")
    following.__exit__()


def test_the_count_that_release_0_2_takes_its_fences_from_is_never_set_back(real_url, project, monkeypatch):
    store, set_, older = Memory(real_url).scope("project"), commands.set_, []

    def count(by=1):
        return int(follow(store._backend, execute(store._namespace, commands.increment("~fence", by)))[0])

    def set_after_another_lock(key, *arguments):
        if key == "~fence" and not older:
            older.append(count(10**13))  # far enough that the clock cannot catch up during the test
        return set_(key, *arguments)

    count()
    monkeypatch.setattr(commands, "set_", set_after_another_lock)
    with store.lock("l") as fence:
        assert older[0] < fence < count()
