"""On every instruction set that this machine supports, the results must be bit-identical to the naive reference."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearleaf.kernels.neighbors.top_k import allocate_top_k
from nearleaf.kernels.simd.tiles import INSTRUCTION_SETS
from nearleaf.neighbors.engines.base import SearchPlan, SearchProblem
from nearleaf.neighbors.engines.quantized.engine import QuantizedEngine
from nearleaf.neighbors.engines.quantized.radius import MIN_QUERIES_FOR_ESTIMATOR, RadiusEstimator
from nearleaf.neighbors.engines.quantized.table import QuantizedTable
from nearleaf.neighbors.index import Index
from nearleaf.neighbors.metrics.column_metric import fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from nearleaf.neighbors.metrics.embedding import make_embedding
from nearleaf.neighbors.results import TieReducer
from nearleaf.runtime.cpu_levels import list_supported_levels
from nearleaf.validation import make_read_only
from tests.naive import distance as naive

pytestmark = pytest.mark.usefixtures("compiled")
SUPPORTED_SETS = [level.name for level in list_supported_levels()]
for_each_instruction_set = pytest.mark.parametrize("instruction_set", SUPPORTED_SETS)
for_each_metric = pytest.mark.parametrize("metric", ["euclidean", "manhattan"])


class FixedConfigIndex(Index):
    """A quantized table whose configuration is set by the test, not by the cost model."""

    def __init__(
        self, rows, metric="euclidean", instruction_set=SUPPORTED_SETS[0], *, cluster_count=1, width=None, **options
    ):
        super().__init__(len(rows))
        self.metric = fit_column_metric(metric, LocalRows(rows, None), feature_weights=options.get("weights"))
        estimate_cost = width and (lambda candidate_width, _: abs(candidate_width - width))
        rows, instructions = make_read_only(rows), INSTRUCTION_SETS[instruction_set]
        self.table = QuantizedTable(
            rows, make_embedding(self.metric, rows), instructions, 5, cluster_count, estimate_cost, 2
        )
        self.batch_size, self.estimator = options.get("batch_size", 100), options.get("estimator")

    def plan_search(self, queries, k, thread_count):
        search_batch = partial(self.table.search_batch, self.metric.get_kernel_params(queries), self.estimator)
        return SearchPlan("quantized", search_batch, self.batch_size, self.table.order_queries(queries, thread_count))

    def count_refined_per_query(self, queries, k):
        return self.plan_search(queries, k, 1).search_batch(queries, allocate_top_k(len(queries), k)) / len(queries)


class QuantizedIndex(Index):
    def __init__(self, rows, metric="euclidean"):
        super().__init__(len(rows))
        self.metric = fit_column_metric(metric, LocalRows(rows, None))
        self.engine = QuantizedEngine(make_read_only(rows), make_embedding(self.metric, rows))

    def plan_search(self, queries, k, thread_count):
        params = self.metric.get_kernel_params(queries)
        return self.engine.prepare(SearchProblem(queries, k, params, thread_count, len(queries)))

    def estimate_seconds(self, query_count, k):
        queries = np.zeros((query_count, len(self.metric.feature_scales)))
        problem = SearchProblem(queries, k, self.metric.get_kernel_params(queries[:1]), 1, query_count)
        return self.engine.estimate_cost(problem).total_seconds


def make_blobs(rng, shape):
    return 30 * rng.normal(size=(6, shape[1]))[rng.integers(6, size=shape[0])] + rng.normal(size=shape)


def make_low_rank(rng, shape):
    return rng.normal(size=(shape[0], 6)) @ rng.normal(size=(6, shape[1])) + 0.1 * rng.normal(size=shape)


def make_timestamped(rng, shape):
    return np.column_stack([1.7e9 + rng.uniform(0, 86_400, shape[0]), rng.normal(size=shape)[:, 1:]])


def make_sentinels(rng, shape):
    return np.where(rng.random(shape) < 0.02, 1e30, rng.normal(size=shape))


TABLES = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "offset": lambda rng, shape: 1e12 + rng.normal(size=shape),
    "huge": lambda rng, shape: 1e200 * rng.normal(size=shape),
    "tiny": lambda rng, shape: 1e-200 * rng.normal(size=shape),
    "blobs": make_blobs,
    "low rank": make_low_rank,
    "timestamped": make_timestamped,
}
EDGE_CASE_TABLES = {
    "sentinels": make_sentinels,
    "sorted": lambda rng, shape: rng.normal(size=shape).cumsum(axis=0),
    "tied": lambda rng, shape: rng.integers(2, size=shape).astype(float),
    "constant": lambda rng, shape: np.full(shape, 0.1),
    "duplicated": lambda rng, shape: rng.normal(size=(3, shape[1]))[rng.integers(3, size=shape[0])],
    "overflowing": lambda rng, shape: 1.79e308 * rng.uniform(-1, 1, shape),
    "subnormal": lambda rng, shape: 5e-324 * rng.integers(9, size=shape),
    "rows of mixed magnitude": lambda rng, shape: (
        make_low_rank(rng, shape) * 10 ** rng.uniform(-300, 300, (shape[0], 1))
    ),
    "columns of mixed magnitude": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-30, 30, shape[1]),
    "ulp differences": lambda rng, shape: (
        np.sign(make_low_rank(rng, shape)[:, :1]) + 2e-16 * rng.integers(4, size=shape)
    ),
}


def make_data(distribution, row_count, column_count, query_count, seed=0):
    table = (TABLES | EDGE_CASE_TABLES)[distribution](
        np.random.default_rng(seed), (row_count + query_count, column_count)
    )
    return table[:row_count], table[row_count:]


def assert_matches_reference(index, queries, k, distances, thread_count=1):
    """Each row is its own class, so the tie sums identify the rows that tie with the k-th."""
    reducer = TieReducer(np.arange(index.row_count)[:, None], None, index.row_count)
    actual = index.search(queries, k, tie_reducer=reducer, thread_count=thread_count)
    expected_distances, expected_rows, tied = naive.find_neighbors(distances, k)
    np.testing.assert_array_equal(actual.indices, expected_rows)
    np.testing.assert_array_equal(actual.distances, expected_distances)
    assert [np.flatnonzero(class_weights).tolist() for class_weights in actual.tie_sums] == [
        sorted(rows) for rows in tied
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("distribution", TABLES | EDGE_CASE_TABLES)
@settings(max_examples=settings().max_examples // 2)
@given(
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
    row_count=st.sampled_from([1, 3, 64, 65, 150, 400]),
    column_count=st.sampled_from([1, 7, 16, 50]),
    k=st.sampled_from([1, 2, 5, 20, 140]),
    cluster_count=st.sampled_from([1, 6]),
    width=st.sampled_from([None, 16]),
    batch_size=st.sampled_from([1, 4, 100]),
    thread_count=st.integers(1, 3),
    seed=st.integers(0, 2**32),
)
def test_every_instruction_set_matches_reference(
    distribution, metric, row_count, column_count, k, cluster_count, width, batch_size, thread_count, seed
):
    rows, queries = make_data(distribution, row_count, column_count, 7, seed)
    queries[0], queries[1], queries[2, 0] = rows[-1], 0, 1e9  # a training row, the origin and an outlier
    distances = fit_column_metric(metric, LocalRows(rows, None)).compute_distances(queries, rows)
    np.testing.assert_array_equal(distances[3:4, :20], naive.compute_distances(rows[:20], queries[3:4], metric))
    options = {
        "cluster_count": cluster_count,
        "width": None if metric == "manhattan" else width,
        "batch_size": batch_size,
    }
    for instruction_set in SUPPORTED_SETS:
        assert_matches_reference(
            FixedConfigIndex(rows, metric, instruction_set, **options),
            queries,
            min(k, row_count),
            distances,
            thread_count,
        )


@for_each_instruction_set
@for_each_metric
@pytest.mark.parametrize("column_count", [8, 64, 127, 128, 129, 256, 257, 1000])
def test_max_codes_do_not_overflow_accumulators(instruction_set, metric, column_count):
    """Rows of equal magnitude reach every code limit at once, against themselves and their negations."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (20, column_count))
    signs[:5] = 1
    signs[5:10] = np.arange(column_count) % 4 < 2  # all in one half of each word
    signs[10:15] = np.arange(column_count) < 2
    rows = np.tile(np.vstack([signs, -signs]), (4, 1))
    index = FixedConfigIndex(rows, metric, instruction_set)
    for k in (3, 150):
        assert_matches_reference(index, rows[:40], k, index.metric.compute_distances(rows[:40], rows))


