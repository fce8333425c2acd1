"""SQL expressions that convert a column of any type to a feature's value, as `predict` does, or stop the query."""

import numpy as np

from nearleaf.data.parsing.dates import get_default_max_year
from nearleaf.data.parsing.formats import MINUTES_FIRST
from nearleaf.data.parsing.values import BOOLEAN_VALUES
from nearleaf.data.table import ColumnType, ValueFormat
from nearleaf.data.temporal import MICROSECONDS_PER_DAY
from nearleaf.exports.sql.categories import CategoryMatcher
from nearleaf.exports.sql.dialects.base import Dialect, Lines, Step, indent_lines, wrap_lines
from nearleaf.exports.sql.source_column import SourceColumn
from nearleaf.exports.sql.text_parsers import (
    TextParser,
    build_date_parser,
    build_duration_parser,
    build_number_parser,
    build_time_parser,
)
from nearleaf.exports.tree_values import get_convention, get_na_numbers, get_na_strings, get_split_codes
from nearleaf.models.tree import TreeModel


def build_column_expression(dialect: Dialect, model: TreeModel, feature_index: int) -> Lines:
    """Return an expression for a feature of the row `source`: a float, a category key, or NULL if missing."""
    tree, feature = model.tree, model.schema.features[feature_index]
    column = SourceColumn(dialect, model.schema, feature)
    if feature.type is ColumnType.CATEGORY:
        return CategoryMatcher(column, get_split_codes(tree, feature_index)).build_key()
    if feature.type is ColumnType.ORDERED:
        return CategoryMatcher(column, range(len(feature.categories))).build_rank()
    if feature.type in (ColumnType.DATE, ColumnType.PERIOD):
        return _build_date_expression(column)
    if feature.type is ColumnType.TIME:
        return _build_conversion(column, {}, build_time_parser(dialect))
    if feature.type is ColumnType.DURATION:
        return _build_duration_expression(column)
    thresholds = np.unique(tree.threshold[tree.feature == feature_index])
    return _build_number_expression(column, thresholds[np.isfinite(thresholds)].tolist())


def _build_number_expression(column: SourceColumn, thresholds: list[float]) -> Lines:
    dialect, feature = column.dialect, column.feature
    decimal, is_number = get_convention(column.schema, feature) or ".", dialect.is_number(column.reference)
    booleans = {f"'{word}'": f"{value:g}" for word, value in BOOLEAN_VALUES.items() if word.isalpha()}
    values = [dialect.build_switch("lower(v.text)", booleans)]
    if decimal == ".":
        values.append(
            f"CASE WHEN {dialect.is_number_text('v.text')} THEN {dialect.to_number('v.text', thresholds)} END"
        )
    else:  # the text 1.234 is an integer
        is_number = f"{dialect.has_type(column.reference, 'number')} AND {is_number}"
    steps: list[Step] = []
    if feature.value_format.is_localized or decimal != ".":
        steps, localized = build_number_parser(dialect, decimal, thresholds)
        values.append(localized)
    typed_branches = {is_number: dialect.to_number(column.reference, thresholds)}
    lines = _build_conversion(column, typed_branches, TextParser(steps, ", ".join(values)))
    for number in get_na_numbers(column.schema) if feature.type is ColumnType.NUMBER else ():
        lines = wrap_lines("NULLIF(", lines, f", {dialect.format_float(number)})")
    return lines


def _build_date_expression(column: SourceColumn) -> Lines:
    dialect, schema, feature = column.dialect, column.schema, column.feature
    date_order, max_year, typed_branches = get_convention(schema, feature), feature.value_format.max_year, {}
    if dialect.has_temporal_types:
        # Parser version 1 has a `max_year` whether or not the training text had two-digit years.
        text_format = ValueFormat(date_order, max_year if schema.parser_version > 1 else None)
        is_from_text, error = schema.parse_settings or any(text_format), column.build_import_error(float)
        microseconds = dialect.timestamp_to_microseconds(column.reference, text_format if is_from_text else None, error)
        typed_branches[dialect.has_type(column.reference, "timestamp")] = f"{microseconds} / {MICROSECONDS_PER_DAY}"
    parser = build_date_parser(dialect, date_order, max_year or get_default_max_year())
    return _build_conversion(column, typed_branches, parser)


def _build_duration_expression(column: SourceColumn) -> Lines:
    dialect, starts_with_minutes = column.dialect, column.feature.value_format.convention == MINUTES_FIRST
    typed_branches = {}
    if dialect.has_temporal_types:
        has_fixed_length = f"{column.text} NOT LIKE '%mon%' AND {column.text} NOT LIKE '%year%'"
        is_interval = f"{dialect.has_type(column.reference, 'interval')} AND {has_fixed_length}"
        typed_branches[is_interval] = dialect.interval_to_seconds(column.reference)
        if starts_with_minutes:  # an import reads both 12:30 and 12:30:00 as the same TIME
            is_ambiguous = f"{dialect.has_type(column.reference, 'time')} AND {column.text} LIKE '%:00'"
            typed_branches[is_ambiguous] = column.build_import_error(float)
    return _build_conversion(column, typed_branches, build_duration_parser(dialect, starts_with_minutes))


def _build_conversion(column: SourceColumn, typed_branches: dict[str, str], parser: TextParser) -> Lines:
    """Return the result of the first condition in `typed_branches` that holds, or else parse the column as text."""
    dialect = column.dialect
    na_strings = dialect.format_strings(get_na_strings(column.schema, column.feature))
    result = [
        f"CASE WHEN lower(v.text) NOT IN {na_strings}",
        f"  THEN COALESCE({parser.result}, {column.build_value_error(float)})",
        "END",
    ]
    pipeline = dialect.build_pipeline([{"text": dialect.strip_text(column.text)}, *parser.steps], result)
    branches = [f"WHEN {condition} THEN {value}" for condition, value in typed_branches.items()]
    return [
        "CASE",
        *indent_lines([*branches, *wrap_lines(f"WHEN {column.reference} IS NOT NULL THEN ", pipeline)]),
        "END",
    ]
