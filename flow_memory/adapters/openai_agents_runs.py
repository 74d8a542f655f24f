"""Tools and instructions for an agent of the OpenAI Agents SDK that serves many users."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from agents import RunContextWrapper, Tool, default_tool_error_function, function_tool

from flow_memory.adapters.runs import RunMemory, UserOf, Writable
from flow_memory.aliases import Name
from flow_memory.errors import FlowMemoryError
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.threads.tools import Conversations


def memory_tools(
    memory: Memory | AsyncMemory | None = None,
    *,
    agent_id: Name | None = None,
    user_id: UserOf | None = None,
    collections: Writable | None = None,
    conversations: Conversations = False,
) -> list[Tool]:
    """Return a list for `Agent(tools=)`, with tools that act on the memory of each run's user.

    The user is the `user_id` of the run's `context`, or what the function `user_id` finds in the `RunContextWrapper`. A
    run with no user raises `NotAllowed`.

    `agent_id` is the name under which users see and restrict the agent. `collections` maps each collection's name to
    the fields that the model may change: `[]` for none, or `"all"` to add and remove records too. `conversations` adds
    a search of the user's threads: True for all, or a list of storage keys.
    """
    runs = RunMemory(memory, agent_id, user_id, _sources)

    def require_user(context: RunContextWrapper[Any], _agent: object) -> bool:
        runs.facts(context)  # raised from a tool, NotAllowed would reach the caller as the SDK's UserError
        return True

    return [
        function_tool(tool, is_enabled=require_user, failure_error_function=_raise_ours)
        for tool in runs.tools(collections, conversations, RunContextWrapper)
    ]


def memory_prompt(
    memory: Memory | AsyncMemory | None = None,
    *,
    agent_id: Name | None = None,
    user_id: UserOf | None = None,
    max_tokens: int = 1000,
    instructions: str = "",
) -> Callable[[RunContextWrapper[Any], Any], Awaitable[str]]:
    """Return a function for `Agent(instructions=)` that gives `instructions`, then the facts of each run's user.

    The facts that best match the user's message come first, up to `max_tokens`. They are read for each request, and are
    not stored in the thread. The other arguments are as in `memory_tools`.
    """
    runs = RunMemory(memory, agent_id, user_id, _sources)

    async def with_facts(context: RunContextWrapper[Any], _agent: object) -> str:
        questions = [item.get("content") for item in context.turn_input if item.get("role") == "user"]
        facts = await asyncio.to_thread(runs.prompt, context, questions[-1:], max_tokens)
        return "\n\n".join(filter(None, [instructions, facts]))

    return with_facts


def _sources(context: RunContextWrapper[Any]) -> dict[str, object]:
    return {"context=": context.context}


def _raise_ours(context: RunContextWrapper[Any], error: Exception) -> str:
    """The tools return what the model can mend. What they raise is for the program, and must end the run."""
    if isinstance(error, FlowMemoryError):
        raise error
    return default_tool_error_function(context, error)
