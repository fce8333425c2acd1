import json
import re

import numpy as np
import pandas as pd
import pytest

from nearleaf import InputError, KNeighborsRegressor, NearestNeighbors, explain

HOUSES = pd.DataFrame({"area": [50, 60, 80, 120], "district": ["north", "north", None, "south"]})
PRICES = pd.Series([100.0, 140, 190, 400], name="price")


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("ties", ["first", "include"])
def test_neighbors_reproduce_the_prediction(weights, ties):
    rng = np.random.default_rng(0)
    X, y, queries = rng.integers(3, size=(40, 2)), rng.normal(size=40), rng.integers(4, size=(6, 2))
    model = KNeighborsRegressor(weights=weights, ties=ties).fit(X, y, rng.choice([1, 2.5], 40))
    for data, expected in zip(explain(model, queries).to_data(), model.predict(queries), strict=True):
        votes, targets = ([neighbor[key] for neighbor in data["neighbors"]] for key in ("vote", "target"))
        assert data["prediction"] == expected == pytest.approx(np.average(targets, weights=votes))
        assert data["votes"] == pytest.approx(sum(votes))
        assert targets == [y[neighbor["row"] - 1] for neighbor in data["neighbors"]]
        assert json.loads(json.dumps(data)) == data


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_text_shows_the_mean_and_its_terms(lang):
    model = KNeighborsRegressor(2).fit(HOUSES, PRICES)
    text = str(explain(model, {"area": 54, "district": "north"}, lang=lang))
    assert "price = 120" in text
    assert re.search(r"\b2\W+140\W+50(\.0)?%\W+70\b", text), text


def test_unlisted_ties_are_summed_in_one_line():
    model = KNeighborsRegressor(1, ties="include").fit(np.zeros((100, 1)), np.arange(100))
    (explanation,) = explain(model, [1])
    assert explanation.prediction == 49.5
    assert explanation.to_data()["unlisted_ties"] == {"rows": 49, "votes": 49}
    assert "54.5" in str(explanation)  # the mean of rows 10 to 99


def test_models_without_a_single_prediction_are_rejected():
    with pytest.raises(InputError, match="2 outputs"):
        explain(KNeighborsRegressor(1).fit([[0]], [[1, 2]]), [0])
    with pytest.raises(InputError, match="not a NearestNeighbors"):
        explain(NearestNeighbors().fit([[0]]), [0])
