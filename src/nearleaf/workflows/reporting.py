"""Compute what the HTML report shows about a model, and pass the results to report/ for rendering."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.diagnostics import Diagnostic
from nearleaf.document import Document
from nearleaf.errors import InputError
from nearleaf.explanation.translator import Translator
from nearleaf.kernels.trees.arithmetic import GAIN_TOLERANCE
from nearleaf.model_selection.evaluation import Evaluation
from nearleaf.model_selection.knn_candidates import DEFAULT_K_VALUES
from nearleaf.model_selection.knn_search import tune_knn
from nearleaf.model_selection.metrics import compute_accuracy
from nearleaf.model_selection.nested_cv import TrainingConfig, TrainingRun
from nearleaf.models.feature_weights import compute_feature_gains
from nearleaf.models.protocol import LocalModel
from nearleaf.report.analysis import KnnCharts, ModelAnalysis
from nearleaf.report.options import ReportOptions
from nearleaf.report.page import build_page
from nearleaf.report.projection import project_rows
from nearleaf.report.training_summary import describe_selection
from nearleaf.runtime.threads import resolve_thread_count
from nearleaf.validation import check_positive_integer
from nearleaf.workflows.evaluation import evaluate_model

MIN_ROWS_FOR_CHARTS = 5
MAX_PERMUTATIONS, PERMUTATION_ELEMENT_BUDGET = 10, 20_000  # on a large table, one permutation has low variance


def export_html(
    model: LocalModel, title: str | None = None, show_rows: bool = False, X: Any = None, y: Any = None, lang: str = "en"
) -> str:
    """Return the report, with an evaluation on `X` and `y` if they are given."""
    options = ReportOptions(Translator(lang), show_rows, title)
    if (X is None) != (y is None):
        raise InputError("To evaluate the model for its report, pass both X and y.")
    evaluation = None if X is None else evaluate_model(model, X, y)
    return build_evaluation_report(model, evaluation, options, resolve_thread_count(None)).render("html")


def build_evaluation_report(
    model: LocalModel, evaluation: Evaluation | None, options: ReportOptions, thread_count: int
) -> Document:
    analysis = _analyze_model(model, True, thread_count)
    return build_page(model, analysis, evaluation, evaluation.diagnostics if evaluation else (), options)


def build_training_report(
    dataset: Dataset,
    config: TrainingConfig,
    run: TrainingRun,
    diagnostics: Sequence[Diagnostic],
    options: ReportOptions,
    thread_count: int,
) -> Document:
    analysis = _analyze_model(run.model, run.splitter.is_random, thread_count)
    selection = describe_selection(config, run, options.translator)
    return build_page(run.model, analysis, run.evaluation, diagnostics, options, selection)


def _analyze_model(model: LocalModel, has_independent_rows: bool, thread_count: int) -> ModelAnalysis:
    if model.model_type == "tree":
        return ModelAnalysis(model.compute_importances())
    check_positive_integer(model.params.n_neighbors, "n_neighbors")  # a model may leave it as None, for queries to set
    importances = _compute_adjusted_gains(model.dataset, thread_count)
    if len(model.dataset) < MIN_ROWS_FOR_CHARTS:
        return ModelAnalysis(importances)
    if not has_independent_rows:  # leave-one-out would answer each row from its own group or period
        return ModelAnalysis(importances, KnnCharts({}, 0, project_rows(model)))
    grid = {"n_neighbors": sorted({*DEFAULT_K_VALUES, model.params.n_neighbors})}
    search = tune_knn(model.dataset, model.params, grid, score=compute_accuracy, thread_count=thread_count)
    curve = zip(map(int, search.cv_results["param_n_neighbors"]), search.cv_results["mean_test_score"], strict=True)
    return ModelAnalysis(importances, KnnCharts(dict(sorted(curve)), search.validation_row_count, project_rows(model)))


def _compute_adjusted_gains(dataset: Dataset, thread_count: int) -> np.ndarray:
    """Return each column's information gain minus its mean gain with permuted labels.

    Without the adjustment, any column with many categories has a high gain by chance.
    """
    rng = np.random.default_rng(0)
    count = np.clip(PERMUTATION_ELEMENT_BUDGET // (len(dataset) * len(dataset.schema)), 1, MAX_PERMUTATIONS)
    targets = (dataset.target.take(rng.permutation(len(dataset))) for _ in range(count))
    null_gains = [compute_feature_gains(replace(dataset, targets=(target,)), thread_count) for target in targets]
    gains = compute_feature_gains(dataset, thread_count) - np.mean(null_gains, axis=0)
    return np.where(gains > GAIN_TOLERANCE, gains, 0)
