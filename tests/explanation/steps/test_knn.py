import numpy as np
import pandas as pd
import pytest

from nearleaf import InputError, KNeighborsClassifier, worked_steps
from tests.explanation.inspection import check_arithmetic, find_table
from tests.explanation.predictions.test_knn import NATIVE_METRICS

POINTS = pd.DataFrame({"name": list("PQRS"), "x": [3, 0, -6, 1], "y": [4, 1, 8, 1]}), list("abab")


@pytest.fixture
def unlimited_formula_length(monkeypatch):
    monkeypatch.setattr("nearleaf.explanation.steps.knn.MAX_REPEATED_FORMULA_LENGTH", 10_000)


def test_steps_show_distances_ranking_and_vote():
    steps = worked_steps(*POINTS, KNeighborsClassifier(3), {"x": 0, "y": 0})
    assert "d(P) = √((3 − 0)² + (4 − 0)²) = √(9 + 16) = √25 = 5\n" in str(steps)
    ranking = [(row["name"], row["distance"], row["vote"]) for row in find_table(steps, "vote")[1:]]
    assert ranking == [("Q", "1.000", "1"), ("S", "1.414", "1"), ("P", "5.000", "1"), ("R", "10.000", "")]
    assert str(steps).endswith("b, with probability 0.667.")
    assert steps.to_data()["ranking"][3]["terms"] == {"x": 36, "y": 64}


@pytest.mark.parametrize("n_columns", [1, 3, 7])
@pytest.mark.parametrize("scale", [None, "standard", "range"])
@pytest.mark.parametrize("metric", [*NATIVE_METRICS, {"p": 1.5}])
def test_printed_formulas_hold(metric, scale, n_columns, unlimited_formula_length):
    random = np.random.default_rng(0)
    X, y = random.integers(-9, 9, (12, n_columns)) / 4, random.integers(0, 3, 12)
    feature_weights = np.arange(1, n_columns + 1) / 2 if scale else None
    model = KNeighborsClassifier(**metric, scale=scale, feature_weights=feature_weights, weights="distance")
    steps = worked_steps(X, y, model, X[0] - 0.3, digits=9)
    assert check_arithmetic(steps) >= 11
    assert steps.to_data()["prediction"] == model.fit(X, y).predict(X[:1] - 0.3)[0]


@pytest.mark.parametrize("p", [1, 2])
def test_formulas_hold_for_mixed_types_missing_values_and_weights(make_mixed_table, p, unlimited_formula_length):
    (X, y), query = make_mixed_table(0), {"colour": "pink", "size": -1.5, "shape": None, "day": "2024-02-01"}
    model = KNeighborsClassifier(p=p, weights="distance", class_weight="balanced", feature_weights={"colour": 3})
    steps = worked_steps(X.drop(columns="ripe"), y, model, query, sample_weight=np.arange(24) % 3, digits=9)
    assert check_arithmetic(steps) > 16


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_overflowing_and_underflowing_terms_are_omitted(unit):
    steps = worked_steps([[3 * unit, 0], [unit, 0]], ["a", "b"], KNeighborsClassifier(1), [0, 0])
    assert f"(0 − 0)²) = {unit}\n" in str(steps)


def test_knn_string_is_unscaled_and_includes_ties(make_mixed_table):
    X, y = make_mixed_table(0)
    data = worked_steps(X, y, "knn", X.iloc[0]).to_data()
    assert (data["k"], data["scale"], set(data["divisors"].values())) == (5, None, {1})
    assert worked_steps([[0], [1]], ["a", "b"], "knn", [0]).to_data()["k"] == 2
    assert len(worked_steps(np.zeros((9, 1)), np.arange(9) % 2, "knn", [0]).to_data()["neighbors"]) == 9


def test_long_formulas_are_replaced_by_terms_table():
    steps = worked_steps([np.arange(1, 11), np.arange(10) * 2], ["a", "b"], "knn", np.zeros(10))
    assert str(steps).count("d(") == 1
    assert [*find_table(steps, "sum")[0].values()] == ["1", *(str(n * n) for n in range(1, 11)), "385", "19.621"]


def test_feature_scales_are_shown():
    steps = worked_steps(*POINTS, KNeighborsClassifier(1, scale="range"), [0, 0])
    assert find_table(steps, "range") == [{"column": "x", "range": "9"}, {"column": "y", "range": "7"}]


def test_large_table_is_truncated_with_notice():
    X = np.random.default_rng(0).normal(size=(2000, 100))
    text = str(worked_steps(X, X[:, 0] > 0, KNeighborsClassifier(500), X[0]))
    assert "nearest 40 of 2,000 rows" in text
    assert "20 of 100 columns" in text
    assert text.count("\n") < 130


def test_query_must_be_one_row():
    with pytest.raises(InputError, match="a row to classify"):
        worked_steps(*POINTS, "knn")
    with pytest.raises(InputError, match="one row, not 2"):
        worked_steps(*POINTS, "knn", [[0, 0], [1, 1]])


def test_estimator_argument_is_not_modified():
    model = KNeighborsClassifier(1).fit([[0]], ["z"])
    worked_steps(*POINTS, model, [0, 0])
    assert model.classes_.tolist() == ["z"]
