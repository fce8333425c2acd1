"""The CART estimators."""

from dataclasses import fields, replace
from numbers import Integral
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.utils import Bunch, Tags, check_random_state

from nearleaf.data.dataset import Dataset
from nearleaf.data.frames import is_sparse
from nearleaf.data.table import Matrix
from nearleaf.errors import InputError
from nearleaf.estimators.base import TableLike
from nearleaf.estimators.callable_scoring import apply_callable_scoring
from nearleaf.estimators.search_options import CvOption, ScoringOption, make_folds, make_scorer
from nearleaf.estimators.tree_arrays import TreeArrays, get_tree_arrays
from nearleaf.estimators.trees import TreeClassifier
from nearleaf.model_selection.cart_search import CART_TUNABLE, tune_cart
from nearleaf.model_selection.metrics import compute_neg_brier_score, make_weighted_scorer
from nearleaf.models.tree import TreeModel, fit_tree
from nearleaf.trees.binary_builder import resolve_max_features
from nearleaf.trees.cost_complexity import compute_pruning_path
from nearleaf.trees.node_buffer import compute_offsets
from nearleaf.trees.params import CartParams, ClassWeight

MAX_DENSE_ELEMENTS = 200_000_000  # of a sparse matrix that is converted; fitting takes 16 bytes for each


def _convert_sparse(X: TableLike) -> TableLike:
    if not is_sparse(X):
        return X
    if np.prod(X.shape, dtype=float) > MAX_DENSE_ELEMENTS:
        raise InputError(
            f"Trees convert sparse input to dense, for at most {MAX_DENSE_ELEMENTS:,} elements, but X has the shape "
            f"{X.shape}. Select fewer columns or rows, or pass X.toarray() if memory allows."
        )
    return X.toarray()


class BinaryTreeClassifier(TreeClassifier):
    """The methods and attributes that the CART estimators add, as in scikit-learn."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _make_dataset(self, X: TableLike, y: Any, sample_weight: ArrayLike | None, *, drop_in: bool = False) -> Dataset:
        dataset = super()._make_dataset(_convert_sparse(X), y, sample_weight, drop_in=drop_in)
        if len(dataset.targets) > 1:
            raise InputError(
                f"{type(self).__name__} does not support multi-output y, and y has {len(dataset.targets)} columns. "
                "Wrap it in sklearn.multioutput.MultiOutputClassifier."
            )
        return dataset

    def _encode_queries(self, X: TableLike, thread_count: int, model: Any = None) -> Matrix:
        return super()._encode_queries(_convert_sparse(X), thread_count, model)

    def predict(self, X: TableLike, check_input: bool = True) -> np.ndarray:
        """Predict the class of each row's leaf.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            The rows. Only the columns that the tree splits on are required.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The class labels. Lazy if X is a Dask collection.
        """
        return super().predict(X)

    def predict_proba(self, X: TableLike, check_input: bool = True) -> np.ndarray:
        """Return the class probabilities of each row's leaf, after any shrinkage and distillation.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            The rows. Only the columns that the tree splits on are required.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`. Lazy if X is a Dask collection.
        """
        return super().predict_proba(X)

    def apply(self, X: TableLike, check_input: bool = True) -> np.ndarray:
        """Find the leaf of each row. A row with missing values also reaches one leaf.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows. Only the columns that the tree splits on are required.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        leaves : ndarray of shape (n_samples,)
            Node indices in `tree_`.
        """
        return super().apply(X)

    def predict_log_proba(self, X: TableLike) -> np.ndarray:
        """Compute the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            The rows. Only the columns that the tree splits on are required.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            -inf for a probability of 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_path(self, X: TableLike, check_input: bool = True) -> csr_matrix:
        """Find the nodes that each row passes through.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows. Only the columns that the tree splits on are required.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            In CSR format, with a 1 for each node from the root to the row's leaf.
        """
        nodes, tree = self.apply(X), self._fitted_model.tree
        offsets = compute_offsets(tree.depths[nodes] + 1)
        indices, slots = np.empty(offsets[-1], np.int64), offsets[1:] - 1
        while len(nodes):
            indices[slots] = nodes
            nodes, slots = tree.parents[nodes[nodes > 0]], slots[nodes > 0] - 1
        return csr_matrix((np.ones_like(indices), indices, offsets), (len(offsets) - 1, len(tree)))

    @property
    def tree_(self) -> TreeArrays:
        """The nodes in the arrays of scikit-learn's `tree_`."""
        return get_tree_arrays(self._fitted_model)

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self._fitted_model.classes)

    @property
    def n_outputs_(self) -> int:
        """The number of columns of y, which is always 1."""
        return self.tree_.n_outputs

    @property
    def max_features_(self) -> int:
        """The number of features that were scored at each node."""
        return resolve_max_features(self._fitted_model.params.max_features, len(self.model_.schema))


