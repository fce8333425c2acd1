"""The engine for many columns: a lower bound from 8-bit codes discards rows that cannot be among the nearest.

This module is its cost model, which decides how much preparation a job amortizes.
"""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nearleaf.neighbors.engines import costs
from nearleaf.neighbors.engines.base import Cost, SearchPlan, SearchProblem
from nearleaf.neighbors.engines.quantized.radius import MIN_QUERIES_FOR_ESTIMATOR
from nearleaf.neighbors.metrics.embedding import Embedding
from nearleaf.runtime.cache import select_cpu_level

if TYPE_CHECKING:
    from nearleaf.neighbors.engines.quantized.table import QuantizedTable

MAX_COLUMNS, MAX_ROWS = 1 << 17, 1 << 32
ROWS_PER_CLUSTER, MAX_CLUSTERS = 768, 64
STRIP_SIZE, MAX_BATCH_SIZE = 6, 504  # a tile scores a strip of queries in the time that it scores one
FILTERED_VALUES_PER_BATCH, QUERY_VALUES_PER_BATCH = 1 << 33, 1 << 19  # these bound a batch's time and memory


class QuantizedEngine:
    name = "quantized"

    def __init__(self, rows: np.ndarray, embedding: Embedding) -> None:
        self._rows, self._embedding = rows, embedding
        self._width = len(embedding.feature_multipliers)
        self._table: QuantizedTable | None = None
        self._queries_built_for = 0

    def supports(self, problem: SearchProblem) -> bool:
        return self._embedding.p <= 2

    def estimate_cost(self, problem: SearchProblem) -> Cost:
        build_seconds, seconds = self._estimate_seconds(problem.total_query_count, problem.k)
        seconds += problem.total_query_count * costs.estimate_missing_refinement_seconds(problem, self._rows)
        return Cost.from_cpu_seconds(build_seconds, seconds, problem.thread_count)

    def _estimate_seconds(self, query_count: int, k: int) -> tuple[float, float]:
        """Return the single-core seconds of any remaining build, and of the search."""
        if self._width > MAX_COLUMNS or len(self._rows) > MAX_ROWS:
            return math.inf, math.inf
        if self._table:
            return 0, costs.PER_BATCH + self._estimate_search(query_count, k, self._table.width)
        return costs.PER_BUILD + self._estimate_packing(self._width), self._estimate_search(query_count, k, self._width)

    def prepare(self, problem: SearchProblem) -> SearchPlan:
        queries, k, metric_params, thread_count, total_count = problem
        if sum(self._estimate_seconds(len(queries), k)) < costs.MIN_SECONDS_FOR_THREADS:
            thread_count = 1
        level, built_level = map(self._choose_build_level, (total_count, self._queries_built_for))
        if self._table is None or level > built_level:
            self._table = self._build_table(total_count, k, thread_count)
            self._queries_built_for = total_count
        table, order, estimator = self._table, None, None
        size = self._choose_batch_size(max(1, len(queries)), table.width, thread_count)
        if table.cluster_count > 1 and len(queries) > 4 * size:
            order = table.order_queries(queries, thread_count)
        refinement_matters = self._estimate_refinement(k) > self._estimate_filtering(table.width) / 16
        if refinement_matters and len(queries) >= MIN_QUERIES_FOR_ESTIMATOR:
            estimator = table.fit_estimator(metric_params, queries, k, thread_count)
        return SearchPlan(self.name, partial(table.search_batch, metric_params, estimator), size, order)

    def _choose_batch_size(self, query_count: int, width: int, thread_count: int) -> int:
        """Return a multiple of STRIP_SIZE that divides the queries evenly among the threads."""
        capacity = min(FILTERED_VALUES_PER_BATCH // (len(self._rows) * width), QUERY_VALUES_PER_BATCH // self._width)
        max_size = min(MAX_BATCH_SIZE, 2 * STRIP_SIZE + capacity)
        batch_count = thread_count * math.ceil(query_count / (max_size * thread_count))
        return STRIP_SIZE * math.ceil(query_count / (STRIP_SIZE * batch_count))

    def _choose_build_level(self, query_count: int) -> int:
        """Return 0 to only quantize the rows, 1 to also try clustering, or 2 to also try projection."""
        filtering = max(query_count, 1) * len(self._rows) * self._width * costs.PER_FILTERED_VALUE
        if filtering < costs.PER_CLUSTERING + self._estimate_packing(self._width) / 2:
            return 0
        projection = self._estimate_projection(min(128, self._width // 3)) + self._width * costs.PER_PCA_COLUMN
        return 2 if self._embedding.p == 2 and filtering > 2 * projection else 1

    def _build_table(self, query_count: int, k: int, thread_count: int) -> "QuantizedTable":
        from nearleaf.kernels.simd.tiles import INSTRUCTION_SETS
        from nearleaf.neighbors.engines.quantized.table import QuantizedTable

        def estimate_cost(width: int, pass_rate: float) -> float:
            projection = self._estimate_projection(width) if width < self._width else 0
            return projection + self._estimate_packing(width) + self._estimate_search(query_count, k, width, pass_rate)

        level = self._choose_build_level(query_count)
        cluster_count = min(MAX_CLUSTERS, len(self._rows) // ROWS_PER_CLUSTER) if level else 1
        instructions = INSTRUCTION_SETS[select_cpu_level().name]
        return QuantizedTable(
            self._rows,
            self._embedding,
            instructions,
            k,
            cluster_count,
            estimate_cost if level == 2 else None,
            thread_count,
        )

    def _estimate_packing(self, width: int) -> float:
        return len(self._rows) * (costs.PER_PACKED_ROW + width * costs.PER_PACKED_VALUE)

    def _estimate_projection(self, width: int) -> float:
        return len(self._rows) * self._width * (width * costs.PER_MULTIPLIED_VALUE + costs.PER_PACKED_VALUE / 2)

    def _estimate_search(self, query_count: int, k: int, width: int, pass_rate: float = 0.0) -> float:
        filtering = max(query_count, STRIP_SIZE) * self._estimate_filtering(width)
        return filtering + query_count * self._estimate_refinement(k, pass_rate)

    def _estimate_filtering(self, width: int) -> float:
        return len(self._rows) * (width + 8) * costs.PER_FILTERED_VALUE

    def _estimate_refinement(self, k: int, pass_rate: float = 0.0) -> float:
        """A query refines rows while its radius shrinks, then the fraction `pass_rate` within the final radius."""
        row_count = len(self._rows)
        refined = min(row_count, k * math.log(row_count / k) + max(k, pass_rate * row_count))
        return refined * (costs.PER_REFINED_ROW + self._rows.shape[1] * costs.PER_REFINED_VALUE)
