"""Select and validate a table's target column, and build the training set from the other columns."""

from dataclasses import replace

import numpy as np

from nearleaf.data.dataset import Dataset, make_dataset
from nearleaf.data.identifiers import is_identifier_name
from nearleaf.data.schema import Schema
from nearleaf.data.table import Column, ColumnType, Table
from nearleaf.data.vectors import count_elements, split_element_name
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_count, format_list

MAX_CLASSES = 10_000
MAX_INTEGER_CLASSES = 20  # more distinct integers than this are a measurement, unless they count up from 0 or 1
NEAR_UNIQUE_FRACTION = 0.5


def build_training_set(table: Table, target: str | None, thread_count: int = 1) -> tuple[Dataset, list[Diagnostic]]:
    """Return the encoded rows that have a target value, and diagnostics on dropped or suspect rows and columns."""
    target = select_target(table, target)
    labeled = select_labeled_rows(table, target)
    dataset = make_dataset(*split_target(labeled, target), thread_count=thread_count)
    if len(labeled) < len(table):
        dataset = replace(dataset, original_indices=np.flatnonzero(~table.column(target).missing_mask))
    unlabeled = diagnose_unlabeled_rows(len(table) - len(labeled), target)
    return dataset, [*unlabeled, *diagnose_dropped_columns(dataset.schema), *_diagnose_dataset(labeled, dataset)]


def select_target(table: Table, requested: str | None) -> str:
    """Return the name of the `requested` column, or else the default, after checking that it holds classes."""
    if requested in count_elements(table.names) and table.find_column_index(requested) is None:
        raise InputError(f"The target {requested!r} holds vectors, not classes. Name another with `target=`.")
    name = _get_default_target(table) if requested is None else table.column(requested).name
    if len(table.columns) == 1:
        raise InputError(f"The only column is {name!r}, so there are no features. Check `separator=`.")
    _check_target(table, select_labeled_rows(table[[name]], name).columns[0])
    return name


def _get_default_target(table: Table) -> str:
    """Return the name of the last column that is not an element of a vector, or else of the last column."""
    vectors = {name for name, length in count_elements(table.names).items() if length > 1}
    return next((name for name in table.names[::-1] if split_element_name(name)[0] not in vectors), table.names[-1])


def split_target(table: Table, target: str) -> tuple[Table, Column]:
    column = table.column(target)
    return table.drop(target), column if column.type is ColumnType.BOOLEAN else column.to_categorical()


def select_labeled_rows(table: Table, target: str) -> Table:
    missing = table.column(target).missing_mask
    if missing.all():
        raise InputError(f"No row has a value in the target column {target!r}. Name another with `target=`.")
    return table.take(~missing) if missing.any() else table


def diagnose_unlabeled_rows(row_count: int, target: str) -> list[Diagnostic]:
    message = f"Left out {format_count(row_count, 'row')} with no value of {target!r}."
    return [Diagnostic("unlabeled_rows", message)] if row_count else []


def diagnose_dropped_columns(schema: Schema) -> list[Diagnostic]:
    hint = "To keep it, use `categorical=` or `numeric=`."
    return [replace(diagnostic, message=f"{diagnostic} {hint}") for diagnostic in schema.get_diagnostics()]


def _diagnose_dataset(table: Table, dataset: Dataset) -> list[Diagnostic]:
    """Return the conditions that allow training, but make the model useless or its score optimistic."""

    def is_likely_identifier(column: Column) -> bool:
        if column.is_declared:
            return False
        if column.type is ColumnType.CATEGORY:
            return len(column.categories) > max(MAX_INTEGER_CLASSES, NEAR_UNIQUE_FRACTION * len(table))
        return is_identifier_name(column.name) and _count_distinct(column) > MAX_INTEGER_CLASSES

    diagnostics = []
    if len(dataset.target.classes) == 1:
        message = f"Every row has the same {dataset.target.name!r}, so there is nothing to learn. Check `target=`."
        diagnostics.append(Diagnostic("single_class", message))
    if names := [name for name in dataset.schema.names if is_likely_identifier(table.column(name))]:
        message = (
            f"Kept {format_list(names)}, which may be identifiers or free text, though some values repeat. "
            "A model can only memorise those: consider `ignore=`."
        )
        diagnostics.append(Diagnostic("likely_identifiers", message))
    return diagnostics


def _check_target(table: Table, target: Column) -> None:
    class_count = _count_distinct(target)
    if not target.is_declared and (description := _describe_non_class_column(target, class_count)):
        candidates = [
            column.name
            for column in table.columns
            if 2 <= (count := _count_distinct(column)) <= MAX_INTEGER_CLASSES
            and not _describe_non_class_column(column, count)
        ]
        hint = f"Likely class columns: {format_list(candidates)}. Name one" if candidates else "Name another"
        raise InputError(
            f"The target {target.name!r} looks like {description}, not a class: it has {class_count:,} distinct values "
            f"in {format_count(len(target), 'row')}. {hint} with `target=`, or use `categorical={target.name!r}`."
        )
    if class_count > MAX_CLASSES:
        raise InputError(f"The target {target.name!r} has {class_count:,} classes, and the limit is {MAX_CLASSES:,}.")


def _count_distinct(column: Column) -> int:
    if column.type is ColumnType.CATEGORY:
        return len(column.get_used_categories())
    values = np.sort(column.values[~column.missing_mask])
    return 1 + int(np.count_nonzero(values[1:] != values[:-1])) if len(values) else 0


def _describe_non_class_column(column: Column, distinct_count: int) -> str | None:
    """Return what the column appears to hold, or None if it can hold classes."""
    rarely_repeats = distinct_count > max(4, len(column) / 2)
    if column.type in (ColumnType.CATEGORY, ColumnType.TIME, ColumnType.DURATION, ColumnType.PERIOD):
        return "an identifier" if rarely_repeats and (distinct_count == len(column) or distinct_count > 10) else None
    if column.type is ColumnType.DATE:
        return "a date"
    values = column.values[~column.missing_mask]
    if (values % 1).any():
        return "a measurement" if distinct_count > 10 or distinct_count > len(column) / 2 else None
    is_consecutive = values.min() in (0, 1) and values.max() - values.min() + 1 == distinct_count
    if rarely_repeats or (distinct_count > MAX_INTEGER_CLASSES and not is_consecutive):
        return "an identifier" if distinct_count == len(column) else "a measurement"
    return None
