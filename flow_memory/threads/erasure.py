"""Marks a thread as erased, so that a graph's run which has read it does not store it again.

The mark is a receipt that is named for the thread's random `life`. So it says nothing of the user, and lasts a day.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from flow_memory.backends.interface import Namespace
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute
from flow_memory.errors import Conflict

_KIND = "erased"


def mark_erased(thread: Namespace, options: Mapping[str, Any]) -> Plan[None]:
    """Call it before the thread is deleted, so that a run which finds the thread gone also finds the mark."""
    if options.get("has_checkpoints"):
        with suppress(Conflict):  # it is marked already
            yield from execute(Namespace(thread.project, _KIND), commands.write_receipt(options["life"], b"1"))


def was_erased(thread: Namespace, life: str) -> Plan[bool]:
    return bool((yield from execute(Namespace(thread.project, _KIND), commands.read_receipt(life)))[0])
