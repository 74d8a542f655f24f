"""Turns text in any script into the terms that keyword search compares."""

import threading
import unicodedata
from collections.abc import Iterator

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


def terms(text: str) -> list[str]:
    return [term for term, _ in _read(text)]


def query_terms(query: str) -> list[str]:
    """Each term once. Those that say little are left out, unless the query has no others."""
    acronyms = set() if query.isupper() else {word.lower() for word in _ACRONYM.findall(query)}  # "IT", "US"
    found = list(_read(query))
    telling = [term for term, tells in found if tells or term in acronyms]
    return list(dict.fromkeys(telling or (term for term, _ in found)))


def trigrams(term: str) -> set[str]:
    """By which similar spellings are found. Numbers and codes have none: they must match exactly."""
    if len(term) not in _SPELLED_LENGTHS or any(each.isdigit() or each in "+#" for each in term):
        return set()
    padded = f" {term} "
    return {padded[start : start + 3] for start in range(len(term))}


def _read(text: str) -> Iterator[tuple[str, bool]]:
    """Each term, and whether it tells what the text is about."""
    for token in _TOKEN.finditer(_folded(text)):
        if not token["run"]:
            yield _stem(token[0]), token[0] not in STOP_WORDS
            continue
        characters = _CHARACTER.findall(token[0])
        for place, character in enumerate(characters):
            is_word = len(characters) == 1 or _HAN.match(character) or (place == 0 and _HANGUL.match(character))
            yield character, bool(is_word)
            if place:
                yield characters[place - 1] + character, True


def _folded(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFC", text).casefold().translate(_PLAIN))
    return _CONTRACTION.sub(" ", unicodedata.normalize("NFC", _OPTIONAL.sub("", decomposed.casefold())))


def _stem(word: str) -> str:
    # A stemmer keeps state between calls, so threads cannot share one.
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english")
    return str(_local.stemmer.stemWord(BASE_FORMS.get(word, word)))
