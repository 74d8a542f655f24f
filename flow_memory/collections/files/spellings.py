"""Parses numbers, dates and booleans as people write them. An ambiguous text gives all its possible values."""

import re
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache

MARKS = (".", ",")
ORDERS = ("dmy", "mdy", "ymd")
MISSING = frozenset(["null", "none", "nan", "nat", "na", "n/a", "-", "–", "—"])
BOOLEANS = {
    word: index == 0
    for pair in (
        *("true false", "yes no", "y n", "t f", "1 0", "on off", "wahr falsch", "ja nein", "vrai faux", "oui non"),
        *("verdadero falso", "verdadeiro falso", "vero falso", "waar onwaar", "sí no", "sim não"),
    )
    for index, word in enumerate(pair.split())
}
ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d[\d:.]*)?)?", re.ASCII)
PLAIN_INTEGER = re.compile(r"-?[1-9][0-9]{0,14}|0").fullmatch
PLAIN_FRACTION = re.compile(r"(?=.{,16}\Z)-?(?:[1-9][0-9]*|0)\.([0-9]+)").fullmatch
PLAIN_DAY = re.compile(r"[12][0-9]{3}-(?:0[1-9]|1[0-2])-(?:[012][1-8]|[01]9|[12]0)").fullmatch
SHORTENED = re.compile(r"\s*[1-9](?:[.,]\d{1,14})?E\+0?(?:1[1-9]|2\d)\s*").fullmatch
"""Matches 1.23457E+15, which is how a spreadsheet saves a number of 12 digits or more, even an id."""

_NUMBERS = {
    mark: re.compile(
        rf"(?P<sign>[-+−]?)(?=[{mark}]?\d)"
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[{other} '’\xa0\u202f\u2009])(?:\d{{3}}(?P=gap))*\d{{3}}"
        rf"|[1-9]\d?(?:[{other}]\d\d)+,\d{{3}})"  # Indian grouping, as in 12,34,567
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<exponent>[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, other in (MARKS, MARKS[::-1])
}
_CURRENCY = (
    r"(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?\$|(?:CN|JP)?¥|[£¢฿￥\u20a0-\u20c0]|kr\.?|zł|Kč|Ft|lei|Rs\.?"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|AED|ILS"
)
_SIGN_FIRST = re.compile(rf"([-+−(]?)\s*({_CURRENCY})\s*([-+−(]?[\d.,].*|-)")
_SIGN_LAST = re.compile(rf"([-+−(]?[\d.,].{{0,40}}?)\s*({_CURRENCY})([-)]?)")
_MOMENT = re.compile(
    r"(?P<day>.+?)(?:(?:,? (?:at )?|T)(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)?) ?"
    r"(?P<utc>Z|UTC|GMT)?(?P<offset>[+-]\d\d?(?::?\d\d)?)?)?",
    re.ASCII | re.IGNORECASE,
)
_IN_DIGITS = re.compile(r"(\d{4}|\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?", re.ASCII)
_WORDS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([^\s,./\d-]+)", re.ASCII)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def plain(cell: str) -> str:
    """Return the cell without spaces around it, and with the full-width forms of East Asian text as ASCII."""
    return cell.strip() if cell.isascii() else cell.translate(_FULL_WIDTH).strip()


def numbers(text: str) -> dict[str, Decimal]:
    """Return the text's value for each decimal mark with which it is a valid number."""
    if text.startswith("(") and text.endswith(")"):  # as accountants write a loss
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if found := pattern.fullmatch(text):
            sign, whole, _, fraction, exponent = found.groups("")
            digits = whole if whole.isdigit() else re.sub(r"\D", "", whole)
            readings[mark] = Decimal(f"{sign.replace('−', '-')}{digits}.{fraction}{exponent}")
    return readings


def fits_float(number: Decimal) -> bool:
    """Whether a float holds the number exactly, allowing for programs that write 0.1 as 0.10000000000000001."""
    return number == Decimal(repr(near := float(number))) or number == Decimal(f"{near:.17g}")


def without_currency(text: str) -> tuple[str, str]:
    """Split an amount into its number and its currency sign. Any other text is returned whole, with an empty sign."""
    if len(text) < 50 and (found := _SIGN_FIRST.fullmatch(text) or _SIGN_LAST.fullmatch(text)):
        bare = found[1] + found[3]
        if bare == "-":  # as Excel's accounting format shows zero
            return "0", found[2]
        if numbers(bare):
            return bare, found[2]
    return text, ""


def moments(text: str) -> dict[str, date]:
    """Return the text's date or datetime for each order of day, month and year in which it is valid."""
    if iso := ISO_MOMENT.fullmatch(text):
        with suppress(ValueError):
            return dict.fromkeys(ORDERS, (datetime if iso[1] else date).fromisoformat(text))
    if len(text) > 80 or not (found := _MOMENT.fullmatch(" ".join(text.split()))):
        return {}
    days = _days(found["day"])
    if not days or not found["clock"]:
        return days
    try:
        clock = _clock(found["clock"] + " " + (found["offset"] or ("Z" if found["utc"] else "")))
    except ValueError:
        return {}
    return {order: datetime.combine(day, clock) for order, day in days.items()}


def has_short_year(text: str) -> bool:
    return not re.search(r"(?<![\d.+])\d{4}|\.\d{4}\b", text.partition(":")[0])


@lru_cache(4096)
def _days(text: str) -> dict[str, date]:
    if not (found := _IN_DIGITS.fullmatch(text)):
        return dict.fromkeys(ORDERS, day) if (day := _named_day(text)) else {}
    first, separator, second, third = found.groups()
    if len(first) == 4:
        return dict.fromkeys(ORDERS, day) if (day := _day(first, second, third)) else {}
    if separator == "." and len(third) < 4 and len(text) < 8:  # a version, such as 1.2.10
        return {}
    days = {"dmy": _day(third, second, first), "mdy": _day(third, first, second), "ymd": _day(first, second, third)}
    return {order: day for order, day in days.items() if day}


def _named_day(text: str) -> date | None:
    """Parse a date that names its month. Only dateutil's names are used, as its parser would invent missing parts."""
    from dateutil.parser import parserinfo

    names = parserinfo()
    parts = _WORDS.findall(text)
    digits = [number for number, _ in parts if number]
    months = [names.month(word) for _, word in parts if word and word != "of" and names.weekday(word) is None]
    if len(digits) != 2 or len(months) != 1 or months[0] is None:
        return None
    day, year = digits[::-1] if len(digits[0]) == 4 else digits
    return _day(year, str(months[0]), day)


def _day(year: str, month: str, day: str) -> date | None:
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    with suppress(ValueError):
        return date(int(year), int(month), int(day)) if len(year) == 4 and len(day) <= 2 else None
    return None


@lru_cache(4096)
def _clock(text: str) -> time:
    from dateutil.parser import parse

    moment = parse(text, default=datetime(2000, 1, 1))
    moment.utcoffset()  # fails for an offset of a day or more
    return moment.timetz()
