"""Replays what finished units of work wrote to Run scope, in the flow's next attempt.

That attempt skips the finished units and runs the rest of the flow's body again. So each of a unit's writes is recorded
with the number of times that the body had written the same key, and is replayed when the body has written it that often
again. That way `put("total", 0)` above a loop does not wipe the loop's increments. If the body takes another path, the
write is replayed when its unit is skipped. Where Run memory is kept between attempts, only the keys that the body
replaces need replaying. docs/reference/architecture.md draws the sequence.

The journal is a list in Run scope. Its items are of three kinds, in which "block" is a unit's id:
    {"counts": {key: the body's writes so far}, "first": whether an attempt starts here}
    {"block": id, "commands": [...], "is_update": whether they were computed from the old value}
    {"block": id, "finished": the unit's item, "within": the ids of the units around it}
"""

import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Clear, Command, Execute, Namespace
from flow_memory.codec import values
from flow_memory.codec.arguments import users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute
from flow_memory.engine.runtime import runtime
from flow_memory.store.keys import in_groups
from flow_memory.store.retries import deduplication
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp

KEY = "~journal"
_PAGE = 1000
_BYTES_AT_ONCE = 4 << 20
_REPLACING = ("set", "set_versioned", "delete")


class _Write(NamedTuple):
    after: float
    """How many of the body's writes to its key came before it."""
    unit_id: str
    command: Command


