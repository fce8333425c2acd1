from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.data.dataset import Dataset, make_dataset
from nearleaf.data.frames import to_table
from nearleaf.data.schema_inference import (
    collect_categories,
    decide_schema,
    infer_schema,
    merge_summaries,
    summarize_table,
)
from nearleaf.data.targets import find_class_code
from nearleaf.errors import InputError

ROW_COUNT = 12
VALUES = [
    st.sampled_from(["a", "b", None]),
    st.sampled_from(["1", "2.5", None]),
    st.sampled_from(["1", "2", "x"]),
    st.sampled_from(["06:00", "23:30", "36:00", "?"]),
    st.sampled_from(["1,5", "1,250", "7", None]),
    st.sampled_from([2**60, 2**60 + 1, 3, None]),
    st.sampled_from([True, False, None]),
    st.sampled_from([1.5, 2, None]),
]
COLUMNS = st.one_of(
    *(st.lists(values, min_size=ROW_COUNT, max_size=ROW_COUNT) for values in VALUES),
    st.permutations(list("abcdefghijkl")),
    st.permutations(list("abcdefghijka")),
    st.just(list(range(ROW_COUNT))),
    st.just([*range(6), *range(6)]),
)


def infer_partitioned_schema(tables, drop_in):
    def collect_values(column_index):
        return [value for table in tables for value in collect_categories(table, [column_index])[0]]

    summary = merge_summaries([summarize_table(table, drop_in) for table in tables])
    return decide_schema(
        summary,
        lambda indices: [set(collect_values(index)) for index in indices],
        lambda index, value_count: len(set(collect_values(index))) < value_count,
    )


@pytest.mark.filterwarnings("ignore:.*looks like an identifier")
@given(
    columns=st.fixed_dictionaries({"a": COLUMNS, "b": COLUMNS, "id": COLUMNS}),
    boundaries=st.sets(st.integers(1, ROW_COUNT - 1), max_size=4),
    drop_in=st.booleans(),
    source=st.sampled_from([None, "table.csv"]),
)
def test_schema_is_independent_of_partitioning(columns, boundaries, drop_in, source):
    def make_table(start, stop):
        table = to_table({name: values[start:stop] for name, values in columns.items()})
        table.source = source
        return table

    tables = [make_table(*bounds) for bounds in pairwise([0, *sorted(boundaries), ROW_COUNT])]
    actual, expected = infer_partitioned_schema(tables, drop_in), infer_schema(make_table(0, ROW_COUNT), drop_in)
    for field in ("names", "column_types", "categories", "dropped_columns", "value_formats"):
        assert getattr(actual, field) == getattr(expected, field)


@pytest.mark.parametrize(
    ("X", "drop_in", "expected"),
    [
        ([["1", "a"], ["2.5", "b"]], False, ["number", "category"]),
        ([["01", "1"], ["2", "2"]], False, ["category", "number"]),
        ({"a": ["1", "2"], "b": ["3", "4"]}, False, ["number", "number"]),
        ({"a": ["1", "2"], "b": ["3", "4"]}, True, ["number", "number"]),
        ({"a": ["1", "2"], "b": ["x", "4"]}, True, ["number", "category"]),
    ],
)
def test_numeric_text_is_parsed_in_arrays_and_frames(X, drop_in, expected):
    assert [feature.type for feature in infer_schema(to_table(X), drop_in).features] == expected


def test_partitions_with_different_columns_raise_error():
    with pytest.raises(InputError, match="columns differ: 'a'; 'b'"):
        merge_summaries([summarize_table(to_table({name: [1]}), False) for name in "ab"])


def test_dataset_without_target_supports_take():
    labeled = make_dataset([[1], [2], [3]], [0, 1, 0])
    subset = Dataset(labeled.schema, labeled.matrix).take(np.array([2, 0]))
    assert (subset.matrix.tolist(), subset.targets) == ([[3], [1]], ())


@pytest.mark.parametrize(
    ("label", "classes", "expected"),
    [("aa", ["AA", "aa"], 1), (" YES", ["no", "yes"], 1), ("2.0", [1, 2], 1), (1, [False, True], 1), ("0", [0, 1], 0)],
)
def test_find_class_code(label, classes, expected):
    assert find_class_code(label, classes, "positive") == expected


def test_ambiguous_class_error_names_option():
    with pytest.raises(InputError, match="`positive=` names no class: 'Aa'"):
        find_class_code("Aa", ["AA", "aa"], "positive")
