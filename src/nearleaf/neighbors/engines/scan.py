"""The engine that computes the distance to every row. It needs no build, and supports every native metric."""

import math
from functools import partial

import numpy as np

from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.scan import ROWS_PER_BLOCK, fill_distance_matrix, scan_rows
from nearleaf.kernels.neighbors.tiled_distance import supports_tiling
from nearleaf.kernels.neighbors.top_k import TopK, select_top_k_numpy
from nearleaf.neighbors.engines import costs
from nearleaf.neighbors.engines.base import Cost, SearchPlan, SearchProblem
from nearleaf.neighbors.metrics.column_metric import ColumnMetric
from nearleaf.runtime.threads import make_slices

PAIRS_PER_SORT = 1 << 17


class ScanEngine:
    name = "scan"

    def __init__(self, rows: np.ndarray, metric: ColumnMetric) -> None:
        self.rows, self._metric = rows, metric
        self.query_seconds = len(rows) * costs.estimate_scan_pair_seconds(metric)  # compiled, for a single query

    def supports(self, problem: SearchProblem) -> bool:
        return True

    def estimate_cost(self, problem: SearchProblem) -> Cost:
        seconds = self._estimate_batched_seconds(problem) if len(problem.queries) > 1 else self.query_seconds
        seconds += len(self.rows) * costs.estimate_missing_seconds(problem, self.rows)
        return Cost.from_cpu_seconds(0, problem.total_query_count * seconds, problem.thread_count)

    def prepare(self, problem: SearchProblem) -> SearchPlan:
        query_count, thread_count = len(problem.queries), problem.thread_count
        steps = self.count_steps(query_count)
        if should_sort_distances(len(self.rows), problem.k):
            batch_size = compute_sort_batch_size(len(self.rows))
        elif scan_rows.select_implementation(steps) == scan_rows.run_interpreted:
            batch_size = costs.compute_batch_size(query_count, self.query_seconds, thread_count)
        else:
            batch_size = costs.compute_scan_batch_size(
                query_count, self._estimate_batched_seconds(problem), thread_count
            )
        return SearchPlan(self.name, partial(search_by_scan, problem.metric_params, self.rows, steps=steps), batch_size)

    def count_steps(self, query_count: int) -> float:
        """Return the cost of the NumPy scan, in the interpreted steps that the compile policy counts."""
        return 100 + query_count * self.query_seconds * costs.STEPS_PER_SCAN_SECOND

    def _estimate_batched_seconds(self, problem: SearchProblem) -> float:
        """Return the compiled scan's seconds per query in a batch of several."""
        if supports_tiling(problem.metric_params):
            return len(self.rows) * costs.estimate_tiled_pair_seconds(self._metric)
        return self.query_seconds


def should_sort_distances(row_count: int, k: int) -> bool:
    """Return True if `k` is so large that selecting from all distances is faster than inserting rows one by one."""
    return k >= 64 and row_count < k * min(k / 20, 40)


def compute_sort_batch_size(row_count: int) -> int:
    return 2 + 2 * (PAIRS_PER_SORT // 2 // row_count)


def search_by_scan(
    metric_params: MetricParams, rows: np.ndarray, queries: np.ndarray, top_k: TopK, steps: float = math.inf
) -> None:
    """Fill `top_k` from all rows. `steps` is the size of the whole job, which decides whether to compile."""
    if should_sort_distances(len(rows), top_k.k):
        for batch in make_slices(len(queries), compute_sort_batch_size(len(rows))):
            batch_top_k = TopK(top_k.k, top_k.tie_factor, *(array[batch] for array in top_k[2:]))
            with np.errstate(over="ignore"):
                select_top_k_numpy(batch_top_k, compute_distance_matrix(metric_params, rows, queries[batch], steps))
        return
    scratch = np.empty(ROWS_PER_BLOCK, np.int64), np.empty((2, ROWS_PER_BLOCK))  # candidate indices and distances
    queries = np.array(queries, np.float64, order="C")
    scan_rows.select_implementation(steps)(metric_params, rows, queries, top_k, *scratch)


def compute_distance_matrix(params: MetricParams, rows: np.ndarray, queries: np.ndarray, steps: float) -> np.ndarray:
    """Return the distances, with shape (query_count, row_count)."""
    candidate_indices, distances = np.empty(ROWS_PER_BLOCK, np.int64), np.empty((len(queries), len(rows)))
    rows, queries = np.ascontiguousarray(rows), np.asarray(queries, np.float64, order="C")  # the declared types
    fill_distance_matrix.select_implementation(steps)(params, rows, queries, candidate_indices, distances)
    return distances
