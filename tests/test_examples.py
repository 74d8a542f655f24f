import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.servers import wait_until

EXAMPLES = Path(__file__).parent.parent / "examples_flows"
IMPORTER = str(EXAMPLES / "scheduled_importer.py")
OUTPUTS = {
    "agent_with_facts": ["- Lives in Berlin", "- Lives in Lisbon", "[('pydantic-ai', 'chat-ada')]"],
    "chat": ["Nice to meet you.", "You said: My name is Ada.", "This is where we start."],
    "inner_route": ["Needs approval: a refund of 250", "Needs approval: nothing"],
    "thread_intent": ["thread-1: billing", "thread-1: billing", "thread-2: general"],
    "gather_results": ["([3, 1, 2], {'a b c': 3, 'd': 1, 'e f': 2})"],
    "watermark_sync": ["['ada', 'bob']", "['tied', 'late']", "[]"],
    "work_queue": ["[1, 3] ['two']"],
    "feature_flags": ["new checkout", "old checkout"],
    "shared_preference": [
        "Learned: Prefers tabs over spaces",
        "Learned: Prefers spaces over tabs, in place of: Prefers tabs over spaces",
        *("Your identity:", "- role: code reviewer", "", "What you know about the user:", "- Prefers spaces over tabs"),
    ],
    "support_desk": [
        "Ana of Frio Norte owes 1250.40 on INV-2041, INV-2057.",
        "Similar: The freezer truck arrived late and the fish had thawed (Refunded the delivery)",
    ],
    "sensitive_data": ["Paid with a token of 32 characters. Left in memory: ['outcome']"],
}

pytestmark = pytest.mark.usefixtures("flow_store")


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - {"scheduled_importer", "one_commit"})
)
@pytest.mark.slow
def test_an_example_prints_what_it_should(name, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_COLLECTIONS_URL", f"sqlite:///{tmp_path}/records.db")
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == OUTPUTS[name]


@pytest.mark.slow
def test_the_one_commit_example_loads_each_row_once(postgres_url, capsys, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_URL", postgres_url())
    runpy.run_path(str(EXAMPLES / "one_commit.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == ["['ada', 'bob']", "['tied']", "[]"]


@pytest.fixture
def import_files():
    return runpy.run_path(IMPORTER)["import_files"]


def test_the_importer_skips_finished_files_and_comes_back_to_a_failed_one(import_files, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "b.csv").write_bytes(b"\xff")
    assert import_files(tmp_path) == {"imported": ["a.csv"], "skipped": [], "failed": ["b.csv"]}
    (tmp_path / "b.csv").write_text("id\n2\n")
    assert import_files(tmp_path) == {"imported": ["b.csv"], "skipped": ["a.csv"], "failed": []}


@pytest.mark.slow
def test_overlapping_importers_share_the_files(import_files, tmp_path):
    names = [f"{number}.csv" for number in range(10)]
    for name in names:
        (tmp_path / name).write_text("id\n1\n")
    with ThreadPoolExecutor(3) as runs:
        reports = list(runs.map(import_files, [tmp_path] * 3))
    assert sorted(name for report in reports for name in report["imported"]) == names


@pytest.mark.slow
def test_the_importer_comes_back_to_the_file_of_a_killed_run(import_files, tmp_path, prefect_server):
    file = tmp_path / "a.csv"
    os.mkfifo(file)
    code = f"import runpy; runpy.run_path({IMPORTER!r})['import_files']({str(tmp_path)!r}, lease=2)"
    # Opening the pipe returns once the other run is reading it.
    with subprocess.Popen([sys.executable, "-c", code], env={**os.environ, **prefect_server}) as stuck, file.open("w"):
        assert import_files(tmp_path)["skipped"] == ["a.csv"]
        stuck.kill()
        stuck.wait()
    file.unlink()
    file.write_text("id\n1\n")
    wait_until(lambda: import_files(tmp_path)["imported"] == ["a.csv"])
