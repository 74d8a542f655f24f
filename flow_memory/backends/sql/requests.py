"""Answers a request inside a transaction that the backend has opened."""

from collections.abc import Callable
from functools import cache
from typing import Any

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Clear, Command, Execute, ReadEach
from flow_memory.backends.sql import reads, writes
from flow_memory.backends.sql.rows import Rows


def answer(rows: Rows, request: Execute | ReadEach | Clear) -> Any:
    if isinstance(request, Clear):
        return rows.clear(request.spared)
    return [_apply(rows, command) for command in request.commands]


def _apply(rows: Rows, command: Command) -> Any:
    if command.receipt and (first_reply := rows.receipt(command.receipt)) is not None:
        return first_reply
    reply = _function_for(command.op)(rows, command, *command.args)
    if command.receipt:
        rows.store_receipt(command.receipt, reply)
    return reply


@cache
def _function_for(op: str) -> Callable[..., Any]:
    functions = vars(writes if COMMANDS[op].effect else reads)
    function: Callable[..., Any] = functions.get(op) or functions[f"{op}_"]  # set_ and range_ avoid Python's names
    return function
