"""The public workflows give the command line's results, for files and for data in memory."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearleaf
from nearleaf import InputError, NearleafWarning, evaluate_model, predict_file, train_model

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """Return a frame with a rare class, which is also in loans.csv in the working directory."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    debt = rng.random(120).round(3)
    is_bad = rng.random(120) < np.where(debt > 0.88, 0.8, 0.02)
    frame = pd.DataFrame({"debt": debt, "town": rng.choice(list("abc"), 120), "loan": np.where(is_bad, "bad", "good")})
    frame.to_csv("loans.csv", index=False)
    return frame


@pytest.fixture
def tree(loans):
    return nearleaf.C45Classifier().fit(loans[["debt", "town"]], loans["loan"])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--model c45", {"model": "c45"}),
        ("--model c45 --confidence none --ignore town", {"model": "c45", "confidence": None, "ignore": "town"}),
        (
            "--model knn -k 3 -p 1 --class-weight BAD=2",
            {"model": "knn", "n_neighbors": 3, "p": 1, "class_weight": {"bad": 2}},
        ),
    ],
)
def test_train_model_matches_command(cli, loans, flags, options):
    expected = cli("train", "loans.csv", *flags.split(), "--json", "-o", "model").json["evaluation"]
    for data in (Path("loans.csv"), loans, pl.read_csv("loans.csv")):
        result = train_model(data, **options)
        assert result.evaluation.accuracy == expected["accuracy"]
        assert result.evaluation.ranking.auc == expected["ranking"]["auc"]
        assert result.model.get_params() == nearleaf.load("model").get_params()
        assert np.array_equal(result.model.predict_proba(loans), nearleaf.load("model").predict_proba(loans))


def test_train_model_writes_same_scores_for_file_and_frame(loans):
    loans.loc[3, "loan"] = None
    loans.to_csv("loans.csv", index=False)
    for name, data in {"file": "loans.csv", "frame": loans}.items():
        train_model(data, model="id3", ignore="town", scores=f"{name}.csv")
    assert pd.read_csv("frame.csv").equals(pd.read_csv("file.csv"))
    assert pd.read_csv("frame.csv")[loans.columns].equals(loans)


def test_train_model_saves_model_and_report_and_warns_of_stored_rows(loans):
    with pytest.warns(NearleafWarning, match="contains all 120 training rows"):
        result = train_model(loans, model="knn", n_neighbors=3, output="model", report="report.html")
    assert np.array_equal(nearleaf.load("model").predict(loans), result.model.predict(loans))
    assert f"{result.evaluation.accuracy:.3f}" in Path("report.html").read_text()


@pytest.mark.parametrize("option", ["categorical", "numeric"])
def test_declared_column_of_frame_is_not_dropped(loans, option):
    loans.insert(0, "id", np.arange(120))
    with pytest.warns(NearleafWarning, match=f"'id'.*`{option}=`"):
        assert len(train_model(loans, model="id3").diagnostics) == 1
    assert "id" in train_model(loans, model="id3", **{option: "id"}).model.model_.schema.names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 3}, "Unknown option 'k'.*'n_neighbors'"),
        ({"model": "svm"}, "`model=` must be one of .* not 'svm'"),
        ({"scoring": "f1"}, "`scoring=` must be one of .* not 'f1'"),
        ({"model": "c45", "n_neighbors": 3}, "`n_neighbors=` is a setting of k-NN, not of `model='c45'`"),
        ({"target": "debt"}, "Name one with `target=`"),
        ({"skip": 0}, "`skip=` applies only to a file"),
        ({"numeric": "town"}, "'town', which holds categories"),
        ({"sample": 0.5}, "`sample=` applies only with `cluster=`"),
        ({"cluster": "local"}, "path of a directory, not a DataFrame"),
        ({"report": "model"}, "would overwrite"),
    ],
)
def test_train_model_rejects_invalid_options(loans, options, message):
    with pytest.raises(InputError, match=message):
        train_model(loans, output="model", **options)
    assert not Path("model").exists()


