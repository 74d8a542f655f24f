"""Long texts are searched in parts, and the query's spelling comes first."""

import json

import pytest
import sqlalchemy as sa

from flow_memory.collections import vectors
from flow_memory.search import embeddings
from tests.collections import test_search
from tests.collections.test_search import EVERY_DATABASE, filled, found
from tests.search.test_accents import CASES

models = test_search.models
with_model = test_search.with_model
pytestmark = pytest.mark.usefixtures("models")

ANSWER = "If you forget your password, choose Reset on the sign-in page."
TOPIC = "Kites fly high. " * 60


def article(middle, before=40):
    return "Parcels leave our depot on weekdays. " * before + middle + " Invoices are sent monthly." * 20


def articles_in(memory):
    articles = memory.collection("articles")
    articles.create({"id": str, "title": str, "body": str, "user": str}, "id", search=["title", "body"], owner="user")
    return articles


def stored_passages(memory):
    def count(session):
        return session.execute(sa.select(sa.func.count()).select_from(session.tables("articles").passages)).scalar()

    return memory._collections.read(count)


@pytest.fixture
def no_keywords(models):
    """A query that has the meaning of `TOPIC`, and no word."""
    for model in models.values():
        model.embed = lambda texts, embed=model.embed: embed([TOPIC if each == "?" else each for each in texts])
    return "?"


@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
def test_keywords_give_the_passage_and_a_long_text_is_not_crowded_out(memory):
    articles = articles_in(memory)
    articles.put([{"id": f"n{n}", "title": "Password", "body": f"Rule {n}"} for n in range(100)])
    articles.put([{"id": f"r{n}", "title": "Forget", "body": f"Rule {n}"} for n in range(100)])
    articles.put({"id": "long", "title": "Forget a password?", "body": article(ANSWER, 700)})
    articles.put({"id": "apart", "title": "Manual", "body": "Forget. " + article("Password.")})
    first, second = articles.search("password forget", limit=2)
    assert first.record["id"] == "long" and ANSWER in first.passage and len(first.passage) <= 600
    assert first.passage in first.record["body"] and second.score < first.score
    assert articles.search("manual")[0].passage == "Manual"
    assert articles.search("password rule 7")[0].passage == "Password\nRule 7"


@EVERY_DATABASE
@pytest.mark.slow
def test_passages_follow_writes_filters_and_erasure(collections_url, with_model, no_keywords):
    memory = with_model("one")
    articles = articles_in(memory)
    articles.put([{"id": f"n{n}", "body": f"Kites cost {n}"} for n in range(40)])
    articles.put({"id": "ada", "user": "ada", "body": article(TOPIC * 40, 100)})
    articles.put({"id": "bo", "user": "bo", "body": article(TOPIC, 100)})
    hits = articles.search(no_keywords, limit=2)
    assert [hit.record["id"] for hit in hits] == ["ada", "bo"]
    assert all(hit.score > 0.71 and hit.passage.startswith("Kites") for hit in hits)
    assert found(articles, no_keywords, {"user": "bo"}) == ["bo"]
    articles.update("bo", {"body": article("Nothing.")})
    assert "bo" not in found(articles, no_keywords)
    memory.forget_user("ada")
    articles.remove("bo")
    assert stored_passages(memory) == 0
    articles.drop()
    assert articles_in(memory).search(no_keywords) == []


@EVERY_DATABASE
def test_records_embedded_whole_or_by_another_model_get_passages(
    collections_url, with_model, no_keywords, monkeypatch, caplog
):
    articles = articles_in(with_model("one"))
    articles.put({"id": "short", "body": "Kites"})
    articles.search("kites")
    with monkeypatch.context() as as_release_0_2:
        as_release_0_2.setattr(vectors, "embed_passages", lambda *_: ())
        articles.put([{"id": f"n{n}", "body": article(TOPIC, 100)} for n in range(4)])
    monkeypatch.setattr(vectors, "_SHARE", 10)
    assert found(articles, no_keywords, min_score=0.71) == ["n3"]
    assert "3 long records of 'articles' are not embedded in passages" in caplog.text
    assert (articles.embed(), articles.embed()) == (3, 0)
    assert len(found(articles, no_keywords, min_score=0.71)) == 4
    other = with_model("other").collection("articles")
    assert other.embed() == 5 and other.search(no_keywords)[0].passage.startswith("Kites")


@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
def test_a_text_that_changes_while_it_is_split_does_not_get_the_old_passages(collections_url, with_model, models):
    other, embed = articles_in(with_model("off")), models["one"].embed

    def interrupted(texts):
        if len(texts) > 1:
            other.update("long", {"body": "Short now"})
        return embed(texts)

    models["one"].embed = interrupted
    memory = with_model("one")
    memory.collection("articles").put({"id": "long", "body": article(TOPIC)})
    assert stored_passages(memory) == 0


@pytest.mark.slow
@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
def test_a_match_far_into_a_text_is_found_by_meaning_and_the_tool_shows_it(collections_url, with_model):
    memory = with_model(embeddings.DEFAULT_MODEL)
    articles = articles_in(memory)
    articles.put([{"id": "a", "body": article("Ice melts.")}, {"id": "b", "body": article(ANSWER, 700)}])
    open_search, _ = memory.collection_tools(["articles"])
    best = open_search("articles", query="lost login credentials")["records"][0]
    assert best["id"] == "b" and ANSWER in best["body"] and len(best["body"]) < 2100


@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
def test_the_tool_keeps_each_passage_whole_and_cuts_only_searched_fields(memory):
    notes = memory.collection("notes")
    notes.create({"lines": list, "copy": str}, search=["lines"])
    notes.put([{"lines": [article("", 80), ANSWER], "copy": article(ANSWER, 80)}] * 35)
    open_search, _, put_records, _ = memory.collection_tools(["notes"], writes=True)
    result = open_search("notes", query="forget password", limit=35)
    assert all(ANSWER in record["lines"] for record in result["records"]) and len(json.dumps(result)) < 21_000
    (record,) = open_search("notes", query="forget password", limit=1)["records"]
    assert record["copy"] == article(ANSWER, 80) and "cut for display" in put_records("notes", record)["error"]


@pytest.mark.parametrize(
    ("collections_url", "model"),
    [("sqlite", "one"), pytest.param("postgres", "off", marks=pytest.mark.slow)],
    indirect=["collections_url"],
)
def test_the_exact_spelling_comes_first_however_many_have_another(collections_url, with_model, model):
    notes = filled(with_model(model))
    for query, exact, other in CASES:
        notes.put([{"id": "exact", "text": exact}, {"id": "other", "text": other}])
        hits = notes.search(query, {"id": {"$in": ["exact", "other"]}})
        assert [hit.record["id"] for hit in hits] == ["exact", "other"] and hits[0].score >= hits[1].score > 0, query
    notes.put([{"id": f"n{n}", "text": "bạn"} for n in range(120)] + [{"id": "tag", "tags": ["Ai BÁN gì ở đây"]}])
    assert set(found(notes, "bán")[:2]) == {"exact", "tag"}
    assert notes.search("creme brulee")[0].score > 0.9
