"""Select among a search's candidates by a user's scoring function, which may read X and inspect the estimator."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import _safe_indexing

from nearleaf.data.dataset import Dataset
from nearleaf.estimators.search_options import ScoringOption, needs_estimator
from nearleaf.model_selection.model_choice import fit_model
from nearleaf.model_selection.search_results import SearchResult, build_cv_results
from nearleaf.model_selection.splitters import Fold, make_stratified_folds

ParamsT = TypeVar("ParamsT")


def apply_callable_scoring(
    result: SearchResult[ParamsT],
    scoring: ScoringOption,
    X: Any,
    dataset: Dataset,
    folds: list[Fold] | None,
    thread_count: int,
) -> SearchResult[ParamsT]:
    """Return `result`, rescored as in GridSearchCV if `scoring` is a function: one fit for each candidate and fold."""
    from nearleaf.estimators.persistence import make_estimator

    folds = [fold for fold in folds or make_stratified_folds(dataset.target) if len(fold.train)]
    if not (callable(scoring) and needs_estimator(scoring) and folds):
        return result
    changes = result.cv_results["params"]
    candidates: list[Any] = [replace(result.params, **change) for change in changes]  # type: ignore[type-var]

    def score_fold(fold: Fold) -> list[float]:
        training_set, labels = dataset.take(fold.train), dataset.target.classes[dataset.target.codes[fold.test]]
        rows = _take_rows(X, fold.test if dataset.original_indices is None else dataset.original_indices[fold.test])
        keywords = {} if dataset.sample_weight is None else {"sample_weight": dataset.sample_weight[fold.test]}
        return [
            float(scoring(make_estimator(fit_model(training_set, params, thread_count)), rows, labels, **keywords))
            if getattr(params, "n_neighbors", 0) <= len(training_set)
            else np.nan
            for params in candidates
        ]

    scores = np.array([*map(score_fold, folds)])
    means = scores.mean(axis=0)
    leaf_counts = result.cv_results.get("mean_n_leaves", np.zeros(len(means)))
    order = np.lexsort((leaf_counts, -means))  # the smaller tree wins a tie
    results = {key: value for key, value in result.cv_results.items() if not key.startswith("split")}
    results |= build_cv_results(changes, list(changes[0]), scores, order)
    results |= {"mean_test_score": means, "std_test_score": scores.std(axis=0)}
    return SearchResult(candidates[order[0]], float(means[order[0]]), results, sum(len(fold.test) for fold in folds))


def _take_rows(X: Any, indices: np.ndarray) -> Any:
    if isinstance(X, dict):
        return {name: _safe_indexing(column, indices) for name, column in X.items()}
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, indices)
