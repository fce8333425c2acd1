"""Whether the scores and probabilities of `train_model` hold on new rows, and what its checks cost.

The cases are coverage, patients, calibration, overhead and scaling. The second and third read tables from
$NEARLEAF_REFERENCE_DIR/quality.
"""

import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, StratifiedKFold

from benchmarks.harness import ResultTable, format_duration
from nearleaf import evaluate_model, train_model
from nearleaf.data.duplicates import find_duplicate_rows
from nearleaf.data.frames import to_table
from nearleaf.data.leaks import find_leaking_features
from nearleaf.workflows.overlap import make_row_sketch
from nearleaf.workflows.structure import detect_structure, get_typed_columns
from nearleaf.workflows.target import build_training_set

TABLE_COUNT = 20
FEATURE_COUNT = 5
FRESH_ROW_COUNT = 5_000

TablePair = tuple[pd.DataFrame, pd.DataFrame]  # training rows, and rows that the model will meet


def build_frame(rng: np.random.Generator, features: np.ndarray, logits: np.ndarray) -> pd.DataFrame:
    frame = pd.DataFrame(features.round(3)).add_prefix("x")
    return frame.assign(y=np.where(rng.logistic(size=len(logits)) < logits, "yes", "no"))


def make_plain_rows(rng: np.random.Generator, row_count: int, feature_count: int = FEATURE_COUNT) -> pd.DataFrame:
    features = rng.normal(size=(row_count, feature_count))
    return build_frame(rng, features, 1.5 * features[:, 0] + features[:, 1] * features[:, 2] - features[:, 3])


def make_plain_tables(rng: np.random.Generator) -> TablePair:
    return make_plain_rows(rng, int(rng.integers(300, 1200))), make_plain_rows(rng, FRESH_ROW_COUNT)


def make_grouped_tables(rng: np.random.Generator) -> TablePair:
    """Each entity has its own mean features and its own offset of the class."""
    mean_size, offset_scale = rng.uniform(3, 12), rng.uniform(1, 4)

    def make_rows(group_count: int) -> pd.DataFrame:
        groups = np.arange(group_count).repeat(1 + rng.poisson(mean_size - 1, group_count))
        features = rng.normal(size=(group_count, FEATURE_COUNT))[groups]
        features += rng.normal(0, 0.2, features.shape)
        frame = build_frame(rng, features, 2 * features[:, 0] + rng.normal(0, offset_scale, group_count)[groups])
        return pd.concat([pd.Series(groups, name="patient_id"), frame], axis=1)

    return make_rows(int(rng.integers(50, 200))), make_rows(FRESH_ROW_COUNT // 5)


def make_drifting_tables(rng: np.random.Generator) -> TablePair:
    """The boundary rotates and the base rate takes a random walk. The later rows span 30% of the training period."""
    training_count = int(rng.integers(600, 1500))
    times = np.arange(round(1.3 * training_count)) / training_count
    features, angles = rng.normal(size=(len(times), FEATURE_COUNT)), rng.uniform(0, np.pi / 2) * times
    offsets = rng.normal(0, rng.uniform(0, 1.5) / np.sqrt(training_count), len(times)).cumsum()
    frame = build_frame(
        rng, features, 2.5 * (np.cos(angles) * features[:, 0] + np.sin(angles) * features[:, 1]) + offsets
    )
    frame.insert(0, "date", pd.date_range("2020-01-01", periods=len(times)))
    return frame[:training_count], frame[training_count:]


def read_quality_table(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["NEARLEAF_REFERENCE_DIR"], "quality", f"{name}.csv"))


def measure_coverage() -> None:
    table = ResultTable(f"How often the 95% interval covers the accuracy on new rows, over {TABLE_COUNT} tables")
    generators = {"plain": make_plain_tables, "grouped": make_grouped_tables, "drifting": make_drifting_tables}
    for kind, make_tables in generators.items():
        errors, margins = np.empty((2, TABLE_COUNT))
        for seed in range(TABLE_COUNT):
            training_rows, new_rows = make_tables(np.random.default_rng(seed))
            result = train_model(training_rows)
            assert result.evaluation is not None
            errors[seed] = result.evaluation.accuracy - evaluate_model(result.model, new_rows).accuracy
            margins[seed] = result.evaluation.margin
        cells = {"mean error": f"{errors.mean():+.3f}", "mean margin": f"{margins.mean():.3f}"}
        table.add_row(tables=kind, covered=f"{np.mean(np.abs(errors) <= margins):.0%}", **cells, goal="85%")


