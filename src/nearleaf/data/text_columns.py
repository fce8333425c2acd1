"""Parse the text columns of arrays and data frames by the rules that apply to a file's columns.

Inference is summarize, merge, decide, as in `schema_inference`.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import compress, takewhile

import numpy as np

from nearleaf.data.parsing import formats
from nearleaf.data.parsing.formats import PROBE_TEXT_COUNT, FormatFlags
from nearleaf.data.parsing.numbers import NO_CANDIDATES, is_digit_code, is_plain_number
from nearleaf.data.parsing.settings import ParseSettings
from nearleaf.data.parsing.strings import normalize_all_whitespace
from nearleaf.data.parsing.values import (
    AMBIGUITIES,
    BOOLEAN_VALUES,
    PARSERS,
    Candidates,
    is_na_value,
    parse_known_type,
    parse_texts,
)
from nearleaf.data.schema import Feature
from nearleaf.data.table import Category, Column, ColumnType, ValueFormat, convert_dates_to_days
from nearleaf.errors import InputError, warn

TextSummary = dict[ColumnType, FormatFlags]  # the types in which every string is valid or missing

MAX_ORDINAL_CODES = 20  # up to this many recurring integers, mixed with strings, are categories: 2, 3, 4, 5more

_DIGIT = re.compile(r"\d")


def summarize_text(column: Column) -> TextSummary:
    """Return the types that a column of one partition can have. A column that is not text has only its own."""
    if column.type is not ColumnType.CATEGORY:
        return {column.type: frozenset({"value", "0 colons"})} if column.type in PARSERS else {}
    if column.is_declared or not column.is_text:
        return {}
    probe = map(str, column.categories[:PROBE_TEXT_COUNT])
    if not any(_DIGIT.search(text) or is_na_value(text.strip(), ()) for text in probe):
        return {}
    texts, summary = _normalize_texts(column.get_used_categories()), {}
    for column_type in PARSERS:
        rows = list(takewhile(lambda row: row != (*NO_CANDIDATES, False), parse_texts(texts, column_type, ())))
        if len(rows) == len(texts):
            candidates = Candidates(rows)
            is_number = column_type is ColumnType.NUMBER
            flags = {
                "value": candidates.is_value.any(),
                "ambiguous": candidates.is_ambiguous.any(),
                "fraction": is_number and not candidates.is_integral(),
                "localized": is_number and not all(map(is_plain_number, compress(texts, candidates.is_value))),
                "digit code": is_number and any(map(is_digit_code, texts)),
            }
            names = [*candidates.get_exclusive_masks(column_type), *(name for name in flags if flags[name])]
            summary[column_type] = formats.collect_format_flags(column_type, texts).union(names)
    if not summary:
        _warn_if_mostly_numbers(column.name, texts[:PROBE_TEXT_COUNT])
    return summary


def merge_text_summaries(summaries: Sequence[TextSummary]) -> TextSummary:
    return reduce(lambda left, right: {key: left[key] | right[key] for key in left if key in right}, summaries)


def decide_text_types(
    names: Sequence[str], summaries: Sequence[TextSummary]
) -> list[tuple[ColumnType, ValueFormat] | None]:
    """Return the type and format of each text column of a table, or None for one that holds categories."""
    column_types = [next((key for key in each if _is_type(key, each[key])), None) for each in summaries]
    table_flags = frozenset().union(*(each[key] for key, each in zip(column_types, summaries, strict=True) if key))

    def decide_column(name: str, column_type: ColumnType, flags: FormatFlags) -> tuple[ColumnType, ValueFormat] | None:
        value_format = formats.decide_format(flags)
        if ambiguity := AMBIGUITIES.get(column_type):
            own, others = ([each for each in ambiguity.conventions if each in found] for found in (flags, table_flags))
            default = ["."] if column_type is ColumnType.NUMBER else []
            if len(conventions := own or (others if len(others) == 1 else default)) == 1:
                value_format = value_format._replace(convention=conventions[0])
            elif "ambiguous" in flags:
                problem = "decimal mark" if default else "order of day and month"
                warn(
                    f"Column {name!r} was read as categories: its {problem} is ambiguous. Convert it to {column_type}s."
                )
                return None
        if value_format.max_year:
            warn(f"In {name!r}: {formats.format_year_range(value_format.max_year)} If not, convert it to dates.")
        return column_type, value_format

    triples = zip(names, column_types, summaries, strict=True)
    return [decide_column(name, key, summary[key]) if key else None for name, key, summary in triples]


def parse_text_column(column: Column, feature: Feature, settings: ParseSettings) -> Column:
    """Return a categorical `column` as values of the type of `feature`. `settings` are those of the training file."""
    is_used = np.zeros(len(column.categories) + 1, bool)
    is_used[column.values] = True  # unused categories need not parse
    values = np.full(len(is_used), np.nan)
    values[:-1][is_used[:-1]] = _parse_categories(column.get_used_categories(), feature, settings)
    return Column(feature.name, feature.type, values[column.values], value_format=feature.value_format)


def mask_na_numbers(values: np.ndarray, na_values: Sequence[str]) -> np.ndarray:
    """Return `values` with NaN for each of `na_values` that is a number, such as -999."""
    markers = [float(text) for text in na_values if is_plain_number(text)]
    return np.where(is_marker, np.nan, values) if markers and (is_marker := np.isin(values, markers)).any() else values


def _normalize_texts(categories: Sequence[Category]) -> list[str]:
    """A float among strings is written with an exponent, so that its point cannot be a thousands separator."""
    return normalize_all_whitespace([f"{each:.17e}" if type(each) is float else str(each) for each in categories])


def _is_type(column_type: ColumnType, flags: FormatFlags) -> bool:
    has_digit_codes = "digit code" in flags and "fraction" not in flags
    return "value" in flags and not has_digit_codes and formats.is_conclusive(column_type, flags)


def _warn_if_mostly_numbers(name: str, texts: list[str]) -> None:
    if len(texts) > MAX_ORDINAL_CODES:
        candidates = Candidates(parse_texts(texts, ColumnType.NUMBER, ()))
        if candidates.is_invalid.any() and candidates.is_value.sum() >= 0.9 * len(texts):
            text = texts[np.argmax(candidates.is_invalid)][:60]
            warn(
                f"Column {name!r} was read as categories, because {text!r} is not a number, though most of its values "
                "are. Correct it, or name the column in categorical_features."
            )


def _parse_categories(categories: list[Category], feature: Feature, settings: ParseSettings) -> np.ndarray:
    is_boolean = feature.type is ColumnType.BOOLEAN
    column_type, texts = ColumnType.NUMBER if is_boolean else feature.type, _normalize_texts(categories)
    if is_boolean:
        texts = [str(BOOLEAN_VALUES.get(text.casefold(), text)) for text in texts]
    candidates = parse_known_type(texts, column_type, settings.na_values, feature.value_format)
    convention = None
    if candidates.is_ambiguous.any():
        ambiguity, observed = AMBIGUITIES[column_type], list(candidates.get_exclusive_masks(column_type))
        trained = feature.value_format.convention or getattr(settings, ambiguity.option)
        convention = observed[0] if len(observed) == 1 else None if observed else trained
        if convention is None and (observed or column_type is not ColumnType.NUMBER):
            text = texts[np.argmax(candidates.is_ambiguous)]
            raise InputError(
                f"Column {feature.name!r} holds {text!r}, which is ambiguous. Convert it to {column_type}s."
            )
    values = candidates.select_values(column_type, convention)
    for index in np.flatnonzero(candidates.is_invalid).tolist():
        values[index] = _parse_literal(categories[index], feature)
    return mask_na_numbers(values, settings.na_values) if feature.type is ColumnType.NUMBER else values


def _parse_literal(value: Category, feature: Feature) -> float:
    """Return a value that only Python or NumPy writes, such as True among numbers or the date 2024-01-31T09."""
    with suppress(ValueError):
        if feature.type is ColumnType.DATE:
            return float(convert_dates_to_days(np.array(str(value).strip(), "datetime64[us]")))
        if feature.type in (ColumnType.NUMBER, ColumnType.BOOLEAN):
            return float(value)
    raise InputError(f"Column {feature.name!r} held {feature.type}s in training, but now holds {value!r}.")
