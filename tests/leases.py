"""Watches leases in the store, so that no test has to outwait one."""

import contextvars

from flow_memory.engine import commands
from flow_memory.engine.plans import execute, follow
from tests.servers import wait_until


def deadlines(store, prefix):
    """When each stored key with that prefix expires, in milliseconds of the store's clock."""
    ((_, names),) = follow(store._backend, execute(store._namespace, commands.keys(prefix, "", 10_000)))
    reads = [commands.clock(), *(commands.stat(name.decode()) for name in names)]
    now, *stats = follow(store._backend, execute(store._namespace, *reads))
    return {name: now + stat[2] for name, stat in zip(names, stats, strict=True) if stat}


def wait_for_renewal(store, prefix):
    """Wait until every lease with that prefix ends clearly later than it does now. Use it with `quick_renewals`."""
    before = deadlines(store, prefix)
    assert before
    wait_until(lambda: all(at > before[name] + 300 for name, at in deadlines(store, prefix).items()))
    assert deadlines(store, prefix).keys() == before.keys()


def kill(unit):
    """Enter a `once`, `take` or `lock`, and leave it as a killed holder would once its lease has ended."""
    given = contextvars.Context().run(unit.__enter__)
    end_lease(unit)
    return given


def end_lease(unit):
    unit = getattr(unit, "_target", unit)
    lease = getattr(unit, "_held", None) or unit._lease
    lease.stop()
    follow(lease.backend, execute(lease.namespace, commands.delete(lease.key)))
