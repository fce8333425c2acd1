"""Small inputs on which approximate distances or unstable ordering return wrong neighbors."""

import numpy as np
import pytest

from nearleaf import KNeighborsClassifier

pytestmark = [
    pytest.mark.usefixtures("each_compile_mode"),
    pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"]),
]


@pytest.mark.parametrize("batch_size", [1, 5000])
def test_large_offset_preserves_small_differences(algorithm, batch_size):
    X, queries = np.zeros((4, 16)), np.zeros((batch_size, 16))
    X[:, 0], queries[:, 0] = 1.7e9 + np.array([0, 3, 7, 12]), 1.7e9 + 6
    distances, rows = KNeighborsClassifier(1, algorithm=algorithm).fit(X, range(4)).kneighbors(queries)
    assert (set(distances.ravel()), set(rows.ravel())) == ({1}, {2})


def test_duplicate_row_has_zero_distance(algorithm):
    X = np.random.default_rng(0).normal(size=(100, 20)) + 100
    assert not KNeighborsClassifier(1, algorithm=algorithm).fit(X, [0] * 100).kneighbors(X.copy())[0].any()


def test_extreme_magnitudes_do_not_overflow_or_underflow(algorithm):
    assert KNeighborsClassifier(1, algorithm=algorithm).fit([[3e200], [1e200]], [0, 1]).predict([[0]]) == [1]
    model = KNeighborsClassifier(2, weights="distance", algorithm=algorithm).fit([[1e-200], [3e-200]], [0, 1])
    assert model.predict_proba([[0]])[0] == pytest.approx([0.75, 0.25])


def test_ties_are_ordered_by_training_index(algorithm):
    model = KNeighborsClassifier(3, algorithm=algorithm).fit([[1], [-1]] * 20, [0, 1] * 20)
    assert model.kneighbors([[0]], return_distance=False).tolist() == [[0, 1, 2]]


def test_self_exclusion_uses_row_index(algorithm):
    model = KNeighborsClassifier(1, algorithm=algorithm).fit([[0], [0], [0], [9]], range(4))
    assert model.kneighbors(return_distance=False).ravel().tolist() == [1, 0, 0, 0]
