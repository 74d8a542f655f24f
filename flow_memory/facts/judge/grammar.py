"""English for the rules: splitting text into words, stemming them, and the words that give a sentence structure."""

import re
import unicodedata
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

# In characters: a sentence or two. A longer text makes too many claims for the rules to judge.
MAX_PARSED_LENGTH = 400

# Punctuation inside a word is part of it: C++, .NET, a@b.org, 9:30, /var/log, -5.
_WORD = re.compile(r"""[^\s,;:()"“”]+(?:[,:][^\sa-zA-Z,;:()"“”][^\s,;:()"“”]*)*|[,;:]""")
_EXPANSIONS = {"can't": "can not", "cannot": "can not", "won't": "will not", "it's": "it is", "i'd": "I would"}
_EXPANSIONS |= {"n't": " not", "'m": " am", "'ve": " have", "'re": " are", "'ll": " will", "'s": " 's", "s'": "s 's"}
_CONTRACTION = re.compile(r"(?i)\b(?:can't|cannot|won't|it's|i'd)\b|\B(?:n't|s'(?!\w))|\b'(?:m|ve|re|ll|s)\b")
_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: str(number) for number, word in enumerate(_COUNTING.split())}
_SPELLINGS = {"favourite": "favorite", "colour": "color", "centre": "center", "licence": "license", "grey": "gray"}
_IRREGULAR_FORMS = (
    "be:am,is,are,was,were,been,being have:has,had,having do:does,did go:goes,went,gone get:got,gotten "
    "become:became buy:bought sell:sold leave:left take:took,taken give:gave,given break:broke write:wrote,written "
    "rewrite:rewrote,rewritten "
    "build:built keep:kept send:sent run:ran pay:paid make:made drive:drove eat:ate drink:drank speak:spoke "
    "grow:grew,grown lose:lost begin:began,begun hold:held teach:taught come:came rise:rose fall:fell meet:met "
    "child:children,kid,kids person:people postgresql:postgres"
)
_BASES = {form: entry.split(":")[0] for entry in _IRREGULAR_FORMS.split() for form in entry.split(":")[1].split(",")}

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
    """Expand contractions, and make a possessive 's a word of its own."""
    text = text.replace("’", "'")
    if "'" in text or "annot" in text:  # most texts have no contraction, and the pattern is slow
        text = _CONTRACTION.sub(lambda found: _EXPANSIONS.get(short := found[0].lower(), short), text)
    return text


def split_words(text: str) -> list[str]:
    """Split text into words, keeping their case. A comma, semicolon or colon is a word of its own."""
    text = spelt_out(unicodedata.normalize("NFC", text).rstrip(".!。 \n\t"))
    return _WORD.findall(text.replace(". ", " ; ") if text.count(". ") > _count_abbreviations(text) else text)


def _count_abbreviations(text: str) -> int:
    return len(re.findall(r"\b(?:Dr|Mr|Mrs|Ms|Prof|St|[A-Z])\. ", text)) if ". " in text else 0


def stem(word: str) -> str:
    """Reduce a lower-case word to the stem that all its forms share."""
    return _stem(word) if word.isalpha() else word


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    base = _NUMBERS.get(word) or _BASES.get(word) or _SPELLINGS.get(word, word)
    # A stemmer cannot be shared between threads, and one without a cache costs next to nothing.
    return str(Stemmer.Stemmer("english", 0).stemWord(base))


def stems(words: str) -> frozenset[str]:
    return frozenset(stem(word) for word in words.split())


def quantity(term: str) -> str | None:
    """Return a tag for the kind of a number, time or date, or None. $5 and $7 share a tag, and 5kg has another."""
    if found := _QUANTITY.fullmatch(term):
        kind = found["before"].strip("+-") + found["after"] if found.lastgroup == "after" else found.lastgroup
        return f"#{kind}"
    return "#date" if term in _MONTH_STEMS else None


_MONTH_STEMS = stems(_MONTHS)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _phrases(table: dict[str, str]) -> dict[tuple[str, ...], str]:
    return {tuple(map(stem, each.split())): meaning for meaning, text in table.items() for each in text.split(",")}


AUXILIARIES = _words("am is are was were be been being has have had do does did can must should will would")
DETERMINERS = _words("a an the my their his her its our your 's all any some")
PREPOSITIONS = _words(
    "in on at for with to from by as of over than until after before during when while since about per every each "
    "via into under without except unless because that which where near"
)
NEGATIONS = _words("not never no")
FUNCTION_WORDS = AUXILIARIES | DETERMINERS | PREPOSITIONS | NEGATIONS | _words("i user and now , : ;")
FOREIGN_NEGATIONS = _words("nicht kein keine keinen keinem keiner ne pas non não niet geen inte ikke nie не")
PAST = _words(
    "was were had did went got bought sold took gave wrote built kept sent ran paid made drove ate drank spoke grew "
    "lost began held taught came met"
)
ADVERBS = _words("always really very usually mostly mainly generally strongly definitely please only still regularly")

