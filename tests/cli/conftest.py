import json

import pytest

from flow_memory.cli.main import main


@pytest.fixture
def cli(capsys, flow_memory):
    def run(*arguments, status=0):
        capsys.readouterr()  # what the test itself has logged
        assert main([str(each) for each in arguments]) == status
        out, err = capsys.readouterr()
        if status:
            assert out == "" and err.startswith("flow-memory: ") and err.count("\n") == 1
            return err
        return json.loads(out) if "--json" in arguments else out

    return run
