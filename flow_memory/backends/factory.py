"""Chooses the store's backend from its URL."""

from weakref import WeakValueDictionary

from platformdirs import user_data_path

from flow_memory.backends.interface import Backend
from flow_memory.databases import postgres_url
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

# Every `Memory` with the same URL and connection settings shares one backend, and so its connections.
_open: WeakValueDictionary[tuple[object, ...], Backend] = WeakValueDictionary()


def store_url(settings: Settings) -> str:
    """Return the configured URL, or else that of the SQLite file in the user's data folder."""
    if settings.url is not None:
        return settings.url.strip()
    if settings.block:
        raise InvalidInput(
            f"FLOW_MEMORY_BLOCK names the Prefect block {settings.block!r}, which only the nodes can load. "
            "Use flow_memory.nodes.memory(), pass url=, or set FLOW_MEMORY_URL."
        )
    return f"sqlite:///{user_data_path('flow-memory', appauthor=False) / 'memory.db'}"


def open_backend(settings: Settings) -> Backend:
    """Return the backend for the settings' URL. It connects on first use."""
    url = store_url(settings)
    backend: Backend
    if url.lower().startswith("sqlite:"):
        from flow_memory.backends.sql.sqlite import SQLiteBackend

        backend = SQLiteBackend(url, settings)
    elif postgres_url.SCHEME.match(url):
        with postgres_url.importing_driver():
            from flow_memory.backends.sql.postgres import PostgresBackend

        backend = PostgresBackend(url, settings)
    else:
        from flow_memory.backends.redis.backend import RedisBackend

        backend = RedisBackend(url, settings)
    identity = (url, backend.location, settings.timeout, settings.max_connections, settings.wait_for_replicas)
    return _open.setdefault(identity, backend)


def joined_backend(backend: Backend, connection: object) -> Backend:
    """Return a backend for the same store that works inside the open transaction of the caller's connection."""
    if not backend.location.startswith("postgresql://"):
        raise InvalidInput(
            f"connection= needs a store in PostgreSQL, and this one is at {backend.location}. "
            "Set FLOW_MEMORY_URL to the connection's database, or leave connection= out."
        )
    from flow_memory.backends.sql.joined import JoinedBackend

    return JoinedBackend(backend, connection)  # type: ignore[arg-type]
