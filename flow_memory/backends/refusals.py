"""The errors that every backend raises, so that they are worded alike."""

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Command
from flow_memory.errors import Conflict, FlowMemoryError, ForDeveloper, LimitExceeded, StoreUnavailable, WrongKind

_HOLDS = {"list": "a list", "dictionary": "a dictionary", "value": "another type of value"}


def refusal(reason: str, command: Command, detail: str = "") -> FlowMemoryError:
    """Make the error for a refused command. `detail` is the kind that the key holds, or the limit that was passed."""
    key = repr(_users_name(command.key))
    match reason:
        case "kind":
            return WrongKind(
                f"Key {key} holds {_HOLDS[detail]}, and this action needs {COMMANDS[command.op].needs}. "
                "Use another key, or replace the value with put."
            )
        case "text":
            return LimitExceeded(
                f"The text at key {key} would pass {int(detail):,} bytes. "
                "Keep the pieces in a list, or raise FLOW_MEMORY_MAX_VALUE_BYTES."
            )
        case "items":
            return LimitExceeded(
                f"Key {key} would hold more than {int(detail):,} items.",
                ForDeveloper("Remove some, spread them over several keys, or raise FLOW_MEMORY_MAX_ITEMS."),
            )
        case "overflow":
            return LimitExceeded(
                f"The number at key {key} would not fit a signed 64-bit integer or a float. "
                "Count in larger units, or start again with put."
            )
    return Conflict(f"Key {key} was changed by another writer. Read it again, then repeat the write.")


def unavailable(location: str, cause: str, keys: str = "") -> StoreUnavailable:
    return StoreUnavailable(f"Cannot use {keys + ' in ' if keys else ''}the store at {location}: {cause}")


def damaged_value(location: str, keys: str) -> StoreUnavailable:
    return unavailable(location, "the stored value is damaged. Restore a backup, or replace it with put.", keys)


def keys_of(request: object) -> str:
    """Name the request's first key for an error message, as in "key 'orders'". Empty if it has no key."""
    names = (_users_name(command.key) for command in getattr(request, "commands", ()))
    return next((f"key {name!r}" for name in names if name), "")


def _users_name(key: str) -> str:
    """The name that the user knows a stored key by. For one of ours, that is the key or the lock that it serves."""
    if not key.startswith("~") or key.startswith("~~"):
        return key.removeprefix("~")
    prefix, _, name = key.removeprefix("~record:").partition(":")
    return "" if prefix == "~job" else name.rpartition(":")[0] if prefix == "~claim" else name
