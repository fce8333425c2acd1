"""The k-NN regressor."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from nearleaf.estimators.base import TableLike, dispatch_dask
from nearleaf.estimators.neighbors.base import KNeighborsMixin
from nearleaf.estimators.neighbors.updates import RegressorUpdateMixin
from nearleaf.models.regression import RegressionModel
from nearleaf.neighbors.voting import Weights


class KNeighborsRegressor(MultiOutputMixin, RegressorMixin, KNeighborsMixin, RegressorUpdateMixin):
    """Predict the mean target of each row's exact nearest neighbors.

    A drop-in replacement for scikit-learn's class of the same name. It also accepts raw tables with categories, dates
    and missing values.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbors per query. It can be changed after `fit`.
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
    ties : {"first", "include"}, default="first"
        Which of the rows at the distance of the k-th neighbor count: the first in training order, or all.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, feature_names_in_, feature_weights_, n_features_in_, n_samples_fit_
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> from nearleaf import KNeighborsRegressor
    >>> model = KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [2], [3]], [10, 20, 30, 40])
    >>> model.predict([[0.9]]).tolist()
    [15.0]
    """

    __metadata_request__fit = __metadata_request__partial_fit = MappingProxyType({"sample_weight": False})
    _TASK = "regression"
    _VOTE_PARAMS = "n_neighbors", "weights"

    def __init__(
        self,
        n_neighbors: int = 5,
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
        ties: str = "first",
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.scale = scale
        self.feature_weights = feature_weights
        self.ties = ties
        self.categorical_features = categorical_features

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Store a copy of the training rows, and fit the metric to them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, or their pairwise distances if `metric` is "precomputed".
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target values.
        sample_weight : array-like of shape (n_samples,), default=None
            The repeat count of each row. A row of weight 0 is dropped.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._set_model(RegressionModel.from_search_model(self._fit_search_model(X, y, sample_weight)))

    @dispatch_dask
    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the weighted mean of the neighbors' targets.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None queries the training rows, and excludes each from its own neighbors.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predictions, in float64. Lazy if X is a Dask collection.
        """
        model, queries, thread_count = self._prepare_queries(X)
        return model.predict(queries, thread_count)
