"""The index of dense rows. It owns the engines, and runs each search on the one that the planner selects."""

import os
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.top_k import allocate_top_k
from nearleaf.neighbors import planner
from nearleaf.neighbors.engines import costs
from nearleaf.neighbors.engines.base import Engine, SearchPlan, SearchProblem
from nearleaf.neighbors.engines.matrix_product import MatrixProductEngine
from nearleaf.neighbors.engines.scan import ScanEngine, search_by_scan
from nearleaf.neighbors.index import Index, SearchRequest
from nearleaf.neighbors.metrics.column_metric import ColumnMetric
from nearleaf.neighbors.metrics.embedding import make_embedding
from nearleaf.neighbors.results import Neighbors
from nearleaf.runtime.policy import compile_policy
from nearleaf.validation import make_read_only

if TYPE_CHECKING:
    from nearleaf.neighbors.duplicates import DeduplicatedIndex
    from nearleaf.neighbors.engines.kd_tree import KdTreeEngine


MIN_QUERIES_FOR_DEDUPLICATION = 16
STEADY_QUERY_COUNT = 1 << 30  # amortizes every build
REPLANNING_GROWTH = 1.25  # the plan of a single query is reused until the query count has grown by this factor


class _CachedPlan(NamedTuple):
    key: tuple[int, int, str]  # k, the thread count and the compile mode
    metric_params: MetricParams
    max_query_count: float
    plan: SearchPlan


