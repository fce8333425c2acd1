"""Write a model's predictions for the rows of a file: `predict_file` and `nearleaf predict`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearleaf.data.targets import find_class_code
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_list, warn
from nearleaf.io import make_query_source, open_for_model
from nearleaf.io.atomic import restrict_output_mode
from nearleaf.io.writers import select_output_format, sort_batches, write_batches
from nearleaf.models.decision import check_decision_options
from nearleaf.models.protocol import LocalModel
from nearleaf.runtime.threads import resolve_thread_count
from nearleaf.validation import check_positive_integer
from nearleaf.workflows.batch_prediction import BatchPredictor, OutputOptions, find_positive_class
from nearleaf.workflows.options import FilePath, ModelSource, check_single_output, make_read_options, resolve_model
from nearleaf.workflows.outputs import check_output_paths

if TYPE_CHECKING:
    from nearleaf.explanation.translator import Translator


@dataclass(frozen=True)
class PredictionResult:
    """What `predict_file` wrote.

    Attributes
    ----------
    row_count : int
        The number of rows written.
    column_names : tuple of str
        The input's columns, then the prediction, any probabilities, and any reason.
    diagnostics : tuple of Diagnostic
        What was assumed while reading and changed while writing.

    Examples
    --------
    >>> PredictionResult(2, ("x", "prediction"), ()).column_names
    ('x', 'prediction')
    """

    row_count: int
    column_names: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...]


def predict_file(
    model: ModelSource,
    input_path: FilePath | Sequence[str],
    output_path: FilePath | None,
    *,
    proba: bool = False,
    rank: object = None,
    top: int | None = None,
    reasons: bool = False,
    threshold: float | None = None,
    positive: object = None,
    lang: str = "en",
    cluster: str | None = None,
    as_json: bool = False,
    n_jobs: int | None = None,
    **options: Any,
) -> PredictionResult:
    """Copy a file's rows to another file with a `prediction` column, as `nearleaf predict` does.

    Rows are processed in batches, so the input can be larger than memory. Each diagnostic issues a `NearleafWarning`.

    Parameters
    ----------
    model : fitted classifier or path
        An estimator, or a model file. With `cluster`, a model file that the workers can read.
    input_path : path or list of str
        A file, "-" for standard input, or one row as "COLUMN=VALUE" strings. With `cluster`, a directory.
    output_path : path or None
        The suffix selects the format: .csv, .tsv, .csv.gz, .json, .parquet or .xlsx. None is standard output.
    proba : bool, default=False
        Whether to add a probability column for each class.
    rank : class label, optional
        Sort the rows by the probability of this class, highest first.
    top : int, optional
        Keep only this many rows of the ranking. For two classes, `rank` then defaults to the positive or rarer one.
    reasons : bool, default=False
        Whether to add a column `reason`: the row's rule, or the votes and main columns of its nearest rows.
    threshold : float, optional
        Predict `positive` where its probability is at least this, in place of the model's own decision rule.
    positive : class label, optional
        The class of `threshold`. The default is that of the model's own threshold, `rank`, or the rarer of two.
    lang : {"en", "zh"}, default="en"
        The language of the reasons.
    cluster : str, optional
        The address of a Dask scheduler, or "local" to start workers on this machine.
    as_json : bool, default=False
        Whether to write JSON instead of CSV where the suffix selects no format.
    n_jobs : int, optional
        The number of threads. The default is every core.
    **options
        The keywords of `read_table`.

    Returns
    -------
    PredictionResult
        The output's row count, column names and diagnostics.
    """
    if not isinstance(input_path, str | os.PathLike | list | tuple):
        raise InputError(f"input_path must be a path, not a {type(input_path).__name__}. For a table, call `predict`.")
    read_options, thread_count = make_read_options(options), resolve_thread_count(n_jobs)
    check_output_paths([output_path], [model, input_path, read_options.labels])
    file_format = select_output_format(output_path, as_json)
    check_decision_options(threshold, None)
    if top is not None:
        check_positive_integer(top, "`top=`")
    if positive is not None and threshold is None:
        raise InputError(
            f"`positive={str(positive)!r}` applies only with `threshold=`. To sort by a class, use `rank=`."
        )
    translator = _make_translator(lang) if reasons or lang != "en" else None
    with ExitStack() as stack:
        stack.enter_context(restrict_output_mode(input_path))
        if cluster is None:
            fitted = resolve_model(model, "predict a file with")
            classes = fitted.classes
        else:
            from nearleaf.dask.connection import connect_cluster
            from nearleaf.dask.file_prediction import ClusterPredictor
            from nearleaf.dask.model_file import load_on_workers

            model_path, directory = _check_cluster_paths(model, input_path, output_path)
            client = stack.enter_context(connect_cluster(cluster, n_jobs))
            remote_model, classes = load_on_workers(model_path)
            check_single_output(classes)
        rank_code = _select_rank_class(classes.tolist(), rank, top, fitted if cluster is None else None)
        probability_classes = [code for code in range(len(classes)) if proba or code == rank_code]
        output = OutputOptions(probability_classes, rank_code, threshold, positive, translator if reasons else None)
        make_predictor = partial(BatchPredictor, read_options=read_options, options=output, file_format=file_format)

        predictor: BatchPredictor | ClusterPredictor
        if cluster is not None:
            predictor = ClusterPredictor(client, remote_model, directory, read_options, file_format, make_predictor)
        elif isinstance(input_path, str | os.PathLike):
            source = open_for_model(input_path, fitted.schema, read_options, fitted.required_features)
            predictor = make_predictor(fitted, stack.enter_context(source), thread_count=thread_count)
        else:
            predictor = make_predictor(fitted, make_query_source(input_path, fitted.schema, fitted.target))
        batches = predictor.iterate_batches()
        if rank_code is not None:
            key_index = probability_classes.index(rank_code) - len(probability_classes) - bool(reasons)
            batches = stack.enter_context(closing(sort_batches(batches, key_index, top)))
        write_diagnostics = write_batches(output_path, file_format, predictor.names, batches)
    diagnostics = (*predictor.get_diagnostics(), *write_diagnostics)
    warn(*diagnostics)
    return PredictionResult(min(predictor.row_count, top or predictor.row_count), tuple(predictor.names), diagnostics)


def _make_translator(lang: str) -> "Translator":
    from nearleaf.explanation.translator import Translator

    return Translator(lang)


def _select_rank_class(labels: list[Any], rank: object, top: int | None, model: "LocalModel | None") -> int | None:
    """Return the code of the class to sort by, or None to keep the input's order."""
    if rank is not None:
        return find_class_code(rank, labels, "rank")
    if top is None:
        return None
    if model is None or (code := find_positive_class(model)) is None:
        raise InputError(f"`top={top}` needs a class to sort by. Name one of {format_list(labels)} with `rank=`.")
    return code


def _check_cluster_paths(model: ModelSource, input_path: object, output_path: FilePath | None) -> tuple[FilePath, str]:
    """Return the paths of the model file and of the input directory."""
    from nearleaf.dask.files import contains_path

    if not isinstance(model, str | os.PathLike):
        raise InputError("With `cluster=`, model must be the path of a model file that the workers can read.")
    if not isinstance(input_path, str | os.PathLike) or (
        output_path and contains_path(os.fspath(input_path), Path(output_path))
    ):
        raise InputError("With `cluster=`, the input must be a directory, and the output must be outside it.")
    return model, os.fspath(input_path)
