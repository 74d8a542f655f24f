"""A cursor for incremental sync: a watermark, and the ids of the rows that a query from `since` gives again.

The ids are the dictionary `SEEN + key`, from a digest of a row's `key` and `at` to the position of that `at`. An id
counts only if its position is not past the watermark, so moving the watermark back gives the later rows again.
"""

import threading
from collections.abc import Callable, Iterable
from decimal import Decimal
from itertools import pairwise
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from flow_memory.aliases import Name
from flow_memory.backends.interface import HISTORY, KEEP_EXPIRY, SEEN, Command
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute, follow, follow_async, retry_on_conflict
from flow_memory.engine.runtime import runtime
from flow_memory.engine.transactions import fetch, scan
from flow_memory.errors import Conflict, FlowMemoryError, InvalidInput, LimitExceeded, WrongKind
from flow_memory.store import events
from flow_memory.store.copy import tell_of_fresh_start
from flow_memory.store.positions import Position, Scale, Unusable, row_id
from flow_memory.store.scopes import Scoped
from flow_memory.store.unit import AsyncUnit, BlockingUnit, UnitOfWork
from flow_memory.store.watermark import DEFAULT_HISTORY, Advance
from flow_memory.store.writes import write

Row = TypeVar("Row")
Field = str | Callable[[Row], Any]

# For each key, the last cursor whose `with` has ended. While it is open, it waits for its tasks or its transaction.
_last_ended: WeakValueDictionary[tuple[str, str], "_Syncing"] = WeakValueDictionary()


class _MovedBack(Exception):
    """The watermark was moved back, replaced or removed during the unit of work."""


