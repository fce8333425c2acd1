"""Select and fit a model, and estimate its score on new rows by nested cross-validation or a holdout."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.duplicates import DuplicateRows
from nearleaf.errors import InputError
from nearleaf.model_selection.evaluation import Evaluation, ValidationMethod, find_rare_class
from nearleaf.model_selection.intervals import MarginEstimator, compute_period_rates
from nearleaf.model_selection.metrics import compute_auc
from nearleaf.model_selection.model_choice import (
    SelectedModel,
    TrainingConfig,
    fit_model,
    select_default_model,
    select_model,
)
from nearleaf.model_selection.row_scores import RowScores, concatenate_scores, score_rows
from nearleaf.model_selection.scoring import add_expected_cost, evaluate_predictions, select_ranked_classes
from nearleaf.model_selection.splitters import FOLD_COUNT, Fold, Splitter, limit_test_rows, make_holdout_fold
from nearleaf.model_selection.thresholds import select_threshold
from nearleaf.models.decision import DecisionRule
from nearleaf.models.params import KnnParams
from nearleaf.models.protocol import LocalModel, Params
from nearleaf.runtime import threads

__all__ = ["MIN_VALIDATION_ROWS", "TrainingConfig", "TrainingRun", "predict_out_of_fold", "run_training"]

MIN_VALIDATION_ROWS = 30
MAX_CROSS_VALIDATION_ROWS = 10_000  # above this, a 20% holdout estimates accuracy to about 2 points
MIN_HOLDOUT_GROUPS = 500
MAX_HOLDOUT_ROWS = 50_000
# (max_row_count, search_count). Several folds may share one search, on the rows that none of them tests.
# The count falls in steps, so that no table takes much longer to train than a larger one.
SEARCH_COUNTS = (300, 5), (1_000, 3)
MIN_SEARCH_COUNT = 2
MAX_ROWS_FOR_FINAL_SEARCH = 60_000  # above this, repeating the search with the holdout rows would change little
MIN_AUC_FOR_THRESHOLD = 0.55  # below this, a threshold would flag rows at random


@dataclass(frozen=True)
class TrainingRun:
    model: LocalModel
    selection: SelectedModel
    evaluation: Evaluation | None  # None below MIN_VALIDATION_ROWS
    duplicates: DuplicateRows | None  # excluded from tuning and testing, since they would leak across folds
    splitter: Splitter = field(default_factory=Splitter)


class _FoldBatch(NamedTuple):
    """Folds that share one hyperparameter search."""

    tuning_rows: np.ndarray | None  # None to use the final hyperparameters
    folds: Sequence[Fold]


def run_training(
    dataset: Dataset, config: TrainingConfig, splitter: Splitter, duplicates: DuplicateRows | None, thread_count: int
) -> TrainingRun:
    """Tune, score and fit a model. The model is fitted on all rows, including `duplicates`."""
    if len(dataset) < MIN_VALIDATION_ROWS:
        selection = select_default_model(dataset, config)
        model = replace(fit_model(dataset, selection.params, thread_count), decision=config.decision)
        return TrainingRun(model, selection, None, None, splitter)
    validator = _Validator(dataset, config, splitter, thread_count).take_unique_rows(duplicates)
    method, batches = validator.make_batches()
    if method.endswith("held-out") and len(validator.dataset) > MAX_ROWS_FOR_FINAL_SEARCH:
        selection, batches = validator.select_model(batches[0].tuning_rows), [_FoldBatch(None, batches[0].folds)]
    else:
        selection = validator.select_model(None)
    validator = replace(validator, config=replace(config, model=selection.name))
    rows = validator.score_batches(batches, selection.params)
    test_indices = np.concatenate([fold.test for batch in batches for fold in batch.folds])
    model, y_true = fit_model(dataset, selection.params, thread_count), validator.dataset.target.take(test_indices)
    decision, ranked_classes = config.decision, validator.ranked_classes
    if config.tune_threshold:
        decision, rows = _tune_threshold(model, dataset, y_true.codes, rows, ranked_classes[0], config.scoring)
    fold_count = sum(len(batch.folds) for batch in batches) if splitter.times is None else 1
    period_rates = None if splitter.times is None else compute_period_rates(splitter.times, dataset.target)
    evaluation = evaluate_predictions(
        y_true,
        rows,
        ranked_classes,
        method=method,
        scoring=config.scoring,
        positive=config.positive,
        class_count=len(y_true.classes),
        margins=MarginEstimator(validator.splitter.take(test_indices), fold_count, y_true.codes, period_rates),
    )
    evaluation = replace(add_expected_cost(evaluation, config.decision, len(y_true.classes)), decision=decision)
    return TrainingRun(replace(model, decision=decision), selection, evaluation, duplicates, splitter)


def predict_out_of_fold(dataset: Dataset, config: TrainingConfig, run: TrainingRun, thread_count: int) -> np.ndarray:
    """Return each row's probabilities from a model that was fitted without it, its duplicates and its group."""
    if len(dataset) < 2:
        raise InputError("`scores=` needs at least 2 rows with a class.")
    validator = _Validator(dataset, config, run.splitter, thread_count).take_unique_rows(run.duplicates)
    inverse_indices = run.duplicates.inverse_indices if run.duplicates else np.arange(len(dataset))
    probabilities = np.empty((len(dataset), len(dataset.target.classes)))

    def predict_fold(fold: Fold) -> None:
        params = run.selection.params
        training_set = dataset.take(np.flatnonzero(np.isin(inverse_indices, fold.train)))
        if isinstance(params, KnnParams):
            params = replace(params, n_neighbors=min(params.n_neighbors, len(training_set)))
        is_test = np.isin(inverse_indices, fold.test)
        model = fit_model(training_set, params, thread_count)
        probabilities[is_test] = model.predict_proba(dataset.matrix[is_test], thread_count)

    folds = validator.splitter.make_covering_folds(validator.dataset.target)
    threads.map_threaded(predict_fold, folds, 1, label="Scoring every row")
    return probabilities


