import json

import pytest

from flow_memory import FlowMemoryError, InvalidInput, LimitExceeded, Memory
from flow_memory.facts.files.extraction import PIECE_BYTES
from flow_memory.files.text import MAX_FILE_BYTES
from tests.facts.scripted_model import ScriptedModel, Silence, Status, completion

TWO_PIECES = "I like tea. " * 250 + "\n\n" + "I have a cat. " * 200


def found(*pairs):
    return {"facts": [{"content": content, "category": category} for category, content in pairs]}


def stored(facts):
    return sorted((item.category, item.content) for item in facts.get_memory())


@pytest.fixture
def facts(tmp_path):
    return Memory(f"sqlite:///{tmp_path / 'memory.db'}").facts(user_id="dana")


def test_facts_are_sorted_into_existing_or_new_categories(facts):
    facts.create_category("code_style")
    answer = found(
        ("Code-Styles", " Prefers tabs "), ("Home Life", "Has a cat"), ("?", "Is tall"), ("a", "has a cat."), ("b", "…")
    )
    with ScriptedModel(Status(429), "Here you are!", answer) as server:
        facts.import_text("I am tall, use tabs and have a cat.", model=server.model)
    assert stored(facts) == [("code_style", "Prefers tabs"), ("general", "Is tall"), ("home_life", "Has a cat")]
    assert "code_style" in server.requests[0]["messages"][0]["content"]


def test_a_preview_stores_nothing_and_can_then_be_stored_as_it_was(facts, tmp_path):
    path = tmp_path / "chat.html"
    path.write_text("J'aime le café.", encoding="utf-16")
    with ScriptedModel(found(("food", "Aime le café"))) as server:
        preview = facts.import_file(path, model=server.model, dry_run=True)
        assert [draft.content for draft in preview.added] == ["Aime le café"]
        assert facts.categories() == {}
        facts.import_document(preview.document)
    assert stored(facts) == [("food", "Aime le café")]
    assert server.prompts == ["J'aime le café."]


def test_long_text_goes_in_pieces_with_progress(facts):
    steps = []
    with ScriptedModel(found(("drinks", "Likes tea")), found(("pets", "Has a cat"), ("food", "Likes tea"))) as server:
        facts.import_text(TWO_PIECES, model=server.model, progress=lambda *step: steps.append(step))
    assert steps == [(0, 2), (1, 2), (2, 2)]
    assert server.prompts == [paragraph.strip() for paragraph in TWO_PIECES.split("\n\n")]
    assert "drinks" in server.requests[1]["messages"][0]["content"]
    assert stored(facts) == [("drinks", "Likes tea"), ("pets", "Has a cat")]


@pytest.mark.parametrize(
    ("text", "end"), [("茶" * 3000, "茶"), ("お茶が好き。" * 500, "。"), ("I like tea. " * 700, ".")], ids=range(3)
)
def test_cutting_loses_nothing_and_keeps_sentences_whole(facts, text, end):
    with ScriptedModel(found()) as server:
        assert facts.import_text(text, model=server.model).added == []
    assert "".join(server.prompts).replace(" ", "") == text.replace(" ", "")
    assert all(len(piece.encode()) <= PIECE_BYTES and piece.endswith(end) for piece in server.prompts)


@pytest.mark.parametrize(
    "failure",
    [Status(429), pytest.param(Silence(), marks=pytest.mark.slow), '{"facts": [{"content": "Has', {"facts": "none"}],
)
def test_a_failure_in_a_later_piece_stores_nothing(tmp_path, monkeypatch, failure):
    monkeypatch.setenv("FLOW_MEMORY_MODEL_TIMEOUT", "2" if isinstance(failure, Silence) else "60")
    facts = Memory(f"sqlite:///{tmp_path / 'memory.db'}").facts(user_id="dana")
    with (
        ScriptedModel(found(("food", "Likes tea")), failure) as server,
        pytest.raises(FlowMemoryError, match=r"piece 2 of 2\. Nothing was stored"),
    ):
        facts.import_text(TWO_PIECES, model=server.model)
    assert facts.categories() == {}


def test_text_that_is_empty_or_too_long_is_not_sent(facts):
    with ScriptedModel(found()) as server:
        with pytest.raises(InvalidInput, match="empty"):
            facts.import_text(" \n", model=server.model)
        with pytest.raises(LimitExceeded):
            facts.import_text("a" * (MAX_FILE_BYTES + 1), model=server.model)
    assert server.requests == []


def test_what_the_text_does_not_say_is_passed_over(facts):
    kept = ["Lives in Porto", "The user has 3 children", "Runs marathons"]
    dropped = ["Does not like cilantro", "Lives in Lisbon", "Has 12 children", "Enjoys long walks on the beach"]
    with ScriptedModel(found(*(("general", each) for each in kept + dropped))) as server:
        report = facts.import_text("We live in Porto with our three children. I ran a marathon.", model=server.model)
    assert [draft.content for draft in report.added] == kept
    assert all(each in note for each, note in zip(dropped, report.passed_over, strict=True))
    assert (server.requests[0]["temperature"], server.requests[0]["max_tokens"]) == (0, 244)


def test_an_answer_that_is_cut_off_is_an_error(facts):
    cut = completion({"model": "m"}, found(("food", "Likes tea")))
    cut["choices"][0]["finish_reason"] = "length"
    with ScriptedModel(Status(200, json.dumps(cut))) as server, pytest.raises(FlowMemoryError, match="MAX_TOKENS"):
        facts.import_text("I like tea.", model=server.model)
    assert len(server.requests) == 1


@pytest.mark.parametrize("format", ["json", "markdown"])
def test_an_agents_export_keeps_its_owners_though_a_model_is_given(flow_memory, format):
    source, target = flow_memory.facts("ada", "coach"), flow_memory.facts("bob", "coach")
    source.remember_agent_fact("A private note")
    with ScriptedModel(found(("general", "A private note"))) as server:
        target.import_text(source.export(format), model=server.model)
    assert [item.owner for item in target.get_memory()] == ["self"] and server.requests == []
