"""The query parameter that says for whom a page was made, and its insertion into every link and form.

A browser has one cookie for all its tabs, so a tab that was left open would otherwise act for whoever signed in last.
The guard refuses a request whose mark is another visitor's. It is added to finished HTML, so no template can omit it.
"""

import re

from markupsafe import escape

MARK = "as"

# Patterns are safe here: stored text is escaped, so it contains no tag and no quotation mark.
_TAG = re.compile(r"<(?:a|form|button)\b[^>]*>")
_ADDRESS = re.compile(r'(?<=\s)((?:href|action|formaction)="/[^"#]*)')


def with_marks(html: str, mark: str, here: str) -> str:
    """Add the mark to each local address. A form with no action is given `here`, the page's own address."""

    def with_mark(found: re.Match[str]) -> str:
        tag = found[0]
        if tag.startswith("<form") and 'method="post"' not in tag:  # a GET form drops its action's query
            return f'{tag}<input type="hidden" name="{MARK}" value="{mark}">'
        if tag.startswith("<form") and not re.search(r"\saction=", tag):
            tag = f'{tag[:-1]} action="{escape(here)}">'
        return _ADDRESS.sub(lambda address: f"{address[1]}{'&amp;' if '?' in address[1] else '?'}{MARK}={mark}", tag)

    return _TAG.sub(with_mark, html)
