"""A k-NN model whose training rows stay on the workers. Shards supply the neighbors to neighbors/voting.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, ClassVar, Literal, Self

import numpy as np
from dask.delayed import Delayed

from nearleaf.dask import scheduling, shards
from nearleaf.dask.collections import make_constant, make_task, map_tasks
from nearleaf.dask.dataset import ClusterDataset
from nearleaf.dask.partitions import Partition, concatenate_datasets
from nearleaf.dask.shards import QueryBatch, ShardNeighbors
from nearleaf.data.dataset import Dataset
from nearleaf.data.schema import Schema
from nearleaf.data.targets import compute_class_weights
from nearleaf.errors import InputError
from nearleaf.models.decision import MOST_PROBABLE_CLASS, DecisionRule
from nearleaf.models.feature_weights import resolve_feature_weights
from nearleaf.models.fitted_metric import (
    FittedMetric,
    check_metric_supports_data,
    check_no_missing,
    fit_metric,
    sample_dataset,
)
from nearleaf.models.knn import Aggregator
from nearleaf.models.neighbors import check_n_neighbors
from nearleaf.models.params import KnnParams
from nearleaf.models.search import check_feature_weights_have_labels
from nearleaf.models.training_record import EMPTY_RECORD, TrainingRecord
from nearleaf.neighbors import voting
from nearleaf.neighbors.averaging import average_targets
from nearleaf.neighbors.metrics.column_metric import find_missing_columns
from nearleaf.neighbors.metrics.column_statistics import LocalRows, PartitionedRows, Summary
from nearleaf.neighbors.metrics.monotone import MonotoneTransform, TransformedRows
from nearleaf.neighbors.metrics.nca import LearnedMetric, learn_metric
from nearleaf.neighbors.metrics.row_sample import RowSample, merge_samples
from nearleaf.trees.information_gain import compute_information_gains

FAN_IN = 16  # inputs per reduction task


@dataclass(frozen=True, eq=False)
class ClusterSearchModel:
    """The query methods take a delayed block of encoded queries, and return a delayed block of results."""

    data: ClusterDataset  # its partitions are shards
    worker_addresses: list[str | None]  # by shard
    params: KnnParams
    feature_weights: np.ndarray | None
    fitted_metric: FittedMetric

    model_type: ClassVar[str] = "neighbors"
    is_local: ClassVar[bool] = False
    required_features = None  # all of them

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def dataset(self) -> Dataset:
        return self.data.to_lazy_dataset()

    @property
    def input_row_count(self) -> int:
        return self.data.totals[-1].last_global_index + 1

    def replace_vote_params(self, **changes: Any) -> Self:
        return replace(self, params=replace(self.params, **changes))

    def find_neighbors(self, block: Delayed, k: int, thread_count: int) -> Delayed:
        """Return the delayed `ShardNeighbors` of all shards, merged."""
        check_n_neighbors(k, len(self.data))
        return self._search_shards(block, k, False, thread_count)[0]

    def search_radius(self, block: Delayed, radii: np.ndarray, thread_count: int) -> Delayed:
        """Return the delayed `RaggedNeighbors` of all shards, merged."""
        search = partial(make_task, shards.search_partition_radius, thread_count=thread_count)
        queries, shared_radii = self._prepare_queries(block), make_constant(radii)
        by_shard = [search(shard, queries, shared_radii) for shard in self.data.partitions]
        return self._reduce_by_worker(shards.merge_ragged_neighbors, by_shard)

    def _aggregate_votes(self, aggregate: Aggregator, block: Delayed, thread_count: int) -> Delayed:
        k = self.params.n_neighbors
        check_n_neighbors(k, int(sum(totals.slot_count for totals in self.data.totals) + voting.SLOT_TOLERANCE))
        neighbors, tie_sums = self._search_shards(block, k, self.params.ties == "include", thread_count)
        return make_task(_count_votes, neighbors, tie_sums, aggregate=aggregate, params=self.params)

    def _prepare_queries(self, block: Delayed) -> Delayed:
        return make_task(_attach_missing_costs, block, self._attached_metric, schema=self.schema, params=self.params)

    def _search_shards(
        self, block: Delayed, k: int, include_ties: bool, thread_count: int
    ) -> tuple[Delayed, Delayed | None]:
        """Return the merged neighbors and, with `include_ties`, the sums over the other rows tied with the k-th."""
        queries = self._prepare_queries(block)
        search = partial(make_task, shards.search_partition, k=k, include_ties=include_ties, thread_count=thread_count)
        by_shard = [search(shard, queries) for shard in self.data.partitions]
        neighbors = self._reduce_by_worker(partial(shards.merge_neighbors, k=k), by_shard)
        if not include_ties:
            return neighbors, None
        kth_neighbor = make_task(shards.get_kth_neighbor, neighbors)
        tie_sums = [
            make_task(shards.sum_partition_ties, shard, queries, result, kth_neighbor, thread_count=thread_count)
            for shard, result in zip(self.data.partitions, by_shard, strict=True)
        ]
        return neighbors, self._reduce_by_worker(_sum_arrays, tie_sums)

    def _reduce_by_worker(self, combine: Callable[..., Any], by_shard: list[Delayed]) -> Delayed:
        """Reduce within each worker first, so that only one result per worker is transferred."""
        pairs = sorted(zip(map(str, self.worker_addresses), by_shard, strict=True), key=lambda pair: pair[0])
        by_worker = ([result for _, result in group] for _, group in groupby(pairs, lambda pair: pair[0]))
        return _reduce_tasks(combine, [_reduce_tasks(combine, results) for results in by_worker])

    @cached_property
    def _attached_metric(self) -> Delayed:
        """The metric with access to the shards, from which it computes missing-value costs on demand."""
        return make_constant(_attach_rows(self.fitted_metric, ClusterRows(self.data.partitions, len(self.schema))))


@dataclass(frozen=True, eq=False)
class ClusterKnnModel(ClusterSearchModel):
    class_weights: np.ndarray | None
    decision: DecisionRule = MOST_PROBABLE_CLASS
    record: TrainingRecord = EMPTY_RECORD

    model_type: ClassVar[Literal["knn"]] = "knn"

    @property
    def classes(self) -> np.ndarray:
        return self.data.template.target.classes

    @property
    def target(self) -> str | None:
        return self.data.template.target.name

    def predict_proba(self, block: Delayed, thread_count: int) -> Delayed:
        return self._predict_block(voting.compute_probabilities, block, thread_count)

    def predict_codes(self, block: Delayed, thread_count: int) -> Delayed:
        if not self.decision.is_default:
            return make_task(self.decision.select_classes, self.predict_proba(block, thread_count))
        return self._predict_block(voting.predict_codes, block, thread_count)

    def _predict_block(self, aggregate: Aggregator, block: Delayed, thread_count: int) -> Delayed:
        aggregate = partial(aggregate, class_count=len(self.classes), class_weights=self.class_weights)
        return self._aggregate_votes(aggregate, block, thread_count)


@dataclass(frozen=True, eq=False)
class ClusterRegressionModel(ClusterSearchModel):
    model_type: ClassVar[Literal["knn_regressor"]] = "knn_regressor"

    def predict(self, block: Delayed, thread_count: int) -> Delayed:
        return self._aggregate_votes(average_targets, block, thread_count)


@dataclass(frozen=True, eq=False)
class ClusterRows:
    """The training rows on the workers, with the interface of `LocalRows` for fitting a metric."""

    partitions: Sequence[Delayed]
    column_count: int

    def map_partitions(self, summarize: Callable[[np.ndarray, np.ndarray | None], Summary]) -> Sequence[Summary]:
        by_partition = scheduling.compute_tasks(map_tasks(_summarize_partition, self.partitions, summarize=summarize))
        return [summary for summaries in by_partition for summary in summaries]


def fit_cluster_knn(data: ClusterDataset, params: KnnParams) -> ClusterKnnModel:
    feature_weights = resolve_feature_weights(params.feature_weights, data.schema, partial(_compute_gains, data))
    return restore_cluster_knn(data, params, feature_weights)


def fit_cluster_model(data: ClusterDataset, params: KnnParams) -> ClusterSearchModel:
    """Return a classifier, a regressor or a plain search model, according to the target of `data`."""
    if data.template.targets:
        return fit_cluster_knn(data, params)
    check_feature_weights_have_labels(params, has_labels=False)
    feature_weights = resolve_feature_weights(params.feature_weights, data.schema, partial(_compute_gains, data))
    model_class = ClusterSearchModel if data.template.numeric_target is None else ClusterRegressionModel
    return model_class(*_index_partitions(data, params, feature_weights, None))


def restore_cluster_knn(
    data: ClusterDataset,
    params: KnnParams,
    feature_weights: np.ndarray | None,
    transform: MonotoneTransform | None = None,
) -> ClusterKnnModel:
    """Return the model with these resolved `feature_weights`, after indexing each partition on its worker."""
    class_weight = params.class_weight
    if isinstance(class_weight, list) and len(class_weight) == 1:  # one entry per output
        class_weight = class_weight[0]
    class_weights = compute_class_weights(class_weight, data.template.target.classes, data.class_weight_sums)
    return ClusterKnnModel(*_index_partitions(data, params, feature_weights, transform), class_weights)


def _index_partitions(
    data: ClusterDataset, params: KnnParams, feature_weights: np.ndarray | None, transform: MonotoneTransform | None
) -> tuple[ClusterDataset, list[str | None], KnnParams, np.ndarray | None, FittedMetric]:
    """Return the fields of a ClusterSearchModel."""
    if params.metric == "precomputed":
        raise InputError("nearleaf.dask does not support `metric='precomputed'`.")
    if params.learns_metric and transform is None:
        feature_weights, transform = _learn_cluster_metric(data, params)
    metric = _fit_cluster_metric(data, params, feature_weights, transform)

    scheduling.pin_tasks_to_inputs(
        shards.index_partition, shards.search_partition, shards.search_partition_radius, shards.sum_partition_ties
    )
    max_sum = len(data) * max(totals.max_weight for totals in data.totals) if data.is_weighted else None
    if data.template.numeric_target is not None:
        max_sum = len(data) * np.max(np.array([totals.max_terms for totals in data.totals]), axis=0)
    make_shard = partial(make_task, shards.index_partition, algorithm=params.algorithm, max_sum=max_sum)
    addresses, metric_task, tasks = scheduling.assign_workers(data.partitions, data.lengths), make_constant(metric), []
    for partition, address in zip(data.partitions, addresses, strict=True):
        with scheduling.prefer_worker(address):
            tasks.append(make_shard(partition, metric_task))
    data = replace(data, partitions=scheduling.persist_and_wait(tasks))
    return data, addresses, params, feature_weights, metric


def _learn_cluster_metric(data: ClusterDataset, params: KnnParams) -> LearnedMetric:
    """Learn from the same sample of rows as a local model, which the workers draw and merge."""
    check_metric_supports_data(data.template, params)
    merge = partial(merge_samples, class_count=len(data.template.target.classes))
    (sample,) = scheduling.compute_tasks([_reduce_tasks(merge, map_tasks(_sample_partition, data.partitions))])
    return learn_metric(sample, data.schema.category_counts, data.schema.has_no_missing)


def _sample_partition(partition: Partition) -> RowSample:
    return sample_dataset(partition.dataset)


def _reduce_tasks(combine: Callable[..., Any], tasks: list[Delayed]) -> Delayed:
    while len(tasks) > 1:
        tasks = [make_task(combine, *tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
    return tasks[0]


def _fit_cluster_metric(
    data: ClusterDataset, params: KnnParams, feature_weights: np.ndarray | None, transform: MonotoneTransform | None
) -> FittedMetric:
    """Return the metric of the whole training set, detached from the rows so that each shard can hold a copy."""
    rows = ClusterRows(data.partitions, len(data.schema))
    metric = fit_metric(data.template, params, rows=rows, transform=transform).apply_feature_weights(feature_weights)
    if metric.is_native:
        metric.column_metric.get_missing_costs(metric.column_metric.missing_columns)  # fills the cache
    elif metric.spec.name == "mahalanobis":
        extremes = scheduling.compute_tasks(map_tasks(_compute_extremes, data.partitions))
        metric = replace(metric, bounding_rows=np.vstack(extremes))
    return _attach_rows(metric, None)


def _compute_extremes(partition: Partition) -> np.ndarray:
    return np.array([partition.dataset.matrix.min(axis=0), partition.dataset.matrix.max(axis=0)])


def _attach_rows(metric: FittedMetric, rows: PartitionedRows | None) -> FittedMetric:
    if rows is not None and metric.transform is not None:
        rows = TransformedRows(rows, metric.transform)
    return replace(metric, column_metric=replace(metric.column_metric, training_rows=rows))


def _summarize_partition(
    partition: Partition, summarize: Callable[[np.ndarray, np.ndarray | None], Summary]
) -> Sequence[Summary]:
    return LocalRows(partition.dataset.matrix, partition.dataset.sample_weight).map_partitions(summarize)


def _compute_gains(data: ClusterDataset) -> np.ndarray:
    """Return each column's information gain. A threshold depends on all values, so one task gathers each column."""
    gains = [
        make_task(_compute_column_gain, *map_tasks(_select_column, data.partitions, index=j), category_count=count)
        for j, count in enumerate(data.schema.category_counts)
    ]
    return np.concatenate(scheduling.compute_tasks(gains))


