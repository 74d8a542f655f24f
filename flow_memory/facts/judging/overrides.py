"""Which earlier fact a new one replaces."""

from collections.abc import Mapping

from flow_memory.settings import Settings


def choose_replaced(
    settings: Settings, fact: str, earlier: Mapping[str, str], similarities: Mapping[str, float] | None
) -> tuple[str | None, list[str]]:
    """The id to retire, or None and the likely ids, best first."""
    words = set(fact.casefold().split())
    shared = {id_: len(words & set(text.casefold().split())) for id_, text in earlier.items()}
    return None, sorted((id_ for id_ in shared if shared[id_]), key=lambda id_: -shared[id_])[:5]
