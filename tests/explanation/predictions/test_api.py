import json
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearleaf import ID3Classifier, InputError, KNeighborsClassifier, explain

ESTIMATOR_CLASSES = [ID3Classifier, KNeighborsClassifier]


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_single_row_input_types_are_equivalent(tennis, estimator_class):
    X, y = tennis
    model, row = estimator_class().fit(X, y), X.iloc[3]
    inputs = [X.iloc[3:4], row, row.to_dict(), [row.to_dict()], row.tolist(), row.to_numpy(), row.tolist()[1:]]
    results = [explain(model, query).to_data()[0] | {"identifier": None} for query in inputs]
    assert results == [results[0]] * len(inputs)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_explanation_list_truncates_display(estimator_class):
    X = np.arange(100.0)[:, None]
    explanations = explain(estimator_class().fit(X, X[:, 0] > 40), X)
    assert isinstance(explanations, list)
    assert len(explanations) == 100
    assert str(explanations[99]).startswith("Row 100: why True?")
    assert "first 20 of 100" in str(explanations)
    assert explanations._repr_html_().count("<h2>") == 20
    assert explanations[50:53]._repr_html_().count("<h2>") == 3
    assert str(pickle.loads(pickle.dumps(explanations[0]))) == str(explanations[0])


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_explanations_copy_input_rows(estimator_class):
    X = np.arange(10.0)[:, None]
    model = estimator_class().fit(X, X[:, 0] > 4)
    expected, explanations = str(explain(model, X)), explain(model, X)
    X[:] = 7
    assert str(explanations) == expected


def test_unfitted_or_foreign_model_raises():
    with pytest.raises(InputError, match="not fitted"):
        explain(ID3Classifier(), [1])
    with pytest.raises(InputError, match=r"nearleaf\.load"):
        explain("churn.nearleaf", [1])


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_pipeline_and_search_explanations_match_predict(estimator_class):
    X = np.random.default_rng(0).normal(100, 10, (20, 2))
    y = X[:, 0] > 100
    pipeline = make_pipeline(StandardScaler(), estimator_class())
    for model in pipeline, make_pipeline(estimator_class()), GridSearchCV(pipeline, {}, cv=2):
        assert [explanation.prediction for explanation in explain(model.fit(X, y), X)] == model.predict(X).tolist()
        assert explain(model, X[3])[0].prediction == model.predict(X)[3]


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_datetime_classes_are_json_serializable(estimator_class):
    days = np.arange("2024-03-01", "2024-03-03", dtype="datetime64[D]").repeat(3)
    (explanation,) = explain(estimator_class().fit(np.arange(6)[:, None], days), pl.Series([5]))
    assert json.loads(json.dumps(explanation.to_data()))["prediction"] == "2024-03-02"
