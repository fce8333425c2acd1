"""The mixins that add and remove training rows."""

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike

from nearleaf.errors import InputError
from nearleaf.estimators.base import TableLike
from nearleaf.estimators.neighbors.base import NeighborsBase
from nearleaf.models.updates import UpdatedModel


class UpdateMixin(NeighborsBase):
    """Updates are atomic: a concurrent query sees the rows before or after one, and a failed one changes nothing."""

    fit: Callable[..., Self]

    def partial_fit(self, X: TableLike, y: ArrayLike | None = None) -> Self:
        """Add training rows, with the same results as `fit` on all rows. The first call is `fit`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_new_samples, n_features)
            The new rows, which may have new categories. They get consecutive indices from `n_samples_fit_`.
        y : array-like of shape (n_new_samples,) or (n_new_samples, n_outputs), default=None
            Their target values. Only a regressor uses them.

        Returns
        -------
        self
            This estimator.
        """
        return self._add_rows(X, y)

    def remove_rows(self, indices: ArrayLike) -> Self:
        """Remove training rows, with the same results as `fit` on the others. Those keep their indices.

        Parameters
        ----------
        indices : int or array-like of int
            The indices of the rows, as `kneighbors` and `radius_neighbors` return them. None is ever reused.

        Returns
        -------
        self
            This estimator.
        """
        with self._update_lock:
            return self._commit_version(self._get_version().remove_rows(indices))

    def _add_rows(self, X: TableLike, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        with self._update_lock:
            if not self.__sklearn_is_fitted__():
                return self.fit(X, y) if sample_weight is None else self.fit(X, y, sample_weight)
            name, version = type(self).__name__, self._get_version()
            return self._commit_version(
                version.add_rows(X, y, sample_weight, self.categorical_features, self._TASK, name, self._thread_count)
            )

    def _get_version(self) -> UpdatedModel:
        model = vars(self).get("model_") or self._fitted_model
        if not isinstance(model, UpdatedModel) and not model.is_local:
            raise InputError("This model's rows are on a cluster, and cannot be updated. Call fit again.")
        return UpdatedModel.from_model(model)

    def _commit_version(self, version: UpdatedModel) -> Self:
        self.model_ = version
        return self


class RegressorUpdateMixin(UpdateMixin):
    def partial_fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:  # type: ignore[override]
        """Add training rows, with the same results as `fit` on all rows. The first call is `fit`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_new_samples, n_features)
            The new rows, which may have new categories. They get consecutive indices from `n_samples_fit_`.
        y : array-like of shape (n_new_samples,) or (n_new_samples, n_outputs)
            Their target values.
        sample_weight : array-like of shape (n_new_samples,), default=None
            The repeat count of each row.

        Returns
        -------
        self
            This estimator.
        """
        return self._add_rows(X, y, sample_weight)


class ClassifierUpdateMixin(UpdateMixin):
    def partial_fit(  # type: ignore[override]
        self, X: TableLike, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add training rows, with the same results as `fit` on all rows. The first call is `fit`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_new_samples, n_features)
            The new rows, which may have new categories. They get consecutive indices from `n_samples_fit_`.
        y : array-like of shape (n_new_samples,) or (n_new_samples, n_outputs)
            Their class labels, which may be new.
        classes : array-like, default=None
            Accepted for compatibility with scikit-learn, and ignored: a class enters `classes_` with its first row.
        sample_weight : array-like of shape (n_new_samples,), default=None
            The repeat count of each row.

        Returns
        -------
        self
            This estimator.
        """
        return self._add_rows(X, y, sample_weight)
