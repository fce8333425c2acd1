"""High-dimensional k-NN: Euclidean, Manhattan and cosine metrics, edge cases, single queries and memory.

The "AVX2" cases run in a subprocess in which all libraries are restricted to AVX2.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from benchmarks import data
from benchmarks.data import Workload
from benchmarks.harness import NEARLEAF_NAME, ResultTable, compare_runtimes, format_megabytes, measure_peak_memory
from benchmarks.knn_peers import AVX2_ONLY, bind_fit_search, count_mismatches, fit_nearleaf, get_peers
from nearleaf.runtime.cache import select_cpu_level

TRIAL_QUERY_COUNT = 1000
MAX_TRIAL_SLOWDOWN = 1.3  # a peer this many times slower than the fastest in the trial run is excluded


class Case(NamedTuple):
    name: str
    make_workload: Callable[[], Workload]
    k: int = 5
    metric: str = "euclidean"
    goal: float | None = None  # None: 5 with VNNI, else 3


def make_case(distribution, rows, columns, dtype, k, metric="euclidean", goal=None, queries=10_000) -> Case:
    return Case(distribution, partial(data.make_workload, distribution, rows, columns, queries, dtype), k, metric, goal)


def make_edge_case(distribution, k=5, queries=2000) -> Case:
    return make_case(distribution, 50_000, 48, np.float64, k, goal=1, queries=queries)


FASHION = Case("Fashion-MNIST", data.load_fashion_mnist, goal=5)
SECTIONS = {
    "Euclidean": [
        make_case("Gaussian", 50_000, 16, np.float32, 1),
        make_case("Gaussian", 200_000, 16, np.float32, 5),
        make_case("Gaussian", 50_000, 32, np.float64, 20),
        make_case("Gaussian", 100_000, 128, np.float32, 5),
        make_case("clustered", 100_000, 16, np.float64, 20),
        make_case("clustered", 50_000, 128, np.float32, 5),
        make_case("log-normal", 100_000, 16, np.float32, 10),
        make_case("log-normal", 50_000, 128, np.float64, 20),
        FASHION,
        Case("standardized Fashion-MNIST", partial(data.load_fashion_mnist, standardized=True), 10),
    ],
    "Manhattan and cosine": [
        make_case("Gaussian", 50_000, 16, np.float32, 5, "manhattan", 3),
        make_case("log-normal", 50_000, 64, np.float64, 10, "manhattan", 3),
        make_case("Gaussian", 100_000, 128, np.float32, 5, "cosine"),
        make_case("clustered", 50_000, 32, np.float64, 10, "cosine"),
    ],
    "Edge cases": [
        *map(make_edge_case, ["timestamped", "one wide column", "heavy-tailed", "binary", "duplicated", "drifting"]),
        make_edge_case("Gaussian", k=500),
        make_edge_case("Gaussian", queries=100),
    ],
}
AVX2_CASES = [
    make_case("Gaussian", 200_000, 16, np.float32, 5),
    make_case("Gaussian", 50_000, 128, np.float32, 20),
    make_case("clustered", 50_000, 64, np.float64, 5),
    make_case("log-normal", 50_000, 32, np.float32, 5),
    FASHION,
]


def select_functions(workload: Workload, case: Case) -> dict[str, Callable[[], np.ndarray]]:
    """Return nearleaf and the peers within MAX_TRIAL_SLOWDOWN of the fastest peer on TRIAL_QUERY_COUNT queries."""
    libraries = {NEARLEAF_NAME: fit_nearleaf, **get_peers(workload.train.shape[1], case.metric, len(workload.train))}
    sample = workload._replace(queries=workload.queries[:TRIAL_QUERY_COUNT])
    trial = compare_runtimes(
        {name: bind_fit_search(peer, sample, case.k, case.metric) for name, peer in libraries.items()}, repeat_count=1
    )
    selected = [
        name
        for name, seconds in trial.seconds.items()
        if seconds < MAX_TRIAL_SLOWDOWN * trial.seconds[trial.fastest_peer]
        or name == "faiss Panorama"  # its build dominates the trial, but not the full job
    ]
    return {
        name: bind_fit_search(libraries[name], workload, case.k, case.metric) for name in [NEARLEAF_NAME, *selected]
    }


def run_section(title: str, cases: list[Case], name_filter: str) -> None:
    results = ResultTable(f"{title}: fit plus search")
    default_goal = 5 if "vnni" in select_cpu_level().name else 3
    for case in cases:
        if name_filter in f"{title} {case.name} {case.metric}":
            workload = case.make_workload()
            comparison = compare_runtimes(select_functions(workload, case), repeat_count=2)
            check_neighbors(workload, comparison.outputs[NEARLEAF_NAME], case.metric)
            description = {
                "table": case.name,
                "shape": workload.shape,
                "type": workload.train.dtype,
                "metric": case.metric,
            }
            results.add_row(**description, k=case.k, **comparison.format_cells(case.goal or default_goal))


def check_neighbors(workload: Workload, indices: np.ndarray, metric: str = "euclidean") -> None:
    if mismatch_count := count_mismatches(workload, indices, metric, sample=10):
        sys.exit(f"{mismatch_count} of the sampled queries were given the wrong neighbors.")


def measure_single_queries() -> None:
    workload = data.make_workload("correlated", 100_000, 384, 60)

    def bind_single_queries(search: Callable[[np.ndarray], np.ndarray]) -> Callable[[], np.ndarray]:
        rows = cycle(workload.queries[:, None])
        return lambda: search(next(rows))

    libraries = {NEARLEAF_NAME: fit_nearleaf, **get_peers(384)}
    searches = {name: peer(workload.train, workload.labels, 5, "euclidean") for name, peer in libraries.items()}
    comparison = compare_runtimes(
        {name: bind_single_queries(search) for name, search in searches.items()}, call_count=20
    )
    check_neighbors(workload, np.vstack([searches[NEARLEAF_NAME](row) for row in workload.queries[:, None]]))
    ResultTable("One row at a time, from a fitted model").add_row(table="100,000 x 384", **comparison.format_cells(3))


def measure_memory() -> None:
    results = ResultTable("Peak memory of a search, beyond the model's copy of the rows")
    for name, make in [("Gaussian", partial(data.make_workload, "Gaussian", 200_000, 128, 10_000)), FASHION[:2]]:
        workload = make()
        bind_fit_search(fit_nearleaf, workload, 5)()  # compiles
        extra = measure_peak_memory(
            partial(fit_nearleaf(workload.train, workload.labels, 5, "euclidean"), workload.queries)
        )
        results.add_row(
            table=name,
            shape=workload.shape,
            memory=format_megabytes(extra),
            **{"per value": f"{extra / workload.train.size:.2f} B"},
        )


def run_avx2_section(name_filter: str) -> None:
    run_section("AVX2 only", AVX2_CASES, name_filter)


def main(name_filter: str = "") -> None:
    for title, cases in SECTIONS.items():
        run_section(title, cases, name_filter)
    if name_filter in "one row":
        measure_single_queries()
    if name_filter in "memory":
        measure_memory()
    if "vnni" in select_cpu_level().name:
        program = f"from benchmarks.euclidean import run_avx2_section; run_avx2_section({name_filter!r})"
        subprocess.run([sys.executable, "-c", program], env=os.environ | AVX2_ONLY, check=True)
