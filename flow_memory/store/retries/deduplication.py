"""Keeps a unit of work that is tried again from adding to Run scope twice.

A failed try's `add_to_list`, `append` and `increment` stay in the store. This process remembers them, and when the next
try makes an equal call, answers it with the earlier reply and sends nothing.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import KEEP_EXPIRY, Command, Namespace

_ADDING = ("push", "append", "increment")
_SCOPES_KEPT = 256

_Replies = defaultdict[int, deque[tuple[int, bytes]]]
"""For a command's hash, each time that it was sent: how often its key had been rewritten by then, and the reply."""


@dataclass
class _ScopeState:
    failed: dict[str, _Replies] = field(default_factory=dict)
    """For each item, the additions of its failed tries."""
    rewrites: Counter[str] = field(default_factory=Counter)


_scopes: OrderedDict[Namespace, _ScopeState] = OrderedDict()


def only_adds(sent: Sequence[Command]) -> bool:
    return not any(map(_rewrites, sent))


def note_rewrites(namespace: Namespace, sent: Sequence[Command]) -> None:
    """Any other kind of write may undo an addition to its key, which the next try must then make again."""
    if scope := _scopes.get(namespace):
        scope.rewrites.update(command.key for command in sent if _rewrites(command))


def note_clear(namespace: Namespace) -> None:
    _scopes.pop(namespace, None)


class Additions:
    """The additions of one try at one item, and those that its earlier tries left in the store."""

    def __init__(self, item: str) -> None:
        self._item = item
        self._scope: _ScopeState | None = None
        self._earlier: _Replies = defaultdict(deque)
        self._made: _Replies = defaultdict(deque)

    def earlier_reply(self, namespace: Namespace, command: Command) -> bytes | None:
        """If a failed try made this addition and it is still there, the reply that it got."""
        if command.op not in _ADDING or command.receipt or command.ttl_ms != KEEP_EXPIRY:
            return None
        if self._scope is None:
            self._scope = _scopes.setdefault(namespace, _ScopeState())
            self._earlier = self._scope.failed.pop(self._item, self._earlier)
            if len(_scopes) > _SCOPES_KEPT:
                _scopes.popitem(last=False)
        earlier = self._earlier.get(_hash(command)) if self._scope is _scopes.get(namespace) else None
        while earlier:
            rewrites, reply = earlier.popleft()
            if rewrites == self._scope.rewrites[command.key]:
                return reply
        return None

    def note(self, namespace: Namespace, sent: Sequence[Command], replies: Sequence[bytes]) -> None:
        if self._scope and self._scope is _scopes.get(namespace):
            for command, reply in zip(sent, replies, strict=True):
                if command.op in _ADDING:
                    self._made[_hash(command)].append((self._scope.rewrites[command.key], reply))

    def keep_for_next_try(self) -> None:
        if self._scope:
            for command, unused in self._earlier.items():
                self._made[command] += unused
            self._scope.failed[self._item] = self._made


def _rewrites(command: Command) -> bool:
    return command.op not in _ADDING and bool(COMMANDS[command.op].effect)


def _hash(command: Command) -> int:
    return hash((command.op, command.key, command.ttl_ms, command.receipt, *command.args))
