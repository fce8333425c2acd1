"""Searches under threads, forks and interrupts, and on arrays of every dtype and memory layout."""

import _thread
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nearleaf.neighbors.dense import DenseIndex
from nearleaf.neighbors.metrics.column_metric import fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from nearleaf.runtime.progress import progress_listener

ROWS = np.random.default_rng(0).integers(256, size=(30_000, 4)).astype(np.float64)
QUERIES = ROWS[:600] + 1

pytestmark = pytest.mark.usefixtures("compiled")


def make_index(rows, algorithm="kd_tree"):
    return DenseIndex(rows, fit_column_metric("euclidean", LocalRows(rows)), algorithm)


def find_neighbors(index):
    return [array.tolist() for array in index.search(QUERIES, 5, thread_count=2)[:2]]


@pytest.fixture(scope="module")
def expected():
    return find_neighbors(make_index(ROWS, "scan"))


def test_threads_can_share_unbuilt_index(expected):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(find_neighbors, [make_index(ROWS)] * 3)) == [expected] * 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_child_forked_during_build_can_search(expected):
    index, context = make_index(ROWS), multiprocessing.get_context("fork")
    assert find_neighbors(index) == expected
    results = context.Queue()
    child = context.Process(target=lambda: results.put(find_neighbors(index)), daemon=True)
    with index._get_lock():
        child.start()
    assert results.get(timeout=60) == expected
    child.join()


def test_pickled_index_returns_same_neighbors(expected):
    index = make_index(ROWS)
    assert find_neighbors(index) == find_neighbors(pickle.loads(pickle.dumps(index))) == expected


@pytest.mark.parametrize("algorithm", ["scan", "kd_tree"])
def test_keyboard_interrupt_stops_search_between_batches(algorithm):
    reports = []

    def raise_interrupt(label, completed, total):
        reports.append((completed, total))
        if completed == 1:
            _thread.interrupt_main()

    token = progress_listener.set(raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        make_index(ROWS, algorithm).search(np.tile(QUERIES, (1000, 1)), 1)
    progress_listener.reset(token)
    assert len(reports) <= 2 < reports[0][1]


@pytest.mark.parametrize("array_format", ["uint8", "float32", "Fortran", "memory map"])
def test_array_format_changes_neither_results_nor_memory_bound(expected, tmp_path, array_format):
    np.save(tmp_path / "rows.npy", ROWS)
    special_arrays = {"Fortran": np.asfortranarray(ROWS), "memory map": np.load(tmp_path / "rows.npy", mmap_mode="r")}
    rows = special_arrays[array_format] if array_format in special_arrays else ROWS.astype(array_format)
    assert find_neighbors(make_index(rows)) == expected
    index = make_index(rows)
    tracemalloc.start()
    index.search(QUERIES, 5)
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes < 3 * 8 * len(rows)


def test_empty_query_batch_returns_empty_result():
    assert make_index(ROWS).search(QUERIES[:0], 5).indices.shape == (0, 5)
