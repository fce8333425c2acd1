"""Detect columns that identify rows. A model could only memorize them."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearleaf.data.table import Column, ColumnType

MAX_ORDINARY_CATEGORIES = 12  # months are the longest list that small tables commonly have
MIN_UNIQUE_STRINGS = 10  # with fewer rows, an ordinary category may never repeat
MIN_ROWS_FOR_ANY_START = 100  # with fewer rows, a sequence such as 1990, 1991, ... may be years or ages

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_LAST_WORDS = {"id", "identifier", "uuid", "guid", "name", "surname", "username", "rowid", "rownames", "serial"}
_FULL_NAMES = {"no", "nr", "#", "row", "index", "key", "unnamed", "row number", "row names", "serial no", "s no"}
_CHINESE_SUFFIXES = ("编号", "序号", "名称", "姓名", "名字", "学号", "工号")


class IdentifierStats(NamedTuple):
    """The statistics of a column, or of one partition of it, that decide whether it is an identifier."""

    unique_count: int = 0  # the value count, if the values could be identifiers and no partition has duplicates
    is_text: bool = False
    sequence_bounds: tuple[float, float] | None = None  # the first and last value, if the step is always 1


def split_words(name: str) -> list[str]:
    """Return the English words of a column name in lower case, as in customer_id or CustomerID."""
    return [word.lower() for word in _WORDS.findall(name)]


def is_identifier_name(name: str) -> bool:
    words = split_words(name)
    is_english = bool(words) and (words[-1] in _LAST_WORDS or words[0] == "id" or " ".join(words) in _FULL_NAMES)
    return is_english or name.strip().endswith(_CHINESE_SUFFIXES)


def compute_identifier_stats(column: Column, is_from_file: bool) -> IdentifierStats:
    values, bounds = column.values, None
    if column.type is ColumnType.CATEGORY and not column.is_declared:
        count = int(np.count_nonzero(values >= 0))
        if 0 < count <= len(column.categories) and len(column.get_used_categories()) == count:
            return IdentifierStats(count, isinstance(column.categories[0], str))
    elif column.type is ColumnType.NUMBER and not column.is_declared:
        if is_from_file and float(values[-1]) - float(values[0]) == len(values) - 1 and (np.diff(values) == 1).all():
            bounds = float(values[0]), float(values[-1])
        if is_identifier_name(column.name):
            values = values[~column.missing_mask]
            if len(np.unique(values)) == len(values) and np.array_equal(values, np.floor(values)):
                return IdentifierStats(len(values), False, bounds)
    return IdentifierStats(0, False, bounds)


def merge_identifier_stats(stats: Sequence[IdentifierStats], is_complete: bool) -> IdentifierStats:
    """Merge the stats of consecutive partitions that have values. `is_complete` is False if another has none."""
    counts, are_text, bounds = zip(*stats, strict=True)
    is_sequence = is_complete and all(bounds) and all(right[0] - left[1] == 1 for left, right in pairwise(bounds))
    merged_bounds = (bounds[0][0], bounds[-1][1]) if is_sequence else None
    return IdentifierStats(sum(counts) if all(counts) else 0, any(are_text), merged_bounds)


def find_identifier_reason(name: str, stats: IdentifierStats, row_count: int) -> str | None:
    """Return why the column is an identifier, as the user reads it, or None if it is not one."""
    count, is_text, bounds = stats
    if bounds and row_count > 1 and (bounds[0] in (0, 1) or row_count >= MIN_ROWS_FOR_ANY_START):
        return "it counts the rows"
    if count > 1 and (is_identifier_name(name) or (is_text and count >= MIN_UNIQUE_STRINGS)):
        return "every row has a different value"
    return None
