"""Parse a column as categories: those that it contains, or those of a fitted feature."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from nearleaf.data.parsing.missing import TEXT_NA_VALUES, UNCONDITIONAL_NA_VALUES, select_na_values
from nearleaf.data.parsing.numbers import is_digit_code, parse_number
from nearleaf.data.parsing.strings import merge_variants, normalize_all_whitespace
from nearleaf.data.parsing.values import is_na_value
from nearleaf.data.schema import UNSEEN, Feature
from nearleaf.data.series import order_categories
from nearleaf.data.table import Category, Column, ColumnType
from nearleaf.errors import format_list
from nearleaf.io.raw_column import RawColumn

_SUSPECTED_NA_VALUES = ("NA", "-", "--", "–", "—", ".")
_INTEGER = re.compile(r"(0|-?[1-9]\d{0,14})(?:\.0+)?", re.A)


def infer_categories(column: RawColumn, is_declared: bool, inferred_na_values: Sequence[str]) -> Column:
    """Return a categorical column. `inferred_na_values` is as in `ParseSettings`."""
    values: Sequence[Category | None]
    if column.source.declared_types.get(column.name) is ColumnType.CATEGORY:  # the file lists them, so all are literal
        values = [None if text in ("", *column.na_values) else text for text in column.texts]
    else:
        values = _parse_integers(column) or _parse_text_categories(column, is_declared, inferred_na_values)
    result = recode_categories(Column(column.name, ColumnType.CATEGORY, column.codes, (), is_declared), values)
    order = column.source.category_orders.get(column.name)
    return order_categories(result, normalize_all_whitespace(order)) if order else result


def recode_categories(column: Column, replacements: Sequence[Category | None]) -> Column:
    """Return `column` with category i replaced by `replacements[i]`. Equal ones merge, and None means missing."""
    categories, codes = [category for category in dict.fromkeys(replacements) if category is not None], column.values
    if len(categories) < len(replacements):
        indices: dict[Category | None, int] = {category: code for code, category in enumerate(categories)}
        codes = np.array([*(indices.get(category, -1) for category in replacements), -1], np.int32)[codes]
    return replace(column, values=codes, categories=categories)


def match_categories(column: RawColumn, feature: Feature, na_values: Collection[str]) -> Column:
    """Return a column whose categories are those of `feature`, followed by any unseen strings."""
    indices, codes = {category: code for code, category in enumerate(feature.categories)}, []
    for original, text in zip(column.factorized[0], column.texts, strict=True):
        code = indices.get(original, indices.get(text, UNSEEN)) if text else UNSEEN
        if code == UNSEEN and text not in na_values:
            code = feature.get_code(text)
            code = feature.get_variant_code(text) if code == UNSEEN else code
            if code == UNSEEN and not is_digit_code(text) and (number := parse_number(text)[0]) is not None:
                code = feature.get_code(number)  # "2.0" matches the category 2
            if code == UNSEEN and column.stored_type is ColumnType.BOOLEAN:
                code = feature.get_code(text == "true")
            if code == UNSEEN:
                code = indices.setdefault(text, len(indices))
        if code == UNSEEN:
            column.seen_na_values.add(text)
        codes.append(code)
    return Column(feature.name, ColumnType.CATEGORY, np.array(codes, np.int32)[column.codes], list(indices))


def _parse_integers(column: RawColumn) -> list[Category | None] | None:
    """Return each string's category, if all are digits or missing. They stay strings if any is a digit code."""
    texts = column.texts
    if not all(text.isdigit() or _INTEGER.fullmatch(text) or is_na_value(text, column.na_values) for text in texts):
        return None
    if not (present := {text for text in texts if not is_na_value(text, column.na_values)}):
        return None
    column.seen_na_values |= set(texts) - present
    integers = {text: int(match[1]) for text in present if (match := _INTEGER.fullmatch(text))}
    is_numeric = len(integers) == len(present)
    return [None if text in column.seen_na_values else integers[text] if is_numeric else text for text in texts]


def _parse_text_categories(
    column: RawColumn, is_declared: bool, inferred_na_values: Sequence[str]
) -> Sequence[Category | None]:
    """Return each string's category, or None if it is missing."""
    texts = column.texts
    conditional = () if is_declared else select_na_values([*TEXT_NA_VALUES, *inferred_na_values], texts)
    column.seen_na_values |= {*UNCONDITIONAL_NA_VALUES, *column.na_values, *conditional}.intersection(texts)
    kept = select_na_values(_SUSPECTED_NA_VALUES, texts).intersection(texts) - column.seen_na_values
    for text in () if is_declared else sorted(kept):
        message = f"kept {text!r} as a category. If it means missing, use `missing={text!r}`."
        column.add_diagnostic("na_as_category", message, key=text)
    variants, short_codes = merge_variants(texts, column.seen_na_values, lambda: column.counts)
    if example := next(iter(variants.items()), None):
        message = f"joined spellings of one category, such as {example[0]!r} and {example[1]!r}."
        column.add_diagnostic("merged_variants", message, contains_data=True)
    if short_codes:
        message = f"kept short codes that differ in letter case apart: {format_list(short_codes, 6)}."
        column.add_diagnostic("case_sensitive_codes", message, contains_data=True)
    replacements = variants | dict.fromkeys(column.seen_na_values)
    return [replacements.get(text, text) for text in texts] if replacements else texts
