import inspect
import os
import sys
from pathlib import Path

import pytest

from flow_memory import AsyncFacts, AsyncMemory, Facts, NotAllowed
from flow_memory.facts.permissions import TOOL_NAMES

CALLS = [
    ("remember_user_fact", {"fact": "Lives in Berlin"}),
    ("remember_user_fact", {"fact": "Moved to Lisbon", "overrides": True}),
    ("remember_agent_fact", {"fact": "Short answers work"}),
    ("add_memory", {"content": "Prefers tabs", "category": "code_style"}),
    ("update_identity", {"attributes": [{"name": "tone", "value": "brief"}]}),
    ("get_memory", {"query": "tabs"}),
]


@pytest.fixture
def facts(flow_memory):
    return flow_memory.facts("ada", "reviewer")


def assert_the_calls_were_made(facts, last_result):
    assert [item.content for item in facts.get_memory()] == ["Moved to Lisbon", "Short answers work", "Prefers tabs"]
    assert facts.identity() == {"tone": "brief"}
    assert "Prefers tabs" in str(last_result)


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_pydantic_ai_calls_the_tools(facts, mode):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    steps = iter([*(ToolCallPart(*call) for call in CALLS), TextPart("Done")])
    tools = facts.tools() if mode == "sync" else await AsyncMemory().facts("ada", "reviewer").tools()
    result = await Agent(FunctionModel(lambda *_: ModelResponse([next(steps)])), tools=tools).run("Go")
    assert_the_calls_were_made(facts, result.all_messages()[-2])


async def test_the_openai_agents_sdk_calls_the_tools_with_strict_schemas(facts):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing.model import ScriptedModel, assistant_message, function_call

    steps = [[function_call(*call, call_id=str(number))] for number, call in enumerate(CALLS)]
    tools = list(map(function_tool, facts.tools()))
    agent = Agent(name="reviewer", model=ScriptedModel([*steps, [assistant_message("Done")]]), tools=tools)
    result = await Runner.run(agent, "Go", run_config=RunConfig(tracing_disabled=True))
    assert_the_calls_were_made(facts, result.to_input_list()[-2])
    for tool in tools:
        assert tool.strict_json_schema and not {"user_id", "agent_id"} & set(tool.params_json_schema["properties"])
        assert all(each["description"] for each in tool.params_json_schema["properties"].values())


def test_langchain_calls_the_tools(facts):
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage

    from tests.adapters.test_langchain import Model

    steps = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(args)}]) for name, args in CALLS]
    result = create_agent(Model(responses=[*steps, AIMessage("Done")]), facts.tools()).invoke({"messages": ["Go"]})
    assert_the_calls_were_made(facts, result["messages"][-2])


async def test_an_mcp_server_in_this_process_offers_the_tools(facts):
    from mcp import Client

    from flow_memory.mcp_server import ToolServer

    async with Client(ToolServer(facts)) as client:
        results = [await client.call_tool(*call) for call in CALLS]
    assert not any(result.is_error for result in results)
    assert_the_calls_were_made(facts, results[-1])


@pytest.mark.slow
async def test_the_mcp_client_calls_the_tools_and_meets_the_users_choice(facts, flow_memory):
    from mcp import Client, StdioServerParameters

    command = str(Path(sys.executable).with_name("flow-memory"))
    server = StdioServerParameters(
        command=command, args=["mcp", "--user", "ada", "--agent", "reviewer"], env=dict(os.environ)
    )
    foreign = flow_memory.facts("bob").add_memory("Bob's own")
    async with Client(server) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == list(TOOL_NAMES)
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        assert hints["update_memory"].destructive_hint and hints["get_memory"].read_only_hint
        results = [await client.call_tool(*call) for call in CALLS]
        assert not any(result.is_error for result in results)
        assert_the_calls_were_made(facts, results[-1])
        stolen = await client.call_tool("delete_memory", {"item_id": foreign.item_id, "user_id": "bob"})
        assert stolen.is_error and flow_memory.facts("bob").get_memory() == [foreign]

        async with client.listen(tools_list_changed=True) as changes:
            facts.authorize(["get_memory"])
            assert type(await anext(changes)).__name__ == "ToolsListChanged"
        refused = await client.call_tool("add_memory", {"content": "More"})
        assert refused.is_error and "NotAllowed" in refused.content[0].text
        assert [tool.name for tool in (await client.list_tools()).tools] == ["get_memory"]


def test_the_users_choice_narrows_the_hosts_and_is_checked_at_each_call(facts, flow_memory):
    tools = {tool.__name__: tool for tool in facts.tools()}
    item = tools["add_memory"]("One")
    facts.authorize(["get_memory", "add_memory"])
    assert [tool.__name__ for tool in facts.tools(["get_memory", "delete_memory"])] == ["get_memory"]
    facts.authorize([])
    arguments = {"update_memory": [item["item_id"], "Two"], "delete_memory": [item["item_id"]], "update_identity": [{}]}
    for name, call in {**tools, "get_memory, as it counts": facts.prompt_block}.items():
        with pytest.raises(NotAllowed, match=name.partition(",")[0]):
            call(*arguments.get(name, ["Two"]))
    assert len(flow_memory.facts("ada", "writer").tools()) == len(flow_memory.facts("bob", "reviewer").tools()) == 7
    facts.authorize(None)
    assert tools["update_memory"](item["item_id"], "Two")["content"] == "Two"
    assert tools["delete_memory"](item["item_id"]) == {"deleted": item["item_id"]}


