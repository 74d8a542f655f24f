"""Chooses the URL of the collections' database. It is a separate module because SQLAlchemy is slow to import."""

from pathlib import PurePath

from flow_memory.settings import Settings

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
