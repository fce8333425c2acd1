"""The quantized training rows, and the search of a batch of queries against them."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.tiled_distance import supports_tiling
from nearleaf.kernels.neighbors.top_k import TopK, allocate_top_k, clear_top_k, has_fixed_bound
from nearleaf.kernels.quantized.codes import HIGH, CenteringTransform, PackedTable, pack_rows
from nearleaf.kernels.quantized.queries import BOUND, INVERSE_GAIN, QUERY_HIGH, QueryBatch
from nearleaf.kernels.quantized.search import ProbeOrder, Refinement, Scratch, search_table
from nearleaf.kernels.simd.tiles import InstructionSet, Tile
from nearleaf.kernels.simd.vector import LANES
from nearleaf.neighbors.engines.quantized.centering import STRIP_ROWS, allocate_aligned, fit_centering, round_up
from nearleaf.neighbors.engines.quantized.clusters import SAMPLE_ROWS_PER_CLUSTER, fit_clusters
from nearleaf.neighbors.engines.quantized.projection import CostModel, fit_projection
from nearleaf.neighbors.engines.quantized.radius import TRIAL_QUERIES, RadiusEstimator, fit_radius_estimator
from nearleaf.neighbors.engines.scan import search_by_scan
from nearleaf.neighbors.metrics.embedding import Embedding, sample_indices
from nearleaf.runtime.threads import make_slices, map_threaded

MIN_VALUES_PER_TASK, MAX_VALUES_PER_TASK = 1 << 16, 1 << 18
PROJECTION_SAMPLE_ROWS = 2048
MIN_MEDIAN_ROWS, MAX_MEDIAN_ROWS = 15, 255
DEFERRED_SLOTS = 128  # per query, plus eight per neighbor
MAX_INT8_COLUMNS = 1024
MAX_PASS_RATE = 0.01  # refining this fraction of the rows costs as much as filtering all of them
SCAN_COST_FRACTION = 0.1  # refining this fraction costs as much as a tiled scan of all rows
MAX_REFINED_PER_NEIGHBOR = 20  # exceeds what a tight bound admits while a query's radius shrinks

PointLoader = Callable[[slice | ndarray], tuple[ndarray, ndarray]]  # returns (points, error_bounds)


class QuantizedTable:
    """Built in four steps: project the rows, cluster them, sort by (cluster, norm), and pack them in tiles."""

    def __init__(
        self,
        rows: ndarray,
        embedding: Embedding,
        instructions: InstructionSet,
        k: int,
        cluster_count: int,
        estimate_cost: CostModel | None,
        thread_count: int,
    ) -> None:
        """Projection is considered only if `estimate_cost` is given."""
        self._rows, self._embedding, self._instructions = rows, embedding, instructions
        median_count = min(MAX_MEDIAN_ROWS, MIN_MEDIAN_ROWS + len(rows) // 200)
        sample_size = max(median_count, SAMPLE_ROWS_PER_CLUSTER * cluster_count * 3 // 2)
        sampled = sample_indices(len(rows), PROJECTION_SAMPLE_ROWS if estimate_cost else sample_size)
        sampled, selectivity, floats = np.random.default_rng(0).permutation(sampled), k / len(rows), instructions.floats
        sample, self._embedded_width = embedding.embed_rows(rows[sampled]), len(embedding.feature_multipliers)
        transform, self._unit = fit_centering(sample[:median_count], embedding.feature_multipliers)
        self._projection = estimate_cost and fit_projection(
            floats, transform, sample, selectivity, estimate_cost, thread_count
        )
        self.width = self._projection.width if self._projection else self._embedded_width
        self.tile = _choose_tile(instructions, embedding.p, self.width, selectivity)
        self._code_type, points = np.dtype(f"u{self.tile.code_bytes}"), self._make_point_loader(thread_count)
        if self._projection:
            sample = points(sampled)[0]
            transform = CenteringTransform(np.zeros((1, self.width)), np.full((1, self.width), 2.0))  # the identity
        self._clusters = fit_clusters(floats, transform, sample, cluster_count)
        self.cluster_count = len(self._clusters.half_squares)
        self._packed = self._pack_rows(points, *self._sort_rows(points, thread_count), thread_count)

    def _make_point_loader(self, thread_count: int) -> PointLoader:
        rows, embedding, projection = self._rows, self._embedding, self._projection

        def embed_rows(indices: slice | ndarray) -> tuple[ndarray, ndarray]:
            points = embedding.embed_rows(_take_rows(rows, indices))
            return points, np.zeros(len(points))

        if not projection:
            return embed_rows
        projected, error_bounds = np.empty((len(rows), self.width), np.float32), np.empty(len(rows))

        def project_chunk(span: slice) -> None:
            projected[span], error_bounds[span] = projection.project_points(embed_rows(span)[0])

        _map_chunks(project_chunk, len(rows), self._embedded_width, thread_count)
        return lambda indices: (_take_rows(projected, indices), error_bounds[indices])

    def _sort_rows(self, points: PointLoader, thread_count: int) -> tuple[ndarray, ndarray]:
        """Return the row indices sorted by (cluster, distance from its centroid), and each cluster's size."""
        keys = np.arange(len(self._rows), dtype=np.int64)

        def find_keys(span: slice) -> None:
            labels, squares, _ = self._clusters.assign_points(points(span)[0])
            ranks = np.abs(squares).astype(np.float32).view(np.int32) >> 11  # nonnegative floats sort like their bits
            keys[span] |= (labels << 20 | ranks) << 32

        _map_chunks(find_keys, len(keys), self.width + self.cluster_count, thread_count)
        keys.sort()
        return keys & 0xFFFFFFFF, np.diff(keys.searchsorted(np.arange(self.cluster_count + 1) << 52))

    def _pack_rows(self, points: PointLoader, order: ndarray, sizes: ndarray, thread_count: int) -> PackedTable:
        tile_rows, width = self.tile.rows, round_up(self.width, LANES)
        tile_counts, ends = -(-sizes // tile_rows), sizes.cumsum()
        starts, clusters = np.append(0, tile_counts.cumsum()), np.arange(len(sizes)).repeat(tile_counts)
        tile_count, last = len(clusters), ends[clusters, None] - 1
        first_slots = (ends - sizes)[clusters] + (np.arange(tile_count) - starts[clusters]) * tile_rows
        row_indices = np.empty((tile_count, tile_rows), np.int64)
        codes = allocate_aligned((tile_count, tile_rows * width * self.tile.code_bytes // 4), np.uint32)
        tiles, bases, radii = np.empty((tile_count, 4)), np.empty(row_indices.shape), np.zeros(len(sizes))
        table = PackedTable(self.tile.params, self._clusters.transform, codes, tiles, bases, row_indices, starts, radii)

        def pack_chunk(span: slice) -> None:
            slots = first_slots[span, None] + np.arange(tile_rows)
            indices = order[np.minimum(slots, last[span])]  # padding repeats a row, which keeps the tile's scale
            row_indices[span] = np.where(slots > last[span], -1, indices)
            chunk, error_bounds = points(indices.ravel())
            words = np.empty((1, width), self._code_type).view(np.uint32)
            scratch = allocate_aligned((tile_rows, width), np.float64), words
            pack_rows.compiled(table, clusters, span.start, np.ascontiguousarray(chunk), error_bounds, scratch)

        _map_chunks(pack_chunk, tile_count, tile_rows * width, thread_count)
        np.maximum.at(table.radii, clusters, table.tiles[:, HIGH])
        return table

    def _embed_queries(self, queries: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        points, offsets = self._embedding.embed_queries(queries)
        if self._projection:
            return *self._projection.project_points(points), offsets
        return points, np.zeros(len(points)), offsets

    def order_queries(self, queries: ndarray, thread_count: int) -> ndarray:
        """Return an order that groups queries by cluster, so that a batch skips the same clusters and shares rows."""
        labels = np.empty(len(queries), np.int16)

        def assign_clusters(span: slice) -> None:
            labels[span] = self._clusters.assign_points(self._embed_queries(queries[span])[0])[0]

        _map_chunks(assign_clusters, len(queries), self._embedded_width + self.cluster_count, thread_count)
        return labels.argsort(kind="stable")

    def fit_estimator(
        self, metric: MetricParams, queries: ndarray, k: int, thread_count: int
    ) -> RadiusEstimator | None:
        """Search a sample of `queries`, and return a radius estimator fitted to their k-th distances."""
        trial = queries[sample_indices(len(queries), TRIAL_QUERIES)]

        def find_radii(span: slice) -> ndarray:
            top_k = allocate_top_k(len(trial[span]), k)
            self.search_batch(metric, None, trial[span], top_k)
            return top_k.distance_bounds

        radii = map_threaded(find_radii, make_slices(len(trial), TRIAL_QUERIES // 2), thread_count)
        _, squares, _ = self._clusters.assign_points(self._embed_queries(trial)[0])
        return fit_radius_estimator(squares, np.concatenate(radii))

    def search_batch(
        self, metric: MetricParams, estimator: RadiusEstimator | None, queries: ndarray, top_k: TopK
    ) -> int:
        """Fill `top_k` and return the number of pairs refined. Fall back to the scan if too many pass the filter."""
        points, error_bounds, offsets = self._embed_queries(queries)
        labels, squares, scores = self._clusters.assign_points(points)
        points = np.array(points, np.float64, order="C")
        # The bound treats two rows' residuals as parallel, but for near rows they are almost orthogonal.
        deficits = points[:, -1] ** 2 if self._projection else np.zeros(len(points))
        probes = ProbeOrder(labels, (-scores.sum(axis=0)).argsort(), deficits)
        estimator = None if has_fixed_bound(top_k) else estimator
        radii = estimator.predict_radii(squares) if estimator else np.full(len(points), np.inf)
        fraction = SCAN_COST_FRACTION if supports_tiling(metric) else 1.0
        max_pairs = len(queries) * (fraction * len(self._rows) + MAX_REFINED_PER_NEIGHBOR * (top_k.k + 10))
        aligned = allocate_aligned(queries.shape, np.float64)
        aligned[:] = queries
        exact = Refinement(metric, self._rows, aligned, offsets, radii, self._unit, max_pairs)
        batch, scratch = self._allocate_batch(points, error_bounds), self._allocate_scratch(len(points), top_k.k)
        refined = search_table.compiled(self._instructions, self._packed, batch, probes, exact, scratch, top_k)
        if refined > max_pairs:
            clear_top_k(top_k)
            search_by_scan(metric, self._rows, queries, top_k)
            return refined + len(queries) * len(self._rows)
        if len(unproven := np.flatnonzero(top_k.distance_bounds > radii)):
            retry = allocate_top_k(len(unproven), top_k.k, top_k.indices.shape[1] - top_k.k, top_k.tie_factor)
            refined += self.search_batch(metric, None, queries[unproven], retry)
            for array, retried in zip(top_k, retry, strict=True):
                if isinstance(array, ndarray):
                    array[unproven] = retried
        return refined

    def _allocate_batch(self, points: ndarray, error_bounds: ndarray) -> QueryBatch:
        width = round_up(self.width, LANES)
        query_codes = np.zeros((len(points) + 1, width + 8 * -(-width // self.tile.segment_columns)), self._code_type)
        terms = np.zeros((QUERY_HIGH + 1, round_up(len(query_codes), LANES)))
        terms[INVERSE_GAIN], terms[BOUND] = 1, -np.inf  # no total reaches the sentinel query's threshold
        return QueryBatch(points, error_bounds, query_codes.view(np.uint32), terms, np.empty((1, width)))

    def _allocate_scratch(self, query_count: int, k: int) -> Scratch:
        deferred_capacity = DEFERRED_SLOTS + 8 * min(k, 128)
        max_pending = query_count * (1 + deferred_capacity)
        return Scratch(
            active_queries=np.empty(query_count + 1, np.int64),
            query_indices=np.empty(query_count + STRIP_ROWS, np.int64),
            thresholds=np.empty((1, round_up(query_count + 1, LANES)), np.int32),
            totals=allocate_aligned((query_count + STRIP_ROWS, self.tile.rows), np.int32),
            matches=np.empty((query_count + 1, 3), np.int64),
            pending_pairs=np.empty((max_pending, 2), np.int64),
            distances=np.empty(max_pending),
            deferred=np.empty((query_count, deferred_capacity, 2)),
            deferred_counts=np.zeros(query_count, np.int64),
        )


def _choose_tile(instructions: InstructionSet, p: float, width: int, selectivity: float) -> Tile:
    """Return the tile to use.

    The quantization margin grows with `width`, but the spread of distances may grow only with its square root, so wide
    rows may need 16-bit codes.
    """
    if p == 1:
        return instructions.manhattan
    if width <= MAX_INT8_COLUMNS:
        return instructions.euclidean
    margin = 2 * width**0.5 / instructions.euclidean.max_query_code  # in standard deviations, for Gaussian rows
    pass_rate = NormalDist().cdf(NormalDist().inv_cdf(min(selectivity, 0.5)) + margin)
    return instructions.euclidean_int16 if pass_rate > MAX_PASS_RATE else instructions.euclidean


def _map_chunks(task: Callable[[slice], None], count: int, item_size: int, thread_count: int) -> None:
    """Run `task` on slices of range(count). Small tables are split too, since reusing memory avoids page faults."""
    chunk_size = min(MAX_VALUES_PER_TASK, max(MIN_VALUES_PER_TASK, count * item_size // 8))
    map_threaded(task, make_slices(count, 1 + chunk_size // item_size), thread_count)


def _take_rows(rows: ndarray, indices: slice | ndarray) -> ndarray:
    return rows[indices] if isinstance(indices, slice) else rows.take(indices, axis=0)  # `take` copies whole rows
