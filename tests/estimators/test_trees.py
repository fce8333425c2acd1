import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearleaf import C45Classifier, C45ClassifierCV, ID3Classifier, InputError, NearleafWarning

nan = np.nan
each_tree = pytest.mark.parametrize("tree", [ID3Classifier, C45Classifier, C45ClassifierCV])


def make_column(*values):
    return np.array(values)[:, None]


@pytest.fixture(scope="module")
def iris(examples):
    table = pd.read_csv(examples / "iris.csv")
    return table.iloc[:, :-1], table.iloc[:, -1]


@parametrize_with_checks([ID3Classifier(), C45Classifier(), C45ClassifierCV()])
def test_sklearn_estimator_checks(compiled, estimator, check):
    check(estimator)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_play_tennis(examples, library):
    table = pd.read_csv(examples / "play_tennis.csv").to_dict("list")
    y = table.pop("PlayTennis")
    with pytest.warns(NearleafWarning, match="Left out column 'Day'"):
        model = ID3Classifier().fit(library(table), y)
    tree, names = model.model_.tree, model.model_.schema.names
    assert [names[feature] for feature in tree.feature if feature >= 0] == ["Outlook", "Wind", "Humidity"]
    assert (model.get_n_leaves(), model.get_depth()) == (5, 2)
    assert model.predict(library({"Outlook": ["sunny"], "Humidity": ["high"], "Wind": ["strong"]})) == ["No"]
    assert model.feature_importances_.round(3).tolist() == [0, 0.262, 0, 0.369, 0.369]
    assert np.bincount(model.apply(library(table))).tolist() == [0, 4, 0, 0, 2, 3, 3, 2]


@pytest.mark.parametrize(
    "pair",
    [
        (1700000000, 1700000030),
        (1e-9, 5e-9),
        (1.0, np.nextafter(1.0, 2)),
        (np.nextafter(1.0, 0), 1.0),
        (1e300, 1.5e308),
        (-1.7e308, 1.7e308),
        (0.0, 5e-324),
        (np.float32(1), np.nextafter(np.float32(1), 2)),
    ],
)
def test_id3_separates_any_two_numbers(pair):
    model = ID3Classifier().fit(make_column(*pair), ["a", "b"])
    assert float(pair[0]) <= model.model_.tree.threshold[0] < float(pair[1])
    assert model.predict(make_column(*pair)).tolist() == ["a", "b"]


def test_signed_zeros_are_equal():
    assert ID3Classifier().fit(make_column(-0.0, 0.0), ["a", "b"]).get_n_leaves() == 1


def test_threshold_is_midpoint_for_id3_and_training_value_for_c45():
    X, y = make_column(1, 2, 3, 8, 9), list("aaabb")
    assert [tree().fit(X, y).model_.tree.threshold[0] for tree in (ID3Classifier, C45Classifier)] == [5.5, 3]


def test_c45_threshold_tolerates_midpoint_rounding():
    X = [[0, 0.1]] * 4 + [[0, 0.7]] * 4 + [[1, 0.4]] * 8
    assert 0.1 / 2 + 0.7 / 2 < 0.4
    assert C45Classifier().fit(X, list("aaaabbbbcccccccc")).model_.tree.threshold[1] == 0.4


def test_tied_gain_selects_first_column():
    assert ID3Classifier().fit([[0, 0], [1, 1]], ["a", "b"]).model_.tree.feature[0] == 0


@pytest.mark.parametrize("y", ["aabbb", "ababb"])
def test_equal_values_are_never_split(y):
    assert ID3Classifier().fit(make_column(1, 2, 2, 8, 8), list(y)).model_.tree.threshold[0] == 5


def test_unseen_category_gets_node_distribution():
    model = ID3Classifier().fit([["red"], ["red"], ["blue"]], list("aab"))
    with pytest.warns(NearleafWarning, match="never saw"):
        outputs = model.predict([["green"]]), model.predict_proba([["green"]]), model.apply([["green"]])
    assert [output.tolist() for output in outputs] == [["a"], [[2 / 3, 1 / 3]], [0]]


@pytest.mark.parametrize("tree", [ID3Classifier, C45Classifier])
def test_missing_value_follows_every_branch(tree):
    model = tree().fit(make_column(1, 2, 3, 8, 9), list("aaabb"))
    with pytest.warns(NearleafWarning, match="missing cell"):
        outputs = model.predict([[nan]]), model.predict_proba([[nan]])
    assert [output.tolist() for output in outputs] == [["a"], [[0.6, 0.4]]]


