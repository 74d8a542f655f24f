"""Filters, order and sums, held against plain Python."""

import operator
import random
import unicodedata
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flow_memory import InvalidInput, LimitExceeded

TEXTS = [
    "",
    "a",
    "A",
    "ab",
    "B",
    "b ",
    "é",
    "e\u0301",
    "É",
    "Straße",
    "STRASSE",
    "ΟΔΟΣ",
    "οδος",
    "İz",
    "ſ",
    "10%",
    "a_b",
    "😀",
    "ﬁ",
]
NOON = datetime(2026, 1, 1, 12)
VALUES = {
    "text": TEXTS,
    "whole": [-(2**63), -1, 0, 9, 10, 2**53 + 1, 2**63 - 1],
    "real": [-1e300, -0.5, 0.0, 0.1, 0.2, 0.30000000000000004, 1e16],
    "exact": list(
        map(
            Decimal,
            ["-10", "-1.5", "-1.55", "-1.50", "0", "0.00", "0.001", "1.5", "9", "10", "1.000000000000000000001"],
        )
    ),
    "flag": [True, False],
    "day": [date(999, 1, 1), date(2026, 1, 1), date(2026, 10, 1)],
    "moment": [
        NOON,
        NOON.replace(microsecond=1),
        *(
            NOON.replace(hour=hour, tzinfo=timezone(timedelta(hours=zone)))
            for hour, zone in [(12, 0), (13, 1), (13, 5), (2, -11)]
        ),
    ],
    "items": [[], ["a"], ["A", 1], [True], [1.0, None], [["a"]], [{"k": 1, "l": 2}], [{"k": 1}]],
}
INNER = [1, 1.0, 0.1, -2, True, False, "1", "a", "É", ["a"], [1], {"k": 1}]
ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
FIELDS = {name: type(values[0]) for name, values in VALUES.items()}


def made(count, seed):
    choose = random.Random(seed).choice
    return [
        {"id": number}
        | {name: choose([*values, None]) for name, values in VALUES.items()}
        | {"more": choose([None, {}, {'q"': 5}, *({'q"': {"0": each}} for each in [*INNER, None]), {'q"': ["a"]}])}
        | {"parent": choose([None, *range(count)])}
        for number in range(count)
    ]


RECORDS = made(60, seed=1)
INSIDE = 'more.q".0'


def value_at(record, path):
    for step in path.split("."):
        record = RECORDS[record] if type(record) is int and path.startswith("parent.") else record
        record = record.get(step) if isinstance(record, dict) else None
    return record


def compared(value):
    """Equal for equal values, and ordered within one kind."""
    if isinstance(value, datetime):
        return ("time", value.replace(tzinfo=value.tzinfo or UTC))
    if isinstance(value, list | dict):
        return (
            ("list", [*map(compared, value)])
            if isinstance(value, list)
            else ("dict", {k: compared(v) for k, v in value.items()})
        )
    return ({bool: "3 flag", str: "2 text"}.get(type(value), "1 number" if value is not None else "none"), value)


def fold(text):
    return unicodedata.normalize("NFC", text).casefold()


def holds(value, name, wanted):
    if name in ("$ne", "$nin"):
        return not holds(value, "$eq" if name == "$ne" else "$in", wanted)
    if name in ("$eq", "$in"):
        return compared(value) in map(compared, wanted if name == "$in" else [wanted])
    if name in ORDERS:
        return compared(value)[0] == compared(wanted)[0] and ORDERS[name](compared(value), compared(wanted))
    if isinstance(value, list):
        return name == "$contains" and compared(wanted) in map(compared, value)
    if not (isinstance(value, str) and isinstance(wanted, str)):
        return False
    return fold(wanted) in fold(value) if name == "$contains" else fold(value).startswith(fold(wanted))


def matches(record, where):
    def part(name, given):
        if name == "$not":
            return not matches(record, given)
        if name in ("$and", "$or"):
            return (all if name == "$and" else any)(matches(record, each) for each in given)
        return all(
            holds(value_at(record, name), *each)
            for each in (given if isinstance(given, dict) else {"$eq": given}).items()
        )

    return all(part(*each) for each in where.items())


def conditions(path, values):
    some, maybe = st.sampled_from(values), st.sampled_from([*values, None])
    options = {"$eq": maybe, "$ne": maybe, "$in": st.lists(maybe, max_size=3), "$nin": st.lists(maybe, max_size=3)}
    if ordered := [each for each in values if not isinstance(each, bool | list | dict)]:
        options |= dict.fromkeys(ORDERS, st.sampled_from(ordered))
    parts = st.sampled_from([*TEXTS, "ss", "Σ", "i", "%", "_", "E", "fi"])
    if values is TEXTS or values is INNER:
        options |= {"$contains": parts, "$startswith": parts}
    if path == "items":
        options["$contains"] = st.sampled_from(["a", 1, True, None, {"k": 1}, []])
    one = st.one_of([strategy.map(lambda value, name=name: {name: value}) for name, strategy in options.items()])
    return (one if values is INNER else one | some | st.none()).map(lambda condition: {path: condition})


