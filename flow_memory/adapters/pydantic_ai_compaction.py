"""Stores pydantic-ai's compaction of a history, and applies it when the history is loaded.

The compaction is a note on the last message of its run. So it deletes nothing, and goes if a repeat replaces that turn.
"""

from collections.abc import Callable
from typing import Any

_NOTE = "flow_memory_compaction"


def items_of(result: Any, serialize: Callable[[Any], list[Any]]) -> list[Any]:
    """Return all that a run added, including what it compacted away, with the note of its last compaction."""
    messages, start = result.all_messages(), result.compactions[-1].kept_from
    head, kept = messages[:start], messages[start:]
    summarized = [message for record in result.compactions for message in record.summarized or ()]
    new = [message for message in result.new_messages() if not any(message is each for each in head)]
    own = {id(message): message for message in summarized if message.run_id == result.run_id}
    items = serialize([*(own | {id(message): message for message in new}).values()])
    loaded = [
        each for each in (*summarized, *kept) if each.kind == "response" and each.run_id not in (None, result.run_id)
    ]
    if items:
        # pydantic-ai merges requests that follow each other, so only responses can be counted.
        items[-1][_NOTE] = {
            "head": serialize(head),
            "responses": sum(message.kind == "response" for message in kept),
            "starts_with": kept[0].kind if kept else "request",
            "after_run": loaded[-1].run_id if loaded else None,
        }
    return items


def unless_erased(items: list[Any]) -> Callable[[list[Any]], list[Any]] | None:
    """If the items summarise earlier runs, return a function that drops the note unless those are still stored."""
    if not (run_id := items[-1].get(_NOTE, {}).get("after_run")):
        return None
    plain = [*items[:-1], {name: value for name, value in items[-1].items() if name != _NOTE}]
    return lambda stored: items if any(item.get("run_id") == run_id for item in stored) else plain


def is_missing(items: list[Any]) -> bool:
    """Tell whether these messages come from a run that was compacted, and lack the compaction."""
    marks = ((item.get("metadata") or {}).get("__pydantic_ai__") or {} for item in items)
    has_part = any(part["part_kind"] == "compaction" for item in items for part in item["parts"])
    return not has_part and any("compacted_size" in each for each in marks)


def applied(items: list[Any]) -> list[Any]:
    """Replace the items that the newest usable compaction summarised."""
    for end in reversed(range(len(items))):
        if note := items[end].get(_NOTE):
            responses = [index for index in range(end + 1) if items[index]["kind"] == "response"]
            others = [run for index in responses if (run := items[index]["run_id"]) != items[end]["run_id"]]
            # If another run saved after this one had loaded, the summary lacks its turn.
            is_complete = not others or others[-1] == note["after_run"]
            if is_complete and (summarized := len(responses) - note["responses"]) >= 0:
                after_last = responses[summarized - 1] + 1 if summarized else _after_system_prompt(items)
                start = responses[summarized] if note["starts_with"] == "response" else after_last
                return [*note["head"], *items[start:]]
    return items


def _after_system_prompt(items: list[Any]) -> int:
    """A limit can leave only the system prompt of the first item, and the compaction's head has that too."""
    return int(all(part["part_kind"] == "system-prompt" for part in items[0]["parts"]))
