"""Behavior specific to the SQL export. test_executable.py compares its results with `predict`."""

import re
from datetime import date
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from nearleaf import InputError, export, read_table
from tests.exports import cases
from tests.exports.cases import fit_tree_model
from tests.exports.databases import DuckDB, iterate_rows, quote_identifier


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    return request.getfixturevalue(request.param)


def query_predictions(database, model, **options):
    return [row[-1] for row in database.run_query(export(model, "sql", dialect=database.dialect, **options))[1]]


@pytest.mark.parametrize("name", ["vote", "branch", "path", "input", "source", 'x"; DROP TABLE t; --', "年龄 a.b"])
def test_the_table_may_have_any_name(database, name):
    database.load_table(pa.table({"x": [9, None]}), name)
    assert query_predictions(database, fit_tree_model({"x": [1, 2, 9]}, list("aab")), table=name) == ["b", "a"]


def test_the_schema_and_the_added_columns_can_be_named(database):
    database.load_table(pa.table({"x": [9]}))
    schema = "public" if database.dialect == "postgresql" else "main"
    sql = export(
        fit_tree_model({"x": [1, 9]}, list("ab")),
        "sql",
        dialect=database.dialect,
        schema=schema,
        column="My guess",
        proba=True,
    )
    assert database.run_query(sql) == (["x", "My guess", "probability_a", "probability_b"], [(9, "b", 0, 1)])


def test_query_works_as_subquery(database):
    model = cases.fit_wide_tree()
    table = pa.table({"region": ["north", None], "age": [50, 40], "income": [50, None], "visits": [50, 60]})
    database.load_table(table)
    sql = export(model, "sql", dialect=database.dialect)
    database.connection.execute(f"CREATE TEMPORARY TABLE kept AS SELECT * FROM (SELECT * FROM ({sql}) AS a) AS b")
    assert [row[-1] for row in database.run_query("SELECT * FROM kept")[1]] == cases.predict_expected(model, table)[0]


def test_missing_column_raises_error(database, tennis):
    database.load_table(pa.table({"Outlook": ["Overcast"], "Wind": ["Weak"]}))
    with pytest.raises(Exception, match="Humidity"):
        query_predictions(database, tennis)


def test_only_split_columns_are_required(database, tennis):
    database.load_table(pa.table({"Wind": ["Weak"], "Humidity": ["High"], "Outlook": ["Rain"]}))
    assert query_predictions(database, tennis) == ["Yes"]


def test_sqlite_reads_numbers_from_text_as_python_does(sqlite):
    """The values include decimals that SQLite parses with an error of 1 ulp."""
    x = np.unique([float(f"{v:.6f}") for v in np.random.default_rng(0).uniform(0, 100, 20_000)])
    misread = [v for v in x.tolist() if sqlite.run_query(f"SELECT CAST('{v!r}' AS real)")[1] != [(v,)]]
    x = np.unique([*x[::500], *misread])
    model = fit_tree_model({"x": x.repeat(2)}, np.arange(len(x)).repeat(2), "c45", confidence=None)
    for values, column_type in (x, "REAL"), ([*map(repr, x.tolist())], "TEXT"):
        sqlite.load_table(pa.table({"x": values}), column_type=column_type)
        assert query_predictions(sqlite, model) == list(range(len(x)))


def test_empty_string_in_numeric_column_is_missing(database):
    database.load_table(pa.table({"x": ["", " ", "1"]}))
    assert query_predictions(database, fit_tree_model({"x": [1, 8, 9]}, list("abb"))) == ["b", "b", "a"]


def test_case_insensitive_dialect_rejects_ambiguous_names():
    model = fit_tree_model({"x": [0, 0, 1, 1], "X": [0, 1, 0, 1]}, list("abcd"))
    with pytest.raises(InputError, match="sqlite cannot distinguish the columns 'x', 'X'"):
        export(model, "sql")
    assert '"X"' in export(model, "sql", dialect="postgresql")


@pytest.mark.parametrize(("training", "value"), [([1, 2], "1,234"), ([date(2024, 1, 1), date(2024, 2, 1)], "soon")])
def test_unparseable_string_raises_error(database, training, value):
    database.load_table(pa.table({"x": [value]}))
    with pytest.raises(Exception, match=value):
        query_predictions(database, fit_tree_model({"x": training}, ["a", "b"]))


def test_postgresql_expression_size_is_bounded():
    categories = [f"word {number}" for number in range(900)]
    for model in cases.fit_wide_tree(), cases.fit_deep_tree(), fit_tree_model({"word": categories * 2}, categories * 2):
        assert export(model, "sql", dialect="postgresql").count("WHEN") < 400


def test_postgresql_plan_cost_is_below_jit_threshold(postgresql, tennis):
    postgresql.load_table(pa.table({"Outlook": ["Rain"], "Humidity": ["High"], "Wind": ["Weak"]}))
    ((plans,),) = postgresql.run_query(f"EXPLAIN (FORMAT JSON) {export(tennis, 'sql', dialect='postgresql')}")[1]
    assert plans[0]["Plan"]["Total Cost"] < float(postgresql.run_query("SHOW jit_above_cost")[1][0][0])


