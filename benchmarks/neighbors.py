"""Graphs, regression and radius search against the peers; and updates, start-up and memory in a server."""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import knn_peers
from benchmarks.data import make_workload
from benchmarks.harness import (
    NEARLEAF_NAME,
    Comparison,
    ResultTable,
    compare_runtimes,
    format_duration,
    format_megabytes,
)
from nearleaf import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, NearleafWarning, save
from nearleaf.runtime.threads import count_usable_cores

K = 10
RADIUS_NEIGHBOR_COUNT = 30  # of the median query
# (distribution, rows, columns, queries)
GRAPH_CASES = ("Gaussian", 100_000, 3, 50_000), ("clustered", 50_000, 64, 5_000)
RADIUS_CASES = (
    ("uniform", 200_000, 2, 50_000),
    ("Gaussian", 100_000, 3, 50_000),
    ("Gaussian", 100_000, 8, 5_000),
    ("Gaussian", 100_000, 16, 5_000),
    ("clustered", 100_000, 64, 3_000),
    ("Gaussian", 50_000, 384, 2_000),
)
SERVER_SHAPE = 100_000, 384
UPDATE_COUNT, QUERY_COUNT = 2_000, 100

WORKER_SCRIPT = """
import json, os, re, sys, time, numpy as np
from nearleaf import load

def get_private_bytes():
    return 1024 * int(re.search(r"Private_Dirty: +(\\d+)", open("/proc/self/smaps_rollup").read())[1])

def measure_queries():
    times = []
    for query in queries:
        start = time.perf_counter()
        model.kneighbors(query)
        times.append(time.perf_counter() - start)
    return [float(np.median(times)), max(times)]

queries, before = np.load(sys.argv[2])[:, None], get_private_bytes()
model = load(sys.argv[1], mmap=True).build_index()
print(json.dumps([*measure_queries(), get_private_bytes() - before]), flush=True)
if not os.fork():
    before = get_private_bytes()
    print(json.dumps([*measure_queries(), get_private_bytes() - before]), flush=True)
    os._exit(0)
os.wait()
"""


def _describe_case(distribution: str, row_count: int, column_count: int, query_count: int) -> str:
    return f"{distribution} {row_count:,} x {column_count}, {query_count:,} queries"


def measure_graphs() -> None:
    from sklearn import neighbors

    table = ResultTable(f"Fit and query with k = {K}, against scikit-learn's class of the same name")
    for case in GRAPH_CASES:
        train, labels, queries = make_workload(*case)
        options = {"n_neighbors": K, "n_jobs": count_usable_cores()}
        for estimator_class, method in [
            (KNeighborsClassifier, "predict"),
            (KNeighborsRegressor, "predict"),
            (NearestNeighbors, "kneighbors_graph"),
        ]:
            classes = {NEARLEAF_NAME: estimator_class, "scikit-learn": getattr(neighbors, estimator_class.__name__)}
            run = partial(_fit_and_query, method=method, train=train, labels=labels, queries=queries)
            comparison = compare_runtimes({name: partial(run, each(**options)) for name, each in classes.items()}, 2)
            task = f"{estimator_class.__name__}.{method}"
            table.add_row(case=_describe_case(*case), task=task, **comparison.format_cells())


def _fit_and_query(estimator, method: str, train: np.ndarray, labels: np.ndarray, queries: np.ndarray):
    return getattr(estimator.fit(train, labels), method)(queries)


def _search_estimator(estimator, train: np.ndarray, queries: np.ndarray) -> int:
    return sum(map(len, estimator.fit(train).radius_neighbors(queries)[1]))


def _search_scipy(train: np.ndarray, queries: np.ndarray, radius: float) -> int:
    from scipy.spatial import KDTree

    tree = KDTree(train, balanced_tree=False)
    return sum(map(len, tree.query_ball_point(queries, radius, workers=count_usable_cores(), return_sorted=False)))


def _search_faiss(train: np.ndarray, queries: np.ndarray, radius: float) -> int:
    import faiss

    index = faiss.IndexFlatL2(train.shape[1])
    index.add(train)
    return len(index.range_search(queries, radius**2)[2])


