"""Finds the parts of a value that LangGraph serialised as MessagePack, without importing the classes that it names."""

from contextlib import suppress
from itertools import chain
from types import ModuleType

from flow_memory.errors import InvalidInput

ENCODING = "msgpack"

# The first byte of a value tells its type.
LISTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_DICTIONARIES = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
OBJECT_HEADER_SIZES = {0xC7: 3, 0xC8: 4, 0xC9: 6}


def library() -> ModuleType:
    try:
        import ormsgpack
    except ImportError:
        raise InvalidInput("Reading LangGraph's threads needs the extra `langgraph`. Install it here too.") from None
    return ormsgpack


def parts_of(data: bytes) -> tuple[bytes, list[bytes]]:
    """Split a list, a dictionary or an object into a header and parts which, joined, are exactly the data.

    Any other value has no parts. Nor has a list of numbers, such as a vector, since they are too many and too small.
    """
    if header_size := OBJECT_HEADER_SIZES.get(data[0]):
        return data[:header_size], [data[header_size:]]
    if data[0] in LISTS or data[0] in _DICTIONARIES:
        msgpack = library()
        pack, option = msgpack.packb, msgpack.OPT_NON_STR_KEYS
        with suppress(msgpack.MsgpackDecodeError, msgpack.MsgpackEncodeError):
            value = msgpack.unpackb(data, ext_hook=msgpack.Ext, option=option)
            items = chain.from_iterable(value.items()) if isinstance(value, dict) else value
            if not all(isinstance(item, int | float) for item in value) or isinstance(value, dict):
                parts = [pack(item, option=option) for item in items]
                if data.endswith(joined := b"".join(parts)):
                    return data[: len(data) - len(joined)], parts
    return data, []


def parts_after(earlier: bytes, data: bytes) -> tuple[bytes, list[bytes]] | None:
    """If both are lists and `data` starts with the items of `earlier`, return its header and its further items."""
    if not (earlier and earlier[0] in LISTS and data[0] in LISTS):
        return None
    (old_start, old_count), (start, count) = _list_header(earlier), _list_header(data)
    if count < old_count or not data.startswith(memoryview(earlier)[old_start:], start):
        return None
    rest = data[start + len(earlier) - old_start :]
    parts = parts_of(b"\xdd" + (count - old_count).to_bytes(4) + rest)[1] if rest else []
    return (data[:start], parts) if sum(map(len, parts)) == len(rest) else None


def _list_header(data: bytes) -> tuple[int, int]:
    """Return the size of a list's header, and the number of its items."""
    size = {0xDC: 3, 0xDD: 5}.get(data[0], 1)
    return size, int.from_bytes(data[1:size]) if size > 1 else data[0] & 0x0F


def is_message(data: bytes) -> bool:
    """Tell whether this is one of LangChain's messages. An object starts with the name of its module."""
    return data[0] in OBJECT_HEADER_SIZES and b"langchain_core.messages" in data[:34]
