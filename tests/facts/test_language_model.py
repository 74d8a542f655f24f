import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as CannedModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers.openai import OpenAIProvider

from flow_memory import FlowMemoryError, InvalidInput, language_model
from flow_memory.language_model import ask, offered_models
from flow_memory.settings import Settings
from tests.facts.scripted_model import HangUp, ScriptedModel, Silence, Status, ending

PRIVATE = "a private sentence"
KEY = "key-of-this-test"
ECHO = f'{{"error": {{"message": "{KEY} {PRIVATE}"}}}}'


class Answer(BaseModel):
    number: int


def number_from(model, prompt=PRIVATE, **settings):
    return ask(Settings(**settings), model, "Give a number.", prompt, Answer).number


def test_an_address_gets_the_question_the_schema_and_its_own_key():
    with ScriptedModel({"number": 7}) as server:
        assert number_from(server.model, model_api_key=KEY) == 7
    assert server.prompts == [PRIVATE]
    assert server.requests[0]["response_format"]["json_schema"]["schema"]["required"] == ["number"]
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


def test_an_address_gets_nothing_that_is_meant_for_openai(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-openai-only")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: for-openai-only\nAuthorization: Bearer for-openai-only")
    with ScriptedModel({"number": 7}) as server:
        number_from(server.model)
    assert "for-openai-only" not in str(server.headers)


def test_a_pydantic_ai_name_uses_its_providers_variables(monkeypatch):
    with ScriptedModel({"number": 7}) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        assert number_from("openai-chat:scripted", model_api_key="another") == 7
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


def test_a_model_object_is_used_as_it_is():
    assert number_from(CannedModel(custom_output_args={"number": 7})) == 7


async def test_it_can_be_asked_inside_an_event_loop():
    with ScriptedModel({"number": 7}) as server:
        assert number_from(server.model) == 7


def test_threads_each_get_their_own_answer():
    with ScriptedModel(lambda prompt: {"number": int(prompt)}) as server, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: number_from(server.model, str(n)), range(4))) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "first",
    [Status(429), Status(429, retry_after=None), Status(503), Status(400), "Sure!", {"number": "many"}],
    ids=str,
)
def test_a_passing_failure_is_tried_again(first, monkeypatch):
    monkeypatch.setattr(language_model, "_FIRST_PAUSE", 0.01)
    with ScriptedModel(first, '```json\n{"number": 7}\n```') as server:
        assert number_from(server.model) == 7
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        (Status(429, ECHO), "rate limit", 4),
        (Status(429, ECHO, retry_after="3600"), "rate limit", 1),
        (Status(500, ECHO), "HTTP 500", 4),
        (Status(401, ECHO), "refused the key", 1),
        (Status(404, ECHO), "/v1", 1),
        (Status(400, ECHO), "refused the request.*context", 4),
        (Status(400, ECHO.replace(KEY, f"max_tokens is too large {KEY}")), "over max_tokens.*MAX_TOKENS", 4),
        (PRIVATE, "no answer of the form", 3),
        (Status(200, ECHO), "no answer of the form", 1),
        (Status(200, "{" + PRIVATE), "no answer of the form", 1),
        (Status(200, f"<p>{PRIVATE}", content_type="text/html"), "no answer of the form", 1),
        (HangUp(), "cannot be reached", 1),
    ],
)
def test_a_lasting_failure_is_explained_without_the_key_or_the_text(answer, cause, requests):
    with ScriptedModel(answer) as server, pytest.raises(FlowMemoryError, match=cause) as failure:
        number_from(server.model, model_api_key=KEY)
    shown = "".join(traceback.format_exception(failure.value))
    assert KEY not in shown and PRIVATE not in shown
    assert failure.value.__context__ is None
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("refused", "complaint"),
    [
        ("max_tokens", "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        ("response_format", "response_format is not supported"),
        ("response_format", "Bad request"),
        ("temperature", "'temperature' does not support 0"),
    ],
)
def test_what_a_server_refuses_is_left_out(refused, complaint):
    refusal = Status(400, f'{{"error": {{"message": "{complaint}"}}}}')
    with ScriptedModel(lambda _: refusal if refused in server.requests[-1] else {"number": 7}) as server:
        assert number_from(server.model) == 7
    last = server.requests[-1]
    assert {"max_tokens", "response_format", "temperature"} - last.keys() == {refused}
    assert last.get("max_tokens", last.get("max_completion_tokens")) == 1000


