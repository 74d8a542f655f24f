import subprocess
import sys

import pytest

from flow_memory import InvalidInput, Memory


def test_with_no_set_up_a_later_process_finds_the_value_and_prefect_is_not_imported(monkeypatch, tmp_path):
    monkeypatch.delenv("FLOW_MEMORY_URL")
    for variable in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    code = (
        "import sys, flow_memory; print(flow_memory.Memory().scope('project').increment('n'), 'prefect' in sys.modules)"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)]
    assert outputs == ["1 False\n", "2 False\n"]
    assert len(list(tmp_path.rglob("memory.db"))) == 1


def test_a_block_without_a_url_does_not_fall_back_to_sqlite(monkeypatch):
    monkeypatch.delenv("FLOW_MEMORY_URL")
    monkeypatch.setenv("FLOW_MEMORY_BLOCK", "production")
    with pytest.raises(InvalidInput, match=r"flow_memory\.nodes\.memory\(\)"):
        Memory()


@pytest.mark.parametrize(("name", "value"), [("RUN_TTL", "0"), ("TIMEOUT", "soon"), ("PROJECT", ""), ("URL", "")])
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"FLOW_MEMORY_{name}", value)
    with pytest.raises(InvalidInput, match=f"FLOW_MEMORY_{name}"):
        Memory()


@pytest.mark.parametrize("arguments", [("group",), ("group", ""), ("run",), ("project", "x"), ("global",)])
def test_a_scope_needs_its_own_kind_of_name(flow_memory, arguments):
    with pytest.raises(InvalidInput, match=r"Pass|Call"):
        flow_memory.scope(*arguments)


@pytest.mark.parametrize("attempt", range(2))
def test_the_fixture_gives_each_test_an_empty_memory(flow_memory, attempt):
    assert Memory().scope("project").increment("n") == 1
    assert flow_memory.scope("project").get("n") == 1


@pytest.mark.parametrize(
    "url",
    [
        "redis://127.0.0.1:1?db={}",
        "unix:///nowhere/redis.sock?db={}",
        "postgresql://role{}:secret@127.0.0.1:1",
        "postgresql:///memory?service=service{}",
    ],
)
def test_two_databases_never_share_the_location_by_which_caches_tell_them_apart(url):
    one, two = (Memory(url.format(number)).location for number in (1, 2))
    assert one != two and "secret" not in one
