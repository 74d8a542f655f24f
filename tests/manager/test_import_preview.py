import json


def test_the_preview_shows_what_is_passed_over_has_expired_or_is_overwritten(memory, ada):
    rex = memory.facts("ada", "rex")
    rex.update_identity({"tone": "warm"})
    fact = {"content": "Is away", "expires_at": "2020-01-01", "<mood>": "glad"}
    text = json.dumps({"format_version": 1, "identity": {"tone": "brief"}, "facts": [fact]})

    preview = ada.post("/import", data={"text": text, "agent": "rex"}).text

    for shown in ("Replaces: <bdi>warm", "Its expiry has passed", "Passed over", "&lt;mood&gt;"):
        assert shown in preview
    assert rex.identity() == {"tone": "warm"}
