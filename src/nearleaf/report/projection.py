"""Project a k-NN model's rows to two dimensions, by PCA with extra weight on the class means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearleaf.model_selection.splitters import make_holdout_fold
from nearleaf.models.knn import KnnModel
from nearleaf.neighbors.metrics.embedding import make_embedding

MAX_ROWS = 3_000
MAX_SPARSE_COLUMNS = 2_000  # the columns with the most nonzero entries are kept
CLASS_MEAN_WEIGHT = 4
OVERSAMPLING_COUNT, POWER_ITERATION_COUNT = 8, 8


@dataclass(frozen=True)
class Projection2D:
    points: np.ndarray  # shape (row_count, 2)
    codes: np.ndarray  # class code of each row
    axis_columns: tuple[str, str]  # the name of the column that each axis is most like; "" for a constant axis
    has_original_units: bool  # True if the axes are the table's two columns, unscaled


def project_rows(model: KnnModel) -> Projection2D:
    dataset, schema = model.dataset, model.schema
    sample = make_holdout_fold(dataset.target, min(len(dataset), MAX_ROWS)).test
    rows, codes, columns = dataset.matrix[sample], dataset.target.codes[sample], np.arange(len(schema))
    if not isinstance(rows, np.ndarray):
        columns = np.sort(np.argsort(-np.bincount(rows.indices, minlength=len(schema)))[:MAX_SPARSE_COLUMNS])
        rows = rows[:, columns].toarray()
        points = rows * model.fitted_metric.column_metric.feature_multipliers[columns]
    elif len(schema) == 2 and not schema.column_types and _is_plottable(rows):
        return Projection2D(rows.astype(np.float64), codes, (schema.names[0], schema.names[1]), has_original_units=True)
    else:
        transformed = model.fitted_metric.transform_rows(rows)
        embedding = make_embedding(model.fitted_metric.column_metric, transformed)
        points = embedding.embed_rows(transformed) * embedding.feature_multipliers
    points = _center_points(points)
    coordinates = points @ _compute_principal_axes(points + CLASS_MEAN_WEIGHT * _compute_class_means(points, codes))
    counts, centered_rows = schema.category_counts[columns], _center_points(rows, axis=0)
    variances = (_compute_explained_variance(axis, rows, centered_rows, counts) for axis in coordinates.T)
    x_name, y_name = (schema.names[columns[variance.argmax()]] for variance in variances)
    axis_columns = x_name, y_name if coordinates[:, 1].any() else ""
    return Projection2D(coordinates, codes, axis_columns, has_original_units=False)


def _is_plottable(rows: np.ndarray) -> bool:
    """Return True if no value is missing, or too large or too small for a tick label."""
    return bool(((np.abs(rows) < 1e15) & ((np.abs(rows) > 1e-100) | (rows == 0))).all())


def _center_points(points: np.ndarray, axis: Any = None) -> np.ndarray:
    """Return centered `points`, first scaled to at most 1 to prevent overflow. Missing values become 0."""
    present, points = ~np.isnan(points), np.nan_to_num(points.astype(np.float64))
    largest = np.abs(points).max(axis=axis)
    points /= np.where(largest > 0, largest, 1)
    return (points - points.sum(axis=0) / np.maximum(1, present.sum(axis=0))) * present


def _compute_class_means(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the class mean for each row."""
    sums = np.zeros((codes.max() + 1, points.shape[1]))
    np.add.at(sums, codes, points)
    return sums[codes] / np.bincount(codes)[codes, None]


def _compute_principal_axes(points: np.ndarray) -> np.ndarray:
    """Return two principal axes as columns, by subspace iteration: a full SVD of a wide table takes seconds."""
    basis = np.random.default_rng(0).standard_normal((points.shape[1], 2 + OVERSAMPLING_COUNT))
    for _ in range(POWER_ITERATION_COUNT):
        basis = np.linalg.qr(points.T @ (points @ basis)).Q
    _, singular_values, rotation = np.linalg.svd(points @ basis, full_matrices=False)
    directions = basis @ rotation.T * (singular_values > 1e-9 * singular_values[0])
    return np.pad(directions, ((0, 0), (0, 1)))[:, :2]  # with one column, the second axis is zero


def _compute_explained_variance(
    axis: np.ndarray, rows: np.ndarray, centered_rows: np.ndarray, category_counts: np.ndarray
) -> np.ndarray:
    """Return the variance of `axis` explained by each column: by regression if numeric, by group means otherwise."""
    explained = (axis @ centered_rows) ** 2 / np.maximum((centered_rows**2).sum(axis=0), 1e-300)
    for j in np.flatnonzero(category_counts):
        groups = np.nan_to_num(rows[:, j] + 1.0).astype(int)
        explained[j] = (np.bincount(groups, axis) ** 2 / np.maximum(1, np.bincount(groups))).sum()
    return explained
