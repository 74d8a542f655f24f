"""Turns text in any script into the terms that keyword search compares."""

import threading
import unicodedata

import regex
import Stemmer  # type: ignore[import-not-found]

_UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{Nl}]]"
)
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_WORD = rf"(?:{_LETTER}\p{{M}}*)+"
_TOKEN = regex.compile(
    rf"((?:{_UNSPACED}\p{{M}}*)+)|({_WORD}(?:'{_WORD})*(?:(?:\+\+|#)(?!{_LETTER}))?)|\p{{Extended_Pictographic}}",
    regex.VERSION1,
)
_CHARACTER = regex.compile(r"\P{M}\p{M}*")
# In these scripts people often leave the marks out. In the Indic ones a mark is a vowel, and stays.
_OPTIONAL = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Hebrew}\p{Arabic}])\p{M}+|\p{Default_Ignorable_Code_Point}|ـ")
_PLAIN = str.maketrans({"’": "'", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ё": "е"})

_local = threading.local()


def terms(text: str) -> list[str]:
    found: list[str] = []
    for token in _TOKEN.finditer(_folded(text)):
        if token[1]:
            characters = _CHARACTER.findall(token[1])
            found += characters + [first + second for first, second in zip(characters, characters[1:])]
        else:
            found.append(_stem(token[0]))
    return found


def _folded(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", _OPTIONAL.sub("", decomposed)).translate(_PLAIN)


def _stem(word: str) -> str:
    # A stemmer keeps state between calls, so threads cannot share one.
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english")
    return str(_local.stemmer.stemWord(word))
