"""Search a kd-tree: visit the nearer child first, and prune boxes, then rows, by lower bounds.

A row is discarded only if a lower bound on its point's distance exceeds `compute_pruning_radius`, whose margin covers
float64 rounding. Every other row is refined by the exact distance function, so pruning cannot change a result.

Within a leaf, distances are in units of its grid. A code is within 0.5 of its point, and the query's offset is rounded
to float32, so each difference is too large by at most CODE_ERROR plus a float32 rounding. By the triangle inequality,
the distance is then too large by at most CODE_ERROR * columns ** (1 / p), plus a few roundings per column.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors.distance import MetricParams, compute_distances, compute_pruning_radius
from nearleaf.kernels.neighbors.kd_build import KdTreeArrays
from nearleaf.kernels.neighbors.top_k import TopK, has_fixed_bound, push_candidates, sort_top_k
from nearleaf.kernels.simd import vector
from nearleaf.kernels.simd.blocks import BLOCK, add_squares, load_block, make_zero_block, mask_tail
from nearleaf.kernels.simd.intrinsics import count_bits, find_lowest_bit, force_branch, store_vector, to_bitmask
from nearleaf.kernels.simd.vector import LANES, clamp_magnitude, load, maximum, minimum
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import (
    DynamicMatrix,
    Float32Array,
    Float64Array,
    Float64Matrix,
    Int64Array,
    UInt32Array,
)

CODE_ERROR = 0.51
ROUNDING_PER_COLUMN = 2e-7
MAX_FLOAT = np.finfo(np.float64).max
UNDERFLOW_MARGIN = 1e-300
MAX_OFFSET = 1e12  # in grid units. Moving a query toward the leaf preserves the bound, and squares fit in float32
MAX_THRESHOLD = 1e37  # exceeds every total
MAX_THRESHOLD_ITERATIONS = 24


class Queries(NamedTuple):
    rows: Float64Matrix
    points: Float64Matrix
    offsets: Float64Array


Job = tuple[ndarray, Queries, int]  # (rows, queries, q)


class Scratch(NamedTuple):
    pending: UInt32Array  # the stack of nodes to visit
    pending_bounds: Float64Array
    offsets: Float32Array  # the query on a leaf's grid
    totals: Float32Array  # by row of the leaf: its distance on the grid, squared if p is 2
    last_threshold: Float32Array  # the last result of `_lower_threshold`
    candidates: Int64Array
    distances: Float64Array


@kernel
def search_tree(
    tree: KdTreeArrays,
    p: float,
    metric: MetricParams,
    rows: DynamicMatrix,
    queries: Queries,
    top_k: TopK,
    scratch: Scratch,
) -> tuple[int, int, int]:
    """Fill `top_k`. Return the counts of nodes visited, rows scored on a grid, and rows refined."""
    splits, points = tree.splits, queries.points
    error = CODE_ERROR * points.shape[1] ** (1 / p)
    visited = scored = refined = 0
    for q in range(len(points)):
        scratch.pending[0], scratch.pending_bounds[0] = 0, 0.0
        top, cutoff = 1, np.inf
        while top:
            top -= 1
            if scratch.pending_bounds[top] > cutoff:
                continue
            node = scratch.pending[top]
            visited += 1
            if splits.children[node] != node and _compute_box_bound(tree, p, node, points, q) > cutoff:
                continue
            while splits.children[node] != node:
                child, column = splits.children[node], splits.columns[node]
                offset = points[q, column] - splits.thresholds[node]
                difference = min(abs(offset), MAX_FLOAT) * tree.multipliers[0, column]
                scratch.pending_bounds[top] = difference * difference if p == 2 else difference
                if force_branch(offset > 0):  # predictable, because consecutive queries are near
                    node, scratch.pending[top] = np.uint32(child + 1), child
                else:
                    node, scratch.pending[top] = child, child + 1
                top += 1
            if _compute_box_bound(tree, p, node, points, q) > cutoff:
                continue
            scored += tree.sizes[node]
            _score_leaf(tree, p, node, points, q, scratch)
            refined += _refine_leaf(tree, p, error, node, metric, (rows, queries, q), top_k, scratch)
            radius = compute_pruning_radius(metric, top_k.distance_bounds[q], queries.offsets[q])
            cutoff = radius * radius + UNDERFLOW_MARGIN if p == 2 else radius
        sort_top_k(top_k, q)
    return visited, scored, refined


@jitable(forceinline=True)
def _compute_box_bound(tree: KdTreeArrays, p: float, node: int, points: ndarray, q: int) -> float:
    """Return the distance from query q to the node's bounding box, squared if p is 2."""
    width, totals = points.shape[1], vector.make_zeros()
    for first in range(0, width, LANES):
        point = load(points, q, first, width)
        low, high = load(tree.lows, node, first, first + LANES), load(tree.highs, node, first, first + LANES)
        differences = minimum(maximum(maximum(low - point, point - high), 0.0), MAX_FLOAT)
        scaled = differences * load(tree.multipliers, 0, first, width)
        totals = totals + scaled * scaled if p == 2 else totals + scaled if p == 1 else maximum(totals, scaled)
    return vector.reduce_sum(totals) if p <= 2 else vector.reduce_max(totals)


