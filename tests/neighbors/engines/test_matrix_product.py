"""The matrix-product engine equals the scan on tables large enough for its groups, and discards most rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.neighbors.dense import DenseIndex
from nearleaf.neighbors.engines import matrix_product
from nearleaf.neighbors.engines.refinement import Refiner
from nearleaf.neighbors.metrics.column_metric import fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from nearleaf.neighbors.results import TieReducer
from nearleaf.runtime.jit import use_compile_mode
from nearleaf.runtime.policy import compile_policy
from nearleaf.runtime.threads import count_usable_cores
from tests.neighbors.test_dense import DISTRIBUTIONS


def make_near_ties(random, shape):
    """Return two distant clusters, within which float32 cannot order the distances."""
    return random.integers(2, size=(shape[0], 1)) + random.normal(size=shape) * 10.0 ** random.uniform(-8, -2)


def make_index(rows, algorithm, name="euclidean"):
    return DenseIndex(rows, fit_column_metric(name, LocalRows(rows, None)), algorithm, is_deduplicated=True)


@given(st.integers(0, 2**32), st.sampled_from([*DISTRIBUTIONS.values(), *[make_near_ties] * 4]))
def test_search_equals_scan(monkeypatch, seed, distribution):
    monkeypatch.setattr(matrix_product, "MAX_CANDIDATE_FRACTION", 1)
    monkeypatch.setattr(matrix_product, "SCORES_PER_BATCH", 1)
    monkeypatch.setattr(matrix_product, "COLUMNS_PER_BLOCK", 20)
    random = np.random.default_rng(seed)
    table = distribution(random, (random.choice([90, 700]), random.choice([1, 3, 40])))
    if random.random() < 0.4:
        table = table.clip(-1e38, 1e38).astype(np.float32)
    queries, rows, k, name = (
        table[:20],
        table[20:],
        int(random.choice([1, 2, 9])),
        random.choice(["euclidean", "cosine"]),
    )
    reducer = TieReducer(np.arange(len(rows))[:, None] % 5, None, 5)
    with use_compile_mode("never"):
        actual = make_index(rows, "matrix_product", name).search(queries, k, tie_reducer=reducer)
        expected = make_index(rows, "scan", name).search(queries, k, tie_reducer=reducer)
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-200, 0), (1e200, 0), (1, 1e9)])
def test_few_rows_are_refined_at_any_scale(monkeypatch, scale, offset):
    table = np.random.default_rng(0).normal(size=(3050, 30)) * scale + offset
    pair_counts = []
    monkeypatch.setattr(Refiner, "select_neighbors", lambda self, queries, rows: pair_counts.append(len(rows)))
    with use_compile_mode("never"):
        make_index(table[50:], "matrix_product").search(table[:50], 5)
    assert 50 * 5 <= sum(pair_counts) <= 50 * 8


@pytest.mark.parametrize(("name", "expected"), [("euclidean", "matrix_product"), ("manhattan", "scan")])
def test_medium_job_uses_numpy_without_machine_code(monkeypatch, name, expected):
    monkeypatch.setattr(compile_policy, "mode", "never")
    rows = np.random.default_rng(0).normal(size=(4000, 20))
    assert make_index(rows, "auto", name).plan_search(rows[:800], 5, count_usable_cores()).engine_name == expected
