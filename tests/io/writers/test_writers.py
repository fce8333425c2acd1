import csv
import gzip
import json
from datetime import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from nearleaf.errors import InputError
from nearleaf.io import arrow
from nearleaf.io.writers import (
    OutputFormat,
    make_prediction_names,
    select_output_format,
    sort_batches,
    workbook,
    write_batches,
)

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1-1", '=HYPERLINK("a,b")']
HARMLESS = ["-5", "-1.5e-3", "+7", "-1.234,5", "-$5", "-", "+", "a=b", "R&D <5", '6" pipe', "a,b", "two\nlines", "年龄"]

COLUMNS = {
    "n": np.array([-1.5, np.nan]),
    "whole": np.array([3, 4]),
    "word": np.array(["02134", None], object),
    "flag": np.array([True, False]),
    "day": np.array(["2024-01-31T10:30", "NaT"], "datetime64[us]"),
}


def write_columns(path, columns):
    return write_batches(
        path, select_output_format(path), list(columns), [list(map(arrow.from_values, columns.values()))]
    )


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_stay_text_in_csv(tmp_path):
    texts = np.array(FORMULAS + HARMLESS, object)
    diagnostics = write_columns(path := tmp_path / "out.csv", {"=name": texts, "n": np.full(len(texts), -1.5)})
    expected = ["'=name", *(f"'{formula}" for formula in FORMULAS), *HARMLESS]
    assert read_csv_rows(path) == [[text, "-1.5" if i else "n"] for i, text in enumerate(expected)]
    assert "9 cells" in diagnostics[0].message


def test_formulas_stay_text_in_xlsx(tmp_path):
    texts = [*FORMULAS, "{=1+1}", "https://example.com", "<r><t>a</t></r>", "1.10", "007", "1234567890123456789"]
    path = tmp_path / "out.xlsx"
    assert write_columns(path, {"text": np.array([*texts, "-12.5"], object)}) == []
    cells = [row[0] for row in openpyxl.load_workbook(path).active.iter_rows(min_row=2)]
    assert [(cell.value, cell.data_type) for cell in cells] == [*((text, "s") for text in texts), (-12.5, "n")]


def test_every_format_stores_the_same_values(tmp_path):
    for suffix in ("csv", "TSV", "csv.gz", "json", "parquet", "xlsx"):
        write_columns(tmp_path / f"out.{suffix}", COLUMNS)
    text = "n,whole,word,flag,day\n-1.5,3,02134,true,2024-01-31 10:30:00\n,4,,false,\n"
    assert (
        (tmp_path / "out.csv").read_text() == gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == text
    )
    assert (tmp_path / "out.TSV").read_text() == text.replace(",", "\t")
    rows = [(-1.5, 3, "02134", True, datetime(2024, 1, 31, 10, 30)), (None, 4, None, False, None)]
    records = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    assert parquet.read_table(tmp_path / "out.parquet").to_pylist() == records
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values) == [tuple(COLUMNS), *rows]
    assert json.loads((tmp_path / "out.json").read_text()) == json.loads(json.dumps(records, default=str))


@given(rows=st.lists(st.tuples(*[st.text('a,"\n\r é\\0', max_size=4).map("x{}".format)] * 2), min_size=1))
def test_csv_round_trips(tmp_path, rows):
    write_columns(path := tmp_path / "out.csv", dict(zip("ab", np.array(rows, object).T, strict=True)))
    assert read_csv_rows(path) == [["a", "b"], *map(list, rows)]


@pytest.mark.parametrize("output_format", OutputFormat)
def test_failure_keeps_old_file(tmp_path, output_format):
    def generate_batches():
        yield [arrow.from_strings(["a"])]
        raise InputError("error in second batch")

    (path := tmp_path / "out").write_text("original")
    with pytest.raises(InputError, match="second batch"):
        write_batches(path, output_format, ["x"], generate_batches())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original"]


def test_unsupported_output_is_rejected(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"End its name in \.csv"):
        write_columns(tmp_path / "out.xls", COLUMNS)
    with pytest.raises(InputError, match="32,767 characters"):
        write_columns(tmp_path / "out.xlsx", {"x": np.array(["x" * 40_000])})
    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="Write CSV or Parquet"):
        write_columns(tmp_path / "out.xlsx", COLUMNS)
    assert list(tmp_path.iterdir()) == []


def test_prediction_names_avoid_existing_columns():
    assert make_prediction_names("ab", ["Probability_a"]) == ["prediction_2", "probability_a_2", "probability_b_2"]


@given(st.lists(st.lists(st.sampled_from([0.0, 0.25, 0.5, 1.0]), min_size=1, max_size=9), min_size=1, max_size=5))
def test_sort_batches_is_stable(scores):
    rows = [[(f"{i}.{j}", score) for j, score in enumerate(batch)] for i, batch in enumerate(scores)]
    batches = [
        [arrow.from_strings([n for n, _ in batch]), arrow.from_numpy(np.array([s for _, s in batch]))] for batch in rows
    ]
    actual = [name for names, _ in sort_batches(batches, key_index=1) for name in names.to_pylist()]
    assert actual == [name for name, _ in sorted((row for batch in rows for row in batch), key=lambda row: -row[1])]


def test_xlsx_restores_boolean_and_date_types(tmp_path):
    write_columns(path := tmp_path / "out.xlsx", {"x": np.array(["TRUE", "true", "2024-01-31", "2024-13-01"])})
    cells = [cell for (cell,) in openpyxl.load_workbook(path).active.values]
    assert cells[1:] == [True, "true", datetime(2024, 1, 31), "2024-13-01"]
