"""The interface between the planner and the search engines.

An engine may only discard rows under a proven lower bound. It passes every other row to the one float64 distance
function, so all engines return identical results and differ only in cost.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from nearleaf.data.table import Matrix
from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.top_k import TopK


class SearchProblem(NamedTuple):
    queries: np.ndarray
    k: int
    metric_params: MetricParams
    thread_count: int
    total_query_count: int  # `queries` plus all earlier queries on the index: a build amortizes over these


class Cost(NamedTuple):
    """Estimated wall seconds. An engine on the CPU divides its single-core estimates by `thread_count`."""

    build_seconds: float  # start-up and index construction that are still to be done
    search_seconds: float  # for `total_query_count` queries

    @classmethod
    def from_cpu_seconds(cls, build_seconds: float, search_seconds: float, thread_count: int) -> "Cost":
        return cls(build_seconds / thread_count, search_seconds / thread_count)

    @property
    def total_seconds(self) -> float:
        return self.build_seconds + self.search_seconds


class SearchPlan(NamedTuple):
    engine_name: str
    search_batch: Callable[[Matrix, TopK], object]  # fills the TopK for one batch of queries; thread-safe
    batch_size: int
    query_order: np.ndarray | None = None  # a permutation of the queries that improves locality


class Engine(Protocol):
    """A search algorithm over the rows of one DenseIndex. Its constructor must be cheap: `prepare` does the build."""

    name: str

    def supports(self, problem: SearchProblem) -> bool: ...

    def estimate_cost(self, problem: SearchProblem) -> Cost:
        """Return the expected cost, without side effects."""

    def prepare(self, problem: SearchProblem) -> SearchPlan:
        """Build whatever is missing, and return the plan. The index holds its lock, unless the engine is in NumPy.

        The index may reuse the plan for other queries, so it must serve all that have the same `metric_params`.
        """
