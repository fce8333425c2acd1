"""Nearest-neighbor search over sparse rows, through an inverted index.

Let a row's `norm` be the sum of its values' terms: squares, or absolute values for Manhattan. The sum of the terms
between two rows is then norm + norm - overlap. Only columns that both rows store contribute to the overlap: twice the
product of their values or, for Manhattan, twice the smaller magnitude if the signs agree. Cosine does the same on
normalized rows.

That sum suffers cancellation, with an error below MARGIN * (norm + norm), so it is used only as a lower bound. Rows
that pass are refined by the exact distance function, and get the same distance as in a dense table.

For cosine every row has norm 1, which is added to the query's, so a bound of 0 means no overlap. Memory bandwidth
dominates the time, so cosine rows with no negative value, such as term counts, are accumulated in float32. The query's
values are then replaced by their magnitudes, which can only increase an overlap and prevents cancellation to 0. The
overlap is at most 2, so each of a query's m additions loses at most 2 * 2**-24, and the roundings of all products five
times that.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors.distance import COSINE, MANHATTAN, MULTIPLIER, MetricParams, compute_distance
from nearleaf.kernels.neighbors.top_k import TopK, push_candidate, sort_top_k
from nearleaf.kernels.simd.vector import LANES
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import ArrayType, Float64Array, Float64Matrix, Int64Array, UInt32Array

MARGIN = 1e-9  # exceeds the relative rounding error of a sum of a million terms
FLOAT32_MARGIN = 2e-7  # times m + 4, exceeds those errors and the rounding of a threshold to float32
UNDERFLOW = 1e-300  # exceeds the underflow error of such a sum
ROWS_PER_CHUNK = 64
BOUND_DTYPES = np.float32, np.float64

BoundArray = Annotated[ndarray, ArrayType(BOUND_DTYPES)]


class CompressedMatrix(NamedTuple):
    """A CSR matrix with sorted indices."""

    indptr: Int64Array
    indices: UInt32Array
    values: Float64Array


SparsePair = tuple[CompressedMatrix, int, CompressedMatrix, int]  # (rows, i, queries, q)


class SparseRows(NamedTuple):
    raw: CompressedMatrix
    scaled: BoundArray  # the values times their multipliers; for cosine, of the normalized rows
    norms: Float64Array  # minus the margin; -inf for a row whose norm is outside the range of float64


class InvertedIndex(NamedTuple):
    """The scaled training values by column. Frequent columns are stored densely, so that their loops vectorize."""

    indptr: Int64Array  # with the next two fields, a CSC matrix
    row_indices: UInt32Array
    values: BoundArray
    norms: BoundArray  # by row, as in SparseRows
    dense: Annotated[ndarray, ArrayType(BOUND_DTYPES, 2)]  # (dense columns, rows)
    dense_indices: Int64Array  # each column's index in `dense`, or -1
    multipliers: Float64Array


class Scratch(NamedTuple):
    bounds: BoundArray  # by row: a lower bound on its sum of terms, minus the query's norm
    dense_indices: Int64Array  # of the query's dense columns, in `InvertedIndex.dense`
    dense_values: BoundArray
    shortlist: TopK  # the k + 1 rows with the lowest bounds
    pair: Float64Matrix  # (2, width): the packed row and query
    ends: Int64Array  # by lane: its next free slot in `pair`


@kernel
def search_sparse(
    metric: MetricParams,
    rows: CompressedMatrix,
    columns: InvertedIndex,
    queries: SparseRows,
    scratch: Scratch,
    top_k: TopK,
) -> None:
    bounds, shortlist = scratch.bounds, scratch.shortlist
    for q in range(len(queries.norms)):
        _compute_bounds(metric.code, columns, queries, q, scratch)
        row = _find_next_below(bounds, 0, np.inf)
        while row < len(bounds):
            push_candidate(shortlist, q, row, np.float64(bounds[row]))
            row = _find_next_below(bounds, row + 1, shortlist.distance_bounds[q])
        sort_top_k(shortlist, q)

        # Refining the shortlist first gives a threshold that the (k + 1)-th bound, and so every other, rarely passes.
        for row in shortlist.indices[q, : top_k.k]:
            push_candidate(top_k, q, row, _refine_row(metric, rows, row, queries, q, columns.multipliers, scratch))
            bounds[row] = np.nan
        threshold = _compute_threshold(metric.code, top_k.distance_bounds[q], queries.norms[q])
        row = _find_next_below(bounds, 0, threshold) if shortlist.distance_bounds[q] <= threshold else len(bounds)
        while row < len(bounds):
            distance = _refine_row(metric, rows, row, queries, q, columns.multipliers, scratch)
            if distance <= top_k.distance_bounds[q]:
                push_candidate(top_k, q, row, distance)
                threshold = _compute_threshold(metric.code, top_k.distance_bounds[q], queries.norms[q])
            row = _find_next_below(bounds, row + 1, threshold)
        sort_top_k(top_k, q)


@jitable
def _compute_bounds(code: int, columns: InvertedIndex, queries: SparseRows, q: int, scratch: Scratch) -> None:
    bounds, indices, values, dense_count = scratch.bounds, scratch.dense_indices, scratch.dense_values, 0
    for row in range(len(bounds)):
        bounds[row] = columns.norms[row]
    for entry in range(queries.raw.indptr[q], queries.raw.indptr[q + 1]):
        column, value = queries.raw.indices[entry], queries.scaled[entry]
        if columns.dense_indices[column] >= 0:
            indices[dense_count], values[dense_count] = columns.dense_indices[column], value
            dense_count += 1
            continue
        first, last = columns.indptr[column], columns.indptr[column + 1]
        row_indices, row_values = columns.row_indices[first:last], columns.values[first:last]
        for i in range(len(row_indices)):
            bounds[row_indices[i]] -= _compute_overlap(code, value, row_values[i])

    # Each pass over the bounds handles four dense columns. Zeros, which add no overlap, pad the last pass.
    for i in range(dense_count, dense_count + 3):
        indices[i], values[i] = indices[0], 0
    for i in range(0, dense_count, 4):
        w, x, y, z = values[i], values[i + 1], values[i + 2], values[i + 3]
        ws, xs = columns.dense[indices[i]], columns.dense[indices[i + 1]]
        ys, zs = columns.dense[indices[i + 2]], columns.dense[indices[i + 3]]
        for row in range(len(bounds)):
            partial_sum = _compute_overlap(code, w, ws[row]) + _compute_overlap(code, x, xs[row])
            bounds[row] -= partial_sum + (_compute_overlap(code, y, ys[row]) + _compute_overlap(code, z, zs[row]))


@jitable(forceinline=True)
def _compute_overlap(code: int, value: float, other: float) -> float:
    if code == MANHATTAN:
        return abs(value) + abs(other) - abs(value - other)
    return (value + value) * other


@jitable(forceinline=True)
def _compute_threshold(code: int, limit: float, query_norm: float) -> float:
    """Return a value that exceeds the bound of every row within distance `limit`."""
    total = 2 * limit if code == COSINE else limit if code == MANHATTAN else limit * limit
    return total * (1 + MARGIN) + UNDERFLOW - query_norm


@jitable
def _find_next_below(bounds: ndarray, row: int, limit: float) -> int:
    """Return the first index from `row` whose bound is below `limit`, or len(bounds) if there is none."""
    threshold = bounds.dtype.type(limit)
    while row + ROWS_PER_CHUNK <= len(bounds) and not bounds[row] < threshold:
        chunk, found = bounds[row : row + ROWS_PER_CHUNK], False
        for i in range(ROWS_PER_CHUNK):
            found |= chunk[i] < threshold
        if found:
            break
        row += ROWS_PER_CHUNK
    while row < len(bounds) and not bounds[row] < threshold:
        row += 1
    return row


@jitable(forceinline=True)
def _refine_row(
    metric: MetricParams,
    rows: CompressedMatrix,
    i: int,
    queries: SparseRows,
    q: int,
    multipliers: ndarray,
    scratch: Scratch,
) -> float:
    if metric.code == COSINE and scratch.bounds[i] == 0:
        return 1.0  # no overlap, which for a short query may hold for every row
    return _compute_packed_distance(metric, (rows, i, queries.raw, q), multipliers, scratch)


@jitable
def _compute_packed_distance(metric: MetricParams, source: SparsePair, multipliers: ndarray, scratch: Scratch) -> float:
    """Return the exact distance on a dense copy of the columns that either row stores.

    Each column keeps its lane and its order, so sums round as in a dense table: columns 2, 9, 10 and 26 go to slots 2,
    1, 10 and 18.
    """
    (rows, row, queries, q), pair, ends, width = source, scratch.pair, scratch.ends, LANES
    for lane in range(LANES):
        ends[lane] = lane
    i, i_end, j, j_end = rows.indptr[row], rows.indptr[row + 1], queries.indptr[q], queries.indptr[q + 1]
    while i < i_end or j < j_end:
        row_column, row_value = _get_entry(rows, i) if i < i_end else (len(multipliers), 0.0)
        query_column, query_value = _get_entry(queries, j) if j < j_end else (len(multipliers), 0.0)
        column = min(row_column, query_column)
        slot = ends[column % LANES]
        ends[column % LANES] += LANES
        width = max(width, slot - column % LANES + LANES)
        metric.columns[MULTIPLIER, slot] = multipliers[column]
        in_row, in_query = row_column == column, query_column == column  # branchless, because these are unpredictable
        pair[0, slot], pair[1, slot] = row_value * in_row, query_value * in_query
        i, j = i + in_row, j + in_query
    distance = np.max(compute_distance(metric, pair[:1, :width], 0, pair[1:, :width], 0))  # 1 x 1 if interpreted
    for slot in range(width):
        pair[0, slot] = pair[1, slot] = 0
    return distance


@jitable(forceinline=True)
def _get_entry(matrix: CompressedMatrix, i: int) -> tuple[Any, float]:
    return np.int64(matrix.indices[i]), matrix.values[i]


@kernel
def select_top_k_from_graph(top_k: TopK, starts: Int64Array, rows: Int64Array, distances: Float64Array) -> None:
    """Fill `top_k` from a CSR graph of distances."""
    for q in range(len(starts) - 1):
        for entry in range(starts[q], starts[q + 1]):
            if distances[entry] <= top_k.distance_bounds[q]:
                push_candidate(top_k, q, rows[entry], distances[entry])
        sort_top_k(top_k, q)
