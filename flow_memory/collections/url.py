"""Finds the collections' database. It is a separate module because SQLAlchemy is slow to import."""

from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

from flow_memory.databases.sqlite import path_in
from flow_memory.engine.plans import Bound
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

if TYPE_CHECKING:
    from flow_memory.collections.session import Project

NOWHERE = (
    "Collections need a database, and the store is Redis. Set FLOW_MEMORY_COLLECTIONS_URL to postgresql://… "
    "for a fleet, or to sqlite:///path for one machine."
)


def collections_url(settings: Settings, store_location: str) -> str | None:
    """Return the configured URL, or else a PostgreSQL store's own, or memory.collections.db beside a memory.db."""
    if settings.collections_url is not None:
        return settings.collections_url.strip()
    if settings.url and store_location.startswith("postgresql://"):
        return settings.url.strip()
    if not store_location.startswith("sqlite:///"):
        return None
    store = PurePath(store_location.removeprefix("sqlite:///"))
    return f"sqlite:///{store.with_name(f'{store.stem}.collections{store.suffix}')}"


class WithCollections(Bound):
    """An object that works on one store, and on the collections that go with it."""

    @property
    def has_collections(self) -> bool:
        """Whether there is a database for collections. With Redis, one has to be named."""
        return collections_url(self._settings, self._backend.location) is not None

    @cached_property
    def _collections(self) -> "Project":
        from flow_memory.collections.session import Project

        if (url := collections_url(self._settings, self._backend.location)) is None:
            raise InvalidInput(NOWHERE)
        return Project(self._settings, url)

    def _may_have_records(self) -> bool:
        """False if collections were never used. It creates no file or table, so a read-only role can ask too."""
        url = collections_url(self._settings, self._backend.location)
        try:
            if url and url.lower().startswith("sqlite:"):
                path_in(url).stat()
        except OSError as error:  # connecting reports any other cause
            return not isinstance(error, FileNotFoundError)
        return url is not None and self._collections.database.may_have_tables(self._settings.timeout)
