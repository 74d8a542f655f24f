"""Serves the application with uvicorn."""

import os
import socket
import sys
from contextlib import suppress
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from flow_memory.errors import InvalidInput
from flow_memory.manager.app import create_app
from flow_memory.manager.display import visible
from flow_memory.manager.settings import ManagerSettings
from flow_memory.memory import Memory


def serve(memory: Memory, settings: ManagerSettings, user_id: str | None) -> None:
    """Print a sign-in link, and serve until interrupted."""
    memory.scope("project").exists("any")  # fail now if the store is down, and not on the first page
    with listen(settings) as listener:
        host, port = listener.getsockname()[:2]
        settings = settings.model_copy(update={"port": port})
        app = create_app(memory, settings)
        link = app.state.signer.link(user_id)
        app.state.signer.note_address()
        who = "the operator" if user_id is None else repr(user_id)
        print(f"Memory Manager for project {memory.project!r} at {visible(memory.location)}")
        print(f"This link signs you in as {who}, and works for 15 minutes:\n\n  {link}\n")
        print("For a user's facts, run with the same store and project: flow-memory link --user USER")
        print("Press Ctrl+C to stop.", flush=True)
        if not ip_address(host).is_loopback and not settings.origin.startswith("https:"):
            print(
                "Warning: other machines can connect, and nothing is encrypted. "
                "Put an HTTPS proxy in front, and give its address as --public-url.",
                file=sys.stderr,
            )
        with suppress(KeyboardInterrupt):
            server_for(app).run([listener])


def listen(settings: ManagerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InvalidInput(
            f"Cannot listen on {settings.host!r}, port {settings.port}: {cause}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(app: FastAPI) -> uvicorn.Server:
    # An access log would hold sign-in links. X-Forwarded-For would let a caller pose as the trusted proxy.
    config = uvicorn.Config(
        app,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_level="warning",
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
