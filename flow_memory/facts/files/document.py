"""What a file of facts holds, whatever its format."""

from dataclasses import dataclass, field

from flow_memory.codec import arguments
from flow_memory.facts.items import Draft

FORMATS = ("json", "yaml", "markdown", "txt")
FORMAT_VERSION = 1
OTHER_NAMES = {"md": "markdown", "yml": "yaml", "text": "txt"}


@dataclass(frozen=True)
class Document:
    facts: list[Draft]
    categories: list[str] = field(default_factory=list)
    """Those with no facts too."""
    identity: dict[str, str] = field(default_factory=dict)


def format_named(name: str) -> str:
    """One of `FORMATS`, from its name or its extension, in any case."""
    if isinstance(name, str):
        name = name.strip().lower().removeprefix(".")
        name = OTHER_NAMES.get(name, name)
    return arguments.choice(name, "The format", FORMATS)
