"""A graph's checkpoints as plain data, for people to read. No class that they name is imported."""

from base64 import b64encode
from typing import Any

import orjson

from flow_memory.backends.interface import Namespace, names_in
from flow_memory.codec import values
from flow_memory.codec.exact import tagged
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute
from flow_memory.engine.transactions import fetch, scan, scan_names
from flow_memory.errors import InvalidInput
from flow_memory.threads.checkpoints import unpacked
from flow_memory.threads.keys import CHANNELS, CHECKPOINTS, LATEST, WRITES


def plain(stored: list[str]) -> Any:
    encoding, data = unpacked(stored)
    if encoding == "null":
        return None
    if encoding != "msgpack":  # bytes, or what a serialiser of the user's own encrypted
        return {"encoding": encoding, "base64": b64encode(data).decode()}
    try:
        import ormsgpack
    except ImportError:
        raise InvalidInput("Reading LangGraph's threads needs the extra `langgraph`. Install it here too.") from None

    def unpack(data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=of_object, option=ormsgpack.OPT_NON_STR_KEYS)

    def of_object(code: int, data: bytes) -> Any:
        """Most are a module, a class, and the arguments that make the object again."""
        parts = unpack(data)
        if not (isinstance(parts, list) and len(parts) > 2 and isinstance(parts[0], str) and isinstance(parts[1], str)):
            return parts
        is_message = (
            parts[0].startswith("langchain_core.messages") and isinstance(parts[2], dict) and "type" in parts[2]
        )
        return {"type": parts[2]["type"], "data": parts[2]} if is_message else parts[2]

    return tagged(unpack(data), 200, repr, keeps_types=False)


def latest_state(namespace: Namespace, only: str | None = None) -> Plan[dict[str, Any]]:
    """The graph's own channels, or one of them."""
    ((head,),) = yield from execute(namespace, commands.get_items(LATEST, [""]))
    channels = values.decode(head)["channels"] if head else {}
    names = {channel: name for channel, (_, name) in channels.items() if only in (None, channel)}
    found = yield from fetch(namespace, CHANNELS, names.values())
    return {channel: plain(values.decode(json)) for channel, name in names.items() if (json := found[name])}


def latest_messages(namespace: Namespace) -> Plan[list[Any]]:
    """A graph that keeps only the changes to its messages is shown by those. One that has none, by its state."""
    state = yield from latest_state(namespace, "messages")
    if isinstance(state.get("messages"), list):
        return list(state["messages"])
    written = []
    for name, json in (yield from scan(namespace, WRITES)).items():
        for _, channel, value in values.decode(json)["writes"] if names_in(name)[0] == "" else ():
            written += _listed(plain(value)) if channel == "messages" else []
    return written or [(yield from latest_state(namespace))]


def everything(namespace: Namespace) -> Plan[dict[str, Any]]:
    """The latest state, and once each, the values and items that only earlier checkpoints or subgraphs have."""
    state = yield from latest_state(namespace)
    seen = {orjson.dumps([channel, item]) for channel, value in state.items() for item in _listed(value)}
    earlier: dict[str, list[Any]] = {}

    def note(channel: str, value: Any) -> None:
        for item in _listed(value):
            if item is not None and (json := orjson.dumps([channel, item])) not in seen:
                seen.add(json)
                earlier.setdefault(channel, []).append(item)

    for key in (CHANNELS, WRITES, CHECKPOINTS):
        for name in (yield from scan_names(namespace, key)):  # one at a time, since each can be large
            if not (json := (yield from fetch(namespace, key, [name]))[name]):
                continue
            data = values.decode(json)
            if key == CHECKPOINTS:
                note("(metadata)", plain(data["body"]).get("metadata"))
            elif key == CHANNELS:
                note(names_in(name)[-1], plain(data))
            else:
                for _, channel, value in data["writes"]:
                    note(channel, plain(value))
    return {"messages": _listed(state.pop("messages", [])), "state": state, "earlier": earlier}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
