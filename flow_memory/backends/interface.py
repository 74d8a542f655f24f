"""The requests that a backend answers, and what it must guarantee. `engine.commands` documents each command."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self
from urllib.parse import unquote

FORMAT_VERSION = 1
IDEMPOTENCY_MS = 86_400_000

KEEP_EXPIRY = -1
NO_EXPIRY = 0

VALUE, LIST, DICTIONARY = b"value", b"list", b"dictionary"

HISTORY, DEADLINES, ATTEMPTS = "~history:", "~deadlines:", "~attempts:"
FAILURES, SEEN, ROLES = "~failures:", "~seen:", "~roles:"
COMPANIONS = HISTORY, DEADLINES, ATTEMPTS, FAILURES, SEEN, ROLES
"""Prefixes of a key's companions: entries such as `~history:<key>`, which expire and are deleted with that key."""

OWNED_KIND, OWNER_ENTRY, OWNER_ITEM = "thread", "options", "owner"
"""Namespaces of this kind are indexed by their owner, which is this item of this dictionary."""

ERASED = b"?"
"""The reply to a resent write whose first reply is gone, because the namespace was cleared in between."""

_RESERVED = re.compile(r"[%:{}\x00-\x1f\x7f]")


def path_of(*names: str) -> str:
    """Join names so that they stay readable and no two sequences give the same text."""
    return ":".join(_RESERVED.sub(lambda found: f"%{ord(found[0]):02X}", name) for name in names)


def names_in(path: str) -> list[str]:
    names = path.split(":")
    return list(map(unquote, names)) if "%" in path else names


@dataclass(frozen=True, slots=True)
class Namespace:
    """A set of keys that one request can change atomically. With `lease_ms`, they expire unless they are renewed."""

    project: str
    kind: str
    names: tuple[str, ...] = ()
    lease_ms: int = field(default=0, compare=False)
    path: str = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", path_of(self.project, self.kind, *self.names))

    @classmethod
    def from_path(cls, path: str) -> Self:
        """Skips the constructor, which would join the path again: each search of a user's threads lists them all."""
        project, kind, *names = names_in(path)
        made = object.__new__(cls)
        for name, value in zip(cls.__slots__, (project, kind, tuple(names), 0, path), strict=True):
            object.__setattr__(made, name, value)
        return made


class Command(NamedTuple):
    """One operation on one key. A repeat with the same `receipt` within a day only gets the first reply."""

    op: str
    key: str
    args: Sequence[bytes | int] = ()
    ttl_ms: int = KEEP_EXPIRY
    receipt: str = ""


class Execute(NamedTuple):
    """Apply the commands in order, atomically and at most once. The answer has one reply for each."""

    namespace: Namespace
    commands: Sequence[Command]
    frees: bool = False
    """Whether the commands only remove data and record that they did, so that a full Redis should accept them."""
    timeout: float = math.inf
    """A limit in seconds, which applies if it is shorter than FLOW_MEMORY_TIMEOUT."""
    stamp: bytes = b""
    """JSON that says who writes, and when. It is kept with each entry whose contents change."""
    reads: int = 0
    """The number of items that it will read, if that is known to be large. Redis is given extra time for them."""


class ReadEach(NamedTuple):
    """Apply the same reading commands to each namespace, more quickly than an `Execute` for each, but with its replies.

    Each namespace is read at one instant, but not all at the same one. The commands are `read` of a dictionary,
    `get_items`, `stat`, and `range` of a list's last few items. No namespace is named twice.
    """

    namespaces: Sequence[Namespace]
    commands: Sequence[Command]


class Clear(NamedTuple):
    """Delete a namespace's keys and idempotency receipts.

    `scrub` also deletes a SQL database's expired entries, of any namespace, and empties SQLite's write-ahead log.
    """

    namespace: Namespace
    scrub: bool = False
    spared: str = ""
    """A key that is not deleted."""


class ListNamespaces(NamedTuple):
    """List the namespaces that hold a key, and whose (project, kind, *names) begins with `start`."""

    start: tuple[str, ...]


class ListOwned(NamedTuple):
    """List the project's namespaces of the `OWNED_KIND` that have this owner, whichever release wrote them."""

    project: str
    owner: bytes
    """The digest of the owner's item."""
    trusts_index: bool
    """Whether every writer updates the index. That matters only on Redis, where the writers have to."""


class Inspect(NamedTuple):
    """Describe each server in a dict of texts: a `description`, and the server's own statistics and settings."""


Request = Execute | ReadEach | Clear | ListNamespaces | ListOwned | Inspect


class Backend(Protocol):
    """Safe to use from any thread or event loop, and after a fork."""

    location: str
    """The store's URL without its secrets."""

    def perform(self, request: Request) -> Any: ...

    async def perform_async(self, request: Request) -> Any:
        """When a cancellation reaches the caller, a write has either happened or never will."""

    def close(self) -> None:
        """Drop idle connections. The next request opens new ones."""

    async def close_async(self) -> None: ...
