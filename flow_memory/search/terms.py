"""Turns text in any script into the terms that keyword search compares."""

import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex
import Stemmer  # type: ignore[import-not-found]

_STOP_WORDS = """
    a an the this that these those there any some no not
    and or but if so than as of at by for with about to from in on into
    am is are was were be been being do does did doing have has had having
    will would can could shall should might must
    i me my we us our you your he him his she her it its they them their
    what which who whom whose when where why how
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# Irregular forms, which the stemmer does not know: "did she buy" must find "bought". Forms that are also common words
# with another meaning, such as "left", "saw" and "rose", are left out.
_IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
    choose:chose,chosen come:came draw:drew,drawn drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen
    feed:fed feel:felt fight:fought find:found fly:flew,flown forget:forgot,forgotten freeze:froze,frozen get:got,gotten
    give:gave,given go:goes,went,gone grow:grew,grown hear:heard hide:hid,hidden hold:held keep:kept know:knew,known
    lend:lent lose:lost make:made mean:meant meet:met pay:paid ride:rode,ridden run:ran say:said see:seen seek:sought
    sell:sold send:sent sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood
    steal:stole,stolen swim:swam,swum take:took,taken teach:taught tell:told think:thought throw:threw,thrown
    understand:understood wake:woke,woken wear:wore,worn win:won write:wrote,written
    child:children foot:feet man:men mouse:mice person:people tooth:teeth wife:wives woman:women
"""
BASE_FORMS = {
    form: base for base, forms in (entry.split(":") for entry in _IRREGULAR.split()) for form in forms.split(",")
}

# Scripts that are not split into words by spaces. Korean has spaces, but joins its particles to the word.
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{Nl}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_TOKEN = regex.compile(
    rf"(?P<unspaced>(?:{_UNSPACED}\p{{M}}*)+)"
    rf"|{_LETTER}[{_LETTER}\p{{M}}]*(?:(?<=\p{{L}})(?:\+\+|#)(?!\p{{Latin}}))?"  # C++ and C# are not C
    r"|\p{Extended_Pictographic}",
    regex.VERSION1,
)
_CHARACTER = regex.compile(r"\P{M}\p{M}*")
_HAN = regex.compile(r"\p{Han}")
_HANGUL = regex.compile(r"\p{Hangul}")
# Accents and vowel marks that writers often omit. In Indic scripts a mark is a required vowel, so it stays.
_OPTIONAL = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Hebrew}\p{Arabic}])\p{M}+|\p{Default_Ignorable_Code_Point}|ـ")
_INVISIBLE = regex.compile(r"(?!\u200b)\p{Default_Ignorable_Code_Point}|ـ")
_CONTRACTION = regex.compile(r"\b(?:can|won)'t\b|(?<=\w)(?:n't|'(?:s|re|ve|ll|d|m))\b")
_ACRONYM = regex.compile(r"\b[A-Z]{2,3}\b")
_PLAIN = str.maketrans(
    {"’": "'", "\u200b": " ", "™": " ", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ё": "е"}
)
_TRIGRAM_LENGTHS = range(3, 41)

_local = threading.local()


class _Term(NamedTuple):
    text: str
    is_significant: bool
    """False for a stop word, and for a single character that is not a word by itself."""
    is_pair: bool = False
    """Whether it is two neighbouring characters of a script that has no spaces."""


def terms(text: str) -> list[str]:
    return [term.text for term in _split(text)]


def phrase(text: str) -> list[str]:
    """Return the terms without character pairs, so that a substring's terms are a contiguous slice of the result."""
    return [term.text for term in _split(text) if not term.is_pair]


def pairs(text: str) -> list[str]:
    return [] if text.isascii() else [term.text for term in _split(text) if term.is_pair]


def query_terms(query: str) -> list[str]:
    """Return the query's distinct terms. Stop words are left out, unless the query has nothing else."""
    acronyms = set() if query.isupper() else {word.lower() for word in _ACRONYM.findall(query)}  # "IT", "US"
    found = _split(query)
    significant = [term for term in found if term.is_significant or term.text in acronyms]
    return list(dict.fromkeys(term.text for term in significant or found))


def spelled_terms(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield (term, word, accents) for each word of a script that has spaces, in no order.

    `word` keeps its accents, in lower case. `accents` is the word up to its last accent, so "cafés" agrees with "café".
    """
    for word in set(text.split()):
        yield from _spelled(word) if len(word) < 30 else _spelled.__wrapped__(word)


@lru_cache(maxsize=20_000)
def _spelled(text: str) -> tuple[tuple[str, str, str], ...]:
    written = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text.replace("™", " ")).casefold().replace("’", "'"))
    found = []
    for word in (token[0] for token in _TOKEN.finditer(_CONTRACTION.sub(" ", written)) if not token["unspaced"]):
        ends = (each.end() for each in _CHARACTER.finditer(word) if _folded(each[0]) != each[0])
        found.append((_stem(_folded(word)), word, "" if word.isascii() else word[: max(ends, default=0)]))
    return tuple(found)


def trigrams(term: str) -> set[str]:
    """Return the trigrams by which similar spellings are found. Numbers and codes must match exactly, so have none."""
    if len(term) not in _TRIGRAM_LENGTHS or any(each.isdigit() or each in "+#" for each in term):
        return set()
    padded = f" {term} "
    return {padded[start : start + 3] for start in range(len(term))}


def _split(text: str) -> list[_Term]:
    return [term for word in text.split() for term in (_of_word(word) if len(word) < 30 else _of_text(word))]


@lru_cache(maxsize=20_000)
def _of_word(word: str) -> tuple[_Term, ...]:
    return tuple(_of_text(word))


def _of_text(text: str) -> Iterator[_Term]:
    for token in _TOKEN.finditer(_folded(text)):
        if not token["unspaced"]:
            yield _Term(_stem(token[0]), token[0] not in STOP_WORDS)
            continue
        characters = _CHARACTER.findall(token[0])
        for position, character in enumerate(characters):
            is_word = len(characters) == 1 or _HAN.match(character) or (position == 0 and _HANGUL.match(character))
            yield _Term(character, bool(is_word))
            if position:
                yield _Term(characters[position - 1] + character, True, True)


def _folded(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFC", text).casefold().translate(_PLAIN))
    return _CONTRACTION.sub(" ", unicodedata.normalize("NFC", _OPTIONAL.sub("", decomposed.casefold())))


def _stem(word: str) -> str:
    # A stemmer keeps state between calls, so threads cannot share one.
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english")
    return str(_local.stemmer.stemWord(BASE_FORMS.get(word, word)))
