"""KNeighborsClassifier on raw tables, weights and invalid input."""

import runpy
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from nearleaf import InputError, KNeighborsClassifier, NearleafWarning
from nearleaf.models import knn
from nearleaf.runtime.jit import use_compile_mode
from tests.naive import distance as naive

NAN = np.nan
CUSTOMERS = {
    "plan": ["basic", "plus", "basic", None, "pro", "plus"],
    "spend": [10.0, 25.0, None, 40.0, 90.0, 30.0],
    "active": [True, False, True, True, False, False],
    "since": [date(2020, 1, 1) + timedelta(days) for days in (0, 10, 400, 30, 900, 20)],
}
CHURNED = ["no", "yes", "no", "no", "yes", "yes"]


@pytest.fixture(autouse=True)
def interpreted():
    with use_compile_mode("never"):
        yield


def test_iris_example_output(examples, capsys):
    runpy.run_path(examples / "iris.py")
    printed = capsys.readouterr().out
    assert "34 of 38 (0.8947)" in printed
    assert "virginica" in printed


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_mixed_table_distance_matches_reference(frame, metric):
    model = KNeighborsClassifier(6, metric=metric).fit(frame(CUSTOMERS), CHURNED)
    encoded = np.array(
        [[0, 1, 0, NAN, 2, 1], [10, 25, NAN, 40, 90, 30], [1, 0, 1, 1, 0, 0], [0, 10, 400, 30, 900, 20]]
    ).T
    factors = np.append(1, 1 / np.nanstd(encoded[:, 1:], axis=0))
    expected = naive.compute_distances(
        encoded, encoded, metric, multipliers=factors, categorical=[True, False, False, False]
    )
    np.testing.assert_allclose(model.kneighbors(frame(CUSTOMERS))[0], np.sort(expected), atol=1e-9)


def test_query_columns_are_matched_by_name_and_value():
    table = pd.DataFrame(CUSTOMERS)
    model = KNeighborsClassifier(3).fit(table, CHURNED)
    later = table[::-1].iloc[:, ::-1].assign(note="extra", plan=lambda rows: rows.plan.str.upper().astype("category"))
    np.testing.assert_array_equal(model.predict_proba(later)[::-1], model.predict_proba(table))
    with pytest.raises(InputError, match="needs the column 'spend'"):
        model.predict(table.drop(columns="spend"))


def test_unseen_category_differs_from_all_categories():
    model = KNeighborsClassifier(3).fit({"color": ["red", "red", "blue"]}, list("aab"))
    with pytest.warns(NearleafWarning, match="1 value that training never saw"):
        assert model.kneighbors({"color": ["green"]})[0].tolist() == [[1, 1, 1]]


def test_high_cardinality_feature_is_stored_as_one_column():
    shops = np.arange(20_000) // 2
    model = KNeighborsClassifier(2, categorical_features=[0]).fit(shops[:, None], shops % 3)
    assert model.model_.dataset.matrix.shape == (20_000, 1)
    assert model.kneighbors([[9998]], 3)[0].tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("query", [[8, NAN], [NAN, NAN]])
def test_missing_values_give_finite_probabilities(query):
    model = KNeighborsClassifier(3, weights="distance").fit([[0, NAN], [NAN, 5], [9, 9]], list("abc"))
    probabilities = model.predict_proba([query])
    assert (probabilities > 0).all()
    assert probabilities.sum() == pytest.approx(1)


def test_missing_values_do_not_reduce_distance():
    rows = [[1, NAN, NAN], [1.1, 5, 5], [4, 0, 9], [7, 9, 1], [9, 3, 3]]
    assert KNeighborsClassifier(1).fit(rows, range(5)).predict([[1, 5, 5]]).tolist() == [1]


@pytest.mark.parametrize("labels", [np.array([0, 1]), np.array([False, True]), np.array(["a", "b"], object)])
def test_predict_preserves_label_dtype(labels):
    predicted = KNeighborsClassifier(1).fit([[0], [1]], labels).predict([[0], [1]])
    assert predicted.dtype == labels.dtype
    assert predicted.tolist() == labels.tolist()


