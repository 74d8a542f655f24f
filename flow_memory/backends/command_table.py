"""Every command that the backends run. `engine.commands` makes them, and says what each replies.

Redis runs the Lua function of the command's name, and SQLite the function in `sqlite.reads` or `sqlite.writes`.
"""

from enum import IntEnum
from typing import NamedTuple

from flow_memory.backends.interface import Clear, Execute, Request


class Effect(IntEnum):
    READS = 0
    FREES = 1
    """It writes, but a store that is full must take it."""
    GROWS = 2


class Spec(NamedTuple):
    effect: Effect
    lua: tuple[str, ...]
    """The files that define it. Redis runs a script's whole text at each call, so a script holds no others."""
    needs: str = ""
    """What the key must hold, in the words of an error."""


READS, FREES, GROWS = Effect
_LIST, _DICTIONARY = "a list", "a dictionary"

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
    "outline": Spec(READS, ("read", "page")),
    "clock": Spec(READS, ("inspect",)),
    "read_receipt": Spec(READS, ("read_receipt",)),
    "expect": Spec(READS, ("holds", "expect")),
    "expect_items": Spec(READS, ("holds", "expect"), _DICTIONARY),
    "expect_unlisted": Spec(READS, ("holds", "expect"), _LIST),
    "set": Spec(GROWS, ("fill_list", "set")),
    "set_versioned": Spec(GROWS, ("fill_list", "set", "list_ends", "set_versioned")),
    "restamp": Spec(GROWS, ("restamp",)),
    "delete": Spec(FREES, ("holds", "delete")),
    "expire": Spec(FREES, ("holds", "expire")),
    "renew": Spec(FREES, ("holds", "expire")),
    "append": Spec(GROWS, ("append",), "text"),
    "increment": Spec(GROWS, ("increment",), "a number"),
    "push": Spec(GROWS, ("fill_list", "list_ends", "push"), _LIST),
    "push_first": Spec(GROWS, ("fill_list", "list_ends", "push"), _LIST),
    "pop": Spec(FREES, ("list_ends", "list_removal"), _LIST),
    "remove_item": Spec(FREES, ("list_ends", "list_removal"), _LIST),
    "splice": Spec(GROWS, ("list_ends", "list_removal"), _LIST),
    "set_items": Spec(GROWS, ("dictionary",), _DICTIONARY),
    "add_numbered": Spec(GROWS, ("dictionary", "numbered"), _DICTIONARY),
    "delete_items": Spec(FREES, ("dictionary",), _DICTIONARY),
    "write_receipt": Spec(FREES, ("write_receipt",)),
    # Redis sends these two of its own accord.
    "barrier": Spec(FREES, ("clear",)),
    "clear": Spec(FREES, ("clear",)),
}


def writes(request: Request) -> bool:
    if isinstance(request, Execute):
        return any(COMMANDS[command.op].effect for command in request.commands)
    return isinstance(request, Clear)
