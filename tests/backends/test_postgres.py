"""PostgreSQL answers from rows that it keeps in memory for a request, and SQLite from its file. They must agree."""

import random
import sqlite3
from collections import Counter
from contextlib import closing
from hashlib import sha256
from types import SimpleNamespace

import orjson
import pytest

from flow_memory import Conflict, LimitExceeded, WrongKind
from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.factory import open_backend
from flow_memory.backends.interface import (
    ATTEMPTS,
    DICTIONARY,
    HISTORY,
    KEEP_EXPIRY,
    LIST,
    NO_EXPIRY,
    SEEN,
    VALUE,
    Clear,
    Execute,
    ListNamespaces,
    Namespace,
)
from flow_memory.backends.sql.requests import answer
from flow_memory.backends.sql.sqlite_rows import SQLiteRows
from flow_memory.codec.values import Contents, Item
from flow_memory.engine import commands as c
from flow_memory.settings import Settings

pytestmark = pytest.mark.slow


def item(value):
    json = orjson.dumps(value)
    return Item(json, sha256(json).digest()[:16])


def incompressible(length):
    """Four bytes a character, which an index cannot shrink."""
    return "".join(map(chr, random.Random(length).sample(range(0x10000, 0x10FFFF), length)))


REFUSALS = Conflict, LimitExceeded, WrongKind
LONG = incompressible(512)
NAMESPACES = [
    Namespace("p", "project"),
    Namespace("p", "run", ("1",), lease_ms=5000),
    Namespace("p", "group", (LONG, "a\0")),
    Namespace("p", "group", (LONG, "b:%s")),
]
ITEMS = [item(value) for value in (1, 2, "a\0\\", None, {"b": "\\x00"}, "long" * 2100)]
NAMES = ["", "a\0", "n0", "n1", LONG, *(each.digest.hex() for each in ITEMS[:2])]
LISTS = ["list", "list", "list\0", f"{LONG[1:]}l"]
KEYS = {
    "number": ["n", "n\0"],
    "text": ["text", LONG],
    LIST: [*LISTS, HISTORY + "text"],
    DICTIONARY: ["dictionary", "dictionary", "é'%s?", SEEN + "list", SEEN + LONG],
}
EVERY_KEY = [key for keys in KEYS.values() for key in keys]


