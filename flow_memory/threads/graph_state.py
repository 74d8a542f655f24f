"""Reads LangGraph's checkpoints as plain data, for display and export, without importing the classes they name."""

from base64 import b64encode
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import orjson

from flow_memory.backends.interface import Namespace, names_in
from flow_memory.codec import values
from flow_memory.codec.exact import tagged
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute, retry_on_conflict
from flow_memory.engine.transactions import fetch, scan, scan_names
from flow_memory.errors import Conflict
from flow_memory.threads.graph_times import CHANNEL, stored_times
from flow_memory.threads.keys import CHANNELS, CHECKPOINTS, LATEST, WRITES
from flow_memory.threads.msgpack_parts import ENCODING, LISTS, library
from flow_memory.threads.pieces import GENERATION, Stored, Typed, is_piece, joined, read_pieces

_Timed = list[tuple[Any, int | None]]
"""Messages, each with its time in Unix milliseconds."""

_DELTA_SNAPSHOT = 7
_REMOVE_ALL = "__remove_all__"


def _decode(value: Typed) -> Any:
    encoding, serialised = value
    if encoding == "null":
        return None
    if encoding != ENCODING:  # raw bytes, or data that the user's own serialiser encrypted
        return {"encoding": encoding, "base64": b64encode(serialised).decode()}
    ormsgpack = library()

    def unpack(data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=unpack_object, option=ormsgpack.OPT_NON_STR_KEYS)

    def unpack_object(code: int, data: bytes) -> Any:
        """LangGraph stores most objects as [module, class, arguments]. Only the arguments are shown."""
        parts = unpack(data)
        is_object = isinstance(parts, list) and len(parts) > 2 and all(isinstance(name, str) for name in parts[:2])
        if code == _DELTA_SNAPSHOT or not is_object:
            return parts
        module, _, fields, *_ = parts
        is_message = module.startswith("langchain_core.messages") and isinstance(fields, dict) and "type" in fields
        return {"type": fields["type"], "data": fields} if is_message else fields

    return tagged(unpack(serialised), 200, repr, keeps_types=False)


def _read(namespace: Namespace, stored: Stored, pieces: dict[str, Any]) -> Plan[Any]:
    return _decode(joined(stored, (yield from read_pieces(namespace, [stored], pieces))))


def _head(namespace: Namespace) -> Plan[dict[str, Any]]:
    """Read the `id`, `channels` and time of the main graph's latest checkpoint. It is empty if there is none."""
    ((head,),) = yield from execute(namespace, commands.get_items(LATEST, [""]))
    return values.decode(head) if head else {}


def _channel(namespace: Namespace, checkpoint: dict[str, Any], channel: str) -> Plan[Stored | None]:
    if channel not in checkpoint.get("channels", ()):
        return None
    (json,) = (yield from fetch(namespace, CHANNELS, [checkpoint["channels"][channel][1]])).values()
    if not json:
        raise Conflict(f"A checkpoint of thread {namespace.names[1]!r} was removed while it was read.")
    return list(values.decode(json))


def _latest_state(namespace: Namespace) -> Plan[dict[str, Any]]:
    head, state = (yield from _head(namespace)), {}
    for channel in head.get("channels", ()):
        if stored := (yield from _channel(namespace, head, channel)):
            state[channel] = yield from _read(namespace, stored, {})
    return state


def _messages(namespace: Namespace) -> Plan[_Timed | None]:
    """Read the graph's messages from its state, or from its writes if it stores only deltas. None if it has neither."""
    head = yield from _head(namespace)
    if stored := (yield from _channel(namespace, head, CHANNEL)):
        pieces = yield from read_pieces(namespace, [stored])
        encoding, data = value = joined(stored, pieces)
        if encoding == ENCODING and data[0] in LISTS:
            times = dict(enumerate(at for _, at in stored_times(stored, pieces)))
            return [(message, times.get(index)) for index, message in enumerate(_decode(value))]
    return (yield from _replayed(namespace, head["id"])) if head else None


