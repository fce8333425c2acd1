import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from nearleaf import C45Classifier, ID3Classifier, explain
from tests.explanation.inspection import check_arithmetic, find_table


@pytest.fixture
def model(tennis):
    return ID3Classifier().fit(*tennis)


def test_path_shows_class_counts(model):
    (explanation,) = explain(model, {"Outlook": "Sunny", "Humidity": "High", "Wind": "Weak"})
    assert [[*row.values()] for row in find_table(explanation, "condition")] == [
        ["all rows", "", "14", "5", "9"],
        ["Outlook = Sunny", "Sunny", "5", "3", "2"],
        ["Humidity = High", "High", "3", "3", "0"],
    ]
    assert "PlayTennis = No, with probability 1.000." in str(explanation)


def test_missing_value_shows_mixture(model):
    text = str(explain(model, {"Outlook": None, "Humidity": "High", "Wind": "Strong"}))
    assert "Outlook, which is missing" in text
    assert "Outlook = Overcast (share 4/14) → A: Yes (4 rows)" in text
    assert "P(No) = 0.286 × 0.000 + 0.357 × 1.000 + 0.357 × 1.000 = 0.714" in text


def test_query_satisfies_printed_threshold():
    model = ID3Classifier().fit([[0], [2 / 3]], ["a", "b"])  # threshold 0.333333…
    lines = [find_table(explanation, "condition")[1] for explanation in explain(model, [[0], [0.3333333], [0.3333334]])]
    assert [line["condition"] for line in lines] == ["x0 <= 0.333333", "x0 <= 0.333334", "x0 > 0.333333"]


def test_unseen_category_is_reported():
    model = ID3Classifier().fit([["red"], ["red"], ["blue"]], list("aab"))
    text = str(explain(model, ["green"]))
    assert "No training row here has x0 = green" in text
    assert "a in 2 of the 3 training rows" in text


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", [ID3Classifier(), C45Classifier(class_weight="balanced", confidence=None)], ids=str)
def test_terminal_nodes_sum_to_probabilities(make_mixed_table, model, seed):
    model.fit(*make_mixed_table(seed, 80), sample_weight=np.arange(80) % 4)
    queries = make_mixed_table(9, 12, missing=0.5)[0].replace("grey", "pink")
    explanations = explain(model, queries, digits=9)
    assert [explanation.prediction for explanation in explanations] == model.predict(queries).tolist()
    assert check_arithmetic(explanations) > 0
    for data, expected in zip(
        json.loads(json.dumps(explanations.to_data())), model.predict_proba(queries), strict=True
    ):
        mixture = Counter()
        for visit in data["path"]:
            mixture.update(
                {label: visit["share"] * probability for label, probability in (visit["probabilities"] or {}).items()}
            )
        assert [mixture[label] for label in model.classes_] == pytest.approx(expected)


def test_deep_path_is_truncated():
    X = np.arange(1200.0)[:, None]
    model = ID3Classifier().fit(X, np.arange(1200) % 2)
    explanations = explain(model, [[0], [1199], [np.nan]], digits=9)
    assert max(len(explanation.to_data()["path"]) for explanation in explanations[:2]) == 1200
    assert "1,169 more conditions" in str(explanations)
    assert check_arithmetic(explanations[2]) == 1
    assert str(explanations).count("\n") < 200


def test_many_branches_and_classes_are_truncated():
    X = pd.DataFrame({"shop": [f"s{n // 2}" for n in range(4000)]})
    model = ID3Classifier().fit(X, np.arange(4000) // 2)
    text = str(explain(model, {"shop": [None, "s1999"]}))
    assert "the other 1,988 ends" in text
    assert "1999, with probability 1.000" in text
    assert len(text) < 6000


def test_single_leaf_tree_is_reported():
    assert "single leaf" in str(explain(ID3Classifier().fit([[1], [2]], ["a", "a"]), [3]))
