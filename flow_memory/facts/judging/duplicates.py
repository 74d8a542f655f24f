"""Which facts say the same thing."""

from collections.abc import Mapping

from flow_memory.settings import Settings


def duplicate_groups(settings: Settings, facts: Mapping[str, str], *, ask_model: bool) -> list[list[str]]:
    """Groups of ids that say the same thing, each in the order given."""
    groups: dict[str, list[str]] = {}
    for id_, text in facts.items():
        groups.setdefault(" ".join(text.casefold().split()).removesuffix("."), []).append(id_)
    return [group for group in groups.values() if len(group) > 1]
