from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import nearleaf

QUERY = ["Outlook=sunny", "Temperature=cool", "Humidity=high", "Wind=strong"]


def write_csv(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def make_loans(row_count=400):
    rng = np.random.default_rng(0)
    debt = rng.random(row_count).round(3)
    bad = rng.random(row_count) < np.where(debt > 0.8, 0.4, 0.01)
    return {"debt": debt, "town": rng.choice(list("abc"), row_count), "loan": np.where(bad, "bad", "good")}


def test_play_tennis_trains_and_predicts(cli, examples):
    completed = cli("train", examples / "play_tennis.csv", "-o", "model")
    assert "Left out column 'Day'" in completed.err
    assert "ID3 tree: 5 leaves, depth 2" in completed.out
    assert "too few to estimate accuracy" in completed.out
    for query in (QUERY, [", ".join(QUERY)], ", ".join(QUERY).split()):
        assert cli("predict", "model", *query).out.split(",")[-1].strip() == "No"


def test_train_reports_each_column_and_each_class(cli, examples):
    result = cli("train", examples / "iris.csv", "--model", "cart", "--json").json
    evaluation = result["evaluation"]
    assert [column["kind"] for column in result["columns"]] == ["number"] * 4
    assert (result["model"], evaluation["method"], evaluation["rows"]) == ("cart", "cross-validation", 150)
    assert evaluation["baseline"] == pytest.approx(1 / 3)
    assert 0.9 < evaluation["accuracy"] < 1
    assert [scores["rows"] for scores in evaluation["classes"]] == [50] * 3


def test_auto_selects_knn_when_it_exceeds_margin(cli):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    write_csv("slope.csv", **{f"x{j}": X[:, j] for j in range(8)}, side=np.where(X.sum(axis=1) > 0, "up", "down"))
    completed = cli("train", "slope.csv", "-o", "model")
    assert "k-NN was chosen" in completed.out
    assert "contains all 200 training rows" in completed.err


def test_auto_keeps_the_tree_when_knn_does_not_clearly_lead(cli):
    result = cli("train", write_csv("loans.csv", **make_loans()), "--json").json
    assert (result["model"], list(result["tuning_scores"])) == ("cart", ["knn", "cart"])


def test_max_leaves_limits_the_cart_tree(cli, examples):
    result = cli("train", examples / "iris.csv", "--model", "cart", "--max-leaves", "2", "--json").json
    assert (result["model"], result["leaves"], result["scoring"]) == ("cart", 2, "neg_brier_score")


def test_fixed_parameters_match_estimator(cli, examples):
    flags = "-k 7 --weights Distance --metric manhattan --scale none --feature-weights none".split()
    cli("train", examples / "iris.csv", "--model", "knn", *flags, "-o", "model")
    X = pd.read_csv(examples / "iris.csv")
    expected = nearleaf.KNeighborsClassifier(7, weights="distance", metric="manhattan", ties="include")
    expected.fit(X.iloc[:, :4], X.iloc[:, 4])
    assert nearleaf.load("model").predict_proba(X + np.array([0.05] * 4 + [""], object)) == pytest.approx(
        expected.predict_proba(X.iloc[:, :4] + 0.05)
    )


@pytest.mark.parametrize("model", ["auto", "knn", "id3"])
def test_shuffled_labels_score_no_better_than_chance(cli, model):
    rng = np.random.default_rng(1)
    write_csv("noise.csv", **{f"x{j}": rng.normal(size=200) for j in range(20)}, y=rng.permutation(["a", "b"] * 100))
    evaluation = cli("train", "noise.csv", "--model", model, "--json").json["evaluation"]
    assert abs(evaluation["accuracy"] - 0.5) < evaluation["margin"] < 0.11


def test_rare_class_is_detected_and_reported(cli):
    completed = cli("train", write_csv("loans.csv", **make_loans()))
    assert "a lift of" in completed.out
    ranking = cli("train", "loans.csv", "--json").json["evaluation"]["ranking"]
    assert (ranking["positive"], ranking["auc"] > 0.8, ranking["lift"] > 2) == ("bad", True, True)


def test_a_class_that_is_never_predicted_is_named(cli):
    flags = "--model c45 --class-weight none --min-samples-leaf 150 --scoring accuracy --positive GOOD".split()
    completed = cli("train", write_csv("loans.csv", **make_loans()), *flags)
    assert "never predicted 'bad'" in completed.out
    assert "for 'good'" in completed.out


def test_scores_cover_unlabeled_rows_and_singleton_class(cli):
    table = make_loans(60)
    table["loan"] = [None, "fraud", *table["loan"][2:]]
    completed = cli("train", write_csv("loans.csv", **table), "--model", "knn", "-k", "1", "--scores", "scores.csv")
    scores = pd.read_csv("scores.csv")
    assert "Left out 1 row with no value of 'loan'" in completed.err
    assert scores.debt.tolist() == table["debt"].tolist()
    assert scores.prediction[1] != "fraud"  # as it would be from a model that had seen the row
    assert scores.iloc[:, -3:].sum(axis=1).tolist() == pytest.approx([1] * 60)


def test_large_table_uses_holdout(cli):
    evaluation = cli("train", write_csv("loans.csv", **make_loans(12_000)), "--model", "c45", "--json").json[
        "evaluation"
    ]
    assert (evaluation["method"], evaluation["rows"]) == ("held-out", 2400)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target lone", "Did you mean 'loan'?"),
        ("--target debt", "looks like a measurement, not a class"),
        ("--target debt", "Likely class columns: 'town', 'loan'"),
        ("--model knn -k 500", "500"),
        ("--model c45 -k 3", "-k is a setting of k-NN"),
        ("--model c45 --max-leaves 4", "--max-leaves is a setting of CART"),
        ("--model cart --confidence 0.1", "CART takes no --confidence"),
        ("--cost bad", "--cost takes CLASS=COST"),
        ("--group twn", "--group names no column: 'twn'"),
        ("--group town", "--group town has only 3 groups"),
        ("--threshold 2", "--threshold must be a probability from 0 to 1, not 2"),
        ("--model c45 --confidence 2", "confidence"),
        ("--model knn --metric cosine", "'town' holds categories"),
        ("--positive ugly", "The classes are 'bad', 'good'"),
        ("--report loans.csv", "would overwrite"),
        ("--scores model", "would overwrite"),
        ("--scores out.pdf", "Cannot write out.pdf"),
    ],
)
def test_invalid_flags_print_one_error_and_write_nothing(cli, flags, message):
    completed = cli("train", write_csv("loans.csv", **make_loans(100)), "-o", "model", *flags.split(), status=1)
    assert (completed.out, completed.err.count("\n"), message in completed.err) == ("", 1, True), completed.err
    assert [path.name for path in Path().iterdir()] == ["loans.csv"]


