"""The Agent Memory node."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4, uuid5

from prefect.context import FlowRunContext, TaskRunContext
from prefect.events import emit_event
from prefect.logging import get_logger, get_run_logger

from flow_memory.aliases import Duration, Name
from flow_memory.codec import arguments
from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.threads.log import DEFAULT_STORAGE_KEY, thread_path
from flow_memory.threads.messages import TokenCounter
from flow_memory.threads.thread import Thread, ThreadState

from .context import memory
from .node import across_retries, node


@node
def agent_memory(
    signal: str,
    thread_id: Name | None = None,
    message: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    *,
    max_messages: int | None = None,
    max_token_estimate: int = 0,
    storage_key: Name = DEFAULT_STORAGE_KEY,
    start_on: str | None = None,
    count_tokens: TokenCounter | None = None,
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
    on_error: str = "raise",
) -> ThreadState:
    """`"add"` to, `"retrieve"` or `"clear"` a conversation thread, and give its state and context window.

    Without a `thread_id`, a unique one is made. With `on_error="output"`, a failure comes back in
    `error` instead of failing the task.
    """
    raises = arguments.choice(on_error, "on_error", ("raise", "output")) == "raise"
    idempotency_key = across_retries(idempotency_key)
    if thread_id is None or thread_id == "":
        thread_id = _new_thread_id(idempotency_key)
    logger = get_run_logger() if TaskRunContext.get() else get_logger("flow_memory")
    try:
        signal = arguments.choice(signal, "signal", ("add", "retrieve", "clear"))
        opened = memory()
        thread = opened.thread(
            thread_id,
            max_messages=max_messages,
            max_token_estimate=max_token_estimate,
            storage_key=storage_key,
            start_on=start_on,
            count_tokens=count_tokens,
            ttl=ttl,
        )
        state = _send(thread, signal, message, idempotency_key)
    except Exception as error:
        if raises:
            raise
        # Only our own messages are known to hold no message's content.
        said = f"{type(error).__name__}: {error}" if isinstance(error, FlowMemoryError) else type(error).__name__
        logger.warning("Thread %r: %s", str(thread_id), said)
        return ThreadState(str(thread_id), [], 0, [], error=said)
    if state.over_budget:
        logger.warning(
            "Thread %r: the newest message does not fit max_token_estimate=%d, and is left out of the window.",
            state.thread_id,
            max_token_estimate,
        )
    if state.updated:
        _announce(opened.project, str(storage_key), signal, state)
    return state


def _new_thread_id(idempotency_key: Name | None) -> str:
    """A repeat within one run reaches the same thread. Across runs, equal keys could be two users'."""
    context = FlowRunContext.get()
    if idempotency_key is None or not context or not context.flow_run:
        return str(uuid4())
    return str(uuid5(context.flow_run.id, ascii(str(idempotency_key))))


def _send(thread: Thread, signal: str, message: Any, idempotency_key: Name | None) -> ThreadState:
    if signal == "add":
        if message is None:
            raise InvalidInput("The signal 'add' needs a message. Pass message={'role': 'user', 'content': ...}.")
        return thread.add(message, idempotency_key=idempotency_key)
    if message is not None:
        raise InvalidInput(f"The signal {signal!r} would not store the message. Send 'add', or leave it out.")
    return thread.retrieve() if signal == "retrieve" else thread.clear(idempotency_key=idempotency_key)


def _announce(project: str, storage_key: str, signal: str, state: ThreadState) -> None:
    ids = {"project": project, "storage_key": storage_key, "thread_id": state.thread_id}
    emit_event(
        "flow-memory.thread.updated",
        resource={
            "prefect.resource.id": f"flow-memory.thread.{thread_path(**ids)}",
            **{f"flow-memory.{name.replace('_', '-')}": value for name, value in ids.items()},
        },
        payload={**ids, "signal": signal, "message_count": state.message_count},
    )
