"""Keeps the time when each of a graph's messages was first stored, beside the list of messages."""

from collections import Counter
from difflib import SequenceMatcher
from typing import Any
from zlib import crc32

from flow_memory.threads.msgpack_parts import (
    ENCODING,
    LISTS,
    OBJECT_HEADER_SIZES,
    is_message,
    library,
    parts_after,
    parts_of,
)
from flow_memory.threads.pieces import Stored, Typed, extra, joined

CHANNEL = "messages"

Times = list[tuple[int, int | None]]
"""For each message in order, its key and its time in Unix milliseconds. The time is None if release 0.2 stored it."""


def _items(value: Typed) -> list[bytes]:
    return parts_of(value[1])[1] if value[0] == ENCODING and value[1][0] in LISTS else []


def _keys(messages: list[bytes]) -> list[int]:
    """Make a key for each message, from its id if it has one, so that an edited message keeps its time."""
    msgpack, keys = library(), []
    for message in messages:
        start = OBJECT_HEADER_SIZES[message[0]] if is_message(message) else 0
        fields = msgpack.unpackb(message[start:], ext_hook=lambda _, inner: inner, option=msgpack.OPT_NON_STR_KEYS)
        fields = fields[2] if start else fields  # an object is [module, class, fields]
        name = isinstance(fields, dict) and fields.get("id")
        keys.append(crc32(str(name).encode() if name else message))
    return keys


def stored_times(stored: Stored | None, pieces: dict[str, Any]) -> Times:
    """Read the times of a stored list of messages, given what `read_pieces` found."""
    if stored and (times := extra(stored, "times")):
        return [(key, at) for key, at in library().unpackb(joined(times, pieces)[1])]
    return [(key, None) for key in _keys(_items(joined(stored, pieces)))] if stored else []


def carried_over(earlier: Times, earlier_messages: bytes, messages: Typed, now: int) -> Times:
    """Give each message the time that it had in the step before, or `now` if it is new."""
    if earlier and messages[0] == ENCODING and (after := parts_after(earlier_messages, messages[1])):
        return earlier + [(key, now) for key in _keys(after[1])]
    old, new = [key for key, _ in earlier], _keys(_items(messages))
    if new[: len(old)] == old:
        return earlier + [(key, now) for key in new[len(old) :]]
    counts, known = Counter(new), dict(earlier)
    times: Times = [(key, known.get(key, now) if counts[key] == 1 else now) for key in new]
    # Equal messages without ids, such as "yes", are told apart by their neighbours.
    for start, new_start, length in SequenceMatcher(None, old, new).get_matching_blocks():
        times[new_start : new_start + length] = earlier[start : start + length]
    return times


def serialised(times: Times) -> bytes:
    return bytes(library().packb(times))
