"""Asks a language model one question through pydantic-ai, and returns an answer of a given type."""

import asyncio
import contextvars
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from flow_memory.errors import FlowMemoryError, ForDeveloper, InvalidInput
from flow_memory.settings import Settings

if TYPE_CHECKING:
    from pydantic_ai import Agent, ModelResponse
    from pydantic_ai.models import Model

T = TypeVar("T")

_TRIES = 4
_FIRST_PAUSE = 1.0
_THINKING_TOKENS = 5000
_RETRY_STATUSES = (429, 500, 502, 503, 504, 529)
_REFUSED = (400, 422)
_NORMAL_ENDINGS = ("stop", "tool_call", "eos", "eos_token", "end_turn", "stop_sequence")
_PROFILE: Any = {
    "supports_json_schema_output": True,
    "supports_json_object_output": True,
    "openai_chat_supports_max_completion_tokens": False,
}
"""What a server at an address is assumed to take, until it refuses."""
_OPTIONS = re.compile(r"\b(max_completion_tokens|max_tokens|response_format|temperature)\b")
_AT_ADDRESS = re.compile(r"(.+?)@(https?://.*)", re.IGNORECASE)
_HOW_TO_NAME = "Pass a pydantic-ai name such as 'openai:gpt-5-mini', or 'name@http://host:port/v1'."


def ask(
    settings: Settings, model: "str | Model", instructions: str, prompt: str, output_type: type[T], room: int = 1000
) -> T:
    """Block until the model answers, in up to `room` tokens. It is safe in any thread, even one with an event loop."""
    try:
        from pydantic_ai.models import Model
    except ImportError:
        raise InvalidInput(
            "A language model needs the extra 'ai'.", ForDeveloper("Run `pip install 'prefect-flow-memory[ai]'`.")
        ) from None
    if not isinstance(model, str | Model):
        raise InvalidInput(f"The model is a {type(model).__name__}. {_HOW_TO_NAME}")
    label = _label(model) if isinstance(model, str) else model.model_name

    def run() -> T:
        # Given a loop factory, the runner does not replace the thread's current event loop.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(_answer(settings, model, instructions, prompt, output_type, room))

    try:
        if not _loop_is_running():
            return run()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.copy_context().run, run).result()
    except FlowMemoryError:
        raise
    except Exception as error:
        problem, remedy = _explain(settings, error)
    # Raise outside `except`, so that the provider's error, which may quote the key or the prompt, is not chained.
    raise FlowMemoryError(f"The model {label!r} {problem}", remedy)


def offered_models(settings: Settings) -> dict[str, str]:
    """Return the models in `FLOW_MEMORY_MODELS`, each keyed by a label that shows no password, path or query."""
    offered: dict[str, str] = {}
    for model in dict.fromkeys(filter(None, map(str.strip, settings.models.split(",")))):
        label = _label(model)
        offered[f"{label} #{len(offered) + 1}" if label in offered else label] = model
    return offered


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _name_and_address(model: str) -> tuple[str, str | None]:
    found = _AT_ADDRESS.fullmatch(model.strip())
    name, address = (found[1], found[2]) if found else (model.strip(), None)
    try:
        valid = address is None or bool(urlsplit(address).hostname and urlsplit(address).port != 0)
    except ValueError:
        valid = False
    if not valid or not name or "://" in name:
        raise InvalidInput(f"The model's name or address is not valid. {_HOW_TO_NAME}")
    return name, address


def _label(model: str) -> str:
    name, address = _name_and_address(model)
    return f"{name} at {urlsplit(address).netloc.rpartition('@')[2]}" if address else name


