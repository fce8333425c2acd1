"""Load a model file on the workers, which must be able to read it at the same path."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.delayed import Delayed

from nearleaf.dask.collections import make_constant, make_task
from nearleaf.dask.dataset import from_partitions
from nearleaf.dask.knn import ClusterKnnModel, restore_cluster_knn
from nearleaf.dask.partitions import Partition
from nearleaf.dask.scheduling import compute_tasks, find_largest_worker, persist_tasks
from nearleaf.data.schema import Schema
from nearleaf.modelfile import check_and_count_rows, read_decision, read_model, read_row_slice
from nearleaf.models.decision import DecisionRule
from nearleaf.runtime.threads import make_slices

MAX_MODEL_MEMORY_FRACTION = 1 / 8  # of a worker's memory limit; a larger k-NN model is sharded
PARTITION_MEMORY_FRACTION = 1 / 32


def load_on_workers(file: str | os.PathLike[str]) -> tuple[Delayed, np.ndarray]:
    """Return a delayed model that any task can call like a local model, and its classes."""
    path, memory = Path(file).absolute(), find_largest_worker()[1]
    size = path.stat().st_size
    if size <= MAX_MODEL_MEMORY_FRACTION * memory or not (row_count := check_and_count_rows(path)):
        (model,) = persist_tasks([make_task(read_model, path=path)])
        return model, compute_tasks([model.classes])[0]
    first, params, feature_weights, transform = read_row_slice(path, slice(1))
    partition_length = max(1, int(row_count * PARTITION_MEMORY_FRACTION * memory / size))
    tasks = [make_task(_read_partition, path=path, rows=rows) for rows in make_slices(row_count, partition_length)]
    data = from_partitions(persist_tasks(tasks), first.schema, first.target.take(slice(0)))
    cluster_model = restore_cluster_knn(data, params, feature_weights, transform)
    cluster_model = replace(cluster_model, decision=read_decision(path, len(first.target.classes)))
    blocking_model = _BlockingClusterModel(cluster_model, first.schema, first.target.classes, first.target.name)
    return make_constant(blocking_model), blocking_model.classes


@dataclass(frozen=True, eq=False)
class _BlockingClusterModel:
    """Adapts a ClusterKnnModel to the local interface: each call submits tasks and waits for their result."""

    model: ClusterKnnModel
    schema: Schema
    classes: np.ndarray
    target: str | None

    model_type, is_local, required_features = "knn", False, None

    @property
    def decision(self) -> DecisionRule:
        return self.model.decision

    def predict_proba(self, matrix: np.ndarray, thread_count: int) -> Any:
        return compute_tasks([self.model.predict_proba(make_constant(matrix), thread_count)])[0]

    def predict_codes(self, matrix: np.ndarray, thread_count: int) -> Any:
        return compute_tasks([self.model.predict_codes(make_constant(matrix), thread_count)])[0]


def _read_partition(path: Path, rows: slice) -> Partition:
    dataset = read_row_slice(path, rows)[0]
    return Partition(dataset, rows.start if dataset.original_indices is None else 0)
