"""A value means the same in every file, data frame and typed query."""

import json
import warnings
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from nearleaf import ID3Classifier, KNeighborsClassifier, NearleafWarning, explain, export, load
from nearleaf.data.dataset import make_dataset
from nearleaf.data.encoding import encode_table
from nearleaf.io import ReadOptions, SchemaReader, open_for_model, read_file, read_query

CASES = Path(__file__).parent / "cases"
ROW_COUNT = 6
LABELS = list("ab") * (ROW_COUNT // 2)
VALUES = {
    "number": st.integers(-(10**6), 10**6).map(lambda count: count / 16),
    "date": st.dates(date(1950, 1, 1), date(2100, 1, 1)),
    "timestamp": st.integers(0, 10**9).map(lambda seconds: datetime(1990, 1, 1) + timedelta(seconds=seconds)),
    "time": st.builds(time, st.integers(0, 23), st.integers(0, 59), st.integers(1, 59)),
    "duration": st.integers(86_400, 10**7).map(lambda seconds: timedelta(seconds=seconds)),
    "period": st.builds("{}-{:02}".format, st.integers(1900, 2100), st.integers(1, 12)),
    "category": st.sampled_from(["red", "light blue", "it's", "a, b", "青绿"]),
}
# The first row is complete, because a column without values has no type in a text file.
TABLES = st.fixed_dictionaries(
    {name: st.tuples(values, *[values | st.none()] * (ROW_COUNT - 1)).map(list) for name, values in VALUES.items()}
)


def make_inputs(columns, directory):
    """Return the table as each type of data frame, and the path of each type of file."""
    frame = pd.DataFrame(columns).assign(period=pd.PeriodIndex(columns["period"], freq="M"))
    rows = list(zip(*columns.values(), strict=True))
    paths = {suffix: directory / f"table.{suffix}" for suffix in ("csv", "xlsx", "parquet", "arff")}
    labeled = frame.assign(y=LABELS)
    labeled.to_csv(paths["csv"], index=False)
    labeled.to_parquet(paths["parquet"])
    workbook = openpyxl.Workbook()
    for row, label in zip([tuple(columns), *rows], ["y", *LABELS], strict=True):
        workbook.active.append([*row, label])
    workbook.save(paths["xlsx"])
    types = {"number": "numeric", "date": "date yyyy-MM-dd", "time": "date HH:mm:ss", "period": "date yyyy-MM"}
    header = [f"@attribute {name} {types.get(name, 'string')}" for name in labeled]
    lines = (",".join("?" if value is None else f'"{value}"' for value in row) for row in rows)
    paths["arff"].write_text("\n".join(["@relation r", *header, "@data", *map("{},{}".format, lines, LABELS)]), "utf-8")
    frames = {"pandas": frame, "polars": pl.DataFrame(columns), "arrow": pa.table(columns)}
    return paths | frames | {"pandas text": pd.read_csv(paths["csv"], dtype=str).drop(columns="y")}


def fit_model(model, data):
    table = read_file(data) if isinstance(data, Path) else None
    return model.fit(data, LABELS) if table is None else model.fit(table.drop(table.names[-1]), table[table.names[-1]])


def read_input(data, schema):
    if not isinstance(data, Path):
        return data
    with open_for_model(data, schema, ReadOptions()) as source:
        return SchemaReader(source, schema, ReadOptions()).read_batch(source.read_all())


# Shrinking would take minutes, because each example writes and reads every format.
@settings(max_examples=5, deadline=None, phases=[Phase.generate])
@given(columns=TABLES)
def test_every_format_gives_the_same_answers(tmp_path_factory, columns):
    columns = {name: columns[name] for name in VALUES}
    inputs = make_inputs(columns, tmp_path_factory.mktemp("formats"))
    reference = make_dataset(columns, LABELS)
    expected_types = [name.replace("timestamp", "date") for name in VALUES]
    expected_probabilities = KNeighborsClassifier(3, weights="distance").fit(columns, LABELS).predict_proba(columns)
    for training_name, training_data in inputs.items():
        model = fit_model(KNeighborsClassifier(3, weights="distance"), training_data)
        schema = model.model_.schema
        assert [feature.type for feature in schema.features] == expected_types, training_name
        query = read_query([f"{name}={values[0]}" for name, values in columns.items()], schema)
        assert_array_equal(encode_table(schema, query), reference.matrix[:1], training_name)
        for name, data in inputs.items():
            assert_array_equal(encode_table(schema, read_input(data, schema)), reference.matrix, (training_name, name))
        assert_array_equal(model.predict_proba(columns), expected_probabilities, training_name)


@pytest.mark.parametrize(
    ("name", "query", "condition"),
    [
        *((f"time_repeated.{suffix}", "time=16:30", "time <= 12:00") for suffix in ("csv", "xlsx", "parquet")),
        ("year_month.csv", "joined=2023-12", "joined <= 2023-06"),
        ("year_month.csv", "joined=Dec-2023", "joined <= 2023-06"),
    ],
)
def test_typed_query_beyond_training_values(name, query, condition):
    model = fit_model(ID3Classifier(), CASES / name)
    assert model.predict(read_query([query], model.model_.schema)).tolist() == ["yes"]
    assert condition in export(model, "text")


def test_frame_of_numeric_text_matches_its_file():
    frame = pd.read_csv(CASES / "blank_in_numbers.csv")
    assert ID3Classifier().fit(frame[["charges"]], frame["y"]).predict({"charges": [85.0]}).tolist() == ["b"]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["$1,000", "$250", "($5)"], {}),
        (["1.250,5", "12%", "1,250"], {}),
        (["25/03/2024", "01/04/2024", "unknown"], {}),
        (["02134", "10001", "00501"], {}),
        (["1", "-999", "3"], {"missing": "-999"}),
        (["New York", "New York", "new  york."], {}),
        (["TRUE", "FALSE", "TRUE"], {}),
    ],
)
def test_file_model_encodes_pandas_reading_of_its_file(write_file, values, options):
    path = write_file("x,y\n" + "".join(f'"{value}",a\n' for value in values))
    dataset = make_dataset(read_file(path, ReadOptions(**options)).drop("y"), [0] * 3)
    assert_array_equal(encode_table(dataset.schema, pd.read_csv(path)), dataset.matrix)


