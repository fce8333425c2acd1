"""Training partitions held by workers. Dask uses their `__sizeof__` for scheduling and spilling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pandas.util import hash_array

from nearleaf.data.dataset import Dataset
from nearleaf.data.numeric_target import NumericTarget
from nearleaf.data.table import Table
from nearleaf.data.targets import ClassTarget

BYTES_PER_CATEGORY = 64


@dataclass(frozen=True, eq=False)
class RawPartition:
    """A partition that is not encoded yet, because the schema is unknown."""

    table: Table
    labels: ClassTarget | None = None
    weights: np.ndarray | None = None
    original_indices: np.ndarray | None = None  # index of each row in the input partition, if any rows were dropped
    numeric_target: NumericTarget | None = None

    def __len__(self) -> int:
        return len(self.table)

    def __sizeof__(self) -> int:
        if self.table.block is not None:
            return self.table.block.data.nbytes
        return sum(column.values.nbytes + BYTES_PER_CATEGORY * len(column.categories) for column in self.table.columns)


@dataclass(frozen=True, eq=False)
class Partition:
    """An encoded partition."""

    dataset: Dataset
    row_offset: int  # global index of the first input row

    def __len__(self) -> int:
        return len(self.dataset)

    def __sizeof__(self) -> int:
        return self.dataset.matrix.nbytes + self.get_targets().nbytes

    def get_targets(self) -> np.ndarray:
        """Return each row's class code or target value, or an array of no columns if there is no target."""
        if self.dataset.numeric_target is not None:
            return self.dataset.numeric_target.values
        return self.dataset.target.codes if self.dataset.targets else np.empty((len(self), 0))

    def to_global_indices(self, indices: np.ndarray) -> np.ndarray:
        """Return the indices in the full input table of the rows `indices` of `dataset`."""
        return self.row_offset + (
            indices if self.dataset.original_indices is None else self.dataset.original_indices[indices]
        )

    def get_global_indices(self) -> np.ndarray:
        return self.to_global_indices(np.arange(len(self)))

    def sample_rows(self, fraction: float) -> Dataset:
        """Return about `fraction` of the rows. The selection does not depend on the partitioning."""
        if fraction >= 1:
            return self.dataset
        indices = np.flatnonzero(hash_array(self.get_global_indices()) < int(fraction * 2**64))
        return select_rows(self.dataset, indices)


def select_rows(dataset: Dataset, indices: np.ndarray) -> Dataset:
    """Return the rows `indices`. Unlike `Dataset.take`, keep the weight scale that all partitions have in common."""
    weights = None if dataset.sample_weight is None else dataset.sample_weight[indices]
    return Dataset(dataset.schema, dataset.matrix[indices], (dataset.target.take(indices),), weights)


def concatenate_datasets(datasets: Sequence[Dataset]) -> Dataset:
    labels = replace(datasets[0].target, codes=np.concatenate([dataset.target.codes for dataset in datasets]))
    weighted = any(dataset.sample_weight is not None for dataset in datasets)
    weights = np.concatenate([*map(get_sample_weight, datasets)]) if weighted else None
    return Dataset(datasets[0].schema, np.concatenate([dataset.matrix for dataset in datasets]), (labels,), weights)


def get_sample_weight(dataset: Dataset) -> np.ndarray:
    return np.ones(len(dataset)) if dataset.sample_weight is None else dataset.sample_weight
