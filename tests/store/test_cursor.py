"""A cursor gives each row once, also one that shares the watermark's time or comes late."""

import pickle
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from hashlib import sha256
from operator import itemgetter
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flow_memory import InvalidInput, LimitExceeded, Memory, WrongKind
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.backends.interface import COMPANIONS, SEEN, Execute
from flow_memory.engine import commands
from flow_memory.store.positions import row_id
from flow_memory.store.status import status_of
from tests.servers import wait_until

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
BERLIN = ZoneInfo("Europe/Berlin")
PAIRS = {"key": itemgetter(0), "at": itemgetter(1)}


def sync(store, rows, start=0, key="w", **options):
    """One unit of work over rows of (key, at)."""
    with store.cursor(key, start=start, **options) as cursor:
        return cursor.unseen(rows, **PAIRS)


def since(store, start, key="w", **options):
    with store.cursor(key, start=start, **options) as cursor:
        return cursor.since


def ids_stat(store):
    return store._backend.perform(Execute(store._namespace, [commands.stat(SEEN + "w")]))[0]


def ids_kept(store):
    return (ids_stat(store) or [0, 0])[1]


@pytest.fixture
def plain(tmp_path):
    """One store, for what does not depend on the backend."""
    return Memory(f"sqlite:///{tmp_path}/plain.db").scope("project")


def test_ties_late_rows_and_changed_rows_are_each_given_once(store):
    assert sync(store, [("a", 5), ("b", 10)], lookback=3) == [("a", 5), ("b", 10)]
    assert (store.get("w"), since(store, 0, lookback=3), ids_kept(store)) == (10, 7, 1)
    rows = [("b", 10), ("tie", 10), ("late", 7)]
    assert (sync(store, rows, lookback=3), sync(store, rows, lookback=3)) == (rows[1:], [])
    assert sync(store, [*rows, ("b", 11)], lookback=3) == [("b", 11)]
    assert ([each.value for each in store.history("w")], ids_kept(store), store.keys()) == ([11, 10], 3, ["w"])


def test_a_failed_or_empty_unit_stores_nothing(store):
    with pytest.raises(KeyError), store.cursor("w", start=0) as cursor:
        cursor.unseen([("a", 1)], **PAIRS)
        raise KeyError
    assert (sync(store, []), store.keys(), ids_stat(store)) == ([], [], None)
    assert sync(store, [("a", 1)]) == [("a", 1)]
    before = store.info("w"), ids_stat(store)
    assert (sync(store, [("a", 1)]), (store.info("w"), ids_stat(store))) == ([], before)


def test_a_page_is_given_again_within_its_unit_and_keeps_equal_rows(store):
    page = [("a", 1), ("a", 1)]
    with store.cursor("w", start=0) as cursor:
        assert cursor.unseen(page, **PAIRS) == cursor.unseen(iter(page), **PAIRS) == page


def test_the_ids_expire_are_copied_and_are_removed_with_the_key(store, memory):
    store.put("w", 1, ttl=600)
    sync(store, [("a", 1)])
    assert ids_stat(store)[2] > 0
    other = Memory(memory._settings.url).scope("project")
    store.copy_to(other)
    assert sync(other, [("a", 1), ("b", 1)]) == [("b", 1)]
    store.remove("w")
    assert (ids_stat(store), sync(store, [("a", 1)])) == (None, [("a", 1)])


def test_moving_the_watermark_back_gives_the_later_rows_again(store):
    store.put("w", 1)
    sync(store, [("a", 2), ("b", 3), ("c", 4)], lookback=10)
    assert store.revert("w") == 1
    assert sync(store, [("c", 4)], lookback=10) == [("c", 4)]
    assert sync(store, [("a", 2), ("b", 3), ("c", 4)], lookback=10) == [("a", 2), ("b", 3)]


def test_a_removed_key_that_is_put_again_has_forgotten_its_rows(plain):
    sync(plain, [("a", 5)])
    plain.remove("w")
    plain.put("w", 5)
    assert sync(plain, [("a", 5)]) == [("a", 5)]


