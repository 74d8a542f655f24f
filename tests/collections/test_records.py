"""Putting, changing and removing records."""

import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from itertools import count
from typing import Annotated
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field, HttpUrl, PlainSerializer
from pydantic.alias_generators import to_camel

from flow_memory import AsyncMemory, Conflict, InvalidInput, LimitExceeded, Memory, NotFound

WHOLE = {
    "email": "Zoë'; DROP TABLE x; -- %s :name ? \\ 😀",
    "age": -(2**63),
    "spend": Decimal("-123456789012345678901234567890.1234567890"),
    "company_id": 2,
    "notes": " two\r\nlines\t",
    "tags": [1, 1.0, True, None, "é", 1e300, 2**64 - 1, {"b": [], "a": {}}],
    "more": {"z": "\\u0000", "a": {"": 0.1}},
    "born": date(1, 1, 1),
    "seen": datetime(2026, 3, 29, 1, 30, 0, 5, timezone(timedelta(hours=5, minutes=45))),
    "rating": 5e-324,
    "active": False,
}


def test_a_record_comes_back_as_it_was_put(contacts):
    assert contacts.put(WHOLE) == WHOLE["email"]
    assert repr(contacts.get(WHOLE["email"])) == repr(WHOLE)
    assert contacts.get("di") == dict.fromkeys(WHOLE) | {"email": "di"}
    assert (contacts.get("nobody"), contacts.get("DI", default=0)) == (None, 0)
    assert list(contacts.get_many(["di", "nobody", "ana"]).items())[1] == ("nobody", None)


