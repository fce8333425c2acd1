"""Run `data.schema_inference` on a cluster: answer its queries about values that stay on the workers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.delayed import Delayed
from pandas.util import hash_array

from nearleaf.dask.collections import make_task
from nearleaf.dask.partitions import RawPartition
from nearleaf.dask.scheduling import compute_tasks
from nearleaf.data import schema_inference
from nearleaf.data.frames import is_sparse
from nearleaf.data.schema import Schema
from nearleaf.data.schema_inference import TableSummary
from nearleaf.data.table import Category, Table
from nearleaf.errors import InputError

VALUES_PER_BUCKET = 2_000_000


def summarize_partition(table: Table, drop_in: bool) -> TableSummary:
    if is_sparse(table.block):
        raise InputError("nearleaf.dask takes dense arrays and data frames, not sparse ones.")
    return schema_inference.summarize_table(table, drop_in)


def infer_cluster_schema(partitions: Sequence[Delayed], summaries: Sequence[TableSummary]) -> Schema:
    """Return the schema of `partitions`, each a RawPartition, given their summaries."""

    def get_categories(column_indices: list[int]) -> list[set[Category]]:
        results = compute_tasks([make_task(_collect_categories, each, indices=column_indices) for each in partitions])
        return [set().union(*categories) for categories in zip(*results, strict=True)]

    def has_duplicates(index: int, value_count: int) -> bool:
        # Equal values hash to the same bucket, so no process has to hold all of them.
        count = 1 + value_count // VALUES_PER_BUCKET
        buckets: list[Any] = [make_task(_split_values, each, index=index, bucket_count=count) for each in partitions]
        return any(compute_tasks([make_task(_has_overlap, *(each[i] for each in buckets)) for i in range(count)]))

    return schema_inference.decide_schema(schema_inference.merge_summaries(summaries), get_categories, has_duplicates)


def _collect_categories(partition: RawPartition, indices: Sequence[int]) -> list[list[Category]]:
    return schema_inference.collect_categories(partition.table, indices)


def _split_values(partition: RawPartition, index: int, bucket_count: int) -> list[np.ndarray]:
    values = np.array([*map(repr, _collect_categories(partition, [index])[0])], object)
    buckets = hash_array(values, categorize=False) % bucket_count
    return [values[buckets == bucket] for bucket in range(bucket_count)]


def _has_overlap(*arrays: np.ndarray) -> bool:
    return len(set().union(*arrays)) < sum(map(len, arrays))
