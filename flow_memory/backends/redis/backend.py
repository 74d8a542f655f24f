"""Carries a request's exchanges over blocking or async connections."""

import asyncio
import os
import time
from typing import Any

import redis

from flow_memory.backends.interface import Request
from flow_memory.backends.redis.address import parse_address
from flow_memory.backends.redis.connections import AsyncPool, Pool, Send
from flow_memory.backends.redis.requests import Requests
from flow_memory.settings import Settings

# A forked child must not finalise its parent's async connections: that would take them off the
# selector that the two share.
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
        dialogue = self._requests.dialogue(request)
        try:
            step = next(dialogue)
            while True:
                if isinstance(step, Send):
                    try:
                        replies = self._pool.exchange(step)
                    except redis.RedisError as error:
                        step = dialogue.throw(error)
                    else:
                        step = dialogue.send(replies)
                else:
                    self._pool.close()
                    time.sleep(step.pause)
                    step = next(dialogue)
        except StopIteration as finished:
            return finished.value
        except BaseException:
            # Frees an abandoned call's sender now. The next write takes it, so Redis refuses this one if it is late.
            dialogue.close()
            raise

    async def perform_async(self, request: Request) -> Any:
        pool = await self._async_pool()
        dialogue = self._requests.dialogue(request)
        try:
            step = next(dialogue)
            while True:
                if isinstance(step, Send):
                    try:
                        replies = await pool.exchange(step)
                    except redis.RedisError as error:
                        step = dialogue.throw(error)
                    else:
                        step = dialogue.send(replies)
                else:
                    await pool.close()
                    await asyncio.sleep(step.pause)
                    step = next(dialogue)
        except StopIteration as finished:
            return finished.value
        except BaseException:
            dialogue.close()
            raise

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