class _Syncing(UnitOfWork[Any]):
    _item_is_unique = False
    _is_open = _has_warned_of_future = _has_warned_of_old_rows = False

    def __init__(self, store: Scoped, key: Name, start: Any, lookback: Any, connection: Any) -> None:
        super().__init__(store._joined(connection), arguments.name(store._settings, key, "key"))
        self._is_joined = connection is not None
        self._can_wait = not self._is_joined  # the caller commits right after the `with`
        self._key = stored_key(self._name)
        self._scale = Scale(self._name, start, lookback)
        self._lock = threading.Lock()  # tasks in several threads may call `unseen`
        self._greatest: Position | None = None  # of the rows that `unseen` has given
        self._new_ids: dict[str, Position] = {}
        self._count_after_pruning = 0

    @property
    def since(self) -> Any:
        """Fetch the rows at or after this: the watermark less `lookback`, never before `start`, and in its type."""
        if "_since" not in vars(self):
            raise InvalidInput(f"The cursor on key {self._name!r} has not begun. Read since inside its `with`.")
        return self._since

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as a task in another process gets, has `since` and nothing else."""
        return {name: value for name, value in vars(self).items() if name in ("_name", "_since", "_entered")}

    def _item_id(self) -> str:
        return f"{self._store._namespace.path}:{SEEN}{self._key}"

    def _begin(self) -> Plan[Self]:
        if (earlier := _last_ended.pop((self._store._backend.location, self._item_id()), None)) and earlier._is_open:
            runtime().warn(
                f"An earlier cursor on key {self._name!r} still waits for its tasks or its transaction, so this one "
                "gives the same rows again. To load pages, call unseen on each inside one `with`."
            )
        entry, self._newest_version, _ = self._state_at_start = yield from self._read_state()
        self._watermark = self._scale.stored_position(entry and values.decode_entry(entry))
        self._since = self._scale.since(self._watermark)
        if self._watermark is None:
            yield from tell_of_fresh_start(self._store, self._name)
        self._warn_of_future(self._watermark)
        self._is_open = True
        return self

    def _read_state(self, *first: Command) -> Plan[tuple[Any, Any, Any]]:
        """What changes when a unit is recorded: the watermark, its newest version, or the ids' number and stamp."""
        reads = commands.read(self._key), commands.range_(HISTORY + self._key, -1), commands.stat(SEEN + self._key)
        *_, entry, newest_version, ids = yield from execute(self._store._namespace, *first, *reads)
        return entry, newest_version, ids and ids[1::2]

    def _unseen(self, rows: Iterable[Row], at: Field[Row], key: Field[Row]) -> Plan[list[Row]]:
        if hasattr(rows, "columns"):
            raise InvalidInput(
                f"rows for key {self._name!r} is a data frame. Pass its rows, as to_dict('records') does."
            )
        for what, field in (("at", at), ("key", key)):
            if not (isinstance(field, str) or callable(field)):
                raise InvalidInput(f"{what}= for key {self._name!r} must be a field's name or a function of the row.")
        watermark, reach = self._watermark, self._scale.reach(self._watermark)
        given = arguments.several(rows, f"rows for key {self._name!r}")
        page = [(row, *self._identify(number, row, at, key)) for number, row in enumerate(given, 1)]
        self._warn_of_old_rows(sum(self._scale.start <= position < reach for _, position, _ in page))
        page = [each for each in page if each[1] >= reach]
        asked = {name for _, position, name in page if watermark is not None and position <= watermark}
        seen = yield from fetch(self._store._namespace, SEEN + self._key, asked)
        page = [each for each in page if not seen.get(each[2])]
        if page:
            self._note({name: position for _, position, name in page})
        return [row for row, _, _ in page]

    def _identify(self, number: int, row: Any, at: Field[Any], key: Field[Any]) -> tuple[Position, str]:
        what, field = "at", at
        try:
            position = self._scale.position(moment := _read_field(row, at))
            what, field = "key", key
            return position, row_id(_read_field(row, key), moment, position)
        except Unusable as problem:
            named = f"the field {field!r}" if isinstance(field, str) else f"the result of {what}="
            raise InvalidInput(f"In row {number:,} for the cursor on key {self._name!r}, {named} {problem}") from None

    def _note(self, ids: dict[str, Position]) -> None:
        """Remember the ids of a page until the unit ends."""
        with self._lock:
            self._check_open()
            self._greatest = _greater(max(ids.values()), self._greatest)
            self._new_ids.update(ids)
            # A long first sync must not fill the process's memory. Pruning at each doubling keeps the cost linear.
            if len(self._new_ids) > 2 * self._count_after_pruning:
                reach = self._scale.reach(self._greatest)
                self._new_ids = {name: position for name, position in self._new_ids.items() if position >= reach}
                self._count_after_pruning = len(self._new_ids)

    def _succeed(self) -> Plan[None]:
        self._end()
        self._stored_nothing = True
        if (greatest := self._greatest) is None:
            return
        if self._is_joined:
            yield from self._lock_unless_overtaken()
        try:
            has_moved = yield from retry_on_conflict(lambda: self._record(greatest))
        except _MovedBack:
            runtime().warn(
                f"The watermark at key {self._name!r} was moved back or removed while its cursor was open, so this "
                "cursor has stored nothing. The next one starts from where the watermark stands, and gives these "
                "rows again."
            )
            return
        except LimitExceeded as error:
            raise LimitExceeded(
                f"The cursor on key {self._name!r} has stored nothing, so the next one gives these rows again. It can "
                f"keep the ids of {self._store._settings.max_items:,} rows at or after since. Shorten lookback, use a "
                "finer `at`, or raise FLOW_MEMORY_MAX_ITEMS."
            ) from error
        self._stored_nothing = False
        if has_moved:
            yield from events.announce(self._store, events.ADVANCED, self._name)
            self._warn_of_future(greatest)

    def _lock_unless_overtaken(self) -> Plan[None]:
        """The caller's rows may be stored only if no other unit has recorded any since this one began."""
        locking = commands.expire(self._key, KEEP_EXPIRY)  # a write that changes nothing, but takes the scope's lock
        if (yield from self._read_state(locking)) != self._state_at_start:
            raise Conflict(
                f"Another writer has moved the cursor on key {self._name!r}, and may have loaded the same rows. "
                "Let this error roll the transaction back, and start again."
            )

    def _record(self, greatest: Position) -> Plan[bool]:
        """Store the watermark and the ids in one request, and tell whether the watermark moved.

        Raises `Conflict` if another writer moves it between the read and the write.
        """
        store, key, seen = self._store, self._key, SEEN + self._key
        reads = commands.read(key), commands.stat(key), commands.range_(HISTORY + key)
        entry, stat, versions = yield from execute(store._namespace, *reads)
        present = self._check_not_moved_back(entry, versions)
        reach = self._scale.reach(_greater(greatest, present))
        new = {name: values.item_of(str(position)) for name, position in self._new_ids.items() if position >= reach}
        writes: list[Command] = []
        if moves := _is_past(greatest, present):
            keep = max(DEFAULT_HISTORY, values.decode(versions[-1])[1] if versions else 0)
            advance = Advance(store._settings, self._name, self._scale.watermark(greatest), keep)
            writes += *advance.history_writes(entry, stat, versions[-1:]), advance.command
            ids = {name: Decimal(values.decode(at)) for name, at in (yield from scan(store._namespace, seen)).items()}
            # An id past the present watermark is from before that was moved back, and must not come to count again.
            if stale := [name for name, position in ids.items() if position < reach or _is_past(position, present)]:
                writes.append(commands.delete_items(seen, stale))
        if new:  # `expire` changes nothing about the key, but gives the ids its expiry
            writes += commands.set_items(seen, new, store._settings.max_items), commands.expire(key, KEEP_EXPIRY)
        if writes:
            yield from write(store, commands.expect(key, values.stored_contents(entry) if entry else None), *writes)
        return moves

    def _check_not_moved_back(self, entry: Any, versions: list[bytes]) -> Position | None:
        """Give the watermark's present position, or raise `_MovedBack` if it has gone down since the unit began."""
        later = versions
        for newest in self._newest_version:
            if newest in versions:
                later = versions[versions.index(newest) + 1 :]
            elif not versions or len(versions) < values.decode(versions[-1])[1]:
                raise _MovedBack  # it was not pushed out of a full history, so the key was removed
        stored = [*(version[2] for version in values.decode_list(later)), entry and values.decode_entry(entry)]
        try:
            path = [self._watermark, *map(self._scale.stored_position, stored)]
        except WrongKind:
            raise _MovedBack from None
        if any(before is not None and _is_past(before, after) for before, after in pairwise(path)):
            raise _MovedBack
        return path[-1]

    def _close(self, succeeded: bool) -> Plan[None] | None:
        self._has_raised = not succeeded
        if self._greatest is not None:
            _last_ended[self._store._backend.location, self._item_id()] = self
        return super()._close(succeeded)

    def _fail(self) -> Plan[None]:
        self._end()
        if self._is_joined and not self._has_raised:  # or the caller would commit rows that are not recorded
            raise FlowMemoryError(
                f"A task of the cursor on key {self._name!r} has failed or is still running, so the watermark has not "
                "moved. Let this error roll the transaction back. With connection=, wait for tasks inside the `with`."
            )
        yield from ()

    def _end(self) -> None:
        with self._lock:
            self._is_open = False

    def _warn_of_old_rows(self, count: int) -> None:
        if count and not self._has_warned_of_old_rows:
            self._has_warned_of_old_rows = True
            runtime().warn(
                f"The cursor on key {self._name!r} leaves out the rows from before cursor.since ({count:,} on this "
                "page), and cannot tell whether they were loaded. If they came late, raise lookback, or move the "
                "watermark back with revert or put. If they are old, fetch only the rows at or after cursor.since."
            )

    def _check_open(self) -> None:
        if not self._is_open:
            raise InvalidInput(
                f"The cursor on key {self._name!r} is not open, or is a copy in another process, so it cannot record "
                "rows. Call unseen inside its `with`, in the process that opened it, and pass the rows on."
            )

    def _warn_of_future(self, watermark: Position | None) -> None:
        if watermark is not None and not self._has_warned_of_future and self._scale.is_far_ahead(watermark):
            self._has_warned_of_future = True
            runtime().warn(
                f"The watermark at key {self._name!r} is more than a day in the future, so rows that change before "
                "then are skipped. Correct the row that has that time, and move the watermark back with revert or put."
            )


