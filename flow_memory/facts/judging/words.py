"""Cuts a fact into words, and gives the forms in which words are compared."""

import re
import unicodedata
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

# A sentence or two. Anything longer says too many things for rules to judge.
LONGEST = 400

# Punctuation inside a word is part of it: C++, .NET, a@b.org, 9:30, /var/log, -5.
_WORD = re.compile(r"""[^\s,;:()"“”]+(?:[,:][^\sa-zA-Z,;:()"“”][^\s,;:()"“”]*)*|[,;:]""")
_WHOLE = {"can't": "can not", "cannot": "can not", "won't": "will not", "it's": "it is", "i'd": "I would"}
_ENDINGS = {"n't": " not", "'m": " am", "'ve": " have", "'re": " are", "'ll": " will", "'s": " 's", "s'": "s 's"}
_SHORT = re.compile(r"\b(?:can't|cannot|won't|it's|i'd)\b|\B(?:n't|s'(?!\w))|\b'(?:m|ve|re|ll|s)\b", re.IGNORECASE)
_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
NUMBERS = {word: str(number) for number, word in enumerate(_COUNTING.split())}
_SPELLINGS = {"favourite": "favorite", "colour": "color", "centre": "center", "licence": "license", "grey": "gray"}
_FORMS = (
    "be:am,is,are,was,were,been,being have:has,had,having do:does,did go:goes,went,gone get:got,gotten "
    "become:became buy:bought sell:sold leave:left take:took,taken give:gave,given break:broke write:wrote,written "
    "rewrite:rewrote,rewritten "
    "build:built keep:kept send:sent run:ran pay:paid make:made drive:drove eat:ate drink:drank speak:spoke "
    "grow:grew,grown lose:lost begin:began,begun hold:held teach:taught come:came rise:rose fall:fell meet:met "
    "child:children,kid,kids person:people postgresql:postgres"
)
_BASES = {form: entry.split(":")[0] for entry in _FORMS.split() for form in entry.split(":")[1].split(",")}

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_QUANTITY = re.compile(
    r"(?P<time>\d\d?:\d\d(?:[ap]m)?|\d\d?[ap]m|noon|midnight)"
    rf"|(?P<date>\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d+|{'|'.join(_MONTHS.split())})"
    rf"|(?P<day>{'|'.join(_DAYS.split())})"
    r"|(?P<version>v\d[\d.]*)"
    r"|(?P<before>[$€£¥+-]?)\d[\d,.-]*(?:k|st|nd|rd|th)?(?P<after>[%€°a-z]{0,4})"
)


def spelt_out(text: str) -> str:
    """Without contractions, and with a possessive 's as a word of its own."""
    text = text.replace("’", "'")
    if "'" in text or "annot" in text:
        text = _SHORT.sub(lambda found: _WHOLE.get(short := found[0].lower()) or _ENDINGS.get(short, short), text)
    return text


def split_words(text: str) -> list[str]:
    """The words in their own case, and the marks , ; and : between them."""
    text = spelt_out(unicodedata.normalize("NFC", text).rstrip(".!。 \n\t"))
    return _WORD.findall(text.replace(". ", " ; ") if text.count(". ") > _titles(text) else text)


def _titles(text: str) -> int:
    return len(re.findall(r"\b(?:Dr|Mr|Mrs|Ms|Prof|St|[A-Z])\. ", text)) if ". " in text else 0


def stem(word: str) -> str:
    """What the forms of a lower-case word have in common."""
    return _stem(word) if word.isalpha() else word


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    base = NUMBERS.get(word) or _BASES.get(word) or _SPELLINGS.get(word, word)
    # A stemmer cannot be shared between threads, and one without a cache costs next to nothing.
    return str(Stemmer.Stemmer("english", 0).stemWord(base))


def stems(words: str) -> frozenset[str]:
    return frozenset(stem(word) for word in words.split())


def quantity(term: str) -> str | None:
    """What a number, time or date measures: the same for $5 and $7, and not for 5kg."""
    if found := _QUANTITY.fullmatch(term):
        return (
            f"#{found['before'].strip('+-')}{found['after']}" if found.lastgroup == "after" else f"#{found.lastgroup}"
        )
    return "#date" if term in _MONTH_STEMS else None


_MONTH_STEMS = stems(_MONTHS)
