"""Map rows to the points of neighbors/metrics/embedding.py."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors.distance import MIN_SAFE_TOTAL
from nearleaf.kernels.simd import vector
from nearleaf.kernels.simd.vector import LANES, load
from nearleaf.runtime.jit import kernel
from nearleaf.runtime.signatures import ArrayType, Float64Array, Float64Matrix, Int64Array


class EmbeddingLayout(NamedTuple):
    starts: Int64Array  # column j becomes coordinates starts[j] : starts[j + 1]
    vertex_counts: Int64Array  # by column; 0 for a numeric column, which is copied
    thresholds: Float64Matrix  # by column: a value's vertex is the number of thresholds below it
    vertices: Annotated[ndarray, ArrayType(np.float64, 3)]  # indexed by (vertex_count, vertex, coordinate)
    mean_point: Float64Array  # the coordinates of missing values
    missing_terms: Float64Array  # by column: a missing value's distance term in excess of its coordinates' terms
    unseen_terms: Float64Array
    min_seen_code: float  # a lower category code is unseen, and maps to the origin


@kernel
def embed_rows(layout: EmbeddingLayout, rows: Float64Matrix, points: Float64Matrix, terms: Float64Array) -> None:
    """Fill `points` and each row's extra distance `terms`. Both must be initialized to zero."""
    for i in range(len(rows)):
        point = points[i]
        for j in range(rows.shape[1]):
            value, vertex_count = rows[i, j], layout.vertex_counts[j]
            start, stop = layout.starts[j], layout.starts[j + 1]
            if value != value:
                for coordinate in range(start, stop):
                    point[coordinate] = layout.mean_point[coordinate]
                terms[i] += layout.missing_terms[j]
            elif vertex_count == 0:
                if start < stop:
                    point[start] = value
            elif value < layout.min_seen_code:
                terms[i] += layout.unseen_terms[j]
            else:
                vertex = 0
                for threshold_index in range(vertex_count - 1):
                    vertex += layout.thresholds[j, threshold_index] < value
                for coordinate in range(stop - start):
                    point[start + coordinate] = layout.vertices[vertex_count, vertex, coordinate]


@kernel
def scale_to_unit_norm(rows: Float64Matrix, multipliers: Float64Array) -> None:
    """Scale the columns of `rows` by `multipliers`, then each nonzero row to unit norm, in place."""
    for i in range(len(rows)):
        row, squares = rows[i], vector.make_zeros()
        for j in range(len(row)):
            row[j] *= multipliers[j]
        for first in range(0, len(row), LANES):
            values = load(rows, i, first, len(row))
            squares = squares + values * values
        square = vector.reduce_sum(squares)
        if not MIN_SAFE_TOTAL <= square < np.inf:
            max_magnitude = square = 0.0
            for value in row:
                max_magnitude = max(max_magnitude, abs(value))
            for j in range(len(row) if max_magnitude else 0):
                row[j] /= max_magnitude
                square += row[j] * row[j]
        scale = 1 / np.sqrt(square) if square else 0.0
        for j in range(len(row)):
            row[j] *= scale


@scale_to_unit_norm.register_fallback
def _scale_to_unit_norm_numpy(rows: ndarray, multipliers: ndarray) -> None:
    rows *= multipliers
    rows /= np.abs(rows).max(axis=1, keepdims=True, initial=5e-324)
    rows /= np.maximum(1, np.linalg.norm(rows, axis=1, keepdims=True))