class Journal:
    """The journal of one attempt. A task in another process has one that records writes and replays none."""

    def __init__(self, store: Scoped, unit_id: str | None = None, restored: Iterable[str] = ()) -> None:
        self.store = store
        self.unit_id = unit_id
        """In a task's process, the unit that submitted the task."""
        self.restored = set(restored)
        """The keys that an earlier attempt's finished units wrote."""
        self.open_units: list[Any] = []
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()  # the body's writes to each key
        self._unsaved: dict[str, int] = {}  # the counts that the stored journal does not have yet
        self._is_first = True
        self._intact: set[str] = set()  # where Run memory was kept, the keys that still hold the units' writes
        self._waiting: defaultdict[str, deque[_Write]] = defaultdict(deque)  # by key, the writes to replay
        self._finished: defaultdict[str, deque[str]] = defaultdict(deque)  # by item, the units to skip
        self._keys_of: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by unit, its waiting writes to each key

    def notes_for(
        self, sent: Sequence[Command], unit_ids: Sequence[str | None], is_update: bool
    ) -> Plan[list[Command]]:
        """The commands that record the units' writes among `sent`. They must go in the same request as those."""
        by_unit: defaultdict[str, list[Any]] = defaultdict(list)
        for command, unit_id in zip(sent, unit_ids, strict=True):
            if unit_id and COMMANDS[command.op].effect:
                by_unit[unit_id].append(_dumped(command))
        if by_unit:
            yield from self.save_counts()
        return [_entry({"block": unit_id, "commands": its, "is_update": is_update}) for unit_id, its in by_unit.items()]

    def finish(self, unit_id: str, item: str, within: list[str]) -> Plan[None]:
        yield from execute(self.store._namespace, _entry({"block": unit_id, "finished": item, "within": within}))

    def save_counts(self) -> Plan[None]:
        """Store how far the body has come, which places the unit's write that is recorded next."""
        with self._lock:
            unsaved, is_first = dict(self._unsaved), self._is_first and bool(self.restored)
        if (unsaved or is_first) and self._is_the_flows_own():
            yield from execute(self.store._namespace, _entry({"counts": unsaved, "first": self._is_first}))
            with self._lock:
                self._is_first = False
                self._unsaved = {key: count for key, count in self._unsaved.items() if unsaved.get(key) != count}

    def after_write(
        self, sent: Sequence[Command], unit_ids: Sequence[str | None], replies: Sequence[Any], is_update: bool
    ) -> Plan[None]:
        """Count the body's writes among `sent`, and replay the writes that followed them in the earlier attempt."""
        keys, replaced = set(), set()
        for command, unit_id, reply in zip(sent, unit_ids, replies, strict=True):
            if not unit_id and COMMANDS[command.op].effect and users_key(command.key):
                keys.add(command.key)
            if command.op in _REPLACING and reply == b"1" and not is_update:
                replaced.add(command.key)
        if not keys:
            return
        if not self._is_the_flows_own():
            if lost := replaced & self.restored:
                runtime().warn(
                    f"A task in another process replaced the Run key {users_key(min(lost))!r}, which held what an "
                    "earlier attempt's finished units of work wrote. They will not run again, so set the key up in "
                    "the flow's own body."
                )
            return
        with self._lock:
            for key in keys:
                self._counts[key] = self._unsaved[key] = self._counts[key] + 1
            for key in replaced & self._intact:
                self._intact.remove(key)
                while self._waiting[key] and self._waiting[key][0].after < self._counts[key]:
                    self._next(key)  # the earlier attempt's body overwrote these too
        if self._waiting:
            yield from self._replay_due(keys)

    def restart(self, *, keep: bool) -> Plan[int]:
        """Begin another attempt, and give the number of units that earlier ones finished."""
        if not keep:
            yield from empty(self.store, keep_journal=True)
        entries: list[Any] = []
        while True:
            (page,) = yield from execute(
                self.store._namespace, commands.range_(KEY, len(entries), len(entries) + _PAGE)
            )
            if not page:
                break
            entries += values.decode_list(page)
        finished = {entry["block"]: entry for entry in entries if "finished" in entry}
        for unit_id, entry in finished.items():
            self._finished[entry["finished"]].append(unit_id)
        self._load(entries, finished)
        self.restored = set(self._waiting)
        self._intact = set(self._waiting) if keep else set()
        yield from self._replay_due(self.restored)
        return len(finished)

    def skip(self, item: str) -> Plan[bool]:
        """Tell whether an earlier attempt finished this item. If so, replay what is left of its unit's writes."""
        with self._lock:
            if not self._finished.get(item):
                return False
            keys = self._keys_of[self._finished[item].popleft()]
            due = []
            for key in list(keys):
                while keys[key]:
                    due.append(self._next(key))
            due = [command for command in due if command.key not in self._intact]
        yield from self._replay(due)
        return True

    def has_units_to_skip(self) -> bool:
        return any(self._finished.values())

    def incomplete_keys(self) -> list[str]:
        """The keys with a write that has not been replayed."""
        return sorted(key for key, waiting in self._waiting.items() if waiting and key not in self._intact)

    def _is_the_flows_own(self) -> bool:
        return journals.get(self.store._namespace) is self

    def _load(self, entries: list[Any], finished: dict[str, Any]) -> None:
        counts: dict[str, int] = {}
        failed: defaultdict[str, set[str]] = defaultdict(set)  # for each key, the unfinished units that wrote it
        mixed = set()
        for entry in entries:
            if "counts" in entry:
                counts, failed = ({}, defaultdict(set)) if entry["first"] else (counts, failed)
                counts.update(entry["counts"])
                continue
            for command in map(_loaded, entry.get("commands", ())):
                key, unit_id = command.key, entry["block"]
                if unit_id not in finished:
                    failed[key].add(unit_id)
                    continue
                # A failed unit around this one wrote the key too, and will run again. The body's count cannot place
                # this write among that unit's, so replay it when its own unit is skipped.
                after = math.inf if failed[key] & set(finished[unit_id]["within"]) else counts.get(key, 0)
                self._waiting[key].append(_Write(after, unit_id, command))
                self._keys_of[unit_id][key] += 1
                if entry["is_update"] and failed[key]:
                    mixed.add(key)
        for key in sorted(mixed):
            runtime().warn(
                f"A finished unit of work updated the Run key {key!r} from a value that a failed unit wrote, so the "
                "failed unit's write may count twice. Use increment or add_to_list in place of update."
            )

    def _replay_due(self, keys: Iterable[str]) -> Plan[None]:
        due = []
        with self._lock:
            for key in set(keys) - self._intact:
                while (waiting := self._waiting.get(key)) and waiting[0].after <= self._counts[key]:
                    due.append(self._next(key))
        yield from self._replay(due)

    def _next(self, key: str) -> Command:
        write = self._waiting[key].popleft()
        self._keys_of[write.unit_id][key] -= 1
        return write.command

    def _replay(self, due: list[Command]) -> Plan[None]:
        for some in in_groups(due, commands.size, _BYTES_AT_ONCE, _PAGE):
            yield Execute(self.store._namespace, some, stamp=stamp(self.store))


journals: dict[Namespace, Journal] = {}
"""The journals of the flows that run in this process, by their Run scope."""


def empty(store: Scoped, *, keep_journal: bool) -> Plan[None]:
    yield Clear(store._namespace, spared=KEY if keep_journal else "")
    deduplication.note_clear(store._namespace)


def _entry(data: dict[str, Any]) -> Command:
    return commands.push(KEY, [values.item_of(data)], commands.NO_LIMIT)


def _dumped(command: Command) -> list[Any]:
    """The command as JSON data. Latin-1 gives each byte a character of its own."""
    op, key, args, *rest = command
    return [op, key, [part.decode("latin-1") if isinstance(part, bytes) else part for part in args], *rest]


def _loaded(data: list[Any]) -> Command:
    op, key, args, *rest = data
    return Command(op, key, [part.encode("latin-1") if isinstance(part, str) else part for part in args], *rest)
