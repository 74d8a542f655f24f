"""Matches a file's column headers to the names of fields, and proposes names for new fields."""

import re
import unicodedata
from collections.abc import Iterable

_SEPARATORS = re.compile(r"[\s_.\ufeff\u200b-]+")
_CODE_NAME = re.compile(
    r"(^|_)(\w*phone|tel|telefon[eo]?|mobile|fax|zip|zipcode|postcode|postal|sort_?code|bsb)(_?(number|no|code))?$"
)
_KEY_NAME = re.compile(r"(^|_)(id|uuid|key|code|sku|isbn|number|no|ref|reference|e_?mail(_address)?|#)$")


def matching(header: str, names: Iterable[str]) -> str | None:
    """Return the name that equals the header or else the only one that differs just in case and separators."""
    names = list(names)
    if header in names:
        return header
    folded = _folded(header)
    alike = [name for name in names if _folded(name) == folded]
    return alike[0] if len(alike) == 1 else None


def proposed_name(header: str) -> str:
    """Return the header in lower case with underscores. An identifier such as firstName stays as it is."""
    name = unicodedata.normalize("NFC", header)
    if name.isidentifier() and not name[0].isupper():
        return name
    return _SEPARATORS.sub("_", name.lower().lstrip("$")).strip("_")


def names_a_code(name: str) -> bool:
    """Whether the name is that of a phone number, a postcode or a sort code, which is text even if it is all digits."""
    return _CODE_NAME.search(name.lower()) is not None


def names_a_key(name: str) -> bool:
    """Whether the name is like order_id, orderId or email."""
    return not names_a_code(name) and _KEY_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) is not None


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold().lstrip("$"))
