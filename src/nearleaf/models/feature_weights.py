"""Resolve the parameter `feature_weights` to one multiplier of each feature's differences."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.frames import select_matrix_dtype
from nearleaf.data.schema import Schema
from nearleaf.data.table import Matrix, find_name_index, make_name_index
from nearleaf.data.targets import ClassTarget
from nearleaf.errors import InputError, format_list, suggest_name
from nearleaf.kernels.trees.arithmetic import GAIN_TOLERANCE
from nearleaf.models.params import LEARNED

GAIN_POWERS = {"gain": 1.0, "sqrt_gain": 0.5}


def is_learned(feature_weights: Any) -> bool:
    return isinstance(feature_weights, str) and feature_weights in (*GAIN_POWERS, LEARNED)


def resolve_feature_weights(
    feature_weights: Any, schema: Schema, compute_gains: Callable[[], np.ndarray]
) -> np.ndarray | None:
    """Return one weight per feature, or None for all ones. `compute_gains` is called only for gain weights.

    "learned" also gives None: those weights come with a transform, from `learn_dataset_metric`.
    """
    if feature_weights is None or (isinstance(feature_weights, str) and feature_weights == LEARNED):
        return None
    if is_learned(feature_weights):
        return compute_gain_weights(compute_gains(), feature_weights)
    if isinstance(feature_weights, str):
        raise InputError(
            f"feature_weights must be {format_list([*GAIN_POWERS, LEARNED])}, one number for each column, or "
            f"{{name: number}}, not {feature_weights!r}."
        )
    if isinstance(feature_weights, Mapping) or hasattr(feature_weights, "to_dict"):  # such as a pandas Series
        by_name = dict(feature_weights)
        if isinstance(feature_weights, Mapping) or all(isinstance(name, str) for name in by_name):
            feature_weights = _order_by_column(by_name, schema)
    return check_column_weights("feature_weights", feature_weights, schema)


def compute_feature_gains(dataset: Dataset, thread_count: int = 1) -> np.ndarray:
    """Return each column's information gain in bits, summed over the outputs."""
    matrix, counts, weights = dataset.matrix, dataset.schema.category_counts, dataset.sample_weight
    if not isinstance(matrix, np.ndarray):
        return np.sum([_compute_presence_gains(matrix, target, weights) for target in dataset.targets], axis=0)
    from nearleaf.trees.information_gain import compute_information_gains

    matrix = np.asarray(matrix, select_matrix_dtype(matrix.dtype))  # the tree kernels read no float16 or int8
    gains = [
        compute_information_gains(matrix, counts, target.codes, len(target.classes), weights, thread_count)
        for target in dataset.targets
    ]
    return np.sum(gains, axis=0)


def _compute_presence_gains(matrix: Matrix, target: ClassTarget, weights: np.ndarray | None) -> np.ndarray:
    """Return the gain of each sparse column's nonzero indicator, in time linear in the (class, column) pairs stored."""
    from scipy.sparse import csr_array
    from scipy.special import entr

    row_count, column_count = matrix.shape
    fractions = np.full(row_count, 1 / row_count) if weights is None else weights / weights.sum()
    by_class = csr_array((fractions, (target.codes, np.arange(row_count))), (len(target.classes), row_count))
    pairs = (by_class @ (matrix != 0)).tocoo()

    def compute_split_entropy(present: np.ndarray, total: np.ndarray | float) -> np.ndarray:
        return entr(present) + entr(np.maximum(total - present, 0)) - entr(total)

    overall = compute_split_entropy(np.bincount(pairs.col, pairs.data, column_count), 1.0)
    within_classes = compute_split_entropy(pairs.data, target.sum_class_weights(fractions)[pairs.row])
    return (overall - np.bincount(pairs.col, within_classes, column_count)) / np.log(2)


def compute_gain_weights(gains: np.ndarray, feature_weights: str) -> np.ndarray | None:
    """Return weights scaled so that the highest gain has 1, or None (all ones) if every gain is 0."""
    gains = np.where(gains > GAIN_TOLERANCE, gains, 0)
    return (gains / gains.max()) ** GAIN_POWERS[feature_weights] if gains.any() else None


def check_column_weights(parameter: str, value: Any, schema: Schema) -> np.ndarray:
    """Validate `value`, which has one weight per input column or per feature, and return the features' weights."""
    try:
        weights = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{parameter} must hold numbers.") from None
    if weights.shape == (schema.input_count,):
        weights = weights[schema.input_indices]
    elif weights.shape != (len(schema),):
        raise InputError(f"{parameter} has shape {weights.shape}, but there are {schema.input_count:,} columns.")
    if len(invalid_indices := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        name, weight = schema.names[invalid_indices[0]], weights[invalid_indices[0]]
        raise InputError(f"{parameter} must be finite and not negative, but column {name!r} has {weight}.")
    if not weights.any():
        raise InputError(f"{parameter} is zero for every column, so every distance would be 0.")
    return weights


def _order_by_column(by_name: Mapping[Any, Any], schema: Schema) -> list[Any]:
    """Return the weights in column order. A column that `by_name` omits has weight 1."""
    names = schema.input_names or schema.names
    indices, weights = make_name_index(names), [1.0] * len(names)
    for name, weight in by_name.items():
        index = find_name_index(name, indices) if isinstance(name, str) else name
        if index is None or index not in range(len(names)):
            raise InputError(f"feature_weights names no column: {name!r}. {suggest_name(str(name), names)}")
        weights[int(index)] = weight
    return weights