@jitable(forceinline=True)
def _score_leaf(tree: KdTreeArrays, p: float, leaf: int, points: ndarray, q: int, scratch: Scratch) -> None:
    """Fill `scratch.totals` for the rows of `leaf`."""
    width, size, offsets = points.shape[1], tree.sizes[leaf], scratch.offsets
    for first in range(0, width, LANES):
        differences = load(points, q, first, width) - load(tree.lows, leaf, first, first + LANES)
        scaled = clamp_magnitude(differences, MAX_FLOAT) * load(tree.multipliers, 0, first, width)
        store_vector(
            offsets, first, clamp_magnitude(clamp_magnitude(scaled, MAX_FLOAT) * tree.scales[leaf], MAX_OFFSET)
        )
    for start in range(0, size, BLOCK):
        codes, totals = tree.codes[np.uint64((tree.starts[leaf] + start) * width) :], make_zero_block()
        if p == 2:
            for j in range(width):
                totals = add_squares(totals, load_block(codes, j * BLOCK) - offsets[j])
        elif p == 1:
            for j in range(width):
                totals = totals + abs(load_block(codes, j * BLOCK) - offsets[j])
        else:
            for j in range(width):
                totals = maximum(totals, abs(load_block(codes, j * BLOCK) - offsets[j]))
        store_vector(scratch.totals, start, mask_tail(totals, size - start))


@jitable(forceinline=True)
def _refine_leaf(
    tree: KdTreeArrays, p: float, error: float, leaf: int, metric: MetricParams, job: Job, top_k: TopK, scratch: Scratch
) -> int:
    """Refine the rows that their totals do not exclude, and return their count. The nearest go first if many pass."""
    (rows, queries, q), size, scale, refined, previous = job, tree.sizes[leaf], tree.scales[leaf], 0, np.float32(-1)
    margin = 1 + ROUNDING_PER_COLUMN * (queries.points.shape[1] + 8)
    while True:
        radius = compute_pruning_radius(metric, top_k.distance_bounds[q], queries.offsets[q])
        grid_radius = (radius * scale + error) * margin if scale else np.inf
        threshold = np.float32(min(grid_radius * grid_radius if p == 2 else grid_radius, MAX_THRESHOLD))
        count = _count_below(scratch.totals, size, threshold) if threshold > previous else 0
        if count == 0:
            return refined
        if previous < 0 and count > _get_max_candidates(top_k.k) and not has_fixed_bound(top_k):
            threshold = _lower_threshold(scratch.totals, size, threshold, top_k.k, scratch.last_threshold[0])
            scratch.last_threshold[0] = threshold
        count = _select_candidates(tree, leaf, scratch.totals, previous, threshold, scratch.candidates)
        compute_distances(metric, rows, scratch.candidates, count, queries.rows, q, scratch.distances)
        push_candidates(top_k, q, scratch.candidates, scratch.distances, count)
        refined, previous = refined + count, threshold


@jitable(forceinline=True)
def _get_max_candidates(k: int) -> int:
    return k + k // 4 + 3


@jitable(forceinline=True)
def _count_below(totals: ndarray, size: int, threshold: Any) -> int:
    count = 0
    for start in range(0, size, BLOCK):
        count += count_bits(to_bitmask(load_block(totals, start) <= threshold))
    return count


@jitable(forceinline=True)
def _lower_threshold(totals: ndarray, size: int, threshold: Any, k: int, estimate: Any) -> Any:
    """Return a threshold that admits k totals and few more. Correct `estimate` proportionally, or else bisect."""
    low, high, target_count = np.float32(0), threshold, np.float32((k + _get_max_candidates(k)) / 2)
    for _ in range(MAX_THRESHOLD_ITERATIONS):
        if not low < estimate < high:
            estimate = (low + min(high, _find_max_total(totals, size))) * np.float32(0.5)
        count = _count_below(totals, size, estimate)
        if k <= count <= _get_max_candidates(k):
            return estimate
        low, high = (estimate, high) if count < k else (low, estimate)
        estimate *= target_count / (np.float32(count) + np.float32(0.5))
    return high


@jitable(forceinline=True)
def _find_max_total(totals: ndarray, size: int) -> Any:
    maxima = make_zero_block()
    for start in range(0, size, BLOCK):
        maxima = maximum(maxima, load_block(totals, start))
    return vector.reduce_max(maxima)


@jitable(forceinline=True)
def _select_candidates(
    tree: KdTreeArrays, leaf: int, totals: ndarray, min_total: Any, threshold: Any, candidates: ndarray
) -> int:
    """Write the leaf's rows whose totals are in (min_total, threshold] to `candidates`, and return their count."""
    count, first = 0, tree.starts[leaf]
    for start in range(0, tree.sizes[leaf], BLOCK):
        block = load_block(totals, start)
        bits = to_bitmask(block <= threshold) & ~to_bitmask(block <= min_total)
        slot, count = count, count + count_bits(bits)
        while True:  # four unconditional writes avoid a mispredicted branch in most blocks
            for n in range(4):
                candidates[np.uint64(slot + n)] = tree.members[np.uint64(first + start + find_lowest_bit(bits) % BLOCK)]
                bits &= bits - 1
            slot += 4
            if not bits:
                break
    return count
