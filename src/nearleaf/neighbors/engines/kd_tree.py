"""The kd-tree: the engine for few columns, and for Chebyshev distance. It has no interpreted form."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from nearleaf.kernels.neighbors import kd_build
from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.kd_build import KdTreeArrays, Splits
from nearleaf.kernels.neighbors.kd_search import Queries, Scratch, search_tree
from nearleaf.kernels.neighbors.top_k import TopK, allocate_top_k
from nearleaf.kernels.simd.blocks import BLOCK
from nearleaf.kernels.simd.vector import LANES
from nearleaf.neighbors.engines import costs
from nearleaf.neighbors.engines.base import Cost, SearchPlan, SearchProblem
from nearleaf.neighbors.metrics.embedding import SAMPLE_ROWS, Embedding, sample_indices
from nearleaf.runtime.threads import make_slices, map_threaded

DEFAULT_LEAF_SIZE = 192  # an approximate maximum; with SIMD, a large leaf is cheaper than more nodes
LEAF_ROWS_PER_NEIGHBOR = 8
MAX_LEAF_SIZE = 4096
SAMPLES_PER_LEAF = 8
ELEMENTS_PER_CHUNK = 1 << 16
TRIAL_QUERY_COUNT = 24
MAX_LOW_DIMENSION = 5  # up to this dimension, a tree prunes well on any data
SAMPLING_INTERVAL, PROBE_COUNT = 64, 24
LOW_CONTRAST_RATIO = 0.39  # nearest distance over median distance; about ten independent columns reach it


class KdTreeEngine:
    name = "kd_tree"

    def __init__(self, rows: np.ndarray, embedding: Embedding) -> None:
        self._rows, self._embedding, self.dimension = rows, embedding, len(embedding.feature_multipliers)
        self._rows_per_chunk = max(256, ELEMENTS_PER_CHUNK // max(self.dimension, rows.shape[1]))
        self._seconds_by_k: dict[int, float] = {}  # measured, per query
        self.is_built = False

    def supports(self, problem: SearchProblem) -> bool:
        return True

    def estimate_cost(self, problem: SearchProblem) -> Cost:
        """Assume free searches up to MAX_LOW_DIMENSION, and no pruning above it. `measure_cost` is more accurate."""
        shape = len(self._rows), self._rows.shape[1], self.dimension
        build = 0 if self.is_built else costs.estimate_tree_build_seconds(*shape)
        seconds = 0 if self.dimension <= MAX_LOW_DIMENSION else costs.estimate_unpruned_tree_seconds(*shape, problem.k)
        seconds += costs.estimate_missing_refinement_seconds(problem, self._rows)
        return Cost.from_cpu_seconds(build, problem.total_query_count * seconds, problem.thread_count)

    def measure_cost(self, problem: SearchProblem) -> Cost:
        """Build the tree, and return the cost extrapolated from a trial: pruning depends on the data."""
        self._ensure_built(problem)
        return Cost.from_cpu_seconds(0, problem.total_query_count * self._run_trial(problem), problem.thread_count)

    def prepare(self, problem: SearchProblem) -> SearchPlan:
        self._ensure_built(problem)
        queries, thread_count = problem.queries, problem.thread_count
        make_plan = partial(SearchPlan, self.name, partial(self._search_batch, problem.metric_params))
        if len(queries) <= 2 * TRIAL_QUERY_COUNT:
            return make_plan(1 + (1 << 27) // self._tree.codes.size)
        batch_size = costs.compute_batch_size(len(queries), self._run_trial(problem), thread_count)
        if len(queries) <= min(batch_size, self._rows_per_chunk):
            return make_plan(batch_size)
        # Queries in the same leaf take the same branches and read the same rows, so they are searched together.
        splits = self._tree.splits
        leaves = self._find_leaves(splits, queries, lambda chunk: self._embedding.embed_queries(chunk)[0], thread_count)
        order = _group_by_leaf(leaves, len(splits.children), 1)[2].astype(np.intp)
        return make_plan(min(batch_size, self._rows_per_chunk), order)

    @cached_property
    def has_low_contrast(self) -> bool:
        """True if, in a sample, nearest distances are so close to the median that the quantized engine is faster."""
        if not self._embedding.is_identity:
            return False
        rows, multipliers = self._rows, self._embedding.feature_multipliers
        sample = rows.take(sample_indices(len(rows), max(SAMPLE_ROWS, len(rows) // SAMPLING_INTERVAL)), axis=0)
        with np.errstate(all="ignore"):
            points = np.multiply((sample - sample[0].astype(np.float64)).T, multipliers[:, None], order="C")
            norms, probes = np.einsum("ji,ji->i", points, points), slice(None, None, 1 + len(sample) // PROBE_COUNT)
            squares = np.einsum("jp,ji->pi", -2 * points[:, probes], points) + norms + norms[probes, None]
            ordered = np.sort(squares[:, :: 1 + len(sample) // 64], axis=1)
            squares[np.arange(len(squares)), np.arange(len(sample))[probes]] = np.inf  # excludes each probe itself
            ratios = squares.min(axis=1).clip(0) / ordered[:, ordered.shape[1] // 2]
            return bool(np.sqrt(ratios).mean() > LOW_CONTRAST_RATIO)

    def _run_trial(self, problem: SearchProblem) -> float:
        """Return the seconds per query, from the operation counts of a few queries. Small jobs reuse the last trial."""
        queries, k = problem.queries, problem.k
        if k not in self._seconds_by_k or len(queries) > 16 * TRIAL_QUERY_COUNT:
            sample = queries[:: -(-len(queries) // TRIAL_QUERY_COUNT)]
            counts = self._search_batch(problem.metric_params, sample, allocate_top_k(len(sample), k))
            seconds = costs.estimate_tree_search_seconds(counts, sample.shape[1], self.dimension, k)
            seconds += counts[2] * costs.estimate_missing_seconds(problem, self._rows)
            self._seconds_by_k[k] = seconds / len(sample)
        return self._seconds_by_k[k]

    def _search_batch(self, params: MetricParams, batch: np.ndarray, top_k: TopK) -> tuple[int, int, int]:
        batch, capacity = _to_float64(batch), self._max_leaf_size + BLOCK
        points, query_offsets = self._embedding.embed_queries(batch)
        scratch = Scratch(
            np.empty(self._depth + 1, np.uint32),
            np.empty(self._depth + 1),
            np.empty(self.dimension + LANES, np.float32),
            np.empty(capacity, np.float32),
            np.zeros(1, np.float32),
            np.empty(capacity, np.int64),
            np.empty(capacity),
        )
        queries = Queries(batch, _to_float64(points), query_offsets)
        return search_tree.compiled(self._tree, float(self._embedding.p), params, self._rows, queries, top_k, scratch)

    def _ensure_built(self, problem: SearchProblem) -> None:
        """Build the tree once. Its leaves are sized for `problem.k`, but it serves any k."""
        if self.is_built:
            return
        multipliers = np.array([self._embedding.feature_multipliers], np.float64)
        leaf_size = min(max(DEFAULT_LEAF_SIZE, LEAF_ROWS_PER_NEIGHBOR * problem.k), MAX_LEAF_SIZE)
        splits, self._depth = self._build_splits(multipliers, leaf_size)
        leaves = self._find_leaves(splits, self._rows, self._embedding.embed_rows, problem.thread_count)
        starts, sizes, members = _group_by_leaf(leaves, len(splits.children), BLOCK)
        lows, highs = np.empty((2, len(starts), -(-self.dimension // LANES) * LANES))
        codes = np.zeros(len(members) * self.dimension, np.uint16)
        tree = KdTreeArrays(splits, multipliers, lows, highs, np.empty(len(starts)), starts, sizes, members, codes)
        self._pack_leaves(tree, problem.thread_count)
        self._tree, self._max_leaf_size = tree, int(sizes.max())
        self.is_built = True  # last, so that an interrupted build starts over

    def _build_splits(self, multipliers: np.ndarray, leaf_size: int) -> tuple[Splits, int]:
        indices = sample_indices(len(self._rows), 1 + len(self._rows) * SAMPLES_PER_LEAF // leaf_size)
        sample, max_nodes = self._embed_rows(indices), 2 * len(indices)
        splits = Splits(np.empty(max_nodes, np.uint32), np.empty(max_nodes, np.uint32), np.empty(max_nodes))
        order, stack = np.arange(len(sample), dtype=np.uint32), np.empty((len(sample), 4), np.int64)
        node_count, depth = kd_build.build_splits.compiled(sample, multipliers, SAMPLES_PER_LEAF, splits, order, stack)
        return Splits(*(array[:node_count].copy() for array in splits)), depth

    def _find_leaves(
        self, splits: Splits, rows: np.ndarray, embed: Callable[[np.ndarray], np.ndarray], thread_count: int
    ) -> np.ndarray:
        leaves = np.zeros(len(rows), np.uint32)

        def find_chunk_leaves(chunk: slice) -> None:
            points = np.ascontiguousarray(embed(rows[chunk]))
            kd_build.find_leaves.compiled(splits, points, leaves[chunk])

        map_threaded(find_chunk_leaves, self._make_chunks(len(rows), thread_count), thread_count)
        return leaves

    def _pack_leaves(self, tree: KdTreeArrays, thread_count: int) -> None:
        offsets = np.append(tree.starts, len(tree.members))
        chunk_starts = [chunk.start for chunk in self._make_chunks(len(tree.members), thread_count)]
        first_nodes = [*tree.starts.searchsorted(chunk_starts).tolist(), len(tree.starts)]

        def pack_nodes(nodes: tuple[int, int]) -> None:
            points, members = self._rows, tree.members[offsets[nodes[0]] : offsets[nodes[1]]]
            if not self._embedding.is_identity:
                points, members = self._embed_rows(members), np.arange(len(members), dtype=np.uint32)
            kd_build.pack_leaves.compiled(tree, *nodes, points, members)

        map_threaded(pack_nodes, list(pairwise(first_nodes)), thread_count)
        kd_build.merge_child_boxes.compiled(tree)

    def _make_chunks(self, row_count: int, thread_count: int) -> list[slice]:
        """Return slices that divide the rows evenly among the threads, or one slice if there are few rows."""
        size = math.ceil(row_count / thread_count / math.ceil(row_count / thread_count / self._rows_per_chunk))
        return make_slices(row_count, row_count if 2 * row_count <= self._rows_per_chunk else size)

    def _embed_rows(self, indices: np.ndarray) -> np.ndarray:
        return _to_float64(self._embedding.embed_rows(self._rows.take(indices, axis=0)))


def _group_by_leaf(leaves: np.ndarray, node_count: int, alignment: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, sizes = np.zeros((2, node_count), np.int64)
    members = np.empty(len(leaves) + (alignment - 1) * (node_count + 1) // 2, np.uint32)
    return starts, sizes, members[: kd_build.group_by_leaf.compiled(leaves, alignment, starts, sizes, members)]


def _to_float64(array: np.ndarray) -> np.ndarray:
    """Return a C-contiguous float64 array, the type that the kernels declare."""
    return np.asarray(array, np.float64, order="C")
