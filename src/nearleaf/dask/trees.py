"""Deduplicate rows into counts, then fit the local tree builder on one worker with those counts as weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pandas.util import hash_array

from nearleaf.dask import scheduling
from nearleaf.dask.collections import make_task, map_tasks
from nearleaf.dask.dataset import ClusterDataset
from nearleaf.dask.partitions import Partition, concatenate_datasets, get_sample_weight, select_rows
from nearleaf.dask.scheduling import compute_tasks, find_largest_worker, persist_tasks
from nearleaf.data.dataset import Dataset
from nearleaf.data.duplicates import hash_rows
from nearleaf.errors import InputError
from nearleaf.models.tree import TreeModel, TreeParams, fit_tree
from nearleaf.runtime.threads import resolve_thread_count

SKETCH_SIZE = 4096  # estimates the distinct row count with a standard error of about 2%

# Memory used by the tree builder, in addition to the encoded rows.
BUILDER_BYTES_PER_ELEMENT = 24
BUILDER_BYTES_PER_ROW = 96
IDLE_WORKER_BYTES = 300e6  # Python, Dask and the compiler
USABLE_MEMORY_FRACTION = 0.6  # a worker starts to spill above this fraction of its memory limit


def fit_cluster_tree(data: ClusterDataset, params: TreeParams, fraction: float, n_jobs: int | None) -> TreeModel:
    """Return the tree that a local fit on `fraction` of the rows would produce."""
    if getattr(params, "distill", False):
        raise InputError("distill=True is not supported on a cluster. Fit a table of that size on one machine.")
    partitions = persist_tasks(map_tasks(_deduplicate_partition, data.partitions, fraction=fraction))
    sizes, sketches = zip(*compute_tasks(map_tasks(_get_sketch, partitions)), strict=True)
    if not sum(sizes):
        raise InputError(f"`sample={fraction:g}` selects none of the {len(data):,} rows. Increase it.")
    distinct_count = min(sum(sizes), _estimate_distinct_count(sketches))
    worker, memory = find_largest_worker()
    row_bytes = BUILDER_BYTES_PER_ROW + len(data.schema) * (data.template.matrix.itemsize + BUILDER_BYTES_PER_ELEMENT)
    row_capacity = max(memory * USABLE_MEMORY_FRACTION - IDLE_WORKER_BYTES, memory / 20) / row_bytes
    if distinct_count > row_capacity:
        raise InputError(
            f"The table has about {distinct_count:,.0f} distinct rows, and the largest worker ({memory / 1e9:.2g} GB) "
            f"can fit a tree on about {row_capacity:,.0f}. Give one worker more memory, "
            f"or fit on a random sample with `sample={0.9 * row_capacity / len(data):.2g}`."
        )
    # Partitions may contain the same rows, so limit each merge to as many partitions as fit in memory.
    fan_in = len(partitions) if sum(sizes) <= row_capacity else max(2, int(row_capacity // distinct_count))
    while len(partitions) > fan_in:
        groups = [partitions[i : i + fan_in] for i in range(0, len(partitions), fan_in)]
        partitions = [make_task(_merge_distinct_rows, *group) for group in groups]
    with scheduling.prefer_worker(worker):
        tree_task = make_task(_grow_tree, *partitions, template=data.template, params=params, n_jobs=n_jobs)
    return compute_tasks([tree_task])[0]  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class _DistinctRows:
    dataset: Dataset  # sorted by hash
    hashes: np.ndarray
    row_counts: np.ndarray  # how many input rows each one stands for, whatever their weights

    def __sizeof__(self) -> int:
        return self.dataset.matrix.nbytes + 4 * self.hashes.nbytes


def _deduplicate_partition(partition: Partition, fraction: float) -> _DistinctRows:
    dataset = partition.sample_rows(fraction)
    # Rehash the digests, because the sketch requires uniformly distributed hashes.
    hashes = hash_array(hash_rows(dataset.matrix) + dataset.target.codes.astype(np.uint64))
    return _deduplicate_rows(replace(dataset, matrix=_downcast_matrix(dataset.matrix)), hashes, np.ones(len(hashes)))


def _merge_distinct_rows(*partitions: _DistinctRows) -> _DistinctRows:
    hashes = np.concatenate([partition.hashes for partition in partitions])
    row_counts = np.concatenate([partition.row_counts for partition in partitions])
    return _deduplicate_rows(concatenate_datasets([partition.dataset for partition in partitions]), hashes, row_counts)


def _deduplicate_rows(dataset: Dataset, hashes: np.ndarray, row_counts: np.ndarray) -> _DistinctRows:
    """Return the distinct rows with their counts. Equal hashes are verified, so a collision merges nothing."""
    order = np.argsort(hashes, kind="stable")
    duplicate_indices = np.flatnonzero(hashes[order[1:]] == hashes[order[:-1]])
    for column in (dataset.target.codes, *dataset.matrix.T):
        before, after = column[order[duplicate_indices]], column[order[duplicate_indices + 1]]
        duplicate_indices = duplicate_indices[(before == after) | ((before != before) & (after != after))]
    starts = np.delete(np.arange(len(order)), duplicate_indices + 1)
    counts = np.add.reduceat(get_sample_weight(dataset)[order], starts)
    distinct = replace(select_rows(dataset, order[starts]), sample_weight=None if (counts == 1).all() else counts)
    return _DistinctRows(distinct, hashes[order[starts]], np.add.reduceat(row_counts[order], starts))


def _downcast_matrix(matrix: np.ndarray) -> np.ndarray:
    for dtype in (np.uint8, np.float32):
        with np.errstate(all="ignore"):
            downcast = matrix.astype(dtype, copy=False)
        if np.array_equal(downcast, matrix, equal_nan=True):
            return downcast
    return matrix


def _get_sketch(partition: _DistinctRows) -> tuple[int, np.ndarray]:
    return len(partition.hashes), partition.hashes[:SKETCH_SIZE]


def _estimate_distinct_count(sketches: Sequence[np.ndarray]) -> float:
    """Return the k-minimum-values estimate of the distinct row count."""
    smallest = np.unique(np.concatenate(sketches))[:SKETCH_SIZE]
    return len(smallest) if len(smallest) < SKETCH_SIZE else (SKETCH_SIZE - 1) * 2**64 / float(smallest[-1])


def _grow_tree(*partitions: _DistinctRows, template: Dataset, params: TreeParams, n_jobs: int | None) -> TreeModel:
    merged = _merge_distinct_rows(*partitions)
    dataset = replace(merged.dataset, schema=template.schema)
    worker_thread_count = scheduling.get_worker_thread_count() if n_jobs is None else None
    return fit_tree(dataset, params, worker_thread_count or resolve_thread_count(n_jobs), merged.row_counts)
