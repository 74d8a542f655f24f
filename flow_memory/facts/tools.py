"""The seven tools that agents get. Their docstrings are what the model reads."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Protocol

from pydantic import BeforeValidator, Field, WithJsonSchema

from flow_memory.codec.times import checked_moment
from flow_memory.engine.tools import Option, as_tool
from flow_memory.facts.items import DEFAULT_CATEGORY, MemoryItem, expiry_warning, length_warning, suggested_category
from flow_memory.facts.permissions import TOOL_NAMES, checked_tool_names, require
from flow_memory.facts.remember import Remembered
from flow_memory.facts.repository import Repository

Owner = Literal["user", "self"]
Category = Annotated[str | None, Field(description="Optional: the category to put the fact in, such as code_style.")]


class ToolTarget(Protocol):
    """The part of `Facts` that the tools call. `Facts` imports this module, so it cannot be imported here."""

    user_id: str | None
    agent_id: str | None
    _repository: Repository

    def add_memory(self, content: str, *, category: str, owner: str, expires_at: str | None) -> MemoryItem: ...
    def get_memory(self, *, query: str | None, category: str | None, owner: Any, limit: int) -> list[MemoryItem]: ...
    def update_memory(self, item_id: str, content: str, *, category: str | None) -> MemoryItem: ...
    def delete_memory(self, item_id: str) -> None: ...
    def remember_user_fact(
        self, fact: str, overrides: bool, *, replaces: Any, expires_at: Any, category: Any
    ) -> Remembered: ...
    def remember_agent_fact(
        self, fact: str, overrides: bool, *, replaces: Any, expires_at: Any, category: Any
    ) -> Remembered: ...
    def update_identity(self, attributes: Mapping[str, str]) -> dict[str, str]: ...
    def categories(self) -> dict[str, int]: ...


def _from_pairs(attributes: Any) -> Any:
    if isinstance(attributes, list) and all(
        isinstance(pair, dict) and isinstance(pair.get("name"), str) for pair in attributes
    ):
        return {pair["name"]: pair.get("value") for pair in attributes}
    return attributes


# Strict function calling forbids objects with arbitrary keys, so the schema asks for pairs. A dict is accepted too.
_PAIR = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "value": {"type": "string"}},
    "required": ["name", "value"],
    "additionalProperties": False,
}
Attributes = Annotated[dict[str, str], BeforeValidator(_from_pairs), WithJsonSchema({"type": "array", "items": _PAIR})]


class _Tools:
    def __init__(self, facts: ToolTarget) -> None:
        self._facts = facts

    def add_memory(
        self, content: str, category: str | None = None, owner: Option[Owner] = None, expires_at: str | None = None
    ) -> dict[str, Any]:
        """Save one short new fact under a category. It retires nothing, so call get_memory first to see what is known.

        If something about the user has changed, call remember_user_fact with overrides=true instead.

        Args:
            content: One self-contained fact that will matter in later conversations. Never a password.
            category: Lower-case letters, digits, _ or -, such as code_style. Reuse one that exists if it fits.
            owner: "user" (the default) for a fact about the user, which all their agents see; "self" for your own note.
            expires_at: For a fact that stops being true, the ISO 8601 date or time when it does.
        """
        owner = owner or ("user" if self._facts.user_id else "self")
        category = _category(category) or DEFAULT_CATEGORY
        item = self._facts.add_memory(content, category=category, owner=owner, expires_at=expires_at)
        return _with_warning(item, expires_at)

    def get_memory(
        self,
        query: str | None = None,
        category: str | None = None,
        owner: Option[Owner] = None,
        limit: Option[int] = None,
    ) -> list[dict[str, Any]]:
        """Look up what is remembered. Do this before you answer from memory, ask the user again, or save anything.

        Args:
            query: What you want to know, in a few words. Leave it out for the newest facts.
            category: Only this category.
            owner: "user" for facts about the user, "self" for your own notes. Leave it out for both.
            limit: The most facts to return: 20 unless given.
        """
        category, limit = _category(category), 20 if limit is None else limit
        found = self._facts.get_memory(query=query, category=category, owner=owner, limit=limit)
        if category and not found and category not in (known := self._facts.categories()) and known:
            return [{"note": f"There is no category {category!r}. There are: {', '.join(list(known)[:100])}."}]
        return [_as_json(item) for item in found]

    def update_memory(self, item_id: str, content: str, category: Category = None) -> dict[str, Any]:
        """Correct the text of a fact. The old text stays in the history.

        Args:
            item_id: The fact's id, from get_memory.
            content: The whole new text: one short fact.
        """
        return _with_warning(self._facts.update_memory(item_id, content, category=_category(category)))

    def delete_memory(self, item_id: str) -> dict[str, Any]:
        """Erase a fact for good, when the user asks you to forget it. If it has only changed, override it instead.

        Args:
            item_id: The fact's id, from get_memory.
        """
        self._facts.delete_memory(item_id)
        return {"deleted": item_id}

    def remember_user_fact(
        self,
        fact: str,
        overrides: Option[bool] = None,
        replaces: str | None = None,
        expires_at: str | None = None,
        category: Category = None,
    ) -> dict[str, Any]:
        """Remember something lasting about the user, for all their agents. Read first, and save one short fact a call.

        If the result has a next_step, an outdated fact may still be stored. Follow it before you answer the user.

        Args:
            fact: One self-contained statement, such as "Lives in Lisbon". Never a password.
            overrides: True when this changes or ends something known before. The earlier fact is then retired; if it
                is unclear which, none is, and the likely ones come back as candidates.
            replaces: The item_id of the earlier fact that is no longer true, from the candidates or from get_memory.
            expires_at: For a fact that stops being true, the ISO 8601 date or time when it does.
        """
        done = self._facts.remember_user_fact(
            fact, overrides or False, replaces=replaces, expires_at=expires_at, category=_category(category)
        )
        return _outcome("remember_user_fact", done, overrides, replaces, expires_at)

    def remember_agent_fact(
        self,
        fact: str,
        overrides: Option[bool] = None,
        replaces: str | None = None,
        expires_at: str | None = None,
        category: Category = None,
    ) -> dict[str, Any]:
        """Remember a lesson about your own work, which no other agent sees. Facts about the user do not go here.

        If the result has a next_step, an outdated note may still be stored. Follow it before you go on.

        Args:
            fact: One self-contained statement, such as "The tests run with make test". Read first.
            overrides: True when this changes one of your earlier notes. That note is then retired; if it is
                unclear which, none is, and the likely ones come back as candidates.
            replaces: The item_id of the earlier note that is no longer true, from the candidates or from get_memory.
            expires_at: For a note that stops being true, the ISO 8601 date or time when it does.
        """
        done = self._facts.remember_agent_fact(
            fact, overrides or False, replaces=replaces, expires_at=expires_at, category=_category(category)
        )
        return _outcome("remember_agent_fact", done, overrides, replaces, expires_at)

    def update_identity(self, attributes: Attributes) -> dict[str, str]:
        """Change who you are for this user, such as your name, role or tone. Other attributes stay as they are.

        Args:
            attributes: The attributes to set. An empty value removes one.
        """
        return self._facts.update_identity(_from_pairs(attributes))


def offered_tools(facts: ToolTarget, allow: Iterable[str] | None) -> list[str]:
    """Return the names in `allow`, without the tools that need a user or an agent which the caller lacks."""
    useless = {"remember_user_fact"} if facts.user_id is None else set()
    useless |= {"remember_agent_fact", "update_identity"} if facts.agent_id is None else set()
    return [name for name in checked_tool_names(TOOL_NAMES if allow is None else allow, "allow") if name not in useless]


def bound_tool(facts: ToolTarget, name: str, raises: bool) -> Callable[..., Any]:
    repository = facts._repository
    return as_tool(getattr(_Tools(facts), name), raises, [repository.location, repository.namespace, facts.agent_id])


def permission_check(facts: ToolTarget) -> Callable[[str], object]:
    """Return a function that raises `NotAllowed` if the user refuses the agent the tool that it names."""
    return lambda tool: require(facts._repository, tool)


def _as_json(item: MemoryItem) -> dict[str, Any]:
    shown = {"item_id": item.item_id, "content": item.content, "category": item.category, "owner": item.owner}
    times = {"updated_at": item.updated_at, "expires_at": item.expires_at}
    return shown | {name: time.isoformat(timespec="seconds") for name, time in times.items() if time}


def _category(given: str | None) -> str | None:
    return suggested_category(given) or given if isinstance(given, str) else given


def _with_warning(item: MemoryItem, expires_at: str | None = None) -> dict[str, Any]:
    warning = expiry_warning(checked_moment(expires_at, "expires_at")) or length_warning(item.content)
    return _as_json(item) | ({"warning": warning} if warning else {})


def _outcome(
    tool: str, result: Remembered, overrides: bool | None, replaces: str | None, expires_at: str | None
) -> dict[str, Any]:
    outcome = {
        "item": _with_warning(result.item, expires_at),
        "superseded": result.superseded and _as_json(result.superseded),
        "candidates": list(map(_as_json, result.candidates)),
    } | ({"note": result.note} if result.note else {})
    # Any other `replaces` that retires nothing is a repeat of a call that did.
    meant_to_retire = replaces == result.item.item_id if replaces else overrides
    has_expired = expiry_warning(checked_moment(expires_at, "expires_at"))
    if result.superseded or has_expired or not meant_to_retire:
        return outcome
    where = "Read the candidates" if result.candidates else "Look for the earlier fact with get_memory"
    # The arguments are spelt out, since a small model otherwise sends the candidate's text as the fact.
    call = f"{tool}(fact={result.item.content!r}, replaces=<the earlier fact's item_id>)"
    return outcome | {
        "next_step": f"Not finished: the new fact is saved, but no earlier one was retired. {where}. If one is no "
        f"longer true, call {call} now. If all are still true, do nothing."
    }