class DenseIndex(Index):
    """`algorithm` is "auto", "brute" (no kd-tree where another filter applies), "ball_tree" or an engine's name."""

    def __init__(
        self, matrix: np.ndarray, metric: ColumnMetric, algorithm: str = "auto", *, is_deduplicated: bool = False
    ) -> None:
        super().__init__(len(matrix))
        self.matrix, self.metric, self.algorithm = matrix, metric, algorithm
        self._rows = make_read_only(np.ascontiguousarray(matrix))
        self._scan, self._product = ScanEngine(self._rows, metric), MatrixProductEngine(self._rows, metric)
        self._query_count = 0
        self._duplicates_per_row = 0.0 if is_deduplicated else None
        self._deduplicated_index: DeduplicatedIndex | None = None
        self._next_duplicate_check = 0.0  # a query count
        self._single_query_plan: _CachedPlan | None = None
        self._locks: dict[int, Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ColumnMetric, str]]:
        return DenseIndex, (self.matrix, self.metric, self.algorithm)

    def plan_search(self, queries: np.ndarray, k: int, thread_count: int) -> SearchPlan:
        self._query_count += len(queries)
        params, key, cached = self.metric.get_kernel_params(queries), (k, thread_count, compile_policy.mode), None
        if len(queries) == 1:
            cached = self._single_query_plan
        if (
            cached
            and cached.metric_params is params
            and cached.key == key
            and self._query_count < cached.max_query_count
        ):
            return cached.plan
        plan = self._make_plan(SearchProblem(queries, k, params, thread_count, self._query_count))
        max_query_count = self._query_count * REPLANNING_GROWTH
        # A batch may have built a better engine.
        self._single_query_plan = _CachedPlan(key, params, max_query_count, plan) if len(queries) == 1 else None
        return plan

    def build_engines(self, queries: np.ndarray, k: int, thread_count: int) -> None:
        self._query_count = max(self._query_count, STEADY_QUERY_COUNT)
        if self._deduplicated_index is not None:
            self._deduplicated_index.unique_index.build_engines(self.transform_queries(queries), 1, thread_count)
        super().build_engines(queries, k, thread_count)
        if compile_policy.mode != "never":  # engines fall back to the scan, and added rows start with it
            rows = self._rows[:1]
            search_by_scan(self.metric.get_kernel_params(rows), rows, rows, allocate_top_k(1, 1))

    def _make_plan(self, problem: SearchProblem) -> SearchPlan:
        if numpy_engine := planner.select_numpy_engine(self._scan, self._product, problem, self.algorithm):
            return numpy_engine.prepare(problem)
        with self._get_lock():
            candidates = planner.filter_engines(self._engines, problem, self.algorithm)
            engine, seconds = planner.select_engine(candidates, problem)
            if "kd_tree" in candidates and self._run_tree_trial(problem, engine, seconds):
                engine = self._engines[-1]
            return engine.prepare(problem)

    def _run_tree_trial(self, problem: SearchProblem, alternative: Engine, seconds: float) -> bool:
        """Build the kd-tree if the trial budget allows, and return True if its measured cost is below `seconds`."""
        tree = self._engines[-1]
        if alternative is tree:
            return False
        build_seconds = tree.estimate_cost(problem).build_seconds
        if not planner.should_run_trial(build_seconds, seconds, min(tree.dimension, self._rows.shape[1])):
            return False
        if not tree.is_built and alternative is not self._scan and tree.has_low_contrast:
            return False
        return tree.measure_cost(problem).total_seconds < seconds

    def _run_request(self, request: SearchRequest, thread_count: int) -> Neighbors:
        query_count = self._query_count + len(request.queries)
        needs_check = query_count >= self._next_duplicate_check or len(request.queries) > 1
        if needs_check and self._deduplicated_index is None:
            self._next_duplicate_check = max(MIN_QUERIES_FOR_DEDUPLICATION, query_count * REPLANNING_GROWTH)
            self._check_duplicates(request.queries, query_count, thread_count)
        if self._deduplicated_index is not None:
            return self._deduplicated_index._run_request(request, thread_count)
        return super()._run_request(request, thread_count)

    def _check_duplicates(self, queries: np.ndarray, query_count: int, thread_count: int) -> None:
        scan_seconds = query_count * self._scan.query_seconds
        if query_count >= MIN_QUERIES_FOR_DEDUPLICATION and scan_seconds >= costs.MIN_SECONDS_FOR_DEDUPLICATION:
            metric_params = self.metric.get_kernel_params(self._rows[:0])
            problem = SearchProblem(queries, 1, metric_params, thread_count, query_count)
            if planner.select_numpy_engine(self._scan, self._product, problem, self.algorithm) is None:
                with self._get_lock():
                    self._deduplicate_if_amortized(query_count)

    def _deduplicate_if_amortized(self, query_count: int) -> None:
        from nearleaf.neighbors.duplicates import DeduplicatedIndex, estimate_duplicates_per_row

        if self._deduplicated_index:
            return
        if self._duplicates_per_row is None:
            self._duplicates_per_row = estimate_duplicates_per_row(self._rows)
        if planner.should_deduplicate(self._scan, query_count, self._duplicates_per_row):
            self._deduplicated_index = DeduplicatedIndex(self._rows, self._index_unique_rows)

    def _index_unique_rows(self, rows: np.ndarray) -> Index:
        index = DenseIndex(rows, self.metric, self.algorithm, is_deduplicated=True)
        index._query_count = self._query_count
        return index

    def _get_lock(self) -> Lock:
        """Return this process's lock. A forked child may inherit its parent's lock in the held state."""
        return self._locks.setdefault(os.getpid(), Lock())

    @cached_property
    def _engines(self) -> tuple[Engine, Engine, Engine, Engine, "KdTreeEngine"]:
        """All engines, in order of preference at equal cost. Imported late, because small jobs never need them."""
        from nearleaf.neighbors.engines.column_filter import ColumnFilterEngine
        from nearleaf.neighbors.engines.kd_tree import KdTreeEngine
        from nearleaf.neighbors.engines.quantized.engine import QuantizedEngine

        compile_policy.engines_started = True
        embedding = make_embedding(self.metric, self._rows, compiled=True)
        quantized, column_filter = QuantizedEngine(self._rows, embedding), ColumnFilterEngine(self._rows, self.metric)
        return self._scan, quantized, self._product, column_filter, KdTreeEngine(self._rows, embedding)
