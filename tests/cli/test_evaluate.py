from pathlib import Path

import pytest


@pytest.fixture
def tennis(cli, examples):
    cli("train", examples / "play_tennis.csv", "-o", "model")


def test_evaluate_matches_columns_by_name_and_reports_unusable_rows(cli, tennis):
    Path("new.csv").write_text(
        "playtennis,Wind,Humidity,Outlook\nno,Weak,High,Sunny\nYes,Weak,High,Overcast\nYes,Strong,High,Rain\n"
        ",Weak,High,Rain\nMaybe,Weak,High,Rain\n"
    )
    result = cli("evaluate", "model", "new.csv", "--json", "--report", "page.html").json
    assert (result["rows"], result["accuracy"], result["never_predicted"]) == (4, 0.5, ["Maybe"])
    assert "Left out 1 row" in result["notes"][-2]
    assert "does not know the class 'Maybe'" in result["notes"][-1]
    assert "Maybe" in Path("page.html").read_text()


def test_target_without_known_classes_is_rejected(cli, tennis, examples):
    result = cli("evaluate", "model", examples / "play_tennis.csv", "--target", "Day", status=1)
    assert "the model's classes are 'No', 'Yes'" in result.err


def test_knn_training_overlap_is_reported(cli, examples):
    cli("train", examples / "iris.csv", "--model", "knn", "-k", "1", "-o", "model")
    result = cli("evaluate", "model", examples / "iris.csv", "--positive", "virginica")
    assert "AUC 1.000" in result.out
    assert "too good" in result.err
