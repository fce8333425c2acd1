import json

import numpy as np
import pandas as pd
import pytest

from nearleaf import C45Classifier, C45ClassifierCV, ID3Classifier, InputError, worked_steps
from tests.explanation.inspection import check_arithmetic, find_table, read_csv


def test_play_tennis_gains_match_textbook(tennis):
    steps = worked_steps(*tennis)
    assert "Entropy = −5/14 log₂ 5/14 − 9/14 log₂ 9/14 = 0.940\n" in str(steps)
    assert "Expected entropy = 5/14 × 0.971 + 4/14 × 0 + 5/14 × 0.971 = 0.694\n" in str(steps)
    assert [(row["column"], row["expected entropy"], row["gain"]) for row in find_table(steps, "gain")] == [
        ("Outlook", "0.694", "0.247"),
        ("Temperature", "0.911", "0.029"),
        ("Humidity", "0.788", "0.152"),
        ("Wind", "0.892", "0.048"),
    ]
    assert "5 rows {D1, D2, D8, D9, D11}: 3 No, 2 Yes." in str(steps)
    splits = [(step["condition"], step["chosen"]) for step in steps.to_data()["steps"]]
    assert splits == [(None, "Outlook"), ("Outlook = Sunny", "Humidity"), ("Outlook = Rain", "Wind")]


def test_play_tennis_gain_ratios_match_textbook(tennis):
    steps = worked_steps(*tennis, "c45")
    scores = [(row["split info"], row["gain ratio"]) for row in find_table(steps, "gain ratio")]
    assert scores == [("1.577", "0.156"), ("1.557", "0.019"), ("1.000", "0.152"), ("0.985", "0.049")]
    assert "The average gain is 0.119." in str(steps)


def test_watermelon_gains_match_textbook(watermelon):
    steps = worked_steps(*watermelon, lang="zh")
    assert "信息熵 = −9/17 log₂ 9/17 − 8/17 log₂ 8/17 = 0.998\n" in str(steps)
    gains = {row["属性"]: row["信息增益"] for row in find_table(steps, "信息增益")}
    assert (gains["纹理"], gains["脐部"]) == ("0.381", "0.289")


def test_watermelon_ties_and_empty_branch_are_reported(watermelon):
    steps = worked_steps(*watermelon)
    second_step = steps.to_data()["steps"][1]
    assert (second_step["condition"], second_step["chosen"], second_step["tied"]) == (
        "纹理 = 清晰",
        "根蒂",
        ["脐部", "触感"],
    )
    assert "根蒂, 脐部 and 触感 tie for the highest gain, 0.458." in str(steps)
    assert "色泽 = 浅白: no rows. An empty branch takes its parent's majority class: 是." in str(steps)
    assert "色泽 = 浅白: 是 (no rows)" in str(steps)


def test_watermelon_thresholds_match_textbook(reference_dir):
    steps = worked_steps(*read_csv(reference_dir / "data" / "watermelon-3.0.csv"))
    thresholds = find_table(steps, "threshold")
    assert len(thresholds) == 16
    assert [(row["threshold"], row["gain"]) for row in thresholds if row[""]] == [("0.3815", "0.262")]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "model", [ID3Classifier(), C45Classifier(), C45Classifier(min_samples_leaf=1, class_weight="balanced")], ids=str
)
def test_printed_formulas_hold_and_tree_matches_fit(make_mixed_table, model, seed):
    X, y = make_mixed_table(seed, missing=0.15 * (seed % 2))
    sample_weight = np.arange(24) % 3 + 0.5 if seed > 1 else None
    steps = worked_steps(X, y, model, X.iloc[0], sample_weight=sample_weight, digits=9)
    assert check_arithmetic(steps) > 15
    data = json.loads(json.dumps(steps.to_data(), allow_nan=False))
    assert data["leaves"] == model.fit(X, y, sample_weight).get_n_leaves()
    assert [*data["query"]["probabilities"].values()] == model.predict_proba(X.iloc[:1])[0].tolist()