@for_each_instruction_set
@pytest.mark.parametrize("distribution", ["Gaussian", "tied", "blobs", "sentinels"])
def test_wide_rows_use_int16_codes(instruction_set, distribution):
    rows, queries = make_data(distribution, 200, 3001, 7)
    queries[:2] = rows[0], -rows[1]
    index = FixedConfigIndex(rows, "euclidean", instruction_set)
    assert index.table.tile == INSTRUCTION_SETS[instruction_set].euclidean_int16
    assert index.count_refined_per_query(queries, 2) < 40
    assert_matches_reference(index, queries, 2, index.metric.compute_distances(queries, rows))


@for_each_instruction_set
@for_each_metric
def test_bound_holds_at_large_quantization_error(instruction_set, metric):
    """With few columns and dense rows, many pairs are near the worst case of the bound."""
    rows, queries = make_data("Gaussian", 4000, 2, 150)
    rows[::40] *= 30
    index = FixedConfigIndex(rows, metric, instruction_set)
    actual = index.search(queries, 3)
    np.testing.assert_array_equal(actual.indices, index.metric.compute_distances(queries, rows).argsort(axis=1)[:, :3])


@for_each_metric
@pytest.mark.parametrize("weight", [0, 1e-300, 1e-8, 1e300])
def test_extreme_feature_weights_match_reference(metric, weight):
    rows, queries = make_data("blobs", 300, 9, 6)
    weights = np.where(np.arange(9) % 2, weight, 2.0)
    index = FixedConfigIndex(rows, metric, cluster_count=6, weights=weights)
    assert_matches_reference(index, queries, 4, naive.compute_distances(rows, queries, metric, multipliers=weights))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_narrow_dtypes_match_reference(dtype):
    rows, queries = (np.clip(128 + 20 * part, 0, 255).astype(dtype) for part in make_data("low rank", 300, 50, 6))
    index = FixedConfigIndex(rows, cluster_count=4, width=16)
    assert index.table.width == 16
    assert_matches_reference(index, queries, 4, naive.compute_distances(rows, queries))


