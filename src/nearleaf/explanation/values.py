"""Decoding of encoded rows and values into the values that the user supplied."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearleaf.data.schema import UNSEEN, Feature, Schema
from nearleaf.data.table import Column, ColumnType, Matrix, Table
from nearleaf.document import Text
from nearleaf.explanation.formatting import TEMPORAL_TYPES, format_value
from nearleaf.explanation.translator import Translator

FLOAT64_DIGITS = 15


@dataclass(frozen=True, eq=False)
class Query:
    """One row to classify."""

    schema: Schema
    table: Table  # the input table
    matrix: Matrix  # the encoded table
    index: int  # row index in table and matrix
    row_number: int | None  # 1-based number for display; None for a standalone row

    @property
    def encoded(self) -> Matrix:
        """The encoded row as a matrix of shape (1, feature_count)."""
        return self.matrix[self.index : self.index + 1]

    @cached_property
    def values(self) -> np.ndarray:
        return to_dense(self.encoded)[0]

    @cached_property
    def identifier(self) -> Any:
        indices = (self.table.find_column_index(name) for name in self.schema.dropped_columns)
        index = next((index for index in indices if index is not None), None)
        return None if index is None else get_json_value(self.table.columns[index], self.index)

    def get_value(self, feature: int) -> Any:
        if not self.is_unseen(feature):
            return decode_value(self.schema.features[feature], self.values[feature])
        if self.table.has_names and self.schema.input_names:
            return get_json_value(self.table.column(self.schema.names[feature]), self.index)
        index = feature if self.table.shape[1] == len(self.schema) else self.schema.input_indices[feature]
        return get_json_value(self.table.columns[index], self.index)

    def format_value(self, feature: int, tr: Translator) -> Text:
        if self.is_unseen(feature):
            return tr("unseen_value", value=str(self.get_value(feature)))
        return format_encoded_value(self.schema.features[feature], self.values[feature], tr)

    def is_unseen(self, feature: int) -> bool:
        return feature in self.schema.categories and self.values[feature] == UNSEEN


def to_dense(rows: Matrix) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def restore_float32(value: Any) -> Any:
    """Return `value` as float32 if it was upcast from one, so that 0.1 does not print as 0.10000000149011612."""
    with np.errstate(over="ignore"):
        narrowed = np.float32(value)
    return narrowed if narrowed == value and len(str(value)) > FLOAT64_DIGITS else value


def format_encoded_value(feature: Feature, value: float, tr: Translator) -> str:
    if np.isnan(value):
        return tr.format_plain("missing_value")
    return format_value(feature, restore_float32(value) if feature.type is ColumnType.NUMBER else value)


def decode_value(feature: Feature, value: float) -> Any:
    """Return the JSON-serializable original of an encoded `value`."""
    if np.isnan(value):
        return None
    if feature.categories:
        return to_json_label(feature.categories[int(value)])
    if feature.type in TEMPORAL_TYPES:
        return format_value(feature, value)
    return bool(value) if feature.type is ColumnType.BOOLEAN and value in (0, 1) else float(str(restore_float32(value)))


def to_json_label(label: Any) -> Any:
    """Return `label` as an int, finite float, bool or str. JSON has no infinity."""
    if isinstance(label, np.generic) and label.dtype.kind not in "Mm":
        label = label.item()
    return label if type(label) in (int, bool) or (type(label) is float and np.isfinite(label)) else str(label)


def get_json_value(column: Column, index: int) -> Any:
    """Return the JSON-serializable value of `column` at row `index`."""
    value = column.values[index]
    if column.type is ColumnType.CATEGORY:
        return None if value < 0 else to_json_label(column.categories[value])
    if column.type is ColumnType.NUMBER and float(value).is_integer():
        return int(value)
    return decode_value(Feature(column.name, column.type, (), column.value_format), value)


def select_top_indices(scores: np.ndarray, max_count: int) -> np.ndarray:
    """Return the indices of the `max_count` largest `scores`, in ascending index order."""
    return np.sort(np.argsort(-scores, kind="stable")[:max_count])
