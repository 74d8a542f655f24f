"""The markup that Markdown and TXT exports share: section titles, and the escaping of a fact as a list item."""

import json
import re
from collections.abc import Iterator

from flow_memory.errors import InvalidInput

# Each title has a space, which no category's name has, so the two cannot be confused.
USER_SECTION = "Facts about the user"
AGENT_SECTION = "The agent's own facts"
IDENTITY_SECTION = "The agent's identity"
# Added to the agent's headings, so that its facts stay its own if they are moved or the section is renamed.
OWN_MARK = " (the agent's own)"

BULLET = r"[-*+•◦▪‣●○■·–—\uf0b7]"
CHECKBOX = r"\[[ xX]\]\s"
_ESCAPED = "escaped: "
# Matches up to where a backslash must go, so that the start of a line is not read as markup. It looks past
# backslashes that are already there, so that removing one always restores the text.
_BEFORE_MARKUP = re.compile(
    rf"""\s*+(?: [0-9]{{1,9}}(?=\\*+[.)](?:\s|$))
              | (?=\\*+(?: {BULLET}(?:\s|$) | [#>] | ``` | ~~~ | <!-- | {CHECKBOX} | [-=_*\s]++$ | escaped:\ ")) )""",
    re.VERBOSE,
)
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_SPACE_AT_LINE_END = re.compile(r"[^\S\n]\n")
_SPACES = dict.fromkeys("\xa0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))), " ")
_PLAIN_SPACES = str.maketrans(_SPACES | dict.fromkeys("\u200b\u2060\ufeff", ""))
_LEADING_MARKUP = re.compile(
    rf"^(?:[ \t>#]|{BULLET}|\(?[0-9]{{1,9}}[.)]|\[[ xX]\]|[{''.join(map(chr, _PLAIN_SPACES))}])++", re.MULTILINE
)
_ITEM = re.compile(r"^- (.*+(?:\n++  .*+)*+)(?!\n++[ \t]++\S)", re.MULTILINE)


def with_plain_spaces(text: str) -> str:
    """Replace the no-break and other spaces that web pages put around a line's bullet, where they would hide it."""
    return text if text.isascii() else _LEADING_MARKUP.sub(lambda found: found[0].translate(_PLAIN_SPACES), text)


def item_lines(text: str) -> list[str]:
    """Escape a text as the lines of a list item, without the bullet and the indent."""
    if _INVISIBLE.search(text) or _SPACE_AT_LINE_END.search(text):
        return [_ESCAPED + _quoted(text)]
    return [
        f"{line[: found.end()]}\\{line[found.end() :]}" if (found := _BEFORE_MARKUP.match(line)) else line
        for line in text.split("\n")
    ]


def item_text(lines: list[str]) -> str:
    """Undo `item_lines`. A backslash that escapes no markup, as in a Windows path, is kept."""
    if lines[0].startswith(_ESCAPED + '"'):
        try:
            return str(json.loads("\n".join(lines).removeprefix(_ESCAPED)))
        except ValueError:
            raise InvalidInput("One JSON string must follow 'escaped:'. Correct its quotes and backslashes.") from None
    return "\n".join(map(_unescaped, lines))


def written_items(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and text of each list item that is written exactly as `item_lines` writes it."""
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
    """Return the name and the value from a line such as `attribute_text` writes."""
    if quoted := re.fullmatch(r'("(?:[^"\\]|\\.)*+"): (".*")', text):
        try:
            return json.loads(quoted[1]), json.loads(quoted[2])
        except ValueError:
            pass
    elif plain := re.fullmatch(r"\*\*([^:]+):\*\*(.*)|([^:]+):(.*)", text, re.DOTALL):
        return (plain[1] or plain[3]).strip("* "), (plain[2] or plain[4] or "").strip()
    raise InvalidInput("This is not an attribute of the identity. Write it as '- name: value'.")


def _unescaped(line: str) -> str:
    found = _BEFORE_MARKUP.match(line)
    return line[: found.end()] + line[found.end() :].removeprefix("\\") if found else line


def _quoted(text: str) -> str:
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))