def measure_patients() -> None:
    table, visits = (
        ResultTable("patient-visits: accuracy, by third of the patients"),
        read_quality_table("patient-visits"),
    )
    for number, (train, test) in enumerate(GroupKFold(3).split(visits, groups=visits["id"]), 1):
        result = train_model(visits.iloc[train])
        assert result.evaluation is not None
        reported = f"{result.evaluation.accuracy:.3f} ± {result.evaluation.margin:.3f}"
        actual = evaluate_model(result.model, visits.iloc[test]).accuracy
        table.add_row(third=number, reported=reported, **{"on held-out patients": f"{actual:.3f}"})


def measure_calibration() -> None:
    table = ResultTable("Probabilities of the rare class, as means over five splits")
    for name in ("card-default", "attrition", "email"):
        rows, results = read_quality_table(name), []
        labels = rows.iloc[:, -1]
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(rows, labels):
            model, is_rare = train_model(rows.iloc[train]).model, labels == labels.value_counts().idxmin()
            code = list(model.classes_).index(labels[is_rare].iloc[0])
            probabilities, actual = model.predict_proba(rows.iloc[test])[:, code], is_rare.to_numpy()[test]
            errors = [np.mean((estimate - actual) ** 2) for estimate in (probabilities, is_rare.iloc[train].mean())]
            recall = np.mean(model.predict(rows.iloc[test])[actual] == model.classes_[code])
            results.append([probabilities.sum() / actual.sum(), *errors, roc_auc_score(actual, probabilities), recall])
        names = "sum / positives", "Brier", "Brier of the constant", "AUC", "recall"
        table.add_row(table=name, **{key: f"{mean:.4f}" for key, mean in zip(names, np.mean(results, 0), strict=True)})


def measure_seconds(function: Callable[[], object], repeat_count: int = 2) -> float:
    def measure_once() -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return min(measure_once() for _ in range(repeat_count))


def measure_check_seconds(rows: pd.DataFrame) -> float:
    """Return the time of all checks: duplicates, groups, time order, leaks and the sketch of the training rows."""
    table = to_table(rows)
    dataset, _ = build_training_set(table, None)

    def run_checks() -> None:
        columns = get_typed_columns(table.columns[:-1], dataset)
        detect_structure(dataset, columns, find_duplicate_rows(dataset, 30), "auto", "auto")
        find_leaking_features(dataset)
        make_row_sketch(dataset.matrix, 1)

    return measure_seconds(run_checks)


def measure_overhead() -> None:
    table = ResultTable("Time of the checks on a plain table")
    for shape in ((1_000, 10), (2_000, 200), (200_000, 20)):
        rows = make_plain_rows(np.random.default_rng(0), *shape)
        checks, total = measure_check_seconds(rows), measure_seconds(lambda rows=rows: train_model(rows))
        cells = {"train": format_duration(total), "checks": format_duration(checks)}
        table.add_row(table="{:,} x {}".format(*shape), **cells, added=f"{checks / (total - checks):.1%}", goal="25%")


def measure_scaling() -> None:
    table, slowest = ResultTable("Time of `train_model` by row count, on 10 columns"), 0.0
    for row_count in (300, 301, 1_000, 1_001, 2_500, 2_501, 5_000, 10_000, 10_001, 20_000, 60_000, 60_001):
        rows = make_plain_rows(np.random.default_rng(0), row_count, 10)
        seconds = measure_seconds(lambda rows=rows: train_model(rows))
        cells = {"time": format_duration(seconds), "slowest smaller table / this": f"{slowest / seconds:.2f}"}
        table.add_row(rows=f"{row_count:,}", **cells, goal="1.5")
        slowest = max(slowest, seconds)


CASES = {
    "coverage": measure_coverage,
    "patients": measure_patients,
    "calibration": measure_calibration,
    "overhead": measure_overhead,
    "scaling": measure_scaling,
}


def main(name_filter: str = "") -> None:
    warnings.simplefilter("ignore")
    for name, measure in CASES.items():
        if name_filter in name:
            measure()
