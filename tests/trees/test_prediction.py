from unittest.mock import patch

import numpy as np
from hypothesis import given

from nearleaf.data.schema import UNSEEN
from nearleaf.data.targets import select_classes
from nearleaf.models.tree import TreeParams, fit_tree
from nearleaf.trees import prediction
from tests.naive import trees as naive
from tests.trees.tables import (
    COLUMN_GENERATORS,
    TREE_PARAMS,
    make_dataset_strategy,
    make_naive_learner,
    make_random_dataset,
)


def make_queries(dataset, query_count):
    """Return new combinations of training values, with some missing and some unseen."""
    random, (row_count, feature_count) = np.random.default_rng(0), dataset.matrix.shape
    queries = dataset.matrix[random.integers(row_count, size=(query_count, feature_count)), np.arange(feature_count)]
    queries[(random.random(queries.shape) < 0.1) & (dataset.schema.category_counts > 0)] = UNSEEN
    queries[random.random(queries.shape) < 0.1] = np.nan
    return queries


@given(make_dataset_strategy(), TREE_PARAMS)
def test_predictions_match_reference(each_compile_mode, dataset, params):
    model, queries = fit_tree(dataset, params), make_queries(dataset, 30)
    root, tree = make_naive_learner(dataset, params).fit(), model.tree
    expected = np.array([naive.predict_proba(root, row, tree.class_count) for row in queries.tolist()])
    np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-9)
    np.testing.assert_array_equal(model.predict_codes(queries), select_classes(expected))
    for row, probabilities, last in zip(queries, expected, prediction.find_terminal_nodes(tree, queries), strict=True):
        visits = prediction.find_decision_path(tree, row)
        weighted_sum = sum(visit.fraction * tree.get_probabilities(visit.node) for visit in visits if visit.is_terminal)
        np.testing.assert_allclose(weighted_sum, probabilities, atol=1e-9)
        assert last == [visit.node for visit in visits if visit.fraction == 1][-1]


def test_predictions_are_independent_of_batch_size_and_thread_count(compiled):
    dataset = make_random_dataset(0, 3_000, list(COLUMN_GENERATORS), missing_fraction=0.05)
    model, queries = fit_tree(dataset, TreeParams("id3")), make_queries(dataset, 2_000)
    queries[::3] = np.nan  # these overflow a block's workspace
    one_by_one = np.concatenate([model.predict_proba(row[None]) for row in queries])
    np.testing.assert_array_equal(model.predict_proba(queries), one_by_one)
    with patch.object(prediction, "MAX_ROWS_PER_TASK", 300):
        np.testing.assert_array_equal(model.predict_proba(np.asfortranarray(queries), thread_count=3), one_by_one)
        np.testing.assert_array_equal(model.predict_codes(queries, thread_count=3), select_classes(one_by_one))
