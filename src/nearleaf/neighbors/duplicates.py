"""Search identical rows once. No engine can prune among tied rows, and categorical tables have many.

Groups of identical rows are numbered in order of first occurrence. The k nearest rows therefore lie in the k nearest
groups: any other row sorts after the first rows of those k groups.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from nearleaf.kernels.neighbors.duplicates import expand_duplicates, find_first_occurrences
from nearleaf.kernels.neighbors.kd_build import group_by_leaf
from nearleaf.kernels.neighbors.top_k import TopK, allocate_top_k
from nearleaf.neighbors.engines.base import SearchPlan
from nearleaf.neighbors.index import Index, SearchRequest
from nearleaf.neighbors.metrics.embedding import sample_indices
from nearleaf.neighbors.results import TieReducer
from nearleaf.runtime import threads
from nearleaf.validation import make_read_only

ELEMENTS_PER_CHUNK = 1 << 22


def estimate_duplicates_per_row(rows: np.ndarray) -> float:
    """Return the mean number of other rows equal to a row, estimated from the equal pairs in a sample."""
    sample = rows.take(sample_indices(len(rows), 16 + 3 * math.isqrt(len(rows))), axis=0)
    counts = np.bincount(_find_first_occurrences(sample))
    return float(counts @ (counts - 1)) / max(1, len(sample) * (len(sample) - 1)) * len(rows)


class DeduplicatedIndex(Index):
    """Searches an index of the unique rows, and expands each result to its group's rows."""

    def __init__(self, rows: np.ndarray, make_index: Callable[[np.ndarray], Index]) -> None:
        super().__init__(len(rows))
        first_indices = _find_first_occurrences(rows)
        is_first = first_indices == np.arange(len(rows))
        self.unique_index = make_index(rows[is_first])
        self._groups = (is_first.cumsum(dtype=np.uint32) - 1)[first_indices]
        self._starts, sizes = np.zeros((2, self.unique_index.row_count + 1), np.int64)
        self._members = np.empty(len(rows), np.uint32)
        group_by_leaf.compiled(self._groups, 1, self._starts, sizes, self._members)
        self._sum_by_group = lru_cache(maxsize=1)(partial(_sum_by_group, self._groups))

    def plan_search(self, queries: np.ndarray, k: int, thread_count: int) -> SearchPlan:
        return self.unique_index.plan_search(queries, min(k, self.unique_index.row_count), thread_count)

    def _collect_candidates(self, plan: SearchPlan, request: SearchRequest, tie_capacity: int) -> tuple[TopK, TopK]:
        group_request = request._replace(k=min(request.slot_count, self.unique_index.row_count), excluded_indices=None)
        groups, _ = super()._collect_candidates(plan, group_request, tie_capacity)
        top_k = allocate_top_k(len(request.queries), request.slot_count)
        expand_duplicates.compiled(groups, self._starts, self._members, top_k)
        return top_k, groups

    def _sum_candidates(
        self, reducer: TieReducer, mask: np.ndarray, candidates: np.ndarray, excluded: np.ndarray | None
    ) -> np.ndarray:
        indptr, group_bins, group_sums = self._sum_by_group(reducer)
        groups = candidates[mask]
        counts = indptr[groups + 1] - indptr[groups]
        entries = np.arange(counts.sum()) + (indptr[groups + 1] - counts.cumsum()).repeat(counts)
        bins = mask.nonzero()[0].repeat(counts) * reducer.bin_count + group_bins[entries]
        sums = np.bincount(bins, group_sums[entries], len(mask) * reducer.bin_count).reshape(len(mask), -1)
        if excluded is None:
            return sums
        includes_excluded = (mask & (candidates == self._groups[excluded, None])).any(axis=1, keepdims=True)
        return sums - reducer.sum_rows(includes_excluded, excluded[:, None])


def _sum_by_group(groups: np.ndarray, reducer: TieReducer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's sums by bin, as the indptr, indices and data of a CSR matrix."""
    keys = (groups[:, None].astype(np.int64) * reducer.bin_count + reducer.bins).ravel()
    if reducer.values is None:
        keys, sums = np.unique(keys, return_counts=True)
    else:
        keys, inverse = np.unique(keys, return_inverse=True)
        sums = np.bincount(inverse, reducer.values.ravel())
    entry_groups, bins = np.divmod(keys, reducer.bin_count)
    return np.append(0, np.bincount(entry_groups).cumsum()), bins, sums


def _find_first_occurrences(rows: np.ndarray) -> np.ndarray:
    """Return, for each row, the index of the first row with the same bits."""
    bits = make_read_only(rows.view(f"u{rows.itemsize}"))
    table, first_indices = np.full(2 << len(rows).bit_length(), -1, np.int32), np.empty(len(rows), np.int32)
    for chunk in threads.make_slices(len(rows), 1 + ELEMENTS_PER_CHUNK // rows.shape[1]):
        find_first_occurrences.compiled(bits, chunk.start, chunk.stop, table, first_indices)
    return first_indices