@pytest.mark.parametrize(
    ("field", "given", "stored"),
    [
        ("seen", datetime(2026, 1, 1, 12), datetime(2026, 1, 1, 12)),
        ("seen", datetime.max, datetime.max),
        ("seen", "2026-01-01T12:00Z", datetime(2026, 1, 1, 12, tzinfo=UTC)),
        ("seen", pd.Timestamp("2026-01-01 12:00Z"), datetime(2026, 1, 1, 12, tzinfo=UTC)),
        (
            "seen",
            datetime(2026, 10, 25, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/Lisbon")),
            datetime(2026, 10, 25, 1, 30, tzinfo=UTC),
        ),
        ("spend", 0.1, Decimal("0.1")),
        ("spend", "1.50", Decimal("1.50")),
        ("spend", Decimal("1E+3"), Decimal("1000")),
        ("spend", Decimal("-0.0"), Decimal("0.0")),
        ("age", np.int64(3), 3),
        ("age", 3.0, 3),
        ("rating", 3, 3.0),
        ("notes", UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ("tags", ("a", date(2026, 1, 2)), ["a", "2026-01-02"]),
    ],
)
def test_a_value_takes_the_type_of_its_field(contacts, field, given, stored):
    assert repr(contacts.update("di", {field: given})[field]) == repr(contacts.get("di")[field]) == repr(stored)


def test_what_cannot_be_stored_is_named_and_nothing_of_the_call_is_stored(contacts):
    for fields, error, message in [
        ({"agee": 1}, InvalidInput, "no field 'agee'. Did you mean 'age'"),
        ({"age": "30"}, InvalidInput, "'age' takes a whole number .* given text"),
        ({"age": True}, InvalidInput, "'age' takes a whole number"),
        ({"age": Decimal("sNaN")}, InvalidInput, "NaN"),
        ({"age": 1.5}, InvalidInput, "'age' takes a whole number"),
        ({"age": 2**63}, InvalidInput, "past 64 bits"),
        ({"notes": 5}, InvalidInput, "'notes' takes text"),
        ({"notes": "a\0b"}, InvalidInput, "NUL"),
        ({"more": {"a": ["\0"]}}, InvalidInput, "NUL"),
        ({"notes": "\ud800"}, InvalidInput, "surrogate"),
        ({"rating": float("nan")}, InvalidInput, "NaN"),
        ({"rating": 2**53 + 1}, InvalidInput, "more digits"),
        ({"spend": "1,5"}, InvalidInput, "'spend' takes a finite number"),
        ({"spend": Decimal("1e-999999")}, LimitExceeded, "60 digits"),
        ({"born": datetime(2026, 1, 1, 12)}, InvalidInput, "'born' takes a date"),
        ({"seen": pd.NaT}, InvalidInput, "NaT"),
        ({"tags": "vip"}, InvalidInput, "'tags' takes a list"),
        ({"notes": "é" * 600_000}, LimitExceeded, "1,048,576 bytes"),
        ({"email": "é" * 513}, LimitExceeded, "1,024 bytes"),
        ({"email": None}, InvalidInput, "no 'email'"),
        ({"email": "ok", "age": 1}, InvalidInput, "also that of Record 1"),
        ({"company_id": 9}, InvalidInput, "'companies', which has no record '9'"),
    ]:
        with pytest.raises(error, match=f"Record 2: .*{message}"):
            contacts.put([{"email": "ok"}, {"email": "bad"} | fields])
    assert contacts.count() == 4


def test_a_call_past_its_limits_is_refused_before_it_is_all_taken(contacts):
    with pytest.raises(LimitExceeded, match="100,000 records"):
        contacts.put({"email": str(number)} for number in count())
    with pytest.raises(LimitExceeded, match="33,554,432 bytes"):
        contacts.put({"email": str(number), "notes": "x" * 500_000} for number in count())
    with pytest.raises(LimitExceeded, match="33,554,432 bytes"):
        contacts.put(pd.DataFrame({"email": ["a"] * 1000, "notes": ["x" * 500_000] * 1000}, dtype=object))


def test_a_late_fault_undoes_the_earlier_batches(contacts):
    records = [{"email": f"n{number}", "notes": "zebra", "company_id": 1} for number in range(2500)]
    with pytest.raises(InvalidInput, match="Record 2,501"):
        contacts.put([*records, {"email": "last", "company_id": 9}])
    assert (contacts.count(), contacts.search("zebra")) == (4, [])
    assert contacts.put(records + records[:1])[-2:] == ["n2499", "n0"]


def test_put_replaces_and_update_keeps_the_other_fields(contacts):
    assert contacts.update("ana", {"age": 35}, if_matches={"age": 34, "company_id.country": "PT"})["company_id"] == 1
    with pytest.raises(Conflict, match="if_matches"):
        contacts.update("ana", {"age": 99}, if_matches={"age": 34})
    with pytest.raises(NotFound):
        contacts.update("nobody", {"age": 1}, if_matches={"age": 34})
    with pytest.raises(InvalidInput, match="cannot change the key"):
        contacts.update("ana", {"email": "other"})
    assert contacts.get("ana")["age"] == 35
    contacts.put({"email": "ana"})
    assert contacts.get("ana")["age"] is None


def test_generated_ids_are_never_used_twice(memory):
    notes = memory.collection("notes")
    notes.create({"text": str})
    assert notes.put([{"text": "a"}, {"text": "a"}, *[{"text": "b"}] * 1500, {"id": 2, "text": "c"}])[:2] == [3, 4]
    assert notes.remove_where({"id": {"$gt": 3}}) == 1501
    assert notes.put({"text": "d"}) == 1505
    assert notes.find() == [{"id": 2, "text": "c"}, {"id": 3, "text": "a"}, {"id": 1505, "text": "d"}]


def test_unique_fields(companies):
    for records in ([{"id": 3, "name": "Frio"}], [{"id": 3, "name": "New"}, {"id": 4, "name": "New"}]):
        with pytest.raises(Conflict, match="'name' is unique"):
            companies.put(records)
    companies.put([{"id": 1, "name": "Kälte"}, {"id": 2, "name": "Frio"}, {"id": 3}, {"id": 4}])
    assert [each["name"] for each in companies.find()] == ["Kälte", "Frio", None, None]


def test_unique_values_can_change_places_across_batches(companies):
    companies.put([{"id": number, "name": f"n{number}"} for number in range(1500)])
    companies.put([{"id": number, "name": f"n{1499 - number}"} for number in range(1500)])
    assert [each["name"] for each in companies.find()] == [f"n{1499 - number}" for number in range(1500)]


def test_equal_decimals_and_instants_are_one_value(memory):
    readings = memory.collection("readings")
    readings.create({"at": datetime, "price": Decimal, "paid": datetime}, key="at", unique=["price", "paid"])
    readings.put({"at": "2026-01-01T12:00+01:00", "price": "1.5", "paid": "2026-01-01T12:00+01:00"})
    assert readings.get(datetime(2026, 1, 1, 11, tzinfo=UTC))["at"].hour == 12
    for clash in ({"price": "1.50"}, {"paid": "2026-01-01T11:00Z"}):
        with pytest.raises(Conflict):
            readings.put({"at": "2027-01-01T00:00Z"} | clash)


def test_links_keep_their_records(memory, companies, contacts):
    invoices = memory.collection("invoices")
    invoices.create({"contact": str, "corrects": int}, links={"contact": "contacts", "corrects": "invoices"})
    invoices.put([{"id": 1, "corrects": 2}, {"id": 2, "contact": "ana", "corrects": 1}, {"id": 3, "contact": "cy"}])
    assert invoices.get(2, expand="contact.company_id")["contact"]["company_id"]["name"] == "Frio"
    with pytest.raises(Conflict, match=r"'company_id' of 'contacts' .* in 2 of"):
        companies.remove(1)
    with pytest.raises(Conflict, match="Drop that collection first"):
        companies.drop()
    assert (companies.remove(1, cascade=True), companies.remove(1)) == (True, False)
    assert ([each["id"] for each in invoices.find()], contacts.count(), contacts.search("fish")) == ([3], 2, [])
    assert [each.drop() for each in (invoices, contacts, companies, companies)] == [True, True, True, False]
    assert memory.collections() == []


def test_a_link_may_lead_to_a_later_batch(memory):
    steps = memory.collection("steps")
    steps.create({"id": int, "next": int}, key="id", links={"next": "steps"})
    with pytest.raises(InvalidInput, match=r"Record 1,200: .* no record '1200'"):
        steps.put([{"id": number, "next": number + 1} for number in range(1200)])
    steps.put([{"id": number, "next": (number + 1) % 1200} for number in range(1200)])
    assert steps.remove_where({}) == 1200


def test_a_write_with_an_idempotency_key_applies_once(memory, contacts, caplog):
    events = memory.collection("events")
    events.create({"kind": str})
    assert [events.put([{"kind": "a"}, {"kind": "b"}], idempotency_key="k") for _ in range(2)] == [[1, 2], [1, 2]]
    first = contacts.update("ana", {"age": 35}, if_matches={"age": 34}, idempotency_key="k")
    assert contacts.update("ana", {"age": 35}, if_matches={"age": 34}, idempotency_key="k") == first
    assert [contacts.remove("bo", idempotency_key="k") for _ in range(2)] == [True, True]
    for email in ("x", "y"):  # as in a loop that passes its run's id
        contacts.put({"email": email}, idempotency_key="k")
    assert (contacts.count(), events.count(), caplog.text) == (5, 2, "")
    events.put({"kind": "c"}, idempotency_key="k2")
    assert events.put({"kind": "d"}, idempotency_key="k2") == 3 and "other contents" in caplog.text


def test_an_idempotency_key_that_was_used_for_no_records_is_free(memory):
    events = memory.collection("events")
    events.create({"kind": str})
    events.put([], idempotency_key="k")
    assert events.put({"kind": "a"}, idempotency_key="k") == 1


class Plan(Enum):
    FREE = "free"
    PAID = "paid"


class Address(BaseModel):
    city: str


class Customer(BaseModel):
    id: UUID
    name: str
    plan: Plan = Plan.FREE
    owed: Decimal = Decimal("0.00")
    address: Address | None = None
    tags: set[str] = set()


def test_models(memory):
    customers = memory.collection("customers")
    customers.create(Customer, key="id")
    ada = Customer(id=UUID(int=1), name="Ada", plan=Plan.PAID, address=Address(city="Porto"), tags={"a"})
    customers.put([ada, {"id": UUID(int=2), "name": "Bo"}])
    assert customers.find(return_as=Customer) == [ada, Customer(id=UUID(int=2), name="Bo")]
    assert customers.count({"plan": Plan.PAID, "address.city": "Porto", "id": UUID(int=1)}) == 1
    with pytest.raises(InvalidInput, match="'name' is required"):
        customers.update(ada.id, {"name": None})
    with pytest.raises(InvalidInput, match="A record of 'customers' is not a valid Address"):
        customers.get(ada.id, return_as=Address)


def test_a_models_ways_of_writing_itself_do_not_change_its_record(memory, caplog):
    class Price(BaseModel):
        amount: Decimal

    class Order(BaseModel, alias_generator=to_camel, serialize_by_alias=True, populate_by_name=True):
        order_id: int
        home_page: HttpUrl
        due: Annotated[date, PlainSerializer(lambda day: f"{day:%d/%m/%Y}")]
        inner_note: str = Field("", exclude=True)
        labels: set[str] = Field(default_factory=set)
        price: Price

    orders = memory.collection("orders")
    orders.create(Order, key="order_id")
    order = Order(
        order_id=1, home_page="https://example.com", due=date(2026, 4, 3), inner_note="x", price={"amount": "12.5"}
    )
    assert orders.get(orders.put(order), return_as=Order) == order and orders.schema().defaults["labels"] == []
    for call in (lambda: orders.find({"price.amount": {"$gt": 5}}), lambda: orders.aggregate(sum="price.amount")):
        caplog.clear()
        call()
        assert "'price.amount' holds text and no number" in caplog.text


def test_projects_are_apart_even_where_their_tables_would_have_one_name(memory, contacts, project):
    others = [Memory(project=name) for name in (project.upper(), f"{project}-", project + "x" * 400)]
    for other in others:
        assert other.collections() == []
        with pytest.raises(NotFound, match="no collection 'contacts'"):
            other.collection("contacts").count()
        other.collection("contacts").create({"x": int})
        other.collection("contacts").put({"x": 1})
    assert others[0].collection("contacts").drop() and contacts.count() == 4
    assert (
        pickle.loads(pickle.dumps(contacts)).count()
        == pickle.loads(pickle.dumps(memory)).collection("contacts").count()
    )


async def test_async(contacts):
    async with AsyncMemory() as memory:
        awaited = memory.collection("contacts")
        await awaited.put([{"email": f"n{number:03}"} for number in range(600)])
        assert [record async for record in awaited.iterate()] == await awaited.find() == contacts.find()
        assert (await awaited.search("fish"))[0].record["email"] == "ana"
        assert await memory.collections() == ["companies", "contacts"]


def test_where_the_collections_are(tmp_path, redis_server):
    Memory(f"sqlite:///{tmp_path}/state.db").collection("c").create({"x": int})
    assert (tmp_path / "state.collections.db").stat().st_mode & 0o777 == 0o600
    with pytest.raises(InvalidInput, match="Set FLOW_MEMORY_COLLECTIONS_URL"):
        Memory(redis_server.url).collection("c")
    assert Memory(redis_server.url, collections_url=f"sqlite:///{tmp_path}/state.collections.db").collections() == ["c"]
    for url in (
        "",
        "mysql://u:s3cret@127.0.0.1/db",
        "postgresql://u:s3@cret@127.0.0.1/db",
        "postgresql://u:s3/cret@h/d",
    ):
        with pytest.raises(InvalidInput) as refused:
            Memory(collections_url=url).collections()
        assert "cret" not in str(refused.value)