def _select_column(partition: Partition, index: int) -> Partition:
    dataset = replace(partition.dataset, matrix=partition.dataset.matrix[:, [index]], original_indices=None)
    return Partition(dataset, partition.row_offset)


def _compute_column_gain(*partitions: Partition, category_count: int) -> np.ndarray:
    column = concatenate_datasets([partition.dataset for partition in partitions])
    codes, class_count = column.target.codes, len(column.target.classes)
    category_counts = np.array([category_count])
    return compute_information_gains(column.matrix, category_counts, codes, class_count, column.sample_weight, 1)


def _attach_missing_costs(matrix: np.ndarray, metric: FittedMetric, schema: Schema, params: KnnParams) -> QueryBatch:
    """Return the queries with the missing-value costs of columns that had no missing value in training.

    Such queries are rare, so these costs are computed on demand.
    """
    if len(matrix) and not metric.allows_missing:
        check_no_missing(matrix, schema, params)
    columns = find_missing_columns(metric.transform_rows(matrix)) - metric.column_metric.missing_columns
    return QueryBatch(matrix, metric.column_metric.get_missing_costs(columns) if metric.is_native else {})


def _sum_arrays(*arrays: np.ndarray) -> np.ndarray:
    return np.sum(arrays, axis=0)


def _count_votes(
    neighbors: ShardNeighbors, tie_sums: np.ndarray | None, aggregate: Aggregator, params: KnnParams
) -> np.ndarray:
    if not len(neighbors.indices):
        tie_sums = None  # np.bincount of an empty block is an integer array, to which floats cannot be added
    k, include_ties = params.n_neighbors, tie_sums is not None
    votes = voting.compute_vote_weights(neighbors.distances, k, params.weights, neighbors.sample_weight, include_ties)
    return aggregate(votes, neighbors.targets, tie_sums=tie_sums)
