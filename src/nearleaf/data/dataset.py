"""The encoded training set, and its construction from the arguments of `fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from nearleaf.data.encoding import build_training_matrix, count_missing, make_no_rows_error
from nearleaf.data.frames import to_table
from nearleaf.data.numeric_target import NumericTarget, make_numeric_target
from nearleaf.data.schema import Schema
from nearleaf.data.schema_inference import infer_schema
from nearleaf.data.table import Column, Matrix, Table, find_name_index, make_name_index
from nearleaf.data.targets import (
    ClassTarget,
    make_class_targets,
    normalize_sample_weight,
    validate_sample_weight,
)
from nearleaf.errors import InputError, suggest_name

Task: TypeAlias = Literal["classification", "regression", "search"]  # "search" ignores y

ALL_WEIGHTS_ZERO_MESSAGE = "sample_weight is zero for every row. At least one weight must be positive."


@dataclass(frozen=True, eq=False)
class Dataset:
    """Encoded features, with optional targets and sample weights."""

    schema: Schema
    matrix: Matrix  # may be the caller's own array: a model copies what it keeps
    targets: tuple[ClassTarget, ...] = ()  # one for each column of y; empty if the rows have no labels
    sample_weight: np.ndarray | None = None  # positive repeat counts; None means all ones
    original_indices: np.ndarray | None = None  # each row's index in the user's table, if any rows were dropped
    identifiers: Column | None = None  # the first column that was dropped as an identifier
    numeric_target: NumericTarget | None = None  # a regressor's y
    input_row_count: int = 0  # rows ever passed in, if the last of them may have been dropped or removed
    removed_row_count: int = 0  # by `remove_rows`
    raw_sample_weight: np.ndarray | None = None  # as the user passed them, if `sample_weight` is scaled up

    def __len__(self) -> int:
        return self.matrix.shape[0]

    @property
    def target(self) -> ClassTarget:
        return get_single_target(self.targets)

    def get_raw_weights(self) -> np.ndarray | None:
        return self.sample_weight if self.raw_sample_weight is None else self.raw_sample_weight

    def count_input_rows(self) -> int:
        """Return the number of rows ever passed in, which is the index of the next row to be added."""
        if self.original_indices is None:
            return len(self)
        return self.input_row_count or int(self.original_indices.max()) + 1

    def take(self, indices: np.ndarray) -> "Dataset":
        """Return the rows at `indices`, such as a fold, with the same schema and classes."""
        return Dataset(
            self.schema,
            self.matrix[indices],
            tuple(target.take(indices) for target in self.targets),
            None if self.sample_weight is None else normalize_sample_weight(self.sample_weight[indices]),
            indices if self.original_indices is None else self.original_indices[indices],
            None if self.identifiers is None else self.identifiers.take(indices),
            None if self.numeric_target is None else self.numeric_target.take(indices),
        )


class RawDataset(NamedTuple):
    """The rows of positive weight and their targets, before encoding."""

    table: Table
    targets: tuple[ClassTarget, ...]
    sample_weight: np.ndarray | None
    original_indices: np.ndarray | None
    numeric_target: NumericTarget | None


def make_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    categorical_features: Any = None,
    task: Task = "classification",
    drop_in: bool = False,
    thread_count: int = 1,
) -> Dataset:
    """Validate and encode the arguments of `fit`. The caller reports `schema.get_diagnostics()`.

    With `drop_in`, a table that scikit-learn would convert to numbers is converted too: numeric text is parsed, and a
    numeric identifier is kept, with a warning.
    """
    table = to_table(X, thread_count=thread_count)
    raw = make_raw_dataset(table, y, sample_weight, categorical_features, task)
    if not len(raw.table):
        raise InputError(ALL_WEIGHTS_ZERO_MESSAGE)
    schema = infer_schema(raw.table, drop_in)
    matrix = build_training_matrix(schema, raw.table, thread_count)
    if (missing_counts := count_missing(schema, matrix, thread_count)) is not None:
        schema = replace(schema, has_no_missing=missing_counts == 0)
    identifiers = next(map(raw.table.column, schema.dropped_columns), None)
    dataset = Dataset(schema, matrix, raw.targets, None, raw.original_indices, identifiers, raw.numeric_target)
    if raw.sample_weight is None:
        return dataset
    return replace(dataset, input_row_count=len(table), **make_weight_fields(raw.sample_weight))


def make_weight_fields(raw_weights: np.ndarray) -> dict[str, Any]:
    """Return the fields of a Dataset that hold these positive weights."""
    kept_weights = raw_weights if raw_weights.mean() < 1 else None
    return {"sample_weight": normalize_sample_weight(raw_weights), "raw_sample_weight": kept_weights}


def make_raw_dataset(
    table: Table, y: Any, sample_weight: Any, categorical_features: Any, task: Task = "classification"
) -> RawDataset:
    if not table.shape[1] and (len(table) or table.block is None):
        raise InputError(f"X has no columns: 0 feature(s) (shape={table.shape}) while a minimum of 1 is required.")
    if not len(table):
        raise make_no_rows_error(table)
    targets = make_class_targets(y) if task == "classification" else ()
    numeric_target = make_numeric_target(y) if task == "regression" else None
    if task == "classification":
        check_label_count(len(table), len(targets[0].codes) if targets else 0)
    elif numeric_target is not None:
        check_label_count(len(table), len(numeric_target.values))
    sample_weight, indices = validate_sample_weight(sample_weight, len(table)), None
    if sample_weight is not None and not sample_weight.all():
        indices = np.flatnonzero(sample_weight)
        table, sample_weight = table.take(indices), sample_weight[indices]
        targets = tuple(target.take(indices) for target in targets)
        numeric_target = None if numeric_target is None else numeric_target.take(indices)
    if categorical_features is not None:
        table = _declare_categorical(table, categorical_features)
    return RawDataset(table, targets, sample_weight, indices, numeric_target)


def get_single_target(targets: tuple[ClassTarget, ...]) -> ClassTarget:
    if len(targets) != 1:
        raise InputError(f"y has {len(targets)} columns, but this model requires one label for each row.")
    return targets[0]


def check_label_count(row_count: int, label_count: int) -> None:
    if label_count != row_count:
        counts = f"{row_count:,} rows and {label_count:,} labels"
        raise InputError(f"X and y have inconsistent numbers of samples: {counts}.")


def _declare_categorical(table: Table, categorical_features: Any) -> Table:
    if not (indices := find_categorical_indices(categorical_features, table.names)):
        return table
    columns = list(table.columns)
    for index in indices:
        columns[index] = replace(columns[index].to_categorical(), is_declared=True)
    return table.replace_columns(columns)


def find_categorical_indices(categorical_features: Any, names: Sequence[str]) -> list[int]:
    """Return the indices in `names` of `categorical_features`: column names, column indices, or a boolean mask."""
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":  # scikit-learn's name for None
        return []
    is_list = np.iterable(categorical_features) and not isinstance(categorical_features, str)
    entries, count = list(categorical_features) if is_list else [categorical_features], len(names)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != count:
            raise InputError(f"categorical_features has {len(entries)} booleans, but X has {count} columns.")
        return np.flatnonzero(entries).tolist()
    indices, name_indices = [], make_name_index(names)
    for entry in entries:
        index = find_name_index(entry, name_indices) if isinstance(entry, str) else entry
        if index is None:
            raise InputError(f"categorical_features names no column: {entry!r}. {suggest_name(entry, names)}")
        if not isinstance(index, int | np.integer) or not -count <= index < count:
            raise InputError(f"categorical_features holds {entry!r}, not a column name or an index below {count}.")
        indices.append(int(index) % count)
    return indices
