"""The decision tree estimators."""

from types import MappingProxyType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nearleaf.estimators.base import Classifier, TableLike, dispatch_dask
from nearleaf.estimators.callable_scoring import apply_callable_scoring
from nearleaf.estimators.search_options import CvOption, ScoringOption, make_folds, make_scorer
from nearleaf.model_selection.tree_search import tune_tree
from nearleaf.models.tree import TreeModel, fit_tree
from nearleaf.trees.params import ClassWeight, TreeParams
from nearleaf.trees.prediction import find_terminal_nodes


class TreeClassifier(Classifier):
    """The methods of every tree estimator. A subclass defines `__init__` and `_make_params`."""

    model_: TreeModel

    def _make_params(self) -> TreeParams:
        raise NotImplementedError

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the tree.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The training rows: numbers, text, categories, booleans, dates and missing values. Must be dense.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The repeat count of each row. A row of weight 0 is dropped.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        params = self._make_params()
        self.model_ = fit_tree(self._make_dataset(X, y, sample_weight), params, self._thread_count)
        return self

    @dispatch_dask
    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the most probable class of each row. A tie goes to the class that sorts first.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            The rows. Only the columns that the tree splits on are required.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The class labels. Lazy if X is a Dask collection.
        """
        model, thread_count = self._fitted_model, self._thread_count
        return model.classes.take(model.predict_codes(self._encode_queries(X, thread_count), thread_count))

    @dispatch_dask
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Compute the class frequencies in each row's leaf, without smoothing.

        At a missing value, the results of all branches are averaged, weighted by their training weights.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            The rows. Only the columns that the tree splits on are required.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`. Lazy if X is a Dask collection.
        """
        thread_count = self._thread_count
        return self._fitted_model.predict_proba(self._encode_queries(X, thread_count), thread_count)

    def apply(self, X: TableLike) -> np.ndarray:
        """Find the leaf of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows. Only the columns that the tree splits on are required.

        Returns
        -------
        nodes : ndarray of shape (n_samples,)
            Node indices in `model_.tree`. For a row that reaches a split with a missing value, or with a category
            that has no branch, the index of that split.
        """
        thread_count = self._thread_count
        return find_terminal_nodes(self._fitted_model.tree, self._encode_queries(X, thread_count), thread_count)

    def get_n_leaves(self) -> int:
        """Return the number of leaves.

        Returns
        -------
        n_leaves : int
            A branch that no training row took is not counted.
        """
        return self._fitted_model.tree.leaf_count

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        depth : int
            The maximum number of splits on a path from the root to a leaf.
        """
        return self._fitted_model.tree.depth

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's fraction of the total impurity reduction; all zeros for a single leaf."""
        schema, importances = self._fitted_model.schema, self.model_.compute_importances()
        return np.bincount(schema.input_indices, importances, schema.input_count)


