"""Neighbor search without labels, and the transformers that return its graphs."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearleaf.estimators.base import TableLike
from nearleaf.estimators.neighbors.base import Graph, KNeighborsMixin, check_graph_mode
from nearleaf.estimators.neighbors.radius_mixin import RadiusNeighborsMixin
from nearleaf.estimators.neighbors.updates import UpdateMixin
from nearleaf.models.params import KnnParams
from nearleaf.validation import check_positive_integer


class _UnsupervisedBase(UpdateMixin):
    _TASK = "search"
    _VOTE_PARAMS = ("n_neighbors",)

    def fit(self, X: TableLike, y: None = None) -> Self:
        """Store a copy of the training rows, and fit the metric to them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, or their pairwise distances if `metric` is "precomputed".
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._set_model(self._fit_search_model(X, None, None))


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _UnsupervisedBase):
    mode: str

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _make_params(self) -> KnnParams:
        check_graph_mode(self.mode)
        return super()._make_params()


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, _UnsupervisedBase):
    """Find the exact nearest training rows of each query, or all rows within a radius.

    A drop-in replacement for scikit-learn's class of the same name. It also accepts raw tables with categories, dates
    and missing values.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbors per query. It can be changed after `fit`.
    radius : float, default=1.0
        The largest distance of a neighbor, inclusive. It can be changed after `fit`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The type of search engine. It does not affect the results.
    leaf_size : int, default=30
        Accepted for compatibility with scikit-learn, and ignored.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's metric names, "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski distance: 1 is Manhattan and 2 is Euclidean.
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
    >>> from nearleaf import NearestNeighbors
    >>> index = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
    >>> index.kneighbors([[4]], return_distance=False).tolist()
    [[2, 1]]
    >>> index.partial_fit([[4]]).remove_rows([2]).radius_neighbors([[4]], 3)[1][0].tolist()
    [3, 1]
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = "auto",
        feature_weights: ArrayLike | Mapping[str, float] | None = None,
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.scale = scale
        self.feature_weights = feature_weights
        self.categorical_features = categorical_features


class KNeighborsTransformer(KNeighborsMixin, _GraphTransformer):
    """Transform rows into the sparse graph of their exact nearest training rows.

    A drop-in replacement for scikit-learn's class of the same name. It also accepts raw tables with categories, dates
    and missing values.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether each edge has the distance or the value 1.
    n_neighbors : int, default=5
        The number of neighbors per query. It can be changed after `fit`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The type of search engine. It does not affect the results.
    leaf_size : int, default=30
        Accepted for compatibility with scikit-learn, and ignored.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's metric names, "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski distance: 1 is Manhattan and 2 is Euclidean.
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
    >>> from nearleaf import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 4.0, 0.0]]
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = "auto",
        feature_weights: ArrayLike | Mapping[str, float] | None = None,
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.scale = scale
        self.feature_weights = feature_weights
        self.categorical_features = categorical_features

    def transform(self, X: TableLike) -> Graph:
        """Compute the graph. In distance mode each row has one more neighbor, since a training row finds itself.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None queries the training rows, and excludes each from its own neighbors.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit_)
            Each row's entries are ordered by (distance, column).
        """
        check_positive_integer(self.n_neighbors, "n_neighbors")
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(RadiusNeighborsMixin, _GraphTransformer):
    """Transform rows into the sparse graph of the training rows within a radius.

    A drop-in replacement for scikit-learn's class of the same name. It also accepts raw tables with categories, dates
    and missing values.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether each edge has the distance or the value 1.
    radius : float, default=1.0
        The largest distance of a neighbor, inclusive. It can be changed after `fit`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The type of search engine. It does not affect the results.
    leaf_size : int, default=30
        Accepted for compatibility with scikit-learn, and ignored.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's metric names, "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski distance: 1 is Manhattan and 2 is Euclidean.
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
    >>> from nearleaf import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(mode="connectivity").fit_transform([[0], [1], [5]]).toarray().tolist()
    [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = "auto",
        feature_weights: ArrayLike | Mapping[str, float] | None = None,
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.scale = scale
        self.feature_weights = feature_weights
        self.categorical_features = categorical_features

    def transform(self, X: TableLike) -> Graph:
        """Compute the graph.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None queries the training rows, and excludes each from its own neighbors.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit_)
            Each row's entries are ordered by (distance, column).
        """
        return self.radius_neighbors_graph(X, mode=self.mode)
