"""What agents can do with collections, and what they cannot."""

import json
import os
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from flow_memory import AsyncMemory, InvalidInput, NotAllowed

ON_SQLITE = pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
CALLS = [
    ("describe_collections", {}),
    ("open_search", {"collection": "contacts", "where": '{"agee": 1}'}),
    ("put_records", {"collection": "contacts", "records": '{"email": "bo", "notes": "Wants frozen peas"}'}),
    ("remove_record", {"collection": "contacts", "key": "ana"}),
    ("open_search", {"collection": "contacts", "query": "frozen", "where": '{"age": {"$lt": 40}}'}),
]


def named(tools):
    return {tool.__name__: tool for tool in tools}


def assert_the_calls_were_made(contacts, transcript):
    assert contacts.get("ana") is None and contacts.get("bo")["age"] == 29
    assert "Did you mean" in str(transcript) and "scores" in str(transcript)


@ON_SQLITE
@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_pydantic_ai(memory, contacts, mode):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    steps = iter([*(ToolCallPart(*call) for call in CALLS), TextPart("Done")])
    tools = (
        memory.collection_tools(["contacts"], writes=True)
        if mode == "sync"
        else await AsyncMemory().collection_tools(["contacts"], writes=True)
    )
    result = await Agent(FunctionModel(lambda *_: ModelResponse([next(steps)])), tools=tools).run("Go")
    assert_the_calls_were_made(contacts, result.all_messages())


@ON_SQLITE
async def test_the_openai_agents_sdk_with_strict_schemas(memory, contacts):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing.model import ScriptedModel, assistant_message, function_call

    steps = [[function_call(*call, call_id=str(number))] for number, call in enumerate(CALLS)]
    tools = list(map(function_tool, memory.collection_tools(["contacts"], writes=True)))
    agent = Agent(name="clerk", model=ScriptedModel([*steps, [assistant_message("Done")]]), tools=tools)
    result = await Runner.run(agent, "Go", run_config=RunConfig(tracing_disabled=True))
    assert_the_calls_were_made(contacts, result.to_input_list())
    for tool in tools:
        described = tool.params_json_schema["properties"].values()
        assert tool.strict_json_schema and all(
            each["description"] and {"type", "anyOf"} & set(each) for each in described
        )


@pytest.mark.slow
@ON_SQLITE
def test_langchain(memory, contacts):
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage

    from tests.adapters.test_langchain import Model

    steps = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(args)}]) for name, args in CALLS]
    agent = create_agent(
        Model(responses=[*steps, AIMessage("Done")]), memory.collection_tools(["contacts"], writes=True)
    )
    assert_the_calls_were_made(contacts, agent.invoke({"messages": ["Go"]})["messages"])


@pytest.mark.slow
@ON_SQLITE
async def test_mcp(contacts):
    from mcp import Client, StdioServerParameters

    command = str(Path(sys.executable).with_name("flow-memory"))
    arguments = ["mcp", "--collection", "contacts", "--writes", "--where", '{"company_id": 1}']
    async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as client:
        hints = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
        assert hints == {
            "open_search": True,
            "describe_collections": True,
            "put_records": False,
            "remove_record": False,
        }
        results = [await client.call_tool(*call) for call in CALLS]
        assert [result.is_error for result in results] == [False, True, False, False, False]
        assert_the_calls_were_made(contacts, results)
        assert (
            json.loads((await client.call_tool("open_search", {"collection": "contacts"})).content[0].text)["total"]
            == 1
        )


@pytest.fixture
def tenants(memory):
    """Tenant b's records are linked to from a's, as a mistake in the data could have it."""
    customers, invoices = memory.collection("customers"), memory.collection("invoices")
    customers.create({"id": int, "tenant": str, "name": str}, key="id", search="name")
    invoices.create({"id": int, "tenant": str, "customer": int, "note": str}, key="id", links={"customer": "customers"})
    customers.put([{"id": 1, "tenant": "a", "name": "Ana Own"}, {"id": 2, "tenant": "b", "name": "Ana Secret"}])
    invoices.put(
        [{"id": n, "tenant": tenant, "customer": to} for n, tenant, to in [(1, "a", 1), (2, "a", 2), (3, "b", 2)]]
    )
    return customers, invoices


