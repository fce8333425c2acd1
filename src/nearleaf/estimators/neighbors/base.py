"""The base class and the mixins of the neighbors estimators, as in `sklearn.neighbors`.

`NeighborsBase` describes the training rows and the metric, and each mixin adds one group of query methods. Every
query method accepts X=None for the training rows, each of which is then excluded from its own neighbors.
"""

import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from threading import Lock
from typing import Any, ClassVar, Self, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, estimator_html_repr

from nearleaf.data.dataset import Dataset
from nearleaf.data.series import is_instance
from nearleaf.data.table import Matrix
from nearleaf.errors import InputError
from nearleaf.estimators.base import Classifier, Estimator, TableLike, dispatch_dask
from nearleaf.models.params import KnnParams
from nearleaf.models.search import SearchModel, fit_search_model
from nearleaf.models.updates import UpdatedModel
from nearleaf.neighbors.results import RaggedNeighbors
from nearleaf.runtime.locks import ProcessLock

Graph: TypeAlias = sparse.csr_matrix | sparse.csr_array

_UPDATE_LOCKS: WeakKeyDictionary[Estimator, ProcessLock] = WeakKeyDictionary()  # outside the estimator's pickled state


class NeighborsBase(Estimator):
    """The fitted attributes that depend only on the training rows and the metric."""

    metric: Any
    metric_params: dict[str, Any] | None
    p: float

    _VOTE_PARAMS: ClassVar[tuple[str, ...]] = ()  # those that apply to a fitted model

    @property
    def model_(self) -> Any:
        """The training rows, their schema and their index."""
        if (model := vars(self).get("model_")) is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call fit first.")
        return model.get_model(self.n_jobs) if type(model) is UpdatedModel else model

    @model_.setter
    def model_(self, model: Any) -> None:
        self.__dict__["model_"] = model

    @property
    def feature_weights_(self) -> np.ndarray:
        """The given or learned weight of each input column; 0 for a dropped column."""
        model = self._fitted_model
        weights = np.zeros(model.schema.input_count)
        weights[model.schema.input_indices] = 1 if model.feature_weights is None else model.feature_weights
        return weights

    @property
    def n_samples_fit_(self) -> int:
        """The number of rows passed to `fit` and `partial_fit`, including removed rows and those of zero weight."""
        return int((vars(self).get("model_") or self._fitted_model).input_row_count)

    @property
    def effective_metric_(self) -> str | Callable[..., float]:
        """The metric in use, such as "euclidean" for "minkowski" with p=2."""
        params = self._fitted_model.params
        metric = params.resolve_metric()
        return metric.name if params.metric == "minkowski" and "w" not in metric.params else params.metric

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The keyword arguments of `effective_metric_`."""
        params = self._fitted_model.params
        if params.metric != "minkowski":
            return dict(params.metric_params or {})
        metric = params.resolve_metric()
        return {"p": metric.p, "w": None, **metric.params} if self.effective_metric_ == "minkowski" else metric.params

    def build_index(self) -> Self:
        """Build the search engine and load its kernels now, so that no later query waits for them.

        Without this call, that work is done once enough queries have arrived to amortize it. Call it before a server
        forks its workers, so that they share the index.

        Returns
        -------
        self
            This estimator.
        """
        if (model := self._fitted_model).is_local:
            model.neighbors.build_index(self._thread_count)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if self.metric == "precomputed":
            tags.input_tags.pairwise = tags.input_tags.positive_only = True
            tags.input_tags.allow_nan = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Pickle an updated model as a refitted one, so that it holds no removed row."""
        state = dict(super().__getstate__())
        if isinstance(version := state.get("model_"), UpdatedModel):
            state["model_"] = version.refit_model(self._thread_count)
        return state

    def __setattr__(self, name: str, value: object) -> None:
        """Apply `n_neighbors` and `weights` to a fitted model: as in scikit-learn, they need no refit."""
        if name in self._VOTE_PARAMS and "model_" in vars(self):
            with self._update_lock:
                self.model_ = vars(self)["model_"].replace_vote_params(**{name: value})
        super().__setattr__(name, value)

    def _html_repr(self) -> str:
        """Return scikit-learn's display of the parameters, unless the model has an overview."""
        has_overview = self.__sklearn_is_fitted__() and self._fitted_model.model_type == "knn"
        return super()._html_repr() if has_overview else str(estimator_html_repr(self))

    @property
    def _fitted_model(self) -> Any:
        """The current version of the model. A method reads it once, so that a concurrent update cannot affect it."""
        model = vars(self).get("model_") or super()._fitted_model
        return model.get_query_model(self.n_jobs) if type(model) is UpdatedModel else model

    @property
    def _update_lock(self) -> Lock:
        return _UPDATE_LOCKS.setdefault(self, ProcessLock()).get_lock()

    def _make_params(self) -> KnnParams:
        values = {field.name: getattr(self, field.name) for field in fields(KnnParams) if hasattr(self, field.name)}
        if self.metric_params and "p" in self.metric_params and self.p is not None:
            warnings.warn("Parameter p is found in metric_params, so the parameter p is ignored.", SyntaxWarning, 3)
        return KnnParams(**{"n_neighbors": None} | values)  # type: ignore[arg-type]

    def _make_dataset(self, X: TableLike, y: Any, sample_weight: ArrayLike | None, *, drop_in: bool = False) -> Dataset:
        """Keep float16 and int8 rows at their own width, which the encoding widens to float32."""
        dataset = super()._make_dataset(X, y, sample_weight, drop_in=drop_in)
        dtype = getattr(X, "dtype", None) if not isinstance(X, np.ma.MaskedArray) else None
        if is_instance(X, "pandas", "DataFrame") and len(dtypes := set(X.dtypes)) == 1:
            dtype = dtypes.pop()
        is_narrow = isinstance(dtype, np.dtype) and dtype in (np.float16, np.int8)
        if is_narrow and isinstance(dataset.matrix, np.ndarray) and not dataset.schema.column_types:
            return replace(dataset, matrix=dataset.matrix.astype(dtype))
        return dataset

    def _fit_search_model(self, X: TableLike, y: Any, sample_weight: ArrayLike | None) -> SearchModel:
        params, thread_count = self._make_params(), self._thread_count
        dataset = self._make_dataset(X, y, sample_weight, drop_in=True)
        return fit_search_model(dataset, params, thread_count)

    def _set_model(self, model: object) -> Self:
        self.model_ = model
        return self

    def _prepare_queries(self, X: TableLike) -> tuple[Any, Matrix | None, int]:
        """Return the model, the encoded queries (None for the training rows) and the thread count."""
        model, thread_count = self._fitted_model, self._thread_count
        if X is not None:
            return model, self._encode_queries(X, thread_count, model), thread_count
        if len(model.dataset) + model.dataset.removed_row_count < model.input_row_count:
            raise InputError("X=None needs every training row, but rows with sample_weight=0 were dropped.")
        return model, None, thread_count


