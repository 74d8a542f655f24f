"""The errors for what a backend refuses, worded once for both."""

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import FORMAT_VERSION, Command
from flow_memory.errors import Conflict, FlowMemoryError, LimitExceeded, StoreUnavailable, WrongKind

_HOLDS = {"list": "a list", "dictionary": "a dictionary", "value": "another type of value"}


def refusal(reason: str, command: Command, detail: str = "") -> FlowMemoryError:
    """The error for a command that was refused. `detail` is the kind found, or the limit."""
    key = repr(command.key.removeprefix("~"))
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
                f"Key {key} would hold more than {int(detail):,} items. "
                "Remove some, spread them over several keys, or raise FLOW_MEMORY_MAX_ITEMS."
            )
        case "overflow":
            return LimitExceeded(
                f"The number at key {key} would not fit a signed 64-bit integer or a float. "
                "Count in larger units, or start again with put."
            )
    return Conflict(f"Key {key} was changed by another writer. Read it again, then repeat the write.")


def newer_format(location: str, found: object) -> StoreUnavailable:
    return StoreUnavailable(
        f"The data in {location} has format version {found}, and this release of Flow Memory reads "
        f"up to version {FORMAT_VERSION}. Upgrade prefect-flow-memory."
    )


def unavailable(location: str, cause: str, keys: str = "") -> StoreUnavailable:
    return StoreUnavailable(f"Cannot use {keys + ' in ' if keys else ''}the store at {location}: {cause}")


def damaged_value(location: str, keys: str) -> StoreUnavailable:
    return unavailable(location, "the stored value is damaged. Restore a backup, or replace it with put.", keys)


def keys_of(request: object) -> str:
    """Words for the key that a request is about, or nothing."""
    named = [command.key for command in getattr(request, "commands", ()) if command.key]
    return f"key {named[0].removeprefix('~')!r}" if named else ""
