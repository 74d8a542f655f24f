"""Hides the values whose names say that they are secret."""

import json
import re

MASK = '"********"'

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET = re.compile(
    r"((password|passwd|passphrase|pwd|secret|credential|cookie|(api|access|private|secret|ssh|signing) ?key)s?"
    r"|token|auth|authorization|creds|jwt|encryption ?key)\b"
)
# A JSON string, which may be cut short, and the colon that makes it a field's name.
_STRING = re.compile(r'("(?:[^"\\]|\\.)*+"?)(\s*:\s*)?')


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(" ".join(_WORDS.findall(name)).lower()))


def masked(text: str) -> str:
    """Mask each secret field of a JSON text, at any depth. The text may be cut short, so it cannot be parsed whole."""
    pieces: list[str] = []
    copied = position = 0
    while found := _STRING.search(text, position):
        position = found.end()
        if found[2] and is_secret(json.loads(found[1])):
            pieces += text[copied:position], MASK
            try:
                copied = position = json.JSONDecoder().raw_decode(text, position)[1]
            except ValueError:  # the cut is inside this value
                return "".join(pieces)
    return "".join(pieces) + text[copied:]
