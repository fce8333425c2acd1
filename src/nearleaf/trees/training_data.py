"""The training set in the format of the kernels: quantized weights, and a flat view of the matrix."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.table import Matrix
from nearleaf.data.targets import compute_class_weights
from nearleaf.errors import InputError
from nearleaf.kernels.trees.node_buffer import Samples
from nearleaf.kernels.trees.traversal import FlatMatrix
from nearleaf.trees.params import ClassWeight

MAX_TOTAL_WEIGHT = 1e300  # its xlogx must be finite
MAX_TOTAL_REPEATS = 2.0**40  # leaves each repeat 4,096 quanta to distribute over branches


@dataclass(frozen=True, eq=False)
class TrainingData:
    matrix: np.ndarray  # C- or Fortran-contiguous
    category_counts: np.ndarray  # per feature; 0 for a numeric feature
    samples: Samples
    weights: np.ndarray  # sample weight x class weight, as multiples of `samples.quantum`
    class_weights: np.ndarray
    total_sample_weight: float  # the row count, with sample weights as repeat counts
    is_complete: bool  # known to have no missing value
    original_indices: np.ndarray | None  # indices in the given matrix, if a class weight of zero dropped any row
    row_counts: np.ndarray | None = None  # what each row counts as in CART's limits on row counts; None means 1

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def class_count(self) -> int:
        return len(self.class_weights)

    def take(self, rows: np.ndarray) -> "TrainingData":
        """Return the given rows, with their weights unchanged."""
        codes, repeat_counts, quantum = self.samples
        return replace(
            self,
            matrix=self.matrix[rows],
            samples=Samples(codes[rows], repeat_counts[rows], quantum),
            weights=self.weights[rows],
            total_sample_weight=float((self.weights[rows] / self.class_weights[codes[rows]]).sum()),
            original_indices=rows if self.original_indices is None else self.original_indices[rows],
            row_counts=None if self.row_counts is None else self.row_counts[rows],
        )


def prepare_dataset(dataset: Dataset, class_weight: ClassWeight, row_counts: np.ndarray | None = None) -> TrainingData:
    """Return the training data of a dataset with one class target."""
    schema, target = dataset.schema, dataset.target
    arrays = dataset.matrix, schema.category_counts, target.codes, target.classes, dataset.sample_weight
    data = make_training_data(*arrays, class_weight, is_complete=bool(schema.has_no_missing.all()))
    if row_counts is None:
        return data
    return replace(data, row_counts=row_counts if data.original_indices is None else row_counts[data.original_indices])


def make_training_data(
    matrix: Matrix,
    category_counts: np.ndarray,
    codes: np.ndarray,
    classes: np.ndarray,
    sample_weight: np.ndarray | None,
    class_weight: ClassWeight = None,
    is_complete: bool = False,
) -> TrainingData:
    """Quantize the weights, so that an integer `sample_weight` is exactly equivalent to repeated rows in any order."""
    matrix = make_contiguous(matrix)
    class_sums = np.bincount(codes, sample_weight, len(classes)).astype(np.float64)
    class_weights, indices = compute_class_weights(class_weight, classes, class_sums), None
    if class_weights is None:
        class_weights = np.ones(len(classes))
    elif not class_weights.all():
        indices = np.flatnonzero(class_weights[codes])
        matrix, codes = matrix[indices], codes[indices]
        sample_weight = None if sample_weight is None else sample_weight[indices]
        class_sums[class_weights == 0], class_weights = 0.0, np.where(class_weights > 0, class_weights, 1.0)
    with np.errstate(over="ignore"):
        sample_total, total = float(class_sums.sum()), float((class_weights * class_sums).sum())
    if not total < MAX_TOTAL_WEIGHT:
        raise InputError(f"The sum of sample_weight x class_weight over all rows must be below {MAX_TOTAL_WEIGHT:g}.")
    if total < sample_total * (1 - 1e-12):  # like sample weights, class weights are scaled up to a mean of 1
        class_weights, total = class_weights * (sample_total / total), sample_total

    quantum, repeat_counts = math.ldexp(1.0, math.frexp(total)[1] - 52), np.ones(len(codes))
    if sample_weight is None:
        weights = repeat_counts if class_weight is None else _quantize_weights(class_weights, quantum)[codes]
    elif total < MAX_TOTAL_REPEATS and (sample_weight == np.rint(sample_weight)).all():
        repeat_counts[:], weights = sample_weight, _quantize_weights(class_weights, quantum)[codes] * sample_weight
    else:
        weights = _quantize_weights(class_weights[codes] * sample_weight, quantum)
    samples = Samples(np.array(codes, np.int32), repeat_counts, quantum)
    return TrainingData(matrix, category_counts, samples, weights, class_weights, sample_total, is_complete, indices)


def _quantize_weights(weights: np.ndarray, quantum: float) -> np.ndarray:
    return np.maximum(np.rint(weights / quantum), 1) * quantum


def make_contiguous(matrix: Matrix) -> np.ndarray:
    """Return a C- or Fortran-contiguous matrix, copying only if necessary. Sparse input raises InputError."""
    if not isinstance(matrix, np.ndarray):
        raise InputError("Trees do not support sparse input. Convert it with X.toarray().")
    return matrix if matrix.flags.forc else np.ascontiguousarray(matrix)


def flatten_matrix(matrix: np.ndarray) -> FlatMatrix:
    """Return a 1-D view of a contiguous matrix, so that one compiled kernel serves both memory orders."""
    strides = (matrix.shape[1], 1) if matrix.flags.c_contiguous else (1, matrix.shape[0])
    return FlatMatrix(matrix.ravel("K").view(np.ndarray), *strides)
