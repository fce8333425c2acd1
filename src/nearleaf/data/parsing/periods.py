"""Parse months (2023-12, 12/2023, Dec-2023), quarters (2023Q4, Q4 2023) and weeks (2023-W05) as their first day."""

import re
from datetime import date

from nearleaf.data.parsing.dates import MONTHS, expand_year
from nearleaf.data.parsing.numbers import NO_CANDIDATES, ParseCandidates
from nearleaf.data.temporal import EPOCH_DATE

_YEAR = r"(?P<year>(?:1[5-9]|2[0-2])\d\d)"  # narrower than any four digits, which would match part numbers
_MONTH_NAME = r"(?P<number>[a-z]{3,9})\.?"
_PATTERNS = [
    (unit, re.compile(pattern, re.A))
    for unit, pattern in (
        ("month", rf"{_YEAR}[-/m](?P<number>\d\d?)"),
        ("month", rf"(?P<number>\d\d?)[-/]{_YEAR}"),
        ("month", rf"{_YEAR} ?年 ?(?P<number>\d\d?) ?月"),
        ("month", rf"{_MONTH_NAME},?[ /-]?{_YEAR}"),
        ("month", rf"{_MONTH_NAME}(?:-| ?')(?P<year>\d\d)"),  # a spreadsheet's default format
        ("month", rf"{_YEAR}[ /-]{_MONTH_NAME}"),
        ("quarter", rf"{_YEAR}[ /-]?q(?P<number>[1-4])"),
        ("quarter", rf"q(?P<number>[1-4])[ /-]?{_YEAR}"),
        ("week", rf"{_YEAR}[ -]?w(?P<number>\d\d?)"),
        ("week", rf"(?P<start>{_YEAR}-\d\d-\d\d)/(?P<end>\d{{4}}-\d\d-\d\d)"),  # as pandas writes a week
    )
]


def match_period(text: str) -> tuple[str, re.Match[str]] | None:
    """Return the unit of a normalized string that has the form of a period, and the match with the group "year"."""
    text = text.lower()
    return next(((unit, parts) for unit, pattern in _PATTERNS if (parts := pattern.fullmatch(text))), None)


def parse_period(text: str, max_year: int | None = None) -> ParseCandidates:
    """Return the days from 1970 to the start of the period, twice. `max_year` is as in `expand_year`."""
    if not (matched := match_period(text)):
        return NO_CANDIDATES
    unit, parts = matched
    year = expand_year(parts["year"], max_year)
    try:
        if "start" in parts.re.groupindex:
            start = date.fromisoformat(parts["start"])
            if (date.fromisoformat(parts["end"]) - start).days != 6:
                return NO_CANDIDATES
        else:
            number = int(parts["number"]) if parts["number"].isdigit() else MONTHS.get(parts["number"], 0)
            month = 3 * number - 2 if unit == "quarter" else number
            start = date.fromisocalendar(year, number, 1) if unit == "week" else date(year, month, 1)
    except ValueError:
        return NO_CANDIDATES
    days = float((start - EPOCH_DATE).days)
    return days, days
