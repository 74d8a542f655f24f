"""The table of all commands. `engine.commands` builds them, and documents their replies.

Redis calls the Lua function that has the command's name, and a SQL database the one in `sql.reads` or `sql.writes`.
"""

from enum import IntEnum
from typing import NamedTuple

from flow_memory.backends.interface import Clear, Execute, Request


class Effect(IntEnum):
    READS = 0
    FREES = 1
    """The command writes, but needs little or no new memory, so a full Redis must still accept it."""
    GROWS = 2


class Spec(NamedTuple):
    effect: Effect
    lua: tuple[str, ...]
    """The Lua files that it needs. A script holds no others, since Redis executes its whole text at each call."""
    needs: str = ""
    """What the key must hold, as worded in a `WrongKind` error."""


READS, FREES, GROWS = Effect
_LIST, _DICTIONARY = "a list", "a dictionary"
_ADDING = "dictionary", "attempts", "fill_list"

COMMANDS = {
    "stat": Spec(READS, ("inspect",)),
    "keys": Spec(READS, ("inspect",)),
    "read": Spec(READS, ("read",)),
    "range": Spec(READS, ("read",), _LIST),
    "get_items": Spec(READS, ("read",), _DICTIONARY),
    "scan": Spec(READS, ("read",), _DICTIONARY),
    "scan_names": Spec(READS, ("read",), _DICTIONARY),
    "contains": Spec(READS, ("read",), _LIST),
    "page": Spec(READS, ("read", "page")),
    "read_all": Spec(READS, ("inspect", "read", "page", "read_all")),
    "outline": Spec(READS, ("read", "page")),
    "clock": Spec(READS, ("inspect",)),
    "read_receipt": Spec(READS, ("read_receipt",)),
    "expect": Spec(READS, ("matches", "expect")),
    "expect_items": Spec(READS, ("matches", "expect"), _DICTIONARY),
    "expect_unlisted": Spec(READS, ("matches", "expect"), _LIST),
    "set": Spec(GROWS, (*_ADDING, "set")),
    "set_versioned": Spec(GROWS, (*_ADDING, "set", "list_ends", "set_versioned")),
    "restamp": Spec(GROWS, ("restamp",)),
    "delete": Spec(FREES, ("matches", "delete")),
    "expire": Spec(FREES, ("matches", "expire")),
    "renew": Spec(FREES, ("matches", "expire")),
    "append": Spec(GROWS, ("append",), "text"),
    "increment": Spec(GROWS, ("increment",), "a number"),
    "push": Spec(GROWS, (*_ADDING, "list_ends", "push"), _LIST),
    "push_first": Spec(GROWS, (*_ADDING, "list_ends", "push"), _LIST),
    "pop": Spec(FREES, ("list_ends", "list_removal"), _LIST),
    "remove_item": Spec(FREES, ("list_ends", "list_removal"), _LIST),
    "splice": Spec(GROWS, ("list_ends", "list_removal"), _LIST),
    "set_items": Spec(GROWS, ("dictionary",), _DICTIONARY),
    "add_numbered": Spec(GROWS, ("dictionary", "numbered"), _DICTIONARY),
    "delete_items": Spec(FREES, ("dictionary",), _DICTIONARY),
    "write_receipt": Spec(FREES, ("write_receipt",)),
    # Only the Redis backend sends these: after a cancelled write, and for a `Clear`.
    "barrier": Spec(FREES, ("clear",)),
    "clear": Spec(FREES, ("clear",)),
}


def writes(request: Request) -> bool:
    if isinstance(request, Execute):
        return any(COMMANDS[command.op].effect for command in request.commands)
    return isinstance(request, Clear)
