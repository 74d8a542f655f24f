"""Tools and instructions for a pydantic-ai agent that serves many users."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext, Tool, ToolDefinition

from flow_memory.adapters.runs import RunMemory, UserOf, Writable
from flow_memory.aliases import Name
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.threads.tools import Conversations


def memory_tools(
    memory: Memory | AsyncMemory | None = None,
    *,
    agent_id: Name | None = None,
    user_id: UserOf | None = None,
    collections: Writable | None = None,
    conversations: Conversations = False,
) -> list[Tool[Any]]:
    """Return a list for `Agent(tools=)`, with tools that act on the memory of each run's user.

    The user is the `user_id` of the run or of its `deps`, or what the function `user_id` finds in the `RunContext`. A
    run with no user raises `NotAllowed`.

    `agent_id` is the name under which users see and restrict the agent. `collections` maps each collection's name to
    the fields that the model may change: `[]` for none, or `"all"` to add and remove records too. `conversations` adds
    a search of the user's threads: True for all, or a list of storage keys.
    """
    runs = RunMemory(memory, agent_id, user_id, _sources)

    async def name_user(context: RunContext[Any], definition: ToolDefinition) -> ToolDefinition:
        # PrefectDurability's cache key has the definition, but leaves out any deps that it cannot hash.
        return replace(definition, metadata={**(definition.metadata or {}), "user_id": runs.facts(context).user_id})

    return [
        Tool(tool, takes_ctx=True, prepare=name_user) for tool in runs.tools(collections, conversations, RunContext)
    ]


def memory_prompt(
    memory: Memory | AsyncMemory | None = None,
    *,
    agent_id: Name | None = None,
    user_id: UserOf | None = None,
    max_tokens: int = 1000,
) -> Callable[[RunContext[Any]], str]:
    """Return a function for `Agent(instructions=)` that gives the facts of each run's user.

    The facts that best match the user's message come first, up to `max_tokens`. They are read for each request, and are
    not stored in the thread. The other arguments are as in `memory_tools`.
    """
    runs = RunMemory(memory, agent_id, user_id, _sources)

    def facts(context: RunContext[Any]) -> str:
        return runs.prompt(context, context.prompt, max_tokens)

    return facts


def _sources(context: RunContext[Any]) -> dict[str, object]:
    return {"the call of run()": context, "deps=": context.deps}
