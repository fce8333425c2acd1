"""Queries for all training rows within a radius."""

import numpy as np
from numpy.typing import ArrayLike

from nearleaf.errors import InputError
from nearleaf.estimators.base import TableLike
from nearleaf.estimators.neighbors.base import Graph, NeighborsBase, check_graph_mode, make_graph, to_input_indices
from nearleaf.models.neighbors import check_radius
from nearleaf.models.params import KnnParams
from nearleaf.models.radius import check_radius_weights
from nearleaf.neighbors.results import RaggedNeighbors


class RadiusNeighborsMixin(NeighborsBase):
    """A radius includes its boundary."""

    radius: float

    def radius_neighbors(
        self,
        X: TableLike = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Find the training rows within a radius of each query, ordered by (distance, row index).

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), default=None
            The queries. None queries the training rows, and excludes each from its own neighbors.
        radius : float or array-like of shape (n_queries,), default=None
            The largest distance of a neighbor. None uses the estimator's value.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.
        sort_results : bool, default=False
            Accepted for compatibility with scikit-learn: the results are always sorted.

        Returns
        -------
        distances : ndarray of shape (n_queries,) and dtype object
            One array for each query. Returned only if `return_distance` is True.
        indices : ndarray of shape (n_queries,) and dtype object
            For each query, the indices of its neighbors among the rows passed to `fit`.
        """
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        neighbors = self._search_radius(X, radius)
        indices = neighbors.split_by_query(neighbors.indices)
        return (neighbors.split_by_query(neighbors.distances), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: TableLike = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Graph:
        """Compute the sparse graph from each query to the training rows within a radius.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), default=None
            The queries. None queries the training rows, and excludes each from its own neighbors.
        radius : float or array-like of shape (n_queries,), default=None
            The largest distance of a neighbor. None uses the estimator's value.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether each edge has the value 1 or the distance.
        sort_results : bool, default=False
            Accepted for compatibility with scikit-learn: each row's entries are always ordered by (distance, column).

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit_)
            A sparse array if scikit-learn's `sparse_interface` setting is "sparray".
        """
        check_graph_mode(mode)
        return make_graph(self._search_radius(X, radius), self.n_samples_fit_, mode)

    def _search_radius(self, X: TableLike, radius: ArrayLike | None) -> RaggedNeighbors:
        model, queries, thread_count = self._prepare_queries(X)
        radius = self.radius if radius is None else radius
        neighbors: RaggedNeighbors = model.neighbors.search_radius(queries, slice(None), radius, thread_count)
        return neighbors._replace(indices=to_input_indices(model, neighbors.indices))

    def _make_params(self) -> KnnParams:
        if self.radius is not None:  # scikit-learn allows None if each query passes it
            check_radius(self.radius, 1)
        check_radius_weights(getattr(self, "weights", None))
        return super()._make_params()