def test_evaluation_is_same_for_file_frame_and_arrays(loans, tree):
    loans.loc[:4, "loan"] = [None, "GOOD", "Bad", "fraud", None]
    loans.to_csv("new.csv", index=False)
    expected = evaluate_model(tree, "new.csv")
    assert (expected.row_count, expected.ranking.positive) == (118, "bad")
    assert [scores.label for scores in expected.classes] == ["bad", "good", "fraud"]
    X, y = loans[["debt", "town"]], loans["loan"]
    for arguments in [(loans,), (X, y), (X, y.tolist()), (X, y.to_frame()), (X, y.astype("category"))]:
        actual = evaluate_model(tree, *arguments)
        assert replace(actual, diagnostics=()) == replace(expected, diagnostics=())
        assert [diagnostic.code for diagnostic in actual.diagnostics] == ["unlabeled_rows", "unknown_classes"]


@pytest.mark.parametrize("y", [[0, 0, 1, 0], [0.0, 0.0, 1.0, 0.0]])
def test_labels_match_classes_of_another_type(y):
    X = [[1], [2], [8], [9]]
    assert evaluate_model(nearleaf.ID3Classifier().fit(X, [0, 0, 1, 1]), X, y).accuracy == 0.75


def test_exported_report_matches_evaluate_command(cli, loans, tree):
    nearleaf.save(tree, "model")
    loans["loan"] = loans["loan"].str.upper()
    loans.to_csv("new.csv", index=False)
    cli("evaluate", "model", "new.csv", "--report", "report.html")
    page = nearleaf.export(tree, "html", X=loans[["debt", "town"]], y=loans["loan"])
    assert page == Path("report.html").read_text()
    assert "AUC" in page


def test_evaluate_model_warns_of_knn_training_rows(loans):
    model = nearleaf.KNeighborsClassifier(1).fit(loans[["debt"]], loans["loan"])
    with pytest.warns(NearleafWarning, match="120 of 120"):
        evaluate_model(model, loans)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": ["good"]}, "120 rows and 1 labels"),
        ({"y": [["good", "bad"]] * 120}, r"shape is \(120, 2\)"),
        ({"y": [None] * 120}, "holds no values"),
        ({"y": ["yes"] * 120}, "the model's classes are 'bad', 'good'"),
        ({"y": ["good"] * 120, "target": "loan"}, "y cannot be combined"),
        ({"positive": "ugly"}, "'bad', 'good'"),
        ({"ignore": "town"}, "`ignore=` applies only to a file"),
    ],
)
def test_evaluate_model_rejects_invalid_arguments(loans, tree, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate_model(tree, loans, **arguments)


def test_predict_file_matches_estimator_and_command(cli, loans, tree):
    result = predict_file(tree, "loans.csv", "out.csv", proba=True)
    actual = pd.read_csv("out.csv")
    assert (result.row_count, result.column_names) == (120, tuple(actual.columns))
    assert actual["prediction"].tolist() == tree.predict(loans).tolist()
    assert np.array_equal(actual[["probability_bad", "probability_good"]], tree.predict_proba(loans))
    nearleaf.save(tree, "model")
    predict_file("model", Path("loans.csv"), Path("ranked.csv"), rank="bad")
    assert Path("ranked.csv").read_text() == cli("predict", "model", "loans.csv", "--rank", "bad").out


def test_predict_file_rejects_invalid_arguments(loans, tree):
    with pytest.raises(InputError, match="would overwrite"):
        predict_file(tree, "loans.csv", "loans.csv")
    with pytest.raises(InputError, match="not fitted"):
        predict_file(nearleaf.C45Classifier(), "loans.csv", "out.csv")
    with pytest.raises(InputError, match="not a DataFrame"):
        predict_file(tree, loans, "out.csv")
    assert [path.name for path in Path().iterdir()] == ["loans.csv"]
