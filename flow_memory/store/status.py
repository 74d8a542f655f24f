"""What someone on call needs to see of a project: its holds, queues, dead letters, watermarks and other lists.

All but the last are found through Flow Memory's own `~` keys, so a scope that has none of ours costs one request. The
other lists take a scan of the user's keys, and are read last. The rows are not read at one instant.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain
from time import monotonic
from typing import Any

from flow_memory.backends.interface import HISTORY, LIST, ROLES, VALUE, Command
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, follow, list_namespaces
from flow_memory.store.dead_letters import QUEUE, read_roles, sources_in
from flow_memory.store.holds import CLAIM, FILL, LOCK, RECORD, TAKEN, Hold, holds, jobs_out
from flow_memory.store.keys import key_page, send_each, stored_keys
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import key_info

_AT_ONCE = 1000
# The kinds of which a project has few come first, so that they are read even if time runs out.
_ORDER = "project", "deployment", "flow", "run", "group"
_STATES = "abandoned", "silent", "lapsed", "held"


@dataclass(frozen=True)
class Row:
    scope: str
    """The kind of scope, such as `"deployment"`."""
    name: str | None
    """The scope's name. None for Project scope."""


@dataclass(frozen=True)
class HoldRow(Row):
    hold: Hold

    @property
    def state(self) -> str:
        return state_of(self.hold)


@dataclass(frozen=True)
class QueueRow(Row):
    """A list that jobs have been taken from."""

    key: str
    length: int
    """The jobs that wait in the list."""
    out: int
    """The jobs that are taken, and whose lease has not ended."""
    abandoned: int
    """The jobs that are taken, and whose lease has ended."""


@dataclass(frozen=True)
class ListRow(Row):
    """A list that has items, and is not known as a queue or as dead letters. It may be a queue that has no worker."""

    key: str
    length: int
    written_at: datetime | None


@dataclass(frozen=True)
class DeadLetterRow(Row):
    """A list of dead letters that is not empty."""

    key: str
    length: int
    sources: list[str]
    """The keys of the queues and the `once` lists that have sent items to it."""


@dataclass(frozen=True)
class WatermarkRow(Row):
    """A single value that has a history, as `advance` and `cursor` keep."""

    key: str
    age: float | None
    """Seconds since it last changed. None if release 0.1 changed it last."""
    written_at: datetime | None
    flow_run_id: str | None
    flow_name: str | None


@dataclass
class Status:
    holds: list[HoldRow] = field(default_factory=list)
    queues: list[QueueRow] = field(default_factory=list)
    dead_letters: list[DeadLetterRow] = field(default_factory=list)
    watermarks: list[WatermarkRow] = field(default_factory=list)
    other_lists: list[ListRow] = field(default_factory=list)
    unread: int = 0
    """The number of scopes that were not read to their end in time."""

    def parts(self) -> dict[str, list[Any]]:
        """The rows of each part. Those most likely to need attention come first."""
        return {name: sorted(rows, key=urgency) for name, rows in vars(self).items() if name != "unread"}


def project_status(memory: Bound, seconds: float = math.inf, *, other_lists: bool = False) -> Status:
    """The status of every scope of the project, or of as many as can be read in that time."""
    found = follow(memory._backend, list_namespaces(memory))
    stores = [Scoped(memory._settings, memory._backend, each) for kind in _ORDER for each in found if each.kind == kind]
    return status_of(stores, seconds, other_lists=other_lists)


def status_of(stores: Sequence[Scoped], seconds: float = math.inf, *, other_lists: bool = False) -> Status:
    status, deadline = Status(), monotonic() + seconds
    for done, store in enumerate(stores):
        if done and monotonic() >= deadline:
            status.unread = len(stores) - done
            return status
        follow(store._backend, _add_scope(status, store))
    if other_lists:
        known = {(row.scope, row.name, row.key) for row in chain[Any](status.queues, status.dead_letters)}
        for store in stores:
            status.unread += not follow(store._backend, _add_other_lists(status, store, known, deadline))
    return status


