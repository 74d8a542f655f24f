"""Transactions on a project's collections: the cached catalog, write locks, change counters and receipts."""

import logging
import secrets
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import orjson
import sqlalchemy as sa

from flow_memory.aliases import Name
from flow_memory.codec import arguments
from flow_memory.collections.catalog import CATALOG, COLLECTIONS, FORMAT_VERSION, RECEIPTS
from flow_memory.collections.databases.factory import open_database
from flow_memory.collections.databases.interface import Database, unavailable
from flow_memory.collections.schema import Record
from flow_memory.collections.tables import Tables
from flow_memory.collections.values import as_json, checked_value, json_to_hash, unknown
from flow_memory.collections.view import View
from flow_memory.errors import NotFound
from flow_memory.settings import Settings

T = TypeVar("T")

logger = logging.getLogger("flow_memory")

_SECONDS_PER_RECORD = 0.0002
_LOCK = (
    sa.select(COLLECTIONS.c.changes, COLLECTIONS.c.last_key)
    .where(COLLECTIONS.c.project == sa.bindparam("project"), COLLECTIONS.c.name == sa.bindparam("name"))
    .with_for_update()
)
_CHANGES = sa.select(COLLECTIONS.c.changes).where(COLLECTIONS.c.id == sa.bindparam("id"))
_SAVE_COUNTERS = COLLECTIONS.update().where(COLLECTIONS.c.id == sa.bindparam("collection"))


