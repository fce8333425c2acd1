"""The engine that filters by one float32 matrix product in NumPy. It needs no machine code of ours.

Let q and x be embedded points that are centered, scaled and rounded to float32, with d coordinates, and u = 2^-24.
Rounding changes each coordinate by a factor within 1 ± 3u, so it adds at most 12u (|q|² + |x|²) to |q - x|². Products
are summed in blocks of columns, so that each passes through at most n float32 roundings, where n is the block size plus
the block count. In any order, a sum then errs by at most about n u times the sum of the products' magnitudes. That
applies to each squared norm, and to the score

    score = (1 - epsilon) |x|² / 2 - q·x

which the product yields directly, with the first term as one more coordinate. With epsilon = 4 (n + 8) u,

    scale² distance(q, x)²  ≥  (1 - epsilon) |q|² + 2 score - d UNDERFLOW_BOUND

A row whose bound exceeds the pruning radius is discarded. A point too large for float32 is never discarded.
"""

import math
from functools import cached_property, partial
from time import perf_counter

import numpy as np

from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.top_k import TopK
from nearleaf.neighbors.engines import costs
from nearleaf.neighbors.engines.base import Cost, SearchPlan, SearchProblem
from nearleaf.neighbors.engines.refinement import Refiner
from nearleaf.neighbors.engines.scan import search_by_scan
from nearleaf.neighbors.metrics.column_metric import ColumnMetric
from nearleaf.neighbors.metrics.embedding import Embedding, make_embedding, sample_indices
from nearleaf.runtime.policy import compile_policy
from nearleaf.runtime.threads import count_usable_cores, make_slices, map_threaded

UNDERFLOW_BOUND = 2.0**-64  # per coordinate; typical coordinates are scaled to between 2^-9 and 2^8
MAX_SQUARED_NORM = 2.0**100
COLUMNS_PER_BLOCK, MAX_COLUMNS = 1 << 11, 1 << 24  # epsilon stays below 0.003, so its margin covers second-order terms
MAX_GROUP_SIZE, MIN_GROUPS_PER_NEIGHBOR = 32, 8
MAX_CANDIDATE_FRACTION = 0.2  # a batch with more is scanned instead
SAMPLE_ROWS, VALUES_PER_CHUNK = 32, 1 << 16
SCORES_PER_BATCH, MIN_BATCH_SIZE = 1 << 21, 16


class MatrixProductEngine:
    name = "matrix_product"

    def __init__(self, rows: np.ndarray, metric: ColumnMetric) -> None:
        self._rows, self._metric = rows, metric
        self._table: FloatTable | None = None

    def supports(self, problem: SearchProblem) -> bool:
        return self._metric.name in ("euclidean", "cosine") and self._width <= MAX_COLUMNS

    def estimate_cost(self, problem: SearchProblem) -> Cost:
        query_count, thread_count = len(problem.queries), problem.thread_count
        if thread_count < count_usable_cores():  # BLAS would use more threads than were requested
            return Cost(math.inf, math.inf)
        row_count, column_count = self._rows.shape
        build_seconds = 0 if self._table else costs.estimate_product_build_seconds(row_count, self._width)
        seconds = costs.estimate_product_seconds(
            query_count, row_count, column_count, self._width, problem.k, thread_count
        )
        return Cost(build_seconds / thread_count, seconds * problem.total_query_count / query_count)

    def prepare(self, problem: SearchProblem) -> SearchPlan:
        if self._table is None:
            self._table = FloatTable(self._rows, self._embedding, problem.thread_count)
        # One task: BLAS has its own threads, which concurrent calls would oversubscribe.
        return SearchPlan(self.name, partial(self._table.search_batch, problem.metric_params), len(problem.queries))

    @cached_property
    def _embedding(self) -> Embedding:
        return make_embedding(self._metric, self._rows)

    @property
    def _width(self) -> int:
        return len(self._embedding.feature_multipliers)


