"""Executed SQL and Python exports return the same results as `predict`."""

import csv
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given

from nearleaf import export
from nearleaf.exports.sql.dialects import DIALECTS
from nearleaf.modelfile import read_model
from nearleaf.models.decision import DecisionRule
from tests.exports import cases
from tests.exports.cases import fit_tree_model, load_python_export, predict_expected


@pytest.fixture(scope="module", params=["python", "sqlite", "duckdb", "postgresql"])
def run_export(request):
    """Return a function that runs an export on a table, and returns its labels and probabilities in row order."""
    database = None if request.param == "python" else request.getfixturevalue(request.param)

    def run_in_python(model, table, proba):
        module, rows = load_python_export(model), table.to_pylist()
        return [*map(module["predict"], rows)], [list(module["predict_proba"](row).values()) for row in rows]

    def run_in_database(model, table, proba):
        database.load_table(table := table.append_column("row", [np.arange(len(table))]))
        names, rows = database.run_query(export(model, "sql", dialect=database.dialect, proba=proba))
        width = table.num_columns
        assert names[: width + 1] == [*table.column_names, "prediction"]
        if database.dialect == "postgresql":  # PostgreSQL does not preserve row order
            rows.sort(key=lambda row: row[width - 1])
        return [row[width] for row in rows], [row[width + 1 :] for row in rows]

    return run_in_database if database else run_in_python


@pytest.fixture(scope="module")
def check_export(run_export):
    def check_model(model, table, proba=True):
        table = pa.table(table)
        classes, probabilities = run_export(model, table, proba)
        expected = predict_expected(model, table)
        assert classes == expected[0]
        if proba:
            np.testing.assert_allclose(probabilities, expected[1], rtol=1e-12)
        return classes, probabilities

    return check_model


@pytest.mark.parametrize("name", cases.SHARED_TABLES)
def test_export_matches_predict_on_perturbed_reference_tables(check_export, reference_dir, name):
    check_export(*cases.load_reference_case(reference_dir / "data" / name), proba=False)


@given(cases.draw_tree_and_queries())
def test_export_matches_predict_on_random_tables(check_export, case):
    check_export(*case)


def test_missing_value_averages_branches(check_export):
    model = fit_tree_model({"x": [1, 2, 3, 8, 9]}, list("aaabb"))
    classes, probabilities = check_export(model, {"x": [None, float("nan")]})
    assert classes == ["a", "a"]
    np.testing.assert_allclose(probabilities, [[0.6, 0.4]] * 2)


def test_unseen_category_uses_node_distribution(check_export):
    model = fit_tree_model({"colour": ["red", "red", "blue"]}, list("aab"))
    classes, probabilities = check_export(model, {"colour": ["green", " BLUE "]})
    assert classes == ["a", "b"]
    np.testing.assert_allclose(probabilities, [[2 / 3, 1 / 3], [0, 1]])


def test_tie_within_tolerance_selects_first_class(check_export):
    model = fit_tree_model({"x": np.arange(20.0)}, list("abbbabaabbaaababbaab"))
    assert check_export(model, {"x": pa.array([None], pa.float64())})[0] == ["a"]


@pytest.mark.parametrize("algorithm", ["id3", "c45"])
@pytest.mark.parametrize(
    "pair", [(0.001, 0.003), (1700000000, 1700000030), (1e-9, 5e-9), (1e300, 1.5e308), (0, 5e-324), (1 / 3, 2 / 3)]
)
def test_thresholds_are_exact_to_the_last_bit(check_export, algorithm, pair):
    model = fit_tree_model({"x": np.repeat(np.array(pair, float), 4)}, list("aaaabbbb"), algorithm)
    threshold = model.tree.threshold[0]
    around = [np.nextafter(threshold, -np.inf), threshold, np.nextafter(threshold, np.inf)]
    assert check_export(model, {"x": around})[0] == ["a", "a", "b"]


def test_many_thresholds_of_every_length_are_exact(check_export):
    random = np.random.default_rng(0)
    x = np.unique([float(f"{v:.{random.integers(17)}e}") for v in 10.0 ** random.uniform(-30, 30, 150)])
    model = fit_tree_model({"x": x.repeat(2)}, np.arange(len(x)).repeat(2), "c45", confidence=None)
    check_export(model, {"x": np.concatenate([x, np.nextafter(x, np.inf)])}, proba=False)


