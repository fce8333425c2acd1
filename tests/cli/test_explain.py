import csv

import pytest


@pytest.fixture
def tennis(examples):
    return examples / "play_tennis.csv"


@pytest.mark.parametrize("model", ["id3", "knn"])
def test_explanation_matches_prediction_for_every_row(cli, tennis, model):
    cli("train", tennis, "--model", model, "-o", "m")
    for number, row in enumerate(csv.DictReader(cli("predict", "m", tennis).out.splitlines()), 1):
        data = cli("explain", "m", tennis, "--row", number, "--json").json
        assert (data["row"], data["identifier"], data["prediction"]) == (number, row["Day"], row["prediction"])


def test_title_contains_row_number_and_identifier(cli, tennis):
    cli("train", tennis, "-o", "m")
    assert cli("explain", "m", tennis, "--row", 3).out.startswith("Row 3 (D3): why Yes?")


def test_query_arguments_are_read_as_one_row(cli, tennis):
    cli("train", tennis, "-o", "m")
    text = cli("explain", "m", "outlook=sunny", "Humidity=High", "Wind=Weak").out
    assert "PlayTennis = No" in text
    assert "Humidity = High" in text
    assert "Outlook = Foggy" in cli("explain", "m", "Outlook=Foggy", "Humidity=High", "Wind=Weak").out
    assert "加权合并" in cli("explain", "m", "Outlook=", "Humidity=High", "Wind=Weak", "--lang", "zh").out


def test_saved_model_keeps_neighbor_row_numbers_and_identifiers(cli, tmp_path):
    (tmp_path / "t.csv").write_text("name,x,class\nAnn,0,\nBo,3,a\nCy,9,b\n")
    cli("train", "t.csv", "--model", "knn", "-k", 1, "-o", "m")
    (neighbor,) = cli("explain", "m", "x=8", "--json").json["neighbors"]
    assert (neighbor["row"], neighbor["identifier"], neighbor["values"]) == (3, "Cy", {"x": 9})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "--row 1 is the first"), (["--row", 0], "counted from 1"), (["--row", 15], "it has 14 rows")],
)
def test_missing_or_out_of_range_row_is_rejected(cli, tennis, arguments, message):
    cli("train", tennis, "-o", "m")
    assert message in cli("explain", "m", tennis, *arguments, status=1).err
