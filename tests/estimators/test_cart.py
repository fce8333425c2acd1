"""The CART estimators, against scikit-learn's tree and its estimator checks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.metrics import brier_score_loss, make_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from nearleaf import DecisionTreeClassifier, DecisionTreeClassifierCV, InputError, load, save
from nearleaf.runtime.jit import use_compile_mode
from tests.trees.tables import assert_identical


@pytest.fixture(autouse=True)
def _use_compiled_kernels():
    with use_compile_mode("always"):
        yield


def make_weighted_table(class_count, missing_fraction=0.0):
    """Random weights make ties unlikely. Integer weights and float32 values keep scikit-learn from rounding."""
    X, y = make_classification(900, 6, n_informative=4, n_classes=class_count, flip_y=0.2, random_state=class_count)
    random = np.random.default_rng(0)
    X[random.random(X.shape) < missing_fraction] = np.nan
    return X.astype(np.float32), y, random.integers(200, 1_000, len(y))


def make_mixed_table(row_count=400):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"color": random.choice(list("abcdef"), row_count), "size": random.normal(size=row_count)})
    y = X["color"].isin(["a", "c"]) + X["size"] + random.normal(size=row_count) > 0.5
    return X.mask(random.random(X.shape) < 0.1), y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), DecisionTreeClassifierCV(distill=False)], ids=str)
def test_estimator_checks_pass(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 12, "criterion": "entropy"},
        {"min_samples_leaf": 15, "criterion": "log_loss"},
        {"min_samples_leaf": 0.02, "min_samples_split": 0.1, "class_weight": {0: 2, 1: 1}},
        {"min_weight_fraction_leaf": 0.03},
        {"min_impurity_decrease": 0.004, "min_samples_leaf": 10},
        {"ccp_alpha": 0.005},
    ],
    ids=str,
)
@pytest.mark.parametrize(("class_count", "missing_fraction"), [(2, 0), (3, 0), (2, 0.1)])
@pytest.mark.filterwarnings("ignore:Found 50 missing")
def test_predictions_equal_scikit_learn(params, class_count, missing_fraction):
    X, y, weights = make_weighted_table(class_count, missing_fraction)
    model = DecisionTreeClassifier(**params).fit(X, y, weights)
    expected = sklearn_tree.DecisionTreeClassifier(**params, random_state=0).fit(X, y, weights)
    queries = np.concatenate([X, X[::-1] * 0.9])
    queries[-50:, 1] = np.nan
    assert_allclose(model.predict_proba(queries), expected.predict_proba(queries), atol=1e-9)
    assert_allclose(model.feature_importances_, expected.feature_importances_, atol=1e-9)
    assert_allclose(np.sort(model.tree_.impurity), np.sort(expected.tree_.impurity), atol=1e-9)
    assert_array_equal(model.decision_path(queries).sum(axis=1), expected.decision_path(queries).sum(axis=1))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_pruning_path_equals_scikit_learn(criterion):
    table, params = make_weighted_table(3), {"criterion": criterion, "min_samples_leaf": 12}
    path = DecisionTreeClassifier(**params).cost_complexity_pruning_path(*table)
    expected = sklearn_tree.DecisionTreeClassifier(**params, random_state=0).cost_complexity_pruning_path(*table)
    assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    assert_allclose(path.impurities, expected.impurities, atol=1e-12)
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        arrays = DecisionTreeClassifier(**params, ccp_alpha=alpha).fit(*table).tree_
        weights = arrays.weighted_n_node_samples * (arrays.children_left < 0)
        assert np.average(arrays.impurity, weights=weights) == pytest.approx(impurity)


def test_decision_path_ends_at_the_leaf():
    X, y = make_mixed_table()
    model = DecisionTreeClassifier(max_depth=4).fit(X, y)
    path = model.decision_path(X)
    assert_array_equal(path.indices[path.indptr[1:] - 1], model.apply(X))
    assert_array_equal(path.sum(axis=0).A1, model.tree_.n_node_samples)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


def test_split_without_gain_is_made():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


def test_max_features_samples_uniformly_by_seed():
    X, y = load_iris(return_X_y=True)
    models = [DecisionTreeClassifier(max_features=1, max_depth=1, random_state=seed).fit(X, y) for seed in range(200)]
    assert np.bincount([model.tree_.feature[0] for model in models], minlength=4).min() > 30
    assert_identical(models[7].model_.tree, DecisionTreeClassifier(**models[7].get_params()).fit(X, y).model_.tree)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("criterion", "mse"), ("splitter", "random"), ("max_depth", 0), ("min_samples_split", 1)],
        *[("min_samples_leaf", 1.0), ("min_weight_fraction_leaf", 0.6), ("max_features", "auto"), ("random_state", -1)],
        *[("max_leaf_nodes", 2.5), ("min_impurity_decrease", -1), ("ccp_alpha", np.nan), ("monotonic_cst", [1])],
        *[("shrinkage", "3"), ("distill", "yes"), ("penalize_splits", True)],
    ],
)
def test_invalid_parameter_is_named_with_its_value(name, value):
    with pytest.raises(InputError) as error:
        DecisionTreeClassifier(**{name: value}).fit([[0], [1]], [0, 1])
    assert name in str(error.value)
    assert repr(value) in str(error.value)


@pytest.mark.parametrize("name", ["max_leaf_nodes", "distill"])
def test_invalid_tunable_parameter_error_names_tune(name):
    with pytest.raises(InputError, match=f"{name} must be 'tune' or .*, not 'auto'"):
        DecisionTreeClassifierCV(**{name: "auto"}).fit([[0], [1]], [0, 1])


@pytest.mark.filterwarnings("error")
def test_float32_parameter_is_accepted_without_warning():
    assert DecisionTreeClassifier(ccp_alpha=np.float32(0.75)).fit([[0], [1]], [0, 1]).get_n_leaves() == 1


@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply"])
def test_check_input_is_accepted_as_in_scikit_learn(method):
    X, y = np.array([[0], [1]], np.float32), [0, 1]
    actual, expected = (
        getattr(model.fit(X, y), method)(X, check_input=False)
        for model in (DecisionTreeClassifier(), sklearn_tree.DecisionTreeClassifier())
    )
    assert_array_equal(actual, expected)


def test_multi_output_is_refused_by_name():
    with pytest.raises(InputError, match="multi-output"):
        DecisionTreeClassifier().fit([[0], [1]], [[0, 1], [1, 0]])


@pytest.mark.parametrize("distill", [False, True])
def test_tuned_tree_is_rebuilt_by_best_params_and_by_its_file(distill, tmp_path):
    X, y = make_mixed_table()
    model = DecisionTreeClassifierCV(distill=distill, n_jobs=2).fit(X, y)
    assert_identical(DecisionTreeClassifier(**model.best_params_, n_jobs=1).fit(X, y).model_.tree, model.model_.tree)
    assert 0 < model.predict_proba(X).min() < model.predict_proba(X).max() < 1
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_identical(loaded.model_.tree, model.model_.tree)
    assert loaded.get_params().items() >= model.best_params_.items()


@pytest.mark.parametrize(
    "scoring", [None, make_scorer(brier_score_loss, greater_is_better=False, response_method="predict_proba")]
)
def test_search_scores_equal_those_of_refitted_candidates(scoring):
    (X, y), folds = make_mixed_table(150), KFold(2)
    model = DecisionTreeClassifierCV(cv=folds, scoring=scoring).fit(X, y)
    for index in range(0, len(model.cv_results_["params"]), 37):
        candidate = DecisionTreeClassifier(**model.best_params_ | model.cv_results_["params"][index])
        expected = cross_val_score(candidate, X, y, cv=folds, scoring="neg_brier_score").mean()
        assert model.cv_results_["mean_test_score"][index] == pytest.approx(expected)


@pytest.mark.parametrize(("seed", "positive_fraction"), [(4, 0.5), (10, 0.5), (2, 0.06)])
def test_insignificant_gain_on_noise_leaves_one_leaf(seed, positive_fraction):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(400, 5)), random.random(400) < positive_fraction
    assert DecisionTreeClassifierCV().fit(X, y).get_n_leaves() == 1


def test_tuned_size_follows_the_signal():
    random = np.random.default_rng(0)
    X = random.random((6_000, 3))
    is_flipped = random.random(len(X)) < 0.2
    assert DecisionTreeClassifierCV().fit(X, (X[:, 0] > 0.5) ^ is_flipped).get_n_leaves() == 2
    cells = random.integers(1_500, size=(30_000, 1))
    assert DecisionTreeClassifierCV().fit(cells, random.integers(3, size=1_500)[cells[:, 0]]).get_n_leaves() > 512
    assert (
        DecisionTreeClassifierCV(max_leaf_nodes=7, distill=False).fit(*load_digits(return_X_y=True)).get_n_leaves() == 7
    )
