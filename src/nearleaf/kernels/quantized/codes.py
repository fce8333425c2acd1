"""Quantize training rows to small integer codes, and record the quantization errors that the lower bound needs.

A point is first *centered*: a centroid is subtracted, and the result is multiplied and clamped. Clamping never
increases a distance, so it only weakens the bound. A point's `error_bound` limits its distance from the result of
exact arithmetic, and is added to its quantization error.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.simd import vector
from nearleaf.kernels.simd.intrinsics import store_codes, store_lanes
from nearleaf.kernels.simd.tiles import MAX_COLUMNS, QuantizationParams
from nearleaf.kernels.simd.vector import LANES, Lanes, clamp_magnitude, get_lane, load, make_zeros, reduce_sum
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import (
    DynamicMatrix,
    Float64Array,
    Float64Matrix,
    Int64Array,
    Int64Matrix,
    UInt32Matrix,
)

MAX_COORDINATE = 1e15  # the clamp, which keeps squares within float32
MIN_SCALE = 1e-30
ROUNDING = 2.0**-48  # times the width, far exceeds the float64 error of a sum over the columns
ROUNDING_BIAS = 1.5 * 2.0**52  # adding and then subtracting it rounds to an integer

SCALE, ERROR, LOW, HIGH = range(4)  # the columns of PackedTable.tiles; LOW and HIGH bound the rows' norms


class CenteringTransform(NamedTuple):
    """Maps x to (x / 2 - half_centroid) * double_multiplier. Halving keeps the difference from overflowing."""

    half_centroids: Float64Matrix  # (clusters, columns)
    double_multipliers: Float64Matrix  # (1, columns)


class PackedTable(NamedTuple):
    """The quantized training rows. The rows of a tile belong to one cluster and share a scale."""

    params: QuantizationParams
    transform: CenteringTransform
    codes: UInt32Matrix  # (tiles, a tile's codes as uint32)
    tiles: Float64Matrix  # (tiles, 4)
    bases: Float64Matrix  # (tiles, tile rows): for p = 2, a lower bound on the squared norm
    row_indices: Int64Matrix  # (tiles, tile rows): the training row; -1 pads a cluster's last tile
    starts: Int64Array  # cluster c has the tiles from starts[c] to starts[c + 1]
    radii: Float64Array  # each cluster's largest norm


@jitable(forceinline=True)
def center_lanes(transform: CenteringTransform, cluster: int, points: ndarray, i: int, first: int) -> Lanes:
    column_count = points.shape[1]
    halves = load(points, i, first, column_count) * 0.5 - load(transform.half_centroids, cluster, first, column_count)
    return clamp_magnitude(halves * load(transform.double_multipliers, 0, first, column_count), MAX_COORDINATE)


@jitable(forceinline=True)
def sum_half_words(sums: Lanes) -> tuple[float, float]:
    """Return the sums over the columns in the low and in the high half of their four-column words."""
    low = (get_lane(sums, 0) + get_lane(sums, 1)) + (get_lane(sums, 4) + get_lane(sums, 5))
    return low, (get_lane(sums, 2) + get_lane(sums, 3)) + (get_lane(sums, 6) + get_lane(sums, 7))


@jitable(forceinline=True)
def center_point(
    table: PackedTable, cluster: int, points: ndarray, i: int, out: ndarray, row: int, max_code: float
) -> tuple[float, float]:
    """Center point i into out[row]. Return its norm, and the smallest scale that respects `max_code` and `max_norm`."""
    params, magnitudes, total, half_square = table.params, make_zeros(), 0.0, 0.0
    for start in range(0, points.shape[1], params.segment_columns):
        sums = make_zeros()
        for first in range(start, min(start + params.segment_columns, points.shape[1]), LANES):
            values = center_lanes(table.transform, cluster, points, i, first)
            store_lanes(out, row, first, values)
            magnitudes = vector.maximum(magnitudes, abs(values))
            sums = sums + (values * values if params.p == 2 else abs(values))
        total += reduce_sum(sums)
        if params.segment_columns != MAX_COLUMNS:
            low, high = sum_half_words(sums)
            half_square = max(half_square, max(low, high))
    scale = max(vector.reduce_max(magnitudes) / max_code, MIN_SCALE)
    if params.p == 1:
        return total, scale
    norm = np.sqrt(total)
    return norm, max(scale, (norm if params.segment_columns == MAX_COLUMNS else np.sqrt(half_square)) / params.max_norm)


@jitable(forceinline=True)
def round_lanes(values: Lanes) -> Lanes:
    return (values + ROUNDING_BIAS) - ROUNDING_BIAS


@jitable(forceinline=True)
def widen_error_bound(error_bound: float, norm: float, width: int) -> float:
    """Return `error_bound` plus the error of centering (underflow included) and of evaluating the lower bound."""
    return error_bound + (norm + 1) * width * ROUNDING


@kernel
def pack_rows(
    table: PackedTable,
    clusters: Int64Array,
    first_tile: int,
    points: DynamicMatrix,
    error_bounds: Float64Array,
    scratch: tuple[Float64Matrix, UInt32Matrix],
) -> None:
    """Quantize `points` into the tiles from `first_tile`. `clusters` is indexed by tile.

    `scratch` has buffers for a tile's centered rows and for one row's codes.
    """
    params, (centered, words) = table.params, scratch
    width, shift, scale = centered.shape[1], params.word_columns // 8, 0.0
    for t in range(first_tile, first_tile + len(points) // params.tile_rows):
        first_row, min_scale, low, high, error_bound = (t - first_tile) * params.tile_rows, 0.0, np.inf, 0.0, 0.0
        for r in range(params.tile_rows):
            norm, row_scale = center_point(table, clusters[t], points, first_row + r, centered, r, params.max_row_code)
            row_error = widen_error_bound(error_bounds[first_row + r], norm, width)
            min_norm = max(0.0, norm - row_error)
            table.bases[t, r] = min_norm * min_norm if params.p == 2 else 0.0
            min_scale, error_bound = max(min_scale, row_scale), max(error_bound, row_error)
            low, high = min(low, min_norm), max(high, norm + row_error)
        if params.p == 2:
            scale = min_scale
        elif not min_scale <= scale < 3 * min_scale:  # for p = 1, each change of scale requantizes the queries
            scale = 1.25 * min_scale
        error, inverse = 0.0, 1 / scale
        for r in range(params.tile_rows):
            errors = make_zeros()
            for first in range(0, width, LANES):
                values = load(centered, r, first, first + LANES) * inverse
                rounded = round_lanes(values)
                store_codes(words, 0, first, rounded + params.zero_point, params.code_bytes)
                errors = errors + ((values - rounded) * (values - rounded) if params.p == 2 else abs(values - rounded))
            error = max(error, reduce_sum(errors))
            for j in range(words.shape[1]):
                table.codes[t, np.uint64((((j >> shift) * params.tile_rows + r) << shift) + (j & shift))] = words[0, j]
        table.tiles[t, SCALE], table.tiles[t, LOW], table.tiles[t, HIGH] = scale, low, high
        table.tiles[t, ERROR] = (np.sqrt(error) if params.p == 2 else error) * scale + error_bound
