"""One agent serves many users, in each framework. Its model calls the tool that the question spells out."""

import asyncio
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from unittest.mock import Mock
from uuid import uuid4

import agents
import pydantic_ai
import pytest
from agents.testing.model import assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from prefect import flow
from pydantic_ai.durable_exec.prefect import PrefectDurability
from pydantic_ai.models.function import FunctionModel

from flow_memory import AsyncMemory, InvalidInput, Memory, NotAllowed, StoreUnavailable
from flow_memory.adapters import langchain as for_langchain
from flow_memory.adapters import openai_agents as for_agents
from flow_memory.adapters import pydantic_ai as for_pydantic
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.facts.facts import Facts
from flow_memory.facts.permissions import TOOL_NAMES

PETS = {"ada": "Has a cat", "bob": "Has a dog"}


def call(name, **arguments):
    return json.dumps([name, arguments])


READ, ORDERS = call("get_memory"), call("open_search", collection="orders")


class Login:
    """A context that Prefect cannot hash, as one that holds a connection is."""

    def __init__(self, user_id=None, customer=None):
        self.user_id, self.customer, self.lock = user_id, customer, threading.Lock()


@dataclass
class Answer:
    prompt: str
    result: str


class Framework:
    """An agent that answers with the prompt that it was sent and the result of its tool."""

    def __init__(
        self, memory=None, *, collections=None, conversations=False, max_tokens=1000, prompted=True, **options
    ):
        options = {"agent_id": "support", **options}
        tools = self.adapter.memory_tools(memory, collections=collections, conversations=conversations, **options)
        own = {"instructions": "Be brief."} if self.adapter is for_agents else {}
        prompt = self.adapter.memory_prompt(memory, max_tokens=max_tokens, **options, **own)
        self.agent = self.build(tools, prompt if prompted else None)

    async def ask(self, question, context, **options):
        return Answer(*json.loads(await self.run(question, context, **options)))

    def ask_sync(self, question, context, **options):
        return asyncio.run(self.ask(question, context, **options))


def pydantic_model(messages, info):
    part = messages[-1].parts[-1]
    if part.part_kind == "user-prompt":
        return pydantic_ai.ModelResponse([pydantic_ai.ToolCallPart(*json.loads(part.content), "call-1")])
    return pydantic_ai.ModelResponse([pydantic_ai.TextPart(json.dumps([info.instructions, str(part.content)]))])


class Pydantic(Framework):
    adapter, durable = for_pydantic, False

    def build(self, tools, prompt):
        return pydantic_ai.Agent(
            FunctionModel(pydantic_model),
            name="support",
            tools=tools,
            instructions=["Be brief.", *filter(None, [prompt])],
            capabilities=[PrefectDurability()] if self.durable else [],
        )

    async def run(self, question, context, **options):
        return (await self.agent.run(question, deps=context, **options)).output


class Durable(Pydantic):
    durable = True


