import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold

import nearleaf


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": rng.uniform(1, 9, 80), "kind": rng.choice(["a", "b"], 80)})
    return X, np.where(X.amount + rng.normal(0, 2, 80) > 5, "high", "low")


def score_amounts(estimator, X, y):
    return X.amount @ (estimator.predict(X) == y)


def score_with_size_penalty(estimator, X, y):
    return estimator.score(X, y) - 0.01 * estimator.get_n_leaves()


def assert_matches_grid_search(search, base, X, y):
    candidates = search.fit(X, y).cv_results_["params"]
    grid = [{name: [value] for name, value in candidate.items()} for candidate in candidates]
    expected = GridSearchCV(base, grid, scoring=search.scoring, cv=search.cv).fit(X, y)
    assert search.cv_results_["mean_test_score"] == pytest.approx(expected.cv_results_["mean_test_score"])
    assert search.best_score_ == pytest.approx(expected.best_score_)


@pytest.mark.parametrize("scoring", [score_amounts, score_with_size_penalty])
def test_scoring_function_gets_the_fitted_tree_and_the_rows(rows, scoring):
    search = nearleaf.C45ClassifierCV(cv=KFold(3), scoring=scoring)
    assert_matches_grid_search(search, nearleaf.C45Classifier(), *rows)


def test_scoring_function_gets_the_fitted_knn_and_the_rows(rows):
    fixed = {"weights": "uniform", "metric": "euclidean", "scale": None, "feature_weights": None, "ties": "include"}
    search = nearleaf.KNeighborsClassifierCV(n_neighbors=[1, 3, 9], cv=KFold(3), scoring=score_amounts, **fixed)
    assert_matches_grid_search(search, nearleaf.KNeighborsClassifier(**fixed), *rows)


def test_scoring_function_can_limit_the_size_of_a_cart_tree(rows):
    search = nearleaf.DecisionTreeClassifierCV(cv=2, scoring=lambda tree, X, y: -abs(tree.get_n_leaves() - 3))
    assert search.fit(rows[0][:40], rows[1][:40]).get_n_leaves() == 3


def test_cv_keeps_repeated_indices(rows):
    rng = np.random.default_rng(0)
    cv = [(np.sort(rng.integers(50, size=70)), rng.integers(50, 80, size=40)) for _ in range(2)]
    assert_matches_grid_search(nearleaf.C45ClassifierCV(cv=cv, scoring="accuracy"), nearleaf.C45Classifier(), *rows)
