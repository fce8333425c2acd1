"""Infer whether a column holds numbers, dates, times, durations or periods, and parse it."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from nearleaf.data.identifiers import is_identifier_name
from nearleaf.data.parsing import formats
from nearleaf.data.parsing.formats import PROBE_TEXT_COUNT
from nearleaf.data.parsing.missing import UNCONDITIONAL_NA_VALUES
from nearleaf.data.parsing.numbers import is_digit_code, is_plain_number
from nearleaf.data.parsing.values import PARSERS, Candidates, is_valid_value, parse_known_type, parse_texts
from nearleaf.data.series import has_unsafe_integers
from nearleaf.data.table import Column, ColumnType, convert_seconds_to_days
from nearleaf.data.text_columns import MAX_ORDINAL_CODES
from nearleaf.io.format_resolver import FormatResolver
from nearleaf.io.raw_column import RawColumn

# Unparsable strings in a numeric column are data errors if they are within either of these limits.
MAX_DISTINCT_INVALID_VALUES = 3
MAX_INVALID_FRACTION = 0.05

_CLOCK_TYPES = (ColumnType.TIME, ColumnType.DURATION)
_TEXT_KEEPING_TYPES = (*_CLOCK_TYPES, ColumnType.PERIOD)  # as a target, such a column has its strings as classes


def parse_column(column: RawColumn, column_type: ColumnType, resolver: FormatResolver, reason: str = "") -> np.ndarray:
    """Return the values of a column whose type is known. `reason` follows the type in an error message."""
    values, is_number, stored_type = None, column_type is ColumnType.NUMBER, column.stored_type
    if stored_type is column_type or (stored_type is ColumnType.BOOLEAN and is_number):
        values = column.get_stored_values()
    elif stored_type in _CLOCK_TYPES and column_type in (*_CLOCK_TYPES, ColumnType.NUMBER):
        values = convert_seconds_to_days(column.get_stored_values()) if is_number else column.get_stored_values()
    elif stored_type is None:
        values = resolver.cast_column(column, column_type)
    if values is None:
        value_format = column.value_format._replace(max_year=resolver.max_year or column.value_format.max_year)
        candidates = parse_known_type(column.texts, column_type, column.na_values, value_format)
        if candidates.is_invalid.any():
            code, hint = int(np.argmax(candidates.is_invalid)), "Correct it, or name it with `missing=`."
            if column_type is ColumnType.DATE and is_plain_number(column.texts[code]):
                hint = "If it is a spreadsheet's serial number, format the column as dates and save again."
            raise column.make_error(code, f"is not a {column_type}{reason}. {hint}")
        values = resolver.resolve_candidates(column, column_type, candidates)
    return column.validate_numbers(values) if is_number else values


def infer_column(column: RawColumn, resolver: FormatResolver) -> Column | None:
    """Return the parsed column, or None if it is categorical."""
    result = _infer_values(column, resolver)
    return None if result is None else attach_value_format(result, column, resolver)


def attach_value_format(result: Column, column: RawColumn, resolver: FormatResolver) -> Column:
    """Return `result`, the parsed `column`, with the format by which it was parsed."""
    if (max_year := column.value_format.max_year) and not resolver.max_year:
        column.add_diagnostic(
            "two_digit_years", f"{formats.format_year_range(max_year)} If not, use `max_year=`.", key=str(max_year)
        )
    convention = column.value_format.convention or resolver.get_used_convention(result.type, column.name)
    is_localized = not column.diagnostics.keys().isdisjoint(("number_format", "decimal_comma"))
    return replace(result, value_format=column.value_format._replace(convention=convention, is_localized=is_localized))


def _infer_values(column: RawColumn, resolver: FormatResolver) -> Column | None:
    if column.stored_type is ColumnType.BOOLEAN:
        return None
    if column.stored_type is not None:
        return build_column(column, column.stored_type, column.get_stored_values())
    for column_type in PARSERS:
        if (values := resolver.cast_column(column, column_type)) is not None:
            result = build_column(column, column_type, values)
            is_integer = result.values.dtype.kind == "i" or (column_type is ColumnType.NUMBER and _is_integral(values))
            return None if is_integer and _report_digit_code(column, column.find_digit_code()) else result
    probe = column.texts[:PROBE_TEXT_COUNT]
    for column_type in PARSERS if any(map(str.isdigit, "".join(probe))) else [ColumnType.NUMBER]:
        probed = list(parse_texts(probe, column_type, column.na_values))
        if probed.count((None, None, False)) > 0.9 * PROBE_TEXT_COUNT:
            continue  # free text, which may have a million distinct strings
        if not formats.is_conclusive(column_type, flags := formats.collect_format_flags(column_type, column.texts)):
            continue
        value_format = formats.decide_format(flags, resolver.max_year)
        candidates = Candidates(parse_texts(column.texts, column_type, column.na_values, value_format))
        if _has_type(column, column_type, candidates):
            is_integer = column_type is ColumnType.NUMBER and candidates.is_integral()
            if is_integer and _report_digit_code(column, next(filter(is_digit_code, column.texts), None)):
                return None
            column.value_format = value_format
            column.diagnostics.pop("mixed_types", None)  # most durations are also valid as times
            return build_column(column, column_type, resolver.resolve_candidates(column, column_type, candidates))
    return None


def build_column(column: RawColumn, column_type: ColumnType, values: np.ndarray) -> Column:
    """Return the parsed column. Integers in text become int64, so that classes 0 and 1 are not 0.0 and 1.0."""
    if column.source.is_typed and column.stored_type is None and not np.isnan(values).all():
        message = f"read text as {column_type}s. To keep it as categories, use `categorical=`."
        column.add_diagnostic(f"text_as_{column_type}", message)
    if column_type is ColumnType.NUMBER:
        values = column.validate_numbers(values)
        if column.stored_type is None and _is_exact_integer_array(values[:16]) and _is_exact_integer_array(values):
            values = values.astype(np.int64)
        elif pa.types.is_integer(column.array.type) and values.dtype.kind == "f" and has_unsafe_integers(values):
            return Column(column.name, column_type, values, exact_values=np.array(column.array.to_pylist(), object))
    elif column_type in _TEXT_KEEPING_TYPES and column.stored_type is None:
        return Column(column.name, column_type, values, exact_values=np.array(column.texts, object)[column.codes])
    return Column(column.name, column_type, values)


def is_ordinal(column_type: ColumnType, distinct_values: np.ndarray) -> bool:
    """Return True if the values are few enough integers to be the codes of an ordinal scale."""
    is_small = column_type is ColumnType.NUMBER and len(distinct_values) <= MAX_ORDINAL_CODES
    return is_small and bool((np.floor(distinct_values) == distinct_values).all())


def has_mostly_values(name: str, invalid_count: int, value_count: int) -> bool:
    """Return True if most rows parse and the column name is not that of an identifier."""
    return invalid_count < value_count and not is_identifier_name(name)


def has_data_errors(invalid_counts: Collection[int], value_count: int, texts: Iterable[str]) -> bool:
    """Return True if the unparsable strings, with these row counts, are rare enough to be errors, not categories."""
    invalid_count = sum(invalid_counts)
    is_rare = invalid_count <= MAX_INVALID_FRACTION * (invalid_count + value_count)
    return (is_rare or len(invalid_counts) <= MAX_DISTINCT_INVALID_VALUES) and not any(map(is_digit_code, texts))


def format_data_error_hint(name: str) -> str:
    return f"Correct it, name it with `missing=`, or use `categorical=` or `ignore={name!r}`."


def _has_type(column: RawColumn, column_type: ColumnType, candidates: Candidates) -> bool:
    """Return True if every string parses. Rare exceptions raise InputError instead of making the column categorical."""
    is_invalid, is_value = candidates.is_invalid, candidates.is_value
    if not is_invalid.any():
        # Two different markers and no value, such as None and Unknown, may be categories.
        return bool(is_value.any()) or len(set(column.texts) - {*UNCONDITIONAL_NA_VALUES, *column.na_values}) < 2
    if not is_value.any():
        return False
    invalid_counts, value_count = column.counts[is_invalid].tolist(), int(column.counts[is_value].sum())
    if has_mostly_values(column.name, sum(invalid_counts), value_count):
        values, code = candidates.first[is_value], int(np.argmax(is_invalid))
        has_ordinal_codes = len(values) <= value_count / 2 and is_ordinal(column_type, values)
        if column_type in _TEXT_KEEPING_TYPES:  # a few times beside "night" are categories, and 36:00 is a duration
            has_ordinal_codes = len(values) <= MAX_ORDINAL_CODES or all(
                map(is_valid_value, compress(column.texts, is_invalid))
            )
        if not has_ordinal_codes and has_data_errors(invalid_counts, value_count, column.texts):
            hint = format_data_error_hint(column.name)
            raise column.make_error(code, f"is not a {column_type}, though most of the column is. {hint}")
        message = f"read {column_type}s as categories, since words such as {column.texts[code][:60]!r} are among them."
        column.add_diagnostic("mixed_types", message, contains_data=True)
    return False


def _report_digit_code(column: RawColumn, digit_code: str | None) -> bool:
    """If there is a digit code, replace the diagnostics of numeric parsing and return True."""
    if digit_code:
        column.seen_na_values, column.diagnostics = set(), {}
        message = f"read digits such as {digit_code!r} as categories. If they are numbers, use `numeric=`."
        column.add_diagnostic("digit_codes", message, contains_data=True)
    return bool(digit_code)


def _is_integral(values: np.ndarray) -> bool:
    """Return True if every value is an integer or NaN."""
    return not any((np.floor(part) < part).any() for part in (values[:16], values))


def _is_exact_integer_array(values: np.ndarray) -> bool:
    return bool((np.floor(values) == values).all() and max(values.max(), -values.min()) <= 2**53)
