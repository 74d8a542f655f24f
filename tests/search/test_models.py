"""Loading the real embedding model, and searching with it through `Memory`."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from flow_memory import InvalidInput, Memory
from flow_memory.facts.layout import partition_of
from flow_memory.search.embeddings import DEFAULT_MODEL, load_embedder
from flow_memory.search.model_files import model_files
from flow_memory.search.vectors import decoded
from flow_memory.settings import Settings

FACTS = ["Has a dog named Biscuit", "Is allergic to peanuts", "Drives a Honda Civic", "Works at Shopify"]
SEARCH = """
import sys
from flow_memory import Memory
facts = Memory().facts("u")
facts.add_memory("Has a dog")
for query in ("pets", "dog"):
    print(len(facts.get_memory(query=query)), end=" ")
"""
WITHOUT_EXTRA = (
    "import sys; sys.modules.update(dict.fromkeys(['numpy', 'onnxruntime', 'tokenizers', 'huggingface_hub']))"
)


def load(choice):
    return load_embedder(Settings(embeddings=str(choice)))


@pytest.fixture(scope="module")
def embedder():
    return load(DEFAULT_MODEL)


@pytest.fixture
def folder(tmp_path):
    files, folder = model_files(DEFAULT_MODEL, has_no_pooling_file=True), tmp_path / "model"
    folder.mkdir()
    for path in (files.weights, files.tokenizer):
        (folder / path.name).symlink_to(path.resolve())
    return folder


def pool_by_first_token(folder):
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    return folder


@pytest.fixture
def empty_hub():
    """A hub that has no model, and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@pytest.fixture
def python(project):
    def run(code, **variables):
        environment = {**os.environ, "FLOW_MEMORY_EMBEDDINGS": "", **variables}
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def open_facts(real_url, project, monkeypatch):
    def open_(model=DEFAULT_MODEL):
        monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", str(model))
        return Memory(real_url).facts("u")

    return open_


def best(facts, query):
    return [item.content for item in facts.get_memory(query=query, limit=1)]


def stored_models(facts):
    return {item_id: stored["model"] for item_id, stored in facts._repository.scan(partition_of(None).vectors)}


@pytest.mark.parametrize("choice", ["off", "OFF", " Off "])
def test_off_loads_no_model(choice):
    assert load(choice) is None


def test_cosines_are_those_known_for_the_model(embedder):
    dark, likes, berlin, lisbon = map(
        decoded, embedder.embed(["Prefers dark mode", "Likes dark mode", "Lives in Berlin", "Moved to Lisbon"])
    )
    assert [dark @ dark, dark @ likes, berlin @ lisbon] == pytest.approx([1, 0.91, 0.41], abs=0.02)


def test_a_vector_depends_on_neither_batch_nor_thread(embedder):
    texts = [*FACTS, FACTS[0], "", "北京", "long " * 2000]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: decoded(embedder.embed([text])[0]), texts))
    assert np.allclose([decoded(each) for each in embedder.embed(texts)], alone, atol=1e-3)
    assert embedder.embed([]) == []


def test_texts_that_the_model_cannot_read_are_not_alike(embedder):
    snakes, ghosts = map(decoded, embedder.embed(["กลัวงูมาก", "กลัวผีมาก"]))
    assert snakes @ ghosts == 0


def test_a_folder_loads_once_under_a_name_of_its_own(embedder, folder):
    assert load(folder) is load(folder)
    assert load(folder).name != embedder.name
    assert load(folder).embed(FACTS) == embedder.embed(FACTS)


def test_a_model_changed_in_place_gets_another_name(folder):
    assert model_files(str(folder)).name != model_files(str(pool_by_first_token(folder))).name


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.onnx", None, "it has no onnx/model.onnx"),
        ("tokenizer.json", None, "it has no tokenizer.json"),
        ("model.onnx", "damaged", "cannot be loaded"),
        ("tokenizer.json", "{", "cannot be loaded"),
    ],
)
def test_a_broken_folder_is_refused_with_the_remedy(folder, file, content, cause):
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    with pytest.raises(InvalidInput, match=f"{re.escape(cause)}.*FLOW_MEMORY_EMBEDDINGS"):
        load(folder)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="no such folder"):
        load(tmp_path / "missing")


def test_the_plain_install_ranks_by_keywords_in_silence(python):
    result = python(WITHOUT_EXTRA + SEARCH)
    assert (result.stdout, result.stderr) == ("0 1 ", "")


def test_a_chosen_model_asks_for_the_extra(python):
    assert "prefect-flow-memory[semantic]" in python(WITHOUT_EXTRA + SEARCH, FLOW_MEMORY_EMBEDDINGS="a/b").stderr


@pytest.mark.slow
def test_a_cached_model_loads_without_the_hub(embedder, python, empty_hub):
    address, requests = empty_hub
    assert python(SEARCH, HF_ENDPOINT=address).stdout == "1 1 "
    assert requests == []


