import io
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from nearleaf.errors import InputError
from nearleaf.io import ReadOptions, limits, read_file
from tests.io.variants import make_rows, make_workbook, to_parquet


def test_workbook_cells_keep_their_types(read_content):
    rows = [["02134", True, 1.234, date(2024, 1, 2)], [2134, False, "2,5", datetime(2024, 1, 2, 12)]]
    table = read_content(make_workbook([["zip", "member", "n", "when"], *rows]))
    assert table["zip"].tolist() == ["02134", "2134"]
    assert table["member"].tolist() == ["TRUE", "FALSE"]
    assert table["n"].tolist() == [1.234, 2.5]
    assert table.column("when").values.tolist() == [19724, 19724.5]


def test_worksheet_is_selected_by_name_or_number(read_content):
    workbook = make_workbook([["a", "b"], [1, 2]], [["c", "d"], [3, 4]])
    assert read_content(workbook).names == ("a", "b")
    assert read_content(workbook, sheet="page 2").names == read_content(workbook, sheet="2").names == ("c", "d")
    with pytest.raises(InputError, match=r"no sheet 'Loans'.*'Page 1', 'Page 2'"):
        read_content(workbook, sheet="Loans")


def test_workbook_error_reports_row_number(read_content):
    with pytest.raises(InputError, match="row 6, column 'n': 'about 3'"):
        read_content(make_workbook([[], [], ["n", "c"], [1.5, "a"], [2.5, "b"], ["about 3", "a"]]))


def test_vertically_merged_cell_fills_each_row(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["region", "n"], ["north", 1], [None, 2], ["south", 3]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.save(tmp_path / "merged.xlsx")
    assert read_file(tmp_path / "merged.xlsx")["region"].tolist() == ["north", "north", "south"]


def test_oversized_worksheet_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "a", 1
    workbook.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="limit"):
        read_file(tmp_path / "far.xlsx")


def test_parquet_from_pandas(tmp_path):
    frame = pd.DataFrame({"list": [["a"], ["b"]], "n": pd.array([1, None]), "flag": [True, None]}, index=["p", "q"])
    frame.to_parquet(path := tmp_path / "frame.parquet")
    with pytest.raises(InputError, match="`ignore='list'`"):
        read_file(path)
    table = read_file(path, ReadOptions(ignore=("list",)))
    assert table.names == ("row names", "n", "flag")
    np.testing.assert_array_equal(table["n"], [1, np.nan])
    assert table["flag"].tolist() == ["true", None]


def test_parquet_strings_parsed_as_numbers_have_a_diagnostic(read_content):
    table = read_content(to_parquet(make_rows(5), rate=pa.string()))
    assert table.column("rate").type == "number"
    assert table.notes == ("In 'rate': read text as numbers. To keep it as categories, use `categorical=`.",)


def test_arff_declares_its_categories_and_may_be_sparse(read_content):
    header = "@relation r\n@attribute 'a b' {1,2,NA}\n@attribute n numeric\n@attribute c {'it\\'s', \"x,y\"}\n@data\n"
    table = read_content(header + "NA,05,'it\\'s' % remark\n{1 7, 2 \"x,y\"}\n{0 2, 2 ?}\n")
    assert {name: values.tolist() for name, values in table.to_dict().items()} == {
        "a b": ["NA", "1", "2"],
        "n": [5, 7, 0],
        "c": ["it's", "x,y", None],
    }
    for row, expected_message in [("1,5", "line 6 has 2 values"), ("1,5,'it", "not closed"), ("{9 1}", "from 0 to 2")]:
        with pytest.raises(InputError, match=expected_message):
            read_content(header + row)


def test_numpy_labels_come_from_a_file_or_the_archive(tmp_path):
    images, labels = np.arange(24, dtype=np.uint8).reshape(4, 2, 3), np.array(list("abab"))
    np.save(tmp_path / "X.npy", images)
    np.save(tmp_path / "y.npy", labels)
    np.savez(tmp_path / "both.npz", X=images, y=labels)
    np.savez(tmp_path / "split.npz", x_train=images, y_train=labels, x_test=images[:1], y_test=labels[:1])
    for name, option in [("X.npy", str(tmp_path / "y.npy")), ("both.npz", None), ("split.npz", "y_train")]:
        table = read_file(tmp_path / name, ReadOptions(labels=option))
        assert table.shape == (4, 7)
        assert table["x5"].tolist() == [5, 11, 17, 23]
        assert table["label"].tolist() == list("abab")
    with pytest.raises(InputError, match=r"'x_train', 'y_train'.*`labels=`"):
        read_file(tmp_path / "split.npz")
    np.save(tmp_path / "y.npy", labels[:3])
    with pytest.raises(InputError, match="4 rows, but there are 3 labels"):
        read_file(tmp_path / "X.npy", ReadOptions(labels=str(tmp_path / "y.npy")))


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_pickled_objects_are_never_loaded(read_content, save):
    save(content := io.BytesIO(), np.array([[{"a": 1}, 2]], object))
    with pytest.raises(InputError, match="pickled objects"):
        read_content(content.getvalue())


def test_zip_archive_is_rejected(read_content):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
    with pytest.raises(InputError, match="Extract it first"):
        read_content(content.getvalue())


def test_decompression_limit_applies_to_every_compressed_format(read_content, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 100)
    monkeypatch.setattr(limits, "MAX_COMPRESSION_RATIO", 0)
    np.savez_compressed(arrays := io.BytesIO(), np.zeros((9, 9)))
    for content in (make_workbook([["a"], [1]]), to_parquet(make_rows(30)), arrays.getvalue()):
        with pytest.raises(InputError, match="decompresses to more than the limit"):
            read_content(content)


@pytest.mark.parametrize("store_schema", [True, False])
def test_oversized_parquet_dictionary_is_rejected_before_decoding(read_content, store_schema):
    strings = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    parquet.write_table(pa.table({"a": strings, "b": strings}), output := io.BytesIO(), store_schema=store_schema)
    with pytest.raises(InputError, match="decompresses to more than the limit"):
        read_content(output.getvalue())
