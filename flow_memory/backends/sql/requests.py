"""Answers a request inside a transaction that the backend has opened."""

from collections.abc import Callable
from functools import cache
from typing import Any

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Clear, Command, Execute, ListNamespaces
from flow_memory.backends.sql import reads, writes
from flow_memory.backends.sql.rows import Connection, Rows


def answer(dialect: type[Rows], connection: Connection, request: Execute | Clear | ListNamespaces, sweep: bool) -> Any:
    """With `sweep`, some expired rows are deleted too, so the transaction must be one that may write."""
    if isinstance(request, Execute):
        rows = dialect(connection, request.namespace, request.stamp)
        replies = [_apply(rows, command) for command in request.commands]
        if sweep:
            rows.sweep(len(replies))
        return replies
    if isinstance(request, Clear):
        return dialect(connection, request.namespace).clear(request.spared)
    return dialect.namespaces(connection, request.start)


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