@pytest.mark.parametrize(
    ("dialect", "setup", "column_type"),
    [
        ("sqlite", "SELECT 1", "TEXT COLLATE NOCASE"),
        ("sqlite", "SELECT 1", "TEXT COLLATE RTRIM"),
        ("duckdb", "SELECT 1", "text COLLATE NOCASE"),
        ("duckdb", "SELECT 1", "text COLLATE NOCASE.NOACCENT"),
        ("duckdb", "SET default_collation = 'nocase.noaccent'", "text"),
        ("duckdb", "SELECT 1", "ENUM('AA', 'Aa', 'aa', 'áa', 'aa ', 'aA', ' ÁA')"),
        (
            "postgresql",
            "CREATE COLLATION ci (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
            "text COLLATE ci",
        ),
        ("postgresql", 'CREATE DOMAIN word AS text COLLATE "tr-x-icu"', "word"),
        ("postgresql", "CREATE TYPE genotype AS ENUM ('AA', 'Aa', 'aa', 'áa', 'aa ', 'aA', ' ÁA')", "genotype"),
    ],
)
def test_collation_does_not_affect_predictions(request, dialect, setup, column_type):
    database = DuckDB() if dialect == "duckdb" else request.getfixturevalue(dialect)  # the setting is global
    words = ["AA", "Aa", "aa", "áa", "aa "]
    model = fit_tree_model({"word": np.repeat(words, 3), "n": [0, 0, 1] * 5}, list("aabbbccccdddeea"))
    table = pa.table({"word": [*words, "aA", " ÁA"] * 2, "n": [0] * 7 + [None] * 7})
    values = ", ".join(f"('{word}', {'NULL' if n is None else n})" for word, n in iterate_rows(table))
    for statement in setup, "DROP TABLE IF EXISTS t", f"CREATE TABLE t (word {column_type}, n integer)":
        database.connection.execute(statement)
    database.connection.execute(f"INSERT INTO t VALUES {values}")
    assert query_predictions(database, model) == cases.predict_expected(model, table)[0]


def make_mixed_table(names):
    """Return every combination of a category, a date, a duration and a number, and a row of missing values."""
    values = ["Café", "b c"], ["1 Jan 2024", "1 Feb 2024"], ["1h", "2h"], ["$1", "$2"]
    columns = [*zip(*product(*values), [None] * 4, strict=True)]
    return pa.table(columns, names)


def find_query_identifiers(model, dialect):
    sql = re.sub(r"'[^']*'|--.*", "", export(model, "sql", dialect=dialect, proba=True))
    return sorted({*re.findall(r"[a-z_][a-z_0-9]*", sql.lower()), "true", "false", "rowid"})


def test_columns_may_have_any_name_that_the_query_uses(database):
    labels = np.arange(17) % 3 == 0
    base = make_mixed_table(["c0", "c1", "c2", "c3"])
    model = fit_tree_model(base, np.arange(17))
    assert model.required_features.all()
    names = [name for name in find_query_identifiers(model, database.dialect) if name not in base.column_names]
    with_unused = pa.table([*base.columns, *([[0] * 17] * len(names))], [*base.column_names, *names])
    for each_model in model, fit_tree_model(base, labels):
        database.load_table(with_unused)
        assert query_predictions(database, each_model) == cases.predict_expected(each_model, base)[0]
    # Each row has its own class and a 1 in its own column, so that the tree splits on every column but the last.
    indicators = np.eye(len(names) + 1)[:, :-1]
    model = fit_tree_model(dict(zip(names, indicators.T, strict=True)), np.arange(len(names) + 1))
    assert model.required_features.all()
    database.load_table(table := pa.table([[*column[::20], None] for column in indicators.T], names))
    assert query_predictions(database, model) == cases.predict_expected(model, table)[0]


@pytest.mark.parametrize("labels", [["é" * 40 + "a", "é" * 40 + "b"], ["Yes", "yes"]], ids=["long", "letter case"])
def test_added_columns_have_distinct_names(database, labels):
    database.load_table(table := pa.table({"prediction": [1, 9]}))
    sql = export(fit_tree_model(table, labels), "sql", dialect=database.dialect, proba=True)
    names = database.run_query(sql)[0]
    assert names[:2] == ["prediction", "prediction_2"]
    selected = f"SELECT {', '.join(map(quote_identifier, names[1:]))} FROM ({sql}) AS scored"
    assert database.run_query(selected)[1] == [(labels[0], 1, 0), (labels[1], 0, 1)]


def test_postgresql_rejects_split_columns_with_equal_truncated_names():
    model = fit_tree_model({"x" * 63 + "a": [0, 0, 1, 1], "x" * 63 + "b": [0, 1, 0, 1]}, list("abcd"))
    with pytest.raises(InputError, match="postgresql cannot distinguish the columns"):
        export(model, "sql", dialect="postgresql")


@pytest.mark.parametrize(
    ("training", "values"),
    [
        (["red", "blue"], [True]),
        (["red", "blue"], [7]),
        (["f", "m"], [True]),
        ([1.5, 2.5], [date(2024, 1, 1)]),
        ([1.5, 2.5], [float("inf")]),
        ([date(2024, 1, 1), date(2024, 2, 1)], [2460000]),
    ],
    ids=str,
)
def test_value_of_another_type_stops_query(database, training, values):
    database.load_table(pa.table({"x": values}))
    sql = export(fit_tree_model({"x": training}, ["a", "b"]), "sql", dialect=database.dialect)
    with pytest.raises(Exception, match="Column x had the type"):
        database.run_query(sql)


@pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")
def test_query_with_every_column_type_works_as_nested_subquery(database, tmp_path):
    pyarrow.csv.write_csv(make_mixed_table(["a", "b", "c", "d"]), tmp_path / "table.csv")
    model = fit_tree_model(read_table(tmp_path / "table.csv")[:16], np.arange(16))
    database.load_table(table := make_mixed_table(["a", "b", "c", "d"]))
    sql = export(model, "sql", dialect=database.dialect)
    rows = database.run_query(f"SELECT * FROM (SELECT * FROM ({sql}) AS a) AS b")[1]
    assert [row[-1] for row in rows] == cases.predict_expected(model, table)[0]