# For each database and project: the catalog's revision when it was last read, and the collections that it had.
_catalogs: WeakKeyDictionary[Database, dict[str, tuple[str, dict[str, Tables]]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Project:
    """Starts transactions on one project's collections. It can be pickled, and connects on first use."""

    settings: Settings
    url: str
    view: View | None = None

    @cached_property
    def database(self) -> Database:
        checked_value(self.settings, str, self.settings.project, "The project's name")
        return open_database(self.url, self.settings)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "database"}

    def cached_catalog(self) -> tuple[str, dict[str, Tables]]:
        """Return the revision that this process read last, and the project's collections at that revision."""
        return _catalogs.get(self.database, {}).get(self.settings.project, ("unread", {}))

    def read(self, work: Callable[["Session"], T]) -> T:
        return self.database.transact(
            lambda each: work(Session(self, each, writes=False)), writes=False, timeout=self.settings.timeout
        )

    def write(self, work: Callable[["Session"], T], timeout: float | None = None) -> T:
        call_id = secrets.token_hex(16) if self.database.resends else ""

        def transaction(connection: sa.Connection) -> T:
            result = work(session := Session(self, connection, writes=True, call_id=call_id))
            if session.has_revised_catalog:  # last, since all projects share this row
                self.database.check_links(connection)
                connection.execute(CATALOG.update().values(revision=secrets.token_hex(8)))
            return result

        return self.database.transact(transaction, writes=True, timeout=timeout or self.settings.timeout)


@dataclass
class Counters:
    changes: int
    """The number of the latest change. It grows in commit order, and a new row's id is its change number."""
    last_key: int  # the highest integer key so far, from which new keys are generated


class Session:
    """One open transaction. `call_id` identifies a write that the database may resend, and is otherwise empty."""

    def __init__(self, project: Project, connection: sa.Connection, *, writes: bool, call_id: str = "") -> None:
        self.settings, self.database, self.view = project.settings, project.database, project.view
        self.sql = project.database.sql
        self.connection = connection
        self.execute = connection.execute
        self.has_revised_catalog = False
        self._project, self._writes, self._call_id = project, writes, call_id
        self._held: set[str] = set()
        self._tables: dict[str, Tables] | None = None
        self._locked: dict[str, Counters] = {}
        self._changed: dict[str, range] = {}

    @property
    def collections(self) -> dict[str, Tables]:
        """The project's collections by name, in order of creation. To read one's records, get it from `tables`."""
        if self._tables is None:
            self._tables = self._load()
        return self._tables

    def _load(self) -> dict[str, Tables]:
        version, revision = self.database.read_catalog(self.connection)
        if version > FORMAT_VERSION:
            raise unavailable(
                self.database.location,
                f"they have format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade.",
            )
        project, (cached_revision, collections) = self.settings.project, self._project.cached_catalog()
        if cached_revision != revision or self.has_revised_catalog:
            same = {tables.definition: tables for tables in collections.values()}
            entries = self.execute(sa.select(COLLECTIONS).where(COLLECTIONS.c.project == project).order_by("id"))
            collections = {entry.name: same.get(entry.definition) or Tables.of(self.sql, entry) for entry in entries}
            if not self.has_revised_catalog:  # otherwise they are not committed yet
                _catalogs.setdefault(self.database, {})[project] = revision, collections
        return collections

    def tables(self, name: str) -> Tables:
        if name not in self.collections:
            known = self.view.filters if self.view else self.collections
            raise NotFound(unknown(f"Project {self.settings.project!r} has no collection", name, known))
        if not self._writes and name not in self._held:
            self.database.hold(self.connection, self.collections[name].table_names)
            self._held.add(name)
        return self.collections[name]

    def links_to(self, name: str) -> list[tuple[str, str]]:
        """Return (collection, field) for each field that links to this collection."""
        links = ((other.name, *link) for other in self.collections.values() for link in other.schema.links.items())
        return [(other, field) for other, field, target in links if target == name]

    def lock(self, name: str) -> Tables:
        """Lock the collection against other writers until the transaction ends, and return its current tables."""
        if name not in self._locked:
            found = self.execute(_LOCK, {"project": self.settings.project, "name": name}).first()
            self._tables = None  # the definition may have changed while this waited for the lock
            if found:
                self._locked[name] = Counters(*found)
            elif name in self.collections:  # it was created just after the attempt to lock it
                return self.lock(name)
        return self.tables(name)

    def lock_definitions(self, names: Collection[str], linked: Collection[str] = ()) -> None:
        """Take the locks to create, alter or drop the collections `names`, and keep those in `linked` as they are."""
        # Release 0.2 locks this row FOR UPDATE instead, and counts on changing the catalog alone.
        self.execute(sa.select(CATALOG).with_for_update(read=True, key_share=True))
        for name in sorted({*names, *linked}):
            lock = self.sql.lock(f"collection\0{self.settings.project}\0{name}", is_shared=name not in names)
            self.execute(sa.select(lock))
        self._tables = None

    def revise_catalog(self) -> None:
        self.has_revised_catalog = True
        self._tables = None
        self._locked.clear()

    def counters(self, tables: Tables) -> Counters:
        self.lock(tables.name)
        return self._locked[tables.name]

    def count_changes(self, tables: Tables, count: int) -> int:
        """Add `count` to the collection's change counter, save both counters, and return the last change number."""
        counters = self.counters(tables)
        first = self._changed[tables.name].start if tables.name in self._changed else counters.changes + 1
        counters.changes += count
        self._changed[tables.name] = range(first, counters.changes + 1)
        self.execute(_SAVE_COUNTERS, {"collection": tables.id, **vars(counters)})
        return counters.changes

    def changed(self, name: str) -> range:
        """Return the numbers of the changes that this transaction has made to a collection."""
        return self._changed.get(name, range(0))

    def last_change(self, tables: Tables) -> int:
        return int(self.execute(_CHANGES, {"id": tables.id}).scalar_one())

    def allow_for(self, records: int) -> None:
        """Prepare for statements that must go through this many records, and extend their timeout."""
        if records > 1000:
            self.database.expect_large_write()
            self.database.allow(self.connection, self.settings.timeout + records * _SECONDS_PER_RECORD)

    def with_receipt(self, tables: Tables, write: "Write", work: Callable[[], T], revive: Callable[[Any], T]) -> T:
        """Call `work` and store its result as a receipt. For a repeated write, return `revive(stored JSON)` instead."""
        has_key = write.idempotency_key is not None
        if not (has_key or self._call_id):
            return work()
        receipt, digest, now = self._call_id, "", int(time.time())
        if has_key:
            receipt = arguments.receipt_id(self.settings, write.action, _digest(write.about), write.idempotency_key)
            digest = _digest(write.content)
        own = RECEIPTS.c.collection == tables.id
        self.execute(RECEIPTS.delete().where(own, RECEIPTS.c.expiry < now))
        if earlier := self.execute(sa.select(RECEIPTS).where(own, RECEIPTS.c.id == receipt)).first():
            if earlier.digest != digest:
                logger.warning(
                    "This %s in collection %r was skipped: its idempotency_key was used before, with other contents.",
                    *(write.action, tables.name),
                )
            return revive(orjson.loads(earlier.reply))
        result = work()
        expiry, reply = now + (86_400 if has_key else 3600), orjson.dumps(as_json(result)).decode()
        row = {"collection": tables.id, "id": receipt, "expiry": expiry, "digest": digest, "reply": reply}
        self.execute(RECEIPTS.insert(), row)
        return result

    def edit_receipts(
        self, tables: Tables, edit_key: Callable[[Any], Any], edit_record: Callable[[Record], Record]
    ) -> None:
        """Replace the keys that a repeated `put` returns, and the record that a repeated `update` does, as JSON."""
        own = RECEIPTS.c.collection == tables.id
        self.execute(RECEIPTS.delete().where(own, RECEIPTS.c.expiry < int(time.time())))
        for receipt, text in self.execute(sa.select(RECEIPTS.c.id, RECEIPTS.c.reply).where(own)).all():
            reply = edited = orjson.loads(text)
            if type(reply) is list:
                edited = list(map(edit_key, reply))
            elif type(reply) is dict and reply.keys() <= tables.schema.fields.keys():
                edited = edit_record(reply)
            if edited != reply:
                update = RECEIPTS.update().where(own, RECEIPTS.c.id == receipt)
                self.execute(update, {"reply": orjson.dumps(edited).decode()})


class Write(NamedTuple):
    """Describes a write for its receipt.

    A repeat has the same `action`, `idempotency_key` and `about` (the keys or the filter). If its `content` differs
    from the first write's, it is still skipped, with a warning.
    """

    action: str
    idempotency_key: Name | None
    about: Any = None
    content: Any = None


def _digest(value: Any) -> str:
    return sha256(json_to_hash(value, _digestible, orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def _digestible(value: Any) -> Any:
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else str(value)
