"""Behavior specific to the Python export. test_executable.py compares its results with `predict`."""

import subprocess
import sys

import pandas as pd
import pytest

from nearleaf import export
from tests.exports.cases import fit_tree_model, load_python_export


def test_module_needs_only_standard_library(tennis, tmp_path):
    call = "print(predict({'Outlook': 'sunny', 'Humidity': 'High', 'Wind': None}))"
    (script := tmp_path / "tennis.py").write_text(export(tennis, "python") + call, "utf-8")
    assert subprocess.check_output([sys.executable, "-I", "-S", script], text=True, timeout=60) == "No\n"


@pytest.mark.parametrize(
    "row",
    [
        ["D6", "Rain", "Hot", "High", "Strong"],
        ["Rain", "Hot", "High", "Strong"],
        {" wind": "Strong", "OUTLOOK": "Rain", "Humidity": pd.NA, "other": 1},
        pd.Series({"Outlook": "Rain", "Humidity": float("nan"), "Wind": "Strong"}),
    ],
)
def test_row_is_read_by_position_or_name(tennis, row):
    assert load_python_export(tennis)["predict"](row) == "No"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"y": 1}, "no column 'x'"),
        ([1, 2], "2 values, but training had 1"),
        ({"x": float("inf")}, "'x' contains infinity"),
        ({"x": "tall"}, "'x' held numbers in training, but now holds 'tall'"),
    ],
)
def test_invalid_row_error_names_column(row, message):
    with pytest.raises(ValueError, match=message):
        load_python_export(fit_tree_model({"x": [1, 2]}, ["a", "b"]))["predict"](row)


def test_classes_keep_their_type():
    for labels in ([False, True], [0, 1], [0.0, 1.0], ["0", "1"]):
        assert repr(load_python_export(fit_tree_model([[1], [2]], labels))["predict"]([2])) == repr(labels[1])


def test_embedding_column_is_read_by_element():
    model = fit_tree_model(pd.DataFrame({"emb": [[0.0, 1.0], [0.0, 5.0], [0.0, 6.0]]}), list("abb"))
    predict = load_python_export(model)["predict"]
    assert [predict({"emb": vector}) for vector in ([0, 2], (0, 4), None)] == ["a", "b", "b"]