@pytest.mark.parametrize("move", ["advance", "put"])
def test_after_a_move_forward_the_rows_within_reach_are_still_given(plain, move, caplog):
    sync(plain, [("a", 8)], lookback=5)
    with plain.cursor("w", start=0, lookback=5) as cursor:
        cursor.unseen([("b", 9)], **PAIRS)
        getattr(plain, move)("w", 12)
    rows = [("a", 8), ("b", 9), ("c", 10), ("d", 12)]
    assert (plain.get("w"), sync(plain, rows, lookback=5), caplog.text) == (12, rows[2:], "")


def test_a_key_that_expires_during_a_unit_is_not_brought_back(real_url, project, caplog):
    store = Memory(real_url).scope("project")
    sync(store, [("a", 1)])
    with store.cursor("w", start=0) as cursor:
        cursor.unseen([("b", 2)], **PAIRS)
        store.expire("w", 0.001)
        wait_until(lambda: not store.exists("w"))
    assert (store.keys(), ids_stat(store)) == ([], None) and "moved back or removed" in caplog.text
    assert sync(store, [("a", 1), ("b", 2)]) == [("a", 1), ("b", 2)]


def test_a_changed_lookback_may_repeat_a_row_and_misses_none_within_it(plain):
    sync(plain, [("a", 7), ("b", 10)], lookback=1)
    rows = [("late", 6), ("a", 7), ("b", 10)]
    assert (sync(plain, rows, lookback=5), sync(plain, rows, lookback=5)) == (rows[:2], [])
    assert (sync(plain, [("b", 10), ("tie", 10), ("c", 11)], lookback=1), ids_kept(plain)) == (
        [("tie", 10), ("c", 11)],
        3,
    )


def test_a_restore_brings_back_what_was_seen_then_and_the_other_companions(real_url, project, tmp_path):
    memory = Memory(real_url)
    store, path = memory.scope("project"), tmp_path / "backup"

    def fail():
        with pytest.raises(KeyError), store.once("files", "bad", max_attempts=2, dead_letter="dead"):
            raise KeyError

    def companions():
        reads = [commands.read(prefix + key) for prefix in COMPANIONS for key in ("w", "files", "dead")]
        return store._backend.perform(Execute(store._namespace, reads))

    store.put("w", 1, ttl=600)
    sync(store, [("a", 5)])
    fail()
    before = companions()
    backup(memory, path, lambda *_: None)
    sync(store, [("tie", 5)])
    fail()
    restore(memory, path, lambda *_: None, replace=True)

    assert companions() == before and ids_stat(store)[2] > 0
    assert sync(store, [("a", 5), ("tie", 5)]) == [("tie", 5)]
    fail()
    backup(memory, tmp_path / "later", lambda *_: None)
    restore(memory, tmp_path / "later", lambda *_: None, replace=True)
    assert [(row.key, row.length, row.sources) for row in status_of([store]).dead_letters] == [("dead", 1, ["files"])]


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda store: store.revert("w"),
        lambda store: store.put("w", 2),
        lambda store: store.put("w", "text"),
        lambda store: store.remove("w"),
        lambda store: (store.remove("w"), store.advance("w", 6)),
        lambda store: (store.put("w", 2), sync(store, [("x", 6)])),
        lambda store: (store.advance("w", 7), store.revert("w")),
    ],
)
def test_a_unit_during_which_the_watermark_went_back_stores_nothing(plain, meanwhile, caplog):
    plain.advance("w", 1)
    plain.advance("w", 5)
    with plain.cursor("w", start=0) as cursor:
        cursor.unseen([("a", 9)], **PAIRS)
        meanwhile(plain)
        left = plain.get("w"), ids_kept(plain)
    assert (plain.get("w"), ids_kept(plain)) == left and "moved back or removed" in caplog.text


def test_a_slow_unit_is_recorded_after_more_moves_than_the_history_keeps(plain, caplog):
    plain.advance("w", 1)
    with plain.cursor("w", start=0, lookback=100) as cursor:
        cursor.unseen([("a", 2)], **PAIRS)
        for value in range(3, 30):
            plain.advance("w", value)
    assert (plain.get("w"), sync(plain, [("a", 2)], lookback=100), caplog.text) == (29, [], "")


