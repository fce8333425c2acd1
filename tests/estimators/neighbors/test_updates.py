"""After any sequence of `partial_fit` and `remove_rows`, an estimator equals one fitted on the remaining rows."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

import nearleaf
from nearleaf import InputError, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, RadiusNeighborsClassifier
from nearleaf.models.decision import DecisionRule
from nearleaf.neighbors import segments
from tests.naive import distance as naive

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(segments, "MIN_SEGMENT_ROWS", 2)
    monkeypatch.setattr(segments, "SIZE_RATIO", 2)


def apply_updates(model, X, y, sample_weight, rng):
    """Feed all rows to `model` in random batches, removing some on the way. Yield the live indices at random times."""
    live, stop = np.arange(0), 0
    while stop < X.shape[0]:
        batch = slice(stop, stop := min(X.shape[0], stop + (rng.integers(1, 6) if stop else 25)))
        options = {} if sample_weight is None else {"sample_weight": sample_weight[batch]}
        model.partial_fit(X[batch], y[batch], **options)
        live = np.append(live, np.arange(batch.start, batch.stop))
        removed = rng.choice(live, rng.integers(4) if len(live) > 15 else 0, replace=False)
        model.remove_rows(removed)
        live = np.setdiff1d(live, removed)
        if rng.random() < 0.4 or stop == X.shape[0]:
            yield live


def save_to_bytes(model):
    nearleaf.save(model, file := io.BytesIO())
    return file.getvalue()


@given(seed=st.integers(0, 1 << 30), metric=st.sampled_from(["euclidean", "manhattan", "cosine"]))
@settings(max_examples=12)
def test_searches_match_naive_reference(seed, metric):
    rng = np.random.default_rng(seed)
    rows, queries = np.split(rng.integers(-2, 3, (63, 3)).astype(np.float64), [60])
    matrix, model = naive.compute_distances(rows, queries, metric), NearestNeighbors(metric=metric)
    for live in apply_updates(model, rows, np.zeros(60), None, rng):
        order = live[matrix[:, live].argsort(axis=1, kind="stable")]
        distances, indices = model.kneighbors(queries)
        np.testing.assert_array_equal(indices, order[:, :5])
        np.testing.assert_array_equal(distances, np.take_along_axis(matrix, indices, axis=1))
        for query, result in enumerate(model.radius_neighbors(queries, distances[:, -1])[1]):
            assert result.tolist() == [row for row in order[query] if matrix[query, row] <= distances[query, -1]]


def make_table(table_type, rng):
    numbers = rng.integers(4, size=(50, 3)).astype(np.float64)
    if table_type == "sparse":
        return sparse.csr_array(numbers)
    if table_type == "numbers":
        return numbers
    numbers[rng.integers(50, size=3), 0] = np.nan
    if table_type == "missing":
        return numbers
    frame = pd.DataFrame(numbers, columns=["a", "b", "c"])
    frame["color"] = rng.choice(np.array([*"mmmnnnzZab", None]), 50)
    frame["late"] = [None] * 30 + [*rng.choice(["x", "y"], 20)]
    return frame


@pytest.mark.parametrize("table_type", ["numbers", "sparse", "missing", "categories"])
@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(ties="include", class_weight="balanced"),
        KNeighborsClassifier(weights="distance", scale="standard", feature_weights="gain"),
        KNeighborsRegressor(ties="include", metric="manhattan"),
        RadiusNeighborsClassifier(2, outlier_label="most_frequent"),
    ],
    ids=["ties", "scaled", "regressor", "radius"],
)
@given(seed=st.integers(0, 1 << 30), is_weighted=st.booleans())
@settings(max_examples=3)
def test_predictions_match_refit(estimator, table_type, seed, is_weighted):
    rng = np.random.default_rng(seed)
    X, y, model = make_table(table_type, rng), rng.geometric(0.4, 50) * rng.choice([-1, 1], 50), clone(estimator)
    weights = rng.choice([0.1, 0.5, 2], 50) if is_weighted and hasattr(model, "kneighbors") else None
    queries = X[:8].copy()
    if table_type == "numbers":
        queries[0, 1] = np.nan if seed % 2 else 0
    for live in apply_updates(model, X, y, weights, rng):
        rows = X.iloc[live] if table_type == "categories" else X[live]
        expected = clone(estimator).fit(rows, y[live], *([] if weights is None else [weights[live]]))
        method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
        for each in (queries, None):
            np.testing.assert_array_equal(getattr(model, method)(each), getattr(expected, method)(each))
        np.testing.assert_equal(getattr(model, "classes_", None), getattr(expected, "classes_", None))
        assert model.model_.schema.categories == expected.model_.schema.categories
    for copy in (nearleaf.load(io.BytesIO(save_to_bytes(model))), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(queries), expected.predict(queries))


def test_search_skips_a_removed_cluster():
    model = NearestNeighbors(n_neighbors=2).fit(np.arange(400)[:, None]).remove_rows(range(90))
    assert model.kneighbors([[0], [399]], return_distance=False).tolist() == [[90, 91], [399, 398]]


def test_indices_are_never_reused():
    model = KNeighborsRegressor(1).fit([[0], [1], [2], [3]], [0, 1, 2, 3], [1, 1, 1, 0]).remove_rows(2)
    model = nearleaf.load(io.BytesIO(save_to_bytes(model))).partial_fit([[8], [9]], [8, 9], [0, 1])
    assert model.kneighbors([[9]], 3)[1].tolist() == [[5, 1, 0]]
    assert model.kneighbors_graph([[9]]).shape == (1, model.n_samples_fit_) == (1, 6)


def test_added_rows_are_copied_and_not_rounded():
    model, row = NearestNeighbors(n_neighbors=1).fit(np.zeros((3, 1), np.uint8)), np.array([[-0.1]])
    model.partial_fit(row)
    row[:] = 5
    assert [result.item() for result in model.kneighbors([[-0.1]])] == [0, 3]


def test_new_ordered_category_takes_its_rank():
    sizes = pd.DataFrame({"size": pd.Categorical(["S", "L", "M"], ["S", "M", "L"], ordered=True)})
    model = NearestNeighbors(n_neighbors=3).fit(sizes[:2].apply(lambda column: column.cat.remove_unused_categories()))
    with pytest.raises(InputError, match="'M' has no rank"):
        model.partial_fit({"size": ["M"]})
    np.testing.assert_equal(model.partial_fit(sizes[2:]).kneighbors(sizes), clone(model).fit(sizes).kneighbors(sizes))


@pytest.mark.parametrize("categorical_features", ["zip", [-1], [False, True]])
def test_declared_column_without_values_becomes_categorical(categorical_features):
    frame = pd.DataFrame({"age": [30, 41, 25, 38, 52], "zip": [np.nan, np.nan, 100, 200, 900]})
    model = NearestNeighbors(categorical_features=categorical_features)
    expected = clone(model).fit(frame).kneighbors(frame)
    model.fit(frame[:2]).partial_fit(frame[2:][["zip", "age"]])
    np.testing.assert_equal(model.kneighbors(frame), expected)


def test_learned_metric_matches_refit_and_keeps_no_removed_value():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 3)), rng.integers(2, size=80)
    X[0, 0] = 1234.5678  # the maximum, and so a knot of the transform
    model = KNeighborsClassifier(metric="manhattan", feature_weights="learned").fit(X[:60], y[:60])
    assert X[0, 0] in model.model_.fitted_metric.transform.knots
    contents = save_to_bytes(model.partial_fit(X[60:], y[60:]).remove_rows(0))
    assert X[0, 0].tobytes() not in contents
    expected = clone(model).fit(X[1:], y[1:]).kneighbors(X)[0]
    np.testing.assert_array_equal(nearleaf.load(io.BytesIO(contents)).kneighbors(X)[0], expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("serialize", [save_to_bytes, pickle.dumps])
def test_distances_to_removed_row_are_not_serialized(serialize, convert):
    distances = np.random.default_rng(0).random((8, 8))
    model = NearestNeighbors(n_neighbors=3, metric="precomputed").fit(convert(distances))
    traces = [distance.tobytes() for distance in (*distances[0], *distances[:, 0])]
    assert all(trace in serialize(model) for trace in traces)
    contents = serialize(model.remove_rows(0))
    assert not any(trace in contents for trace in traces)
    expected = clone(model).fit(distances[1:, 1:]).kneighbors()[1] + 1
    for each in (model, nearleaf.load(io.BytesIO(save_to_bytes(model)))):
        np.testing.assert_array_equal(each.kneighbors()[1], expected)


def test_threshold_follows_its_class():
    model = KNeighborsClassifier(3).fit([[0], [1], [2]], ["m", "m", "z"])
    model.model_ = replace(model.model_, decision=DecisionRule(positive=1, threshold=0.3))
    assert model.partial_fit([[50]], ["a"]).predict([[0]]).tolist() == ["z"]
    with pytest.raises(InputError, match="last row of class 'z'"):
        model.remove_rows(2)


@pytest.mark.parametrize("scale", [None, "standard"])
@pytest.mark.parametrize("serialize", [save_to_bytes, pickle.dumps])
def test_removed_row_is_not_serialized(serialize, scale):
    frame = pd.DataFrame({"customer_id": [f"c{row}" for row in range(40)], "income": np.arange(40) % 7 + 0.5})
    added = pd.DataFrame({"customer_id": ["secret"], "income": [1234.5678]})
    if scale:
        frame["city"], added["city"] = "Oslo", "Nuuk"
    model = KNeighborsClassifier(scale=scale).fit(pd.concat([added, frame]), ["rare"] + ["a", "b"] * 20)
    model.partial_fit(added, ["rare"])
    traces = [b"secret", np.float64(1234.5678).tobytes(), *([b"Nuuk"] if scale else [])]
    assert all(trace in serialize(model) for trace in traces)
    contents = serialize(model.remove_rows([0, 41]))
    assert not any(trace in contents for trace in (*traces, b"rare", "rare".encode("utf-32-le")))


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda model: model.remove_rows([0, 7]), "no row with the index 7"),
        (lambda model: model.remove_rows(1), "no row with the index 1"),
        (lambda model: model.remove_rows(-1), "no row with the index -1"),
        (lambda model: model.remove_rows([0.5]), "integers, not 0.5"),
        (lambda model: model.remove_rows([True, False]), "flatnonzero"),
        (lambda model: model.remove_rows([0, 2]), "Cannot remove all 2 rows"),
        (lambda model: model.partial_fit([[1, 2, 3]], ["a"]), "X has 3 features"),
        (lambda model: model.partial_fit([[1, 2], [3]], ["a", "a"]), "lengths"),
        (lambda model: model.partial_fit([[1, np.nan]], ["new"]), "needs complete numbers"),
        (lambda model: model.partial_fit([[1, np.inf]], ["new"]), "infinity"),
        (lambda model: model.partial_fit([[1, 2]], [4]), "mix text and numbers"),
        (lambda model: model.partial_fit([[1, 2]], ["a", "b"]), "inconsistent numbers"),
    ],
)
def test_failed_update_changes_nothing(update, message):
    model = KNeighborsClassifier(1, metric="cosine").fit([[0, 1], [1, 1], [1, 0]], ["a", "b", "c"]).remove_rows(1)
    before = save_to_bytes(model)
    with pytest.raises(InputError, match=message):
        update(model)
    assert save_to_bytes(model) == before


@pytest.mark.parametrize("scale", [None, "range"])
def test_concurrent_search_sees_whole_updates(scale):
    """Each update adds two equal rows with opposite targets, so a query's tied rows always average 0."""
    model = KNeighborsRegressor(1, ties="include", scale=scale).fit([[0], [0], [9], [9]], [1, -1, 1, -1])

    def add_pairs(value):
        for _ in range(40):
            model.partial_fit([[0], [0]], [value, -value])

    with ThreadPoolExecutor(3) as pool:
        writers, predictions = [pool.submit(add_pairs, value) for value in (2, 3)], []
        while not predictions or not all(writer.done() for writer in writers):
            predictions.append(model.predict([[0]]).item())
    assert [writer.result() for writer in writers] == [None, None]
    assert set(predictions) == {0}
    assert model.n_samples_fit_ == 164
