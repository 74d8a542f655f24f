"""What a flow run needs of its Run scope beyond the actions."""

from flow_memory.backends.interface import DICTIONARY, LIST
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import follow, run
from flow_memory.errors import Conflict, WrongKind
from flow_memory.store.scopes import Scoped

_PAGE = 50


def renew_lease(store: Scoped) -> bool:
    return bool(follow(store._backend, run(store._namespace, commands.renew())))


def hold_lease(store: Scoped) -> Lease:
    """Renew the scope's lease until it is stopped."""
    lease = Lease(store._backend, store._namespace, store._namespace.lease_ms)
    lease.hold()
    return lease


def is_first_to(store: Scoped, deed: str) -> bool:
    """True for one caller among all processes. It leaves a receipt, not a key."""
    try:
        follow(store._backend, run(store._namespace, commands.write_receipt(deed, b"1")))
    except Conflict:
        return False
    return True


def excerpt(store: Scoped, key: str, size: int) -> tuple[str, bool] | None:
    """The first `size` bytes of a key's JSON and whether that is all, without reading a long list whole."""
    key = stored_key(key)
    (stat,) = follow(store._backend, run(store._namespace, commands.stat(key)))
    if not stat:
        return None
    if stat[0] not in (LIST, DICTIONARY):
        (reply,) = follow(store._backend, run(store._namespace, commands.read(key)))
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
            (page,) = follow(store._backend, run(store._namespace, commands.range_(key, cursor, cursor + _PAGE - 1)))
            cursor = cursor + _PAGE if len(page) == _PAGE else 0
        else:
            ((cursor, page, more),) = follow(store._backend, run(store._namespace, commands.scan(key, cursor, _PAGE)))
            names += more
        items += page
        size -= sum(map(len, page)) + len(page)
        if not cursor:
            break
    return kind, items, names
