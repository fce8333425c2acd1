"""Infer the `ValueFormat` of a column of text: collect flags from its strings, then decide.

The flags are a set, so those of several partitions merge by union.
"""

from collections.abc import Sequence
from datetime import date

from nearleaf.data.parsing.dates import find_year_text, get_default_max_year
from nearleaf.data.parsing.periods import match_period
from nearleaf.data.parsing.times import has_ambiguous_unit
from nearleaf.data.table import ColumnType, ValueFormat
from nearleaf.data.temporal import PERIOD_UNITS

FormatFlags = frozenset[str | int]  # an integer is a two-digit year, and a string names a form that occurs

PROBE_TEXT_COUNT = 200
MINUTES_FIRST = "m:s"  # the convention of a duration column in which 59:30 is less than an hour


def collect_format_flags(column_type: ColumnType, texts: Sequence[str]) -> FormatFlags:
    """Return the flags in normalized `texts`, which need not all be valid."""
    if column_type is ColumnType.DATE and any(len(find_year_text(text)) == 2 for text in texts[:PROBE_TEXT_COUNT]):
        return frozenset(int(year) for year in set(map(find_year_text, texts)) if len(year) == 2)
    if column_type is ColumnType.PERIOD:
        matches = list(filter(None, map(match_period, texts)))
        years = {int(parts["year"]) for _, parts in matches if len(parts["year"]) == 2}
        return frozenset({*years, *(unit for unit, _ in matches)})
    if column_type is ColumnType.DURATION:
        texts = [text for text in texts if any(map(str.isdigit, text)) and not has_ambiguous_unit(text)]
        return frozenset(f"{text.count(':')} colons" for text in texts)
    return frozenset()


def is_conclusive(column_type: ColumnType, flags: FormatFlags) -> bool:
    """Return False if strings that all parse may still be categories, as 5m and 10m may be lengths."""
    return column_type is not ColumnType.DURATION or not flags.isdisjoint(("0 colons", "1 colons", "2 colons"))


def decide_format(flags: FormatFlags, max_year: int | None = None) -> ValueFormat:
    """Return the format that `flags` implies. `max_year` is the user's choice, if any."""
    years = sorted(item for item in flags if isinstance(item, int))
    return ValueFormat(
        MINUTES_FIRST if {"1 colons", "2 colons"} <= flags else None,
        (max_year or _select_max_year(years)) if years else None,
        next((unit for unit in PERIOD_UNITS if unit in flags), None),
        "localized" in flags,
    )


def format_year_range(max_year: int) -> str:
    return f"read two-digit years as {max_year - 99} to {max_year}."


def _select_max_year(two_digit_years: list[int]) -> int:
    """Return the default, unless it splits a run of years and so puts some in the future, as for births in 35 to 99.

    The century then changes in the middle of the widest gap between the years.
    """
    default = get_default_max_year()
    years = sorted(default - (default - year) % 100 for year in two_digit_years)
    gap, last_year = max((right - left, left) for left, right in zip(years, [*years[1:], years[0] + 100], strict=True))
    if years[-1] <= date.today().year or last_year == years[-1]:
        return default
    return last_year + gap // 2
