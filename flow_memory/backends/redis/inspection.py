"""Asks a server about itself."""

from contextlib import suppress

import redis

from flow_memory.backends.redis.address import Node
from flow_memory.backends.redis.connections import Send, pack_command
from flow_memory.backends.redis.topology import Asking


def describe_server(deadline: float, node: Node) -> Asking[dict[str, str]]:
    """The fields of INFO, and the settings for persistence. A restricted user or a hosted Redis may refuse either."""
    fields: dict[str, str] = {}
    with suppress(redis.ResponseError):
        (info,) = yield Send(node, [pack_command(("INFO",))], deadline)
        fields.update(line.split(":", 1) for line in info.decode(errors="replace").splitlines() if ":" in line)
    with suppress(redis.ResponseError):
        (config,) = yield Send(node, [pack_command(("CONFIG", "GET", "save", "appendfsync"))], deadline)
        fields.update((name.decode(), value.decode()) for name, value in zip(config[::2], config[1::2], strict=True))
    product = (
        f"Valkey {fields['valkey_version']}"
        if "valkey_version" in fields
        else f"Redis {fields.get('redis_version', '')}"
    )
    place = f"{node[0]}:{node[1]}" if node[1] else node[0]
    used = f", using {fields['used_memory_human']}" if "used_memory_human" in fields else ""
    return {**fields, "description": f"{product.strip()} at {place}{used}"}
