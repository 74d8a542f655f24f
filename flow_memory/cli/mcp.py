"""The command that serves tools over MCP."""

from flow_memory.cli import output
from flow_memory.cli.collections import Filter, parsed_filter
from flow_memory.cli.options import HERE, Where
from flow_memory.errors import InvalidInput


def mcp(
    *,
    agent: str | None = None,
    user: str | None = None,
    allow: list[str] | None = None,
    collection: list[str] | None = None,
    matching: Filter = None,
    writes: bool = False,
    where: Where = HERE,
) -> None:
    """Serve an agent's tools for facts, for collections or for both over MCP, on standard input and output.

    Args:
        agent: The agent, for the tools for facts.
        user: The user whom the agent works for.
        allow: A tool for facts to offer; repeat it for several. By default, all that the user has authorised.
        collection: A collection to offer; repeat it for several. --where confines them.
        writes: Also offer the tools that put and remove records.
    """
    if agent is None and (user is not None or allow or not collection):
        raise InvalidInput("Pass --agent for the tools for facts, --collection for those for collections, or both.")
    if not collection and (matching is not None or writes):
        raise InvalidInput("--where and --writes are about collections. Pass --collection too.")
    try:
        from flow_memory.mcp_server import ToolServer
    except ImportError:
        raise InvalidInput("The MCP server needs the extra mcp. Install prefect-flow-memory[mcp].") from None
    memory, tools = where.memory(), []
    if collection:
        for name in collection:
            memory.collection(name).schema()  # a mistyped name stops the server now
        tools = memory.collection_tools(collection, parsed_filter(matching), writes, on_error="raise")
    # Clients start a server with few of their own variables, so this shows a setting that did not arrive.
    output.complain(f"serving project {memory.project!r} from {memory.location}")
    ToolServer(None if agent is None else memory.facts(user, agent), allow, tools).run()
