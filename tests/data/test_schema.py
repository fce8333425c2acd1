from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from nearleaf.data.dataset import make_dataset
from nearleaf.data.encoding import encode_table
from nearleaf.data.schema import UNSEEN
from nearleaf.errors import InputError, NearleafWarning

COLUMNS = {
    "size": [1.5, None, 3.0],
    "color": ["red", "blue", None],
    "sold": [True, False, None],
    "day": [date(1970, 1, 2), None, date(1970, 2, 1)],
}
ENCODED = [[1.5, 1, 1, 1], [np.nan, 0, 0, np.nan], [3, np.nan, np.nan, 31]]


@pytest.mark.parametrize(
    "make_table",
    [
        dict,
        pd.DataFrame,
        lambda values: pd.DataFrame(values).convert_dtypes().astype({"color": "category", "day": "datetime64[s]"}),
        lambda values: pa.table(values).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame,
        lambda values: pl.DataFrame(values).cast({"color": pl.Categorical, "day": pl.Datetime("ns", "UTC")}),
        pa.table,
        lambda values: pa.concat_tables([pa.table(values)[:1], pa.table(values)[1:]]),
        lambda values: pa.table(values | {"color": pa.array(values["color"]).dictionary_encode()}),
        lambda values: [list(row) for row in zip(*values.values(), strict=True)],
    ],
)
@pytest.mark.parametrize("repeat_count", [1, 200])
def test_all_table_types_encode_identically(make_table, repeat_count):
    dataset = make_dataset(
        make_table({name: values * repeat_count for name, values in COLUMNS.items()}), [0, 1, 0] * repeat_count
    )
    assert [feature.type for feature in dataset.schema.features] == ["number", "category", "boolean", "date"]
    assert_array_equal(dataset.matrix, ENCODED * repeat_count)
    assert_array_equal(encode_table(dataset.schema, make_table(COLUMNS)), ENCODED)


def test_encoding_matches_names_and_categories_ignoring_case():
    schema = make_dataset({"gene": ["AA", "Aa", "AA"], "color": ["red", "blue", "red"]}, [0, 1, 0]).schema
    queries = pd.DataFrame({"extra": [[1], [2]], " Color": pd.Categorical([" RED ", "blue"]), "gene": ["Aa", "aa"]})
    with pytest.warns(NearleafWarning, match="1 value that training never saw, in 'gene'"):
        assert_array_equal(encode_table(schema, queries), [[1, 1], [UNSEEN, 0]])


def test_new_missing_values_are_counted():
    schema = make_dataset({"a": [1, 2], "b": [1, None]}, [0, 1]).schema
    with pytest.warns(NearleafWarning, match="2 missing cells where training had none, in 'a'.$"):
        encode_table(schema, {"a": [None, None], "b": [None, None]})


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ({"agee": [1], "town": ["x"]}, "needs the column 'age'.*Did you mean 'agee'"),
        ({"age": ["old"], "town": ["x"]}, "'age' held numbers in training, but now holds 'old'"),
        ({"age": [date(2020, 1, 1)], "town": ["x"]}, "'age' held numbers in training, but now holds dates"),
        ({"age": [np.inf], "town": ["x"]}, "'age' contains infinity"),
        ([[1, "x", 3]], "3 features.*expecting 2"),
    ],
)
def test_schema_mismatch_error_names_column(queries, message):
    schema = make_dataset({"age": [1, 2, 2], "town": ["x", "y", "x"]}, [0, 1, 0]).schema
    with pytest.raises(InputError, match=message):
        encode_table(schema, queries)


@pytest.mark.parametrize(
    ("name", "values", "is_dropped"),
    [
        ("编号", [1, 2, 3, 6, 7, 10], True),
        ("电影名称", list("abcdef"), True),
        ("customerID", [7, 3, 9], True),
        ("note", list("abcdefghij"), True),
        ("note", list("abcdef"), False),
        ("id", [1, 2, 2], False),
        ("humid", [7, 3, 9], False),
        ("age", list(range(12)), False),
    ],
)
def test_identifiers_are_dropped_unless_declared(name, values, is_dropped):
    table, y = {name: values, "other": [0] * len(values)}, np.arange(len(values)) % 2
    assert (name in make_dataset(table, y).schema.dropped_columns) == is_dropped
    assert not make_dataset(table, y, categorical_features=[name]).schema.dropped_columns


@pytest.mark.parametrize(
    "y",
    [np.array([1, 0, 1]), np.array([True, False, True]), np.array(["b", "a", "b"], object), np.array([-3, 9e9, -3])],
)
def test_classes_keep_label_dtype(y):
    labels = make_dataset([[1], [2], [3]], y).target
    assert_array_equal(labels.classes[labels.codes], y, strict=True)


def test_weights_are_repeat_counts():
    dataset = make_dataset([[1], [2], [3]], ["a", "b", "c"], [0.1, 0, 0.3])
    assert (dataset.original_indices.tolist(), dataset.target.classes.tolist()) == ([0, 2], ["a", "b", "c"])
    assert dataset.sample_weight == pytest.approx([0.5, 1.5])


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        (np.empty((0, 2)), [], None, "no rows"),
        (np.empty((2, 0)), [0, 1], None, "no columns"),
        ([[1], [np.inf]], [0, 1], None, "infinity, in row 2"),
        ([[1], [2]], ["a", np.nan], None, "missing in 1 row"),
        ([[1], [2]], [0.5, 1.7], None, "measurements"),
        ([[1], [2]], [0], None, "2 rows and 1 labels"),
        ([[1], [2, 3]], [0, 1], None, "different lengths"),
        ([[1], [2]], [0, 1], [1, -1], "not negative"),
        ([[1], [2]], [0, 1], [0, 0], "zero for every row"),
        (pd.DataFrame([[1, "x"], [2, "y"]], columns=["a", "a"]), [0, 1], None, "More than one column is named 'a'"),
    ],
)
def test_invalid_training_set_raises_error(X, y, weights, message):
    with pytest.raises(InputError, match=message):
        make_dataset(X, y, weights)


@pytest.mark.parametrize(
    "make_table", [dict, lambda values: pd.DataFrame(values, dtype="Int64"), pl.DataFrame, pa.table]
)
def test_large_integer_categories_with_missing_value_are_exact(make_table):
    dataset = make_dataset(make_table({"code": [2**60 + 1, None, 2**60 + 2]}), [0, 1, 0], categorical_features=["code"])
    assert dataset.schema.categories == {0: (2**60 + 1, 2**60 + 2)}
    assert_array_equal(encode_table(dataset.schema, {"code": np.array([2**60 + 2])}), [[1]])
