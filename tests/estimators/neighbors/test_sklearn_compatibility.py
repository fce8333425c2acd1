"""KNeighborsClassifier matches scikit-learn's on every input that it accepts, apart from the order of ties."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearleaf import KNeighborsClassifier, KNeighborsClassifierCV
from nearleaf.runtime.jit import use_compile_mode

pytestmark = pytest.mark.filterwarnings("ignore:Mind that for 0 < p", "ignore:Data was converted to boolean")

ESTIMATOR_CLASSES = KNeighborsClassifier, neighbors.KNeighborsClassifier
RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.random((60, 6)), RANDOM.random((20, 6))
LABELS = RANDOM.choice(["a", "b", "c"], 60)
PARAMS = {
    "seuclidean": {"V": np.arange(1.0, 7)},
    "mahalanobis": {"VI": np.linalg.inv(np.cov(ROWS.T))},
    "pyfunc": {"func": lambda a, b: abs(a - b).max()},
}
BOOLEAN = {"dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"}
NAMES = sorted({*neighbors.VALID_METRICS["brute"], *neighbors.VALID_METRICS["ball_tree"]} - {"precomputed"})


@pytest.fixture(autouse=True)
def interpreted():
    """Disable compilation: the engine tests compare the compiled kernels with the interpreted ones."""
    with use_compile_mode("never"):
        yield


def assert_matches_sklearn(rows, labels, queries, tolerance=1e-7, **params):
    model, reference = (estimator_class(**params).fit(rows, labels) for estimator_class in ESTIMATOR_CLASSES)
    k = reference.n_neighbors
    distances, expected = model.kneighbors(queries)[0], reference.kneighbors(queries, k + 1)[0]
    np.testing.assert_allclose(distances, expected[:, :k], atol=tolerance, rtol=tolerance)
    untied = ~np.isclose(expected[:, k - 1], expected[:, k], atol=tolerance, rtol=tolerance)
    assert untied.any()
    probabilities = reference.predict_proba(queries)[untied]
    np.testing.assert_allclose(model.predict_proba(queries)[untied], probabilities, atol=100 * tolerance)
    np.testing.assert_array_equal(model.predict(queries)[untied], reference.predict(queries)[untied])
    for name in ("classes_", "effective_metric_", "effective_metric_params_", "n_features_in_", "n_samples_fit_"):
        np.testing.assert_equal(getattr(model, name), getattr(reference, name), name)


@parametrize_with_checks([KNeighborsClassifier(), KNeighborsClassifierCV()])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_public_api_includes_sklearn_api():
    model, reference = KNeighborsClassifier(), neighbors.KNeighborsClassifier()
    assert model.get_params().items() >= reference.get_params().items()
    frame = pd.DataFrame(ROWS, columns=list("uvwxyz"))
    public = {name for name in dir(reference.fit(frame, LABELS)) if not name.startswith("_")} - {"radius"}
    assert public <= set(dir(model.fit(frame, LABELS)))
    for name in ("kneighbors", "kneighbors_graph", "predict", "predict_proba", "score"):
        assert inspect.signature(getattr(model, name)).parameters.keys() == (
            inspect.signature(getattr(reference, name)).parameters.keys()
        )


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("metric", NAMES)
def test_every_metric(metric, weights):
    rows, queries = ROWS - 0.3, QUERIES - 0.3
    if metric in BOOLEAN:
        rows, queries = (np.random.default_rng(n).random((n, 200)) < 0.4 for n in (60, 20))
    if metric == "haversine":
        rows, queries = rows[:, :2], queries[:, :2]
    if metric == "nan_euclidean":
        rows, queries = np.where(rows > 0.65, np.nan, rows), np.where(queries > 0.65, np.nan, queries)
    algorithm = "brute" if metric in neighbors.VALID_METRICS["brute"] else "ball_tree"
    params = {"metric": metric, "metric_params": PARAMS.get(metric), "weights": weights, "algorithm": algorithm}
    assert_matches_sklearn(rows, LABELS, queries, **params)


@pytest.mark.parametrize("w", [None, [0, 1, 2, 3, 0.5, 1]])
@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 3])
def test_minkowski(p, w):
    assert_matches_sklearn(ROWS, LABELS, QUERIES, p=p, metric_params={"w": w} if w else None)


def test_infinite_p():
    assert_matches_sklearn(ROWS, LABELS, QUERIES, p=np.inf)


def test_metric_params_p_overrides_p():
    with pytest.warns(SyntaxWarning):
        assert_matches_sklearn(ROWS, LABELS, QUERIES, metric_params={"p": 3})


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "canberra"])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64", "float16", "float32", "object", "longdouble"])
def test_dtypes(dtype, metric):
    rows, queries = ((table * 120).astype(dtype) for table in (ROWS, QUERIES))
    assert_matches_sklearn(rows, LABELS, queries, 1e-5, metric=metric, weights="distance")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", lambda a, b: abs(a - b).sum()])
@pytest.mark.parametrize(
    "container",
    ["csr_matrix", "csr_array", "csc_array", "coo_matrix", "lil_array", "dok_matrix", "bsr_array", "dia_array"],
)
def test_sparse_formats(container, metric):
    rows, queries = (np.where(table < 0.4, 0, table) for table in (ROWS[:12], QUERIES[:3]))
    container = getattr(sparse, container)
    pairs = [(container(rows), container(queries)), (container(rows.astype("f")), queries), (rows, container(queries))]
    for pair in pairs[: 1 if callable(metric) else 3]:
        assert_matches_sklearn(pair[0], LABELS[:12], pair[1], 1e-5, metric=metric, algorithm="brute", n_neighbors=3)


def test_callable_metric():
    def compute_distance(a, b, first):
        return first * abs(a[0] - b[0]) + abs(a - b)[1:].sum()

    assert_matches_sklearn(ROWS, LABELS, QUERIES, metric=compute_distance, metric_params={"first": 3})


def test_precomputed_distances():
    square = pairwise_distances(ROWS)
    assert_matches_sklearn(square, LABELS, pairwise_distances(QUERIES, ROWS), metric="precomputed")
    assert_matches_sklearn(square, LABELS, None, metric="precomputed")
    graph = neighbors.KNeighborsTransformer(n_neighbors=8).fit(ROWS)
    assert_matches_sklearn(graph.transform(ROWS), LABELS, graph.transform(QUERIES), metric="precomputed")
    assert_matches_sklearn(graph.transform(ROWS), LABELS, None, metric="precomputed")
    scores = cross_val_score(KNeighborsClassifier(metric="precomputed"), square, LABELS)
    np.testing.assert_array_equal(scores, cross_val_score(KNeighborsClassifier(), ROWS, LABELS))
    with pytest.raises(ValueError, match="holds only 9"):
        KNeighborsClassifier(10, metric="precomputed").fit(square, LABELS).predict(graph.transform(QUERIES))


def test_none_queries_exclude_self():
    assert_matches_sklearn(ROWS, LABELS, None, weights="distance")
    model, reference = KNeighborsClassifier().fit(ROWS, LABELS), neighbors.KNeighborsClassifier().fit(ROWS, LABELS)
    assert model.score(None, LABELS) == reference.score(None, LABELS)


def test_zero_vector_has_cosine_distance_one():
    rows = [[0, 0], [1, 0], [-1, 0]]
    model = KNeighborsClassifier(3, metric="cosine").fit(rows, [0, 1, 2])
    assert model.kneighbors([[2, 0], [0, 0]])[0].tolist() == [[0, 1, 2], [1, 1, 1]]


@pytest.mark.parametrize("ties", ["first", "include"])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_multioutput_labels(ties, container):
    labels = container(np.column_stack([LABELS, np.where(ROWS[:, 0] < 0.5, "low", "high")]))
    model, reference = (
        KNeighborsClassifier(ties=ties).fit(ROWS, labels),
        neighbors.KNeighborsClassifier().fit(ROWS, labels),
    )
    assert model.outputs_2d_
    np.testing.assert_equal(model.classes_, reference.classes_)
    np.testing.assert_array_equal(model.predict(QUERIES), reference.predict(QUERIES))
    np.testing.assert_equal(model.predict_proba(QUERIES), reference.predict_proba(QUERIES))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_graph(mode, queries):
    model, reference = (
        estimator_class().fit(ROWS, LABELS).kneighbors_graph(queries, 3, mode) for estimator_class in ESTIMATOR_CLASSES
    )
    assert type(model) is type(reference)
    np.testing.assert_allclose(model.toarray(), reference.toarray())


def test_vote_params_can_be_set_after_fit():
    changed = KNeighborsClassifier().fit(ROWS, LABELS).set_params(n_neighbors=9, weights="distance")
    fresh = clone(changed).fit(ROWS, LABELS)
    np.testing.assert_array_equal(changed.predict_proba(QUERIES), fresh.predict_proba(QUERIES))


def test_pipeline_grid_search_in_worker_processes():
    X, y = load_iris(return_X_y=True)
    X = X + np.random.default_rng(0).normal(0, 1e-3, X.shape)  # breaks the ties
    grid = {"kneighborsclassifier__n_neighbors": [1, 7], "kneighborsclassifier__p": [1, 2]}
    model = GridSearchCV(make_pipeline(StandardScaler(), KNeighborsClassifier()), grid, n_jobs=2).fit(X, y)
    reference = GridSearchCV(make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier()), grid).fit(X, y)
    np.testing.assert_array_equal(model.cv_results_["mean_test_score"], reference.cv_results_["mean_test_score"])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), reference.predict(X))


def test_booleans_and_numbers_are_not_scaled(reference_dir):
    table = pd.read_csv(reference_dir / "data/credit-g.csv")
    X, y = pd.get_dummies(table.iloc[:, :-1]), table.iloc[:, -1]
    assert_matches_sklearn(X[:800], y[:800], X[800:], 1e-6)
