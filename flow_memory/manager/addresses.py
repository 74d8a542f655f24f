"""Builds the pages' URLs, and packs keys and ids into them.

A key can be any text, but browsers and proxies normalise `..` and `%2F` in a path, and line ends in a form. So every
character except letters, digits, `_` and `-` is percent-encoded, with `~` in place of `%`.
"""

from typing import Annotated
from urllib.parse import quote, unquote, urlencode

from pydantic import AfterValidator


def pack(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E").replace("~", "%7E").replace("%", "~")


def unpack(packed: str) -> str:
    return unquote(packed.replace("~", "%"))


Packed = Annotated[str, AfterValidator(unpack)]
"""A route's parameter that arrives packed, and is unpacked before the route sees it."""


def url(*steps: str, **query: str | int | None) -> str:
    """A page's address. Parameters that are None are left out."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return "/" + "/".join(map(pack, steps)) + (f"?{given}" if given else "")
