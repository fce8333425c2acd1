"""The nearest training rows of one query, with their distances, per-column terms and votes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearleaf.data.frames import select_matrix_dtype
from nearleaf.explanation.values import Query, to_dense
from nearleaf.models.knn import KnnModel, VoteDetails
from nearleaf.neighbors.metrics.column_metric import ColumnMetric
from nearleaf.neighbors.results import TIE_TOLERANCE
from nearleaf.neighbors.voting import KERNEL_WEIGHTS, compute_vote_weights, is_within_distance

EXTRA_NEIGHBOR_COUNT = 50  # rows searched beyond the k-th, to report those tied with it
SAFE_SUM_RANGE = (1e-250, 1e250)  # a sum of terms outside this range may have overflowed or underflowed


@dataclass(frozen=True, eq=False)
class NeighborRanking:
    """Arrays have one entry per neighbor, by ascending distance. Voting rows precede the others."""

    model: KnnModel
    query: Query
    indices: np.ndarray  # row indices in model.dataset
    distances: np.ndarray
    weights: np.ndarray  # sample weight, limited to the remaining n_neighbors slots
    votes: np.ndarray
    unlisted_weights: np.ndarray  # per class: weight of the voting ties beyond EXTRA_NEIGHBOR_COUNT
    unlisted_votes: np.ndarray

    @property
    def voter_count(self) -> int:
        return int(np.count_nonzero(self.weights))

    @property
    def codes(self) -> np.ndarray:
        return self.model.dataset.target.codes[self.indices]

    @property
    def excluded_ties(self) -> np.ndarray:
        """Indices of the non-voting rows that are tied with the last voter."""
        count = self.voter_count
        return self.indices[count:][is_within_distance(self.distances[count:], self.distances[count - 1])]

    def is_ordered_by_rounding(self, row_count: int) -> bool:
        """Return True if floating-point error puts tied rows among the first `row_count` out of index order."""
        distances, rows = self.distances[:row_count], self.indices[:row_count]
        return bool((is_within_distance(distances[1:], distances[:-1]) & (rows[1:] < rows[:-1])).any())

    @cached_property
    def features(self) -> np.ndarray:
        """Indices of the features to report: all, except sparse ones that are zero in the query and all neighbors."""
        rows = self.model.dataset.matrix[self.indices]
        if self.model.params.metric == "precomputed":
            return np.arange(0)
        if isinstance(rows, np.ndarray):
            return np.arange(rows.shape[1])
        return np.union1d(rows.indices, np.flatnonzero(self.query.values))

    @cached_property
    def values(self) -> np.ndarray:
        """Encoded values, of shape (len(indices), len(features))."""
        values = to_dense(self.model.dataset.matrix[self.indices][:, self.features])
        return np.asarray(values, select_matrix_dtype(values.dtype))  # float16 prints like the queries, which are wider

    @cached_property
    def query_values(self) -> np.ndarray:
        return self.query.values[self.features]

    @cached_property
    def points(self) -> np.ndarray:
        """`values` as the metric compares them: after its learned transform, if it has one."""
        return self.model.fitted_metric.transform_rows(self.values)

    @cached_property
    def query_point(self) -> np.ndarray:
        return self.model.fitted_metric.transform_rows(self.query_values[None, :])[0]

    @cached_property
    def metric(self) -> ColumnMetric | None:
        """The metric restricted to `features`, or None if it has no per-column terms."""
        metric, kept = self.model.metric, self.features
        if metric is None or not len(kept):
            return None
        if len(kept) == len(metric.feature_scales):
            return metric
        return replace(
            metric,
            feature_scales=metric.feature_scales[kept],
            feature_weights=metric.feature_weights[kept],
            category_counts=metric.category_counts[kept],
        )

    @cached_property
    def terms(self) -> np.ndarray:
        assert self.metric
        return self.metric.compute_terms(self.query_point.astype(np.float64), self.points)

    @cached_property
    def contributions(self) -> np.ndarray:
        """Each column's fraction of each row's sum of terms. All zero for a row at distance 0."""
        assert self.metric
        terms, is_nonzero = self.terms.copy(), self.distances > 0
        with np.errstate(all="ignore"):
            totals = terms.sum(axis=1)
            for i in np.flatnonzero(is_nonzero & ((totals < SAFE_SUM_RANGE[0]) | (totals > SAFE_SUM_RANGE[1]))):
                unit = min(self.distances[i], np.finfo(np.float64).max)
                rescaled = self.metric.replace_feature_weights(self.metric.feature_weights / unit)
                terms[i] = rescaled.compute_terms(self.query_point.astype(np.float64), self.points[i : i + 1])[0]
        if self.metric.name == "chebyshev":  # the distance equals the largest term
            terms = (terms >= terms.max(axis=1, keepdims=True) * (1 - TIE_TOLERANCE)).astype(np.float64)
        totals = terms.sum(axis=1, keepdims=True)
        return np.divide(terms, totals, out=np.zeros(terms.shape), where=is_nonzero[:, None] & (totals > 0))

    @cached_property
    def mean_contributions(self) -> np.ndarray:
        """The mean of `contributions` over the voters at nonzero distance, weighted by a smooth kernel's votes."""
        is_nonzero = (self.weights > 0) & (self.distances > 0)
        if self.model.params.weights in KERNEL_WEIGHTS and self.votes[is_nonzero].any():
            return np.average(self.contributions[is_nonzero], axis=0, weights=self.votes[is_nonzero])
        return self.contributions[is_nonzero].mean(axis=0) if is_nonzero.any() else np.zeros(len(self.features))


