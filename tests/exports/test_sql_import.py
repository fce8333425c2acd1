"""Exported SQL equals `predict` on a CSV file, when the database's own import loads that file."""

import csv
from functools import cache

import numpy as np
import pytest

from nearleaf import ID3Classifier, export, read_table
from nearleaf.io import read_for_model
from tests.exports import cases

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")

# The values of one column, by the type that training infers. Every value has its own class.
COLUMNS = {
    "category": [
        ["yes", "no"],
        ["T", "F", ""],
        ["Yes", "No", "?"],
        ["y", "n"],
        ["AA", "Aa", "aa"],
        ["0x1F", "0x2"],
        ["02134", "2134", "00501"],
        ["New  York", "new york", "New York.", "Ｎew\u00a0York", "Cafe\u0301", "CAFÉ", "Os\u200blo", "Oslo"],
    ],
    "number": [
        ["$1,000", "$25.50", "($3)", "-$4", "$ -", "$1,234,567.89", "N/A"],
        ["12%", "0.7%", "-3 %", "12.3%"],
        ["1.234,5", "1.234", "2,5", "1 000,25", "12 €", "−7", "5-"],
        ["1e3", " 2 ", "+3", ".5", "NA"],
    ],
    "date": [
        ["31/01/2024", "01/02/2024", "02/01/2024", ""],
        ["1/31/2024 4:30:00 PM", "1/31/2024 4:30:00 AM", "2/1/2024 12:05:00 AM"],
        ["25/03/55", "01/04/70", "29/02/00"],
        ["25/03/24", "26/03/23", "01/04/99"],
        ["03/25/24", "03/26/23", "04/01/24"],
        ["31.01.2024", "1.2.2024", "01.03.99"],
        ["31 Jan 2024", "February 1st, 2024", "3-Oct-23", "2024年3月5日", "2024/04/01"],
        ["2024-01-01T10:00:00+02:00", "2024-01-01T09:00:00Z", "2024-01-01T05:00:00.25-0330"],
    ],
    "time": [["9:05", "16:30", "23:59:59.5"], ["4:30 PM", "12:10 am", "5 p.m.", "16h45", "00:30+01:00"]],
    "duration": [
        ["36:15:00", "1:00:00", "-0:30:00", "0:00:01.5"],
        ["1h 30m", "2 days 03:00:00", "PT91M", "P1DT2H", "-1 day, 23:00:00", "1.5 seconds", "1w 1d 1h 1m 1s"],
        ["59:30", "1:00:10", "12:30"],
    ],
    "period": [
        ["2023-12", "2024-01", "2/2024", "Dec-2011", "Oct-12", "2013-Oct", "2024年3月"],
        ["2023Q4", "Q1 2024", "2024-Q2"],
        ["2023-W05", "2021-W01", "2020-W53"],
    ],
}
DECLARED_CATEGORIES = [["1.50", "2", "2.25"], ["9:05", "10:30"], ["31/01/2024", "01/02/2024"], ["2.0", "3", "?"]]


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    return request.getfixturevalue(request.param)


def write_csv(path, values, labels=None):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("x", "y"), *zip(values, labels or values, strict=True)])
    return path


def fit_column(path, values, **read_options):
    """Return a tree that separates every distinct value in `values`."""
    table = read_table(write_csv(path, values * 3, [f"class {i}" for i in range(len(values))] * 3), **read_options)
    return ID3Classifier().fit(table.drop("y"), table.column("y")).model_


@cache
def predict_csv(model, path):
    return cases.predict_expected(model, read_for_model(path, model))


def check_imported_file(database, model, path, proba=False, **import_options):
    database.import_csv(path, **import_options)
    names, rows = database.run_query(export(model, "sql", dialect=database.dialect, proba=proba))
    labels, probabilities = predict_csv(model, path)
    index = names.index("prediction")
    if database.dialect == "postgresql":
        rows.sort(key=lambda row: row[0])
    assert [row[index] for row in rows] == labels
    if proba:
        np.testing.assert_allclose([row[index + 1 :] for row in rows], probabilities, rtol=1e-12)
    return labels


@cache
def fit_reference_file(path):
    table = read_table(path)
    table = table.take(np.flatnonzero(~table.columns[-1].missing_mask))
    sample = table.take(np.random.default_rng(0).permutation(len(table))[:400])
    labels = np.asarray(sample.columns[-1].to_categorical()).astype(str)
    return ID3Classifier(max_depth=4).fit(sample.drop(table.names[-1]), labels).model_


@pytest.mark.parametrize("directory", ["data", "quality", "cases"])
def test_shared_files_match_predict(database, reference_dir, directory):
    # These are not rectangular tables with a header, so no database imports them.
    irregular_names = {"footnote.csv", "weka_saved.csv"}
    paths = [path for path in sorted((reference_dir / directory).glob("*.csv")) if path.name not in irregular_names]
    assert paths
    for path in paths:
        check_imported_file(database, fit_reference_file(path), path)


