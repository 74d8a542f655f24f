"""The lifetime of Run scope: its lease, its journal, and what one attempt hands to the next."""

from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import execute, follow
from flow_memory.errors import Conflict
from flow_memory.store.keys import list_keys
from flow_memory.store.retries.journal import KEY, Journal, empty, journals
from flow_memory.store.retries.work import journaled_id, owner_of_write
from flow_memory.store.scopes import Scoped


class RunMemory:
    """Run scope, for one attempt of the flow that owns it."""

    def __init__(self, store: Scoped, *, journaled: bool) -> None:
        """Pass `journaled=True` if the run can have another attempt."""
        self._store = store
        self._lease = Lease(store._backend, store._namespace, store._namespace.lease_ms)
        self._journal = Journal(store) if journaled else None

    def renew(self) -> None:
        follow(self._store._backend, self._lease.renew())

    def restart(self, *, keep: bool) -> int:
        """Take over from an earlier attempt, and give the number of units of work that are finished.

        Unless `keep`, the scope is emptied, and what those units wrote is replayed.
        """
        self._journal = self._journal or Journal(self._store)
        finished = follow(self._store._backend, self._journal.restart(keep=keep))
        self.renew()
        return finished

    def hold(self) -> None:
        """Start renewing the lease and journaling writes."""
        self._lease.hold()
        if self._journal:
            journals[self._store._namespace] = self._journal

    def let_go(self) -> list[str]:
        """Stop renewing the lease, and give the keys with a write that was never replayed."""
        self._lease.stop()
        return [users_key(key) or key for key in self._journal.incomplete_keys()] if self._journal else []

    def has_journal(self) -> bool:
        store = self._store
        return bool(self._journal and follow(store._backend, execute(store._namespace, commands.stat(KEY)))[0])

    def empty(self, *, keep_journal: bool) -> None:
        if not keep_journal:
            self.close()
        follow(self._store._backend, empty(self._store, keep_journal=keep_journal))

    def close(self) -> None:
        """Stop journaling. Call it when the attempt's last task has ended."""
        if self._journal and journals.get(self._store._namespace) is self._journal:
            del journals[self._store._namespace]

    def keys(self) -> list[str]:
        return follow(self._store._backend, list_keys(self._store))

    def excerpt(self, key: str, size: int) -> tuple[str, bool] | None:
        """The first `size` bytes of a key's JSON and whether that is all, without reading a long list whole."""
        reads = commands.stat(stored_key(key)), commands.page(stored_key(key), 0, size, size)
        stat, page = follow(self._store._backend, execute(self._store._namespace, *reads))
        if not page:
            return None
        more, items, _, names = page
        json = values.json_text((stat[0], items, names))
        return json[:size].decode(errors="ignore"), not more and len(json) <= size


def journal_in_process(store: Scoped) -> Journal | None:
    """The journal of this Run scope, if its flow runs in this process."""
    return journals.get(store._namespace)


def hand_over(journal: Journal) -> tuple[str | None, list[str]]:
    """The `unit_id` and `restored` with which a task in another process makes its own `Journal`."""
    follow(journal.store._backend, journal.save_counts())
    return journaled_id(journal, owner_of_write(journal.store)), sorted(journal.restored)


def is_first_to(store: Scoped, deed: str) -> bool:
    """True for only one caller among all processes. It leaves a receipt, so the scope gains no key."""
    try:
        follow(store._backend, execute(store._namespace, commands.write_receipt(deed, b"1")))
    except Conflict:
        return False
    return True
