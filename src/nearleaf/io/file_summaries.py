"""Parse several files as one table: summarize each file, merge the summaries, and conform each table to the result.

The rules are those of `type_inference` and `categories`, applied to counts from all the files.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from nearleaf.data.parsing.missing import TEXT_NA_VALUES, select_na_values
from nearleaf.data.parsing.settings import ParseSettings
from nearleaf.data.parsing.strings import merge_variants
from nearleaf.data.parsing.values import PARSERS, is_valid_value
from nearleaf.data.table import Column, Table
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_list
from nearleaf.io.categories import recode_categories
from nearleaf.io.format_resolver import get_single_value
from nearleaf.io.options import ReadOptions
from nearleaf.io.tables import read_file
from nearleaf.io.type_inference import format_data_error_hint, has_data_errors, has_mostly_values, is_ordinal

File = TypeVar("File")  # a path or URL

MAX_COMPARED_CATEGORIES = 10_000  # per column and file; a column with more holds free text
PROBE_VALUE_COUNT = 1000


class FileSummary(NamedTuple):
    row_count: int
    names: tuple[str, ...]
    text_counts: dict[str, Counter[str]]  # for each text column, the row count of each category
    value_counts: dict[str, int]  # for each numeric or date column, its value count, or 0 if it may be ordinal codes
    settings: ParseSettings
    diagnostics: tuple[Diagnostic, ...]


class MergedSummary(NamedTuple):
    names: tuple[str, ...]
    variants: dict[str, dict[str, str]]  # for each text column, the result of `merge_variants`
    settings: ParseSettings
    diagnostics: list[Diagnostic]


def read_with_text_columns(path: Path, options: ReadOptions, names: Sequence[str]) -> Table:
    """Read a file on one thread, with the columns `names` as categories that the user did not declare."""
    table = read_file(path, replace(options, categorical=(*options.categorical, *names)), thread_count=1)
    text = {
        name: _convert_to_text(replace(table.column(name), is_declared=False), {}, TEXT_NA_VALUES) for name in names
    }
    return table.replace_columns(text.get(column.name, column) for column in table.columns)


def summarize_file(table: Table) -> FileSummary:
    text_columns = [column for column in table.columns if column.categories and isinstance(column.categories[0], str)]
    text_counts = {column.name: _count_categories(column) for column in text_columns}
    value_counts = {column.name: _count_values(column) for column in table.columns if column.type in PARSERS}
    settings = ParseSettings.from_json(table.parse_settings or {})
    return FileSummary(len(table), table.names, text_counts, value_counts, settings, table.diagnostics)


def check_columns(file: object, names: Sequence[str], first_file: object, first_names: Sequence[str]) -> None:
    if difference := sorted(set(names) ^ set(first_names)):
        raise InputError(f"{first_file} and {file} have different columns: only one has {format_list(difference)}.")


def find_mistyped_columns(summaries: Mapping[File, FileSummary]) -> dict[File, list[str]]:
    """Return, by file, the columns that were parsed as numbers or dates but are text in another file.

    They must be read again as text, as 2 and 3 are beside "5more". As in one file, rare text raises InputError instead.
    """
    first_path, first = next(iter(summaries.items()))
    for path, summary in summaries.items():
        check_columns(path, summary.names, first_path, first.names)
    text_counts = _sum_text_counts(list(summaries.values()))
    for name, counts in text_counts.items():
        value_count = sum(summary.value_counts.get(name, 0) for summary in summaries.values())
        is_numeric = counts and has_mostly_values(name, counts.total(), value_count)
        if is_numeric and has_data_errors(counts.values(), value_count, counts):
            text = min(counts, key=is_valid_value)  # the first that is not a number, if any
            path = next(path for path, summary in summaries.items() if text in summary.text_counts.get(name, ()))
            problem = f"{text!r} is not a number or date, though most of the column is in other files"
            raise InputError(f"{path}, column {name!r}: {problem}. {format_data_error_hint(name)}")
    mistyped = {path: [name for name in text_counts if name in each.value_counts] for path, each in summaries.items()}
    return {path: names for path, names in mistyped.items() if names}


def merge_file_summaries(summaries: Sequence[FileSummary]) -> MergedSummary:
    diagnostics = list(dict.fromkeys(diagnostic for summary in summaries for diagnostic in summary.diagnostics))
    variants = {name: _find_variants(counts) for name, counts in _sum_text_counts(summaries).items()}
    for name, replacements in variants.items():
        if example := next(iter(replacements.items()), None):
            message = f"{name!r}: joined the files' spellings of one category, such as {format_list(example)}."
            diagnostics.append(Diagnostic("merged_variants", message, contains_data=True))
    settings = _merge_settings([summary.settings for summary in summaries])
    return MergedSummary(summaries[0].names, variants, settings, diagnostics)


def conform_table(table: Table, merged: MergedSummary) -> Table:
    """Return one file's table with the column order, categories and missing values of all the files."""

    inferred_na_values = merged.settings.inferred_na_values

    def conform_column(column: Column) -> Column:
        if column.name not in merged.variants:
            return column
        na_values = select_na_values(() if column.is_declared else inferred_na_values, column.categories)
        return _convert_to_text(column.to_categorical(), merged.variants[column.name], na_values)

    table = table.replace_columns(conform_column(table.column(name)) for name in merged.names)
    table.parse_settings = merged.settings.to_json()
    return table


def _convert_to_text(column: Column, variants: Mapping[str, str], na_values: Collection[str]) -> Column:
    texts = [variants.get(text, text) for text in map(str, column.categories)]
    return recode_categories(column, [None if text in na_values else text for text in texts])


def _count_categories(column: Column) -> Counter[str]:
    if len(column.categories) > MAX_COMPARED_CATEGORIES:
        return Counter()
    counts = np.bincount(column.values + 1, minlength=len(column.categories) + 1)[1:]
    return Counter(dict(zip(map(str, column.categories), counts.tolist(), strict=True)))


def _count_values(column: Column) -> int:
    values = column.values[~column.missing_mask]
    return 0 if is_ordinal(column.type, np.unique(values[:PROBE_VALUE_COUNT])) else len(values)


def _sum_text_counts(summaries: Sequence[FileSummary]) -> dict[str, Counter[str]]:
    """Return the category counts of each column that is text in any file, in column order."""
    totals: dict[str, Counter[str]] = {}
    for name in summaries[0].names:
        for summary in summaries:
            if name in summary.text_counts:
                totals.setdefault(name, Counter()).update(summary.text_counts[name])
    return totals


def _find_variants(counts: Counter[str]) -> dict[str, str]:
    return merge_variants(list(counts), (), lambda: np.array(list(counts.values())))[0]


def _merge_settings(settings: Sequence[ParseSettings]) -> ParseSettings:
    """Return the formats on which the files agree. A column is empty only if it is empty in every file."""
    empty_counts = Counter(name for each in settings for name in each.empty_columns)
    return replace(
        settings[0],
        decimal=get_single_value(each.decimal for each in settings),
        date_order=get_single_value(each.date_order for each in settings),
        encoding=get_single_value(each.encoding for each in settings),
        inferred_na_values=tuple(dict.fromkeys(value for each in settings for value in each.inferred_na_values)),
        empty_columns=tuple(name for name in settings[0].empty_columns if empty_counts[name] == len(settings)),
    )
