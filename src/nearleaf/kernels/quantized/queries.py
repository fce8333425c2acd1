"""Quantize queries relative to a cluster, and compute their terms of the lower bound in search.py."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.quantized.codes import PackedTable, center_point, round_lanes, sum_half_words, widen_error_bound
from nearleaf.kernels.simd.intrinsics import store_codes
from nearleaf.kernels.simd.tiles import MAX_COLUMNS, QuantizationParams
from nearleaf.kernels.simd.vector import LANES, clamp_magnitude, load, make_zeros, reduce_sum
from nearleaf.runtime.jit import jitable
from nearleaf.runtime.signatures import Float64Array, Float64Matrix, UInt32Matrix

# The rows of QueryBatch.terms. BOUND is RADIUS ** p, and QUERY_LOW and QUERY_HIGH bound the query's norm.
BOUND, RADIUS, BASE, GAIN, INVERSE_GAIN, PER_NORM, PER_ERROR, QUERY_LOW, QUERY_HIGH = range(9)


class QueryBatch(NamedTuple):
    """Queries, quantized for one cluster at a time. `words` and `terms` add a sentinel query that matches no row."""

    points: Float64Matrix
    error_bounds: Float64Array
    words: UInt32Matrix  # the codes, viewed as uint32
    terms: Float64Matrix
    centered: Float64Matrix  # scratch of shape (1, padded columns)


@jitable(forceinline=True)
def quantize_queries(table: PackedTable, batch: QueryBatch, active: ndarray, cluster: int, row_scale: float) -> int:
    """Quantize the `active` queries for `cluster`. Compact those whose radius overlaps it, and return their count."""
    kept, params, terms, width = 0, table.params, batch.terms, batch.centered.shape[1]
    for q in active:
        norm, scale = center_point(table, cluster, batch.points, q, batch.centered, 0, params.max_query_code)
        error_bound = widen_error_bound(batch.error_bounds[q], norm, width)
        if norm - error_bound - table.radii[cluster] > terms[RADIUS, q]:
            continue
        terms[QUERY_LOW, q], terms[QUERY_HIGH, q] = max(0.0, norm - error_bound), norm + error_bound
        if params.p == 2:
            _quantize_euclidean(params, batch, q, scale, error_bound)
        else:
            _quantize_manhattan(params, batch, q, row_scale, error_bound)
        active[kept] = q
        kept += 1
    return kept


@jitable(forceinline=True)
def select_by_norm(batch: QueryBatch, active: ndarray, low: float, high: float, out: ndarray) -> int:
    """Write to `out` the `active` queries whose norm is within their radius of [low, high], and return their count."""
    count, terms = 0, batch.terms
    for n in range(len(active)):
        q = np.uint64(active[np.uint64(n)])
        out[np.uint64(count)] = q
        count += (terms[QUERY_LOW, q] - high <= terms[RADIUS, q]) & (low - terms[QUERY_HIGH, q] <= terms[RADIUS, q])
    return count


@jitable(forceinline=True)
def _quantize_euclidean(params: QuantizationParams, batch: QueryBatch, q: int, scale: float, bound: float) -> None:
    """Quantize `batch.centered`, whose error is within `bound`, as query q, and fill its terms for p = 2."""
    width, terms, inverse, errors = batch.centered.shape[1], batch.terms, 1 / scale, make_zeros()
    for segment in range(-(-width // params.segment_columns)):
        start, sums = segment * params.segment_columns, make_zeros()
        for first in range(start, min(start + params.segment_columns, width), LANES):
            values = load(batch.centered, 0, first, first + LANES) * inverse
            rounded = round_lanes(values)
            store_codes(batch.words, q, first, rounded, params.code_bytes)
            sums, errors = sums + rounded, errors + (values - rounded) * (values - rounded)
        low_sum, high_sum = sum_half_words(sums)
        low, high = -params.zero_point * int(low_sum), -params.zero_point * int(high_sum)  # cancels the zero point
        offset = low + high if params.segment_columns == MAX_COLUMNS else low & 0xFFFF | high << 16
        batch.words[q, width // params.word_columns + segment] = offset
    error = np.sqrt(reduce_sum(errors)) * scale + bound
    terms[BASE, q], terms[GAIN, q], terms[INVERSE_GAIN, q] = terms[QUERY_LOW, q] ** 2, 2 * scale, inverse / 2
    terms[PER_NORM, q], terms[PER_ERROR, q] = 2 * error, 2 * (terms[QUERY_HIGH, q] + error)


@jitable(forceinline=True)
def _quantize_manhattan(params: QuantizationParams, batch: QueryBatch, q: int, scale: float, bound: float) -> None:
    """Do the same for p = 1, at the rows' `scale`. The excess over the code range adds to the distance of every row."""
    terms, inverse, sums = batch.terms, 1 / scale, make_zeros()
    for first in range(0, batch.centered.shape[1], LANES):
        values = load(batch.centered, 0, first, first + LANES) * inverse
        clamped = clamp_magnitude(values, params.max_row_code)
        rounded = round_lanes(clamped)
        store_codes(batch.words, q, first, rounded + params.zero_point, 1)
        sums = sums + (abs(values - clamped) - abs(clamped - rounded))
    terms[BASE, q], terms[GAIN, q], terms[INVERSE_GAIN, q] = reduce_sum(sums) * scale - bound, 1.0, 1.0
    terms[PER_NORM, q], terms[PER_ERROR, q] = 0.0, 1.0
