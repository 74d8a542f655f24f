"""The command for threads."""

from datetime import datetime
from typing import Any

import orjson

from flow_memory.cli import output
from flow_memory.cli.options import HERE, AsJson, Where
from flow_memory.errors import InvalidInput, NotFound
from flow_memory.memory import Memory
from flow_memory.threads.browser import ThreadBrowser, list_threads
from flow_memory.threads.keys import DEFAULT_STORAGE_KEY
from flow_memory.threads.listing import matching_part
from flow_memory.threads.search import ThreadHit, excerpts

_MATCH_CHARACTERS = 200


def threads(
    thread_id: str | None = None,
    /,
    *,
    storage_key: str | None = None,
    user: str | None = None,
    search: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int = 20,
    where: Where = HERE,
    as_json: AsJson = False,
) -> None:
    """List the conversation threads, search their messages, or print one.

    Args:
        thread_id: The thread to print.
        storage_key: The set of threads. By default all in the list, and agent-memory for one thread.
        user: List or search only the threads that this user owns.
        search: Find the messages that have these words, best first. With --user, also by meaning.
        since: Find the messages from this ISO 8601 date or time on. Without --search, the newest come first.
        until: Find the messages up to and including this date or time.
        limit: The most messages to find.
    """
    memory = where.memory()
    if (search, since, until) != (None, None, None):
        if thread_id is not None:
            raise InvalidInput(
                f"A search is of all threads. Leave out {thread_id!r}, or quote it with the other words."
            )
        storage_keys = None if storage_key is None else [storage_key]
        found = excerpts(memory, search, user, since=since, until=until, storage_keys=storage_keys, limit=limit)
        return _show_hits([each.hit for each in found], search, as_json)
    if thread_id is None:
        return _show_list(memory, storage_key, user, as_json)
    storage_key = storage_key or DEFAULT_STORAGE_KEY
    thread = ThreadBrowser(memory, storage_key, thread_id)
    extent, messages = thread.extent(), thread.items()
    if extent and extent.summary:
        messages.insert(0, {"role": "summary", "content": extent.summary})
    if not messages:
        raise NotFound(f"There is no thread {thread_id!r} under {storage_key!r}. `flow-memory threads` lists them.")
    return output.report_rows(as_json, messages, ("Role", "Message"), map(_row, messages), "")


def _show_list(memory: Memory, storage_key: str | None, user: str | None, as_json: bool) -> None:
    found = (ThreadBrowser(memory, *names, user) for names in list_threads(memory, storage_key, user))
    rows = [(*each.names, each.last_time(), each.first_line()) for each in found]
    data = [dict(zip(("storage_key", "thread_id", "last_at", "first_line"), row, strict=True)) for row in rows]
    cells = ((key, name, _time(at), line) for key, name, at, line in rows)
    output.report_rows(as_json, data, ("Storage key", "Thread", "Last message", "First line"), cells, "No threads yet.")


def _show_hits(hits: list[ThreadHit], query: str | None, as_json: bool) -> None:
    cells = (
        (hit.storage_key, hit.thread_id, _time(hit.at), hit.role, matching_part(hit.text, query, _MATCH_CHARACTERS))
        for hit in hits
    )
    output.report_rows(
        as_json, hits, ("Storage key", "Thread", "Time", "Role", "Message"), cells, "No message matches."
    )


def _time(at: datetime | None) -> str:
    return output.moment(at) if at else ""


def _row(message: Any) -> tuple[object, str]:
    """A message's role and text. Anything but a plain text message is shown as JSON."""
    fields = message if isinstance(message, dict) else {}
    is_plain = isinstance(fields.get("content"), str) and not fields.get("tool_calls")
    role = fields.get("role") or fields.get("type") or fields.get("kind") or ""
    return role, fields["content"] if is_plain else orjson.dumps(message).decode()