class Requests(random.Random):
    """Most commands suit their key and expect what it holds, since one that is refused undoes its whole request."""

    def __init__(self, seed, file):
        super().__init__(seed)
        self.file = file
        file.execute("PRAGMA foreign_keys = ON")

    def request(self, namespace):
        if self.random() < 0.01:
            return Clear(namespace, spared=self.choice(["", "list"]))
        if namespace.lease_ms and self.random() < 0.15:
            return Execute(namespace, [c.renew(self.choice([b"", b"r", b"klist"]))])
        self.namespace, self.commands = namespace, []
        self.stamp = b"[%d]" % self.randrange(1000)
        kinds = self.sample(list(KEYS), self.randint(1, 3))
        keys = {kind: self.choice(KEYS[kind]) for kind in kinds}
        for _ in range(self.choice([1, 1, 2, 4, 8, 12, 25])):
            kind = self.choice(kinds)
            key = keys[kind] if self.random() < 0.99 else self.choice(EVERY_KEY)
            own = {LIST: self.for_list, DICTIONARY: self.for_dictionary}.get(kind, self.for_value)
            self.commands.append(self.choice((own if self.random() < 0.65 else self.for_any)(key, kind))())
        return Execute(namespace, self.commands, stamp=self.stamp)

    def held(self, key):
        """What the key will hold after the commands so far, by a dry run on the SQLite file."""
        rows = SQLiteRows(self.file, self.namespace, self.stamp)
        try:
            return answer(rows, Execute(self.namespace, [*self.commands, c.read(key)]))[-1]
        except REFUSALS:
            return None
        finally:
            self.file.rollback()

    def expected(self, key):
        if self.random() < 0.1 or not (found := self.held(key)):
            return None
        return Contents(found[0], [Item(json, sha256(json).digest()[:16]) for json in found[1]], found[2])

    def ttl(self):
        return self.choice([KEEP_EXPIRY, KEEP_EXPIRY, KEEP_EXPIRY, NO_EXPIRY, 1000, 3000, 9000])

    def receipt(self):
        return f"r\0{self.randrange(40)}" if self.random() < 0.15 else ""

    def item(self):
        return self.choice(ITEMS)

    def items(self, least=0):
        if self.random() < 0.01:
            return [*map(item, range(1001)), self.item()]
        return self.choices(ITEMS, k=self.randint(least, 5))

    def names(self):
        return self.choices(NAMES, k=self.randint(1, 3))

    def contents(self, kind):
        if kind == LIST:
            return Contents(LIST, self.items())
        if kind == DICTIONARY:
            items = self.items()
            names = self.sample(NAMES, len(NAMES)) + [f"m{number}" for number in range(len(items))]
            return Contents(DICTIONARY, items, [name.encode() for name in names[: len(items)]])
        return Contents(VALUE, [item(self.choice([7, 0.5] if kind == "number" else ["", "é", "x" * 7998, "y" * 7999]))])

    def for_any(self, key, kind):
        def set_():
            return c.set_(key, self.contents(kind), self.ttl(), if_absent=self.random() < 0.3, receipt=self.receipt())

        companion = self.choice([HISTORY, ATTEMPTS, SEEN]) + key
        return [
            set_,
            set_,
            lambda: set_() if key.startswith("~") else c.versioned(set_(), self.randint(1, 3), self.item().json),
            lambda: c.expect(key, self.expected(key)),
            lambda: c.delete(key, self.choice([None, self.expected(key)]), receipt=self.receipt()),
            lambda: c.expire(key, self.ttl(), self.choice([None, self.expected(key)])),
            lambda: c.restamp(key, b"[0]"),
            lambda: c.stat(self.choice([key, companion])),
            lambda: c.read(self.choice([key, key, companion])),
            lambda: c.page(key, self.randrange(3) * (kind == LIST), self.randint(1, 9), self.choice([1, 9, 20_000])),
            lambda: c.outline(key, self.choice([0, 9, 20_000])),
            lambda: c.keys(self.choice(["", "l", "list\0", "~h", LONG[:9]]), self.choice(["", "list"]), 3),
            lambda: c.read_all(self.sample(EVERY_KEY, 2), self.choice([1, 20]), 9, self.choice([9, 20_000])),
            c.clock,
            lambda: c.read_receipt(self.receipt() or "r\0001"),
            lambda: c.write_receipt(f"r\0{self.randrange(400)}", self.choice([b"", b"1"])),
        ]

    def for_value(self, key, kind):
        if kind == "number":
            return [lambda: c.increment(key, self.choice([1, -3, 0.25, 2**62]), self.ttl(), receipt=self.receipt())]
        text = self.choice(["", "é\0", "z" * 5000])
        return [lambda: c.append(key, text, self.choice(["", "\n"]), 30_000, self.ttl(), receipt=self.receipt())]

    def for_list(self, key, _):
        def push(items, **options):
            options |= {"cap": self.choice([0, 0, 0, 1, 2, 4]), "pinned": self.choice([None, self.item()])}
            return c.push(key, items, 2000, self.ttl(), receipt=self.receipt(), **options)

        def splice():
            values = (self.held(key) or [0, []])[1]
            index = self.randrange(len(values) or 1)
            return c.splice(key, index, values[index], self.choice([None, self.item()])) if values else c.read(key)

        return [
            *[lambda: push(self.items(1))] * 2,
            *[lambda: push([self.item()], unique=True)] * 2,
            *[lambda: c.remove_item(key, self.item(), receipt=self.receipt())] * 2,
            *[lambda: c.pop(key, self.choice(["first", "last"]), receipt=self.receipt())] * 2,
            *[lambda: c.contains(key, self.items(1))] * 2,
            splice,
            lambda: c.push_first(key, self.item()),
            lambda: c.range_(key, self.randint(-4, 4), self.randint(-4, 4)),
            lambda: c.expect_unlisted(key, self.choice([self.item(), item("absent"), item("absent")])),
            lambda: c.set_items(ATTEMPTS + key.removeprefix(HISTORY), {self.item().digest.hex(): self.item()}, 99),
        ]

    def for_dictionary(self, key, _):
        def expect_items():
            _, values, names = self.held(key) or (0, [], [])
            held = dict(zip(names, values, strict=False))
            return c.expect_items(key, {name: held.get(name.encode()) for name in self.names()})

        def set_items():
            items = {name: self.item() for name in self.names()}
            return c.set_items(key, items, self.choice([6, 99, 99]), self.ttl(), receipt=self.receipt())

        return [
            *[set_items] * 3,
            *[lambda: c.delete_items(key, self.names(), receipt=self.receipt())] * 2,
            lambda: c.get_items(key, self.names()),
            lambda: c.add_numbered(key, "n", self.item()),
            lambda: c.scan(key, 0, self.randint(1, 5)),
            lambda: c.scan_names(key, 0, self.randint(1, 5)),
            lambda: c.delete_if_empty(key),
            expect_items,
        ]


