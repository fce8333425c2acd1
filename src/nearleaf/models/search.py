"""The fitted model of every neighbors estimator: the training set and its index. Subclasses add predictions."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.schema import Schema
from nearleaf.data.table import Matrix
from nearleaf.errors import InputError
from nearleaf.models.feature_weights import compute_feature_gains, is_learned, resolve_feature_weights
from nearleaf.models.fitted_metric import FittedMetric, fit_metric, learn_dataset_metric
from nearleaf.models.neighbors import NeighborsModel, check_n_neighbors
from nearleaf.models.params import KnnParams
from nearleaf.neighbors import voting
from nearleaf.neighbors.metrics.column_metric import ColumnMetric
from nearleaf.neighbors.metrics.monotone import MonotoneTransform
from nearleaf.neighbors.results import Neighbors, TieReducer
from nearleaf.neighbors.voting import VoteWeights
from nearleaf.runtime.threads import make_slices, map_threaded

ELEMENTS_PER_SEARCH = 1 << 24  # bounds the memory of one search, with enough queries to select a good engine
ELEMENTS_PER_COPY = 1 << 21
IMMUTABLE_TYPES = str, int, float, type(None)


@dataclass(frozen=True, eq=False)
class SearchModel:
    """`queries` is an encoded matrix, or None for the training rows, each excluded from its own neighbors."""

    dataset: Dataset
    neighbors: NeighborsModel
    feature_weights: np.ndarray | None  # as given or learned, one for each feature

    model_type: ClassVar[str] = "neighbors"
    is_local: ClassVar[bool] = True
    required_features = None  # all of them

    @property
    def schema(self) -> Schema:
        return self.dataset.schema

    @property
    def params(self) -> KnnParams:
        return self.neighbors.params

    @property
    def fitted_metric(self) -> FittedMetric:
        return self.neighbors.fitted_metric

    @property
    def scale(self) -> str | None:
        return self.params.resolve_scale(self.schema)

    @property
    def metric(self) -> ColumnMetric | None:
        """None unless the metric is native, and so has one term for each column."""
        return self.fitted_metric.column_metric if self.fitted_metric.is_native else None

    @property
    def input_row_count(self) -> int:
        return self.dataset.count_input_rows()

    def replace_vote_params(self, **changes: Any) -> Self:
        """Return a model that shares this index, with another `n_neighbors`, `weights` or `ties`."""
        return replace(self, neighbors=replace(self.neighbors, params=replace(self.params, **changes)))

    def replace_dataset(self, dataset: Dataset) -> Self:
        """Return this model with `dataset`, and with all that derives from its targets. The index is unchanged."""
        return replace(self, dataset=dataset)

    def find_neighbors(
        self, queries: Matrix | None, k: int | None = None, thread_count: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.neighbors.find_neighbors(queries, k, thread_count)

    def _search_and_weight(
        self, queries: Matrix | None, batch: slice, thread_count: int
    ) -> tuple[Neighbors, VoteWeights]:
        k, weights, reducer = self.params.n_neighbors, self.dataset.sample_weight, self._tie_reducer
        candidate_count = len(self.dataset) - 1 if queries is None else len(self.dataset)
        check_n_neighbors(k, self._slot_count if candidate_count else 1, queries is None)
        result = self.neighbors.search_batch(queries, batch, min(k, candidate_count), reducer, thread_count)
        weights, has_ties = None if weights is None else weights[result.indices], reducer is not None
        return result, voting.compute_vote_weights(result.distances, k, self.params.weights, weights, has_ties)

    def _make_tie_reducer(self) -> TieReducer | None:
        """Return the reducer that sums the targets of tied rows. A model that predicts overrides this."""
        return None

    @cached_property
    def _tie_reducer(self) -> TieReducer | None:
        return self._make_tie_reducer() if self.params.ties == "include" else None

    @cached_property
    def _slot_count(self) -> int:
        return voting.count_slots(len(self.dataset), self.dataset.sample_weight)

    @cached_property
    def _queries_per_search(self) -> int:
        if callable(self.params.weights):  # it receives all distances in one call, as in scikit-learn
            return np.iinfo(np.intp).max
        bin_count = 0 if self._tie_reducer is None else self._tie_reducer.bin_count
        return 1 + ELEMENTS_PER_SEARCH // (4 * (self.params.n_neighbors or 1) + bin_count)


def fit_search_model(dataset: Dataset, params: KnnParams, thread_count: int = 1, *, copy: bool = True) -> SearchModel:
    """Return a model with its own copies of the matrix and of mutable `params`, so the caller may modify theirs."""
    check_feature_weights_have_labels(params, bool(dataset.targets))
    compute_gains = partial(compute_feature_gains, dataset, thread_count)
    feature_weights = resolve_feature_weights(params.feature_weights, dataset.schema, compute_gains)
    if not all(isinstance(value, IMMUTABLE_TYPES) for value in vars(params).values()):
        params = deepcopy(params)
    if copy:
        dataset = replace(dataset, matrix=_copy_matrix(dataset.matrix, thread_count))
    return restore_search_model(dataset, params, feature_weights, thread_count)


def restore_search_model(
    dataset: Dataset,
    params: KnnParams,
    feature_weights: np.ndarray | None,
    thread_count: int = 1,
    transform: MonotoneTransform | None = None,
) -> SearchModel:
    """Return the model with these resolved `feature_weights`. It references `dataset` without copying.

    For feature_weights="learned", the weights and the transform are learned here unless `transform` is given.
    """
    if params.learns_metric and transform is None:
        feature_weights, transform = learn_dataset_metric(dataset, params)
    metric = fit_metric(dataset, params, thread_count, transform=transform).apply_feature_weights(feature_weights)
    index = metric.make_index(dataset, params.algorithm)
    return SearchModel(dataset, NeighborsModel(dataset.schema, dataset.matrix, params, metric, index), feature_weights)


def check_feature_weights_have_labels(params: KnnParams, has_labels: bool) -> None:
    if is_learned(params.feature_weights) and not has_labels:
        raise InputError(
            f"feature_weights={params.feature_weights!r} is learned from class labels, so it needs a classifier. "
            "Pass one number for each column, or {name: number}."
        )


def _copy_matrix(matrix: Matrix, thread_count: int) -> Matrix:
    if not isinstance(matrix, np.ndarray):
        return matrix.copy()
    copy = np.empty(matrix.shape, matrix.dtype)
    chunks = make_slices(len(matrix), 1 + ELEMENTS_PER_COPY // matrix.shape[1])
    map_threaded(lambda chunk: np.copyto(copy[chunk], matrix[chunk]), chunks, thread_count)
    return copy
