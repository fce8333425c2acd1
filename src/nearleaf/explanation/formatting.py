"""Language-independent formatting of values, weights and split conditions."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

import numpy as np

from nearleaf.data.schema import UNSEEN, Feature, Schema
from nearleaf.data.table import ColumnType, convert_days_to_dates
from nearleaf.data.temporal import (
    MICROSECONDS_PER_SECOND,
    find_period_start,
    format_duration,
    format_period,
    format_time,
)
from nearleaf.trees.tree import Tree

MIN_THRESHOLD_DIGITS = 6  # significant digits, so that a printed threshold also splits new rows almost as the exact one
MISSING_SUFFIX = " or missing"
DATE_UNITS = ("D", "m", "s", "ms", "us")
CLOCK_STEPS = (60_000_000, 1_000_000, 1000, 1)  # in microseconds
TEMPORAL_TYPES = (ColumnType.DATE, ColumnType.TIME, ColumnType.DURATION, ColumnType.PERIOD)


def format_number(number: float) -> str:
    """Return the shortest string that round-trips to `number`."""
    return str(int(number)) if float(number).is_integer() and abs(number) < 1e16 else str(number)


def format_weight(weight: float) -> str:
    """Format a row count, which missing values and sample weights can make fractional."""
    if 0 < weight < 0.005:
        return f"{weight:.1g}"
    return f"{weight:,.2f}".rstrip("0").rstrip(".")


def format_percentage(fraction: float) -> str:
    """Format `fraction` as a percentage that never rounds to 0% or 100% unless it is within 1e-9 of it."""
    return f"{min(max(fraction, 0.001), 0.999):.1%}" if 1e-9 < fraction < 1 - 1e-9 else f"{fraction:.0%}"


def format_value(feature: Feature, value: float) -> str:
    """Format an encoded `value` in the input's terms. A float32 is formatted at float32 precision."""
    if np.isnan(value):
        return "(missing)"
    if feature.type in (ColumnType.CATEGORY, ColumnType.ORDERED):
        return "(unseen)" if value == UNSEEN else _format_category(str(feature.categories[int(value)]))
    if feature.type in TEMPORAL_TYPES:
        return _format_temporal(feature, float(value), float(value))
    if feature.type is ColumnType.BOOLEAN and value in (0, 1):
        return "true" if value else "false"
    return format_number(value)


def format_threshold(feature: Feature, threshold: float, left_max: float, right_min: float) -> str:
    """Format `threshold` with as few digits as preserve left_max <= threshold < right_min."""
    if feature.type in TEMPORAL_TYPES:
        return _format_temporal(feature, float(threshold), float(left_max), float(right_min))
    if feature.type is ColumnType.ORDERED:
        return format_value(feature, np.floor(threshold))
    exact = Decimal(repr(float(threshold)))
    integer_digits = exact.adjusted() + 1 if abs(threshold) < 1e15 else 0
    for digits in range(max(MIN_THRESHOLD_DIGITS, integer_digits + 1), 17):
        for rounding in (ROUND_HALF_EVEN, ROUND_CEILING, ROUND_FLOOR):
            if float(left_max) <= (rounded := float(Context(digits, rounding).plus(exact))) < float(right_min):
                return format_number(rounded)
    return format_number(float(threshold))


def format_threshold_condition(
    feature: Feature, threshold: float, left_max: float, right_min: float, is_right: bool
) -> str:
    """Return the condition on one side of `threshold`, such as "age <= 30"."""
    return " ".join((feature.name, *_format_threshold_comparison(feature, threshold, left_max, right_min, is_right)))


def format_branch_condition(schema: Schema, tree: Tree, child: int) -> str:
    """Return the condition on the edge into node `child`, such as "Outlook = Sunny" or "age <= 30 or missing"."""
    condition = " ".join((schema.names[tree.feature[tree.parents[child]]], *format_comparison(schema, tree, child)))
    return condition + format_missing_suffix(schema, tree, child)


