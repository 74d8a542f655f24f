"""What a failed block added to Run memory. When the block is done again, the same additions are not made twice."""

from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field

from flow_memory.backends.interface import KEEP_EXPIRY, Command, Namespace

ADDING = ("push", "append", "increment")
_RUNS_KEPT = 256

Additions = defaultdict[int, deque[tuple[int, bytes]]]
"""By a command's hash, each time that it was made: how often its key had been rewritten then, and the reply."""


@dataclass
class _Run:
    failed: dict[str, Additions] = field(default_factory=dict)
    rewrites: Counter[str] = field(default_factory=Counter)


_runs: OrderedDict[Namespace, _Run] = OrderedDict()


def note_rewrites(namespace: Namespace, written: list[Command]) -> None:
    """Any other kind of write may have undone an addition, which then has to be made again."""
    if run := _runs.get(namespace):
        run.rewrites.update(command.key for command in written if command.op not in ADDING)


def note_clear(namespace: Namespace) -> None:
    _runs.pop(namespace, None)


class Leftovers:
    """Those of one try at one item."""

    def __init__(self, item: str) -> None:
        self._item = item
        self._run: _Run | None = None
        self._earlier: Additions = defaultdict(deque)
        self._made: Additions = defaultdict(deque)

    def earlier_reply(self, namespace: Namespace, command: Command) -> bytes | None:
        """If a failed try made this addition and it is still there, the reply that it got."""
        if command.op not in ADDING or command.receipt or command.ttl_ms != KEEP_EXPIRY:
            return None
        if self._run is None:
            self._run = _runs.setdefault(namespace, _Run())
            self._earlier = self._run.failed.pop(self._item, self._earlier)
            if len(_runs) > _RUNS_KEPT:
                _runs.popitem(last=False)
        earlier = self._earlier.get(_hash(command)) if self._run is _runs.get(namespace) else None
        while earlier:
            rewrites, reply = earlier.popleft()
            if rewrites == self._run.rewrites[command.key]:
                return reply
        return None

    def note(self, namespace: Namespace, command: Command, reply: bytes) -> None:
        if command.op in ADDING and self._run and self._run is _runs.get(namespace):
            self._made[_hash(command)].append((self._run.rewrites[command.key], reply))

    def keep(self) -> None:
        """The try has failed."""
        if self._run:
            for command, unused in self._earlier.items():
                self._made[command] += unused
            self._run.failed[self._item] = self._made


def _hash(command: Command) -> int:
    return hash((command.op, command.key, command.ttl_ms, command.receipt, *command.args))
