"""Prediction quality of the tuned models beside a random forest, gradient boosting and logistic regression.

The tables are read from $NEARLEAF_REFERENCE_DIR: eight from quality/, and those of data/ with 200 to 20,000 rows.
Scores are means x 100 over one stratified 3-fold split. AUC is one-vs-rest macro, and the Brier score is summed over
the classes. The filter selects tables by name, or a whole group as "quality" or "data".
"""

import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearleaf
from benchmarks.harness import ResultTable, format_duration

TABLE_GROUPS = {
    "quality": ("attrition", "cells", "oj", "beps", "email", "gsoep9402", "olive", "fishing"),
    "data": (
        *("glass", "breast-cancer", "vote", "soybean", "diabetes", "tic-tac-toe", "credit-g", "dating", "car"),
        *("splice", "kr-vs-kp", "hypothyroid", "mushroom", "nursery", "letter"),
    ),
}
FOLD_COUNT = 3

Fitter = Callable[[pd.DataFrame, pd.Series], Any]  # returns a fitted classifier


class Scores(NamedTuple):
    accuracy: float
    auc: float
    brier: float
    leaf_count: float  # NaN unless the model is one tree
    fit_seconds: float


def load_table(group: str, name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features, with text as pandas categories and without empty columns, and the class."""
    path = Path(os.environ["NEARLEAF_REFERENCE_DIR"], group, f"{name}.csv")
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False).dropna(axis=1, how="all")
    X = table.iloc[:, :-1]
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")), table.iloc[:, -1].astype(str)


def make_one_hot_pipeline(classifier: Any) -> Pipeline:
    numeric_steps = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numeric_steps, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        sparse_threshold=0,
    )
    return make_pipeline(encoder, classifier)


def fit_boosting(X: pd.DataFrame, y: pd.Series) -> Any:
    params = {"max_iter": 80, "learning_rate": 0.08, "max_leaf_nodes": 8, "max_bins": 63, "early_stopping": False}
    return HistGradientBoostingClassifier(**params, random_state=0).fit(X, y)


FITTERS: dict[str, Fitter] = {
    "DecisionTreeClassifierCV": lambda X, y: nearleaf.DecisionTreeClassifierCV().fit(X, y),
    "C45ClassifierCV": lambda X, y: nearleaf.C45ClassifierCV().fit(X, y),
    "KNeighborsClassifierCV": lambda X, y: nearleaf.KNeighborsClassifierCV().fit(X, y),
    "train": lambda X, y: nearleaf.train_model(X.assign(**{str(y.name): y}), target=y.name).model,
    "forest": lambda X, y: make_one_hot_pipeline(RandomForestClassifier(n_jobs=-1, random_state=0)).fit(X, y),
    "boosting": fit_boosting,
    "logistic": lambda X, y: make_one_hot_pipeline(LogisticRegression(max_iter=1000)).fit(X, y),
}


def score_fold(fit: Fitter, X: pd.DataFrame, y: pd.Series, train: np.ndarray, test: np.ndarray) -> Scores:
    start = time.perf_counter()
    model = fit(X.iloc[train], y.iloc[train])
    fit_seconds = time.perf_counter() - start
    classes = np.unique(y)
    by_class = pd.DataFrame(model.predict_proba(X.iloc[test]), columns=np.asarray(model.classes_).astype(str))
    probabilities = by_class.reindex(columns=classes, fill_value=0).to_numpy()
    is_true = y.iloc[test].to_numpy()[:, None] == classes
    present = is_true.any(axis=0)
    return Scores(
        100 * is_true[np.arange(len(test)), probabilities.argmax(axis=1)].mean(),
        100 * roc_auc_score(is_true[:, present], probabilities[:, present]),
        100 * ((probabilities - is_true) ** 2).sum(axis=1).mean(),
        model.get_n_leaves() if hasattr(model, "get_n_leaves") else np.nan,
        fit_seconds,
    )


def cross_validate(fit: Fitter, X: pd.DataFrame, y: pd.Series) -> Scores:
    with warnings.catch_warnings(action="ignore"):  # about rare classes and dropped columns
        folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0).split(X, y)
        return Scores(*np.mean([score_fold(fit, X, y, *fold) for fold in folds], axis=0).tolist())


def summarize_scores(scores: list[Scores]) -> Scores:
    """Return the means over tables, but the median of the leaf counts."""
    leaf_counts = [entry.leaf_count for entry in scores if not np.isnan(entry.leaf_count)]
    return Scores(*np.mean(scores, axis=0))._replace(leaf_count=np.median(leaf_counts) if leaf_counts else np.nan)


def format_scores(scores: Scores) -> dict[str, str]:
    return {
        "accuracy": f"{scores.accuracy:.1f}",
        "AUC": f"{scores.auc:.1f}",
        "Brier": f"{scores.brier:.1f}",
        "leaves": "" if np.isnan(scores.leaf_count) else f"{scores.leaf_count:,.0f}",
        "fit": format_duration(scores.fit_seconds),
    }


def main(name_filter: str = "") -> None:
    if "NEARLEAF_REFERENCE_DIR" not in os.environ:
        print("\nSet NEARLEAF_REFERENCE_DIR to measure prediction quality.")
        return
    for group, all_names in TABLE_GROUPS.items():
        names = [name for name in all_names if name_filter == group or name_filter in name]
        details, by_model = ResultTable(f"Prediction quality on {group}/"), {model: [] for model in FITTERS}
        for name in names:
            X, y = load_table(group, name)
            for model, fit in FITTERS.items():
                by_model[model].append(scores := cross_validate(fit, X, y))
                details.add_row(table=name, model=model, **format_scores(scores))
        summary = ResultTable(f"Means over {len(names)} tables of {group}/, with the median of the leaves")
        for model in FITTERS if names else ():
            summary.add_row(model=model, **format_scores(summarize_scores(by_model[model])))
