"""Follows the tutorials as a reader would, with their own servers on free ports."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from tests.servers import free_port, program, wait_until

TUTORIALS = Path(__file__).parent.parent / "docs/tutorials"


def stop(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def is_up(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/api/health", trust_env=False).is_success


def follow(text, folder, once_started):
    """Save each file and run each command. Return how many outputs were compared with those that the page shows."""
    files, checked = iter(re.findall(r"Save this as `(.*?)`", text)), 0
    environment = {name: value for name, value in os.environ.items() if name != "FLOW_MEMORY_URL"}
    environment |= dict.fromkeys(("HOME", "XDG_DATA_HOME", "PREFECT_HOME"), str(folder))
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
    }
    where = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL}
    with ExitStack() as terminals:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if language == "python":
                (folder / next(files)).write_text(block)
            elif language == "sh" and "# keeps running" in block:
                if block.startswith("redis-server"):
                    terminals.close()
                screen = terminals.enter_context((folder / "terminal.txt").open("a"))
                process = subprocess.Popen(["sh", "-ec", block], start_new_session=True, stdout=screen, **where)
                terminals.callback(stop, process)
                once_started(block, Path(screen.name))
            elif language == "sh":
                printed = subprocess.check_output(["sh", "-ec", block], text=True, timeout=150, **where)
            elif language == "text":
                assert printed == block
                checked += 1
    return checked


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_each_step_for_flows_prints_what_the_tutorial_shows(tmp_path):
    program("redis-server")
    port = free_port()
    text = (TUTORIALS / "flows.md").read_text().replace("4200", str(port)).replace("6379", str(free_port()))

    def wait_for_prefect(command, _):
        wait_until(lambda: not command.startswith("prefect") or is_up(port), 150)

    assert follow(text, tmp_path, wait_for_prefect) == 5


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_each_step_for_an_agent_prints_what_the_tutorial_shows(tmp_path):
    text, pages = (TUTORIALS / "agent.md").read_text().replace("8642", str(free_port())), []

    def open_the_link(_, screen):
        wait_until(lambda: "Ctrl+C" in screen.read_text(), 60)
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
            pages.append(browser.get(re.search(r"http://\S+", screen.read_text())[0]).text)

    assert follow(text, tmp_path, open_the_link) == 6
    assert [
        word for word in ("I live in Lisbon", "Threads", "Records", "support", "Export") if word not in pages[0]
    ] == []
