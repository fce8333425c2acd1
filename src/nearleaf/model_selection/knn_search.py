"""Hyperparameter search for k-NN, by leave-one-out or on given folds.

Each distance (scale, metric and feature weights) costs one neighbor search, which scores every k, vote weighting and
class weight. So the distance parameters are searched greedily, one at a time. The learned metric is tried last.

Accuracy is discrete, so the maximum over a hundred candidates is noisy. Among the candidates within one standard error
of it, the one with the best Brier score generalizes better. For the same reason the learned metric, which has few
candidates and is scored on weights from fewer rows, is preferred unless another distance is clearly better.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.model_selection.knn_candidates import DISTANCE_PARAMETERS, TUNABLE_PARAMETERS, Candidates
from nearleaf.model_selection.knn_validation import ValidationSplit, Vote, select_validation_rows
from nearleaf.model_selection.metrics import Scorer, compute_accuracy, compute_neg_brier_score, compute_roc_auc
from nearleaf.model_selection.search_results import SCORE_TIE_TOLERANCE, SearchResult, build_cv_results
from nearleaf.model_selection.splitters import Fold, make_holdout_fold
from nearleaf.models.params import LEARNED, KnnParams
from nearleaf.neighbors.results import Neighbors
from nearleaf.runtime import threads

BASE_QUERY_COUNT, MAX_QUERY_COUNT = 3_200, 15_000  # of all neighbor searches: the base, plus one per two rows
MAX_VALIDATION_ROWS, MIN_VALIDATION_ROWS = 10_000, 500
MAX_PROBABILITIES = 500_000  # validation rows times classes


@dataclass
class _Search:
    """The candidates tried so far, and the neighbors that scored the best of them."""

    splits: Sequence[ValidationSplit]
    params: KnnParams
    score: Scorer
    strict: bool
    candidates: list[dict[str, Any]] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)  # by candidate and split
    neg_brier_scores: list[float] = field(default_factory=list)
    neighbors: dict[range, list[Neighbors]] = field(default_factory=dict)  # by their candidates' indices, and split

    def score_distance(self, distance: Mapping[str, Any], votes: Sequence[Vote], class_weights: Sequence[Any]) -> None:
        if self.candidates:
            best = self.rank_candidates()[0]
            self.neighbors = {indices: result for indices, result in self.neighbors.items() if best in indices}
        neighbors, start = self._find_neighbors(distance, max(vote.n_neighbors for vote in votes)), len(self.candidates)
        by_split = [
            split.score_votes(result, votes, class_weights, self.score).reshape(-1, 2)
            for split, result in zip(self.splits, neighbors, strict=True)
        ]
        scores, neg_brier_scores = np.transpose(by_split)
        self.candidates += [{**v._asdict(), "class_weight": w, **distance} for v in votes for w in class_weights]
        self.scores.extend(scores)
        self.neg_brier_scores.extend(neg_brier_scores.mean(axis=1))
        self.neighbors[range(start, len(self.candidates))] = neighbors

    def rank_candidates(self) -> list[int]:
        """Return the candidates' indices, best first."""
        scores = capped_scores = self._compute_mean_scores()
        if self.score is compute_accuracy and not self.strict:
            capped_scores = np.minimum(scores, scores.max() - self._compute_accuracy_error(scores.max()))
        keys = -np.rint(np.array([scores, self.neg_brier_scores, capped_scores]) / SCORE_TIE_TOLERANCE)
        return np.lexsort(keys).tolist()  # type: ignore[no-any-return]

    def build_result(self, tuned_names: Collection[str]) -> SearchResult[KnnParams]:
        scores, means, order = np.array(self.scores), self._compute_mean_scores(), self.rank_candidates()
        learned = next((i for i in order if self.candidates[i]["feature_weights"] is LEARNED), order[0])
        if learned != order[0] and self._is_as_good(learned, order[0]):
            order.insert(0, order.pop(order.index(learned)))
        names, has_folds = [name for name in TUNABLE_PARAMETERS if name in tuned_names], scores.shape[1] > 1
        results = build_cv_results(self.candidates, names, scores.T if has_folds else (), np.array(order))
        results |= {"mean_test_score": means, "mean_test_neg_brier_score": np.array(self.neg_brier_scores)}
        if has_folds:
            results["std_test_score"] = scores.std(axis=1)
        params, score = replace(self.params, **self.candidates[order[0]]), float(means[order[0]])
        if not self.splits:
            return SearchResult(params, score, results, 0)
        indices = np.concatenate([split.validation_indices for split in self.splits])
        return SearchResult(params, score, results, len(indices), indices, self._predict_proba(order[0]))

    def _is_as_good(self, candidate: int, best: int) -> bool:
        """Return True if `candidate` is within one standard error of `best`, by accuracy and paired Brier score."""
        if self.strict or self.score not in (compute_accuracy, compute_neg_brier_score):
            return False
        score, best_score = self._compute_mean_scores()[[candidate, best]]
        if self.score is compute_accuracy and score < best_score - self._compute_accuracy_error(best_score):
            return False
        y_true = np.concatenate([split.validation_set.target.codes for split in self.splits])
        pair = np.array([self._predict_proba(candidate), self._predict_proba(best)])
        losses, weights = (pair**2).sum(axis=2) - 2 * pair[:, np.arange(len(y_true)), y_true], self._validation_weights
        mean = np.average(losses[0] - losses[1], weights=weights)
        return bool(mean <= np.sqrt(np.average((losses[0] - losses[1] - mean) ** 2, weights=weights) / weights.sum()))

    def _compute_mean_scores(self) -> np.ndarray:
        """Return each candidate's mean over the folds with a defined score. AUC is undefined on a single class."""
        scores = np.array(self.scores)
        with np.errstate(invalid="ignore"):
            return np.nansum(scores, axis=1) / np.count_nonzero(scores == scores, axis=1)

    def _compute_accuracy_error(self, accuracy: float) -> float:
        return float(np.sqrt(accuracy * max(0, 1 - accuracy) / self._validation_weights.sum()))

    @cached_property
    def _validation_weights(self) -> np.ndarray:
        sets = (split.validation_set for split in self.splits)
        return np.concatenate([np.ones(len(s)) if s.sample_weight is None else s.sample_weight for s in sets])

    def _find_neighbors(self, candidate: Mapping[str, Any], k: int) -> list[Neighbors]:
        return [split.find_neighbors(replace(self.params, **candidate), k) for split in self.splits]

    def _predict_proba(self, index: int) -> np.ndarray:
        """Return a candidate's probabilities for the validation rows of all splits."""
        candidate = self.candidates[index]
        vote = Vote(candidate["n_neighbors"], candidate["weights"])
        cached = next((result for indices, result in self.neighbors.items() if index in indices), None)
        pairs = zip(self.splits, cached or self._find_neighbors(candidate, vote.n_neighbors), strict=True)
        return np.vstack([split.predict_proba(result, vote, candidate["class_weight"]) for split, result in pairs])


