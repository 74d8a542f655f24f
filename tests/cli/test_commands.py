import io
import subprocess
import sys
from types import SimpleNamespace

import pytest

from flow_memory import __version__
from tests.cli.conftest import also_on_postgres
from tests.servers import RedisServer, free_port

HOSTILE = "[bold]a\x1b[2J\x07\r\x9b\u202e\x7f"


@also_on_postgres
def test_put_get_keys_scopes_and_remove(cli, flow_memory):
    cli("put", "code", "007")
    cli("put", "n", "-5", "--json", "--ttl", 60)
    assert cli("put", "n", "6", "--json", "--if-absent") == {"written": False}
    cli("put", "list", '[1, {"a": null}]', "--json", "--group", "ticket-7")
    assert (cli("get", "code"), cli("get", "code", "--json"), cli("get", "n", "--json")) == ("007\n", "007", -5)
    assert flow_memory.scope("group", "ticket-7").get("list") == [1, {"a": None}]
    assert cli("keys", "--group", "ticket-7").split()[-5:] == ["list", "list", "2", "items", "never"]
    assert [(row["key"], row["ttl"] and 50 < row["ttl"] <= 60) for row in cli("keys", "--json")] == [
        ("code", None),
        ("n", True),
    ]
    assert "1 more" in cli("keys", "--limit", 1)
    assert cli("scopes", "--json") == [{"scope": "group", "name": "ticket-7"}, {"scope": "project", "name": None}]
    cli("remove", "code")
    assert "no key 'code'" in cli("get", "code", status=1)
    assert cli("scopes", "--project", "other") == "Nothing is stored yet.\n"


def test_the_version_is_the_packages(cli):
    assert cli("--version") == f"{__version__}\n"


def test_put_reads_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO("\ufeffé\nb".encode())))
    cli("put", "k", "-")
    assert cli("get", "k", "--json") == "é\nb"


@also_on_postgres
def test_threads_are_searched_by_words_and_dates(cli, flow_memory):
    for user, day in (("ada", "2026-03-01"), ("bob", "2026-04-01")):
        opening = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": f"A refund\nfor {user}"}]
        flow_memory.thread(user, user_id=user).add(opening, at=day)
    (listed,) = cli("threads", "--user", "ada", "--json")
    assert (listed["last_at"], listed["first_line"]) == ("2026-03-01T00:00:00+00:00", "A refund for ada")

    def found(*options):
        return [hit["thread_id"] for hit in cli("threads", *options, "--json")]

    assert sorted(found("--search", "refunds")) == ["ada", "bob"]
    assert set(found("--search", "refund", "--user", "ada")) == set(found("--until", "2026-03-01")) == {"ada"}
    assert found("--since", "2026-01-01", "--limit", "1") == ["bob"]
    assert "No message matches" in cli("threads", "--search", "refund", "--storage-key", "other")
    assert "Leave out 'ada'" in cli("threads", "ada", "--search", "refund", status=1)
    assert "--user and --agent" in cli("mcp", "--agent", "rex", "--conversations", status=1)


def test_threads_are_listed_and_printed(cli, flow_memory):
    flow_memory.thread("t").add({"role": "user", "content": "Hi"})
    flow_memory.thread("u", storage_key="other").add({"role": "user", "content": ["Ho"]})
    assert [line.split()[:2] for line in cli("threads").splitlines()[1:]] == [["agent-memory", "t"], ["other", "u"]]
    assert [each["thread_id"] for each in cli("threads", "--storage-key", "other", "--json")] == ["u"]
    assert cli("threads", "t").split()[2:] == ["user", "Hi"]
    assert "no thread 'u'" in cli("threads", "u", status=1)


@also_on_postgres
def test_facts_from_adding_to_forgetting(cli, flow_memory, tmp_path):
    ada, file = ("--user", "ada"), tmp_path / "facts.md"
    flow_memory.facts("ada", "reviewer").authorize([])
    assert cli("facts", "add", "Prefers dark mode", "--category", "style", *ada, "--json")["category"] == "style"
    cli("facts", "add", "Likes dark mode", *ada)
    cli("facts", "add", "Is terse", *ada, "--agent", "reviewer", "--owner", "self")
    assert [item["content"] for item in cli("facts", "search", "terse", *ada, "--agent", "reviewer", "--json")] == [
        "Is terse"
    ]
    cli("facts", "export", file, *ada)
    assert "exists" in cli("facts", "export", file, *ada, status=1)
    assert "Would add 2 facts" in cli("facts", "import", file, "--user", "bob", "--dry-run")
    assert len(cli("facts", "import", file, "--user", "bob", "--json")["added"]) == 2
    assert "1 merged" in cli("facts", "compact", *ada)
    assert "Likes" not in cli("facts", "list", *ada)
    assert "--yes" in cli("facts", "forget", *ada, status=1)
    cli("facts", "forget", *ada, "--yes")
    assert flow_memory.users() == ["bob"]


