import json
from datetime import timedelta

import pytest

from flow_memory import Document, Draft, LimitExceeded, Memory
from flow_memory.facts.files import document
from flow_memory.facts.files.document import FORMATS
from flow_memory.search.caches import caches


@pytest.mark.parametrize("format", ["json", *(pytest.param(each, marks=pytest.mark.slow) for each in FORMATS[1:])])
def test_an_export_past_the_limits_of_other_files_is_imported(flow_memory, monkeypatch, tmp_path, format):
    facts = flow_memory.facts("ada", "reviewer")
    facts.import_document(Document([Draft(f"Fact {number} " + "x" * 500_000) for number in range(22)]))
    facts.add_memory("Is brief", owner="self")
    path = tmp_path / "export"
    path.write_text(facts.export(format), "utf-8")
    monkeypatch.setenv("FLOW_MEMORY_MAX_CALL_ITEMS", "10")
    other = Memory().facts("bob", "reviewer")
    assert path.stat().st_size > document.MAX_FILE_BYTES and len(other.import_file(path).added) == 23
    assert sorted(item.content for item in other.get_memory()) == sorted(item.content for item in facts.get_memory())


@pytest.mark.parametrize("format", FORMATS)
def test_far_too_many_facts_are_refused_before_they_are_parsed(flow_memory, monkeypatch, format):
    for parser in ("read_outline", "json_tree", "yaml_tree"):
        monkeypatch.setattr(f"flow_memory.facts.files.reader.{parser}", lambda *_, **__: pytest.fail("parsed"))
    text = json.dumps(["a"] * 400_000, indent=1) if format == "json" else "- fact\n" * 400_000
    with pytest.raises(LimitExceeded, match="at most 100,000 facts"):
        flow_memory.facts("ada").import_text(text, format=format)


def test_automatic_compaction_does_a_bounded_share_and_gets_to_all(proxy, project, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_COMPACT_EVERY", "2")
    facts = Memory(proxy.url).facts("ada", "reviewer")
    drafts = [Draft(f"Lasting fact {number}") for number in range(600)]
    drafts += [
        Draft(f"Fact {n}", owner=owner, expires_at=timedelta(0)) for owner in ("user", "self") for n in range(600)
    ]
    facts.import_document(Document(drafts))
    trips, scripts = [], []
    proxy.before_request = lambda data: scripts.append(b"\r\nEVALSHA\r\n" in data[:30])
    for number in range(6):
        scripts.clear()
        facts.add_memory(f"New fact {number}")
        trips.append(sum(scripts))
    assert max(trips) <= 20 and len(facts.history()) == 1200


@pytest.mark.parametrize(("limit", "kept"), [pytest.param(10**8, 200, marks=pytest.mark.slow), (0, 1)])
def test_the_cache_is_bounded_in_bytes_and_not_in_users(flow_memory, monkeypatch, limit, kept):
    monkeypatch.setenv("FLOW_MEMORY_CACHE_BYTES", str(limit))
    caches.reset()
    for user in range(200):
        facts = Memory().facts(user)
        item = facts.add_memory("Likes tea")
        assert facts.get_memory(query="tea") == [item]
    assert len(caches._kept) == kept
    assert caches._total == sum(each.size() for each in caches._kept.values())
