"""Tune, evaluate and save a model from a file or a table: `train_model` and `nearleaf train`."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.encoding import encode_table
from nearleaf.data.frames import convert_index_levels, to_table
from nearleaf.data.table import Column, ColumnType, Table, make_casefold_key
from nearleaf.data.targets import ClassTarget, find_class_code
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_list, warn
from nearleaf.explanation.translator import Translator
from nearleaf.io import ReadOptions, read_file_with_source
from nearleaf.io.atomic import restrict_output_mode
from nearleaf.io.ignored_columns import parse_ignored_columns
from nearleaf.model_selection.evaluation import (
    AlternativeEvaluation,
    Evaluation,
    ValidationMethod,
    find_rare_class,
    select_positive_class,
)
from nearleaf.model_selection.metrics import SCORERS
from nearleaf.model_selection.nested_cv import TrainingConfig, TrainingRun, predict_out_of_fold
from nearleaf.modelfile import make_privacy_warning, read_model, write_model
from nearleaf.models.decision import check_decision_options, make_decision_rule
from nearleaf.models.protocol import LocalModel
from nearleaf.report.options import ReportOptions
from nearleaf.runtime.threads import resolve_thread_count
from nearleaf.workflows.evaluation import evaluate_rows
from nearleaf.workflows.options import (
    KNN_OPTIONS,
    TREE_OPTIONS,
    FilePath,
    make_read_options,
    reject_read_options,
    split_model_options,
)
from nearleaf.workflows.outputs import check_output_paths, write_report
from nearleaf.workflows.structure import ColumnOption, get_feature_column, get_typed_columns, infer_column_type
from nearleaf.workflows.target import (
    build_training_set,
    diagnose_dropped_columns,
    diagnose_unlabeled_rows,
    select_target,
    split_target,
)
from nearleaf.workflows.validated_training import ValidatedRun, train_with_validation

if TYPE_CHECKING:
    from nearleaf.document import Document
    from nearleaf.estimators.base import Classifier

MODEL_NAMES = ("auto", "knn", "id3", "c45", "cart")


@dataclass(frozen=True)
class TrainingResult:
    """What `train_model` produced. A notebook displays it as the report.

    Attributes
    ----------
    model : classifier
        The fitted estimator, with the selected parameters.
    evaluation : Evaluation or None
        The scores of the whole procedure on held-out rows. None for fewer than 30 rows.
    diagnostics : tuple of Diagnostic
        How the rows were read and used.

    Examples
    --------
    >>> result = train_model({"x": [1.5, 2.5, 8.5, 9.5] * 10, "size": ["low", "low", "high", "high"] * 10})
    >>> result.evaluation.accuracy, result.model.predict({"x": [9.0]}).tolist()
    (1.0, ['high'])
    """

    dataset: Dataset = field(repr=False)
    config: TrainingConfig = field(repr=False)
    run: TrainingRun = field(repr=False)
    diagnostics: tuple[Diagnostic, ...]
    # A k-NN model fitted on a cluster stays on the workers, so it can only be read back from its file, if it has one.
    _final_model: "LocalModel | FilePath | None" = field(repr=False)
    report_options: ReportOptions = field(default_factory=ReportOptions, repr=False)

    @cached_property
    def model(self) -> "Classifier":
        """The fitted estimator. It is built on first use, because the command line must not import scikit-learn."""
        from nearleaf.estimators.persistence import make_estimator

        if (final := self._final_model) is None:
            raise InputError("This k-NN model was fitted on the cluster's workers. To keep it, train with `output=`.")
        return make_estimator(read_model(final) if isinstance(final, str | os.PathLike) else final)

    @property
    def evaluation(self) -> Evaluation | None:
        """The scores on held-out rows, or None if there were too few rows to estimate them."""
        return self.run.evaluation

    def _build_report(self, thread_count: int) -> "Document":
        from nearleaf.workflows.reporting import build_training_report

        return build_training_report(
            self.dataset, self.config, self.run, self.diagnostics, self.report_options, thread_count
        )

    def _repr_html_(self) -> str:
        return self._build_report(resolve_thread_count(None))._repr_html_()


def train_model(
    data: Any,
    *,
    target: str | None = None,
    model: Literal["auto", "knn", "id3", "c45", "cart"] = "auto",
    max_leaves: int | None = None,
    output: FilePath | None = None,
    report: FilePath | None = None,
    show_rows: bool = False,
    scores: FilePath | None = None,
    positive: object = None,
    scoring: str | None = None,
    threshold: float | None = None,
    cost: Mapping[Any, float] | None = None,
    group: str | None = "auto",
    time: str | None = "auto",
    test: Any = None,
    cluster: str | None = None,
    sample: float = 1.0,
    lang: str = "en",
    n_jobs: int | None = None,
    **options: Any,
) -> TrainingResult:
    """Tune and fit a model, and estimate its scores on held-out rows, as `nearleaf train` does.

    Each diagnostic issues a `NearleafWarning`.

    Parameters
    ----------
    data : path, data frame, Table or dict of columns
        The features and the target. With `cluster`, a directory of CSV or Parquet files.
    target : str, optional
        The column that holds the classes. The default is the last column.
    model : {"auto", "knn", "id3", "c45", "cart"}, default="auto"
        "auto" selects a CART tree, unless k-NN is clearly better on the same rows. With `confidence`, its tree is C4.5.
    max_leaves : int, optional
        The most leaves that a CART tree may have. By default the size has no limit, and is only tuned.
    output : path, optional
        Where to save the model.
    report : path, optional
        Where to write the HTML report.
    show_rows : bool, default=False
        Whether the report may show individual training rows.
    scores : path, optional
        Where to write the rows with their out-of-fold probabilities.
    positive : class label, optional
        The class for which AUC and lift are computed. The default is the rarer of two, if it is under 20% of the rows.
    scoring : {"accuracy", "balanced_accuracy", "f1_macro", "roc_auc", "neg_brier_score"}, optional
        The score that tuning maximizes. The default is "neg_brier_score", but "accuracy" for ID3 and C4.5 unless a
        class is rare.
    threshold : float, optional
        Predict the class `positive`, or the rarer of two, from this probability upward. By default the most probable
        class is predicted, but a class under 20% of the rows gets a threshold from out-of-fold predictions.
    cost : dict, optional
        The cost of misclassifying a row of each class, by default 1. Predictions minimize the expected cost.
    group : str or None, default="auto"
        A column whose equal values stay in one fold. It is not a feature. "auto" detects one; "none" or None uses none.
    time : str or None, default="auto"
        A column of dates or numbers, by which the model is tested on the latest rows. Otherwise like `group`.
    test : path, data frame, Table or dict of columns, optional
        Labeled rows that give the evaluation. They are not used for tuning or fitting.
    cluster : str, optional
        The address of a Dask scheduler, or "local" to start workers on this machine.
    sample : float, default=1.0
        With `cluster`, the fraction of the rows that a tree is grown on.
    lang : {"en", "zh"}, default="en"
        The language of the report.
    n_jobs : int, optional
        The number of threads. The default is every core.
    **options
        Model parameters, with the values that the estimators take. A parameter that is passed is not tuned, even
        if it is None. k-NN: `n_neighbors`, `weights`, `metric`, `p`, `scale`, `feature_weights`, `ties`, `algorithm`.
        Trees: `max_depth`, `min_samples_leaf`, `confidence`. Both: `class_weight`.

        Also the keywords of `read_table`. For data in memory, only `categorical`, `numeric` and `ignore` apply.

    Returns
    -------
    TrainingResult
        The fitted estimator and its evaluation.
    """
    read_options = make_read_options(options, (*KNN_OPTIONS, *TREE_OPTIONS, "class_weight"))
    thread_count = resolve_thread_count(n_jobs)
    report_options = ReportOptions(Translator(lang), show_rows)
    check_output_paths([output, report, scores], [data, read_options.labels, test])
    if model not in MODEL_NAMES:
        raise InputError(f"`model=` must be one of {format_list(MODEL_NAMES)}, not {model!r}.")
    if scoring not in (None, *SCORERS):
        raise InputError(f"`scoring=` must be one of {format_list(SCORERS)}, not {scoring!r}.")
    _check_cluster_options(data, cluster, sample, scores)
    check_decision_options(threshold, cost)
    if isinstance(test, str | os.PathLike) and os.fspath(test) != "-" and not Path(test).exists():
        raise InputError(f"`test=` names no file: {os.fspath(test)!r}.")
    config = _make_config(model, max_leaves, options)
    configure = partial(_resolve_config, config, positive, scoring, threshold, cost, options)
    job = _TrainingJob(read_options, target, configure, group, time, test, positive, output, thread_count)
    if cluster is None:
        result = _train_locally(job, data, scores)
    else:
        result = _train_on_cluster(job, os.fspath(data), cluster, sample, n_jobs)
    result = replace(result, report_options=report_options)
    if report is not None:
        write_report(report, result._build_report(thread_count), [data] if show_rows else [])
    return result


def _check_cluster_options(data: object, cluster: str | None, sample: float, scores: FilePath | None) -> None:
    if not 0 < sample <= 1:
        raise InputError(f"`sample=` must be a fraction above 0 and at most 1, not {sample:g}.")
    if cluster is None and sample < 1:
        raise InputError("`sample=` applies only with `cluster=`.")
    if cluster is not None and scores is not None:
        raise InputError("`scores=` needs every row on one machine, so it cannot be combined with `cluster=`.")
    if cluster is not None and not isinstance(data, str | os.PathLike):
        raise InputError(f"With `cluster=`, data must be the path of a directory, not a {type(data).__name__}.")


def _make_config(model: str, max_leaves: int | None, options: Mapping[str, Any]) -> TrainingConfig:
    knn, tree = split_model_options(model, options)
    if max_leaves is None:
        return TrainingConfig(model, knn, tree)
    if model not in ("auto", "cart"):
        raise InputError(f"`max_leaves=` is a setting of CART, not of `model={model!r}`.")
    if "confidence" in tree:
        raise InputError("`max_leaves=` is a setting of CART, and `confidence=` of C4.5. Pass only one of them.")
    if not isinstance(max_leaves, int | np.integer) or max_leaves < 2:
        raise InputError(f"`max_leaves=` must be an integer of at least 2, not {max_leaves!r}.")
    return TrainingConfig(model, knn, tree | {"max_leaf_nodes": int(max_leaves)})


def _resolve_config(
    config: TrainingConfig,
    positive: object,
    scoring: str | None,
    threshold: float | None,
    cost: Mapping[Any, float] | None,
    options: Mapping[str, Any],
    target: ClassTarget,
) -> TrainingConfig:
    """Return `config` with the settings that depend on the classes."""
    weights, classes = options.get("class_weight"), target.classes.tolist()
    if isinstance(weights, Mapping):
        weights = {classes[find_class_code(label, classes, "class_weight")]: weights[label] for label in weights}
    if weights is not None:
        fixed = {"class_weight": weights}
        config = replace(config, knn={**config.knn, **fixed}, tree={**config.tree, **fixed})
    has_rare_class, has_rule = find_rare_class(target) is not None, threshold is not None or cost is not None
    needs_probabilities = has_rare_class or has_rule or config.model not in ("id3", "c45")
    scoring = scoring or ("neg_brier_score" if needs_probabilities else "accuracy")
    code = select_positive_class(target, positive, required=scoring == "roc_auc" or threshold is not None)
    # Class weights move the decision already, and no threshold is more accurate than the most probable class.
    keeps_default_rule = has_rule or weights is not None or scoring == "accuracy" or config.model == "id3"
    return replace(
        config,
        scoring=scoring,
        positive=code,
        decision=make_decision_rule(target.classes, threshold=threshold, cost=cost, default_positive=code),
        tune_threshold=has_rare_class and not keeps_default_rule,
    )


@dataclass(frozen=True)
class _TrainingJob:
    """The options that apply both on one machine and on a cluster."""

    read_options: ReadOptions
    target: str | None
    configure: Callable[[ClassTarget], TrainingConfig]
    group: ColumnOption
    time: ColumnOption
    test: Any
    positive: object
    output: FilePath | None
    thread_count: int

    def train_dataset(self, dataset: Dataset, columns: Sequence[Column]) -> ValidatedRun:
        config = self.configure(dataset.target)
        return train_with_validation(dataset, columns, config, self.group, self.time, self.thread_count)

    def evaluate_test_rows(self, run: TrainingRun) -> tuple[TrainingRun, Sequence[Diagnostic]]:
        """Return `run` with the scores on `test` as its evaluation, if that is given, and their diagnostics."""
        if self.test is None:
            return run, ()
        # The other options describe the layout of the training file, or are in the model's schema.
        options = ReadOptions(encoding=self.read_options.encoding, separator=self.read_options.separator)
        evaluation = evaluate_rows(run.model, self.test, None, None, self.positive, options, self.thread_count)
        diagnostics = [replace(each, message=f"In the test rows: {each}") for each in evaluation.diagnostics]
        method: ValidationMethod = "test file" if evaluation.method == "new rows" else evaluation.method
        evaluation = replace(evaluation, method=method, diagnostics=())
        if (validated := run.evaluation) is not None:
            main = AlternativeEvaluation("cross_validation", (), replace(validated, alternatives=()))
            leaks = [other for other in validated.alternatives if other.kind == "without_columns"]
            evaluation = replace(evaluation, alternatives=(main, *leaks))
        return replace(run, evaluation=evaluation), diagnostics


def _train_locally(job: _TrainingJob, data: Any, scores: FilePath | None) -> TrainingResult:
    read_options, thread_count, raw_rows = job.read_options, job.thread_count, None
    if scores is not None:
        from nearleaf.io.writers import select_output_format
        from nearleaf.workflows.batch_prediction import write_probabilities

        select_output_format(scores)  # rejects an unsupported suffix before training
    if not isinstance(data, str | os.PathLike):
        all_columns = to_table(data, thread_count=thread_count)
        table = _apply_column_options(all_columns, read_options)
        ignored = [*map(all_columns.column, read_options.ignore), *convert_index_levels(data)]
        ignored = [*map(infer_column_type, ignored)]
    else:
        table, source, batch = read_file_with_source(data, read_options, thread_count)
        all_columns, ignored = table, parse_ignored_columns(source, batch, read_options, thread_count)
        raw_rows = None if scores is None else (source, batch)
        del source, batch  # frees the file's text
    warn(*table.diagnostics)
    dataset, diagnostics = build_training_set(table, job.target, thread_count)
    diagnostics = [each for each in diagnostics if each.code != "likely_identifiers" or job.group in (None, "none")]
    warn(*diagnostics)
    columns = get_typed_columns([*table.drop(str(dataset.target.name)).columns, *ignored], dataset)
    validated = job.train_dataset(dataset, columns)
    run, test_diagnostics = job.evaluate_test_rows(validated.run)
    warn(*validated.diagnostics, *test_diagnostics)
    _save_model(run.model, job.output, data)
    if scores is not None:
        probabilities = _predict_all_rows(table, validated, thread_count)
        with restrict_output_mode(data):
            classes, decision = dataset.target.classes, run.model.decision
            warn(*write_probabilities(scores, all_columns, raw_rows, classes, probabilities, decision))
    all_diagnostics = *table.diagnostics, *diagnostics, *validated.diagnostics, *test_diagnostics
    return TrainingResult(validated.dataset, validated.config, run, all_diagnostics, run.model)


def _apply_column_options(table: Table, read_options: ReadOptions) -> Table:
    """Return an in-memory table with the options `categorical`, `numeric` and `ignore` applied."""
    reject_read_options(read_options, allowed=("categorical", "numeric", "ignore"))
    declared: dict[str, Column] = {}
    for column in map(table.column, read_options.categorical):
        declared[column.name] = replace(column.to_categorical(), is_declared=True)
    for column in map(table.column, read_options.numeric):
        if column.name in declared or column.type is ColumnType.CATEGORY:
            raise InputError(f"`numeric=` names {column.name!r}, which holds categories. Convert it to numbers first.")
        declared[column.name] = replace(column, is_declared=True)
    return table.replace_columns(declared.get(c.name, c) for c in table.columns).drop(*read_options.ignore)


def _predict_all_rows(table: Table, validated: ValidatedRun, thread_count: int) -> np.ndarray:
    """Return out-of-fold probabilities for the labeled rows, and the final model's for the others."""
    dataset, run = validated.dataset, validated.run
    is_unlabeled = table.column(str(dataset.target.name)).missing_mask
    probabilities = np.empty((len(table), len(dataset.target.classes)))
    probabilities[~is_unlabeled] = predict_out_of_fold(dataset, validated.config, run, thread_count)
    if is_unlabeled.any():
        matrix = encode_table(dataset.schema, table.drop(str(dataset.target.name)).take(is_unlabeled))
        probabilities[is_unlabeled] = run.model.predict_proba(matrix, thread_count)
    return probabilities


