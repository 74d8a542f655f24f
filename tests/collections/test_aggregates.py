"""Extremes, means and periods, held against plain Python in each database."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import pytest

from flow_memory import AsyncMemory, InvalidInput
from tests.collections.test_filters import INSIDE, RECORDS, SORTABLE, in_order, sort_key, things, value_at  # noqa: F401

# ruff: noqa: F811
NUMBERS = ["whole", "real", "exact", INSIDE, "parent.exact"]
ORDERED = [*NUMBERS, "text", "day", "moment", "parent.moment"]
STARTS = {
    "day": lambda day: day,
    "week": lambda day: date.fromisocalendar(*day.isocalendar()[:2], 1),
    "month": lambda day: day.replace(day=1),
    "year": lambda day: day.replace(month=1, day=1),
}


def in_utc(moment):
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def present(records, name):
    values = [value for each in records if (value := value_at(each, name)) is not None]
    return [each for each in values if type(each) in (int, float)] if name == INSIDE else values


def extreme(pick, values):
    """Of equal values, the decimal with the fewest places wins, and the time with the least offset."""
    if values and isinstance(values[0], datetime):
        by_offset = sorted(values, key=lambda each: timedelta.max if each.tzinfo is None else each.utcoffset())
        return pick(by_offset, key=in_utc)
    return pick(sorted(values, key=lambda each: (isinstance(each, float), len(str(each)))), default=None)


@pytest.mark.parametrize("seed", range(8))
def test_extremes_and_means_agree_with_python(things, seed):
    chance = random.Random(seed)
    paths, least = chance.sample(SORTABLE, seed % 3), chance.randrange(len(RECORDS) // 2)
    groups = {}
    for record in in_order(RECORDS[least:], paths):
        groups.setdefault(tuple(sort_key(record, path) for path in paths), []).append(record)
    rows = things.aggregate({"id": {"$gte": least}}, group_by=paths, min=ORDERED, max=ORDERED, mean=NUMBERS)
    for row, group in zip(rows, groups.values(), strict=True):
        for name in ORDERED:
            for pick in (min, max):
                found, wanted = row[f"{pick.__name__}_{name}"], extreme(pick, present(group, name))
                assert found == wanted if name == INSIDE else repr(found) == repr(wanted), (name, pick)
        for name in NUMBERS:
            found, values = row[f"mean_{name}"], [Fraction(str(each)) for each in present(group, name)]
            if not values:
                assert found is None
            elif name.endswith("exact"):
                assert type(found) is Decimal and abs(Fraction(found) - sum(values) / len(values)) < 1e-26
            else:
                assert repr(found) == repr(float(sum(values) / len(values)))


def test_periods_agree_with_python(memory):
    chance, events = random.Random(1), memory.collection("events")
    events.create({"at": datetime, "on": date})
    moments = [datetime.min, datetime.max, datetime(300, 3, 1), datetime(1582, 10, 10), datetime(2024, 2, 29)]
    for _ in range(300):
        midnight = datetime(chance.choice([1970, 2021, 2026]), 1, 1) + timedelta(chance.randrange(-40, 40))
        zone = chance.choice([None, UTC, timezone(timedelta(hours=14)), timezone(-timedelta(hours=9, minutes=30))])
        moments.append((midnight + timedelta(microseconds=chance.choice([-1, 0, 4 * 10**10]))).replace(tzinfo=zone))
    events.put([{}, *({"at": each, "on": each.date()} for each in moments)])
    for field, days in {"at": [in_utc(each).date() for each in moments], "on": [*map(datetime.date, moments)]}.items():
        for period, start_of in STARTS.items():
            name, starts = f"{field}:{period}", [*map(start_of, days), None]
            wanted = [{name: each, "count": starts.count(each)} for each in [*sorted(set(starts[:-1])), None]]
            assert events.aggregate(group_by=name) == wanted


async def test_a_report_by_a_linked_records_month(memory, contacts):
    contacts.update("ana", {"seen": "2026-04-01T00:30+01:00"})
    memory.collection("orders").create({"by": str, "total": Decimal}, links={"by": "contacts"})
    orders = AsyncMemory().collection("orders")
    await orders.put([{"by": "ana", "total": "1.00"}, {"by": "ana", "total": "2.00"}, {"by": "ana"}, {"by": "bo"}])
    rows = await orders.aggregate(group_by="by.seen:month", sum="total", min="total", max="total", mean="total")
    assert list(rows[0]) == ["by.seen:month", "count", "sum_total", "min_total", "max_total", "mean_total"]
    assert [[str(value) for value in row.values()] for row in rows] == [
        ["2026-03-01", "3", "3.00", "1.00", "2.00", "1.50"],
        ["None", "1", "0", "None", "None", "None"],
    ]
    assert await orders.aggregate({"id": 0}, min="total", mean="id") == [
        {"count": 0, "min_total": None, "mean_id": None}
    ]


def test_a_name_with_a_colon_still_means_its_field(memory, caplog):
    odd = memory.collection("odd")
    odd.create({"at": date, "at:day": str, "more": dict})
    odd.put({"at": "2026-04-03", "at:day": "Friday", "more": {"at:day": 3}})
    assert odd.aggregate(group_by=["at:day", "at:year", "more.at:day"]) == [
        {"at:day": "Friday", "at:year": date(2026, 1, 1), "more.at:day": 3, "count": 1}
    ]
    assert "'more.at:day' as a key of a dict" in caplog.text


def test_what_cannot_be_aggregated(contacts):
    for options, message in [
        ({"group_by": "seen:months"}, "no period 'months'. Did you mean 'month'"),
        ({"group_by": "seen:hour"}, "'day', 'week', 'month', 'year'"),
        ({"group_by": "sen:day"}, "Did you mean 'seen'"),
        ({"group_by": "age:day"}, "Only dates .* 'age' is of type int"),
        ({"group_by": [5]}, "name is text"),
        ({"min": "active"}, "min takes numbers, dates or text"),
        ({"max": "tags"}, "'tags' is of type list"),
        ({"mean": "born"}, "mean takes numbers"),
        ({"max": ["age", "age"]}, "two columns named 'max_age'"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            contacts.aggregate(**options)
