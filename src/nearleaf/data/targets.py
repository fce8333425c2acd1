"""Class targets, sample weights and class weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearleaf.data.frames import is_dask_collection, is_sparse
from nearleaf.data.parsing.numbers import is_plain_number
from nearleaf.data.series import to_column
from nearleaf.data.table import Column, ColumnType, RowSelector, make_casefold_key
from nearleaf.errors import InputError, format_count, format_list

CLASS_TIE_TOLERANCE = 1e-9  # probabilities this close to the maximum are tied, so that rounding selects no class


@dataclass(frozen=True, eq=False)
class ClassTarget:
    """The class labels of one column of y."""

    classes: np.ndarray  # sorted, in the dtype of y
    codes: np.ndarray  # int32: each row's index in `classes`
    name: str | None = None

    def take(self, rows: RowSelector) -> "ClassTarget":
        """Return the labels of `rows`. All classes are kept, so that every fold has the same probability columns."""
        return ClassTarget(self.classes, self.codes[rows], self.name)

    def sum_class_weights(self, sample_weight: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.codes, sample_weight, len(self.classes)).astype(np.float64)

    def drop_absent_classes(self) -> "ClassTarget":
        is_present = self.sum_class_weights() > 0
        return ClassTarget(self.classes[is_present], (np.cumsum(is_present, dtype=np.int32) - 1)[self.codes], self.name)


def select_classes(probabilities: np.ndarray) -> np.ndarray:
    """Return the code of each row's most probable class. A tie goes to the lowest code."""
    return (probabilities >= probabilities.max(axis=-1, keepdims=True) - CLASS_TIE_TOLERANCE).argmax(axis=-1)


def find_class_code(label: object, classes: Sequence[object], option: str) -> int:
    """Return the index of the class that `label` names. `option` is the parameter name for the error message.

    The first comparison with exactly one match decides: by value, as a string, ignoring case, or as a number.
    """
    keys: list[Callable[[object], object]] = [lambda value: value, str, make_casefold_key, _make_numeric_key]
    for make_key in keys:
        if len(codes := [code for code, value in enumerate(classes) if make_key(value) == make_key(label)]) == 1:
            return codes[0]
    raise InputError(f"`{option}=` names no class: {label!r}. The classes are {format_list(classes)}.")


def _make_numeric_key(label: object) -> float | str:
    return float(text) if is_plain_number(text := str(label)) else text


def make_class_targets(y: Any) -> tuple[ClassTarget, ...]:
    """Return one target for each column of `y`."""
    if y is None:
        raise InputError("This classifier requires y to be passed, but the target y is None.")
    if is_sparse(y):
        y = y.toarray()
    elif is_dask_collection(y):
        y = y.compute()
    if isinstance(y, Column) or (len(getattr(y, "shape", ())) == 1 and not isinstance(y, np.ndarray)):
        name = getattr(y, "name", None)
        return (_make_class_target(y, name if isinstance(name, str) and name else None),)
    array = np.asarray(y)
    if array.ndim not in (1, 2):
        raise InputError(f"y must hold one label for each row, but its shape is {array.shape}.")
    # NumPy would convert a NaN among strings to the string "nan".
    labels = np.array(y, object) if array.dtype.kind == "U" and isinstance(y, list | tuple) else array
    return tuple(_make_class_target(column, None, array.dtype) for column in np.atleast_2d(labels.T))


def _make_class_target(labels: Any, name: str | None, dtype: np.dtype | None = None) -> ClassTarget:
    column = to_column(labels, "y")
    if count := int(np.count_nonzero(column.missing_mask)):
        raise InputError(f"The labels y contain NaN or are missing in {format_count(count, 'row')}. Drop those rows.")
    if column.type is ColumnType.CATEGORY:
        if len({isinstance(category, str) for category in column.categories}) > 1:
            raise InputError("The labels y mix text and numbers. Convert them to one type.")
        categories = np.array(column.categories, object)
        order = np.argsort(categories)
        classes, codes = categories[order], np.argsort(order).astype(np.int32)[column.values]
        if len(classes) and not isinstance(classes[0], str):
            classes = np.array(classes.tolist())
    else:
        if np.isinf(column.values).any():
            raise InputError("The labels y contain infinity.")
        if column.type is ColumnType.NUMBER and column.values.dtype.kind == "f" and (column.values % 1).any():
            raise InputError("Unknown label type: continuous. The labels y are measurements, not classes.")
        classes, codes = _factorize_labels(np.asarray(labels))
    return ClassTarget(classes if dtype is None else classes.astype(dtype), codes, name).drop_absent_classes()


def _factorize_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a sorted superset of the classes, and each label's index in it. Small integers need no sort."""
    if labels.dtype.kind in "iu" and len(labels) and labels.min() >= 0 and (maximum := int(labels.max())) < 1 << 16:
        return np.arange(maximum + 1).astype(labels.dtype), labels.astype(np.int32)
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels).astype(np.int32)


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return `sample_weight` as a new float64 array of shape (row_count,), or None."""
    if sample_weight is None:
        return None
    try:
        weights = np.array(np.asarray(sample_weight), np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError("sample_weight must hold numbers within the range of float64.") from None
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {row_count} rows.")
    if (weights < 0).any() or not np.isfinite(weights.sum()):
        raise InputError("sample_weight must be finite and not negative.")
    return weights


def normalize_sample_weight(sample_weight: np.ndarray | None, mean: float | None = None) -> np.ndarray | None:
    """Return positive weights scaled up to a mean of at least 1, or None if they are all ones.

    For one partition of the rows, pass the `mean` of all partitions.
    """
    if sample_weight is None:
        return None
    sample_weight = sample_weight / min(1.0, mean or sample_weight.mean())
    return None if (sample_weight == 1).all() else sample_weight


def compute_class_weights(class_weight: Any, classes: np.ndarray, weight_sums: np.ndarray) -> np.ndarray | None:
    """Return each class's multiplier for None, "balanced" or {class: weight}. `weight_sums` is by class."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        is_present = weight_sums > 0
        return np.divide(weight_sums.sum() / is_present.sum(), weight_sums, out=np.ones(len(classes)), where=is_present)
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be None, "balanced" or {{class: weight}}, not {class_weight!r}.')
    labels = classes.tolist()
    # A fold may lack a class, so an unknown key is an error only if some class has no key.
    if (unknown := set(class_weight) - set(labels)) and set(labels) - set(class_weight):
        raise InputError(f"class_weight names {format_list(unknown)}, but the classes are {format_list(labels)}.")
    try:
        weights = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError("class_weight must give each class a number within the range of float64.") from None
    if not np.isfinite(weights).all() or (weights < 0).any() or not (weights * weight_sums).any():
        raise InputError("class_weight must be finite, not negative, and above zero for some class.")
    return weights
