"""The exact k-NN of other libraries, each with its fastest parameters, and a correctness check.

A peer is a function of (train, labels, k, metric) that returns a function from queries to neighbor indices.
Import this module before faiss.
"""

import logging
import os
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.data import Workload
from nearleaf.runtime.threads import count_usable_cores

Search = Callable[[np.ndarray], np.ndarray]
Peer = Callable[[np.ndarray, np.ndarray, int, str], Search]

MAX_TREE_COLUMNS = 12  # beyond this, the peers' trees are many times slower than their brute force
MIN_BRUTE_COLUMNS = 6  # and below this, the reverse
MIN_PANORAMA_COLUMNS, PANORAMA_COLUMNS_PER_LEVEL = 256, 28

# Environment variables that restrict numba and the peers that support it to AVX2.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def _choose_blas_kernel() -> None:
    """faiss bundles an OpenBLAS too old to know new CPUs, on which it would fall back to a slow kernel."""
    import llvmlite.binding

    features = llvmlite.binding.get_host_cpu_features()
    if features.get("avx2") and not AVX2_ONLY.items() <= os.environ.items():
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if features.get("avx512bw") else "Haswell"


_choose_blas_kernel()


def _fit_estimator(estimator: type, algorithm: str, train: np.ndarray, labels: np.ndarray, k: int, metric: str):
    jobs = (
        None if algorithm == "brute" and metric != "cosine" else count_usable_cores()
    )  # brute force has its own threads
    fitted = estimator(k, algorithm=algorithm, metric=metric, n_jobs=jobs).fit(train, labels)
    return partial(fitted.kneighbors, return_distance=False)


def fit_sklearn(algorithm: str, train: np.ndarray, labels: np.ndarray, k: int, metric: str) -> Search:
    from sklearn.neighbors import KNeighborsClassifier

    return _fit_estimator(KNeighborsClassifier, algorithm, train, labels, k, metric)


def fit_intelex(algorithm: str, train: np.ndarray, labels: np.ndarray, k: int, metric: str) -> Search:
    from sklearnex.neighbors import KNeighborsClassifier

    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    return _fit_estimator(KNeighborsClassifier, algorithm, train, labels, k, metric)


def fit_faiss(train: np.ndarray, labels: np.ndarray, k: int, metric: str) -> Search:
    """faiss works in float32 whatever it is given."""
    import faiss

    def prepare_rows(rows: np.ndarray) -> np.ndarray:
        if metric != "cosine":
            return np.ascontiguousarray(rows, np.float32)
        rows = rows.astype(np.float32)
        faiss.normalize_L2(rows)
        return rows

    metric_types = {
        "euclidean": faiss.METRIC_L2,
        "manhattan": faiss.METRIC_L1,
        "chebyshev": faiss.METRIC_Linf,
        "cosine": faiss.METRIC_INNER_PRODUCT,
    }
    rows = prepare_rows(train)
    return lambda queries: faiss.knn(prepare_rows(queries), rows, k, metric_types[metric])[
        1
    ]  # unlike an index, copies nothing


def fit_panorama(train: np.ndarray, labels: np.ndarray, k: int, metric: str) -> Search:
    """faiss's Panorama index prunes by leading coordinates, so the rows are first rotated onto principal components."""
    import faiss

    rows, column_count = np.ascontiguousarray(train, np.float32), train.shape[1]
    rotation = faiss.PCAMatrix(column_count, column_count)
    rotation.train(rows[:: max(1, len(rows) // (10 * column_count))])
    index = faiss.IndexFlatL2Panorama(column_count, column_count // PANORAMA_COLUMNS_PER_LEVEL)
    index.add(rotation.apply(rows))
    return lambda queries: index.search(rotation.apply(np.ascontiguousarray(queries, np.float32)), k)[1]


def fit_ckdtree(train: np.ndarray, labels: np.ndarray, k: int, metric: str) -> Search:
    from scipy.spatial import cKDTree

    tree = cKDTree(train, balanced_tree=False, compact_nodes=False)
    power = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[metric]
    return lambda queries: tree.query(queries, k, p=power, workers=count_usable_cores())[1].reshape(-1, k)


def fit_pykdtree(train: np.ndarray, labels: np.ndarray, k: int, metric: str) -> Search:
    from pykdtree.kdtree import KDTree

    tree = KDTree(train)
    return lambda queries: tree.query(queries, k)[1].reshape(-1, k)


def get_peers(column_count: int, metric: str = "euclidean", row_count: int = 0) -> dict[str, Peer]:
    """Return the peers that can be the fastest for `column_count`, `metric` and `row_count`."""
    from importlib.util import find_spec

    peers: dict[str, Peer] = {}
    if column_count >= MIN_BRUTE_COLUMNS or metric == "cosine":
        peers["intelex"] = partial(fit_intelex, "brute")
        peers["faiss"] = fit_faiss
        peers["scikit-learn"] = partial(fit_sklearn, "brute")
    if metric == "euclidean" and MIN_PANORAMA_COLUMNS <= column_count <= row_count:
        peers["faiss Panorama"] = fit_panorama
    if column_count <= MAX_TREE_COLUMNS and metric != "cosine":
        if metric == "euclidean":
            peers["pykdtree"] = fit_pykdtree
            peers["intelex tree"] = partial(fit_intelex, "kd_tree")
        peers["cKDTree"] = fit_ckdtree
        peers["scikit-learn tree"] = partial(fit_sklearn, "kd_tree")
    return {name: peer for name, peer in peers.items() if "intelex" not in name or find_spec("sklearnex")}


def fit_nearleaf(train: np.ndarray, labels: np.ndarray, k: int, metric: str) -> Search:
    from nearleaf import KNeighborsClassifier

    return partial(KNeighborsClassifier(k, metric=metric).fit(train, labels).kneighbors, return_distance=False)


def bind_fit_search(peer: Peer, workload: Workload, k: int, metric: str = "euclidean") -> Callable[[], np.ndarray]:
    """Return a function without arguments that fits and searches, for `compare_runtimes`."""
    return lambda: peer(workload.train, workload.labels, k, metric)(workload.queries)


def count_mismatches(workload: Workload, indices: np.ndarray, metric: str = "euclidean", sample: int = 40) -> int:
    """Return the number of sampled queries whose `indices` are not the nearest rows by SciPy's float64 distances."""
    from scipy.spatial.distance import cdist

    sampled = np.linspace(0, len(workload.queries) - 1, min(sample, len(workload.queries))).astype(int)
    distances = cdist(workload.queries[sampled], workload.train, {"manhattan": "cityblock"}.get(metric, metric))
    expected = np.sort(distances, axis=1)[:, : indices.shape[1]]
    actual = np.take_along_axis(distances, indices[sampled].astype(np.intp), axis=1)
    has_duplicates = (np.diff(np.sort(indices[sampled], axis=1)) == 0).any(axis=1)
    close = np.isclose(actual, expected, rtol=1e-12, atol=1e-14 if metric == "cosine" else 0)
    return int((has_duplicates | ~close.all(axis=1)).sum())
