"""CART against its definition, and its independence of threads, row order and compilation."""

import math
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.data.dataset import make_dataset
from nearleaf.models.tree import fit_tree
from nearleaf.runtime.jit import use_compile_mode
from nearleaf.trees import builder
from nearleaf.trees.binary_builder import grow_binary_tree
from nearleaf.trees.params import CartParams
from nearleaf.trees.prediction import find_decision_path, find_terminal_nodes
from nearleaf.trees.training_data import prepare_dataset
from nearleaf.trees.tree import LEAF
from tests.naive import cart as naive
from tests.trees.tables import COLUMN_GENERATORS, assert_identical, make_dataset_strategy, make_random_dataset

CART_PARAMS = st.builds(
    lambda scoring, **values: CartParams(**scoring, **values),
    st.sampled_from([{}, {"criterion": "entropy"}, {"criterion": "entropy", "penalize_splits": True}]),
    max_depth=st.sampled_from([None, None, 3]),
    min_samples_leaf=st.sampled_from([1, 1, 4]),
    min_weight_fraction_leaf=st.sampled_from([0.0, 0.0, 0.0731]),
    max_leaf_nodes=st.sampled_from([None, 6, 1000]),
)
TOLERANCE = 1e-6


def check_splits(dataset, params):
    """Assert that each split has the best score, that each leaf must be one, and that growth was best first."""
    tree, ranks = grow_binary_tree(prepare_dataset(dataset, None), params, 1)
    tree.validate_arrays(dataset.schema, len(dataset.target.classes))
    weights = np.ones(len(dataset)) if dataset.sample_weight is None else dataset.sample_weight
    limits = params.min_samples_leaf, params.min_weight_fraction_leaf * weights.sum(), params.penalize_splits
    finder = naive.SplitFinder((dataset.schema.category_counts > 0).tolist(), params.criterion, *limits)
    cases = [[] for _ in range(len(tree))]
    for row, code, weight in zip(dataset.matrix, dataset.target.codes.tolist(), weights.tolist(), strict=True):
        for visit in find_decision_path(tree, row):
            cases[visit.node].append((row.tolist(), code, weight))
    best_scores = np.full(len(tree), -math.inf)
    for node, node_cases in enumerate(cases):
        expected_sums = [naive.sum_weights(node_cases, code) for code in range(tree.class_count)]
        np.testing.assert_allclose(tree.get_class_weight_sums(node), expected_sums, atol=1e-9)
        if np.count_nonzero(expected_sums) > 1 and tree.depths[node] != params.max_depth:
            scores = [finder.score_column(node_cases, column) for column in range(len(dataset.schema))]
            best_scores[node] = max(score for score, _ in scores)
        if tree.feature[node] != LEAF:
            gain = finder.compute_gain(*(cases[child] for child in tree.get_children(node)))
            assert gain - scores[tree.feature[node]][1] == pytest.approx(best_scores[node], abs=TOLERANCE)
    if tree.leaf_count != params.max_leaf_nodes:
        assert tree.leaf_count < (params.max_leaf_nodes or math.inf)
        assert (best_scores[tree.feature == LEAF] == -math.inf).all()
    ranks = np.where(tree.feature == LEAF, len(tree), ranks)
    for node in np.flatnonzero(tree.feature != LEAF) if params.max_leaf_nodes else ():
        is_waiting = (np.append(ranks, -1)[tree.parents] < ranks[node]) & (ranks >= ranks[node])
        assert best_scores[node] >= best_scores[is_waiting].max() - TOLERANCE


@given(make_dataset_strategy(max_rows=60), CART_PARAMS)
def test_splits_match_reference(dataset, params):
    with use_compile_mode("always"):
        check_splits(dataset, params)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("class_count", "weights"), [(2, "none"), (2, "fractional"), (3, "none"), (3, "integer")])
def test_skipped_blocks_never_hold_the_best_threshold(criterion, class_count, weights):
    column_types = ["many numbers", "distinct numbers", "many numbers"]
    dataset = make_random_dataset(class_count, 400, column_types, class_count, 0.05, weights, noise=0.1)
    with use_compile_mode("always"):
        check_splits(dataset, CartParams(criterion=criterion, max_depth=2))


@given(make_dataset_strategy(max_rows=60), CART_PARAMS, st.sampled_from([None, 2]))
def test_interpreted_tree_equals_compiled_tree(dataset, params, max_features):
    trees = []
    for mode in ("always", "never"):
        with use_compile_mode(mode):
            trees.append(fit_tree(dataset, replace(params, max_features=max_features)).tree)
    assert_identical(*trees)


@given(make_dataset_strategy(weights=("integer",)), CART_PARAMS)
def test_deduplicated_rows_equal_shuffled_copies(dataset, params):
    rows = np.random.default_rng(0).permutation(
        np.arange(len(dataset)).repeat(1 if dataset.sample_weight is None else dataset.sample_weight.astype(int))
    )
    with use_compile_mode("always"):
        expected = fit_tree(replace(dataset.take(rows), sample_weight=None), params).tree
        assert_identical(fit_tree(dataset, params, row_counts=dataset.sample_weight).tree, expected)


@pytest.mark.parametrize("max_leaf_nodes", [None, 20, 300, 10**30])
@pytest.mark.parametrize(("class_count", "max_features"), [(2, None), (4, "sqrt")])
def test_threads_do_not_change_the_tree(max_leaf_nodes, class_count, max_features):
    dataset = make_random_dataset(1, 4_000, list(COLUMN_GENERATORS), class_count, missing_fraction=0.1)
    params = CartParams(max_leaf_nodes=max_leaf_nodes, max_features=max_features)
    with use_compile_mode("always"), patch.multiple(builder, MIN_ELEMENTS_PER_TASK=500, MIN_ELEMENTS_PER_THREAD=2_000):
        assert_identical(fit_tree(dataset, params, 3).tree, fit_tree(dataset, params, 1).tree)


@pytest.mark.parametrize("categorical_features", [None, [0]])
def test_missing_values_can_be_split_from_present_values(categorical_features):
    X = np.array([[1], [2], [3], [np.nan], [np.nan], [np.nan], [np.nan]])
    model = fit_tree(make_dataset(X, np.isnan(X[:, 0]), categorical_features=categorical_features), CartParams())
    assert model.tree.is_presence_split(0)
    assert model.predict_codes(np.array([[-1], [2], [np.nan]])).tolist() == [0, 0, 1]


def test_unseen_and_newly_missing_values_take_the_larger_child():
    dataset = make_dataset({"color": list("aabbbccdd")}, list("xxxxxyyxx"))
    model = fit_tree(dataset, CartParams())
    assert model.tree.get_subset(0).tolist() == [2]
    assert model.predict_codes(np.array([[2], [-1], [np.nan]])).tolist() == [1, 0, 0]


@given(make_dataset_strategy(), st.sampled_from([0.0, 0.3, 30.0]))
def test_distilled_tree_counts_the_real_rows(dataset, shrinkage):
    params = CartParams(distill=True, max_leaf_nodes=8, min_samples_leaf=2, shrinkage=shrinkage)
    with use_compile_mode("always"):
        tree = fit_tree(dataset, params).tree
    tree.validate_arrays(dataset.schema, len(dataset.target.classes))
    nodes, is_leaf = find_terminal_nodes(tree, dataset.matrix), tree.feature == LEAF
    np.testing.assert_allclose(
        np.bincount(nodes, dataset.sample_weight, len(tree))[is_leaf], tree.node_weights[is_leaf]
    )
    assert np.bincount(nodes, minlength=len(tree))[is_leaf].min() >= min(2, len(dataset))
