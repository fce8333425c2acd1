"""The k-NN classifier."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from nearleaf.estimators.base import TableLike
from nearleaf.estimators.neighbors.base import KNeighborsMixin, NeighborsClassifierMixin
from nearleaf.estimators.neighbors.updates import ClassifierUpdateMixin
from nearleaf.models.knn import fit_knn


class KNeighborsClassifier(MultiOutputMixin, KNeighborsMixin, NeighborsClassifierMixin, ClassifierUpdateMixin):
    """Classify each row by the vote of its exact nearest neighbors.

    A drop-in replacement for scikit-learn's class of the same name. It also accepts raw tables with categories, dates
    and missing values.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbors that vote. It can be changed after `fit`.
    weights : {"uniform", "distance", "gaussian", "softmax"} or callable, default="uniform"
        The weight of a vote at distance d, where the nearest row is at d1 and the k-th at dk: 1, 1 / d,
        exp(-4 ((d - d1) / (dk - d1))²), exp(d1 - d), or the callable's result for the array of distances. It can be
        changed after `fit`.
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
        Divide each numeric column by its standard deviation or its range. "auto" is "standard" if any column holds
        categories or dates, and None otherwise.
    feature_weights : {"gain", "sqrt_gain", "learned"}, array-like or dict, default=None
        The multiplier of each column's differences: its information gain, the square root of that, one number per
        column, or {name: number}. "learned" fits the weights, and a monotone transform of each numeric column that
        replaces `scale`, for metric="manhattan" and weights="softmax".
    ties : {"first", "include"}, default="first"
        Which of the rows at the distance of the k-th neighbor vote: the first in training order, or all.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask.
    class_weight : "balanced" or dict, default=None
        The multiplier of each class's votes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of these for several outputs
        The sorted class labels.
    effective_metric_ : str or callable
        The metric in use.
    effective_metric_params_ : dict
        Its keyword arguments.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if X had names.
    feature_weights_ : ndarray of shape (n_features_in_,)
        The given or learned weight of each column; 0 for a dropped identifier.
    model_ : KnnModel
        The training rows, their schema and their index.
    n_features_in_ : int
        The number of columns passed to `fit`.
    n_samples_fit_ : int
        The number of rows passed to `fit` and `partial_fit`, including any that were removed.
    outputs_2d_ : bool
        Whether `y` had several columns.

    Examples
    --------
    >>> from nearleaf import KNeighborsClassifier
    >>> model = KNeighborsClassifier(n_neighbors=3).fit([[0], [1], [2], [3]], ["low", "low", "high", "high"])
    >>> model.predict([[0.9]]).tolist()
    ['low']
    >>> model.predict_proba([[0.9]]).round(2).tolist()
    [[0.33, 0.67]]
    >>> model.kneighbors([[0.9]], return_distance=False).tolist()
    [[1, 0, 2]]
    """

    # scikit-learn's `fit` has no sample_weight, so metadata routing passes it only after `set_fit_request`.
    __metadata_request__fit = __metadata_request__partial_fit = MappingProxyType({"sample_weight": False})
    _VOTE_PARAMS = "n_neighbors", "weights"

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[np.ndarray], np.ndarray] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = "auto",
        feature_weights: str | ArrayLike | Mapping[str, float] | None = None,
        ties: str = "first",
        categorical_features: ArrayLike | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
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
        self.class_weight = class_weight

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Store a copy of the training rows, and fit the metric to them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, or their pairwise distances if `metric` is "precomputed".
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The repeat count of each row. A row of weight 0 is dropped.

        Returns
        -------
        self : KNeighborsClassifier
            The fitted estimator.
        """
        params, dataset = self._make_params(), self._make_dataset(X, y, sample_weight, drop_in=True)
        return self._set_model(fit_knn(dataset, params, self._thread_count))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
