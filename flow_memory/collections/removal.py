"""Removes many records, or drops a collection, only if they are still what the operator agreed to lose."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from flow_memory.aliases import Filter
from flow_memory.collections import migration, queries
from flow_memory.collections.collection import Collection
from flow_memory.collections.operations import remove_rows
from flow_memory.collections.session import Session, Write
from flow_memory.collections.tables import Tables


class Snapshot(NamedTuple):
    """What a removal would take, as it was when the operator was asked."""

    number: int
    which: str
    """A digest of which records, or which collection, it is."""
    contents: str
    """A digest that changes when they are written to."""

    @property
    def seen(self) -> str:
        return f"{self.which}.{self.contents}"

    def is_as(self, seen: str, *, regardless: bool) -> bool:
        """Whether it is as it was `seen`. With `regardless`, its contents may have changed."""
        return seen.partition(".")[0] == self.which if regardless else seen == self.seen


class Removal:
    """Each check is made in the transaction that removes, so no write can come between the two."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._project, self._name = collection._project, collection.name

    def snapshot(self, where: Filter | None) -> Snapshot:
        """Describe the matching records, for `remove_matches`."""
        return self.collection._read(lambda session, tables: _snapshot(session, tables, where)[0])

    def remove_matches(self, where: Filter | None, seen: str, *, regardless: bool) -> int | None:
        """Remove the matching records and return how many, or return None if they are not as they were `seen`."""

        def write(session: Session) -> int | None:
            tables = session.lock(self._name)

            def remove() -> int | None:
                now, rows = _snapshot(session, tables, where)
                if not now.is_as(seen, regardless=regardless):
                    return None
                remove_rows(session, tables, rows, cascade=False)
                return len(rows)

            return session.with_receipt(tables, Write("remove", None), remove, lambda same: same)

        return self._project.write(write)

    def whole_snapshot(self) -> Snapshot:
        """Describe the collection, for `drop`."""
        return self.collection._read(_whole_snapshot)

    def drop(self, seen: str, *, regardless: bool) -> int | None:
        """Drop the collection and return how many records it had, or return None if it is not as it was `seen`."""

        def write(session: Session) -> int | None:
            session.lock_definitions([self._name])
            now = _whole_snapshot(session, session.lock(self._name))
            if not now.is_as(seen, regardless=regardless):
                return None
            migration.drop(session, [self._name])
            return now.number

        return self._project.write(write)

    def links(self) -> list[tuple[str, str]]:
        """Return (collection, field) for each field that links to this collection."""
        return self._project.read(lambda session: session.links_to(self._name))


def _snapshot(session: Session, tables: Tables, where: Filter | None) -> tuple[Snapshot, Sequence[int]]:
    rows, contents = queries.row_ids(session, tables, where, tables.schema.key), sha256()
    for row in queries.rows_with_ids(session, tables, rows):
        contents.update(repr(tuple(row)).encode())
    return Snapshot(len(rows), sha256(repr((tables.life, rows)).encode()).hexdigest(), contents.hexdigest()), rows


def _whole_snapshot(session: Session, tables: Tables) -> Snapshot:
    return Snapshot(queries.count(session, tables), tables.life, str(session.last_change(tables)))