def outcome(backend, request):
    try:
        replies = backend.perform(request)
    except REFUSALS as refusal:
        return repr(refusal)
    for command, reply in zip(getattr(request, "commands", ()), replies or (), strict=False):
        if reply and command.op in ("scan", "scan_names", "page"):
            reply[0] = bool(reply[0])  # a cursor is a position, and each database has its own gaps in those
    return replies


def stored(select, prefix, namespace, now):
    """The live entries with their items in order, the live receipts, and the number of items that have no entry."""

    def text(key):
        return key if isinstance(key, bytes) else key.encode()

    rows = select(
        f"SELECT {namespace}, key, kind, length, expiry, own_expiry, e.value, stamp, name, digest, i.value "
        f"FROM {prefix}entries e LEFT JOIN {prefix}items i ON entry = id "
        f"WHERE expiry IS NULL OR expiry > {now} ORDER BY position"
    )
    receipts = select(
        f"SELECT substr(namespace, 1, 9), id, expiry, own_expiry, reply FROM {prefix}receipts "
        f"WHERE namespace != '' AND expiry > {now}"
    )
    return [
        *sorted(((path[-9:], text(key)[:20], *rest) for path, key, *rest in rows), key=lambda row: row[:2]),
        *sorted((path, text(id_), *rest) for path, id_, *rest in receipts),
        *select(f"SELECT count(*) FROM {prefix}items WHERE entry NOT IN (SELECT id FROM {prefix}entries)"),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_random_requests_get_the_same_replies_and_store_the_same(postgres_server, tmp_path, monkeypatch, seed):
    url, set_clock = postgres_server.database_with_clock()
    set_clock(now := 1_800_000_000_000)
    monkeypatch.setattr("flow_memory.backends.sql.sqlite_rows.time", SimpleNamespace(time_ns=lambda: now * 10**6))
    monkeypatch.setattr("flow_memory.backends.sql.writes._MOST_DELETED_AT_ONCE", 2)
    sqlite, postgres = (open_backend(Settings(url=each)) for each in (f"sqlite:///{tmp_path}/memory.db", url))
    sqlite.perform(Clear(NAMESPACES[0]))
    applied = Counter()

    with closing(sqlite3.connect(tmp_path / "memory.db")) as file:
        requests = Requests(seed, file)
        for number in range(1, 401):
            request = requests.request(NAMESPACES[(number // 25 + seed) % len(NAMESPACES)])
            replies = outcome(sqlite, request)
            assert outcome(postgres, request) == replies, request
            if isinstance(replies, list):
                applied.update(command.op for command in request.commands)
            if requests.random() < 0.1:
                set_clock(now := now + requests.choice([1, 999, 1000, 1000, 2000, 700_000]))
            if number % 20 == 0:
                assert stored(
                    lambda query: postgres_server.run(query, url),
                    "flow_memory._store_",
                    "coalesce(long_path, namespace)",
                    now,
                ) == stored(lambda query: file.execute(query).fetchall(), "", "namespace", now)
                for listing in map(ListNamespaces, [("p",), ("p", "group", LONG), ("p", "group", LONG[:-1])]):
                    assert postgres.perform(listing) == sqlite.perform(listing)
    assert set(applied) == set(COMMANDS) - {"barrier", "clear"}
