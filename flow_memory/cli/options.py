"""The options that several commands share."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter, Token

from flow_memory.cli.output import safe
from flow_memory.errors import InvalidInput, LimitExceeded, NotFound
from flow_memory.memory import Memory
from flow_memory.settings import load_settings
from flow_memory.store.editor.scope import parse_json
from flow_memory.store.store import Store

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON, for scripts.")]
Yes = Annotated[bool, Parameter(alias="-y", help="Do not ask first.")]
Typed = Annotated[str, Parameter(allow_leading_hyphen=True)]
TypedAsJson = Annotated[bool, Parameter(name="--json", help="Read the value as JSON, and print JSON.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    url: str | None = None
    """The store. By default FLOW_MEMORY_URL, which keeps a password out of the list of processes."""
    project: str | None = None
    """By default FLOW_MEMORY_PROJECT."""
    collections_url: str | None = None
    """The database of the collections. By default FLOW_MEMORY_COLLECTIONS_URL."""

    def memory(self) -> Memory:
        return Memory(self.url, self.project, self.collections_url)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scope(Where):
    group: str | None = None
    """Use this group's scope instead of the project's."""
    flow: str | None = None
    """Use the scope of the flow of this name."""
    deployment: str | None = None
    """Use the scope of this deployment, named as FLOW/DEPLOYMENT."""
    run: str | None = None
    """Use the scope of the flow run with this id."""

    def chosen(self) -> tuple[str, str | None]:
        """The scope's kind and name."""
        chosen = [
            (scope, name)
            for scope in ("group", "flow", "deployment", "run")
            if (name := getattr(self, scope)) is not None
        ]
        if len(chosen) > 1:
            raise InvalidInput("A key is in one scope. Pass only one of --group, --flow, --deployment and --run.")
        return chosen[0] if chosen else ("project", None)

    def store(self) -> Store:
        return self.memory().scope(*self.chosen())


HERE, PROJECT_SCOPE = Where(), Scope()
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _seconds(_: object, tokens: Sequence[Token]) -> float:
    """Cyclopts can read a timedelta, but it ignores what it does not know, and so takes 500ms for 500 minutes."""
    if not (found := re.fullmatch(r"(\d{1,10}(?:\.\d+)?)([smhd]?)", tokens[0].value)):
        raise ValueError("A duration is a number of seconds, or a number with s, m, h or d, such as 90m")
    return float(found[1]) * _SECONDS_IN[found[2]]


Seconds = Annotated[float | None, Parameter(converter=_seconds)]


def no_such_key(key: str) -> NotFound:
    hint = " The key that you typed starts or ends with a space." if key != key.strip() else ""
    return NotFound(f"There is no key {key!r} in this scope.{hint} List them with `flow-memory keys`.")


def typed_value(text: str, as_json: bool) -> Any:
    """A value from the command line, where - stands for standard input."""
    if text == "-":
        settings = load_settings()
        limit = max(settings.max_call_bytes, settings.max_value_bytes)
        if len(data := sys.stdin.buffer.read(limit + 1)) > limit:
            raise LimitExceeded(f"Standard input has more than {limit:,} bytes, which is all that one call takes.")
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InvalidInput("Standard input is not UTF-8 text. Convert it first.") from None
    return parse_json(text, "The value") if as_json else text


def confirm(what: str) -> None:
    """Ask before erasing something, and raise unless the person at the terminal agrees."""
    ask(f"Erase {what} for good?", risk=f"This erases {what} for good.", declined="Nothing was erased.")


def ask(question: str, *, risk: str, declined: str) -> None:
    """Raise unless the person at the terminal agrees. Without a terminal, the error states the `risk`."""
    if not sys.stdin.isatty():
        raise InvalidInput(f"{risk} Pass --yes to confirm.")
    print(safe(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InvalidInput(declined)
