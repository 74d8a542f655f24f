"""Reads a message of any provider or framework into one form: a role, and parts such as text, calls and results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import orjson

from flow_memory.codec.exact import TAG

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_ROLES_OF_PARTS = {"system-prompt": "system", "user-prompt": "user"}
# The keys of ids, labels and signatures. Text under any other key is assumed to be sent to the model.
_NOT_TEXT = {
    *("role", "type", "kind", "part_kind", "id", "name", "status", "phase", "index", "format", "media_type"),
    *("tool_call_id", "tool_use_id", "call_id", "tool_name", "approval_request_id", "timestamp", "provider_name"),
    *("signature", "thoughtSignature", "thought_signature", "encrypted_content", "encrypted_index", "logprobs"),
    *("cache_control", "cachePoint", "provider_data", "provider_details", "dynamic_ref", "metadata"),
}
_MARKERS = {"cachePoint", "thoughtSignature", "thought_signature"}
_MEDIA = {
    *("image", "image_url", "images", "input_image", "audio", "input_audio", "video", "document", "file", "input_file"),
    *("inlineData", "inline_data", "fileData", "file_data", "redacted_thinking", "computer_screenshot", "media"),
    *("binary", "image-url", "audio-url", "video-url", "document-url", "image_generation_call"),
}
_THINKING = {"thinking", "reasoning", "reasoning_content", "reasoningContent", "reasoning_details"}
_CALLS = {"tool_use", "tool_call", "tool-call", "toolUse", "functionCall", "function_call"}
_RESULTS = {"tool_result", "tool-return", "toolResult", "functionResponse", "function_response"}
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "approval_request_id")


class Part(NamedTuple):
    kind: Literal["text", "thinking", "media", "call", "result", "other"]
    text: str = ""
    """The text or, for a call, its arguments. A result's content is in `inner` instead."""
    name: str = ""
    """The tool's name for a call or result, and otherwise the provider's name for this type of part."""
    call_id: str | None = None
    failed: bool = False
    inner: tuple["Part", ...] = ()


@dataclass(slots=True)
class Shape:
    role: str
    """"system", "user", "assistant", "tool" or a custom role. It is empty for an item that cannot be read."""
    parts: list[Part] = field(default_factory=list)
    is_fragment: bool = False
    """Whether this is one of the several items into which OpenAI's Responses API splits an answer."""


def shape_of(item: Any) -> Shape:
    if not isinstance(item, dict):
        return Shape("", list(_parts(item)))
    kind, data = str(item.get("type") or ""), item.get("data")
    if "role" in item:
        return _message(str(item["role"]), item)
    if kind and isinstance(data, dict) and "content" in data:
        return _from_langchain(kind, data)
    if item.get("kind") in ("request", "response") and isinstance(item.get("parts"), list):
        return _from_pydantic_ai(item)
    return _from_responses(kind, item) if kind else Shape("", list(_other_fields(item, ())))


def _message(role: str, message: dict[str, Any]) -> Shape:
    role = _ROLES.get(role.lower(), role.lower())
    parts = [*_parts(message.get("content")), *_parts(message.get("parts")), *_parts(message.get("refusal"))]
    if role == "tool" and not any(part.kind == "result" for part in parts):
        name = message.get("tool_name") or message.get("name")
        call_id = message.get("tool_call_id", name if message.get("role") == "function" else None)
        parts = [Part("result", "", str(name or ""), _id(call_id), message.get("status") == "error", tuple(parts))]
    in_content = {part.call_id for part in parts if part.kind == "call"}  # some libraries list a call here too
    listed = [call for name in ("tool_calls", "invalid_tool_calls") for call in _dicts(message.get(name))]
    parts += [call for call in map(_call, listed) if call.call_id not in in_content]
    if isinstance(legacy := message.get("function_call"), dict):
        parts.append(_call(legacy)._replace(call_id=_id(legacy.get("name"))))
    parts += _other_fields(
        message, ("content", "parts", "refusal", "tool_calls", "invalid_tool_calls", "function_call")
    )
    return Shape(role, parts, is_fragment=role == "assistant" and message.get("type") == "message")


def _from_langchain(kind: str, data: dict[str, Any]) -> Shape:
    extra = extra if isinstance(extra := data.get("additional_kwargs"), dict) else {}
    fields = ("content", "tool_calls", "invalid_tool_calls", "tool_call_id", "name", "status")
    own = {name: data[name] for name in fields if name in data}
    sent = {name: value for name, value in extra.items() if name not in ("tool_calls", "parsed") and name[:2] != "__"}
    return _message(str(data.get("role") or kind.removesuffix("MessageChunk")), sent | own | {"role": kind.lower()})


def _from_pydantic_ai(item: dict[str, Any]) -> Shape:
    kinds = {str(part.get("part_kind")) for part in _dicts(item["parts"])}
    role = "user" if "user-prompt" in kinds else "system" if kinds == {"system-prompt"} else "tool"
    return Shape("assistant" if item["kind"] == "response" else role, list(_parts(item["parts"])))


