"""A training set held by the workers. The client receives only its schema, classes and totals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from nearleaf.dask import collections
from nearleaf.dask.collections import concatenate_blocks, make_task, map_tasks, persist_together, split_partitions
from nearleaf.dask.partitions import Partition, RawPartition, concatenate_datasets, get_sample_weight
from nearleaf.dask.scheduling import compute_tasks, persist_tasks
from nearleaf.dask.schema import infer_cluster_schema, summarize_partition
from nearleaf.data.dataset import ALL_WEIGHTS_ZERO_MESSAGE, Dataset, Task, get_single_target, make_raw_dataset
from nearleaf.data.encoding import build_training_matrix, count_missing
from nearleaf.data.frames import to_table
from nearleaf.data.numeric_target import NumericTarget, make_numeric_target
from nearleaf.data.schema import Schema
from nearleaf.data.schema_inference import TableSummary
from nearleaf.data.targets import ClassTarget, make_class_targets, normalize_sample_weight
from nearleaf.errors import InputError
from nearleaf.neighbors.averaging import compute_weighted_terms


class PartitionTotals(NamedTuple):
    """Summary statistics of one encoded partition."""

    row_count: int
    class_weight_sums: np.ndarray  # sum of sample weights per class; empty without class labels
    max_weight: float
    slot_count: float  # number of neighbor slots that the rows can occupy
    missing_counts: np.ndarray  # by feature
    dtype: np.dtype
    is_weighted: bool
    last_global_index: int  # index of the last row in the full input table
    max_terms: np.ndarray | None  # for a numeric target, the largest magnitudes of `compute_weighted_terms`


@dataclass(frozen=True, eq=False)
class ClusterDataset:
    template: Dataset  # the schema and the target, with no rows
    partitions: list[Delayed]  # persisted and nonempty
    totals: list[PartitionTotals]

    def __len__(self) -> int:
        return sum(self.lengths)

    @property
    def schema(self) -> Schema:
        return self.template.schema

    @property
    def lengths(self) -> list[int]:
        return [totals.row_count for totals in self.totals]

    @property
    def class_weight_sums(self) -> np.ndarray:
        return np.sum([totals.class_weight_sums for totals in self.totals], axis=0)

    @property
    def is_weighted(self) -> bool:
        return any(totals.is_weighted for totals in self.totals)

    @property
    def has_dropped_rows(self) -> bool:
        """True if rows were dropped, so that global indices differ from indices in this dataset."""
        return self.totals[-1].last_global_index >= len(self)

    def to_lazy_dataset(self) -> Dataset:
        """Return the training set as Dask arrays, which `save` writes one partition at a time."""

        def concatenate_field(get_field: Callable[[Partition], np.ndarray], meta: np.ndarray) -> Any:
            return concatenate_blocks(map_tasks(get_field, self.partitions), self.lengths, meta)

        matrix = concatenate_field(lambda partition: partition.dataset.matrix, self.template.matrix)
        values = concatenate_field(Partition.get_targets, Partition(self.template, 0).get_targets())
        weights = concatenate_field(lambda partition: get_sample_weight(partition.dataset), np.empty(0))
        indices = (
            concatenate_field(Partition.get_global_indices, np.empty(0, np.int64)) if self.has_dropped_rows else None
        )
        targets = tuple(replace(target, codes=values) for target in self.template.targets)
        numeric_target = self.template.numeric_target and replace(self.template.numeric_target, values=values)
        return Dataset(
            self.schema, matrix, targets, weights if self.is_weighted else None, indices, None, numeric_target
        )

    def fetch_sample(self, fraction: float) -> Dataset:
        """Return about `fraction` of the rows as a local dataset."""
        samples = compute_tasks(map_tasks(Partition.sample_rows, self.partitions, fraction=fraction))
        return replace(concatenate_datasets(samples), schema=self.schema)


def from_collections(
    X: Any, y: Any, sample_weight: Any, categorical_features: Any, drop_in: bool, task: Task = "classification"
) -> ClusterDataset:
    """Return the encoded training set. `y` and `sample_weight` may be local, or partitioned differently from `X`."""
    X, y, sample_weight = persist_together(X, y, sample_weight)
    rows = map_tasks(_wrap_block, split_partitions(X))
    blocks: dict[int, tuple[Any, ...]]
    if task == "search":
        blocks = {offset: (block, None, None) for offset, block in collections.index_partitions(rows).items()}
    else:
        if task == "regression" and y is None:
            make_numeric_target(y)  # raises InputError
        blocks = collections.align_partitions(rows, y, sample_weight)
    attach = partial(_attach_labels, categorical_features=categorical_features, task=task)
    raw_partitions = {offset: make_task(attach, *inputs, row_offset=offset) for offset, inputs in blocks.items()}
    return from_raw_partitions(raw_partitions, drop_in)


def from_raw_partitions(partitions_by_offset: dict[int, Delayed], drop_in: bool) -> ClusterDataset:
    if not partitions_by_offset:
        raise InputError("There are no rows in any partition.")
    persisted = persist_tasks(list(partitions_by_offset.values()))
    summaries = compute_tasks(map_tasks(_summarize_partition, persisted, drop_in=drop_in))
    if not any(summaries):
        raise InputError(ALL_WEIGHTS_ZERO_MESSAGE)
    nonempty = (entry for entry in zip(partitions_by_offset, persisted, summaries, strict=True) if entry[2])
    row_offsets, raw_partitions, summaries = zip(*nonempty, strict=True)
    table_summaries = [summary.table_summary for summary in summaries]
    schema = infer_cluster_schema(raw_partitions, table_summaries)
    labels = None
    if summaries[0].classes is not None:
        (labels,) = make_class_targets(np.concatenate([summary.classes for summary in summaries]))
        labels = ClassTarget(labels.classes, labels.codes[:0], summaries[0].target)
    mean_weight = sum(summary.weight_sum for summary in summaries) / sum(table.row_count for table in table_summaries)
    encode = partial(make_task, _encode_partition, schema=schema, classes=labels, mean_weight=mean_weight)
    tasks = [encode(raw, row_offset=offset) for raw, offset in zip(raw_partitions, row_offsets, strict=True)]
    return from_partitions(persist_tasks(tasks), schema, labels, summaries[0].numeric_target)


def from_partitions(
    partitions: list[Delayed], schema: Schema, classes: ClassTarget | None, numeric_target: NumericTarget | None = None
) -> ClusterDataset:
    totals = compute_tasks(map_tasks(_compute_totals, partitions))
    schema = replace(schema, has_no_missing=np.sum([total.missing_counts for total in totals], axis=0) == 0)
    empty_matrix = np.empty((0, len(schema)), np.result_type(*(total.dtype for total in totals)))
    template = Dataset(schema, empty_matrix, (classes,) if classes else (), numeric_target=numeric_target)
    return ClusterDataset(template, partitions, totals)


class _RawSummary(NamedTuple):
    table_summary: TableSummary
    weight_sum: float
    classes: np.ndarray | None
    target: str | None
    numeric_target: NumericTarget | None  # with no rows


@contextmanager
def _add_partition_context(row_offset: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the partition after row {row_offset:,}: {error}" if row_offset else str(error)) from None


def _wrap_block(block: Any) -> RawPartition:
    return RawPartition(to_table(block))


def _attach_labels(
    partition: RawPartition, y: Any, weights: Any, *, row_offset: int, categorical_features: Any, task: Task
) -> RawPartition:
    with _add_partition_context(row_offset):
        table, targets, weights, indices, values = make_raw_dataset(
            partition.table, y, weights, categorical_features, task
        )
    return RawPartition(table, get_single_target(targets) if targets else None, weights, indices, values)


def _summarize_partition(partition: RawPartition, drop_in: bool) -> _RawSummary | None:
    if not len(partition):
        return None
    classes, name = (partition.labels.classes, partition.labels.name) if partition.labels else (None, None)
    numeric_target = partition.numeric_target and partition.numeric_target.take(slice(0))
    weight_sum = len(partition) if partition.weights is None else float(partition.weights.sum())
    return _RawSummary(summarize_partition(partition.table, drop_in), weight_sum, classes, name, numeric_target)


def _encode_partition(
    partition: RawPartition, row_offset: int, schema: Schema, classes: ClassTarget | None, mean_weight: float
) -> Partition:
    with _add_partition_context(row_offset):
        matrix = build_training_matrix(schema, partition.table, thread_count=1)
    weights, indices = normalize_sample_weight(partition.weights, mean_weight), partition.original_indices
    dataset = Dataset(schema, np.ascontiguousarray(matrix), (), weights, indices, None, partition.numeric_target)
    if classes and partition.labels:
        codes = np.searchsorted(classes.classes, partition.labels.classes).astype(np.int32)[partition.labels.codes]
        dataset = replace(dataset, targets=(replace(classes, codes=codes),))
    return Partition(dataset, row_offset)


def _compute_totals(partition: Partition) -> PartitionTotals:
    dataset, weights = partition.dataset, get_sample_weight(partition.dataset)
    with _add_partition_context(partition.row_offset):
        missing = count_missing(dataset.schema, dataset.matrix, thread_count=1)
    return PartitionTotals(
        len(dataset),
        dataset.target.sum_class_weights(dataset.sample_weight) if dataset.targets else np.empty(0),
        float(weights.max()),
        float(np.maximum(weights, 1).sum()),
        np.zeros(len(dataset.schema), np.int64) if missing is None else missing,
        dataset.matrix.dtype,
        dataset.sample_weight is not None,
        int(partition.to_global_indices(np.array(len(partition) - 1))),
        None
        if dataset.numeric_target is None
        else np.abs(compute_weighted_terms(partition.get_targets(), weights)).max(axis=0),
    )
