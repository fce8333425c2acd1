"""The worked steps of CART, and of pruning on a validation set."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf import DecisionTreeClassifier, InputError, explain, worked_steps
from nearleaf.explanation.steps.api import build_steps
from nearleaf.explanation.translator import Translator
from nearleaf.models.tree import fit_tree
from nearleaf.trees.params import CartParams, make_tree_params
from nearleaf.trees.prediction import predict_codes
from nearleaf.trees.tree import LEAF
from nearleaf.trees.validation_pruning import ValidationPruner, ValidationSet
from tests.trees.tables import assert_identical, make_dataset_strategy


def test_play_tennis_has_the_textbook_gini_values(cli, examples):
    arguments = "steps", examples / "play_tennis.csv", "--model", "cart"
    root = cli(*arguments, "--json").json["steps"][0]
    assert (root["chosen"], root["gini"]) == ("Outlook", pytest.approx(45 / 98))
    assert [column["weighted_gini"] for column in root["columns"]] == pytest.approx([5 / 14, 31 / 70, 18 / 49, 3 / 7])
    text = cli(*arguments).out
    assert "Gini = 1 − (5/14)² − (9/14)² = 0.459" in text
    assert "Weighted Gini = 4/14 × 0.000 + 10/14 × 0.500 = 0.357" in text
    assert "Outlook = Overcast has the highest decrease" in text


@given(make_dataset_strategy(max_rows=30), st.sampled_from(["gini", "entropy"]), st.sampled_from(["en", "zh"]))
def test_steps_choose_the_lowest_weighted_impurity(dataset, criterion, lang):
    steps = build_steps(dataset, CartParams(criterion=criterion), None, Translator(lang))
    assert steps.render("text")
    for step in (step for step in steps.to_data()["steps"] if step["chosen"]):
        scores = {column["column"]: column[f"weighted_{criterion}"] for column in step["columns"]}
        assert scores[step["chosen"]] == pytest.approx(min(scores.values()), abs=1e-9)


@given(
    make_dataset_strategy(weights=("none",)).filter(lambda dataset: len(dataset) > 1), st.sampled_from(["id3", "cart"])
)
def test_pruning_equals_predicting_with_each_candidate_tree(dataset, algorithm):
    tree = fit_tree(dataset.take(np.arange(0, len(dataset), 2)), make_tree_params(algorithm)).tree
    validation = ValidationSet(dataset.matrix[1::2], dataset.target.codes[1::2])

    def count_correct(is_split):
        return np.count_nonzero(predict_codes(tree.keep_splits(is_split), validation.matrix) == validation.codes)

    pruner, nodes = ValidationPruner(tree, validation), np.arange(len(tree))
    for prune, order, is_split in (
        (pruner.pre_prune, nodes, nodes < 0),
        (pruner.post_prune, nodes[::-1], tree.feature != LEAF),
    ):
        for node in order:
            if count_correct(is_split ^ (nodes == node)) > count_correct(is_split):
                is_split[node] = not is_split[node]
        result = prune(order.tolist())
        assert_identical(result.tree, tree.keep_splits(is_split))
        assert result.correct_count == count_correct(is_split)


def test_validation_file_equals_validation_rows_in_memory(cli, examples, tmp_path):
    table = pd.read_csv(examples / "play_tennis.csv")
    held_out = table.assign(PlayTennis=table["PlayTennis"].mask(table["Outlook"] == "Rain", "Yes"))
    held_out.to_csv(tmp_path / "validation.csv", index=False)
    arguments = "steps", examples / "play_tennis.csv", "--validation", "validation.csv"
    result = cli(*arguments, "--json").json["validation"]
    assert (result["post_pruning"]["accuracy"], result["post_pruning"]["leaves"]) == (1, 4)
    root = result["pre_pruning"]["decisions"][0]
    assert (root["accuracy_as_leaf"], root["accuracy_as_split"], root["split"]) == (11 / 14, 12 / 14, True)
    X, y = table.iloc[:, :-1], table["PlayTennis"]
    in_memory = worked_steps(X, y, validation=(X, held_out["PlayTennis"])).to_data()["validation"]
    assert in_memory == result
    assert "The result has 4 leaves, and a validation accuracy of 14/14 = 100%." in cli(*arguments).out
    with pytest.raises(InputError, match="`validation=` prunes a tree"):
        worked_steps(X, y, "knn", X.head(1), validation=(X, y))


def test_explanation_follows_the_learned_side_of_a_missing_value():
    X, y = {"age": [20, 25, None, 60, 70, 80]}, list("aaabbb")
    (explanation,) = explain(DecisionTreeClassifier(shrinkage=3).fit(X, y), {"age": [None]})
    assert [visit["condition"] for visit in explanation.to_data()["path"]] == [None, "age <= 42.5 or missing"]
    assert "smoothed" in str(explanation)