def test_mistakes_and_warnings_can_go_back_to_the_model(flow_memory):
    (add_memory,) = flow_memory.facts(agent_id="alone").tools(["add_memory", "remember_user_fact"], on_error="output")
    assert "2 to 50" in add_memory("Tabs", "?")["error"]
    assert "301 words" in add_memory("word " * 301)["warning"]
    (update_identity,) = flow_memory.facts(agent_id="alone").tools(["update_identity"], on_error="output")
    assert "dict of texts" in update_identity([{"name": ["tone"], "value": "brief"}])["error"]


@pytest.mark.parametrize("name", ["remember_user_fact", "remember_agent_fact"])
def test_an_override_has_a_next_step_until_a_fact_is_retired(facts, name):
    (remember,) = facts.tools([name])
    assert "with get_memory" in remember("Has a dog named Rex", overrides=True)["next_step"]
    assert "next_step" not in remember("Lives in Berlin")
    assert "next_step" not in remember("Rex is ill", overrides=True, expires_at="2001-01-01")
    unclear = remember("Rex died", overrides=True)
    assert (
        "Read the candidates" in unclear["next_step"] and f"{name}(fact='Rex died', replaces=" in unclear["next_step"]
    )
    assert "next_step" in remember("Rex died", replaces=unclear["item"]["item_id"])
    for _ in range(2):
        assert "next_step" not in remember("Rex died", overrides=True, replaces=unclear["candidates"][0]["item_id"])
    assert [item.content for item in facts.get_memory()] == ["Lives in Berlin", "Rex died"]


def test_every_call_is_there_to_be_awaited():
    calls = [name for name in dir(Facts) if not name.startswith("_")]
    assert [name for name in calls if inspect.iscoroutinefunction(getattr(AsyncFacts, name, None))] == calls


@pytest.mark.parametrize("absent", ["", None, "null", "None"])
async def test_an_option_can_be_left_out_as_models_do_it(facts, absent):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    calls = [
        ("add_memory", {"content": "Has a cat", **dict.fromkeys(["category", "owner", "expires_at"], absent)}),
        ("remember_user_fact", {"fact": "Has a dog", **dict.fromkeys(["overrides", "replaces", "expires_at"], absent)}),
        ("get_memory", dict.fromkeys(["query", "category", "owner", "limit"], absent)),
    ]
    steps = iter([*(ToolCallPart(*call) for call in calls), TextPart("Done")])
    result = await Agent(FunctionModel(lambda *_: ModelResponse([next(steps)])), tools=facts.tools()).run("Go")
    assert [each["content"] for each in result.all_messages()[-2].parts[0].content] == ["Has a cat", "Has a dog"]


def test_a_category_can_be_named_as_models_do_it(facts):
    tools = {tool.__name__: tool for tool in facts.tools()}
    assert tools["add_memory"]("Is 34", "Personal Info")["category"] == "personal_info"
    assert len(tools["get_memory"](category="Personal Info")) == 1
    assert tools["get_memory"](category="personal") == [
        {"note": "There is no category 'personal'. There are: personal_info."}
    ]


def test_an_agent_that_may_not_read_is_shown_only_what_it_sent(facts, flow_memory):
    items = [
        flow_memory.facts("ada").add_memory(text, category="secret")
        for text in ("Lives in Berlin", "Likes SECRET tea", "Is tall")
    ]
    facts.update_identity({"name": "secret"})
    facts.authorize(set(TOOL_NAMES) - {"get_memory"})
    tools = {tool.__name__: tool for tool in facts.tools()}
    results = [
        tools["remember_user_fact"]("Moved to Lisbon", overrides=True),
        tools["remember_user_fact"]("Likes coffee", overrides=True),
        tools["add_memory"]("is tall."),
        tools["update_memory"](items[2].item_id, "Is short"),
        tools["update_identity"]({"tone": "brief"}),
    ]
    assert results[0]["superseded"]["item_id"] == items[0].item_id
    assert [word for word in ("Berlin", "secret", "SECRET", "Is tall") if word in str(results)] == []


def test_an_agent_that_only_reads_is_listed(facts, flow_memory):
    facts.prompt_block()
    assert flow_memory.facts("ada").agents() == ["reviewer"]


def test_an_agent_that_may_not_keep_notes_writes_none_with_any_tool(facts):
    old = facts.add_memory("Old", owner="self")
    facts.authorize(set(TOOL_NAMES) - {"remember_agent_fact"})
    with pytest.raises(NotAllowed, match="keep its own notes"):
        facts.add_memory("New", owner="self")
    with pytest.raises(NotAllowed, match="keep its own notes"):
        facts.update_memory(old.item_id, "New")
    assert facts.get_memory() == [old]
    facts.delete_memory(old.item_id)
    facts.update_memory(facts.add_memory("One").item_id, "Two")
    assert [item.content for item in facts.get_memory()] == ["Two"]


def test_an_agent_with_no_user_needs_only_add_memory_for_its_notes(flow_memory):
    alone = flow_memory.facts(agent_id="alone")
    alone.authorize(["add_memory"])
    assert alone.add_memory("One", owner="self").owner == "self"
