"""The errors that a database's own are turned into."""

from flow_memory.errors import StoreUnavailable


class DatabaseFailure(Exception):
    """Its text gives the cause and the remedy. The caller raises `StoreUnavailable`, and adds what it was using."""


def newer_format(location: str, found: object, supported: int) -> StoreUnavailable:
    return StoreUnavailable(
        f"The data in {location} has format version {found}, and this release of Flow Memory reads "
        f"up to version {supported}. Upgrade prefect-flow-memory."
    )
