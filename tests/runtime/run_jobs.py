"""Run every kind of documented job with compiled kernels, and fail if any of them starts the compiler."""

import logging
import warnings
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import nearleaf
from nearleaf.runtime.jit import use_compile_mode

DTYPES = np.float64, np.float32, np.float16, np.uint8, np.int8, np.int64, np.bool_
METRICS = "euclidean", "manhattan", "cosine", "chebyshev", "hamming", "minkowski", "canberra"
TREE_NAMES = [name for name in nearleaf.__all__ if name.startswith(("C45", "ID3", "DecisionTree"))]

rng = np.random.default_rng(0)


def raise_on_compilation(record):
    assert "Compiling" not in record.getMessage(), "A kernel was not prebuilt for these argument types."
    return True


def make_rows(row_count, column_count, dtype=np.float64):
    """Return rows near a plane, so that the quantized engine projects them."""
    plane = rng.random((row_count, 2)) @ rng.random((2, column_count))
    return (60 * plane + rng.normal(size=plane.shape).clip(0)).astype(int if dtype is np.bool_ else dtype).astype(dtype)


def make_frame(row_count):
    frame = pd.DataFrame(make_rows(row_count, 3)).add_prefix("x").mask(rng.random((row_count, 3)) < 0.1)
    return frame.assign(color=rng.choice(["red", "green", "blue", None], row_count))


def iterate_layouts(rows):
    read_only = rows.copy()
    read_only.flags.writeable = False
    yield from (rows, read_only, np.asfortranarray(rows), rows.repeat(2, axis=1)[:, ::2])


def run_model(model, X, directory=None, **fit_params):
    model.fit(X, rng.integers(3, size=X.shape[0]), **fit_params)
    if directory:
        nearleaf.save(model, directory / "model.nearleaf")
        model = nearleaf.load(directory / "model.nearleaf")
    for queries in (X[:1], X[:400], X[:1]):
        model.predict(queries)
        model.predict_proba(queries)


def run_neighbor_jobs(directory):
    knn = nearleaf.KNeighborsClassifier
    for dtype, (column_count, algorithm) in product(DTYPES, [(3, "kd_tree"), (40, "brute")]):
        for rows in iterate_layouts(make_rows(1500, column_count, dtype)):
            run_model(knn(algorithm=algorithm, scale="standard"), rows)
        run_model(knn(), make_rows(20, 4, dtype).repeat(200, axis=0))
    for metric, algorithm in product(METRICS, ("auto", "kd_tree", "brute")):
        if metric != "canberra" or algorithm != "kd_tree":
            run_model(knn(metric=metric, algorithm=algorithm, p=3), make_rows(600, 10))
    for dtype in (np.float64, np.float32):
        run_model(knn(), rng.normal(size=(1000, 3072)).astype(dtype))
    knn().fit(rows := make_rows(8000, 300, np.float32), np.arange(8000) % 2).predict(rows)
    run_model(knn(n_neighbors=200), make_rows(300, 4))
    for metric, algorithm in product(("euclidean", "manhattan"), ("kd_tree", "brute")):
        run_model(knn(metric=metric, algorithm=algorithm, feature_weights="gain"), make_frame(1500), directory)
    for metric, dtype, offset in product(METRICS[:3], (np.float64, np.float32), (0, 1)):
        run_model(knn(metric=metric), csr_array(rng.poisson(0.3, (200, 30)).astype(dtype) * (1 - 2 * offset)))
    for make_matrix in (np.asarray, csr_array):
        run_model(knn(metric="precomputed"), make_matrix(rng.random((100, 100))))
    for X in (make_frame(600), make_rows(600, 8)):
        run_model(nearleaf.KNeighborsClassifierCV(), X, directory)


def run_search_jobs(directory):
    for rows in (make_rows(1500, 3), make_rows(1500, 40, np.float32), csr_array(make_rows(200, 10))):
        index = nearleaf.NearestNeighbors(radius=3).fit(rows)
        index.partial_fit(rows[:50])
        index.remove_rows([0, 1])
        index.kneighbors(rows[:400])
        index.radius_neighbors(rows[:400])
        nearleaf.KNeighborsRegressor().fit(rows, rng.random(rows.shape[0])).predict(rows[:400])


def run_tree_jobs(directory):
    for name in TREE_NAMES:
        make_tree = getattr(nearleaf, name)
        for dtype in DTYPES[: 1 if name.endswith("CV") else None]:
            for rows in iterate_layouts(make_rows(200, 4, dtype)):
                run_model(make_tree(), rows)
        run_model(make_tree(), make_frame(300), directory, sample_weight=rng.random(300))


def run_workflow_jobs(directory):
    make_frame(400).assign(label=rng.choice(["yes", "no"], 400)).to_csv(path := directory / "table.csv", index=False)
    result = nearleaf.train_model(path, target="label")
    nearleaf.predict_file(result.model, path, directory / "predictions.csv")


if __name__ == "__main__":
    logging.getLogger("nearleaf").addFilter(raise_on_compilation)
    warnings.simplefilter("ignore")
    with use_compile_mode("always"), TemporaryDirectory() as name:
        for run_jobs in (run_neighbor_jobs, run_search_jobs, run_tree_jobs, run_workflow_jobs):
            run_jobs(Path(name))