def test_rows_before_since_get_one_warning_and_those_before_start_none(plain, caplog):
    plain.put("w", 10)
    assert (sync(plain, [("ancient", 1)], start=5), caplog.text) == ([], "")
    with plain.cursor("w", start=5) as cursor:
        for page in ([("a", 5), ("b", 9)], [("a", 5), ("b", 9)], [("c", 6)]):
            assert cursor.unseen(page, **PAIRS) == []
    (warning,) = caplog.messages
    assert "before cursor.since (2 on this page)" in warning and "lookback" in warning


@pytest.mark.parametrize(
    ("start", "at", "lookback", "expected"),
    [
        (0, np.int64(7), 2, 5),
        (0, Decimal(7), None, 7),
        (0, 7.5, None, 7),
        (5, 7, 100, 5),
        (0.0, 0.3, 0.1, 0.2),
        (0.0, 2**60 - 1, None, float(2**60 - 128)),
        (Decimal(0), Decimal("1." + "1" * 40), 1, Decimal("0." + "1" * 40)),
        (date.min, "2026-03-05", HOUR, date(2026, 3, 4)),
        (date.min, np.datetime64("2026-03-05"), None, date(2026, 3, 5)),
        (datetime.min, np.datetime64("2026-03-01T12:00:00.000000500"), 3600, datetime(2026, 3, 1, 11)),
        (datetime.min.replace(tzinfo=BERLIN), NOON, timedelta.max, datetime.min.replace(tzinfo=BERLIN)),
        (datetime.min.replace(tzinfo=BERLIN), "2026-03-01T12:00:00Z", None, NOON.astimezone(BERLIN)),
        (pd.Timestamp(NOON), pd.Timestamp(NOON + 2 * HOUR), pd.Timedelta(HOUR), pd.Timestamp(NOON + HOUR)),
    ],
)
def test_since_has_the_type_and_zone_of_start(plain, start, at, lookback, expected):
    options = {"start": start, "lookback": lookback}
    assert [len(sync(plain, [("a", at)], **options)) for _ in range(2)] == [1, 0]
    assert repr(since(plain, **options)) == repr(expected)


def test_the_hour_that_the_clocks_repeat_is_compared_as_instants(plain):
    start = datetime(2025, 1, 1, tzinfo=BERLIN)
    summer, winter = datetime(2025, 10, 26, 2, 50, tzinfo=BERLIN), datetime(2025, 10, 26, 2, 10, fold=1, tzinfo=BERLIN)
    assert [len(sync(plain, [("a", at)], start)) for at in (summer, winter, winter.isoformat())] == [1, 1, 0]
    assert since(plain, start).isoformat() == plain.get("w") == "2025-10-26T02:10:00+01:00"
    assert since(plain, start, lookback=HOUR).isoformat() == "2025-10-26T02:10:00+02:00"


def test_equal_values_from_other_libraries_are_the_same_row(plain):
    some_id, fine = uuid.uuid4(), pd.Timestamp("2026-03-01 12:00:00.000000400", tz="UTC")
    sync(plain, [(1, NOON), (some_id, NOON), (("a", 2), fine)], NOON)
    same = [(key, pd.Timestamp(NOON)) for key in (np.int32(1), 1.0, Decimal("1.00"), str(some_id))]
    others = [("1", NOON), (("a", 2), NOON)]
    assert sync(plain, [*same, ([np.str_("a"), 2], fine.isoformat()), *others], NOON) == others


def test_a_rows_id_is_that_of_its_stored_text():
    assert row_id("a", 5, 5) == sha256(b"('a', (5, 1), '')").hexdigest()[:32]


