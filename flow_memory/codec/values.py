"""The one place where values become bytes, and bytes become values."""

from collections.abc import Collection, Sequence
from gc import get_referents
from hashlib import sha256
from itertools import chain, count, repeat
from operator import length_hint
from typing import Any, NamedTuple

import orjson

from flow_memory.backends.interface import DICTIONARY, LIST, VALUE
from flow_memory.codec.jsonable import to_jsonable
from flow_memory.errors import ForDeveloper, LimitExceeded, StoreUnavailable
from flow_memory.settings import Settings

# orjson would drop a dataclass's _fields and ignore an OrderedDict's order.
_ONLY_PLAIN = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_SUBCLASS | orjson.OPT_PASSTHROUGH_DATETIME
# What orjson returns keeps its whole buffer, 4 kB or more. Cutting a newline off makes a copy of the right size.
_NEWLINE = orjson.OPT_APPEND_NEWLINE
_BRACE = ord("{")  # bytes are searched much faster for an integer than for other bytes
_CONTAINERS = list, tuple, dict
_SCALAR_TYPES = {str, int, float, bool, type(None)}
_PLAIN_TYPES = {*_SCALAR_TYPES, *_CONTAINERS}


class DamagedValue(StoreUnavailable):
    """What is stored is not JSON. The parser's own error would carry the text."""

    def __init__(self, *_: object) -> None:
        super().__init__("A stored value is damaged. Restore a backup, or remove what holds it.")


class Item(NamedTuple):
    """A value's JSON, and a digest that equal values share whatever the order of their keys."""

    json: bytes
    digest: bytes


class Contents(NamedTuple):
    """A whole entry: a value, a list's items, or a dictionary's items with their keys."""

    kind: bytes
    items: list[Item]
    names: Sequence[bytes] = ()


def encode_item(settings: Settings, value: object, what: str, *, inside: int = 1) -> Item:
    """Check and encode one item, which will lie `inside` that many lists or dictionaries."""
    data, json = _checked(settings, value, settings.max_depth - inside, what)
    return _item(settings, data, json, what)


def encode(settings: Settings, value: object, what: str) -> Contents:
    """Check and encode a whole entry. A list or a dictionary is split, so that it can be added to."""
    data, json = _checked(settings, value, settings.max_depth, what)
    if not isinstance(data, _CONTAINERS):
        return Contents(VALUE, [_item(settings, data, json, what)])
    check_call(settings, len(data), len(json), what)
    parts = data.values() if isinstance(data, dict) else data
    items = _items_of(parts, _BRACE in json)
    if len(json) > settings.max_value_bytes:
        for step, part, item in zip(data if isinstance(data, dict) else count(), parts, items, strict=False):
            if len(item.json) > settings.max_value_bytes:
                _check_size(settings, part, item.json, f"{what}, at [{step!r:.60}],")
    return Contents(DICTIONARY, items, list(map(str.encode, data))) if isinstance(data, dict) else Contents(LIST, items)


def check_call(settings: Settings, items: int, size: int, what: str) -> None:
    if items > settings.max_call_items or size > settings.max_call_bytes:
        raise LimitExceeded(
            f"{what} has {items:,} items in {size:,} bytes, and one call takes {settings.max_call_items:,} items "
            f"and {settings.max_call_bytes:,} bytes. Add them in several calls or batches."
        )


def refuse_oversized(settings: Settings, value: object, what: str) -> None:
    """Call it before encoding, which takes several times the value's size: orjson crashes when memory runs out."""
    limit = max(settings.max_call_bytes, settings.max_value_bytes)
    if room_after(value, limit, settings.max_depth) < 0:
        raise LimitExceeded(
            f"{what} has more than {limit:,} bytes, which is all that one call takes, and the limit for a text or an "
            f"item is {settings.max_value_bytes:,}. Split it, or store a reference to it."
        )


def room_after(value: object, room: int, depth: int) -> int:
    """`room` less a low estimate of the size of the value's JSON. It stops counting once that is negative."""
    # It goes one level of nesting at a time, so that every loop runs in C, which is three times as fast.
    level: list[Any] = [value]
    for _ in range(depth + 2):  # deeper nesting is refused later, with its own error
        kinds = set(map(type, level))
        if not kinds <= _PLAIN_TYPES:
            level = [part for part in level if isinstance(part, str | bytes | list | tuple | dict)]
        room -= sum(map(length_hint, level))  # a number counts as 0
        if room < 0 or kinds <= _SCALAR_TYPES:
            break
        if dict in kinds or not kinds <= _PLAIN_TYPES:
            room -= sum(map(length_hint, chain.from_iterable(filter(dict.__instancecheck__, level))))
        level = get_referents(*level)  # the items of the lists and the values of the dictionaries
    return room


