"""A network that loses, cuts and delays what passes between a client and Redis."""

import asyncio
import random
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from flow_memory import AsyncMemory, Memory, StoreUnavailable
from tests.conftest import Awaited
from tests.servers import Proxy, wait_until

FAULTS = ("request lost", "request cut", "hung up after request", "reply lost", "reply cut")


class BadNetwork(Proxy):
    """`fate()` names what happens to each script call: one of FAULTS, "no reply", "late" or None."""

    def __init__(self, port):
        self.fate = lambda: None
        self.faults = []
        self._held = []
        self._fates = {}
        super().__init__(port)

    def next_calls(self, *fates):
        coming = iter(fates)
        self.fate = lambda: next(coming, None)

    def at_random(self, share):
        chance = random.Random(6)
        self.fate = lambda: chance.choice(FAULTS) if chance.random() < share else None

    def deliver_late(self):
        """Hands Redis the requests that were held back, and gives their number."""
        for request in self._held:
            with socket.create_connection(("127.0.0.1", self._upstream)) as server:
                server.sendall(request)
                assert not server.recv(65536).startswith(b"-NOSCRIPT")
        return len(self._held)

    def _forward(self, client, server, request):
        while data := client.recv(65536):
            fate = self._fates[client] = self.fate() if b"EVALSHA" in data else None
            self.faults += [fate] if fate else []
            if fate == "late":
                self._held.append(data)
                continue
            server.sendall({"request lost": b"", "request cut": data[: len(data) // 2]}.get(fate, data))
            if fate in FAULTS[:3]:
                return

    def _answer(self, client, server, request):
        while data := server.recv(65536):
            fate = self._fates[client]
            if fate == "reply cut":
                client.sendall(data[: len(data) // 2])
            if fate in FAULTS:
                return
            if fate is None:
                client.sendall(data)


@pytest.fixture
def network(redis_server):
    with BadNetwork(redis_server.port) as running:
        yield running


@pytest.fixture
def direct(redis_server, project):
    return Memory(redis_server.url).scope("project")


@pytest.fixture(params=["sync", "async"])
def impatient(request, network, project, monkeypatch):
    """A store behind the network, with a short time-out and its scripts loaded."""
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "1")
    with asyncio.Runner() as runner:
        memory = Memory(network.url) if request.param == "sync" else Awaited(AsyncMemory(network.url), runner)
        store = memory.scope("project")
        store.put("queue", ["a", "b", "c"])
        store.pop_from_list("queue")
        store.increment("n", 0)
        yield store


def one_round(store, number):
    """Four writes, of which an async store's are yet to be awaited."""
    yield store.append("text", f"{number},")
    yield store.add_to_list("list", number)
    yield store.increment("n")
    yield store.pop_from_list("queue", end="first")


def in_threads(url, rounds):
    store = Memory(url).scope("project")
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(lambda number: list(one_round(store, number)), range(rounds)))


def in_tasks(url, rounds):
    store, numbers, results = AsyncMemory(url).scope("project"), iter(range(rounds)), []

    async def work():
        for number in numbers:
            results.append([await write for write in one_round(store, number)])

    async def together():
        await asyncio.gather(*(work() for _ in range(4)))

    asyncio.run(together())
    return results


@pytest.mark.parametrize("rounds", [100, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("drive", [in_threads, in_tasks])
def test_each_write_applies_once_and_receipts_stay_few(network, direct, all_redis_keys, drive, rounds):
    direct.put("queue", list(range(rounds + 5)))
    network.at_random(0.2 if rounds == 100 else 0.05)
    lengths, added, counts, popped = zip(*drive(network.url, rounds), strict=True)
    every, text = list(range(rounds)), direct.get("text")
    assert sorted(map(int, text.split(",")[:-1])) == sorted(direct.get("list")) == sorted(popped) == every
    assert sorted(lengths) == [position + 1 for position, character in enumerate(text) if character == ","]
    assert (sorted(counts), set(added)) == (list(range(1, rounds + 1)), {True})
    assert (direct.get("n"), direct.get("queue")) == (rounds, list(range(rounds, rounds + 5)))
    assert min(Counter(network.faults)[fault] for fault in FAULTS) >= rounds / 50
    assert sum(":receipt:" in key for key in all_redis_keys()) == 4 + 1  # the callers, and the one who filled the queue


@pytest.mark.slow
def test_receipts_do_not_grow_under_steady_load(direct, redis_server, all_redis_keys):
    def receipts():
        names = [key for key in all_redis_keys() if ":receipt:" in key]
        (listing,) = (key for key in all_redis_keys() if key.endswith(":receipts"))
        assert all(0 < redis_server.client.ttl(key) <= 300 for key in [*names, listing])
        assert all(redis_server.client.strlen(name) < 40 for name in names)
        return names, redis_server.client.zcard(listing)

    sizes = []
    for _ in range(3):
        for _ in range(1000):
            direct.increment("n")
        sizes.append(receipts())
    assert sizes == [sizes[0]] * 3 and sizes[0][1] == 1


def test_a_write_whose_reply_never_comes_is_sent_again_and_applies_once(network, impatient):
    network.next_calls("no reply")
    assert impatient.pop_from_list("queue") == "b"
    assert (network.faults, impatient.get("queue")) == (["no reply"], ["a"])


@pytest.mark.slow
def test_when_no_reply_ever_comes_the_error_says_how_to_repeat_safely(network, impatient):
    network.fate = lambda: "no reply"
    with pytest.raises(StoreUnavailable, match=r"key 'n'.*may have been applied; with idempotency_key="):
        impatient.increment("n", idempotency_key="x")
    network.next_calls()
    assert (impatient.increment("n", idempotency_key="x"), impatient.get("n")) == (1, 1)


@pytest.mark.parametrize("since", [0, 2])
def test_a_request_that_arrives_after_its_resend_changes_nothing(network, impatient, since):
    network.next_calls("late")
    assert [impatient.increment("n") for _ in range(1 + since)] == list(range(1, 2 + since))
    assert (network.deliver_late(), impatient.get("n")) == (1, 1 + since)


@pytest.mark.slow
def test_a_late_request_that_was_given_up_does_not_undo_the_next_write(network, impatient):
    network.fate = lambda: "late"
    with pytest.raises(StoreUnavailable):
        impatient.put("k", "old")
    network.next_calls()
    impatient.put("k", "new")
    assert network.deliver_late() and impatient.get("k") == "new"


async def test_a_late_request_that_was_cancelled_never_lands(network, project):
    store = AsyncMemory(network.url).scope("project")
    await store.put("k", "first")
    network.next_calls("late")
    call = asyncio.ensure_future(store.put("k", "late"))
    await asyncio.to_thread(wait_until, lambda: network.faults)
    call.cancel()
    await asyncio.wait([call])
    assert (call.cancelled(), network.deliver_late(), await store.get("k")) == (True, 1, "first")


async def test_a_cancelled_write_that_cannot_be_settled_is_warned_of(network, project, monkeypatch, caplog):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.5")
    network.fate = lambda: "late"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(AsyncMemory(network.url).scope("project").put("k", 1), 0.1)
    assert "it may yet be applied. Cannot use key 'k'" in caplog.text


def test_a_late_request_does_not_bring_back_what_was_cleared(network, impatient):
    network.next_calls("late")
    impatient.put("card", "1234")
    impatient.clear()
    assert (network.deliver_late(), impatient.keys()) == (1, [])
