"""The Agent Memory node."""

from collections.abc import Mapping, Sequence
from typing import Any, cast
from uuid import uuid4, uuid5

from prefect.context import FlowRunContext, TaskRunContext
from prefect.events import emit_event
from prefect.logging import get_logger, get_run_logger

from flow_memory.aliases import Duration, Name
from flow_memory.codec import arguments
from flow_memory.codec.times import Moment
from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.threads.keys import DEFAULT_STORAGE_KEY, thread_path
from flow_memory.threads.thread import ThreadState
from flow_memory.threads.window import TokenCounter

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
    user_id: Name | None = None,
    with_messages: bool = True,
    summarizer: Any = None,
    keep_last: int = 10,
    at: Moment | Sequence[Moment | None] | None = None,
) -> ThreadState:
    """Add to, retrieve, summarise or clear a thread, and return its state, which has the context window.

    `signal` is `"add"`, `"retrieve"`, `"summarize"` or `"clear"`. The other arguments are those of `Memory.thread`, and
    of the thread's method of that name. Without a `thread_id`, a unique one is made. With `on_error="output"`, a
    failure comes back in the state's `error` instead of failing the task.
    """
    raises = arguments.choice(on_error, "on_error", ("raise", "output")) == "raise"
    idempotency_key = across_retries(idempotency_key)
    if thread_id is None or thread_id == "":
        thread_id = _new_thread_id(idempotency_key)
    logger = get_run_logger() if TaskRunContext.get() else get_logger("flow_memory")
    try:
        signal = arguments.choice(signal, "signal", ("add", "retrieve", "summarize", "clear"))
        opened = memory()
        thread = opened.thread(
            thread_id,
            max_messages=max_messages,
            max_token_estimate=max_token_estimate,
            storage_key=storage_key,
            start_on=start_on,
            count_tokens=count_tokens,
            ttl=ttl,
            user_id=user_id,
        )
        _check_inputs(signal, message, summarizer)
        if signal == "add":
            state = thread.add(cast(Any, message), at=at, idempotency_key=idempotency_key, with_messages=with_messages)
        elif signal == "summarize":
            state = thread.summarize(summarizer, keep_last, with_messages=with_messages)
        elif signal == "retrieve":
            state = thread.retrieve(with_messages=with_messages)
        else:
            state = thread.clear(idempotency_key=idempotency_key)
    except Exception as error:
        if raises:
            raise
        # Another library's error text could quote the conversation, so only its type is reported.
        failure = f"{type(error).__name__}: {error}" if isinstance(error, FlowMemoryError) else type(error).__name__
        logger.warning("Thread %r: %s", str(thread_id), failure)
        return ThreadState(str(thread_id), [], 0, [], error=failure)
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
    """Make an id that is the same for one idempotency key within one flow run, so that a retry finds its thread.

    It differs between runs, since two users' runs could use the same key.
    """
    context = FlowRunContext.get()
    if idempotency_key is None or not context or not context.flow_run:
        return str(uuid4())
    return str(uuid5(context.flow_run.id, ascii(str(idempotency_key))))


def _check_inputs(signal: str, message: Any, summarizer: Any) -> None:
    if signal == "add" and message is None:
        raise InvalidInput("The signal 'add' needs a message. Pass message={'role': 'user', 'content': ...}.")
    if signal != "add" and message is not None:
        raise InvalidInput(f"The signal {signal!r} would not store the message. Send 'add', or leave it out.")
    if signal != "summarize" and summarizer is not None:
        raise InvalidInput(f"The signal {signal!r} would not use the summarizer. Send 'summarize', or leave it out.")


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
