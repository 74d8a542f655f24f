"""A transaction on one project's collections: the catalog as it stands, locks, and receipts."""

import logging
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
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
from flow_memory.collections.tables import Tables
from flow_memory.collections.values import as_json, checked_value, unknown
from flow_memory.errors import NotFound
from flow_memory.settings import Settings

T = TypeVar("T")

logger = logging.getLogger("flow_memory")

_SECONDS_PER_RECORD = 0.0002
_REVISION = "SELECT version, revision FROM _catalog"
_LOCK = (
    sa.select(COLLECTIONS.c.changes, COLLECTIONS.c.last_key)
    .where(COLLECTIONS.c.project == sa.bindparam("project"), COLLECTIONS.c.name == sa.bindparam("name"))
    .with_for_update()
)
_CHANGES = sa.select(COLLECTIONS.c.changes).where(COLLECTIONS.c.id == sa.bindparam("id"))
_COUNT = COLLECTIONS.update().where(COLLECTIONS.c.id == sa.bindparam("collection"))


class _Catalog(NamedTuple):
    revision: str | None
    tables: dict[str, Tables]


_catalogs: WeakKeyDictionary[Database, dict[str, _Catalog]] = WeakKeyDictionary()


@dataclass(frozen=True)
class View:
    """What an agent may see: these collections, each through all of its filters."""

    filters: Mapping[str, list[Any]]
    common: Any
    """The filter that all of them share, or None."""


@dataclass(frozen=True)
class Project:
    """The way to one project's collections. It can be pickled."""

    settings: Settings
    url: str
    view: View | None = field(default=None)

    @cached_property
    def database(self) -> Database:
        checked_value(self.settings, str, self.settings.project, "The project's name")
        return open_database(self.url, self.settings)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "database"}

    def read(self, work: Callable[["Session"], T]) -> T:
        return self.database.transact(
            lambda each: work(Session(self, each)), writes=False, timeout=self.settings.timeout
        )

    def write(self, work: Callable[["Session"], T], timeout: float | None = None) -> T:
        call = secrets.token_hex(16) if self.database.resends else ""
        timeout = timeout or self.settings.timeout
        return self.database.transact(lambda each: work(Session(self, each, call)), writes=True, timeout=timeout)


@dataclass
class Counters:
    changes: int
    """Grows with each write, in the order of the commits. Rows take their ids from it."""
    last_key: int


class Session:
    def __init__(self, project: Project, connection: sa.Connection, call: str = "") -> None:
        self.settings, self.database, self.view = project.settings, project.database, project.view
        self.sql = project.database.sql
        self.connection = connection
        self.execute = connection.execute
        self._call = call
        self._tables: dict[str, Tables] | None = None
        self._locked: dict[str, Counters] = {}
        self._changed: dict[str, range] = {}

    @property
    def collections(self) -> dict[str, Tables]:
        """By name, in the order of their creation."""
        if self._tables is None:
            self._tables = self._load()
        return self._tables

    def _load(self) -> dict[str, Tables]:
        version, revision = self.connection.exec_driver_sql(_REVISION).one()
        if version > FORMAT_VERSION:
            raise unavailable(
                self.database.location,
                f"they have format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade.",
            )
        known, project = _catalogs.setdefault(self.database, {}), self.settings.project
        catalog = known.get(project, _Catalog(None, {}))
        if catalog.revision != revision:
            same = {tables.definition: tables for tables in catalog.tables.values()}
            entries = self.execute(sa.select(COLLECTIONS).where(COLLECTIONS.c.project == project).order_by("id"))
            loaded = {entry.name: same.get(entry.definition) or Tables.of(self.sql, entry) for entry in entries}
            catalog = known[project] = _Catalog(revision, loaded)
        return catalog.tables

    def tables(self, name: str) -> Tables:
        if name not in self.collections:
            known = self.view.filters if self.view else self.collections
            raise NotFound(unknown(f"Project {self.settings.project!r} has no collection", name, known))
        return self.collections[name]

    def lock(self, name: str) -> Tables:
        """Keeps the collection's other writers out until the transaction ends."""
        if name not in self._locked:
            found = self.execute(_LOCK, {"project": self.settings.project, "name": name}).first()
            self._tables = None  # its definition may have changed during the wait
            if found:
                self._locked[name] = Counters(*found)
            elif name in self.collections:
                return self.lock(name)
        return self.tables(name)

    def lock_catalog(self) -> None:
        """For a change of any collection's definition."""
        self.execute(sa.select(CATALOG).with_for_update())
        self._tables = None

    def revise_catalog(self) -> None:
        self.execute(CATALOG.update().values(revision=secrets.token_hex(8)))
        self._tables = None
        self._locked.clear()

    def counters(self, tables: Tables) -> Counters:
        self.lock(tables.name)
        return self._locked[tables.name]

    def advance(self, tables: Tables, count: int) -> int:
        """Counts so many changes, stores the counters, and gives the last change's number."""
        counters = self.counters(tables)
        first = self._changed[tables.name].start if tables.name in self._changed else counters.changes + 1
        counters.changes += count
        self._changed[tables.name] = range(first, counters.changes + 1)
        self.execute(_COUNT, {"collection": tables.id, **vars(counters)})
        return counters.changes

    def changed(self, name: str) -> range:
        """The changes that this transaction has made to a collection."""
        return self._changed.get(name, range(0))

    def changes(self, tables: Tables) -> int:
        return int(self.execute(_CHANGES, {"id": tables.id}).scalar_one())

    def allow_for(self, records: int) -> None:
        """A statement that goes through many records gets time for them."""
        if records > 1000:
            self.database.allow(self.connection, self.settings.timeout + records * _SECONDS_PER_RECORD)

    def once(self, tables: Tables, write: "Write", work: Callable[[], T], revive: Callable[[Any], T]) -> T:
        """Does the work, unless it is a repeat: then `revive` is given the first result, in JSON's form."""
        is_named = write.idempotency_key is not None
        if not (is_named or self._call):
            return work()
        receipt, digest, now = self._call, "", int(time.time())
        if is_named:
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
        expiry, reply = now + (86_400 if is_named else 3600), orjson.dumps(as_json(result)).decode()
        self.execute(
            RECEIPTS.insert(),
            {"collection": tables.id, "id": receipt, "expiry": expiry, "digest": digest, "reply": reply},
        )
        return result


class Write(NamedTuple):
    """An idempotency key stands for one action on the records that it is `about`."""

    action: str
    idempotency_key: Name | None
    about: Any = None
    content: Any = None


def _digest(value: Any) -> str:
    return sha256(orjson.dumps(value, default=_written, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def _written(value: Any) -> Any:
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else str(value)
