"""Picks out what the user or the assistant said in a message, without prompts, tools' results or reasoning."""

import re
from typing import Any, NamedTuple

from flow_memory.codec.shapes import Part, shape_of
from flow_memory.engine.prompts import SUMMARY_HEADING

_REASONING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)


class Speech(NamedTuple):
    role: str
    """`"user"`, `"assistant"` or `"summary"`. It is empty for any other message, and so are the texts."""
    text: str = ""
    doubtful: str = ""
    """Text in a user's message that a tool may have written instead."""


def speech_of(item: Any) -> Speech:
    shape = shape_of(item)
    if shape.role == "assistant":
        return Speech("assistant", _REASONING.sub("", _text(shape.parts)).lstrip())
    if shape.role != "user":
        return Speech("")
    # pydantic-ai sends a ToolReturn's content as a user prompt after the tool's result, so text there is doubtful.
    # Its output tool, "final_result", never has such content.
    is_result = [part.kind == "result" and not part.name.startswith("final_result") for part in shape.parts]
    end = is_result.index(True) if item.get("kind") == "request" and any(is_result) else len(shape.parts)
    text, source = _text(shape.parts[:end]), _langchain_source(item)
    if text.startswith(SUMMARY_HEADING) or source == "summarization":
        return Speech("summary", text.removeprefix(SUMMARY_HEADING))
    return Speech("") if source else Speech("user", text, _text(shape.parts[end:]))


def _text(parts: list[Part]) -> str:
    return "\n".join(part.text for part in parts if part.kind == "text" and part.name != "system").strip()


def _langchain_source(item: Any) -> Any:
    """LangChain marks with `lc_source` each human message that no user typed, such as its summary."""
    fields = item["data"] if isinstance(item.get("data"), dict) else item
    extra = fields.get("additional_kwargs")
    return fields.get("lc_source") or (isinstance(extra, dict) and extra.get("lc_source"))
