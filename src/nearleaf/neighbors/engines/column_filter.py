"""The engine for categories and missing values, which filters by 16-bit approximations of the distance's own terms.

It needs no embedding, so a missing value loosens no bound. Let g be the table's gain, and m a column's multiplier. A
number x has the code round(g m (x - center)), clamped, so the difference of two codes exceeds g m |x - y| by at most 1.
A term is that difference or, for Euclidean distance, its square divided by 2^16. Differences are below 2^15, so either
term errs upward by at most 1. The cost of a missing value has a slope of at most 1 in the other value, so that also
holds where it is looked up by code. All other terms are rounded down, and sums saturate. Hence

    total  ≤  (g distance)^p / 2^(16 (p - 1)) + the number of numeric columns
"""

import math
from functools import partial

import numpy as np

from nearleaf.kernels.neighbors.column_filter import (
    ABSOLUTE,
    MAX_TOTAL,
    MISSING_CODE,
    SQUARE_SHIFT,
    SQUARED,
    CodedValues,
    fill_totals,
    replace_by_expected_differences,
)
from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.top_k import TopK, clear_top_k, compute_tie_bound, has_fixed_bound
from nearleaf.neighbors.engines import costs
from nearleaf.neighbors.engines.base import Cost, SearchPlan, SearchProblem
from nearleaf.neighbors.engines.quantized.centering import CACHE_LINE, allocate_aligned, round_up
from nearleaf.neighbors.engines.refinement import Refiner
from nearleaf.neighbors.engines.scan import search_by_scan
from nearleaf.neighbors.metrics.column_metric import MIXED_METRICS, ColumnMetric, find_missing_columns
from nearleaf.neighbors.metrics.embedding import sample_indices
from nearleaf.runtime.threads import make_slices, map_threaded

MAX_CODE = 16_000
MAX_FLOAT = float(np.finfo(np.float64).max)
SAMPLE_ROWS, SPREAD_QUANTILE = 256, 0.98
CODES_PER_BLOCK, VALUES_PER_CHUNK, TOTALS_PER_BATCH, MIN_BATCH_SIZE = 1 << 16, 1 << 16, 1 << 20, 4
MAX_GROUP_SIZE, MIN_GROUPS_PER_NEIGHBOR = 64, 8
MAX_CANDIDATE_FRACTION = 0.5  # a batch with more is scanned instead


class ColumnFilterEngine:
    name = "column_filter"

    def __init__(self, rows: np.ndarray, metric: ColumnMetric) -> None:
        self._rows, self._metric = rows, metric
        self._table: CodeTable | None = None

    def supports(self, problem: SearchProblem) -> bool:
        metric, has_weights = self._metric, bool(self._metric.feature_multipliers.any())
        return metric.name in MIXED_METRICS and not problem.metric_params.is_plain and has_weights

    def estimate_cost(self, problem: SearchProblem) -> Cost:
        build_seconds = 0 if self._table else costs.estimate_column_filter_build_seconds(*self._rows.shape)
        batch_seconds = costs.SETUP_SECONDS + len(problem.queries) * self._estimate_query_seconds(problem)
        search_seconds = batch_seconds * problem.total_query_count / len(problem.queries)
        return Cost.from_cpu_seconds(build_seconds, search_seconds, problem.thread_count)

    def prepare(self, problem: SearchProblem) -> SearchPlan:
        self._table = table = self._table or CodeTable(self._rows, self._metric, problem.thread_count)
        missing_columns = find_missing_columns(problem.queries) | self._metric.missing_columns  # as in `metric_params`
        table.add_missing_terms(problem.metric_params, missing_columns, problem.thread_count)
        query_seconds = self._estimate_query_seconds(problem)
        batch_size = costs.compute_scan_batch_size(len(problem.queries), query_seconds, problem.thread_count)
        return SearchPlan(self.name, partial(table.search_batch, problem.metric_params), batch_size)

    def _estimate_query_seconds(self, problem: SearchProblem) -> float:
        pair_seconds = costs.estimate_scan_pair_seconds(self._metric) + costs.estimate_missing_seconds(
            problem, self._rows
        )
        width = int(np.count_nonzero(self._metric.feature_multipliers))
        return costs.estimate_column_filter_seconds(len(self._rows), width, problem.k, pair_seconds)


