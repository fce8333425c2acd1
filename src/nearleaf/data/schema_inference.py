"""Infer a schema in three steps: summarize each partition, merge the summaries, and decide.

A local table is one partition. A summary's size does not depend on the row count, so `decide_schema` requests the
categories separately, and only for the columns that it keeps.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearleaf.data import identifiers
from nearleaf.data.identifiers import IdentifierStats, is_identifier_name
from nearleaf.data.parsing.missing import remove_na_categories
from nearleaf.data.parsing.settings import ParseSettings
from nearleaf.data.schema import EMPTY_CATEGORIES, Feature, Schema
from nearleaf.data.series import has_unsafe_integers
from nearleaf.data.table import (
    DEFAULT_FORMAT,
    Category,
    Column,
    ColumnType,
    Table,
    ValueFormat,
    make_default_name,
    make_name_index,
)
from nearleaf.data.text_columns import (
    TextSummary,
    decide_text_types,
    merge_text_summaries,
    parse_text_column,
    summarize_text,
)
from nearleaf.errors import InputError, format_list, warn

# Where partitions disagree on a column's type, the first of these that occurs applies to all of them.
_TYPE_PRECEDENCE = (ColumnType.CATEGORY, ColumnType.NUMBER, ColumnType.DATE, ColumnType.DURATION)
# Integers are categories if float64 would merge more than this fraction of them. Nanosecond timestamps stay numbers.
MAX_MERGED_INTEGER_FRACTION = 0.001


class ColumnSummary(NamedTuple):
    type: ColumnType = ColumnType.NUMBER
    is_all_missing: bool = False
    stats: IdentifierStats = IdentifierStats()
    numeric_stats: IdentifierStats = IdentifierStats()  # the stats of the parsed values, if the column is numeric text
    text: TextSummary | None = None  # None if the column is from a file, whose reader has parsed it
    value_format: ValueFormat = DEFAULT_FORMAT
    ordered_categories: tuple[Category, ...] = ()
    has_unsafe_integers: bool = False


_NUMERIC_SUMMARY = ColumnSummary(text=summarize_text(Column("", ColumnType.NUMBER, np.empty(0))))


class TableSummary(NamedTuple):
    row_count: int
    column_count: int
    names: tuple[str, ...] | None
    columns: Sequence[ColumnSummary]  # empty for a numeric matrix with no identifier name, which may be very wide
    keep_numeric_identifiers: bool
    parse_settings: Mapping[str, Any]


def infer_schema(table: Table, drop_in: bool) -> Schema:
    return decide_schema(summarize_table(table, drop_in), partial(collect_categories, table))


def summarize_table(table: Table, drop_in: bool) -> TableSummary:
    """Summarize one non-empty partition. `drop_in` is as in `make_dataset`."""
    names, is_from_file = table.names if table.has_names else None, bool(table.source)

    def compute_stats(column: Column) -> IdentifierStats:
        return identifiers.compute_identifier_stats(column, is_from_file) if names else IdentifierStats()

    def summarize_column(column: Column) -> ColumnSummary:
        stats, text = compute_stats(column), None if is_from_file else summarize_text(column)
        numeric_stats = stats if column.type is not ColumnType.CATEGORY else IdentifierStats()
        is_numeric_text = column.type is ColumnType.CATEGORY and ColumnType.NUMBER in (text or ())
        if is_numeric_text and names and is_identifier_name(column.name):
            with suppress(InputError):  # an ambiguous decimal mark
                feature = Feature(column.name, ColumnType.NUMBER)
                numeric_stats = compute_stats(parse_text_column(column, feature, ParseSettings()))
        ordered_categories = tuple(column.categories) if column.is_ordered and not column.is_declared else ()
        is_exact = column.exact_values is not None or column.values.dtype.kind in "iu"
        is_unsafe = column.type is ColumnType.NUMBER and is_exact and not column.is_declared
        is_unsafe = is_unsafe and has_unsafe_integers(column.values)
        details = text, column.value_format, ordered_categories, is_unsafe
        return ColumnSummary(column.type, column.is_all_missing, stats, numeric_stats, *details)

    make_name_index(names or ())  # rejects duplicate names
    is_plain_matrix = table.block is not None and not any(map(is_identifier_name, names or ()))
    columns = [] if is_plain_matrix else [*map(summarize_column, table.columns)]
    return TableSummary(*table.shape, names, columns, drop_in and not is_from_file, table.parse_settings or {})


def merge_summaries(summaries: Sequence[TableSummary]) -> TableSummary:
    """Return the summary of consecutive partitions, given in row order."""
    first = summaries[0]
    for other in summaries:
        if (other.names, other.column_count) != (first.names, first.column_count):
            layouts = [format_list(each.names or range(each.column_count)) for each in (first, other)]
            raise InputError(f"The partitions' columns differ: {'; '.join(layouts)}.")
    by_partition = [summary.columns or [_NUMERIC_SUMMARY] * first.column_count for summary in summaries]
    columns = [*map(_merge_columns, zip(*by_partition, strict=True))]
    return first._replace(row_count=sum(summary.row_count for summary in summaries), columns=columns)


def decide_schema(
    summary: TableSummary,
    get_categories: Callable[[list[int]], Iterable[Iterable[Category]]],
    has_duplicates: Callable[[int, int], bool] = lambda column_index, value_count: False,
) -> Schema:
    """Return the schema of a summarized table. `has_no_missing` is all True until encoding counts missing values.

    `get_categories(column_indices)` returns the distinct values of those columns in all partitions.
    `has_duplicates(column_index, value_count)` returns whether two partitions have a value in common.
    """
    columns = _decide_column_types(summary, get_categories)
    dropped_columns = _select_identifiers(summary, columns, has_duplicates)
    input_indices = np.arange(summary.column_count)
    if dropped_columns:
        input_indices = input_indices[[name not in dropped_columns for name in summary.names or ()]]
    column_types, ordered_categories, value_formats = {}, {}, {}
    for index, input_index in enumerate(input_indices.tolist() if columns else ()):
        column = columns[input_index]
        # Nothing distinguishes a categorical column without values from a numeric one.
        if column.type is not ColumnType.NUMBER and not (column.type is ColumnType.CATEGORY and column.is_all_missing):
            column_types[index] = column.type
        if column.type is ColumnType.ORDERED:
            ordered_categories[index] = column.ordered_categories
        if column.value_format != DEFAULT_FORMAT:
            value_formats[index] = column.value_format
    categorical = [index for index, column_type in column_types.items() if column_type is ColumnType.CATEGORY]
    distinct_values = get_categories(input_indices[categorical].tolist()) if categorical else ()
    if not summary.parse_settings:
        distinct_values = map(remove_na_categories, distinct_values)
    categories = dict(zip(categorical, map(sort_categories, distinct_values), strict=True))
    categories = {index: values or EMPTY_CATEGORIES for index, values in categories.items()}
    inputs = summary.column_count, summary.names, input_indices, np.ones(len(input_indices), bool)
    return Schema(
        *inputs, column_types, categories, dropped_columns, summary.parse_settings, ordered_categories, value_formats
    )


def collect_categories(table: Table, column_indices: Iterable[int]) -> list[list[Category]]:
    """Return the distinct values of each of these columns."""
    return [table.columns[index].to_categorical().get_used_categories() for index in column_indices]


def sort_categories(categories: Iterable[Category]) -> tuple[Category, ...]:
    return tuple(sorted(categories, key=lambda category: (isinstance(category, str), category)))


def _merge_columns(partitions: Sequence[ColumnSummary]) -> ColumnSummary:
    columns = [column for column in partitions if not column.is_all_missing] or partitions
    types = [column.type for column in columns]
    merge_stats = partial(identifiers.merge_identifier_stats, is_complete=len(columns) == len(partitions))
    texts = [column.text for column in columns if column.text is not None]
    format_fields = zip(*(column.value_format for column in columns), strict=True)
    return ColumnSummary(
        next((each for each in _TYPE_PRECEDENCE if each in types), types[0]),
        columns[0].is_all_missing,
        merge_stats([column.stats for column in columns]),
        merge_stats([column.numeric_stats for column in columns]),
        merge_text_summaries(texts) if len(texts) == len(columns) else None,
        ValueFormat(*(next(filter(None, values), values[0]) for values in format_fields)),
        _merge_orders([column.ordered_categories for column in columns]),
        any(column.has_unsafe_integers for column in columns),
    )


def _merge_orders(orders: Sequence[tuple[Category, ...]]) -> tuple[Category, ...]:
    """Return the order of categories of which every partition's is a subsequence, or () if there is none."""
    longest = max(orders, key=len)
    is_consistent = all(order and order == tuple(filter(set(order).__contains__, longest)) for order in orders)
    return longest if is_consistent else ()


