"""The headings in `prompt_block` and in summaries. Threads and facts each use them to recognise the other's text."""

from collections.abc import Iterable

from flow_memory.engine.runtime import runtime

HEADINGS = {"identity": "Your identity:", "user": "What you know about the user:", "self": "Your own notes:"}
SUMMARY_HEADING = "Summary of the earlier conversation:\n"


def holds_facts(text: str) -> bool:
    return any(f"{heading}\n- " in text for heading in HEADINGS.values())


def warn_of_facts(thread_id: str, system_texts: Iterable[str]) -> None:
    """Warn if a thread stores a `prompt_block`. An empty prompt counts: it is the text for a user without facts."""
    texts = list(system_texts)
    if texts and (any(map(holds_facts, texts)) or not any(map(str.strip, texts))):
        runtime().warn(
            f"Thread {thread_id!r} keeps a system prompt that is empty or has a prompt_block in it. That text is never "
            "updated, so deleted facts are still sent and new ones are not. Send facts with each request instead, as "
            "with pydantic-ai's instructions=, and clear this thread."
        )
