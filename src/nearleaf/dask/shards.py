"""The tasks that index and search one partition, and that merge the results into those of a single index."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearleaf.dask.partitions import Partition, get_sample_weight
from nearleaf.models.fitted_metric import FittedMetric
from nearleaf.neighbors import results
from nearleaf.neighbors.averaging import make_target_reducer
from nearleaf.neighbors.index import Index
from nearleaf.neighbors.metrics.missing import MissingValueCost
from nearleaf.neighbors.radius import check_result_size
from nearleaf.neighbors.results import Neighbors, RaggedNeighbors, TieReducer
from nearleaf.neighbors.voting import make_class_reducer


@dataclass(frozen=True, eq=False)
class Shard(Partition):
    """An indexed partition."""

    fitted_metric: FittedMetric
    index: Index
    tie_reducer: TieReducer | None  # None without a target

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.dataset.matrix.size  # an engine adds about one byte per element


class QueryBatch(NamedTuple):
    matrix: np.ndarray
    missing_costs: dict[int, MissingValueCost]  # by column; they depend on all partitions


class ShardNeighbors(NamedTuple):
    """Arrays of shape (query_count, k), ordered by (distance, index)."""

    distances: np.ndarray
    indices: np.ndarray  # into the full training table
    targets: np.ndarray  # as in `Partition.get_targets`
    sample_weight: np.ndarray | None = None
    local_result: Neighbors | None = None  # from one shard's index, kept if ties remain to be summed


def index_partition(partition: Partition, metric: FittedMetric, algorithm: str, max_sum: Any) -> Shard:
    """Return the indexed partition. `max_sum` bounds the tie sums of all shards; it is None for unweighted classes."""
    dataset, tie_reducer = partition.dataset, None
    if dataset.numeric_target is not None:
        tie_reducer = make_target_reducer(dataset.numeric_target.values, dataset.sample_weight, max_sum)
    elif dataset.targets:
        tie_reducer = make_class_reducer(dataset.targets, get_sample_weight(dataset) if max_sum else None, max_sum)
    return Shard(dataset, partition.row_offset, metric, metric.make_index(dataset, algorithm), tie_reducer)


def search_partition(
    shard: Shard, queries: QueryBatch, k: int, include_ties: bool, thread_count: int
) -> ShardNeighbors:
    k, dataset, tie_reducer = min(k, len(shard)), shard.dataset, shard.tie_reducer if include_ties else None
    shard.fitted_metric.column_metric.missing_costs.update(queries.missing_costs)
    if len(queries.matrix):
        result = shard.index.search(queries.matrix, k, tie_reducer=tie_reducer, thread_count=thread_count)
    else:
        tie_sums = None if tie_reducer is None else np.empty((0, tie_reducer.bin_count))
        result = Neighbors(np.empty((0, k)), np.empty((0, k), np.int64), tie_sums)
    weights = None if dataset.sample_weight is None else dataset.sample_weight[result.indices]
    indices, targets = shard.to_global_indices(result.indices), shard.get_targets()[result.indices]
    return ShardNeighbors(result.distances, indices, targets, weights, result if include_ties else None)


def search_partition_radius(shard: Shard, queries: QueryBatch, radii: np.ndarray, thread_count: int) -> RaggedNeighbors:
    shard.fitted_metric.column_metric.missing_costs.update(queries.missing_costs)
    result = shard.index.search_radius(queries.matrix, radii, thread_count=thread_count)
    return result._replace(indices=shard.to_global_indices(result.indices))


def merge_ragged_neighbors(*by_shard: RaggedNeighbors) -> RaggedNeighbors:
    check_result_size(sum(len(result.indices) for result in by_shard), len(by_shard[0].counts))
    return results.merge_ragged_neighbors(by_shard)


def merge_neighbors(*by_shard: ShardNeighbors, k: int) -> ShardNeighbors:
    segments = [[result.distances, result.indices, result.targets] for result in by_shard]
    if any(result.sample_weight is not None for result in by_shard):
        for segment, result in zip(segments, by_shard, strict=True):
            segment.append(np.ones(result.indices.shape) if result.sample_weight is None else result.sample_weight)
    distances, indices, targets, *weights = results.merge_neighbors(segments, k)
    return ShardNeighbors(distances, indices, targets, weights[0] if weights else None)


def get_kth_neighbor(neighbors: ShardNeighbors) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance and the index of each query's k-th neighbor, as columns."""
    return neighbors.distances[:, -1:].copy(), neighbors.indices[:, -1:].copy()


def sum_partition_ties(
    shard: Shard, queries: QueryBatch, result: ShardNeighbors, kth: tuple[np.ndarray, np.ndarray], thread_count: int
) -> np.ndarray:
    """Return each query's sums over this shard's rows that tie with `kth` but are not in the top k."""
    assert result.local_result is not None
    assert shard.tie_reducer is not None
    shard.fitted_metric.column_metric.missing_costs.update(queries.missing_costs)
    k = result.indices.shape[1]
    search = partial(shard.index.search, k=k, tie_reducer=shard.tie_reducer, thread_count=thread_count)

    def repeat_search(query_indices: np.ndarray, tie_limits: np.ndarray) -> Neighbors:
        return search(queries.matrix[query_indices], tie_limits=tie_limits)

    return results.sum_segment_ties(result.local_result, result.indices, kth, shard.tie_reducer, repeat_search)
