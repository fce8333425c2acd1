"""Resolve values that are valid in two formats: 1,234 and 1.234, or 01/02/2024.

In order of precedence: the user's option, the column's other values, the file's other columns, the training file.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from nearleaf.data.parsing.numbers import NO_CANDIDATES, find_currencies, is_plain_number
from nearleaf.data.parsing.settings import ParseSettings
from nearleaf.data.parsing.strings import normalize_whitespace
from nearleaf.data.parsing.values import AMBIGUITIES, PARSERS, Candidates
from nearleaf.data.table import DEFAULT_FORMAT, ColumnType, convert_days_to_dates
from nearleaf.errors import format_list
from nearleaf.io import arrow
from nearleaf.io.options import ReadOptions
from nearleaf.io.raw_column import RawColumn
from nearleaf.io.source import TableSource

MAX_SAMPLED_COLUMNS = 200

_DECIMAL_COMMA_DIAGNOSTIC = "decimal_comma", "read the comma as a decimal mark."


class FormatResolver:
    """The number and date formats of one file. Its state carries over from batch to batch."""

    def __init__(self, source: TableSource, options: ReadOptions, training_settings: ParseSettings) -> None:
        self._source = source
        self._requested = {key: getattr(options, each.option) for key, each in AMBIGUITIES.items()}
        self._from_training = {key: getattr(training_settings, each.option) for key, each in AMBIGUITIES.items()}
        self.max_year = options.max_year
        # By (column type, column name): the formats of the unambiguous values, and that assumed for ambiguous ones.
        self._observed: defaultdict[tuple[ColumnType, str], set[str]] = defaultdict(set)
        self._assumed: dict[tuple[ColumnType, str], str] = {}

    def get_file_format(self, column_type: ColumnType) -> str | None:
        """Return the format of the file as a whole, if it has one."""
        observed = [formats for (key, _), formats in self._observed.items() if key is column_type]
        return self._get_default_format(column_type) or get_single_value(set().union(*observed))

    def get_used_convention(self, column_type: ColumnType, name: str) -> str | None:
        """Return the convention by which the column's values were parsed, if they needed one."""
        return self._assumed.get((column_type, name)) or get_single_value(self._observed.get((column_type, name), ()))

    def cast_column(self, column: RawColumn, column_type: ColumnType) -> np.ndarray | None:
        """Return the column's numbers or days, if Arrow can convert all of it."""
        if column_type is not ColumnType.NUMBER:
            return column.cast_dates() if column_type is ColumnType.DATE else None
        key = (column_type, column.name)
        decimal = self._get_column_format(column, column_type)
        if decimal is None and self._source.separator == ";" and arrow.contains_any(column.array, "."):
            return None  # the points may be thousands separators
        values = column.cast_numbers(decimal)
        if values is not None and decimal == "," and (np.floor(values) < values).any():
            column.add_diagnostic(*_DECIMAL_COMMA_DIAGNOSTIC)
        if values is None and decimal and (values := column.cast_amounts(decimal)) is not None:
            row = int(np.nanargmax(np.abs(values)))  # the largest value is the most likely to have every separator
            _report_number_format(column, [(normalize_whitespace(column.array[row].as_py()), values[row])])
        if values is not None and key not in self._assumed and arrow.contains_any(column.array, ".,"):
            self._assumed[key] = decimal or "."  # some value may have been ambiguous
        return values

    def resolve_candidates(self, column: RawColumn, column_type: ColumnType, candidates: Candidates) -> np.ndarray:
        """Return the column's values, given the `candidates` of `column.texts`."""
        key, masks = (column_type, column.name), candidates.get_exclusive_masks(column_type)
        column.seen_na_values |= {column.texts[code] for code in np.flatnonzero(candidates.is_missing).tolist()}
        self._observed[key] |= set(masks)
        if ambiguous := np.flatnonzero(candidates.is_ambiguous).tolist():
            self._assumed[key] = self._select_format(column, column_type, ambiguous[0])
        values = candidates.select_values(column_type, assumed := self._assumed.get(key))
        if assumed and not self._requested[column_type] and self._observed[key] - {assumed}:
            code = next((int(np.argmax(mask)) for name, mask in masks.items() if name != assumed), 0)
            hint = AMBIGUITIES[column_type].hint
            raise column.make_error(code, f"conflicts with the rows above, so a value could have {hint}")
        if column_type is ColumnType.NUMBER:
            codes = [*ambiguous, *np.flatnonzero(~candidates.is_missing).tolist()]
            _report_number_format(column, ((column.texts[code], values[code]) for code in codes))
            if len(currencies := find_currencies(column.texts)) > 1:
                message = f"read amounts in {format_list(currencies)} as if they were of one currency."
                column.add_diagnostic("mixed_currencies", message)
        elif ambiguous and not self._requested[column_type]:
            day = convert_days_to_dates(values[ambiguous[0]]).astype("datetime64[D]")
            message = f"read dates such as {column.texts[ambiguous[0]]!r} as {day}. If not, use `date_order=`."
            column.add_diagnostic("date_order", message, contains_data=True)
        return values[column.codes]

    def _select_format(self, column: RawColumn, column_type: ColumnType, code: int) -> str:
        """Return the format for the ambiguous string `column.texts[code]`, or raise InputError."""
        selected, has_comma = self._requested[column_type], "," in column.texts[code]
        if selected is None and len(self._observed[column_type, column.name]) < 2:
            selected = self._get_column_format(column, column_type)
            if selected is None and column_type is ColumnType.NUMBER:
                # Locales with a decimal comma separate fields with semicolons.
                if self._source.separator == ";":
                    selected = "," if has_comma else None
                elif self._source.separator == "," or not has_comma:
                    selected = "."
        if selected is None:
            raise column.make_error(code, f"could have {AMBIGUITIES[column_type].hint}")
        return selected

    def _get_column_format(self, column: RawColumn, column_type: ColumnType) -> str | None:
        inferred = self._requested[column_type] or self.get_used_convention(column_type, column.name)
        return inferred or self._get_default_format(column_type) or column.value_format.convention

    def _get_default_format(self, column_type: ColumnType) -> str | None:
        return self._requested[column_type] or self._sample_formats[column_type] or self._from_training[column_type]

    @cached_property
    def _sample_formats(self) -> dict[ColumnType, str | None]:
        """For each column type, the only format of the unambiguous values in the sample rows, or None."""
        observed: dict[ColumnType, set[str]] = {column_type: set() for column_type in AMBIGUITIES}
        for column in zip(*(row[:MAX_SAMPLED_COLUMNS] for row in self._source.sample_rows), strict=True):
            texts = {normalize_whitespace(text) for text in set(column)}
            for column_type, ambiguity in AMBIGUITIES.items():
                marked = [text for text in texts if len(text) > 2 and any(mark in text for mark in ambiguity.marks)]
                pairs = [PARSERS[column_type](text, DEFAULT_FORMAT) for text in marked if any(map(str.isdigit, text))]
                if NO_CANDIDATES not in pairs:
                    observed[column_type] |= {
                        ambiguity.conventions[1 - pair.index(None)] for pair in pairs if None in pair
                    }
        return {column_type: get_single_value(formats) for column_type, formats in observed.items()}


def get_single_value(values: Iterable[str | None]) -> str | None:
    """Return the only distinct value other than None, or None if there are none or several."""
    distinct = set(values) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def _report_number_format(column: RawColumn, parsed: Iterable[tuple[str, float]]) -> None:
    """Add a diagnostic for the first (string, value) pair whose string is not that value as a plain number."""
    for text, value in parsed:
        if not (is_plain_number(text) and float(text) == value):
            if not (is_plain_number(with_point := text.replace(",", ".")) and float(with_point) == value):
                message = f"read numbers such as {text!r} as {value:.15g}."
                column.add_diagnostic("number_format", message, contains_data=True)
                return
            column.add_diagnostic(*_DECIMAL_COMMA_DIAGNOSTIC)
