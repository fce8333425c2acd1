"""Keep a schema equal to that of a refit, while rows are added and removed.

Between queries, new categories are appended, so that no stored code changes. `normalize_dataset` then sorts them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.encoding import count_missing, match_columns
from nearleaf.data.parsing.missing import remove_na_categories
from nearleaf.data.parsing.settings import get_feature_na_values
from nearleaf.data.parsing.strings import make_match_key, normalize_whitespace
from nearleaf.data.schema import EMPTY_CATEGORIES, UNSEEN, Feature, Schema
from nearleaf.data.schema_inference import infer_schema, sort_categories
from nearleaf.data.table import Category, Column, ColumnType, Table
from nearleaf.errors import InputError, format_list
from nearleaf.neighbors.segments import Segment, SegmentedRows


def extend_schema(schema: Schema, table: Table, rows: SegmentedRows, model_name: str) -> tuple[Schema, SegmentedRows]:
    """Return `schema` with the new categories of `table`, and `rows` with any change of ranks that these cause."""
    incomplete = [] if table.block is not None else np.flatnonzero(~schema.has_no_missing).tolist()
    if not (feature_indices := sorted({*schema.categories, *schema.ordered_categories, *incomplete})):
        return schema, rows
    source_indices = match_columns(schema, table, None, model_name)
    features = schema.features
    for j in feature_indices:
        feature, column = features[j], table.columns[j if source_indices is None else source_indices[j] or 0]
        if feature.categories in ((), EMPTY_CATEGORIES):
            if (
                (feature.categories or column.type is not feature.type)
                and not column.is_all_missing
                and _is_all_missing(rows, j)
            ):
                schema = _replace_feature(schema, j, infer_schema(table.replace_columns([column]), True))
        elif added := _find_new_categories(schema, feature, column):
            if feature.type is ColumnType.ORDERED:
                schema, rows = _replace_order(schema, j, column, added, rows)
            else:
                schema = replace(schema, categories={**schema.categories, j: (*feature.categories, *added)})
    return schema, rows


def _find_new_categories(schema: Schema, feature: Feature, column: Column) -> list[Category]:
    """A model of a file reads missing-value markers and variant spellings as it did in that file."""
    known = set(feature.categories)
    added = [value for value in column.to_categorical().get_used_categories() if value not in known]
    if not schema.parse_settings:
        return added if schema.parser_version == 1 else remove_na_categories(added)
    na_values = get_feature_na_values(schema, feature)
    texts = ((value, normalize_whitespace(str(value))) for value in added if feature.get_code(value) == UNSEEN)
    return [
        value for value, text in texts if text not in na_values and make_match_key(text) not in feature.variant_codes
    ]


def _replace_feature(schema: Schema, index: int, inferred: Schema) -> Schema:
    """Return `schema` with the only feature of `inferred` as its feature `index`."""
    changes = {}
    for name in ("column_types", "categories", "ordered_categories", "value_formats"):
        entries = {j: value for j, value in getattr(schema, name).items() if j != index}
        changes[name] = dict(
            sorted((entries | dict(zip([index], getattr(inferred, name).values(), strict=False))).items())
        )
    return replace(schema, **changes)  # type: ignore[arg-type]


def _replace_order(
    schema: Schema, index: int, column: Column, added: list[Category], rows: SegmentedRows
) -> tuple[Schema, SegmentedRows]:
    old_order, order = schema.ordered_categories[index], tuple(column.categories)
    if not column.is_ordered or tuple(value for value in order if value in old_order) != old_order:
        raise InputError(
            f"Column {schema.names[index]!r} is ordered, and {format_list(added)} has no rank in it. Pass an ordered "
            "categorical column that lists the known and the new categories."
        )
    matrix = rows.matrix.copy()
    matrix[:, index] = _recode_categories(matrix[:, index], old_order, order)
    schema = replace(schema, ordered_categories={**schema.ordered_categories, index: order})
    return schema, SegmentedRows((Segment(matrix),))


def _recode_categories(codes: np.ndarray, old: Sequence[Category], new: Sequence[Category]) -> np.ndarray:
    new_codes = {value: code for code, value in enumerate(new)}
    return np.array([*(new_codes.get(value, np.nan) for value in old), np.nan])[_to_column_codes(codes)]


def _to_column_codes(codes: np.ndarray) -> np.ndarray:
    return np.nan_to_num(codes, nan=-1).astype(np.intp)


def _is_all_missing(rows: SegmentedRows, column: int) -> bool:
    """A numeric column with a value in the first row is decided without reading the others."""
    first = rows.segments[0]
    return (len(first.tombstones) > 0 or np.isnan(first.matrix[0, column])) and np.isnan(rows.matrix[:, column]).all()


def normalize_dataset(dataset: Dataset, thread_count: int) -> Dataset:
    """Return `dataset` with sorted categories, none of them unused, and with `has_no_missing` up to date."""
    schema, matrix = dataset.schema, dataset.matrix
    column_types, categories = dict(schema.column_types), {}
    for j, values in schema.categories.items():
        column = Column("", ColumnType.CATEGORY, _to_column_codes(matrix[:, j]), values)
        if not (used := sort_categories(column.get_used_categories())):
            del column_types[j]
            continue
        categories[j] = used
        if used != values:
            matrix = matrix.copy() if matrix is dataset.matrix else matrix  # an earlier version may still be in use
            matrix[:, j] = _recode_categories(matrix[:, j], values, used)
    schema = replace(schema, column_types=column_types, categories=categories)
    return replace(dataset, schema=record_missing_values(schema, matrix, thread_count, reset=True), matrix=matrix)


def record_missing_values(schema: Schema, rows: np.ndarray, thread_count: int, *, reset: bool = False) -> Schema:
    """Clear `has_no_missing` for the missing values of `rows`. With `reset`, set it for all other columns."""
    if reset:
        schema = replace(schema, has_no_missing=np.ones(len(schema), bool))
    counts = count_missing(schema, rows, thread_count)
    return schema if counts is None else replace(schema, has_no_missing=schema.has_no_missing & (counts == 0))
