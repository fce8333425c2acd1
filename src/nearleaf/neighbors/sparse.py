"""The index of sparse rows, for Euclidean, Manhattan and cosine distance. See kernels/neighbors/sparse.py."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from nearleaf.data.table import Matrix
from nearleaf.kernels.neighbors import sparse as kernels
from nearleaf.kernels.neighbors.sparse import CompressedMatrix, InvertedIndex, Scratch, SparseRows, search_sparse
from nearleaf.kernels.neighbors.top_k import TopK, allocate_top_k
from nearleaf.kernels.simd.vector import LANES
from nearleaf.neighbors.engines.base import SearchPlan
from nearleaf.neighbors.index import Index
from nearleaf.neighbors.metrics.column_metric import ColumnMetric, fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows, clamp_scales
from nearleaf.runtime import threads

DENSE_COLUMN_FRACTION = 1 / 6  # a column with a higher density is faster to process as a dense array
MAX_NORM = 1e250
ELEMENTS_PER_CHUNK = 1 << 15  # keeps NumPy's temporaries in cache
STEPS_PER_BATCH = 1 << 24
STEPS_PER_DISTANCE = 500  # interpreted


class SparseIndex(Index):
    def __init__(self, matrix: Matrix, metric: ColumnMetric) -> None:
        super().__init__(matrix.shape[0])
        self.matrix, self.metric = matrix, metric
        self._multipliers = metric.kernel_multipliers
        self._is_weighted = bool((self._multipliers != 1).any())
        self._uses_float32 = metric.name == "cosine" and matrix.data.min(initial=0) >= 0
        self._dtype = np.float32 if self._uses_float32 else np.float64
        raw = self._to_raw_rows(matrix)
        scaled, norms = np.empty(matrix.nnz, self._dtype), np.zeros(self.row_count, self._dtype)
        for span in threads.make_slices(self.row_count, 1 + ELEMENTS_PER_CHUNK * self.row_count // (1 + matrix.nnz)):
            starts = raw.indptr[span.start : span.stop + 1]
            entries = slice(starts[0], starts[-1])
            chunk = self._scale_rows(CompressedMatrix(starts - starts[0], raw.indices[entries], raw.values[entries]))
            scaled[entries], norms[span] = chunk.scaled, 0 if metric.name == "cosine" else chunk.norms
        self._rows = raw
        by_column = csr_array((scaled, matrix.indices, matrix.indptr), matrix.shape).tocsc()
        self._column_nnz = np.diff(by_column.indptr)
        dense_columns = np.flatnonzero(self._column_nnz > DENSE_COLUMN_FRACTION * self.row_count)
        dense_indices = np.full(matrix.shape[1], -1)
        dense_indices[dense_columns] = np.arange(len(dense_columns))
        dense = by_column[:, dense_columns].T.toarray(order="C")
        postings = _to_compressed(by_column, self._dtype)
        self._columns = InvertedIndex(*postings, norms, dense, dense_indices, self._multipliers)
        self._max_row_nnz = int(np.diff(matrix.indptr).max())

    def __reduce__(self) -> tuple[type, tuple[Matrix, ColumnMetric]]:
        return SparseIndex, (self.matrix, self.metric)

    def plan_search(self, queries: Matrix, k: int, thread_count: int) -> SearchPlan:
        sample = csr_array(queries[:: 1 + queries.shape[0] // 16]) if queries.shape[0] > 1 else csr_array(queries)
        postings_per_query = int(self._column_nnz[sample.indices].sum()) // sample.shape[0]
        steps = 3 * self.row_count + postings_per_query + k * STEPS_PER_DISTANCE
        search = search_sparse.select_implementation(steps * queries.shape[0])

        def search_batch(batch: Matrix, top_k: TopK) -> None:
            raw = self._to_raw_rows(csr_array(batch) if isinstance(batch, np.ndarray) else batch)
            width = LANES * (1 + min(len(self._multipliers) // LANES, self._max_row_nnz + np.diff(raw.indptr).max()))
            pair = np.zeros((2, width))  # receives the stored values of one row and one query
            metric = fit_column_metric(self.metric.name, LocalRows(pair), has_no_missing=np.ones(width, bool))
            bounds, shortlist = np.empty(self.row_count, self._dtype), allocate_top_k(batch.shape[0], top_k.k + 1)
            dense_indices, values = (np.zeros(len(self._columns.dense) + 3, dtype) for dtype in (np.int64, self._dtype))
            scratch = Scratch(bounds, dense_indices, values, shortlist, pair, np.empty(LANES, np.int64))
            search(metric.get_kernel_params(pair), self._rows, self._columns, self._scale_rows(raw), scratch, top_k)

        return SearchPlan("sparse", search_batch, 1 + STEPS_PER_BATCH // steps)

    def _to_raw_rows(self, matrix: Matrix) -> CompressedMatrix:
        """Return `matrix` with zeros in the columns of weight 0, so that their differences cannot overflow."""
        raw = _to_compressed(matrix)
        return raw._replace(values=raw.values * (self._multipliers[raw.indices] > 0)) if self._is_weighted else raw

    def _scale_rows(self, raw: CompressedMatrix) -> SparseRows:
        """Return the scaled values and the norms that the kernel's lower bound uses, less its rounding margin."""
        scaled, lengths = raw.values, np.diff(raw.indptr)

        def reduce_rows(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
            combined = np.zeros(len(lengths))
            combined[lengths > 0] = combine.reduceat(values, raw.indptr[:-1][lengths > 0])
            return combined

        with np.errstate(over="ignore", under="ignore"):
            if self._is_weighted:
                scaled = scaled * self._multipliers[raw.indices]
            norms = reduce_rows(np.add, np.abs(scaled) if self.metric.name == "manhattan" else scaled * scaled)
            if self.metric.name == "cosine":
                if ((norms > MAX_NORM) | (norms < 1 / MAX_NORM))[lengths > 0].any():
                    max_magnitudes = reduce_rows(np.maximum, np.abs(scaled))
                    scaled = scaled / np.where(max_magnitudes > 0, max_magnitudes, 1).repeat(lengths)
                    norms = reduce_rows(np.add, scaled * scaled)
                scaled = scaled * (1 / np.sqrt(np.where(norms > 0, norms, 1))).repeat(lengths)
                norms = np.full(len(lengths), 2.0)  # query norm plus row norm; a zero row is also at distance 1
        if self._uses_float32:
            return SparseRows(raw, np.abs(scaled, dtype=np.float32), norms - kernels.FLOAT32_MARGIN * (lengths + 4))
        if (huge := norms > MAX_NORM).any():
            norms[huge], scaled = -np.inf, np.where(huge.repeat(lengths), 0, scaled)
        return SparseRows(raw, scaled, norms * (1 - kernels.MARGIN))


def _to_compressed(matrix: Matrix, dtype: DTypeLike = np.float64) -> CompressedMatrix:
    """Return `matrix` in the dtypes that are compiled. Unsigned indices skip numba's negative-index check."""
    indices = np.require(matrix.indices, np.int32, ["C", "W"]).view(np.uint32)
    return CompressedMatrix(matrix.indptr.astype(np.int64), indices, np.require(matrix.data, dtype, ["C", "W"]))


def compute_sparse_scales(matrix: Matrix, weights: np.ndarray | None, scale: str) -> np.ndarray:
    """Return each column's standard deviation or range, implicit zeros included, and 1 for a constant column."""
    low, high = (bound(axis=0).toarray().astype(np.float64) for bound in (matrix.min, matrix.max))
    with np.errstate(over="ignore"):
        spread = high - low if scale == "range" else _compute_deviations(matrix, weights, np.maximum(high, -low))
    return clamp_scales(np.where(high > low, spread, 0))


def _compute_deviations(matrix: Matrix, weights: np.ndarray | None, max_magnitudes: np.ndarray) -> np.ndarray:
    fractions = np.full(matrix.shape[0], 1 / matrix.shape[0]) if weights is None else weights / weights.sum()
    columns, fractions = matrix.indices, fractions.repeat(np.diff(matrix.indptr))

    def sum_columns(terms: np.ndarray | float) -> np.ndarray:
        return np.bincount(columns, terms * fractions, matrix.shape[1])

    unit = np.where(max_magnitudes > 0, max_magnitudes, 1)  # in this unit no square overflows
    values = matrix.data / unit[columns]
    mean = sum_columns(values)
    zeros = np.where(np.bincount(columns, minlength=len(unit)) < matrix.shape[0], 1 - sum_columns(1.0), 0)
    return np.sqrt(sum_columns((values - mean[columns]) ** 2) + np.maximum(zeros, 0) * mean**2) * unit
