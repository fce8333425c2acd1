"""The two pairwise loops of metric learning (neighbors/metrics/nca.py).

All arrays are int16, and `points` has shape (columns, rows). The queries are its first rows. The caller scales the
values so that no sum overflows. Integer sums are exact, so the compiler may vectorize them in any order.
"""

import numpy as np
from numpy import int16

from nearleaf.runtime.jit import kernel
from nearleaf.runtime.signatures import Int16Array, Int16Matrix


@kernel
def add_pair_distances(points: Int16Matrix, mismatch_costs: Int16Array, distances: Int16Matrix) -> None:
    """Add Manhattan distances to `distances`, by query and row. A numeric column has a negative mismatch cost."""
    for q in range(len(distances)):
        totals = distances[q]
        for j in range(len(points)):
            values, value, cost = points[j], points[j, q], mismatch_costs[j]
            if cost < 0:
                for i in range(len(values)):
                    totals[i] += max(values[i], value) - min(values[i], value)
            else:
                for i in range(len(values)):
                    totals[i] += cost * (values[i] != value)


@add_pair_distances.register_fallback
def _add_pair_distances_numpy(points: Int16Matrix, mismatch_costs: Int16Array, distances: Int16Matrix) -> None:
    for values, cost in zip(points, mismatch_costs, strict=True):
        queries = values[: len(distances), None]
        distances += np.abs(values - queries) if cost < 0 else cost * (values != queries)


@kernel
def add_pair_gradients(
    points: Int16Matrix,
    mismatch_costs: Int16Array,
    coefficients: Int16Matrix,
    row_sums: Int16Matrix,
    query_sums: Int16Matrix,
) -> None:
    """Add the gradient of sum(coefficients * distances), by column and row or query.

    For a numeric column it is the gradient by each point. For a categorical column, `query_sums` gets each query's
    part of the gradient by the mismatch cost.
    """
    for q in range(len(coefficients)):
        factors = coefficients[q]
        for j in range(len(points)):
            values, value, sums, total = points[j], points[j, q], row_sums[j], int16(0)
            if mismatch_costs[j] < 0:
                for i in range(len(values)):
                    term = int16(int16(factors[i] * (values[i] < value)) - int16(factors[i] * (values[i] > value)))
                    sums[i] -= term
                    total = int16(total + term)
            else:
                for i in range(len(values)):
                    total = int16(total + factors[i] * (values[i] != value))
            query_sums[j, q] += total


@add_pair_gradients.register_fallback
def _add_pair_gradients_numpy(
    points: Int16Matrix,
    mismatch_costs: Int16Array,
    coefficients: Int16Matrix,
    row_sums: Int16Matrix,
    query_sums: Int16Matrix,
) -> None:
    for j, values in enumerate(points):
        queries = values[: len(coefficients), None]
        if mismatch_costs[j] < 0:
            terms = coefficients * (queries - values).clip(int16(-1), int16(1))
            row_sums[j] -= terms.sum(axis=0, dtype=int16)
        else:
            terms = coefficients * (values != queries)
        query_sums[j] += terms.sum(axis=1, dtype=int16)
