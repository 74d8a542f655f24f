from datetime import date, datetime
from decimal import Decimal

import pytest

from flow_memory import Memory


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def collections_url(request, tmp_path, project, monkeypatch):
    """Each database, as the one that `Memory()` and child processes use. A test can also ask for "pgvector"."""
    url = f"sqlite:///{tmp_path}/records.db"
    if request.param != "sqlite":
        url = request.getfixturevalue("postgres_url")(request.param == "pgvector")
    monkeypatch.setenv("FLOW_MEMORY_URL", f"sqlite:///{tmp_path}/memory.db")
    monkeypatch.setenv("FLOW_MEMORY_COLLECTIONS_URL", url)
    return url


@pytest.fixture
def memory(collections_url):
    return Memory()


@pytest.fixture
def companies(memory):
    companies = memory.collection("companies")
    companies.create({"id": int, "name": str, "country": str}, key="id", index=["country"], unique=["name"])
    companies.put([{"id": 1, "name": "Frio", "country": "PT"}, {"id": 2, "name": "Kälte", "country": "DE"}])
    return companies


@pytest.fixture
def contacts(memory, companies):
    fields = {"email": str, "age": int, "spend": Decimal, "company_id": int, "notes": str, "tags": list, "more": dict}
    fields |= {"born": date, "seen": datetime, "rating": float, "active": bool}
    contacts = memory.collection("contacts")
    contacts.create(fields, key="email", index=["age"], search=["notes"], links={"company_id": "companies"})
    contacts.put(
        [
            {"email": "ana", "age": 34, "spend": Decimal("0.10"), "company_id": 1, "notes": "Ships frozen fish"},
            {"email": "bo", "age": 29, "spend": Decimal("0.20"), "company_id": 1, "tags": ["vip"]},
            {"email": "cy", "age": 51, "company_id": 2, "notes": "Buys ice", "more": {"tier": {"level": 2}}},
            {"email": "di"},
        ]
    )
    return contacts


@pytest.fixture
def things(memory):
    return memory.collection("things")


@pytest.fixture
def load(things, tmp_path):
    def import_text(text, name="t.csv", into=things, **options):
        (tmp_path / name).write_text(text)
        return into.import_file(tmp_path / name, **options)

    return import_text
