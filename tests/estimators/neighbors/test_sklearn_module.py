"""The neighbors estimators match scikit-learn's, and its consumers of neighbors accept them."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.manifold import Isomap
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearleaf

pytestmark = pytest.mark.filterwarnings("ignore:Data was converted to boolean")

CLASS_NAMES = [
    "NearestNeighbors",
    "KNeighborsTransformer",
    "KNeighborsRegressor",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
]
RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.random((60, 6)), RANDOM.random((20, 6))
LABELS, VALUES = RANDOM.integers(3, size=60), RANDOM.normal(size=60)
METRIC_PARAMS = {
    "seuclidean": {"V": np.arange(1.0, 7)},
    "mahalanobis": {"VI": np.linalg.inv(np.cov(ROWS.T))},
    "pyfunc": {"func": lambda a, b: abs(a - b).max()},
}
BOOLEAN_METRICS = {"dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"}
METRICS = sorted(
    {*neighbors.VALID_METRICS["brute"], *neighbors.VALID_METRICS["ball_tree"]} - {"precomputed", "sokalmichener"}
)


def fit_both(class_name, rows, y=None, **params):
    return [getattr(module, class_name)(**params).fit(rows, y) for module in (nearleaf, neighbors)]


def find_radius_in_gap(distances):
    """Return a radius near the median of `distances` that rounding cannot move any of them across."""
    values = np.unique(distances.round(5))
    return (values[len(values) // 2] + values[len(values) // 2 - 1]) / 2


def assert_graphs_equal(actual, expected, tolerance=1e-7):
    assert type(actual) is type(expected)
    actual, expected = actual.sorted_indices(), expected.sorted_indices()
    np.testing.assert_array_equal(actual.indptr, expected.indptr)
    np.testing.assert_array_equal(actual.indices, expected.indices)
    np.testing.assert_allclose(actual.data, expected.data, atol=tolerance)


def assert_searches_match(rows, queries, tolerance=1e-7, **params):
    model, reference = fit_both("NearestNeighbors", rows, **params)
    for X in (queries, None):
        expected = reference.kneighbors(X)[0]
        np.testing.assert_allclose(model.kneighbors(X)[0], expected, atol=tolerance)
        radius = find_radius_in_gap(reference.kneighbors(X, 30)[0])
        graphs = (each.radius_neighbors_graph(X, radius, "distance") for each in (model, reference))
        assert_graphs_equal(*graphs, tolerance)


@parametrize_with_checks([getattr(nearleaf, name)() for name in CLASS_NAMES])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("class_name", CLASS_NAMES)
def test_public_api_includes_sklearn_api(class_name):
    model, reference = fit_both(class_name, pd.DataFrame(ROWS, columns=list("uvwxyz")), LABELS)
    assert model.get_params().items() >= reference.get_params().items()
    unused_params = {"radius", "n_neighbors"} - reference.get_params().keys()
    for name in {name for name in dir(reference) if not name.startswith("_")} - unused_params:
        if inspect.ismethod(expected := getattr(reference, name)) and not name.startswith("set_"):
            actual_names = list(inspect.signature(getattr(model, name)).parameters)
            expected_names = list(inspect.signature(expected).parameters)
            assert actual_names[: len(expected_names)] == expected_names
        elif not callable(expected):
            np.testing.assert_equal(getattr(model, name), expected, name)


@pytest.mark.parametrize("metric", METRICS)
def test_searches_match_for_each_metric(metric):
    rows, queries = (ROWS[:, :2], QUERIES[:, :2]) if metric == "haversine" else (ROWS, QUERIES)
    if metric in BOOLEAN_METRICS:
        rows, queries = np.split(np.random.default_rng(1).random((80, 24)) < 0.5, [60])
    assert_searches_match(rows, queries, metric=metric, metric_params=METRIC_PARAMS.get(metric))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.uint8, np.int64])
def test_searches_match_for_each_dtype(dtype):
    offset = 0 if dtype is np.uint8 else 100
    assert_searches_match((ROWS * 200 - offset).astype(dtype), (QUERIES * 200 - offset).astype(dtype), 1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("make_sparse", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix])
def test_searches_match_for_each_sparse_format(make_sparse, metric):
    assert_searches_match(make_sparse(ROWS * (ROWS > 0.2)), make_sparse(QUERIES * (QUERIES > 0.2)), metric=metric)


def test_searches_match_for_precomputed_distances():
    assert_searches_match(pairwise_distances(ROWS), pairwise_distances(QUERIES, ROWS), metric="precomputed")
    transformer = neighbors.KNeighborsTransformer(n_neighbors=40).fit(ROWS)
    assert_searches_match(transformer.transform(ROWS), transformer.transform(QUERIES), metric="precomputed")


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("class_name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_transformers_match(class_name, mode):
    model, reference = fit_both(class_name, ROWS, mode=mode)
    assert_graphs_equal(model.transform(QUERIES), reference.transform(QUERIES))
    assert_graphs_equal(model.fit_transform(ROWS), reference.fit_transform(ROWS))
    np.testing.assert_array_equal(model.get_feature_names_out(), reference.get_feature_names_out())


@pytest.mark.parametrize("y", [VALUES, VALUES[:, None], np.c_[VALUES, LABELS]], ids=["vector", "column", "two columns"])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("class_name", ["KNeighborsRegressor", "RadiusNeighborsRegressor"])
def test_regressors_match(class_name, weights, y):
    model, reference = fit_both(class_name, ROWS, y, weights=weights, algorithm="kd_tree")
    for queries in (QUERIES, ROWS[:5], None):
        np.testing.assert_allclose(model.predict(queries), reference.predict(queries), strict=True)


def test_radius_regressor_predicts_nan_without_neighbors():
    model = nearleaf.RadiusNeighborsRegressor().fit([[0], [1]], [2, 4])
    with pytest.warns(UserWarning, match="no neighbors within specified radius"):
        np.testing.assert_array_equal(model.predict([[0], [5]]), [3, np.nan])


@pytest.mark.filterwarnings("ignore:Outlier label")
@pytest.mark.parametrize("y", [LABELS, np.c_[LABELS, LABELS % 2]], ids=["one output", "two outputs"])
@pytest.mark.parametrize("outlier_label", ["most_frequent", 1, -1])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
def test_radius_classifier_matches(weights, outlier_label, y):
    params = {"radius": 0.45, "weights": weights, "outlier_label": outlier_label, "algorithm": "kd_tree"}
    model, reference = fit_both("RadiusNeighborsClassifier", ROWS, y, **params)
    assert min(map(len, model.radius_neighbors(QUERIES)[1])) == 0
    for queries in (QUERIES, ROWS[:5], None):
        np.testing.assert_array_equal(model.predict(queries), reference.predict(queries))
        for actual, expected in zip(model.predict_proba(queries), reference.predict_proba(queries), strict=True):
            np.testing.assert_allclose(actual, expected)


def test_radius_classifier_rejects_outliers_and_invalid_labels():
    with pytest.raises(nearleaf.InputError, match=r"test samples 1 within radius=1\.0"):
        nearleaf.RadiusNeighborsClassifier().fit([[0]], ["a"]).predict([[0], [5]])
    for label in (1, [["a"]]):
        with pytest.raises(TypeError, match="outlier_label"):
            nearleaf.RadiusNeighborsClassifier(outlier_label=label).fit([[0]], ["a"])


@pytest.mark.parametrize(
    ("sampler_name", "parameter"),
    [
        ("over_sampling.SMOTE", "k_neighbors"),
        ("over_sampling.ADASYN", "n_neighbors"),
        ("under_sampling.EditedNearestNeighbours", "n_neighbors"),
    ],
)
def test_imbalanced_learn_resamples_identically(sampler_name, parameter):
    module_name, class_name = sampler_name.split(".")
    sampler_class = getattr(pytest.importorskip(f"imblearn.{module_name}"), class_name)
    X, y = make_blobs([150, 30], cluster_std=3, random_state=0)
    seed = {"random_state": 0} if module_name == "over_sampling" else {}
    actual, expected = (
        sampler_class(**{parameter: module.NearestNeighbors(n_neighbors=6)}, **seed).fit_resample(X, y)
        for module in (nearleaf, neighbors)
    )
    assert len(actual[1]) != len(y)
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(
    ("class_name", "params", "consumer", "attribute"),
    [
        ("RadiusNeighborsTransformer", {"radius": 0.5}, DBSCAN(0.5, metric="precomputed"), "labels_"),
        ("KNeighborsTransformer", {"n_neighbors": 50}, Isomap(n_neighbors=50, metric="precomputed"), "dist_matrix_"),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 10},
            neighbors.LocalOutlierFactor(10, metric="precomputed"),
            "negative_outlier_factor_",
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 50},
            SpectralClustering(3, affinity="precomputed_nearest_neighbors", n_neighbors=50, random_state=0),
            "labels_",
        ),
    ],
    ids=["DBSCAN", "Isomap", "LocalOutlierFactor", "SpectralClustering"],
)
def test_graph_consumers_give_the_same_results(class_name, params, consumer, attribute):
    X, _ = make_blobs(120, random_state=0)
    actual, expected = (
        getattr(make_pipeline(getattr(module, class_name)(**params), consumer).fit(X)[-1], attribute)
        for module in (nearleaf, neighbors)
    )
    assert len(np.unique(actual)) > 2
    np.testing.assert_allclose(actual, expected)