def _replayed(namespace: Namespace, latest_id: str) -> Plan[_Timed | None]:
    """Rebuild the messages of a `DeltaChannel` from the snapshots and writes of the latest checkpoint's ancestors."""
    written = defaultdict(list)
    for name, json in (yield from scan(namespace, WRITES)).items():
        if name != GENERATION and (path := names_in(name))[0] == "":
            call = values.decode(json)
            for index, channel, value in call["writes"]:
                if channel == CHANNEL:
                    written[path[1]].append(((call["path"], call["task"], index), value, call.get("at")))
    records = map(values.decode, (yield from scan(namespace, CHECKPOINTS)).values())
    by_id = {record["id"]: record for record in records if record["space"] == ""}
    line, record = [], by_id.get(latest_id)
    while record:
        line.append(record)
        record = by_id.pop(record["parent"], None)

    messages: _Timed | None = None
    pieces: dict[str, Any] = {}
    for record in reversed(line):
        stored = yield from _channel(namespace, record, CHANNEL)
        if stored and isinstance(snapshot := (yield from _read(namespace, stored, pieces)), list):
            times = {_identity(message): at for message, at in messages or ()}
            messages = [(message, times.get(_identity(message))) for message in snapshot]
        # A task's first write wins. The latest checkpoint's writes belong to a step that has not finished.
        writes = {order: write for order, *write in reversed(written[record["id"]])}
        for _, (value, at) in sorted(writes.items()) if record["id"] != latest_id else ():
            messages = messages or []
            for message in _as_list((yield from _read(namespace, value, pieces))):
                _apply(messages, message, at)
    return messages


def _id_of(message: Any) -> Any:
    fields = message.get("data", message) if isinstance(message, dict) else None
    return fields.get("id") if isinstance(fields, dict) else None


def _identity(message: Any) -> bytes:
    return orjson.dumps(_id_of(message) or message)


def _apply(messages: _Timed, message: Any, at: int | None) -> None:
    """Add, replace or remove a message by its id, as LangGraph's reducers of messages do."""
    name = _id_of(message)
    index = next((index for index, (each, _) in enumerate(messages) if _id_of(each) == name), None) if name else None
    if name and message.get("type") == "remove":
        messages[:] = [] if name == _REMOVE_ALL else [each for each in messages if _id_of(each[0]) != name]
    elif index is None:
        messages.append((message, at))
    else:
        messages[index] = message, messages[index][1]


def timed_messages(namespace: Namespace, or_state: bool = False) -> Plan[list[tuple[Any, datetime | None]]]:
    """Read the graph's current messages, each with the time when it was first stored, or None if 0.2 stored it.

    One of LangChain's messages is `{"type": ..., "data": its fields}`. A graph with no `messages` has none, or with
    `or_state` its state as the only item.
    """
    messages = yield from retry_on_conflict(lambda: _messages(namespace), seconds=2)
    if messages is None and or_state:
        return [((yield from retry_on_conflict(lambda: _latest_state(namespace), seconds=2)), None)]
    return [(_from_pair(message), _datetime(at)) for message, at in messages or ()]


def _from_pair(message: Any) -> Any:
    """A reducer other than `add_messages` leaves a message such as ("user", "Hi") as it was given."""
    match message:
        case ["user" | "human" | "assistant" | "ai" | "system" as role, content]:
            return {"role": role, "content": content}
    return message


def _datetime(ms: int | None) -> datetime | None:
    return None if ms is None else datetime.fromtimestamp(ms / 1000, UTC)


def last_step_time(namespace: Namespace) -> Plan[datetime | None]:
    """Return the time of the main graph's latest checkpoint. None if there is none, or release 0.2 stored it."""
    return _datetime((yield from _head(namespace)).get("at"))


def exported_state(namespace: Namespace) -> Plan[dict[str, Any]]:
    """Read the latest state, and one copy of each value that only earlier checkpoints or subgraphs hold."""
    return retry_on_conflict(lambda: _exported(namespace), seconds=2)


def _exported(namespace: Namespace) -> Plan[dict[str, Any]]:
    state = yield from _latest_state(namespace)
    pieces: dict[str, Any] = {}
    seen = {orjson.dumps([channel, item]) for channel, value in state.items() for item in _as_list(value)}
    earlier: dict[str, list[Any]] = {}

    def note(channel: str, value: Any) -> None:
        for item in _as_list(value):
            if item is not None and (json := orjson.dumps([channel, item])) not in seen:
                seen.add(json)
                earlier.setdefault(channel, []).append(item)

    for key in (CHANNELS, WRITES, CHECKPOINTS):
        for name in (yield from scan_names(namespace, key)):  # one at a time, since each can be large
            if is_piece(name) or not (json := (yield from fetch(namespace, key, [name]))[name]):
                continue
            data = values.decode(json)
            if key == CHECKPOINTS:
                note("(metadata)", _decode(joined(data["body"], {})).get("metadata"))
            elif key == CHANNELS:
                note(names_in(name)[-1], (yield from _read(namespace, data, pieces)))
            else:
                for _, channel, value in data["writes"]:
                    note(channel, (yield from _read(namespace, value, pieces)))
    return {"messages": _as_list(state.pop("messages", [])), "state": state, "earlier": earlier}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
