"""A collection's owner, and the tools that keep to one user's records and to the fields that may change."""

import json
import os
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from flow_memory import InvalidInput, Memory, NotAllowed
from flow_memory.collections.tools import user_tools
from tests.collections.test_tools import ON_SQLITE, named

ORDER = {"id": int, "customer": str, "total": Decimal, "note": str}


@pytest.fixture
def orders(memory):
    orders = memory.collection("orders")
    orders.create(ORDER, key="id", search="note", owner="customer")
    orders.put(
        [
            {"id": 1, "customer": "ada", "total": "9.50", "note": "blue kettle"},
            {"id": 2, "customer": "bo", "note": "secret kettle"},
            {"id": 3, "note": "secret of a guest"},
        ]
    )
    return orders


def tools_of(memory, user_id, raises=False, **collections):
    return named(user_tools(memory, user_id, collections, raises))


def test_an_owner_is_indexed_kept_and_never_replaced(orders):
    orders.create(ORDER | {"more": str}, key="id")
    assert (orders.schema().owner, orders.schema().index) == ("customer", ["customer"])
    for owner, problem in [("note", "cannot become"), ("total", "str, int"), ("custmer", "Did you mean")]:
        with pytest.raises(InvalidInput, match=problem):
            orders.create(ORDER, key="id", owner=owner)


def test_which_tools_there_are_depends_on_the_writes_alone(tmp_path):
    memory = Memory(f"sqlite:///{tmp_path}/new/memory.db")
    assert [len(tools_of(memory, "ada", a=[], b=writes)) for writes in ([], ["note"], "all")] == [2, 3, 4]
    assert not (tmp_path / "new").exists()
    for writes in ("note", True, None, [1]):
        with pytest.raises(InvalidInput, match="fields that may change"):
            tools_of(memory, "ada", a=writes)
    with pytest.raises(InvalidInput, match="user_id is None"):
        tools_of(memory, None, a=[])


def test_every_read_keeps_to_the_users_records(memory, orders):
    parcels = memory.collection("parcels")
    parcels.create({"id": int, "order": int}, key="id", links={"order": "orders"})
    parcels.put([{"id": n, "order": n} for n in (1, 2, 3)])
    tools = tools_of(memory, "ada", orders=[], parcels=[])

    def ids(collection, **arguments):
        answer = tools["open_search"](collection, **arguments)
        assert "secret" not in json.dumps(answer)
        return [record["id"] for record in answer["records"]]

    assert ids("orders") == ids("orders", query="secret kettle") == [1]
    assert ids("orders", where={"customer": None}) == ids("parcels", where={"order.customer": "bo"}) == []
    assert ids("parcels", expand=["order"]) == [1, 2, 3]
    assert tools["describe_collections"]()["collections"][0]["records"] == 1
    before = tools["open_search"]("orders", "kettle secret")
    orders.remove_where({"id": {"$gt": 1}}, cascade=True)
    assert tools["open_search"]("orders", "kettle secret") == before


def test_only_the_listed_fields_change(memory, orders):
    memory.collection("articles").create({"text": str})
    memory.collection("drafts").create({"text": str})
    tools, before = tools_of(memory, "ada", orders=["note", "customer"], articles=[], drafts="all"), orders.find()
    put = tools["put_records"]
    assert "'total' of 'orders' cannot be changed" in put("orders", [{"id": 1, "note": "x", "total": 0}])["error"]
    assert "whose record" in put("orders", {"id": 1, "customer": "bo"})["error"]
    assert put("orders", {"id": 2, "note": "x"}) == put("orders", {"id": 99, "note": "x"})
    assert "only be read" in put("articles", {"text": "x"})["error"]
    assert "cannot be removed" in tools["remove_record"]("orders", 1)["error"] and orders.find() == before
    assert put("orders", {"id": 1, "customer": "ada", "total": "9.5", "note": "red"}) == {"stored": [1]}
    assert (str(orders.get(1)["total"]), orders.get(1)["note"]) == ("9.50", "red")
    described = tools["describe_collections"]()["collections"]
    assert [(each["can_change"], each["can_add_and_remove"]) for each in described] == [
        (["note"], False),
        ([], False),
        (["text"], True),
    ]


