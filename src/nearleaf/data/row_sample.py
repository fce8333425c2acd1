"""A random sample of rows, and the pairs of them that are adjacent in one column's order."""

import math
from typing import NamedTuple

import numpy as np

from nearleaf.data.table import Column, ColumnType

MIN_SAMPLE_ROWS = 2_000
SAMPLE_ROWS_PER_ROOT = 20  # times the root of the row count; values that occur twice then give about 200 sampled pairs


class AdjacentPairs(NamedTuple):
    """Indices into the sample, of rows that are consecutive when it is sorted by one column."""

    first: np.ndarray
    second: np.ndarray
    is_equal: np.ndarray  # whether the pair has the same value


def sample_row_indices(row_count: int) -> np.ndarray:
    """Return distinct row indices in random order, which a stable sort keeps among equal values."""
    size = max(MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_ROOT * math.isqrt(row_count))
    return np.random.default_rng(0).choice(row_count, min(size, row_count), replace=False)


def take_numeric_values(column: Column, rows: np.ndarray | slice) -> np.ndarray:
    """Return the values or category codes at `rows` as float64, with NaN for missing."""
    values = column.values[rows].astype(np.float64)
    return np.where(values < 0, np.nan, values) if column.type is ColumnType.CATEGORY else values


def make_adjacent_pairs(values: np.ndarray) -> AdjacentPairs:
    """Return the pairs of `values`, without NaN."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(values == values)]
    return AdjacentPairs(order[:-1], order[1:], values[order[:-1]] == values[order[1:]])


def compute_mismatch_rate(codes: np.ndarray) -> float:
    """Return the probability that two random rows have different `codes`."""
    fractions = np.bincount(codes) / len(codes)
    return float(1 - fractions @ fractions)
