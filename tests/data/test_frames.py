import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nearleaf import ID3Classifier, InputError


@pytest.mark.parametrize(("X", "hint"), [(pl.LazyFrame({"a": [1, 2]}), "collect"), ("table.csv", "read_table")])
def test_lazy_frame_or_path_raises_error_with_hint(X, hint):
    with pytest.raises(InputError, match=hint):
        ID3Classifier().fit(X, [0, 1])


def test_int128_column_is_numeric():
    X = pl.DataFrame({"a": pl.Series([1, 2**100], dtype=pl.Int128)})
    assert ID3Classifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_text_list_column_error_names_column():
    X = pa.table({"tags": [["a"], ["b"]]}).to_pandas(types_mapper=pd.ArrowDtype)
    with pytest.raises(TypeError, match="'tags' holds a list"):
        ID3Classifier().fit(X, [0, 1])


def test_numeric_frame_is_fitted_as_one_matrix():
    X = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    assert ID3Classifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]