class AgentsModel(agents.Model):
    async def get_response(self, system_instructions, input, *_, **__):
        if "output" in input[-1]:
            item = assistant_message(json.dumps([system_instructions, input[-1]["output"]]))
        else:
            item = function_call(*json.loads(input[-1]["content"]), call_id=uuid4().hex)
        return agents.ModelResponse([item], agents.Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


class Agents(Framework):
    adapter = for_agents

    def build(self, tools, prompt):
        return agents.Agent(name="support", model=AgentsModel(), tools=tools, instructions=prompt)

    async def run(self, question, context, **options):
        config = agents.RunConfig(tracing_disabled=True)
        result = await agents.Runner.run(self.agent, question, context=context, run_config=config, **options)
        return result.final_output


class ChatModel(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **__):
        if messages[-1].type == "tool":
            message = AIMessage(json.dumps([messages[0].text, messages[-1].content]))
        else:
            name, arguments = json.loads(messages[-1].content)
            message = AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": uuid4().hex}])
        return ChatResult(generations=[ChatGeneration(message=message)])


class LangChain(Framework):
    adapter = for_langchain

    def build(self, tools, prompt):
        return create_agent(ChatModel(), tools, system_prompt="Be brief.", middleware=[prompt] if prompt else [])

    async def run(self, question, context, **configurable):
        state = await self.agent.ainvoke({"messages": [question]}, {"configurable": configurable}, context=context)
        return state["messages"][-1].content

    def ask_sync(self, question, context):
        return Answer(*json.loads(self.agent.invoke({"messages": [question]}, context=context)["messages"][-1].content))


@pytest.fixture(params=[Pydantic, Agents, LangChain])
def framework(request):
    return request.param


@pytest.fixture
def memory(flow_memory):
    for user, pet in PETS.items():
        flow_memory.facts(user).add_memory(pet)
    return flow_memory


@pytest.fixture
def shop(memory):
    orders = memory.collection("orders")
    orders.create({"id": int, "customer": str, "total": int, "note": str}, key="id", owner="customer")
    orders.put([{"id": id, "customer": user, "total": 9, "note": PETS[user]} for id, user in enumerate(PETS, 1)])
    memory.collection("articles").create({"title": str, "text": str}, key="title")
    memory.collection("articles").put({"title": "Returns", "text": "Within 30 days"})
    return {"articles": [], "orders": ["note"]}


def pets_in(text):
    return [user for user, pet in PETS.items() if pet in text]


def assert_each_has_their_own(answers):
    assert [(pets_in(each.prompt), pets_in(each.result)) for each in answers] == [([user], [user]) for user in PETS]
    assert all(each.prompt.startswith("Be brief.\n\n") for each in answers)


@pytest.fixture
def overlapping(monkeypatch):
    """Hold each run's `get_memory` until the other user's has begun."""
    barrier, get_memory = threading.Barrier(len(PETS), timeout=20), Facts.get_memory
    monkeypatch.setattr(Facts, "get_memory", lambda self, **given: [barrier.wait(), get_memory(self, **given)][1])


def test_two_users_at_once_in_threads(framework, memory, overlapping):
    agent = framework()
    with ThreadPoolExecutor() as pool:
        assert_each_has_their_own(list(pool.map(lambda user: agent.ask_sync(READ, Login(user)), PETS)))


async def test_two_users_at_once_in_tasks(framework, memory, overlapping):
    agent = framework(AsyncMemory())
    assert_each_has_their_own(await asyncio.gather(*(agent.ask(READ, {"user_id": user}) for user in PETS)))


@pytest.mark.slow
@pytest.mark.parametrize("framework", [Durable, Pydantic, Agents, LangChain])
def test_two_users_at_once_in_a_flow(framework, shop, prefect_server, overlapping):
    agent = framework(collections=shop)

    @flow
    async def in_tasks():
        for question in (READ, ORDERS):
            assert_each_has_their_own(await asyncio.gather(*(agent.ask(question, Login(user)) for user in PETS)))

    @flow
    def in_threads():
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(copy_context().run, agent.ask_sync, READ, Login(user)) for user in PETS]
            assert_each_has_their_own([future.result() for future in futures])

    asyncio.run(in_tasks())
    in_threads()


@pytest.mark.slow
async def test_durability_replays_each_users_own_result(memory, prefect_server):
    agent, attempts = Durable(prompted=False), []

    @flow(retries=1)
    async def serve():
        attempts.append([pets_in((await agent.ask(READ, Login(user))).result) for user in PETS])
        memory.forget_user_facts("ada")  # so only a replay can give her fact again
        assert len(attempts) > 1

    await serve()
    assert attempts == [[["ada"], ["bob"]]] * 2


@pytest.mark.slow
async def test_durability_tells_apart_the_prompts_and_the_tools_bound_to_one_user(memory, shop, prefect_server):
    build = Durable().build

    @flow
    async def serve():
        prompted = build(memory.facts("nobody").tools(), for_pydantic.memory_prompt())
        for user in PETS:
            for agent in (
                prompted,
                build(memory.facts(user).tools(), None),
                build(await AsyncMemory().facts(user, "support").tools(), None),
            ):
                assert pets_in((await agent.run(READ, deps=Login(user))).output) == [user]
            agent = build(memory.collection_tools(["orders"], where={"customer": user}), None)
            assert pets_in((await agent.run(ORDERS)).output) == [user]

    await serve()


