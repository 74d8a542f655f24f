"""Tells a file's format from the name that the user passed, or from the file's extension."""

from pathlib import PurePath

from flow_memory.codec import arguments
from flow_memory.errors import InvalidInput, Option


class Formats:
    """The formats that one call accepts, and their aliases, as in `Formats("json", "yaml", yml="yaml")`."""

    def __init__(self, *names: str, **aliases: str) -> None:
        self.names, self._aliases = names, aliases

    def find(self, name: str) -> str | None:
        """Return the format that a name or an extension stands for, in upper or lower case, or None."""
        name = name.strip().lower().removeprefix(".")
        return name if name in self.names else self._aliases.get(name)

    def named(self, name: object) -> str:
        """Return the format that the user named, or raise an error that lists the accepted ones."""
        return (isinstance(name, str) and self.find(name)) or arguments.choice(name, "The format", self.names)

    def of_file(self, path: PurePath, given: object) -> str:
        """Return the format that the user gave or, if they gave none, that of the file's extension."""
        if found := self.find(path.suffix) if given is None else self.named(given):
            return found
        raise InvalidInput(
            f"The name {path.name} gives no format that works here.",
            f"Use one of {', '.join(self.names)} as the extension.",
            Option("format", None, "to keep the name"),
        )
