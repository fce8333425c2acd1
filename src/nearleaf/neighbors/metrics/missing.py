"""The cost of a missing value: its expected distance term under its column's training distribution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearleaf.data.schema import UNSEEN
from nearleaf.neighbors.metrics.column_statistics import (
    Distribution,
    PartitionedRows,
    compute_distributions,
    compute_moments,
)

NO_SEGMENTS = np.empty((3, 0))


class MissingValueCost(NamedTuple):
    """The costs of one column. Each is stored as the unscaled difference whose term equals the expected term."""

    both_missing: float
    segments: np.ndarray = NO_SEGMENTS  # knots, heights and slopes of the piecewise linear cost against a known value
    mean: float = 0.0
    deviation: float = 0.0
    probabilities: np.ndarray = np.empty(0)  # of each category


def fit_missing_costs(
    rows: PartitionedRows, columns: Sequence[int], category_counts: np.ndarray, p: float
) -> dict[int, MissingValueCost]:
    """Return the costs of `columns` under Euclidean (p = 2) or Manhattan (p = 1) distance."""
    counted_columns = [column for column in columns if category_counts[column] or p == 1]
    by_column = dict(zip(counted_columns, compute_distributions(rows, counted_columns), strict=True))
    costs = {j: _fit_categorical_cost(by_column[j], category_counts[j], p) for j in columns if category_counts[j]}
    if numeric := [column for column in columns if column not in costs]:
        for j, mean, deviation in zip(numeric, *compute_moments(rows, numeric), strict=True):
            if p == 1 and by_column[j].probabilities.any():
                costs[j] = _fit_absolute_difference_cost(by_column[j], mean)
            else:
                costs[j] = MissingValueCost(2**0.5 * float(deviation), NO_SEGMENTS, mean, deviation)
    return costs


def _fit_categorical_cost(distribution: Distribution, category_count: int, p: float) -> MissingValueCost:
    probabilities = np.zeros(category_count)
    probabilities[distribution.values.astype(np.int64)] = distribution.probabilities
    mismatch_probabilities = np.maximum(
        0, 1 - np.concatenate([[(probabilities * probabilities).sum(), 0], probabilities])
    )
    differences = np.sqrt(mismatch_probabilities) if p == 2 else mismatch_probabilities
    segments = np.array([np.arange(UNSEEN, category_count), differences[1:], np.zeros(category_count + 1)])
    return MissingValueCost(differences[0], segments, probabilities=probabilities)


def _fit_absolute_difference_cost(distribution: Distribution, mean: float) -> MissingValueCost:
    """E|X - v| is linear in v between adjacent values of X, with slope P(X <= v) - P(X > v)."""
    values, probabilities = distribution
    below, above = probabilities.cumsum()[:-1], probabilities[::-1].cumsum()[::-1][1:]
    half_steps = np.diff(values / 2)
    from_below, from_above = (half_steps * below).cumsum(), (half_steps * above)[::-1].cumsum()[::-1]
    max_float = np.finfo(np.float64).max
    heights = 2 * np.minimum(np.append(0, from_below) + np.append(from_above, 0), max_float / 2)
    slopes = np.concatenate([[-1], below - above, [1]])
    segments = np.array([np.append(values[0], values), np.append(heights[0], heights), slopes])
    return MissingValueCost((heights * probabilities).sum(), segments, mean)
