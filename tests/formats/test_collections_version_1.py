"""What version 1 of the collections' format stored opens whole, and can be worked on."""

import shutil
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest

from flow_memory import Conflict, Memory
from flow_memory.admin.restore import restore
from flow_memory.search import embeddings
from tests.collections.test_search import Hashed

STORED = Path(__file__).parent / "collections_version_1"
INVOICE = {
    "id": 2,
    "Customer": "ana",
    "total": Decimal("1200.10"),
    "rate": 0.1,
    "paid": False,
    "due": date(2026, 4, 3),
    "sent": datetime(2026, 3, 1, 9, 30, tzinfo=timezone(timedelta(hours=1))),
    "lines": ["Frozen fish", "冷链"],
    "more": {"z": 1, "a": [None]},
}


@pytest.mark.parametrize(
    "source", ["sqlite", "postgres", "pgvector", "backup", pytest.param("backup in postgres", marks=pytest.mark.slow)]
)
def test_the_collections(source, tmp_path, request, monkeypatch):
    model, url = Hashed("sample", 8), f"sqlite:///{tmp_path}/records.db"
    monkeypatch.setattr(embeddings, "_loaded", {"sample": model})
    monkeypatch.setenv("FLOW_MEMORY_EMBEDDINGS", "sample")
    if source == "sqlite":
        shutil.copy(STORED / "sqlite.db", tmp_path / "records.db")
    elif source.startswith("backup"):
        if source == "backup in postgres":
            url = request.getfixturevalue("postgres_server").database(pgvector=False)
        restore(Memory(collections_url=url), STORED / "backup.jsonl", lambda *_: None)
    else:
        server = request.getfixturevalue("postgres_server")
        url = server.database(pgvector=source == "pgvector")
        server.run((STORED / f"{source}.sql").read_text("utf-8"), url)
    customers, invoices = map(Memory(collections_url=url).collection, ("customers", "invoices"))
    assert repr(invoices.find({"total": {"$gt": 1200}, "Customer.name": "Ána"})) == repr([INVOICE])
    assert invoices.embed() == 0 and all(invoices.search(text)[0].score > 0.9 for text in ("fishes", "冷链"))
    assert invoices.search("Frozen fish 冷链")[0].score > 0.8
    with pytest.raises(Conflict):
        customers.remove("ana")
    with pytest.raises(Conflict):
        customers.put({"email": "other", "name": "Ána"})
    assert invoices.put({"lines": ["Ice"]}) == 4 and customers.remove("ana", cascade=True)
    assert [hit.record["id"] for hit in invoices.search("fish or ice")] == [4]