def test_rows_are_dictionaries_objects_or_a_drivers_rows(plain):
    with closing(sqlite3.connect(":memory:")) as source, plain.cursor("w", start=0) as cursor:
        source.row_factory = sqlite3.Row
        frame = pd.DataFrame({"id": [4], "seq": [4]})
        rows = [{"id": 1, "seq": 1}, SimpleNamespace(id=2, seq=2), *source.execute("SELECT 3 id, 3 seq")]
        assert len(cursor.unseen([*rows, *frame.itertuples()], at="seq", key="id")) == 4
        with pytest.raises(InvalidInput, match="to_dict"):
            cursor.unseen(frame, at="seq", key="id")
    assert plain.get("w") == 4


@pytest.mark.parametrize(
    ("start", "row", "problem"),
    [
        (0, {"id": 1}, "'at' is missing"),
        (0, {"at": 1}, "'id' is missing"),
        *((0, {"id": key, "at": 1}, "'id' is missing") for key in (None, np.nan, pd.NA, (1, None))),
        *((NOON, {"id": 1, "at": at}, "'at' is missing") for at in (None, pd.NaT, np.datetime64("NaT"), np.nan)),
        (0, {"id": object(), "at": 1}, "is a object. Pass as key="),
        (0, {"id": 1, "at": "5"}, "is a str, and start is a int"),
        (0, {"id": 1, "at": float("inf")}, "is infinite"),
        (0, {"id": 1, "at": Decimal("1." + "1" * 30)}, "Pass a Decimal as start"),
        (NOON, {"id": 1, "at": 5}, "is a int, and start is a datetime"),
        (NOON, {"id": 1, "at": "yesterday"}, "not an ISO datetime"),
        (NOON, {"id": 1, "at": datetime(2026, 3, 2)}, "has no time zone"),
        (datetime.min, {"id": 1, "at": NOON}, "has a time zone"),
        (date.min, {"id": 1, "at": NOON}, "is a datetime, and start is a date"),
    ],
)
def test_a_row_that_cannot_be_placed_is_refused_by_its_number(plain, start, row, problem):
    with plain.cursor("w", start=start) as cursor, pytest.raises(InvalidInput, match=f"row 2 .*'w'.*{problem}"):
        cursor.unseen([{"id": 0, "at": start}, row], at="at", key="id")
    assert plain.keys() == []


def test_bad_arguments_and_a_watermark_of_another_type_are_refused(plain):
    for start in (None, "2026-01-01", True, pd.NaT, float("nan")):
        with pytest.raises(InvalidInput, match="start for key 'w'"):
            plain.cursor("w", start=start)
    for start, lookback in [(0, HOUR), (0, -1), (NOON, -HOUR), (date.min, 3), (NOON, "1h")]:
        with pytest.raises(InvalidInput, match="lookback for key 'w'"):
            plain.cursor("w", start=start, lookback=lookback)
    for stored, start in [("5", 0), (5, NOON), ([1], 0), (NOON, datetime.min), ("x", Decimal(0))]:
        plain.put("w", stored)
        with pytest.raises(WrongKind, match="'w'"):
            since(plain, start)


def test_a_watermark_in_the_future_is_warned_of_when_stored_and_when_read(plain, caplog):
    start = NOON.astimezone(BERLIN)
    sync(plain, [("a", datetime.now(UTC) + HOUR)], start)
    assert caplog.text == ""
    sync(plain, [("typo", datetime.max.replace(tzinfo=UTC))], start)
    since(plain, start)
    assert caplog.text.count("more than a day in the future") == 2


def test_only_an_open_cursor_records_rows_and_a_copy_still_gives_since(plain):
    unopened = plain.cursor("w", start=3)
    with pytest.raises(InvalidInput, match="has not begun"):
        _ = unopened.since
    with plain.cursor("w", start=3) as cursor:
        copy = pickle.loads(pickle.dumps(cursor))
    assert copy.since == cursor.since == 3
    for each in (unopened, copy, cursor):
        with pytest.raises(InvalidInput, match="not open, or is a copy"):
            each.unseen([], **PAIRS)


