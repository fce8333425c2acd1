"""Brute-force search: the engine for small jobs, and the only one that can run interpreted."""

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors import distance
from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.tiled_distance import Block, BlockDistances, compute_tiled_distances, supports_tiling
from nearleaf.kernels.neighbors.top_k import TopK, push_candidates, select_top_k_numpy, sort_top_k
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import DynamicMatrix, Float64Matrix, Int64Array

VALUES_PER_BLOCK = 1 << 12  # a block stays in cache while every query is compared with it
ROWS_PER_BLOCK = 256
PAIRS_PER_ARRAY = 1 << 12  # keeps NumPy's temporaries in cache


@kernel
def scan_rows(
    metric: MetricParams,
    rows: DynamicMatrix,
    queries: Float64Matrix,
    top_k: TopK,
    indices: Int64Array,
    distances: Float64Matrix,
) -> None:
    """Fill `top_k`. `indices` and the two rows of `distances` are scratch buffers of length ROWS_PER_BLOCK."""
    size = _get_block_size(rows)
    for start in range(0, len(rows), size):
        block = rows, start, min(start + size, len(rows))
        for first in range(0, len(queries), 2):
            _compute_block(metric, block, queries, first, indices, (distances[0], distances[1]))
            for q in range(first, min(first + 2, len(queries))):
                push_candidates(top_k, q, indices, distances[q - first], _fill_indices(block, indices))
    for q in range(len(queries)):
        sort_top_k(top_k, q)


@scan_rows.register_fallback
def _scan_rows_numpy(
    metric: MetricParams, rows: ndarray, queries: ndarray, top_k: TopK, indices: ndarray, distances: ndarray
) -> None:
    select_top_k_numpy(top_k, compute_distance_matrix(metric, rows, queries))


@kernel
def fill_distance_matrix(
    metric: MetricParams, rows: DynamicMatrix, queries: Float64Matrix, indices: Int64Array, out: Float64Matrix
) -> None:
    """Write the (queries, rows) distance matrix to `out`. `indices` is a scratch buffer of length ROWS_PER_BLOCK."""
    size = _get_block_size(rows)
    for start in range(0, len(rows), size):
        block = rows, start, min(start + size, len(rows))
        for q in range(0, len(queries), 2):
            _compute_block(metric, block, queries, q, indices, (out[q][start:], out[min(q + 1, len(out) - 1)][start:]))


@fill_distance_matrix.register_fallback
def _fill_distance_matrix_numpy(
    metric: MetricParams, rows: ndarray, queries: ndarray, indices: ndarray, out: ndarray
) -> None:
    out[:] = compute_distance_matrix(metric, rows, queries)


@jitable(forceinline=True)
def _get_block_size(rows: ndarray) -> int:
    return min(4 + VALUES_PER_BLOCK // rows.shape[1] // 4 * 4, ROWS_PER_BLOCK)


@jitable
def _compute_block(
    metric: MetricParams, block: Block, queries: ndarray, q: int, indices: ndarray, out: BlockDistances
) -> None:
    """Write the block's distances from query q to out[0], and from query q + 1, if it exists, to out[1]."""
    if q + 1 < len(queries) and supports_tiling(metric):
        compute_tiled_distances(metric, block, queries, q, out)
        return
    count = _fill_indices(block, indices)
    for offset in range(min(2, len(queries) - q)):
        distance.compute_distances(metric, block[0], indices, count, queries, q + offset, out[offset])


@jitable(forceinline=True)
def _fill_indices(block: Block, indices: ndarray) -> int:
    """Write the block's row indices to `indices`, and return their count."""
    _, start, stop = block
    for n in range(stop - start):
        indices[n] = start + n
    return stop - start


def compute_distance_matrix(metric: MetricParams, rows: ndarray, queries: ndarray) -> ndarray:
    """Return the (queries, rows) distance matrix, using NumPy. The caller suppresses overflow warnings."""
    distances = np.empty((len(queries), len(rows)))
    row_indices, step = np.arange(len(rows))[None, :], 1 + PAIRS_PER_ARRAY // len(rows)
    for start in range(0, len(queries), step):
        stop = min(start + step, len(queries))
        query_indices = start if stop == start + 1 else np.arange(start, stop)[:, None]
        distances[start:stop] = distance.compute_unscaled_distance(metric, (rows, row_indices, queries, query_indices))
    if len(nan_indices := np.isnan(distances).ravel().nonzero()[0]):
        q, i = np.divmod(nan_indices[None, :], len(rows))
        distances.put(nan_indices, distance.compute_rescaled_distance(metric, (rows, i, queries, q)))
    return distances
