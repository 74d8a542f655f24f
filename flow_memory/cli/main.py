"""The command's entry point."""

import sys

from cyclopts import App

from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.memory import Memory

app = App(name="flow-memory", help="Memory for Prefect flows and the AI agents inside them.")


@app.command
def mcp(*, user: str | None = None, agent: str, allow: list[str] | None = None) -> None:
    """Serve an agent's memory tools over MCP, on standard input and output.

    Args:
        user: The user whom the agent works for.
        agent: The agent.
        allow: A tool to offer; repeat it for several. By default, all that the user has authorised.
    """
    try:
        from flow_memory.mcp_server import FactsServer
    except ImportError:
        raise InvalidInput("The MCP server needs the extra mcp. Install prefect-flow-memory[mcp].") from None
    FactsServer(Memory().facts(user, agent), allow).run()


def main() -> None:
    try:
        app()
    except FlowMemoryError as error:
        sys.exit(f"flow-memory: {error}")