@pytest.mark.parametrize("prompted", [True, False])
async def test_a_run_with_no_user_is_refused(framework, memory, prompted):
    agent = framework(prompted=prompted)
    for context in (None, Login(), {"user_id": ""}):
        with pytest.raises(NotAllowed, match="has no user"):
            await agent.ask(READ, context)
    with pytest.raises(InvalidInput, match="user_id"):
        await agent.ask(READ, {"user_id": ["ada"]})


@pytest.mark.parametrize("framework", [Pydantic, LangChain])
async def test_a_run_can_name_its_user_in_two_places_if_they_agree(framework, memory):
    agent = framework(prompted=False)
    assert pets_in((await agent.ask(READ, None, user_id="bob")).result) == ["bob"]
    assert (await agent.ask(READ, Login(7), user_id="7")).result == "[]"
    with pytest.raises(NotAllowed, match=r"two users: 'bob' in .* and 'ada' in"):
        await agent.ask(READ, Login("ada"), user_id="bob")


@pytest.mark.slow
async def test_each_user_sees_their_records_and_changes_only_the_fields_allowed(framework, memory, shop):
    agent = framework(collections=shop)

    async def put(collection, **record):
        question = call("put_records", collection=collection, records=json.dumps(record))
        return (await agent.ask(question, Login("ada"))).result

    assert_each_has_their_own(await asyncio.gather(*(agent.ask(ORDERS, Login(user)) for user in PETS)))
    assert "30 days" in (await agent.ask(call("open_search", collection="articles"), Login("bob"))).result
    assert "NotAllowed" in await put("articles", title="Returns", text="Never")
    assert "NotAllowed" in await put("orders", id=1, total=0)
    assert "NotAllowed" in await put("orders", id=2, note="Mine")
    assert "stored" in await put("orders", id=1, note="Ring twice")
    orders = memory.collection("orders").find(order_by="id")
    assert [(each["total"], each["note"]) for each in orders] == [(9, "Ring twice"), (9, PETS["bob"])]


