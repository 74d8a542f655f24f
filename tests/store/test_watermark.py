import re
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from flow_memory import InvalidInput, WrongKind

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
TOKYO = timezone(timedelta(hours=9))


def test_a_watermark_moves_forward_only_and_keeps_the_type_given(store):
    pairs = [
        (9, 10),
        (1.5, 2.0),
        (2**63 - 2, 2**63 - 1),
        (Decimal("9.5"), Decimal("10.10")),
        ("a", "b"),
        (date(2026, 3, 1), date(2026, 3, 2)),
        (NOON.astimezone(TOKYO), NOON + timedelta(microseconds=1)),  # as text, the first is the greater
        (datetime(2026, 3, 1), datetime(2026, 3, 1, 0, 0, 1)),
    ]
    for key, (low, high) in enumerate(pairs):
        assert repr([store.advance(key, value) for value in (low, high, low, high)]) == repr([low, high, high, high])
        assert len(store.history(key)) == 2


def test_it_takes_over_what_put_or_update_stored(store):
    for stored in (NOON, NOON.astimezone(TOKYO), str(NOON), "2026-03-01T12:00:00Z"):
        store.put("k", stored, ttl=600)
        assert store.advance("k", NOON - timedelta(hours=1)) == NOON
        assert store.advance("k", NOON + timedelta(hours=1)) == store.get("k", return_as=datetime) > NOON
        assert store.info("k").expires_at
    store.put("k", None)
    assert (store.advance("k", 5), repr(store.advance("k", 1.0))) == (5, "5.0")


def test_what_cannot_be_compared_is_refused_and_changes_nothing(store):
    for stored, given, error in [
        ("3", 4, WrongKind),
        (3, "4", WrongKind),
        (True, 4, WrongKind),
        ([1], 4, WrongKind),
        (NOON.isoformat(), date(2027, 1, 1), WrongKind),
        ("soon", NOON, WrongKind),
        (NOON.isoformat(), datetime(2027, 1, 1), InvalidInput),
        *((1, bad, InvalidInput) for bad in (None, True, [2], float("nan"), pd.NaT, pd.NA)),
    ]:
        store.put("k", stored)
        with pytest.raises(error, match="'k'"):
            store.advance("k", given)
        assert store.get("k") == stored


def test_a_data_frames_maximum_is_a_watermark(store):
    early, late = (pd.Timestamp(f"2026-03-01 12:00:00.000000{nanoseconds}", tz="UTC") for nanoseconds in ("050", "400"))
    for value in (late, early):
        store.advance("time", value)
    assert pd.Timestamp(store.get("time")) == late
    assert repr(store.advance("id", pd.Series([1, 7]).max())) == repr(store.advance("id", np.int32(3))) == "7"


def test_a_batch_advances_with_its_other_writes_or_not_at_all(store):
    store.put("text", "a")
    with pytest.raises(WrongKind), store.batch() as batch:
        batch.advance("k", 5)
        batch.increment("text")
    assert (store.keys(), store.history("k")) == (["text"], [])
    with store.batch() as batch:
        for value in (2, 5, 3):
            batch.advance("k", value)
        batch.increment("n")
    assert (batch.results, store.get("k")) == ([2, 5, 5, 1], 5)
    with pytest.raises(InvalidInput, match="before it advances"), store.batch() as batch:
        batch.put("k", 9)
        batch.advance("k", 6)


def test_update_and_an_item_can_be_given_their_type(store):
    for hours in (1, 3, 2):
        moment = NOON + timedelta(hours=hours)
        newest = store.update("k", lambda old, moment=moment: max(old, moment), default=NOON, return_as=datetime)
    assert newest == NOON + timedelta(hours=3)
    with pytest.raises(InvalidInput, match="not a valid datetime"):
        store.update("k", lambda old: "never", return_as=datetime)
    store.add_to_dictionary("times", "a", NOON)
    assert (store.get_from_dictionary("times", "a", return_as=datetime), store.get("k", return_as=datetime)) == (
        NOON,
        newest,
    )


def test_revert_goes_back_to_what_put_stored_before_an_advance(store):
    store.put("w", 5, ttl=600)
    written_at = store.info("w").written_at
    assert (store.advance("w", 4), store.history("w")) == (5, [])
    store.advance("w", 900)
    assert [(each.value, each.written_at == written_at) for each in store.history("w")] == [(900, False), (5, True)]
    assert store.revert("w") == 5
    store.put("w", 7)
    with store.batch() as batch:
        batch.advance("w", 8, history=4)
        batch.advance("w", 9, history=4)
    assert [each.value for each in store.history("w")] == [9, 8, 7, 5]
    store.put("plain", 1)
    assert (store.advance("plain", 2, history=0), store.history("plain")) == (2, [])


def test_text_that_sorts_otherwise_as_a_number_or_a_time_is_warned_of(store, caplog):
    summer, winter = "2026-10-25T02:50:00+02:00", "2026-10-25T02:10:00+01:00"
    for old, new, warning in [
        (summer, winter, "stays.*Pass a datetime"),
        (winter, summer, "moved to an earlier.*Pass a datetime"),
        ("999", "1000", "stays.*Pass a number"),
        ("1000", "999", "moved to an earlier.*Pass a number"),
        *((*pair, None) for pair in [("1", "2"), ("b", "a"), ("nan", "1"), ("2026-01-01", winter), ("1.0", "1.00")]),
    ]:
        caplog.clear()
        store.put("w", old)
        assert store.advance("w", new) == store.get("w") == max(old, new)
        assert [bool(re.search(f"'w'.*{warning}", line)) for line in caplog.messages] == [True] * bool(warning)
