"""Match the labels of rows in memory to a fitted model's classes."""

from typing import Any

import numpy as np

from nearleaf.data.dataset import check_label_count
from nearleaf.data.frames import to_table
from nearleaf.data.schema import UNSEEN, Feature
from nearleaf.data.series import to_column
from nearleaf.data.table import Column, ColumnType, Table
from nearleaf.data.targets import make_class_targets
from nearleaf.errors import InputError
from nearleaf.models.protocol import LocalModel


def check_label_types(labels: np.ndarray, classes: np.ndarray) -> None:
    if isinstance(labels[0], str) != isinstance(classes[0], str):
        raise InputError("The labels y and the model's classes are a mix of text and numbers, so none could match.")


def split_labeled_rows(
    model: LocalModel, X: Any, y: Any, target: str | None, thread_count: int
) -> tuple[Table, Column]:
    """Return the features, and the labels encoded as `read_for_model` does: the model's classes, then any others."""
    if y is None:
        if (target := target or model.target) is None:
            raise InputError("The model's target has no column name. Pass y, or name a column of X with `target=`.")
        table = to_table(X, thread_count=thread_count)
        features, column = table.drop(target), table.column(target)
    else:
        if np.shape(y)[1:] not in ((), (1,)) or not np.shape(y):
            raise InputError(f"y must hold one label for each row of X, but its shape is {np.shape(y)}.")
        features = to_table(X, model.schema.casefold_names if model.schema.input_names else None, thread_count)
        column = to_column(y if np.ndim(y) == 1 else np.asarray(y)[:, 0], "y")
        check_label_count(len(features), len(column))
    (given,) = make_class_targets(column.take(is_labeled := ~column.missing_mask))
    if y is not None and len(given.classes):
        check_label_types(given.classes, model.classes)
    known, categories = Feature(column.name, ColumnType.CATEGORY, tuple(model.classes.tolist())), model.classes.tolist()
    codes = np.array([known.get_code(label) for label in given.classes.tolist()], np.int32)
    categories += given.classes[codes == UNSEEN].tolist()
    codes[codes == UNSEEN] = np.arange(len(model.classes), len(categories))
    values = np.full(len(column), -1, np.int32)
    values[is_labeled] = codes[given.codes]
    return features, Column(column.name, ColumnType.CATEGORY, values, categories)
