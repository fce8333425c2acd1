"""Parse strings as values of a column type, for files, data frames and queries alike.

A new type that is inferred from text needs one entry in `PARSERS`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearleaf.data.parsing.dates import parse_date
from nearleaf.data.parsing.formats import MINUTES_FIRST
from nearleaf.data.parsing.missing import NUMERIC_NA_VALUES
from nearleaf.data.parsing.numbers import NO_CANDIDATES, ParseCandidates, parse_number
from nearleaf.data.parsing.periods import parse_period
from nearleaf.data.parsing.settings import DATE_ORDERS, DECIMAL_MARKS
from nearleaf.data.parsing.times import parse_duration, parse_time
from nearleaf.data.table import DEFAULT_FORMAT, ColumnType, ValueFormat

BOOLEAN_VALUES = {"false": 0.0, "true": 1.0, "0": 0.0, "1": 1.0, "0.0": 0.0, "1.0": 1.0}

_DECIMAL_HINT = "a decimal mark or a thousands mark. Say which is the decimal: `decimal='.'` or `decimal=','`"
_DATE_ORDER_HINT = "the day or the month first. Say which: `date_order='dmy'` or `date_order='mdy'`."

# Type inference tries the types in this order.
PARSERS: dict[ColumnType, Callable[[str, ValueFormat], ParseCandidates]] = {
    ColumnType.NUMBER: lambda text, _: parse_number(text),
    ColumnType.DATE: lambda text, value_format: parse_date(text, value_format.max_year),
    ColumnType.TIME: lambda text, _: parse_time(text),
    ColumnType.DURATION: lambda text, value_format: parse_duration(text, value_format.convention == MINUTES_FIRST),
    ColumnType.PERIOD: lambda text, value_format: parse_period(text, value_format.max_year),
}


class Ambiguity(NamedTuple):
    """Two conventions under which one string can have different values."""

    conventions: tuple[str, str]  # the convention of each candidate
    option: str  # the field of ReadOptions and ParseSettings that selects the convention
    marks: str  # a string can reveal its convention only if it contains one of these characters
    hint: str  # the error message for an ambiguous value, after "could have"


AMBIGUITIES = {
    ColumnType.NUMBER: Ambiguity(DECIMAL_MARKS, "decimal", ".,，", _DECIMAL_HINT),
    ColumnType.DATE: Ambiguity(DATE_ORDERS, "date_order", "/-", _DATE_ORDER_HINT),
    ColumnType.PERIOD: Ambiguity(DATE_ORDERS, "date_order", "", _DATE_ORDER_HINT),  # for dates in place of periods
}
# Where the type is known, a date can replace a period and vice versa: spreadsheets convert Dec-2023 to a date.
_SUBSTITUTE_TYPES = {ColumnType.DATE: ColumnType.PERIOD, ColumnType.PERIOD: ColumnType.DATE}


class Candidates:
    """The result of `parse_texts` as arrays, with NaN where a string is invalid under a convention."""

    def __init__(self, rows: Iterable[tuple[float | None, float | None, bool]]) -> None:
        self.first, self.second, is_missing = np.array(list(rows), np.float64).reshape(-1, 3).T
        self.is_missing = is_missing == 1
        self.is_value = ~(np.isnan(self.first) & np.isnan(self.second))
        self.is_invalid = ~self.is_value & ~self.is_missing
        self.is_ambiguous = (self.first < self.second) | (self.first > self.second)

    def get_exclusive_masks(self, column_type: ColumnType) -> dict[str, np.ndarray]:
        """Return, for each convention that has any, the mask of the strings that are valid under it alone."""
        masks = self.is_value & np.isnan(self.second), self.is_value & np.isnan(self.first)
        return {AMBIGUITIES[column_type].conventions[index]: mask for index, mask in enumerate(masks) if mask.any()}

    def select_values(self, column_type: ColumnType, convention: str | None) -> np.ndarray:
        """Return each string's value. `convention` applies to the ambiguous ones."""
        prefers_second = self.is_ambiguous.any() and convention == AMBIGUITIES[column_type].conventions[1]
        preferred, other = (self.second, self.first) if prefers_second else (self.first, self.second)
        return np.where(np.isnan(preferred), other, preferred)

    def is_integral(self) -> bool:
        return not ((np.floor(self.first) < self.first) | (np.floor(self.second) < self.second)).any()


def is_na_value(text: str, na_values: Collection[str]) -> bool:
    """Return True if `text` is missing in a column that is not categorical. `na_values` are the user's markers."""
    return text.casefold() in NUMERIC_NA_VALUES or text in na_values


def parse_texts(
    texts: Iterable[str],
    column_type: ColumnType,
    na_values: Collection[str],
    value_format: ValueFormat = DEFAULT_FORMAT,
) -> Iterator[tuple[float | None, float | None, bool]]:
    """Yield (value by the first convention, value by the second, is_missing) for each normalized string."""
    parse = PARSERS[column_type]
    for text in texts:
        yield (*NO_CANDIDATES, True) if is_na_value(text, na_values) else (*parse(text, value_format), False)


def parse_known_type(
    texts: Sequence[str], column_type: ColumnType, na_values: Collection[str], value_format: ValueFormat
) -> Candidates:
    """Parse normalized strings for a feature whose type is declared or fitted."""
    rows = list(parse_texts(texts, column_type, na_values, value_format))
    if substitute := _SUBSTITUTE_TYPES.get(column_type):
        for index in (index for index, row in enumerate(rows) if row == (*NO_CANDIDATES, False)):
            rows[index] = (*PARSERS[substitute](texts[index], value_format), False)
    return Candidates(rows)


def is_valid_value(text: str) -> bool:
    """Return True if a normalized string is valid in some type other than category."""
    return any(parse(text, DEFAULT_FORMAT) != NO_CANDIDATES for parse in PARSERS.values())