def test_identifiers_are_dropped_unless_numeric():
    films = {"name": list("uvwxyz"), "fights": [3, 2, 1, 101, 99, 98]}
    with pytest.warns(NearleafWarning, match="Left out column 'name'"):
        model = KNeighborsClassifier(3).fit(films, list("aaabbb"))
    assert model.predict({"fights": [18]}).tolist() == ["a"]
    with pytest.warns(NearleafWarning, match="looks like an identifier"):
        model.fit(films | {"name": [1, 2, 3, 6, 7, 10]}, list("aaabbb"))
    assert model.model_.schema.names == ("name", "fights")


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_mutating_inputs_after_fit_does_not_change_model(container):
    rows, labels, weights = container(np.array([[1.0], [9.0]])), np.array([0, 1], np.int32), np.array([1.0, 2.0])
    model = KNeighborsClassifier(3).fit(rows, labels, weights)
    rows *= -5
    labels[:], weights[:] = 0, 7
    assert model.kneighbors([[2]], 2)[0].tolist() == [[1, 7]]
    assert model.predict_proba([[2]]).tolist() == [[1 / 3, 2 / 3]]


def test_storage_dtype_is_preserved_and_does_not_change_neighbors(tmp_path):
    random = np.random.default_rng(0)
    rows, labels = random.integers(256, size=(200, 20), dtype=np.uint8), random.integers(3, size=200)
    np.save(tmp_path / "rows.npy", rows)
    expected = KNeighborsClassifier().fit(rows, labels).kneighbors(rows[:20])
    for matrix in (rows.astype("f"), rows.astype("d"), np.asfortranarray(rows), np.load(tmp_path / "rows.npy", "r")):
        model = KNeighborsClassifier().fit(matrix, labels)
        np.testing.assert_array_equal(model.kneighbors(matrix[:20]), expected)
        assert model.model_.dataset.matrix.nbytes == matrix.nbytes


@pytest.mark.parametrize("queries", [np.arange(300.0)[:, None] / 7, sparse.csr_array(np.ones((300, 1))), None])
def test_probabilities_are_independent_of_batch_size(monkeypatch, queries):
    rows, labels = np.arange(200)[:, None] % 50, np.arange(200) % 3
    expected = KNeighborsClassifier(ties="include").fit(rows, labels).predict_proba(queries)
    monkeypatch.setattr("nearleaf.models.search.ELEMENTS_PER_SEARCH", 400 if sparse.issparse(queries) else 3000)
    monkeypatch.setattr(knn, "ELEMENTS_PER_VOTE", 1)
    np.testing.assert_array_equal(
        KNeighborsClassifier(ties="include").fit(rows, labels).predict_proba(queries), expected
    )


def test_degenerate_tables_give_documented_predictions():
    xor = [[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]]
    model = KNeighborsClassifier(1, scale="standard", feature_weights="gain").fit(xor, list("abba"))
    assert model.predict(xor).tolist() == list("abba")
    assert KNeighborsClassifier(2).fit([[1], [1]], list("ba")).predict([[1]]).tolist() == ["a"]
    assert KNeighborsClassifier(2).fit([[1], [2]], list("aa")).predict_proba([[9]]).tolist() == [[1]]


def test_including_ties_is_independent_of_row_order():
    random = np.random.default_rng(0)
    rows, labels, order = random.integers(3, size=(90, 3)), random.integers(3, size=90), random.permutation(90)
    model = KNeighborsClassifier(ties="include", scale="standard")
    expected = model.fit(rows, labels).predict_proba(rows)
    np.testing.assert_array_equal(model.fit(rows[order], labels[order]).predict_proba(rows), expected)


@pytest.mark.parametrize("ties", ["first", "include"])
def test_sample_weights_are_repeat_counts(ties):
    random = np.random.default_rng(0)
    rows, labels, sample_weight = random.random((40, 3)), random.integers(3, size=40), random.integers(4, size=40)
    model = KNeighborsClassifier(7, weights="distance", scale="standard", ties=ties, class_weight="balanced")
    expected = model.fit(rows.repeat(sample_weight, axis=0), labels.repeat(sample_weight)).predict_proba(rows + 0.1)
    np.testing.assert_allclose(model.fit(rows, labels, sample_weight).predict_proba(rows + 0.1), expected)


