"""Follows the tutorial as a reader would, with its own servers on free ports."""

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

TUTORIAL = (Path(__file__).parent.parent / "docs/tutorials/flows.md").read_text()


def stop(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def is_up(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/api/health", trust_env=False).is_success


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_each_step_prints_what_the_tutorial_shows(tmp_path):
    program("redis-server")
    prefect_port, checked = free_port(), 0
    text = TUTORIAL.replace("4200", str(prefect_port)).replace("6379", str(free_port()))
    files = iter(re.findall(r"Save this as `(.*?)`", text))
    environment = {name: value for name, value in os.environ.items() if name != "FLOW_MEMORY_URL"}
    environment |= dict.fromkeys(("HOME", "XDG_DATA_HOME", "PREFECT_HOME"), str(tmp_path))
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
    }
    where = {"cwd": tmp_path, "env": environment, "stdin": subprocess.DEVNULL}
    with ExitStack() as terminals:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if language == "python":
                (tmp_path / next(files)).write_text(block)
            elif language == "sh" and "# keeps running" in block:
                if block.startswith("redis-server"):
                    terminals.close()
                terminals.callback(stop, subprocess.Popen(["sh", "-ec", block], start_new_session=True, **where))
                wait_until(lambda block=block: not block.startswith("prefect") or is_up(prefect_port), 150)
            elif language == "sh":
                printed = subprocess.check_output(["sh", "-ec", block], text=True, timeout=150, **where)
            elif language == "text":
                assert printed == block
                checked += 1
    assert checked == 5
