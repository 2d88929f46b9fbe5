"""Numbers and times as people write them, one cell at a time.

The patterns only take a cell apart. ``float`` and ``strptime`` read the pieces.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from math import nan

#: The two ways to write a number, under the names that declare them.
POINT, COMMA = "1,234.5", "1.234,5"
#: The three orders of a date in digits, under formats that declare them.
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d"

_MAGNITUDES = {"k": 3, "K": 3, "M": 6, "million": 6, "bn": 9, "billion": 9}
#: Other letters before digits make a code, such as "SKU 12".
_CURRENCY = (
    r"[A-Z]{0,2}[$¢-¥₠-₿]|AUD|BRL|CAD|CHF|CNY|DKK|EUR|GBP|INR|JPY|NOK|PLN|SEK|USD"
    r"|kr\.?|Rs\.?"
)
_NUMBER = re.compile(
    rf"""(?P<limit>[<>]=?|[≤≥~≈])?\ ?
    (?P<before>[-+(]?\ ?(?P<currency>{_CURRENCY})?\ ?[-+(]?)
    (?P<digits>[.,]?\d(?:[\d.,'\u2019]|\ (?=\d))*)(?P<exponent>[eE][-+]?\d+)?
    (?P<after>[-+)]?)\ ?
    (?:(?P<magnitude>{"|".join(_MAGNITUDES)})\b\ ?)?
    (?P<unit>(?:[^\W\d_]|[$¢-¥₠-₿%‰°/])(?:[^\W\d_]|[$/]){{0,11}}[23]?\.?)?\)?""",
    re.VERBOSE,
)
#: Thousands are grouped by threes, or in India by twos before the last three.
_DIGITS = {
    form: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?P<mark>[{group} '\u2019])(\d\d\d?(?P=mark))*\d{{3}})"
        rf"(?:[{decimal}](?P<fraction>\d*))?"
    )
    for form, group, decimal in [(POINT, ",", "."), (COMMA, ".", ",")]
}

_CLOCK = re.compile(
    r"(?:^|(?<=\d)t|[ ,]+(?:at )?)(\d\d?(?::\d\d){1,2}(?:[.,]\d+)?|\d\d?(?= ?[ap]))"
    r" ?(?:([ap])\.?m\.?)? ?(?:utc|gmt|z)?([-+]\d\d:?\d\d)?$"
)
#: A weekday, the end of "21st", and the fourth letter of "Sept".
_NEEDLESS = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b"
)
_DATE_PIECE = re.compile(r"\d+|[a-z]+")
#: "1.2.10" is a version, and "12.2024" a number.
_NOT_A_DATE = re.compile(r"[^\w ,./-]|^(\d\.\d+|\d+\.\d)\.\d\d?$|^\d+[., ]\d+$")
_DATES = {
    DAY_FIRST: ["%d %m %Y", "%d %m %y"],
    MONTH_FIRST: ["%m %d %Y", "%m %d %y"],
    YEAR_FIRST: ["%y %m %d"],
}
_DATES_IN_ANY_ORDER = ["%Y %m %d", "%Y %m", "%m %Y"]
_DATES_WITH_NAMES = [
    form.replace("%b", month)
    for month in ("%b", "%B")
    for form in ("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d", "%b %Y")
]


def tidy(text: str) -> str:
    """Return a text in one Unicode form, without outer spaces."""
    return unicodedata.normalize("NFKC", text).strip()


def parse_number(text: str, form: str) -> tuple[float, str]:
    """Return the number or NaN, and its unit. A limit such as "<10" is its bound."""
    parts = _NUMBER.fullmatch(tidy(text).replace("\N{MINUS SIGN}", "-"))
    if not parts or not (digits := _DIGITS[form].fullmatch(parts["digits"])):
        return nan, ""
    whole = re.sub(r"\D", "", digits[1])
    value = float(f"{whole}.{digits['fraction'] or ''}{parts['exponent'] or ''}")
    value *= 10 ** _MAGNITUDES.get(parts["magnitude"], 0)
    negative = {"-", "("} & set(parts["before"] + parts["after"])
    unit = (parts["currency"] or "") + (parts["unit"] or "").rstrip(".")
    if len(unit) > 1:  # "1 Day" and "2 days" have one unit, unlike "1A" and "1a".
        unit = unit.lower().removesuffix("s" * (len(unit) > 2))
    return -value if negative else value, unit


def parse_time(text: str, form: str) -> float:
    """Return the seconds since 1970, or NaN.

    A cell need not have the very ``form``, but only its order of day and month.
    """
    text = tidy(text)
    if form not in _DATES and (seconds := _strptime(text, [form])) == seconds:
        return seconds
    text = text.lower()
    if clock := _CLOCK.search(text):
        return _date(text[: clock.start()], form) + _clock(*clock.groups(""))
    return _date(text, form)


def parse_clock(text: str) -> float:
    """Return the seconds from midnight to a time of day, or NaN."""
    clock = _CLOCK.fullmatch(tidy(text).lower())
    return _clock(*clock.groups("")) if clock else nan


@lru_cache(2**15)
def _date(text: str, form: str) -> float:
    text = _NEEDLESS.sub("", text)
    pieces = _DATE_PIECE.findall(text)
    if not 2 <= len(pieces) <= 3 or _NOT_A_DATE.search(text):
        return nan
    if not all(map(str.isdigit, pieces)):
        return _strptime(" ".join(pieces), _DATES_WITH_NAMES)
    first = min(re.findall("%[dmy]", form), key=form.index, default="")
    own = next((_DATES[order] for order in _DATES if first == order[:2]), [])
    return _strptime(" ".join(pieces), own + _DATES_IN_ANY_ORDER)


@lru_cache(2**15)
def _clock(digits: str, half: str, zone: str) -> float:
    form = ":".join(["%I" if half else "%H", "%M", "%S"][: digits.count(":") + 1])
    digits = digits.replace(",", ".")
    form += ".%f" * ("." in digits) + "%p" * bool(half) + "%z" * bool(zone)
    return _strptime(f"1970 {digits}{half and half + 'm'}{zone}", [f"%Y {form}"])


def _strptime(text: str, forms: list[str]) -> float:
    for form in forms:
        with suppress(ValueError):
            at = datetime.strptime(text, form)
            return at.replace(tzinfo=at.tzinfo or UTC).timestamp()
    return nan