def test_the_applications_filter_confines_every_read(memory, tenants):
    where = {"tenant": "a"}
    tools = named(memory.collection_tools(["customers", "invoices"], where))
    where["tenant"] = "b"
    assert list(tools) == ["open_search", "describe_collections"]

    def ids(collection, **arguments):
        answer = tools["open_search"](collection, **arguments)
        assert "Secret" not in json.dumps(answer)
        return [record["id"] for record in answer["records"]]

    assert ids("customers", query="Ana Secret") == ids("customers", where='{"$or": [{"tenant": "b"}, {}]}') == [1]
    assert ids("customers", where={"tenant": "b"}) == ids("customers", where={"$not": {"tenant": "a"}}) == []
    assert ids("invoices", where={"customer.name": {"$startswith": "Ana S"}}) == []
    assert ids("invoices", expand=["customer"], order_by="-customer.name", query="null", where="") == [1, 2]
    assert [each["records"] for each in tools["describe_collections"]()["collections"]] == [1, 2]

    alone = named(memory.collection_tools(["invoices"], {"customer.tenant": "a"}))
    assert alone["open_search"]("invoices")["total"] == 1
    for arguments in ({"expand": ["customer"]}, {"where": {"customer.name": "x"}}, {"order_by": "customer.name"}):
        assert "not offered" in alone["open_search"]("invoices", **arguments)["error"]
    assert "no collection 'customers'" in alone["open_search"]("customers")["error"]


@pytest.mark.parametrize("names", [["invoices"], ["invoices", "customers"]])
def test_the_hosts_filter_confines_every_write(memory, tenants, names):
    _, invoices = tenants
    before, tools = invoices.find(), named(memory.collection_tools(names, {"tenant": "a"}, True, on_error="raise"))
    for record, error in [
        ({"id": 3, "note": "taken over"}, NotAllowed),
        ({"id": 1, "tenant": "b"}, NotAllowed),
        ({"id": 9, "tenant": None}, NotAllowed),
        ({"id": 9, "customer": 2}, InvalidInput),
    ]:
        with pytest.raises(error):
            tools["put_records"]("invoices", [{"id": 8}, record])
    assert tools["remove_record"]("invoices", "3") == {"removed": False} and invoices.find() == before
    assert tools["put_records"]("invoices", '[{"id": 2, "note": "x"}, {"id": 4, "customer": 1}]') == {"stored": [2, 4]}
    assert invoices.get(2)["customer"] == 2 and invoices.get(4)["tenant"] == "a"


def test_each_collection_can_have_a_filter_of_its_own(memory, tenants):
    tools = named(memory.collection_tools({"customers": {"id": 2}, "invoices": {"customer": 2}}))
    assert [each["records"] for each in tools["describe_collections"]()["collections"]] == [1, 2]
    with pytest.raises(InvalidInput, match="'customers' has no field 'customer'"):
        memory.collection_tools(["customers", "invoices"], {"customer": 2})


@ON_SQLITE
def test_results_are_capped_and_say_so(memory, contacts):
    tools = named(memory.collection_tools("contacts", writes=True))
    contacts.put([{"email": f"n{n:02}", "notes": "long " * 9000, "tags": ["tag"] * 500} for n in range(60)])
    for query in (None, "long"):
        seen, offset = [], 0
        while offset is not None:
            answer = tools["open_search"]("contacts", query, '{"age": null}', limit=500, offset=offset)
            assert len(json.dumps(answer, ensure_ascii=False, separators=",:")) < 21_000
            seen, offset = seen + answer["records"], answer.get("next_offset")
        assert len({record["email"] for record in seen}) == len(seen) == (60 if query else 61)
    assert "[cut: 45,000 characters" in seen[-1]["notes"]
    assert "cut for display" in tools["put_records"]("contacts", seen[-1])["error"]
    assert "not valid JSON" in tools["open_search"]("contacts", where="age > 3")["error"]


@ON_SQLITE
def test_a_model_keeps_a_decimals_digits_and_cannot_use_up_the_ids(memory):
    prices = memory.collection("prices")
    prices.create({"amount": Decimal, "more": dict})
    put = named(memory.collection_tools("prices", writes=True))["put_records"]
    assert put("prices", '{"amount": 12345678901234567.890, "more": {"x": 1.50}}') == {"stored": [1]}
    assert repr(prices.get(1)) == repr({"id": 1, "amount": Decimal("12345678901234567.890"), "more": {"x": 1.5}})
    assert "leave 'id' out" in put("prices", {"id": 2**63 - 1})["error"] and prices.put({}) == 2