def urgency(row: Row) -> tuple[float, float]:
    """Sorts the rows of one part so that the likeliest trouble comes first."""
    if isinstance(row, HoldRow):
        return _STATES.index(row.state), row.hold.since.timestamp() if row.hold.since else 0
    if isinstance(row, WatermarkRow):
        return -(row.age or 0), 0
    assert isinstance(row, QueueRow | DeadLetterRow | ListRow)
    return -row.abandoned if isinstance(row, QueueRow) else 0, -row.length


def state_of(hold: Hold) -> str:
    """`"held"`, or `"silent"` when its holder has missed two renewals and has probably died.

    Once the lease has ended, it is `"abandoned"` for a job and `"lapsed"` for a lock or a claim.
    """
    if hold.lapsed:
        return "abandoned" if hold.kind == "job" else "lapsed"
    return "silent" if hold._missed_renewals else "held"


def jobs_of(store: Scoped, key: str) -> list[Hold]:
    """The jobs that have been taken from one queue and are not done."""
    return follow(store._backend, jobs_out(store, arguments.name(store._settings, key, "key")))


def has_item(job: Hold, item: Any) -> bool:
    """Whether the job's item equals this one, as a list compares them."""
    return values.item_of(job.item).digest == values.item_of(item).digest


def _add_scope(status: Status, store: Scoped) -> Plan[None]:
    scope = _scope_of(store)
    ours = yield from stored_keys(store, "~")

    def keys_with(companion: str) -> list[str]:
        return [users_key(name.removeprefix(companion)) or "" for name in ours if name.startswith(companion)]

    has_holds = any(name.startswith((RECORD, LOCK, FILL, CLAIM, TAKEN)) for name in ours)
    held = (yield from holds(store)) if has_holds else []
    status.holds.extend(HoldRow(*scope, hold) for hold in held)
    jobs = Counter((hold.key, hold.lapsed) for hold in held if hold.kind == "job")

    lists = sorted({*keys_with(ROLES), *keys_with(TAKEN)})
    read = yield from send_each(store, lists, lambda key: [*_stat(key), read_roles(stored_key(key))])
    for key, (stat, (_, names)) in read:
        length = stat[1] if stat and stat[0] == LIST else 0
        out, abandoned = jobs[key, False], jobs[key, True]
        if out or abandoned or (QUEUE.encode() in names and stat and stat[0] == LIST):
            status.queues.append(QueueRow(*scope, key, length, out, abandoned))
        if length and (sources := sources_in(names)):
            status.dead_letters.append(DeadLetterRow(*scope, key, length, sources))

    for key, (stat,) in (yield from send_each(store, keys_with(HISTORY), _stat)):
        if (info := key_info(stat)) and stat[0] == VALUE:
            at = info.written_at
            status.watermarks.append(WatermarkRow(*scope, key, seconds_since(at), at, info.flow_run_id, info.flow_name))


def _add_other_lists(status: Status, store: Scoped, known: set[Any], deadline: float) -> Plan[bool]:
    """Tells whether it got to the last key in time. Run scope is left out: it ends with its run."""
    scope, keys, more = _scope_of(store), [""], store._namespace.kind != "run"
    while more and monotonic() < deadline:
        keys, more = yield from key_page(store._namespace, "", keys[-1], _AT_ONCE)
        for key, (stat,) in (yield from send_each(store, keys, _stat)):
            if stat and stat[0] == LIST and (*scope, key) not in known and (info := key_info(stat)) and info.length:
                status.other_lists.append(ListRow(*scope, key, info.length, info.written_at))
    return not more


def _stat(key: str) -> list[Command]:
    return [commands.stat(stored_key(key))]


def _scope_of(store: Scoped) -> tuple[str, str | None]:
    return store._namespace.kind, next(iter(store._namespace.names), None)


def seconds_since(moment: datetime | None) -> float | None:
    """Never negative, although the writer's clock may be ahead of this one."""
    return max((datetime.now(UTC) - moment).total_seconds(), 0) if moment else None
