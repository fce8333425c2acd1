"""The first fit and prediction in a fresh process, with imports excluded and an empty kernel cache.

Kernels come from the installation. An editable one has none, so `warmup` first builds the files that a wheel holds.
"""

import json
import os
import subprocess
import sys
from importlib import import_module
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks.harness import ResultTable, format_duration

ROW_COUNTS = 100, 1000, 5000, 20_000, 100_000
COLUMN_COUNT = 20
REPEAT_COUNT = 3
MAX_SECONDS_BEHIND = 0.3
MIN_ROWS_FOR_RATIO, MIN_RATIO = 100_000, 4
MAX_SECONDS_TO_REPEAT = 2.0

_SKLEARN_TREE = "sklearn.tree", "DecisionTreeClassifier"
MODELS = {  # for nearleaf, then for scikit-learn: the module, the class and its parameters
    "k-NN": (("nearleaf", "KNeighborsClassifier", {}), ("sklearn.neighbors", "KNeighborsClassifier", {"n_jobs": -1})),
    "C4.5": (("nearleaf", "C45Classifier", {}), (*_SKLEARN_TREE, {"criterion": "entropy"})),
    "CART, pruned": (
        ("nearleaf", "DecisionTreeClassifier", {"ccp_alpha": 1e-4}),
        (*_SKLEARN_TREE, {"ccp_alpha": 1e-4}),
    ),
}


def time_first_call(module: str, class_name: str, params: dict, row_count: int) -> tuple[float, float]:
    """Fit on `row_count` rows and predict a fifth as many. Return the seconds and the accuracy."""
    estimator_class, random = getattr(import_module(module), class_name), np.random.default_rng(0)
    X = random.normal(size=(row_count + row_count // 5, COLUMN_COUNT))
    y = (X[:, 0] * X[:, 1] + X[:, 2:5].sum(axis=1) + random.normal(scale=0.5, size=len(X)) > 0).astype(int)
    start = perf_counter()
    predictions = estimator_class(**params).fit(X[:row_count], y[:row_count]).predict(X[row_count:])
    return perf_counter() - start, float(np.mean(predictions == y[row_count:]))


def run_fresh_process(model: tuple[str, str, dict], row_count: int, environment: dict[str, str]) -> tuple[float, float]:
    program = f"from benchmarks.first_call import *; print(json.dumps(time_first_call(*{model!r}, {row_count})))"
    process = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True)
    if b"Compiling" in process.stderr:
        raise RuntimeError(f"{model} started the compiler on {row_count} rows.")
    return json.loads(process.stdout)


def measure_models(name_filter: str, environment: dict[str, str]) -> None:
    results = ResultTable("First call in a fresh process: fit, then predict a fifth as many rows")
    for name, models in MODELS.items():
        for row_count in (count for count in ROW_COUNTS if name_filter in f"{name}, {count:,} rows"):
            runs: list[list[tuple[float, float]]] = [[], []]
            for _ in range(REPEAT_COUNT):
                for model, model_runs in zip(models, runs, strict=True):
                    if not model_runs or model_runs[0][0] < MAX_SECONDS_TO_REPEAT:
                        model_runs.append(run_fresh_process(model, row_count, environment))
            (seconds, accuracy), (peer_seconds, peer_accuracy) = map(min, runs)
            if row_count >= MIN_ROWS_FOR_RATIO:
                goal, is_met = f"{MIN_RATIO}x", peer_seconds >= MIN_RATIO * seconds
            else:
                goal, is_met = f"within {MAX_SECONDS_BEHIND} s", seconds <= peer_seconds + MAX_SECONDS_BEHIND
            results.add_row(
                model=name,
                rows=f"{row_count:,}",
                nearleaf=format_duration(seconds),
                **{"scikit-learn": format_duration(peer_seconds)},
                ratio=f"{peer_seconds / seconds:.1f}x",
                accuracies=f"{accuracy:.3f}, {peer_accuracy:.3f}",
                goal=goal + ("" if is_met else " **missed**"),
            )


def main(name_filter: str) -> None:
    import nearleaf
    from nearleaf.runtime.cache import PREBUILT_DIRECTORY

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with TemporaryDirectory() as directory:
        if PREBUILT_DIRECTORY.is_dir():
            environment["NUMBA_CACHE_DIR"] = directory
        else:
            nearleaf.warmup()
        measure_models(name_filter, environment)
