"""Estimators that fit on Dask arrays and data frames."""

from numbers import Real
from typing import Any, Self

import dask
from sklearn.utils import estimator_html_repr

from nearleaf.dask import prediction
from nearleaf.dask.dataset import ClusterDataset, from_collections
from nearleaf.dask.knn import fit_cluster_model
from nearleaf.dask.trees import fit_cluster_tree
from nearleaf.errors import InputError
from nearleaf.estimators import cart, trees
from nearleaf.estimators.base import Classifier, Estimator, warn_dropped_columns
from nearleaf.estimators.neighbors import classifier, regressor, unsupervised
from nearleaf.estimators.neighbors.base import KNeighborsMixin
from nearleaf.neighbors.results import RaggedNeighbors


class _ClusterNeighbors(KNeighborsMixin):
    """The queries that do not use the target."""

    n_neighbors: int

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find the nearest training rows of each query, ordered by (distance, index).

        Parameters
        ----------
        X : Dask array, Dask data frame or array-like of shape (n_queries, n_features)
            The query rows. None is not supported.
        n_neighbors : int, default=None
            Neighbors per query. None uses the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            Only if `return_distance` is true.
        indices : array of shape (n_queries, n_neighbors)
            Row indices in the full training table.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        distances, rows = prediction.kneighbors(self._fitted_model, X, k, self.n_jobs)
        return _compute_if_local(X, (distances, rows) if return_distance else rows)

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """Compute the neighbor graph as one local matrix.

        Parameters
        ----------
        X : Dask array, Dask data frame or array-like of shape (n_queries, n_features)
            The query rows. A Dask collection is first computed on the client.
        n_neighbors : int, default=None
            Neighbors per query. None uses the estimator's `n_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        graph : sparse matrix of shape (n_queries, n_samples_fit)
            In CSR format.
        """
        return super().kneighbors_graph(X.compute() if dask.is_dask_collection(X) else X, n_neighbors, mode)

    def _html_repr(self) -> str:
        """Return scikit-learn's display of the parameters, because the model overview needs local rows."""
        return estimator_html_repr(self)  # type: ignore[no-any-return]


class KNeighborsClassifier(_ClusterNeighbors, classifier.KNeighborsClassifier):
    """A k-NN classifier whose training rows stay on the workers of a Dask cluster.

    Results equal those of `nearleaf.KNeighborsClassifier`. They are lazy Dask arrays for a Dask collection, and NumPy
    arrays for local rows.

    Parameters
    ----------
    The same as `nearleaf.KNeighborsClassifier`. `n_jobs` is the thread count of each task, 1 by default.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearleaf.dask import KNeighborsClassifier
    >>> X = da.arange(20, chunks=10)[:, None]
    >>> model = KNeighborsClassifier().fit(X, X[:, 0] >= 10)
    >>> model.predict(X[[0, 19]]).compute().tolist()
    [False, True]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition of `X` on a worker.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows, dense.
        y : Dask collection or array-like of shape (n_samples,)
            The class labels. They may be local, or partitioned differently from `X`.
        sample_weight : Dask collection or array-like of shape (n_samples,), default=None
            Repeat counts of the rows, partitioned in any way.

        Returns
        -------
        self
            The fitted estimator.
        """
        params = self._make_params()
        return self._set_model(
            fit_cluster_model(_make_cluster_dataset(self, X, y, sample_weight, drop_in=True), params)
        )

    def predict(self, X: Any) -> Any:
        """Predict the class of each row.

        Parameters
        ----------
        X : Dask array, Dask data frame or array-like of shape (n_queries, n_features)
            The query rows.

        Returns
        -------
        labels : array of shape (n_queries,)
            Lazy if `X` is a Dask collection.
        """
        return _compute_if_local(X, prediction.predict(self._fitted_model, X, self.n_jobs))

    def predict_proba(self, X: Any) -> Any:
        """Predict the class probabilities of each row.

        Parameters
        ----------
        X : Dask array, Dask data frame or array-like of shape (n_queries, n_features)
            The query rows.

        Returns
        -------
        probabilities : array of shape (n_queries, n_classes)
            In the order of `classes_`. Lazy if `X` is a Dask collection.
        """
        return _compute_if_local(X, prediction.predict_proba(self._fitted_model, X, self.n_jobs))