def test_every_reference_table_trains_with_no_flags(cli, reference_dir):
    tables = sorted(path for path in (reference_dir / "data").rglob("*") if path.suffix in (".csv", ".parquet", ".txt"))
    assert len(tables) > 20
    for path in tables:
        result = cli("train", path, "--json", *(["--no-header"] if path.suffix == ".txt" else [])).json
        if evaluation := result["evaluation"]:
            assert evaluation["accuracy"] + evaluation["margin"] > evaluation["baseline"], path
        else:
            assert result["rows"] < 30


@pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")
def test_adult_with_one_positive_in_twenty_is_ranked_well(cli, reference_dir):
    adult = pd.read_parquet(reference_dir / "data" / "adult.parquet")
    rich = adult.iloc[:, -1] == ">50K"
    thinned = adult[~rich | (np.random.default_rng(0).random(len(adult)) < (~rich).sum() / 19 / rich.sum())]
    thinned[thinned.index < 32_561].to_csv("adult.csv", index=False)
    cli("train", "adult.csv", "-o", "model")
    new = thinned[thinned.index >= 32_561]
    assert roc_auc_score(rich[new.index], nearleaf.load("model").predict_proba(new)[:, 1]) >= 0.85


def test_duplicate_rows_do_not_inflate_score(cli):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"x": rng.normal(size=100), "z": rng.normal(size=100), "y": ["a", "b"] * 50})
    pd.concat([noise] * 3).sample(frac=1, random_state=0).to_csv("thrice.csv", index=False)
    result = cli("train", "thrice.csv", "--model", "knn", "-k", "1", "--json", "--scores", "scores.csv").json
    evaluation, scores = result["evaluation"], pd.read_csv("scores.csv")
    assert (result["rows"], result["copies"], evaluation["rows"]) == (300, 200, 100)
    assert abs(evaluation["accuracy"] - 0.5) < evaluation["margin"]
    assert (scores.prediction == scores.y).mean() < 0.7


