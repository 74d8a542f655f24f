"""Pools of redis-py connections, sync and async. The only Redis module that does I/O.

redis-py's clients are not used: their retries can apply a write twice, and they have no deadline for a whole call.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, NamedTuple

import hiredis
import redis
import redis.asyncio

from flow_memory.backends.redis.address import Address, Endpoint

_pack: Callable[[Any], bytes] = hiredis.pack_command  # its type stub allows only a tuple of one item
_PACKED_AT_ONCE = 10_000


def pack_command(parts: tuple[bytes | str | int, ...]) -> bytes:
    """Encode a command in Redis's protocol."""
    if len(parts) <= _PACKED_AT_ONCE:
        # hiredis 3.5 crashes if a signal handler, such as Prefect's, raises while it is formatting an integer.
        return _pack(tuple([b"%d" % part if type(part) is int else part for part in parts]))
    packed = BytesIO()  # in slices, since hiredis needs twice the memory of its result
    packed.write(b"*%d\r\n" % len(parts))
    for start in range(0, len(parts), _PACKED_AT_ONCE):
        packed.write(pack_command(parts[start : start + _PACKED_AT_ONCE]).partition(b"\n")[2])
    return packed.getvalue()


@dataclass(slots=True)
class Sender:
    """Lets Redis recognise a resend. It numbers its requests and sends one at a time, so it needs only one receipt."""

    name: str = field(default_factory=lambda: f"sender-{secrets.token_hex(12)}")
    number: int = 0
    has_sent: bool = False
    """Whether the current request may have reached Redis. Only async calls set it, for when they are cancelled."""


class Send(NamedTuple):
    """A step that sends packed commands to a server. Its answer is the reply to each; an error reply is raised."""

    endpoint: Endpoint
    commands: list[bytes]
    deadline: float
    to_sentinel: bool = False
    sender: Sender | None = None
    extra_time: float = 0
    """Seconds to add to the time-out, for a large request."""


def _connection(module: Any, address: Address, send: Send, timeout: float | None) -> Any:
    host, port = send.endpoint
    options = {
        **(address.sentinel_options if send.to_sentinel else address.options),
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "protocol": 2,
        "driver_info": None,
    }
    if not port:
        return module.UnixDomainSocketConnection(path=host, **options)
    return (module.SSLConnection if address.tls else module.Connection)(host=host, port=port, **options)


class Pool:
    """Blocking connections, of which at most `size` are in use at once. Further callers wait."""

    def __init__(self, address: Address, size: int, try_timeout: float) -> None:
        self._address = address
        self._try_timeout = try_timeout
        self._idle: defaultdict[Endpoint, list[redis.Connection]] = defaultdict(list)
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(size):
            self._permits.put(None)

    def exchange(self, send: Send) -> list[Any]:
        try:
            self._permits.get(timeout=max(send.deadline - monotonic(), 0))
        except Empty:
            raise redis.TimeoutError("every connection stayed busy") from None
        try:
            return self._exchange(send)
        finally:
            self._permits.put(None)

    def _exchange(self, send: Send) -> list[Any]:
        idle = self._idle[send.endpoint]
        timeout = min(self._try_timeout + send.extra_time, max(send.deadline - monotonic(), 0.01))
        try:
            connection = idle.pop()
        except IndexError:
            connection = _connection(redis, self._address, send, timeout)
        try:
            if timeout != connection.socket_timeout:  # setting it costs a system call
                connection.socket_timeout = timeout
                connection.update_current_socket_timeout(timeout)
            connection.send_packed_command([b"".join(send.commands)], check_health=False)  # type: ignore[no-untyped-call]
            replies = [connection.read_response() for _ in send.commands]
        except BaseException as error:
            if isinstance(error, redis.ResponseError) and len(send.commands) == 1:
                idle.append(connection)
            else:
                connection.disconnect()  # type: ignore[no-untyped-call]
            raise
        idle.append(connection)
        return replies

    def close(self) -> None:
        for idle in list(self._idle.values()):
            with suppress(IndexError):  # another thread may take the last one
                while idle:
                    idle.pop().disconnect()  # type: ignore[no-untyped-call]


class AsyncPool:
    """The connections of one event loop, which are closed when that loop ends."""

    def __init__(self, address: Address, size: int, try_timeout: float) -> None:
        self._address = address
        self._try_timeout = try_timeout
        self._idle: defaultdict[Endpoint, list[redis.asyncio.Connection]] = defaultdict(list)
        self._permits = asyncio.Semaphore(size)
        self._loop_is_ending = asyncio.Event()
        self._closer = _close_with_loop(self._idle, self._loop_is_ending)

    async def start(self) -> None:
        await anext(self._closer)

    async def exchange(self, send: Send) -> list[Any]:
        try:
            if self._permits.locked():
                async with asyncio.timeout(send.deadline - monotonic()):
                    await self._permits.acquire()
            else:
                await self._permits.acquire()
            try:
                async with asyncio.timeout(min(self._try_timeout + send.extra_time, send.deadline - monotonic())):
                    return await self._exchange(send)
            finally:
                self._permits.release()
                if self._loop_is_ending.is_set():
                    await self.close()
        except TimeoutError:
            raise redis.TimeoutError("no reply in time") from None

    async def _exchange(self, send: Send) -> list[Any]:
        idle = self._idle[send.endpoint]
        connection = idle.pop() if idle else _connection(redis.asyncio, self._address, send, None)
        try:
            if send.sender:
                if not connection.is_connected:
                    await connection.connect()
                send.sender.has_sent = True
            await connection.send_packed_command(send.commands, check_health=False)
            replies = [await connection.read_response() for _ in send.commands]
        except BaseException as error:
            if isinstance(error, redis.ResponseError) and len(send.commands) == 1:
                idle.append(connection)
            else:
                await connection.disconnect(nowait=True)
            raise
        idle.append(connection)
        return replies

    async def close(self) -> None:
        await _disconnect(self._idle)


async def _disconnect(pools: dict[Endpoint, list[redis.asyncio.Connection]]) -> None:
    for idle in list(pools.values()):
        while idle:
            await idle.pop().disconnect(nowait=True)


async def _close_with_loop(
    pools: dict[Endpoint, list[redis.asyncio.Connection]], ending: asyncio.Event
) -> AsyncGenerator[None]:
    """Disconnect when the loop ends. asyncio has no hook for that, but it does close unfinished generators then."""
    try:
        yield
    finally:
        ending.set()  # another generator's clean-up may still make calls, which must then disconnect too
        await _disconnect(pools)
