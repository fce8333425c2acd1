"""Embed rows as points whose Minkowski distance is a lower bound on the metric. Engines prune on that bound.

The p-norm of (row point - query point) * feature_multipliers never exceeds
`compute_pruning_radius(metric_params, distance, query_offset)`:

- A category maps to one of several vertices that are pairwise 1 apart. Beyond MAX_VERTICES, categories share a vertex,
  which only shortens distances. An unseen category maps to the center, and the query offset holds the rest of its term.
- A missing value maps to its column's mean point. By Jensen's inequality, that gives at most the expected term. For
  p = 2 the residual is exactly the column's variance, which goes into the query offset or a row's last coordinate.
- Cosine distance is half the squared distance between unit rows. A zero row is the origin, at 1 where √2 is allowed.
- Hamming distance treats every value as a category.
- Other powers bound the 1-, 2- or ∞-norm through Hölder's inequality.
"""

from functools import cache, cached_property
from typing import Protocol

import numpy as np

from nearleaf.kernels.neighbors.embedding import EmbeddingLayout, embed_rows
from nearleaf.neighbors.metrics.column_metric import ColumnMetric, find_missing_columns, normalize_rows

MAX_VERTICES = 16
SAMPLE_ROWS = 512
VARIANCE_MARGIN = 1e-12  # covers the rounding error of a category's probability
SAFE_DIFFERENCE_RANGE = 1e-140, 1e140  # outside it a square is unreliable; a smaller term is always safe


class Embedding(Protocol):
    p: float
    feature_multipliers: np.ndarray
    is_identity: bool  # True if the training rows are their own points

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return finite points for a chunk of training rows."""

    def embed_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return finite points for a chunk of queries, and each query's offset."""


def make_embedding(metric: ColumnMetric, rows: np.ndarray, *, compiled: bool = False) -> Embedding:
    """Return the metric's embedding. Engines pass `compiled=True`, because they embed a large table in small chunks."""
    return UnitSphereEmbedding(metric, compiled) if metric.name == "cosine" else ColumnEmbedding(metric, rows, compiled)


def sample_indices(row_count: int, size: int) -> np.ndarray:
    """Return about `size` distinct sorted row indices, deterministically. Samples affect speed, never results."""
    if size >= row_count:
        return np.arange(row_count)
    drawn = np.sort(np.random.default_rng(0).integers(row_count, size=size))
    return drawn[np.append(True, drawn[1:] != drawn[:-1])]


class UnitSphereEmbedding:
    p: float = 2
    is_identity = False

    def __init__(self, metric: ColumnMetric, compiled: bool) -> None:
        self._metric, self._compiled = metric, compiled
        self.feature_multipliers = np.ones(len(metric.feature_multipliers))

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        return normalize_rows(rows, self._metric.get_kernel_params(rows[:0]), self._compiled)

    def embed_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.embed_rows(queries), np.zeros(len(queries))