async def _answer(
    settings: Settings, model: "str | Model", instructions: str, prompt: str, output_type: type[T], room: int
) -> T:
    from pydantic_ai import Agent, ModelHTTPError, NativeOutput, PromptedOutput

    outputs: list[Any] = [output_type]
    # A provider's model may spend tokens on reasoning, and may refuse a temperature. A small local model rambles
    # unless it has a tight limit and temperature 0.
    is_local = isinstance(model, str) and bool(_name_and_address(model)[1])
    options: Any = {"max_tokens": settings.model_max_tokens or room + (0 if is_local else _THINKING_TOKENS)}
    options |= {"temperature": 0} if is_local else {}
    async with AsyncExitStack() as stack:
        if isinstance(model, str):
            if is_local and output_type is not str:
                # Ask the server to enforce the schema. If it refuses, ask for any JSON, and then only in the prompt.
                template = "Answer with one JSON object that follows this schema:\n{schema}"
                outputs = [NativeOutput(output_type, template=template), PromptedOutput(output_type, template=template)]
            model = await _open_model(settings, model, stack)
        tries, waited = 0, 0.0
        profile = dict(_PROFILE)
        while True:
            agent: Agent[None, T] = Agent(
                _keep_tags(model), instructions=instructions, output_type=outputs[0], retries=2, model_settings=options
            )
            try:
                async with asyncio.timeout(settings.model_timeout):
                    return await _whole_answer(agent, prompt)
            except ModelHTTPError as error:
                if is_local and error.status_code in _REFUSED and _ask_for_less(error, outputs, options, profile):
                    model = _with_profile(model, profile)
                    continue
                pause = _pause(error, tries)
                tries, waited = tries + 1, waited + pause
                if error.status_code not in _RETRY_STATUSES or tries == _TRIES or waited > settings.model_timeout:
                    raise
            await asyncio.sleep(pause)


def _ask_for_less(error: Exception, outputs: list[Any], options: dict[str, Any], profile: dict[str, bool]) -> bool:
    """Change one thing that a server may have refused, first what it names. Return False if nothing is left to try."""
    named = _named_options(error)
    # Switch only if the server names it: one that does not know this name would ignore it, and have no limit.
    if "max_completion_tokens" in named and not profile["openai_chat_supports_max_completion_tokens"]:
        profile["openai_chat_supports_max_completion_tokens"] = True
    elif "temperature" in named and "temperature" in options:
        del options["temperature"]
    elif len(outputs) > 1:
        del outputs[0]
    elif outputs[0] is not str and profile["supports_json_object_output"]:
        profile["supports_json_object_output"] = False
    else:
        return options.pop("temperature", None) is not None
    return True


def _named_options(error: Exception) -> set[str]:
    return set(_OPTIONS.findall(str(getattr(error, "body", ""))))


def _with_profile(model: Any, profile: Any) -> "Model":
    from pydantic_ai.models.openai import OpenAIChatModel

    return OpenAIChatModel(model.model_name, provider=model.provider, profile=profile.copy())


def _keep_tags(model: "Model") -> "Model":
    """Copy the model so that it leaves `<think>` in its text. pydantic-ai would drop one that is never closed."""
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.wrapper import WrapperModel

    model = copy(model)
    if isinstance(model, WrapperModel):
        model.wrapped = _keep_tags(model.wrapped)
    elif isinstance(model, FallbackModel):
        model.models = list(map(_keep_tags, model.models))
    elif model.profile.get("thinking_tags") == ("<think>", "</think>"):
        vars(model)["profile"] = {**model.profile, "thinking_tags": ("<no-such-tag>", "</no-such-tag>")}
    return model


class _Unfinished(Exception):
    """The answer did not end normally. The argument is pydantic-ai's finish reason, "reasoning", or None if unknown."""


async def _whole_answer(agent: "Agent[None, T]", prompt: str) -> T:
    """Run the agent, but raise `_Unfinished` at a partial answer, which pydantic-ai would accept or retry."""
    async with agent.iter(prompt) as run:
        async for step in run:
            if agent.is_call_tools_node(step):
                _check_ending(step.model_response)
                _drop_reasoning(step.model_response, prompt)
        assert run.result is not None
        return run.result.output


def _check_ending(response: "ModelResponse") -> None:
    # Some servers give no reason at all, and others have their own word for a normal end.
    reason = response.finish_reason or (response.provider_details or {}).get("finish_reason")
    if reason and str(reason).lower() not in _NORMAL_ENDINGS:
        raise _Unfinished(response.finish_reason)


def _drop_reasoning(response: "ModelResponse", prompt: str) -> None:
    """Remove what is between `<think>` and `</think>`, and raise `_Unfinished` if that never ends.

    Some chat templates put `<think>` in the prompt, so the answer has only the tag that ends the reasoning.
    """
    # An answer may quote a prompt that has a tag. Then only the answer's start, or a line of its own, makes it count.
    start = r"\A\s*<think>" if "<think>" in prompt else "<think>"
    end = "(?m)^</think>$" if "</think>" in prompt else "</think>"
    for part in response.parts:
        if part.part_kind == "text":
            text = re.sub(f"(?s){start}.*?</think>", "", part.content)
            if re.search(start, text):
                raise _Unfinished("reasoning")
            part.content = re.split(end, text, maxsplit=1)[-1]


