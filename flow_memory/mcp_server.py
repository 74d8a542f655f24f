"""An agent's tools as an MCP server. Needs the extra `mcp`."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import anyio.to_thread
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool, ToolAnnotations

from flow_memory.errors import FlowMemoryError
from flow_memory.facts.facts import Facts
from flow_memory.facts.tools import bound_tool, describe, offered_tools

_INSTRUCTIONS = "Long-term memory. Read it before you answer, and save what will matter later, one short fact a call."


class FactsServer(MCPServer):
    """The user's choice can change while it runs, so it is read for each listing and each call."""

    def __init__(self, facts: Facts, allow: Iterable[str] | None = None) -> None:
        super().__init__("flow-memory", instructions=_INSTRUCTIONS, log_level="WARNING")
        self._facts = facts
        for name in offered_tools(facts, allow):
            hints = ToolAnnotations(
                read_only_hint=name == "get_memory", destructive_hint=name == "delete_memory", open_world_hint=False
            )
            self.add_tool(_with_reasons(bound_tool(facts, name, raises=True)), annotations=hints)

    async def list_tools(self) -> list[Tool]:
        chosen = await anyio.to_thread.run_sync(self._facts.authorized)
        return [tool for tool in await super().list_tools() if chosen is None or tool.name in chosen]


def _with_reasons(tool: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK tells the client the text of no error but its own."""

    @wraps(tool)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return tool(*args, **kwargs)
        except FlowMemoryError as error:
            raise ToolError(describe(error)) from None

    return call
