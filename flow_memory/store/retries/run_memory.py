"""What a flow run needs of its Run scope beyond the actions."""

from typing import Any

from flow_memory.backends.interface import DICTIONARY, LIST
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import execute, follow
from flow_memory.errors import Conflict, WrongKind
from flow_memory.store.retries.journal import KEY, Journal, empty, journals
from flow_memory.store.scopes import Scoped
from flow_memory.store.store import Store
from flow_memory.store.writing import noted_block, owner_of_write

_PAGE = 50


class RunMemory:
    """Run scope, for one attempt of the flow that owns it."""

    def __init__(self, store: Store, *, journaled: bool) -> None:
        """`journaled` is for a run that can have another attempt."""
        self._store = store
        self._lease = Lease(store._backend, store._namespace, store._namespace.lease_ms)
        self._journal = Journal(store) if journaled else None

    def renew(self) -> None:
        follow(self._store._backend, self._lease.renew())

    def restart(self, *, keep: bool) -> int:
        """Keep it, or empty it but for what finished blocks wrote. Gives the number of those."""
        self._journal = self._journal or Journal(self._store)
        finished = follow(self._store._backend, self._journal.restart(keep=keep))
        self.renew()
        return finished

    def hold(self) -> None:
        self._lease.hold()
        if self._journal:
            journals[self._store._namespace] = self._journal

    def let_go(self) -> list[str]:
        """Gives the keys that still lack something which an earlier attempt's blocks wrote."""
        self._lease.stop()
        return [users_key(key) or key for key in self._journal.keys_left()] if self._journal else []

    def has_journal(self) -> bool:
        return bool(
            self._journal and follow(self._store._backend, execute(self._store._namespace, commands.stat(KEY)))[0]
        )

    def empty(self, *, for_good: bool) -> None:
        if for_good:
            self.close()
            self._store.clear()
        else:
            follow(self._store._backend, empty(self._store, for_good=False))

    def close(self) -> None:
        """No task of this attempt is left."""
        if journals.get(self._store._namespace) is self._journal and self._journal:
            del journals[self._store._namespace]


def journal_of(store: Scoped) -> Journal | None:
    """If this process runs the flow that owns this Run scope."""
    return journals.get(store._namespace)


def hand_over(journal: Journal) -> dict[str, Any]:
    """What a task that is sent to another process needs, to make a `Journal` there."""
    follow(journal.store._backend, journal.save_counts())
    return {"block_id": noted_block(journal, owner_of_write(journal.store)), "restored": sorted(journal.restored)}


def is_first_to(store: Scoped, deed: str) -> bool:
    """True for one caller among all processes. It leaves a receipt, not a key."""
    try:
        follow(store._backend, execute(store._namespace, commands.write_receipt(deed, b"1")))
    except Conflict:
        return False
    return True


def excerpt(store: Scoped, key: str, size: int) -> tuple[str, bool] | None:
    """The first `size` bytes of a key's JSON and whether that is all, without reading a long list whole."""
    key = stored_key(key)
    (stat,) = follow(store._backend, execute(store._namespace, commands.stat(key)))
    if not stat:
        return None
    if stat[0] not in (LIST, DICTIONARY):
        (reply,) = follow(store._backend, execute(store._namespace, commands.read(key)))
    else:
        try:
            reply = _first_items(store, key, stat[0], size)
        except WrongKind:
            return None
    if not reply:
        return None
    json = values.json_text(reply)
    return json[:size].decode(errors="ignore"), len(json) <= size


def _first_items(store: Scoped, key: str, kind: bytes, size: int) -> tuple[bytes, list[bytes], list[bytes]]:
    items: list[bytes] = []
    names: list[bytes] = []
    cursor = 0
    while size >= 0:
        if kind == LIST:
            (page,) = follow(
                store._backend, execute(store._namespace, commands.range_(key, cursor, cursor + _PAGE - 1))
            )
            cursor = cursor + _PAGE if len(page) == _PAGE else 0
        else:
            ((cursor, page, more),) = follow(
                store._backend, execute(store._namespace, commands.scan(key, cursor, _PAGE))
            )
            names += more
        items += page
        size -= sum(map(len, page)) + len(page)
        if not cursor:
            break
    return kind, items, names
