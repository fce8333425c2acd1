import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import PredefinedSplit

from nearleaf import C45ClassifierCV, InputError, KNeighborsClassifierCV

X, Y = make_classification(45, 4, flip_y=0.2, random_state=0)
FOLD = np.arange(45) % 3

pytestmark = pytest.mark.parametrize("estimator_class", [KNeighborsClassifierCV, C45ClassifierCV])


@pytest.mark.parametrize("cv", [[(i != FOLD, i == FOLD) for i in range(3)], PredefinedSplit(FOLD)])
def test_cv_indices_include_zero_weight_rows(estimator_class, cv):
    kept = np.arange(45) % 4 > 0
    scores = estimator_class(cv=cv).fit(X, Y, kept).cv_results_["mean_test_score"]
    expected = estimator_class(cv=PredefinedSplit(FOLD[kept])).fit(X[kept], Y[kept]).cv_results_["mean_test_score"]
    assert scores.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("parameters", "fit_params", "message"),
    [
        ({"cv": [([0, 1, 2], [3, 500])]}, {}, "integer indices below n_samples=45"),
        ({"cv": 0}, {"groups": FOLD}, "at least 2 folds"),
        ({}, {"groups": [1, 2]}, r"one label per row, in shape \(45,\)"),
        ({}, {"groups": [1] * 45}, "only one group"),
        ({}, {"groups": ["a", "b", None] * 15}, "groups is missing in 15 rows"),
        ({"scoring": lambda model, X, y: 1}, {"sample_weight": FOLD + 1}, "scoring must accept sample_weight"),
    ],
)
def test_invalid_cv_groups_or_scoring_raises(estimator_class, parameters, fit_params, message):
    with pytest.raises(InputError, match=message):
        estimator_class(**parameters).fit(X, Y, **fit_params)