def test_only_the_ids_within_reach_count_against_the_limit(open_memory):
    store = open_memory(max_items=5).scope("project")
    with store.cursor("w", start=0, lookback=4) as cursor:
        for first in range(0, 100, 10):
            cursor.unseen([(at, at) for at in range(first, first + 10)], **PAIRS)
    assert sync(store, [("next", 100)], lookback=4) and ids_kept(store) == 5
    with pytest.raises(LimitExceeded, match=r"'w' has stored nothing.*ids of 5 rows"):
        sync(store, [("a", 101), ("b", 101)], lookback=4)
    assert (store.get("w"), ids_kept(store)) == (100, 5)
    assert len(sync(store, [("a", 101), ("b", 101)], lookback=1)) == 2


def test_a_long_first_sync_holds_few_ids_in_the_process(plain):
    with plain.cursor("w", start=0, lookback=4) as cursor:
        for first in range(0, 1000, 10):
            cursor.unseen([(at, at) for at in range(first, first + 10)], **PAIRS)
        assert len(cursor._new_ids) <= 10
    assert ids_kept(plain) == 5


def test_racing_units_leave_every_row_recorded(real_url, project):
    store = Memory(real_url).scope("project")
    rows = [(number, number // 3) for number in range(60)]
    with ThreadPoolExecutor(4) as threads:
        given_rows = list(threads.map(lambda row: sync(store, [row], lookback=100), rows))
    assert given_rows == [[row] for row in rows]
    assert (store.get("w"), ids_kept(store), sync(store, rows, lookback=100)) == (19, 60, [])


@pytest.mark.slow
def test_a_hundred_thousand_rows_share_one_time(real_url, project):
    store, rows = Memory(real_url).scope("project"), [(number, NOON) for number in range(100_001)]
    assert len(sync(store, rows[:-1], NOON)) == 100_000
    assert sync(store, rows, NOON) == rows[-1:]
    assert sync(store, [("later", NOON + HOUR)], NOON) and ids_kept(store) == 1


STEPS = st.tuples(
    st.sampled_from(["row", "row", "open", "read", "read", "finish", "finish", "fail", "back"]), st.integers(0, 5)
)


@pytest.mark.slow
def test_overlapping_units_agree_with_a_model(real_url, project):
    @given(st.integers(0, 3), st.lists(STEPS, min_size=30, max_size=60))
    def check(lookback, steps):
        store = Memory(real_url).scope("group", uuid.uuid4())
        source, units = [], []
        mark, remembered, loaded = None, set(), set()

        def reach(watermark):
            return max((watermark or 0) - lookback, 0)

        def begin():
            cursor = store.cursor("w", start=0, lookback=lookback).__enter__()
            assert cursor.since == reach(mark)
            units.append(SimpleNamespace(cursor=cursor, mark=mark, rows=set(), is_void=False))

        def read(unit):
            page = [row for row in source if row[1] >= unit.cursor.since]
            seen = {row for row in remembered if unit.mark is not None and row[1] <= unit.mark}
            rows = unit.cursor.unseen(page, **PAIRS)
            assert rows == [row for row in page if row not in seen]
            unit.rows.update(rows)

        def finish(unit):
            nonlocal mark, remembered
            unit.cursor.__exit__(None, None, None)
            loaded.update(unit.rows)
            if unit.rows and not unit.is_void:
                if (greatest := max(at for _, at in unit.rows)) > (-1 if mark is None else mark):
                    remembered = {row for row in remembered if reach(greatest) <= row[1] <= mark}
                    mark = greatest
                remembered |= {row for row in unit.rows if row[1] >= reach(mark)}
            assert (store.get("w"), ids_kept(store)) == (mark, len(remembered))

        for step, number in steps:
            if step == "row":  # as late as the lookback allows, a tie, or new
                source.append((len(source) % 4, reach(max((at for _, at in source), default=0)) + number))
            elif step == "back" and mark:
                store.put("w", mark := max(mark - number - 1, 0), history=100)
                for unit in units:
                    unit.is_void = True
            elif step == "open" or not units:
                begin()
            elif step == "read":
                read(units[number % len(units)])
            elif step == "finish":
                finish(units.pop())
            elif step == "fail":
                units.pop().cursor.__exit__(KeyError, KeyError(), None)
        begin()
        read(units[-1])
        while units:
            finish(units.pop())
        assert loaded == set(source)

    check()
