import json

import pytest

from flow_memory.nodes import current, memory_flow
from flow_memory.nodes.masking import is_secret, masked
from flow_memory.nodes.snapshot import CAP

VALUE = {"user": "ada", "db": [{"Password": {"a": 'hunter"2'}, "note": '"token": 5'}], "x-api-key": ["hunter"], "n": 1}


def test_names_say_whether_a_value_is_secret():
    secret = ["password", "DB_PASSWORD", "apiKey", "APIKEY", "client_secret", "refresh-token", "Authorization", "pwd2"]
    secret += "db_creds", "jwt", "sshKey", "ENCRYPTION_KEY"
    plain = ["key", "author", "max_tokens", "secretary", "primary_key", "user"]
    assert [name for name in secret + plain if is_secret(name)] == secret


def test_secrets_are_masked_at_any_depth_and_wherever_the_text_is_cut():
    text = json.dumps(VALUE)
    assert json.loads(masked(text)) == VALUE | {
        "db": [{"Password": "********", "note": '"token": 5'}],
        "x-api-key": "********",
    }
    assert not any("hun" in masked(text[:length]) for length in range(len(text)))


@pytest.mark.slow
def test_the_artifact_shows_no_secret_and_keeps_to_its_size(flow_store, snapshots):
    @memory_flow
    def run():
        current().put("login", VALUE)
        current().put("api_token", "hunter")
        current().put("many", [{"pwd": 1}] * 9000)

    (artifact,) = snapshots(run(return_state=True))
    assert "hunter" not in artifact and '"user":"ada"' in artifact and '"api_token": "********"' in artifact
    assert len(artifact.encode()) <= CAP and "1 are shortened" in artifact
