"""Sends the store's events to Prefect."""

from functools import cache
from typing import Any
from urllib.parse import quote

from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.settings import get_current_settings

from flow_memory.engine.runtime import runtime


def send_event(event: str, labels: dict[str, str], payload: dict[str, Any]) -> None:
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
    try:
        emit_event(event, resource, payload=payload)
    except Exception as error:  # the write is stored, and the caller must not take it for refused
        runtime().warn(f"Key {labels['key']!r} was written, but {event} was not sent: {type(error).__name__}.")


@cache
def _warn_of_no_server() -> None:
    runtime().warn(
        "This store was opened with notify=True, but there is no Prefect server to send its events to. "
        "Its writes are stored. Set PREFECT_API_URL."
    )