@each_tree
def test_mostly_missing_rows_have_normalized_probabilities(tree):
    model = tree().fit([[0, nan], [nan, 5], [9, 9]], list("abc"))
    np.testing.assert_allclose(model.predict_proba([[8, nan], [nan, nan]]).sum(axis=1), 1)


@pytest.mark.parametrize("y", [np.array([0, 1]), np.array([False, True]), np.array(["a", "b"], object)])
def test_predict_preserves_label_dtype(y):
    np.testing.assert_array_equal(ID3Classifier().fit([[0], [1]], y).predict([[0], [1]]), y, strict=True)


def test_declared_categorical_feature_has_one_branch_per_code():
    model = ID3Classifier(categorical_features=[0]).fit(make_column(0, 1, 2), list("aba"))
    assert (model.get_n_leaves(), model.get_depth()) == (3, 1)


def test_mutating_x_after_fit_does_not_change_model():
    X = make_column(1.0, 2.0, 3.0, 4.0)
    model = C45Classifier().fit(X, list("aabb"))
    X[:] = 0
    assert model.predict(make_column(1, 4)).tolist() == ["a", "b"]


@each_tree
@pytest.mark.parametrize(
    ("X", "y", "probabilities"),
    [
        (
            [[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]],
            "abba",
            [0.5, 0.5],
        ),  # no single split of XOR has a positive gain
        ([[1, 2]] * 3, "bab", [1 / 3, 2 / 3]),
        ([[1], [2], [3]], "aaa", [1]),
        ([[1]], "a", [1]),
        ([[nan], [nan]], "ab", [0.5, 0.5]),
    ],
)
def test_zero_gain_gives_single_leaf(tree, X, y, probabilities):
    model = tree().fit(X, list(y))
    assert (model.get_n_leaves(), model.get_depth(), model.feature_importances_.any()) == (1, 0, False)
    assert model.predict_proba(X).tolist() == [probabilities] * len(X)
    assert set(model.predict(X)) == {"ab"[np.argmax(probabilities)]}


@pytest.mark.parametrize(("tree", "width"), [(ID3Classifier, 1), (C45Classifier, 30)])
def test_deep_tree_fits_pickles_and_predicts(compiled, tree, width):
    X, y = np.arange(1200 * width)[:, None], np.arange(1200 * width) // width % 2
    model = pickle.loads(pickle.dumps(tree().fit(X, y)))
    assert (model.get_depth(), model.score(X, y)) == (1199, 1)
    with pytest.warns(NearleafWarning):
        np.testing.assert_allclose(model.predict_proba([[nan]]), 0.5)


def test_max_depth(iris):
    assert [ID3Classifier(max_depth=depth).fit(*iris).get_depth() for depth in (1, 3, 10**30)] == [1, 3, 5]


def test_class_weight_matches_sample_weight_at_any_scale(iris):
    X, y = iris
    heavy = y.iloc[-1]
    expected = C45Classifier().fit(X, y, np.where(y == heavy, 4, 1)).predict_proba(X)
    np.testing.assert_array_equal(C45Classifier(class_weight={heavy: 4}).fit(X, y).predict_proba(X), expected)
    tiny = ID3Classifier(class_weight=dict.fromkeys(y, 1e-6)).fit(X, y)
    assert tiny.score(X, y) == ID3Classifier().fit(X, y, np.full(len(y), 1e-6)).score(X, y) == 1


def test_zero_weight_class_is_never_predicted():
    model = ID3Classifier(class_weight={"b": 0}).fit(make_column(1, 2, 3, 4), list("abbc"))
    assert model.predict_proba(make_column(2, 3)).tolist() == [[1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    "parameters",
    [{"confidence": value} for value in (0, 0.6, nan, "high", True)]
    + [{"min_samples_leaf": value} for value in (0, 0.5, True)]
    + [{"max_depth": value} for value in (0, -1, 2.5)]
    + [{"class_weight": value} for value in ("even", {"a": -1}, {"a": 1e308, "b": 1e308})]
    + [{"n_jobs": 0}],
)
def test_invalid_parameter_error_names_parameter(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        C45Classifier(**parameters).fit([[0], [1]], ["a", "b"])


@each_tree
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (np.empty((0, 2)), [], "no rows"),
        (np.empty((2, 0)), [0, 1], "no columns"),
        (pd.DataFrame({"age": [1, np.inf]}), [0, 1], "'age' contains infinity"),
        ([[0], [1]], [0, nan], "labels y contain NaN"),
        (csr_array([[0.0], [1.0]]), [0, 1], "sparse"),
    ],
)
def test_invalid_data_error_names_cause(tree, X, y, cause):
    with pytest.raises(InputError, match=cause):
        tree().fit(X, y)


