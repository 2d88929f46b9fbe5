"""Numbers and times as people write them, one cell at a time.

The patterns only say what may be one. ``float``, ``strptime`` and dateutil read it.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from math import isnan, nan

from dateutil import parser, relativedelta

#: The two ways to write a number, under the names that declare them.
POINT, COMMA = "1,234.5", "1.234,5"
#: The three orders of a date in digits, under formats that declare them.
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d"

#: Minus signs and dashes become hyphens, and invisible marks go.
_TYPESET = str.maketrans("\u2212\u2010\u2013", "---", "\u200b\u200e\u200f\ufeff")
_MAGNITUDES = {"k": 3, "K": 3, "M": 6, "million": 6, "bn": 9, "billion": 9}
#: Other letters before digits make a code, such as "SKU 12", unless cents follow.
_CURRENCY = (
    r"[A-Z]{0,2}[$¢-¥₠-₿]|AUD|BRL|CAD|CHF|CNY|DKK|EUR|GBP|INR|JPY|NOK|PLN|SEK|USD"
    r"|AED|CZK|HKD|HUF|IDR|KRW|MXN|NZD|RUB|SGD|THB|TRY|ZAR|(?:kr|Rp|Rs)\.?"
    r"|[^\W\d_](?:[^\W\d_]{1,2}\.?|(?=\ ))(?=\ ?-?[\d.,'\ ]*\d[.,]\d\d\)?$)"
)
_NUMBER = re.compile(
    rf"""(?P<limit>[<>]=?|[≤≥~≈])?\ ?
    (?P<before>[-+(]?\ ?(?P<currency>{_CURRENCY})?\ ?[-+(]?)
    (?P<digits>[.,]?\d(?:[\d.,'\u2019]|\ (?=\d))*)(?P<exponent>[eE][-+]?\d+)?
    (?P<after>[-+)]?)\ ?
    (?:(?P<magnitude>{"|".join(_MAGNITUDES)})\b\ ?)?
    (?P<unit>(?:[^\W\d_]|[$¢-¥₠-₿%‰°/"])
    (?:[^\W\d_]|[$/]|(?<=[a-z])\.?\ (?=[a-z])){{0,11}}
    (?:(?<=\w/)[\d.]+[^\W\d_]{{1,2}})?[23]?\.?)?\)?""",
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

#: dateutil would swap day and month cell by cell, so it never sees these.
_DIGIT_DATE = re.compile(
    r"(?<![\d:./-])(\d{4}|\d\d?)(?:[-/.年] ?| )(\d\d?)(?:[-/.月] ?| )(\d{4}|\d\d?)日?"
    r"(?![\d:]|\.\d)"
)
#: A month's name and a number, a month of a year in digits, or compact ISO 8601.
_OTHER_DATE = re.compile(
    r"(?i)(?=.*\d).{0,30}(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).{0,40}"
    r"|(19|20)\d\d[-/][01]?\d|[01]?\d[-/](19|20)\d\d|\d{8}T\d{4}.*"
)
#: A spreadsheet shows November 2021 as "Nov-21".
_SHORT_MONTH = re.compile(r"^[A-Za-z]{3}-\d\d$")
_CLOCK = re.compile(r"(?i)\d\d?((:\d\d){1,2}([.,]\d+)?( ?[ap]\.?m\.?)?| ?[ap]\.?m\.?)")
#: dateutil takes "GMT+1" for an hour behind, and stops at a colon after the year.
_MISLEADING = re.compile(r"(?:GMT|UTC)(?=[-+])|(?<=\D\d{4}):")


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Choose the century as ``strptime`` does, and not by today's date."""
        if century_specified or year > 99:
            return year
        return year + (1900 if year > 68 else 2000)


_CALENDAR = _Calendar()


def tidy(text: str) -> str:
    """Return a text in one Unicode form, without outer spaces."""
    return unicodedata.normalize("NFKC", text).strip()


def _plain(text: str) -> str:
    return " ".join(tidy(text).translate(_TYPESET).split())


def parse_number(text: str, form: str) -> tuple[float, str]:
    """Return the number or NaN, and its unit. A limit such as "<10" is its bound."""
    # A spreadsheet keeps a number as text behind an apostrophe, or as ="7".
    text = re.sub(r"""^'|^="(.*)"$""", r"\1", _plain(text))
    parts = _NUMBER.fullmatch(text)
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
    text, declared = _plain(text), form not in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
    if declared and not isnan(seconds := _strptime(text, [form])):
        return seconds
    if date := _DIGIT_DATE.search(text):
        rest = f"{text[: date.start()]} {text[date.end() :]}"
        return _day(" ".join(date.groups()), form) + _parsed(f"1970-01-01 {rest}")
    text = _SHORT_MONTH.sub(r"1-\g<0>", text)
    return _parsed(text) if _OTHER_DATE.fullmatch(text) else nan


def century_earlier(seconds: float, text: str) -> float:
    """Return the time 100 years before, unless its text states the century."""
    at = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    if str(at.year) in text:
        return seconds
    return (at - relativedelta.relativedelta(years=100)).timestamp()


def parse_clock(text: str) -> float:
    """Return the seconds from midnight to a time of day, or NaN."""
    text = _plain(text)
    return _parsed(f"1970-01-01 {text}") if _CLOCK.fullmatch(text) else nan


@lru_cache(2**15)
def _day(digits: str, form: str) -> float:
    first = min(re.findall("%[dmy]", form), key=form.index, default="")
    orders = {"%d": "%d %m", "%m": "%m %d"}
    own = [f"{orders[first]} %Y", f"{orders[first]} %y"] if first in orders else []
    return _strptime(digits, ["%Y %m %d", *own] + ["%y %m %d"] * (first == "%y"))


@lru_cache(2**17)
def _parsed(text: str) -> float:
    """Return the seconds of a time that states its year. A zone's name is ignored."""
    with suppress(ValueError, OverflowError):
        at = parser.parse(
            _MISLEADING.sub(" ", text),
            _CALENDAR,
            default=datetime(1, 1, 1),
            tzinfos=lambda _, offset: offset or 0,
        )
        return at.timestamp() if at.year >= 1000 else nan
    return nan


def _strptime(text: str, forms: list[str]) -> float:
    for form in forms:
        with suppress(ValueError):
            at = datetime.strptime(text, form)
            return at.replace(tzinfo=at.tzinfo or UTC).timestamp()
    return nan