PATHS = VALUES | {"parent.text": TEXTS, "parent.parent.exact": VALUES["exact"], INSIDE: INNER}
FILTERS = st.recursive(
    st.one_of([conditions(path, values) for path, values in PATHS.items()]),
    lambda inner: (
        st.builds(lambda name, parts: {name: parts}, st.sampled_from(["$and", "$or"]), st.lists(inner, max_size=3))
        | inner.map(lambda each: {"$not": each})
        | st.builds(operator.or_, inner, inner)
    ),
    max_leaves=4,
)
SORTABLE = [path for path in PATHS if path != "items"]


def sort_key(record, path):
    value = value_at(record, path)
    return None if value is None or isinstance(value, list | dict) else compared(value)


def in_order(records, order_by):
    for name in reversed(order_by):
        path = name.lstrip("-")
        present = [each for each in records if sort_key(each, path)]
        present.sort(key=lambda each: sort_key(each, path), reverse=name != path)
        present.sort(key=lambda each: sort_key(each, path)[0])
        records = present + [each for each in records if not sort_key(each, path)]
    return records


@pytest.fixture
def things(memory):
    things = memory.collection("things")
    things.create(
        {"id": int, **FIELDS, "more": dict, "parent": int}, "id", index=["text", "exact"], links={"parent": "things"}
    )
    things.put(RECORDS[::-1])
    return things


@pytest.mark.parametrize("examples", [60, pytest.param(400, marks=pytest.mark.slow)])
def test_find_agrees_with_python(things, examples):
    orders = st.lists(st.sampled_from([*SORTABLE, *(f"-{each}" for each in SORTABLE)]), max_size=2)

    @settings(max_examples=examples)
    @given(where=FILTERS, order_by=orders)
    def check(where, order_by):
        expected = in_order([record for record in RECORDS if matches(record, where)], order_by)
        assert things.find(where, order_by=order_by) == expected

    check()


def test_every_text_is_found_in_any_case_as_python_finds_it(things):
    for name in ("$contains", "$startswith"):
        for part in (*TEXTS, "ss", "Σ", "i", "%", "_", "E"):
            where = {"text": {name: part}}
            assert things.count(where) == sum(matches(record, where) for record in RECORDS), where


@pytest.mark.parametrize("path", SORTABLE)
def test_groups_and_exact_sums_agree_with_python(things, path):
    groups = {}
    for record in in_order(RECORDS, [path]):
        groups.setdefault(sort_key(record, path), []).append(record)
    rows = things.aggregate(group_by=path, sum=["whole", "real", "exact", INSIDE])
    assert [(sort_key({"x": row[path]}, "x"), row["count"]) for row in rows] == [
        (key, len(each)) for key, each in groups.items()
    ]
    for row, group in zip(rows, groups.values(), strict=True):
        for name, kind in (("whole", int), ("real", float), ("exact", Fraction), (INSIDE, float)):
            numbers = [value for each in group if type(value := value_at(each, name)) in (int, float, Decimal)]
            assert row[f"sum_{name}"] == kind(sum(Fraction(str(each)) for each in numbers))


def test_the_designs_examples(contacts):
    found = contacts.find({"company_id.country": "PT", "age": {"$gte": 30}}, order_by="-age", expand=["company_id"])
    assert [(each["email"], each["company_id"]["name"]) for each in found] == [("ana", "Frio")]
    assert [each["email"] for each in contacts.find(order_by="-age", limit=2, offset=2)] == ["bo", "di"]
    assert contacts.aggregate(group_by=["company_id.country"], sum=["spend"]) == [
        {"company_id.country": "DE", "count": 1, "sum_spend": 0},
        {"company_id.country": "PT", "count": 2, "sum_spend": Decimal("0.30")},
        {"company_id.country": None, "count": 1, "sum_spend": 0},
    ]
    assert contacts.aggregate({"age": 1}, sum="age") == [{"count": 0, "sum_age": 0}]
    assert contacts.count({"more": {"tier": {"level": 2.0}}}) == contacts.count({"age": {"$not": {"$gt": 1}}}) == 1


def test_a_loop_may_write_while_it_iterates(contacts):
    contacts.put([{"email": f"n{number}", "age": 1} for number in range(700)])
    seen = []
    for record in contacts.iterate({"age": 1}):
        seen.append(record.pop("email"))
        if len(seen) % 100 == 0:
            contacts.remove_where({"email": {"$in": seen}})
    assert seen == sorted(f"n{number}" for number in range(700))


def nested(depth):
    return (
        {"more.a.b": {"$nin": ["x", None, 1, []]}} if depth == 1 else {"age": 1, "$or": [{"age": 2}, nested(depth - 1)]}
    )


