"""C4.5 against scikit-learn, ydf and C5.0: fitting from a data frame, prediction, memory and edge cases.

The real tables are read from $NEARLEAF_REFERENCE_DIR/data. C5.0 runs if `Rscript` on the PATH has the package C50.
On the largest table, C5.0 and scikit-learn take minutes and are slower than ydf, so they run only with `trees:500,000`.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.harness import NEARLEAF_NAME, ResultTable, compare_runtimes, format_megabytes, measure_peak_memory
from benchmarks.tree_peers import fit_ydf, make_sklearn_tree, measure_c50_seconds
from nearleaf import C45Classifier

REAL_TABLES = ["adult.parquet", "connect-4.parquet", "letter.csv", "shuttle.csv", "poker-hand-train.csv"]
LARGE = "numeric 500,000"
ROWS_TO_CHECK = 5_000
MAX_ACCURACY_LOSS = 0.03  # relative to scikit-learn's tree; a larger loss fails the benchmark


def read_reference_table(name):
    path = Path(os.environ["NEARLEAF_REFERENCE_DIR"], "data", name)
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    table = table.astype({suit: str for suit in ("S1", "S2", "S3", "S4", "S5") if suit in table})
    return table.iloc[:, :-1], table.iloc[:, -1]


def make_numeric(rows, columns=20, classes=3):
    informative = max(10, (2 * classes).bit_length())
    X, y = make_classification(rows, columns, n_informative=informative, n_classes=classes, random_state=0)
    return pd.DataFrame(X).add_prefix("x"), pd.Series(y)


def convert_to_categories(table, column_count, category_count):
    """Bin the first `column_count` columns into `category_count` quantiles with shuffled names."""
    X, y = table()
    names = np.random.default_rng(0).permutation([f"c{code}" for code in range(category_count)])
    return X.assign(
        **{name: names[pd.qcut(X[name], category_count, labels=False)] for name in X.columns[:column_count]}
    ), y


def mask_values(table):
    X, y = table()
    return X.mask(np.random.default_rng(0).random(X.shape) < 0.05), y


def make_stripes(rows, width):
    """Return alternating runs of `width` labels. Each split separates one run, so depth grows with the run count."""
    return pd.DataFrame({"x": np.arange(rows, dtype=float)}), pd.Series(np.arange(rows) // width % 2)


def get_standard_tables():
    tables = {
        "numeric": partial(make_numeric, 50_000),
        "mixed": partial(convert_to_categories, partial(make_numeric, 50_000), 10, 6),
    }
    if "NEARLEAF_REFERENCE_DIR" in os.environ:
        tables |= {name.partition(".")[0]: partial(read_reference_table, name) for name in REAL_TABLES}
    masked = {f"{name}, 5% missing": partial(mask_values, table) for name, table in tables.items()}
    return tables | masked | {LARGE: partial(make_numeric, 500_000)}


EDGE_CASE_TABLES = {
    "1,000 classes": partial(make_numeric, 5_000, classes=1_000),
    "2,000 categories": partial(convert_to_categories, partial(make_numeric, 50_000), 4, 2_000),
    "2,000 categories, 5% missing": partial(
        mask_values, partial(convert_to_categories, partial(make_numeric, 50_000), 4, 2_000)
    ),
    "5,000 columns": partial(make_numeric, 500, 5_000),
    "depth 999": partial(make_stripes, 30_000, 30),
}


def compare_fits(X, y, is_standard, with_slow_peers):
    """Time the fits. ydf and C5.0 are too slow on some edge cases, so they run only if `is_standard`."""
    functions = {NEARLEAF_NAME: lambda: C45Classifier().fit(X, y)}
    if with_slow_peers:
        functions["scikit-learn"] = lambda: make_sklearn_tree(X).fit(X, y)
    if is_standard:
        functions["ydf"] = lambda: fit_ydf(X, y)
    result = compare_runtimes(functions, repeat_count=3 if len(X) < 60_000 and X.size < 600_000 else 2)
    if is_standard and with_slow_peers and (seconds := measure_c50_seconds(X, y)):
        result.seconds["C5.0"] = seconds
    return result


def measure_fits(title, tables, name_filter, is_standard):
    results = ResultTable(title)
    for name, table in tables.items():
        if name_filter not in f"fit {name}":
            continue
        X, y = table()
        test_count = min(ROWS_TO_CHECK, len(X) // 10) if is_standard and name != LARGE and len(X) > 22_500 else 0
        order = np.random.default_rng(0).permutation(len(X))
        train, test = np.sort(order[test_count:]), order[:test_count]
        X_train, y_train = X.iloc[train], y.iloc[train]
        result = compare_fits(X_train, y_train, is_standard, with_slow_peers=bool(name_filter) or name != LARGE)
        if test_count:
            accuracy, peer_accuracy = (
                result.outputs[library].score(X.iloc[test], y.iloc[test]) for library in (NEARLEAF_NAME, "scikit-learn")
            )
            assert accuracy > peer_accuracy - MAX_ACCURACY_LOSS, f"{name}: accuracy {accuracy} against {peer_accuracy}"
        memory = measure_peak_memory(partial(C45Classifier().fit, X_train, y_train))
        results.add_row(
            table=name,
            shape=f"{len(train):,} x {X.shape[1]:,}",
            **result.format_cells(goal=10 if name == LARGE else 3 if is_standard else 1),
            leaves=f"{result.outputs[NEARLEAF_NAME].get_n_leaves():,}",
            memory=f"{format_megabytes(memory)} ({memory / (8 * X_train.size):.1f} x 8 bytes per value)",
            **{"accuracy (scikit-learn's)": f"{accuracy:.3f} ({peer_accuracy:.3f})" if test_count else ""},
        )


def measure_predictions(name_filter):
    results = ResultTable("C4.5: predict from a data frame")
    for name, table in get_standard_tables().items():
        if (
            name not in ("numeric", "numeric, 5% missing", "mixed", "adult", "letter")
            or name_filter not in f"predict {name}"
        ):
            continue
        X, y = table()
        models = {NEARLEAF_NAME: C45Classifier().fit(X, y), "scikit-learn": make_sklearn_tree(X).fit(X, y)}
        indices = np.random.default_rng(0).integers(len(X), size=1_000_000)
        for rows, calls in ((indices, 1), (indices[:1], 200)):
            queries = X.iloc[rows]
            result = compare_runtimes(
                {library: partial(model.predict, queries) for library, model in models.items()}, call_count=calls
            )
            assert (result.outputs[NEARLEAF_NAME] == models[NEARLEAF_NAME].predict(X)[rows]).all()
            results.add_row(table=name, rows=f"{len(rows):,}", **result.format_cells(goal=3))


def main(name_filter=""):
    measure_fits(
        "C4.5: fit from a data frame, with encoding and pruning", get_standard_tables(), name_filter, is_standard=True
    )
    measure_fits("C4.5: fit on edge cases", EDGE_CASE_TABLES, name_filter, is_standard=False)
    measure_predictions(name_filter)
