"""Work that spans keys: the values of several, a scope's keys, a project's scopes, and requests of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from flow_memory.aliases import Name
from flow_memory.backends.interface import Command, Namespace
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, execute, list_namespaces
from flow_memory.errors import InvalidInput
from flow_memory.store.scopes import SCOPES, Scoped

T = TypeVar("T")

_PAGE, _COMMANDS_AT_ONCE = 2000, 1000


def get_many(self: Scoped, keys: Iterable[Name], *, default: Any = None) -> Plan[dict[Any, Any]]:
    """Return a dictionary of the keys and their values, read at one instant. A missing key has `default`."""
    given = arguments.several(keys, "keys")
    values.check_call(self._settings, len(given), 0, "get_many")
    reads = [commands.read(stored_key(arguments.name(self._settings, key, "key"))) for key in given]
    replies = (yield from execute(self._namespace, *reads)) if reads else []
    return {key: values.decode_entry(reply) if reply else default for key, reply in zip(given, replies, strict=True)}


def list_keys(self: Scoped, prefix: str = "") -> Plan[list[str]]:
    """Return the keys that start with `prefix`, sorted. Many keys are read in pages, not at one instant."""
    if not isinstance(prefix, str):
        raise InvalidInput(f"prefix is a {type(prefix).__name__}. Pass text.")
    arguments.utf8(prefix, "prefix")
    return list(filter(None, map(users_key, (yield from stored_keys(self, stored_key(prefix))))))


def stored_keys(store: Scoped, prefix: str) -> Plan[list[str]]:
    """The keys that start with `prefix`, as they are stored, and including Flow Memory's own."""
    found: list[str] = []
    after = b""
    while True:
        ((after, names),) = yield from execute(store._namespace, commands.keys(prefix, after.decode(), _PAGE))
        found += map(bytes.decode, names)
        if not after:
            return found


def send_each(store: Scoped, items: Iterable[T], make: Callable[[T], Sequence[Command]]) -> Plan[list[tuple[T, Any]]]:
    """Send the commands that `make` gives for each item, many in a request. Give each item with its replies."""
    found: list[tuple[T, Any]] = []
    for group in in_groups(((item, make(item)) for item in items), lambda each: len(each[1]), _COMMANDS_AT_ONCE):
        replies = iter((yield from execute(store._namespace, *(each for _, its in group for each in its))))
        found += [(item, [next(replies) for _ in its]) for item, its in group]
    return found


def in_groups(items: Iterable[T], size: Callable[[T], int], limit: int, most: int = _PAGE) -> Iterator[list[T]]:
    """Split them into groups of up to `most`, whose sizes add up to `limit` at most, unless one item is larger."""
    group: list[T] = []
    total = 0
    for item in items:
        total += (its_size := size(item))
        if group and (len(group) == most or total > limit):
            yield group
            group, total = [], its_size
        group.append(item)
    if group:
        yield group


def scope_names(self: Bound, kind: str) -> Plan[list[str]]:
    """Return the sorted names of the scopes of a `kind`, such as `"flow"`, that hold a key."""
    names = []
    for namespace in (yield from list_namespaces(self, arguments.choice(kind, "kind", SCOPES))):
        if (yield from key_page(namespace, "", "", 1))[0]:  # it may hold only a lock or a claim
            names.append(namespace.names[0] if namespace.names else namespace.project)
    return names


def key_page(namespace: Namespace, prefix: str, after: str, count: int) -> Plan[tuple[list[str], bool]]:
    """The first `count` of the user's keys that sort after `after`, and whether more follow."""
    found: list[str] = []
    cursor, asked = stored_key(after) if after.startswith(prefix) else "", count + 1
    while True:
        ((more, page),) = yield from execute(namespace, commands.keys(stored_key(prefix), cursor, asked))
        found += filter(None, (users_key(name.decode()) for name in page))
        if not more or len(found) > count:
            return found[:count], len(found) > count
        cursor, asked = more.decode(), _PAGE  # our own keys, or expired ones, filled some of the page
