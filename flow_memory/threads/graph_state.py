"""Reads LangGraph's checkpoints as plain data, for display and export, without importing the classes they name."""

from base64 import b64decode
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from flow_memory.backends.interface import Namespace, names_in
from flow_memory.codec import values
from flow_memory.codec.exact import tagged
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute
from flow_memory.engine.transactions import fetch, scan, scan_names
from flow_memory.errors import InvalidInput
from flow_memory.threads.keys import CHANNELS, CHECKPOINTS, LATEST, WRITES


def _decode(stored: list[str]) -> Any:
    encoding, base64 = stored
    if encoding == "null":
        return None
    if encoding != "msgpack":  # raw bytes, or data that the user's own serialiser encrypted
        return {"encoding": encoding, "base64": base64}
    try:
        import ormsgpack
    except ImportError:
        raise InvalidInput("Reading LangGraph's threads needs the extra `langgraph`. Install it here too.") from None

    def unpack(data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=unpack_object, option=ormsgpack.OPT_NON_STR_KEYS)

    def unpack_object(code: int, data: bytes) -> Any:
        """LangGraph stores most objects as [module, class, arguments]. Only the arguments are shown."""
        parts = unpack(data)
        if not (isinstance(parts, list) and len(parts) > 2 and isinstance(parts[0], str) and isinstance(parts[1], str)):
            return parts
        module, _, fields, *_ = parts
        is_message = module.startswith("langchain_core.messages") and isinstance(fields, dict) and "type" in fields
        return {"type": fields["type"], "data": fields} if is_message else fields

    return tagged(unpack(b64decode(base64)), 200, repr, keeps_types=False)


def _latest_state(namespace: Namespace, only: str | None = None) -> Plan[dict[str, Any]]:
    """Read the channels of the main graph's latest checkpoint, or only the one named."""
    ((head,),) = yield from execute(namespace, commands.get_items(LATEST, [""]))
    channels = values.decode(head)["channels"] if head else {}
    names = {channel: name for channel, (_, name) in channels.items() if only in (None, channel)}
    found = yield from fetch(namespace, CHANNELS, names.values())
    return {channel: _decode(values.decode(json)) for channel, name in names.items() if (json := found[name])}


def latest_messages(namespace: Namespace) -> Plan[list[Any]]:
    """Read the graph's messages: from its state, or from its writes if it stores only deltas, or else the state."""
    state = yield from _latest_state(namespace, "messages")
    if isinstance(state.get("messages"), list):
        return list(state["messages"])
    written = []
    for name, json in (yield from scan(namespace, WRITES)).items():
        for _, channel, value in values.decode(json)["writes"] if names_in(name)[0] == "" else ():
            written += _as_list(_decode(value)) if channel == "messages" else []
    return written or [(yield from _latest_state(namespace))]


def timed_messages(namespace: Namespace) -> Plan[list[tuple[Any, datetime | None]]]:
    """Read the graph's current messages, each with the time when it was first stored, or None if 0.2 stored it.

    One of LangChain's messages is `{"type": ..., "data": its fields}`. A graph with no `messages` has none.
    """
    messages = yield from latest_messages(namespace)
    return [(message, None) for message in messages]


class LastStep(NamedTuple):
    version: str
    """Differs whenever the thread's messages may have changed."""
    at: datetime | None
    """None if release 0.2 stored the step."""


def last_step(namespace: Namespace) -> Plan[LastStep | None]:
    """Read one small item about the main graph's latest checkpoint. Return None if there is no checkpoint."""
    ((head,),) = yield from execute(namespace, commands.get_items(LATEST, [""]))
    return LastStep(values.decode(head)["id"], None) if head else None


def exported_state(namespace: Namespace) -> Plan[dict[str, Any]]:
    """Read the latest state, and one copy of each value that only earlier checkpoints or subgraphs hold."""
    state = yield from _latest_state(namespace)
    seen = {orjson.dumps([channel, item]) for channel, value in state.items() for item in _as_list(value)}
    earlier: dict[str, list[Any]] = {}

    def note(channel: str, value: Any) -> None:
        for item in _as_list(value):
            if item is not None and (json := orjson.dumps([channel, item])) not in seen:
                seen.add(json)
                earlier.setdefault(channel, []).append(item)

    for key in (CHANNELS, WRITES, CHECKPOINTS):
        for name in (yield from scan_names(namespace, key)):  # one at a time, since each can be large
            if not (json := (yield from fetch(namespace, key, [name]))[name]):
                continue
            data = values.decode(json)
            if key == CHECKPOINTS:
                note("(metadata)", _decode(data["body"]).get("metadata"))
            elif key == CHANNELS:
                note(names_in(name)[-1], _decode(data))
            else:
                for _, channel, value in data["writes"]:
                    note(channel, _decode(value))
    return {"messages": _as_list(state.pop("messages", [])), "state": state, "earlier": earlier}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
