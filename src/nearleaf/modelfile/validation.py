"""Validation of decoded model files. Kernels do no bounds checks, so every array is checked before one sees it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.encoding import count_missing
from nearleaf.data.parsing.formats import MINUTES_FIRST
from nearleaf.data.parsing.settings import DATE_ORDERS, DECIMAL_MARKS
from nearleaf.data.schema import PARSER_VERSION, Schema
from nearleaf.data.table import Category, Column, ColumnType, Matrix
from nearleaf.data.temporal import PERIOD_UNITS
from nearleaf.errors import InputError

ROW_DTYPES = np.uint8, np.int8, np.float16, np.float32, np.float64


def check_field(is_valid: Any, description: str) -> None:
    if not np.all(is_valid):
        raise InputError(f"It has invalid {description}.")


def to_tuple(values: list[Any]) -> tuple[Any, ...]:
    check_field(isinstance(values, list), "column names or categories")
    return tuple(values)


def check_schema(schema: Schema) -> None:
    input_count, names, indices = schema.input_count, schema.input_names, schema.input_indices
    check_field(type(input_count) is int and _is_vector(indices, np.int64) and len(indices), "column counts")
    check_field(_is_in_range(indices, 0, input_count) and (indices[1:] > indices[:-1]).all(), "column indices")
    check_field(_is_vector(schema.has_no_missing, bool, len(indices)), "missing-value flags")
    if names is None:
        check_field(input_count == len(indices), "column counts")
    else:
        check_field(_has_element_type(names, str) and len(names) == len(set(names)) == input_count, "column names")
    check_field([type(j) is int and 0 <= j < len(indices) for j in schema.column_types], "column types")
    for values in (*schema.categories.values(), *schema.ordered_categories.values()):
        check_field(_has_element_type(values, Category) and 0 < len(values) == len(set(values)), "categories")
    check_field(_has_element_type([*schema.dropped_columns, *schema.dropped_columns.values()], str), "dropped columns")
    check_field(isinstance(schema.parse_settings, dict), "parse settings")
    check_field(schema.parser_version in range(1, PARSER_VERSION + 1), "parser version")
    for convention, max_year, period_unit, is_localized in schema.value_formats.values():
        check_field(convention in (None, *DECIMAL_MARKS, *DATE_ORDERS, MINUTES_FIRST), "value formats")
        check_field(max_year is None or (type(max_year) is int and 1000 <= max_year <= 9999), "value formats")
        check_field(period_unit in (None, *PERIOD_UNITS) and type(is_localized) is bool, "value formats")


def check_classes(classes: Any, target_name: Any) -> None:
    check_field(isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes), "classes")
    check_field(classes.dtype != object or _has_element_type(classes.tolist(), Category), "classes")
    check_field((classes[1:] > classes[:-1]).all() and isinstance(target_name, str | None), "classes")


def check_feature_weights(weights: Any, feature_count: int) -> None:
    if weights is not None:
        is_finite = _is_vector(weights, np.float64, feature_count) and np.isfinite(weights).all()
        check_field(is_finite and weights.min() >= 0, "feature weights")


def check_dataset(dataset: Dataset) -> None:
    row_count, indices = len(dataset), dataset.original_indices
    missing = count_missing(dataset.schema, dataset.matrix, 1)
    check_field(row_count and (missing is None or not missing[dataset.schema.has_no_missing].any()), "training rows")
    if (target := dataset.numeric_target) is not None:
        values = target.values
        check_field(values.dtype == np.float64 and values.ndim in (1, 2) and len(values) == row_count, "target values")
        check_field(values.size and np.isfinite(values).all() and isinstance(target.name, str | None), "target values")
    for y in dataset.targets:
        check_classes(y.classes, y.name)
        check_field(_is_vector(y.codes, np.int32, row_count) and _is_in_range(y.codes, 0, len(y.classes)), "labels")
    for weights in (each for each in (dataset.sample_weight, dataset.raw_sample_weight) if each is not None):
        is_positive = _is_vector(weights, np.float64, row_count) and weights.min() > 0
        check_field(is_positive and np.isfinite(weights.sum()), "sample weights")
    if indices is not None:
        check_field(_is_vector(indices, np.int64, row_count) and indices.min() >= 0, "row indices")
        check_field(indices.max() < dataset.count_input_rows() < 1 << 62, "row indices")
    counts = dataset.input_row_count, dataset.removed_row_count
    check_field([type(count) is int and count >= 0 for count in counts], "row counts")
    if dataset.identifiers is not None:
        _check_identifiers(dataset.identifiers, row_count)


def make_dense_matrix(matrix: np.ndarray, schema: Schema) -> Matrix:
    check_field(matrix.dtype in ROW_DTYPES and matrix.shape[1:] == (len(schema),), "rows")
    for j, categories in {**schema.categories, **schema.ordered_categories}.items():
        codes = matrix[:, j][~np.isnan(matrix[:, j])]
        check_field(_is_in_range(codes, 0, len(categories)) and (codes == np.floor(codes)).all(), "category codes")
    return np.require(matrix, requirements=["C", "A"])  # an earlier format may be mapped at an unaligned address


def make_sparse_matrix(values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, schema: Schema) -> Matrix:
    from scipy.sparse import csr_array

    check_field(values.dtype in (np.float32, np.float64) and not schema.column_types, "sparse rows")
    check_field(indices.dtype.kind == indptr.dtype.kind == "i" and (indptr[1:] >= indptr[:-1]).all(), "sparse rows")
    matrix = csr_array((values, indices, indptr), shape=(len(indptr) - 1, len(schema)))
    matrix.check_format(full_check=True)
    check_field(matrix.has_canonical_format, "sparse rows")
    return matrix


def _check_identifiers(column: Column, row_count: int) -> None:
    values, categories = column.values, column.categories
    is_numeric_vector = values.shape == (row_count,) and values.dtype.kind in "iuf"
    check_field(isinstance(column.name, str) and is_numeric_vector, "identifiers")
    if column.type is ColumnType.CATEGORY:
        check_field(isinstance(categories, list) and _has_element_type(categories, Category), "identifiers")
        check_field(values.dtype.kind != "f" and _is_in_range(values, -1, len(categories)), "identifiers")


def _is_vector(array: Any, dtype: type, length: int | None = None) -> bool:
    return isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype == dtype and length in (None, len(array))


def _has_element_type(values: Iterable[Any], expected_type: Any) -> bool:
    return all(isinstance(value, expected_type) for value in values)


def _is_in_range(values: np.ndarray, start: int, stop: int) -> bool:
    return not len(values) or bool(start <= values.min() and values.max() < stop)
