"""Convert scikit-learn's `cv` and `scoring` parameters to the folds and scorers of `model_selection`."""

from collections.abc import Callable, Iterable
from inspect import signature
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import BaseCrossValidator, GroupKFold, check_cv

from nearleaf.data.dataset import Dataset
from nearleaf.data.schema_inference import sort_categories
from nearleaf.data.series import to_column
from nearleaf.data.targets import make_class_targets, select_classes
from nearleaf.errors import InputError, format_count
from nearleaf.model_selection.metrics import SCORERS, Scorer, make_weighted_accuracy
from nearleaf.model_selection.splitters import Fold, make_stratified_folds

CvOption: TypeAlias = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None
ScoringOption: TypeAlias = str | Callable[..., float] | None


def make_folds(cv: CvOption, dataset: Dataset, y: ArrayLike, groups: ArrayLike | None = None) -> list[Fold] | None:
    """Return the folds as indices into `dataset`, or None for the search's default if `cv` and `groups` are None."""
    fold_count = int(cv) if isinstance(cv, int | np.integer) else None
    if fold_count is not None and fold_count < 2:
        raise InputError(f"cv must be at least 2 folds, not {cv}.")
    if groups is None and (cv is None or fold_count):
        return make_stratified_folds(dataset.target, fold_count) if fold_count else None
    # `cv` and `groups` index the rows passed to fit, including the zero-weight rows that the dataset has dropped.
    target = dataset.target if dataset.original_indices is None else make_class_targets(y)[0]
    row_count = len(target.codes)
    group_codes = None if groups is None else _encode_groups(groups, row_count)
    if group_codes is not None and (cv is None or fold_count):
        if (group_count := len(np.unique(group_codes))) < 2:
            raise InputError("groups has only one group, but cross-validation requires at least two.")
        cv = GroupKFold(min(fold_count or 5, group_count))
    matrix = dataset.matrix if dataset.original_indices is None else np.zeros((row_count, 1))
    pairs = check_cv(cv).split(matrix, target.codes, group_codes)
    folds = [Fold(*(_to_dataset_indices(selection, row_count, dataset) for selection in pair)) for pair in pairs]
    if not (folds := [fold for fold in folds if len(fold.train) and len(fold.test)]):
        raise InputError("cv yields no fold in which both the training set and the test set are nonempty.")
    return folds


def _encode_groups(groups: ArrayLike, row_count: int) -> np.ndarray:
    """Return each row's rank among the sorted group labels."""
    if np.shape(groups) != (row_count,):
        raise InputError(f"groups must have one label per row, in shape ({row_count},), not {np.shape(groups)}.")
    column = to_column(groups, "groups").to_categorical()
    if missing_count := int(column.missing_mask.sum()):
        raise InputError(f"groups is missing in {format_count(missing_count, 'row')}. Give each row a group.")
    ranks = {category: rank for rank, category in enumerate(sort_categories(column.categories))}
    return np.array([ranks[category] for category in column.categories])[column.values]


def _to_dataset_indices(selection: Any, row_count: int, dataset: Dataset) -> np.ndarray:
    """Convert indices or a mask over the rows passed to fit into sorted indices of `dataset`, with any repeats."""
    try:
        counts = np.bincount(np.arange(row_count)[np.asarray(selection) if len(selection) else []], None, row_count)
    except (IndexError, TypeError, ValueError):
        expected = f"integer indices below n_samples={row_count} or boolean masks of that length"
        raise InputError(f"cv must yield (train, test) pairs of {expected}.") from None
    return np.arange(len(dataset)).repeat(
        counts if dataset.original_indices is None else counts[dataset.original_indices]
    )


def needs_estimator(scorer: Callable[..., float]) -> bool:
    """Return False for the result of scikit-learn's `make_scorer`, which uses only an estimator's predictions."""
    return not isinstance(scorer, type(get_scorer("accuracy")))


def make_scorer(scoring: ScoringOption, dataset: Dataset, class_weight: Any) -> Scorer:
    """Return a function of (probabilities, y_true, weights) for a scikit-learn scorer, its name, or None (accuracy)."""
    if scoring is None:
        return make_weighted_accuracy(class_weight, dataset)
    if isinstance(scoring, str) and scoring in SCORERS:
        return SCORERS[scoring]
    if not callable(scorer := get_scorer(scoring)):
        raise InputError(f"scoring must be a scorer or the name of one, not {scoring!r}.")
    parameters = signature(scorer).parameters
    accepts_weights = "sample_weight" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    if dataset.sample_weight is not None and not accepts_weights:
        raise InputError("scoring must accept sample_weight, because sample_weight was passed to fit.")
    if needs_estimator(scorer):  # this search only lists the candidates for `apply_callable_scoring`
        return make_weighted_accuracy(class_weight, dataset)
    classifier = _PrecomputedClassifier()
    classifier.classes_ = classes = dataset.target.classes

    def compute_score(probabilities: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None) -> float:
        keywords = {} if weights is None else {"sample_weight": weights}
        return float(scorer(classifier, probabilities, classes[y_true], **keywords))

    return compute_score


class _PrecomputedClassifier(ClassifierMixin, BaseEstimator):
    """Adapts precomputed probabilities to a scorer, which calls an estimator: they are passed as its X."""

    classes_: np.ndarray

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[select_classes(probabilities)]
