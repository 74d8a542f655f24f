"""Frees a hold whose work was not done: after a failure, after its holder's death, or at an operator's word."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from flow_memory.backends.interface import ATTEMPTS, FAILURES, KEEP_EXPIRY, LIST, Command
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Offload, Pause, Plan, execute
from flow_memory.engine.runtime import runtime
from flow_memory.engine.transactions import Transaction, transact
from flow_memory.errors import InvalidInput
from flow_memory.store import events
from flow_memory.store.dead_letters import dead_letter_writes
from flow_memory.store.holds import RECORD, TAKEN, Hold, hold_from, hold_reads, holder_of, jobs_out, read_hold
from flow_memory.store.keys import send_each
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp

_WARN_FROM_FAILURE = 3


def release(self: Scoped, hold: Hold) -> Plan[bool]:
    """Free a hold from `holds()`. A job goes back to the head of its queue, and the attempt is not counted.

    Gives False if that holder no longer has it. A holder that is still alive is not stopped: it warns when it ends.
    """
    if not isinstance(hold, Hold):
        raise InvalidInput(f"hold is a {type(hold).__name__}. Pass one of those that holds() gives.")
    freed = yield from free(self, hold, counted=False)
    if freed and freed.lapsed:
        yield from _announce_recovery(self, freed)
    return freed is not None


def recover(store: Scoped, holds: Sequence[Hold], *, wait: bool) -> Plan[bool]:
    """Free those whose holder is dead, and tell whether any of the holds has gone.

    A holder is dead when its lease has ended, or when its flow run has ended and it has missed two renewals. With
    `wait`, a hold of a run that has ended is watched until it is either renewed or dead.
    """
    dead, any_gone = [hold for hold in holds if hold.lapsed], False
    # Each hold with the run that has it and since when. Release 0.2 does not tell when it last renewed.
    suspects = [
        (hold, (hold.flow_run_id, hold.since))
        for hold in holds
        if hold.renewed_at and hold.flow_run_id and hold.since and (hold._missed_renewals or (wait and not dead))
    ]
    if suspects and (origin := store._flow()):
        ends = yield Offload(partial(origin.ends_of, [holder for _, holder in suspects]))
        for (hold, _), ended_at in zip(suspects, ends, strict=True):
            while ended_at:
                now = yield from read_hold(store, hold.key, hold._lease)
                if now is None or now.id != hold.id:
                    any_gone = True
                elif now.lapsed or now._missed_renewals:
                    dead.append(now)
                elif wait and now.renewed_at and now.renewed_at < ended_at:
                    yield Pause(0.2)
                    continue
                break
    for hold in reversed(dead):  # each job goes to the head, so this keeps their order
        if freed := (yield from free(store, hold, counted=True)):
            runtime().warn(
                f"The {freed.kind} on {freed.key!r} was held by {holder_of(freed)}, which has stopped. It is freed."
            )
            yield from _announce_recovery(store, freed)
    return any_gone or bool(dead)


def free(store: Scoped, hold: Hold, *, counted: bool) -> Plan[Hold | None]:
    """Free it, and give it as it stood, or None if that holder no longer has it.

    If the attempt is `counted` and was the last one, its item goes to the dead letters.
    """
    change = _free_job if hold.kind == "job" else _free_lease

    def work(transaction: Transaction) -> Plan[tuple[Hold | None, dict[str, Any]]]:
        transaction.stamp, transaction.frees = stamp(store), True
        return change(store, hold, counted, transaction)

    (freed, record), _ = yield from transact(store._namespace, commands.NO_LIMIT, work)
    attempts = record.get("attempt", 0)
    if record.get("is_dead_letter"):
        target = users_key(record["dead_letter"]) or ""
        runtime().warn(f"An item of key {hold.key!r} failed attempt {attempts:,}, and is now in the list {target!r}.")
        yield from events.announce(
            store, events.DEAD_LETTERED, hold.key, dead_letter=target, attempts=attempts, kind=hold.kind
        )
    elif counted and hold.kind == "job" and attempts >= max(_WARN_FROM_FAILURE, record.get("max_attempts", 0)):
        remedy = "Its dead_letter key does not hold a list." if "max_attempts" in record else ""
        runtime().warn(
            f"The first job of key {hold.key!r} has failed {attempts:,} times, and holds up the jobs behind it. "
            + (remedy or "Pass max_attempts= and dead_letter= to take, to set such a job aside.")
        )
    return freed


def drop_abandoned(store: Scoped, key: str, digest: object) -> Plan[None]:
    """An item was added with `unique=True`. It stands in for equal abandoned jobs, which would be done as well."""
    equal = [
        job for job in (yield from jobs_out(store, key)) if job.lapsed and values.item_of(job.item).digest == digest
    ]
    # An add that repeats an idempotency key stores nothing, and the abandoned job may then be the only copy.
    is_listed = commands.contains(stored_key(key), [values.item_of(job.item) for job in equal[:1]])
    if equal and (yield from execute(store._namespace, is_listed))[0][0]:
        yield from drop_jobs(store, equal)


def drop_jobs(store: Scoped, jobs: Sequence[Hold]) -> Plan[list[Hold]]:
    """Delete those of the jobs that are abandoned, and give them. One that a worker has recovered since stays."""

    def removal(job: Hold) -> list[Command]:
        taken = TAKEN + stored_key(job.key)
        return [commands.delete_items(taken, [job._lease]), commands.delete_if_empty(taken)]

    done = yield from send_each(store, (job for job in jobs if job.lapsed), removal)
    return [job for job, (reply, _) in done if reply == b"1"]


def _free_job(
    store: Scoped, hold: Hold, counted: bool, transaction: Transaction
) -> Plan[tuple[Hold | None, dict[str, Any]]]:
    key, lease = stored_key(hold.key), hold._lease
    if not (record := (yield from transaction.get(TAKEN + key, lease))):
        return None, {}
    queue, *replies = yield from execute(store._namespace, commands.stat(key), *hold_reads(lease))
    transaction.set(TAKEN + key, lease, None)
    transaction.add(commands.delete(lease), commands.delete_if_empty(TAKEN + key))
    if not (counted and (yield from _set_aside(store, hold, record, transaction))):
        item = values.item_of(record["item"])
        if failures := record["attempt"] - (not counted):
            others = yield from transaction.get(ATTEMPTS + key, item.digest.hex())
            transaction.set(ATTEMPTS + key, item.digest.hex(), [*(others or ()), failures])
        # A queue that has expired meanwhile comes back with the time that it had left when the job was taken.
        ttl_ms = KEEP_EXPIRY if queue else record.get("queue_ttl_ms", KEEP_EXPIRY)
        transaction.add(commands.push_first(key, item), commands.expire(key, ttl_ms))
    return hold_from(hold.key, lease, replies, record), record


def _free_lease(
    store: Scoped, hold: Hold, counted: bool, transaction: Transaction
) -> Plan[tuple[Hold | None, dict[str, Any]]]:
    lease, failures = hold._lease, FAILURES + stored_key(hold.key)
    replies = _, token, stored = yield from execute(store._namespace, *hold_reads(lease))
    if (found := hold_from(hold.key, lease, replies)) is None or found.id != hold.id:
        return None, {}
    transaction.add(*_delete_as_read(lease, token), *_delete_as_read(RECORD + lease, stored))
    record = values.decode_entry(stored) if stored else {}
    if counted and "max_attempts" in record:
        digest = lease.rpartition(":")[2]
        record["attempt"] = ((yield from transaction.get(failures, digest)) or 0) + 1
        is_last = yield from _set_aside(store, hold, record, transaction)
        transaction.set(failures, digest, None if is_last else record["attempt"])
        transaction.add(commands.delete_if_empty(failures), commands.expire(stored_key(hold.key), KEEP_EXPIRY))
    return found, record


def _delete_as_read(key: str, reply: Any) -> tuple[Command, ...]:
    return commands.expect(key, values.stored_contents(reply) if reply else None), commands.delete(key)


def _set_aside(store: Scoped, hold: Hold, record: dict[str, Any], transaction: Transaction) -> Plan[bool]:
    """If this was the item's last attempt, move it to the dead letters, note that in `record`, and say so."""
    if record["attempt"] < record.get("max_attempts", commands.NO_LIMIT):
        return False
    (stat,) = yield from execute(store._namespace, commands.stat(record["dead_letter"]))
    if stat and stat[0] != LIST:
        return False
    transaction.add(*dead_letter_writes(record["dead_letter"], values.item_of(record["item"]), hold.kind, hold.key))
    record["is_dead_letter"] = True
    return True


def _announce_recovery(store: Scoped, hold: Hold) -> Plan[None]:
    yield from events.announce(store, events.RECOVERED, hold.key, kind=hold.kind, flow_run_id=hold.flow_run_id)
