"""The store's actions. The store, the async store, batches and the nodes all reach these definitions."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Generic, NamedTuple, TypeVar

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import NO_EXPIRY, Command
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.codec.conversion import converter, entry_reader
from flow_memory.engine import commands
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings
from flow_memory.store.stamps import KeyInfo, key_info
from flow_memory.store.versions import kept

T = TypeVar("T")


class Action(NamedTuple, Generic[T]):
    """A command, how to read its reply, and how many items it carries."""

    command: Command
    decode: Callable[[Any], T]
    items: int = 1


class Unset(Enum):
    """Stands for an argument that was not given, where None is a value. It survives pickling."""

    ANY_VALUE = "any value"

    def __repr__(self) -> str:
        return "..."


def _is_one(reply: bytes) -> bool:
    return reply == b"1"


def put(
    settings: Settings,
    key: Name,
    value: Any,
    *,
    if_absent: bool = False,
    ttl: Duration | None = None,
    history: int = 0,
    idempotency_key: Name | None = None,
) -> Action[bool]:
    """Store a value in place of whatever the key holds, and return whether it was written.

    With `if_absent`, a key that exists is left alone. `ttl` is the seconds until the key expires; without it, the key
    no longer does. `history` keeps that many values, for `revert`. A repeat with the same `idempotency_key` within a
    day returns the first result and changes nothing.
    """
    key = arguments.name(settings, key, "key")
    contents = values.encode(settings, value, f"The value for key {key!r}")
    command = commands.set_(
        stored_key(key),
        contents,
        arguments.ttl_ms(ttl, key, NO_EXPIRY),
        if_absent=arguments.flag(if_absent, "if_absent"),
        receipt=arguments.receipt_id(settings, "put", key, idempotency_key),
    )
    return Action(kept(settings, command, contents, history), _is_one, len(contents.items) or 1)


def get(settings: Settings, key: Name, *, default: Any = None, return_as: Any = None) -> Action[Any]:
    """Return the key's value, or `default` if it is missing.

    `return_as` is `"text"` for JSON text, `"json"` to parse a text, or a type that pydantic converts the value to. The
    default is never converted.
    """
    key = arguments.name(settings, key, "key")
    convert = entry_reader(return_as, key)
    return Action(commands.read(stored_key(key)), lambda reply: convert(reply) if reply else default)


def exists(settings: Settings, key: Name) -> Action[bool]:
    """Return whether the key holds anything, None and an empty list included."""
    return Action(commands.stat(stored_key(arguments.name(settings, key, "key"))), bool)


def info(settings: Settings, key: Name) -> Action[KeyInfo | None]:
    """Return the key's kind, length and expiry, and which run last wrote it and when; or None if it is missing."""
    return Action(commands.stat(stored_key(arguments.name(settings, key, "key"))), key_info)


def expire(settings: Settings, key: Name, ttl: Duration | None) -> Action[bool]:
    """Make the key expire after `ttl` seconds, or with None never, and return whether the key exists."""
    key = arguments.name(settings, key, "key")
    return Action(commands.expire(stored_key(key), arguments.ttl_ms(ttl, key, NO_EXPIRY)), _is_one)


def append(
    settings: Settings,
    key: Name,
    text: str,
    *,
    separator: str = "",
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
) -> Action[int]:
    """Add to the key's text, creating it if missing, and return its new length in characters.

    The separator goes only after text that is not empty.
    """
    key = arguments.name(settings, key, "key")
    for what, given in (("text", text), ("separator", separator)):
        if not isinstance(given, str):
            raise InvalidInput(
                f"The {what} to append to key {key!r} is a {type(given).__name__}. "
                "Pass text, or gather other values with add_to_list."
            )
        values.encode_item(settings, given, f"The {what} to append to key {key!r}")
    receipt = arguments.receipt_id(settings, "append", key, idempotency_key)
    limit, ttl_ms = settings.max_value_bytes, arguments.ttl_ms(ttl, key)
    return Action(commands.append(stored_key(key), text, separator, limit, ttl_ms, receipt=receipt), commands.number)


def remove(
    settings: Settings, key: Name, *, if_value: Any = Unset.ANY_VALUE, idempotency_key: Name | None = None
) -> Action[bool]:
    """Delete the key, with `if_value` only while it holds an equal value, and return whether it was deleted."""
    key = arguments.name(settings, key, "key")
    unconditional = if_value is Unset.ANY_VALUE or if_value is ...
    only = None if unconditional else values.encode(settings, if_value, f"if_value for key {key!r}")
    receipt = arguments.receipt_id(settings, "remove", key, idempotency_key)
    return Action(commands.delete(stored_key(key), only, receipt=receipt), _is_one, len(only.items) if only else 1)