def test_a_model_that_may_do_all_cannot_reach_another_users_record(memory, orders):
    notes = memory.collection("notes")
    notes.create({"user": str, "order": int}, links={"order": "orders"}, owner="user")
    notes.put([{"user": "bo"}, {"user": "bo"}])
    notes.remove(2)
    tools, before = tools_of(memory, "ada", True, orders="all"), orders.find()
    for record in ({"id": 2}, {"id": 3, "customer": "ada"}, {"id": 1, "customer": None}, {"id": 4, "customer": "bo"}):
        with pytest.raises(NotAllowed):
            tools["put_records"]("orders", record)
    assert tools["remove_record"]("orders", 2) == {"removed": False} and orders.find() == before
    assert tools["put_records"]("orders", {"id": 4}) == {"stored": [4]} and orders.get(4)["customer"] == "ada"

    put = tools_of(memory, "ada", notes="all")["put_records"]
    for field, keys in [("id", (1, 2, 9)), ("order", (2, 9))]:
        assert len({put("notes", {field: key})["error"].replace(str(key), "") for key in keys}) == 1
    assert put("notes", {"order": 1}) == {"stored": [3]}


def test_an_integer_owner_that_comes_after_the_tools(memory):
    accounts, fields = memory.collection("accounts"), {"id": int, "name": str}
    accounts.create(fields, key="id")
    accounts.put([{"id": 7}, {"id": 8}])
    tools = {user: tools_of(memory, user, accounts="all") for user in (7, "7", "07", "ada", "9" * 19)}
    assert tools[7]["open_search"]("accounts")["total"] == 2
    accounts.create(fields, key="id", owner="id")
    assert [each["open_search"]("accounts")["total"] for each in tools.values()] == [1, 1, 0, 0, 0]
    assert tools["7"]["put_records"]("accounts", {"name": "Ada"}) == {"stored": [7]}
    assert "does not fit" in tools["07"]["put_records"]("accounts", {"name": "Bond"})["error"]


@ON_SQLITE
def test_collection_tools_take_writes_by_field(memory, orders):
    tools = named(memory.collection_tools(["orders"], writes={"orders": ["note"]}))
    assert "remove_record" not in tools and "error" in tools["put_records"]("orders", {"id": 2, "total": 0})
    assert tools["put_records"]("orders", {"id": 2, "note": "x"}) == {"stored": [2]}
    for writes in ({"order": "all"}, {"orders": ["notes"]}):
        with pytest.raises(InvalidInput, match="Did you mean"):
            memory.collection_tools(["orders"], writes=writes)


@ON_SQLITE
def test_writes_can_be_a_number_as_any_flag_can(memory, orders):
    assert [len(memory.collection_tools(["orders"], writes=writes)) for writes in (0, 1)] == [2, 4]
    for writes in ("false", None):
        with pytest.raises(InvalidInput, match="writes must"):
            memory.collection_tools(["orders"], writes=writes)


@pytest.mark.slow
@ON_SQLITE
async def test_an_mcp_server_for_one_user_keeps_to_their_records(memory, orders):
    from mcp import Client, StdioServerParameters

    parcels = memory.collection("parcels")
    parcels.create({"user": str, "note": str}, owner="user")
    parcels.put([{"user": "ada", "note": "x"}, {"user": "bo", "note": "x"}, {"user": "ada"}])
    orders.create(ORDER | {"parcel": int}, key="id", links={"parcel": "parcels"})
    orders.update(2, {"note": "x"})
    orders.put([{"id": 4, "customer": "ada", "note": "x"}])
    command = str(Path(sys.executable).with_name("flow-memory"))
    arguments = ["mcp", "--user=ada", "--agent=rex", "--collection=orders", "--writes", "--where", '{"note": "x"}']
    async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as client:
        found = await client.call_tool("open_search", {"collection": "orders"})
        assert [record["id"] for record in json.loads(found.content[0].text)["records"]] == [4]
        await client.call_tool("remove_record", {"collection": "orders", "key": 2})
        for parcel in (1, 2, 3):
            await client.call_tool("put_records", {"collection": "orders", "records": {"id": 4, "parcel": parcel}})
    assert orders.get(2) and orders.get(4)["parcel"] == 1


@ON_SQLITE
def test_a_filter_with_none_warns(memory, orders, caplog):
    for where, warns in [
        ({"customer": None}, True),
        ({"customer": {"$eq": None}}, True),
        ({"$and": [{"id": 1}, {"$or": [{"customer": {"$in": ["ada", None]}}]}]}, True),
        ({"customer": "ada", "note": {"$ne": None}}, False),
        ({"customer": {"$not": {"$ne": None}}}, False),
        (None, False),
    ]:
        caplog.clear()
        memory.collection_tools({"orders": where})
        memory.collection_tools(["orders"], where)
        assert ["'customer'" in each and "owner=" in each for each in caplog.messages] == [True, True] * warns
