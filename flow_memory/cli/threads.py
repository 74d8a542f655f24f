"""The command for threads."""

from typing import Any

import orjson

from flow_memory.cli import output
from flow_memory.cli.options import HERE, AsJson, Where
from flow_memory.errors import NotFound
from flow_memory.threads.browser import ThreadBrowser, list_threads
from flow_memory.threads.keys import DEFAULT_STORAGE_KEY


def threads(
    thread_id: str | None = None,
    /,
    *,
    storage_key: str | None = None,
    user: str | None = None,
    where: Where = HERE,
    as_json: AsJson = False,
) -> None:
    """List the conversation threads, or print one.

    Args:
        thread_id: The thread to print.
        storage_key: The set of threads. By default all in the list, and agent-memory for one thread.
        user: List only the threads that this user owns.
    """
    memory = where.memory()
    if thread_id is None:
        found = list_threads(memory, storage_key, user)
        data = [{"storage_key": key, "thread_id": name} for key, name in found]
        return output.report_rows(as_json, data, ("Storage key", "Thread"), found, "No threads yet.")
    storage_key = storage_key or DEFAULT_STORAGE_KEY
    thread = ThreadBrowser(memory, storage_key, thread_id)
    extent, messages = thread.extent(), thread.items()
    if extent and extent.summary:
        messages.insert(0, {"role": "summary", "content": extent.summary})
    if not messages:
        raise NotFound(f"There is no thread {thread_id!r} under {storage_key!r}. `flow-memory threads` lists them.")
    return output.report_rows(as_json, messages, ("Role", "Message"), map(_row, messages), "")


def _row(message: Any) -> tuple[object, str]:
    """A message's role and text. Anything but a plain text message is shown as JSON."""
    fields = message if isinstance(message, dict) else {}
    is_plain = isinstance(fields.get("content"), str) and not fields.get("tool_calls")
    role = fields.get("role") or fields.get("type") or fields.get("kind") or ""
    return role, fields["content"] if is_plain else orjson.dumps(message).decode()
