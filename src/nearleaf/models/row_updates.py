"""Append to and delete from a dataset's per-row values: targets, identifiers and precomputed distances."""

from dataclasses import replace

import numpy as np

from nearleaf.data.numeric_target import NumericTarget
from nearleaf.data.table import Column, ColumnType, Matrix
from nearleaf.data.targets import ClassTarget
from nearleaf.errors import InputError


def append_labels(targets: tuple[ClassTarget, ...], added: tuple[ClassTarget, ...]) -> tuple[ClassTarget, ...]:
    if len(added) != len(targets):
        raise InputError(f"y has {len(added)} columns, but the model was fitted on {len(targets)}.")
    return tuple(map(_append_output_labels, targets, added))


def _append_output_labels(target: ClassTarget, added: ClassTarget) -> ClassTarget:
    classes, codes = target.classes, target.codes
    if isinstance(classes[0], str) != isinstance(added.classes[0], str):
        known, new = classes[:1].tolist()[0], added.classes[:1].tolist()[0]
        raise InputError(f"The labels y mix text and numbers: the model has the class {known!r}, and y has {new!r}.")
    added_codes = classes.searchsorted(added.classes)
    if (classes.take(added_codes, mode="clip") != added.classes).any():
        classes = np.union1d(classes, added.classes)
        codes, added_codes = classes.searchsorted(target.classes)[codes], classes.searchsorted(added.classes)
    return ClassTarget(classes, np.concatenate([codes, added_codes[added.codes]], dtype=np.int32), target.name)


def delete_labels(target: ClassTarget, indices: np.ndarray) -> ClassTarget:
    """Return `target` without the rows `indices`, and without those of their classes that have no other row."""
    codes, deleted_codes = np.delete(target.codes, indices), target.codes[indices]
    if len(indices) == 1 and (codes == deleted_codes[0]).any():  # faster than counting
        return replace(target, codes=codes)
    is_kept = np.ones(len(target.classes), bool)
    is_kept[deleted_codes] = False
    is_kept[codes] = True
    return ClassTarget(target.classes[is_kept], (is_kept.cumsum(dtype=np.int32) - 1)[codes], target.name)


def append_values(target: NumericTarget, added: NumericTarget) -> NumericTarget:
    if (added_count := added.values[0].size) != (output_count := target.values[0].size):
        raise InputError(f"y has {added_count} columns, but the model was fitted on {output_count}.")
    return replace(target, values=np.concatenate([target.values, added.values.reshape(-1, *target.values.shape[1:])]))


def append_identifiers(column: Column, added: Column | None, added_count: int) -> Column:
    """Return the concatenated column. `added` is None if the new rows have no identifiers. Categories may repeat."""
    if added is None:
        added = Column(column.name, ColumnType.NUMBER, np.full(added_count, np.nan))
    is_exact = column.exact_values is None and added.exact_values is None
    if is_exact and column.type is added.type is not ColumnType.CATEGORY:
        return replace(column, values=np.concatenate([column.values, added.values]))
    column, added = column.to_categorical(), added.to_categorical()
    added_codes = np.where(added.values < 0, -1, added.values.astype(np.int32) + len(column.categories))
    codes = np.concatenate([column.values, added_codes], dtype=np.int32)
    return replace(column, values=codes, categories=[*column.categories, *added.categories])


def delete_identifiers(column: Column, indices: np.ndarray) -> Column:
    exact_values = None if column.exact_values is None else np.delete(column.exact_values, indices)
    return replace(column, values=np.delete(column.values, indices), exact_values=exact_values)


def drop_unused_identifiers(column: Column | None) -> Column | None:
    """Return `column` without the categories of deleted rows."""
    if column is None or column.type is not ColumnType.CATEGORY:
        return column
    used, codes = np.unique(np.append(column.values, -1), return_inverse=True)
    categories = [column.categories[code] for code in used[1:].tolist()]
    return replace(column, values=codes[:-1].astype(np.int32) - 1, categories=categories)


def clear_unused_distances(matrix: Matrix, used_columns: np.ndarray) -> Matrix:
    """Return a copy of precomputed distances that has values only in `used_columns`. Its shape is unchanged."""
    is_used = np.isin(np.arange(matrix.shape[1]), used_columns)
    if isinstance(matrix, np.ndarray):
        return np.where(is_used, matrix, 0)
    is_kept = is_used[matrix.indices]
    offsets = np.append(0, is_kept.cumsum())[matrix.indptr]
    return type(matrix)((matrix.data[is_kept], matrix.indices[is_kept], offsets), matrix.shape)
