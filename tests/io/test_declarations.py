"""What a file's format declares is obeyed: date formats, header rows, quoting, metadata and checksums."""

import io
from datetime import datetime, time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from nearleaf import InputError
from nearleaf.io import ReadOptions, arrow, read_file
from nearleaf.io.options import SchemaHints
from nearleaf.io.readers import delimited
from nearleaf.io.readers.dispatch import open_source
from tests.io.variants import make_workbook

CASES = Path(__file__).parent / "cases"
SIZES = ["xs", "s", "m", "l", "xl"]


def to_lists(table):
    return {name: values.tolist() for name, values in table.to_dict().items()}


def write_parquet(table, **options):
    parquet.write_table(table, output := io.BytesIO(), **options)
    return output.getvalue()


@pytest.mark.parametrize(
    ("name", "expected"), [("arff_yy", datetime(2024, 1, 15)), ("arff_date", datetime(2024, 2, 1))]
)
def test_arff_case_has_declared_date_format(name, expected):
    assert read_file(CASES / f"{name}.arff")["day"].tolist()[0] == expected


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("MM/dd/yyyy", "01/02/2024", datetime(2024, 1, 2)),
        ("yyyyMMdd", "20240102", datetime(2024, 1, 2)),
        ("dd.MM.yy hh:mm a", "02.01.55 03:04 PM", datetime(1955, 1, 2, 15, 4)),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-01-02T03:04:05.500+01:00", datetime(2024, 1, 2, 2, 4, 5, 500_000)),
        ("EEE MMM d HH:mm z yyyy", "Tue Jan 2 03:04 UTC 2024", datetime(2024, 1, 2, 3, 4)),
        ("HHmm", "1630", time(16, 30)),
        ("yyMM", "2312", "2023-12"),
    ],
)
def test_arff_date_format_is_obeyed(read_content, pattern, text, expected):
    table = read_content(f'@relation r\n@attribute d date "{pattern}"\n@attribute y {{a}}\n@data\n"{text}",a\n?,a\n')
    assert table["d"].tolist() == [expected, None]


def test_arff_date_that_contradicts_its_format_is_rejected(read_content):
    with pytest.raises(InputError, match=r"line 5, column 'd': '2024-01-02' does not match .*'dd/MM/yyyy'"):
        read_content("@relation r\n@attribute d date dd/MM/yyyy\n@data\n01/02/2024\n2024-01-02\n")


def test_arff_commas_are_whitespace(read_content):
    assert to_lists(read_file(CASES / "arff_trailing_comma.arff")) == {"x": [1, 2, 8, 9], "y": list("aabb")}
    table = read_content("@relation r\n@attribute x real\n@attribute y {a}\n@data\n,1,a\n2,,a,\n")
    assert table["x"].tolist() == [1, 2]


@pytest.mark.parametrize("name", ["orange.tab", "orange_discrete.tab"])
def test_orange_header_rows_are_not_data(name):
    assert sorted(read_file(CASES / name).columns[-1].categories) == ["a", "b"]


def test_orange_types_and_roles_are_obeyed(read_content):
    table = read_content("kind\tnote\tcode\tsize\na b\ts\td\tc\nclass\tm\t\t\na\tp\t1\t1.5\nb\tq\t2\t2.5\n")
    assert to_lists(table) == {"code": ["1", "2"], "size": [1.5, 2.5], "kind": ["a", "b"]}


@pytest.mark.parametrize(
    "rows", ["float,int,string\n", "cm,kg,\nmeasured,weighed,\n", "numeric,numeric,nominal\n(cm),(kg),\n"]
)
def test_further_header_rows_are_skipped(read_content, rows):
    table = read_content(f"height,weight,y\n{rows}" + "1.5,2,a\n2.5,3,b\n" * 2)
    assert table["height"].tolist() == [1.5, 2.5] * 2


def test_data_that_resembles_type_rows_is_kept(read_content):
    assert len(read_content("cap,stem\nc,d\nm,\nc,s\nx,d\n")) == 4


def test_single_quotes_are_removed(read_content):
    assert to_lists(read_file(CASES / "weka_saved.csv")) == to_lists(read_file(CASES / "weka_saved.arff"))
    table = read_content("'my item',y\n'nuts, bolts',a\n'it\\'s',b\nplain,a\n")
    assert table["my item"].tolist() == ["nuts, bolts", "it's", "plain"]
    assert read_content("era,y\n'90s,a\n'80s',b\n")["era"].tolist() == ["'90s", "'80s'"]


def test_years_are_column_names(read_content):
    table = read_file(CASES / "year_headings_4.csv")
    assert (table.names, len(table)) == (("firm", "2022", "2021", "failed"), 4)
    assert read_content("2020,2023,2019,y\n1,2,3,a\n4,5,6,b\n7,8,9,a\n").names == ("2020", "2023", "2019", "y")
    assert len(read_content("2022,2021,a\n2019,2020,b\n2018,2017,a\n")) == 3


@pytest.mark.parametrize(
    "footer", ["Source: the office,,", "* provisional figures", "Made by,me,\nSeen by,you,", "Note:,,"]
)
def test_footnote_without_empty_row_is_left_out(read_content, footer):
    assert read_file(CASES / "footnote.csv")["age"].tolist() == [31, 45, 52, 28]
    assert read_content(f"name,age,y\np,1,a\nq,2,b\nr,3,a\n{footer}\n")["age"].tolist() == [1, 2, 3]