# Phrases that can stand anywhere in a sentence, each with the mark that it puts on the whole statement.
MARKERS = {
    tuple(each.split()): meaning
    for meaning, text in {
        "changed": "now, currently, these days, nowadays, recently, just, actually, again, anymore, any more, "
        "any longer, from now on, going forward, new, newly, current, finally, already",
        "replacing": "instead",
        "ceased": "no longer, formerly, previously",
        "unsure": "might, maybe, perhaps, probably, possibly, could, if, whether, considering, thinking of, "
        "thinking about, plans to, plan to, planning to, hopes to, hope to, hoping to, will, going to, someday, "
        "next year, next month, next week, soon, temporarily, sometimes, occasionally, today, tonight, this week, "
        "almost, nearly, said, says",
        "adding": "also, too, as well, another, additionally, second job, in addition",
    }.items()
    for each in text.split(",")
}

# Maps a verb phrase to the relation that it expresses. A preposition listed here is parsed as part of the verb.
RELATIONS = _phrases(
    {
        "reside": "live in, reside in, based in, located in, live at, settle in, relocate to, emigrate to",
        "employer": "work at, work for, employed at, employed by, job at, join, hired by, hired at, start at",
        "job": "work as, job as, promote to, employed as",
        "school": "study at, student at, enroll at, enrol at",
        "major": "major in",
        "manager": "report to",
        "called": "go by, addressed as, known as",
        "spouse": "married to",
        "like": "like, love, enjoy, welcome, appreciate, adore, fan of, fond of, fine with, okay with, keen on",
        "dislike": "dislike, hate, detest, loathe",
        "prefer": "prefer, favor, favour, rather have, rather",
        "need": "need, require",
        "use": "use, rely on",
        "wake": "wake up, get up, wake",
        "salary": "earn",
        "commute": "commute",
        "change": "move to, rewrite in, switch to, change to, migrate to, upgrade to, downgrade to, "
        "update to, rename to, "
        "raise to, lower to, increase to, decrease to, reduce to, cut to, drop to, rise to, fall to, grow to, "
        "go up to, go down to, bump to, slip to, postpone to, postpone until, push to, push back to, reschedule to, "
        "reschedule for, delay to, delay until, extend to, extend until, shorten to, transfer to, convert to, port to",
        "become": "become, turn, take over as, step in as",
        "acquire": "buy, get, adopt, purchase",
        "be": "set to",
    }
)
# Verbs that say that something has ended, with the relations that each can end.
ENDINGS = {
    phrase: frozenset(ended.split())
    for phrase, ended in _phrases(
        {
            "employer school job reside be": "leave, quit, resign from, retire from, fired from, laid off from",
            "school major studi": "graduate from, drop out of",
            "have own drive ride use": "sell, get rid of, give away",
            "have use subscrib pay be": "cancel, unsubscribe from",
            "use have support": "drop, remove, uninstall, abandon, ditch, retire, decommission",
            "drink eat play use learn studi": "give up, cut out",
            "read studi learn write watch build work train": "finish, complete",
            "spouse date be": "break up with, split up with, divorce, divorce from, separate from",
            "have be": "recover from",
        }
    ).items()
}
START_OR_STOP = _phrases({"stop": "stop, quit, give up, cease", "start": "start, begin, resume, come to, take up"})
CHANGE_VERBS = frozenset(phrase[0] for phrase, meaning in RELATIONS.items() if meaning == "change") - stems("go")
# In the past tense these verbs describe a present state: "Joined Acme" means that one works there.
BEGINNINGS = stems("settle relocate emigrate join hire start promote enroll enrol become turn buy get adopt purchase")

# These are nearly always verbs, even as the first word. The rest of VERBS are often nouns: "Tests run nightly".
PLAIN_VERBS = stems(
    "like love enjoy adore dislike hate detest loathe prefer favor favour want need require use own live reside "
    "speak eat know avoid become wear weigh earn believe"
)
VERBS = (
    PLAIN_VERBS
    | stems(
        "work study drive ride drink play read write run go get take make keep send pay bank smoke sleep wake swim "
        "walk cycle teach learn follow support manage lead maintain handle review test deploy build host store "
        "happen occur start begin end expire cost contain allow accept return listen watch visit travel stay rent "
        "volunteer subscribe train meet open close belong depend point target include provide serve ship log "
        "practice practise cook shop fly exercise replace stop quit cease resume give come hold sit last retry "
        "answer reply respond format deliver charge spend save date coach code develop set check fail pass lose "
        "attend collect meditate welcome appreciate expect mind trust order book sing dance paint climb ski surf jog "
        "bike hike mentor supervise invest donate communicate sign publish generate produce consume process poll sync "
        "refresh rotate restart connect call listen default fire trigger accept reject block enforce offer employ "
        "operate sell buy bill renew arrive track monitor measure rewrite"
    )
    | {phrase[0] for phrase in (*RELATIONS, *ENDINGS)}
) - stems("job student fan fond fine okay keen base locate")
