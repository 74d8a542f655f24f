"""What a backend is asked, and what it must do. `engine.commands` documents each command."""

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

COMPANIONS = HISTORY, DEADLINES, ATTEMPTS = "~history:", "~deadlines:", "~attempts:"
"""Each, with a key after it, names an entry that is deleted with that key and takes its expiry."""

ERASED = b"?"
"""The reply to a write that was resent after a clear had erased both it and its first reply."""

_RESERVED = re.compile(r"[%:{}\x00-\x1f\x7f]")


def path_of(*names: str) -> str:
    """Join names so that they stay readable and no two sequences give the same text."""
    return ":".join(_RESERVED.sub(lambda found: f"%{ord(found[0]):02X}", name) for name in names)


def names_in(path: str) -> list[str]:
    return list(map(unquote, path.split(":")))


@dataclass(frozen=True, slots=True)
class Namespace:
    """A set of keys that can be changed together. With a lease, no key outlives it."""

    project: str
    kind: str
    names: tuple[str, ...] = ()
    lease_ms: int = field(default=0, compare=False)
    path: str = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", path_of(self.project, self.kind, *self.names))

    @classmethod
    def from_path(cls, path: str) -> Self:
        project, kind, *names = names_in(path)
        return cls(project, kind, tuple(names))


class Command(NamedTuple):
    """One operation on one key. With a `receipt`, a repeat within a day gives the first reply."""

    op: str
    key: str
    args: Sequence[bytes | int] = ()
    ttl_ms: int = KEEP_EXPIRY
    receipt: str = ""


class Execute(NamedTuple):
    """Apply the commands in order, all or none, once. Answered with one reply for each."""

    namespace: Namespace
    commands: Sequence[Command]
    frees: bool = False
    """The commands remove data and only note that they did, so a store that is full should take them."""
    timeout: float = math.inf
    """Seconds to spend on it, if that is less than the setting."""
    stamp: bytes = b""
    """JSON that says who writes, and when. It is kept with each entry whose contents change."""
    reads: int = 0
    """How many items it is known to read, if those are many. It is given time for them."""


class Clear(NamedTuple):
    """Delete a namespace's keys and idempotency receipts. `scrub` also wipes the store's own log of them."""

    namespace: Namespace
    scrub: bool = False
    spared: str = ""
    """A key that stays."""


class ListNamespaces(NamedTuple):
    """Answered with the namespaces that hold a key and whose project, kind and names start so."""

    start: tuple[str, ...]


class Inspect(NamedTuple):
    """Answered with a dict of texts for each server: a `description`, and the server's own figures."""


Request = Execute | Clear | ListNamespaces | Inspect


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
