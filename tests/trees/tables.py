"""Random training sets with ties, weights and missing values, and assertions that compare trees."""

from dataclasses import fields

import numpy as np
from hypothesis import strategies as st

from nearleaf.data.dataset import make_dataset
from nearleaf.trees.params import TreeParams
from nearleaf.trees.tree import LEAF
from tests.naive import trees as naive

COLUMN_GENERATORS = {
    "few numbers": lambda random, n: random.integers(-2, 3, n),
    "many numbers": lambda random, n: random.normal(size=n).round(1),
    "distinct numbers": lambda random, n: random.normal(size=n),
    "close numbers": lambda random, n: random.choice([-1e300, 0, 5e-324, 1, 1 + 2e-16, 1 + 4e-16, 1e9, 1e9 + 1e-6], n),
    "two categories": lambda random, n: random.integers(2, size=n),
    "five categories": lambda random, n: random.choice(5, n, p=[0.5, 0.2, 0.15, 0.1, 0.05]),
    "many categories": lambda random, n: random.integers(14, size=n),
}
WEIGHTS = {
    "none": lambda random, n: None,
    "integer": lambda random, n: random.integers(1, 5, n),
    "large": lambda random, n: random.integers(1, 40, n),
    "fractional": lambda random, n: random.uniform(0.1, 3, n),
}


def make_random_dataset(seed, row_count, column_types, class_count=3, missing_fraction=0.0, weights="none", noise=0.3):
    """The class depends on several columns jointly, so that trees are deep and pruning is nontrivial."""
    random = np.random.default_rng(seed)
    X = np.column_stack([COLUMN_GENERATORS[column_type](random, row_count) for column_type in column_types]).astype(
        float
    )
    signal = ((np.median(X, axis=0) < X) @ random.integers(1, 4, len(column_types)) // 2) % class_count
    y = np.where(random.random(row_count) < noise, random.integers(class_count, size=row_count), signal)
    X[random.random(X.shape) < missing_fraction] = np.nan
    categorical = [column_type.endswith("categories") for column_type in column_types]
    return make_dataset(X, y, WEIGHTS[weights](random, row_count), categorical_features=categorical)


def make_dataset_strategy(max_rows=70, weights=tuple(WEIGHTS)):
    return st.builds(
        make_random_dataset,
        seed=st.integers(0, 10**6),
        row_count=st.sampled_from([max_rows, max_rows // 2, max_rows // 4, 5, 1]),
        column_types=st.lists(st.sampled_from(list(COLUMN_GENERATORS)), min_size=1, max_size=5),
        class_count=st.integers(2, 5),
        missing_fraction=st.sampled_from([0, 0.1, 0.4]),
        weights=st.sampled_from(weights),
    )


TREE_PARAMS = st.builds(
    TreeParams,
    algorithm=st.sampled_from(["c45", "id3"]),
    max_depth=st.sampled_from([None, None, 3]),
    min_samples_leaf=st.sampled_from([1, 2, 4]),
    confidence=st.sampled_from([0.25, 0.5, 0.01, None]),
    class_weight=st.sampled_from([None, "balanced"]),
)


def make_naive_learner(dataset, params, strategy=None):
    codes, class_count = dataset.target.codes, len(dataset.target.classes)
    weights = np.ones(len(dataset)) if dataset.sample_weight is None else dataset.sample_weight
    row_count = weights.sum()
    if params.class_weight == "balanced":
        weights = weights * row_count / class_count / np.bincount(codes, weights)[codes]
    cases = list(zip(dataset.matrix.tolist(), codes.tolist(), weights.tolist(), strict=True))
    counts, strategy = dataset.schema.category_counts.tolist(), strategy or naive.STRATEGIES[params.algorithm]
    limits = params.min_samples_leaf, params.max_depth, params.confidence
    return naive.Learner(cases, counts, class_count, row_count, *limits, *strategy)


def assert_equals_naive(tree, expected, node=0):
    totals = naive.sum_class_weights(expected.cases)
    np.testing.assert_allclose(
        tree.get_class_weight_sums(node), [totals.get(code, 0) for code in range(tree.class_count)], atol=1e-7
    )
    assert tree.feature[node] == (expected.column if expected.children else LEAF)
    assert (None if np.isnan(tree.threshold[node]) else tree.threshold[node]) == expected.threshold
    assert tree.branch[tree.get_children(node)].tolist() == list(expected.children)
    for child, expected_child in zip(tree.get_children(node), expected.children.values(), strict=True):
        assert_equals_naive(tree, expected_child, child)


def assert_identical(tree, other):
    for field in fields(tree):
        np.testing.assert_array_equal(getattr(tree, field.name), getattr(other, field.name), field.name, strict=True)
