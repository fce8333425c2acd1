"""`train` gives probabilities that are rates, a separate decision, and warnings of scores that are too good."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearleaf
from nearleaf import InputError, evaluate_model, train_model

CASES = Path(__file__).with_name("cases")

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


def make_noisy_rows(row_count, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)).round(4), columns=["a", "b", "c"])
    return table.assign(y=table.a + rng.normal(size=row_count) > 0)


@pytest.mark.parametrize("model", ["auto", "c45", "knn"])
def test_rare_class_has_its_rate_and_is_still_predicted(model, tmp_path):
    result = train_model(CASES / "rare_class.csv", model=model, output=tmp_path / "model", scores=tmp_path / "out.csv")
    loaded, queries = nearleaf.load(tmp_path / "model"), {"home": ["rent", "own"]}
    assert loaded.predict_proba(queries)[0, 1] == pytest.approx(0.10, abs=0.02)
    assert loaded.predict(queries).tolist() == ["yes", "no"]
    assert (result.evaluation.never_predicted, result.evaluation.decision) == ([], loaded.model_.decision)
    scores = pd.read_csv(tmp_path / "out.csv")
    assert ((scores.prediction == "yes") == (scores.home == "rent")).all()


def test_knn_tuning_auc_is_not_lowered_by_leaving_a_row_out():
    searches = train_model(CASES / "rare_class.csv", scoring="roc_auc").run.selection.searches
    assert [search.score for search in searches.values()] == pytest.approx([0.72] * 2, abs=0.04)


def test_rare_class_without_signal_gets_no_threshold():
    table = make_noisy_rows(400).assign(y=np.arange(400) % 10 == 0)
    assert train_model(table, model="c45", min_samples_leaf=200).model.model_.decision.is_default


@pytest.mark.parametrize("flags", [("--cost", "yes=19"), ("--threshold", "0.05")])
def test_expected_cost_is_shown_beside_the_best_constant(cli, flags):
    cli("train", CASES / "rare_class.csv", *flags, "-o", "model")
    table, evaluation = pd.read_csv(CASES / "rare_class.csv"), evaluate_model("model", CASES / "rare_class.csv")
    is_yes, is_flagged = table["default"] == "yes", table.home == "rent"
    assert evaluation.cost == pytest.approx(np.mean(19 * (is_yes & ~is_flagged) + (~is_yes & is_flagged)))
    assert evaluation.baseline_cost == pytest.approx(min(19 * is_yes.mean(), 1 - is_yes.mean()))


@pytest.mark.parametrize("model", ["auto", "c45"])
def test_small_pure_leaves_do_not_claim_certainty(model):
    table = pd.DataFrame({"x": np.repeat([0, 1, 2], [40, 40, 6]), "y": np.repeat(["a", "b", "a"], [40, 40, 6])})
    probabilities = train_model(table, model=model, max_depth=2, scoring="accuracy").model.predict_proba({"x": [2]})
    assert 0.5 < probabilities[0, 0] < 0.99


def test_leaking_column_is_named_with_the_score_without_it():
    evaluation = train_model(CASES / "leak.csv").evaluation
    ((kind, columns, without),) = evaluation.alternatives
    assert (evaluation.accuracy, kind, columns) == (1, "without_columns", ("closed_reason",))
    assert without.accuracy - without.margin < without.baseline


def test_numeric_leak_is_found_but_a_strong_predictor_is_not(examples):
    table = make_noisy_rows(300)
    table.insert(0, "refund", table.y * np.arange(1.5, 301))
    assert train_model(table, model="id3").evaluation.alternatives[0].columns == ("refund",)
    assert train_model(examples / "iris.csv", model="id3").evaluation.alternatives == ()


def test_blank_that_decides_the_class_is_learned():
    assert train_model(CASES / "informative_missing.csv").evaluation.accuracy == 1


def test_evaluate_recognizes_the_training_rows_of_a_tree():
    table, new = make_noisy_rows(2000), make_noisy_rows(2000, seed=1)
    model = train_model(table, model="c45", min_samples_leaf=50, confidence=0.25).model
    for rows in (table[::-1], table[:1000], pd.concat([table, new[:500]]), table[["a", "b", "c", "y"]]):
        evaluation = evaluate_model(model, rows)
        assert evaluation.method == "training rows"
        assert "The model learned from" in str(evaluation.diagnostics[-1])
    assert (evaluate_model(model, new).method, evaluate_model(model, new).diagnostics) == ("new rows", ())
    fitted = nearleaf.C45Classifier().fit(table[["a", "b"]], table.y)
    assert evaluate_model(fitted, table).method == "training rows"


def test_text_labels_for_integer_classes_get_the_error_of_score():
    X, y = np.arange(20.0)[:, None], np.arange(20) // 10
    model = nearleaf.ID3Classifier().fit(X, y)
    with pytest.raises(InputError) as expected:
        model.score(X, y.astype(str))
    with pytest.raises(InputError, match=str(expected.value)):
        nearleaf.export(model, "html", X=X, y=y.astype(str))