class KNeighborsRegressor(_ClusterNeighbors, regressor.KNeighborsRegressor):
    """A k-NN regressor whose training rows stay on the workers of a Dask cluster.

    Results equal those of `nearleaf.KNeighborsRegressor`. They are lazy Dask arrays for a Dask collection, and NumPy
    arrays for local rows.

    Parameters
    ----------
    The same as `nearleaf.KNeighborsRegressor`. `n_jobs` is the thread count of each task, 1 by default.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearleaf.dask import KNeighborsRegressor
    >>> X = da.arange(20, chunks=10)[:, None]
    >>> KNeighborsRegressor(n_neighbors=2).fit(X, X[:, 0]).predict([[9.4]]).tolist()
    [9.5]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition of `X` on a worker.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows, dense.
        y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target values. They may be local, or partitioned differently from `X`.
        sample_weight : Dask collection or array-like of shape (n_samples,), default=None
            Repeat counts of the rows, partitioned in any way.

        Returns
        -------
        self
            The fitted estimator.
        """
        params = self._make_params()
        return self._set_model(
            fit_cluster_model(_make_cluster_dataset(self, X, y, sample_weight, drop_in=True), params)
        )

    def predict(self, X: Any) -> Any:
        """Predict the weighted mean of each row's neighbors' targets.

        Parameters
        ----------
        X : Dask array, Dask data frame or array-like of shape (n_queries, n_features)
            The query rows.

        Returns
        -------
        y : array of shape (n_queries,) or (n_queries, n_outputs)
            Lazy if `X` is a Dask collection.
        """
        return _compute_if_local(X, prediction.predict(self._fitted_model, X, self.n_jobs))


class NearestNeighbors(_ClusterNeighbors, unsupervised.NearestNeighbors):
    """Neighbor search over training rows that stay on the workers of a Dask cluster.

    Results equal those of `nearleaf.NearestNeighbors`. Those of `kneighbors` are lazy for a Dask collection. Graphs and
    radius results are local.

    Parameters
    ----------
    The same as `nearleaf.NearestNeighbors`. `n_jobs` is the thread count of each task, 1 by default.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearleaf.dask import NearestNeighbors
    >>> X = da.arange(20, chunks=10)[:, None]
    >>> NearestNeighbors(n_neighbors=2).fit(X).kneighbors([[9.4]], return_distance=False).tolist()
    [[9, 10]]
    """

    def fit(self, X: Any, y: None = None) -> Self:
        """Index each partition of `X` on a worker.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows, dense.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        params = self._make_params()
        return self._set_model(fit_cluster_model(_make_cluster_dataset(self, X, None, None, drop_in=True), params))

    def _search_radius(self, X: Any, radius: Any) -> RaggedNeighbors:
        return prediction.search_radius(self._fitted_model, X, self.radius if radius is None else radius, self.n_jobs)


class _ClusterTree(Classifier):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, sample: float = 1.0) -> Self:
        """Fit the same tree as the local estimator. The distinct rows must fit in one worker's memory.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows, dense.
        y : Dask collection or array-like of shape (n_samples,)
            The class labels. They may be local, or partitioned differently from `X`.
        sample_weight : Dask collection or array-like of shape (n_samples,), default=None
            Repeat counts of the rows, partitioned in any way.
        sample : float, default=1.0
            Fraction of the rows to fit on, greater than 0 and at most 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not isinstance(sample, Real) or not 0 < float(sample) <= 1:
            raise InputError(f"sample must be a fraction greater than 0 and at most 1, not {sample!r}.")
        params = self._make_params()  # type: ignore[attr-defined]
        data = _make_cluster_dataset(self, X, y, sample_weight, drop_in=params.strategy.is_binary)
        self.model_ = fit_cluster_tree(data, params, float(sample), self.n_jobs)
        return self


class ID3Classifier(_ClusterTree, trees.ID3Classifier):
    """An ID3 tree fitted on a Dask cluster. The fitted model is local.

    Parameters
    ----------
    The same as `nearleaf.ID3Classifier`.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearleaf.dask import ID3Classifier
    >>> X = da.arange(20, chunks=10)[:, None]
    >>> model = ID3Classifier().fit(X, X[:, 0] >= 10)
    >>> model.predict(X[[0, 19]]).compute().tolist()
    [False, True]
    """


class C45Classifier(_ClusterTree, trees.C45Classifier):
    """A C4.5 tree fitted on a Dask cluster. The fitted model is local.

    Parameters
    ----------
    The same as `nearleaf.C45Classifier`.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearleaf.dask import C45Classifier
    >>> X = da.arange(20, chunks=10)[:, None]
    >>> model = C45Classifier().fit(X, X[:, 0] >= 10)
    >>> model.predict(X[[0, 19]]).compute().tolist()
    [False, True]
    """


class DecisionTreeClassifier(_ClusterTree, cart.DecisionTreeClassifier):  # type: ignore[misc]
    """A CART tree fitted on a Dask cluster. The fitted model is local.

    Parameters
    ----------
    The same as `nearleaf.DecisionTreeClassifier`, apart from `distill`, which is not supported.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearleaf.dask import DecisionTreeClassifier
    >>> X = da.arange(20, chunks=10)[:, None]
    >>> model = DecisionTreeClassifier(max_leaf_nodes=8).fit(X, X[:, 0] >= 10)
    >>> model.predict(X[[0, 19]]).compute().tolist()
    [False, True]
    """


def _make_cluster_dataset(estimator: Estimator, X: Any, y: Any, sample_weight: Any, drop_in: bool) -> ClusterDataset:
    data = from_collections(X, y, sample_weight, estimator.categorical_features, drop_in, estimator._TASK)
    warn_dropped_columns(data.schema)
    return data


def _compute_if_local(X: Any, results: Any) -> Any:
    return results if dask.is_dask_collection(X) else dask.compute(results)[0]