def _train_on_cluster(
    job: _TrainingJob, directory: str, cluster: str, sample: float, n_jobs: int | None
) -> TrainingResult:
    """Tune and evaluate on a sample in this process, then fit the final model on the workers."""
    from nearleaf.dask import training
    from nearleaf.dask.connection import connect_cluster

    with connect_cluster(cluster, n_jobs):
        read_rows = partial(training.read_cluster_dataset, directory, split_target=split_target)
        all_rows, table, name = read_rows(job.read_options, partial(select_target, requested=job.target))
        unlabeled = diagnose_unlabeled_rows(sum(table.row_counts) - len(all_rows), name)
        diagnostics = (*table.diagnostics, *unlabeled, *diagnose_dropped_columns(all_rows.schema))
        warn(*diagnostics)
        fraction = training.compute_tuning_fraction(all_rows, sample)
        dataset = with_ignored = all_rows.fetch_sample(fraction)
        if job.read_options.ignore:  # the sample depends only on row indices, so it has the same rows
            with suppress(InputError):  # an ignored column need not be parsable
                rows = read_rows(replace(job.read_options, ignore=()), partial(select_target, requested=name))[0]
                with_ignored = rows.fetch_sample(fraction)
        declared = {*map(make_casefold_key, (*job.read_options.categorical, *job.read_options.numeric))}
        columns = [
            replace(get_feature_column(with_ignored, index), is_declared=make_casefold_key(column_name) in declared)
            for index, column_name in enumerate(with_ignored.schema.names)
        ]
        validated = job.train_dataset(dataset, columns)
        run, later_diagnostics = validated.run, validated.diagnostics
        final_model: Any = run.model
        if len(dataset) < len(all_rows):
            all_rows = training.drop_cluster_features(all_rows, validated.structure.dropped_features)
            final_model, fitted_row_count = (
                training.fit_on_cluster(all_rows, run.selection.params, sample),
                len(all_rows),
            )
            record = replace(run.model.record, row_sketch=None)
            final_model = replace(final_model, decision=run.model.decision, record=record)
            if final_model.model_type == "tree":
                run, fitted_row_count = replace(run, model=final_model), round(final_model.tree.node_sample_counts[0])
            message = (
                f"The figures are from a random {len(dataset):,} of the {len(all_rows):,} rows, on which settings were "
                f"tuned and tested. The final model learned from {fitted_row_count:,}."
            )
            later_diagnostics.append(Diagnostic("tuned_on_sample", message))
        run, test_diagnostics = job.evaluate_test_rows(run)
        warn(*later_diagnostics, *test_diagnostics)
        _save_model(final_model, job.output, directory)
    diagnostics = (*diagnostics, *later_diagnostics, *test_diagnostics)
    return TrainingResult(
        validated.dataset, validated.config, run, diagnostics, final_model if final_model.is_local else job.output
    )


def _save_model(model: LocalModel, path: FilePath | None, data: object) -> None:
    if path is not None:
        privacy_warning = make_privacy_warning(model)
        with restrict_output_mode(data if privacy_warning else None):
            write_model(model, path)
        warn(*filter(None, [privacy_warning]))
