"""The base class of all indexes: batching, threads, row exclusion and aggregation of tied rows."""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from nearleaf.data.table import Matrix
from nearleaf.kernels.neighbors.top_k import TopK, allocate_top_k, compute_tie_bound
from nearleaf.neighbors.engines.base import SearchPlan
from nearleaf.neighbors.results import TIE_TOLERANCE, Neighbors, RaggedNeighbors, TieReducer, exclude_rows
from nearleaf.runtime.jit import use_compile_mode
from nearleaf.runtime.policy import compile_policy
from nearleaf.runtime.threads import make_slices, map_threaded

INITIAL_TIE_CAPACITY = 32
SLOTS_PER_BATCH = 1 << 19


class SearchRequest(NamedTuple):
    """The arguments of `Index.search`."""

    queries: Matrix
    k: int
    tie_reducer: TieReducer | None
    excluded_indices: np.ndarray | None
    tie_limits: np.ndarray | None

    @property
    def slot_count(self) -> int:
        """The number of rows to find: k, plus one if a row may be excluded."""
        return self.k if self.excluded_indices is None else self.k + 1

    def take_batch(self, batch: np.ndarray) -> "SearchRequest":
        queries = _take_rows(self.queries, batch)
        excluded_indices, tie_limits = (None if array is None else array[batch] for array in self[3:])
        return SearchRequest(queries, self.k, self.tie_reducer, excluded_indices, tie_limits)


