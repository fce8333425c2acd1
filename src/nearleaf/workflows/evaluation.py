"""Evaluate a fitted model on labeled rows: `evaluate_model` and `nearleaf evaluate`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from nearleaf.data.encoding import EncodingWarnings, encode_table
from nearleaf.data.table import Column, Table
from nearleaf.data.targets import ClassTarget
from nearleaf.data.time_order import DATE_TYPES
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_list, warn
from nearleaf.explanation.translator import Translator
from nearleaf.io import SchemaReader, open_for_model
from nearleaf.io.options import ReadOptions
from nearleaf.model_selection.evaluation import Evaluation, find_rare_class, select_positive_class
from nearleaf.model_selection.intervals import MarginEstimator
from nearleaf.model_selection.row_scores import score_rows
from nearleaf.model_selection.scoring import add_expected_cost, evaluate_predictions, select_ranked_classes
from nearleaf.models.labeled_rows import split_labeled_rows
from nearleaf.models.protocol import LocalModel
from nearleaf.report.options import ReportOptions
from nearleaf.runtime.threads import resolve_thread_count
from nearleaf.workflows.date_ranges import DateRangeCounter
from nearleaf.workflows.options import FilePath, ModelSource, make_read_options, reject_read_options, resolve_model
from nearleaf.workflows.outputs import check_output_paths, write_report
from nearleaf.workflows.overlap import detect_training_rows
from nearleaf.workflows.structure import infer_column_type
from nearleaf.workflows.target import MAX_CLASSES, diagnose_unlabeled_rows


def evaluate_model(
    model: ModelSource,
    X: Any,
    y: Any = None,
    *,
    target: str | None = None,
    positive: object = None,
    report: FilePath | None = None,
    show_rows: bool = False,
    lang: str = "en",
    n_jobs: int | None = None,
    **options: Any,
) -> Evaluation:
    """Score a fitted model on rows with known classes, as `nearleaf evaluate` does.

    Labels match the model's classes regardless of letter case, and 2.0 matches 2. A row with no label is dropped, and
    a row of a class that the model does not know counts as an error. Both issue a `NearleafWarning`.

    Parameters
    ----------
    model : fitted classifier or path
        An estimator, or a model file.
    X : path, data frame, Table or array-like of shape (n_samples, n_features)
        The rows. Without `y`, they include the target column.
    y : array-like of shape (n_samples,), optional
        The true classes, if `X` is not a path.
    target : str, optional
        The column of `X` that holds the true classes. The default is the column that the model was trained on.
    positive : class label, optional
        The class for which AUC and lift are computed. The default is the rarer of two, if it is under 20% of the rows.
    report : path, optional
        Where to write the HTML report.
    show_rows : bool, default=False
        Whether the report may show individual training rows.
    lang : {"en", "zh"}, default="en"
        The language of the report.
    n_jobs : int, optional
        The number of threads. The default is every core.
    **options
        The keywords of `read_table`, if `X` is a path.

    Returns
    -------
    Evaluation
        The scores, with `method` "new rows", or "training rows" if the model learned from most of them.

    Examples
    --------
    >>> from nearleaf import ID3Classifier
    >>> model = ID3Classifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> evaluate_model(model, [[0], [3], [7], [10]], ["low", "high", "high", "high"]).accuracy
    0.75
    """
    read_options, thread_count = make_read_options(options), resolve_thread_count(n_jobs)
    report_options = ReportOptions(Translator(lang), show_rows)
    check_output_paths([report], [model, X, read_options.labels])
    fitted = resolve_model(model, "evaluate")
    if y is not None and (target is not None or isinstance(X, str | os.PathLike)):
        raise InputError("y cannot be combined with `target=` or with a path as X. Pass the classes in one way only.")
    if not isinstance(X, str | os.PathLike):
        reject_read_options(read_options)
    evaluation = evaluate_rows(fitted, X, y, target, positive, read_options, thread_count)
    warn(*evaluation.diagnostics)
    if report is not None:
        from nearleaf.workflows.reporting import build_evaluation_report

        document = build_evaluation_report(fitted, evaluation, report_options, thread_count)
        write_report(report, document, [model, X] if show_rows else [])
    return evaluation


def evaluate_rows(
    model: LocalModel, X: Any, y: Any, target: str | None, positive: object, options: ReadOptions, thread_count: int
) -> Evaluation:
    """Return the scores on a file or on rows in memory, with diagnostics that have not been issued as warnings."""
    if isinstance(X, str | os.PathLike):
        with open_for_model(X, model.schema, options, model.required_features) as source:
            reader, batch = SchemaReader(source, model.schema, options, model.required_features), source.read_all()
            features = reader.read_batch(batch, thread_count)
            labels = reader.read_labels(batch, model.classes.tolist(), target, model.target)
            diagnostics, dates = reader.get_diagnostics(), DateRangeCounter(model, source, options)
            dates.count_batch(batch)
    else:
        (features, labels), diagnostics = split_labeled_rows(model, X, y, target, thread_count), []
        dates = DateRangeCounter(model)
        columns = [infer_column_type(features.column(name)) for name in dates.time_names if name in features.names]
        dates.count_columns(column for column in columns if column.type in DATE_TYPES)
    evaluation = _evaluate_table(model, features, labels, positive, dates, thread_count)
    return replace(evaluation, diagnostics=(*diagnostics, *evaluation.diagnostics))


def _evaluate_table(
    model: LocalModel, features: Table, labels: Column, positive: object, dates: DateRangeCounter, thread_count: int
) -> Evaluation:
    """`labels.categories` must start with the model's classes."""
    class_count, is_labeled = len(model.classes), ~labels.missing_mask
    codes, unknown_classes = labels.values[is_labeled], labels.categories[class_count:]
    if not (codes < class_count).any() or len(unknown_classes) > MAX_CLASSES:
        raise InputError(
            f"Column {labels.name!r} holds {format_list(unknown_classes, 5) or 'no values'}, but the model's classes "
            f"are {format_list(model.classes.tolist(), 5)}. Name the target column with `target=`."
        )
    encoding_warnings = EncodingWarnings()
    rows = features if is_labeled.all() else features.take(is_labeled)
    matrix = encode_table(
        model.schema,
        rows,
        required_mask=model.required_features,
        encoding_warnings=encoding_warnings,
        thread_count=thread_count,
    )
    dates.count_features(matrix)
    are_training_rows, overlap_diagnostics = detect_training_rows(model, matrix, codes, thread_count)
    known_labels = ClassTarget(model.classes, codes[codes < class_count])
    positive_code = select_positive_class(known_labels, positive, model.record.scoring == "roc_auc")
    if positive is None and model.decision.positive is not None:
        positive_code = model.decision.positive
    scoring = model.record.scoring or ("accuracy" if find_rare_class(known_labels) is None else "roc_auc")
    ranked_classes = select_ranked_classes(known_labels, positive_code, scoring)
    evaluation = evaluate_predictions(
        ClassTarget(np.array(labels.categories, object), codes, labels.name),
        score_rows(model, matrix, codes, ranked_classes, thread_count),
        ranked_classes,
        method="training rows" if are_training_rows else "new rows",
        scoring=scoring,
        positive=positive_code,
        class_count=class_count,
        margins=MarginEstimator(),
    )
    diagnostics = diagnose_unlabeled_rows(len(labels) - len(codes), labels.name)
    if unknown_classes:
        message = f"The model does not know the class {format_list(unknown_classes)}, so those rows count as wrong."
        diagnostics.append(Diagnostic("unknown_classes", message))
    return replace(
        add_expected_cost(evaluation, model.decision, class_count),
        diagnostics=(
            *diagnostics,
            *encoding_warnings.get_diagnostics(),
            *overlap_diagnostics,
            *dates.get_diagnostics(),
        ),
    )
