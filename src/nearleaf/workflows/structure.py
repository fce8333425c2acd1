"""Resolve the options `group` and `time` into a splitter, and find the columns that must not be features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from nearleaf.data.dataset import Dataset, make_dataset
from nearleaf.data.duplicates import DuplicateRows
from nearleaf.data.groups import MIN_GROUPS, GroupCandidate, encode_groups, find_group_candidates, is_nearly_unique
from nearleaf.data.row_sample import take_numeric_values
from nearleaf.data.table import Column, ColumnType, Table
from nearleaf.data.time_order import find_time_column, find_tracking_columns
from nearleaf.errors import InputError, format_count, suggest_name
from nearleaf.model_selection.evaluation import ValidationScheme
from nearleaf.model_selection.nested_cv import MIN_VALIDATION_ROWS
from nearleaf.model_selection.splitters import Splitter

ColumnOption: TypeAlias = str | None  # a column name, "auto", or "none", which None also means

GROUP_REASON = "its values repeat, and identify groups of rows"
TIME_REASON = "new rows will have later values"
NEARLY_UNIQUE_REASON = "most of its values occur only once"


@dataclass(frozen=True, eq=False)
class TableStructure:
    splitter: Splitter = field(default_factory=Splitter)
    scheme: ValidationScheme = field(default_factory=ValidationScheme)
    dropped_features: Mapping[str, str] = field(default_factory=dict)  # name -> reason
    is_group_certain: bool = True  # False if new rows may well belong to the same groups


def detect_structure(
    dataset: Dataset,
    columns: Sequence[Column],
    duplicates: DuplicateRows | None,
    group: ColumnOption,
    time: ColumnOption,
) -> TableStructure:
    """`columns` has the rows of `dataset`, in every column but the target, including ignored and dropped columns."""
    can_detect, target = len(dataset) >= MIN_VALIDATION_ROWS, dataset.target
    scheme = ValidationScheme()
    reasons: dict[str, str] = {}
    groups = times = None
    group_column = _resolve_column("group", group, columns, target.name)
    if (time_column := _resolve_column("time", time, columns, target.name)) is not None:
        _check_time_column(time_column)
        scheme = scheme._replace(time_reason="option")
    elif time == "auto" and can_detect and (found := find_time_column([c for c in columns if c is not group_column])):
        time_column, scheme = found.column, scheme._replace(time_reason="sorted" if found.is_sorted else "drift")
    if time_column is not None:
        times = np.nan_to_num(take_numeric_values(time_column, slice(None)), nan=-np.inf)
        scheme = scheme._replace(time=time_column.name)
        reasons |= dict.fromkeys(find_tracking_columns(columns, time_column), TIME_REASON)

    candidates: list[GroupCandidate] = []
    if group == "auto" and can_detect:
        others = [column for column in columns if column.name not in reasons]
        candidates = find_group_candidates(others, target.codes, duplicates.unique_indices if duplicates else None)
    if group_column is not None:
        scheme, reasons[group_column.name] = scheme._replace(group_reason="option"), GROUP_REASON
    elif candidates:
        group_column, scheme = candidates[0].column, scheme._replace(group_reason=candidates[0].reason)
        identifiers = [candidates[0], *(other for other in candidates[1:] if _is_other_identifier(other))]
        reasons |= {each.column.name: GROUP_REASON for each in identifiers if each.is_identifier}
    if group_column is not None:
        groups = encode_groups(group_column)
        scheme = scheme._replace(group=group_column.name, group_count=int(groups.max()) + 1)
        _check_group_count(group_column, int(groups.max()) + 1)

    reasons = {column.name: NEARLY_UNIQUE_REASON for column in columns if is_nearly_unique(column)} | reasons
    features = set(dataset.schema.names) - {column.name for column in columns if column.is_declared}
    dropped = {name: reason for name, reason in reasons.items() if name in features}
    if len(dropped) == len(dataset.schema):  # at least one feature must remain
        del dropped[dataset.schema.names[-1]]
    return TableStructure(Splitter(groups, times), scheme, dropped, not candidates or candidates[0].is_certain)


def get_feature_column(dataset: Dataset, index: int) -> Column:
    """Return one feature of the encoded rows as a column."""
    feature, values = dataset.schema.features[index], dataset.matrix[:, index]
    if feature.type is ColumnType.CATEGORY:
        return Column(feature.name, feature.type, np.nan_to_num(values, nan=-1).astype(np.int32), feature.categories)
    return Column(feature.name, feature.type, values)


def get_typed_columns(columns: Sequence[Column], dataset: Dataset) -> list[Column]:
    """Return the rows of `dataset` in the input `columns`, with a data frame's text parsed as the schema has it."""
    indices = {name: index for index, name in enumerate(dataset.schema.names)}

    def get_typed_column(column: Column) -> Column:
        index = indices.get(column.name)
        if index is not None and dataset.schema.features[index].type is not column.type:
            return replace(get_feature_column(dataset, index), is_declared=column.is_declared)
        return column if dataset.original_indices is None else column.take(dataset.original_indices)

    return [*map(get_typed_column, columns)]


def infer_column_type(column: Column) -> Column:
    """Return a data frame's text column as the type that it would have as a feature, such as dates."""
    if column.type is not ColumnType.CATEGORY or column.is_all_missing:
        return column
    return get_feature_column(make_dataset(Table([column]), None, task="search"), 0)


def _is_other_identifier(candidate: GroupCandidate) -> bool:
    """Return whether a model could only memorize this column too, like the name beside a customer's number."""
    return candidate.is_certain or (candidate.column.type is ColumnType.CATEGORY and candidate.reason == "behavior")


def _resolve_column(option: str, value: ColumnOption, columns: Sequence[Column], target: str | None) -> Column | None:
    """Return the column that `value` names, or None for the keywords "auto" and "none"."""
    if value is None or value == "auto" or (isinstance(value, str) and value.casefold() == "none"):
        return None
    table = Table(columns)
    if isinstance(value, str) and (index := table.find_column_index(value)) is not None:
        return columns[index]
    if str(value).casefold() == str(target).casefold():
        raise InputError(f"`{option}={value!r}` names the target column. Name another column.")
    raise InputError(f"`{option}=` names no column: {value!r}. {suggest_name(str(value), table.names)}")


def _check_time_column(column: Column) -> None:
    option = f"`time={column.name!r}`"
    if column.type is ColumnType.CATEGORY and not column.is_ordered:
        raise InputError(f"{option} must name dates or numbers, but that column holds categories.")
    if len(np.unique(column.values[~column.missing_mask])) < 2:
        raise InputError(f"{option} has fewer than 2 distinct values, so no row is later than another.")


def _check_group_count(column: Column, group_count: int) -> None:
    if group_count < MIN_GROUPS:
        groups = format_count(group_count, "group")
        raise InputError(f"`group={column.name!r}` has only {groups}, and the folds need at least {MIN_GROUPS}.")