@pytest.mark.parametrize("radius", [1e-9, 2.5, 3.5, 1e9])
def test_wrong_radius_estimate_does_not_change_results(radius):
    rows, queries = make_data("tied", 500, 30, 40)
    index = FixedConfigIndex(rows, estimator=RadiusEstimator(np.array([np.log(radius), 0, 0])))
    assert_matches_reference(index, queries, 5, index.metric.compute_distances(queries, rows))


@for_each_instruction_set
@for_each_metric
@pytest.mark.parametrize("distribution", TABLES)
def test_filter_discards_most_rows(instruction_set, metric, distribution):
    rows, queries = make_data(distribution, 10_000, 32, 50)
    rows[7], queries[0, 3] = rows[7] * 1000, queries[0, 3] * 1000  # an outlier must not loosen the other bounds
    assert FixedConfigIndex(rows, metric, instruction_set, cluster_count=24).count_refined_per_query(queries, 5) < 400


@for_each_instruction_set
def test_projection_discards_rows_and_matches_reference(instruction_set):
    rows, queries = make_data("low rank", 4000, 200, 20)
    index = FixedConfigIndex(rows, "euclidean", instruction_set, cluster_count=32, width=32)
    assert (index.table.width, index.table.cluster_count > 1) == (32, True)
    assert index.count_refined_per_query(queries, 5) < 150
    assert_matches_reference(index, queries, 5, index.metric.compute_distances(queries, rows))


@pytest.mark.parametrize("rank", [6, 12])
def test_projection_wider_than_rank_discards_rows(rank):
    random = np.random.default_rng(0)
    table = random.normal(size=(4020, rank)) @ random.normal(size=(rank, 200))
    index = FixedConfigIndex(table[20:], width=64)
    assert index.table.width < 64
    assert index.count_refined_per_query(table[:20], 5) < 300
    assert_matches_reference(index, table[:20], 5, index.metric.compute_distances(table[:20], table[20:]))


def test_isotropic_rows_are_neither_projected_nor_clustered():
    table = FixedConfigIndex(make_data("Gaussian", 3000, 100, 0)[0], cluster_count=8, width=16).table
    assert (table.width, table.cluster_count) == (100, 1)


@pytest.mark.parametrize("distribution", ["Gaussian", "blobs", "low rank"])
def test_large_batch_matches_single_query(distribution):
    rows, queries = make_data(distribution, 8000, 96, 5 * MIN_QUERIES_FOR_ESTIMATOR)
    index = QuantizedIndex(rows)
    first = index.search(queries[:1], 7)
    batched = index.search(queries, 7, thread_count=2)
    np.testing.assert_array_equal(batched.indices[:1], first.indices)
    np.testing.assert_array_equal(
        batched.indices, FixedConfigIndex(rows, batch_size=500).search(queries, 7, thread_count=2).indices
    )
    np.testing.assert_array_equal(
        batched.distances[:20], np.sort(index.metric.compute_distances(queries[:20], rows))[:, :7]
    )


def test_estimated_cost_falls_after_table_is_built():
    rows, queries = make_data("Gaussian", 3000, 40, 1)
    index = QuantizedIndex(rows)
    before = index.estimate_seconds(1, 5)
    index.search(queries, 5)
    assert index.estimate_seconds(1, 5) < before


def test_rows_too_wide_for_int32_totals_are_unsupported():
    assert QuantizedIndex(np.zeros((2, 2**17 + 1))).estimate_seconds(100, 1) == np.inf
