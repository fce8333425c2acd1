"""Every variant of a table gives the same training set, and the same rows to predict."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from nearleaf.data.encoding import EncodingWarnings, encode_table
from nearleaf.data.table import ColumnType
from nearleaf.io import read_file, read_for_model
from nearleaf.workflows.target import build_training_set
from tests.io.variants import VARIANTS, format_csv, make_rows


def describe_dataset(dataset):
    features = [(feature.name, feature.type, feature.categories) for feature in dataset.schema.features]
    return features, dataset.target.classes[dataset.target.codes].tolist()


@pytest.mark.parametrize("row_count", [12, 300])
@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_matches_plain_csv(write_file, variant, row_count):
    rows = make_rows(row_count)
    clean, _ = build_training_set(read_file(write_file(format_csv(rows), "clean.csv")), None)
    path = write_file(VARIANTS[variant](rows))
    dataset, _ = build_training_set(read_file(path), None)
    assert describe_dataset(dataset) == describe_dataset(clean)
    np.testing.assert_array_equal(dataset.matrix, clean.matrix)

    prediction_table = read_for_model(path, SimpleNamespace(schema=clean.schema, required_features=None))
    matrix = encode_table(clean.schema, prediction_table, encoding_warnings=EncodingWarnings())
    np.testing.assert_array_equal(matrix[~np.isnan(matrix).all(axis=1)], clean.matrix)  # empty rows are kept


def test_plain_csv_is_read_exactly_without_diagnostics(read_content):
    rows = make_rows(12)
    table = read_content(format_csv(rows))
    assert [column.type for column in table.columns] == ["number", "number", "date", "category", "category"]
    np.testing.assert_array_equal(table["income"], np.array([row[0] for row in rows], float))
    assert table["joined"].astype("datetime64[D]").tolist() == [row[2] for row in rows]
    assert table["city"].tolist() == [row[3] for row in rows]
    assert table.notes == ()


@pytest.mark.parametrize(
    ("variant", "expected_message"),
    [
        ("title", "Skipped 1 line above the table, from 'Loans by branch'"),
        ("units", "'EUR per year'"),
        ("comments", "1 line of comment, from line 16"),
        ("empty rows", "Left out 3 empty rows"),
        ("empty columns", "column 1, 7, 8, with no name"),
        ("repeated header", "1 copy of the header"),
        ("totals", "line 14, a row of totals"),
        ("padded footnote", "below the table, from line 15"),
        ("R's write.table", "one name short"),
        ("capitals", "'ZÜRICH' and 'Zürich'"),
        ("decimal commas", "the comma as a decimal mark"),
        ("percent", "%' as"),
        ("missing as n/a", "In 'income': read 'n/a' as missing"),
        ("xlsx after notes", "Read sheet 'Page 2', not 'Page 1'"),
    ],
)
def test_each_adjustment_has_a_diagnostic(read_content, variant, expected_message):
    assert expected_message in " ".join(read_content(VARIANTS[variant](make_rows(12))).notes)


def test_gbk_file_is_decoded(read_content):
    content = "色泽,根蒂,好瓜\n青绿,蜷缩,是\n乌黑,蜷缩,是\n青绿,硬挺,否\n"
    table = read_content(content.encode("gbk"))
    assert table.names == ("色泽", "根蒂", "好瓜")
    assert table["根蒂"].tolist() == ["蜷缩", "蜷缩", "硬挺"]


@pytest.mark.parametrize(
    ("name", "row_count", "categorical_count", "numeric_count", "missing_count"),
    [
        ("adult.parquet", 48_842, 8, 6, 6465),
        ("car.csv", 1728, 6, 0, 0),
        ("credit-g.csv", 1000, 13, 7, 0),
        ("digits-test.parquet", 946, 0, 1024, 0),
        ("hypothyroid.csv", 3772, 22, 7, 6064),
        ("labor.csv", 57, 8, 8, 326),
        ("nursery.csv", 12_960, 8, 0, 0),
        ("raw/datingTestSet.txt", 1000, 0, 3, 0),
        ("soybean.csv", 683, 35, 0, 2337),
        ("watermelon-3.0.csv", 17, 6, 2, 0),
    ],
)
def test_reference_tables_need_no_options(
    reference_dir, name, row_count, categorical_count, numeric_count, missing_count
):
    dataset, _ = build_training_set(read_file(reference_dir / "data" / name), None)
    type_counts = Counter(feature.type for feature in dataset.schema.features)
    assert (len(dataset), type_counts[ColumnType.CATEGORY], type_counts[ColumnType.NUMBER]) == (
        row_count,
        categorical_count,
        numeric_count,
    )
    assert np.isnan(dataset.matrix).sum() == missing_count
