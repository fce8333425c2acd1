"""Times, durations, periods, ordered categories and large integers, and text in data frames."""

from datetime import time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from nearleaf import ID3Classifier, InputError, KNeighborsClassifier, NearleafWarning, export, load, save
from nearleaf.data.dataset import make_dataset
from nearleaf.data.encoding import encode_table
from nearleaf.data.parsing.periods import parse_period
from nearleaf.data.parsing.times import parse_duration, parse_time
from nearleaf.data.temporal import PERIOD_UNITS, find_period_start, format_duration, format_period, format_time

SIZES = ["xs", "s", "m", "l", "xl"]
BIG = 2**60


def encode_column(values):
    dataset = make_dataset({"x": values}, [0] * len(values))
    return dataset.schema.features[0].type, dataset.matrix[:, 0].tolist()


@pytest.mark.parametrize(
    ("values", "expected_type", "expected"),
    [
        (["1.5", " ", "$2,000"], "number", [1.5, np.nan, 2000]),
        (["1,5", "1.234", "?"], "number", [1.5, 1234, np.nan]),
        ([1.234, "1,5", "n/a"], "number", [1.234, 1.5, np.nan]),
        (["02134", "10001"], "category", [0, 1]),
        (["1970-01-03", "Jan 5, 1970"], "date", [2, 4]),
        (["13/01/1970", "01/02/1970"], "date", [12, 31]),
        (["06:00", "4:30 PM", "12am", "9h30"], "time", [21600, 59400, 0, 34200]),
        ([time(6), None, time(0, 0, 1, 500_000)], "time", [21600, np.nan, 1.5]),
        (pl.Series([time(6), time(7)]), "time", [21600, 25200]),
        (["06:00:00", "36:15:00"], "duration", [21600, 130500]),
        (["59:30", "1:02:10"], "duration", [3570, 3730]),
        (["45m", "1h 30m", "PT2H", "2 days", "-1 days +23:00:00"], "duration", [2700, 5400, 7200, 172800, -3600]),
        (["5m", "10m"], "category", [1, 0]),
        ([np.timedelta64(1, "h"), np.timedelta64(90, "s"), timedelta(1)], "duration", [3600, 90, 86400]),
        (pd.Series(pd.to_timedelta(["1h", None])), "duration", [3600, np.nan]),
        (["1970-02", "Mar-1970", "04/1970", "1970年5月"], "period", [31, 59, 90, 120]),
        (["1970Q2", "Q3 1970"], "period", [90, 181]),
        (["2010-11", "2012-13"], "category", [0, 1]),
        (pd.Series(pd.PeriodIndex(["1970-02", None], freq="M")), "period", [31, np.nan]),
        (pd.Series(pd.period_range("1970-01-05", periods=2, freq="W")), "period", [4, 11]),
        (pd.Series(pd.Categorical(["l", "xs", None], SIZES, ordered=True)), "ordered", [3, 0, np.nan]),
        (pl.Series(["l", "xs", None], dtype=pl.Enum(SIZES)), "ordered", [3, 0, np.nan]),
        (pa.chunked_array([pa.DictionaryArray.from_arrays([3, 0], SIZES, ordered=True)]), "ordered", [3, 0]),
        (pd.Series(["1", "2"], dtype="category"), "category", [0, 1]),
    ],
)
def test_column_type_and_encoding(values, expected_type, expected):
    column_type, encoded = encode_column(values)
    assert column_type == expected_type
    assert_array_equal(encoded, expected)


