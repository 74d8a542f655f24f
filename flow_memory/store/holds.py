"""A hold is a lock, a claim of `once` or a job of `take`, with who holds it. This module reads them.

Each hold has a lease, which is a key that expires unless its holder renews it. Each also has a record, which does not
expire, so a hold whose holder died can still be shown and accounted for. A job's record is an item of the dictionary
`TAKEN + key`, and any other is the key `RECORD + lease`. `get_or_set`, and release 0.2's locks and claims, have none.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from flow_memory.backends.interface import VALUE, Command
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease, read_token
from flow_memory.engine.plans import Plan, execute
from flow_memory.engine.transactions import scan
from flow_memory.store.keys import send_each, stored_keys
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp, stamp_fields

LOCK, FILL, CLAIM, JOB = "~lock:", "~fill:", "~claim:", "~job:"
TAKEN, RECORD = "~taken:", "~record:"
_KINDS = {LOCK: "lock", FILL: "lock", CLAIM: "claim", JOB: "job"}
_MISSED_INTERVALS = 2.5  # two renewals, and some time for the second to arrive


@dataclass(frozen=True)
class Hold:
    """A lock, a claim or a taken job, from `Store.holds`."""

    kind: str
    """`"lock"`, `"claim"` of a `once`, or `"job"` of a `take`. A `get_or_set` that is at work holds a lock."""
    key: str
    """The lock's name, or the key of the `once` or the queue."""
    item: Any
    """The item that is claimed or taken. None for a lock."""
    flow_run_id: str | None
    """None for a holder outside any flow."""
    flow_name: str | None
    since: datetime | None
    renewed_at: datetime | None
    """The holder's last sign of life. None once the lease has ended."""
    lapsed: bool
    """Whether the lease has ended, so that nobody is at work on it."""
    id: str
    """Tells this hold from every other, also from a later one on the same lock or item."""
    _lease: str = field(repr=False)
    _missed_renewals: bool = field(repr=False, compare=False)


class RecordedLease(Lease):
    """The lease of a lock or a claim, which is taken and freed together with its record."""

    @property
    def hold_id(self) -> str:
        return _hold_id(self.key, self.token)

    def take(self, store: Scoped, details: dict[str, Any], *checks: Command) -> Plan[int | None]:
        """Acquire it, and give the store's time in milliseconds. None if it was lost before the reply came."""
        stamped = stamp(store)
        record = values.item_of({**details, "token": self.token, "stamp": values.decode(stamped)})
        self.extra = RECORD + self.key, values.Contents(VALUE, [record])
        writes = commands.expect(self.extra[0], None), commands.set_(*self.extra)
        now, held = yield from self.acquire([*checks, *writes], [commands.clock(), commands.read(self.key)], stamped)
        if held and values.decode_entry(held) == self.token:
            return int(now)
        yield from self.abandon()
        return None


def holder_of(hold: Hold) -> str:
    """Who holds it and since when, for a message."""
    who = f"run {hold.flow_run_id} of flow {hold.flow_name!r}" if hold.flow_run_id else "a caller outside any flow run"
    return f"{who} since {hold.since:%Y-%m-%d %H:%M:%S} UTC" if hold.since else who


def hold_reads(lease: str) -> list[Command]:
    """The commands whose replies `hold_from` takes."""
    return [commands.stat(lease), commands.read(lease), commands.read(RECORD + lease)]


def hold_from(key: str, lease: str, replies: Sequence[Any], job: dict[str, Any] | None = None) -> Hold | None:
    """The hold that `hold_reads` found, or None if there is none. A job's record is passed as `job`."""
    stat, stored_token, stored_record = replies
    record = job if job is not None else values.decode_entry(stored_record) if stored_record else None
    if not stat and record is None:
        return None
    record = record or {}
    token = values.decode_entry(stored_token) if stored_token else record.get("token", "")
    if job is None and token != record.get("token"):  # release 0.2 has taken it over, and left the record
        record = {}
    stamped = values.decode(stat[3]) if stat and stat[3] else record.get("stamp")
    since, flow_run_id, flow_name = stamp_fields(stamped) if stamped else (None, None, None)
    renewed_at, missed_renewals = None, False
    if stat and (timing := read_token(token)):
        age_ms = max(timing.lease_ms - stat[2], 0)
        renewed_at = datetime.now(UTC) - timedelta(milliseconds=age_ms)
        missed_renewals = age_ms > timing.interval_ms * _MISSED_INTERVALS
    # A job's lease has a random name, so that alone identifies the hold.
    hold_id = _hold_id(lease, token if job is None else "")
    kind = _KINDS[lease[: lease.index(":") + 1]]
    who = flow_run_id, flow_name, since, renewed_at
    return Hold(kind, key, record.get("item"), *who, not stat, hold_id, lease, missed_renewals)


def read_hold(store: Scoped, key: str, lease: str) -> Plan[Hold | None]:
    if not lease.startswith(JOB):
        return hold_from(key, lease, (yield from execute(store._namespace, *hold_reads(lease))))
    look_up = commands.get_items(TAKEN + stored_key(key), [lease])
    (job,), *replies = yield from execute(store._namespace, look_up, *hold_reads(lease))
    return hold_from(key, lease, replies, values.decode(job)) if job else None


def read_holds(store: Scoped, leases: Iterable[tuple[str, str, dict[str, Any] | None]]) -> Plan[list[Hold]]:
    """Read many, given the key, the lease and for a job the record of each."""
    read = yield from send_each(store, leases, lambda each: hold_reads(each[1]))
    return [hold for (key, lease, job), replies in read if (hold := hold_from(key, lease, replies, job))]


def jobs_out(store: Scoped, key: str) -> Plan[list[Hold]]:
    """The jobs that have been taken from one queue and are not done, oldest first."""
    records = yield from scan(store._namespace, TAKEN + stored_key(key))
    found = yield from read_holds(store, ((key, lease, values.decode(json)) for lease, json in records.items()))
    if any(hold.lapsed for hold in found):  # one that was finished between the two reads would look lapsed
        records = yield from scan(store._namespace, TAKEN + stored_key(key))
    return [hold for hold in found if hold._lease in records]


def holds(self: Scoped) -> Plan[list[Hold]]:
    """Return every lock, claim and taken job of this scope, including those whose lease has ended."""
    leases: set[str] = set()
    for prefix in (RECORD, LOCK, FILL, CLAIM):
        leases.update(name.removeprefix(RECORD) for name in (yield from stored_keys(self, prefix)))
    found = yield from read_holds(self, ((_key_of(lease), lease, None) for lease in sorted(leases)))
    for taken in (yield from stored_keys(self, TAKEN)):
        found += yield from jobs_out(self, users_key(taken.removeprefix(TAKEN)) or "")
    return found


def _hold_id(lease: str, token: str) -> str:
    return sha256(f"{lease} {token}".encode()).hexdigest()[:12]


def _key_of(lease: str) -> str:
    name = lease.partition(":")[2]
    return name.rpartition(":")[0] if lease.startswith(CLAIM) else name
