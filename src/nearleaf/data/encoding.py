"""Encode a table by a schema: one matrix of numbers and category codes, with NaN for missing values."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearleaf.data.frames import MIN_ELEMENTS_FOR_THREADS, select_matrix_dtype, to_table
from nearleaf.data.parsing.settings import ParseSettings, get_feature_na_values
from nearleaf.data.parsing.strings import normalize_whitespace
from nearleaf.data.schema import UNSEEN, Feature, Schema
from nearleaf.data.table import (
    Column,
    ColumnType,
    Matrix,
    Table,
    convert_seconds_to_days,
    make_casefold_key,
    make_name_index,
    match_names,
)
from nearleaf.data.text_columns import mask_na_numbers, parse_text_column
from nearleaf.data.vectors import count_elements, make_length_error, split_element_name
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_count, format_list, suggest_name, warn
from nearleaf.runtime.threads import make_slices, map_threaded

ELEMENTS_PER_CHECK = 1 << 18  # keeps the temporary mask in cache
MAX_FLOAT32_INTEGER = 1 << 24

# A column can replace a feature of another type with the same unit.
_UNITS = {
    **dict.fromkeys((ColumnType.NUMBER, ColumnType.BOOLEAN), "none"),
    **dict.fromkeys((ColumnType.DATE, ColumnType.PERIOD), "days"),
    **dict.fromkeys((ColumnType.TIME, ColumnType.DURATION), "seconds"),
}


@dataclass
class EncodingWarnings:
    """Counts, by column name, of values that did not occur in training. Such rows still get a prediction."""

    unseen_counts: Counter[str] = field(default_factory=Counter)
    missing_counts: Counter[str] = field(default_factory=Counter)  # only for features with `has_no_missing`

    def get_diagnostics(self) -> list[Diagnostic]:
        conditions = (
            ("unseen_values", self.unseen_counts, "value", "that training never saw"),
            ("new_missing_values", self.missing_counts, "missing cell", "where training had none"),
        )
        return [
            Diagnostic(code, f"Found {format_count(counts.total(), noun)} {clause}, in {format_list(counts)}.")
            for code, counts, noun, clause in conditions
            if counts
        ]


def encode_table(
    schema: Schema,
    data: Any,
    *,
    required_mask: np.ndarray | None = None,
    encoding_warnings: EncodingWarnings | None = None,
    model_name: str = "the model",
    thread_count: int = 1,
) -> Matrix:
    """Encode rows for prediction. The result may be the caller's own array, in any memory order, or sparse.

    A feature that is False in `required_mask` may be absent. Unseen and newly missing values are counted in
    `encoding_warnings` or, if that is None, reported as warnings.
    """
    table = to_table(data, schema.casefold_names if schema.input_names else None, thread_count)
    if not len(table):
        raise make_no_rows_error(table)
    source_indices = match_columns(schema, table, required_mask, model_name)
    matrix, unseen_counts = _build_matrix(schema, table, source_indices, thread_count)
    is_integral = table.block is None and _has_only_integers(table)
    missing_counts = None if is_integral else count_missing(schema, matrix, thread_count)
    if unseen_counts or missing_counts is not None:
        collected = encoding_warnings or EncodingWarnings()
        for name, count in unseen_counts.items():  # a tree's file may omit the categories of an unused feature
            if required_mask is None or required_mask[schema.names.index(name)]:
                collected.unseen_counts[name] += count
        if missing_counts is not None:
            for index in np.flatnonzero(missing_counts).tolist():
                if source_indices is None or source_indices[index] is not None:
                    name, count = schema.names[index], int(missing_counts[index])
                    count -= unseen_counts.get(name, 0) if index in schema.ordered_categories else 0
                    collected.missing_counts.update({name: count} if count else {})
        if encoding_warnings is None:
            for diagnostic in collected.get_diagnostics():
                warn(diagnostic.message)
    return matrix


def build_training_matrix(schema: Schema, table: Table, thread_count: int) -> Matrix:
    """Encode the table, or a partition of the table, from which `schema` was inferred."""
    source_indices = schema.input_indices.tolist() if schema.dropped_columns else None
    return _build_matrix(schema, table, source_indices, thread_count)[0]


def make_no_rows_error(table: Table) -> InputError:
    return InputError(f"X has no rows: found 0 sample(s) (shape={table.shape}) while a minimum of 1 is required.")


def format_absent_columns(absent_names: Sequence[str], unused_names: Collection[str], location: str = "") -> str:
    """Return the error message for required columns that are absent, with a suggestion from `unused_names`."""
    noun = "column" if len(absent_names) == 1 else "columns"
    hint = f" {suggest_name(absent_names[0], unused_names)}" if unused_names else ""
    return f"The model needs the {noun} {format_list(absent_names)}, not found{location}.{hint}"


def count_missing(schema: Schema, matrix: Matrix, thread_count: int) -> np.ndarray | None:
    """Return the NaN count of each feature with `has_no_missing` (0 for the others), or None if there is no NaN.

    Infinity raises InputError, because it has no distance or midpoint.
    """
    if matrix.dtype == np.uint8:
        return None
    if not isinstance(matrix, np.ndarray):
        if not np.isfinite(matrix.data).all():
            raise InputError("Sparse input contains NaN or infinity. Only dense input can have missing values.")
        return None
    if matrix.size <= ELEMENTS_PER_CHECK:
        return _count_batch_missing(schema, matrix, 0)
    batches = make_slices(len(matrix), max(16, ELEMENTS_PER_CHECK // matrix.shape[1]))
    results = map_threaded(lambda rows: _count_batch_missing(schema, matrix[rows], rows.start), batches, thread_count)
    counts = [result for result in results if result is not None]
    return np.sum(counts, axis=0) if counts else None


def _has_only_integers(table: Table) -> bool:
    return all(column.type is ColumnType.NUMBER and column.values.dtype.kind != "f" for column in table.columns)


def _count_batch_missing(schema: Schema, rows: np.ndarray, row_offset: int) -> np.ndarray | None:
    if np.count_nonzero(np.isfinite(rows)) == rows.size:
        return None
    if (is_infinite := np.isinf(rows)).any():
        row, feature = np.argwhere(is_infinite)[0]
        raise InputError(
            f"Column {schema.names[feature]!r} contains infinity, in row {row_offset + row + 1:,} counting from 1. "
            "Replace it with a finite number or a missing value."
        )
    counts, mask = np.zeros(len(schema), np.int64), schema.has_no_missing
    counts[mask] = np.isnan(rows if mask.all() else rows[:, mask]).sum(axis=0)
    return counts


def match_columns(
    schema: Schema, table: Table, required_mask: np.ndarray | None, model_name: str
) -> list[int | None] | None:
    """Return each feature's column index in `table`, or None if the columns are exactly the features."""
    if not (table.has_names and schema.input_names):
        if table.shape[1] == len(schema):
            return None
        if table.shape[1] == schema.input_count:
            return schema.input_indices.tolist()
        expected = f"{model_name} is expecting {schema.input_count} features as input"
        raise InputError(f"X has {table.shape[1]} features, but {expected}.")
    if table.names == schema.names:
        return None
    indices = match_names(schema.names, make_name_index(table.names), schema.input_names)
    if schema.vector_lengths:
        _match_vectors(schema, table, indices)
    absent = [j for j, index in enumerate(indices) if index is None and (required_mask is None or required_mask[j])]
    if absent:
        unused_names = [name for name in table.names if name not in schema.input_names]
        raise InputError(format_absent_columns([schema.names[j] for j in absent], unused_names))
    return indices