def add_to_list(
    settings: Settings,
    key: Name,
    item: Any,
    *,
    unique: bool = False,
    max_length: int | None = None,
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
) -> Action[bool]:
    """Add one item at the end of the list, creating it if missing, and return whether it was added.

    With `unique`, nothing is added while an equal item is there. `max_length` drops the oldest.
    """
    key = arguments.name(settings, key, "key")
    command = commands.push(
        stored_key(key),
        [values.encode_item(settings, item, f"The item for key {key!r}")],
        settings.max_items,
        arguments.ttl_ms(ttl, key),
        unique=arguments.flag(unique, "unique"),
        cap=0 if max_length is None else arguments.count(max_length, f"max_length for key {key!r}", least=1),
        receipt=arguments.receipt_id(settings, "add_to_list", key, idempotency_key),
    )
    return Action(command, _is_one)


def remove_from_list(settings: Settings, key: Name, item: Any, *, idempotency_key: Name | None = None) -> Action[bool]:
    """Remove the first equal item, and return whether there was one."""
    key = arguments.name(settings, key, "key")
    encoded = values.encode_item(settings, item, f"The item for key {key!r}")
    receipt = arguments.receipt_id(settings, "remove_from_list", key, idempotency_key)
    return Action(commands.remove_item(stored_key(key), encoded, receipt=receipt), _is_one)


def pop_from_list(
    settings: Settings,
    key: Name,
    *,
    end: str = "last",
    default: Any = None,
    idempotency_key: Name | None = None,
) -> Action[Any]:
    """Remove and return the list's last item, or with `end="first"` its first. Return `default` if there is none."""
    key = arguments.name(settings, key, "key")
    receipt = arguments.receipt_id(settings, "pop_from_list", key, idempotency_key)
    command = commands.pop(stored_key(key), arguments.choice(end, "end", ("last", "first")), receipt=receipt)
    return Action(command, lambda reply: values.decode(reply) if reply else default)


def add_to_dictionary(
    settings: Settings,
    key: Name,
    item_key: Name,
    item_value: Any,
    *,
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
) -> Action[bool]:
    """Set one item of the dictionary, creating it if missing, and return whether `item_key` is new."""
    key = arguments.name(settings, key, "key")
    item = values.encode_item(settings, item_value, f"The item for key {key!r}")
    command = commands.set_items(
        stored_key(key),
        {arguments.name(settings, item_key, "item_key"): item},
        settings.max_items,
        arguments.ttl_ms(ttl, key),
        receipt=arguments.receipt_id(settings, "add_to_dictionary", key, idempotency_key),
    )
    return Action(command, _is_one)


def get_from_dictionary(
    settings: Settings, key: Name, item_key: Name, *, default: Any = None, return_as: Any = None
) -> Action[Any]:
    """Return one item, or `default` if it or the dictionary is missing. `return_as` is as for `get`."""
    key = arguments.name(settings, key, "key")
    command = commands.get_items(stored_key(key), [arguments.name(settings, item_key, "item_key")])
    convert = converter(return_as, key)
    return Action(command, lambda reply: convert(reply[0]) if reply[0] else default)


def remove_from_dictionary(
    settings: Settings, key: Name, item_key: Name, *, idempotency_key: Name | None = None
) -> Action[bool]:
    """Remove one item, and return whether it was there."""
    key = arguments.name(settings, key, "key")
    names = [arguments.name(settings, item_key, "item_key")]
    receipt = arguments.receipt_id(settings, "remove_from_dictionary", key, idempotency_key)
    return Action(commands.delete_items(stored_key(key), names, receipt=receipt), _is_one)


def increment(
    settings: Settings,
    key: Name,
    by: float = 1,
    *,
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
) -> Action[Any]:
    """Add to the key's number, starting from 0, and return the sum. Integers stay exact."""
    key = arguments.name(settings, key, "key")
    amount = arguments.native(by)
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        raise InvalidInput(f"The amount for key {key!r} is a {type(by).__name__}. Pass an int or a float.")
    amount = values.decode(values.encode_item(settings, amount, f"The amount for key {key!r}").json)
    receipt = arguments.receipt_id(settings, "increment", key, idempotency_key)
    return Action(
        commands.increment(stored_key(key), amount, arguments.ttl_ms(ttl, key), receipt=receipt),
        commands.number,
    )