@pytest.mark.slow
def test_only_the_default_model_gives_way_to_keywords(python, empty_hub, tmp_path):
    hub = {"HF_ENDPOINT": empty_hub[0], "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    result = python(SEARCH, **hub)
    assert (result.stdout, result.stderr.count("keywords alone")) == ("0 1 ", 1)
    assert "InvalidInput: The embedding model 'a/b'" in python(SEARCH, FLOW_MEMORY_EMBEDDINGS="a/b", **hub).stderr


def test_facts_are_found_by_meaning(open_facts):
    facts = open_facts()
    for content in FACTS:
        facts.add_memory(content)
    assert [best(facts, query)[0] for query in ("pets", "What food must I avoid?", "car", "employer")] == FACTS
    assert best(open_facts("off"), "pets") == []


def test_keywords_still_find_what_the_model_misreads(open_facts):
    facts = open_facts()
    wanted = {"งู": "กลัวงูมาก", "🍕": "Loves 🍕", "restaurnt": "Owns a restaurant", "1234567": "Ticket 1234567"}
    for content in ["กลัวผีมาก", "Loves 🍣", "Needs rest", "Ticket 1234568", *wanted.values()]:
        facts.add_memory(content)
    assert {query: best(facts, query)[0] for query in wanted} == wanted


@pytest.mark.parametrize(
    ("model", "query"), [("off", "dog"), pytest.param(DEFAULT_MODEL, "pets", marks=pytest.mark.slow)]
)
def test_the_next_search_sees_what_another_process_wrote(open_facts, python, real_url, model, query):
    facts = open_facts(model)
    gone, edited, _ = (facts.add_memory(each).item_id for each in ("Has a dog", "Owns a boat", "Speaks French"))
    assert best(facts, query) == ["Has a dog"]
    result = python(
        f"from flow_memory import Memory; facts = Memory({real_url!r}).facts('u'); facts.delete_memory({gone!r}); "
        f"facts.update_memory({edited!r}, 'Adopted a dog'); facts.add_memory('Plays the violin')"
    )
    assert result.returncode == 0, result.stderr
    assert (best(facts, query), best(facts, "violin")) == (["Adopted a dog"], ["Plays the violin"])


def test_vectors_of_two_models_are_never_mixed(open_facts, embedder, folder):
    other = load(pool_by_first_token(folder))
    assert other.embed(FACTS) != embedder.embed(FACTS)
    ids = [open_facts().add_memory(content).item_id for content in FACTS]
    for choice in (DEFAULT_MODEL, folder, DEFAULT_MODEL):
        facts = open_facts(choice)
        assert best(facts, "pets") == FACTS[:1]
        assert stored_models(facts) == dict.fromkeys(ids, load(choice).name)


@pytest.mark.slow
def test_stored_vectors_are_not_made_again(open_facts, python, real_url, embedder, monkeypatch):
    assert python(SEARCH, FLOW_MEMORY_URL=real_url).stdout == "1 1 "
    embedded, embed = [], embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda texts: embedded.extend(texts) or embed(texts))
    assert best(open_facts(), "pets") == ["Has a dog"]
    assert embedded == ["pets"]


def test_a_vector_is_erased_with_its_item_even_with_embeddings_off(open_facts):
    facts = open_facts()
    gone, kept = (facts.add_memory(content).item_id for content in FACTS[:2])
    best(facts, "pets")
    assert stored_models(facts).keys() == {gone, kept}
    open_facts("off").delete_memory(gone)
    assert stored_models(facts).keys() == {kept}
    assert best(facts, "pets") == FACTS[1:2]


def test_a_query_that_is_not_unicode_is_refused(open_facts):
    with pytest.raises(InvalidInput):
        open_facts().get_memory(query="dog \ud800")


def test_the_pooling_is_read_in_either_form_or_refused(folder):
    flagged = model_files(str(pool_by_first_token(folder)))
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    assert model_files(str(folder)) == flagged and flagged.pooled_token == 0
    for config in ('{"pooling_mode": "max"}', '{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": true}'):
        (folder / "1_Pooling/config.json").write_text(config)
        with pytest.raises(InvalidInput, match="pools by"):
            load(folder)


@pytest.fixture
def hub(folder):
    """A hub with one model, whose weights are in a file of their own. It fails for the files in `broken`."""
    import onnx

    model = onnx.load(folder / "model.onnx")
    (folder / "model.onnx").unlink()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    broken = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.split("/", 5)[-1]
            data = (folder / name).read_bytes() if (folder / name).is_file() else b""
            self.send_response(200 if data and name not in broken else 404 if name not in broken else 501)
            headers = {"X-Repo-Commit": "a" * 40, "ETag": sha256(data).hexdigest(), "Content-Length": len(data)}
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data if self.command == "GET" else b"")

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", broken
        server.shutdown()


@pytest.mark.slow
def test_a_download_takes_the_weights_own_file_and_does_not_guess_the_pooling(hub, folder, tmp_path):
    address, broken = hub
    pool_by_first_token(folder)
    code = (
        "from flow_memory.search.model_files import model_files; from flow_memory.search.onnx_model import *; "
        "print(OnnxEmbedder(model_files('some/model'))._pooled_token)"
    )
    environment = os.environ | {
        "HF_ENDPOINT": address,
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "ORT_DISABLE_TELEMETRY": "1",
    }
    broken.add("1_Pooling/config.json")
    failed = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert "LocalEntryNotFoundError" in failed.stderr
    broken.clear()
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"0\n"
