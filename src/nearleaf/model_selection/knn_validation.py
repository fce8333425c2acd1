"""Score k-NN parameters on validation rows, none of which influences its own prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.model_selection.metrics import Scorer, compute_neg_brier_score
from nearleaf.model_selection.splitters import Fold, make_holdout_fold, make_stratified_folds
from nearleaf.models.feature_weights import compute_feature_gains, is_learned, resolve_feature_weights
from nearleaf.models.fitted_metric import FittedMetric, fit_metric, learn_dataset_metric
from nearleaf.models.knn import compute_output_class_weights
from nearleaf.models.params import KnnParams
from nearleaf.neighbors import voting
from nearleaf.neighbors.results import Neighbors, concatenate_neighbors
from nearleaf.runtime import threads

Result = TypeVar("Result")

MAX_WITHHELD_FRACTION = 1 / 4  # of the rows, from learning the weights that are used to score those rows
MIN_VOTES_FOR_THREADS = 50_000
FINGERPRINT_BATCH_ELEMENTS = 1 << 17


class Vote(NamedTuple):
    """The voting parameters, apart from the class weights. One neighbor search scores any number of them."""

    n_neighbors: int
    weights: voting.Weights


@dataclass(frozen=True, eq=False)
class ValidationSplit:
    """Training rows to search, and validation rows to query them with."""

    training_set: Dataset
    validation_set: Dataset
    validation_indices: np.ndarray  # each validation row's index in the searched dataset
    is_leave_one_out: bool  # if True, `training_set` is that whole dataset
    learning_folds: Sequence[slice]  # of `validation_set`; each is scored with weights that were learned without it
    thread_count: int
    _fitted_metrics: dict[Any, FittedMetric] = field(default_factory=dict)
    _gains: dict[int, np.ndarray] = field(default_factory=dict)  # by the start of a learning fold

    @staticmethod
    def from_fold(dataset: Dataset, fold: Fold, thread_count: int) -> "ValidationSplit":
        validation_set = dataset.take(fold.test)
        if dataset.sample_weight is not None:
            validation_set = replace(validation_set, sample_weight=dataset.sample_weight[fold.test])
        return ValidationSplit(dataset.take(fold.train), validation_set, fold.test, False, [slice(None)], thread_count)

    @staticmethod
    def from_leave_one_out(dataset: Dataset, max_validation_rows: int, thread_count: int) -> "ValidationSplit":
        fold_indices = select_validation_rows(dataset, max_validation_rows)
        indices, ends = np.concatenate(fold_indices), np.cumsum([0, *map(len, fold_indices)]).tolist()
        learning_folds = list(map(slice, ends, ends[1:]))
        return ValidationSplit(dataset, dataset.take(indices), indices, True, learning_folds, thread_count)

    @property
    def max_n_neighbors(self) -> int:
        weights = self.training_set.sample_weight
        slot_count = voting.count_slots(len(self.training_set), weights)
        if not self.is_leave_one_out:
            return slot_count
        return max(len(self.training_set) - 1, slot_count - (1 if weights is None else int(np.ceil(weights.max()))))

    def find_neighbors(self, params: KnnParams, k: int) -> Neighbors:
        """Return the neighbors of the validation rows, under the distance parameters of `params`."""
        training_set, tie_reducer = self.training_set, None
        k = min(k, len(training_set) - self.is_leave_one_out)
        if params.ties == "include":
            tie_reducer = voting.make_class_reducer(training_set.targets, training_set.sample_weight)

        def search_fold(fold: slice) -> Neighbors:
            index = self._fit_metric(params, fold).make_index(training_set, params.algorithm)
            queries = self.validation_set.matrix[fold]
            excluded = self.validation_indices[fold] if self.is_leave_one_out else None
            return index.search(
                queries, k, tie_reducer=tie_reducer, excluded_indices=excluded, thread_count=self.thread_count
            )

        folds = self.learning_folds if is_learned(params.feature_weights) else [slice(None)]
        return concatenate_neighbors(list(map(search_fold, folds)))

    def score_votes(
        self, neighbors: Neighbors, votes: Sequence[Vote], class_weights: Sequence[Any], score: Scorer
    ) -> np.ndarray:
        """Return the score and the negative Brier score, in an array of shape (votes, class_weights, 2)."""
        y_true, validation_weight = self.validation_set.target.codes, self.validation_set.sample_weight
        vectors = [compute_output_class_weights(value, self.training_set)[0] for value in class_weights]

        def score_probabilities(probabilities: np.ndarray) -> list[tuple[float, float]]:
            neg_brier_score = compute_neg_brier_score(probabilities, y_true, validation_weight)
            weighted = (probabilities if v is None else voting.normalize_votes(probabilities, v) for v in vectors)
            return [(score(values, y_true, validation_weight), neg_brier_score) for values in weighted]

        return np.array(self._map_votes(score_probabilities, neighbors, votes))

    def predict_proba(self, neighbors: Neighbors, vote: Vote, class_weight: Any) -> np.ndarray:
        """Return the probabilities of the validation rows under one candidate."""
        vector = compute_output_class_weights(class_weight, self.training_set)[0]
        return self._map_votes(partial(voting.normalize_votes, class_weights=vector), neighbors, [vote])[0]

    def _map_votes(
        self, function: Callable[[np.ndarray], Result], neighbors: Neighbors, votes: Sequence[Vote]
    ) -> list[Result]:
        """Return `function(probabilities)` for each vote. Consecutive votes with the same k share their tie sums."""
        target, all_weights = self.training_set.target, self.training_set.sample_weight
        codes, include_ties = target.codes[neighbors.indices], neighbors.tie_sums is not None
        sample_weight = None if all_weights is None else all_weights[neighbors.indices]

        def run_group(group: list[Vote]) -> list[Result]:
            k, results = group[0].n_neighbors, []
            tie_sums = voting.compute_tie_sums(neighbors, codes, sample_weight, k)
            distances = np.ascontiguousarray(neighbors.distances[:, :k])
            k_sample_weight = None if sample_weight is None else sample_weight[:, :k]
            for vote in group:
                vote_weights = voting.compute_vote_weights(distances, k, vote.weights, k_sample_weight, include_ties)
                totals = voting.sum_class_votes(vote_weights, codes[:, :k], len(target.classes), tie_sums)
                results.append(function(voting.normalize_votes(np.asfortranarray(totals))))  # short rows reduce slowly
            return results

        groups = [list(group) for _, group in groupby(votes, lambda vote: vote.n_neighbors)]
        thread_count = self.thread_count if codes.size > MIN_VOTES_FOR_THREADS else 1
        return [result for results in threads.map_threaded(run_group, groups, thread_count) for result in results]

    def _fit_metric(self, params: KnnParams, fold: slice) -> FittedMetric:
        training_set, key = self.training_set, (params.metric, params.scale)
        if params.learns_metric:
            learned_weights, transform = learn_dataset_metric(self._withhold_rows(fold), params)
            return fit_metric(training_set, params, transform=transform).apply_feature_weights(learned_weights)
        if key not in self._fitted_metrics:
            self._fitted_metrics[key] = fit_metric(training_set, params, self.thread_count)
        weights = resolve_feature_weights(params.feature_weights, training_set.schema, partial(self._get_gains, fold))
        return self._fitted_metrics[key].apply_feature_weights(weights)

    def _get_gains(self, fold: slice) -> np.ndarray:
        if fold.start not in self._gains:
            self._gains[fold.start] = compute_feature_gains(self._withhold_rows(fold), self.thread_count)
        return self._gains[fold.start]

    def _withhold_rows(self, fold: slice) -> Dataset:
        """Return the training rows other than the validation rows in `fold`."""
        if not self.is_leave_one_out:
            return self.training_set
        return self.training_set.take(np.delete(np.arange(len(self.training_set)), self.validation_indices[fold]))


def select_validation_rows(dataset: Dataset, max_row_count: int) -> list[np.ndarray]:
    """Return a stratified sample of row indices, in folds of at most MAX_WITHHELD_FRACTION of all rows."""
    indices = _sort_by_content(dataset)
    if len(indices) > max_row_count:
        indices = indices[make_holdout_fold(dataset.target.take(indices), max_row_count).test]
    fold_count = int(np.ceil(len(indices) / len(dataset) / MAX_WITHHELD_FRACTION))
    return [indices[fold.test] for fold in make_stratified_folds(dataset.target.take(indices), fold_count)]


def _sort_by_content(dataset: Dataset) -> np.ndarray:
    """Return row indices ordered by content, so that the validation sample does not depend on row order."""
    matrix, projection = dataset.matrix, np.random.default_rng(0).random(dataset.matrix.shape[1])
    with np.errstate(all="ignore"):
        if isinstance(matrix, np.ndarray):
            batches = threads.make_slices(len(matrix), 1 + FINGERPRINT_BATCH_ELEMENTS // len(projection))
            products = (np.multiply(matrix[batch], projection, order="C") for batch in batches)
            fingerprints = np.concatenate(
                [np.where(values == values, values, -projection).sum(axis=1) for values in products]
            )
        else:
            fingerprints = matrix @ projection
    weights = () if dataset.sample_weight is None else (dataset.sample_weight,)
    return np.lexsort((*weights, dataset.target.codes, fingerprints))