def dumps(data: object) -> bytes:
    return orjson.dumps(data, option=_NEWLINE)[:-1]


def item_of(data: object) -> Item:
    """Encode plain JSON data, without checking it against any limit."""
    json = dumps(data)
    return Item(json, _digest(data, json))


def _items_of(parts: Collection[object], has_dictionaries: bool) -> list[Item]:
    """As `item_of` for each part, but quicker: it calls no Python function, not even the named tuple's constructor."""
    jsons = [orjson.dumps(part, option=_NEWLINE)[:-1] for part in parts]
    canonical = map(orjson.dumps, parts, repeat(None), repeat(orjson.OPT_SORT_KEYS)) if has_dictionaries else jsons
    digests = [sha256(json).digest()[:16] for json in canonical]
    return list(map(tuple.__new__, repeat(Item), zip(jsons, digests, strict=True)))


def stored_item(json: bytes) -> Item:
    """An item as it was read, ready to be compared or written again."""
    return Item(json, _digest(decode(json) if _BRACE in json else None, json))


def stored_contents(reply: Sequence[Any]) -> Contents:
    """The reply to `read`, ready to be compared or written again."""
    kind, values, names = reply
    return Contents(kind, [stored_item(json) for json in values], names)


def json_text(reply: Sequence[Any]) -> bytes:
    """The reply to `read` as one JSON text."""
    kind, values, names = reply
    if kind == VALUE:
        return bytes(values[0])
    if kind == LIST:
        return b"[%b]" % b",".join(values)
    pairs = zip(names, values, strict=True)
    return b"{%b}" % b",".join([b"%b:%b" % (dumps(name.decode()), value) for name, value in pairs])


def contents_json(contents: Contents) -> bytes:
    return json_text((contents.kind, [item.json for item in contents.items], contents.names))


def decode(json: bytes) -> Any:
    try:
        return orjson.loads(json)
    except orjson.JSONDecodeError:
        raise DamagedValue from None


def decode_entry(reply: Sequence[Any]) -> Any:
    """The reply to `read` as a value."""
    kind, values, names = reply
    if kind == VALUE:
        return decode(values[0])
    return (
        decode_list(values) if kind == LIST else dict(zip(map(bytes.decode, names), decode_list(values), strict=True))
    )


def decode_list(items: Sequence[bytes]) -> list[Any]:
    """Parse the items one by one: for one long text, orjson takes twelve times its size in memory."""
    try:
        return list(map(orjson.loads, items))
    except orjson.JSONDecodeError:
        raise DamagedValue from None


def _checked(settings: Settings, value: object, depth: int, what: str) -> tuple[Any, bytes]:
    """The value as plain JSON data, and its JSON. It tries orjson first, since converting in Python is slow."""
    if type(value) is not str or len(value) > settings.max_value_bytes:
        refuse_oversized(settings, value, what)
    try:
        json = orjson.dumps(value, option=_ONLY_PLAIN | _NEWLINE)[:-1]
    except TypeError:
        pass
    else:
        shallow = len(json) <= 2 * depth or json[0] not in b"[{" or _fits(value, json, depth)
        # Two cases need the conversion: NaN, which orjson writes as null, and an enum whose value is a list or dict.
        if (
            shallow
            and (json.find(b"null") < 0 or orjson.loads(json) == value)
            and (isinstance(value, _CONTAINERS) or json[0] not in b"[{")
        ):
            return value, json
    data = to_jsonable(value, depth, what)
    refuse_oversized(settings, data, what)
    return data, dumps(data)


def _fits(value: object, json: bytes, depth: int) -> bool:
    """Whether the nesting is at most `depth`: orjson stops at 254 levels, so add the difference."""
    if len(json) < 20_000 and json.count(b"[") + json.count(b"{") <= depth:
        return True
    for _ in range(254 - depth):
        value = [value]
    try:
        orjson.dumps(value)
    except TypeError:
        return False
    return True


def _item(settings: Settings, data: object, json: bytes, what: str) -> Item:
    if len(json) > settings.max_value_bytes:
        _check_size(settings, data, json, what)
    return Item(json, _digest(data, json))


def _check_size(settings: Settings, data: object, json: bytes, what: str) -> None:
    size = len(data.encode()) if isinstance(data, str) else len(json)
    if size > settings.max_value_bytes:
        raise LimitExceeded(
            f"{what} has {size:,} bytes, and the limit is {settings.max_value_bytes:,}.",
            ForDeveloper("Split it, store a reference to it, or raise FLOW_MEMORY_MAX_VALUE_BYTES."),
        )


def _digest(data: object, json: bytes) -> bytes:
    return sha256(orjson.dumps(data, option=orjson.OPT_SORT_KEYS) if _BRACE in json else json).digest()[:16]
