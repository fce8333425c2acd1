import _thread
import threading
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.data.dataset import make_dataset
from nearleaf.models.tree import TreeParams, fit_tree, trace_tree
from nearleaf.runtime.jit import use_compile_mode
from nearleaf.trees import builder, pruning
from nearleaf.trees.information_gain import compute_information_gains
from nearleaf.trees.params import ALGORITHMS, TreeStrategy
from nearleaf.trees.trace import PruningAction
from tests.trees.tables import (
    COLUMN_GENERATORS,
    TREE_PARAMS,
    assert_equals_naive,
    assert_identical,
    make_dataset_strategy,
    make_naive_learner,
    make_random_dataset,
)


@contextmanager
def use_tiny_tasks():
    """Force threading, frequent pauses and frequent buffer growth, even on a small table."""
    with (
        patch.object(pruning, "grow_array", lambda array, factor=1: np.append(array, array[-1:])),
        patch.multiple(builder, MIN_ELEMENTS_PER_TASK=8, MIN_ELEMENTS_PER_THREAD=8, MIN_PENDING_ELEMENTS=0),
        patch.multiple(
            pruning, INITIAL_STACK_CAPACITY=1, MIN_ROWS_FOR_THREADS=0, MIN_ENTRIES_PER_TASK=2, MAX_ENTRIES_PER_CALL=20
        ),
    ):
        yield


@given(make_dataset_strategy(), TREE_PARAMS)
def test_tree_matches_reference(each_compile_mode, dataset, params):
    model = fit_tree(dataset, params)
    model.tree.validate_arrays(dataset.schema, len(model.classes))
    assert_equals_naive(model.tree, make_naive_learner(dataset, params).fit())


@pytest.mark.parametrize("criterion", ["information_gain", "gain_ratio"])
@pytest.mark.parametrize("threshold_rule", ["midpoint", "training_value"])
@pytest.mark.parametrize("penalize_thresholds", [False, True])
@pytest.mark.parametrize("pruning_method", [None, "error_based"])
def test_strategy_settings_are_independent(compiled, criterion, threshold_rule, penalize_thresholds, pruning_method):
    strategy = criterion, threshold_rule, penalize_thresholds, pruning_method
    with patch.dict(ALGORITHMS, custom=TreeStrategy(*strategy, default_min_samples_leaf=2)):
        params = TreeParams("custom")
        for seed in range(3):
            dataset = make_random_dataset(seed, 80, ["many numbers", "five categories", "few numbers"], 3, 0.1)
            assert_equals_naive(fit_tree(dataset, params).tree, make_naive_learner(dataset, params, strategy).fit())


@pytest.mark.parametrize("missing_fraction", [0, 0.05])
def test_subtree_raising_matches_reference(compiled, missing_fraction):
    column_types = [
        "five categories",
        "few numbers",
        "two categories",
        "five categories",
        "two categories",
        "few numbers",
    ]
    raise_count = 0
    for seed in range(25):
        dataset, params = make_random_dataset(seed, 250, column_types, 2, missing_fraction, noise=0.5), TreeParams()
        raise_count += sum(
            step.action is PruningAction.RAISE for step in trace_tree(dataset, params, 0)[1].pruning_steps
        )
        expected = make_naive_learner(dataset, params).fit()
        assert_equals_naive(fit_tree(dataset, params).tree, expected)
        with use_tiny_tasks():
            assert_equals_naive(fit_tree(dataset, params, thread_count=3).tree, expected)
    assert raise_count >= 10


@given(make_dataset_strategy(600), TREE_PARAMS, st.integers(2, 5))
def test_tree_is_independent_of_thread_count(compiled, dataset, params, thread_count):
    with use_tiny_tasks():
        threaded = fit_tree(dataset, params, thread_count).tree
    assert_identical(threaded, fit_tree(dataset, params).tree)


