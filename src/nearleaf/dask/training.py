"""Training on a directory: the workers read the files and fit the final model, and the client tunes on a sample."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from nearleaf.dask.collections import make_task, map_tasks
from nearleaf.dask.dataset import ClusterDataset, from_partitions, from_raw_partitions
from nearleaf.dask.directory import DirectoryTable, read_directory
from nearleaf.dask.knn import ClusterKnnModel, fit_cluster_knn
from nearleaf.dask.partitions import Partition, RawPartition
from nearleaf.dask.scheduling import compute_tasks, persist_tasks
from nearleaf.dask.trees import fit_cluster_tree
from nearleaf.data.dataset import make_raw_dataset
from nearleaf.data.feature_removal import drop_features
from nearleaf.data.table import Column, Table
from nearleaf.io import ReadOptions
from nearleaf.model_selection.balanced_growth import remove_growth_weights
from nearleaf.models.params import KnnParams
from nearleaf.models.protocol import Params
from nearleaf.models.tree import TreeModel

MAX_TUNING_ROWS = 1_000_000
MAX_TUNING_ELEMENTS = 20_000_000

TargetSplitter: TypeAlias = Callable[[Table, str], tuple[Table, Column]]


def read_cluster_dataset(
    directory: str, read_options: ReadOptions, select_target: Callable[[Table], str], split_target: TargetSplitter
) -> tuple[ClusterDataset, DirectoryTable, str]:
    """Return the labeled rows, the directory's table, and the target that is selected on its largest partition."""
    table = read_directory(directory, read_options)
    partitions = persist_tasks(table.partitions)
    largest = partitions[int(np.argmax(table.row_counts))]
    (target,) = compute_tasks([make_task(_select_target, largest, select_target=select_target)])
    tasks = [make_task(_label_rows, partition, target=target, split_target=split_target) for partition in partitions]
    row_offsets = np.cumsum([0, *table.row_counts[:-1]]).tolist()
    return from_raw_partitions(dict(zip(row_offsets, tasks, strict=True)), drop_in=False), table, target


def compute_tuning_fraction(data: ClusterDataset, max_fraction: float) -> float:
    max_rows = min(MAX_TUNING_ROWS, MAX_TUNING_ELEMENTS // len(data.schema))
    return min(max_fraction, max_rows / len(data))


def drop_cluster_features(data: ClusterDataset, reasons: Mapping[str, str]) -> ClusterDataset:
    """Apply `drop_features` on the workers."""
    if not reasons:
        return data
    partitions = persist_tasks(map_tasks(_drop_partition_features, data.partitions, reasons=reasons))
    return from_partitions(partitions, drop_features(data.template, reasons).schema, data.template.target)


def fit_on_cluster(data: ClusterDataset, params: Params, fraction: float) -> ClusterKnnModel | TreeModel:
    if isinstance(params, KnnParams):
        return fit_cluster_knn(data, params)
    return remove_growth_weights(fit_cluster_tree(data, params, fraction, None))


def _drop_partition_features(partition: Partition, reasons: Mapping[str, str]) -> Partition:
    return replace(partition, dataset=drop_features(partition.dataset, reasons))


def _select_target(partition: RawPartition, select_target: Callable[[Table], str]) -> str:
    return select_target(partition.table)


def _label_rows(partition: RawPartition, target: str, split_target: TargetSplitter) -> RawPartition:
    """Return the rows that have a value in `target`, with that column as their labels."""
    indices = np.flatnonzero(~partition.table.column(target).missing_mask)
    table = partition.table if len(indices) == len(partition.table) else partition.table.take(indices)
    if not len(table):
        return RawPartition(table)
    raw = make_raw_dataset(*split_target(table, target), None, None)
    return replace(partition, table=raw.table, labels=raw.targets[0], original_indices=indices)