class FloatTable:
    """The training rows as float32 points. The last coordinate of each is its term of the score."""

    def __init__(self, rows: np.ndarray, embedding: Embedding, thread_count: int) -> None:
        self._rows, self._embedding = rows, embedding
        width = len(embedding.feature_multipliers)
        self._blocks = make_slices(width + 1, COLUMNS_PER_BLOCK)
        self._epsilon = 4 * (self._blocks[0].stop + len(self._blocks) + 8) * 2.0**-24
        self._center, self._scale = fit_centering(rows, embedding)
        with np.errstate(over="ignore"):
            multipliers = embedding.feature_multipliers * self._scale
        self._multipliers = None if (multipliers == 1).all() else multipliers
        self._points = np.empty((len(rows) + -len(rows) % MAX_GROUP_SIZE, width + 1), np.float32)
        self._points[len(rows) :, :-1], self._points[len(rows) :, -1] = 0, 4 * MAX_SQUARED_NORM  # above every score

        def encode_chunk(chunk: slice) -> None:
            squared_norms = self._encode_points(embedding.embed_rows(rows[chunk]), self._points[chunk])
            self._points[chunk, -1] = np.maximum(squared_norms * ((1 - self._epsilon) / 2), -4 * MAX_SQUARED_NORM)

        chunks = make_slices(len(rows), 1 + VALUES_PER_CHUNK // width)
        map_threaded(encode_chunk, chunks, thread_count if len(chunks) > 8 else 1)

    def search_batch(self, metric_params: MetricParams, queries: np.ndarray, top_k: TopK) -> None:
        start, size = perf_counter(), max(MIN_BATCH_SIZE, SCORES_PER_BATCH // len(self._points))
        scores = np.empty((min(size, len(queries)), len(self._points)), np.float32)
        for batch in make_slices(len(queries), size):
            batch_queries = np.array(queries[batch], np.float64, order="C")
            batch_top_k = TopK(top_k.k, top_k.tie_factor, *(array[batch] for array in top_k[2:]))
            with np.errstate(all="ignore"):
                self._filter_rows(Refiner(metric_params, self._rows, batch_queries, batch_top_k), scores)
        compile_policy.interpreted_seconds += perf_counter() - start  # many short searches amortize a faster engine

    def _filter_rows(self, refiner: Refiner, buffer: np.ndarray) -> None:
        """Pass to `refiner` the rows that the bound cannot discard. `buffer` has a row of scores for each query."""
        query_count, k = len(refiner.queries), refiner.top_k.k
        points, query_offsets = self._embedding.embed_queries(refiner.queries)
        operand = np.empty((query_count, self._points.shape[1]), np.float32)
        squared_norms = self._encode_points(points, operand)
        operand *= -1
        operand[:, -1] = 1
        first_block, *other_blocks = self._blocks
        scores = np.matmul(operand[:, first_block], self._points[:, first_block].T, out=buffer[:query_count])
        for block in other_blocks:
            scores += operand[:, block] @ self._points[:, block].T

        # Row i is in group i mod group_count, so that the groups' minima are one vectorized pass over the scores.
        max_size = max(1, len(self._rows) // (MIN_GROUPS_PER_NEIGHBOR * k))
        group_size = min(MAX_GROUP_SIZE, 1 << (max_size.bit_length() - 1))
        groups = scores.reshape(query_count, group_size, -1)
        minima, group_count = groups.min(axis=1) if group_size > 1 else scores, groups.shape[2]
        best_groups = minima.argpartition(k - 1, axis=1)[:, :k]
        best_members = groups[np.arange(query_count)[:, None], :, best_groups].argmin(axis=2)
        radii = refiner.compute_radii(best_members * group_count + best_groups, query_offsets) * self._scale

        limits = (radii * radii + points.shape[1] * UNDERFLOW_BOUND - (1 - self._epsilon) * squared_norms) / 2
        limits = np.fmin(limits, 2 * MAX_SQUARED_NORM)[:, None]  # excludes only the padding
        query_indices, group_indices = np.nonzero(minima <= limits)
        pairs, members = np.nonzero(groups[query_indices, :, group_indices] <= limits[query_indices])
        if len(pairs) > query_count * (2 * k + MAX_CANDIDATE_FRACTION * len(self._rows)):
            steps = costs.count_refinement_steps(scores.size, self._rows.shape[1])
            search_by_scan(refiner.metric_params, self._rows, refiner.queries, refiner.top_k, steps)
        else:
            refiner.select_neighbors(query_indices[pairs], members * group_count + group_indices[pairs])

    def _encode_points(self, points: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write the centered points to out[:, :-1], and return their squared norms: -inf if too large."""
        coordinates = out[:, :-1]
        with np.errstate(all="ignore"):
            if self._multipliers is None:
                np.subtract(points, self._center, out=coordinates, casting="unsafe")
            else:
                np.multiply(points - self._center, self._multipliers, out=coordinates, casting="unsafe")
            block_sums = [np.vecdot(coordinates[:, block], coordinates[:, block]) for block in self._blocks]
            squared_norms = np.array(block_sums, np.float64).sum(axis=0)
        is_too_large = ~(squared_norms < MAX_SQUARED_NORM)
        coordinates[is_too_large], squared_norms[is_too_large] = 0, -np.inf
        return squared_norms


def fit_centering(rows: np.ndarray, embedding: Embedding) -> tuple[np.ndarray, float]:
    """Return a center, and a power of 2^16 that scales a typical centered row's largest coordinate to near 1."""
    sample = embedding.embed_rows(rows[sample_indices(len(rows), SAMPLE_ROWS)])
    with np.errstate(all="ignore"):
        center = np.nan_to_num(sample.mean(axis=0, dtype=np.float64).astype(np.result_type(sample, np.float32)))
        magnitudes = np.sort(np.abs((sample - center) * embedding.feature_multipliers).max(axis=1))
    exponent = 16 * round(math.frexp(magnitudes[len(magnitudes) // 2])[1] / 16)
    return center, 2.0 ** -min(max(exponent, -992), 992)
