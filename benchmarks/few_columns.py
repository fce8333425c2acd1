"""Fit plus search below 16 columns, where kd-trees compete, and with the less common metrics."""

from functools import partial

import numpy as np

from benchmarks import data, knn_peers
from benchmarks.harness import NEARLEAF_NAME, ResultTable, compare_runtimes, format_megabytes, measure_peak_memory

FEW_COLUMNS = [  # distribution, rows, columns, queries, k, dtype
    ("Gaussian", 50_000, 2, 10_000, 1, np.float64),
    ("Gaussian", 50_000, 3, 10_000, 20, np.float32),
    ("uniform", 100_000, 2, 10_000, 5, np.float32),
    ("Gaussian", 1_000_000, 3, 200_000, 5, np.float32),
    ("uniform", 1_000_000, 2, 10_000, 5, np.float64),
    ("uniform", 100_000, 3, 200_000, 20, np.float64),
    ("Gaussian", 200_000, 5, 20_000, 10, np.float64),
    ("Gaussian", 200_000, 8, 10_000, 5, np.float32),
    ("Gaussian", 50_000, 12, 10_000, 20, np.float32),
    ("Gaussian", 100_000, 15, 10_000, 5, np.float64),
    ("clustered", 200_000, 6, 20_000, 5, np.float32),
    ("log-normal", 200_000, 4, 20_000, 5, np.float32),
    ("heavy-tailed", 200_000, 4, 20_000, 5, np.float64),
    ("timestamped", 200_000, 8, 20_000, 5, np.float64),
    ("drifting", 200_000, 10, 20_000, 5, np.float32),
    ("duplicated", 100_000, 4, 10_000, 5, np.float32),
]
LARGE_K = [("Gaussian", 100_000, 3, 5_000, 100, np.float32), ("Gaussian", 100_000, 3, 5_000, 500, np.float32)]
OTHER_METRICS = [  # metric, p, distribution, columns
    ("manhattan", 1, "Gaussian", 4),
    ("chebyshev", 2, "Gaussian", 4),
    ("chebyshev", 2, "Gaussian", 64),
    ("minkowski", 3, "Gaussian", 4),
    ("minkowski", 1.5, "Gaussian", 32),
    ("cosine", 2, "Gaussian", 4),
    ("hamming", 2, "binary", 64),
]


def select_peers(distribution: str, columns: int) -> dict[str, knn_peers.Peer]:
    """Return the competitive peers: no kd-trees from 10 Gaussian columns, no brute force where kd-trees prune well."""
    excluded = {"scikit-learn", "scikit-learn tree"}
    if distribution != "Gaussian":
        excluded |= {"intelex", "faiss"}
    elif columns >= 10:
        excluded |= {"pykdtree", "intelex tree", "cKDTree"}
    return {name: peer for name, peer in knn_peers.get_peers(columns).items() if name not in excluded}


def compare_with_peers(title: str, jobs: list[tuple], goal: float, name_filter: str) -> None:
    results = ResultTable(title)
    for distribution, rows, columns, queries, k, dtype in jobs:
        name = f"{distribution} {rows:,} x {columns}, {queries:,} queries, k = {k}, {np.dtype(dtype)}"
        if name_filter in name:
            workload = data.make_workload(distribution, rows, columns, queries, dtype)
            peers = {NEARLEAF_NAME: knn_peers.fit_nearleaf, **select_peers(distribution, columns)}
            functions = {peer: knn_peers.bind_fit_search(fit, workload, k) for peer, fit in peers.items()}
            comparison = compare_runtimes(functions, repeat_count=2 if columns > 4 else 4)
            assert not knn_peers.count_mismatches(workload, comparison.outputs[NEARLEAF_NAME]), name
            results.add_row(
                job=name,
                **comparison.format_cells(goal),
                memory=format_megabytes(measure_peak_memory(functions[NEARLEAF_NAME])),
            )


def compare_other_metrics(name_filter: str) -> None:
    from sklearn.neighbors import KNeighborsClassifier as SklearnClassifier

    from nearleaf import KNeighborsClassifier

    def compute_distances(estimator: type, workload: data.Workload, **params: object) -> np.ndarray:
        return estimator(n_jobs=-1, **params).fit(workload.train, workload.labels).kneighbors(workload.queries)[0]

    results = ResultTable("Other metrics, 20,000 rows and 1,000 queries")
    for metric, p, distribution, columns in OTHER_METRICS:
        label = f"{metric} p = {p}" if metric == "minkowski" else metric
        name = f"{label}, {distribution}, {columns} columns"
        if name_filter in name:
            search = partial(
                compute_distances,
                workload=data.make_workload(distribution, 20_000, columns, 1_000, np.float64),
                metric=metric,
                p=p,
            )
            comparison = compare_runtimes(
                {
                    NEARLEAF_NAME: partial(search, KNeighborsClassifier),
                    "scikit-learn": partial(search, SklearnClassifier),
                }
            )
            np.testing.assert_allclose(
                comparison.outputs[NEARLEAF_NAME], comparison.outputs["scikit-learn"], atol=1e-12
            )
            results.add_row(job=name, **comparison.format_cells(goal=1))


def main(name_filter: str = "") -> None:
    compare_with_peers("Under 16 columns, fit plus search", FEW_COLUMNS, 2.5, name_filter)
    compare_with_peers("Many neighbors", LARGE_K, 1, name_filter)
    compare_other_metrics(name_filter)