def test_control_characters_never_reach_the_terminal(cli, flow_memory, monkeypatch):
    flow_memory.scope("group", HOSTILE).put(HOSTILE, HOSTILE)
    flow_memory.thread(HOSTILE).add({"role": "user", "content": HOSTILE})
    flow_memory.facts("ada").add_memory(HOSTILE)
    printed = [cli("get", HOSTILE, "--group", HOSTILE), cli("keys", "--group", HOSTILE), cli("scopes"), cli("threads")]
    printed.append(cli("threads", "--since", "2020-01-01"))
    printed += [cli("threads", HOSTILE), cli("facts", "list", "--user", "ada"), cli("get", HOSTILE, status=1)]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    printed += [cli("facts", "export", "--user", "ada", "--format", each) for each in ("json", "yaml", "md", "txt")]
    printed.append(cli("restore", HOSTILE, status=1))
    assert all("bold" in text and text.replace("\n", "").isprintable() for text in printed)
    assert cli("get", HOSTILE, "--group", HOSTILE, "--json") == HOSTILE


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["fetch"], 2, "Unknown command"),
        (["get"], 2, "KEY"),
        (["keys", "--jsn"], 2, "--json? See --help."),
        (["put", "k", "v", "--ttl", "soon"], 2, "--ttl"),
        (["doctor", "redis://:hunter2@localhost"], 2, "redis://…@localhost"),
        (["put", "k", "{", "--json"], 1, "line 1, column 2"),
        (["keys", "--group", "a", "--flow", "b"], 1, "only one of"),
        (["facts", "list"], 1, "--user"),
        (["facts", "import", "missing.md", "--user", "ada"], 1, "missing.md"),
    ],
)
def test_an_error_is_one_line(cli, arguments, status, message):
    assert message in cli(*arguments, status=status)


@pytest.mark.parametrize(
    "url", ["redis://:hunter2@localhost/0", "redis://ada:hunter 2\\'@localhost/0", "unix:///r.sock?password=hunter2"]
)
@pytest.mark.parametrize(("command", "status"), [("doctor", 2), ("get", 1), ("restore", 1), ("backup", 1)])
def test_a_url_in_the_wrong_place_is_quoted_without_its_password(cli, command, status, url):
    assert "hunter" not in cli(command, url, status=status)


@pytest.mark.parametrize("format", ["json", "yaml", "md", "txt"])
def test_a_redirected_export_is_imported_unchanged(cli, flow_memory, tmp_path, format):
    texts = [f"Fact {code} a{chr(code)}b" for code in (0x1B, 0x7F, 0x85, 0x9B, 0x61C, 0x200F, 0x2028, 0x202E, 0x2066)]
    for text in texts:
        flow_memory.facts("ada").add_memory(text)
    printed, file = cli("facts", "export", "--user", "ada", "--format", format), tmp_path / f"facts.{format}"
    assert not set(printed) & set("\x1b\x7f\x9b")
    file.write_bytes(printed.encode())
    cli("facts", "import", file, "--user", "bob")
    assert {item.content for item in flow_memory.facts("bob").get_memory()} == set(texts)


def test_a_piped_row_is_not_padded_to_the_longest(cli, flow_memory):
    flow_memory.thread("t").add([{"role": "user", "content": text} for text in ("Hi", "x" * 500)])
    assert cli("threads", "t").splitlines() == ["Role  Message", "user  Hi", "user  " + "x" * 500]


@pytest.mark.slow
def test_a_warning_of_the_library_is_one_marked_line(flow_memory):
    code = "from flow_memory.cli.main import main; raise SystemExit(main())"
    command = [sys.executable, "-c", code, "facts", "add", "word " * 400, "--user", "ada"]
    (line,) = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert line.startswith("flow-memory: warning: A fact of 400 words")


def test_backup_and_restore_move_a_project(cli, redis_server, project, tmp_path):
    cli("put", "k", "v")
    assert cli("backup", tmp_path / "backup", "--json") == {"keys": 1}
    target = ("--url", redis_server.url, "--project", project)
    assert "Restored 1 key " in cli("restore", tmp_path / "backup", *target)
    assert cli("get", "k", *target) == "v\n"


