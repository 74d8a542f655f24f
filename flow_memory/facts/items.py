"""The classes in which callers see a fact, and the validation of a fact's text, category and times."""

import logging
import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime

from flow_memory.codec import arguments
from flow_memory.codec.times import Moment
from flow_memory.codec.times import checked_moment as checked_moment  # the Manager may not import the codec
from flow_memory.codec.values import refuse_oversized
from flow_memory.errors import ForDeveloper, InvalidInput, LimitExceeded
from flow_memory.settings import Settings

DEFAULT_CATEGORY = "general"
ITEM_ID = re.compile(r"[0-9]{8}_[0-9a-f]{4,32}")
_CATEGORY = re.compile(r"[a-z0-9_-]{2,50}")


@dataclass(frozen=True)
class MemoryItem:
    """A stored fact. Its times are in UTC."""

    item_id: str
    """Such as `20261225_a3f2`. It is never made twice for one user."""
    content: str
    category: str
    owner: str
    """`"user"`, or `"self"` for the agent's own."""
    updated_at: datetime
    created_at: datetime
    expires_at: datetime | None
    """From this time on, the fact is only in the history. None means never."""


@dataclass(frozen=True)
class HistoryItem(MemoryItem):
    """A fact as it was before it was retired or edited."""

    reason: str
    """`"superseded"`, `"merged"`, `"expired"` or `"edited"`."""
    retired_at: datetime
    """Names this version for `restore` and `delete_version`."""
    replaced_by: str | None
    """The id of the fact that overrode it, or into which it was merged."""


@dataclass(frozen=True)
class Draft:
    """A fact that an import has read. It has an owner, an id and dates only if the file gave them."""

    content: str
    category: str = DEFAULT_CATEGORY
    owner: str | None = None
    item_id: str | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    expires_at: datetime | None = None


Fact = Draft | MemoryItem


def with_category(fact: Fact) -> str:
    """Return the fact as a model reads it. The category may hold its meaning, as in "[stopped_taking] Metformin"."""
    return fact.content if fact.category == DEFAULT_CATEGORY else f"[{fact.category}] {fact.content}"


def checked_draft(settings: Settings, content: str, category: str, expires_at: Moment | None = None) -> Draft:
    content = checked_content(settings, content)
    draft = Draft(content, checked_category(category), expires_at=checked_moment(expires_at, "expires_at"))
    for warning in filter(None, (length_warning(content), expiry_warning(draft.expires_at))):
        logging.getLogger("flow_memory").warning(warning)
    return draft


def checked_content(settings: Settings, content: object) -> str:
    """Validate a fact's text, and return it without surrounding whitespace."""
    refuse_oversized(settings, content, "The fact")
    if not isinstance(content, str) or not content.strip():
        raise InvalidInput("A fact is text that is not empty.", ForDeveloper("Pass one short sentence."))
    size = len(arguments.utf8(content, "The fact"))
    if size > settings.max_value_bytes:
        raise LimitExceeded(f"The fact has {size:,} bytes, and the limit is {settings.max_value_bytes:,}. Split it.")
    return str.__str__(content).strip()


def length_warning(content: str) -> str | None:
    if (words := len(content.split())) > 300:
        return f"A fact of {words:,} words is stored, but those of at most 300 are recalled better."
    return None


def checked_category(name: object) -> str:
    if isinstance(name, str) and _CATEGORY.fullmatch(name):
        return str.__str__(name)
    suggestion = suggested_category(name) if isinstance(name, str) else None
    raise InvalidInput(
        f"The category {name!r:.70} is not valid: a name is 2 to 50 lower-case letters, digits, _ or -."
        + (f" Use {suggestion!r}." if suggestion else "")
    )


def suggested_category(name: str) -> str | None:
    """Turn a heading such as "Code Style" into a valid category name, or return None if that is impossible."""
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    letters = "".join(each for each in decomposed if not unicodedata.combining(each))
    suggestion = name if _CATEGORY.fullmatch(name) else re.sub(r"[^a-z0-9_-]+", "_", letters).strip("_")[:50]
    return suggestion if _CATEGORY.fullmatch(suggestion) else None


def expiry_warning(expires_at: datetime | None) -> str | None:
    if expires_at and expires_at <= datetime.now(UTC):
        return f"expires_at has passed ({expires_at:%Y-%m-%d %H:%M} UTC), so the current facts are unchanged."
    return None


def wording(content: str) -> str:
    """Normalise a fact's text, so that texts which differ only in case, spacing or a final full stop are equal."""
    return " ".join(unicodedata.normalize("NFC", content.casefold()).split()).rstrip(".。 ") or content