@dataclass(frozen=True, eq=False)
class _Validator:
    dataset: Dataset
    config: TrainingConfig
    splitter: Splitter
    thread_count: int

    @property
    def ranked_classes(self) -> list[int]:
        return select_ranked_classes(self.dataset.target, self.config.positive, self.config.scoring)

    def take_unique_rows(self, duplicates: DuplicateRows | None) -> "_Validator":
        return self._take_rows(duplicates.unique_indices if duplicates else None)

    def select_model(self, rows: np.ndarray | None) -> SelectedModel:
        """Tune on `rows`, or on all rows if it is None."""
        subset = self._take_rows(rows)
        return select_model(subset.dataset, self.config, subset.splitter, self.thread_count)

    def make_batches(self) -> tuple[ValidationMethod, list[_FoldBatch]]:
        target, groups, row_count = self.dataset.target, self.splitter.groups, len(self.dataset)
        if self.splitter.times is not None:
            folds = self.splitter.make_test_folds(target)
            folds = [limit_test_rows(fold, target, MAX_HOLDOUT_ROWS // len(folds)) for fold in folds]
            return "later rows", [_FoldBatch(np.unique(np.concatenate([fold.train for fold in folds])), folds)]
        if row_count > MAX_CROSS_VALIDATION_ROWS and groups is None:
            fold = make_holdout_fold(target, min(row_count // FOLD_COUNT, MAX_HOLDOUT_ROWS))
            return "held-out", [_FoldBatch(fold.train, [fold])]
        folds = self.splitter.make_test_folds(target)
        if row_count > MAX_CROSS_VALIDATION_ROWS and groups is not None and groups.max() >= MIN_HOLDOUT_GROUPS:
            fold = limit_test_rows(folds[0], target, MAX_HOLDOUT_ROWS)
            return "grouped held-out", [_FoldBatch(fold.train, [fold])]
        count = next((count for limit, count in SEARCH_COUNTS if row_count <= limit), MIN_SEARCH_COUNT)
        batches = [
            _FoldBatch(np.delete(np.arange(row_count), np.concatenate([fold.test for fold in shared])), shared)
            for shared in (folds[first::count] for first in range(min(count, len(folds))))
        ]
        return "cross-validation" if groups is None else "grouped cross-validation", batches

    def score_batches(self, batches: Sequence[_FoldBatch], final_params: Params) -> RowScores:
        """Return the scores of the folds' test rows, in order."""
        dataset, thread_count = self.dataset, self.thread_count

        def score_fold(fold: Fold, params: Params) -> RowScores:
            model = replace(fit_model(dataset.take(fold.train), params, thread_count), decision=self.config.decision)
            y_true = dataset.target.codes[fold.test]
            return score_rows(model, dataset.matrix[fold.test], y_true, self.ranked_classes, thread_count)

        def score_batch(batch: _FoldBatch) -> RowScores:
            params = final_params if batch.tuning_rows is None else self.select_model(batch.tuning_rows).params
            return concatenate_scores([score_fold(fold, params) for fold in batch.folds])

        return concatenate_scores(threads.map_threaded(score_batch, batches, 1, label="Testing on unseen rows"))

    def _take_rows(self, rows: np.ndarray | None) -> "_Validator":
        return (
            self if rows is None else replace(self, dataset=self.dataset.take(rows), splitter=self.splitter.take(rows))
        )


def _tune_threshold(
    model: LocalModel, dataset: Dataset, y_true: np.ndarray, rows: RowScores, ranked_class: int, scoring: str
) -> tuple[DecisionRule, RowScores]:
    """Return the rule for the rarer of two classes, and `rows` with the classes that it predicts."""
    rare = find_rare_class(dataset.target)
    is_ranked, probabilities = y_true == ranked_class, np.empty((len(y_true), 2))
    if rare is None or is_ranked.all() or not is_ranked.any():
        return DecisionRule(), rows
    if compute_auc(rows.percentiles[:, 0], is_ranked) < MIN_AUC_FOR_THRESHOLD:
        return DecisionRule(), rows
    probabilities[:, ranked_class], probabilities[:, 1 - ranked_class] = (
        rows.probabilities.T[0],
        1 - rows.probabilities.T[0],
    )
    rare_rows = np.flatnonzero(dataset.target.codes == rare)[:MAX_CROSS_VALIDATION_ROWS]
    max_probability = float(model.predict_proba(dataset.matrix[rare_rows], 1)[:, rare].max())
    rule = DecisionRule(rare, select_threshold(probabilities[:, rare], y_true == rare, scoring, max_probability))
    return rule, rows._replace(predicted=rule.select_classes(probabilities))
