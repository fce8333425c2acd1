"""Every engine finds the naive reference's neighbors, ties included."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.data.schema import UNSEEN
from nearleaf.neighbors import dense, index
from nearleaf.neighbors.dense import DenseIndex
from nearleaf.neighbors.duplicates import DeduplicatedIndex
from nearleaf.neighbors.engines import column_filter, kd_tree
from nearleaf.neighbors.engines.quantized import table
from nearleaf.neighbors.engines.scan import search_by_scan, should_sort_distances
from nearleaf.neighbors.metrics.column_metric import NATIVE_METRICS, ColumnMetric, fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from nearleaf.neighbors.results import TieReducer
from nearleaf.runtime.jit import use_compile_mode
from tests.naive import distance as naive

ENGINES = ["interpreted", "scan", "kd_tree", "quantized", "matrix_product", "column_filter", "deduplicated"]
DISTRIBUTIONS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "grid": lambda random, shape: random.integers(3, size=shape) * 1.0,
    "tenths": lambda random, shape: random.integers(8, size=shape) / 10,
    "timestamps": lambda random, shape: 1.7e9 * random.integers(2, size=shape[1]) + random.integers(50, size=shape),
    "heavy tails": lambda random, shape: random.standard_cauchy(shape) ** 3,
    "mostly zeros": lambda random, shape: random.normal(size=shape) * (random.random(shape) < 0.2),
    "tiny": lambda random, shape: random.integers(-9, 9, shape) * 5e-324 * 2.0 ** random.integers(600),
    "huge": lambda random, shape: random.uniform(-1, 1, shape) * 1.7e308 / 2.0 ** random.choice([0, 400, 600]),
    "every size": lambda random, shape: random.normal(size=shape) * 10.0 ** random.integers(-300, 300, (shape[0], 1)),
}


@dataclass(repr=False)
class SearchCase:
    rows: np.ndarray
    queries: np.ndarray
    metric: ColumnMetric
    weights: np.ndarray | None
    k: int
    excluded_indices: np.ndarray | None
    thread_count: int

    def compute_reference_distances(self):
        metric = self.metric
        options = {
            "p": metric.p,
            "multipliers": metric.feature_multipliers,
            "categorical": metric.is_categorical,
            "weights": self.weights,
        }
        return naive.compute_distances(self.rows, self.queries, metric.name, **options)


@st.composite
def draw_case(draw, mixed=False):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    row_count, column_count = random.choice([2, 9, 70, 160]), random.choice([1, 2, 3, 5, 8, 9, 19])
    distribution = random.choice(["normal", "grid", "heavy tails"] if mixed else list(DISTRIBUTIONS))
    table = DISTRIBUTIONS[distribution](random, (row_count + 7, column_count))
    counts = random.choice([0, 0, 1, 2, 3, 40], column_count) * mixed
    table = np.where(counts > 0, np.floor(random.random(table.shape) ** 2 * counts), table)
    if mixed:
        table[row_count:][(random.random((7, column_count)) < 0.1) & (counts > 0)] = UNSEEN
        table[row_count:][random.random((7, column_count)) < random.choice([0, 0.2, 1], p=[0.3, 0.6, 0.1])] = np.nan
        table[:row_count][
            random.random((row_count, column_count)) < random.choice([0, 0.2, 1], column_count, p=[0.5, 0.4, 0.1])
        ] = np.nan
    rows, weights = table[:row_count], random.choice([1, 2, 0.25], row_count) if random.random() < 0.3 else None
    excluded_indices = random.integers(row_count, size=7) if random.random() < 0.3 else None
    metric = fit_column_metric(
        random.choice(["euclidean", "manhattan"] if mixed else ["euclidean", *NATIVE_METRICS]),
        LocalRows(rows, weights),
        p=random.choice([1.2, 1.5, 3, 9]),
        scale=[None, None, "standard", "range"][random.integers(4)],
        feature_weights=random.choice([0, 0.3, 1, 7], column_count) if random.random() < 0.3 else None,
        category_counts=counts,
    )
    k = min(int(random.choice([1, 2, 5, 9, 20, 32, 140])), int(row_count) - (excluded_indices is not None))
    return SearchCase(
        rows,
        table[row_count:] if excluded_indices is None else rows[excluded_indices],
        metric,
        weights,
        k,
        excluded_indices,
        draw(st.integers(1, 3)),
    )


@pytest.fixture(params=ENGINES)
def make_index(request, monkeypatch):
    """Return an index factory with leaves, batches and tie capacity so small that tiny tables need several."""
    monkeypatch.setattr(kd_tree, "MAX_LEAF_SIZE", 12)
    monkeypatch.setattr(index, "INITIAL_TIE_CAPACITY", 1)
    monkeypatch.setattr(index, "SLOTS_PER_BATCH", 40)
    with use_compile_mode("never" if request.param == "interpreted" else "always"):
        if request.param == "deduplicated":
            yield lambda rows, metric: DeduplicatedIndex(rows, lambda unique: DenseIndex(unique, metric, "kd_tree"))
        else:
            algorithm = "auto" if request.param == "interpreted" else request.param
            yield lambda rows, metric: DenseIndex(rows, metric, algorithm, is_deduplicated=True)


def assert_matches_reference(search_index, case, distances):
    expected_distances, expected_rows, tied_rows = naive.find_neighbors(distances, case.k, case.excluded_indices)
    weights = np.ones(len(case.rows)) if case.weights is None else case.weights
    classes = np.arange(len(case.rows)) % 7
    for tie_reducer in None, TieReducer(classes[:, None], None if case.weights is None else weights[:, None], 7):
        neighbors = search_index.search(
            case.queries,
            case.k,
            tie_reducer=tie_reducer,
            excluded_indices=case.excluded_indices,
            thread_count=case.thread_count,
        )
        assert neighbors.indices.tolist() == expected_rows.tolist()
        assert neighbors.distances.tolist() == expected_distances.tolist()
    assert neighbors.tie_sums.tolist() == [np.bincount(classes[rows], weights[rows], 7).tolist() for rows in tied_rows]


@given(draw_case())
def test_numeric_search_matches_reference_exactly(make_index, case):
    assert_matches_reference(make_index(case.rows, case.metric), case, case.compute_reference_distances())


@given(draw_case(mixed=True))
def test_mixed_type_search_matches_distance_matrix(make_index, case):
    assert_matches_reference(
        make_index(case.rows, case.metric), case, case.metric.compute_distances(case.queries, case.rows)
    )


@given(draw_case(mixed=True).filter(lambda case: case.rows.size < 400))
def test_missing_value_contributes_expected_term(case):
    np.testing.assert_allclose(
        case.metric.compute_distances(case.queries, case.rows),
        case.compute_reference_distances(),
        rtol=1e-11,
        atol=1e-7,
    )


def search_euclidean(make_index, rows, queries, k, **options):
    rows = np.array(rows, float).reshape(len(rows), -1)
    search_index = make_index(rows, fit_column_metric("euclidean", LocalRows(rows)))
    return search_index.search(np.array(queries, float).reshape(len(queries), -1), k, **options)


@pytest.mark.parametrize("query_count", [1, 5000])
def test_timestamps_lose_no_precision(make_index, monkeypatch, query_count):
    monkeypatch.setattr(index, "SLOTS_PER_BATCH", 1000)
    rows, queries = np.zeros((4, 16)), np.zeros((query_count, 16))
    rows[:, 0], queries[:, 0] = 1.7e9 + np.array([0, 3, 7, 12]), 1.7e9 + 6
    neighbors = search_euclidean(make_index, rows, queries, 1)
    assert (neighbors.indices == 2).all()
    assert (neighbors.distances == 1).all()


def test_identical_row_has_distance_zero(make_index):
    rows = np.random.default_rng(0).normal(100, size=(100, 20))
    assert not search_euclidean(make_index, rows, rows, 1).distances.any()


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_squares_may_overflow_or_underflow(make_index, size):
    neighbors = search_euclidean(make_index, [3 * size, size], [0], 2)
    assert neighbors.indices.tolist() == [[1, 0]]
    assert neighbors.distances.tolist() == [[size, 3 * size]]


def test_ties_are_broken_by_row_index(make_index):
    assert search_euclidean(make_index, [1, -1] * 20, [0], 3).indices.tolist() == [[0, 1, 2]]


def test_rows_are_excluded_by_index(make_index):
    rows = [0, 0, 0, 9]
    assert search_euclidean(make_index, rows, rows, 1, excluded_indices=np.arange(4)).indices.tolist() == [
        [1],
        [0],
        [0],
        [0],
    ]


def test_missing_values_do_not_reduce_distance(make_index):
    rows = [[1, np.nan, np.nan], [1.1, 5, 5], [7, 2, 9], [9, 8, 1]]
    assert search_euclidean(make_index, rows, [[1, 5, 5]], 2).indices.tolist() == [[1, 0]]


def test_tie_limits_restrict_tie_sums(make_index):
    rows, tie_reducer = [1, 1, 1, 1 + 1e-10], TieReducer(np.arange(4)[:, None], None, 4)
    neighbors = search_euclidean(
        make_index, rows, [0, 0, 0], 1, tie_reducer=tie_reducer, tie_limits=np.array([0.5, 1, 2])
    )
    assert neighbors.tie_sums.tolist() == [[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 1]]


def test_k_above_row_count_raises_value_error(make_index):
    with pytest.raises(ValueError, match="3 neighbors among 2 rows"):
        search_euclidean(make_index, [0, 1], [0], 2, excluded_indices=np.zeros(1, int))


@pytest.mark.parametrize("k", [1, 20, 500, 1100])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_kd_tree_with_default_leaf_size_matches_scan(compiled, distribution, k):
    table = DISTRIBUTIONS[distribution](np.random.default_rng(k), (6100, 3))
    rows, queries = table[100:][np.argsort(table[100:, 0])], table[:100]
    metric, tie_reducer = (
        fit_column_metric("euclidean", LocalRows(rows)),
        TieReducer(np.arange(len(rows))[:, None] % 5, None, 5),
    )
    expected = DenseIndex(rows, metric, "scan").search(queries, k, tie_reducer=tie_reducer)
    for algorithm in "auto", "kd_tree":
        np.testing.assert_equal(
            tuple(DenseIndex(rows, metric, algorithm).search(queries, k, tie_reducer=tie_reducer, thread_count=2)),
            tuple(expected),
        )


def get_engine_name(search_index, queries):
    return search_index.plan_search(queries, 5, 1).engine_name


@pytest.mark.parametrize(
    ("name", "column_count", "query_count", "engine"),
    [
        ("euclidean", 3, 1, "scan"),
        ("euclidean", 3, 2000, "kd_tree"),
        ("euclidean", 64, 2000, "quantized"),
        ("chebyshev", 64, 2000, "kd_tree"),
    ],
)
def test_planner_selects_engine_by_problem_size(compiled, name, column_count, query_count, engine):
    rows = np.random.default_rng(0).normal(size=(20_000, column_count))
    assert get_engine_name(DenseIndex(rows, fit_column_metric(name, LocalRows(rows))), rows[:query_count]) == engine


def test_repeated_single_queries_build_kd_tree(compiled):
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    search_index = DenseIndex(rows, fit_column_metric("euclidean", LocalRows(rows)))
    engines = [get_engine_name(search_index, rows[:1]) for _ in range(100)]
    assert (engines[0], engines[-1]) == ("scan", "kd_tree")


def test_duplicate_rows_are_searched_once(compiled, monkeypatch):
    scanned = []
    plan = DenseIndex.plan_search
    monkeypatch.setattr(
        DenseIndex, "plan_search", lambda self, *args: scanned.append(self.row_count) or plan(self, *args)
    )
    rows, tie_reducer = np.tile([[0.0], [1.0]], (50_000, 1)), TieReducer(np.arange(100_000)[:, None] % 2, None, 2)
    neighbors = DenseIndex(rows, fit_column_metric("euclidean", LocalRows(rows))).search(
        rows[:1000], 3, tie_reducer=tie_reducer
    )
    assert scanned == [2]
    assert neighbors.indices[:2].tolist() == [[0, 2, 4], [1, 3, 5]]
    assert neighbors.tie_sums[:2].tolist() == [[49_997, 0], [0, 49_997]]


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("distribution", ["normal", "grid", "huge"])
def test_search_matches_reference_when_k_is_near_row_count(each_compile_mode, distribution, name):
    table = DISTRIBUTIONS[distribution](np.random.default_rng(0), (305, 3))
    case = SearchCase(table[5:], table[:5], fit_column_metric(name, LocalRows(table[5:])), None, 270, None, 2)
    assert should_sort_distances(len(case.rows), case.k)
    assert_matches_reference(DenseIndex(case.rows, case.metric), case, case.compute_reference_distances())


def test_quantized_engine_falls_back_to_scan_for_equidistant_rows(compiled, monkeypatch):
    scanned = []
    monkeypatch.setattr(table, "search_by_scan", lambda *args: scanned.append(len(args[2])) or search_by_scan(*args))
    rows = np.random.default_rng(0).choice([-1.0, 1.0], (1500, 19))
    case = SearchCase(
        rows,
        np.vstack([np.zeros((4, 19)), rows[:1]]),
        fit_column_metric("euclidean", LocalRows(rows)),
        None,
        3,
        None,
        1,
    )
    assert_matches_reference(
        DenseIndex(rows, case.metric, "quantized", is_deduplicated=True),
        case,
        case.metric.compute_distances(case.queries, rows),
    )
    assert scanned


@pytest.mark.parametrize(("spread", "is_built"), [(0, False), (30, True)])
def test_low_contrast_rows_skip_trial_kd_tree(compiled, spread, is_built):
    random = np.random.default_rng(0)
    rows = random.normal(size=(50_000, 14)) + spread * random.normal(size=(300, 14))[random.integers(300, size=50_000)]
    search_index = DenseIndex(rows, fit_column_metric("euclidean", LocalRows(rows)))
    search_index.plan_search(rows, 5, 1)
    assert search_index._engines[-1].is_built == is_built


def test_tie_reducer_sums_several_values_per_row(make_index):
    weights, targets = np.array([1, 2, 4, 8, 16.0]), np.array([3, 5, -7, 0.5, 9])
    reducer = TieReducer(np.tile([0, 1], (5, 1)), np.column_stack([weights, weights * targets]), 2)
    neighbors = search_euclidean(make_index, [1, -1, 1, 1, 5], [0], 1, tie_reducer=reducer)
    assert neighbors.tie_sums.tolist() == [[2 + 4 + 8, 10 - 28 + 4]]


@pytest.mark.parametrize("name", ["euclidean", "manhattan"])
def test_reused_plan_covers_missing_values_of_later_queries(make_index, monkeypatch, name):
    monkeypatch.setattr(dense, "REPLANNING_GROWTH", np.inf)
    allocate_aligned = column_filter.allocate_aligned

    def allocate_random(shape, dtype):
        array = allocate_aligned(shape, dtype)
        array[:] = np.random.default_rng(0).integers(column_filter.MAX_TOTAL, size=shape)
        return array

    monkeypatch.setattr(column_filter, "allocate_aligned", allocate_random)  # exposes reads of uninitialized memory
    rows, queries = np.split(np.random.default_rng(0).normal(size=(304, 3)), [300])
    rows[:3][np.diag_indices(3)] = queries[1:][np.diag_indices(3)] = np.nan
    metric = fit_column_metric(name, LocalRows(rows))
    search_index, expected = make_index(rows, metric), metric.compute_distances(queries, rows)
    for query, distances in zip(queries[:, None], expected, strict=True):
        assert search_index.search(query, 3).distances.tolist() == [sorted(distances)[:3]]
