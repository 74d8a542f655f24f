"""Ties every link and form of a page to the person that it was made for.

A browser has one cookie for all its tabs, so a tab that was left open would otherwise act for whoever signed in last.
It is done to the finished page, so that no template can forget it.
"""

import re

from markupsafe import escape

MARK = "as"

# Stored text is escaped, so it holds no tag and no quotation mark.
_TAG = re.compile(r"<(?:a|form|button)\b[^>]*>")
_ADDRESS = re.compile(r'(?<=\s)((?:href|action|formaction)="/[^"#]*)')


def bound(html: str, mark: str, here: str) -> str:
    """`here` is the page's own address, to which a form with no action is sent."""

    def with_mark(found: re.Match[str]) -> str:
        tag = found[0]
        if tag.startswith("<form") and 'method="post"' not in tag:  # whose fields replace the address's query
            return f'{tag}<input type="hidden" name="{MARK}" value="{mark}">'
        if tag.startswith("<form") and not re.search(r"\saction=", tag):
            tag = f'{tag[:-1]} action="{escape(here)}">'
        return _ADDRESS.sub(lambda address: f"{address[1]}{'&amp;' if '?' in address[1] else '?'}{MARK}={mark}", tag)

    return _TAG.sub(with_mark, html)
