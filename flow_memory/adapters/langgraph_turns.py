"""Chooses a graph's input for a user's message, so that a retry neither repeats nor drops it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages

from flow_memory.aliases import Name
from flow_memory.errors import InvalidInput
from flow_memory.threads.turns import warn_of_unsent

if TYPE_CHECKING:
    from langgraph.types import StateSnapshot

_NO_RESULT = "This call has no result: the user wrote again before it was approved or had finished."


def turn_input(state: "StateSnapshot", content: str | list[Any], message_id: Name) -> dict[str, Any] | None:
    """Return the input for a graph's `invoke`, such that a retry neither repeats nor drops the user's message.

    `state` is the graph's `get_state`, which has the conversation in `messages`. `message_id` is the same in each
    attempt. For a message that the graph has had, the input is None: the graph goes on where it failed, or gives its
    result again.
    """
    if message_id is None or not (name := str(message_id)):
        raise InvalidInput("message_id must name the user's message, and be the same in each attempt.")
    messages = convert_to_messages(state.values.get("messages", []))
    if any(message.id == name for message in messages):
        return None
    if _was_removed(name, state, messages):
        warn_of_unsent(name)
        return None
    # `get_state` shows the results of an unfinished step, but new input discards them, so they are given again.
    has_unfinished = any(isinstance(task.result, dict) and "messages" in task.result for task in state.tasks)
    return {"messages": [*_last_results(messages, has_unfinished), HumanMessage(content, id=name)]}


def _was_removed(name: str, state: "StateSnapshot", messages: Sequence[BaseMessage]) -> bool:
    """Tell whether the graph had the message, and then summarised or trimmed it with all that came before it.

    LangGraph copies the config's `message_id` to each checkpoint, but also in a call that does not bring the message.
    """
    metadata = state.metadata or {}
    has_earlier = any(each.type == "human" and "lc_source" not in each.additional_kwargs for each in messages)
    return name == str(metadata.get("message_id")) and metadata.get("source") != "update" and not has_earlier


def _last_results(messages: Sequence[BaseMessage], with_existing: bool) -> list[ToolMessage]:
    """Return a result for each call that an unfinished run ended on, since chat APIs refuse a call without one."""
    results: dict[str | None, ToolMessage] = {}
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            return [
                results.get(call["id"]) or ToolMessage(_NO_RESULT, tool_call_id=call["id"], status="error")
                for call in calls
                if with_existing or call["id"] not in results
            ]
        results[message.tool_call_id] = message
    return []