class Cursor(_Syncing, BlockingUnit["Cursor"]):
    """What `with store.cursor(...)` gives."""

    def unseen(self, rows: Iterable[Row], *, at: Field[Row], key: Field[Row]) -> list[Row]:
        """The rows whose `key` and `at` no finished unit of work has had. Call it for each page.

        `at` and `key` are each a field's name or a function of the row. Rows from before `since` are left out.
        """
        self._check_open()
        return follow(self._store._backend, self._unseen(rows, at, key))


class AsyncCursor(_Syncing, AsyncUnit["AsyncCursor"]):
    """A `Cursor` for `async with`."""

    async def unseen(self, rows: Iterable[Row], *, at: Field[Row], key: Field[Row]) -> list[Row]:
        """As `Cursor.unseen`, awaited."""
        self._check_open()
        return await follow_async(self._store._backend, self._unseen(rows, at, key))


def _read_field(row: Any, field: Field[Any]) -> Any:
    if not isinstance(field, str):
        return field(row)
    if hasattr(row, "keys"):  # also the rows of sqlite3 and asyncpg, which are not mappings
        return row[field] if field in row.keys() else None
    return getattr(row, field, None)


def _is_past(position: Position, watermark: Position | None) -> bool:
    return watermark is None or position > watermark


def _greater(position: Position, other: Position | None) -> Position:
    return position if other is None else max(position, other)
