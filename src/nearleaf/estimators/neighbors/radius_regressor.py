"""The regressor that averages all training rows within a radius."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from nearleaf.errors import warn
from nearleaf.estimators.base import TableLike
from nearleaf.estimators.neighbors.radius_mixin import RadiusNeighborsMixin
from nearleaf.estimators.neighbors.updates import UpdateMixin
from nearleaf.models import radius as radius_prediction
from nearleaf.neighbors.voting import Weights


class RadiusNeighborsRegressor(MultiOutputMixin, RegressorMixin, RadiusNeighborsMixin, UpdateMixin):
    """Predict the mean target of the training rows within a radius of each row.

    A drop-in replacement for scikit-learn's class of the same name. It also accepts raw tables with categories, dates
    and missing values.

    Parameters
    ----------
    radius : float, default=1.0
        The largest distance of a neighbor, inclusive. It can be changed after `fit`.
    weights : {"uniform", "distance"} or callable, default="uniform"
        The weight of a neighbor: 1, 1 / distance, or the callable's result for the distances.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The type of search engine. It does not affect the results.
    leaf_size : int, default=30
        Accepted for compatibility with scikit-learn, and ignored.
    p : float, default=2
        The power of the Minkowski distance: 1 is Manhattan and 2 is Euclidean.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's metric names, "precomputed", or a function of two rows.
    metric_params : dict, default=None
        Additional keyword arguments of the metric.
    n_jobs : int, default=None
        The number of threads. None uses every core available to the process.
    scale : {"auto", "standard", "range"} or None, default="auto"
        The divisor of each numeric column. "auto" is "standard" if any column holds categories or dates, else None.
    feature_weights : array-like or dict, default=None
        The multiplier of each column's differences: one number per column, or {name: number}.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, feature_names_in_, feature_weights_, n_features_in_, n_samples_fit_
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> from nearleaf import RadiusNeighborsRegressor
    >>> model = RadiusNeighborsRegressor(radius=1).fit([[0], [1], [2], [3]], [10, 20, 30, 40])
    >>> model.predict([[2], [0.5]]).tolist()
    [30.0, 15.0]
    """

    _TASK = "regression"
    _VOTE_PARAMS = ("weights",)

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = "auto",
        feature_weights: ArrayLike | Mapping[str, float] | None = None,
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.scale = scale
        self.feature_weights = feature_weights
        self.categorical_features = categorical_features

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        """Store a copy of the training rows, and fit the metric to them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, or their pairwise distances if `metric` is "precomputed".
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target values.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._set_model(self._fit_search_model(X, y, None))

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the weighted mean of the neighbors' targets.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None queries the training rows, and excludes each from its own neighbors.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predictions, in float64. A query without neighbors gets NaN, with a warning.
        """
        model, queries, thread_count = self._prepare_queries(X)
        means = radius_prediction.average_targets(model, queries, self.radius, thread_count)
        if np.isnan(means).any():
            warn("One or more samples have no neighbors within specified radius; predicting NaN.")  # as in scikit-learn
        return means