def _match_vectors(schema: Schema, table: Table, indices: list[int | None]) -> None:
    """Check the lengths of embedding columns. One that holds no vector stands for all its elements in `indices`."""
    lengths = {make_casefold_key(name): length for name, length in count_elements(table.names).items()}
    for name, expected_length in schema.vector_lengths.items():
        if (length := lengths.get(make_casefold_key(name), expected_length)) != expected_length:
            raise make_length_error(f"Column {name!r}", length, expected_length, "each in training")
        if (index := table.find_column_index(name)) is not None and table.columns[index].is_all_missing:
            for j, feature_name in enumerate(schema.names):
                if indices[j] is None and split_element_name(feature_name)[0] == name:
                    indices[j] = index


def _build_matrix(
    schema: Schema, table: Table, source_indices: Sequence[int | None] | None, thread_count: int
) -> tuple[Matrix, dict[str, int]]:
    """Return the matrix, and the count of unseen values by column name. `source_indices` is from `match_columns`."""
    if table.block is not None and not schema.has_categories_or_dates and not schema.parse_settings.get("missing"):
        if source_indices is None:
            return table.block, {}
        if None not in source_indices:
            return table.block[:, source_indices], {}
    columns: Sequence[Column | None] = table.columns
    if source_indices is not None:
        columns = [None if index is None else columns[index] for index in source_indices]
    features, indices = schema.features, range(len(schema))
    thread_count = thread_count if len(table) * len(schema) > MIN_ELEMENTS_FOR_THREADS else 1
    is_float32 = all(map_threaded(lambda j: _is_float32_exact(features[j], columns[j]), indices, thread_count))
    matrix = np.empty((len(table), len(schema)), np.float32 if is_float32 else np.float64, order="F")
    counts = map_threaded(lambda j: _encode_column(schema, j, columns[j], matrix[:, j]), indices, thread_count)
    return matrix, {feature.name: count for feature, count in zip(features, counts, strict=True) if count}


