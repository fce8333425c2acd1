"""The quantized engine's filter-and-refine loop. docs/quantized-search.md proves its lower bound.

For a query q and a row x in tile t whose codes score `total`, the distance to the power p is at least

    BASE[q] + bases[x] - GAIN[q] * SCALE[t] * total - (PER_NORM[q] * HIGH[t] + PER_ERROR[q] * ERROR[t])

where the last term is the quantization *margin*. Solved for `total` with the tile's smallest base, it gives the
*threshold* that the tile compares in registers. Every row that the bound cannot exclude gets its exact distance.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors import distance
from nearleaf.kernels.neighbors.distance import EUCLIDEAN, MetricParams, Pair, compute_unscaled_distance
from nearleaf.kernels.neighbors.top_k import TopK, push_candidate, sort_top_k
from nearleaf.kernels.quantized import queries
from nearleaf.kernels.quantized.codes import ERROR, HIGH, LOW, SCALE, PackedTable
from nearleaf.kernels.quantized.queries import BASE, BOUND, GAIN, INVERSE_GAIN, PER_ERROR, PER_NORM, RADIUS, QueryBatch
from nearleaf.kernels.simd.intrinsics import find_lowest_bit, prefetch_element, store_lanes
from nearleaf.kernels.simd.tile_loops import get_strip_size, match_threshold, score_tile
from nearleaf.kernels.simd.tiles import INSTRUCTION_SETS, MAX_STRIP_SIZE, InstructionSet, Tile
from nearleaf.kernels.simd.vector import LANES, clamp_magnitude, load
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import (
    ArrayType,
    ByLevel,
    DynamicMatrix,
    Float64Array,
    Float64Matrix,
    Int32Matrix,
    Int64Array,
    Int64Matrix,
)

ROWS_PER_RUN = 256  # queries are selected by norm once for each run of tiles
MAX_THRESHOLD = 2.0**31 - 1
PREFETCHED_BYTES = 2048
GOLDEN_SECTION = 0.618

index = np.uint64  # numba emits no wraparound test for an unsigned subscript


class Refinement(NamedTuple):
    """The inputs of the exact distance, and of the conversion of a distance bound to a radius in the filter's units."""

    metric: MetricParams
    rows: DynamicMatrix
    queries: Float64Matrix
    query_offsets: Float64Array
    initial_radii: Float64Array  # by query: more distant rows may be missed
    unit: float
    max_pairs: float  # the search aborts after refining more pairs than this


class ProbeOrder(NamedTuple):
    nearest_clusters: Int64Array  # by query: the cluster that it probes first
    clusters: Int64Array  # the order in which the batch probes the others
    bound_deficits: Float64Array  # by query: an estimate of distance minus lower bound, quantization aside


class Scratch(NamedTuple):
    active_queries: Int64Array  # the queries that probe the current cluster
    query_indices: Int64Array  # those of them that are scored against the current run of tiles
    thresholds: Int32Matrix  # (1, queries)
    totals: Int32Matrix  # (slots, tile rows), for the strips in which some query reached its threshold
    matches: Int64Matrix  # for each such query: its index, its slot in `totals`, and a bitmask of rows
    pending_pairs: Int64Matrix  # the (query, row) pairs to refine next
    distances: Float64Array
    deferred: Annotated[
        ndarray, ArrayType(np.float64, 3)
    ]  # by query: (row, lower bound) pairs that a smaller radius may still exclude
    deferred_counts: Int64Array


