"""A Redis URL, parsed."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.connection import parse_url

from flow_memory.errors import InvalidInput

Endpoint = tuple[str, int]
"""A host and a port, or the path of a Unix socket and 0."""

_SCHEMES = {"redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"}
_OPTIONS = {"db", "username", "password", "client_name", "socket_keepalive"}
_TLS_OPTIONS = {
    f"ssl_{name}" for name in ("ca_certs", "ca_path", "certfile", "keyfile", "password", "cert_reqs", "check_hostname")
}
_SENTINEL_OPTIONS = {"sentinel_username", "sentinel_password"}


@dataclass(frozen=True)
class Address:
    """Where the servers are, and how to sign in to them."""

    topology: str
    """Either "sentinel", "cluster", or empty for a single server."""
    endpoints: list[Endpoint]
    tls: bool
    service: str
    """The name under which Sentinel knows the master."""
    location: str
    """The URL without its secrets. It differs between databases, so caches and batches tell stores apart by it."""
    options: dict[str, Any] = field(repr=False)
    sentinel_options: dict[str, Any] = field(repr=False)


def parse_address(url: str) -> Address:
    """Parse the URL. No error quotes it, since in a malformed one the password could be anywhere."""
    url = re.sub("^valkey", "redis", url, flags=re.IGNORECASE)
    if url.partition("://")[0].lower() not in _SCHEMES:
        raise InvalidInput(
            "The store's URL (url= or FLOW_MEMORY_URL) must start with sqlite:///, postgresql://, redis://, rediss://, "
            "valkey://, unix://, redis+sentinel:// or redis+cluster://. Leave it unset to use the local SQLite file."
        )
    try:
        return _parse(url)
    except InvalidInput:  # which is a ValueError too
        raise
    except ValueError:
        raise InvalidInput(
            "The Redis URL is malformed. Write redis://user:password@host:6379/0, "
            "redis+cluster://host:port,host:port or redis+sentinel://host:port,host:port/service/0, "
            "and percent-encode any / ? # [ or ] in the password."
        ) from None


def _parse(url: str) -> Address:
    parts = urlsplit(url.replace("[", "%5B").replace("]", "%5D"))
    transport, _, topology = parts.scheme.partition("+")
    credentials, _, hosts = parts.netloc.rpartition("@")
    hosts = unquote(hosts)
    path = [unquote(piece) for piece in parts.path.split("/") if piece]
    service = path.pop(0) if topology == "sentinel" and path else ""
    options: dict[str, Any] = parse_url(f"redis://{credentials}@host?{parts.query}")  # type: ignore[no-untyped-call]
    del options["host"]
    location = f"{parts.scheme}://{hosts}{parts.path}" + (f"?db={options['db']}" if "db" in options else "")

    if transport == "unix":
        if hosts or not path or "@" in parts.path + parts.fragment:
            raise ValueError
        endpoints = [(unquote(parts.path), 0)]
    else:
        endpoints = [_endpoint(host, 26379 if topology == "sentinel" else 6379) for host in hosts.split(",")]
        if len(path) > 1 or parts.fragment:
            raise ValueError
        if (len(endpoints) > 1 and not topology) or (topology == "sentinel" and not service):
            raise ValueError
        options.setdefault("db", int(path[0]) if path else 0)
    if topology == "cluster" and options["db"]:
        raise InvalidInput("A Redis Cluster has only database 0. Take the number out of the URL.")

    known = _OPTIONS | (_TLS_OPTIONS if transport == "rediss" else set()) | (_SENTINEL_OPTIONS if service else set())
    if options.keys() - known:
        raise InvalidInput(
            f"The Redis URL has an option that {parts.scheme}:// does not take. It takes {', '.join(sorted(known))}. "
            "For time-outs, set FLOW_MEMORY_TIMEOUT."
        )
    sentinel_options = {name: options[name] for name in _TLS_OPTIONS & options.keys()}
    for name in _SENTINEL_OPTIONS & options.keys():
        sentinel_options[name.removeprefix("sentinel_")] = options.pop(name)
    return Address(topology, endpoints, transport == "rediss", service, location, options, sentinel_options)


def _endpoint(text: str, default_port: int) -> Endpoint:
    parts = urlsplit(f"//{text}")
    if not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or default_port
