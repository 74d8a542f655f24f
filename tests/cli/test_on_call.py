"""The commands with which someone on call finds stuck work and mends it."""

import io
import json
import re
import shlex
import signal
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from time import time_ns

import pytest

from flow_memory import Job, Memory
from flow_memory.cli.main import main
from flow_memory.engine.plans import follow
from flow_memory.store.copy import tell_of_fresh_start
from tests.cli.conftest import also_on_postgres
from tests.cli.test_commands import HOSTILE
from tests.leases import kill
from tests.servers import wait_until

SYNC = "--deployment", "sync/production"

KILLED = """
import os, signal
from flow_memory import Memory
from flow_memory.engine import leases

leases.LONGEST_INTERVAL = 0.2
store = Memory().scope("deployment", "sync/production")
with store.lock("export", lease=3600), store.once("done", "a.csv", lease=3600), store.take("jobs", lease=3600):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def store(flow_memory):
    return flow_memory.scope("deployment", "sync/production")


@pytest.fixture
def check(capsys):
    def run(*arguments):
        return main(["check", *map(str, arguments), *SYNC]), capsys.readouterr().out.strip()

    return run


@pytest.fixture
def answer(monkeypatch):
    """Types a line at a terminal."""

    def type_(line):
        monkeypatch.setattr(sys, "stdin", io.StringIO(line + "\n"))
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)

    return type_


def dead_letter(store, item, queue="jobs", dead="dead"):
    store.add_to_list(queue, item)
    with suppress(KeyError), store.take(queue, max_attempts=1, dead_letter=dead):
        raise KeyError


def written_ago(monkeypatch, seconds, write):
    with monkeypatch.context() as patch:
        patch.setattr("flow_memory.store.stamps.time_ns", lambda: time_ns() - seconds * 10**9)
        write()


@pytest.mark.slow
def test_what_a_killed_process_held_is_found_and_freed(cli, real_url, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_URL", real_url)
    monkeypatch.setenv("FLOW_MEMORY_PROJECT", project)
    store = Memory(real_url, project).scope("deployment", "sync/production")
    store.put("jobs", ["a", "b"])
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    wait_until(lambda: [hold["state"] for hold in cli("status", "--json")["holds"]] == ["silent"] * 3)

    for hold_id in re.findall(r"^(\w{12}) +silent ", cli("status"), re.MULTILINE):
        assert cli("release", hold_id).startswith("Released the ")
        assert "no hold" in cli("release", hold_id, status=1)
    assert cli("status").startswith("Holds: 0\n")
    with store.lock("export", timeout=0), store.once("done", "a.csv") as mine, store.take("jobs") as job:
        assert (mine, job) == (True, Job("a", 1))


def test_status_as_text_and_as_json(cli, store, flow_memory, monkeypatch):
    dead_letter(store, "bad")
    store.put("jobs", [{"id": 1}, "b"])
    kill(store.take("jobs"))
    written_ago(monkeypatch, 7200, lambda: flow_memory.scope("project").advance("orders", 5))
    store.add_to_list("emails", "ada")
    (hold,) = store.holds()

    assert [re.sub(r"(?<=:00):\d\d", "", " ".join(line.split())) for line in cli("status").splitlines() if line] == [
        "Holds: 1",
        "In deployment sync/production (outside a flow):",
        "Id State Kind Key Item Held for Renewed",
        f'{hold.id} abandoned job jobs {{"id":1}} 0:00',
        "Queues: 1",
        "Scope Key Waiting Out Abandoned",
        "deployment sync/production jobs 1 0 1",
        "Dead letters: 1",
        "Scope Key Items From",
        "deployment sync/production dead 1 jobs",
        "Watermarks: 1",
        "Scope Key Age By",
        "Project scope orders 2:00 outside a flow",
        "Other lists, which no job has been taken from: 1",
        "Scope Key Items Changed",
        "deployment sync/production emails 1 0:00 ago",
    ]
    found, where = cli("status", "--json"), {"scope": "deployment", "name": "sync/production"}
    assert found["holds"] == [
        {**where, "id": hold.id, "state": "abandoned", "kind": "job", "key": "jobs", "item": {"id": 1}, "lapsed": True}
        | {"flow_run_id": None, "flow_name": None, "since": hold.since.isoformat(), "renewed_at": None}
    ]
    assert found["queues"] == [{**where, "key": "jobs", "length": 1, "out": 0, "abandoned": 1}]
    assert found["dead_letters"] == [{**where, "key": "dead", "length": 1, "sources": ["jobs"]}]
    assert [(row["key"], row["name"], row["age"] // 600) for row in found["watermarks"]] == [("orders", None, 12)]
    assert cli("status", *SYNC, "--json") == {**found, "watermarks": []}


@pytest.mark.slow
def test_a_terminal_of_80_columns_shows_the_holding_run_and_the_holds_id_whole(flow_store, monkeypatch):
    from prefect import flow
    from prefect.runtime import flow_run

    @flow
    def sync():
        store = flow_store.scope("deployment", "sync-all-the-orders/production")
        with store.once("imported-files", "a-long-name" * 20), redirect_stdout(io.StringIO()) as terminal:
            terminal.isatty = lambda: True
            assert main(["status"]) == 0
            return flow_run.id, store.holds()[0].id, terminal.getvalue()

    monkeypatch.setenv("COLUMNS", "80")
    run_id, hold_id, shown = sync()
    assert f"(sync, run {run_id})" in shown and f"{hold_id}  held   claim" in shown


def test_a_status_that_is_cut_short_shows_the_dead_holds_first(cli, store, monkeypatch):
    monkeypatch.setattr("flow_memory.cli.output.MOST_ROWS", 1)
    kill(store.lock("zebra"))
    with store.lock("ant"):
        shown = cli("status")
        assert len(cli("status", "--json")["holds"]) == 2
    assert "zebra" in shown and "ant" not in shown and "and 1 more" in shown


def test_a_status_of_the_wrong_place_does_not_look_healthy(cli, store, caplog):
    store.put("k", 1)
    cli("status"), cli("status", *SYNC)
    assert not caplog.text
    cli("status", "--project", "typo"), cli("status", "--flow", "sync")
    assert "Project 'typo' has no keys" in caplog.text and "no keys in flow sync" in caplog.text


def test_check_measures_the_age_of_the_last_change(check, store, monkeypatch):
    written_ago(monkeypatch, 7200, lambda: store.advance("orders", 5))
    store.advance("orders", 5), store.expire("orders", 3600)  # neither moves it
    assert [check("orders", "--max-age", age)[0] for age in (7000, "119m", "2.5h", "1d")] == [3, 3, 0, 0]
    assert re.fullmatch(
        r"FAILED: 'orders' changed 2:00:\d\d ago \(the limit is 1:00:00\)\.", check("orders", "--max-age", "1h")[1]
    )
    store.advance("orders", 6)
    status, printed = check("orders", "--max-age", "1h", "--json")
    assert (status, json.loads(printed)["ok"], json.loads(printed)["length"]) == (0, True, None)


@also_on_postgres
def test_check_counts_the_jobs_whose_worker_has_stopped(check, store):
    store.put("jobs", ["a", "b", "c"])
    with store.take("jobs"):
        kill(store.take("jobs"))
        assert [check("jobs", "--max-length", most)[0] for most in (1, 2)] == [3, 0]
        store.remove("jobs")
        status, printed = check("jobs", "--max-length", 0, "--missing-ok")
    assert status == 3 and "1 item, counting 1 job whose worker has stopped" in printed


def test_a_monitor_can_tell_a_failed_check_from_one_that_could_not_be_made(check, store, tmp_path):
    store.put("text", "a")
    assert check("none") == check("none", "--max-length", 5) == (3, "FAILED: 'none' is not in this scope.")
    assert check("none", "--max-length", 0, "--missing-ok")[0] == check("text")[0] == 0
    for flag, value in [("--max-age", "5ms"), ("--max-age", "nan"), ("--max-age", "-1"), ("--max-length", "-1")]:
        assert check("text", flag, value) == (2, "")
    assert check("text", "--max-length", 5) == (1, "")
    (tmp_path / "damaged.db").write_text("not a database" * 100)
    assert check("text", "--missing-ok", "--url", f"sqlite:///{tmp_path}/damaged.db") == (1, "")


def test_release_asks_before_it_frees_a_live_holder(cli, store, answer):
    for agree in (lambda hold_id: cli("release", hold_id, "--yes"), lambda hold_id: cli("release", hold_id)):
        with store.lock("export"):
            (hold,) = store.holds()
            answer("n")
            assert (main(["release", hold.id]), len(store.holds())) == (1, 1)
            answer("y")
            assert "Released the lock on 'export' in deployment sync/production" in agree(hold.id)
            assert store.holds() == []


def test_release_without_a_terminal_leaves_a_live_holder(cli, store):
    with store.lock("export"):
        assert "seems to be alive" in cli("release", store.holds()[0].id, status=1)
        assert len(store.holds()) == 1


@also_on_postgres
def test_requeue_knows_where_the_items_came_from(cli, store):
    dead_letter(store, "a")
    with suppress(KeyError), store.once("done", "b.csv", max_attempts=1, dead_letter="bad-files"):
        raise KeyError
    assert cli("requeue", "dead", *SYNC) == "Requeued 1 item of 'dead' for 'jobs'.\n"
    assert cli("requeue", "bad-files", "done", *SYNC, "--json") == {"requeued": 1}
    assert cli("requeue", "dead", *SYNC, "--json") == {"requeued": 0}
    assert list(store.get_many(["jobs", "dead", "done", "bad-files"]).values()) == [["a"], [], None, []]


def test_requeue_moves_nothing_to_a_key_that_may_be_a_mistake(cli, store):
    dead_letter(store, "a")
    store.put("jobs", ["b"])
    store.put("text", "")
    assert "came from 'jobs'" in cli("requeue", "dead", "jbos", *SYNC, status=1)
    assert "no queue that is known" in cli("requeue", "jobs", "dead", *SYNC, status=1)
    assert "not a list" in cli("requeue", "text", *SYNC, status=1)
    assert "no key 'dead'" in cli("requeue", "dead", status=1)
    dead_letter(store, "c", queue="other")
    assert "'jobs' and 'other'" in cli("requeue", "dead", *SYNC, status=1)
    assert "--yes" in cli("requeue", "dead", "jobs", *SYNC, status=1)
    assert cli("requeue", "dead", "jobs", "--yes", *SYNC, "--json") == {"requeued": 2}
    assert (store.get("jobs"), store.exists("jbos")) == (["b", "a", "c"], False)


def test_copy_reaches_another_scope_project_and_store(cli, store, flow_memory, tmp_path):
    store.advance("orders", 5), store.advance("orders", 6), store.put("other", 1)
    url = f"sqlite:///{tmp_path}/other.db"
    for flags, target in {
        ("--to-deployment", "new/production"): flow_memory.scope("deployment", "new/production"),
        ("--to-flow", "new"): flow_memory.scope("flow", "new"),
        ("--to-group", "7"): flow_memory.scope("group", 7),
        ("--to-project-scope",): flow_memory.scope("project"),
        ("--to-project", "staging"): Memory(project="staging").scope("deployment", "sync/production"),
        ("--to-url", url, "--to-flow", "new"): Memory(url).scope("flow", "new"),
    }.items():
        assert cli("copy", "orders", *SYNC, *flags).startswith("Copied 1 key to ")
        assert (target.keys(), target.revert("orders")) == (["orders"], 5)
    assert cli("copy", *SYNC, "--to-flow", "all", "--json") == {"copied": 2}


def test_copy_refuses_what_is_unclear_or_would_overwrite(cli, store, flow_memory):
    store.put("a", 1), store.put("b", 1), flow_memory.scope("flow", "new").put("b", 2)
    for arguments, words in {
        SYNC: "Say where",
        (*SYNC, "--to-flow", "new", "--to-project-scope"): "Say where",
        (*SYNC, "--to-flow", "new"): "already has the key 'b'",
        ("a", "typo", *SYNC, "--to-flow", "new"): "no key 'typo'",
        ("--flow", "typo", "--to-flow", "new"): "no keys to copy",
    }.items():
        assert words in cli("copy", *arguments, status=1)
    assert flow_memory.scope("flow", "new").get_many(["a", "b"]) == {"a": None, "b": 2}


def test_the_copy_that_a_fresh_cursor_suggests_works(cli, store, flow_memory, monkeypatch, caplog):
    flow_memory.scope("flow", "sync").put("my orders", 5)
    with monkeypatch.context() as patch:
        patch.setattr(type(store), "_flow", lambda _: True)
        follow(store._backend, tell_of_fresh_start(store, "my orders"))
    cli(*shlex.split(re.search(r"`flow-memory (.*)`", caplog.text)[1]))
    assert store.get("my orders") == 5


@also_on_postgres
def test_expire_sets_and_clears(cli, store):
    store.put("k", 1)
    assert "expires at" in cli("expire", "k", "90m", *SYNC)
    assert 5000 < cli("keys", *SYNC, "--json")[0]["ttl"] <= 5400
    assert cli("expire", "k", "--never", *SYNC, "--json") == {"expires_at": None}
    for arguments in ("k", "k 5 --never", "k 0", "missing 5"):
        cli("expire", *arguments.split(), *SYNC, status=1)
    assert "A duration is" in cli("expire", "k", "5w", *SYNC, status=2)
    assert store.info("k").expires_at is None


def test_remove_drops_a_queues_abandoned_jobs_and_names_those_that_it_leaves(cli, store, caplog):
    store.put("jobs", ["a", "b", "c"])
    with store.take("jobs"), store.take("jobs"):
        kill(store.take("jobs"))
        *live, dead = [job.id for job in store.holds()]
        assert cli("remove", "jobs", *SYNC, "--json") == {"removed": True, "jobs_removed": [dead], "jobs_left": live}
        assert f"{live[0]} (held)" in caplog.text
    assert cli("scopes", "--json") == []


def test_remove_drops_the_abandoned_jobs_of_a_queue_that_has_gone(cli, store):
    store.put("jobs", ["a"])
    kill(store.take("jobs"))
    store.remove("jobs")
    (job,) = store.holds()
    assert f"with 1 job taken from it: {job.id} (abandoned)" in cli("remove", "jobs", *SYNC)
    assert cli("scopes", "--json") == []


@pytest.mark.parametrize(("flags", "words", "out"), [((), "may be done twice", 1), (("--unique",), "the place of", 0)])
def test_add_to_list_accounts_for_an_equal_abandoned_job(cli, store, caplog, flags, words, out):
    store.put("jobs", ["a"])
    kill(store.take("jobs"))
    cli("add-to-list", "jobs", "b", *flags, *SYNC)
    assert not caplog.text
    cli("add-to-list", "jobs", "a", *flags, *SYNC)
    assert (words in caplog.text, store.get("jobs"), len(store.holds())) == (True, ["b", "a"], out)


def test_no_command_prints_a_users_control_characters(flow_memory, capsys, answer):
    text = HOSTILE + "\nforged"
    store, group = flow_memory.scope("group", text), ("--group", text)
    dead_letter(store, text, queue=text, dead=text + "!")
    store.advance(text + "?", 1)
    answer("y\ny")
    with store.once(text + "#", text):
        for arguments in (
            ["status"],
            ["status", "--json"],
            ["check", text, *group],
            ["expire", text, "1h", *group],
            ["requeue", text + "!", text + "+", *group],
            ["release", store.holds()[0].id],
            ["copy", text, *group, "--to-flow", text],
        ):
            assert main(arguments) == 0
            printed = "".join(capsys.readouterr())
            assert "[bold]a" in printed and "\nforged" not in printed and printed.replace("\n", "").isprintable()
