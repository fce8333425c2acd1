"""Train on an encoded table with the validation that its structure calls for, and add the alternative estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.duplicates import DuplicateRows, find_duplicate_rows
from nearleaf.data.feature_removal import drop_features
from nearleaf.data.leaks import find_leaking_features
from nearleaf.data.table import Column
from nearleaf.data.time_order import DATE_TYPES
from nearleaf.diagnostics import Diagnostic
from nearleaf.model_selection.evaluation import AlternativeEvaluation, Evaluation
from nearleaf.model_selection.nested_cv import MIN_VALIDATION_ROWS, TrainingConfig, TrainingRun, run_training
from nearleaf.models.training_record import TrainingRecord
from nearleaf.workflows.overlap import make_row_sketch
from nearleaf.workflows.structure import (
    GROUP_REASON,
    NEARLY_UNIQUE_REASON,
    TIME_REASON,
    ColumnOption,
    TableStructure,
    detect_structure,
)

_DROP_HINTS = {
    GROUP_REASON: "If new rows have the same values, use `group='none'`.",
    TIME_REASON: "If new rows are from the same period, use `time='none'`.",
    NEARLY_UNIQUE_REASON: "To keep it, use `categorical=` or `numeric=`.",
}


class ValidatedRun(NamedTuple):
    dataset: Dataset  # without the dropped features
    config: TrainingConfig
    run: TrainingRun
    structure: TableStructure

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [
            Diagnostic("dropped_feature", f"Left out column {name!r}: {reason}. {_DROP_HINTS[reason]}")
            for name, reason in self.structure.dropped_features.items()
        ]


def train_with_validation(
    dataset: Dataset,
    columns: Sequence[Column],
    config: TrainingConfig,
    group: ColumnOption,
    time: ColumnOption,
    thread_count: int,
) -> ValidatedRun:
    """Return the run under the cautious reading of the table. `columns` is as in `detect_structure`."""
    duplicates = find_duplicate_rows(dataset, MIN_VALIDATION_ROWS, thread_count)

    def train_under(group: ColumnOption, time: ColumnOption) -> ValidatedRun:
        structure = detect_structure(dataset, columns, duplicates, group, time)
        return _train_once(dataset, config, structure, duplicates, thread_count)

    result, alternatives = train_under(group, time), []
    scheme = result.structure.scheme
    if scheme.time and scheme.time_reason == "drift":
        if not _is_lower(result.run.evaluation, (unordered := train_under(group, "none")).run.evaluation):
            result, time = unordered, "none"
        elif unordered.structure.splitter.is_random and unordered.run.evaluation:
            alternatives.append(AlternativeEvaluation("random_folds", (scheme.time,), unordered.run.evaluation))
    scheme = result.structure.scheme
    if scheme.group and not scheme.time and not result.structure.is_group_certain:
        random = train_under("none", time).run.evaluation
        if random and _is_lower(result.run.evaluation, random):
            alternatives.append(AlternativeEvaluation("random_folds", (scheme.group,), random))
    if result.run.evaluation and (leaks := find_leaking_features(result.dataset)):
        dropped = {**result.structure.dropped_features, **dict.fromkeys(leaks, "it restates the class")}
        structure = replace(result.structure, dropped_features=dropped)
        if other := _train_once(dataset, config, structure, duplicates, thread_count).run.evaluation:
            alternatives.append(AlternativeEvaluation("without_columns", tuple(leaks), other))
    run = result.run
    model = replace(run.model, record=_make_record(result, columns, config, thread_count))
    evaluation = run.evaluation and replace(run.evaluation, alternatives=tuple(alternatives))
    return result._replace(run=replace(run, model=model, evaluation=evaluation))


def _train_once(
    dataset: Dataset,
    config: TrainingConfig,
    structure: TableStructure,
    duplicates: DuplicateRows | None,
    thread_count: int,
) -> ValidatedRun:
    config = _drop_feature_weights(config, dataset, structure.dropped_features)
    dataset = drop_features(dataset, structure.dropped_features)
    run = run_training(dataset, config, structure.splitter, duplicates, thread_count)
    evaluation = run.evaluation and replace(run.evaluation, scheme=structure.scheme)
    return ValidatedRun(dataset, config, replace(run, evaluation=evaluation), structure)


def _drop_feature_weights(config: TrainingConfig, dataset: Dataset, dropped: Mapping[str, str]) -> TrainingConfig:
    """Return `config` without the user's weights of the `dropped` features."""
    weights, keys = config.knn.get("feature_weights"), {name.casefold() for name in dropped}
    if isinstance(weights, Mapping):
        weights = {name: weight for name, weight in weights.items() if str(name).casefold() not in keys}
    elif weights is not None and np.shape(weights) == (len(dataset.schema),):
        weights = np.asarray(weights)[[name not in dropped for name in dataset.schema.names]]
    else:
        return config
    return replace(config, knn={**config.knn, "feature_weights": weights})


def _is_lower(cautious: Evaluation | None, optimistic: Evaluation | None) -> bool:
    """Return whether the accuracy or the Brier score is worse by more than the sampling error of the difference."""
    if cautious is None or optimistic is None:
        return False
    # The cautious margin also allows for drift, which is the very effect under test, so it is not used.
    factor = np.sqrt(1 + optimistic.row_count / cautious.row_count / (2 if optimistic.fold_count > 1 else 1))
    return bool(
        cautious.brier - optimistic.brier > factor * optimistic.brier_margin
        or optimistic.accuracy - cautious.accuracy > factor * optimistic.margin
    )


def _make_record(
    result: ValidatedRun, columns: Sequence[Column], config: TrainingConfig, thread_count: int
) -> TrainingRecord:
    names = {*result.dataset.schema.names, result.structure.scheme.time}
    date_ranges = {
        column.name: (float(np.nanmin(column.values)), float(np.nanmax(column.values)))
        for column in columns
        if column.type in DATE_TYPES and column.name in names and not column.is_all_missing
    }
    is_tree = result.run.model.model_type == "tree"  # a k-NN model has the rows themselves
    return TrainingRecord(
        make_row_sketch(result.dataset.matrix, thread_count) if is_tree else None, date_ranges, config.scoring
    )
