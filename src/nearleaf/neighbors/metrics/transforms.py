"""Metrics that reduce to a native metric by a transform of the rows, so that the engines can search them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearleaf.errors import InputError
from nearleaf.neighbors.dense import DenseIndex
from nearleaf.neighbors.metrics.column_metric import ROUNDING_MARGIN, fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from nearleaf.neighbors.metrics.registry import MetricSpec
from nearleaf.neighbors.results import Neighbors, RaggedNeighbors

SMALLEST_NORMAL = np.finfo(np.float64).smallest_normal


class MetricTransform(NamedTuple):
    """distance(a, b) = transform_distances(metric(transform_rows(a), transform_rows(b)))."""

    metric: str = "euclidean"
    transform_rows: Callable[[np.ndarray], np.ndarray] = np.asarray
    transform_distances: Callable[[np.ndarray], np.ndarray] = np.asarray  # monotonically increasing
    feature_weights: np.ndarray | None = None
    invert_distances: Callable[[np.ndarray], np.ndarray] = np.asarray  # the inverse of transform_distances


class TransformedIndex(DenseIndex):
    def __init__(
        self, matrix: np.ndarray, spec: MetricSpec, multipliers: np.ndarray, algorithm: str, bounds: np.ndarray | None
    ) -> None:
        """Indexes of a table's partitions round identically if they share `bounds`: rows that span the table."""
        self._arguments, self._feature_multipliers = (matrix, spec, multipliers, algorithm, bounds), multipliers
        span = (matrix if bounds is None else bounds) * multipliers
        self._transform = transform = TRANSFORM_FACTORIES[str(spec.name)](span, spec.params)
        points = self.transform_queries(matrix)
        metric = fit_column_metric(transform.metric, LocalRows(points), feature_weights=transform.feature_weights)
        super().__init__(points, metric, algorithm)

    def __reduce__(self) -> Any:
        return TransformedIndex, self._arguments

    def search(self, queries: np.ndarray, k: int, **options: Any) -> Neighbors:
        neighbors = super().search(queries, k, **options)
        with np.errstate(over="ignore"):
            return neighbors._replace(distances=self._transform.transform_distances(neighbors.distances))

    def search_radius(self, queries: np.ndarray, radii: np.ndarray, **options: Any) -> RaggedNeighbors:
        """Search a slightly larger radius, so that the transformed distance alone decides the boundary."""
        with np.errstate(over="ignore"):
            bounds = self._transform.invert_distances(radii + SMALLEST_NORMAL) * ROUNDING_MARGIN
            neighbors = super().search_radius(queries, bounds, **options)
            neighbors = neighbors._replace(distances=self._transform.transform_distances(neighbors.distances))
        return neighbors.select_entries(neighbors.distances <= radii.repeat(neighbors.counts))

    def transform_queries(self, queries: np.ndarray) -> np.ndarray:
        return self._transform.transform_rows(np.multiply(queries, self._feature_multipliers, order="C"))


def _make_sqeuclidean_transform(rows: np.ndarray, params: dict[str, Any]) -> MetricTransform:
    return MetricTransform(transform_distances=np.square, invert_distances=np.sqrt)


def _make_seuclidean_transform(rows: np.ndarray, params: dict[str, Any]) -> MetricTransform:
    variances = _get_array_param("seuclidean", params, "V", rows.shape[1:])
    if not (variances > 0).all():
        raise InputError("metric='seuclidean' needs every variance in metric_params['V'] to be above 0.")
    return MetricTransform(feature_weights=variances**-0.5)


def _make_mahalanobis_transform(rows: np.ndarray, params: dict[str, Any]) -> MetricTransform:
    key = "V" if params.get("VI") is None and "V" in params else "VI"
    matrix = _get_array_param("mahalanobis", params, key, (rows.shape[1],) * 2)
    inverse = np.linalg.pinv(matrix) if key == "V" else matrix
    units = np.sqrt(np.abs(inverse.diagonal()))  # equilibration: columns of very different scale keep their precision
    units[units == 0] = 1
    eigenvalues, eigenvectors = np.linalg.eigh((inverse + inverse.T) / 2 / np.outer(units, units))
    if eigenvalues[0] < -1e-9 * eigenvalues[-1]:
        raise InputError(f"metric='mahalanobis' needs metric_params[{key!r}] to be positive semi-definite.")
    basis = units[:, None] * eigenvectors * np.sqrt(eigenvalues.clip(0))
    center = rows.min(axis=0) / 2 + rows.max(axis=0) / 2
    # einsum, because the rounding of a BLAS product varies with the batch size
    return MetricTransform(transform_rows=lambda rows: np.einsum("ij,jk->ik", rows - center, basis))


def _make_correlation_transform(rows: np.ndarray, params: dict[str, Any]) -> MetricTransform:
    def center_rows(rows: np.ndarray) -> np.ndarray:
        rows = rows - rows[:, :1]  # makes a constant row exactly zero
        return rows - rows.mean(axis=1, keepdims=True)

    return MetricTransform("cosine", center_rows)


def _make_haversine_transform(rows: np.ndarray, params: dict[str, Any]) -> MetricTransform:
    if rows.shape[1] != 2:
        raise InputError(f"metric='haversine' needs 2 columns, latitude and longitude in radians, not {rows.shape[1]}.")

    def to_cartesian(rows: np.ndarray) -> np.ndarray:
        sines, cosines = np.sin(rows).T, np.cos(rows).T
        return np.column_stack([cosines[0] * cosines[1], cosines[0] * sines[1], sines[0]])

    def to_angles(chords: np.ndarray) -> np.ndarray:
        return 2 * np.arcsin(np.minimum(chords / 2, 1))

    def to_chords(angles: np.ndarray) -> np.ndarray:
        return 2 * np.sin(np.minimum(angles, np.pi) / 2)

    return MetricTransform("euclidean", to_cartesian, to_angles, invert_distances=to_chords)


def _get_array_param(metric: str, params: dict[str, Any], key: str, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(params.get(key), np.float64)
    if values.shape != shape or not np.isfinite(values).all():
        raise InputError(f"metric={metric!r} needs metric_params[{key!r}]: finite numbers, in shape {shape}.")
    return values


TRANSFORM_FACTORIES = {
    "correlation": _make_correlation_transform,
    "haversine": _make_haversine_transform,
    "mahalanobis": _make_mahalanobis_transform,
    "seuclidean": _make_seuclidean_transform,
    "sqeuclidean": _make_sqeuclidean_transform,
}
