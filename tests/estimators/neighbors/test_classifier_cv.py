import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, StratifiedKFold

from nearleaf import InputError, KNeighborsClassifier, KNeighborsClassifierCV
from nearleaf.runtime.jit import use_compile_mode

ROWS, LABELS = make_classification(60, 5, flip_y=0.1, random_state=0)
FIXED_METRIC = {"metric": "euclidean", "scale": None, "feature_weights": None}


@pytest.fixture(autouse=True)
def interpreted():
    with use_compile_mode("never"):
        yield


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "matthews_corrcoef"])
def test_cv_scores_match_grid_search(scoring):
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    model = KNeighborsClassifierCV([1, 4, 9], cv=folds, scoring=scoring).fit(ROWS, LABELS)
    grid = [{name: [value] for name, value in params.items()} for params in model.cv_results_["params"]]
    search = GridSearchCV(KNeighborsClassifier(ties="include"), grid, cv=folds, scoring=scoring).fit(ROWS, LABELS)
    for key in ("split0_test_score", "split2_test_score", "mean_test_score", "std_test_score"):
        np.testing.assert_allclose(model.cv_results_[key], search.cv_results_[key], atol=1e-12)
    assert model.best_score_ == pytest.approx(search.best_score_)


def test_default_cv_is_leave_one_out():
    model = KNeighborsClassifierCV(range(1, 4), weights="uniform", **FIXED_METRIC).fit(ROWS, LABELS)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 2, 3]}, cv=LeaveOneOut()).fit(ROWS, LABELS)
    assert model.cv_results_["params"] == search.cv_results_["params"]
    np.testing.assert_allclose(model.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])


def test_best_candidate_is_refitted_on_all_rows():
    table = pd.DataFrame(ROWS).add_prefix("x").assign(sign=np.where(ROWS[:, 0] > 0, "+", None))
    model = KNeighborsClassifierCV().fit(table, LABELS)
    assert model.best_params_.keys() == {"n_neighbors", "weights", "metric", "scale", "feature_weights"}
    best = pd.DataFrame(model.cv_results_).iloc[model.best_index_]
    assert (best.params, best.mean_test_score, best.rank_test_score) == (model.best_params_, model.best_score_, 1)
    plain = KNeighborsClassifier(**model.best_params_, ties="include").fit(table, LABELS)
    np.testing.assert_array_equal(model.predict_proba(table), plain.predict_proba(table))


def test_fixed_class_weight_weights_score():
    rare = (ROWS[:, 0] > 0.5) & (LABELS == 1)
    weighted, balanced = (
        KNeighborsClassifierCV(class_weight="balanced", scoring=scoring, **FIXED_METRIC).fit(ROWS, rare).cv_results_
        for scoring in (None, "balanced_accuracy")
    )
    np.testing.assert_allclose(weighted["mean_test_score"], balanced["mean_test_score"])


def test_groups_are_passed_to_splitter():
    twice = np.repeat(np.arange(60), 2)
    model = KNeighborsClassifierCV(1, **FIXED_METRIC)
    assert model.fit(ROWS[twice], LABELS[twice]).best_score_ == 1
    assert model.set_params(cv=GroupKFold(3)).fit(ROWS[twice], LABELS[twice], groups=twice).best_score_ < 0.95


def test_flat_feature_weights_are_fixed_and_nested_are_candidates():
    assert (
        "feature_weights" not in KNeighborsClassifierCV(feature_weights=[1, 0, 1, 0, 1]).fit(ROWS, LABELS).best_params_
    )
    rows = np.column_stack([ROWS[:, 0], LABELS])
    model = KNeighborsClassifierCV(feature_weights=[[1, 0], [0, 1]]).fit(rows, LABELS)
    assert model.best_params_["feature_weights"] == [0, 1]


@pytest.mark.parametrize("cv", [None, 3])
def test_default_candidates_depend_on_input(cv):
    def get_candidates(name, rows, **params):
        return set(KNeighborsClassifierCV([1, 3], cv=cv, **params).fit(rows, LABELS[:20]).cv_results_[f"param_{name}"])

    assert get_candidates("metric", sparse.csr_array(ROWS[:20].clip(0)), feature_weights=None) == {
        "cosine",
        "euclidean",
    }
    assert get_candidates("metric", ROWS[:20], p=3) == {"minkowski"}
    assert get_candidates("scale", ROWS[:20]) == {"standard", "range", None}
    assert get_candidates("scale", pairwise_distances(ROWS[:20]), metric="precomputed") == {None}


@pytest.mark.parametrize("row_count", [1, 2, 4])
def test_n_neighbors_is_capped_unless_fixed(row_count):
    rows, labels = ROWS[:row_count], np.arange(row_count) % 2
    model = KNeighborsClassifierCV().fit(rows, labels)
    assert max(model.cv_results_["param_n_neighbors"]) == max(1, row_count - 1)
    assert set(model.predict(ROWS)) <= set(labels)
    with pytest.raises(InputError, match=r"n_neighbors ?= ?5"):
        KNeighborsClassifierCV(5).fit(rows, labels).predict(rows)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": []}, "n_neighbors lists no values"),
        ({"n_neighbors": [3, 0]}, "n_neighbors must be an integer"),
        ({"n_neighbors": [3, None]}, "n_neighbors must be an integer"),
        ({"scale": ["standard", "robust"]}, "scale must be one of"),
        ({"cv": 1}, "cv must be at least 2"),
    ],
)
def test_invalid_parameter_error_names_parameter(params, message):
    with pytest.raises(InputError, match=message):
        KNeighborsClassifierCV(**params).fit(ROWS, LABELS)
