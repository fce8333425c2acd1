"""Build the worked steps for an exercise in a file: `nearleaf steps`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nearleaf.data.dataset import Dataset
from nearleaf.data.identifiers import compute_identifier_stats, is_identifier_name
from nearleaf.data.table import Column, ColumnType, Table
from nearleaf.errors import InputError, format_count, warn
from nearleaf.explanation.steps.api import Steps, build_steps, make_textbook_params
from nearleaf.explanation.translator import Translator
from nearleaf.io import make_query_source, read_file, read_for_model, read_query
from nearleaf.runtime.threads import resolve_thread_count
from nearleaf.workflows.options import KNN_OPTIONS, TREE_OPTIONS, make_read_options, split_model_options
from nearleaf.workflows.target import build_training_set

if TYPE_CHECKING:
    from nearleaf.models.tree import TreeModel


def build_file_steps(
    path: str,
    query: list[str] | None,
    target: str | None,
    model: str | None,
    options: Mapping[str, Any],
    depth: int | None,
    translator: Translator,
    n_jobs: int | None,
    validation_path: str | None = None,
) -> Steps:
    """Return the steps of `model`, which by default is the model that `options` imply."""
    read_options, thread_count = make_read_options(options, KNN_OPTIONS + TREE_OPTIONS), resolve_thread_count(n_jobs)
    model = model or ("knn" if options.keys() & KNN_OPTIONS else "c45" if "confidence" in options else "id3")
    knn, tree = split_model_options(model, options)
    if model == "knn" and depth:
        raise InputError("`depth=` is a setting of trees, not of `model='knn'`.")
    table = read_file(path, read_options)
    warn(*table.diagnostics)
    dataset, diagnostics = build_training_set(table, target, thread_count)
    if model == "knn" and (coordinates := _find_dropped_coordinates(table, dataset, query)):
        columns = (replace(c, is_declared=True) if c.name in coordinates else c for c in table.columns)
        dataset, diagnostics = build_training_set(table.replace_columns(columns), target, thread_count)
    warn(*diagnostics)
    _warn_of_unique_first_column(table, dataset)
    row = read_query(query, dataset.schema, read_options) if query else _find_unlabeled_row(table, dataset)
    warn(*(row.diagnostics if query and row else ()))
    if model == "knn":
        _check_knn_query(dataset, row, knn.get("n_neighbors", 1))

    def read_validation(fitted: "TreeModel") -> tuple[Table, Column]:
        rows = read_for_model(str(validation_path), fitted, read_options, include_labels=True)
        warn(*rows.diagnostics)
        return rows.drop(rows.columns[-1].name), rows.columns[-1]

    params, reader = (
        make_textbook_params(model, dataset, knn | tree),
        None if validation_path is None else read_validation,
    )
    return build_steps(dataset, params, row, translator, depth, thread_count, reader)


def _find_dropped_coordinates(table: Table, dataset: Dataset, query: list[str] | None) -> set[str]:
    """Return the columns such as x = 1, 2, 3 that were dropped as row numbers, although the query has its own x."""
    columns = [table.column(name) for name in dataset.schema.dropped_columns if not is_identifier_name(name)]
    columns = [column for column in columns if column.type is ColumnType.NUMBER]
    if query:
        return {column.name for column in columns} & set(make_query_source(query, dataset.schema).column_names)
    complete = (column for column in columns if not column.missing_mask.any())
    return {c.name for c in complete if compute_identifier_stats(c, is_from_file=True).sequence_bounds is None}


def _warn_of_unique_first_column(table: Table, dataset: Dataset) -> None:
    """An exercise often has too few rows for a first column of A, B, C to be detected as an identifier."""
    first, schema = table.columns[0], dataset.schema
    is_undeclared_feature = not first.is_declared and first.name == schema.names[0]
    if is_undeclared_feature and len(schema) > 1 and schema.category_counts[0] >= len(dataset):
        warn(f"{first.name!r} differs in every row, and is learned from. If it only names them, use `ignore=`.")


def _find_unlabeled_row(table: Table, dataset: Dataset) -> Table | None:
    """Return the only row without a class, if there is one. Exercises often give their query as such a row."""
    if len(table) != len(dataset) + 1:
        return None
    is_unlabeled = table.column(str(dataset.target.name)).missing_mask
    warn(f"Took row {is_unlabeled.argmax() + 1:,}, which has no class, as the row to classify.")
    return table.take(is_unlabeled)


def _check_knn_query(dataset: Dataset, row: Table | None, n_neighbors: int) -> None:
    if row is None:
        example = " ".join(f"{name}=…" for name in dataset.schema.names[:6]) + (" …" if len(dataset.schema) > 6 else "")
        raise InputError(
            "k-NN has no steps until it is given a row to classify. "
            f"Put ? as the class of exactly one row of the table, or add one after the file: {example}"
        )
    if n_neighbors > len(dataset):
        raise InputError(
            f"`n_neighbors={n_neighbors}` is too large: the table has only {format_count(len(dataset), 'row')}."
        )
