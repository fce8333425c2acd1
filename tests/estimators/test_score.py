from datetime import date

import numpy as np
import pandas as pd
import pytest

from nearleaf import ID3Classifier, InputError, KNeighborsClassifier

X = [[0], [1], [2], [3]]


@pytest.mark.parametrize("model", [KNeighborsClassifier(1), ID3Classifier()])
@pytest.mark.parametrize(
    "y",
    [
        np.array([0, 0, 1, 1], object),
        np.array([b"a", b"a", b"b", b"b"]),
        np.array([date(2020, 1, day) for day in (1, 1, 2, 2)]),
        pd.cut(pd.Series([1, 2, 8, 9]), 2),
    ],
)
def test_score_accepts_every_label_type(model, y):
    assert model.fit(X, y).score([[0], [1], [2], [0]], y, [1, 1, 1, 2]) == 0.6


def test_multioutput_score_is_subset_accuracy():
    model = KNeighborsClassifier(1).fit(X, [[0, 5], [1, 6], [2, 7], [0, 5]])
    assert model.score(X, [[0, 5], [1, 6], [2, 7], [0, 6]]) == 0.75


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (list("0011"), None, "mix of text and numbers"),
        ([0], None, "4 rows and 1 labels"),
        ([[0, 0]] * 4, None, "y has 2 columns"),
        ([0, 0, 1, 1], [0] * 4, "sample_weight is zero"),
    ],
)
def test_score_rejects_invalid_labels(y, weights, message):
    with pytest.raises(InputError, match=message):
        ID3Classifier().fit(X, [0, 0, 1, 1]).score(X, y, weights)
