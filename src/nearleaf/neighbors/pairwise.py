"""Indexes for non-native metrics: every pairwise distance is computed, or given, one block at a time."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

from nearleaf.data.table import Matrix
from nearleaf.errors import InputError
from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.sparse import select_top_k_from_graph
from nearleaf.kernels.neighbors.top_k import NO_ROW, TopK, select_top_k
from nearleaf.neighbors.engines.base import SearchPlan
from nearleaf.neighbors.engines.scan import compute_distance_matrix
from nearleaf.neighbors.index import Index
from nearleaf.neighbors.metrics.column_metric import fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from nearleaf.neighbors.metrics.registry import BOOLEAN_METRICS, MetricSpec

SMALLEST_SUBNORMAL = np.finfo(np.float64).smallest_subnormal
PAIRS_PER_BLOCK = 1 << 18
ELEMENTS_PER_BLOCK = 1 << 25  # pairs times columns: a fraction of a second


class PairwiseIndex(Index):
    """Supports any metric of SciPy or scikit-learn, or a callable on two rows."""

    def __init__(self, matrix: Matrix, spec: MetricSpec, feature_multipliers: np.ndarray) -> None:
        super().__init__(matrix.shape[0])
        self._name, self._params = spec.name, spec.params
        self._feature_multipliers = None if (feature_multipliers == 1).all() else feature_multipliers
        self._is_sparse = not isinstance(matrix, np.ndarray)
        self._rows = self._prepare_rows(matrix)
        if not callable(self._name):
            try:
                self._compute_distances(self._rows[:1])
            except (TypeError, ValueError):  # SciPy's message can hold the training rows, so it is not quoted
                raise InputError(
                    f"metric={self._name!r} is invalid for X or metric_params. X is "
                    f"{'sparse' if self._is_sparse else 'dense'}, with {matrix.shape[1]:,} features, and metric_params "
                    f"has the keys {list(self._params)}. Check their names and shapes in scipy.spatial.distance."
                ) from None

    def plan_search(self, queries: Matrix, k: int, thread_count: int) -> SearchPlan:
        steps = queries.shape[0] * self.row_count // 50
        select = select_top_k.select_implementation(steps)

        def search_batch(batch: Matrix, top_k: TopK) -> None:
            select(top_k, self._compute_distances(self._prepare_rows(batch), steps * (1 + self._rows.shape[1] // 4)))

        pairs = min(PAIRS_PER_BLOCK, ELEMENTS_PER_BLOCK // self._rows.shape[1]) >> (8 if callable(self._name) else 0)
        return SearchPlan("pairwise", search_batch, 1 + pairs // self.row_count)

    def _limit_threads(self, thread_count: int) -> int:
        """Run a callable metric on one thread: it may not be thread-safe, and it holds the GIL."""
        return 1 if callable(self._name) else thread_count

    @cached_property
    def _row_norms(self) -> np.ndarray:
        return np.abs(self._rows).sum(axis=1)

    @cached_property
    def _manhattan_params(self) -> MetricParams:
        no_rows = self._rows[:0]
        return fit_column_metric("manhattan", LocalRows(no_rows)).get_kernel_params(no_rows)

    def _prepare_rows(self, rows: Matrix) -> Matrix:
        if self._feature_multipliers is not None:
            rows = rows * self._feature_multipliers
        if self._is_sparse:
            return csr_matrix(rows)
        return rows != 0 if self._name in BOOLEAN_METRICS else np.ascontiguousarray(rows, np.float64)

    def _compute_distances(self, queries: Matrix, steps: float = 0) -> np.ndarray:
        rows = self._rows
        if self._is_sparse or self._name == "nan_euclidean":
            from sklearn.metrics import pairwise_distances

            distances = pairwise_distances(queries, rows, self._name, ensure_all_finite=False, **self._params)
        elif self._name == "braycurtis" and not self._params:  # scikit-learn's formula; in SciPy's, signs cancel
            distances = compute_distance_matrix(self._manhattan_params, rows, queries, steps)
            distances /= np.maximum(np.abs(queries).sum(axis=1), SMALLEST_SUBNORMAL)[:, None] + self._row_norms
        else:
            distances = cdist(queries, rows, self._name, **self._params)
        distances = np.ascontiguousarray(distances, np.float64)
        return np.fmin(distances, np.inf, out=distances)  # NaN becomes infinity, and sorts last


class PrecomputedIndex(Index):
    """Each query holds its distances to the training rows. In a sparse query, only stored entries are candidates."""

    def __init__(self, matrix: Matrix, column_indices: np.ndarray | None) -> None:
        """`column_indices` is each training row's column in a query, if some training rows were dropped."""
        super().__init__(matrix.shape[0])
        if matrix.shape[0] != matrix.shape[1] and (column_indices is None or column_indices.max() >= matrix.shape[1]):
            raise InputError(f"A precomputed matrix must be square, but its shape is {matrix.shape}.")
        _check_distances(matrix)
        self._column_indices = column_indices

    def plan_search(self, queries: Matrix, k: int, thread_count: int) -> SearchPlan:
        _check_distances(queries)
        is_dense = isinstance(queries, np.ndarray)
        kernel: Any = select_top_k if is_dense else select_top_k_from_graph
        select = kernel.select_implementation(queries.size // 50 if is_dense else queries.nnz)

        def search_batch(batch: Matrix, top_k: TopK) -> None:
            if self._column_indices is not None:
                batch = batch[:, self._column_indices]
            if is_dense:
                select(top_k, np.array(batch, np.float64, order="C"))
                return
            select(top_k, batch.indptr.astype(np.int64), batch.indices.astype(np.int64), batch.data.astype(np.float64))
            if (top_k.indices[:, k - 1] == NO_ROW).any():
                raise InputError(
                    f"{k} neighbors per sample are required, but the precomputed graph holds only "
                    f"{np.diff(batch.indptr).min()} for some. Lower `n_neighbors=`, or compute a denser graph."
                )

        return SearchPlan("precomputed", search_batch, 1 + PAIRS_PER_BLOCK * queries.shape[0] // max(1, queries.size))


def _check_distances(matrix: Matrix) -> None:
    if matrix.size and matrix.min() < 0:
        raise InputError("Negative values in data passed as precomputed distances.")
