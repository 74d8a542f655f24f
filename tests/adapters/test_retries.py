"""The flows under "Retries" in docs/reference/adapters.md, run as written, with agents that follow a script."""

import pydantic_ai
import pytest
from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing.model import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, message_to_dict
from langchain_core.outputs import ChatGeneration, ChatResult
from prefect import flow
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.function import FunctionModel

from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.adapters.openai_agents import FlowMemorySession
from flow_memory.adapters.pydantic_ai import MessageHistory
from flow_memory.codec.shapes import shape_of
from flow_memory.threads.browser import ThreadBrowser
from tests.test_docs import ROOT, blocks

FAIL, CALL = "fail", "call"


def refund() -> str:
    """Pay back."""
    return "Refunded"


def outline(items):
    parts = (part for item in items for part in shape_of(item).parts)
    return [part.text if part.kind == "text" else part.kind for part in parts if part.kind != "other"]


class Script:
    """A model's answers, and what it was sent."""

    def __init__(self):
        self.answers, self.sent = [], []

    def answer(self, items):
        self.sent.append(outline(items))
        if (answer := self.answers.pop(0)) == FAIL:
            raise RuntimeError("The model is down")
        return answer


def langgraph(script):
    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *_, **__):
            text = script.answer(list(map(message_to_dict, messages)))
            call = AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "call-1"}])
            return ChatResult(generations=[ChatGeneration(message=call if text == CALL else AIMessage(text))])

    approval = HumanInTheLoopMiddleware({"refund": True})
    return create_agent(Model(), [refund], middleware=[approval], checkpointer=FlowMemorySaver())


def agents_sdk(script):
    def respond(call):
        text = script.answer(call.input)
        return [
            function_call("refund", {}, call_id="call-1") if text == CALL else assistant_message(text, item_id=text)
        ]

    set_tracing_disabled(True)
    model = ScriptedModel([ModelStep.respond(respond)] * 10)
    return Agent(name="helper", model=model, tools=[function_tool(refund, needs_approval=True)])


def pydantic(script):
    def respond(messages, _):
        text = script.answer(ModelMessagesTypeAdapter.dump_python(messages, mode="json"))
        part = pydantic_ai.ToolCallPart("refund", {}, "call-1") if text == CALL else pydantic_ai.TextPart(text)
        return pydantic_ai.ModelResponse([part])

    tools = [pydantic_ai.Tool(refund, requires_approval=True)]
    return pydantic_ai.Agent(FunctionModel(respond), tools=tools, output_type=[str, pydantic_ai.DeferredToolRequests])


FRAMEWORKS = {
    "langgraph": (langgraph, "chat_with_langgraph"),
    "openai-agents": (agents_sdk, "chat_with_agents_sdk"),
    "pydantic-ai": (pydantic, "chat_with_pydantic_ai"),
}


class Chat(Script):
    def __init__(self, framework, memory):
        super().__init__()
        self.framework, self._memory = framework, memory
        build, name = FRAMEWORKS[framework]
        (source,) = [block for block in blocks(ROOT / "docs/reference/adapters.md", "python") if name in block]
        names = {each.__name__: each for each in (Runner, FlowMemorySession, MessageHistory)} | {"agent": build(self)}
        exec(source, names)
        self._documented = names[name]

    def say(self, message_id, text, *answers, fails_afterwards=0):
        self.answers, failures = list(answers), [RuntimeError("The reply was not delivered")] * fails_afterwards

        @flow(retries=self._documented.retries)
        def chat():
            reply = self._documented.fn("t", "ada", message_id, text)
            if failures:
                raise failures.pop()
            return reply

        return chat()

    @property
    def stored(self):
        return outline(ThreadBrowser(self._memory, self.framework, "t", "ada").items())


@pytest.fixture(params=FRAMEWORKS)
def chat(request, flow_store):
    chat = Chat(request.param, flow_store)
    assert chat.say("1", "Yes", "First") == "First"
    return chat


def test_the_model_fails(chat):
    assert chat.say("2", "Yes", FAIL, FAIL, "Second") == "Second"
    assert chat.sent[1:] == [["Yes", "First", "Yes"]] * 3
    assert chat.stored == ["Yes", "First", "Yes", "Second"]


def test_the_flow_fails_afterwards(chat):
    reply = chat.say("2", "Yes", "Second", "Again", fails_afterwards=1)
    assert reply == ("Second" if chat.framework == "langgraph" else "Again")
    assert chat.sent[-1] == ["Yes", "First", "Yes"]
    assert chat.stored == ["Yes", "First", "Yes", reply]


def test_a_new_message_comes_during_an_interrupt(chat):
    chat.say("2", "Refund", CALL)
    assert chat.say("3", "No, wait", FAIL, "Waiting", "Waiting", fails_afterwards=1) == "Waiting"
    assert chat.say("4", "Thanks", "Bye") == "Bye"
    closed = [] if chat.framework == "openai-agents" else ["call", "result"]
    assert chat.sent[-1] == ["Yes", "First", "Refund", *closed, "No, wait", "Waiting", "Thanks"]


def test_a_new_message_comes_after_a_failure(chat):
    with pytest.raises(RuntimeError, match="down"):
        chat.say("2", "Hello?", FAIL, FAIL, FAIL)
    assert chat.say("3", "Anyone?", "Here") == "Here"
    failed = [] if chat.framework == "pydantic-ai" else ["Hello?"]
    assert chat.sent[-1] == ["Yes", "First", *failed, "Anyone?"]
    chat.say("2", "Hello?", "Late")
    later = ["Hello?", "Anyone?", "Here"] if chat.framework == "langgraph" else ["Anyone?", "Here", "Hello?", "Late"]
    assert chat.stored == ["Yes", "First", *later]
