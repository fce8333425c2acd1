import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from nearleaf import InputError, KNeighborsClassifier, KNeighborsClassifierCV, explain
from tests.explanation.inspection import find_table

NATIVE_METRICS = [
    {"metric": "euclidean"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "minkowski", "p": 3},
    {"metric": "cosine"},
    {"metric": "hamming"},
]
FALLBACK_METRICS = [{"metric": "canberra"}, {"metric": "jaccard"}, {"metric": lambda a, b: abs(a - b).sum() ** 2}]
VOTE_PARAMS = [
    {},
    {"ties": "include"},
    {"weights": "distance", "ties": "include", "class_weight": "balanced"},
    {"weights": lambda distances: 1 / (1 + distances), "class_weight": {0: 0, 1: 2, 2: 1}},
]


def assert_matches_predict(model, queries):
    explanations = explain(model, queries)
    assert [explanation.prediction for explanation in explanations] == model.predict(queries).tolist()
    for explanation, expected in zip(explanations, model.predict_proba(queries), strict=True):
        data = json.loads(json.dumps(explanation.to_data(), allow_nan=False))
        votes = Counter(data["unlisted_ties"]["votes"])
        for neighbor in data["neighbors"]:
            votes[str(neighbor["class"])] += neighbor["vote"]
        assert [votes[str(label)] / votes.total() for label in model.classes_] == pytest.approx(expected)
        assert [*explanation.probabilities.values()] == expected.tolist()
        assert f"{explanation.prediction}, with probability" in str(explanation)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("vote", VOTE_PARAMS)
@pytest.mark.parametrize("metric", NATIVE_METRICS + FALLBACK_METRICS)
def test_listed_votes_sum_to_probabilities(metric, vote, weighted):
    random = np.random.default_rng(0)
    X, y = random.integers(0, 3, (40, 3)), random.integers(0, 3, 40)
    sample_weight = random.choice([0, 0.5, 1, 2.5, 4], 40) if weighted else None
    model = KNeighborsClassifier(4, **metric, **vote).fit(X, y, sample_weight)
    assert_matches_predict(model, random.integers(0, 4, (4, 3)))


@pytest.mark.parametrize("p", [1, 2])
def test_mixed_columns_with_missing_values(make_mixed_table, p):
    model = KNeighborsClassifier(p=p, ties="include", feature_weights={"size": 2}).fit(*make_mixed_table(0))
    queries = make_mixed_table(1, 6, missing=0.4)[0]
    assert_matches_predict(model, queries)
    for explanation in explain(model, queries):
        assert all(sum(row["shares"].values()) == pytest.approx(1) for row in explanation.to_data()["neighbors"])


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        *zip(
            NATIVE_METRICS,
            [(9 / 25, 16 / 25), (3 / 7, 4 / 7), (0, 1), (27 / 91, 64 / 91), (0.5, 0.5), (0.5, 0.5)],
            strict=True,
        )
    ],
)
@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_column_contributions_per_metric(metric, expected, unit):
    model = KNeighborsClassifier(1, **metric).fit([[3 * unit, 0, 0]], ["a"])
    data = explain(model, [0, 4 * unit, 0])[0].to_data()
    assert data["shares"] == pytest.approx({"x0": expected[0], "x1": expected[1], "x2": 0})


def test_neighbors_show_decoded_values():
    X = pd.DataFrame(
        {
            "name": ["Ann", "Bo", "Cy"],
            "income": np.float32([0.1, 1000.5, 2000]),
            "since": pd.to_datetime(["2020-01-02", None, "2024-05-06"]),
            "owner": [True, False, True],
            "city": ["Oslo", "Rome", "Oslo"],
        }
    )
    model = KNeighborsClassifier(2).fit(X, ["no", "yes", "yes"])
    (explanation,) = explain(model, X.iloc[:1].assign(name="Di", city="Lima"))
    query, first, second = find_table(explanation, "distance")
    assert (query["row"], query["city"]) == ("query", "Lima (unseen)")
    assert [*first.values()][:7] == ["1", "Ann", "0.1", "2020-01-02", "true", "Oslo", "no"]
    assert (second["name"], second["since"]) == ("Bo", "(missing)")
    assert str(explanation).startswith("Di: why no?")
    nearest = explanation.to_data()["neighbors"][0]
    assert nearest["values"] == {"income": 0.1, "since": "2020-01-02", "owner": True, "city": "Oslo"}


def test_zero_weight_rows_preserve_row_numbers():
    model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], list("abab"), sample_weight=[0, 2, 3, 1])
    neighbors = explain(model, [0])[0].to_data()["neighbors"]
    assert [(row["row"], row["counts_as"]) for row in neighbors] == [(2, 2), (3, 1)]


def test_ties_are_reported():
    X, y = [[1], [-1], [1], [5]], list("baaa")
    first = str(explain(KNeighborsClassifier(2).fit(X, y), [0]))
    assert "That leaves out row 3, though just as near" in first
    assert "a and b are tied, and a tie goes to the one that sorts first: a." in first
    included = explain(KNeighborsClassifier(2, ties="include").fit(X, y), [0])
    assert "which makes 3 rows in all" in str(included)
    assert [row["row"] for row in included[0].to_data()["neighbors"]] == [1, 2, 3]


def test_tie_broken_by_rounding_is_reported():
    text = str(explain(KNeighborsClassifier(1).fit([[0.4], [0.2]], ["a", "b"]), [0.3]))
    assert "That leaves out row 1," in text
    assert "computer's rounding" in text


def test_zero_distance_neighbor_gets_all_weight():
    model = KNeighborsClassifier(3, weights="distance").fit([[5], [5.1], [5.2]], list("abb"))
    explanation = explain(model, [5])
    assert [row["vote"] for row in find_table(explanation, "vote")[1:]] == ["1", "0", "0"]
    assert "distance 0 take the whole vote" in str(explanation)


def test_many_ties_classes_and_columns_are_aggregated():
    X, y = np.zeros((3000, 300), np.uint8), np.arange(3000) % 1000
    model = KNeighborsClassifier(ties="include").fit(X, y)
    assert_matches_predict(model, np.ones((1, 300)))
    text = str(explain(model, np.ones(300)))
    assert "3,000 rows in all" in text
    assert "not listed: 2,960 rows" in text
    assert len(text) < 15_000


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_contributions_match_dense(metric):
    X, y = sparse.random_array((30, 500), density=0.02, rng=0, format="csr"), np.arange(30) % 2
    from_sparse, from_dense = (
        explain(KNeighborsClassifier(2, metric=metric).fit(rows[1:], y[1:]), rows[:1])[0].to_data()["shares"]
        for rows in (X, X.toarray())
    )
    assert len(from_sparse) < 500
    assert {name: from_sparse.get(name, 0) for name in from_dense} == pytest.approx(from_dense)


def test_precomputed_metric_matches_predict():
    distances = abs(np.arange(8.0)[:, None] - np.arange(8))
    model = KNeighborsClassifier(2, metric="precomputed").fit(distances, list("aaaabbbb"))
    assert_matches_predict(model, distances + 0.5)
    assert_matches_predict(model, sparse.csr_array(np.where(distances < 3, distances + 0.5, 0)))


def test_cv_estimator_matches_predict(make_mixed_table):
    assert_matches_predict(KNeighborsClassifierCV().fit(*make_mixed_table(0, 60)), make_mixed_table(1, 3)[0])


def test_multioutput_model_raises():
    with pytest.raises(InputError, match="2 outputs"):
        explain(KNeighborsClassifier(1).fit([[0], [1]], [[0, 1], [1, 0]]), [0])