def rank_neighbors(model: KnnModel, query: Query, details: VoteDetails) -> NeighborRanking:
    """Return the ranking for `query`. `details` covers all rows of query.matrix."""
    dataset, params, i = model.dataset, model.params, query.index
    k = details.indices.shape[1]
    available = len(dataset)
    if params.metric == "precomputed" and not isinstance(query.matrix, np.ndarray):
        columns = slice(None) if dataset.original_indices is None else dataset.original_indices
        available = query.encoded[:, columns].nnz  # only stored entries are candidates
    (distances,), (rows,) = model.find_neighbors(query.encoded, min(k + EXTRA_NEIGHBOR_COUNT, available))
    codes = dataset.target.codes[rows] if dataset.targets else np.zeros(len(rows), np.intp)  # a regressor: one class
    class_count = details.class_votes.shape[1]
    sample_weight = np.ones(len(rows)) if dataset.sample_weight is None else dataset.sample_weight[rows]

    weights, votes = np.zeros((2, len(rows)))
    has_ties = details.tie_class_weights is not None
    slots = compute_vote_weights(distances[None, :k], params.n_neighbors, "uniform", sample_weight[None, :k], has_ties)
    weights[:k], votes[:k] = slots.neighbor_weights[0], details.votes[i]
    unlisted_weights, unlisted_votes = np.zeros((2, class_count))
    if details.tie_class_weights is not None and details.tie_votes is not None and weights[k - 1]:
        tied = k + np.flatnonzero(is_within_distance(distances[k:], distances[k - 1]))
        tie_weights = details.tie_class_weights[i]
        unit_votes = np.divide(details.tie_votes[i], tie_weights, out=np.zeros(class_count), where=tie_weights > 0)
        weights[tied], votes[tied] = sample_weight[tied], sample_weight[tied] * unit_votes[codes[tied]]
        unlisted_weights = tie_weights - np.bincount(codes[tied], sample_weight[tied], class_count)
        unlisted_weights[unlisted_weights < tie_weights * TIE_TOLERANCE] = 0
        unlisted_votes = unlisted_weights * unit_votes
    return NeighborRanking(model, query, rows, distances, weights, votes, unlisted_weights, unlisted_votes)