class DecisionTreeClassifier(BinaryTreeClassifier):
    """CART, as a drop-in for scikit-learn's class that also takes text, categories, dates and missing values.

    A categorical feature is split into two subsets. Missing values take the better side, or a side of their own.
    Thresholds are midpoints in float64. Of several equally good splits, the first feature's lowest threshold wins.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity. The last two are the same.
    splitter : {"best"}, default="best"
        "random" is not supported.
    max_depth : int, default=None
        The maximum number of splits on a path from the root. None is unlimited.
    min_samples_split : int or float, default=2
        The minimum number of rows of a node that is split. A float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows of a leaf. A float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum weight of a leaf, as a fraction of the total.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The number of features, drawn from those that are not constant in the node, to score at each node.
    random_state : int, RandomState or None, default=None
        The seed for `max_features` and `distill`. Nothing else is random.
    max_leaf_nodes : int, default=None
        Grow best first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The minimum decrease in impurity of a split, multiplied by the node's fraction of the total weight.
    class_weight : "balanced" or dict, default=None
        The multiplier of the row weights of each class.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning.
    monotonic_cst : None, default=None
        Monotonic constraints are not supported.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask. "from_dtype" is the same as None.
    shrinkage : float, default=0.0
        Shrink each node's probabilities toward its parent's, as if by this many rows.
    penalize_splits : bool, default=False
        Subtract log2 of a feature's number of candidate splits from its gain. Requires the entropy criterion.
    distill : bool, default=False
        Grow the tree on the probabilities of a smoother model, for the training rows and synthetic rows near them.
    n_jobs : int, default=None
        The number of threads. None uses every core available to the process.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the total impurity reduction.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if X had names.
    max_features_, n_classes_, n_features_in_, n_outputs_ : int
        As in scikit-learn.
    model_ : TreeModel
        The schema, and the nodes as `model_.tree`.
    tree_ : TreeArrays
        The nodes in scikit-learn's arrays, in level order.

    Examples
    --------
    >>> from nearleaf import DecisionTreeClassifier
    >>> X = {"color": ["red", "green", "blue", "red", "green", "blue"], "size": [1, 2, 3, 4, None, 6]}
    >>> model = DecisionTreeClassifier().fit(X, ["a", "b", "a", "a", "b", "a"])
    >>> model.predict({"color": ["blue", "green"]}).tolist()
    ['a', 'b']
    >>> model.get_n_leaves()
    2
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = None,
        shrinkage: float = 0.0,
        penalize_splits: bool = False,
        distill: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.shrinkage = shrinkage
        self.penalize_splits = penalize_splits
        self.distill = distill
        self.n_jobs = n_jobs

    def _make_params(self) -> CartParams:
        if not isinstance(self.splitter, str) or self.splitter != "best":
            raise InputError(f"splitter={self.splitter!r} is not supported: every split is the best one. Use 'best'.")
        if self.monotonic_cst is not None and np.any(self.monotonic_cst):
            raise InputError(f"monotonic_cst={self.monotonic_cst!r} is not supported. Use None.")
        values = {field.name: getattr(self, field.name) for field in fields(CartParams) if hasattr(self, field.name)}
        if isinstance(self.random_state, np.random.RandomState) or (self.random_state is None and self.max_features):
            values["random_state"] = int(check_random_state(self.random_state).randint(2**31 - 1))
        elif isinstance(self.random_state, Integral):
            values["random_state"] = int(self.random_state)
        return CartParams(**values)

    def _fit_model(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None, params: CartParams) -> TreeModel:
        return fit_tree(self._make_dataset(X, y, sample_weight, drop_in=True), params, self._thread_count)

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, check_input: bool = True) -> Self:
        """Fit the tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows: numbers, text, categories, booleans, dates and missing values.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A row of weight 0 is dropped. `min_samples_leaf` and `min_samples_split` count rows.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        self : DecisionTreeClassifier
            The fitted estimator.
        """
        self.model_ = self._fit_model(X, y, sample_weight, self._make_params())
        return self

    def cost_complexity_pruning_path(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Bunch:
        """Compute the values of `ccp_alpha` at which the pruned tree changes. The estimator is left unchanged.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        path : Bunch
            `ccp_alphas`, ascending from 0, and `impurities`: the total impurity of the leaves at each of them.
        """
        params = replace(self._make_params(), ccp_alpha=0.0)
        alphas, impurities = compute_pruning_path(self._fit_model(X, y, sample_weight, params).tree, params.criterion)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


class DecisionTreeClassifierCV(BinaryTreeClassifier):
    """The smallest CART tree that cross-validates about as well as any, with shrunken probabilities.

    It tunes the number of leaves, the shrinkage and, on tables of up to 10,000 rows, whether to distill. The result is
    deterministic.

    Parameters
    ----------
    max_leaf_nodes : "tune" or int, default="tune"
        An integer is the upper limit of the tuned size. With "tune", the limit grows as far as validation supports.
    cv : int, splitter or iterable of (train, test) pairs, default=None
        None is five stratified folds, of which a large table uses only enough to test 20,000 rows.
    scoring : str or scorer, default=None
        The score to maximize, as in scikit-learn. None is the Brier score, weighted by a fixed `class_weight`.
    max_depth : int, default=None
        The maximum number of splits on a path from the root. None is unlimited.
    distill : "tune" or bool, default="tune"
        Whether to grow the tree on the probabilities of a smoother model.
    categorical_features : array-like of str, int or bool, default=None
        Numeric columns to treat as categorical: names, indices or a mask.
    class_weight : "balanced", "tune" or dict, default=None
        The multiplier of the row weights of each class. "tune" selects between None and "balanced".
    n_jobs : int, default=None
        The number of threads. None uses every core available to the process.

    Attributes
    ----------
    best_params_ : dict
        The selected parameters. With these, and any fixed `max_depth`, `categorical_features` and `class_weight`,
        `DecisionTreeClassifier` fits the same tree.
    best_score_ : float
        The cross-validated score of `best_params_`.
    cv_results_ : dict
        Every evaluated candidate, in the format of `GridSearchCV`.

    Notes
    -----
    The fitted attributes of `DecisionTreeClassifier` are also available.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearleaf import DecisionTreeClassifierCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DecisionTreeClassifierCV(max_leaf_nodes=3).fit(X, y)
    >>> model.get_n_leaves(), model.score(X, y) > 0.9
    (3, True)
    """

    __metadata_request__fit = MappingProxyType({"groups": True})  # as a group splitter requests them

    def __init__(
        self,
        *,
        max_leaf_nodes: int | str = "tune",
        cv: CvOption = None,
        scoring: ScoringOption = None,
        max_depth: int | None = None,
        distill: bool | str = "tune",
        categorical_features: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_leaf_nodes = max_leaf_nodes
        self.cv = cv
        self.scoring = scoring
        self.max_depth = max_depth
        self.distill = distill
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _is_tuned(self, name: str) -> bool:
        return isinstance(value := getattr(self, name), str) and value == "tune"

    def _make_params(self) -> CartParams:
        for name, alternative in {"max_leaf_nodes": "an integer", "distill": "a bool"}.items():
            if isinstance(value := getattr(self, name), str) and value != "tune":
                raise InputError(f"{name} must be 'tune' or {alternative}, not {value!r}.")
        names = "max_leaf_nodes", "max_depth", "distill", "class_weight"
        return CartParams(
            **{name: getattr(self, name) for name in names if name == "max_depth" or not self._is_tuned(name)}
        )

    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Select the hyperparameters, then fit on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows: numbers, text, categories, booleans, dates and missing values.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A row of weight 0 is dropped.
        groups : array-like of shape (n_samples,), default=None
            Group labels for the splitter. If `cv` is None or an int, the folds keep each group together.

        Returns
        -------
        self : DecisionTreeClassifierCV
            The fitted estimator.
        """
        params, dataset = self._make_params(), self._make_dataset(X, y, sample_weight)
        names = (CART_TUNABLE - {"distill"}) | set(filter(self._is_tuned, ["distill", "class_weight"]))
        if self.scoring is None:
            scorer = make_weighted_scorer(compute_neg_brier_score, params.class_weight, dataset)
        else:
            scorer = make_scorer(self.scoring, dataset, params.class_weight)
        folds = make_folds(self.cv, dataset, y, groups)
        result = tune_cart(dataset, params, names, score=scorer, folds=folds, thread_count=self._thread_count)
        result = apply_callable_scoring(result, self.scoring, X, dataset, folds, self._thread_count)
        self.model_ = fit_tree(dataset, result.params, self._thread_count)
        self.best_params_ = dict(result.cv_results["params"][result.cv_results["rank_test_score"].argmin()])
        self.best_score_, self.cv_results_ = result.score, result.cv_results
        return self