def test_building_needs_no_store_and_refuses_bad_arguments(framework, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FLOW_MEMORY_URL", raising=False)
    monkeypatch.setenv("FLOW_MEMORY_BLOCK", "loaded-only-in-a-flow")
    framework(collections={"orders": "all"})
    assert list(tmp_path.glob("*.db*")) == []
    for bad in (["orders"], {"orders": "note"}):
        with pytest.raises(InvalidInput, match="collections must map"):
            framework(collections=bad)
    for build in (framework.adapter.memory_tools, framework.adapter.memory_prompt):
        with pytest.raises(InvalidInput, match="first argument is a str"):
            build("ada")


async def test_a_function_can_find_the_user(framework, memory):
    agent = framework(user_id=lambda run: (run.deps if framework is Pydantic else run.context).customer)
    assert_each_has_their_own([await agent.ask(READ, Login("staff", customer=user)) for user in PETS])
    with pytest.raises(NotAllowed, match="has no user"):
        await agent.ask(READ, Login("ada"))
    with pytest.raises(InvalidInput, match="must be a function"):
        framework(user_id="ada")


async def test_each_users_permissions_apply_at_each_call(framework, memory):
    agent, add = framework(), call("add_memory", content="Likes tea", category="null")
    await agent.ask(READ, Login("ada"))
    memory.facts("ada", "support").authorize([])
    refused, _ = [await agent.ask(add, Login(user)) for user in PETS]
    assert refused.prompt == "Be brief." and "has not authorised" in refused.result
    assert [len(memory.facts(user).get_memory()) for user in PETS] == [1, 2]


async def test_each_user_searches_their_own_conversations_if_they_allow_it(framework, memory):
    for user, pet in PETS.items():
        memory.thread(user, user_id=user).add({"role": "user", "content": pet})
        memory.thread(user, user_id=user, storage_key="other").add({"role": "user", "content": "Has a secret"})
    agent = framework(conversations=iter(["agent-memory"]))
    search = call("search_conversations", query="has", since="2020-01-01", until="null", offset="")
    answers = [await agent.ask(search, Login(user)) for user in PETS]
    assert_each_has_their_own(answers)
    assert "secret" not in str(answers)
    assert "since is not a time" in (await agent.ask(call("search_conversations", since="May"), Login("ada"))).result
    memory.facts("ada", "support").authorize(TOOL_NAMES)  # all that release 0.2 could store
    assert "has not authorised" in (await agent.ask(search, Login("ada"))).result
    memory.facts("ada", "support").authorize(["search_conversations"])
    assert pets_in((await agent.ask(search, Login("ada"))).result) == ["ada"]


async def test_an_unclear_override_tells_the_model_how_to_finish(framework, memory):
    memory.facts("bob").add_memory("Has a dog named Rex")
    answer = await framework().ask(call("remember_user_fact", fact="Rex died", overrides=True), Login("bob"))
    assert "next_step" in answer.result and "replaces=" in answer.result


async def test_a_mistake_goes_to_the_model_and_a_store_that_is_down_ends_the_run(framework, memory, monkeypatch):
    agent = framework(prompted=False)
    assert "NotFound" in (await agent.ask(call("delete_memory", item_id="none"), Login("ada"))).result
    monkeypatch.setattr(Facts, "get_memory", Mock(side_effect=StoreUnavailable("The store is down.")))
    with pytest.raises(agents.UserError if framework is Agents else StoreUnavailable, match="The store is down"):
        await agent.ask(READ, Login("ada"))


async def test_the_facts_that_match_the_question_come_first(framework, memory):
    for number in range(20):
        memory.facts("ada").add_memory(f"Visited town {number}")
    answer = await framework(max_tokens=40).ask(call("get_memory", query="cat"), Login("ada"))
    assert pets_in(answer.prompt) == ["ada"] and answer.prompt.count("Visited") < 20


@pytest.mark.slow
async def test_the_prompt_is_not_stored_in_the_thread(memory):
    question = call("update_identity", attributes=[{"name": "tone", "value": "dry"}])
    result = await Pydantic().agent.run(question, user_id="ada")
    await for_pydantic.MessageHistory("t", user_id="ada").save(result.new_messages()[:-1])
    session = for_agents.FlowMemorySession("t", user_id="ada")
    await Agents().run(question, Login("ada"), session=session)
    await session.pop_item()  # the answer, which repeats the prompt
    graph = LangChain()
    graph.agent.checkpointer = FlowMemorySaver()
    config = {"configurable": {"thread_id": "t", "user_id": "ada"}}
    state = await graph.agent.ainvoke({"messages": [question]}, config, interrupt_after=["tools"])
    assert memory.facts("ada", "support").identity() == {"tone": "dry"}
    memory.forget_user_facts("ada")
    stored = memory.export_user("ada") + str(state)
    assert stored.count("update_identity") >= 3 and pets_in(stored) == []


def test_the_model_is_offered_the_same_arguments_everywhere(flow_memory):
    plain = [pydantic_ai.Tool(tool).tool_def for tool in flow_memory.facts("ada", "support").tools()]
    assert [each.name for each in plain] == list(TOOL_NAMES)
    for schemas in (
        [each.parameters_json_schema for each in plain],
        [tool.tool_def.parameters_json_schema for tool in for_pydantic.memory_tools(agent_id="support")],
        [tool.params_json_schema for tool in for_agents.memory_tools(agent_id="support")],
        [tool.tool_call_schema.model_json_schema() for tool in for_langchain.memory_tools(agent_id="support")],
    ):
        assert [list(each["properties"]) for each in schemas] == [
            list(each.parameters_json_schema["properties"]) for each in plain
        ]
        assert all(field["description"] for each in schemas for field in each["properties"].values())


def test_a_langchain_tool_works_outside_a_graph(memory):
    tools = {tool.name: tool for tool in for_langchain.memory_tools()}
    assert pets_in(str(tools["get_memory"].invoke({}, {"configurable": {"user_id": "bob"}}))) == ["bob"]
    with pytest.raises(NotAllowed, match="has no user"):
        tools["get_memory"].invoke({"user_id": "bob"})


def test_the_default_stores_connections_are_kept_between_calls(monkeypatch, tmp_path):
    monkeypatch.setenv("FLOW_MEMORY_URL", f"sqlite:///{tmp_path}/memory.db")
    (tool,) = [each for each in for_langchain.memory_tools() if each.name == "get_memory"]
    config = {"configurable": {"user_id": "ada"}}
    tool.invoke({}, config)
    backend = weakref.ref(Memory()._backend)
    tool.invoke({}, config)
    assert backend() is Memory()._backend
