"""The classifier in which all training rows within a radius vote."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from nearleaf.data.dataset import Dataset
from nearleaf.data.targets import ClassTarget, select_classes
from nearleaf.errors import InputError, format_list, warn
from nearleaf.estimators.base import TableLike
from nearleaf.estimators.neighbors.base import LabeledMixin
from nearleaf.estimators.neighbors.radius_mixin import RadiusNeighborsMixin
from nearleaf.estimators.neighbors.updates import UpdateMixin
from nearleaf.models import radius as radius_prediction
from nearleaf.neighbors.voting import Weights


class RadiusNeighborsClassifier(MultiOutputMixin, RadiusNeighborsMixin, LabeledMixin, UpdateMixin):
    """Classify each row by the vote of the training rows within a radius.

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
    outlier_label : label, "most_frequent" or list of labels, default=None
        The prediction for a query without neighbors, or one for each output. With None, that is an error.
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
    classes_ : ndarray of shape (n_classes,), or a list of these for several outputs
        The sorted class labels.
    outlier_label_ : list or None
        The prediction of each output for a query without neighbors.
    effective_metric_, effective_metric_params_, feature_names_in_, feature_weights_, n_features_in_, n_samples_fit_
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> from nearleaf import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(outlier_label="none").fit([[0], [1], [5]], ["near", "near", "away"])
    >>> model.predict([[0.5], [6], [20]]).tolist()
    ['near', 'away', 'none']
    """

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
        outlier_label: Any = None,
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
        self.outlier_label = outlier_label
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
            The class labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        model = self._fit_search_model(X, y, None)
        self._resolve_outlier_labels(model.dataset)
        return self._set_model(model)

    def partial_fit(self, X: TableLike, y: ArrayLike | None = None, classes: ArrayLike | None = None) -> Self:
        """Add training rows, with the same results as `fit` on all rows. The first call is `fit`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_new_samples, n_features)
            The new rows, which may have new categories. They get consecutive indices from `n_samples_fit_`.
        y : array-like of shape (n_new_samples,) or (n_new_samples, n_outputs)
            Their class labels, which may be new.
        classes : array-like, default=None
            Accepted for compatibility with scikit-learn, and ignored: a class enters `classes_` with its first row.

        Returns
        -------
        self
            This estimator.
        """
        return self._add_rows(X, y)

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the class with the greatest vote weight. A tie goes to the class that sorts first.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None queries the training rows, and excludes each from its own neighbors.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The class labels, and `outlier_label_` for a query without neighbors.
        """
        columns = []
        for target, probabilities, outliers, label in self._compute_votes(X):
            labels = target.classes[select_classes(probabilities)]
            if outliers.any():
                labels = labels.astype(np.append(target.classes, label).dtype)
                labels[outliers] = label
            columns.append(labels)
        return np.stack(columns, axis=1) if len(columns) > 1 else columns[0]

    def predict_proba(self, X: TableLike) -> np.ndarray | list[np.ndarray]:
        """Compute each class's fraction of the vote weight.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None queries the training rows, and excludes each from its own neighbors.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes), or a list of these for several outputs
            A query without neighbors has 1 for `outlier_label_` if that is a class, and otherwise only zeros.
        """
        outputs = []
        for target, probabilities, outliers, label in self._compute_votes(X):
            if outliers.any():
                probabilities[outliers] = is_label = target.classes == label
                if not is_label.any():
                    warn(f"Outlier label {label} is not in training classes, so outliers have no class probability.")
            outputs.append(probabilities)
        return outputs if len(outputs) > 1 else outputs[0]

    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        """The sorted class labels, or a list of such arrays for several outputs."""
        classes = [target.classes for target in self._fitted_model.dataset.targets]
        return classes if len(classes) > 1 else classes[0]

    @property
    def outlier_label_(self) -> list[Any] | None:
        """The prediction of each output for a query without neighbors."""
        return self._resolve_outlier_labels(self._fitted_model.dataset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _compute_votes(self, X: TableLike) -> Iterator[tuple[ClassTarget, np.ndarray, np.ndarray, Any]]:
        """Yield for each output its target, the probabilities, the mask of queries without votes, and their label."""
        model, queries, thread_count = self._prepare_queries(X)
        all_totals = radius_prediction.sum_class_votes(model, queries, self.radius, thread_count)
        for index, (target, totals) in enumerate(zip(model.dataset.targets, all_totals, strict=True)):
            sums, label = totals.sum(axis=1, keepdims=True), None
            if (outliers := sums[:, 0] == 0).any():
                if (labels := self._resolve_outlier_labels(model.dataset)) is None:
                    raise InputError(
                        f"No neighbors found for test samples {format_list(np.flatnonzero(outliers).tolist())} within "
                        f"radius={self.radius}. Raise `radius=`, or set `outlier_label=`."
                    )
                label = labels[index]
            yield target, totals / np.where(sums == 0, 1, sums), outliers, label

    def _resolve_outlier_labels(self, dataset: Dataset) -> list[Any] | None:
        requested, targets = self.outlier_label, dataset.targets
        if requested is None:
            return None
        if isinstance(requested, str) and requested == "most_frequent":
            return [target.classes[target.sum_class_weights().argmax()] for target in targets]
        labels = (
            list(requested) if np.iterable(requested) and not isinstance(requested, str) else [requested] * len(targets)
        )
        if len(labels) != len(targets):
            raise InputError(f"The length of outlier_label is {len(labels)}, but y has {len(targets)} outputs.")
        for target, label in zip(targets, labels, strict=True):  # TypeError, as in scikit-learn
            if np.ndim(label):
                raise TypeError(f"The outlier_label of each output is supposed to be a scalar, not {label!r}.")
            if np.append(target.classes, label).dtype.kind != target.classes.dtype.kind or (
                target.classes.dtype.kind == "U" and not isinstance(label, str)
            ):
                classes = format_list(target.classes.tolist())
                raise TypeError(f"The dtype of outlier_label {label!r} is inconsistent with classes {classes}.")
        return labels