def test_last_row_with_missing_values_is_kept(read_content):
    assert len(read_content("name,age,y\np q,1,a\nq r,2,b\nr s,n/a,\n")) == 3


def test_first_worksheet_with_a_table_is_selected(read_content):
    assert read_file(CASES / "train_test_sheets.xlsx").names == ("x", "y")
    glossary = [["column", "type"], *([name, "number"] for name in "abcd")]
    small, large = (
        [list(names), *([i, i, i, i % 2] for i in range(count))] for names, count in (("abcd", 6), ("efgh", 99))
    )
    assert read_content(make_workbook(glossary, small, large)).names == tuple("abcd")


@pytest.mark.parametrize("marker", ["-", "--", "—"])
def test_dash_among_words_has_a_note(read_column, marker):
    assert any(f"`missing={marker!r}`" in note for note in read_column("red", marker, "blue").notes)
    assert not read_column("+", "-", "++").notes


@pytest.mark.parametrize("marker", ["-nan", "-NaN", "-nan(ind)", "1.#QNAN"])
def test_nan_from_c_is_missing(read_column, marker):
    np.testing.assert_array_equal(read_column("1", marker, "2")["x"], [1, np.nan, 2])


def save_rows(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(output := io.BytesIO())
    return output.getvalue()


def test_formulas_without_results_are_reported(read_content):
    content = save_rows([["a", "twice", "y"], [1, "=A2*2", "p"], [2, "=A3*2", "q"]])
    with pytest.raises(InputError, match="'twice': 2 formulas have no saved result, from cell B2"):
        read_content(content)
    assert read_content(content, ignore="twice").names == ("a", "y")
    table = read_content(save_rows([["a", "y"], [1, "p"], ["=A2+1", "q"]]))
    assert "'A3' as empty, because they have no saved result" in table.notes[0]


@pytest.mark.parametrize("index", [["store"], ["store", "week"], [["p", "q"], ["r", "s"]]])
def test_pandas_index_is_not_the_last_column(read_content, index):
    frame = pd.DataFrame({"store": ["s", "t"], "week": [5, 3], "x": [1.5, 2.5], "y": ["a", "b"]})
    assert read_content(frame.set_index(index).to_parquet()).names[-2:] == ("x", "y")


@pytest.mark.parametrize("frequency", ["M", "Q", "Q-MAR", "W", "W-WED", "Y", "D", "h"])
def test_pandas_periods_in_parquet_match_csv(read_content, frequency):
    frame = pd.DataFrame({"p": pd.PeriodIndex(["2023-12-30", None, "1965-02-03"], freq=frequency), "y": list("aba")})
    stored, written = (read_content(content).column("p") for content in (frame.to_parquet(), frame.to_csv(index=False)))
    assert stored.type == written.type != "category"
    np.testing.assert_array_equal(stored.values, written.values)


def test_parquet_keeps_order_of_categories(read_content):
    pl.DataFrame({"size": pl.Series(["l", "xs"], dtype=pl.Enum(SIZES))}).write_parquet(from_polars := io.BytesIO())
    from_pandas = pd.DataFrame({"size": pd.Categorical(["l", "xs"], SIZES, ordered=True)}).to_parquet(row_group_size=1)
    for content in (from_pandas, from_polars.getvalue()):
        column = read_content(content).column("size")
        assert (column.is_ordered, column.categories, column.values.tolist()) == (True, SIZES, [3, 0])


def test_int96_dates_do_not_overflow(read_content):
    dates = [datetime(9999, 12, 31), datetime(1500, 1, 1)]
    content = write_parquet(pa.table({"d": dates}), use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_content(content)["d"].tolist() == dates


@pytest.mark.parametrize(("values", "stored"), [([1.5, 2.5], np.float64(2.5).tobytes()), (["low", "high"], b"high")])
def test_parquet_checksum_failure_is_an_error(read_content, values, stored):
    content = write_parquet(
        pa.table({"x": values}), write_page_checksum=True, compression="none", write_statistics=False
    )
    assert read_content(content)["x"].tolist() == values
    with pytest.raises(InputError, match="checksum"):
        read_content(content.replace(stored, stored[:-1] + b"A"))


def test_timestamps_keep_fractions_after_midnight():
    values = np.array(["2024-01-01T00:00:00.5", "2024-01-01T00:00:00.000001", "2024-01-01"], "datetime64[us]")
    expected = ["2024-01-01 00:00:00.500000", "2024-01-01 00:00:00.000001", "2024-01-01"]
    assert arrow.to_strings(arrow.from_values(values)).to_pylist() == expected


@pytest.mark.parametrize("read_all", [True, False])
def test_quoted_crlf_survives_every_block_boundary(write_file, monkeypatch, read_all):
    path = write_file("n,text\n" + '1,"a\r\nb"\n' * 500)
    for block_bytes in range(2000, 2009):  # one for each offset in a row
        monkeypatch.setattr(delimited, "MAX_BLOCK_BYTES", block_bytes)
        with open_source(path, ReadOptions(), SchemaHints()) as source:
            texts = [text for batch in source.iterate_batches(read_all) for text in batch.columns[1].to_pylist()]
        assert texts == ["a\r\nb"] * 500