def test_unfitted_tree_raises_not_fitted_error():
    with pytest.raises(NotFittedError):
        C45Classifier().get_depth()


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy", "neg_log_loss"])
def test_cv_scores_match_grid_search(compiled, iris, scoring):
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    tuned = C45ClassifierCV(cv=folds, scoring=scoring).fit(*iris)
    grid = [{name: [value] for name, value in params.items()} for params in tuned.cv_results_["params"]]
    search = GridSearchCV(C45Classifier(), grid, cv=folds, scoring=scoring).fit(*iris)
    for key in ("split0_test_score", "mean_test_score", "std_test_score"):
        np.testing.assert_allclose(tuned.cv_results_[key], search.cv_results_[key], atol=1e-12)
    assert tuned.best_score_ == pytest.approx(search.best_score_)
    expected = C45Classifier(**tuned.best_params_).fit(*iris)
    np.testing.assert_array_equal(tuned.predict_proba(iris[0]), expected.predict_proba(iris[0]))


def test_tied_scores_select_smaller_tree(iris):
    results = C45ClassifierCV(scoring=lambda estimator, X, y: 1.0).fit(*iris).cv_results_
    assert len(set(results["mean_n_leaves"])) > 1
    assert (np.diff(results["mean_n_leaves"][results["rank_test_score"].argsort()]) >= 0).all()


@pytest.mark.parametrize(
    ("grid_size", "rare_count", "cv", "sampled"),
    [(2, 0, None, True), (30, 0, None, False), (2, 10, None, False), (2, 0, 5, False)],
    ids=["easy", "needs every row", "rare class", "given folds"],
)
def test_search_uses_subsample_only_when_representative(compiled, monkeypatch, grid_size, rare_count, cv, sampled):
    monkeypatch.setattr("nearleaf.model_selection.tree_search.SAMPLE_TRAINING_ROWS", 1_000)
    monkeypatch.setattr("nearleaf.model_selection.tree_search.SAMPLE_VALIDATION_ROWS", 1_000)
    random = np.random.default_rng(0)
    X = random.integers(grid_size, size=(6_000, 2))
    y = random.permutation(grid_size**2).reshape(grid_size, -1)[X[:, 0], X[:, 1]] > grid_size**2 / 2
    model = C45ClassifierCV(cv=cv).fit(X, np.where(np.arange(len(y)) < rare_count, 2, y))
    assert ("split1_test_score" not in model.cv_results_) == sampled
    assert model.model_.tree.node_sample_counts[0] == len(X)


def test_groups_are_passed_to_splitter(iris):
    by_class = C45ClassifierCV(cv=GroupKFold(3)).fit(*iris, groups=iris[1])
    assert by_class.best_score_ == 0


def test_search_preserves_fixed_class_weight(compiled):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 2))
    y = random.random(3000) < np.where(X[:, 0] > 1, 0.3, 0.01)
    model = C45ClassifierCV(class_weight="balanced").fit(X, y)
    assert model.predict(random.normal(size=(500, 2)) / 10 + [2, 0]).mean() > 0.95


def test_weighted_tree_ranks_rare_positives(compiled, reference_dir):
    from sklearn.metrics import roc_auc_score

    table = pd.read_parquet(reference_dir / "data/adult.parquet")
    rich = table.iloc[:, -1] == ">50K"
    kept = ~rich | (np.random.default_rng(0).random(len(table)) < (~rich).sum() / 19 / rich.sum())
    X, y, new = table[kept].iloc[:, :-1], rich[kept], np.arange(kept.sum()) % 3 == 0
    model = C45ClassifierCV(scoring="roc_auc", class_weight="tune").fit(X[~new], y[~new])
    assert model.best_params_["class_weight"] == "balanced"
    assert roc_auc_score(y[new], model.predict_proba(X[new])[:, 1]) >= 0.85