@pytest.mark.parametrize(
    ("values", "query", "condition"),
    [
        (["06:00", "08:00", "16:00", "17:00"], time(16, 30), "x <= 12:00"),
        (["10 min", "1 hour", "2 hours", "3 days"], timedelta(hours=5), "x <= 1h 30m"),
        (["2023-01", "2023-03", "2023-10", "2023-11"], pd.Period("2023-12"), "x <= 2023-06"),
        (["2022Q4", "2023Q1", "2023Q2", "2023Q3"], "2024-Q1", "x <= 2023Q1"),
        (["2023-W01", "2023-W02", "2023-W03", "2023-W04"], "2023-W10", "x <= 2023-W02"),
        (pd.Series(pd.Categorical(["xs", "s", "l", "l"], SIZES, ordered=True)), "xl", "x <= m"),
    ],
)
def test_saved_tree_keeps_order_and_displays_threshold(tmp_path, values, query, condition):
    save(ID3Classifier().fit({"x": values}, ["no", "no", "yes", "yes"]), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.predict({"x": [query]}).tolist() == ["yes"]
    assert condition in export(model, "text")


def test_unseen_ordered_category_is_missing():
    schema = make_dataset({"x": pd.Series(pd.Categorical(["s", "l"], SIZES, ordered=True))}, [0, 1]).schema
    with pytest.warns(NearleafWarning, match="1 value that training never saw"):
        assert_array_equal(encode_table(schema, {"x": ["XL", "huge"]}), [[4], [np.nan]])


@given(st.integers(0, 86_400 * 10**6 - 1), st.integers(-(10**14), 10**14))
def test_formatted_times_and_durations_parse_back(time_of_day, duration):
    assert parse_time(format_time(time_of_day))[0] == time_of_day / 10**6
    assert parse_duration(format_duration(duration))[0] == duration / 10**6


@given(st.integers(-50_000, 50_000), st.sampled_from(PERIOD_UNITS))
def test_formatted_periods_parse_back(days, unit):
    assert parse_period(format_period(days, unit))[0] == find_period_start(days, unit) <= days


@pytest.mark.parametrize(
    ("values", "message"),
    [(["01/02/2024", "03/04/2024"], "order of day and month"), ([*map(str, range(30)), "1O"], "'1O' is not a number")],
)
def test_unparsable_text_stays_categorical_with_warning(values, message):
    with pytest.warns(NearleafWarning, match=message):
        assert encode_column(values * 2)[0] == "category"


def test_frame_model_remembers_each_columns_convention():
    X = {"a": ["13/01/1970", "01/01/1970"], "b": ["01/13/1970", "01/01/1970"], "c": ["1,5", "2,5"]}
    queries = {"a": ["01/02/1970"], "b": ["01/02/1970"], "c": ["1,250"]}
    assert encode_table(make_dataset(X, [0, 1]).schema, queries).tolist() == [[31, 1, 1.25]]


@pytest.mark.parametrize("categorical_features", [None, [0]])
@pytest.mark.parametrize(
    "X",
    [
        np.array([[BIG], [BIG + 1]]),
        np.array([[2**63 + 1], [2**63 + 2]], np.uint64),
        [[BIG], [BIG + 1]],
        [[-BIG, 0.5], [-BIG - 1, 0.5]],
        pd.DataFrame({"x": [BIG, BIG + 1]}),
        pl.DataFrame({"x": [BIG, BIG + 1]}),
    ],
)
def test_large_integers_stay_distinct(X, categorical_features):
    assert ID3Classifier(categorical_features=categorical_features).fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_large_integers_that_float64_distinguishes_are_numbers():
    assert encode_column([BIG, BIG + 10**9]) == ("number", [float(BIG), float(BIG + 10**9)])


@pytest.mark.parametrize("number", [10**400, -(2**1024)], ids=["positive", "negative"])
def test_number_beyond_float64_raises_input_error(number):
    X, y, model = [[1], [2]], [0, 1], KNeighborsClassifier(1)
    for call in (
        lambda: model.fit([[number], [2]], y),
        lambda: model.fit(pd.DataFrame({"x": [number, 2]}, dtype=object), y),
        lambda: model.fit(X, [number, 1]),
        lambda: model.fit(X, y, sample_weight=[number, 1]),
        lambda: model.fit(X, y).predict([[number]]),
        lambda: model.fit(X, y).predict({"x0": [number, "?"]}),
        lambda: ID3Classifier(class_weight={0: number}).fit(X, y),
    ):
        with pytest.raises(InputError, match=r"float64|infinity"):
            call()
