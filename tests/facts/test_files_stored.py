"""Export and import through the public calls."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flow_memory import InvalidInput, Memory
from flow_memory.cli import facts as commands
from flow_memory.facts.file_import import IdentityChange
from flow_memory.facts.files.document import FORMATS
from tests.facts.scripted_model import ScriptedModel


def essence(facts):
    items = sorted((item.owner, item.category, item.content) for item in facts.get_memory())
    return items, facts.categories(), facts.identity()


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_moves_to_another_user_and_a_second_import_adds_nothing(memory, tmp_path, format):
    source, target = memory.facts("dana", "rex"), memory.facts("sam", "rex")
    source.add_memory("1. Prefers tabs\n# always", category="code_style", expires_at=timedelta(days=1))
    source.add_memory("Reviews tests first", owner="self")
    source.create_category("travel")
    source.update_identity({"name": "Rex"})
    path = tmp_path / f"facts.{format}"
    path.write_text(source.export(format), encoding="utf-8")

    assert len(target.import_file(path).added) == 2
    again = target.import_file(path)

    assert (len(again.added), len(again.skipped)) == (0, 2)
    assert essence(target) == essence(source)
    assert [item.content for item in memory.facts("sam", "other").get_memory()] == ["1. Prefers tabs\n# always"]
    if format in ("json", "yaml"):
        assert set(target.get_memory()) == set(source.get_memory())


def test_the_report_has_what_an_older_export_changes_in_the_identity(memory):
    facts = memory.facts("dana", "rex")
    facts.update_identity({"name": "Rex", "tone": "brief"})
    older = facts.export()
    facts.update_identity({"tone": "warm"})
    change = [IdentityChange("tone", "warm", "brief")]

    assert (facts.import_text(older, dry_run=True).identity_changes, facts.identity()["tone"]) == (change, "warm")
    assert (facts.import_text(older).identity_changes, facts.identity()["tone"]) == (change, "brief")
    assert facts.import_text(older).identity_changes == []


def test_an_expiry_that_has_passed_is_reported_and_changes_no_stored_fact(memory):
    facts = memory.facts("dana")
    stored = facts.add_memory("Lives in Porto")
    records = [
        {"content": "Lives in Porto", "expires_at": "2020-01-01"},
        {"content": "lives in Porto!", "item_id": stored.item_id, "expires_at": "2020-01-01"},
        {"content": "Is at the fair", "expires_at": datetime.now(UTC).date().isoformat(), "note": "x"},
    ]
    report = facts.import_text(json.dumps(records))
    facts.compact()

    assert [draft.content for draft in report.expired] == ["Lives in Porto", "lives in Porto!"]
    assert report.passed_over == ['The field "note" was passed over.']
    assert [item.content for item in facts.get_memory() if item != stored] == ["Is at the fair"]
    assert stored in facts.get_memory()


def test_a_bad_file_stores_nothing(memory):
    facts = memory.facts("dana")
    with pytest.raises(InvalidInput, match="line 3"):
        facts.import_text('## Food\n- Likes tea\n- escaped: "Has a cat')
    assert facts.categories() == {}


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=10)
@given(st.lists(st.tuples(st.text().filter(str.strip), st.sampled_from(["user", "self"])), max_size=4))
def test_whatever_was_stored_comes_back(tmp_path, format, written):
    memory = Memory(f"sqlite:///{tmp_path / 'memory.db'}")
    source, target = memory.facts(uuid.uuid4(), "rex"), memory.facts(uuid.uuid4(), "rex")
    for content, owner in written:
        source.add_memory(content, owner=owner)
    target.import_text(source.export(format))
    assert essence(target) == essence(source)


def test_the_command_says_what_is_passed_over_has_expired_or_is_overwritten(flow_memory, tmp_path, capsys):
    flow_memory.facts("dana", "rex").update_identity({"tone": "warm"})
    path = tmp_path / "facts.yaml"
    text = "identity: {tone: brief}\nfacts:\n- {content: Is at the café, expires_at: 2020-01-01, mood: glad}"
    path.write_bytes(text.encode("cp1252"))

    commands.import_(path, encoding="cp1252", whose=commands.Whose(user="dana", agent="rex"))

    assert capsys.readouterr().out.splitlines() == [
        'The field "mood" was passed over.',
        "The expiry of 'Is at the café' has passed (2020-01-01 23:59 UTC).",
        "The identity's 'tone' changed from 'warm' to 'brief'.",
        "Added 1 fact; 0 known already.",
    ]


@pytest.mark.parametrize(
    ("format", "edit"),
    [
        *((format, lambda text: f"\n{text}") for format in FORMATS),
        *((format, lambda text: text.encode("utf-16")) for format in FORMATS),
        *((format, lambda text: f"# backup\n{text}") for format in ("yaml", "markdown", "txt")),
        ("json", lambda text: json.dumps(json.loads(text), sort_keys=True)),
    ],
)
def test_an_edited_export_keeps_its_owners_though_a_model_is_given(memory, format, edit):
    source, target = memory.facts("dana", "rex"), memory.facts("sam", "rex")
    source.remember_agent_fact("Private note here")
    with ScriptedModel({"facts": []}) as server:
        target.import_text(edit(source.export(format)), model=server.model)
    assert [(item.owner, item.content) for item in target.get_memory()] == [("self", "Private note here")]
    assert server.requests == []


def test_a_json_export_below_a_remark_is_refused_and_not_shared(memory):
    source = memory.facts("dana", "rex")
    source.remember_agent_fact("Private note here")
    with pytest.raises(InvalidInput, match=r"line 1: .*Remove the comment"):
        memory.facts("sam", "rex").import_text(f"# backup\n{source.export('json')}")
