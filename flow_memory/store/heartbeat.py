"""Keeps a lease alive."""

import logging
import threading
from collections.abc import Callable

from flow_memory.errors import StoreUnavailable

logger = logging.getLogger("flow_memory")


class Heartbeat:
    """Calls `renew` three times a lease, until stopped or until it returns false.

    It has a thread of its own, so that work which blocks an event loop does not lose its lease.
    """

    def __init__(self, lease_ms: int, renew: Callable[[], object]) -> None:
        self._interval = min(lease_ms / 3000, 3600)
        self._renew = renew
        self._stopped = threading.Event()
        threading.Thread(target=self._beat, name="flow-memory-lease", daemon=True).start()

    def _beat(self) -> None:
        pause = self._interval
        while not self._stopped.wait(pause):
            try:
                if not self._renew():
                    return
                pause = self._interval
            except StoreUnavailable as error:
                logger.warning("A lease was not renewed, and will be tried again. %s", error)
                pause = min(self._interval, 5)

    def stop(self) -> None:
        self._stopped.set()
