"""Tells a PostgreSQL URL from others, without loading its driver."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from flow_memory.errors import InvalidInput

# Prefect's own setting names a driver, as in postgresql+asyncpg://.
SCHEME = re.compile(r"(?i)postgres(?:ql)?(?P<driver>\+\w+)?://")


@contextmanager
def importing_driver() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InvalidInput("PostgreSQL needs the extra `postgres`. Install prefect-flow-memory[postgres].") from error
