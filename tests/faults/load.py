"""Steady writing during a fault, and an exact account of it afterwards."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from flow_memory import AsyncMemory, Memory
from tests.servers import wait_until


class Load:
    """Two threads and two coroutines, each of which increments one counter and lists the number that it got.

    No call may fail. So the numbers handed out, and those listed, are 1 to n exactly when nothing
    acknowledged was lost and nothing was applied twice.
    """

    def __init__(self, url):
        self.store = Memory(url).scope("project")
        self._async_store = AsyncMemory(url).scope("project")
        self._numbers = [[] for _ in range(4)]
        self._stopped = threading.Event()

    def _write(self, mine):
        while not self._stopped.wait(0.001):
            number = self.store.increment("count")
            self.store.add_to_list("numbers", number)
            mine.append(number)

    async def _write_async(self, mine):
        while not self._stopped.is_set():
            number = await self._async_store.increment("count")
            await self._async_store.add_to_list("numbers", number)
            mine.append(number)
            await asyncio.sleep(0.001)

    async def _gather(self):
        await asyncio.gather(*map(self._write_async, self._numbers[2:]))

    def advance(self, rounds=25):
        """Wait until every writer has done so many more rounds."""
        goals = [len(mine) + rounds for mine in self._numbers]

        def reached():
            for job in self._jobs:
                if job.done():
                    job.result()
            return all(len(mine) >= goal for mine, goal in zip(self._numbers, goals, strict=True))

        wait_until(reached, 90)

    def __enter__(self):
        self._threads = ThreadPoolExecutor(3)
        self._jobs = [self._threads.submit(self._write, mine) for mine in self._numbers[:2]]
        self._jobs.append(self._threads.submit(asyncio.run, self._gather()))
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._threads.shutdown()
        for job in self._jobs:
            job.result()

    def assert_exact(self):
        acknowledged = sorted(number for mine in self._numbers for number in mine)
        assert acknowledged == list(range(1, self.store.get("count") + 1))
        assert sorted(self.store.get("numbers")) == acknowledged
