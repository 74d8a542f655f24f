"""From the headers of a file to the names of fields."""

import re
import unicodedata
from collections.abc import Iterable

_GAPS = re.compile(r"[\s_.\ufeff\u200b-]+")
_OF_DIGITS = re.compile(
    r"(^|_)(\w*phone|tel|telefon[eo]?|mobile|fax|zip|zipcode|postcode|postal)(_?(number|no|code))?$"
)


def matching(header: str, names: Iterable[str]) -> str | None:
    """The name that is the header, or the only one that differs from it just in case and in what parts its words."""
    names = list(names)
    if header in names:
        return header
    folded = _folded(header)
    alike = [name for name in names if _folded(name) == folded]
    return alike[0] if len(alike) == 1 else None


def proposed_name(header: str) -> str:
    """In lower case with underscores, unless it is written as a program would, like firstName."""
    name = unicodedata.normalize("NFC", header)
    if name.isidentifier() and not name[0].isupper():
        return name
    return _GAPS.sub("_", name.lower().lstrip("$")).strip("_")


def names_a_code(name: str) -> bool:
    """Whether such a column is text even if it has only digits."""
    return _OF_DIGITS.search(name.lower()) is not None


def _folded(name: str) -> str:
    return _GAPS.sub("", unicodedata.normalize("NFKC", name).casefold().lstrip("$"))
