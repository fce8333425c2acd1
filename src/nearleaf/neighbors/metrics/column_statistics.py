"""Statistics of the training columns, merged from summaries of partitions.

Sums use fixed point, where addition is exact, so results are bit-identical for any row order, thread count and
partitioning. Every `columns` argument must be in ascending order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from nearleaf.kernels.neighbors.fixed_point import accumulate_moments, from_fixed_point, to_fixed_point
from nearleaf.runtime import threads

Summary = TypeVar("Summary")

ELEMENTS_PER_CHUNK = 1 << 19
ELEMENTS_PER_BLOCK = 1 << 14  # keeps the temporaries in cache
ELEMENTS_PER_STEP = 50  # NumPy's throughput per interpreted step of the compile policy
MAX_EXPONENT = 1000


class PartitionedRows(Protocol):
    """Training rows, in this process or on a cluster."""

    @property
    def column_count(self) -> int: ...

    def map_partitions(self, summarize: Callable[[np.ndarray, np.ndarray | None], Summary]) -> Sequence[Summary]:
        """Return `summarize(matrix, weights)` for every partition."""


@dataclass(frozen=True, eq=False)
class LocalRows:
    """Training rows in this process's memory."""

    matrix: np.ndarray
    weights: np.ndarray | None = None
    thread_count: int = 1

    @property
    def column_count(self) -> int:
        return self.matrix.shape[1]

    def map_partitions(self, summarize: Callable[[np.ndarray, np.ndarray | None], Summary]) -> Sequence[Summary]:
        def summarize_chunk(chunk: slice) -> Summary:
            return summarize(self.matrix[chunk], None if self.weights is None else self.weights[chunk])

        chunks = threads.make_slices(len(self.matrix), max(256, ELEMENTS_PER_CHUNK // self.column_count))
        return threads.map_threaded(summarize_chunk, chunks, self.thread_count)


class Moments(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray  # of the population


class Distribution(NamedTuple):
    values: np.ndarray  # distinct and sorted
    probabilities: np.ndarray


def compute_scales(rows: PartitionedRows, columns: Sequence[int], scale: str) -> np.ndarray:
    """Return each column's standard deviation (scale="standard") or range, and 1 for a constant column."""
    if scale == "standard":
        scales = compute_moments(rows, columns).deviation
    else:
        low, high = _compute_min_max(rows, columns)
        with np.errstate(over="ignore"):
            scales = high - low
    return clamp_scales(scales)


def clamp_scales(scales: np.ndarray) -> np.ndarray:
    """Return finite, normal divisors: 1 for a zero or subnormal scale, and the largest float for infinity."""
    limits = np.finfo(np.float64)
    return np.where(scales >= limits.smallest_normal, np.minimum(scales, limits.max), 1.0)


def compute_moments(rows: PartitionedRows, columns: Sequence[int]) -> Moments:
    low, high = _compute_min_max(rows, columns)
    normalizer = _compute_normalizer(high / 2 - low / 2) / 2
    summarize = partial(_sum_partition_powers, columns, normalizer, _compute_weight_normalizer(rows))

    def sum_powers(center: np.ndarray, *powers: int) -> list[np.ndarray]:
        totals = np.sum(rows.map_partitions(partial(summarize, center, powers)), axis=0)
        return [from_fixed_point(digits) for digits in totals]

    weight, offsets = sum_powers(low * normalizer, 0, 1)
    weight[weight == 0] = 1
    mean = low * normalizer + offsets / weight
    return Moments(np.clip(mean / normalizer, low, high), np.sqrt(sum_powers(mean, 2)[0] / weight) / normalizer)


def compute_distributions(rows: PartitionedRows, columns: Sequence[int]) -> list[Distribution]:
    summarize = partial(_compute_partition_histograms, columns, _compute_weight_normalizer(rows))
    merged = []
    for histograms in zip(*rows.map_partitions(summarize), strict=True):
        values, digits = (np.concatenate(arrays, axis=-1) for arrays in zip(*histograms, strict=True))
        values, digits = _sum_by_value(values, digits)
        total = from_fixed_point(digits.sum(axis=1))
        merged.append(Distribution(values, from_fixed_point(digits) / total if total else np.zeros(len(values))))
    return merged


def _compute_min_max(rows: PartitionedRows, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's minimum and maximum. Both are 0 if all of its values are missing."""
    lows, highs = zip(*rows.map_partitions(partial(_compute_partition_min_max, columns=columns)), strict=True)
    low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
    absent = np.isnan(low)
    low[absent] = high[absent] = 0
    return low + 0.0, high + 0.0  # adding 0.0 turns -0.0 into 0.0


def _compute_weight_normalizer(rows: PartitionedRows) -> np.ndarray:
    return _compute_normalizer(max(rows.map_partitions(_find_max_weight)))


def _compute_normalizer(size: np.ndarray | float) -> np.ndarray:
    """Return a power of two that brings `size` below 1. Multiplying by it is exact."""
    return np.ldexp(1.0, -np.maximum(np.frexp(size)[1], -MAX_EXPONENT))


def _iterate_blocks(matrix: np.ndarray, columns: Sequence[int]) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield a slice of rows and their float64 values, with shape (column_count, row_count)."""
    selection = slice(None) if len(columns) == matrix.shape[1] else np.asarray(columns)
    for block in threads.make_slices(len(matrix), 64 + ELEMENTS_PER_BLOCK // matrix.shape[1]):
        yield block, np.array(matrix[block].T[selection], np.float64, order="C")


def _find_max_weight(matrix: np.ndarray, weights: np.ndarray | None) -> float:
    return float(len(matrix) > 0 if weights is None else weights.max(initial=0))


def _compute_partition_min_max(
    matrix: np.ndarray, weights: np.ndarray | None, columns: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    low = high = np.full(len(columns), np.nan)
    for _, values in _iterate_blocks(matrix, columns):
        low, high = np.fmin(low, np.fmin.reduce(values, axis=1)), np.fmax(high, np.fmax.reduce(values, axis=1))
    return low, high


def _sum_partition_powers(
    columns: Sequence[int],
    normalizer: np.ndarray,
    weight_normalizer: np.ndarray,
    center: np.ndarray,
    powers: Sequence[int],
    matrix: np.ndarray,
    weights: np.ndarray | None,
) -> np.ndarray:
    totals = np.zeros((len(powers), 3, len(columns)), np.int64)
    weights = (np.ones(len(matrix)) if weights is None else weights) * weight_normalizer
    add = accumulate_moments.select_implementation(len(matrix) * len(columns) * len(powers) / ELEMENTS_PER_STEP)
    for block, values in _iterate_blocks(matrix, columns):
        for power, power_totals in zip(powers, totals, strict=True):
            add(values, weights[block], normalizer, center, power, power_totals)
    return totals


def _compute_partition_histograms(
    columns: Sequence[int], weight_normalizer: np.ndarray, matrix: np.ndarray, weights: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    histograms = []
    for column in columns:
        column_values = matrix[:, column] + np.float64(0)
        present = column_values == column_values
        if weights is None:
            values, counts = np.unique(column_values[present], return_counts=True)
            histograms.append((values, to_fixed_point(np.full(1, weight_normalizer)) * counts))
        else:
            digits = to_fixed_point(weights[present] * weight_normalizer)
            histograms.append(_sum_by_value(column_values[present], digits))
    return histograms


def _sum_by_value(values: np.ndarray, digits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (values[1:] > values[:-1]).all():
        return values, digits
    order = values.argsort()
    values, digits = values[order], digits.take(order, axis=1)
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return values[starts], digits if len(starts) == len(values) else np.add.reduceat(digits, starts, axis=1)