@kernel
def search_table(
    tiles: Annotated[InstructionSet, ByLevel(INSTRUCTION_SETS.get)],
    table: PackedTable,
    batch: QueryBatch,
    probes: ProbeOrder,
    exact: Refinement,
    scratch: Scratch,
    top_k: TopK,
) -> int:
    """Fill `top_k`, and return the number of pairs refined."""
    refined, p, run_length, active = 0, table.params.p, ROWS_PER_RUN // table.params.tile_rows, scratch.active_queries
    for q in range(len(probes.nearest_clusters)):
        _update_radius(p, batch, exact, top_k, q)
    for is_nearest in (True, False):
        for cluster in probes.clusters:
            first, last, active_count = table.starts[cluster], table.starts[cluster + 1], 0
            for q in range(len(probes.nearest_clusters)):
                active[active_count] = q
                active_count += (probes.nearest_clusters[q] == cluster) == is_nearest
            run_count, scale = -((first - last) // run_length), 0.0
            stride = _find_coprime_stride(run_count) if is_nearest else 1
            for run in range(run_count):
                start = first + run_length * (run * stride % run_count)
                stop, selected_count = min(start + run_length, last), -1
                for t in range(start, stop):
                    if scale == 0 or (p == 1 and scale != table.tiles[t, SCALE]):
                        scale, selected_count = table.tiles[t, SCALE], -1
                        active_count = queries.quantize_queries(table, batch, active[:active_count], cluster, scale)
                    if selected_count < 0:
                        selected_count = _select_queries(table, batch, scratch, active_count, start, stop)
                    match_count = _filter_tile(tiles, table, batch, scratch, t, selected_count) if selected_count else 0
                    while match_count:
                        match_count, pending_count = _classify_matches(table, batch, probes, scratch, t, match_count)
                        if pending_count:
                            refined += _refine_pairs(p, batch, scratch, exact, top_k, pending_count)
                if refined > exact.max_pairs:
                    return refined
                if active_count == 0:
                    break
    for q in range(len(probes.nearest_clusters)):
        refined += _refine_pairs(p, batch, scratch, exact, top_k, _flush_deferred(batch, scratch, q, 0, 0))
        sort_top_k(top_k, q)
    return refined


@jitable(forceinline=True)
def _find_coprime_stride(run_count: int) -> int:
    """Return a stride that permutes the runs. In norm order, each row could improve on the last and need refining."""
    stride = int(run_count * GOLDEN_SECTION)
    while math.gcd(stride, run_count) > 1:
        stride += 1
    return stride


@jitable(forceinline=True)
def _select_queries(
    table: PackedTable, batch: QueryBatch, scratch: Scratch, active_count: int, start: int, stop: int
) -> int:
    """Fill `scratch.query_indices` for the tiles from `start` to `stop`, padded with sentinels. Return the count."""
    low, high = np.inf, 0.0
    for t in range(start, stop):
        low, high = min(low, table.tiles[t, LOW]), max(high, table.tiles[t, HIGH])
    count = queries.select_by_norm(batch, scratch.active_queries[:active_count], low, high, scratch.query_indices)
    for n in range(MAX_STRIP_SIZE):
        scratch.query_indices[count + n] = len(batch.points)
    return count


@jitable(forceinline=True)
def _filter_tile(
    tiles: InstructionSet, table: PackedTable, batch: QueryBatch, scratch: Scratch, t: int, count: int
) -> int:
    """Score tile t against `count` selected queries. Fill `scratch.matches`, and return the number of its entries."""
    terms, word_count = batch.terms, batch.centered.shape[1] // table.params.word_columns
    min_base, inverse = table.tiles[t, LOW] ** 2 if table.params.p == 2 else 0.0, 1 / table.tiles[t, SCALE]
    high, error, thresholds = table.tiles[t, HIGH], table.tiles[t, ERROR], scratch.thresholds
    for first in range(0, terms.shape[1], LANES):
        end = first + LANES
        margins = load(terms, PER_NORM, first, end) * high + load(terms, PER_ERROR, first, end) * error
        excess = load(terms, BASE, first, end) + min_base - margins - load(terms, BOUND, first, end)
        min_totals = excess * load(terms, INVERSE_GAIN, first, end) * inverse
        store_lanes(thresholds, 0, first, clamp_magnitude(min_totals, MAX_THRESHOLD))
    if table.params.p == 1:
        return _find_matches(tiles.manhattan, table.codes, t, word_count, batch.words, scratch, count)
    if table.params.code_bytes == 2:
        return _find_matches(tiles.euclidean_int16, table.codes, t, word_count, batch.words, scratch, count)
    return _find_matches(tiles.euclidean, table.codes, t, word_count, batch.words, scratch, count)


@jitable(forceinline=True)
def _find_matches(
    tile: Tile, codes: ndarray, t: int, word_count: int, words: ndarray, scratch: Scratch, count: int
) -> int:
    selected, totals, matches, thresholds = scratch.query_indices, scratch.totals, scratch.matches, scratch.thresholds
    strip, match_count, slot = get_strip_size(tile), 0, 0
    for first in range(0, count, strip):
        bits = score_tile(tile, codes, t, word_count, words, selected, first, thresholds, totals, slot)
        if bits:
            for n in range(strip):
                matches[index(match_count), 0], matches[index(match_count), 1] = selected[index(first + n)], slot + n
                match_count += bits >> n & 1
            slot += strip
    for n in range(match_count):
        matches[n, 2] = match_threshold(tile, totals, matches[n, 1], thresholds[0, index(matches[n, 0])])
    return match_count


@jitable(forceinline=True)
def _classify_matches(
    table: PackedTable, batch: QueryBatch, probes: ProbeOrder, scratch: Scratch, t: int, match_count: int
) -> tuple[int, int]:
    """Take one row from each match. Return the number of matches with rows left, and the number of pending pairs.

    A row that is probably inside the radius becomes pending, because refining it shrinks the radius. One that passes
    only by the margin is deferred. Branches here would be unpredictable, so every entry is written unconditionally
    and the counts decide which are kept.
    """
    terms, matches, remaining, pending_count = batch.terms, scratch.matches, 0, 0
    scale, high, error = table.tiles[t, SCALE], table.tiles[t, HIGH], table.tiles[t, ERROR]
    for n in range(match_count):
        query, slot, bits = matches[n, 0], index(matches[n, 1]), matches[n, 2]
        q, r, bits = index(query), index(find_lowest_bit(bits)), bits & (bits - 1)
        matches[index(remaining), 0], matches[index(remaining), 1], matches[index(remaining), 2] = q, slot, bits
        remaining += bits != 0
        margin, row = terms[PER_NORM, q] * high + terms[PER_ERROR, q] * error, table.row_indices[t, r]
        bound = terms[BASE, q] + table.bases[t, r] - terms[GAIN, q] * scale * scratch.totals[slot, r] - margin
        passes = (bound <= terms[BOUND, q]) & (row >= 0)
        is_pending = passes & (bound + margin + probes.bound_deficits[q] <= terms[BOUND, q])
        scratch.pending_pairs[index(pending_count), 0], scratch.pending_pairs[index(pending_count), 1] = q, row
        pending_count += is_pending
        deferred_count = scratch.deferred_counts[q]
        scratch.deferred[q, index(deferred_count), 0], scratch.deferred[q, index(deferred_count), 1] = row, bound
        scratch.deferred_counts[q] = deferred_count + (passes ^ is_pending)
        if scratch.deferred_counts[q] == scratch.deferred.shape[1]:
            pending_count = _flush_deferred(batch, scratch, query, scratch.deferred.shape[1] // 2, pending_count)
    return remaining, pending_count


@jitable(forceinline=True)
def _flush_deferred(batch: QueryBatch, scratch: Scratch, q: int, max_kept: int, pending_count: int) -> int:
    """Drop deferred rows outside the radius, and make all but `max_kept` others pending. Return the pending count."""
    deferred, pairs, kept = scratch.deferred[q], scratch.pending_pairs, 0
    for n in range(scratch.deferred_counts[q]):
        deferred[index(kept), 0], deferred[index(kept), 1] = deferred[n, 0], deferred[n, 1]
        kept += deferred[n, 1] <= batch.terms[BOUND, q]
    for n in range(max_kept, kept):
        pairs[pending_count + n - max_kept, 0], pairs[pending_count + n - max_kept, 1] = q, deferred[n, 0]
    scratch.deferred_counts[q] = min(kept, max_kept)
    return pending_count + max(0, kept - max_kept)


@jitable
def _refine_pairs(p: int, batch: QueryBatch, scratch: Scratch, exact: Refinement, top_k: TopK, count: int) -> int:
    """Push `count` pending pairs at their exact distances. A separate distance loop overlaps several rows' loads."""
    metric, rows, pairs, distances = exact.metric, exact.rows, scratch.pending_pairs, scratch.distances
    lookahead = min(16, 1 + PREFETCHED_BYTES // (rows.shape[1] * rows.itemsize))
    for n in range(-lookahead, count):
        if n + lookahead < count:
            for column in range(0, min(rows.shape[1], PREFETCHED_BYTES // rows.itemsize), 64 // rows.itemsize):
                prefetch_element(rows, pairs[index(n + lookahead), 1], column)
        if n >= 0:
            distances[n] = _compute_specialized_distance(metric, (rows, pairs[n, 1], exact.queries, pairs[n, 0]))
    for n in range(count):
        q, row, result = pairs[n, 0], pairs[n, 1], distances[n]
        if result != result:
            result = distance.compute_rescaled_distance(metric, (rows, row, exact.queries, q))
        if result <= top_k.distance_bounds[q]:
            push_candidate(top_k, q, row, result)
            _update_radius(p, batch, exact, top_k, q)
    return count


@jitable(forceinline=True)
def _update_radius(p: int, batch: QueryBatch, exact: Refinement, top_k: TopK, q: int) -> None:
    distance_bound = min(top_k.distance_bounds[q], exact.initial_radii[q])
    radius = distance.compute_pruning_radius(exact.metric, distance_bound, exact.query_offsets[q]) * exact.unit
    batch.terms[RADIUS, q], batch.terms[BOUND, q] = radius, radius * radius if p == 2 else radius


@jitable(forceinline=True)
def _compute_specialized_distance(metric: MetricParams, pair: Pair) -> float:
    """Return the unscaled distance. The compiler specializes the first branch's inlined copy for its condition."""
    if metric.code == EUCLIDEAN and not metric.has_missing:
        return compute_unscaled_distance(metric, pair)
    return compute_unscaled_distance(metric, pair)
