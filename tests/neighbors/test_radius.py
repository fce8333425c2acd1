"""Radius search returns exactly the rows of the naive reference, on every engine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearleaf import InputError, NearestNeighbors
from nearleaf.neighbors import radius as radius_search
from nearleaf.neighbors.dense import DenseIndex
from nearleaf.neighbors.metrics.column_metric import fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from tests.naive import distance as naive
from tests.neighbors.test_dense import draw_case


def assert_matches_matrix(distances, indices, matrix, radii):
    for actual_distances, actual_indices, row, radius in zip(distances, indices, matrix, radii, strict=True):
        expected = sorted((distance, index) for index, distance in enumerate(row) if distance <= radius)
        assert list(zip(actual_distances.tolist(), actual_indices.tolist(), strict=True)) == expected


def search_engine(rows, queries, radii, metric, algorithm):
    index = DenseIndex(rows, fit_column_metric(metric, LocalRows(rows)), algorithm)
    result = index.search_radius(queries, radii, thread_count=2)
    return result.split_by_query(result.distances), result.split_by_query(result.indices)


@pytest.mark.parametrize("algorithm", ["scan", "kd_tree", "quantized", "matrix_product"])
@given(
    seed=st.integers(0, 1 << 30),
    metric=st.sampled_from(["euclidean", "manhattan", "chebyshev", "cosine", "hamming"]),
    column_count=st.sampled_from([1, 3, 20]),
    has_ties=st.booleans(),
    unit=st.sampled_from([1, 1e-200, 1e200]),
)
def test_results_match_reference_including_boundary(
    each_compile_mode, algorithm, seed, metric, column_count, has_ties, unit
):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.integers(5, 260), column_count))
    rows, queries = np.split((points.round() if has_ties else points) * unit, [-4])
    matrix = naive.compute_distances(rows, queries, metric)
    boundaries = matrix[:, rng.integers(len(rows))]
    radii = np.array([boundaries[0], np.nextafter(boundaries[1], 0), 0, np.inf])
    assert_matches_matrix(*search_engine(rows, queries, radii, metric, algorithm), matrix, radii)


@pytest.mark.parametrize("algorithm", ["scan", "kd_tree", "quantized", "matrix_product", "column_filter"])
@given(case=draw_case(mixed=True))
def test_mixed_type_results_match_distance_matrix(compiled, algorithm, case):
    matrix = case.metric.compute_distances(case.queries, case.rows)
    radii = np.sort(matrix)[:, min(case.k, len(case.rows) // 4)]
    radii[:3] = np.nextafter(radii[0], 0), 0, np.inf
    result = DenseIndex(case.rows, case.metric, algorithm).search_radius(case.queries, radii)
    assert_matches_matrix(*map(result.split_by_query, (result.distances, result.indices)), matrix, radii)


def test_column_filter_repeats_queries_that_overflow_their_capacity(compiled, monkeypatch):
    monkeypatch.setattr(radius_search, "MAX_INITIAL_CAPACITY", 2)
    rng = np.random.default_rng(0)
    rows, queries = np.split(np.where(rng.random((420, 3)) < 0.1, np.nan, rng.integers(9, size=(420, 3))), [400])
    metric, radii = fit_column_metric("manhattan", LocalRows(rows), category_counts=np.array([9, 0, 0])), np.full(20, 3)
    index = DenseIndex(rows, metric, "column_filter")
    assert index.plan_search(queries, 1, 1).engine_name == "column_filter"
    result, matrix = index.search_radius(queries, radii), metric.compute_distances(queries, rows)
    assert np.diff(result.offsets).max() > 2
    assert_matches_matrix(*map(result.split_by_query, (result.distances, result.indices)), matrix, radii)


@pytest.mark.parametrize("algorithm", ["scan", "kd_tree", "quantized", "matrix_product"])
def test_queries_that_overflow_their_capacity_are_complete(compiled, algorithm):
    rng = np.random.default_rng(0)
    rows, queries = rng.integers(40, size=(2, 2000, 3)).astype(np.float64)
    radii = np.where(np.arange(2000) % 100 == 1, 30.0, 3.0)
    matrix = np.sqrt(((queries[:, None] - rows) ** 2).sum(axis=2))  # exact for integers
    distances, indices = search_engine(rows, queries, radii, "euclidean", algorithm)
    np.testing.assert_array_equal([*map(len, indices)], (matrix <= radii[:, None]).sum(axis=1))
    assert_matches_matrix(distances[:110], indices[:110], matrix[:110], radii[:110])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_results_match_reference(each_compile_mode, metric):
    rows, queries = np.split(np.random.default_rng(0).poisson(0.3, (70, 12)).astype(np.float64), [60])
    matrix = naive.compute_distances(rows, queries, metric)
    radii = np.r_[matrix[:8, 0], 0, np.inf]
    for convert_rows, convert_queries in [(sparse.csr_array, np.asarray), (np.asarray, sparse.csr_array)]:
        model = NearestNeighbors(metric=metric).fit(convert_rows(rows))
        assert_matches_matrix(*model.radius_neighbors(convert_queries(queries), radii), matrix, radii)


@pytest.mark.parametrize("metric", ["sqeuclidean", "haversine", "correlation", "canberra", "euclidean"])
def test_radius_at_kth_distance_returns_the_k_neighbors(metric):
    rows = np.random.default_rng(0).random((200, 2 if metric == "haversine" else 4))
    rows[::9, 0] = np.nan if metric == "euclidean" else rows[::9, 0]
    model = NearestNeighbors(metric=metric).fit(rows)
    distances, indices = model.kneighbors()
    np.testing.assert_array_equal(np.stack(model.radius_neighbors(None, distances[:, -1])[1]), indices)
    below = model.radius_neighbors(None, np.nextafter(distances[:, -1], 0), return_distance=False)
    np.testing.assert_array_equal(np.stack(below), indices[:, :-1])


@pytest.mark.parametrize(("radius", "text"), [(-0.5, "-0.5"), (np.nan, "nan"), ("1", "'1'"), ([1, 2, 3], r"\(3,\)")])
def test_invalid_radius_is_named(radius, text):
    with pytest.raises(InputError, match=f"radius must be .*{text}"):
        NearestNeighbors(radius=radius).fit([[0], [1]])
    with pytest.raises(InputError, match=f"radius must be .*{text}"):
        NearestNeighbors().fit([[0], [1]]).radius_neighbors([[0]], radius)


@pytest.mark.parametrize("query_count", [100, 1000])
def test_result_beyond_memory_limit_is_rejected(monkeypatch, query_count):
    monkeypatch.setattr(radius_search, "get_memory_limit", lambda: 1e6)
    rows = np.random.default_rng(0).random((1000, 2))
    model = NearestNeighbors().fit(rows)
    assert model.radius_neighbors_graph(rows[:query_count], 0.01).nnz >= query_count
    with pytest.raises(InputError, match=r"radius=7\.5 gives at least [\d,]+ neighbors"):
        model.radius_neighbors(rows[:query_count], 7.5)
