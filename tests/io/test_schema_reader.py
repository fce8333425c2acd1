"""Files and queries are parsed by the schema of the training file."""

from types import SimpleNamespace

import numpy as np
import pytest

from nearleaf.data.dataset import make_dataset
from nearleaf.data.encoding import encode_table
from nearleaf.data.parsing.settings import ParseSettings
from nearleaf.errors import InputError
from nearleaf.io import ReadOptions, is_query, read_for_model, read_query
from nearleaf.workflows.target import build_training_set


def make_model(dataset, required_features=None):
    labels = dataset.target
    return SimpleNamespace(
        schema=dataset.schema, classes=labels.classes, target=labels.name, required_features=required_features
    )


@pytest.fixture
def read_by_schema(read_content, write_file):
    def read_file(training, content, target=None, required_features=None, include_labels=False, **options):
        model = make_model(build_training_set(read_content(training, **options), target)[0], required_features)
        table = read_for_model(write_file(content, "later.csv"), model, include_labels=include_labels)
        return {name: values.tolist() for name, values in table.to_dict().items()}

    return read_file


def test_column_types_come_from_schema(read_by_schema):
    training = "zip,doors,n,class\n02134,2,5,a\n2134,more,7,b\n2134,2,5,b\n"
    assert read_by_schema(training, "N ,extra,Doors,zip\n007,x,2.0,2134\n") == {
        "zip": ["2134"],
        "doors": ["2"],
        "n": [7],
    }
    with pytest.raises(InputError, match="line 2, column 'n': 'five' is not a number, as in training"):
        read_by_schema(training, "zip,doors,n\n2134,2,five\n")


def test_parse_settings_come_from_schema(read_by_schema):
    training = "n;day;c;class\n1,5;25/12/2024;x;a\n-9;01/01/2024;Na;b\nNA;02/01/2024;NA;b\n2;02/01/2024;x;b\n"
    result = read_by_schema(training, "n;day;c\n1.234;01/02/2024;NA\n-9;01/02/2024;na\n", missing=("-9",))
    np.testing.assert_array_equal(result["n"], [1234, np.nan])
    assert result["day"][0].month == 2
    assert result["c"] == [None, "Na"]


def test_observed_format_overrides_training_format(read_by_schema):
    training = "n;day;class\n1,5;25/12/2024;a\n2;01/01/2024;b\n"
    result = read_by_schema(training, "n,day\n1.234,01/02/2024\n0.5,12/25/2024\n")
    assert (result["n"], result["day"][0].month) == ([1.234, 0.5], 1)


def test_only_required_features_must_be_present(read_by_schema):
    training, required_features = "height,weight,class\n5,2,a\n3,4,b\n", np.array([True, False])
    assert read_by_schema(training, "height\n1\n", required_features=required_features) == {"height": [1]}
    assert read_by_schema(training, "height,weight\n1,heavy\n", required_features=required_features) == {"height": [1]}
    with pytest.raises(InputError, match=r"needs the column 'height'.* Did you mean 'hieght'\?"):
        read_by_schema(training, "hieght,weight\n1,2\n", required_features=required_features)


@pytest.mark.parametrize("content", ["7,8\n", "a,7,8\n", "x2,x1\n8,7\n", "first,second\n7,8\n"])
def test_headerless_columns_match_by_position(read_by_schema, content):
    assert read_by_schema("a,5,2\nb,3,4\na,9,6\n", content, target="x0") == {"x1": [7], "x2": [8]}


def test_text_row_is_data_if_training_file_had_no_header(read_by_schema):
    assert read_by_schema("red,big,a\nblue,small,b\n", "red,small\nblue,big\n", header=False)["x0"] == ["red", "blue"]


@pytest.mark.parametrize("content", ["n,remark\n1,late\n", "n\n1\n"])
def test_column_empty_in_training_is_ignored(read_by_schema, content):
    result = read_by_schema("n,remark,class\n5,,a\n3,,b\n", content)
    assert result["n"] == [1]
    assert np.isnan(result["remark"]).all()


def test_model_fitted_on_array_matches_columns_by_position(write_file):
    dataset = make_dataset(np.array([[1.0, 2.0], [3.0, 4.0]]), [0, 1])
    table = read_for_model(write_file("p,q,y\n5,6,1\n"), make_model(dataset), include_labels=True)
    assert encode_table(dataset.schema, table.drop("y")).tolist() == [[5, 6]]
    assert table["y"].tolist() == [1]


def test_include_identifiers_appends_identifier_column(read_content, write_file):
    model = make_model(build_training_set(read_content("id,n,class\n7,5,a\n9,5,b\n"), None)[0])
    assert read_for_model(write_file("n,ID\n1,007\n2,\n"), model, include_identifiers=True)["id"].tolist() == [
        "007",
        None,
    ]
    assert read_for_model(write_file("n\n1\n"), model, include_identifiers=True).names == ("n",)


def test_labels_match_model_classes_and_keep_unknown_ones(read_by_schema):
    result = read_by_schema("n,class\n5,yes\n3,no\n", "Class,n\nYES,1\nmaybe,2\n,3\n", include_labels=True)
    assert result["Class"] == ["yes", "maybe", None]


@pytest.mark.parametrize("data", [{"decimal": 1}, {"missing": "x"}, {"missing_words": [1]}, {"encoding": []}])
def test_corrupt_parse_settings_raise_error(data):
    with pytest.raises(InputError, match="corrupt"):
        ParseSettings.from_json(data)


@pytest.fixture
def schema(read_content):
    content = 'Sky,wind speed,band,Play\nSunny,1.5,0<=X<200,no\n"Rain, heavy",3,<0,yes\nSunny,3,<0,no\n'
    return build_training_set(read_content(content), None)[0].schema


@pytest.mark.parametrize(
    "arguments",
    [
        ["Sky=Rain, heavy", "wind speed=2.5", "band=0<=X<200"],
        ["sky=rain,", "HEAVY", "Wind", "Speed", "=", "2,5", "BAND=0<=x<200"],
        ["Sky=Rain, heavy,wind speed=2.5, band=0<=X<200"],
        ["(Sky='Rain, heavy'，wind speed＝2.5；band=0<=X<200)"],
        ["Play=?", "Sky=Rain, heavy,", "wind speed=2.5,", "band=0<=X<200"],
    ],
)
def test_query_pairs_are_parsed(schema, arguments):
    assert is_query(arguments)
    row = read_query(arguments, schema, ReadOptions()).to_dict()
    assert {name: value.item() for name, value in row.items()} == {
        "Sky": "Rain, heavy",
        "wind speed": 2.5,
        "band": "0<=X<200",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Ski=Sunny"], r"no column 'Ski'. Did you mean 'Sky'\?"),
        (["Sky=Sunny, bnad=<0"], r"Did you mean 'band'\?"),
        (["Sky=", "bnad=<0"], r"Did you mean 'band'\?"),
        (["Sky=Sunny", "sky=Rain"], "given twice"),
        (["Sunny", "band=<0"], "Expected COL=VALUE, not 'Sunny'"),
        (["wind speed=fast"], "'fast' is not a number"),
    ],
)
def test_invalid_query_raises_error(schema, arguments, message):
    with pytest.raises(InputError, match=message):
        read_query(arguments, schema)


def test_existing_path_with_equals_sign_is_not_query(write_file):
    assert not is_query([str(write_file("a\n1\n", "year=2024.csv"))])