@pytest.mark.parametrize(
    ("options", "warnings"),
    [
        ([], ["no persistence"]),
        (["--save", "60 1", "--maxmemory-policy", "allkeys-lru"], ["last snapshot", "allkeys-lru"]),
        (["--appendonly", "yes"], ["appendfsync everysec"]),
        (["--appendonly", "yes", "--appendfsync", "always"], []),
        (["--rename-command", "INFO", "", "--rename-command", "CONFIG", ""], ["could not be checked"]),
    ],
)
def test_doctor_names_what_would_lose_data_and_no_password(cli, tmp_path, options, warnings):
    with RedisServer(tmp_path, "--requirepass", "hunter2", *options) as server:
        url = server.url.replace("//", "//:hunter2@")
        health, text = cli("doctor", "--url", url, "--json"), cli("doctor", "--url", url)
    assert (health["store"], health["project"]) == (server.url, "default") and health["latency_ms"] > 0
    assert all(part in warning for part, warning in zip(warnings, health["warnings"], strict=True))
    assert "hunter2" not in text + str(health) and server.url in text


def test_doctor_warns_of_replicas_that_are_asked_for_and_missing(cli, redis_server, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_WAIT_FOR_REPLICAS", "1")
    assert "more replicas than are connected" in cli("doctor", "--url", redis_server.url)


def test_doctor_on_sqlite_and_on_a_server_that_is_down(cli, monkeypatch):
    assert "none found" in cli("doctor")
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.1")
    assert "hunter2" not in cli("doctor", "--url", f"redis://:hunter2@127.0.0.1:{free_port()}", status=1)


@pytest.mark.slow
def test_doctor_on_postgres_names_what_would_lose_data_and_no_password(cli, postgres_server):
    url = postgres_server.database(pgvector=False)
    health, text = cli("doctor", "--url", url, "--json"), cli("doctor", "--url", url)
    assert "PostgreSQL" in health["servers"][0] and health["collections"].startswith(
        f"0 collections in {health['store']}"
    )
    assert "none found" in text and "s3cret" not in text + str(health)
    lax = postgres_server.database(pgvector=False)
    postgres_server.run(f"ALTER DATABASE {lax.rpartition('/')[2]} SET synchronous_commit = off")
    (warning,) = cli("doctor", "--url", lax, "--json")["warnings"]
    assert "synchronous_commit off" in warning


def test_it_loads_nothing_slow_to_read_a_key(flow_memory):
    flow_memory.scope("project").put("k", "v")
    slow = {"prefect", "pydantic", "fastapi", "redis", "numpy", "yaml", "rich.table", "flow_memory.facts"}
    code = f"import sys; from flow_memory.cli.main import main; main(['get', 'k']); print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "v\nset()\n"


@also_on_postgres
def test_info_history_and_revert(cli, flow_memory):
    where = ("--deployment", "sync/production")
    for value in (1, 2):
        cli("put", "mark", value, "--json", "--history", 5, *where)
    assert cli("info", "mark", *where).splitlines()[::2] == [
        "Kind     value",
        "Expires  never",
        "By       outside a flow",
    ]
    assert (
        cli("info", "mark", "--json", *where)["written_at"] == cli("history", "mark", "--json", *where)[0]["written_at"]
    )
    assert cli("revert", "mark", *where) == "'mark' is 1 again.\n"
    assert [line.split()[-1] for line in cli("history", "mark", *where).splitlines()] == ["Value", "1", "2", "1"]
    assert cli("scopes", "--json") == [{"scope": "deployment", "name": "sync/production"}]
    for command in ("info", "history", "revert"):
        assert "'mark'" in cli(command, "mark", status=1)


@also_on_postgres
def test_one_item_is_added_or_removed(cli, flow_memory):
    cli("add-to-list", "files", "007")
    assert cli("add-to-list", "files", "-7", "--json") == {"added": True}
    assert "pass --json" in cli("remove-from-list", "files", "-7", status=1)
    cli("remove-from-list", "files", "007")
    for name in "ab":
        assert cli("add-to-dictionary", "flags", name, "true", "--json") == {"new": True}
    cli("remove-from-dictionary", "flags", "a")
    cli("remove-from-dictionary", "flags", "a", status=1)
    assert flow_memory.scope("project").get_many(["files", "flags"]) == {"files": [-7], "flags": {"b": True}}


@pytest.mark.parametrize(
    ("old", "command"), [(2, ["put", "k"]), ([2], ["add-to-list", "k"]), ({"a": 2}, ["add-to-dictionary", "k", "a"])]
)
def test_text_in_place_of_a_number_is_warned_of(cli, flow_memory, caplog, old, command):
    cli(*command, "text")
    cli(*command, "other text")
    flow_memory.scope("project").put("k", old)
    cli(*command, "3", "--json")
    assert not caplog.text
    cli(*command, "3")
    assert "text. To store a number or other JSON, pass --json." in caplog.text
