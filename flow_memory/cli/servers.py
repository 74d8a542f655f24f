"""The commands that start a server, for the Memory Manager or for MCP, and the one that makes a sign-in link."""

from flow_memory.cli import output
from flow_memory.cli.collections import Filter, parsed_filter
from flow_memory.cli.options import HERE, Where
from flow_memory.errors import InvalidInput


def ui(
    *,
    user: str | None = None,
    host: str | None = None,
    port: int | None = None,
    public_url: str | None = None,
    trust_proxy: list[str] | None = None,
    user_header: str | None = None,
    where: Where = HERE,
) -> None:
    """Serve the Memory Manager, and print a link that signs you in.

    Args:
        user: Sign in to this user's facts. By default the link is the operator's, for the whole project.
        host: The address to listen on; by default 127.0.0.1.
        port: The port; by default 8642, and 0 takes a free one.
        public_url: The address that browsers use, if it differs, such as https://memory.example.com.
        trust_proxy: The IP address or network of a proxy that signs users in; repeat it for several.
        user_header: The header in which that proxy names the user, such as X-Forwarded-User.
    """
    from flow_memory.manager.server import serve
    from flow_memory.manager.settings import load_manager_settings

    proxies = ",".join(trust_proxy) if trust_proxy else None
    settings = load_manager_settings(
        host=host, port=port, public_url=public_url, trust_proxy=proxies, user_header=user_header
    )
    serve(where.memory(), settings, user)


def link(
    *,
    user: str | None = None,
    operator: bool = False,
    minutes: float = 15,
    public_url: str | None = None,
    where: Where = HERE,
) -> None:
    """Print a link that signs someone in to the Memory Manager.

    Args:
        user: The user whose facts the link opens.
        operator: Open the operator's pages instead: status, scopes, collections and threads.
        minutes: How long the link works.
        public_url: The Memory Manager's address; by default, where `ui` last served this project.
    """
    if (user is not None) == operator:
        raise InvalidInput("A link is for one user or for the operator. Pass either --user USER or --operator.")
    from flow_memory.manager.settings import load_manager_settings
    from flow_memory.manager.tokens import Signer

    print(Signer(where.memory(), load_manager_settings(public_url=public_url)).link(user, minutes))


def mcp(
    *,
    agent: str | None = None,
    user: str | None = None,
    allow: list[str] | None = None,
    collection: list[str] | None = None,
    matching: Filter = None,
    writes: bool = False,
    conversations: bool = False,
    storage_key: list[str] | None = None,
    where: Where = HERE,
) -> None:
    """Serve an agent's tools for facts, for collections or for both over MCP, on standard input and output.

    Args:
        agent: The agent, for the tools for facts.
        user: The user whom the agent works for. A collection that has an owner shows only this user's records.
        allow: A tool for facts to offer; repeat it for several. By default, all that the user has authorised.
        collection: A collection to offer; repeat it for several. --where limits the records that the tools reach.
        writes: Also offer the tools that put and remove records.
        conversations: Also offer search_conversations, over the threads that the user owns.
        storage_key: With --conversations, a set of threads to search; repeat it for several. By default, all.
    """
    if (conversations or storage_key) and not (conversations and agent and user):
        raise InvalidInput("To offer search_conversations, pass --conversations, --user and --agent.")
    if agent is None and (user is not None or allow or not collection):
        raise InvalidInput("Pass --agent for the tools for facts, --collection for those for collections, or both.")
    if not collection and (matching is not None or writes):
        raise InvalidInput("--where and --writes are about collections. Pass --collection too.")
    try:
        from flow_memory.mcp_server import ToolServer
    except ImportError:
        raise InvalidInput("The MCP server needs the extra mcp. Install prefect-flow-memory[mcp].") from None
    memory, tools = where.memory(), []
    facts = None if agent is None else memory.facts(user, agent)
    if collection:
        from flow_memory.collections.tools import collection_tools  # SQLAlchemy takes long to import

        for name in collection:
            memory.collection(name).schema()  # a mistyped name stops the server now
        user_id = facts.user_id if facts else None
        tools = collection_tools(memory, collection, parsed_filter(matching), writes, "raise", user_id)
    # MCP clients pass on few environment variables. This line reveals a store or project setting that was lost.
    output.complain(f"serving project {memory.project!r} from {memory.location}")
    ToolServer(facts, allow, tools, storage_key or conversations).run()
