import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearleaf import InputError, KNeighborsClassifier
from nearleaf.neighbors.metrics.column_metric import fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from nearleaf.neighbors.results import TieReducer
from nearleaf.neighbors.sparse import SparseIndex, compute_sparse_scales
from tests.naive import distance as naive

METRICS = ["euclidean", "manhattan", "cosine"]
DISTRIBUTIONS = {
    "normal": lambda random, shape: random.standard_normal(shape),
    "counts": lambda random, shape: random.integers(1, 3, shape),
    "timestamps": lambda random, shape: 1.7e9 + random.integers(20, size=shape),
    "skewed": lambda random, shape: 10.0 ** random.uniform(-30, 0, shape),
    "huge": lambda random, shape: random.standard_normal(shape) * 10.0 ** random.integers(150, 155, shape),
    "tiny": lambda random, shape: random.standard_normal(shape) * 10.0 ** -random.integers(150, 170, shape),
}


def make_sparse_values(random, distribution, shape):
    """The first columns are stored by most rows, and the last by few."""
    return DISTRIBUTIONS[distribution](random, shape) * (random.random(shape) < 0.9 / np.arange(1, shape[1] + 1)) + 0.0


@pytest.mark.parametrize("metric", METRICS)
@given(
    seed=st.integers(0, 999),
    distribution=st.sampled_from(list(DISTRIBUTIONS)),
    column_count=st.sampled_from([1, 5, 40]),
)
def test_neighbors_and_ties_match_reference(each_compile_mode, metric, seed, distribution, column_count):
    random = np.random.default_rng(seed)
    rows, queries = (
        make_sparse_values(random, distribution, (70, column_count)),
        make_sparse_values(random, distribution, (3, column_count)),
    )
    queries[0] *= random.choice([-1, 1], column_count)
    feature_weights = random.choice([0, 0.3, 1], column_count) if seed % 2 else np.ones(column_count)
    k, codes = 1 + seed % 4, random.integers(3, size=(70, 1))
    index = SparseIndex(
        sparse.csr_array(rows), fit_column_metric(metric, LocalRows(rows), feature_weights=feature_weights)
    )

    neighbors = index.search(sparse.csr_array(queries), k, tie_reducer=TieReducer(codes, None, 3))

    distances, indices, tied_rows = naive.find_neighbors(
        naive.compute_distances(rows, queries, metric, multipliers=feature_weights), k
    )
    np.testing.assert_array_equal(neighbors.distances, distances)
    np.testing.assert_array_equal(neighbors.indices, indices)
    np.testing.assert_array_equal(neighbors.tie_sums, [np.bincount(codes[tied, 0], minlength=3) for tied in tied_rows])


@pytest.mark.parametrize("metric", METRICS)
def test_sparse_and_dense_inputs_give_equal_results(compiled, monkeypatch, metric):
    monkeypatch.setattr("nearleaf.neighbors.sparse.ELEMENTS_PER_CHUNK", 100)
    random = np.random.default_rng(0)
    rows, labels = make_sparse_values(random, "counts", (400, 60)), random.integers(3, size=400)
    converters = np.asarray, sparse.csr_array
    models = [KNeighborsClassifier(metric=metric, ties="include").fit(convert(rows), labels) for convert in converters]
    models.append(pickle.loads(pickle.dumps(models[1])))
    for queries in (rows[:50] * 2, sparse.csr_array(rows[:50] * 2), None):
        for model in models[1:]:
            np.testing.assert_array_equal(model.kneighbors(queries), models[0].kneighbors(queries))
            np.testing.assert_array_equal(model.predict_proba(queries), models[0].predict_proba(queries))


def test_rows_with_disjoint_columns_tie_in_row_order(each_compile_mode):
    rows = sparse.csr_array(np.diag([0.3, 0.7, 0.0, 1.1, 0.9]))
    distances, indices = KNeighborsClassifier(4, metric="cosine").fit(rows, range(5)).kneighbors([[0, 0, 0, 2, 0]])
    assert (distances.tolist(), indices.tolist()) == ([[0, 1, 1, 1]], [[3, 0, 1, 2]])


def test_wide_sparse_matrix_is_not_densified(compiled):
    rows = sparse.random_array((2000, 200_000), density=1e-4, format="csr", rng=0)
    model = KNeighborsClassifier(1, metric="cosine", scale="standard", feature_weights=np.ones(200_000))
    model.fit(rows[:9], range(9)).predict(rows[:9])  # compiles
    tracemalloc.start()
    predicted = model.fit(rows, range(2000)).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted.tolist() == list(range(2000))
    assert peak < 2000 * 200_000 / 8


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 31)])
def test_scales_include_implicit_zeros(weights):
    rows = make_sparse_values(np.random.default_rng(0), "normal", (30, 6))
    rows[:, 0], rows[:, 1] = 1.7e9 + np.arange(30), 0.1
    deviations = np.sqrt(np.cov(rows.T, aweights=weights, ddof=0).diagonal())
    for scale, expected in (("standard", deviations), ("range", np.ptp(rows, axis=0))):
        expected[1] = 1
        np.testing.assert_allclose(compute_sparse_scales(sparse.csr_array(rows), weights, scale), expected, rtol=1e-6)


def test_unsupported_sparse_input_raises_input_error():
    rows = sparse.eye_array(5)
    with pytest.raises(InputError, match="'chebyshev' is not valid for sparse input"):
        KNeighborsClassifier(metric="chebyshev").fit(rows, range(5))
    with pytest.raises(InputError, match="column 'x1' has missing values"):
        KNeighborsClassifier().fit(rows, range(5)).predict([[0, np.nan, 0, 0, 0]])
