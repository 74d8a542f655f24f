"""Carries what finished `once` and `take` blocks wrote to Run scope into the flow's next attempt.

The next attempt skips those blocks and runs the rest of the flow's body again. So each block's write is noted with
how often the body had written that key, and is made again at the same point: `put("total", 0)` above a loop does
not wipe it. If the body takes another way, the write is made when its block is skipped. Where Run memory
is kept, that is needed only for the keys which the body replaces.

The journal is a list in Run scope, whose items are:
    {"counts": {key: the body's writes so far}, "first": whether an attempt starts here}
    {"block": id, "commands": [...], "is_update": whether it built on the old value}
    {"block": id, "finished": its item, "within": the blocks around it}
"""

import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from flow_memory.backends.interface import Clear, Command, Execute, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute
from flow_memory.engine.runtime import runtime
from flow_memory.engine.transactions import as_item
from flow_memory.store.retries import deduplication
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp

KEY = "~journal"
_PAGE = 1000
_BYTES_AT_ONCE = 4 << 20


class _Write(NamedTuple):
    after: float
    """How many of the body's writes to its key came before it."""
    block: str
    command: Command


class Journal:
    """In another process than the flow's own, it only notes the blocks' writes."""

    def __init__(self, store: Scoped, block_id: str | None = None, restored: Iterable[str] = ()) -> None:
        self.store = store
        self.block_id = block_id
        """In another process, the block that submitted the task."""
        self.restored = set(restored)
        """The keys that an earlier attempt's blocks wrote."""
        self.open_blocks: list[Any] = []
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._unsaved: dict[str, int] = {}
        self._is_first = True
        self._intact: set[str] = set()  # in memory that was kept, the keys that still hold the blocks' writes
        self._waiting: defaultdict[str, deque[_Write]] = defaultdict(deque)
        self._finished: defaultdict[str, deque[str]] = defaultdict(deque)
        self._keys_of: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def restart(self, *, keep: bool) -> Plan[int]:
        """Begin another attempt. Gives the number of blocks that earlier ones finished."""
        if not keep:
            yield from empty(self.store, for_good=False)
        entries: list[Any] = []
        while page := (
            yield from execute(self.store._namespace, commands.range_(KEY, len(entries), len(entries) + _PAGE))
        )[0]:
            entries += values.decode_list(page)
        finished = {entry["block"]: entry for entry in entries if "finished" in entry}
        for block_id, entry in finished.items():
            self._finished[entry["finished"]].append(block_id)
        self._load(entries, finished)
        self.restored = set(self._waiting)
        self._intact = set(self._waiting) if keep else set()
        yield from self._repeat_due(self.restored)
        return len(finished)

    def _load(self, entries: list[Any], finished: dict[str, Any]) -> None:
        counts: dict[str, int] = {}
        failed: defaultdict[str, set[str]] = defaultdict(set)  # for each key, the unfinished blocks that wrote it
        mixed = set()
        for entry in entries:
            if "counts" in entry:
                counts, failed = ({}, defaultdict(set)) if entry["first"] else (counts, failed)
                counts.update(entry["counts"])
                continue
            for command in map(_loaded, entry.get("commands", ())):
                key, block_id = command.key, entry["block"]
                if block_id not in finished:
                    failed[key].add(block_id)
                    continue
                # A block around this one has written the key and will run again, so only a skip tells the time.
                after = math.inf if failed[key] & set(finished[block_id]["within"]) else counts.get(key, 0)
                self._waiting[key].append(_Write(after, block_id, command))
                self._keys_of[block_id][key] += 1
                if entry["is_update"] and failed[key]:
                    mixed.add(key)
        for key in sorted(mixed):
            runtime().warn(
                f"A finished block's update of the Run key {key!r} built on what a failed block wrote, which that "
                "block may now write again. Use increment or add_to_list, whose writes can be told apart."
            )

    def note(self, block_id: str, written: Sequence[Command], is_update: bool) -> Command:
        """To send in one request with the block's writes."""
        return _entry({"block": block_id, "commands": list(map(_dumped, written)), "is_update": is_update})

    def finish(self, block_id: str, item: str, within: list[str]) -> Plan[None]:
        yield from execute(self.store._namespace, _entry({"block": block_id, "finished": item, "within": within}))

    def save_counts(self) -> Plan[None]:
        """Comes before a block's write is noted."""
        with self._lock:
            unsaved, is_first = dict(self._unsaved), self._is_first and bool(self.restored)
        if (unsaved or is_first) and journals.get(self.store._namespace) is self:
            yield from execute(self.store._namespace, _entry({"counts": unsaved, "first": self._is_first}))
            with self._lock:
                self._is_first = False
                self._unsaved = {key: count for key, count in self._unsaved.items() if unsaved.get(key) != count}

    def body_wrote(self, keys: set[str], replaced: set[str]) -> Plan[None]:
        with self._lock:
            for key in keys:
                self._counts[key] = self._unsaved[key] = self._counts[key] + 1
            for key in replaced & self._intact:
                self._intact.remove(key)
                while self._waiting[key] and self._waiting[key][0].after < self._counts[key]:
                    self._next(key)  # the earlier attempt's body replaced these too
        if self._waiting:
            yield from self._repeat_due(keys)

    def skip(self, item: str) -> Plan[bool]:
        """If an earlier attempt finished the block for this item, make its remaining writes and say so."""
        with self._lock:
            if not self._finished.get(item):
                return False
            keys = self._keys_of[self._finished[item].popleft()]
            due = []
            for key in list(keys):
                while keys[key]:
                    due.append(self._next(key))
            due = [command for command in due if command.key not in self._intact]
        yield from self._send(due)
        return True

    def has_blocks_to_skip(self) -> bool:
        return any(self._finished.values())

    def keys_left(self) -> list[str]:
        """Those with a write that has not been made again."""
        return sorted(key for key, waiting in self._waiting.items() if waiting and key not in self._intact)

    def _repeat_due(self, keys: Iterable[str]) -> Plan[None]:
        due = []
        with self._lock:
            for key in set(keys) - self._intact:
                while (waiting := self._waiting.get(key)) and waiting[0].after <= self._counts[key]:
                    due.append(self._next(key))
        yield from self._send(due)

    def _next(self, key: str) -> Command:
        write = self._waiting[key].popleft()
        self._keys_of[write.block][key] -= 1
        return write.command

    def _send(self, due: list[Command]) -> Plan[None]:
        some: list[Command] = []
        size = 0
        for number, command in enumerate(due, 1):
            some.append(command)
            size += commands.size(command)
            if len(some) == _PAGE or size > _BYTES_AT_ONCE or number == len(due):
                yield Execute(self.store._namespace, some, stamp=stamp(self.store))
                some, size = [], 0


journals: dict[Namespace, Journal] = {}
"""Those of the flows that run in this process."""


def empty(store: Scoped, *, for_good: bool) -> Plan[None]:
    """Delete all of a scope, or all but the journal."""
    yield Clear(store._namespace, spared="" if for_good else KEY)
    deduplication.note_clear(store._namespace)


def _entry(data: dict[str, Any]) -> Command:
    return commands.push(KEY, [as_item(data)], commands.NO_LIMIT)


def _dumped(command: Command) -> list[Any]:
    op, key, args, *rest = command
    return [op, key, [part.decode("latin-1") if isinstance(part, bytes) else part for part in args], *rest]


def _loaded(data: list[Any]) -> Command:
    op, key, args, *rest = data
    return Command(op, key, [part.encode("latin-1") if isinstance(part, str) else part for part in args], *rest)
