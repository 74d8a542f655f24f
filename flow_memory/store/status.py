"""What someone on call needs to see of a project: its holds, queues, dead letters and watermarks.

They are found through Flow Memory's own `~` keys, so a user's keys are never scanned, and a scope that has none of ours
costs one request. The rows are not read at one instant.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from flow_memory.backends.interface import HISTORY, LIST, ROLES, VALUE, Command
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, execute, follow, list_namespaces
from flow_memory.store.dead_letters import QUEUE
from flow_memory.store.holds import CLAIM, FILL, LOCK, RECORD, TAKEN, Hold, holds, jobs_out, own_keys
from flow_memory.store.scopes import SCOPES, Scoped
from flow_memory.store.stamps import key_info

_AT_ONCE = 500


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


@dataclass(frozen=True)
class Status:
    holds: list[HoldRow] = field(default_factory=list)
    queues: list[QueueRow] = field(default_factory=list)
    dead_letters: list[DeadLetterRow] = field(default_factory=list)
    watermarks: list[WatermarkRow] = field(default_factory=list)


def project_status(memory: Bound) -> Status:
    """The status of every scope of the project, sorted by the scope's kind and name."""
    namespaces = follow(memory._backend, list_namespaces(memory))
    return status_of(Scoped(memory._settings, memory._backend, each) for each in namespaces if each.kind in SCOPES)


def status_of(stores: Iterable[Scoped]) -> Status:
    """The status of some scopes."""
    status = Status()
    for store in stores:
        follow(store._backend, _add_scope(status, store))
    return status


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
    namespace = store._namespace
    scope = namespace.kind, namespace.names[0] if namespace.names else None
    ours = yield from own_keys(store, "~")

    def keys_with(companion: str) -> list[str]:
        return [users_key(name.removeprefix(companion)) or "" for name in ours if name.startswith(companion)]

    has_holds = any(name.startswith((RECORD, LOCK, FILL, CLAIM, TAKEN)) for name in ours)
    held = (yield from holds(store)) if has_holds else []
    status.holds.extend(HoldRow(*scope, hold) for hold in held)
    jobs = Counter((hold.key, hold.lapsed) for hold in held if hold.kind == "job")

    lists = sorted({*keys_with(ROLES), *keys_with(TAKEN)})
    for key, stat, (_, names) in (yield from _read_each(store, lists, commands.stat, _roles)):
        length, roles = stat[1] if stat and stat[0] == LIST else 0, {name.decode() for name in names}
        out, abandoned = jobs[key, False], jobs[key, True]
        if out or abandoned or (QUEUE in roles and stat and stat[0] == LIST):
            status.queues.append(QueueRow(*scope, key, length, out, abandoned))
        if length and (sources := {role.partition(":")[2] for role in roles - {QUEUE}}):
            status.dead_letters.append(DeadLetterRow(*scope, key, length, sorted(sources)))

    for key, stat in (yield from _read_each(store, keys_with(HISTORY), commands.stat)):
        if (info := key_info(stat)) and stat[0] == VALUE:
            at = info.written_at
            status.watermarks.append(WatermarkRow(*scope, key, seconds_since(at), at, info.flow_run_id, info.flow_name))


def seconds_since(moment: datetime | None) -> float | None:
    """Never negative, although the writer's clock may be ahead of this one."""
    return max((datetime.now(UTC) - moment).total_seconds(), 0) if moment else None


def _roles(key: str) -> Command:
    return commands.scan_names(ROLES + key, 0, 1000)


def _read_each(store: Scoped, keys: list[str], *reads: Callable[[str], Command]) -> Plan[list[tuple[Any, ...]]]:
    """Each key, followed by its reply to each of `reads`."""
    found: list[tuple[Any, ...]] = []
    for start in range(0, len(keys), _AT_ONCE):
        some = keys[start : start + _AT_ONCE]
        replies = yield from execute(store._namespace, *(read(stored_key(key)) for key in some for read in reads))
        found += zip(some, *[iter(replies)] * len(reads), strict=False)
    return found
