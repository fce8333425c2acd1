"""Detect a column that orders the rows in time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearleaf.data.entity_names import NamePattern, has_identifier_name
from nearleaf.data.row_sample import sample_row_indices, take_numeric_values
from nearleaf.data.table import Column, ColumnType

DATE_TYPES = ("date", "period")  # values of ColumnType that are stored as days since 1970
MIN_DISTINCT_TIMES = 3
MIN_CONCORDANCE = 0.9  # Kendall's tau of a sorted column with the row order, which allows some late entries
MIN_TRACKING_CONCORDANCE = 0.7
MIN_RUN_CONCORDANCE = 0.3  # of consecutive rows, where each entity's rows are in time order
MIN_RUN_Z_SCORE = 5
MAX_INSPECTED_VALUES = 1000
MIN_YYYYMMDD, MAX_YYYYMMDD = 1900_01_01, 2100_12_31
MIN_UNIX_SECONDS, MAX_UNIX_SECONDS = 1e9, 4e9  # the years 2001 and 2096

_EVENT = (
    "order|transaction|txn|trans|trade|sale|sales|purchase|invoice|payment|booking|arrival|visit|admission|application|"
    "issue|claim|event|record|report|snapshot|observation|created|creation|logged|recorded|ship|shipped|shipping|"
    "delivery|posting|billing|loan|origination|call|appointment|service|inspection"
)
_CHINESE_EVENT = "订单|下单|交易|销售|购买|就诊|申请|创建|记录|放款|发货|付款|支付|入院|开票|统计"
_BIRTH_NAME = NamePattern(r".*(birth|born|\bdob\b|\bbday\b).*", ".*(出生|生日).*")
_TIME_NAME = NamePattern(
    r"(.* )?(year|yr|quarter|month|week|wk|day|date|dt|time|timestamp|period|epoch|ts|yyyymm(dd)?)"
    rf"( (id|key|no|nr|number|index))?|({_EVENT}|updated|opened|closed) (at|on)",
    ".*(年|月|日|周|年份|年度|月份|季度|日期|时间|时间戳)",
)
_DURATION_NAME = NamePattern(
    r".*\b(per|age|tenure|duration|elapsed|since|total|avg|mean|response|reaction|wait|waiting|lead|processing|handling"
    r"|resolution|commute|travel|study|screen|sleep)\b.*",
    ".*(平均|累计|每|响应|等待|处理|停留|通话|在网|使用).*",
)
_EVENT_NAME = NamePattern(
    rf"(({_EVENT}) ?)?(date|dt|day|week|month|time|timestamp|ts|date ?time|period|at|on)( key| id)?|date of ({_EVENT})",
    f"({_CHINESE_EVENT})?(日期|时间|月份|时间戳)",
)


class TimeCandidate(NamedTuple):
    column: Column
    is_sorted: bool  # if False, only a lower score on later rows shows that time matters


def find_time_column(columns: Sequence[Column]) -> TimeCandidate | None:
    """Return the finest time column that the rows are sorted by, in either direction, or else a date of each row."""
    if not (columns := [column for column in columns if _may_hold_times(column)]):
        return None
    rows = sample_row_indices(len(columns[0]))
    candidates = []
    for column in columns:
        values = take_numeric_values(column, rows)
        if (distinct_count := len(np.unique(values[values == values]))) < MIN_DISTINCT_TIMES:
            continue
        if np.mean(values != values) > 1 / 2:
            continue
        is_sorted = _compute_concordance(values, rows) >= MIN_CONCORDANCE
        is_date = _holds_dates(column)
        if is_sorted or (is_date and (_EVENT_NAME.matches_name(column.name) or _is_sorted_in_runs(column))):
            candidates.append(((is_sorted, is_date, distinct_count), TimeCandidate(column, is_sorted)))
    return max(candidates, key=lambda pair: pair[0])[1] if candidates else None


def find_tracking_columns(columns: Sequence[Column], time: Column) -> list[str]:
    """Return the names of the time columns that advance with `time`, including its own. Each memorizes a period."""
    rows = sample_row_indices(len(time))
    times = take_numeric_values(time, rows)

    def tracks_time(column: Column) -> bool:
        concordance = _compute_concordance(take_numeric_values(column, rows), times)
        return concordance >= (MIN_TRACKING_CONCORDANCE if _holds_dates(column) else MIN_CONCORDANCE)

    return [column.name for column in columns if column is time or (_may_hold_times(column) and tracks_time(column))]


def _may_hold_times(column: Column) -> bool:
    return not _BIRTH_NAME.matches_name(column.name) and (_holds_dates(column) or _is_named_time(column))


def _is_named_time(column: Column) -> bool:
    is_named = _TIME_NAME.matches_name(column.name) and not _DURATION_NAME.matches_name(column.name)
    return column.type is ColumnType.NUMBER and is_named


def _holds_dates(column: Column) -> bool:
    """Return whether the values are dates, or numbers that encode dates: 20240131, or Unix seconds or milliseconds."""
    if column.type is not ColumnType.NUMBER:
        return column.type in DATE_TYPES
    values = take_numeric_values(column, slice(None, None, 1 + len(column) // MAX_INSPECTED_VALUES))
    if not len(values := values[values == values]):
        return False
    if values.min() >= MIN_YYYYMMDD and values.max() <= MAX_YYYYMMDD:
        is_valid = np.isin(values // 100 % 100, range(1, 13)).all() and np.isin(values % 100, range(1, 32)).all()
        return bool(is_valid and (_is_named_time(column) or not has_identifier_name(column.name)))
    seconds = values / 1000 if values.min() > MAX_UNIX_SECONDS else values
    return bool(seconds.min() >= MIN_UNIX_SECONDS and seconds.max() <= MAX_UNIX_SECONDS) and _is_named_time(column)


def _is_sorted_in_runs(column: Column) -> bool:
    steps = np.nan_to_num(np.sign(np.diff(column.values)))
    balance, step_count = abs(steps.sum()), np.count_nonzero(steps)
    return bool(balance > max(MIN_RUN_CONCORDANCE * step_count, MIN_RUN_Z_SCORE * np.sqrt(step_count / 3)))


def _compute_concordance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the absolute rank correlation over consecutive rows of a shuffled sample, without ties and NaN."""
    signs = np.nan_to_num(np.sign(np.diff(first)) * np.sign(np.diff(second)))
    return float(abs(signs.sum()) / max(1, np.count_nonzero(signs)))
