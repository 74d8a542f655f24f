"""Splits a long text into passages that an embedding model can read whole."""

from collections.abc import Iterator

import regex

# About 100 English words. Bytes follow a model's tokens better than characters do: a Han character is three.
PASSAGE_BYTES = 600

_SENTENCE_END = regex.compile(r"""[.!?؟।]["'”’)]*\s+|[。！？\n]\s*""")
_SPACE = regex.compile(r"\s+")


def split(text: str) -> Iterator[tuple[int, str]]:
    """Yield each passage with its offset. They end with a sentence where they can, and overlap by up to a third."""
    start = 0
    while True:
        part = text[start : start + PASSAGE_BYTES].encode()[:PASSAGE_BYTES].decode(errors="ignore")
        is_last = start + len(part) == len(text)
        if not is_last:
            part = part[: max(_breaks(part, len(part) // 2), default=len(part))]
        if passage := part.strip():
            yield start + part.index(passage), passage
        if is_last:
            return
        overlap = 2 * len(part) // 3
        start += min(_breaks(part, overlap), default=overlap)


def _breaks(part: str, start: int) -> list[int]:
    """Return the offsets after `start` at which a sentence begins, or else those at which a word does."""
    sentences = [found.end() for found in _SENTENCE_END.finditer(part, start)]
    return sentences or [found.end() for found in _SPACE.finditer(part, start)]
