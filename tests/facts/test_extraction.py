import pytest

from flow_memory import FlowMemoryError, InvalidInput, LimitExceeded, Memory
from flow_memory.facts.files.extraction import PIECE_BYTES
from flow_memory.files.text import MAX_FILE_BYTES
from tests.facts.scripted_model import ScriptedModel, Silence, Status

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


@pytest.mark.parametrize("failure", [Status(429), Silence(), '{"facts": [{"content": "Has', {"facts": "none"}])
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
