"""Parse localized dates: 2024-01-31, 31.01.2024, 1/31/24, 31 Jan 2024, 2024年1月31日, with or without a time."""

import re
from datetime import date
from functools import cache, lru_cache

from nearleaf.data.parsing.numbers import FULL_WIDTH_TO_ASCII, NO_CANDIDATES, ParseCandidates
from nearleaf.data.temporal import EPOCH_DATE, MICROSECONDS_PER_DAY

MAX_YEARS_AHEAD = 20  # by default, a two-digit year is at most this far in the future, as in Java and Weka

_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_ORDINAL = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_AMBIGUOUS_DATE = re.compile(rf"(?P<day>\d\d?)(?P<mark>[/-])(?P<month>\d\d?)(?P=mark){_YEAR}", re.A)
_DATE_PATTERNS = [
    re.compile(pattern, re.A)
    for pattern in (
        r"(?P<year>\d{4})(?P<mark>[/.-])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>\d{4}) ?年 ?(?P<month>\d\d?) ?月 ?(?P<day>\d\d?) ?日?",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",  # wherever dots are used, the day comes first
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # all padded, unlike the version number 1.2.10
        rf"{_WEEKDAY}{_ORDINAL}\.?[ /-]?(?P<month>[a-z]{{3,9}})\.?,?[ /-]?{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]{{3,9}})\.?[ /-]{_ORDINAL},?[ /-]{_YEAR}",
    )
]
_TIME_SEPARATOR = re.compile(r"(?:[t ]|(?<=[a-z]{3}\d{4}):)(?=\d\d?:)", re.A)  # SAS writes 31JAN2024:09:30
_TIME = re.compile(
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<meridiem>[ap]m)? ?(?:z|utc|gmt|(?P<zone_sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.A,
)


@cache
def get_default_max_year() -> int:
    return date.today().year + MAX_YEARS_AHEAD


def expand_year(year: str, max_year: int | None) -> int:
    """Return a year as written or, if it has two digits, the latest such year up to `max_year`."""
    max_year = max_year or get_default_max_year()
    return max_year - (max_year - int(year)) % 100 if len(year) == 2 else int(year)


def parse_date(text: str, max_year: int | None = None) -> ParseCandidates:
    """Return the days since 1970 of a normalized string in day-first order, and in month-first order."""
    if not 6 <= len(text) <= 64:
        return NO_CANDIDATES
    day, time = _split_timestamp(text)
    if (microseconds := parse_clock(time) if time else 0) is None:
        return NO_CANDIDATES
    day_first, month_first = _parse_day(day, max_year)
    return (
        None if day_first is None else (day_first + microseconds) / MICROSECONDS_PER_DAY,
        None if month_first is None else (month_first + microseconds) / MICROSECONDS_PER_DAY,
    )


def find_year_text(text: str) -> str:
    """Return the digits of the year in a normalized string, or "" if it does not have the form of a date."""
    parts = _match_day(_split_timestamp(text)[0])
    return parts["year"] if parts else ""


def _split_timestamp(text: str) -> tuple[str, str]:
    text = text if text.isascii() else text.translate(FULL_WIDTH_TO_ASCII)
    day, *time = _TIME_SEPARATOR.split(text.lower(), maxsplit=1)
    return day.removesuffix(","), time[0] if time else ""


# Cached, because a million distinct timestamps have few distinct days and times.
@lru_cache(1 << 14)
def _match_day(text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(text) for pattern in (_AMBIGUOUS_DATE, *_DATE_PATTERNS))), None)


@lru_cache(1 << 14)
def _parse_day(text: str, max_year: int | None) -> tuple[int | None, int | None]:
    if not (parts := _match_day(text)):
        return None, None
    year, month, day = expand_year(parts["year"], max_year), parts["month"], parts["day"]
    midnight = _compute_midnight(year, month, day)
    return midnight, _compute_midnight(year, day, month) if parts.re is _AMBIGUOUS_DATE else midnight


def _compute_midnight(year: int, month: str, day: str) -> int | None:
    """Return microseconds since 1970, or None if the date does not exist."""
    try:
        parsed = date(year, int(month) if month.isdigit() else MONTHS.get(month, 0), int(day))
    except ValueError:
        return None
    return (parsed - EPOCH_DATE).days * MICROSECONDS_PER_DAY


@lru_cache(1 << 12)
def parse_clock(time: str) -> int | None:
    """Return microseconds since midnight UTC of a lowercase string, or None. A time without a zone is UTC."""
    if not (parts := _TIME.fullmatch(time)):
        return None
    hour, minute, second, zone_hours, zone_minutes = (
        int(part or 0) for part in parts.group("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    if parts["meridiem"] and hour <= 12:
        hour = hour % 12 + (12 if parts["meridiem"] == "pm" else 0)
    minutes = 60 * hour + minute - (60 * zone_hours + zone_minutes) * (-1 if parts["zone_sign"] == "-" else 1)
    return (60 * minutes + second) * 1_000_000 + int((parts["fraction"] or "").ljust(6, "0")[:6])
