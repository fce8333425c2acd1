from dataclasses import replace

import numpy as np
import pytest

import nearleaf
from nearleaf.errors import InputError
from nearleaf.modelfile import write_model
from nearleaf.models.decision import DecisionRule, make_decision_rule

CLASSES = np.array(["a", "b", "c"], object)


def test_costs_minimize_the_expected_cost():
    probabilities, costs = np.random.default_rng(0).dirichlet(np.ones(3), 200), [1, 5, 0.5]
    expected = [
        min(range(3), key=lambda answer: sum(row[code] * costs[code] for code in range(3) if code != answer))
        for row in probabilities
    ]
    rule = make_decision_rule(CLASSES, cost={"B": 5, "c": 0.5})
    assert rule.select_classes(probabilities).tolist() == expected


def test_threshold_is_inclusive_and_falls_back_to_the_most_probable_other_class():
    rule = make_decision_rule(CLASSES, threshold=0.7, positive="b")
    assert rule.select_classes(np.array([[0.1, 0.7, 0.2], [0.1, 0.6, 0.3], [0.3, 0.6, 0.1]])).tolist() == [1, 2, 0]
    assert rule.select_classes(np.array([0.1, 0.7, 0.2])) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "`threshold=` must be a probability from 0 to 1, not 1.5"),
        ({"threshold": float("nan")}, "not nan"),
        ({"threshold": 0.5}, "Name it with `positive=`"),
        ({"threshold": 0.5, "cost": {"a": 2}}, "only one"),
        ({"cost": {"a": 0}}, "0 for class 'a'"),
        ({"cost": {"z": 2}}, "`cost=` names no class: 'z'"),
        ({"cost": "a=2"}, "must map classes to numbers"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        make_decision_rule(CLASSES, **options)


@pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")
@pytest.mark.parametrize("rule", [DecisionRule(1, 0.2), DecisionRule(costs=(1.0, 4.0))])
@pytest.mark.parametrize("estimator", [nearleaf.ID3Classifier(), nearleaf.KNeighborsClassifier(4)])
def test_saved_rule_changes_predictions_but_not_probabilities(estimator, rule, tmp_path):
    estimator.fit([[0]] * 4 + [[1]] * 4, list("aaaaaaab"))
    write_model(replace(estimator.model_, decision=rule), tmp_path / "model")
    loaded = nearleaf.load(tmp_path / "model")
    assert loaded.model_.decision == rule
    assert loaded.predict([[0], [1]]).tolist() == ["a", "b"]
    assert loaded.predict_proba([[1]]).tolist() == [[0.75, 0.25]]
