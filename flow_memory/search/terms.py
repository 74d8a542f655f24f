"""Turns text in any script into the terms that keyword search compares."""

import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex
import Stemmer  # type: ignore[import-not-found]

from flow_memory.search.english import BASE_FORMS, STOP_WORDS

# Korean has spaces, but joins its particles to the word.
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{Nl}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_TOKEN = regex.compile(
    rf"(?P<run>(?:{_UNSPACED}\p{{M}}*)+)"
    rf"|{_LETTER}[{_LETTER}\p{{M}}]*(?:(?<=\p{{L}})(?:\+\+|#)(?!\p{{Latin}}))?"  # C++ and C# are not C
    r"|\p{Extended_Pictographic}",
    regex.VERSION1,
)
_CHARACTER = regex.compile(r"\P{M}\p{M}*")
_HAN = regex.compile(r"\p{Han}")
_HANGUL = regex.compile(r"\p{Hangul}")
# In these scripts people often leave the marks out. In the Indic ones a mark is a vowel, and stays.
_OPTIONAL = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Hebrew}\p{Arabic}])\p{M}+|\p{Default_Ignorable_Code_Point}|ـ")
_CONTRACTION = regex.compile(r"\b(?:can|won)'t\b|(?<=\w)(?:n't|'(?:s|re|ve|ll|d|m))\b")
_ACRONYM = regex.compile(r"\b[A-Z]{2,3}\b")
_PLAIN = str.maketrans(
    {"’": "'", "\u200b": " ", "™": " ", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ё": "е"}
)
_SPELLED_LENGTHS = range(3, 41)

_local = threading.local()


class _Term(NamedTuple):
    text: str
    tells: bool
    """Whether it tells what the text is about."""
    is_pair: bool = False
    """Two neighbouring characters of a script that has no spaces."""


def terms(text: str) -> list[str]:
    return [term.text for term in _read(text)]


def phrase(text: str) -> list[str]:
    """Without the pairs of characters, so that a part of a text gives a part of this."""
    return [term.text for term in _read(text) if not term.is_pair]


def pairs(text: str) -> list[str]:
    return [] if text.isascii() else [term.text for term in _read(text) if term.is_pair]


def query_terms(query: str) -> list[str]:
    """Each term once. Those that say little are left out, unless the query has no others."""
    acronyms = set() if query.isupper() else {word.lower() for word in _ACRONYM.findall(query)}  # "IT", "US"
    found = _read(query)
    telling = [term for term in found if term.tells or term.text in acronyms]
    return list(dict.fromkeys(term.text for term in telling or found))


def trigrams(term: str) -> set[str]:
    """By which similar spellings are found. Numbers and codes have none: they must match exactly."""
    if len(term) not in _SPELLED_LENGTHS or any(each.isdigit() or each in "+#" for each in term):
        return set()
    padded = f" {term} "
    return {padded[start : start + 3] for start in range(len(term))}


def _read(text: str) -> list[_Term]:
    return [term for word in text.split() for term in (_of_word(word) if len(word) < 30 else _of_text(word))]


@lru_cache(maxsize=20_000)
def _of_word(word: str) -> tuple[_Term, ...]:
    return tuple(_of_text(word))


def _of_text(text: str) -> Iterator[_Term]:
    for token in _TOKEN.finditer(_folded(text)):
        if not token["run"]:
            yield _Term(_stem(token[0]), token[0] not in STOP_WORDS)
            continue
        characters = _CHARACTER.findall(token[0])
        for place, character in enumerate(characters):
            is_word = len(characters) == 1 or _HAN.match(character) or (place == 0 and _HANGUL.match(character))
            yield _Term(character, bool(is_word))
            if place:
                yield _Term(characters[place - 1] + character, True, True)


def _folded(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFC", text).casefold().translate(_PLAIN))
    return _CONTRACTION.sub(" ", unicodedata.normalize("NFC", _OPTIONAL.sub("", decomposed.casefold())))


def _stem(word: str) -> str:
    # A stemmer keeps state between calls, so threads cannot share one.
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english")
    return str(_local.stemmer.stemWord(BASE_FORMS.get(word, word)))
