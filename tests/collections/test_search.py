"""Search by keywords and by meaning."""

import subprocess
import sys
import zlib
from functools import partial

import numpy as np
import pytest

from flow_memory import InvalidInput, LimitExceeded, Memory
from flow_memory.admin.health import check_health
from flow_memory.search import embeddings
from flow_memory.search.vectors import encoded, matrix_of

EVERY_DATABASE = pytest.mark.parametrize(
    "collections_url",
    ["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "pgvector"))],
    indirect=True,
)
TEXTS = {
    "fish": "We ship frozen fish in refrigerated trucks",
    "dog": "Has a dog named Biscuit",
    "code": "After a long call about the contract, the lease and the new office, they finally settled INV-2041",
    "near": "Invoice INV-2014",
    "parts": "INV 7 of 2041",
    "name": "The meeting about next year's logistics budget was chaired by Rose Baker",
    "roses": "A baker who grows a rose",
    "accents": "Crème brûlée à São Paulo",
    "chinese": "我们在北京开了一家新的冷链仓库",
    "thai": "บริษัทขนส่งอาหารแช่แข็ง",
    "russian": "Доставка рыбы",
    "syntax": 'Writes C++ and "NEAR" NOT x:y',
}


def filled(memory):
    notes = memory.collection("notes")
    notes.create({"id": str, "text": str, "tags": list, "group": int}, key="id", search=["text", "tags"])
    notes.put([{"id": key, "text": text} for key, text in TEXTS.items()])
    return notes


def found(collection, *args, **kwargs):
    return [hit.record["id"] for hit in collection.search(*args, **kwargs)]


@pytest.fixture
def with_model(monkeypatch):
    def use(name):
        monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", name)
        return Memory()

    return use


class Hashed:
    """A text's vector is the sum of a random one for each word, about a common centre as a real model's are."""

    def __init__(self, name, dimensions):
        self.name, self._dimensions, self.texts = name, dimensions, []

    def embed(self, texts):
        self.texts += texts
        return [encoded(2 + sum(map(self._of_word, text.split()))) for text in texts]

    def _of_word(self, word):
        return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(self._dimensions, np.float32)


@pytest.fixture
def models(monkeypatch):
    made = {name: Hashed(name, dimensions) for name, dimensions in (("one", 200), ("other", 40))}
    monkeypatch.setattr(embeddings, "_loaded", dict(made))
    return made


@EVERY_DATABASE
@pytest.mark.parametrize("model", ["off", embeddings.DEFAULT_MODEL])
def test_words_in_any_script_and_exact_codes_come_first(collections_url, with_model, model):
    notes = filled(with_model(model))
    for query, first in [
        ("shipping FISH", "fish"),
        ("INV-2041", "code"),
        ("has invoice inv-2041 been paid?", "code"),
        ("Rose Baker", "name"),
        ("creme brulee", "accents"),
        ("冷链", "chinese"),
        ("แช่แข็ง", "thai"),
        ("доставка", "russian"),
        ("c++", "syntax"),
        ('"NEAR" NOT (x:y* & | ! \\ \' \0', "syntax"),
    ]:
        assert found(notes, query)[0] == first, query
    assert found(notes, "zxqv blorp", min_score=0.3) == found(notes, "?!", min_score=0.3) == []
    assert found(notes, "pets", min_score=0.2) == ([] if model == "off" else ["dog"])


@pytest.mark.slow
@pytest.mark.parametrize("model", ["off", "one"])
def test_every_database_gives_the_same_scores(tmp_path, postgres_url, project, with_model, models, model):
    with_model(model)
    results = []
    for url in (f"sqlite:///{tmp_path}/records.db", postgres_url(False), postgres_url(True)):
        notes = filled(Memory(collections_url=url))
        notes.put([{"id": f"n{n}", "text": f"fish w{n % 7} w{n % 11} " + "more " * (n % 5)} for n in range(150)])
        hits = [hit for query in ("fish w3", "w1 w2 dog", "more") for hit in notes.search(query)]
        results.append(([hit.record for hit in hits], [hit.score for hit in hits]))
    for records, scores in results[1:]:
        assert (len(records), records, scores) == (30, results[0][0], pytest.approx(results[0][1], abs=1e-4))


@pytest.mark.parametrize("model", ["off", "one"])
def test_the_record_that_is_the_code_comes_before_those_that_mention_it(collections_url, with_model, models, model):
    notes = filled(with_model(model))
    notes.put([{"id": f"n{number}", "text": "credit for INV-2041"} for number in range(200)])
    notes.put({"id": "itself", "tags": ["INV-2041"], "text": TEXTS["name"]})
    assert found(notes, "INV-2041")[0] == found(notes, "credit for INV-2041, please")[0] == "itself"


def test_the_index_follows_each_write(memory):
    notes = filled(memory)
    notes.update("dog", {"text": "Has a cat", "tags": ["tabby", {"vet": "Okoro"}]})
    notes.put({"id": "fish"})
    notes.remove("russian")
    assert [found(notes, query) for query in ("dog", "cats", "okoro", "fish", "рыбы")] == [[], ["dog"], ["dog"], [], []]


def test_what_cannot_be_searched_is_named(memory, companies):
    notes = filled(memory)
    for call, error, message in [
        (lambda: companies.search("Frio"), InvalidInput, "no field to search"),
        (lambda: notes.search(" "), InvalidInput, "use find"),
        (lambda: notes.search("x", min_score=50), InvalidInput, "from 0 to 1"),
        (lambda: notes.search("x" * 20_001), LimitExceeded, "20,000"),
        (notes.embed, InvalidInput, "no embedding model"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.slow
def test_very_long_texts_words_and_queries_are_found(memory):
    notes = filled(memory)
    long = " ".join(f"w{number}" for number in range(100_000))
    notes.put({"id": "long", "text": f"{long} {'x' * 5000}"})
    assert found(notes, "w99999") == found(notes, "x" * 5000) == found(notes, long[:20_000]) == ["long"]


def many(count):
    words = np.random.default_rng(1).integers(300, size=(count, 4))
    return [
        {"id": f"n{n}", "text": " ".join(f"w{each}" for each in row), "group": n % 100} for n, row in enumerate(words)
    ]


@EVERY_DATABASE
@pytest.mark.slow
def test_a_filter_applies_before_the_limit_and_the_nearest_are_found(collections_url, with_model, models):
    notes, records = filled(with_model("one")), many(4500)
    notes.remove_where({})
    notes.put(records)
    matrix = matrix_of(models["one"].embed([record["text"] for record in records]))
    # These have the vectors of words, and no keyword.
    queries = {"?" * number: models["one"].embed([f"w{number} w{number + 50}"])[0] for number in range(1, 16)}
    models["one"].embed = lambda texts: [queries[text] for text in texts]

    def share_found(where, groups):
        right = 0
        for query, vector in queries.items():
            cosines = np.where(np.isin(np.arange(len(records)) % 100, groups), matrix @ matrix_of([vector])[0], -1)
            hits = found(notes, query, where)
            assert len(hits) == 10
            right += sum(cosines[int(key[1:])] >= np.sort(cosines)[-10] - 1e-4 for key in hits)
        return right / (10 * len(queries))

    assert share_found(None, range(100)) >= 0.95
    for groups in (range(1), range(10), range(60)):
        assert share_found({"group": {"$in": groups}}, groups) >= 0.95
    notes.remove_where({"group": {"$gt": 1}})
    assert share_found(None, range(2)) >= 0.95


@EVERY_DATABASE
def test_texts_are_embedded_as_they_are_written_and_only_when_they_change(collections_url, with_model, models):
    notes, reports = filled(with_model("one")), []
    notes.put(many(300), progress=lambda *report: reports.append(report))
    assert reports == [(0, 300), (256, 300), (300, 300)]
    models["one"].texts.clear()
    notes.put(many(300))
    notes.update("dog", {"group": 1})
    notes.update("fish", {"text": "changed"})
    assert found(notes, "changed")[0] == "fish" and models["one"].texts == ["changed", "changed"]


@EVERY_DATABASE
def test_records_of_no_model_or_another_are_caught_up_a_share_at_a_time(collections_url, with_model, models, caplog):
    filled(with_model("other")).put(many(300))
    with_model("off").collection("notes").put(many(700)[300:])
    notes = with_model("one").collection("notes")
    assert found(notes, "dog")[0] == "dog"
    assert len(models["one"].texts) == 513 and "200 records of 'notes' are not embedded yet" in caplog.text
    assert (notes.embed(), notes.embed()) == (200, 0)
    caplog.clear()
    assert notes.search(TEXTS["dog"])[0].score > 0.98 and caplog.text == ""


@EVERY_DATABASE
def test_a_text_that_changes_while_it_is_embedded_does_not_get_the_old_vector(collections_url, with_model, models):
    other, embed = filled(with_model("off")), models["one"].embed

    def interrupted(texts):
        other.update("dog", {"text": "Has a cat"})
        return embed(texts)

    models["one"].embed = interrupted
    notes = with_model("one").collection("notes")
    assert (notes.embed(), notes.embed()) == (len(TEXTS), 1)


def test_a_model_that_cannot_load_does_not_fail_a_stored_write(memory, with_model, tmp_path, caplog):
    assert filled(with_model(str(tmp_path))).count() == len(TEXTS) and "not yet embedded" in caplog.text


@EVERY_DATABASE
@pytest.mark.slow
def test_another_processs_write_is_found_by_the_next_search(collections_url, with_model):
    notes = filled(with_model(embeddings.DEFAULT_MODEL))
    assert found(notes, "musical instrument", min_score=0.3) == []
    code = "import flow_memory; flow_memory.Memory().collection('notes').put({'id': 'new', 'text': 'Plays the violin'})"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert found(notes, "musical instrument", min_score=0.3) == ["new"]


@pytest.mark.slow
def test_search_does_without_a_pgvector_that_the_role_may_not_use(
    postgres_server, with_model, models, tmp_path, monkeypatch
):
    url = postgres_server.database(pgvector=True)
    role = url.rpartition("/")[2]
    as_admin = partial(postgres_server.run, url=url.replace(f"//{role}:", "//postgres:"))
    as_admin(f"ALTER ROLE {role} NOSUPERUSER; CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
    monkeypatch.setenv("FLOW_MEMORY_URL", f"sqlite:///{tmp_path}/memory.db")
    monkeypatch.setenv("FLOW_MEMORY_COLLECTIONS_URL", url)
    memory = with_model("one")
    expected = found(filled(memory), "frozen trucks")
    assert expected[0] == "fish"
    remedy = f"GRANT USAGE ON SCHEMA extensions TO {role}"
    health = check_health(memory)
    assert "without pgvector" in health.collections and any(remedy in note for note in health.notes)

    as_admin(remedy)
    granted = Memory(project="granted", collections_url=f"{url}?application_name=restarted")
    notes, health = filled(granted), check_health(granted)
    assert "with pgvector" in health.collections and not any(remedy in note for note in health.notes)
    as_admin(f"REVOKE USAGE ON SCHEMA extensions FROM {role}")
    assert found(notes, "frozen trucks") == expected
    notes.put({"id": "new", "text": "Sells kites"})
    assert found(notes, "kites")[0] == "new" and notes.embed() == 0
