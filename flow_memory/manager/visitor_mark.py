"""The query parameter that says for whom a page was made, and its insertion into every link and form.

A browser has one cookie for all its tabs, so a tab that was left open would otherwise act for whoever signed in last.
The guard refuses a request whose mark is another visitor's. It is added to finished HTML, so no template can omit it.
A link's mark names the person. That of a form which changes something also names the session, after a dot.
"""

import re

from markupsafe import escape

MARK = "as"

# Patterns are safe here: stored text is escaped, so it contains no tag and no quotation mark.
_TAG = re.compile(r"<(?:a|form|button)\b[^>]*>")
_ADDRESS = re.compile(r'(?<=\s)((?:href|action|formaction)="/[^"#]*)')
_HAS_MARK = re.compile(rf"(?:\?|&amp;){MARK}=")


def read_mark(mark: str | None) -> tuple[str | None, str]:
    """The person, or None if there is no mark, and the session, or an empty string."""
    person, _, session = (mark or "").partition(".")
    return None if mark is None else person, session


def with_marks(html: str, person: str, session: str, here: str, *, is_here_marked: bool) -> str:
    """Add the mark to each local address that has none. A form with no action is given `here`, the page's address."""

    def with_mark(found: re.Match[str]) -> str:
        tag = found[0]
        if tag.startswith("<form"):
            # An address with no mark opens for the next person too, and on Back the browser would refill its boxes.
            if not is_here_marked and "autocomplete=" not in tag:
                tag = f'{tag[:-1]} autocomplete="off">'
            if 'method="post"' not in tag:  # a GET form drops its action's query
                return f'{tag}<input type="hidden" name="{MARK}" value="{person}">'
            if not re.search(r"\saction=", tag):
                tag = f'{tag[:-1]} action="{escape(here)}">'
        mark = person if tag.startswith("<a") or not session else f"{person}.{session}"
        return _ADDRESS.sub(lambda address: _marked(address[1], mark), tag)

    return _TAG.sub(with_mark, html)


def _marked(address: str, mark: str) -> str:
    return address if _HAS_MARK.search(address) else f"{address}{'&amp;' if '?' in address else '?'}{MARK}={mark}"
