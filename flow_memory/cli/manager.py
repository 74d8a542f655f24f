"""The commands that serve the Memory Manager and let people in."""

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
        user: Sign in to this user's facts. By default the link is the operator's, for scopes and threads.
        host: The address to listen on; by default 127.0.0.1.
        port: The port; by default 8642, and 0 takes a free one.
        public_url: The address that browsers use, if it is another, such as https://memory.example.com.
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
        operator: Open the scopes and threads instead.
        minutes: How long the link works.
        public_url: The Memory Manager's address; by default, where `ui` last served this project.
    """
    if (user is not None) == operator:
        raise InvalidInput("A link is for one user or for the operator. Pass either --user USER or --operator.")
    from flow_memory.manager.settings import load_manager_settings
    from flow_memory.manager.tokens import Signer

    print(Signer(where.memory(), load_manager_settings(public_url=public_url)).link(user, minutes))
