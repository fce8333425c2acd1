import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from nearleaf.data.dataset import make_dataset
from nearleaf.models.tree import TreeParams, fit_tree, trace_tree
from nearleaf.trees.trace import PruningAction, StopReason
from nearleaf.trees.tree import LEAF
from tests.naive import trees as naive
from tests.trees.tables import (
    TREE_PARAMS,
    assert_identical,
    make_dataset_strategy,
    make_naive_learner,
    make_random_dataset,
)


def test_play_tennis_trace_matches_textbook(examples):
    table = pd.read_csv(examples / "play_tennis.csv")
    _, trace = trace_tree(make_dataset(table.iloc[:, :-1], table.PlayTennis), TreeParams("id3"))
    root = trace.nodes[0]
    assert round(root.entropy, 3) == 0.940
    assert [round(column.expected_entropy, 3) for column in root.columns] == [0.694, 0.911, 0.788, 0.892]
    assert (root.best_feature, round(root.columns[0].gain, 3)) == (0, 0.247)
    assert [root.columns[0].get_class_weights(branch).tolist() for branch in range(3)] == [[0, 4], [2, 3], [3, 2]]
    assert (trace.nodes[1].row_indices.tolist(), trace.nodes[1].stop_reason) == ([2, 6, 11, 12], StopReason.PURE)
    assert [column.feature for column in trace.nodes[2].columns] == [1, 2, 3]


def test_watermelon_ties_select_first_column(reference_dir):
    table = pd.read_csv(reference_dir / "data/watermelon-2.0.csv")
    model, trace = trace_tree(make_dataset(table.iloc[:, :-1], table.iloc[:, -1]), TreeParams("id3"))
    clear = next(node for node in trace.nodes if len(node.row_indices) == 9)
    assert [model.schema.names[feature] for feature in (clear.best_feature, *clear.tied_features)] == [
        "根蒂",
        "脐部",
        "触感",
    ]
    assert round(clear.columns[1].gain, 3) == 0.458


@given(make_dataset_strategy(), TREE_PARAMS)
def test_trace_matches_tree_and_reference(each_compile_mode, dataset, params):
    model, trace = trace_tree(dataset, params)
    assert_identical(model.tree, fit_tree(dataset, params).tree)
    learner = make_naive_learner(dataset, params)
    assert [node.node for node in trace.nodes] == list(range(len(trace.unpruned_tree)))
    for node in trace.nodes:
        assert (LEAF if node.stop_reason else node.best_feature) == trace.unpruned_tree.feature[node.node]
        codes = dataset.target.codes[node.row_indices]
        np.testing.assert_array_equal(
            np.bincount(codes, node.weights, len(node.class_weight_sums)), node.class_weight_sums
        )
        cases = list(zip(dataset.matrix[node.row_indices].tolist(), codes, node.weights, strict=True))
        for column in node.columns:
            gain = column.known_fraction * (column.known_entropy - column.expected_entropy) - column.penalty
            assert column.gain == pytest.approx(gain, abs=1e-9)
            split = learner.find_best_split(cases, column.feature)
            assert (split is None) == (column.rejection_reason is not None)
            if split:
                assert column.gain_ratio == pytest.approx(split.gain / split.split_information, abs=1e-8)
            if split and column.candidates:
                assert column.candidates.threshold[column.candidates.best_index] == split.threshold
                gains = [
                    naive.score_split(cases, column.feature, threshold, 0).gain
                    for threshold in column.candidates.threshold
                ]
                np.testing.assert_allclose(column.candidates.gain, gains, atol=1e-9)
    for step in trace.pruning_steps:
        assert step.leaf_error == pytest.approx(naive.estimate_errors(step.weight, step.errors, params.confidence))
        assert (step.action is PruningAction.KEEP) == (
            min(step.leaf_error, step.raised_error) > step.subtree_error + 0.100001
        )
    for collapse in trace.collapse_steps:
        assert collapse.subtree_errors == pytest.approx(collapse.leaf_errors, abs=1e-3)


@pytest.mark.parametrize(("depth", "max_nodes"), [(0, None), (2, None), (None, 4), (3, 9)])
def test_trace_respects_depth_and_max_nodes(depth, max_nodes):
    dataset = make_random_dataset(0, 100, ["five categories", "many categories", "few numbers"], missing_fraction=0.1)
    _, trace = trace_tree(dataset, TreeParams("id3"), depth, max_nodes)
    expected = np.flatnonzero(trace.unpruned_tree.depths < (99 if depth is None else depth))[:max_nodes]
    assert [node.node for node in trace.nodes] == expected.tolist()
