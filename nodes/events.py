"""Sends the store's events to Prefect."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.events.worker import EventsWorker
from prefect.settings import get_current_settings

from flow_memory.engine.runtime import Commit, runtime

_POLL_SECONDS = 0.1


def send_event(event: str, labels: dict[str, str], payload: dict[str, Any], commit: Commit | None) -> None:
    """Hand the event to Prefect, which sends it in the background, and at the latest when the process exits."""
    # Outside a flow, Prefect would start a temporary server, which is gone before an automation can act.
    if not (FlowRunContext.get() or get_current_settings().api.url):
        _warn_of_no_server()
        return
    resource = {
        "prefect.resource.id": "flow-memory.key." + "/".join(quote(each, safe="") for each in labels.values()),
        "prefect.resource.name": labels["key"],
        **{f"flow-memory.{name}": value for name, value in labels.items()},
    }
    send = partial(emit_event, event, resource, payload=payload)
    try:
        if commit:
            _outbox(os.getpid()).waiting.append((commit, send, copy_context()))
        else:
            send()
    except Exception as error:  # the write is stored, and the caller must not take it for refused
        runtime().warn(f"Key {labels['key']!r} was written, but {event} was not sent: {type(error).__name__}.")


class _Outbox:
    """Keeps the events of writes in a caller's transaction until that has ended. No driver tells when, so it polls."""

    def __init__(self, process: int) -> None:
        self.waiting: deque[tuple[Commit, Callable[[], object], Context]] = deque()
        self._process, self._lock = process, threading.Lock()
        threading.Thread(target=self._poll, name="flow-memory-events", daemon=True).start()
        # A script may exit right after its commit. Prefect stops sending before `atexit` runs, in a hook of this kind.
        # The last hook to be added runs first, so Prefect's sender is started before ours is added.
        EventsWorker.instance()
        threading._register_atexit(self._send_committed)  # type: ignore[attr-defined]  # noqa: SLF001

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self._send_committed()

    def _send_committed(self) -> None:
        if os.getpid() != self._process:  # a forked child inherits the hook
            return
        with self._lock:
            outcomes: dict[Commit, bool | None] = {}
            for _ in range(len(self.waiting)):
                commit, send, context = entry = self.waiting.popleft()
                try:
                    if commit not in outcomes:
                        outcomes[commit] = False  # if asking fails, the transaction's other events do not ask again
                        outcomes[commit] = commit()
                    if outcomes[commit]:
                        context.run(send)
                    elif outcomes[commit] is None:
                        self.waiting.append(entry)
                except Exception as error:  # nothing may end the thread
                    cause = type(error).__name__
                    context.run(runtime().warn, f"The events of a write with connection= were not sent: {cause}.")


_outbox = cache(_Outbox)


@cache
def _warn_of_no_server() -> None:
    runtime().warn(
        "This store was opened with notify=True, but there is no Prefect server to send its events to. "
        "Its writes are stored. Set PREFECT_API_URL."
    )
