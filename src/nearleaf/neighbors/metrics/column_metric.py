"""A native metric with its fitted parameters: each column's multiplier, and the cost of a missing value."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from nearleaf.errors import InputError
from nearleaf.kernels.neighbors import distance as kernels
from nearleaf.kernels.neighbors.distance import MetricParams
from nearleaf.kernels.neighbors.embedding import scale_to_unit_norm
from nearleaf.kernels.neighbors.scan import compute_distance_matrix
from nearleaf.kernels.simd.vector import LANES
from nearleaf.neighbors.metrics.column_statistics import PartitionedRows, compute_scales
from nearleaf.neighbors.metrics.missing import NO_SEGMENTS, MissingValueCost, fit_missing_costs

NATIVE_METRICS = {
    "euclidean": kernels.EUCLIDEAN,
    "manhattan": kernels.MANHATTAN,
    "chebyshev": kernels.CHEBYSHEV,
    "minkowski": kernels.MINKOWSKI,
    "cosine": kernels.COSINE,
    "hamming": kernels.HAMMING,
}
MIXED_METRICS = ("euclidean", "manhattan")  # these support categories and missing values together
POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf, "cosine": 2.0, "hamming": 1.0}
ROUNDING_MARGIN = 1 + 1e-9  # far more than a distance's relative error, at any width that fits in memory


@dataclass(frozen=True, eq=False)
class ColumnMetric:
    name: str
    p: float
    feature_scales: np.ndarray  # divide each column's differences
    feature_weights: np.ndarray
    category_counts: np.ndarray  # 0 for a numeric column
    missing_columns: frozenset[int]  # the columns in which training rows may have missing values
    training_rows: PartitionedRows | None  # may be None if `missing_costs` covers every missing value
    missing_costs: dict[int, MissingValueCost] = field(default_factory=dict)  # by column; fitted on first use
    all_missing_columns: frozenset[int] = frozenset()  # have no training values, so their multiplier is 0

    @cached_property
    def feature_multipliers(self) -> np.ndarray:
        """The multiplier of each column's difference: its weight divided by its scale."""
        with np.errstate(over="ignore"):
            multipliers = np.minimum(self.feature_weights / self.feature_scales, np.finfo(np.float64).max)
        multipliers[list(self.all_missing_columns)] = 0
        return multipliers

    @property
    def kernel_multipliers(self) -> np.ndarray:
        """For cosine distance only ratios matter, so the multipliers are rescaled to at most 1 to prevent overflow."""
        multipliers = self.feature_multipliers
        exponent = np.frexp(multipliers.max())[1] if self.name == "cosine" and multipliers.max() > 1 else 0
        return np.ldexp(multipliers, -exponent) if exponent else multipliers

    @cached_property
    def is_categorical(self) -> np.ndarray:
        return self.category_counts > 0

    def replace_feature_weights(self, feature_weights: np.ndarray) -> "ColumnMetric":
        """Return this metric with other feature weights, without refitting."""
        return replace(self, feature_weights=feature_weights)

    def compute_distances(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the distance of every query to every row. It is interpreted, so `rows` should be few."""
        with np.errstate(all="ignore"):
            return compute_distance_matrix(self.get_kernel_params(queries), rows, queries)

    def compute_terms(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the terms between `query` and a few training rows, by row and column.

        A row's terms sum to its distance to the power p or, for cosine and Hamming, to the distance itself.
        For Chebyshev, the largest term is the distance.
        """
        queries = query[None, :]
        metric_params = self.get_kernel_params(queries)
        if metric_params.code == kernels.COSINE:
            units, query_unit = normalize_rows(rows, metric_params), normalize_rows(queries, metric_params)
            terms = (units - query_unit) ** 2 / 2
            terms[~units.any(axis=1) | ~query_unit.any()] = 1 / len(query)  # a zero row's distance is spread evenly
            return terms
        pair, starts = (rows, np.arange(len(rows))[None, :], queries, 0), range(0, len(query), LANES)
        with np.errstate(all="ignore"):
            blocks = [kernels.compute_scaled_differences(metric_params, pair, j, True) for j in starts]
            differences = np.concatenate(blocks)[: len(query), 0].T
            return kernels.compute_terms(metric_params.code, metric_params.p, differences) / metric_params.divisor

    def get_kernel_params(self, queries: np.ndarray) -> MetricParams:
        """Return the metric as a kernel argument that covers the missing values of `queries`."""
        columns = find_missing_columns(queries) | self.missing_columns
        return self._training_params if columns == self.missing_columns else self._build_kernel_params(columns)

    def get_missing_costs(self, columns: frozenset[int]) -> dict[int, MissingValueCost]:
        """Return the missing-value costs of `columns`, fitting and caching any that are not yet known."""
        if unknown := sorted(columns.difference(self.missing_costs)):
            if self.name not in MIXED_METRICS:
                raise InputError(f"metric={self.name!r} needs complete rows. Use 'euclidean' or 'manhattan'.")
            assert self.training_rows is not None
            self.missing_costs.update(fit_missing_costs(self.training_rows, unknown, self.category_counts, self.p))
        return {column: self.missing_costs[column] for column in sorted(columns)}

    @cached_property
    def _training_params(self) -> MetricParams:
        return self._build_kernel_params(self.missing_columns)

    def _build_kernel_params(self, missing_columns: frozenset[int]) -> MetricParams:
        columns = np.zeros((5, len(self.feature_multipliers)))
        columns[kernels.MULTIPLIER] = self.kernel_multipliers
        columns[kernels.CAP] = np.where(self.feature_multipliers > 0, np.where(self.is_categorical, 1, np.inf), 0)
        starts, segments = np.zeros(len(self.feature_multipliers) + 1, np.int64), [NO_SEGMENTS]
        for j, missing_cost in self.get_missing_costs(missing_columns).items():
            columns[kernels.MEAN :, j] = missing_cost.mean, missing_cost.deviation, missing_cost.both_missing
            starts[j + 1] = missing_cost.segments.shape[1]
            segments.append(missing_cost.segments)
        divisor = (math.fsum(self.feature_multipliers) or 1.0) if self.name == "hamming" else 1.0
        is_plain = not missing_columns and bool(columns[kernels.CAP].min() == np.inf)
        scalars = self.p, divisor, *self._compute_bound_terms(divisor), bool(missing_columns), is_plain
        return MetricParams(NATIVE_METRICS[self.name], *scalars, columns, starts.cumsum(), np.hstack(segments))

    def _compute_bound_terms(self, divisor: float) -> tuple[float, float]:
        """Return the radius_scale and error_bound that bound the embedded distance by this one: see embedding.py."""
        if self.name == "cosine":
            return math.sqrt(2) * ROUNDING_MARGIN, 1e-11
        if self.name == "hamming":
            return divisor * ROUNDING_MARGIN, 1e-310 + 1e-13 * divisor
        holder_constant = len(self.feature_multipliers) ** max(0.0, 1 / self.embedded_p - 1 / self.p)
        categorical_total = float(self.feature_multipliers[self.is_categorical].sum())
        return holder_constant * ROUNDING_MARGIN, 1e-310 + 1e-13 * categorical_total

    @property
    def embedded_p(self) -> float:
        """The power, among the 1, 2 and ∞ that engines support, that bounds this distance most tightly."""
        if self.p < 2:  # the 2-norm is a bound too, but a looser one the more columns there are
            return 1 if self.p < 1.4 or len(self.feature_multipliers) ** (1 / self.p - 0.5) > 1.25 else 2
        return 2 if self.p < 5 else math.inf


def fit_column_metric(
    name: str,
    rows: PartitionedRows,
    *,
    p: float = 2.0,
    scale: str | None = None,
    feature_weights: np.ndarray | None = None,
    category_counts: np.ndarray | None = None,
    has_no_missing: np.ndarray | None = None,
) -> ColumnMetric:
    """Return the fitted metric. Without the schema's `has_no_missing`, `rows` are scanned for NaN."""
    if name == "minkowski":
        name = next((other for other in ("euclidean", "manhattan", "chebyshev") if POWERS[other] == p), name)
    if category_counts is None:
        category_counts = np.zeros(rows.column_count, np.int64)
    if has_no_missing is None:
        missing_columns = frozenset[int]().union(*rows.map_partitions(find_missing_columns))
    else:
        missing_columns = frozenset(np.flatnonzero(~has_no_missing).tolist())
    feature_scales = np.ones(rows.column_count)
    if scale is not None and name != "hamming" and not category_counts.all():
        numeric = np.flatnonzero(category_counts == 0).tolist()
        feature_scales[numeric] = compute_scales(rows, numeric, scale)
    weights = np.ones(rows.column_count) if feature_weights is None else np.asarray(feature_weights, np.float64)
    find_all_missing = partial(_find_all_missing_columns, missing_columns)
    all_missing = missing_columns and missing_columns.intersection(*rows.map_partitions(find_all_missing))
    p = float(POWERS.get(name, p))
    return ColumnMetric(name, p, feature_scales, weights, category_counts, missing_columns, rows, {}, all_missing)


def normalize_rows(rows: np.ndarray, metric_params: MetricParams, compiled: bool = False) -> np.ndarray:
    """Return `rows` times the feature multipliers, scaled to unit length. A zero row stays zero."""
    values = np.array(rows, np.float64, order="C")
    normalize = scale_to_unit_norm.compiled if compiled else scale_to_unit_norm.run_interpreted
    normalize(values, metric_params.columns[kernels.MULTIPLIER])
    return values


def _find_all_missing_columns(columns: frozenset[int], rows: np.ndarray, weights: np.ndarray | None) -> list[int]:
    return [j for j in columns if np.isnan(rows[:1, j]).all() and np.isnan(rows[:, j]).all()]


def find_missing_columns(rows: np.ndarray, weights: np.ndarray | None = None) -> frozenset[int]:
    if rows.dtype.kind != "f" or not np.count_nonzero(missing := np.isnan(rows)):
        return frozenset()
    return frozenset(np.flatnonzero(missing.any(axis=0)).tolist())
