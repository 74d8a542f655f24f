"""The Redis backend, which carries out a request's steps on blocking or async connections."""

import asyncio
import os
import time
from typing import Any

from flow_memory.backends.command_table import writes
from flow_memory.backends.interface import Request
from flow_memory.backends.redis.address import parse_address
from flow_memory.backends.redis.connections import AsyncPool, Pool, Send
from flow_memory.backends.redis.requests import Reconnect, Requests
from flow_memory.concurrency import current_gate, drive, drive_async
from flow_memory.settings import Settings

# A forked child keeps its parent's async connections here. If they were garbage-collected, they would be taken off the
# selector that the two processes share, and the parent would get no more replies.
_inherited: list[object] = []


class RedisBackend:
    def __init__(self, url: str, settings: Settings) -> None:
        self._address = parse_address(url)
        self._settings = settings
        # One try gets half of the time, so that a reply which never comes leaves time to ask again.
        self._pool_options = (self._address, settings.max_connections, settings.timeout / 2)
        self.location = self._address.location
        self._start()

    def _start(self) -> None:
        self._requests = Requests(self._address, self._settings)
        self._pool = Pool(*self._pool_options)
        self._async_pools: dict[asyncio.AbstractEventLoop, AsyncPool] = {}
        self._pid = os.getpid()

    def _restart_if_forked(self) -> None:
        if self._pid != os.getpid():
            _inherited.append(self._async_pools)
            self._start()

    def perform(self, request: Request) -> Any:
        self._restart_if_forked()
        if (gate := current_gate.get()) and writes(request):
            with gate.passing():
                return drive(self._requests.steps(request), self._answer)
        return drive(self._requests.steps(request), self._answer)

    def _answer(self, step: Send | Reconnect) -> Any:
        if isinstance(step, Send):
            return self._pool.exchange(step)
        self._pool.close()
        return time.sleep(step.pause)

    async def perform_async(self, request: Request) -> Any:
        pool = await self._async_pool()

        async def answer(step: Send | Reconnect) -> Any:
            if isinstance(step, Send):
                return await pool.exchange(step)
            await pool.close()
            return await asyncio.sleep(step.pause)

        return await drive_async(self._requests.steps(request), answer)

    async def _async_pool(self) -> AsyncPool:
        self._restart_if_forked()
        loop = asyncio.get_running_loop()
        pool = self._async_pools.get(loop)
        if pool is None:
            for other in list(self._async_pools):
                if other.is_closed():
                    self._async_pools.pop(other, None)
            pool = self._async_pools[loop] = AsyncPool(*self._pool_options)
            await pool.start()
        return pool

    def close(self) -> None:
        self._pool.close()

    async def close_async(self) -> None:
        self.close()
        await (await self._async_pool()).close()
