"""Tools and middleware for a LangChain agent or a LangGraph graph that serves many users."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool

from flow_memory.adapters.runs import RunMemory, Tool, UserOf, Writable
from flow_memory.aliases import Name
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.threads.tools import Conversations

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware


@dataclass(frozen=True)
class Run:
    """What a `user_id=` function is given: the `config` and the `context` that the graph was invoked with."""

    config: RunnableConfig
    context: Any


def memory_tools(
    memory: Memory | AsyncMemory | None = None,
    *,
    agent_id: Name | None = None,
    user_id: UserOf | None = None,
    collections: Writable | None = None,
    conversations: Conversations = False,
) -> list[BaseTool]:
    """Return a list for `create_agent` or a `ToolNode`, with tools that act on the memory of each run's user.

    The user is the `user_id` of the config's `configurable` or of the `context`, or what the function `user_id` finds
    in an object that has `.config` and `.context`. In a run with no user, a tool raises `NotAllowed`.

    `agent_id` is the name under which users see and restrict the agent. `collections` maps each collection's name to
    the fields that the model may change: `[]` for none, or `"all"` to add and remove records too. `conversations` adds
    a search of the user's threads: True for all, or a list of storage keys.
    """
    runs = RunMemory(memory, agent_id, user_id, _sources)
    return [_structured(tool) for tool in runs.tools(collections, conversations, Run)]


def memory_prompt(
    memory: Memory | AsyncMemory | None = None,
    *,
    agent_id: Name | None = None,
    user_id: UserOf | None = None,
    max_tokens: int = 1000,
) -> "AgentMiddleware[Any, Any]":
    """Return middleware for `create_agent` that adds the facts of each run's user to the system prompt that is sent.

    The facts that best match the user's message come first, up to `max_tokens`. They are read for each request, and are
    not stored in the thread. The other arguments are as in `memory_tools`.
    """
    from langchain.agents.middleware import AgentMiddleware, ModelRequest  # the tools need only langchain-core

    runs = RunMemory(memory, agent_id, user_id, _sources)

    def with_facts(request: ModelRequest[Any]) -> ModelRequest[Any]:
        question = next((each.content for each in reversed(request.messages) if each.type == "human"), "")
        if not (facts := runs.prompt(_current_run(), question, max_tokens)):
            return request
        system = request.system_message or SystemMessage("")
        if isinstance(system.content, str):
            content: Any = "\n\n".join(filter(None, [system.content, facts]))
        else:
            content = [*system.content, {"type": "text", "text": facts}]
        return request.override(system_message=system.model_copy(update={"content": content}))

    class MemoryPrompt(AgentMiddleware[Any, Any]):
        def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
            return handler(with_facts(request))

        async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
            return await handler(await asyncio.to_thread(with_facts, request))

    return MemoryPrompt()


def _current_run() -> Run:
    context = None
    with suppress(ImportError, RuntimeError, KeyError):  # a tool can be invoked outside a graph, or without LangGraph
        from langgraph.runtime import get_runtime

        context = getattr(get_runtime(), "context", None)
    return Run(ensure_config(), context)


def _sources(run: Run) -> dict[str, object]:
    return {"config['configurable']": run.config.get("configurable"), "context=": run.context}


def _structured(tool: Tool) -> BaseTool:
    def call(**arguments: Any) -> Any:
        result = tool(_current_run(), **arguments)
        return "[]" if result == [] else result  # LangChain would send an empty list as a message with no content

    signature = inspect.signature(tool)
    vars(call)["__signature__"] = signature.replace(parameters=list(signature.parameters.values())[1:])
    call.__annotations__ = {name: kind for name, kind in tool.__annotations__.items() if name != "context"}
    call.__name__, call.__doc__ = tool.__name__, tool.__doc__
    return StructuredTool.from_function(call, parse_docstring=True)