def format_missing_suffix(schema: Schema, tree: Tree, child: int) -> str:
    """Return MISSING_SUFFIX if missing values take only `child`, and the feature had some in training, or else ""."""
    parent = tree.parents[child]
    is_shown = not (schema.has_no_missing[tree.feature[parent]] or tree.is_presence_split(parent))
    return MISSING_SUFFIX if is_shown and tree.get_missing_child(parent) == child else ""


def format_comparison(schema: Schema, tree: Tree, child: int) -> tuple[str, str]:
    """Return the (operator, operand) of the condition on the edge into node `child`, without MISSING_SUFFIX.

    The operators are "=", "<=" and ">", and in a binary tree also "!=", "in", "not in", "is" and "is not".
    """
    parent = tree.parents[child]
    feature = schema.features[tree.feature[parent]]
    if tree.is_presence_split(parent):
        return "is" if tree.branch[child] else "is not", "missing"
    if feature.type is ColumnType.CATEGORY and tree.is_binary:
        return format_subset_comparison(feature, tree.get_subset(parent).tolist(), bool(tree.branch[child]))
    if feature.type is ColumnType.CATEGORY:
        return "=", format_value(feature, tree.branch[child])
    if tree.feature[parent] in tree.indicator_features:
        return "=", str(tree.branch[child])
    bounds = tree.left_max[parent], tree.right_min[parent]
    return _format_threshold_comparison(feature, tree.threshold[parent], *bounds, bool(tree.branch[child]))


def format_subset_comparison(feature: Feature, codes: Sequence[int], is_negated: bool) -> tuple[str, str]:
    """Return the (operator, operand) of membership in the categories `codes`, such as ("not in", "{Rain, Sunny}")."""
    values = [format_value(feature, code) for code in codes]
    if len(values) == 1:
        return "!=" if is_negated else "=", values[0]
    quoted = (f'"{value}"' if "," in value and not value.startswith('"') else value for value in values)
    return "not in" if is_negated else "in", f"{{{', '.join(quoted)}}}"


def _format_threshold_comparison(
    feature: Feature, threshold: float, left_max: float, right_min: float, is_right: bool
) -> tuple[str, str]:
    if feature.type is ColumnType.BOOLEAN:
        return "=", format_value(feature, is_right)
    return ">" if is_right else "<=", format_threshold(feature, threshold, left_max, right_min)


def _format_category(category: str) -> str:
    """Quote `category` if it is empty or has leading or trailing whitespace."""
    return category if category and category == category.strip() else f'"{category}"'


def _format_temporal(feature: Feature, value: float, *references: float) -> str:
    """Format `value`, truncated to the coarsest unit that represents all `references` exactly."""
    if feature.type in (ColumnType.TIME, ColumnType.DURATION):
        microseconds, *others = (round(each * MICROSECONDS_PER_SECOND) for each in (value, *references))
        step = next(step for step in CLOCK_STEPS if not any(other % step for other in others))
        if others[0] < others[-1] <= microseconds:  # a midpoint within one microsecond was rounded up
            microseconds = others[0]
        return (format_time if feature.type is ColumnType.TIME else format_duration)(microseconds // step * step)
    unit = feature.value_format.period_unit
    if feature.type is ColumnType.PERIOD and all(find_period_start(each, unit) == each for each in references):
        return format_period(value, unit)
    return _format_date(value, *references)


def _format_date(days: float, *references: float) -> str:
    """Format `days` since 1970, truncated to the coarsest unit that represents all `references` exactly."""
    timestamp, others = convert_days_to_dates(np.array(days)), convert_days_to_dates(np.array(references))
    unit = next(unit for unit in DATE_UNITS if (others.astype(f"datetime64[{unit}]") == others).all())
    if len(others) > 1 and others[0] < others[1] <= timestamp:  # a midpoint within one microsecond was rounded up
        timestamp = others[0]
    return str(timestamp.astype(f"datetime64[{unit}]")).replace("T", " ")
