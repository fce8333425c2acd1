"""Distances of four rows from two queries at a time, sharing loads. Results are bit-identical to distance.py's."""

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors import distance
from nearleaf.kernels.neighbors.distance import COSINE, EUCLIDEAN, HAMMING, MANHATTAN, MULTIPLIER, MetricParams
from nearleaf.kernels.simd.vector import LANES, Lanes, load, make_zeros, reduce_sum, where
from nearleaf.runtime.jit import jitable

RowLanes = tuple[Lanes, Lanes, Lanes, Lanes]  # one vector for each row of a tile
Point = tuple[int, float]  # a row's index and, for cosine, its inverse norm
Points = tuple[ndarray, tuple[Point, ...]]  # a matrix, and some of its rows
Block = tuple[ndarray, int, int]  # the training rows, and the start and stop of a range of them
BlockDistances = tuple[ndarray, ndarray]  # one array for each of two queries


@jitable(forceinline=True)
def supports_tiling(metric: MetricParams) -> bool:
    return metric.code in (COSINE, HAMMING) or (metric.is_plain and metric.code <= MANHATTAN)


@jitable
def compute_tiled_distances(metric: MetricParams, block: Block, queries: ndarray, q: int, out: BlockDistances) -> None:
    """Write the block's distances from queries q and q + 1 to `out`."""
    rows, start, stop = block
    if metric.code == EUCLIDEAN:  # each branch inlines a copy that is specialized for its metric
        _sum_block(metric, EUCLIDEAN, block, queries, q, out)
    elif metric.code == MANHATTAN:
        _sum_block(metric, MANHATTAN, block, queries, q, out)
    elif metric.code == COSINE:
        _sum_block(metric, COSINE, block, queries, q, out)
    else:
        _sum_block(metric, HAMMING, block, queries, q, out)
    for offset, distances in enumerate(out):
        has_nan = False
        for n in range(stop - start):
            result = distances[n] = distance.finalize_distance(metric, distances[n])
            has_nan |= result != result
        for n in range(stop - start if has_nan else 0):
            if distances[n] != distances[n]:
                distances[n] = distance.compute_rescaled_distance(metric, (rows, start + n, queries, q + offset))


@jitable(forceinline=True)
def _sum_block(metric: MetricParams, code: int, block: Block, queries: ndarray, q: int, out: BlockDistances) -> None:
    rows, start, stop = block
    column_count, last = rows.shape[1], stop - 1
    full_stop = column_count // LANES * LANES
    query_points = queries, (_make_point(metric, code, queries, q), _make_point(metric, code, queries, q + 1))
    for i in range(start, stop, 4):
        row_points = (
            _make_point(metric, code, rows, i),
            _make_point(metric, code, rows, min(i + 1, last)),
            _make_point(metric, code, rows, min(i + 2, last)),
            _make_point(metric, code, rows, min(i + 3, last)),
        )
        zero_sums = make_zeros(), make_zeros(), make_zeros(), make_zeros()
        sums = zero_sums, zero_sums
        for first in range(0, full_stop, LANES):
            sums = _add_lanes(metric, code, sums, (rows, row_points), query_points, first, first + LANES)
        if full_stop < column_count:
            sums = _add_lanes(metric, code, sums, (rows, row_points), query_points, full_stop, column_count)
        _store_sums(sums[0], row_points, start, out[0])
        _store_sums(sums[1], row_points, start, out[1])


@jitable(forceinline=True)
def _make_point(metric: MetricParams, code: int, rows: ndarray, i: int) -> Point:
    return i, distance.compute_inverse_norm(metric, rows, i, 1.0, False) if code == COSINE else 1.0


@jitable(forceinline=True)
def _add_lanes(
    metric: MetricParams, code: int, sums: tuple[RowLanes, ...], rows: Points, queries: Points, first: int, end: int
) -> tuple[RowLanes, RowLanes]:
    multipliers = load(metric.columns, MULTIPLIER, first, end)
    values = (
        _load_point(code, rows, 0, first, end, multipliers),
        _load_point(code, rows, 1, first, end, multipliers),
        _load_point(code, rows, 2, first, end, multipliers),
        _load_point(code, rows, 3, first, end, multipliers),
    )
    return (
        _add_terms(code, sums[0], values, _load_point(code, queries, 0, first, end, multipliers), multipliers),
        _add_terms(code, sums[1], values, _load_point(code, queries, 1, first, end, multipliers), multipliers),
    )


@jitable(forceinline=True)
def _load_point(code: int, points: Points, n: int, first: int, end: int, multipliers: Lanes) -> Lanes:
    row, inverse_norm = points[1][n]
    values = load(points[0], row, first, end)
    return values * multipliers * inverse_norm if code == COSINE else values


@jitable(forceinline=True)
def _add_terms(code: int, sums: RowLanes, values: RowLanes, query: Lanes, multipliers: Lanes) -> RowLanes:
    return (
        sums[0] + _compute_terms(code, values[0], query, multipliers),
        sums[1] + _compute_terms(code, values[1], query, multipliers),
        sums[2] + _compute_terms(code, values[2], query, multipliers),
        sums[3] + _compute_terms(code, values[3], query, multipliers),
    )


@jitable(forceinline=True)
def _compute_terms(code: int, values: Lanes, query: Lanes, multipliers: Lanes) -> Lanes:
    if code == HAMMING:
        return where(values != query, multipliers, 0.0)
    scaled = values - query if code == COSINE else (values - query) * multipliers
    return abs(scaled) if code == MANHATTAN else scaled * scaled


@jitable(forceinline=True)
def _store_sums(sums: RowLanes, row_points: tuple[Point, ...], start: int, out: ndarray) -> None:
    for n in range(4):
        out[np.uint64(row_points[n][0] - start)] = reduce_sum(sums[n])
