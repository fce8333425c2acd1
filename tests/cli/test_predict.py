import csv
import io
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearleaf
from nearleaf.io import source
from nearleaf.io.readers import delimited
from nearleaf.workflows import batch_prediction

TRAINING = "income,city,repaid\n" + "".join(
    f"{income}.5,{city},{'yes' if income > 4 and city != 'Rome' else 'no'}\n"
    for income in range(1, 10)
    for city in ("Oslo", "Rome", "Bern")
)


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture
def predict(cli):
    """Predict for this text with a small tree, or with another model."""
    Path("loans.csv").write_text(TRAINING)

    def run_predict(content, *flags, model=("id3",), status=0):
        cli("train", "loans.csv", "-o", "model", "--model", *model)
        Path("new.csv").write_text(content)
        return cli("predict", "model", "new.csv", *flags, status=status)

    return run_predict


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "STREAM_BLOCK_BYTES", 1 << 10)
    monkeypatch.setattr(source, "ELEMENTS_PER_BATCH", 1)
    monkeypatch.setattr(batch_prediction, "MAX_BATCH_PROBABILITIES", 600)


def test_input_rows_and_values_are_preserved(predict):
    result = predict('id,City,note,income\n007, OSLO,"a, ""b""",8.50\n008,Rome,=1+1,-2\n009,Lima,,n/a\n')
    assert result.out == (
        'id,City,note,income,prediction\n007, OSLO,"a, ""b""",8.50,yes\n008,Rome,\'=1+1,-2,no\n009,Lima,,n/a,no\n'
    )
    for message in ("1 value that training never saw, in 'city'", "1 missing cell", "apostrophe before 1 cell"):
        assert message in result.err


@pytest.mark.parametrize("model", [("id3",), ("knn", "-k", "3")])
@pytest.mark.usefixtures("small_batches")
def test_batched_predictions_match_estimator(predict, model):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"income": random.integers(0, 20, 2000) / 2, "city": random.choice(["Oslo", "Lima"], 2000)})
    result = predict(frame.to_csv(index=False), "--proba", model=model)
    actual = pd.read_csv(io.StringIO(result.out))
    with pytest.warns(nearleaf.NearleafWarning):
        probabilities = nearleaf.load("model").predict_proba(frame)
    assert actual[["income", "city"]].equals(frame)
    assert np.array_equal(actual[["probability_no", "probability_yes"]], probabilities)
    assert f"Found {(frame.city == 'Lima').sum():,} values" in result.err

    by_yes = predict(frame.to_csv(index=False), "--rank", "YES", model=model).out
    expected = actual.drop(columns="probability_no").sort_values("probability_yes", ascending=False, kind="stable")
    assert pd.read_csv(io.StringIO(by_yes)).equals(expected.reset_index(drop=True))


@pytest.mark.usefixtures("small_batches")
def test_error_in_later_batch_names_line_and_writes_nothing(predict):
    result = predict("income,city\n" + "1,Oslo\n" * 3000 + "lots,Oslo\n", "-o", "out.csv", status=1)
    assert "new.csv, line 3,002, column 'income': 'lots'" in result.err
    assert not Path("out.csv").exists()


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(("above", "below"), [("1,234", "1,5"), ("1.234", "1.000.000")])
def test_decimal_format_change_in_later_batch_is_rejected(predict, above, below):
    result = predict("income;city\n" + f"{above};Oslo\n" * 3000 + f"{below};Oslo\n", status=1)
    assert "line 3,002" in result.err
    assert "--decimal" in result.err


def test_typed_outputs_hold_numbers(predict):
    content, row = (
        "zip;income;city\n02134;-8,5;Oslo\n",
        {"zip": "02134", "income": -8.5, "city": "Oslo", "prediction": "no"},
    )
    assert predict(content, "--json").json == [row]
    predict(content, "-o", "out.parquet")
    assert parquet.read_table("out.parquet").to_pylist() == [row]
    predict(content, "-o", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values) == [tuple(row), tuple(row.values())]