@given(make_dataset_strategy(150), TREE_PARAMS)
def test_compiled_tree_matches_interpreted_tree(dataset, params):
    with use_compile_mode("never"):
        interpreted = fit_tree(dataset, params).tree
    with use_compile_mode("always"):
        assert_identical(fit_tree(dataset, params).tree, interpreted)


@given(make_dataset_strategy(400, weights=["integer", "large"]), TREE_PARAMS)
def test_integer_weights_match_repeated_rows_in_any_order(compiled, dataset, params):
    counts = np.ones(len(dataset), int) if dataset.sample_weight is None else dataset.sample_weight.astype(int)
    rows = np.random.default_rng(0).permutation(np.arange(len(dataset)).repeat(counts))
    repeated = replace(dataset.take(rows), sample_weight=None)
    assert_identical(fit_tree(repeated, params).tree, fit_tree(dataset, params).tree)


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_large_tree_is_independent_of_thread_count(compiled, missing_fraction):
    dataset = make_random_dataset(1, 30_000, list(COLUMN_GENERATORS), 4, missing_fraction)
    tree = fit_tree(dataset, TreeParams(), thread_count=1).tree
    tree.validate_arrays(dataset.schema, 4)
    assert tree.node_weights[tree.feature < 0].sum() == pytest.approx(30_000)
    assert_identical(fit_tree(dataset, TreeParams(), thread_count=4).tree, tree)


def test_thousands_of_categories_and_classes(compiled):
    codes = np.arange(12_000) % 3_000
    X = np.where(np.arange(12_000) < 11_900, codes, np.nan)[:, None]
    model = fit_tree(make_dataset(X, codes // 2, categorical_features=[0]), TreeParams("id3"), thread_count=2)
    assert (model.tree.leaf_count, model.tree.depth) == (3_000, 1)
    assert (model.predict_codes(X[:11_900]) == codes[:11_900] // 2).all()


@pytest.mark.parametrize("layout", ["uint8", "float32", "Fortran", "strided", "read-only map"])
def test_tree_is_independent_of_dtype_and_memory_layout(layout, tmp_path):
    random = np.random.default_rng(0)
    X, y = random.integers(256, size=(120, 3)).astype(float), random.integers(2, size=120)
    y[X[:, 1] > 150] = 2
    np.save(tmp_path / "X.npy", X)
    converted = {
        "uint8": X.astype(np.uint8),
        "float32": X.astype(np.float32),
        "Fortran": np.asfortranarray(X),
        "strided": X.repeat(2, axis=1)[:, ::2],
        "read-only map": np.load(tmp_path / "X.npy", mmap_mode="r"),
    }[layout]
    for algorithm in ("id3", "c45"):
        with use_compile_mode("never"):
            model, expected = (fit_tree(make_dataset(matrix, y), TreeParams(algorithm)) for matrix in (converted, X))
            assert_identical(model.tree, expected.tree)
            np.testing.assert_array_equal(model.predict_proba(converted), expected.predict_proba(X))


@given(make_dataset_strategy())
def test_information_gains_match_id3_root_gains(each_compile_mode, dataset):
    learner, labels = make_naive_learner(dataset, TreeParams("id3")), dataset.target
    splits = [learner.find_best_split(learner.cases, column) for column in range(len(dataset.schema))]
    counts = dataset.schema.category_counts
    gains = compute_information_gains(dataset.matrix, counts, labels.codes, len(labels.classes), dataset.sample_weight)
    np.testing.assert_allclose(gains, [split.gain if split else 0 for split in splits], atol=1e-9)


@pytest.mark.parametrize("thread_count", [1, 2])
def test_keyboard_interrupt_stops_long_fit(compiled, thread_count):
    fit_tree(make_dataset([[0.0], [1.0]], [0, 1]), TreeParams("id3"))  # compiles
    rows = np.arange(2_000_000)
    dataset = make_dataset(rows[:, None].astype(float), rows % 2)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        fit_tree(dataset, TreeParams("id3"), thread_count)