def _pause(error: Exception, tries: int) -> float:
    asked = (getattr(error, "headers", None) or {}).get("retry-after", "")
    is_seconds = re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked)
    return float(asked) if is_seconds else _FIRST_PAUSE * 2**tries * random.uniform(0.5, 1)


async def _open_model(settings: Settings, model: str, stack: AsyncExitStack) -> "Model":
    from pydantic_ai import UserError
    from pydantic_ai.models import infer_model

    name, address = _name_and_address(model)
    try:
        if address is None:
            return await stack.enter_async_context(infer_model(name))
        from openai import AsyncOpenAI, omit
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
    except (ImportError, UserError) as error:
        # These errors name a missing package or variable. They are safe to show, since nothing has been sent yet.
        raise InvalidInput(f"The model {name!r} cannot be used.", ForDeveloper(error)) from None
    # By default the client reads OpenAI's key, ids and headers from the environment. Keep them from this address.
    key = (settings.model_api_key or "").strip() or "none"
    inherited = (line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    headers: dict[str, Any] = {header: omit for header in inherited if header and header.lower() != "authorization"}
    headers["Authorization"] = f"Bearer {key}"
    # The client appends its path to the whole of `base_url`, so a query must be given apart.
    url = urlsplit(address)
    base, query = url._replace(query="", fragment="").geturl(), dict(parse_qsl(url.query, keep_blank_values=True))
    client = await stack.enter_async_context(
        AsyncOpenAI(
            base_url=base, api_key=key, default_headers=headers, default_query=query, max_retries=0, timeout=None
        )
    )
    client.organization = client.project = None
    provider = OpenAICompatibleProvider("flow-memory", openai_client=client)
    return OpenAIChatModel(name, provider=provider, profile=_PROFILE)


def _explain(settings: Settings, error: Exception) -> tuple[str, str]:
    """Return the problem and its remedy."""
    from pydantic_ai import exceptions

    if isinstance(error, _Unfinished) and error.args[0] == "content_filter":
        return "was stopped by its provider's content filter, so its answer was not used.", "Choose another model."
    if isinstance(error, _Unfinished) and error.args[0] == "reasoning":
        return "stopped in the middle of its reasoning, so it gave no answer.", "Try again, or choose another model."
    if isinstance(error, _Unfinished) and error.args[0] != "length":
        return "broke off its answer, so it was not used.", "Try again, or see its server's log."
    if isinstance(error, _Unfinished):
        return (
            "did not finish its answer in the tokens that it was given.",
            ForDeveloper(
                "Raise FLOW_MEMORY_MODEL_MAX_TOKENS if it thinks first, or choose another: "
                "a very small one may never stop."
            ),
        )
    if isinstance(error, TimeoutError):
        return (
            f"did not finish an answer in {settings.model_timeout:g} seconds.",
            ForDeveloper("Raise FLOW_MEMORY_MODEL_TIMEOUT, or choose another model: a very small one may never stop."),
        )
    if isinstance(error, exceptions.ModelHTTPError):
        status = error.status_code
        if status in (401, 403):
            return f"refused the key (HTTP {status}).", ForDeveloper(
                "Check its provider's key, or FLOW_MEMORY_MODEL_API_KEY."
            )
        if status == 404:
            return "was not found (HTTP 404).", "Check its name, and its address, which usually ends in /v1."
        if status == 429:
            return "is over its rate limit or quota (HTTP 429).", "Try again later."
        if status >= 500:
            return f"had a server error (HTTP {status}).", "Try again later."
        if (named := _named_options(error)) and "context" not in str(error.body).lower():
            return (
                f"refused the request (HTTP {status}) over {' and '.join(sorted(named))}.",
                ForDeveloper(
                    "Pass a pydantic-ai Model that is set up for it, or for a limit set FLOW_MEMORY_MODEL_MAX_TOKENS."
                ),
            )
        return f"refused the request (HTTP {status}).", "Use a chat model with a context of 4,096 tokens or more."
    if isinstance(error, exceptions.ModelConnectionError):
        return "cannot be reached.", "Check its address, and that its server is running."
    if isinstance(error, exceptions.UnexpectedModelBehavior | exceptions.ModelAPIError | ValueError):
        return "gave no answer of the form asked for.", "Try again, or choose a more capable model."
    return f"failed with {type(error).__name__}.", "Check that it works with pydantic-ai on its own."
