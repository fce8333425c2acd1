"""The stored form of a model's training rows."""

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.frames import is_sparse
from nearleaf.data.numeric_target import NumericTarget
from nearleaf.data.schema import Schema
from nearleaf.data.table import Column, ColumnType, Matrix
from nearleaf.data.targets import ClassTarget
from nearleaf.errors import InputError
from nearleaf.modelfile import validation
from nearleaf.modelfile.keys import KeyTable, Stored

TARGET_KEYS = KeyTable({"classes": "classes", "codes": "codes", "name": "name"})
NUMERIC_TARGET_KEYS = KeyTable({"values": "values", "name": "name"})
HISTORY_KEYS = KeyTable(
    {
        "input_row_count": "input_row_count",
        "removed_row_count": "removed_row_count",
        "raw_sample_weight": "raw_sample_weight",
    },
    defaults={"input_row_count": 0, "removed_row_count": 0, "raw_sample_weight": None},
)
COLUMN_KEYS = KeyTable(
    {
        "name": "name",
        "type": "type",
        "values": "values",
        "categories": "categories",
        "is_declared": "is_declared",
        "is_text": "is_text",
    }
)
_ROW_ARRAY_KEYS = ("matrix", "sample_weight", "original_indices")


def encode_dataset(dataset: Dataset) -> Stored:
    matrix, indices = dataset.matrix, dataset.original_indices
    if is_sparse(matrix):
        matrix = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return {
        "matrix": matrix,
        "targets": [TARGET_KEYS.encode(y) for y in dataset.targets],
        "sample_weight": dataset.sample_weight,
        "original_indices": None if indices is None else indices.astype(np.int64),
        "identifiers": None if dataset.identifiers is None else _encode_column(dataset.identifiers),
        "numeric_target": dataset.numeric_target and NUMERIC_TARGET_KEYS.encode(dataset.numeric_target),
        **HISTORY_KEYS.encode(dataset),
    }


def decode_dataset(stored: Stored, schema: Schema) -> Dataset:
    numeric_target = stored.get("numeric_target")
    dataset = Dataset(
        schema=schema,
        matrix=_decode_matrix(stored["matrix"], schema),
        targets=tuple(ClassTarget(**TARGET_KEYS.decode(y)) for y in stored["targets"]),
        sample_weight=stored["sample_weight"],
        original_indices=stored["original_indices"],
        identifiers=None if stored["identifiers"] is None else _decode_column(stored["identifiers"]),
        numeric_target=None if numeric_target is None else NumericTarget(**NUMERIC_TARGET_KEYS.decode(numeric_target)),
        **HISTORY_KEYS.decode(stored),
    )
    validation.check_dataset(dataset)
    return dataset


def count_rows(stored: Stored) -> int:
    return len(stored["targets"][0]["codes"])


def slice_rows(stored: Stored, rows: slice) -> Stored:
    """Return a stored dense dataset with a copy of only these `rows`, and no identifiers."""
    if not isinstance(stored["matrix"], np.ndarray):
        raise InputError("Its training rows are sparse, and cannot be partitioned.")
    arrays = {key: None if stored[key] is None else stored[key][rows].copy() for key in _ROW_ARRAY_KEYS}
    targets = [target | {"codes": target["codes"][rows].copy()} for target in stored["targets"]]
    return stored | arrays | {"targets": targets, "identifiers": None, "raw_sample_weight": None}


def _decode_matrix(stored: np.ndarray | Stored, schema: Schema) -> Matrix:
    if isinstance(stored, np.ndarray):
        return validation.make_dense_matrix(stored, schema)
    return validation.make_sparse_matrix(stored["data"], stored["indices"], stored["indptr"], schema)


def _encode_column(column: Column) -> Stored:
    """Integers that float64 would round are stored as categories."""
    return COLUMN_KEYS.encode(column if column.exact_values is None else column.to_categorical())


def _decode_column(stored: Stored) -> Column:
    return Column(**COLUMN_KEYS.decode(stored | {"type": ColumnType(stored["type"])}))
