"""CART against LightGBM's single tree and scikit-learn, and the tuned tree against a default random forest.

scikit-learn is the installed version: 1.10 and later split pandas categories natively. Its trees take minutes on the
largest table, so they run only with `cart:scikit-learn`. The forest's largest sizes run only with `cart:tuned`.
"""

import os
from functools import partial
from inspect import signature

from lightgbm import LGBMClassifier
from sklearn import tree as sklearn_tree
from sklearn.ensemble import RandomForestClassifier

from benchmarks.harness import NEARLEAF_NAME, ResultTable, compare_runtimes
from benchmarks.trees import MAX_ACCURACY_LOSS, ROWS_TO_CHECK, make_numeric, read_reference_table
from nearleaf import DecisionTreeClassifier, DecisionTreeClassifierCV
from nearleaf.runtime.threads import count_usable_cores

LEAF_COUNTS = (32, 400, 8_000)
TUNED_ROW_COUNTS = (300, 2_000, 10_000, 100_000, 1_000_000)
MAX_DEFAULT_TUNED_ROWS = 10_000


def get_tables():
    tables = {f"numeric {rows:,}": partial(make_numeric, rows, classes=2) for rows in (40_000, 500_000)}
    if "NEARLEAF_REFERENCE_DIR" in os.environ:
        tables["adult"] = partial(read_reference_table, "adult.parquet")
    return tables


def load_categorical(table):
    X, y = table()
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")), y


def fit_lightgbm(X, y, leaf_count):
    """Fit one tree, with limits low enough that it can reach `leaf_count` leaves."""
    limits = {"num_leaves": leaf_count, "min_child_samples": 1, "min_child_weight": 0, "min_data_per_group": 1}
    return LGBMClassifier(n_estimators=1, learning_rate=1, n_jobs=count_usable_cores(), verbose=-1, **limits).fit(X, y)


def fit_sklearn_tree(X, y):
    names = list(X.select_dtypes("category"))
    if names and "categorical_features" in signature(sklearn_tree.DecisionTreeClassifier).parameters:
        return sklearn_tree.DecisionTreeClassifier(categorical_features=names, random_state=0).fit(X, y)
    return sklearn_tree.DecisionTreeClassifier(random_state=0).fit(X.assign(**{n: X[n].cat.codes for n in names}), y)


def measure_lightgbm(name_filter):
    results = ResultTable("CART: fit from a data frame, against one LightGBM tree with the same leaf limit")
    for name, table in get_tables().items():
        if name_filter not in f"LightGBM {name}":
            continue
        X, y = load_categorical(table)
        for leaf_count in LEAF_COUNTS:
            fit_nearleaf = partial(DecisionTreeClassifier(max_leaf_nodes=leaf_count).fit, X, y)
            functions = {NEARLEAF_NAME: fit_nearleaf, "LightGBM": partial(fit_lightgbm, X, y, leaf_count)}
            result = compare_runtimes(functions, repeat_count=2)
            model, peer = result.outputs[NEARLEAF_NAME], result.outputs["LightGBM"]
            accuracy, peer_accuracy = (fitted.score(X[:ROWS_TO_CHECK], y[:ROWS_TO_CHECK]) for fitted in (model, peer))
            assert accuracy > peer_accuracy - MAX_ACCURACY_LOSS, f"{name}: accuracy {accuracy} against {peer_accuracy}"
            peer_leaf_count = peer.booster_.predict(X, pred_leaf=True).max() + 1
            leaves = f"{model.get_n_leaves():,} ({peer_leaf_count:,})"
            results.add_row(table=name, **{"leaves (LightGBM's)": leaves}, **result.format_cells(goal=2))


def measure_sklearn(name_filter):
    results = ResultTable("CART: fit a full tree, against scikit-learn")
    for name, table in get_tables().items():
        is_large = "500,000" in name
        if name_filter not in f"scikit-learn {name}" or (is_large and not name_filter):
            continue
        X, y = load_categorical(table)
        functions = {
            NEARLEAF_NAME: partial(DecisionTreeClassifier().fit, X, y),
            "scikit-learn": partial(fit_sklearn_tree, X, y),
        }
        result = compare_runtimes(functions, repeat_count=1)
        leaves = " and ".join(f"{model.get_n_leaves():,}" for model in result.outputs.values())
        results.add_row(table=name, leaves=leaves, **result.format_cells(goal=20 if is_large else 1))


def measure_tuning(name_filter):
    results = ResultTable("DecisionTreeClassifierCV: fit on 20 numeric columns, against a default random forest")
    for row_count in TUNED_ROW_COUNTS:
        if name_filter not in f"tuned {row_count:,} rows" or (row_count > MAX_DEFAULT_TUNED_ROWS and not name_filter):
            continue
        X, y = make_numeric(row_count)
        models = {NEARLEAF_NAME: DecisionTreeClassifierCV(), "forest": RandomForestClassifier(n_jobs=-1)}
        result = compare_runtimes({name: partial(model.fit, X, y) for name, model in models.items()}, repeat_count=1)
        leaves = f"{models[NEARLEAF_NAME].get_n_leaves():,}"
        results.add_row(rows=f"{row_count:,}", leaves=leaves, **result.format_cells(goal=1))


def main(name_filter=""):
    measure_lightgbm(name_filter)
    measure_sklearn(name_filter)
    measure_tuning(name_filter)
