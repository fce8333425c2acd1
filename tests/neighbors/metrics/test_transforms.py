import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearleaf import InputError, KNeighborsClassifier

RANDOM = np.random.default_rng(0)
UNITS = np.array([1e-5, 1, 1e6, 30])
ROWS = (RANDOM.standard_normal((80, 4)) @ RANDOM.random((4, 4)) + 1000) * UNITS
INVERSE = np.linalg.inv(np.cov(ROWS.T / UNITS[:, None])) / np.outer(UNITS, UNITS)
PARAMS = {"sqeuclidean": {}, "correlation": {}, "seuclidean": {"V": ROWS.var(axis=0)}, "mahalanobis": {"VI": INVERSE}}


@pytest.mark.parametrize("metric", PARAMS)
def test_distances_match_scipy_for_any_units_and_batch_size(metric):
    model = KNeighborsClassifier(metric=metric, metric_params=PARAMS[metric]).fit(ROWS, np.arange(80) % 3)
    distances = model.kneighbors(ROWS)[0]
    expected = np.sort(cdist(ROWS, ROWS, metric, **PARAMS[metric]))[:, :5]
    np.testing.assert_allclose(distances, expected, rtol=1e-9, atol=1e-15)
    assert not distances[:, 0].any()
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(np.vstack([copy.kneighbors([row])[0] for row in ROWS]), distances)


def test_haversine_crosses_the_date_line():
    coordinates = np.radians([[0, 179], [0, -170], [90, 0], [0, 1]])
    distances, rows = (
        KNeighborsClassifier(4, metric="haversine").fit(coordinates, range(4)).kneighbors(np.radians([[0, -179]]))
    )
    assert rows.tolist() == [[0, 1, 2, 3]]
    np.testing.assert_allclose(np.degrees(distances), [[2, 9, 90, 180]], rtol=1e-7)


def test_constant_row_has_correlation_distance_one():
    model = KNeighborsClassifier(2, metric="correlation").fit([[1, 2, 4], [3, 1, 0]], [0, 1])
    assert model.kneighbors([[0.1, 0.1, 0.1]])[0].tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("haversine", None, "needs 2 columns"),
        ("seuclidean", None, r"needs metric_params\['V'\]"),
        ("seuclidean", {"V": [1, 0, 1, 1]}, "above 0"),
        ("mahalanobis", {"VI": np.eye(3)}, r"in shape \(4, 4\)"),
        ("mahalanobis", {"VI": np.diag([1, -1, 1, 1])}, "positive semi-definite"),
        ("mahalanobis", {"vi": np.eye(4)}, "takes no metric_params 'vi'"),
    ],
)
def test_invalid_metric_params_raise_input_error(metric, params, message):
    with pytest.raises(InputError, match=message):
        KNeighborsClassifier(metric=metric, metric_params=params).fit(ROWS, np.arange(80) % 3)
