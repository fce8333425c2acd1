"""The bounded priority queue of each query's k nearest rows, ordered by (distance, row). Every engine uses it.

A query's first k slots are a sorted list or, if k > MAX_SORTED_SLOTS, a max-heap until `sort_top_k`. The remaining
slots hold other rows that may tie with the k-th. The result does not depend on the order in which rows are pushed.

A radius search uses the same queue with a *fixed bound*. Its one sorted slot holds an entry that no row precedes, so
`distance_bounds` never shrinks, and every row within it is appended to the tie slots, in any order.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.simd.insertion import MAX_REGISTER_SLOTS, insert_entries, shift_and_insert
from nearleaf.kernels.simd.vector import LANES, maximum
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import Float64Array, Float64Matrix, Int64Array, Int64Matrix

NO_ROW = np.iinfo(np.int64).max  # the index in an empty slot; sorts after a row at infinite distance
FIXED_BOUND_ROW = -1  # the index in the sorted slot of a radius search
ROWS_PER_BOUND_UPDATE = 48  # a few redundant insertions cost less than a dependency on each new bound
MAX_SORTED_SLOTS = 1024  # up to this k, shifting LANES entries at a time costs less than a heap


class TopK(NamedTuple):
    k: int
    tie_factor: float  # distances up to this multiple of the k-th tie with it
    distances: Float64Matrix  # (queries, k + tie_capacity)
    indices: Int64Matrix
    distance_bounds: Float64Array  # by query: more distant rows are neither neighbors nor ties
    insert_counts: Int64Array  # by query; maintained only if k > MAX_REGISTER_SLOTS
    tie_counts: Int64Array  # rows that requested a tie slot; some may since have fallen beyond the bound


def allocate_top_k(query_count: int, k: int, tie_capacity: int = 0, tie_factor: float = 1.0) -> TopK:
    shape, size = (query_count, k + tie_capacity), query_count * (k + tie_capacity)
    distances = np.empty(size + LANES)[:size].reshape(shape)  # an insertion accesses LANES slots past the end
    indices, bounds = np.empty(size + LANES, np.int64)[:size].reshape(shape), np.empty(query_count)
    top_k = TopK(k, tie_factor, distances, indices, bounds, *np.empty((2, query_count), np.int64))
    _fill_empty_slots(top_k)
    return top_k


def allocate_fixed_bound(radii: ndarray, capacity: int) -> TopK:
    """Return the queue of a radius search. `tie_counts` will count the rows within `radii`, even beyond `capacity`."""
    shape = len(radii), 1 + capacity
    distances, indices = np.empty(shape), np.empty(shape, np.int64)
    distances[:, 0], indices[:, 0] = -np.inf, FIXED_BOUND_ROW
    return TopK(1, 1.0, distances, indices, np.array(radii, np.float64), *np.zeros((2, len(radii)), np.int64))


def clear_top_k(top_k: TopK) -> None:
    """Remove all rows, so that another engine can repeat the search. A fixed bound is kept."""
    if has_fixed_bound(top_k):
        top_k.tie_counts.fill(0)
    else:
        _fill_empty_slots(top_k)


def _fill_empty_slots(top_k: TopK) -> None:
    top_k.distances.fill(np.inf)
    top_k.indices.fill(NO_ROW)
    top_k.distance_bounds.fill(np.inf)
    top_k.insert_counts.fill(0)
    top_k.tie_counts.fill(0)


@jitable(forceinline=True)
def has_fixed_bound(top_k: TopK) -> bool:
    return len(top_k.indices) > 0 and top_k.indices[0, 0] == FIXED_BOUND_ROW


@jitable(forceinline=True)
def push_candidate(top_k: TopK, q: int, row: int, distance: float) -> None:
    """Push a row whose `distance` is at most `top_k.distance_bounds[q]`. No row may be pushed twice."""
    last = top_k.k - 1 if top_k.k <= MAX_SORTED_SLOTS else 0
    worst, worst_row = top_k.distances[q, last], top_k.indices[q, last]
    if _is_before(distance, row, worst, worst_row):
        if top_k.k <= MAX_SORTED_SLOTS:
            _insert_sorted(top_k, q, row, distance)
        else:
            _replace_heap_root(top_k, q, top_k.k, row, distance)
        top_k.distance_bounds[q] = compute_tie_bound(top_k.distances[q, last], top_k.tie_factor)
        distance, row = worst, worst_row  # the evicted row may still tie
    if top_k.indices.shape[1] == top_k.k or row == NO_ROW:
        return
    if distance > top_k.distance_bounds[q]:
        top_k.tie_counts[q] = 0  # the rows in the tie slots are more distant still
        return
    slot = top_k.k + top_k.tie_counts[q]
    if slot < top_k.indices.shape[1]:
        top_k.distances[q, slot], top_k.indices[q, slot] = distance, row
    top_k.tie_counts[q] += 1


@jitable(forceinline=True)
def push_candidates(top_k: TopK, q: int, indices: ndarray, distances: ndarray, count: int) -> None:
    """Push the first `count` candidates, at any distance. `indices` and `distances` may be reordered."""
    if top_k.k > MAX_REGISTER_SLOTS and top_k.distance_bounds[q] == np.inf:
        _presort_candidates(indices, distances, count)  # inserting in sorted order shifts nothing
    if top_k.k > MAX_REGISTER_SLOTS or top_k.indices.shape[1] > top_k.k:
        for n in range(count):
            if distances[n] <= top_k.distance_bounds[q]:
                push_candidate(top_k, q, indices[n], distances[n])
        return
    for start in range(0, count, ROWS_PER_BOUND_UPDATE):
        stop = min(start + ROWS_PER_BOUND_UPDATE, count)
        insert_entries(top_k.distances[q], top_k.indices[q], top_k.k, distances[start:stop], indices[start:stop])
        top_k.distance_bounds[q] = top_k.distances[q, top_k.k - 1]


@jitable
def sort_top_k(top_k: TopK, q: int) -> None:
    """Sort the first k slots of query q, nearest first."""
    if top_k.k <= MAX_SORTED_SLOTS:
        return
    for last in range(top_k.k - 1, 0, -1):
        distance, row = top_k.distances[q, last], top_k.indices[q, last]
        top_k.distances[q, last], top_k.indices[q, last] = top_k.distances[q, 0], top_k.indices[q, 0]
        _replace_heap_root(top_k, q, last, row, distance)


@jitable(forceinline=True)
def compute_tie_bound(distances: Any, tie_factor: float) -> Any:
    """Return the largest distance that ties with `distances`, which a callable metric may make negative."""
    return maximum(distances * tie_factor, distances * (2 - tie_factor))


@jitable(forceinline=True)
def _is_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@jitable(forceinline=True)
def _insert_sorted(top_k: TopK, q: int, row: int, distance: float) -> None:
    distances, indices = top_k.distances[q], top_k.indices[q]
    if top_k.k <= MAX_REGISTER_SLOTS:  # a constant iteration count avoids branch mispredictions
        first = (top_k.k - 1) // LANES * LANES
    else:
        first = min(top_k.insert_counts[q], top_k.k - 1) // LANES * LANES
        top_k.insert_counts[q] += 1
    while first >= 0:
        is_final_step = top_k.k > MAX_REGISTER_SLOTS and distances[first] < distance
        shift_and_insert(distances, indices, top_k.k, first, distance, row)
        if is_final_step:
            break
        first -= LANES


@jitable
def _presort_candidates(indices: ndarray, distances: ndarray, count: int) -> None:
    """Sort approximately, by the first passes of a comb sort, which is branchless and in place."""
    stride = count * 3 // 4
    while stride >= LANES:
        for n in range(count - stride):
            left, right = np.uint64(n), np.uint64(n + stride)
            first, second, first_row, second_row = distances[left], distances[right], indices[left], indices[right]
            swap = (first_row ^ second_row) * (first > second)
            distances[left], distances[right] = min(first, second), max(first, second)
            indices[left], indices[right] = first_row ^ swap, second_row ^ swap
        stride = stride * 3 // 4


@jitable(forceinline=True)
def _replace_heap_root(top_k: TopK, q: int, size: int, row: int, distance: float) -> None:
    distances, indices = top_k.distances[q], top_k.indices[q]
    slot, child = 0, 1
    while child < size:
        sibling = min(child + 1, size - 1)
        child += _is_before(distances[child], indices[child], distances[sibling], indices[sibling])
        if not _is_before(distance, row, distances[child], indices[child]):
            break
        distances[slot], indices[slot] = distances[child], indices[child]
        slot, child = child, 2 * child + 1
    distances[slot], indices[slot] = distance, row


@kernel
def select_top_k(top_k: TopK, distances: Float64Matrix) -> None:
    """Fill `top_k` from the (queries, rows) matrix `distances`."""
    for q in range(len(distances)):
        for row in range(distances.shape[1]):
            if distances[q, row] <= top_k.distance_bounds[q]:
                push_candidate(top_k, q, row, distances[q, row])
        sort_top_k(top_k, q)


@select_top_k.register_fallback
def select_top_k_numpy(top_k: TopK, distances: ndarray) -> None:
    if has_fixed_bound(top_k):
        _select_within_bounds(top_k, distances)
        return
    query_count, slot_count = top_k.indices.shape
    if slot_count == top_k.k and distances.size <= MAX_SORTED_SLOTS:  # NumPy's call overhead dominates
        top_k.indices[:] = distances.argsort(axis=1, kind="stable")[:, :slot_count]
        top_k.distances[:] = np.sort(distances, axis=1)[:, :slot_count]
        return
    kth_distances = np.partition(distances, top_k.k - 1, axis=1)[:, top_k.k - 1]
    top_k.distance_bounds[:] = compute_tie_bound(kth_distances, top_k.tie_factor)
    candidates = np.flatnonzero(distances <= top_k.distance_bounds[:, None])
    row_offsets = np.arange(query_count + 1) * distances.shape[1]
    starts = candidates.searchsorted(row_offsets)
    counts = starts[1:] - starts[:-1]
    is_valid = np.arange(counts.max()) < counts[:, None]
    padded = np.full(is_valid.shape, np.inf)
    padded[is_valid] = distances.take(candidates)
    order, padded = _sort_rows_stably(padded)
    slot_count = min(slot_count, padded.shape[1])
    indices = candidates.take(order[:, :slot_count] + starts[:-1, None], mode="clip") - row_offsets[:-1, None]
    top_k.distances[:, :slot_count] = padded[:, :slot_count]
    top_k.indices[:, :slot_count] = np.where(is_valid[:, :slot_count], indices, NO_ROW)
    top_k.tie_counts[:] = counts - top_k.k


def _select_within_bounds(top_k: TopK, distances: ndarray) -> None:
    queries, rows = np.nonzero(distances <= top_k.distance_bounds[:, None])
    top_k.tie_counts[:] = counts = np.bincount(queries, minlength=len(distances))
    slots = top_k.k + np.arange(len(rows)) - (counts.cumsum() - counts)[queries]
    queries, rows, slots = (array[slots < top_k.indices.shape[1]] for array in (queries, rows, slots))
    top_k.distances[queries, slots], top_k.indices[queries, slots] = distances[queries, rows], rows


def _sort_rows_stably(distances: ndarray) -> tuple[ndarray, ndarray]:
    """Return each row's stable argsort and sorted values. An unstable sort plus a pass over ties is much faster."""
    order, distances = distances.argsort(axis=1), np.sort(distances, axis=1)
    increases = distances[:, 1:] != distances[:, :-1]
    if not increases.all():
        order[:, 1:] |= increases.cumsum(axis=1) << 32
        order = np.sort(order, axis=1) & 0xFFFFFFFF
    return order, distances