class CodeTable:
    """The codes of the training rows, by column. Columns with multiplier 0 are omitted."""

    def __init__(self, rows: np.ndarray, metric: ColumnMetric, thread_count: int) -> None:
        self._rows, self._p, self._columns = rows, metric.p, np.flatnonzero(metric.feature_multipliers)
        self._is_categorical, multipliers = (
            metric.is_categorical[self._columns],
            metric.feature_multipliers[self._columns],
        )
        self._training_missing = np.isin(self._columns, list(metric.missing_columns))
        with np.errstate(all="ignore"):
            self._half_centers, self._gain = self._fit_quantization(multipliers)
            self._column_gains = np.minimum(multipliers * self._gain, MAX_FLOAT / 2)[:, None]  # less only loosens
            numeric_term = ABSOLUTE if self._p == 1 else SQUARED
            mismatch_terms = self._to_terms(self._column_gains[:, 0])
        self._mismatch_terms = np.where(self._is_categorical, mismatch_terms, numeric_term).astype(np.int16)
        self._error_bound = int(np.count_nonzero(~self._is_categorical)) + 1  # the 1 covers float64 rounding
        self._coded = CodedValues(*(_allocate_codes(len(self._columns), len(rows)) for _ in range(2)))
        self._has_missing_terms = np.zeros(len(self._columns), bool)

        def encode_chunk(chunk: slice) -> None:
            self._coded.codes[:, chunk] = self._encode_values(self._transpose_rows(rows[chunk]))

        map_threaded(encode_chunk, make_slices(len(rows), 1 + VALUES_PER_CHUNK // rows.shape[1]), thread_count)

    def add_missing_terms(self, params: MetricParams, columns: frozenset[int], thread_count: int) -> None:
        """Compute the terms of the training rows against a query that lacks a value in one of `columns`."""
        pending = np.flatnonzero(np.isin(self._columns, list(columns)) & ~self._has_missing_terms)

        def fill_column(n: int) -> None:
            values = self._rows[:, self._columns[n]]
            codes, terms = (array[n, : len(values)] for array in self._coded)
            is_direct = (codes == MISSING_CODE) | (np.abs(codes) == MAX_CODE)
            extent = int(np.abs(codes * ~is_direct).max())
            if self._is_categorical[n] or 4 * extent >= len(codes):
                terms[:] = self._compute_missing_terms(params, [n], values[None, :])
                return
            # A table with one entry per code is shorter than the column. Clamped values are beyond it.
            with np.errstate(all="ignore"):
                steps = np.arange(-extent, extent + 1) / (2 * self._column_gains[n])
                grid = np.nan_to_num(2 * (self._half_centers[n] + steps))
            table = self._compute_missing_terms(params, [n], grid[None, :])[0]
            terms[:] = table.take(codes.astype(np.intp) + extent, mode="clip")
            terms[is_direct] = self._compute_missing_terms(params, [n], values[None, is_direct])[0]

        map_threaded(fill_column, pending.tolist(), thread_count if len(self._rows) > VALUES_PER_CHUNK // 8 else 1)
        self._has_missing_terms[pending] = True

    def search_batch(self, params: MetricParams, queries: np.ndarray, top_k: TopK) -> None:
        size, block_size = (
            max(MIN_BATCH_SIZE, TOTALS_PER_BATCH // len(self._rows)),
            CODES_PER_BLOCK // len(self._columns),
        )
        queries, block_size = np.array(queries, np.float64, order="C"), min(max(block_size // 64 * 64, 512), 4096)
        values, totals = self._transpose_rows(queries), _allocate_codes(min(size, len(queries)), len(self._rows))
        codes, terms = self._encode_values(values), np.zeros(values.shape, np.int16)
        terms[self._training_missing] = self._compute_missing_terms(
            params, self._training_missing, values[self._training_missing]
        )
        for batch in make_slices(len(queries), size):
            coded, batch_totals = (
                CodedValues(codes[:, batch].copy(), terms[:, batch].copy()),
                totals[: len(queries[batch])],
            )
            fill_totals.compiled(self._coded, coded, self._mismatch_terms, block_size, batch_totals)
            batch_top_k = TopK(top_k.k, top_k.tie_factor, *(array[batch] for array in top_k[2:]))
            with np.errstate(all="ignore"):
                self._refine_rows(
                    Refiner(params, self._rows, queries[batch], batch_top_k), batch_totals[:, : len(self._rows)]
                )

    def _refine_rows(self, refiner: Refiner, totals: np.ndarray) -> None:
        """Refine the rows within an estimated limit. Repeat if their k-th distance shows that it was too low."""
        top_k = refiner.top_k
        limits = self._compute_limits(top_k) if has_fixed_bound(top_k) else self._estimate_limits(totals, top_k.k)
        while True:
            candidates = np.flatnonzero(totals <= limits[:, None])
            if len(candidates) > MAX_CANDIDATE_FRACTION * totals.size:
                search_by_scan(refiner.metric_params, self._rows, refiner.queries, top_k)
                return
            refiner.select_neighbors(*np.divmod(candidates, len(self._rows)))
            if ((required := self._compute_limits(top_k)) <= limits).all():
                return
            limits = np.maximum(limits, required)
            clear_top_k(top_k)

    def _compute_limits(self, top_k: TopK) -> np.ndarray:
        """Return each query's largest possible total of a row within its distance bound."""
        bounds = top_k.distance_bounds
        if not has_fixed_bound(top_k):
            bounds = compute_tie_bound(top_k.distances[:, top_k.k - 1], top_k.tie_factor)
        terms = self._to_terms(bounds * self._gain).astype(np.int64)
        return np.minimum(terms + self._error_bound, MAX_TOTAL).astype(np.int16)

    def _estimate_limits(self, totals: np.ndarray, k: int) -> np.ndarray:
        """Return limits that admit at least `k` rows: the k-th smallest minimum of groups of rows, plus a margin."""
        group_size = min(MAX_GROUP_SIZE, max(1, totals.shape[1] // (MIN_GROUPS_PER_NEIGHBOR * k)))
        group_count, width = totals.shape[1] // group_size, len(self._columns)
        minima = totals[:, : group_size * group_count].reshape(len(totals), group_size, group_count).min(axis=1)
        kth_totals = np.partition(minima.astype(np.int32), k - 1, axis=1)[:, k - 1]  # 32 bits, for NumPy's SIMD code
        rounding_loss = min(width, width // 2 + 2 * math.isqrt(width) + 1)
        return np.minimum(kth_totals + self._error_bound + rounding_loss, MAX_TOTAL).astype(np.int16)

    def _fit_quantization(self, multipliers: np.ndarray) -> tuple[np.ndarray, float]:
        """Return half of each column's median, and a gain at which few values clamp and few totals saturate."""
        halves = np.sort(self._transpose_rows(self._rows[sample_indices(len(self._rows), SAMPLE_ROWS)]) / 2)
        counts = np.count_nonzero(halves == halves, axis=1, keepdims=True)  # NaN sorts last
        half_centers = np.nan_to_num(np.take_along_axis(halves, counts // 2, axis=1))
        deviations = np.take_along_axis(
            np.sort(np.abs(halves - half_centers)), (counts * SPREAD_QUANTILE).astype(int), 1
        )
        spreads = np.nan_to_num(np.where(self._is_categorical, 1, 2 * deviations[:, 0]) * multipliers)
        largest = float(spreads.max()) or float(multipliers.max())
        total_gain = (MAX_TOTAL * 2.0 ** (SQUARE_SHIFT * (self._p - 1)) / ((spreads / largest) ** self._p).sum()) ** (
            1 / self._p
        )
        return half_centers, float(np.clip(min(MAX_CODE / 3, total_gain) / largest, 1e-300, 1e300))

    def _transpose_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(rows.T[self._columns], np.float64)

    def _encode_values(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            codes = np.rint(((values / 2 - self._half_centers) * (2 * self._column_gains)).clip(-MAX_CODE, MAX_CODE))
            codes[self._is_categorical] = np.minimum(values[self._is_categorical], MAX_TOTAL)  # merging only loosens
            return np.fmax(codes, MISSING_CODE).astype(np.int16)

    def _compute_missing_terms(
        self, params: MetricParams, selection: np.ndarray | list[int], values: np.ndarray
    ) -> np.ndarray:
        """Return the terms against a missing value of `values`, which have one row for each selected column."""
        differences = np.array(values, np.float64, order="C")
        replace_by_expected_differences.compiled(params, self._columns[selection], differences)
        with np.errstate(all="ignore"):
            return self._to_terms(differences * self._column_gains[selection])

    def _to_terms(self, differences: np.ndarray) -> np.ndarray:
        """Return the terms of `differences` in units of codes, rounded down. An overflow to NaN gives 0."""
        terms = differences if self._p == 1 else differences * differences / (1 << SQUARE_SHIFT)
        return np.fmax(np.minimum(terms, MAX_TOTAL), 0).astype(np.int16)


def _allocate_codes(row_count: int, min_length: int) -> np.ndarray:
    """Return an uninitialized int16 matrix whose rows are padded so that each starts on a cache line."""
    return allocate_aligned((row_count, round_up(min_length, CACHE_LINE // 2)), np.int16)
