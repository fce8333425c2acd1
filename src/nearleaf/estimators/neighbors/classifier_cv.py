"""The k-NN classifier with built-in hyperparameter search."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Number
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearleaf.estimators.base import TableLike
from nearleaf.estimators.callable_scoring import apply_callable_scoring
from nearleaf.estimators.neighbors.base import KNeighborsMixin, NeighborsClassifierMixin
from nearleaf.estimators.search_options import CvOption, ScoringOption, make_folds, make_scorer
from nearleaf.model_selection.knn_candidates import TUNABLE_PARAMETERS
from nearleaf.model_selection.knn_search import tune_knn
from nearleaf.models.knn import fit_knn
from nearleaf.models.params import KnnParams


class KNeighborsClassifierCV(KNeighborsMixin, NeighborsClassifierMixin):
    """k-NN classifier that selects its hyperparameters by cross-validation.

    Each of the first six parameters is "tune" for the default candidates, a list of candidates, or one fixed value.
    `KNeighborsClassifier` describes the values.

    Parameters
    ----------
    n_neighbors : "tune", int or list, default="tune"
        The number of neighbors that vote.
    weights : "tune", str, callable or list, default="tune"
        The weight of a vote.
    metric : "tune", str, callable or list, default="tune"
        The distance metric.
    scale : "tune", str, None or list, default="tune"
        The scaling of numeric columns.
    feature_weights : "tune", str, array-like, dict, None or list, default="tune"
        The multiplier of each column's differences. A flat list of numbers is one fixed value. "tune" includes the
        learned metric if `scale` is "tune" too, and `metric` allows Manhattan distance.
    class_weight : "tune", "balanced", dict, None or list, default=None
        The multiplier of each class's votes.
    cv : int, splitter or iterable of (train, test) pairs, default=None
        None is leave-one-out, evaluated on a sample of the rows if the table is large. AUC and average precision
        are scored on stratified folds of that sample.
    scoring : str or scorer, default=None
        The score to maximize. None scores accuracy, and selects the best Brier score among the candidates within one
        standard error of the best accuracy. A fixed `class_weight` also weights that accuracy.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The type of search engine. It does not affect the results.
    p : float, default=2
        The power of the Minkowski distance.
    metric_params : dict, default=None
        Additional keyword arguments of the metric.
    ties : {"first", "include"}, default="include"
        Which of the rows at the distance of the k-th neighbor vote: the first in training order, or all.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask.
    n_jobs : int, default=None
        The number of threads. None uses every core available to the process.

    Attributes
    ----------
    best_params_ : dict
        The selected value of each parameter that is not fixed.
    best_score_ : float
        The cross-validated score of `best_params_`.
    best_index_ : int
        The index of `best_params_` in `cv_results_`.
    cv_results_ : dict
        Every evaluated candidate, in the format of `GridSearchCV`.

    Notes
    -----
    The fitted attributes of `KNeighborsClassifier` are also available.

    Examples
    --------
    >>> from nearleaf import KNeighborsClassifierCV
    >>> X, y = [[0], [1], [2], [10], [11], [12]], ["low", "low", "low", "high", "high", "high"]
    >>> model = KNeighborsClassifierCV(n_neighbors=[1, 5], weights="uniform").fit(X, y)
    >>> model.best_params_["n_neighbors"], model.best_score_
    (1, 1.0)
    >>> model.predict([[9]]).tolist()
    ['high']
    """

    __metadata_request__fit = MappingProxyType({"groups": True, "sample_weight": False})

    def __init__(
        self,
        n_neighbors: str | int | Iterable[int] = "tune",
        *,
        weights: str | Callable[[np.ndarray], np.ndarray] | Iterable[Any] | None = "tune",
        metric: str | Callable[..., float] | Iterable[Any] = "tune",
        scale: str | Iterable[str | None] | None = "tune",
        feature_weights: str | Iterable[Any] | None = "tune",
        class_weight: str | Iterable[Any] | None = None,
        cv: CvOption = None,
        scoring: ScoringOption = None,
        algorithm: str = "auto",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        ties: str = "include",
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.scale = scale
        self.feature_weights = feature_weights
        self.class_weight = class_weight
        self.cv = cv
        self.scoring = scoring
        self.algorithm = algorithm
        self.p = p
        self.metric_params = metric_params
        self.ties = ties
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Select the hyperparameters, then fit on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, or their pairwise distances if `metric` is "precomputed".
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The repeat count of each row. A row of weight 0 is dropped.
        groups : array-like of shape (n_samples,), default=None
            Group labels for the splitter. If `cv` is None or an int, the folds keep each group together.

        Returns
        -------
        self : KNeighborsClassifierCV
            The fitted estimator.
        """
        params, candidates, thread_count = self._make_params(), self._get_candidates(), self._thread_count
        dataset = self._make_dataset(X, y, sample_weight, drop_in=True)
        scorer, folds = make_scorer(self.scoring, dataset, params.class_weight), make_folds(self.cv, dataset, y, groups)
        strict = self.scoring is not None
        ranks_rows = isinstance(self.scoring, str) and self.scoring.startswith(("roc_auc", "average_precision"))
        result = tune_knn(
            dataset,
            params,
            candidates,
            score=scorer,
            folds=folds,
            ranks_rows=ranks_rows,
            strict=strict,
            thread_count=thread_count,
        )
        result = apply_callable_scoring(result, self.scoring, X, dataset, folds, thread_count)
        self._set_model(fit_knn(dataset, result.params, thread_count))
        self.cv_results_, self.best_score_ = result.cv_results, result.score
        self.best_index_ = int(result.cv_results["rank_test_score"].argmin())
        self.best_params_ = result.cv_results["params"][self.best_index_]
        return self

    def _get_candidates(self) -> dict[str, list[Any] | None]:
        """Return the candidates of each parameter that is not fixed, with None for the default candidates."""
        candidates: dict[str, list[Any] | None] = {}
        for name in TUNABLE_PARAMETERS:
            value = getattr(self, name)
            if isinstance(value, str) and value == "tune":
                candidates[name] = None
            elif np.iterable(value) and not isinstance(value, str | Mapping):
                values = list(value)
                if name != "feature_weights" or not all(isinstance(entry, Number | np.bool_) for entry in values):
                    candidates[name] = values
        return candidates

    def _make_params(self) -> KnnParams:
        """Return the fixed parameters. The tuned ones have their defaults, except that `scale` is None."""
        fixed_names = {*TUNABLE_PARAMETERS, "algorithm", "p", "metric_params", "ties"} - set(self._get_candidates())
        values: dict[str, Any] = {"scale": None} | {name: getattr(self, name) for name in fixed_names}
        return KnnParams(**values)