def test_low_cardinality_rows_are_not_deduplicated(cli):
    values = np.random.default_rng(0).integers(3, size=(4, 300))
    write_csv("coarse.csv", **dict(zip("abcd", values, strict=True)), y=values[0] > 0)
    result = cli("train", "coarse.csv", "--model", "id3", "--json").json
    assert (result["copies"], result["evaluation"]["rows"]) == (0, 300)


def test_repeats_in_one_high_cardinality_column_are_not_duplicates(cli):
    x = np.random.default_rng(0).integers(1000, size=120)
    write_csv("in.csv", x=x, odd=x % 2, y=x > 500)
    assert len(set(x)) < 118
    assert cli("train", "in.csv", "--model", "id3", "--json").json["copies"] == 0


def test_column_summaries_are_truncated(cli):
    write_csv(
        "in.csv", ratio=[1 / 3, 2e7 / 3] * 4, shop=[f"The shop at number {i // 2}" for i in range(8)], y=[0, 1] * 4
    )
    ratio, shop = (column["values"] for column in cli("train", "in.csv", "--json").json["columns"])
    assert (ratio, shop) == ("0.3333333 to 6666667", "The shop at numbe… and 3 more")


def test_scores_preserve_input_text_and_ignored_columns(cli):
    lines = ["code,price,city,y", "007,$1.50,Oslo,1.0", "008,n/a,OSLO,2.0", "009,$3,Rome,1.0", "010,$4,Bern,"]
    Path("in.csv").write_text("\n".join(lines))
    cli("train", "in.csv", "--ignore", "code", "--model", "knn", "--positive", "2.0", "--scores", "out.csv")
    assert [line.rsplit(",", 3)[0] for line in Path("out.csv").read_text().splitlines()] == lines
    cli("train", "in.csv", "--scores", "out.parquet")
    assert pd.read_parquet("out.parquet").loc[0, ["code", "price"]].tolist() == ["007", 1.5]


def test_scores_flag_does_not_change_result(cli):
    write_csv("loans.csv", **make_loans(10_100))
    flags = ["train", "loans.csv", "--model", "c45", "--json"]
    assert cli(*flags, "--scores", "scores.csv").json == cli(*flags).json


def test_identifier_columns_are_dropped_or_reported(cli):
    rows = np.arange(120)
    columns = {"customer": 1001 + rows, "ShopID": rows // 3, "note": [f"u{i % 115}@x" for i in rows], "x": rows % 7}
    write_csv("in.csv", **columns, y=["a"] * 120)
    stderr = cli("train", "in.csv", "--model", "id3").err
    assert "Left out column 'customer' as an identifier" in stderr
    assert "Left out column 'ShopID': its values repeat" in stderr
    assert "Left out column 'note': most of its values occur only once" in stderr
    assert "Every row has the same 'y'" in stderr
