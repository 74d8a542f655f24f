"""The page on which a user sees their own records."""

import re

from flow_memory.adapters.langgraph import FlowMemoryBaseStore


def test_a_user_sees_only_their_own_records_as_text(memory, ada):
    assert "No records" in ada.get("/records").text and 'href="/records' in ada.get("/facts").text
    for name, owner, users in [("orders", "user", ["ada", "bo"]), ("claims", "user", ["bo"]), ("logs", None, ["ada"])]:
        memory.collection(name).create({"user": str, "note": str}, owner=owner)
        memory.collection(name).put([{"user": user, "note": f"<b>{name} of {user}"} for user in users])
    text = ada.get("/records?user=bo").text
    assert re.findall(r"&lt;b&gt;([\w ]+)", text) == ["orders of ada"] and "claims" not in text and "<b>" not in text


def test_the_pages_run_on_from_one_collection_to_the_next(memory, ada):
    for name, count in [("a", 30), ("b", 0), ("c", 75)]:
        memory.collection(name).create({"user": str, "note": str}, owner="user")
        memory.collection(name).put([{"user": "ada", "note": f"note-{name}{n}"} for n in range(count)])
    pages = [re.findall(r"note-(\w+)", ada.get(f"/records?page={number}").text) for number in (1, 2, 3)]
    assert list(map(len, pages)) == [50, 50, 5]
    assert [note for page in pages for note in page] == [*(f"a{n}" for n in range(30)), *(f"c{n}" for n in range(75))]


def test_erasing_everything_counts_the_items_of_langgraphs_store(memory, ada):
    store = FlowMemoryBaseStore(memory, owner=lambda namespace: namespace[0])
    store.put(("ada",), "drink", {"text": "Drinks tea"})
    asked = ada.get("/everything/erase")
    assert "1 saved note" in asked.text and "Drinks tea" in ada.get("/everything").text
    assert "are erased" in ada.answer(asked).text and store.search(()) == []


def test_erasing_everything_counts_the_records_and_says_that_a_linked_one_stays(memory, ada):
    orders, parcels = memory.collection("orders"), memory.collection("parcels")
    orders.create({"user": str}, owner="user")
    parcels.create({"order": int}, links={"order": "orders"})
    parcels.put({"order": orders.put([{"user": "ada"}] * 3)[0]})
    asked = ada.get("/everything/erase")
    assert "2 records" in asked.text and "depend on 1 of your records" in asked.text
    assert "depend on 1 of your records" in ada.answer(asked).text and orders.count() == 1
    parcels.drop()
    assert "facts, records and conversations are erased" in ada.edit("/everything/erase").text and not orders.count()
