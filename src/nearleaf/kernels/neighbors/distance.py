"""The exact distance function, which every engine uses for its results. docs/distance.md specifies it.

Each column has a scaled difference, |a - b| * multiplier, and a term, which is that to the power p. The term of column
j is added to accumulator j mod 8, and the eight accumulators are summed in a fixed order, in float64 without fast-math.

A `pair` is (rows, i, queries, q). In interpreted code, i and q may be 2-D arrays that broadcast (see simd/vector.py).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.simd import vector
from nearleaf.kernels.simd.vector import LANES, Lanes, load, maximum, minimum, reduce_any, where
from nearleaf.runtime.jit import jitable
from nearleaf.runtime.signatures import Float64Matrix, Int64Array

EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, HAMMING = range(6)
MULTIPLIER, CAP, MEAN, DEVIATION, BOTH_MISSING = range(5)  # the rows of MetricParams.columns
KNOT, KNOT_VALUE, SLOPE = range(3)  # the rows of MetricParams.segments

MIN_SAFE_TOTAL = 2.0**-900  # below this, terms may have lost bits to underflow
MAX_MULTIPLIED_POWER = 8
PARALLEL_TOLERANCE = 1e-28  # exceeds the rounding error of the cosine distance between parallel rows
ORTHOGONAL_TOLERANCE = 1e-14  # the same for orthogonal rows, which must all tie at 1

Pair = tuple[ndarray, Any, ndarray, Any]


class MetricParams(NamedTuple):
    """A fitted metric as a kernel argument."""

    code: int  # EUCLIDEAN, MANHATTAN, ...
    p: float
    divisor: float  # for Hamming, the sum of the multipliers
    radius_scale: float  # with error_bound, see `compute_pruning_radius`
    error_bound: float
    has_missing: bool  # whether any value may be missing
    is_plain: bool  # whether every column is numeric, has a positive weight and has no missing value
    columns: Float64Matrix  # CAP limits a column's difference; it is 1 for categories, whose codes are integers
    segment_starts: Int64Array  # column j has the segments from segment_starts[j] to segment_starts[j + 1]
    segments: Float64Matrix  # a missing value's unscaled difference, piecewise linear in the other row's value


@jitable
def compute_distance(metric: MetricParams, rows: ndarray, i: int, queries: ndarray, q: int) -> float:
    result = compute_unscaled_distance(metric, (rows, i, queries, q))
    return result if result == result else compute_rescaled_distance(metric, (rows, i, queries, q))


@jitable
def compute_distances(
    metric: MetricParams, rows: ndarray, indices: ndarray, count: int, queries: ndarray, q: int, out: ndarray
) -> None:
    """Write the distances of rows[indices[:count]] from query q to `out`. The loop is branchless, so loads overlap."""
    # Each branch inlines a copy of the loop, which the compiler specializes for the branch's condition.
    if metric.code == EUCLIDEAN and metric.is_plain:  # noqa: SIM114
        has_nan = _compute_unscaled_distances(metric, rows, indices, count, queries, q, out)
    elif metric.code == MANHATTAN and metric.is_plain:
        has_nan = _compute_unscaled_distances(metric, rows, indices, count, queries, q, out)
    else:
        has_nan = _compute_unscaled_distances(metric, rows, indices, count, queries, q, out)
    for n in range(count if has_nan else 0):
        if out[n] != out[n]:
            out[n] = compute_rescaled_distance(metric, (rows, indices[n], queries, q))


@jitable(forceinline=True)
def _compute_unscaled_distances(
    metric: MetricParams, rows: ndarray, indices: ndarray, count: int, queries: ndarray, q: int, out: ndarray
) -> bool:
    """Write unscaled distances to `out`, and return whether any is NaN."""
    has_nan = False
    for n in range(count):
        result = out[n] = compute_unscaled_distance(metric, (rows, np.uint64(indices[n]), queries, q))
        has_nan |= result != result
    return has_nan


@jitable(forceinline=True)
def compute_pruning_radius(metric: MetricParams, distance_bound: float, query_offset: float = 0.0) -> float:
    """Return the radius in the embedding that holds all rows within `distance_bound` of a query with `query_offset`."""
    radius = metric.radius_scale * (np.sqrt(distance_bound) if metric.code == COSINE else distance_bound)
    if query_offset > 0:
        fraction = min(query_offset / radius, 1.0)
        radius *= np.sqrt(1 - fraction * fraction) if metric.code == EUCLIDEAN else 1 - fraction
    return radius + metric.error_bound


@jitable(forceinline=True)
def compute_unscaled_distance(metric: MetricParams, pair: Pair) -> Any:
    """Return the distance, or NaN if a sum overflowed or may have underflowed."""
    if metric.code == COSINE:
        return _compute_cosine(metric, pair, 1.0, 1.0, False)
    return finalize_distance(metric, _reduce_terms(metric, metric.code, pair, 1.0, False))


@jitable(forceinline=True)
def finalize_distance(metric: MetricParams, total: Any) -> Any:
    """Return the distance whose terms sum to `total`, or NaN if `total` overflowed or may have underflowed."""
    if metric.code == HAMMING:
        return total / metric.divisor
    if metric.code == COSINE:
        result = minimum(total / 2, 2.0)
        return where(result < PARALLEL_TOLERANCE, 0.0, where(abs(result - 1) < ORTHOGONAL_TOLERANCE, 1.0, result))
    return where(_is_safe(total), _compute_root(metric, total), np.nan)


@jitable
def compute_rescaled_distance(metric: MetricParams, pair: Pair) -> Any:
    """Return the distance, computed in units of the largest scaled difference to keep every power within float64."""
    rows, i, queries, q = pair
    if metric.code == COSINE:
        row_unit, query_unit = _find_max_magnitude(metric, rows, i), _find_max_magnitude(metric, queries, q)
        result = _compute_cosine(metric, pair, row_unit, query_unit, True)
        return where((row_unit == 0) | (query_unit == 0), 1.0, result)
    unit = _reduce_terms(metric, CHEBYSHEV, pair, 1.0, True)
    rescalable = (unit > 0) & (unit < np.inf)
    if not reduce_any(rescalable):
        return unit
    return where(rescalable, unit * _compute_root(metric, _reduce_terms(metric, metric.code, pair, unit, True)), unit)


@jitable(forceinline=True)
def _is_safe(total: Any) -> Any:
    return (total >= MIN_SAFE_TOTAL) & (total < np.inf)


@jitable(forceinline=True)
def _reduce_terms(metric: MetricParams, code: int, pair: Pair, unit: Any, rescale: bool) -> Any:
    sums, column_count = vector.make_zeros(), pair[0].shape[1]
    # Fast path: full vectors of plain numeric columns skip the tests in `compute_scaled_differences`.
    plain_stop = column_count // LANES * LANES if metric.is_plain and code <= MANHATTAN and not rescale else 0
    rows, i, queries, q = pair
    for first in range(0, plain_stop, LANES):
        differences = load(rows, i, first, first + LANES) - load(queries, q, first, first + LANES)
        scaled = abs(differences) * load(metric.columns, MULTIPLIER, first, first + LANES)
        sums = sums + compute_terms(code, metric.p, scaled)
    for first in range(plain_stop, column_count, LANES):
        scaled = compute_scaled_differences(metric, pair, first, rescale)
        terms = compute_terms(code, metric.p, scaled / unit if rescale else scaled)
        sums = maximum(sums, terms) if code == CHEBYSHEV else sums + terms
    return vector.reduce_max(sums) if code == CHEBYSHEV else vector.reduce_sum(sums)


@jitable(forceinline=True)
def compute_scaled_differences(metric: MetricParams, pair: Pair, first: int, may_overflow: bool) -> Lanes:
    """Return the scaled differences of the LANES columns from `first`, with missing values at their expected cost."""
    rows, i, queries, q = pair
    column_count = rows.shape[1]
    a, b = load(rows, i, first, column_count), load(queries, q, first, column_count)
    multipliers = load(metric.columns, MULTIPLIER, first, column_count)
    if metric.code == HAMMING:
        return where(a != b, multipliers, 0.0)
    differences = abs(a - b)
    if not metric.is_plain:
        differences = minimum(differences, load(metric.columns, CAP, first, column_count))
        if metric.has_missing and reduce_any(differences != differences):
            differences = _fill_missing(metric, differences, where(a != a, b, a), first)
    scaled = differences * multipliers
    if may_overflow:  # a difference can overflow although its scaled value would not
        halves = abs(a * 0.5 - b * 0.5)
        return where(scaled == np.inf, where(halves == halves, halves * multipliers * 2.0, scaled), scaled)
    return scaled


@jitable(forceinline=True)
def compute_terms(code: int, p: float, scaled: Lanes) -> Lanes:
    """Return the scaled differences to the power p."""
    if code == EUCLIDEAN:
        return scaled * scaled
    if code != MINKOWSKI:
        return scaled
    if p > MAX_MULTIPLIED_POWER or p != int(p):
        return vector.power(scaled, p)
    terms = scaled
    for _ in range(1, int(p)):
        terms = terms * scaled
    return terms


@jitable(forceinline=True)
def _compute_root(metric: MetricParams, total: Any) -> Any:
    if metric.code == EUCLIDEAN:
        return np.sqrt(total)
    return vector.power(total, 1 / metric.p) if metric.code == MINKOWSKI else total


@jitable(forceinline=True)
def _fill_missing(metric: MetricParams, differences: Lanes, present: Lanes, first: int) -> Lanes:
    for position in range(min(LANES, metric.columns.shape[1] - first)):
        difference = vector.get_lane(differences, position)
        if reduce_any(difference != difference):
            expected = compute_expected_difference(metric, first + position, vector.get_lane(present, position))
            differences = vector.set_lane(differences, position, where(difference != difference, expected, difference))
    return differences


@jitable(forceinline=True)
def compute_expected_difference(metric: MetricParams, column: int, value: Any) -> Any:
    """Return the difference whose term is the expected term between `value` and a training value of `column`."""
    mean_distance, deviation = abs(value - metric.columns[MEAN, column]), metric.columns[DEVIATION, column]
    segment, count = metric.segment_starts[column], metric.segment_starts[column + 1] - metric.segment_starts[column]
    if metric.columns[CAP, column] == 0:
        expected = 0.0
    elif count == 0:  # Euclidean: hypot, without squaring a value that might overflow
        longer = maximum(mean_distance, deviation)
        ratio = where(longer > 0, minimum(mean_distance, deviation) / longer, 0.0)
        expected = longer * np.sqrt(1 + ratio * ratio)
    else:
        while count > 1:  # binary search for the last segment that starts at or below `value`, else the first
            half = count // 2
            segment = segment + half * (metric.segments[KNOT, segment + half] <= value)
            count -= half
        offset = value - metric.segments[KNOT, segment]
        expected = metric.segments[KNOT_VALUE, segment] + metric.segments[SLOPE, segment] * offset
        if metric.columns[CAP, column] > 1:
            expected = maximum(expected, mean_distance)  # holds up to rounding; the engines' bounds rely on it
    return where(value != value, metric.columns[BOTH_MISSING, column], expected)


@jitable(forceinline=True)
def _compute_cosine(metric: MetricParams, pair: Pair, row_unit: Any, query_unit: Any, rescale: bool) -> Any:
    """Return half the squared distance between the normalized rows. Unlike 1 - cos, it has no cancellation."""
    rows, i, queries, q = pair
    row_scale = compute_inverse_norm(metric, rows, i, row_unit, rescale)
    query_scale, sums = compute_inverse_norm(metric, queries, q, query_unit, rescale), vector.make_zeros()
    for first in range(0, rows.shape[1], LANES):
        a = _load_scaled(metric, rows, i, first, row_unit, rescale)
        scaled = a * row_scale - _load_scaled(metric, queries, q, first, query_unit, rescale) * query_scale
        sums = sums + scaled * scaled
    return finalize_distance(metric, vector.reduce_sum(sums))


@jitable(forceinline=True)
def compute_inverse_norm(metric: MetricParams, rows: ndarray, i: Any, unit: Any, rescale: bool) -> Any:
    """Return 1 / norm of scaled row i, or NaN if its sum of squares overflowed or may have underflowed."""
    squares = vector.make_zeros()
    for first in range(0, rows.shape[1], LANES):
        values = _load_scaled(metric, rows, i, first, unit, rescale)
        squares = squares + values * values
    square = vector.reduce_sum(squares)
    return where(_is_safe(square), 1 / np.sqrt(square), np.nan)


@jitable(forceinline=True)
def _load_scaled(metric: MetricParams, rows: ndarray, i: Any, first: int, unit: Any, rescale: bool) -> Lanes:
    values = load(rows, i, first, rows.shape[1]) * load(metric.columns, MULTIPLIER, first, rows.shape[1])
    return values / unit if rescale else values


@jitable(forceinline=True)
def _find_max_magnitude(metric: MetricParams, rows: ndarray, i: Any) -> Any:
    magnitudes = vector.make_zeros()
    for first in range(0, rows.shape[1], LANES):
        magnitudes = maximum(magnitudes, abs(_load_scaled(metric, rows, i, first, 1.0, False)))
    return vector.reduce_max(magnitudes)