def test_parquet_columns_keep_their_types(predict, cli):
    predict("income,city\n1,Oslo\n")
    extra = {"big": [2**60], "list": [[1, 2]], "price": [Decimal("1.10")], "day": [date(2024, 1, 2)], "raw": [b"\xff"]}
    table = pa.table({"income": pa.array([8.1], pa.float32()), "city": ["Oslo"], **extra})
    parquet.write_table(table, "new.parquet")
    cli("predict", "model", "new.parquet", "-o", "out.parquet", "--rank", "yes")
    assert parquet.read_table("out.parquet").select(table.column_names).equals(table)
    expected = ["8.1", "Oslo", str(2**60), "[1, 2]", "1.10", "2024-01-02", "b'\\xff'", "yes"]
    assert parse_csv(cli("predict", "model", "new.parquet").out)[1] == expected


def test_query_arguments_are_read_as_one_row(predict, cli):
    predict("income,city\n1,Oslo\n")
    assert cli("predict", "model", "INCOME=8,", "city=oslo").out == "income,city,prediction\n8,oslo,yes\n"
    assert "needs the column 'city'" in cli("predict", "model", "income=8", status=1).err


def test_training_overlap_is_reported_only_for_knn_training_rows(predict):
    assert "27 of 27" in predict(TRAINING, model=("knn",)).err
    assert "training row" not in predict("income,city\n1.5,Oslo\n2,Oslo\n3,Rome\n", model=("knn",)).err
    assert "training row" not in predict(TRAINING).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "new.csv"], "would overwrite new.csv"),
        (["-o", "model"], "would overwrite model"),
        (["--rank", "maybe"], "The classes are 'no', 'yes'"),
        (["--json", "-o", "out.xlsx"], "Leave out --json"),
        (["other.csv"], "Expected one file"),
    ],
)
def test_invalid_arguments_are_rejected(predict, flags, message):
    result = predict("income,city\n1,Oslo\n", *flags, status=1)
    assert message in result.err
    assert result.out == ""


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_no_heavy_library_is_imported(predict, ending):
    predict("income,city\n" + "NA,Oslo\n1.5,=x\n" * 50, "-o", f"in.{ending}")
    arguments = [
        "-X",
        "importtime",
        "-m",
        "nearleaf",
        "predict",
        "model",
        f"in.{ending}",
        "--rank",
        "no",
        "-o",
        f"out.{ending}",
    ]
    imports = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stderr
    assert "pyarrow" in imports.split()
    assert not {"pandas", "sklearn", "numba", "chardet"} & set(imports.split())


@pytest.mark.parametrize("below", ["", ",\nTotal,12\n,\n"])
def test_empty_row_keeps_its_index(predict, below):
    result = predict(f"city,income\n,\nOslo,9\n\n,\nOslo,1\n{below}")
    assert result.out.split() == ["city,income,prediction", ",,no", "Oslo,9,yes", ",,no", "Oslo,1,no"]
    assert "Kept 2 empty rows" in result.err


def test_trailing_empty_row_gets_prediction(predict):
    assert predict("city,income\n,\n").out.split() == ["city,income,prediction", ",,no"]


def test_empty_line_in_single_column_file_is_missing_value(cli):
    Path("old.csv").write_text("x,y\n1.5,a\n2.5,a\n7.5,b\n")
    Path("new.csv").write_text('x\n\n9\n\n""\n8\n\n')
    cli("train", "old.csv", "-o", "model")
    assert cli("predict", "model", "new.csv").out.split() == ["x,prediction", ",a", "9,b", ",a", ",a", "8,b"]


def test_unparsable_unused_column_keeps_its_text(cli):
    nearleaf.save(nearleaf.ID3Classifier().fit([[1, 5], [2, 5]], ["a", "b"]), "model")
    Path("new.csv").write_text("x0,x1\n2,soon\n")
    assert cli("predict", "model", "new.csv", "--json").json == [{"x0": 2, "x1": "soon", "prediction": "b"}]