def test_weka_csv_matches_model_of_its_arff():
    model, path = fit_model(ID3Classifier(), CASES / "weka_saved.arff"), CASES / "weka_saved.csv"
    for data in (read_input(path, model.model_.schema), pd.read_csv(path)):
        assert model.predict(data).tolist() == ["bad", "bad", "good", "good", "good"]


@pytest.mark.parametrize(("values", "categorical"), [([2**60, 2**60 + 1], ()), ([2**60, None, 2**60 + 1], "x")])
def test_large_integers_in_parquet_stay_distinct(tmp_path, values, categorical):
    parquet.write_table(pa.table({"x": values}), path := tmp_path / "large.parquet")
    for options in (ReadOptions(), ReadOptions(categorical=categorical)):
        schema = make_dataset(read_file(path, options), [0] * len(values)).schema
        assert encode_table(schema, read_input(path, schema))[[0, -1], 0].tolist() == [0, 1]


def get_years(table, name="x"):
    return [day.year for day in table[name].tolist()]


def test_two_digit_years_have_a_note_and_an_option(read_column):
    table = read_file(CASES / "two_digit_year.csv", ReadOptions(max_year=2030))
    assert get_years(table, "born") == [1955, 1961, 1970, 1988, 1995]
    assert get_years(read_file(CASES / "two_digit_year.csv", ReadOptions(max_year=2060)), "born")[0] == 2055
    births = read_column(*(f"25/03/{year}" for year in (42, 55, 68, 81, 94, "07")))
    assert get_years(births) == [1942, 1955, 1968, 1981, 1994, 2007]
    assert any("two-digit years" in note and "`max_year=`" in note for note in births.notes)
    assert get_years(read_file(CASES / "two_digit_year.csv"), "born")[0] == 1955
    assert get_years(read_column("25/03/24", "25/03/35")) == [2024, 2035]


def test_model_keeps_its_range_of_two_digit_years():
    with pytest.warns(NearleafWarning, match="two-digit years"):
        dataset = make_dataset({"x": [f"25/03/{year}" for year in (42, 55, 68, 81)]}, [0] * 4)
    assert_array_equal(encode_table(dataset.schema, read_query(["x=25/03/42"], dataset.schema)), dataset.matrix[:1])


