"""The manual's examples run, and its links lead somewhere."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [page for page in PAGES if page.name != "tutorial.md"]  # which has a test of its own
# These run until they are stopped, and have tests of their own.
SERVERS = re.compile(r"flow-memory (ui|mcp)\b")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.search(r"(^| )flow-memory ", line) and not SERVERS.search(line)]


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in EXAMPLES if blocks(page, "python")], ids=name)
def test_python_examples_run(page, flow_memory, prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text("\n\n".join(blocks(page, "python")))
    for defined, value in runpy.run_path("example.py").items():
        if defined.startswith("test_"):
            flow_memory.scope("flow", "collect").clear()
            value(flow_memory)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in EXAMPLES if commands(page)], ids=name)
def test_command_line_examples_run(page, flow_memory, redis_server, project, tmp_path):
    script = "\n".join(commands(page)).replace("redis://localhost:6379/0", redis_server.url)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
