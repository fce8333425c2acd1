"""Fit a metric to a dataset, and select the index class that searches it."""

from dataclasses import dataclass, replace

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.schema import Schema
from nearleaf.data.table import Matrix
from nearleaf.errors import InputError
from nearleaf.models.feature_weights import check_column_weights
from nearleaf.models.params import KnnParams
from nearleaf.neighbors.dense import DenseIndex
from nearleaf.neighbors.index import Index
from nearleaf.neighbors.metrics.column_metric import MIXED_METRICS, NATIVE_METRICS, ColumnMetric, fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows, PartitionedRows
from nearleaf.neighbors.metrics.monotone import MonotoneIndex, MonotoneTransform, TransformedRows
from nearleaf.neighbors.metrics.nca import LearnedMetric, learn_metric
from nearleaf.neighbors.metrics.registry import MetricSpec
from nearleaf.neighbors.metrics.row_sample import RowSample, sample_rows
from nearleaf.neighbors.metrics.transforms import TRANSFORM_FACTORIES, TransformedIndex

SPARSE_METRICS = ("euclidean", "manhattan", "cosine")


@dataclass(frozen=True, eq=False)
class FittedMetric:
    """Any metric, native or not, with its fitted column statistics."""

    spec: MetricSpec
    column_metric: ColumnMetric  # a non-native metric uses only its feature_multipliers
    is_native: bool
    allows_missing: bool
    accepts_sparse: bool  # if False, sparse queries are converted to dense, one chunk at a time
    bounding_rows: np.ndarray | None = None  # rows that span the table, if an index holds only a partition
    transform: MonotoneTransform | None = None  # if learned; `column_metric` then applies to the transformed rows

    def apply_feature_weights(self, feature_weights: np.ndarray | None) -> "FittedMetric":
        """Return this metric with its column weights multiplied by `feature_weights`, without refitting."""
        if feature_weights is None:
            return self
        weights = self.column_metric.feature_weights * feature_weights
        return replace(self, column_metric=self.column_metric.replace_feature_weights(weights))

    def transform_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the values that `column_metric` compares."""
        return rows if self.transform is None else self.transform.transform_rows(rows)

    def make_index(self, dataset: Dataset, algorithm: str) -> Index:
        matrix, multipliers = dataset.matrix, self.column_metric.feature_multipliers
        if self.transform is not None:
            return MonotoneIndex(matrix, self.transform, self.column_metric, algorithm)
        if self.is_native and isinstance(matrix, np.ndarray):
            return DenseIndex(matrix, self.column_metric, algorithm)
        if self.is_native:
            from nearleaf.neighbors.sparse import SparseIndex

            return SparseIndex(matrix, self.column_metric)
        if self.spec.name in TRANSFORM_FACTORIES and self.spec.params.keys() <= {"V", "VI"}:
            return TransformedIndex(matrix, self.spec, multipliers, algorithm, self.bounding_rows)
        from nearleaf.neighbors.pairwise import PairwiseIndex, PrecomputedIndex

        if self.spec.name != "precomputed":
            return PairwiseIndex(matrix, self.spec, multipliers)
        if (multipliers != 1).any():
            raise InputError('metric="precomputed" takes distances as they are, with no scale or feature_weights.')
        return PrecomputedIndex(matrix, dataset.original_indices)


def fit_metric(
    dataset: Dataset,
    params: KnnParams,
    thread_count: int = 1,
    rows: PartitionedRows | None = None,
    transform: MonotoneTransform | None = None,
) -> FittedMetric:
    """Return the metric before feature weights. `rows` replaces `dataset.matrix` if the rows are on a cluster."""
    schema, spec = dataset.schema, params.resolve_metric()
    check_metric_supports_data(dataset, params)
    name, metric_params, metric_weights = spec.name, dict(spec.params), None
    if name in (*MIXED_METRICS, "minkowski", "chebyshev", "hamming") and "w" in metric_params:
        w = check_column_weights("metric_params['w']", metric_params.pop("w"), schema)
        metric_weights = w if name == "hamming" else np.where(w > 0, w ** (1 / spec.p), 0)  # w multiplies the terms
    is_native = isinstance(name, str) and name in NATIVE_METRICS and not metric_params
    is_dense, scale = isinstance(dataset.matrix, np.ndarray), params.resolve_scale(schema)
    rows = rows or LocalRows(dataset.matrix, dataset.sample_weight, thread_count)
    category_counts, has_no_missing = schema.category_counts, schema.has_no_missing
    if transform is not None:  # it fills missing values, with one more code in a categorical column
        category_counts = category_counts + ((category_counts > 0) & ~has_no_missing)
        rows, has_no_missing = TransformedRows(rows, transform), np.ones(len(schema), bool)
    column_metric = fit_column_metric(
        str(name) if is_native else "euclidean",
        rows,
        p=spec.p,
        scale=scale if is_dense else None,
        feature_weights=metric_weights,
        category_counts=category_counts,
        has_no_missing=has_no_missing,
    )
    if scale is not None and not is_dense:
        from nearleaf.neighbors.sparse import compute_sparse_scales

        scales = compute_sparse_scales(dataset.matrix, dataset.sample_weight, scale)
        column_metric = replace(column_metric, feature_scales=scales)
    allows_missing = name == "nan_euclidean" or (is_native and is_dense and name in MIXED_METRICS)
    return FittedMetric(
        spec, column_metric, is_native, allows_missing, not is_dense or name == "precomputed", transform=transform
    )


def learn_dataset_metric(dataset: Dataset, params: KnnParams) -> LearnedMetric:
    """Return the weights and the transform of feature_weights="learned"."""
    check_metric_supports_data(dataset, params)
    schema = dataset.schema
    return learn_metric(sample_dataset(dataset), schema.category_counts, schema.has_no_missing)


def sample_dataset(dataset: Dataset) -> RowSample:
    return sample_rows(dataset.matrix, dataset.target.codes, dataset.sample_weight, len(dataset.target.classes))


def check_metric_supports_data(dataset: Dataset, params: KnnParams) -> None:
    schema, name = dataset.schema, params.resolve_metric().name
    if params.learns_metric and not isinstance(dataset.matrix, np.ndarray):
        raise InputError("feature_weights='learned' needs dense rows. For sparse rows, use 'gain' or 'sqrt_gain'.")
    if params.learns_metric and name not in MIXED_METRICS:
        raise InputError(f"feature_weights='learned' needs metric='manhattan' or 'euclidean', not {params.metric!r}.")
    if not isinstance(dataset.matrix, np.ndarray) and not (callable(name) or name in (*SPARSE_METRICS, "precomputed")):
        raise InputError(
            f"metric={params.metric!r} is not valid for sparse input. "
            "Use 'euclidean', 'manhattan', 'cosine' or a function."
        )
    if name in MIXED_METRICS:
        return
    if schema.categories and name != "hamming":
        raise _make_numeric_only_error(params, f"column {schema.names[min(schema.categories)]!r} holds categories")
    if name != "nan_euclidean" and not schema.has_no_missing.all():
        column = schema.names[schema.has_no_missing.argmin()]
        raise _make_numeric_only_error(params, f"column {column!r} has missing values (NaN)")


def check_no_missing(queries: Matrix, schema: Schema, params: KnnParams) -> None:
    if isinstance(queries, np.ndarray) and queries.dtype.kind == "f" and np.isnan(queries.min()):
        cause = f"column {schema.names[np.isnan(queries).any(axis=0).argmax()]!r} has missing values (NaN)"
        if params.resolve_metric().name in MIXED_METRICS:
            raise InputError(f"A model of sparse rows needs complete rows, but {cause}.")
        raise _make_numeric_only_error(params, cause)


def _make_numeric_only_error(params: KnnParams, cause: str) -> InputError:
    metric = f"metric={params.metric!r}" + (f" with p={params.p}" if params.metric == "minkowski" else "")
    return InputError(f"{metric} needs complete numbers, but {cause}. Use metric='euclidean' or 'manhattan'.")
