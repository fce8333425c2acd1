"""The text and rules exports, and the formatting of conditions."""

import csv
import re
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf import InputError, export
from nearleaf.explanation.formatting import format_percentage
from nearleaf.exports.rules import extract_rules
from nearleaf.models.decision import DecisionRule
from tests.exports import cases
from tests.exports.cases import fit_tree_model


def test_text_export_matches_expected_outline(tennis):
    assert export(tennis, "text").splitlines() == [
        "Play (14 rows)",
        "├─ Outlook = Overcast: Yes (4 rows)",
        "├─ Outlook = Rain",
        "│  ├─ Wind = Strong: No (2 rows)",
        "│  └─ Wind = Weak: Yes (3 rows)",
        "└─ Outlook = Sunny",
        "   ├─ Humidity = High: No (3 rows)",
        "   └─ Humidity = Normal: Yes (2 rows)",
    ]


@pytest.mark.parametrize("max_nodes", [1, 2, 3, 10, 41])
def test_truncated_outline_accounts_for_every_leaf(max_nodes):
    text = export(cases.fit_wide_tree(), "text", max_nodes=max_nodes)
    hidden = sum(map(int, re.findall(r"(\d+) lea(?:f|ves) not shown", text)))
    assert max_nodes - 1 <= len(text.splitlines()) <= max_nodes
    assert hidden + text.count(": ") == cases.fit_wide_tree().tree.leaf_count


def test_rules_have_rows_rate_and_lift(tennis):
    assert export(tennis, "rules", top=2).splitlines() == [
        "2 of 5 rules, best first (by lift, discounted where rows are few)",
        "",
        "IF Outlook = Sunny AND Humidity = High THEN Play = No  (3 rows, rate 100%, lift 2.80)",
        "IF Outlook = Rain AND Wind = Strong THEN Play = No  (2 rows, rate 100%, lift 2.80)",
    ]


def test_rules_for_one_class(tennis):
    assert [rule.row_count for rule in extract_rules(tennis, predicting="yes")] == [4, 3, 2]
    with pytest.raises(InputError, match=r"no class: 'maybe'\. The classes are 'No', 'Yes'"):
        export(tennis, "rules", predicting="maybe")
    assert "no leaf predicts it" in export(fit_tree_model({"x": [1, 1, 1]}, list("abb")), "rules", predicting="a")


def test_rules_are_ranked_by_wilson_lower_bound():
    model = fit_tree_model({"x": ["few"] * 2 + ["many"] * 100 + ["rest"] * 300}, ["a"] * 101 + ["b"] * 301)
    assert [rule.conditions for rule in extract_rules(model, predicting="a")] == [["x = many"], ["x = few"]]


def test_rules_count_rows_without_class_weights():
    model = fit_tree_model({"x": [0, 0, 0, 1, 1, 1]}, list("abbbbb"), class_weight={"a": 9})
    (rule,) = extract_rules(model, predicting="a")
    assert (rule.row_count, rule.rate, rule.lift) == pytest.approx((3, 1 / 3, 2))


def test_bounds_on_one_column_are_merged():
    rules = {tuple(rule.conditions) for rule in extract_rules(cases.fit_deep_tree())}
    assert rules == {("x <= 0.5",), *((f"{x - 0.5} < x <= {x + 0.5}",) for x in range(1, 1199)), ("x > 1198.5",)}


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        ([0.001, 0.003], "x <= 0.002"),
        ([0.1, 0.2], "x <= 0.15"),
        ([1700000000, 1700000030], "x <= 1700000015"),
        (np.float32([1.9, 3.0]), "x <= 2.45"),
        ([False, True], "x = false"),
        ([date(2024, 3, 1), date(2024, 3, 4)], "x <= 2024-03-02"),
        ([" a", "b"], 'x = " a"'),
    ],
)
def test_conditions_are_short(values, condition):
    assert extract_rules(fit_tree_model({"x": values}, ["a", "b"]))[0].conditions == [condition]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=12, unique=True), st.booleans())
