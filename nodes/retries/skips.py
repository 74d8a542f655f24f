"""Says in a run's log that it skipped items because other runs were at work on them."""

import threading
from collections import Counter, defaultdict
from functools import lru_cache

from prefect.context import FlowRunContext

from flow_memory.engine.runtime import runtime

_NAMED = 5


class HeldItems:
    """Counts the skips of one attempt, for one line at its end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: defaultdict[str, Counter[str]] | None = defaultdict(Counter)

    def add(self, key: str, holder: str) -> bool:
        """Count a skip. False if the line has been logged already."""
        with self._lock:
            if self._counts is not None:
                self._counts[key][holder] += 1
            return self._counts is not None

    def log(self) -> None:
        with self._lock:
            counts, self._counts = dict(self._counts or {}), None
        parts = [f"{n:,} of key {key!r}, held by {holder}" for key in counts for holder, n in counts[key].most_common()]
        if total := sum(each.total() for each in counts.values()):
            more = "; and more" if len(parts) > _NAMED else ""
            runtime().inform(
                f"Skipped {total:,} {'item' if total == 1 else 'items'} that others were at work on: "
                f"{'; '.join(parts[:_NAMED])}{more}."
            )


def log_first_skip(key: str, holder: str) -> None:
    """For a caller that cannot see its attempt's end: a plain flow, or a task in another process."""
    flow_run = context.flow_run if (context := FlowRunContext.get()) else None
    _log_once(flow_run and (flow_run.id, flow_run.run_count), key, holder)


@lru_cache(maxsize=1024)
def _log_once(attempt: object, key: str, holder: str) -> None:
    runtime().inform(f"Skipping the items of key {key!r} that are held by {holder}, which is at work on them.")