def _decide_column_types(
    summary: TableSummary, get_categories: Callable[[list[int]], Iterable[Iterable[Category]]]
) -> list[ColumnSummary]:
    """Retype text that parses, ordered categories, and integers that float64 cannot distinguish."""
    columns = list(summary.columns)
    names = summary.names[: len(columns)] if summary.names else [*map(make_default_name, range(len(columns)))]
    texts = [(column.text or {}) if column.type is ColumnType.CATEGORY else {} for column in columns]
    for index, (column, decision) in enumerate(zip(columns, decide_text_types(names, texts), strict=True)):
        if decision:
            columns[index] = column._replace(type=decision[0], stats=column.numeric_stats, value_format=decision[1])
        elif column.ordered_categories:
            columns[index] = column._replace(type=ColumnType.ORDERED)
        elif column.has_unsafe_integers and column.type is ColumnType.NUMBER:
            integers = set(next(iter(get_categories([index]))))
            if len(integers) - len(set(map(float, integers))) > MAX_MERGED_INTEGER_FRACTION * len(integers):
                columns[index] = column._replace(type=ColumnType.CATEGORY)
    return columns


def _select_identifiers(
    summary: TableSummary, columns: Sequence[ColumnSummary], has_duplicates: Callable[[int, int], bool]
) -> dict[str, str]:
    """Return the reason for each column to drop, by name."""
    candidates, has_categories = [], any(column.type is ColumnType.CATEGORY for column in columns)
    for index, (name, column) in enumerate(zip(summary.names or (), columns, strict=False)):
        stats = column.stats
        if stats.unique_count and has_duplicates(index, stats.unique_count):
            stats = stats._replace(unique_count=0)
        if reason := identifiers.find_identifier_reason(name, stats, summary.row_count):
            # scikit-learn converts numeric text only in a table that has no other text.
            candidates.append((name, reason, summary.columns[index].type if has_categories else column.type))
    dropped_columns = {}
    if len(candidates) < summary.column_count:  # at least one feature must remain
        for name, reason, column_type in candidates:
            if summary.keep_numeric_identifiers and column_type is ColumnType.NUMBER:
                warn(f"Column {name!r} looks like an identifier, yet is used as a feature. Consider dropping it.")
            else:
                dropped_columns[name] = reason
    return dropped_columns
