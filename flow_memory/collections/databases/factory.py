"""Chooses the collections' database from its URL."""

from weakref import WeakValueDictionary

from flow_memory.codec.values import dumps
from flow_memory.collections.databases.interface import Database
from flow_memory.databases import postgres_url
from flow_memory.databases.sqlite import path_in
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

_open: WeakValueDictionary[tuple[object, ...], Database] = WeakValueDictionary()


def open_database(url: str, settings: Settings) -> Database:
    """Return the database at the URL. It connects on first use, and is shared by every `Memory` with that URL."""
    if url.lower().startswith("sqlite:"):
        from flow_memory.collections.databases.sqlite import SQLite

        path = path_in(url)
        return _open.get((path,)) or _open.setdefault((path,), SQLite(path))
    if not postgres_url.SCHEME.match(url):
        raise InvalidInput(
            "The collections' URL must start with sqlite:/// or postgresql://. "
            "Correct FLOW_MEMORY_COLLECTIONS_URL, or leave it unset for a file beside a SQLite store."
        )
    with postgres_url.importing_driver():
        from flow_memory.collections.databases.postgres import Postgres
    identity = (url, settings.timeout, settings.max_connections)
    return _open.get(identity) or _open.setdefault(identity, Postgres(url, settings, dumps))