def test_zero_weight_rows_preserve_indices():
    model = KNeighborsClassifier(1).fit([[0], [1], [2], [3]], list("abcd"), [0, 1, 1, 0])
    assert model.kneighbors([[3]], 2, return_distance=False).tolist() == [[2, 1]]
    assert model.kneighbors_graph([[0]]).toarray().tolist() == [[0, 1, 0, 0]]


@pytest.mark.parametrize("given", [[2, 0, 1], {"a": 2, "b": 0}, pd.Series({"b": 0, "a": 2})])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_feature_weights_multiply_differences(given, metric):
    model = KNeighborsClassifier(1, metric=metric, feature_weights=given).fit({"a": [2], "b": [50], "c": [3]}, [0])
    assert model.kneighbors([[0, 0, 0]])[0].tolist() == [[5 if metric == "euclidean" else 25]]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_gain_downweights_uninformative_columns(container):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=400)
    rows = np.column_stack([labels, random.integers(2, size=(400, 30)) * 5])
    plain, weighted = (KNeighborsClassifier(feature_weights=weights) for weights in (None, "gain"))
    assert plain.fit(container(rows[:350]), labels[:350]).score(rows[350:], labels[350:]) < 0.8
    assert weighted.fit(container(rows[:350]), labels[:350]).score(rows[350:], labels[350:]) == 1
    assert weighted.feature_weights_[0] == 1
    assert weighted.feature_weights_[1:].max() < 0.05


def test_binary_feature_gains_match_for_sparse_and_dense():
    random = np.random.default_rng(0)
    rows, labels, sample_weight = (
        random.integers(2, size=(50, 6)),
        random.integers(3, size=50),
        random.integers(1, 4, 50),
    )
    rows[:, 0], rows[:, 1] = 0, 1
    model = KNeighborsClassifier(feature_weights="sqrt_gain")
    expected = model.fit(rows, labels, sample_weight).feature_weights_
    np.testing.assert_allclose(model.fit(sparse.csr_array(rows), labels, sample_weight).feature_weights_, expected)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors must be an integer"),
        ({"n_neighbors": 2.5}, "n_neighbors must be an integer"),
        ({"weights": "near"}, "weights must be one of"),
        ({"scale": True}, "scale must be one of"),
        ({"ties": "all"}, "ties must be one of"),
        ({"p": -1}, "p must be a number above 0"),
        ({"metric": "euclid"}, "metric must be a function or one of"),
        ({"metric": "cosine"}, "column 'plan' holds categories"),
        ({"p": 3}, "with p=3 needs complete numbers"),
        ({"metric": "hamming"}, "column 'plan' has missing values"),
        ({"metric_params": {"V": 1}}, "takes no metric_params 'V'"),
        ({"feature_weights": "gini"}, "feature_weights must be"),
        ({"feature_weights": [1, 2]}, "there are 4 columns"),
        ({"feature_weights": [1, -2, 1, 1]}, "column 'spend' has -2"),
        ({"feature_weights": [0, 0, 0, 0]}, "zero for every column"),
        ({"feature_weights": {"spent": 2}}, "Did you mean 'spend'"),
        ({"class_weight": {"maybe": 2}}, "class_weight names 'maybe'"),
    ],
)
def test_invalid_parameter_error_names_parameter(params, message):
    with pytest.raises(InputError, match=message):
        KNeighborsClassifier(**params).fit(CUSTOMERS, CHURNED)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.empty((0, 2)), []), "no rows"),
        ((np.empty((2, 0)), [0, 1]), "no columns"),
        (([[0, 1], [1, np.inf]], [0, 1]), "'x1' contains infinity"),
        (([[0], [1]], [0, NAN]), "labels y contain NaN"),
        (([[0], [1]], [0, 1], [1, -1]), "sample_weight must be finite and not negative"),
    ],
)
def test_invalid_training_data_error_names_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        KNeighborsClassifier().fit(*arguments)


def test_invalid_query_error_names_cause():
    model = KNeighborsClassifier(5).fit({"size": [0, 1, 2]}, list("abc"))
    with pytest.raises(InputError, match="n_neighbors = 5, n_samples_fit = 3"):
        model.predict([[0]])
    with pytest.raises(InputError, match="'size' held numbers in training, but now holds 'big'"):
        model.predict({"size": ["big"]})
    with pytest.raises(InputError, match="X has 2 features"):
        model.predict([[0, 1]])
