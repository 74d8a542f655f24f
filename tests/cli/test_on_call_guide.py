"""The terminal sessions in the guide for whoever is on call."""

import re
import shlex

from flow_memory.cli.main import main
from tests.cli.test_on_call import dead_letter
from tests.leases import kill
from tests.test_docs import ROOT, blocks


def headings(status):
    """The sections and their columns. The rows have ids and ages, which differ in each run."""
    return [line.split() for line in status.splitlines() if re.match(r"[A-Z][\w ,]+: \d+$|Id |Scope ", line)]


def test_each_command_prints_what_the_guide_shows(flow_memory, capsys):
    store = flow_memory.scope("deployment", "sync/prod")
    for file in ("b.csv", "c.csv", "d.csv"):
        dead_letter(store, file, "files", "bad-files")
    store.add_to_list("files", "a.csv")
    kill(store.take("files"))
    kill(store.lock("export"))
    store.advance("orders", 1)
    store.advance("orders", 2)
    flow_memory.scope("project").add_to_list("emails", "Hello")

    def run(command):
        capsys.readouterr()
        assert main(shlex.split(command)) == 0, command
        return capsys.readouterr().out

    sessions = "".join(blocks(ROOT / "docs/guides/be-on-call.md", "console"))
    (command, shown), *others = re.findall(r"^\$ flow-memory (.*)\n((?:(?!\$).*\n)*)", sessions, re.MULTILINE)
    status = run(command)
    assert headings(status) == headings(shown)
    shown_id, real_id = (re.search(r"(\w+) +abandoned", text)[1] for text in (shown, status))
    for command, shown in others:
        printed = run(command.replace(shown_id, real_id))
        assert not shown or printed == shown
    assert store.get("files") == ["a.csv", "b.csv", "c.csv"]