def test_a_wrong_filter_is_named_and_never_just_matches_nothing(contacts):
    for where, message in [
        ({"Age": 1}, "no field 'Age'. Did you mean 'age'"),
        ({"company_id.contry": "PT"}, "'companies' has no field 'contry'. Did you mean 'country'"),
        ({"age.years": 1}, "neither a link nor a dict"),
        ({"age": {"$gte ": 1}}, r"Did you mean '\$gte'"),
        ({"age": {"gte": 1}}, r"Did you mean '\$gte'"),
        ({"$nor": []}, r"no operator '\$nor'"),
        ({"$gt": 1}, "belongs under a field"),
        ({"age": "30"}, "'age' takes a whole number"),
        ({"age": [1, 2]}, "'age' takes a whole number"),
        ({"age": {"$in": "12"}}, "Pass a list"),
        ({"age": {"$in": iter([1])}}, "is an iterator"),
        ({"age": {"$gt": None}}, "was given None"),
        ({"age": {}}, "is empty"),
        ({"age": {"$contains": "3"}}, "does not apply"),
        ({"tags": "vip"}, "'tags' takes a list"),
        ({"tags": {"$contains": ["a", "b"]}}, "takes one item"),
        ({"active": 1}, "True or False"),
        ({"born": "03/04/2026"}, "takes a date"),
        ({"seen": {"$lte": date(2026, 1, 1)}}, "date with no time"),
        ({"more.price": {"$gt": Decimal(1)}}, "when it is inside a dict"),
        ({"$or": {"age": 1}}, "Pass a list"),
        ("age > 1", "A filter is a dict"),
        ([], "A filter is a dict"),
    ]:
        for call in (
            contacts.find,
            contacts.count,
            contacts.remove_where,
            lambda where: contacts.search("fish", where),
        ):
            with pytest.raises(InvalidInput, match=message):
                call(where)
    for options in ({"order_by": "-agee"}, {"order_by": "tags"}, {"expand": "age"}, {"limit": -1}):
        with pytest.raises(InvalidInput):
            contacts.find({"age": 0}, **options)
    with pytest.raises(InvalidInput, match="To remove every record"):
        contacts.remove_where(None)


def test_filters_work_up_to_their_limits_and_no_further(contacts):
    for at_limit, past in [
        (nested(8), nested(9)),
        ({"$or": [{"age": -each} for each in range(200)]}, {"$or": [{"age": 1}] * 201}),
        ({"age": {"$in": range(100, 10_100)}}, {"age": {"$in": range(10_001)}}),
    ]:
        assert contacts.find(at_limit) == contacts.search("fish", at_limit) == []
        with pytest.raises(LimitExceeded):
            contacts.find(past)


def test_large_numbers_inside_a_dict_compare_sort_and_add_exactly(memory):
    """A float counts as its shortest decimal form, so 2.0**60 is 1152921504606847000."""
    numbers = [2**53, 2**53 + 1, 2**60, 2.0**60, 1152921504606847000, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 1]
    numbers += [2.0**64, -(2**63), -(2.0**63), 1e300, -1e300, 5e-324, 0, -0.0, 1, 1.0, 1.5, 10, -1, -1.5, -10]
    exact = [Decimal(repr(number)) for number in numbers]
    things = memory.collection("things")
    things.create({"id": int, "more": dict}, "id")
    things.put([{"id": key, "more": {"n": number, "all": [number]}} for key, number in enumerate(numbers)])

    def keys(where=None, **options):
        return [record["id"] for record in things.find(where, **options)]

    for number, wanted in zip(numbers, exact, strict=True):
        equal = [key for key, each in enumerate(exact) if each == wanted]
        assert keys({"more.n": number}) == keys({"more.all": [number]}) == equal
        assert keys({"more.all": {"$contains": number}}) == equal
        assert keys({"more.n": {"$gt": number}}) == [key for key, each in enumerate(exact) if each > wanted]
    assert keys(order_by="more.n") == sorted(range(len(exact)), key=exact.__getitem__)
    groups = things.aggregate(group_by="more.n")
    assert [(Decimal(repr(row["more.n"])), row["count"]) for row in groups] == [
        (each, exact.count(each)) for each in sorted(set(exact))
    ]
    assert things.aggregate({"id": {"$in": [6, 7, 8]}}, sum="more.n")[0]["sum_more.n"] == 2**65


def test_a_group_of_equal_decimals_shows_the_one_with_the_fewest_places(memory):
    prices = memory.collection("prices")
    prices.create({"price": Decimal})
    given = ["-1.10", "-1.1", "-1.100", "2.0", "2", "2.00", "0.50", "0.50", "0.000000010", "0.0000000100", None]
    prices.put([{"price": each} for each in given])
    rows = prices.aggregate(group_by="price", sum="price")
    assert [(str(row["price"]), str(row["sum_price"])) for row in rows] == [
        ("-1.1", "-3.300"),
        ("1.0E-8", "2.00E-8"),
        ("0.50", "1.00"),
        ("2", "6.00"),
        ("None", "0"),
    ]
