"""Chooses a graph's input for a user's message, so that a retry neither repeats nor drops it."""

from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from flow_memory.aliases import Name
from flow_memory.errors import InvalidInput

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
    messages = state.values.get("messages", [])
    # A summary may have replaced the message, but LangGraph copies the config's message_id to each checkpoint.
    if name == str((state.metadata or {}).get("message_id")) or any(message.id == name for message in messages):
        return None
    return {"messages": [*_last_results(messages), HumanMessage(content, id=name)]}


def _last_results(messages: list[Any]) -> list[ToolMessage]:
    """Return a result for each call that an unfinished run ended on, since chat APIs refuse a call without one.

    The results that exist are given again: `get_state` shows those of an unfinished step, but new input discards them.
    """
    results: dict[str | None, ToolMessage] = {}
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            return [
                results.get(call["id"]) or ToolMessage(_NO_RESULT, tool_call_id=call["id"], status="error")
                for call in calls
            ]
        results[message.tool_call_id] = message
    return []
