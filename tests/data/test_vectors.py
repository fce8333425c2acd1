"""Embedding columns in data frames and Parquet files."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from nearleaf import InputError, KNeighborsClassifier, explain, predict_file, read_table, train_model
from nearleaf.data.dataset import make_dataset
from nearleaf.data.encoding import encode_table
from nearleaf.io import read_query

VECTORS = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
LABELS = np.where(VECTORS[:, 2] > 0, "a", "b")
FIXED_LIST = pa.list_(pa.float32(), 4)

TABLE_MAKERS = {
    "pandas": lambda rows: pd.DataFrame({"emb": rows}),
    "pandas arrow": lambda rows: pa.table({"emb": pa.array(rows, FIXED_LIST)}).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow fixed": lambda rows: pa.table({"emb": pa.array([rows[0], *rows], FIXED_LIST)[1:]}),
    "arrow list": lambda rows: pa.table({"emb": rows}),
    "polars": lambda rows: pl.DataFrame(pa.table({"emb": pa.array(rows, FIXED_LIST)})),
    "dict": lambda rows: {"emb": [None if row is None else row.tolist() for row in rows]},
    "records": lambda rows: [{"emb": row} for row in rows],
}


@pytest.mark.parametrize("library", TABLE_MAKERS)
def test_vector_column_is_numeric_features(library):
    dataset = make_dataset(TABLE_MAKERS[library]([*VECTORS, None]), [*LABELS, "a"])
    assert dataset.schema.names == ("emb[0]", "emb[1]", "emb[2]", "emb[3]")
    assert_array_equal(dataset.matrix, [*VECTORS, [np.nan] * 4])
    assert_array_equal(encode_table(dataset.schema, TABLE_MAKERS[library]([None])), [[np.nan] * 4])


def test_vectors_beside_other_columns_match_the_expanded_table():
    X = pd.DataFrame({"color": list("rg") * 15, "emb": list(VECTORS)})
    expanded = X[["color"]].join(pd.DataFrame(VECTORS).add_prefix("e"))
    model, reference = (KNeighborsClassifier(3).fit(table, LABELS) for table in (X, expanded))
    assert_array_equal(model.predict_proba(X[["emb", "color"]].assign(other=1)), reference.predict_proba(expanded))
    assert "emb[2]" in str(explain(model, {"color": "r", "emb": VECTORS[0]}))


@pytest.mark.parametrize("make_table", [dict, pd.DataFrame, pa.table, pl.DataFrame])
def test_unequal_lengths_raise_error(make_table):
    with pytest.raises(InputError, match=r"'emb', row 3 .* length 1, but the first has length 2"):
        make_dataset(make_table({"emb": [[1.0, 2.0], None, [3.0]]}), [0, 1, 0])
    schema = make_dataset(make_table({"emb": [[1.0, 2.0], [3.0, 4.0]]}), [0, 1]).schema
    for length in (1, 3):
        with pytest.raises(InputError, match=f"'emb'.* length {length}, but each in training has length 2"):
            encode_table(schema, make_table({"emb": [[1.0] * length]}))


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json", "xlsx"])
def test_parquet_vectors_train_and_predict(tmp_path, suffix):
    table = pa.table({"emb": pa.array(list(VECTORS), FIXED_LIST), "y": LABELS})
    parquet.write_table(table, path := tmp_path / "train.parquet")
    model = train_model(path, model="c45", scores=tmp_path / f"scores.{suffix}").model
    predict_file(model, path, output := tmp_path / f"output.{suffix}")
    rows = pd.read_excel(output, engine="openpyxl") if suffix == "xlsx" else getattr(pd, f"read_{suffix}")(output)
    assert rows["prediction"].tolist() == LABELS.tolist()
    parquet.write_table(pa.table({"emb": [[0.0] * 5]}), path)
    with pytest.raises(InputError, match="length 5, but each in training has length 4"):
        predict_file(model, path, output)


def test_unequal_lengths_in_parquet_name_the_row(tmp_path):
    parquet.write_table(pa.table({"emb": [[1, 2], [3]]}), tmp_path / "ragged.parquet")
    with pytest.raises(InputError, match="row 2, column 'emb': found a vector of length 1"):
        read_table(tmp_path / "ragged.parquet")


@pytest.fixture(scope="module")
def vector_model():
    return KNeighborsClassifier(1).fit({"emb": list(VECTORS)}, LABELS)


def predict_records(model, source, directory):
    predict_file(model, source, directory / "output.json")
    return json.loads((directory / "output.json").read_text())


def test_embedding_column_is_not_a_target(tmp_path):
    parquet.write_table(pa.table({"y": LABELS, "emb": list(VECTORS)}), path := tmp_path / "train.parquet")
    assert train_model(path, model="c45").model.classes_.tolist() == ["a", "b"]
    with pytest.raises(InputError, match="'emb' holds vectors, not classes"):
        train_model(path, target="emb")


@pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
def test_predict_writes_vectors_that_read_back(tmp_path, vector_model, dtype):
    vectors = [[0, 1, 2, 0], None, [0, 1, -2, 0]]
    table = pa.table({"emb": [vector and np.array(vector, dtype) for vector in vectors]})
    parquet.write_table(table, path := tmp_path / "input.parquet")
    records = predict_records(vector_model, path, tmp_path)
    assert [record["emb"] for record in records] == vectors
    for suffix in ("csv", "xlsx"):
        predict_file(vector_model, path, output := tmp_path / f"output.{suffix}")
        for record in predict_records(vector_model, output, tmp_path):
            assert record["prediction_2"] == record["prediction"]


@pytest.mark.parametrize("text", ["[0, 0.5, -2, 1e-1]", "[ 0.   0.5 -2.   0.1]", "{0,0.5,-2,0.1}"])
def test_vector_is_parsed_from_text(tmp_path, vector_model, text):
    schema = vector_model.model_.schema
    assert_array_equal(encode_table(schema, read_query([f"emb={text}"], schema)), [[0, 0.5, -2, 0.1]])
    (path := tmp_path / "input.csv").write_text(f'emb\n"{text}"\n')
    assert predict_records(vector_model, path, tmp_path) == [{"emb": text, "prediction": "b"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [("[1, 2]", "length 2, but each in training has length 4"), ("7", "not a vector"), ("[1 ... 3 4]", "not a vector")],
)
def test_invalid_vector_text_raises_error(vector_model, text, message):
    with pytest.raises(InputError, match=message):
        read_query([f"emb={text}"], vector_model.model_.schema)


def test_scalar_column_in_place_of_vectors_raises_error(tmp_path, vector_model):
    parquet.write_table(pa.table({"emb": [1.0]}), path := tmp_path / "scalar.parquet")
    with pytest.raises(InputError, match="'emb' held vectors in training, but now holds double"):
        predict_records(vector_model, path, tmp_path)


def test_element_beyond_float64_raises_input_error():
    with pytest.raises(InputError, match="'emb' holds a number above the limit"):
        make_dataset({"emb": [[10**400, 1], [1, 2]]}, [0, 1])


def test_embedding_column_cannot_be_declared_categorical(tmp_path):
    parquet.write_table(pa.table({"emb": list(VECTORS)}), path := tmp_path / "train.parquet")
    with pytest.raises(InputError, match="'emb', but vectors can only be numeric"):
        read_table(path, categorical="emb")
