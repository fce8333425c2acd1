"""The metric's distances, terms and scales."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearleaf.data.schema import UNSEEN
from nearleaf.errors import InputError
from nearleaf.neighbors.metrics import column_statistics
from nearleaf.neighbors.metrics.column_metric import NATIVE_METRICS, fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import (
    LocalRows,
    compute_distributions,
    compute_moments,
    compute_scales,
)
from nearleaf.neighbors.metrics.embedding import MAX_VERTICES, make_embedding

NAN = np.nan
MIXED = np.array([[1, 0, NAN], [3, 0, NAN], [NAN, 1, NAN], [8, NAN, NAN], [4, 2, NAN]])
CATEGORY_COUNTS = np.array([0, 3, 0])


@pytest.mark.parametrize("name", NATIVE_METRICS)
def test_distances_match_scipy(name):
    rows = np.random.default_rng(0).integers(1, 4, (30, 11)) / 7
    metric = fit_column_metric(name, LocalRows(rows), p=3)
    options = {"p": 3} if name == "minkowski" else {}
    expected = cdist(rows[:5], rows, {"manhattan": "cityblock"}.get(name, name), **options)
    np.testing.assert_allclose(metric.compute_distances(rows[:5], rows), expected, atol=1e-14)
    terms = metric.compute_terms(rows[0], rows)
    total = terms.max(axis=1) if name == "chebyshev" else terms.sum(axis=1)
    np.testing.assert_allclose(total, expected[0] ** {"euclidean": 2, "minkowski": 3}.get(name, 1), atol=1e-14)


def test_cosine_distance_is_one_for_zero_and_orthogonal_rows():
    rows = np.array([[0, 0, 0], [0.1, 0.7, 0], [0, 0, 0.3], [0, 0, 0.9]])
    distances = fit_column_metric("cosine", LocalRows(rows)).compute_distances(rows[[0, 2]], rows)
    assert distances.tolist() == [[1, 1, 1, 1], [1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("euclidean", [[1, 0, 0], [1, 0, 0], [10.5, 1, 0], [36, 0.5, 0], [4, 1, 0]]),
        ("manhattan", [[1, 0, 0], [1, 0, 0], [2.5, 1, 0], [6, 0.5, 0], [2, 1, 0]]),
    ],
)
def test_terms_of_categorical_and_all_missing_columns(name, terms):
    metric = fit_column_metric(name, LocalRows(MIXED), category_counts=CATEGORY_COUNTS)
    np.testing.assert_allclose(metric.compute_terms(np.array([2, 0, 1e9]), MIXED), terms)
    assert metric.compute_terms(np.array([2, UNSEEN, 0]), MIXED)[:, 1].tolist() == [1] * 5


def test_cosine_rejects_missing_values():
    with pytest.raises(InputError, match="'cosine' needs complete rows"):
        fit_column_metric("cosine", LocalRows(np.eye(3))).compute_distances(MIXED, np.eye(3))


def test_metric_with_cached_missing_costs_needs_no_training_rows():
    metric = fit_column_metric("euclidean", LocalRows(MIXED), category_counts=CATEGORY_COUNTS)
    expected = metric.compute_distances(MIXED, MIXED)
    assert (
        pickle.loads(pickle.dumps(replace(metric, training_rows=None))).compute_distances(MIXED, MIXED) == expected
    ).all()


def test_euclidean_embedding_preserves_distances():
    metric = fit_column_metric("euclidean", LocalRows(MIXED), category_counts=CATEGORY_COUNTS, scale="standard")
    queries, embedding = np.vstack([MIXED, [NAN, UNSEEN, 1]]), make_embedding(metric, MIXED)
    points, query_offsets = embedding.embed_queries(queries)
    embedded_distances = cdist(
        points * embedding.feature_multipliers, embedding.embed_rows(MIXED) * embedding.feature_multipliers
    )
    np.testing.assert_allclose(
        np.hypot(embedded_distances, query_offsets[:, None]), metric.compute_distances(queries, MIXED), atol=1e-10
    )


def test_embedding_dimension_is_bounded_for_many_categories():
    rows = np.arange(10_000.0)[:, None]
    metric = fit_column_metric("euclidean", LocalRows(rows), category_counts=np.array([10_000]))
    assert len(make_embedding(metric, rows).feature_multipliers) < MAX_VERTICES


class SplitRows:
    def __init__(self, matrix, weights, boundaries):
        self.column_count = matrix.shape[1]
        self.partitions = [
            (matrix[partition], weights[partition]) for partition in np.split(np.arange(len(matrix)), boundaries)
        ]

    def map_partitions(self, summarize):
        return [summarize(*partition) for partition in self.partitions]


@given(st.integers(0, 2**32), st.lists(st.integers(0, 200), max_size=4).map(sorted))
def test_statistics_are_invariant_to_row_order_and_partitioning(each_compile_mode, seed, boundaries):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(200, 4)) * [1, 1e-9, 1e100, 1] + [0, 0, 0, 1.7e9]
    matrix[random.random(matrix.shape) < 0.1] = NAN
    weights, order, columns = random.uniform(0.1, 9, 200), random.permutation(200), [0, 1, 2, 3]
    local_rows, split_rows = LocalRows(matrix, weights), SplitRows(matrix[order], weights[order], boundaries)
    np.testing.assert_equal(compute_moments(split_rows, columns), compute_moments(local_rows, columns))
    np.testing.assert_equal(compute_distributions(split_rows, columns), compute_distributions(local_rows, columns))
    values = np.ma.masked_invalid(matrix - [0, 0, 0, 1.7e9])
    variances = np.ma.average((values - np.ma.average(values, 0, weights)) ** 2, 0, weights)
    np.testing.assert_allclose(compute_scales(split_rows, columns, "standard"), np.sqrt(variances), rtol=1e-12)
    np.testing.assert_allclose(compute_scales(split_rows, [1, 3], "range"), values.ptp(axis=0)[[1, 3]], rtol=1e-12)


def test_compiled_and_interpreted_moments_are_identical(monkeypatch):
    rows = LocalRows(np.random.default_rng(0).lognormal(size=(999, 3)))
    results = []
    for implementation in (
        column_statistics.accumulate_moments.run_interpreted,
        column_statistics.accumulate_moments.compiled,
    ):
        monkeypatch.setattr(
            column_statistics.accumulate_moments,
            "select_implementation",
            lambda steps, implementation=implementation: implementation,
        )
        results.append(compute_moments(rows, [0, 1, 2]))
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("scale", ["standard", "range"])
def test_extreme_and_constant_columns_get_usable_scales(scale):
    rows = np.array([[-1.7e308, 0.1, 0, NAN], [1.7e308, 0.1, 5e-324, NAN]])
    scales = compute_scales(LocalRows(rows), [0, 1, 2, 3], scale)
    assert 1e308 < scales[0] < np.inf
    assert scales[1:].tolist() == [1, 1, 1]