class Index(ABC):
    """Finds the nearest training rows. It holds no labels, and is safe to search from several threads."""

    def __init__(self, row_count: int) -> None:
        self.row_count = row_count

    @abstractmethod
    def plan_search(self, queries: Matrix, k: int, thread_count: int) -> SearchPlan:
        """Return the plan that finds the `k` nearest rows of these queries."""

    def search(
        self,
        queries: Matrix,
        k: int,
        *,
        tie_reducer: TieReducer | None = None,
        excluded_indices: np.ndarray | None = None,
        tie_limits: np.ndarray | None = None,
        thread_count: int = 1,
    ) -> Neighbors:
        """Return the `k` nearest rows of each query i, other than row `excluded_indices[i]`.

        `tie_reducer` sums the remaining rows that tie with the k-th, up to distance `tie_limits[i]`, into `tie_sums`.
        """
        request = SearchRequest(self.transform_queries(queries), k, tie_reducer, excluded_indices, tie_limits)
        if not 0 < k <= self.row_count - (excluded_indices is not None):
            raise ValueError(f"Cannot find {request.slot_count} neighbors among {self.row_count} rows.")
        return self._run_request(request, self._limit_threads(thread_count))

    def search_radius(
        self, queries: Matrix, radii: np.ndarray, *, excluded_indices: np.ndarray | None = None, thread_count: int = 1
    ) -> RaggedNeighbors:
        """Return the rows at distance `radii[i]` or less from each query i, other than row `excluded_indices[i]`."""
        from nearleaf.neighbors.radius import search_within_radii

        queries, thread_count = self.transform_queries(queries), self._limit_threads(thread_count)
        plan = self.plan_search(queries, 1, thread_count)
        result = search_within_radii(plan, partial(_take_rows, queries), radii, self.row_count, thread_count)
        return result.exclude_rows(excluded_indices)

    def build_engines(self, queries: Matrix, k: int, thread_count: int) -> None:
        """Do now all that a long sequence of searches would trigger. `queries` is a sample of the training rows."""
        with use_compile_mode("never" if compile_policy.mode == "never" else "always"):
            for batch in (queries, queries[:1]):
                self.search(batch, k, thread_count=thread_count)
            self.search_radius(queries[:1], np.zeros(1), thread_count=thread_count)

    def transform_queries(self, queries: Matrix) -> Matrix:
        """Return the queries in the space of the indexed rows."""
        return queries

    def _limit_threads(self, thread_count: int) -> int:
        return thread_count

    def _run_request(self, request: SearchRequest, thread_count: int) -> Neighbors:
        query_count, k, reducer = request.queries.shape[0], request.k, request.tie_reducer
        plan = self.plan_search(request.queries, request.slot_count, thread_count)
        if 0 < query_count <= plan.batch_size and reducer is None:
            if request.excluded_indices is not None:
                return self._search_batch(plan, request, 0)[0]
            top_k = self._collect_candidates(plan, request, 0)[0]
            return Neighbors(top_k.distances, top_k.indices)
        tie_sums = None if reducer is None else np.empty((query_count, reducer.bin_count))
        neighbors = Neighbors(np.empty((query_count, k)), np.empty((query_count, k), np.int64), tie_sums)
        required_capacities = np.empty(query_count, np.int64)  # 0 once a query's tie sums are complete

        def run_task(task: tuple[np.ndarray, int]) -> None:
            batch, tie_capacity = task
            batch_neighbors, tie_counts = self._search_batch(plan, request.take_batch(batch), tie_capacity)
            for output, values in zip(neighbors, batch_neighbors, strict=True):
                if output is not None and values is not None:
                    _make_record_view(output)[batch] = _make_record_view(values)
            if tie_capacity:
                required_capacities[batch] = np.where(tie_counts > tie_capacity, tie_counts, 0)

        def make_tasks(query_indices: np.ndarray, tie_capacity: int) -> list[tuple[np.ndarray, int]]:
            size = max(1, min(plan.batch_size, SLOTS_PER_BATCH // (request.slot_count + tie_capacity)))
            return [(query_indices[batch], tie_capacity) for batch in make_slices(len(query_indices), size)]

        pending = np.arange(query_count) if plan.query_order is None else plan.query_order
        tie_capacity = 0 if reducer is None else min(INITIAL_TIE_CAPACITY + k, self.row_count)
        map_threaded(run_task, make_tasks(pending, tie_capacity), thread_count, "Searching")
        # Retry the queries whose ties overflowed, with capacities rounded up to a power of 4 so that they batch.
        while reducer is not None and len(pending := pending[required_capacities[pending] > 0]):
            sizes = 4 ** np.ceil(np.log2(required_capacities[pending]) / 2).astype(np.int64)
            tasks = [task for size in np.unique(sizes).tolist() for task in make_tasks(pending[sizes == size], size)]
            map_threaded(run_task, tasks, thread_count, "Counting ties")
        return neighbors

    def _search_batch(self, plan: SearchPlan, request: SearchRequest, capacity: int) -> tuple[Neighbors, np.ndarray]:
        """Return the neighbors, and each query's tie count. Its tie sums are valid if that is at most `capacity`."""
        top_k, candidates = self._collect_candidates(plan, request, capacity)
        distances, indices = top_k.distances[:, : top_k.k], top_k.indices[:, : top_k.k]
        tie_counts = candidates.tie_counts
        if request.excluded_indices is not None:
            distances, indices = exclude_rows(distances, indices, request.excluded_indices)
        if (reducer := request.tie_reducer) is None:
            return Neighbors(distances, indices), tie_counts
        limits = compute_tie_bound(distances[:, -1], candidates.tie_factor)
        limits = (limits if request.tie_limits is None else np.minimum(limits, request.tie_limits))[:, None]
        width = candidates.k + min(tie_counts.max(), capacity)
        mask = (candidates.distances[:, :width] <= limits) & (np.arange(width) < candidates.k + tie_counts[:, None])
        sums = self._sum_candidates(reducer, mask, candidates.indices[:, :width], request.excluded_indices)
        return Neighbors(distances, indices, sums - reducer.sum_rows(distances <= limits, indices)), tie_counts

    def _collect_candidates(self, plan: SearchPlan, request: SearchRequest, tie_capacity: int) -> tuple[TopK, TopK]:
        """Return the nearest rows, and the candidates for the tie sums. They differ only in a deduplicated index."""
        tie_factor = 1 + TIE_TOLERANCE if tie_capacity else 1.0
        top_k = allocate_top_k(request.queries.shape[0], request.slot_count, tie_capacity, tie_factor)
        plan.search_batch(request.queries, top_k)
        return top_k, top_k

    def _sum_candidates(
        self, reducer: TieReducer, mask: np.ndarray, candidates: np.ndarray, excluded: np.ndarray | None
    ) -> np.ndarray:
        """Return each query's sums over `candidates[mask]`, without its row in `excluded`."""
        return reducer.sum_rows(mask if excluded is None else mask & (candidates != excluded[:, None]), candidates)


def _take_rows(matrix: Matrix, indices: np.ndarray) -> Matrix:
    """`take` is faster than indexing, but first copies all of a non-contiguous array."""
    return matrix.take(indices, 0) if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous else matrix[indices]


def _make_record_view(matrix: np.ndarray) -> np.ndarray:
    """Return a view with one void item per row, which NumPy scatters several times faster."""
    return matrix.view(f"V{matrix.shape[1] * matrix.itemsize}")[:, 0]
