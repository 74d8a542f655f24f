"""The names of a thread's keys, which docs/reference/stored-format.md describes, and the check of its owner."""

import os
from collections.abc import Mapping
from random import Random
from typing import Any

from flow_memory.aliases import Name
from flow_memory.backends.interface import DEADLINES, OWNED_KIND, OWNER_ENTRY, Namespace, path_of
from flow_memory.codec import arguments
from flow_memory.errors import NotAllowed
from flow_memory.settings import Settings

KIND = OWNED_KIND
DEFAULT_STORAGE_KEY = "agent-memory"

MESSAGES, OPTIONS, IDS = "messages", OWNER_ENTRY, "ids"
CHECKPOINT_KEYS = LATEST, CHECKPOINTS, CHANNELS, WRITES = "latest", "checkpoints", "channels", "writes"
# Named as a companion that release 0.2 knows, so that it expires and is deleted with the thread whoever writes that.
VECTORS = DEADLINES + OPTIONS
ALL_KEYS = (OPTIONS, MESSAGES, IDS, *CHECKPOINT_KEYS)

_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def random_hex(size: int) -> str:
    """Make a name that is unique, though not secret. Unlike `secrets`, this does not give up the interpreter's lock."""
    return _random.randbytes(size).hex()


def thread_namespace(settings: Settings, storage_key: Name, thread_id: Name) -> Namespace:
    names = arguments.name(settings, storage_key, "storage_key"), arguments.name(settings, thread_id, "thread_id")
    return Namespace(settings.project, KIND, names)


def thread_path(project: str, storage_key: str, thread_id: str) -> str:
    """Join the three names into text that identifies the thread, for the resource id of its events."""
    return path_of(project, storage_key, thread_id)


def checked_user(settings: Settings, user_id: Name | None) -> str | None:
    return None if user_id is None else arguments.name(settings, user_id, "user_id")


def require_user(settings: Settings, user_id: str | None) -> None:
    if settings.require_owner and user_id is None:
        raise NotAllowed(
            "FLOW_MEMORY_REQUIRE_OWNER is set, and this use of a thread names no user. "
            "Pass user_id=, or for LangGraph put user_id in the config's `configurable`."
        )


def require_owner(settings: Settings, options: Mapping[str, Any], has_messages: bool, thread_id: str) -> None:
    """Where owners are required, keep a user from reading a conversation that has none, or becoming its owner."""
    has_contents = has_messages or options.get("summary") or options.get("has_checkpoints")
    if settings.require_owner and has_contents and not options.get("owner"):
        raise NotAllowed(
            f"Thread {thread_id!r} has messages and no owner, and FLOW_MEMORY_REQUIRE_OWNER is set. "
            "Start a new thread, or write to this one as its user from a process without that setting."
        )


def check_owner(options: Mapping[str, Any], user_id: str | None, thread_id: str) -> None:
    """Raise `NotAllowed` if the thread is another user's. A caller who names no user is trusted application code."""
    if user_id is not None and options.get("owner", user_id) != user_id:
        raise NotAllowed(f"Thread {thread_id!r} belongs to another user. Check the thread's id, or start a new one.")
