import numpy as np
import pytest
from scipy import sparse

from nearleaf import InputError, KNeighborsClassifier
from nearleaf.neighbors import pairwise

RANDOM = np.random.default_rng(0)
ROWS, LABELS = RANDOM.integers(3, size=(70, 2)), RANDOM.integers(3, size=70)
DISTANCES = np.abs(ROWS[:, None] - ROWS).sum(axis=2).astype(float)
GRAPH = sparse.csr_array((DISTANCES.ravel(), np.tile(np.arange(70), 70), np.arange(0, 4901, 70)))  # zeros stored


@pytest.mark.parametrize("weights", [None, np.arange(70) % 3])
@pytest.mark.parametrize(
    ("metric", "rows"),
    [
        ("precomputed", DISTANCES),
        ("precomputed", GRAPH),
        (lambda a, b: abs(a - b).sum(), ROWS),
        (lambda a, b: abs(a - b).sum() - 9, ROWS),  # such as minus a similarity
    ],
)
def test_ties_and_dropped_rows_match_native_metric(each_compile_mode, monkeypatch, metric, rows, weights):
    monkeypatch.setattr(pairwise, "PAIRS_PER_BLOCK", 1000)
    model = KNeighborsClassifier(12, metric=metric, ties="include").fit(rows, LABELS, weights)
    native_model = KNeighborsClassifier(12, metric="manhattan", ties="include", algorithm="brute").fit(
        ROWS, LABELS, weights
    )
    np.testing.assert_array_equal(model.kneighbors(rows)[1], native_model.kneighbors(ROWS)[1])
    np.testing.assert_array_equal(model.predict_proba(rows), native_model.predict_proba(ROWS))


def test_invalid_metric_params_error_quotes_no_training_value():
    with pytest.raises(InputError, match=r"keys \['V'\]") as raised:
        KNeighborsClassifier(1, metric="canberra", metric_params={"V": 1}).fit([[80078, 1], [80078, 2]], [0, 1])
    assert "8007" not in str(raised.value)
    assert raised.value.__suppress_context__


def test_nan_distance_sorts_last():
    model = KNeighborsClassifier(2, metric=lambda a, b: np.nan if b[0] else 7).fit([[1], [0]], [0, 1])
    np.testing.assert_array_equal(model.kneighbors([[0]]), [[[7, np.inf]], [[1, 0]]])


@pytest.mark.parametrize(
    ("rows", "params", "message"),
    [
        (DISTANCES[:, :5], {"metric": "precomputed"}, "must be square"),
        (-DISTANCES, {"metric": "precomputed"}, "Negative values"),
        (DISTANCES, {"metric": "precomputed", "scale": "range"}, "no scale or feature_weights"),
        (ROWS, {"metric": "canberra", "metric_params": {"V": 1}}, "is invalid for X or metric_params"),
    ],
)
def test_invalid_input_raises_input_error(rows, params, message):
    with pytest.raises(InputError, match=message):
        KNeighborsClassifier(**params).fit(rows, LABELS)
