"""What expires, and erasing from the history."""

from datetime import UTC, datetime, timedelta

import pytest

from flow_memory import Memory, NotFound

PAST = "2020-01-01"


@pytest.fixture
def facts(real_url, project):
    return Memory(real_url).facts("ada", "helper")


def history(facts):
    return [(each.content, each.reason) for each in facts.history()]


def test_a_date_lasts_to_its_end(facts):
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)
    for given in (tomorrow, f" {tomorrow} "):
        assert f"{facts.add_memory(repr(given), expires_at=given).expires_at:%F %T}" == f"{tomorrow} 23:59:59"


def test_a_time_in_the_past_retires_and_hides_nothing_and_is_said(facts):
    home, tools = facts.add_memory("Lives in Berlin"), {tool.__name__: tool for tool in facts.tools()}
    results = [
        tools["add_memory"]("Lives in Berlin", expires_at=PAST),
        tools["remember_user_fact"]("Moved to Lisbon", overrides=True, expires_at=PAST)["item"],
        tools["remember_user_fact"]("Moved to Rome", replaces=home.item_id, expires_at=PAST)["item"],
    ]
    assert facts.get_memory() == [home] and all("has passed" in each["warning"] for each in results)


def test_an_expired_fact_is_in_the_history_at_once(facts):
    trip, visit = (facts.add_memory(text, expires_at=PAST) for text in ("On a trip", "Has a visitor"))
    assert sorted(history(facts)) == [("Has a visitor", "expired"), ("On a trip", "expired")]
    assert facts.restore(trip.item_id, retired_at=trip.expires_at).expires_at is None
    facts.delete_version(visit.item_id, visit.expires_at)
    assert (history(facts), len(facts.get_memory()), facts.get_item(visit.item_id)) == ([], 1, None)


def test_an_earlier_text_is_erased_by_itself_or_with_its_category(facts):
    item = facts.add_memory("Has diabetes", category="health")
    for text in ("Avoids sugar", "Likes fruit", "Likes apples"):
        facts.update_memory(item.item_id, text, category="food")
    assert facts.delete_category("health") == 0
    assert history(facts) == [("Likes fruit", "edited"), ("Avoids sugar", "edited")]
    retired_at = facts.history()[0].retired_at
    facts.delete_version(item.item_id, retired_at)
    assert history(facts) == [("Avoids sugar", "edited")] and facts.get_item(item.item_id).content == "Likes apples"
    with pytest.raises(NotFound):
        facts.delete_version(item.item_id, retired_at)


def test_renaming_a_category_leaves_the_times(facts):
    item = facts.add_memory("Likes tea", category="drink")
    facts.rename_category("drink", "drinks")
    assert [(each.category, each.updated_at) for each in facts.get_memory()] == [("drinks", item.updated_at)]
