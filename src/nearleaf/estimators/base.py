"""The base classes of all estimators."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from nearleaf.data.dataset import Dataset, Task, make_dataset
from nearleaf.data.encoding import encode_table
from nearleaf.data.frames import is_dask_collection, to_table
from nearleaf.data.schema import Schema
from nearleaf.data.table import Matrix
from nearleaf.errors import warn
from nearleaf.model_selection.metrics import compute_correct_fraction, sum_correct_weights
from nearleaf.runtime.threads import resolve_thread_count

Method = TypeVar("Method", bound=Callable[..., Any])
TableLike: TypeAlias = Any  # an array, sparse matrix, data frame of any library, dict of columns or Dask collection


def dispatch_dask(method: Method) -> Method:
    """Decorate a prediction method: a Dask collection goes to the function of that name in `dask.prediction`."""

    @wraps(method)
    def call_method(self: "Estimator", X: TableLike) -> Any:
        if not is_dask_collection(X):
            return method(self, X)
        from nearleaf.dask import prediction

        return getattr(prediction, method.__name__)(self._fitted_model, X, self.n_jobs)

    return cast(Method, call_method)


def warn_dropped_columns(schema: Schema) -> None:
    for diagnostic in schema.get_diagnostics():
        warn(f"{diagnostic} To keep it, name it in categorical_features.")


class Estimator(BaseEstimator):
    """Parameters and, after `fit`, the attribute `model_`, from which the other fitted attributes are derived."""

    categorical_features: ArrayLike | None
    n_jobs: int | None
    model_: Any  # each subclass narrows the type

    _TASK: ClassVar[Task] = "classification"

    @property
    def n_features_in_(self) -> int:
        """The number of columns passed to `fit`, including dropped identifiers."""
        return self._fitted_model.schema.input_count

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The column names passed to `fit`. Defined only if X had names."""
        if (names := self._fitted_model.schema.input_names) is None:
            raise AttributeError("feature_names_in_ is defined only after fitting on a table with column names.")
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _html_repr(self) -> str:
        """Return scikit-learn's notebook display: an overview of the model if fitted, and otherwise the parameters."""
        from nearleaf.report.overview import build_overview

        return build_overview(self.model_)._repr_html_() if self.__sklearn_is_fitted__() else super()._html_repr()

    @property
    def _fitted_model(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call fit first.")
        return self.model_

    @property
    def _thread_count(self) -> int:
        return resolve_thread_count(self.n_jobs)

    def _encode_queries(self, X: TableLike, thread_count: int, model: Any = None) -> Matrix:
        model = model or self._fitted_model
        schema, mask, name = model.schema, model.required_features, type(self).__name__
        if schema.input_names is None and (X := to_table(X, thread_count=thread_count)).has_names:
            warn(f"X has feature names, but {name} was fitted without feature names")  # scikit-learn's wording
        return encode_table(schema, X, required_mask=mask, model_name=name, thread_count=thread_count)

    def _make_dataset(self, X: TableLike, y: Any, sample_weight: ArrayLike | None, *, drop_in: bool = False) -> Dataset:
        features, thread_count = self.categorical_features, self._thread_count
        dataset = make_dataset(
            X,
            y,
            sample_weight,
            categorical_features=features,
            task=self._TASK,
            drop_in=drop_in,
            thread_count=thread_count,
        )
        if len(dataset.targets) == 1 and len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2:
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        warn_dropped_columns(dataset.schema)
        return dataset


class Classifier(ClassifierMixin, Estimator):
    """An estimator whose target is class labels."""

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict(X)`.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            The rows to classify.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true labels. With several outputs, a row is correct only if all of its labels are.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the mean.

        Returns
        -------
        accuracy : float
            The weighted fraction of rows that are classified correctly.
        """
        if not is_dask_collection(X):
            return compute_correct_fraction(*sum_correct_weights(self.predict(X), y, sample_weight))
        from nearleaf.dask import prediction

        return prediction.compute_accuracy(self.predict, X, y, sample_weight)

    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        """The sorted class labels, or a list of such arrays for several outputs."""
        return self._fitted_model.classes
