import signal
import socket
import subprocess
import sys

import httpx
import pytest

from flow_memory import InvalidInput, Memory
from flow_memory.cli.servers import link, ui

COMMAND = [sys.executable, "-c", "from flow_memory.cli.main import main; main()"]


@pytest.mark.slow
def test_a_running_ui_accepts_its_own_link_and_one_from_another_process(memory):
    where = ["--url", memory._settings.url, "--project", "chosen"]
    memory = Memory(memory._settings.url, "chosen")
    memory.facts("ada").add_memory("Likes tea")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*COMMAND, "ui", "--port", "0", *where], **pipes) as server:
        try:
            own = next(line.strip() for line in server.stdout if "/sign-in" in line)
            adas = subprocess.check_output([*COMMAND, "link", "--user", "ada", *where], text=True).strip()
            with httpx.Client(follow_redirects=True, trust_env=False) as client:
                assert own.startswith("http://127.0.0.1:")
                assert "<h1>Status</h1>" in client.get(own).text
                assert "Likes tea" in client.get(adas).text
        finally:
            server.send_signal(signal.SIGINT)
        rest = server.stdout.read()
    assert server.returncode == 0
    assert "token" not in rest and "Traceback" not in rest


def test_a_port_in_use_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InvalidInput, match="already in use"):
        ui(port=taken.getsockname()[1])


@pytest.mark.parametrize(
    "options", [{}, {"user": "ada", "operator": True}, {"user": ""}, {"user": "ada", "minutes": float("inf")}]
)
def test_a_link_needs_one_visitor_and_an_end(options):
    with pytest.raises(InvalidInput):
        link(**options)
