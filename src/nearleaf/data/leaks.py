"""Detect features that restate the class, such as a status that is recorded after the outcome."""

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.row_sample import compute_mismatch_rate, make_adjacent_pairs, sample_row_indices

MAX_MISMATCH_RATIO = 0.04  # of chance; this allows about 1% of the rows to contradict the column
MIN_CHANCE_MISMATCHES = 10
MIN_MISMATCHES_PER_CLASS = 4


def find_leaking_features(dataset: Dataset) -> list[str]:
    """Return the features in whose order adjacent rows nearly always have the same class, unless all are such."""
    if len(dataset.schema) < 2 or not isinstance(dataset.matrix, np.ndarray):
        return []
    rows = sample_row_indices(len(dataset))
    codes, sample = dataset.target.codes[rows], dataset.matrix[rows].T
    chance_rate, boundary_count = compute_mismatch_rate(codes), len(np.unique(codes)) - 1

    def restates_class(values: np.ndarray, is_categorical: bool) -> bool:
        first, second, is_equal = make_adjacent_pairs(np.where(values == values, values, np.inf))
        is_mismatch = codes[first] != codes[second]
        if is_categorical:  # category codes have no order, and a category that occurs once proves nothing
            is_mismatch = is_mismatch[is_equal]
        chance_count = chance_rate * len(is_mismatch)
        if 2 * len(is_mismatch) < len(rows) or chance_count < MIN_CHANCE_MISMATCHES:
            return False
        if chance_count < MIN_MISMATCHES_PER_CLASS * boundary_count:
            return False
        return is_mismatch.sum() <= MAX_MISMATCH_RATIO * chance_count + (0 if is_categorical else boundary_count)

    features = zip(dataset.schema.names, sample, dataset.schema.category_counts > 0, strict=True)
    names = [name for name, values, is_categorical in features if restates_class(values, is_categorical)]
    return names if len(names) < len(dataset.schema) else []
