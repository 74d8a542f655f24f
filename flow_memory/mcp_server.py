"""An agent's tools as an MCP server. Needs the extra `mcp`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, Literal

import anyio.to_thread
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.subscriptions import InMemorySubscriptionBus, ToolsListChanged
from mcp.types import Tool, ToolAnnotations

from flow_memory import __version__
from flow_memory.errors import FlowMemoryError, StoreUnavailable, describe
from flow_memory.facts.facts import Facts
from flow_memory.facts.tools import bound_tool, offered_tools, permission_check
from flow_memory.threads.tools import Conversations, conversation_tools

_OF_FACTS = "Long-term memory. Read it before you answer, and save what will matter later, one short fact a call."
_OF_COLLECTIONS = "Collections of records. Call describe_collections first, and then open_search."
_READING = {"get_memory", "open_search", "describe_collections", "search_conversations"}
_POLL_SECONDS = 2


class ToolServer(MCPServer):
    """Serves the tools. The user can change an agent's permissions at any time, so each listing and call reads them."""

    def __init__(
        self,
        facts: Facts | None,
        allow: Iterable[str] | None = None,
        of_collections: Sequence[Callable[..., Any]] = (),
        conversations: Conversations = False,
    ) -> None:
        instructions = " ".join([_OF_FACTS] * bool(facts) + [_OF_COLLECTIONS] * bool(of_collections))
        self._bus = InMemorySubscriptionBus()
        bus: InMemorySubscriptionBus | Literal[False] = self._bus if facts else False
        super().__init__(
            "flow-memory", instructions=instructions, version=__version__, log_level="WARNING", subscriptions=bus
        )
        self._facts = facts
        of_facts = [bound_tool(facts, name, raises=True) for name in offered_tools(facts, allow)] if facts else []
        of_threads = conversation_tools(facts, facts.user_id, conversations, permission_check(facts)) if facts else []
        self._with_switch = {tool.__name__ for tool in (*of_facts, *of_threads)}
        for tool in (*of_facts, *of_threads, *of_collections):
            name = tool.__name__
            # Even adding a fact can change one that is stored, by giving it an expiry.
            hints = ToolAnnotations(
                read_only_hint=name in _READING, destructive_hint=name not in _READING, open_world_hint=False
            )
            self.add_tool(_with_tool_errors(tool), annotations=hints)

    async def run_stdio_async(self) -> None:
        async with anyio.create_task_group() as group:
            if self._facts:
                group.start_soon(self._announce_changes)
            await super().run_stdio_async()
            group.cancel_scope.cancel()

    async def _announce_changes(self) -> None:
        last = None
        while True:
            with suppress(StoreUnavailable):
                last, before = await self.list_tools(), last
                if before not in (None, last):
                    await self._bus.publish(ToolsListChanged())
            await anyio.sleep(_POLL_SECONDS)

    async def list_tools(self) -> list[Tool]:
        chosen = await anyio.to_thread.run_sync(self._facts.authorized) if self._facts else None
        hidden = set() if chosen is None else self._with_switch - set(chosen)
        return [tool for tool in await super().list_tools() if tool.name not in hidden]


def _with_tool_errors(tool: Callable[..., Any]) -> Callable[..., Any]:
    """Raise our errors as `ToolError`, since the SDK hides any other error's message from the client."""

    @wraps(tool)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return tool(*args, **kwargs)
        except FlowMemoryError as error:
            raise ToolError(describe(error)) from None

    return call