def tune_knn(
    dataset: Dataset,
    params: KnnParams,
    tuned_parameters: Collection[str] | Mapping[str, Sequence[Any] | None],
    *,
    score: Scorer = compute_accuracy,
    folds: Sequence[Fold] | None = None,
    sample_folds: bool = False,
    ranks_rows: bool = False,
    strict: bool = False,
    thread_count: int = 1,
) -> SearchResult[KnnParams]:
    """Search `tuned_parameters` over their listed values, or over defaults.

    Without `folds`, a sample of the rows is scored by leave-one-out. With `sample_folds`, the test rows of `folds`
    are limited to as many. `ranks_rows` declares that `score` compares rows with each other, as AUC does. If `strict`,
    the best mean score wins, with no preference among the candidates within its standard error.
    """
    requested = tuned_parameters if isinstance(tuned_parameters, Mapping) else dict.fromkeys(tuned_parameters)
    candidates = Candidates(dataset, params, requested)
    if len(dataset) == 1:  # nothing can be held out
        return _Search([], params, score, True, [candidates.first], [np.full(1, np.nan)], [np.nan]).build_result(
            requested
        )

    changes, class_weights = candidates.list_distance_changes(), candidates.values["class_weight"]
    max_rows = _compute_validation_size(dataset, len(changes))
    if folds is None and (ranks_rows or score is compute_roc_auc):
        folds = _make_ranking_folds(dataset, max_rows)
    elif folds is not None and sample_folds:
        folds = [_sample_test_rows(dataset, fold, -(-max_rows // len(folds))) for fold in folds]
    if folds is None:
        splits = [ValidationSplit.from_leave_one_out(dataset, max_rows, thread_count)]
    else:
        splits = [ValidationSplit.from_fold(dataset, fold, thread_count) for fold in folds]
    search, max_k = _Search(splits, params, score, strict), min(split.max_n_neighbors for split in splits)

    def try_change(change: dict[str, Any]) -> None:
        best = search.candidates[search.rank_candidates()[0]] if search.candidates else candidates.first
        distance = {name: best[name] for name in DISTANCE_PARAMETERS} | change
        if not any(all(tried[name] is value for name, value in distance.items()) for tried in search.candidates):
            votes = candidates.list_votes(
                replace(params, **distance).learns_metric, max_k, best["n_neighbors"] if search.candidates else None
            )
            search.score_distance(distance, votes, class_weights)

    threads.map_threaded(try_change, changes, 1, label="Tuning k-NN")
    return search.build_result(requested)


def _make_ranking_folds(dataset: Dataset, max_rows: int) -> list[Fold]:
    """Return stratified folds, for a score that leave-one-out would bias.

    Leaving a row out lowers the rate of its own class around it, so among equal rows it ranks the classes in reverse.
    """
    all_rows = np.arange(len(dataset))
    return [Fold(np.delete(all_rows, test), np.sort(test)) for test in select_validation_rows(dataset, max_rows)]


def _sample_test_rows(dataset: Dataset, fold: Fold, max_rows: int) -> Fold:
    if len(fold.test) <= max_rows:
        return fold
    return Fold(fold.train, fold.test[make_holdout_fold(dataset.target.take(fold.test), max_rows).test])


def _compute_validation_size(dataset: Dataset, search_count: int) -> int:
    query_count = min(BASE_QUERY_COUNT + len(dataset) // 2, MAX_QUERY_COUNT)
    budget = min(query_count // search_count, MAX_PROBABILITIES // len(dataset.target.classes))
    return min(max(budget, MIN_VALIDATION_ROWS), MAX_VALIDATION_ROWS)
