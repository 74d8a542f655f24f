"""The manual's examples run, and its links lead somewhere."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from flow_memory import Memory

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = [page for page in PAGES if page.parent.name != "tutorials"]  # which have a test of their own
# These run until they are stopped, and have tests of their own.
SERVERS = re.compile(r"flow-memory (ui|mcp)\b")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.search(r"(^| )flow-memory ", line) and not SERVERS.search(line)]


def name(page):
    return str(page.relative_to(ROOT))


def links(page):
    """Each link within the project, as the file and the anchor that it leads to."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in EXAMPLES if blocks(page, "python")], ids=name)
def test_python_examples_run(page, flow_memory, prefect_server, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text("\n\n".join(blocks(page, "python")))
    for defined, value in runpy.run_path("example.py").items():
        if defined.startswith("test_"):
            monkeypatch.setenv("FLOW_MEMORY_URL", f"sqlite:///{tmp_path_factory.mktemp('example')}/memory.db")
            with Memory() as empty:
                value(empty)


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
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


def test_the_index_lists_every_page():
    assert set(ROOT.glob("docs/*/*.md")) <= {target for target, _ in links(ROOT / "docs/README.md")}


def test_the_pages_that_the_source_names_exist():
    sources = [path for folder in ("flow_memory", "nodes", "examples_flows") for path in ROOT.glob(f"{folder}/**/*.py")]
    named = {page for path in sources for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named and [page for page in named if not (ROOT / page).exists()] == []