def _from_responses(kind: str, item: dict[str, Any]) -> Shape:
    if kind.endswith(("_output", "_response")) and any(map(item.get, _CALL_IDS)):
        return Shape("tool", [_result(item)])
    if item.get("call_id") or kind == "mcp_approval_request":
        return Shape("assistant", [_call(item)], is_fragment=True)
    return Shape("assistant", list(_part(item)), is_fragment=True)


def _parts(content: Any) -> Iterator[Part]:
    if isinstance(content, list):
        for each in content:
            yield from _parts(each)
    elif isinstance(content, dict):
        yield from _part(content)
    elif content is not None and content != "":
        yield Part("text", _as_text(content))


def _part(part: dict[str, Any]) -> Iterator[Part]:
    """Read one part. Most providers name its kind in a field, but Bedrock and Gemini use the kind as its key."""
    kind = str(part.get("type") or part.get("part_kind") or part.get("kind") or "")
    details: Any = part
    if not kind:
        filled = (name for name, value in part.items() if value is not None)
        kind = next((name for name in filled if name not in _NOT_TEXT and name != "thought"), "")
        details = part.get(kind)
    if kind in _CALLS and isinstance(details, dict):
        yield _call(details)
    elif (kind in _RESULTS or (kind == "retry-prompt" and part.get("tool_name"))) and isinstance(details, dict):
        yield _result(details)
    elif kind in _ROLES_OF_PARTS:
        yield from (each._replace(name=each.name or _ROLES_OF_PARTS[kind]) for each in _parts(part.get("content")))
    elif _is_media(kind, details):
        yield Part("media", name=kind)
    elif kind == TAG:
        yield Part("text", _as_text(part))
    elif kind == "compaction" and "part_kind" in part:  # pydantic-ai puts a model's summary in the user's request
        yield Part("other", str(part.get("content") or ""), kind)
    elif kind in ("json", "server_tool_use"):
        yield Part("other", _as_text(part.get("json", part.get("input"))), kind)
    elif kind in _THINKING or part.get("thought"):
        yield Part("thinking", "".join(_texts(part)), kind)
    elif isinstance(said := part.get("text", part.get("refusal", part.get("content"))), str):
        yield Part("text", said)
        yield from _other_fields(part, ("text", "refusal", "content"))
    elif details is part:
        yield Part("other", "".join(_texts(part)), kind)
    elif not part.keys() <= _MARKERS:  # arbitrary data from a tool
        yield Part("other", _as_text(part), kind or "data")


def _is_media(kind: str, details: Any) -> bool:
    """A document whose source is plain text is counted as text, not as media."""
    source = details.get("source") if isinstance(details, dict) else None
    is_text = isinstance(source, dict) and (source.get("type") in ("text", "content") or "text" in source)
    is_text = is_text or (isinstance(details, dict) and isinstance(details.get("text"), str))
    return (kind in _MEDIA and not is_text) or (kind, details) == (TAG, "bytes")


def _call(call: dict[str, Any]) -> Part:
    details = next((call[name] for name in ("function", "custom") if isinstance(call.get(name), dict)), call)
    given = _first(details, ("arguments", "input", "args", "action", "actions", "operation"))
    name = _first(details, ("name", "tool_name", "type")) or ""
    return Part("call", "" if given is None else _as_text(given), str(name), _id(_first(call, (*_CALL_IDS, "id"))))


def _result(result: dict[str, Any]) -> Part:
    content = _first(result, ("content", "output", "response"))
    # For pydantic-ai and Gemini the content is whatever the tool returned. For the others it is message parts.
    is_data = "part_kind" in result or "response" in result
    data = content if isinstance(content, list) else [content]
    inner = (_data_part(each) for each in data if each is not None) if is_data else _parts(content)
    failed = bool(
        result.get("is_error")
        or {str(result.get(name)) for name in ("status", "outcome", "part_kind")} & {"error", "failed", "retry-prompt"}
        or ("response" in result and isinstance(content, dict) and "error" in content)
    )
    name, call_id = _first(result, ("name", "tool_name")) or "", _id(_first(result, (*_CALL_IDS, "id")))
    return Part("result", "", str(name), call_id, failed, tuple(inner))


def _data_part(data: Any) -> Part:
    is_binary = isinstance(data, dict) and data.get("kind") == "binary"
    return Part("media", name="binary") if is_binary else Part("text", _as_text(data))


def _other_fields(message: dict[str, Any], read: tuple[str, ...]) -> Iterator[Part]:
    for name, value in message.items():
        if name in _MEDIA and value:
            yield from [Part("media", name=name)] * (len(value) if isinstance(value, list) else 1)
        elif name not in read and name not in _NOT_TEXT and (text := "".join(_texts(value))):
            yield Part("thinking" if name in _THINKING else "other", text, name)


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | dict):
        for each in data if isinstance(data, list) else (data[name] for name in data if name not in _NOT_TEXT):
            yield from _texts(each)


def _as_text(data: Any) -> str:
    return data if isinstance(data, str) else orjson.dumps(data).decode()


def _first(data: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((data[name] for name in names if data.get(name) is not None), None)


def _dicts(items: Any) -> list[dict[str, Any]]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def _id(given: Any) -> str | None:
    return None if given is None else str(given)
