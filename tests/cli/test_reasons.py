"""`predict --reasons`, `--top` and `--threshold`."""

import csv
import re

import numpy as np
import pandas as pd
import pytest

from nearleaf import C45Classifier, DecisionTreeClassifier, InputError, KNeighborsClassifier, predict_file

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


def make_loans(row_count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": rng.random(row_count).round(2),
            "noise": rng.normal(size=row_count).round(2),
            "home": rng.choice(["own", "rent", "family"], row_count),
        }
    )
    risk = np.where((X.debt > 0.6) & (X.home == "rent"), 0.9, 0.05)
    return X, np.where(rng.random(row_count) < risk, "bad", "good")


TRAINING, QUERIES = make_loans(300, 0), make_loans(60, 1)[0]


@pytest.fixture(scope="module")
def tree():
    return C45Classifier().fit(*TRAINING)


@pytest.fixture
def predict_frame(tmp_path):
    def run_prediction(model, frame=QUERIES, **options):
        frame.to_csv(tmp_path / "in.csv", index=False)
        result = predict_file(model, tmp_path / "in.csv", tmp_path / "out.csv", **options)
        output = pd.read_csv(tmp_path / "out.csv")
        assert (result.row_count, result.column_names) == (len(output), tuple(output.columns))
        return output

    return run_prediction


@pytest.mark.parametrize("estimator", [C45Classifier(), DecisionTreeClassifier(max_leaf_nodes=8)], ids=["c45", "cart"])
def test_tree_reason_is_a_rule_that_holds_with_its_training_counts(estimator, predict_frame):
    tree = estimator.fit(*TRAINING)
    output = predict_frame(tree, reasons=True)
    assert output.prediction.tolist() == tree.predict(QUERIES).tolist()
    assert output.reason.nunique() > 2
    for reason, rows in output.groupby("reason"):
        rule, label, count, total = re.fullmatch(r"(.*) \((\w+) in (\d+) of (\d+) training rows\)", reason).groups()
        expression = (
            re.sub("(own|rent|family)", r"'\1'", rule).replace(" = ", " == ").replace("{", "[").replace("}", "]")
        )
        matches = TRAINING[0].eval(expression)
        assert rows.eval(expression).all()
        assert set(rows.prediction) == {label}
        assert (int(count), int(total)) == ((TRAINING[1][matches] == label).sum(), matches.sum())


def test_tree_reason_names_missing_and_unseen_values(tree, predict_frame):
    frame = pd.DataFrame({"debt": [None, 0.9, 0.9, None], "noise": 0, "home": ["rent", None, "boat", None]})
    reasons = predict_frame(tree, frame, reasons=True).reason
    assert re.match(r"debt is missing, .*debt <= .*\(good in", reasons[0])
    assert re.match(r"home is missing, .*home = (own|family).*\(good in", reasons[1])
    assert "home has a value that no training row had here" in reasons[2]
    assert " is missing, " in reasons[3]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_reason_has_votes_and_main_columns(predict_frame, weights):
    model = KNeighborsClassifier(weights=weights, scale="standard", feature_weights=[1, 0.01, 1]).fit(*TRAINING)
    output = predict_frame(model, reasons=True, rank="bad")
    queries = output[QUERIES.columns]
    counts = (TRAINING[1][model.kneighbors(queries)[1]] == "bad").sum(axis=1)
    assert output.probability_bad.tolist() == pytest.approx(model.predict_proba(queries)[:, 0])
    assert output.reason.str.extract(r"^bad in (\d) of the 5 nearest rows")[0].tolist() == [*map(str, counts)]
    assert output.reason.str.contains("weighted vote").any() == (weights == "distance")
    assert output.reason.str.contains("most alike in (?:debt|home)").mean() > 0.8
    assert not output.reason.str.contains("noise").any()


@pytest.mark.parametrize("params", [{"ties": "include"}, {"metric": "hamming"}, {"metric": "canberra"}, {"p": 3}])
def test_knn_reasons_leave_predictions_unchanged(predict_frame, params):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(50, 11)), columns=[*"abcdefghijk"])
    model = KNeighborsClassifier(**params).fit(X, rng.integers(3, size=50))
    output = predict_frame(model, X, reasons=True, proba=True)
    pd.testing.assert_frame_equal(output.drop(columns="reason"), predict_frame(model, X, proba=True))
    counts = output.reason.str.extract(r"in (\d+) of the (\d+)").astype(int)
    assert (counts[0] / counts[1]).tolist() == pytest.approx(model.predict_proba(X).max(axis=1))


@pytest.mark.parametrize("top", [1, 25, 1000])
def test_top_is_a_prefix_of_the_ranking(tree, predict_frame, monkeypatch, top):
    monkeypatch.setattr("nearleaf.workflows.batch_prediction.MAX_BATCH_REASONS", 7)
    expected = predict_frame(tree, rank="bad", reasons=True)
    assert expected.probability_bad.is_monotonic_decreasing
    pd.testing.assert_frame_equal(predict_frame(tree, top=top, reasons=True), expected[:top])


@pytest.mark.parametrize("threshold", [0, 0.05, 1])
def test_threshold_sets_the_prediction(tree, predict_frame, threshold):
    output = predict_frame(tree, threshold=threshold, proba=True)
    assert (output.prediction == "bad").tolist() == (output.probability_bad >= threshold).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "`top=`.*not 0"),
        ({"top": 2}, "`top=2` needs a class"),
        ({"threshold": 1.5}, "`threshold=`.*1.5"),
        ({"threshold": 0.5}, "`positive=`"),
        ({"positive": "a"}, "only with `threshold=`"),
        ({"lang": "fr"}, "`lang=`.*'fr'"),
    ],
)
def test_invalid_option_is_named(predict_frame, options, message):
    with pytest.raises(InputError, match=message):
        predict_frame(C45Classifier().fit(QUERIES, [*"abc"] * 20), **options)


def test_command_escapes_reasons_and_keeps_an_existing_reason_column(cli, tmp_path):
    (tmp_path / "in.csv").write_text("\n".join(["=sum,reason,y", *['"a,b",x,p', 'c"d,x,q'] * 3]))
    cli("train", "in.csv", "--model", "id3", "-o", "model")
    output = cli("predict", "model", "in.csv", "--reasons", "--rank", "p", "--top", 1, "--lang", "zh").out
    assert [*csv.reader(output.splitlines())] == [
        ["'=sum", "reason", "y", "prediction", "probability_p", "reason_2"],
        ["a,b", "x", "p", "p", "1", "'=sum = a,b（3 个训练样本中有 3 个为“p”）"],
    ]