def test_format_1_model_reads_columns_as_it_learned_them(write_file):
    released = load(Path(__file__).parents[1] / "modelfile/released/tree-1.nearleaf").model_.schema
    assert released.parser_version == 1

    def encode_file(columns, path):
        """`columns` are what release 0.1.0 parsed from the file."""
        schema = make_dataset(columns, [0] * len(next(iter(columns.values())))).schema
        schema = replace(schema, parser_version=released.parser_version)
        assert_array_equal(encode_table(schema, read_input(path, schema))[:1], encode_table(schema, columns))

    encode_file({"born": [date(2055, 3, 25)]}, CASES / "two_digit_year.csv")
    encode_file({"day": [date(2015, 1, 24)]}, CASES / "arff_yy.arff")
    encode_file({"time": [0.25]}, CASES / "time_repeated.parquet")
    with warnings.catch_warnings(action="ignore"):  # the other rows have unseen categories
        encode_file({"time": pd.Series(["06:00"], dtype="category")}, CASES / "time_repeated.csv")
        encode_file({"account": ["'no savings'"]}, CASES / "weka_saved.csv")
    periods = pd.DataFrame({"p": pd.PeriodIndex(["2023-01"], freq="M")})
    encode_file({"p": [636]}, write_file(periods.to_parquet()))


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinite_category_is_valid_json(infinity):
    model = KNeighborsClassifier(1, categorical_features=["x"]).fit({"x": [infinity, 1.0]}, ["a", "b"])
    assert f'"{infinity}"' in json.dumps(explain(model, {"x": infinity}).to_data(), allow_nan=False)


@pytest.mark.parametrize("marker", ["", " ", "?", " ?", "#N/A"])
def test_marker_among_words_is_missing_in_every_format(write_file, marker):
    path = write_file(f"x,y\nred,a\n{marker},b\nblue,a\nred,b\nblue,a\nred,b\n")
    frames = pd.read_csv(path)[["x"]], pl.read_csv(path).select("x"), arrow_csv.read_csv(path).select(["x"])
    inputs = path, *frames, frames[0].astype("category")
    for training_data in inputs:
        schema = fit_model(KNeighborsClassifier(1), training_data).model_.schema
        assert schema.features[0].categories == ("blue", "red")
        for data in inputs:
            assert_array_equal(encode_table(schema, read_input(data, schema))[:3, 0], [1, np.nan, 0])


def test_marker_absent_from_training_frame_is_missing_in_predict_and_python_export():
    model, module = ID3Classifier().fit({"x": ["red", "red", "blue"]}, ["a", "a", "b"]), {}
    exec(export(model, "python"), module)
    for marker in ("", " ?", "N/A"):
        with pytest.warns(NearleafWarning, match="missing cell"):
            assert np.isnan(encode_table(model.model_.schema, {"x": [marker]})).all()
        assert module["_parse_value"]("x", marker) is None


def test_partial_fit_reads_markers_as_fit_does():
    values, labels = ["?", "", "red", "?", "blue", "N/A"], list("abbaab")
    updated = KNeighborsClassifier(1).fit({"x": values[:2]}, labels[:2])
    for rows in (slice(2, 4), slice(4, 6)):
        updated.partial_fit({"x": values[rows]}, labels[rows])
    refitted = KNeighborsClassifier(1).fit({"x": values}, labels)
    assert_array_equal(updated.kneighbors({"x": values}, 6), refitted.kneighbors({"x": values}, 6))


def test_format_1_model_of_a_frame_has_no_markers():
    schema = replace(make_dataset({"x": ["red", "blue"]}, [0, 1]).schema, parser_version=1)
    with pytest.warns(NearleafWarning, match="never saw"):
        assert encode_table(schema, {"x": ["?"]}).tolist() == [[-1]]


@pytest.mark.parametrize("words", [("true", "false"), ("TRUE", "FALSE"), ("True", "False")])
def test_boolean_words_and_boolean_dtype_are_interchangeable(write_file, words):
    path = write_file("x,y\n" + "{},a\n{},b\n".format(*words) * 3)
    inputs = path, pd.read_csv(path)[["x"]], pl.read_csv(path).select("x")
    for training_data in inputs:
        model = fit_model(ID3Classifier(), training_data)
        for data in inputs:
            assert model.predict(read_input(data, model.model_.schema)).tolist() == LABELS


@pytest.mark.parametrize("model", [ID3Classifier(), KNeighborsClassifier(1)])
def test_column_of_only_markers_accepts_words_at_prediction(model):
    model.fit({"note": ["", "?", "", ""], "x": [1, 2, 8, 9]}, list("aabb"))
    with warnings.catch_warnings(action="ignore"):  # the word is an unseen category
        assert model.predict({"note": ["late", ""], "x": [1, 9]}).tolist() == ["a", "b"]