def measure_radius_search() -> None:
    from sklearn import neighbors

    table = ResultTable("Fit and radius search. The peers' results are unsorted, and SciPy's have no distances")
    for case in RADIUS_CASES:
        train, _, queries = make_workload(*case)
        radius = float(
            np.median(NearestNeighbors().fit(train).kneighbors(queries[:200], RADIUS_NEIGHBOR_COUNT)[0][:, -1])
        )
        make_peer = partial(neighbors.NearestNeighbors, radius=radius, n_jobs=count_usable_cores())
        estimators, functions = {NEARLEAF_NAME: NearestNeighbors(radius=radius)}, {}
        if train.shape[1] <= knn_peers.MAX_TREE_COLUMNS:
            estimators["scikit-learn kd-tree"] = make_peer(algorithm="kd_tree")
            functions["SciPy"] = partial(_search_scipy, train, queries, radius)
        if train.shape[1] >= knn_peers.MIN_BRUTE_COLUMNS:
            estimators["scikit-learn brute"] = make_peer(algorithm="brute")
            functions["faiss"] = partial(_search_faiss, train, queries, radius)
        functions |= {name: partial(_search_estimator, each, train, queries) for name, each in estimators.items()}
        comparison = compare_runtimes(functions, 2)
        count = comparison.outputs[NEARLEAF_NAME]
        np.testing.assert_allclose(list(comparison.outputs.values()), count, rtol=1e-3)  # faiss rounds to float32
        cells = comparison.format_cells(3 if train.shape[1] >= 16 else 2)
        table.add_row(case=_describe_case(*case), **{"neighbors a query": f"{count / len(queries):.0f}"}, **cells)


def _time_calls(function, arguments) -> float:
    start = time.perf_counter()
    for argument in arguments:
        function(argument)
    return (time.perf_counter() - start) / len(arguments)


def measure_updates() -> None:
    import faiss

    train, labels, added = make_workload("Gaussian", *SERVER_SHAPE, UPDATE_COUNT + 2 * QUERY_COUNT)
    added, queries = added[:UPDATE_COUNT, None], added[UPDATE_COUNT:].reshape(QUERY_COUNT, 2, 1, -1)
    model, flat = KNeighborsClassifier(K).fit(train, labels).build_index(), faiss.IndexFlatL2(train.shape[1])
    flat.add(train)
    flat.add(added[:, 0])
    table = ResultTable("One row at a time in {:,} x {}, after `build_index`".format(*SERVER_SHAPE))
    removed = np.random.default_rng(0).permutation(len(train))[: UPDATE_COUNT + QUERY_COUNT].tolist()
    for name, seconds in [
        ("partial_fit", _time_calls(lambda row: model.partial_fit(row, labels[:1]), added)),
        ("remove_rows", _time_calls(model.remove_rows, removed[:UPDATE_COUNT])),
    ]:
        goal = "1 ms" + ("" if seconds < 1e-3 else " **missed**")
        table.add_row(
            operation=f"`{name}`, mean of {UPDATE_COUNT:,}",
            **{NEARLEAF_NAME: format_duration(seconds), "fastest peer": "", "ratio": "", "goal": goal},
        )
    seconds = 0.0
    for (row, query), index in zip(queries, removed[UPDATE_COUNT:], strict=True):
        model.partial_fit(row, labels[:1]).remove_rows(index)
        seconds += _time_calls(model.kneighbors, [query]) / QUERY_COUNT
    peer_seconds = _time_calls(partial(flat.search, k=K), queries[:, 1])
    comparison = Comparison({NEARLEAF_NAME: seconds, "faiss": peer_seconds}, {})
    table.add_row(operation="a query after each pair of updates", **comparison.format_cells(2))


def measure_workers() -> None:
    train, _, queries = make_workload("Gaussian", *SERVER_SHAPE, 2 * QUERY_COUNT)
    table = ResultTable("A mapped model of {:,} x {}, after `build_index`".format(*SERVER_SHAPE))
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore", category=NearleafWarning):
        model_path, query_path = Path(directory, "model.nearleaf"), Path(directory, "queries.npy")
        np.save(query_path, queries)
        for dtype in (np.float32, np.float16):
            save(NearestNeighbors(n_neighbors=K).fit(train.astype(dtype)), model_path)
            output = subprocess.check_output([sys.executable, "-c", WORKER_SCRIPT, model_path, query_path], text=True)
            size = model_path.stat().st_size
            for worker, line in zip(("loads the file itself", "forked"), output.splitlines(), strict=True):
                median, slowest, private_bytes = json.loads(line)
                cells = {
                    "private memory": f"{format_megabytes(private_bytes)} ({private_bytes / size:.0%})",
                    "median query": format_duration(median),
                    "slowest query": format_duration(slowest),
                }
                table.add_row(file=f"{dtype.__name__}, {format_megabytes(size)}", worker=worker, **cells)


SECTIONS = {
    "graphs": measure_graphs,
    "radius": measure_radius_search,
    "updates": measure_updates,
    "workers": measure_workers,
}


def main(name_filter: str = "") -> None:
    for name, measure in SECTIONS.items():
        if name_filter in name:
            measure()