@pytest.mark.parametrize(
    "decision",
    [DecisionRule(), DecisionRule(2, 0.2), DecisionRule(0, 0.9), DecisionRule(costs=(1.0, 4.0, 2.5))],
    ids=["default", "low threshold", "high threshold", "costs"],
)
@pytest.mark.parametrize("algorithm", ["c45", "cart"])
def test_decision_rule_applies_to_shrunken_probabilities(check_export, algorithm, decision):
    model, table = cases.fit_incomplete_table(algorithm)
    queries = cases.perturb_table(table, 60)
    classes = check_export(replace(model, decision=decision), queries, proba=decision.is_default)[0]
    assert (classes == predict_expected(model, queries)[0]) == decision.is_default


def test_cart_tree_exceeding_case_limits(check_export, monkeypatch):
    for dialect in DIALECTS.values():
        monkeypatch.setattr(dialect, "max_case_nodes", 5)
    model, table = cases.fit_incomplete_table("cart")
    tree = model.tree
    assert len(tree.subset_codes) > 1
    assert any(map(tree.is_presence_split, range(len(tree))))
    check_export(model, cases.perturb_table(table, 60))


@pytest.mark.parametrize(
    ("training", "queries"),
    [
        ([time(9), time(16, 30)], [time(12, 45), time(12, 45, 0, 1)]),
        ([timedelta(hours=-3), timedelta(hours=1)], [timedelta(hours=-1), timedelta(hours=-1, microseconds=1)]),
        ([timedelta(1), timedelta(3)], ["48:00:00", "2 days 1 s"]),
        (pd.period_range("2024-01", periods=2, freq="M"), [date(2024, 1, 1), date(2024, 2, 1)]),
        (pd.period_range("2024Q1", periods=2, freq="Q"), ["2023Q4", "2024-04"]),
        (pd.Categorical(["s", "l"], ["xs", "s", "l", "xl"], ordered=True), ["XS", "xl"]),
        (pd.Categorical(["no", "yes"], ordered=True), ["no", "yes"]),
        (["yes", "no"], [True, False]),
        (["02134", "00501"], [2134, 501]),
    ],
    ids=lambda values: str(values[0]),
)
def test_typed_values_match_predict(check_export, training, queries):
    model = fit_tree_model(pd.DataFrame({"x": training}), ["a", "b"], categorical=["x"] if queries[0] == 2134 else None)
    assert check_export(model, {"x": [*queries, None]})[0][:2] == ["a", "b"]


def test_unseen_ordered_category_is_missing(check_export):
    sizes = pd.Categorical([f"size {i}" for i in range(12)], [f"size {i}" for i in range(12)], ordered=True)
    model = fit_tree_model(pd.DataFrame({"x": sizes}), list("aaabbbbbbbbb"))
    np.testing.assert_allclose(check_export(model, {"x": ["other", "SIZE 2"]})[1], [[0.25, 0.75], [1, 0]])


def test_single_leaf_tree(check_export):
    assert check_export(fit_tree_model({"x": [1, 1, 1]}, list("abb")), {"x": [1, None]})[0] == ["b", "b"]


def test_a_tree_of_depth_1199(check_export):
    assert cases.fit_deep_tree().tree.depth == 1199
    check_export(cases.fit_deep_tree(), {"x": [0, 1, 600, 601.2, 1198, 1199, None]}, proba=False)


def test_tree_exceeding_case_depth_limit(check_export):
    bits = {f"bit {bit}": np.arange(1024) >> bit & 1 for bit in range(10)}
    check_export(fit_tree_model(bits, np.arange(1024)), cases.perturb_table(pa.table(bits), 60), proba=False)


def test_split_with_1100_branches(check_export):
    categories = [f"Word {number}" for number in range(1100)]
    check_export(
        fit_tree_model({"word": categories * 2}, ["a", "b"] * 1100), {"word": ["Word 7", "word 1099", "other", None]}
    )


def test_special_characters_are_escaped(check_export):
    for text, model, table in cases.generate_special_text_cases():
        assert check_export(model, table)[0] == [text, "other", "other"]


def test_casefolding_covers_non_ascii_text(check_export):
    categories = ["Éclair", "straße", "ΟΔΟΣ", "съешь же ещё этих мягких булок", "ǅ", "ﬁn"]
    model = fit_tree_model({"word": [*categories, "other", "other"]}, [*range(1, 7), 0, 0])
    queries = [change(category) for change in (str.upper, str.lower) for category in categories]
    assert check_export(model, {"word": queries})[0] == [*range(1, 7)] * 2


