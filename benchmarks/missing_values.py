"""The cost of missing values: Manhattan search and tuning with 25% of the values missing, against complete rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.data import make_workload
from benchmarks.harness import NEARLEAF_NAME, ResultTable, compare_runtimes, format_duration
from nearleaf import KNeighborsClassifier, KNeighborsClassifierCV

MISSING_FRACTION = 0.25


def search_rows(rows: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> object:
    return KNeighborsClassifier(metric="manhattan").fit(rows, labels).kneighbors(queries)


def tune_model(rows: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> object:
    return KNeighborsClassifierCV().fit(rows, labels)


# The job, the shape (rows, columns, queries), and the largest ratio that meets the goal.
CASES: dict[str, tuple[Callable[..., object], tuple[int, int, int], float]] = {
    "search, 4 columns": (search_rows, (50_000, 4, 5_000), 5),
    "search, 10 columns": (search_rows, (50_000, 10, 5_000), 5),
    "search, 32 columns": (search_rows, (50_000, 32, 5_000), 5),
    "search, 128 columns": (search_rows, (20_000, 128, 5_000), 5),
    "tuning, 2,000 rows": (tune_model, (2_000, 20, 0), 3),
    "tuning, 10,000 rows": (tune_model, (10_000, 20, 0), 3),
}


def mask_values(matrix: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(len(matrix)).random(matrix.shape) < MISSING_FRACTION, np.nan, matrix)


def main(name_filter: str = "") -> None:
    table = ResultTable("k-NN with 25% of the values missing, against complete rows")
    for name, (run_job, shape, goal) in CASES.items():
        if name_filter not in name:
            continue
        rows, _, queries = make_workload("Gaussian", *shape, np.float64)
        labels = rows[:, 0] + rows[:, 1] + np.random.default_rng(1).standard_normal(len(rows)) > 0
        jobs = {
            NEARLEAF_NAME: partial(run_job, mask_values(rows), labels, mask_values(queries)),
            "complete": partial(run_job, rows, labels, queries),
        }
        seconds = compare_runtimes(jobs).seconds
        ratio = seconds[NEARLEAF_NAME] / seconds["complete"]
        table.add_row(
            job=name,
            shape=f"{shape[0]:,} x {shape[1]}" + (f", {shape[2]:,} queries" if shape[2] else ""),
            complete=format_duration(seconds["complete"]),
            missing=format_duration(seconds[NEARLEAF_NAME]),
            ratio=f"{ratio:.1f}x",
            goal=f"at most {goal}x" + ("" if ratio <= goal else " **missed**"),
        )
