"""Radius search: any engine's plan fills a candidate queue whose bound is fixed (see kernels/neighbors/top_k.py).

A queue counts the rows that exceed its capacity, so a query that overflows is repeated once, with enough slots.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from nearleaf.data.table import Matrix
from nearleaf.errors import InputError
from nearleaf.kernels.neighbors.top_k import TopK, allocate_fixed_bound
from nearleaf.neighbors.engines.base import SearchPlan
from nearleaf.neighbors.results import RaggedNeighbors
from nearleaf.runtime.memory import get_memory_limit
from nearleaf.runtime.threads import make_slices, map_threaded

SLOTS_PER_BATCH = 1 << 20
TRIAL_QUERY_COUNT = 24
MAX_QUERIES_WITHOUT_TRIAL = 512
MAX_INITIAL_CAPACITY = 1 << 12
MAX_UNIFORM_SLOTS = 1 << 12  # padding a smaller batch to its longest result costs less than grouping by length
BYTES_PER_NEIGHBOR = 48  # a distance and an index: by batch, concatenated, and in the caller's result
MAX_FLOAT = np.finfo(np.float64).max

Task = tuple[np.ndarray, int]  # query indices, and the capacity of each query
Block = tuple[np.ndarray, np.ndarray, np.ndarray]  # query indices, and their concatenated distances and row indices


def search_within_radii(
    plan: SearchPlan, take_queries: Callable[[np.ndarray], Matrix], radii: np.ndarray, row_count: int, thread_count: int
) -> RaggedNeighbors:
    """Return the rows within `radii[i]` of each query i. `take_queries(indices)` returns a batch of queries."""
    query_count = len(radii)
    counts, stored_counts = np.zeros(query_count, np.int64), [0]
    blocks: list[Block] = []

    def run_task(task: Task) -> None:
        batch, capacity = task
        top_k = allocate_fixed_bound(radii[batch], capacity)
        plan.search_batch(take_queries(batch), top_k)
        counts[batch] = top_k.tie_counts
        for members in _group_by_count(top_k.tie_counts, capacity):
            blocks.append((batch[members], *_sort_results(top_k, members)))
        stored_counts.append(int(top_k.tie_counts.sum()))
        check_result_size(sum(stored_counts), query_count)

    def make_tasks(query_indices: np.ndarray, capacity: int) -> list[Task]:
        size = max(1, min(plan.batch_size, SLOTS_PER_BATCH // capacity))
        return [(query_indices[batch], capacity) for batch in make_slices(len(query_indices), size)]

    pending = np.arange(query_count) if plan.query_order is None else plan.query_order
    capacity = min(row_count, MAX_INITIAL_CAPACITY)
    if query_count > MAX_QUERIES_WITHOUT_TRIAL:
        trial_counts = _count_trial_neighbors(plan, take_queries, radii)
        check_result_size(int(np.median(trial_counts)) * query_count // 2, query_count)
        free_capacity = min(capacity, SLOTS_PER_BATCH // plan.batch_size)  # does not reduce the batch size
        capacity = min(row_count, max(free_capacity, 64 + 3 * int(np.sort(trial_counts)[-2])))
    map_threaded(run_task, make_tasks(pending, capacity), thread_count, "Searching")
    if len(pending := pending[counts[pending] > capacity]):
        stored_counts[:] = [int(counts.sum() - counts[pending].sum())]
        sizes = 2 ** np.ceil(np.log2(counts[pending])).astype(np.int64)
        tasks = [task for size in np.unique(sizes).tolist() for task in make_tasks(pending[sizes == size], size)]
        map_threaded(run_task, tasks, thread_count, "Searching")
    offsets = np.append(0, counts.cumsum())
    result = RaggedNeighbors(np.empty(offsets[-1]), np.empty(offsets[-1], np.int64), offsets)
    map_threaded(partial(_copy_block, result), blocks, thread_count if offsets[-1] > SLOTS_PER_BATCH // 8 else 1)
    return result


def check_result_size(neighbor_count: int, query_count: int) -> None:
    if neighbor_count * BYTES_PER_NEIGHBOR > get_memory_limit():
        raise ResultTooLargeError(neighbor_count, query_count)


class ResultTooLargeError(MemoryError):
    """The arguments are a lower bound on the number of neighbors, and the number of queries."""

    def to_input_error(self, radius: float) -> InputError:
        neighbor_count, query_count = self.args
        return InputError(
            f"radius={radius} gives at least {neighbor_count:,} neighbors for {query_count:,} queries, which would "
            f"need {neighbor_count * BYTES_PER_NEIGHBOR / 1e9:,.1f} GB of the {get_memory_limit() / 1e9:,.1f} GB of "
            "memory. Lower `radius=`, or pass fewer queries in each call."
        )


def _count_trial_neighbors(
    plan: SearchPlan, take_queries: Callable[[np.ndarray], Matrix], radii: np.ndarray
) -> np.ndarray:
    trial, counts = np.linspace(0, len(radii) - 1, TRIAL_QUERY_COUNT).astype(np.intp), []
    for batch in make_slices(len(trial), plan.batch_size):
        top_k = allocate_fixed_bound(radii[trial[batch]], 1)
        plan.search_batch(take_queries(trial[batch]), top_k)
        counts.append(top_k.tie_counts)
    return np.concatenate(counts)


def _group_by_count(counts: np.ndarray, capacity: int) -> Iterator[np.ndarray]:
    """Yield groups of the complete, non-empty results, with lengths so similar that padding them wastes little."""
    members = np.flatnonzero((counts > 0) & (counts <= capacity))
    if len(members) * counts.max() > MAX_UNIFORM_SLOTS:
        exponents = np.frexp(counts[members] | 7)[1]
        yield from (members[exponents == exponent] for exponent in np.flatnonzero(np.bincount(exponents)))
    elif len(members):
        yield members


def _sort_results(top_k: TopK, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated distances and indices of the queries `members`, each ordered by (distance, index)."""
    counts = top_k.tie_counts[members]
    is_valid = np.arange(counts.max()) < counts[:, None]
    keys = top_k.distances[members, 1 : 1 + is_valid.shape[1]]
    np.minimum(keys, MAX_FLOAT, out=keys, where=keys == np.inf)  # sorts before the padding
    np.putmask(keys, ~is_valid, np.inf)
    slots = (keys.argsort(axis=1) + (1 + members * top_k.distances.shape[1])[:, None])[is_valid]
    distances, indices = top_k.distances.take(slots), top_k.indices.take(slots)
    starts_run = np.append(True, distances[1:] != distances[:-1])  # a run is one query's rows at one distance
    starts_run[counts[:-1].cumsum()] = True
    if not starts_run.all():
        indices = np.sort(starts_run.cumsum() << 32 | indices) & 0xFFFFFFFF
    return distances, indices


def _copy_block(result: RaggedNeighbors, block: Block) -> None:
    query_indices, distances, indices = block
    ends = result.offsets[query_indices + 1]
    counts = ends - result.offsets[query_indices]
    slots = (ends - counts.cumsum()).repeat(counts) + np.arange(len(indices))
    result.distances[slots], result.indices[slots] = distances, indices