def _is_float32_exact(feature: Feature, column: Column | None) -> bool:
    if feature.categories or column is None:
        return len(feature.categories) < MAX_FLOAT32_INTEGER
    values = column.values
    if column.type is ColumnType.CATEGORY or select_matrix_dtype(values.dtype) is not np.float64:
        return column.type is not ColumnType.CATEGORY
    return values.dtype.kind != "f" and -MAX_FLOAT32_INTEGER <= values.min() <= values.max() <= MAX_FLOAT32_INTEGER


def _encode_column(schema: Schema, index: int, column: Column | None, out: np.ndarray) -> int:
    """Write the encoded values to `out`, and return the count of unseen values."""
    feature = schema.features[index]
    if column is None:
        out[:] = np.nan
    elif feature.type in (ColumnType.CATEGORY, ColumnType.ORDERED):
        return _encode_categories(schema, feature, column.to_categorical(), out)
    elif column.type is ColumnType.CATEGORY:
        out[:] = parse_text_column(column, feature, ParseSettings.from_json(schema.parse_settings)).values
    else:
        values, na_values = convert_values(column, feature), schema.parse_settings.get("missing")
        out[:] = mask_na_numbers(values, na_values) if na_values and feature.type is ColumnType.NUMBER else values
    return 0


def convert_values(column: Column, feature: Feature) -> np.ndarray:
    """Return the values of a non-categorical column in the unit of `feature`, or raise InputError."""
    if _UNITS[column.type] == _UNITS[feature.type] or column.is_all_missing:
        return column.values
    if feature.type is ColumnType.NUMBER and _UNITS[column.type] == "seconds":
        return convert_seconds_to_days(column.values)  # as parser version 1 learned times and durations
    raise InputError(f"Column {feature.name!r} held {feature.type}s in training, but now holds {column.type}s.")


def _encode_categories(schema: Schema, feature: Feature, column: Column, out: np.ndarray) -> int:
    codes: list[float] = [feature.get_code(category) for category in column.categories]
    if UNSEEN in codes:
        na_values = get_feature_na_values(schema, feature)
        for index in (index for index, code in enumerate(codes) if code == UNSEEN):
            text = str(column.categories[index])
            if schema.parse_settings:  # the rules of the training file apply to data frames too
                text = normalize_whitespace(text)
                codes[index] = feature.get_variant_code(text)
            if text.strip() in na_values:
                codes[index] = np.nan
    np.array([*codes, np.nan], out.dtype).take(column.values, out=out, mode="wrap")  # index -1 selects the NaN
    if UNSEEN not in codes:
        return 0
    is_unseen = out == UNSEEN
    if feature.type is ColumnType.ORDERED:  # an unseen category has no rank
        out[is_unseen] = np.nan
    return int(np.count_nonzero(is_unseen))