@pytest.mark.parametrize(
    ("column_type", "values"), [(name, values) for name, columns in COLUMNS.items() for values in columns], ids=str
)
def test_text_of_every_type_matches_predict(database, tmp_path, column_type, values):
    model = fit_column(path := tmp_path / "table.csv", values)
    assert model.schema.features[0].type == column_type
    labels = check_imported_file(database, model, path)
    assert len(set(labels)) > 1
    module = cases.load_python_export(model)
    assert [module["predict"]({"x": value}) for value in values * 3] == labels


@pytest.mark.parametrize("values", DECLARED_CATEGORIES, ids=str)
def test_declared_categories_match_their_converted_values(database, tmp_path, values):
    model = fit_column(path := tmp_path / "table.csv", values, categorical=["x"])
    assert len(set(check_imported_file(database, model, path, proba=True))) > 1


def test_yes_and_no_imported_as_booleans(duckdb, tmp_path):
    table = read_table(path := write_csv(tmp_path / "table.csv", ["yes"] * 3 + ["no"] * 2, list("aaabb")))
    model = ID3Classifier().fit(table.drop("y"), table.column("y")).model_
    assert check_imported_file(duckdb, model, path) == list("aaabb")
    assert duckdb.run_query("SELECT DISTINCT typeof(x) FROM t")[1] == [("BOOLEAN",)]


def test_batch_with_only_boolean_words_matches_predict(database, tmp_path):
    model = fit_column(tmp_path / "train.csv", ["f", "t", "n", "y", "s"])
    assert check_imported_file(database, model, write_csv(tmp_path / "new.csv", ["t", "f"])) == ["class 1", "class 0"]


@pytest.mark.parametrize(
    ("values", "column_type"),
    [
        (["0", "1", ""], "boolean"),
        (["yes", "no"], "boolean"),
        (["y", "n"], "boolean"),
        (["red", "blue"], "char(9)"),
        (["1.5", "2.25", "NaN"], "numeric"),
        (["2024-01-31", "2024-02-01"], "date"),
        (["9:05", "16:30"], "time"),
        (["36:15:00", "2 days 03:00:00"], "interval"),
    ],
    ids=str,
)
def test_typed_postgresql_column_matches_predict(postgresql, tmp_path, values, column_type):
    model = fit_column(path := tmp_path / "table.csv", values)
    check_imported_file(postgresql, model, path, proba=True, column_types={"x": column_type})


@pytest.mark.parametrize(
    ("training", "value"),
    [
        (["1", "2"], "1,5"),
        (["1", "2"], "inf"),
        (["$1,000", "$2.50"], "$1,5"),
        (["$1,000", "$2.50"], "about $5"),
        (["$1,000", "$2.50"], "($5"),
        (["1,5", "2,5"], "1.5 kg"),
        (["31/01/2024", "01/02/2024"], "now"),
        (["31/01/2024", "01/02/2024"], "20240131"),
        (["31.01.2024", "01.02.2024"], "30.02.2024"),
        (["1/31/2024", "2/1/2024"], "31/1/2024 at noon"),
        (["9:05", "16:30"], "25:00"),
        (["9:05", "16:30"], "930"),
        (["1h 30m", "2h"], "P1M"),
        (["1h 30m", "2h"], "90"),
        (["2023-12", "2024-01"], "2023-13"),
    ],
    ids=str,
)
def test_uninterpretable_value_stops_query(database, tmp_path, training, value):
    model = fit_column(tmp_path / "train.csv", training)
    database.import_csv(write_csv(tmp_path / "new.csv", [value], ["a"]))
    sql = export(model, "sql", dialect=database.dialect)
    with pytest.raises(Exception, match=r"Column x had the type|[Dd]ate.* out of range"):
        database.run_query(sql)


@pytest.mark.parametrize(
    ("training", "values", "categorical"),
    [
        (["yes", "t", "no"], ["t", "no"], []),
        (["1.5", "1.50", "z"], ["1.5"], ["x"]),
        (["13-02-03", "04-05-06"], ["01-02-03"], ["x"]),
        (["25/03/24", "26/03/23"], ["25/03/24"], []),
        (["1/31/2024", "2/1/2024"], ["2/1/2024", "3/1/2024"], []),
        (["59:30", "1:00:10", "12:30"], ["12:30"], []),
    ],
    ids=str,
)
def test_lossy_import_stops_query(duckdb, tmp_path, training, values, categorical):
    model = fit_column(tmp_path / "train.csv", training, categorical=categorical)
    duckdb.import_csv(write_csv(tmp_path / "new.csv", values))
    sql = export(model, "sql", dialect="duckdb")
    with pytest.raises(Exception, match="Import column x as text"):
        duckdb.run_query(sql)


def test_marker_for_missing_matches_converted_number(database, tmp_path):
    model = fit_column(path := tmp_path / "table.csv", ["1.5", "2.5", "-999"], categorical=["x"], missing=["-999"])
    check_imported_file(database, model, path, proba=True)