def to_input_indices(model: SearchModel, indices: np.ndarray) -> np.ndarray:
    """Return the indices among all rows ever passed in of the rows `indices` of the model's dataset."""
    return indices if model.dataset.original_indices is None else model.dataset.original_indices[indices]


def check_graph_mode(mode: object) -> None:
    if mode not in ("connectivity", "distance"):
        raise InputError(f'Unsupported mode: it must be "connectivity" or "distance", not {mode!r}.')


def make_graph(neighbors: RaggedNeighbors, column_count: int, mode: str) -> Graph:
    values = neighbors.distances if mode == "distance" else np.ones(len(neighbors.indices))
    graph_class = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    return graph_class((values, neighbors.indices, neighbors.offsets), (len(neighbors.offsets) - 1, column_count))


class KNeighborsMixin(NeighborsBase):
    """Queries for a fixed number of neighbors. They do not use the target."""

    def kneighbors(
        self, X: TableLike = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Find the nearest training rows of each query, ordered by (distance, row index).

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), default=None
            The queries. None queries the training rows, and excludes each from its own neighbors.
        n_neighbors : int, default=None
            The number of neighbors per query. None uses the estimator's value.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Returned only if `return_distance` is True.
        indices : ndarray of shape (n_queries, n_neighbors)
            The indices of the neighbors among the rows passed to `fit`.
        """
        model, queries, thread_count = self._prepare_queries(X)
        distances, indices = model.find_neighbors(queries, n_neighbors, thread_count)
        indices = to_input_indices(model, indices)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: TableLike = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Graph:
        """Compute the sparse graph from each query to its nearest training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), default=None
            The queries. None queries the training rows, and excludes each from its own neighbors.
        n_neighbors : int, default=None
            The number of neighbors per query. None uses the estimator's value.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether each edge has the value 1 or the distance.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit_)
            A sparse array if scikit-learn's `sparse_interface` setting is "sparray".
        """
        check_graph_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        # Read after the search: the row count never decreases, so it covers every index despite concurrent updates.
        return make_graph(RaggedNeighbors(distances.ravel(), indices.ravel(), offsets), self.n_samples_fit_, mode)


class LabeledMixin(NeighborsBase, Classifier):
    """The fitted attributes that depend on the class labels."""

    @property
    def outputs_2d_(self) -> bool:
        """Whether `y` had several columns."""
        return isinstance(self.classes_, list)


class NeighborsClassifierMixin(LabeledMixin):
    """Classification by the vote of the neighbors."""

    @dispatch_dask
    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the class with the greatest vote weight. A tie goes to the class that sorts first.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection of shape (n_queries, n_features), or None
            The queries. None queries the training rows, and excludes each from its own neighbors.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The class labels. Lazy if X is a Dask collection.
        """
        model, queries, thread_count = self._prepare_queries(X)
        if len(targets := model.dataset.targets) == 1:
            return targets[0].classes[model.predict_codes(queries, thread_count)]
        codes = model.predict_codes_by_output(queries, thread_count)
        return np.stack([target.classes[codes[index]] for index, target in enumerate(targets)], axis=1)

    @dispatch_dask
    def predict_proba(self, X: TableLike) -> np.ndarray | list[np.ndarray]:
        """Compute each class's fraction of the vote weight.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection of shape (n_queries, n_features), or None
            The queries. None queries the training rows, and excludes each from its own neighbors.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes), or a list of these for several outputs
            The columns follow `classes_`. Lazy if X is a Dask collection.
        """
        model, queries, thread_count = self._prepare_queries(X)
        probabilities = model.predict_proba_by_output(queries, thread_count)
        return probabilities if len(probabilities) > 1 else probabilities[0]
