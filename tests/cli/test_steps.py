import json

import pytest

from tests.document.parsers import SPECIAL_NAMES

QUERY = ["Outlook=Sunny", "Temperature=Cool", "Humidity=High", "Wind=Strong"]


@pytest.fixture
def tennis(examples):
    return examples / "play_tennis.csv"


def test_play_tennis(cli, tennis):
    result = cli("steps", tennis)
    assert all(f"= {figure}\n" in result.out for figure in ("0.940", "0.694", "0.911", "0.788", "0.892", "0.247"))
    assert "'Day' as an identifier" in result.err


def test_watermelon_in_chinese(cli, reference_dir):
    text = cli("steps", reference_dir / "data" / "watermelon-2.0.csv", "--lang", "zh").out
    assert "= 0.998\n" in text
    for column, gain in [("纹理", "0.617 = 0.381"), ("脐部", "0.708 = 0.289")]:
        section = text.partition(f"\n{column}\n")[2]
        assert section.partition("信息增益 = ")[2].startswith(f"0.998 − {gain}\n")


def test_knn_is_unscaled_by_default(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,y,class\n300,4,a\n0,9,b\n600,0,b\n")
    plain = cli("steps", "t.csv", "x=0", "y=0", "--model", "knn", "--json").json
    assert (plain["k"], [row["distance"] for row in plain["ranking"]][::2]) == (3, [9, 600])
    scaled = cli("steps", "t.csv", "x=0", "y=0", "-k", 1, "--scale", "range", "--metric", "manhattan", "--json").json
    assert (scaled["prediction"], scaled["ranking"][0]["distance"]) == ("a", pytest.approx(1 / 2 + 4 / 9))


def test_flags_imply_the_model(cli, tennis):
    flags = [[], ["-k", 3], ["--confidence", "none"]]
    assert [cli("steps", tennis, *QUERY, *given, "--json").json["model"] for given in flags] == ["id3", "knn", "c45"]


def test_rows_keep_their_numbers_when_some_have_no_class(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,class\n5,\n7,a\n9,b\n")
    assert cli("steps", "t.csv", "--json").json["steps"][0]["rows"] == [2, 3]


@pytest.mark.parametrize(
    ("to", "name", "start"),
    [("markdown", "s.md", "# ID3"), ("latex", "s.tex", "\\documentclass"), ("html", "s.HTML", "<!DOCTYPE")],
)
def test_format_follows_flag_or_output_suffix(cli, tennis, tmp_path, to, name, start):
    printed = cli("steps", tennis, "--to", to).out
    assert printed.startswith(start)
    assert cli("steps", tennis, "-o", name).out == ""
    assert (tmp_path / name).read_text("utf-8") == printed


def test_single_unlabeled_row_is_query(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,class\n5,a\n8,?\n9,b\n")
    result = cli("steps", "t.csv", "-k", 1, "--json")
    assert (result.json["values"], result.json["prediction"]) == ({"x": 8}, "b")
    assert "Took row 2" in result.err


@pytest.mark.parametrize(("last_row", "query"), [("2,2,?", []), ("", ["x=2", "y=2"])])
def test_consecutive_coordinates_are_not_dropped_as_identifier(cli, tmp_path, last_row, query):
    (tmp_path / "t.csv").write_text(f"x,y,class\n1,2,a\n2,6,b\n3,1,a\n{last_row}")
    result = cli("steps", "t.csv", *query, "-k", 1, "--json")
    assert [row["distance"] for row in result.json["ranking"]] == [1, pytest.approx(2**0.5), 4]
    assert "identifier" not in result.err


@pytest.mark.parametrize("day", ["4", ""])
def test_row_number_column_continued_by_query_is_dropped(cli, tmp_path, day):
    (tmp_path / "t.csv").write_text(f"day,y,class\n1,2,a\n2,6,b\n3,1,a\n{day},2,?")
    assert cli("steps", "t.csv", "-k", 1, "--json").json["values"] == {"y": 2}


def test_unique_first_column_is_reported(cli, tmp_path, tennis):
    (tmp_path / "t.csv").write_text("point,y,class\nA,2,a\nB,6,b\nC,1,a\n")
    assert "'point' differs in every row" in cli("steps", "t.csv").err
    assert "differs" not in cli("steps", "t.csv", "--ignore", "point").err + cli("steps", tennis).err


def test_json_suffix_selects_json_output(cli, tennis, tmp_path):
    cli("steps", tennis, "-o", "s.json")
    assert json.loads((tmp_path / "s.json").read_text())["steps"][0]["chosen"] == "Outlook"


def test_special_characters_in_values_are_preserved(cli, tmp_path):
    lines = ['"{}",{}'.format(name.replace('"', '""'), "ab"[n % 2]) for n, name in enumerate(SPECIAL_NAMES * 2)]
    (tmp_path / "t.csv").write_text("\n".join(["kind,class", *lines]), "utf-8")
    text = cli("steps", "t.csv").out
    assert all(f"kind = {name} {{" in text for name in SPECIAL_NAMES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "knn"], "Outlook=… Temperature=…"),
        (["Outlook=Sunny", "-k", 3], "Temperature"),
        ([*QUERY, "-k", 15], "only 14 rows"),
        (["--model", "id3", "-k", 3], "-k is a setting of k-NN"),
        ([*QUERY, "-k", 3, "--depth", 2], "--depth is a setting of trees"),
        (["-o", "steps.pdf"], "xelatex"),
        (["-o", "steps.png"], "Cannot write .png"),
        (["--json", "--to", "html"], "Choose one"),
    ],
)
def test_invalid_arguments_are_rejected(cli, tennis, arguments, message):
    assert message in cli("steps", tennis, *arguments, status=1).err.splitlines()[-1]