@pytest.mark.parametrize("slash", ["", "/"])
def test_an_address_keeps_its_query(slash):
    with ScriptedModel({"number": 7}) as server:
        assert number_from(f"{server.model}{slash}?api-version=2024-10-21&team=a%26b") == 7
    assert server.paths == ["/v1/chat/completions?api-version=2024-10-21&team=a%26b"]


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("content_filter", "content filter"),
        ("length", "did not finish"),
        ("abort", "broke off"),
        ("error", "broke off"),
    ],
)
def test_only_an_answer_that_ended_normally_replaces_messages(flow_memory, reason, cause):
    thread = flow_memory.thread("t")
    thread.add([{"role": "user", "content": str(number)} for number in range(20)])
    with ScriptedModel(ending("The user", reason)) as server, pytest.raises(FlowMemoryError, match=cause):
        thread.summarize(server.model, keep_last=2)
    assert (thread.retrieve().summary, thread.retrieve().message_count) == (None, 20)


@pytest.mark.parametrize("reason", ["stop", "eos", None])
@pytest.mark.parametrize("reasoning", ["", "{so}, hm.</think>", "Hm, {so}.\n</think>\n\n", "<think>Hm.</think>"])
def test_reasoning_is_no_part_of_an_answer(reasoning, reason):
    with ScriptedModel(ending(f"{reasoning}Seven", reason), ending(reasoning + '{"number": 7}', reason)) as server:
        assert ask(Settings(), server.model, "Give a number.", PRIVATE, str).strip() == "Seven"
        assert number_from(server.model) == 7


@pytest.mark.parametrize("reasoning", ["", "They ask of </think>.\n</think>\n\n", "<think>Hm.</think>"])
def test_an_answer_that_quotes_the_tag_stays_whole(reasoning):
    summary = "Lives in Oslo, and asked why </think> is printed."
    with ScriptedModel(reasoning + summary) as server:
        assert ask(Settings(), server.model, "Summarise.", "Why is </think> printed?", str).strip() == summary


def test_an_answer_that_quotes_both_tags_stays_whole():
    summary = "Asked why <think> and </think> are printed, and what <think> means."
    with ScriptedModel(f"<think>Hm.</think>{summary}") as server:
        assert ask(Settings(), server.model, "Summarise.", "Why <think></think>?", str) == summary


@pytest.mark.parametrize("given_as", ["address", "model", "wrapped"])
def test_reasoning_that_never_ends_replaces_no_messages(flow_memory, given_as):
    thread = flow_memory.thread("t")
    thread.add([{"role": "user", "content": str(number)} for number in range(20)])
    with ScriptedModel(ending("\n<think>The user counts, so", "stop")) as server:
        model = server.model
        if given_as != "address":
            model = OpenAIChatModel("any", provider=OpenAIProvider(base_url=model.partition("@")[2], api_key=KEY))
        with pytest.raises(FlowMemoryError, match="middle of its reasoning"):
            thread.summarize(WrapperModel(FallbackModel(model)) if given_as == "wrapped" else model, keep_last=2)
    assert (thread.retrieve().summary, thread.retrieve().message_count) == (None, 20)
    assert given_as == "address" or model.profile["thinking_tags"] == ("<think>", "</think>")


def test_a_silent_model_times_out():
    with ScriptedModel(Silence()) as server, pytest.raises(FlowMemoryError, match=r"0\.2 seconds.*MODEL_TIMEOUT"):
        number_from(server.model, model_timeout=0.2)


@pytest.mark.parametrize("model", ["", "nobody:nothing", "http://me:hunter2@127.0.0.1/v1", "a@http://me:hunter2@:x", 3])
def test_a_model_that_cannot_be_meant_is_refused(model):
    with pytest.raises(InvalidInput) as refusal:
        number_from(model)
    assert "hunter2" not in str(refusal.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.models", None)
    with pytest.raises(InvalidInput, match=r"prefect-flow-memory\[ai\]"):
        number_from("test")


@pytest.mark.slow
def test_importing_loads_no_model_library():
    code = "import sys, flow_memory.facts.files.extraction; print({'pydantic_ai', 'openai'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_offered_models_have_labels_that_are_safe_to_show():
    first, second = "qwen:7b@http://me:hunter2@127.0.0.1:8000/v1?key=k", "qwen:7b@http://127.0.0.1:8000/other"
    assert offered_models(Settings(models=f"openai:small, {first},,{second},openai:small")) == {
        "openai:small": "openai:small",
        "qwen:7b at 127.0.0.1:8000": first,
        "qwen:7b at 127.0.0.1:8000 #3": second,
    }
    assert offered_models(Settings()) == {}
