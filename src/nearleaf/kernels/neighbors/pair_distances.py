"""Exact distances for a list of (query, row) pairs."""

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors import distance
from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.scan import PAIRS_PER_ARRAY
from nearleaf.runtime.jit import kernel
from nearleaf.runtime.signatures import DynamicMatrix, Float64Array, Float64Matrix, Int64Array
from nearleaf.runtime.threads import make_slices


@kernel
def fill_pair_distances(
    metric: MetricParams,
    rows: DynamicMatrix,
    queries: Float64Matrix,
    counts: Int64Array,
    indices: Int64Array,
    out: Float64Array,
) -> None:
    """Write the distance of each row in `indices` to `out`. The next `counts[q]` rows are paired with query q."""
    start = 0
    for q in range(len(queries)):
        distance.compute_distances(metric, rows, indices[start:], counts[q], queries, q, out[start:])
        start += counts[q]


@fill_pair_distances.register_fallback
def _fill_pair_distances_numpy(
    metric: MetricParams, rows: ndarray, queries: ndarray, counts: ndarray, indices: ndarray, out: ndarray
) -> None:
    q, i = np.arange(len(queries)).repeat(counts)[None, :], indices[None, :]
    for pairs in make_slices(len(out), PAIRS_PER_ARRAY):
        out[pairs] = distance.compute_unscaled_distance(metric, (rows, i[:, pairs], queries, q[:, pairs]))
    if (is_nan := np.isnan(out)).any():
        out[is_nan] = distance.compute_rescaled_distance(metric, (rows, i[:, is_nan], queries, q[:, is_nan]))[0]
