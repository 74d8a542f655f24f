"""What Markdown and TXT have in common: the section titles, and how any text is written as a list item."""

import json
import re
from collections.abc import Iterator

from flow_memory.errors import InvalidInput

# No category name has a space, so none can be taken for one of these.
USER_SECTION = "Facts about the user"
AGENT_SECTION = "The agent's own facts"
IDENTITY_SECTION = "The agent's identity"
# On each heading too, so that the facts stay the agent's when they are moved or the section's title is changed.
OWN_MARK = " (the agent's own)"

BULLET = r"[-*+•◦▪‣●○■·–—\uf0b7]"
CHECKBOX = r"\[[ xX]\]\s"
_ESCAPED = "escaped: "
# Ends where a backslash keeps the start of a line from being read as markup. Backslashes that are there
# already are looked past, so that adding one can always be undone.
_BEFORE_MARKUP = re.compile(
    rf"""\s*+(?: [0-9]{{1,9}}(?=\\*+[.)](?:\s|$))
              | (?=\\*+(?: {BULLET}(?:\s|$) | [#>] | ``` | ~~~ | <!-- | {CHECKBOX} | [-=_*\s]++$ | escaped:\ ")) )""",
    re.VERBOSE,
)
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_SPACE_AT_LINE_END = re.compile(r"[^\S\n]\n")
_ITEM = re.compile(r"^- (.*+(?:\n++  .*+)*+)(?!\n++[ \t]++\S)", re.MULTILINE)


def item_lines(text: str) -> list[str]:
    """The lines of a list item, without its bullet and its indent."""
    if _UNSEEN.search(text) or _SPACE_AT_LINE_END.search(text):
        return [_ESCAPED + _quoted(text)]
    return [
        f"{line[: found.end()]}\\{line[found.end() :]}" if (found := _BEFORE_MARKUP.match(line)) else line
        for line in text.split("\n")
    ]


def item_text(lines: list[str]) -> str:
    """The reverse of `item_lines`. Any other backslash, as in a Windows path, is just a backslash."""
    if lines[0].startswith(_ESCAPED + '"'):
        try:
            return str(json.loads("\n".join(lines).removeprefix(_ESCAPED)))
        except ValueError:
            raise InvalidInput("One JSON string must follow 'escaped:'. Mend its quotes and backslashes.") from None
    return "\n".join(map(_unmarked, lines))


def written_items(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, the end and the text of each list item that is just as `item_lines` would write it."""
    for item in _ITEM.finditer(text):
        lines = [line.rstrip() for line in item[1].rstrip().replace("\n  ", "\n").split("\n")]
        try:
            content = item_text(lines)
        except InvalidInput:
            continue
        if content.strip() and (item_lines(content) == lines or lines[0].startswith(_ESCAPED + '"')):
            yield item.start(), item.end(), content


def attribute_text(name: str, value: str) -> str:
    if name.isprintable() and not re.search(r'^["\s*]|:|[\s*]$', name) and value == value.strip():
        return f"{name}: {value}"
    return f"{_quoted(name)}: {_quoted(value)}"


def attribute_of(text: str) -> tuple[str, str]:
    """The reverse of `attribute_text`."""
    if quoted := re.fullmatch(r'("(?:[^"\\]|\\.)*+"): (".*")', text):
        try:
            return json.loads(quoted[1]), json.loads(quoted[2])
        except ValueError:
            pass
    elif plain := re.fullmatch(r"\*\*([^:]+):\*\*(.*)|([^:]+):(.*)", text, re.DOTALL):
        return (plain[1] or plain[3]).strip("* "), (plain[2] or plain[4] or "").strip()
    raise InvalidInput("This is not an attribute of the identity. Write it as '- name: value'.")


def _unmarked(line: str) -> str:
    found = _BEFORE_MARKUP.match(line)
    return line[: found.end()] + line[found.end() :].removeprefix("\\") if found else line


def _quoted(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))