def test_pruning_decisions_are_shown():
    # Quinlan's example: leaves of 6, 9 and 1 rows have 3.273 estimated errors, more than a single leaf.
    X, y = pd.DataFrame({"spending": ["n"] * 6 + ["y"] * 9 + ["u"]}), ["democrat"] * 15 + ["republican"]
    steps = worked_steps(X, y, "c45")
    assert [(leaf["N"], leaf["U"]) for leaf in find_table(steps, "U")] == [
        ("6", "0.206"),
        ("9", "0.143"),
        ("1", "0.750"),
    ]
    (decision,) = find_table(steps, "decision")
    assert (decision["N"], decision["E"], decision["subtree"]) == ("16", "1", "3.273")
    assert decision["decision"] == "make a leaf"
    assert "Pruning" not in str(worked_steps(X, y, C45Classifier(confidence=None)))


def test_subtree_raising_is_shown(make_mixed_table):
    steps = [worked_steps(*make_mixed_table(seed, 40, missing=0), "c45") for seed in range(12)]
    raising = next(
        result for result in steps if any(record["verdict"] == "raise" for record in result.to_data()["prunings"])
    )
    raised = next(row for row in find_table(raising, "decision") if row["decision"].startswith("raise "))
    assert float(raised["branch"]) <= float(raised["subtree"]) + 0.1
    assert "its nodes are judged again" in str(raising)


def test_subtree_collapse_is_shown():
    X, y = pd.DataFrame({"a": list("ppppqqqq")}), list("xxxxxxxy")
    assert "the subtree gets 1 wrong, and a leaf 1." in str(worked_steps(X, y, "c45"))


@pytest.mark.parametrize(
    ("X", "y", "model", "reason"),
    [
        ([["p"], ["q"]], "aa", None, "All of one class"),
        ([["p"], ["p"]], "ba", None, "No column is left that tells these rows apart"),
        ([["p"], ["p"]], "ba", None, "a and b are tied"),
        ([["p"], ["q"], ["q"]], "abb", "c45", "too few for two branches of 2 rows"),
        ([["p"], ["q"], ["q"], ["q"]], "abbb", "c45", "branches too small"),
        ([[1], [2], [3], [4]], "abab", "c45", "No column gains anything"),
    ],
)
def test_stop_reason_is_shown(X, y, model, reason):
    assert reason in str(worked_steps(X, list(y), model))


def test_depth_truncates_steps_but_not_tree(tennis):
    steps = worked_steps(*tennis, depth=1)
    assert len(steps.to_data()["steps"]) == 1
    assert "cut to depth 1 of 2" in str(steps)
    assert "Wind = Weak: Yes" in str(steps)
    assert "cut to depth" not in str(worked_steps(*tennis, depth=2))


def test_deep_tree_is_truncated():
    steps = worked_steps(np.arange(1200)[:, None], np.arange(1200) % 2, query=[1199])
    assert "cut to depth 8 of 1,199" in str(steps)
    assert str(steps).count("\n") < 500


def test_many_categories_classes_and_columns_are_truncated():
    random = np.random.default_rng(0)
    X = pd.DataFrame({f"c{j}": random.integers(0, 2, 3000) for j in range(50)}).astype(str).add("x")
    X["shop"] = [f"s{n}" for n in random.integers(0, 1500, 3000)]
    text = str(worked_steps(X, random.integers(0, 1000, 3000)))
    assert "best 3 of 51 columns" in text
    assert len(text) < 30_000


def test_cv_estimator_uses_selected_params(make_mixed_table):
    X, y = make_mixed_table(0, 60)
    assert worked_steps(X, y, C45ClassifierCV()).to_data()["leaves"] == C45ClassifierCV().fit(X, y).get_n_leaves()


@pytest.mark.parametrize("given", [{"depth": 0}, {"model": "forest"}, {"model": ID3Classifier}, {"lang": "cn"}])
def test_error_names_invalid_argument(tennis, given):
    with pytest.raises(InputError, match=next(iter(given))):
        worked_steps(*tennis, **given)