def test_printed_rules_classify_the_training_rows_as_the_model_does(x, include_adjacent_floats):
    x = np.unique([*x, *np.nextafter(x, 0)] if include_adjacent_floats else x)
    y = np.arange(len(x)) % 2
    rules = extract_rules(fit_tree_model({"x": x}, y))
    for value, label in zip(x.tolist(), y, strict=True):
        as_floats = (re.sub(r"[-\d][^ ]*", r"float('\g<0>')", rule.conditions[0]) for rule in rules)
        assert [
            rule.prediction
            for rule, text in zip(rules, as_floats, strict=True)
            if eval(text.replace(" = ", " == "), {"x": value})
        ] == [label]


def test_single_leaf_tree():
    model = fit_tree_model({"x": [1, 1, 1]}, list("abb"))
    assert export(model, "text") == "class: b (2 of 3 rows)\n"
    assert export(model, "rules").endswith("ALWAYS class = b  (3 rows, rate 66.7%, lift 1.00)\n")


def test_a_tree_of_depth_1199_prints_in_lines_of_bounded_length():
    lines = export(cases.fit_deep_tree(), "text").splitlines()
    assert len(lines) == 2399
    assert max(map(len, lines)) < 170


def test_special_characters_are_preserved():
    for text, model, _ in cases.generate_special_text_cases():
        assert f"{text} = {text}: {text} (1 row)" in export(model, "text")
        assert f"IF {text} = {text} THEN {text} = {text}  (" in export(model, "rules")


@pytest.mark.parametrize("to", ["text", "rules", "sql", "python", "dot", "svg", "html"])
def test_control_characters_are_escaped(to):
    escape_sequence = "a\x1b[2J\rb"
    text = export(fit_tree_model({"x": [escape_sequence, "c"]}, [escape_sequence, "c"], target=escape_sequence), to)
    assert not {"\x1b", "\r"} & set(text)


def test_percentage_is_not_rounded_to_0_or_100():
    assert [*map(format_percentage, [0, 1e-5, 0.5, 0.99999, 1])] == ["0%", "0.1%", "50.0%", "99.9%", "100%"]


def satisfies_condition(row, condition):
    """Evaluate one printed condition of a rule on a dictionary."""
    if match := re.fullmatch(r"\((.*) or missing\)", condition):
        name = next(word for word in match[1].split() if word in row)
        return row[name] is None or satisfies_condition(row, match[1])
    if match := re.fullmatch(r"(\w+) is (not )?missing", condition):
        return (row[match[1]] is None) != bool(match[2])
    if match := re.fullmatch(r"(color) (=|!=|in|not in) \{?(.*?)\}?", condition):
        values = next(csv.reader([match[3]], skipinitialspace=True)) if "in" in match[2] else [match[3]]
        return row[match[1]] is not None and (row[match[1]] in values) == (match[2] in ("=", "in"))
    return all(row[word] is not None for word in condition.split() if word in row) and eval(condition, {}, row)


@pytest.mark.parametrize("decision", [DecisionRule(), DecisionRule(2, 0.2), DecisionRule(costs=(1.0, 4.0, 2.5))])
def test_each_row_satisfies_one_cart_rule_which_gives_its_prediction(decision):
    model, table = cases.fit_incomplete_table("cart")
    model = replace(model, decision=decision)
    rules = extract_rules(model)
    for row, expected in zip(table.to_pylist(), cases.predict_expected(model, table)[0], strict=True):
        matches = [rule for rule in rules if all(satisfies_condition(row, each) for each in rule.conditions)]
        assert [rule.prediction for rule in matches] == [expected]


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_column_of_zeros_and_ones_prints_its_values(algorithm):
    def format_conditions(values):
        rules = extract_rules(fit_tree_model({"x": values}, list("abb"), algorithm))
        return sorted(condition for rule in rules for condition in rule.conditions)

    assert format_conditions([0, 1, 1]) == ["x = 0", "x = 1"]
    assert format_conditions([0, 1, 2]) == ["x <= 0.5", "x > 0.5"]