class ID3Classifier(TreeClassifier):
    """Quinlan's ID3: splits by information gain, with one branch per category, and no pruning.

    A numeric threshold is the midpoint of two adjacent values. A missing value follows every branch with a
    proportional weight, as in C4.5.

    Parameters
    ----------
    max_depth : int, default=None
        The maximum number of splits on a path from the root. None is unlimited.
    min_samples_leaf : int, default=1
        A split requires two branches with at least this many rows each.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask.
    class_weight : "balanced" or dict, default=None
        The multiplier of the row weights of each class.
    n_jobs : int, default=None
        The number of threads. None uses every core available to the process.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the total entropy reduction.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if X had names.
    model_ : TreeModel
        The schema, and the nodes as `model_.tree`.
    n_features_in_ : int
        The number of columns passed to `fit`.

    Examples
    --------
    >>> from nearleaf import ID3Classifier
    >>> X = {"outlook": ["sunny", "sunny", "rain", "rain"], "wind": [5, 30, 5, 30]}
    >>> model = ID3Classifier().fit(X, ["play", "play", "play", "stay"])
    >>> model.predict({"outlook": ["rain"], "wind": [25]}).tolist()
    ['stay']
    >>> model.get_n_leaves(), model.get_depth()
    (3, 2)
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        categorical_features: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _make_params(self) -> TreeParams:
        return TreeParams("id3", self.max_depth, self.min_samples_leaf, None, self.class_weight)


class C45Classifier(TreeClassifier):
    """Quinlan's C4.5, release 8 (Weka's J48): splits by gain ratio, then prunes by estimated error.

    Parameters
    ----------
    confidence : float in (0, 0.5] or None, default=0.25
        The confidence level of the error estimate. A lower value prunes more, and None disables pruning.
    min_samples_leaf : int, default=2
        A split requires two branches with at least this many rows each.
    max_depth : int, default=None
        The maximum number of splits on a path from the root. None is unlimited.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask.
    class_weight : "balanced" or dict, default=None
        The multiplier of the row weights of each class.
    n_jobs : int, default=None
        The number of threads. None uses every core available to the process.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the total entropy reduction.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if X had names.
    model_ : TreeModel
        The schema, and the nodes as `model_.tree`.
    n_features_in_ : int
        The number of columns passed to `fit`.

    Examples
    --------
    >>> from nearleaf import C45Classifier
    >>> model = C45Classifier().fit([[1], [2], [3], [8], [9]], ["low", "low", "low", "high", "high"])
    >>> model.predict([[2.5], [7]]).tolist()
    ['low', 'high']
    >>> model.apply([[2.5], [7]]).tolist()
    [1, 2]
    """

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        min_samples_leaf: int = 2,
        max_depth: int | None = None,
        categorical_features: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.confidence = confidence
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _make_params(self) -> TreeParams:
        return TreeParams("c45", self.max_depth, self.min_samples_leaf, self.confidence, self.class_weight)


class C45ClassifierCV(TreeClassifier):
    """C4.5 that selects `confidence` and `min_samples_leaf` by cross-validation. A tie goes to the smaller tree.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test) pairs, default=None
        None is five stratified folds, of which a large table uses only enough to test 20,000 rows.
    scoring : str or scorer, default=None
        The score to maximize, as in scikit-learn. None is accuracy, with the rows weighted by a fixed `class_weight`.
    max_depth : int, default=None
        The maximum number of splits on a path from the root. None is unlimited.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask.
    class_weight : "balanced", "tune" or dict, default=None
        The multiplier of the row weights of each class. "tune" selects between None and "balanced".
    n_jobs : int, default=None
        The number of threads. None uses every core available to the process.

    Attributes
    ----------
    best_params_ : dict
        The selected parameters, which `C45Classifier` accepts.
    best_score_ : float
        The cross-validated score of `best_params_`.
    cv_results_ : dict
        Every evaluated candidate, in the format of `GridSearchCV`, with the additional key "mean_n_leaves".

    Notes
    -----
    The fitted attributes of `C45Classifier` are also available.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearleaf import C45ClassifierCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = C45ClassifierCV().fit(X, y)
    >>> sorted(model.best_params_)
    ['confidence', 'min_samples_leaf']
    >>> model.best_score_ > 0.9
    True
    """

    __metadata_request__fit = MappingProxyType({"groups": True})  # as a group splitter requests them

    def __init__(
        self,
        *,
        cv: CvOption = None,
        scoring: ScoringOption = None,
        max_depth: int | None = None,
        categorical_features: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.cv = cv
        self.scoring = scoring
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @property
    def _tunes_class_weight(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "tune"

    def _make_params(self) -> TreeParams:
        return TreeParams("c45", self.max_depth, class_weight=None if self._tunes_class_weight else self.class_weight)

    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Select the hyperparameters, then fit on all rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The training rows: numbers, text, categories, booleans, dates and missing values. Must be dense.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The repeat count of each row. A row of weight 0 is dropped.
        groups : array-like of shape (n_samples,), default=None
            Group labels for the splitter. If `cv` is None or an int, the folds keep each group together.

        Returns
        -------
        self : C45ClassifierCV
            The fitted estimator.
        """
        params, dataset = self._make_params(), self._make_dataset(X, y, sample_weight)
        names = ["confidence", "min_samples_leaf", *(["class_weight"] if self._tunes_class_weight else [])]
        scorer, folds = make_scorer(self.scoring, dataset, params.class_weight), make_folds(self.cv, dataset, y, groups)
        result = tune_tree(dataset, params, names, score=scorer, folds=folds, thread_count=self._thread_count)
        result = apply_callable_scoring(result, self.scoring, X, dataset, folds, self._thread_count)
        self.model_ = fit_tree(dataset, result.params, self._thread_count)
        self.best_params_ = {name: getattr(result.params, name) for name in names}
        self.best_score_, self.cv_results_ = result.score, result.cv_results
        return self