def test_ambiguous_casefold_key_matches_no_category(check_export):
    model = fit_tree_model({"word": ["us", "US", "uk", "uk", "fr"]}, list("abccd"))
    assert check_export(model, {"word": ["us", "US", "Us", "UK"]})[0] == list("abcc")


@pytest.mark.parametrize("values", [[2, 10], [2.0, 10.0], ["2", " 10"]])
def test_numbers_and_codes_are_read_from_a_column_of_any_type(check_export, values):
    for training, categorical in ([2, 10, 30, 30], None), ([2, 10, 30, 30], ["x"]), (["2", "10", "z", "z"], None):
        assert check_export(fit_tree_model({"x": training}, list("abcc"), categorical=categorical), {"x": values})[
            0
        ] == ["a", "b"]


@pytest.mark.parametrize("values", [[True, False], [1, 0], ["TRUE", "false"]])
def test_booleans_are_read_from_a_column_of_any_type(check_export, values):
    assert check_export(fit_tree_model({"x": [True, False]}, ["a", "b"]), {"x": values})[0] == ["a", "b"]


@pytest.mark.parametrize(
    "values",
    [
        [date(2024, 3, 2), date(2024, 3, 3)],
        ["2024-03-02", "2024-03-02 00:00:01"],
        [datetime(2024, 3, 2), datetime(2024, 3, 2, microsecond=1)],
        [datetime(2024, 3, 2, tzinfo=UTC), datetime(2024, 3, 2, 1, tzinfo=UTC)],
    ],
)
def test_dates_are_read_from_a_column_of_any_type(check_export, values):
    model = fit_tree_model({"day": [date(2024, 3, 1), date(2024, 3, 3)]}, ["a", "b"])
    assert check_export(model, {"day": values})[0] == ["a", "b"]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([0.1, 0.2, 0.3], pa.float32()),
        pa.array([1 / 3, 0.1 + 0.2, 0.3]),
        pa.array([1e20, 2e20, 2.0**53]),
        pa.array([2**60, 2**60 + 1, 2**60 + 2]),
        pa.array([date(2024, 3, day) for day in (1, 2, 3)]),
        pa.array([datetime(2024, 3, 1), datetime(2024, 3, 1, 10), datetime(2024, 3, 1, 10, 0, 0, 500_000)]),
        pa.array([datetime(year, 9, 19, 16, 5, 11, 127197) for year in (2091, 2391, 2691)]),
        pa.array([datetime(2024, 3, 1, hour, tzinfo=UTC) for hour in (0, 1, 2)]),
    ],
    ids=lambda values: str(values[0]),
)
def test_values_of_any_type_may_be_categories(check_export, values):
    table = pa.table({"x": pa.concat_arrays([values, pa.nulls(1, values.type)])})
    assert check_export(fit_tree_model(table, list("abca"), categorical=["x"]), table)[0] == list("abca")
    if not pa.types.is_integer(values.type):  # pandas would round them
        assert check_export(fit_tree_model(table.to_pandas().astype("category"), list("abca")), table)[0] == list(
            "abca"
        )


def test_booleans_match_true_and_false_strings(check_export):
    assert check_export(fit_tree_model({"x": ["TRUE", "FALSE", "?", "?"]}, list("abcc")), {"x": [True, False]})[0] == [
        "a",
        "b",
    ]


def test_raw_csv_strings_match_predict_command(run_export, cli, tmp_path):
    """This is the case when a CSV file is imported with every column as text."""
    header = "colour,size,class\n"
    (tmp_path / "old.csv").write_text(header + "red,1,a\nred,2,a\nred,8,b\nblue,3,c\nblue,9,c\n?,-999,a\ngreen,NA,b\n")
    values = list(product(["", " ?", "N/A", "-999", "RED", "pink"], ["", "NA", "?", "-999", " 8.5", "1e0"]))
    (tmp_path / "new.csv").write_text(header + "".join(f"{color},{size},a\n" for color, size in values))
    cli("train", "old.csv", "--model", "id3", "--missing", "-999", "-o", "model")
    expected = list(csv.reader(cli("predict", "model", "new.csv", "--proba").out.splitlines()))[1:]
    classes, probabilities = run_export(
        read_model(tmp_path / "model"), pa.table([*zip(*values, strict=True)], ["colour", "size"]), True
    )
    assert classes == [row[3] for row in expected]
    np.testing.assert_allclose(probabilities, np.array([row[4:] for row in expected], float), atol=1e-4)
