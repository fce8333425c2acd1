"""Exact distances and top-k selection for the candidate rows that a filter outside the kernels has kept."""

from typing import Any, NamedTuple

import numpy as np

from nearleaf.kernels.neighbors.distance import MetricParams, compute_pruning_radius
from nearleaf.kernels.neighbors.pair_distances import fill_pair_distances
from nearleaf.kernels.neighbors.top_k import NO_ROW, TopK, compute_tie_bound, has_fixed_bound, select_top_k_numpy
from nearleaf.neighbors.engines import costs


class Refiner(NamedTuple):
    """Refines the candidates of one batch of queries into `top_k`."""

    metric_params: MetricParams
    rows: np.ndarray
    queries: np.ndarray  # float64 and C-contiguous
    top_k: TopK

    def compute_radii(self, seed_rows: np.ndarray, query_offsets: np.ndarray) -> np.ndarray:
        """Return the radius in the embedding that holds each query's neighbors and ties, given any k distinct rows."""
        bounds: Any = self.top_k.distance_bounds  # without offsets, the scalar function also takes an array
        if not has_fixed_bound(self.top_k):
            distances = self._compute_distances(np.full(len(seed_rows), self.top_k.k), seed_rows.ravel())
            bounds = compute_tie_bound(distances.reshape(seed_rows.shape).max(axis=1), self.top_k.tie_factor)
        if not query_offsets.any():
            return np.asarray(compute_pruning_radius(self.metric_params, bounds))
        pairs = zip(bounds, query_offsets, strict=True)
        return np.array([compute_pruning_radius(self.metric_params, bound, offset) for bound, offset in pairs])

    def select_neighbors(self, query_indices: np.ndarray, row_indices: np.ndarray) -> None:
        """Fill `top_k` from (query, row) pairs that include every row within the radii."""
        if not len(row_indices):
            return
        counts = np.bincount(query_indices, minlength=len(self.queries))
        row_indices = np.sort(query_indices * len(self.rows) + row_indices) % len(self.rows)  # ties go by row
        is_candidate = np.arange(counts.max()) < counts[:, None]
        distances = np.full(is_candidate.shape, np.nan)  # NaN is never selected
        distances[is_candidate] = self._compute_distances(counts, row_indices)
        select_top_k_numpy(self.top_k, distances)
        slots, offsets = self.top_k.indices, (counts.cumsum() - counts)[:, None]
        np.copyto(slots, row_indices.take(slots + offsets, mode="clip"), where=(slots >= 0) & (slots != NO_ROW))

    def _compute_distances(self, counts: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
        distances = np.empty(len(row_indices))
        steps = costs.count_refinement_steps(len(row_indices), self.rows.shape[1])
        kernel = fill_pair_distances.select_implementation(steps)
        kernel(self.metric_params, self.rows, self.queries, counts, row_indices, distances)
        return distances
