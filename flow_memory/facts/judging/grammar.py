"""The English words that give a statement its structure."""

from flow_memory.facts.judging.words import stem, stems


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

# Words that may stand anywhere, and what they say of the whole statement.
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

# Ways to say the same relation. A preposition that is listed belongs to the verb.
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
STOPPING = _phrases({"stop": "stop, quit, give up, cease", "start": "start, begin, resume, come to, take up"})
CHANGING = frozenset(phrase[0] for phrase, meaning in RELATIONS.items() if meaning == "change") - stems("go")
# These name a state by the event that began it.
BEGINNINGS = stems("settle relocate emigrate join hire start promote enroll enrol become turn buy get adopt purchase")

# Nearly always verbs, even as the first word. The others are often nouns: "Tests run nightly".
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