class ColumnEmbedding:
    """Each column has its own coordinates: one if numeric, several if categorical, and none if its weight is 0."""

    def __init__(self, metric: ColumnMetric, rows: np.ndarray, compiled: bool) -> None:
        self.p, self._metric, self._compiled = metric.embedded_p, metric, compiled
        is_weighted = metric.feature_multipliers > 0
        categories = np.flatnonzero(is_weighted & (metric.is_categorical | (metric.name == "hamming"))).tolist()
        self.is_identity = not categories and not metric.missing_columns and bool(is_weighted.all())
        sample = rows[sample_indices(len(rows), SAMPLE_ROWS)] if categories else rows[:0]
        self._bin_edges = {j: _compute_bin_edges(sample[:, j]) for j in categories}
        self._widths = is_weighted.astype(np.int64)
        for j, edges in self._bin_edges.items():
            self._widths[j] = _make_vertices(self.p, len(edges) + 1).shape[1]
        self.feature_multipliers = metric.feature_multipliers.repeat(self._widths)
        self._keeps_variance = self.p == 2 and bool(metric.missing_columns)
        if self._keeps_variance or not len(self.feature_multipliers):
            self.feature_multipliers = np.append(self.feature_multipliers, 1.0)

    def embed_rows(self, rows: np.ndarray) -> np.ndarray:
        if self.is_identity:
            return rows
        points, residuals = self._apply_layout(self._training_layout, rows)
        if self._keeps_variance:
            points[:, -1] = residuals
        return points

    def embed_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        missing_columns = find_missing_columns(queries)
        if self.is_identity and not missing_columns:
            return queries, np.zeros(len(queries))
        matches_training = missing_columns <= self._metric.missing_columns
        layout = self._training_layout if matches_training else self._build_layout(missing_columns)
        return self._apply_layout(layout, queries)

    def _apply_layout(self, layout: EmbeddingLayout, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, terms = np.zeros((len(rows), len(self.feature_multipliers))), np.zeros(len(rows))
        embed_kernel = embed_rows.compiled if self._compiled else embed_rows.select_implementation(points.size)
        embed_kernel(layout, np.array(rows, np.float64, order="C"), points, terms)
        return points, np.sqrt(terms) if self.p == 2 else terms

    @cached_property
    def _training_layout(self) -> EmbeddingLayout:
        return self._build_layout(self._metric.missing_columns)

    def _build_layout(self, missing_columns: frozenset[int]) -> EmbeddingLayout:
        column_count, starts = len(self._widths), np.append(0, self._widths.cumsum())
        vertex_counts = np.zeros(column_count, np.int64)
        edges = np.zeros((column_count, MAX_VERTICES - 1 if self._bin_edges else 0))
        mean_point, (missing_differences, unseen_differences) = np.zeros(starts[-1]), np.zeros((2, column_count))
        for j, column_edges in self._bin_edges.items():
            vertex_counts[j], edges[j, : len(column_edges)] = len(column_edges) + 1, column_edges
            unseen_differences[j] = (0.5 + 0.5 / vertex_counts[j]) ** 0.5 if self.p == 2 else 0.5
        for j, missing_cost in self._metric.get_missing_costs(missing_columns).items():
            if j in self._bin_edges:
                vertex_by_code = self._bin_edges[j].searchsorted(np.arange(len(missing_cost.probabilities)))
                probabilities = np.bincount(vertex_by_code, missing_cost.probabilities, vertex_counts[j])
                mean_point[starts[j] : starts[j + 1]] = probabilities @ _make_vertices(self.p, len(probabilities))
                variance = (1 - float(probabilities @ probabilities)) / 2
                missing_differences[j] = max(0.0, variance - VARIANCE_MARGIN) ** 0.5
            else:
                mean_point[starts[j] : starts[j + 1]] = missing_cost.mean
                missing_differences[j] = missing_cost.deviation
        missing_terms = self._compute_terms(missing_differences) if self.p == 2 else np.zeros(column_count)
        terms, vertices = (missing_terms, self._compute_terms(unseen_differences)), _make_vertex_table(self.p)
        min_known_code = -np.inf if self._metric.name == "hamming" else 0.0
        return EmbeddingLayout(starts, vertex_counts, edges, vertices, mean_point, *terms, min_known_code)

    def _compute_terms(self, unscaled_differences: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            differences = np.minimum(unscaled_differences * self._metric.feature_multipliers, SAFE_DIFFERENCE_RANGE[1])
        return np.where(differences > SAFE_DIFFERENCE_RANGE[0], differences, 0) ** (2 if self.p == 2 else 1)


def _compute_bin_edges(values: np.ndarray) -> np.ndarray:
    """Return the edges of the bins that share a vertex: one bin per value if they fit, else equal-frequency bins."""
    values = np.sort(values[values == values]).astype(np.float64)
    unique_values = np.unique(values)
    if len(unique_values) <= MAX_VERTICES:
        return unique_values[:-1]
    quantiles = values[np.arange(1, MAX_VERTICES) * len(values) // MAX_VERTICES]
    repeated = np.append(quantiles[1:] == quantiles[:-1], False)  # a frequent value also gets an edge below it
    return np.unique(np.where(repeated, np.nextafter(quantiles, -np.inf), quantiles))


@cache
def _make_vertices(p: float, vertex_count: int) -> np.ndarray:
    """Return `vertex_count` points around the origin, pairwise 1 apart in the p-norm, in the fewest coordinates."""
    vertex = np.arange(vertex_count)[:, None]
    if p == 2:  # a regular simplex, from Helmert's contrasts
        axis = np.arange(1, vertex_count)
        return ((vertex < axis) - axis * (vertex == axis)) / np.sqrt(2 * axis * (axis + 1))
    return (vertex // 2 == np.arange((vertex_count + 1) // 2)) * (vertex % 2 - 0.5)  # both ends of each axis


@cache
def _make_vertex_table(p: float) -> np.ndarray:
    vertex_table = np.zeros((MAX_VERTICES + 1, MAX_VERTICES, MAX_VERTICES))
    for vertex_count in range(1, MAX_VERTICES + 1):
        vertices = _make_vertices(p, vertex_count)
        vertex_table[vertex_count, :vertex_count, : vertices.shape[1]] = vertices
    return vertex_table
