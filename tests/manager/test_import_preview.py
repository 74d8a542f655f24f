import json

import pytest


def test_the_preview_shows_what_is_passed_over_has_expired_or_is_overwritten(memory, ada):
    rex = memory.facts("ada", "rex")
    rex.update_identity({"tone": "warm"})
    fact = {"content": "Is away", "expires_at": "2020-01-01", "<mood>": "glad"}
    text = json.dumps({"format_version": 1, "identity": {"tone": "brief"}, "facts": [fact]})

    preview = ada.post("/import", data={"text": text, "agent": "rex"}).text

    for shown in ("Replaces: <bdi>warm", "Its expiry has passed", "Passed over", "&lt;mood&gt;"):
        assert shown in preview
    assert rex.identity() == {"tone": "warm"}


def confirm(client, preview, **fields):
    hidden = {name: client.hidden(preview, name) for name in ("preview", "seen")}
    return client.post("/import/confirm", data=hidden | fields)


@pytest.mark.parametrize("before", [{}, {"tone": "warm"}, {"tone": "brief"}])
def test_an_identity_value_that_the_preview_did_not_show_is_previewed_again(memory, ada, before):
    rex = memory.facts("ada", "rex")
    rex.update_identity({"role": "coach", **before})
    facts = [{"content": "Likes tea"}, {"content": "Likes rice"}]
    text = json.dumps({"format_version": 1, "identity": {"tone": "brief"}, "facts": facts})
    preview = ada.post("/import", data={"text": text, "agent": "rex"})
    rex.update_identity({"tone": "stern"})

    again = confirm(ada, preview, **{"keep-1": "on"})

    assert again.status_code == 409 and "Replaces: <bdi>stern" in again.text
    assert (rex.identity()["tone"], rex.get_memory()) == ("stern", [])
    rex.update_identity({"role": "tutor"})
    confirm(ada, again, **{"keep-0": "on", "keep-1": "on"})
    assert rex.identity() == {"role": "tutor", "tone": "brief"}
    assert [each.content for each in rex.get_memory()] == ["Likes rice"]


def test_a_confirmation_without_seen_replaces_whatever_is_there(memory, ada):
    rex = memory.facts("ada", "rex")
    text = json.dumps({"format_version": 1, "identity": {"tone": "brief"}, "facts": []})
    preview = ada.post("/import", data={"text": text, "agent": "rex"})
    rex.update_identity({"tone": "stern"})
    ada.post("/import/confirm", data={"preview": ada.hidden(preview, "preview")})
    assert rex.identity() == {"tone": "brief"}


def test_a_file_is_read_in_the_encoding_that_is_chosen(ada):
    files = {"file": ("notes.txt", b"\xe9t\xe9")}
    refused = ada.post("/import", files=files)
    assert refused.status_code == 422 and '<option value="cp1252"' in refused.text
    assert "été" in ada.post("/import", files=files, data={"encoding": "cp1252"}).text
    assert "not on offer" in ada.post("/import", files=files, data={"encoding": "rot13"}).text
    assert "été" in ada.post("/import", data={"text": "été", "encoding": "cp1251"}).text


def test_a_user_is_shown_their_own_text_whole_and_no_advice_for_developers(ada):
    text = json.dumps([{"content": "Likes tea", "category": "So. Pass x=1 to f(). Ok" * 3}])
    assert "So. Pass x=1 to f(). Ok" in ada.post("/import", data={"text": text}).text
    refused = ada.post("/import", files={"file": ("notes.txt", b"\xe9t\xe9")}).text
    assert "Set “Encoding” to “cp1252”" in refused and "encoding=" not in refused
    refused = ada.post("/import", data={"text": json.dumps({"format_version": 1, "identity": {"x" * 999: "y"}})}).text
    assert "999 characters" in refused and "FLOW_MEMORY" not in refused
