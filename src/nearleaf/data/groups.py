"""Detect a column whose repeated values identify entities, such as the customers of a table of orders."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from nearleaf.data.entity_names import CUSTOMER_NOUN, ENTITY_IDENTIFIER, ENTITY_NOUN, has_identifier_name
from nearleaf.data.identifiers import MAX_ORDINARY_CATEGORIES, split_words
from nearleaf.data.row_sample import (
    AdjacentPairs,
    compute_mismatch_rate,
    make_adjacent_pairs,
    sample_row_indices,
    take_numeric_values,
)
from nearleaf.data.table import Column, ColumnType

MIN_GROUPS = 5  # one for each fold
MIN_GROUPS_FOR_ANY_NAME = 21  # fewer values, such as the stores of a chain, are likely to recur in new rows
MIN_GROUPS_FOR_CLASS_EVIDENCE = 50
MAX_SMALL_GROUP_SIZE = 20  # an ordinary category rarely has so few rows for each value
MAX_GROUP_SIZE = 200  # without an identifier's name
MIN_GROUP_SIZE = 1.05  # below this, random folds leak nothing that matters
MAX_GROUP_FRACTION = 0.2  # of the rows with a repeated value
MIN_MEASUREMENT_GROUP_SIZE = 2
MIN_Z_SCORE = 4.0  # every column is tested, so this allows for many comparisons
MIN_CLASS_KAPPA = 0.5
MIN_LARGE_GROUP_KAPPA = 0.3  # an ordinary category, such as a country, may have constant attributes too
MIN_CONSTANT_FRACTION = 0.99
MAX_ATTRIBUTE_COINCIDENCE = 0.1  # the probability that two entities agree in all of their constant attributes
MAX_ATTRIBUTE_PAIRS = 500
MAX_INSPECTED_CATEGORIES = 100
MIN_SINGLETON_FRACTION = 0.5

_CODE_CHARACTER = re.compile(r"[\d@]")


class GroupCandidate(NamedTuple):
    column: Column
    reason: Literal["name", "behavior"]
    is_identifier: bool  # False for a measurement that is constant for each entity, which remains a feature
    is_certain: bool  # False if new rows may well repeat the values
    kappa: float  # the agreement in class within groups: 0 by chance, and at most 1
    size: float  # of the group of an average row


def find_group_candidates(
    columns: Sequence[Column], class_codes: np.ndarray, unique_indices: np.ndarray | None = None
) -> list[GroupCandidate]:
    """Return the columns that may group the rows, best first. `unique_indices` excludes duplicate rows."""
    all_rows = _GroupDetector(columns, class_codes, sample_row_indices(len(class_codes)), len(class_codes))
    unique_rows = all_rows
    if unique_indices is not None:
        rows = unique_indices[sample_row_indices(len(unique_indices))]
        unique_rows = _GroupDetector(columns, class_codes, rows, len(unique_indices))
    candidates = []
    for column in columns:
        # A number that repeats only in copies of a row is a measurement.
        is_label = column.type is ColumnType.CATEGORY or has_identifier_name(column.name)
        if column.type in (ColumnType.CATEGORY, ColumnType.NUMBER):
            candidates.append((all_rows if is_label else unique_rows).inspect_column(column))
    return sorted(filter(None, candidates), key=_rank_candidate)


def encode_groups(column: Column) -> np.ndarray:
    """Return consecutive group codes from 0. A row with a missing value is a group by itself."""
    codes = column.to_categorical().values.astype(np.int64)
    return np.unique(np.where(codes < 0, -1 - np.arange(len(codes)), codes), return_inverse=True)[1]


def is_nearly_unique(column: Column) -> bool:
    """Return whether most values of a text or identifier column occur once, so that new rows will have unseen ones."""
    if column.type is ColumnType.CATEGORY and len(column.categories) >= MIN_GROUPS_FOR_ANY_NAME:
        counts = np.bincount(column.values[column.values >= 0])
    elif column.type is ColumnType.NUMBER and has_identifier_name(column.name) and _are_integers(column.values):
        counts = np.unique(column.values[~column.missing_mask], return_counts=True)[1]
    else:
        return False
    singleton_count = np.count_nonzero(counts == 1)
    return bool(singleton_count >= max(MIN_GROUPS_FOR_ANY_NAME, MIN_SINGLETON_FRACTION * counts.sum()))


def _rank_candidate(candidate: GroupCandidate) -> tuple[float, ...]:
    """Prefer the identifier that carries the most about the class, then a named one, then the coarser one."""
    return not candidate.is_identifier, -round(max(0, candidate.kappa) * 4), candidate.reason != "name", -candidate.size


def _are_integers(values: np.ndarray) -> bool:
    return np.array_equal(values, np.floor(values), equal_nan=True)


def _has_code_values(column: Column) -> bool:
    """Return whether the values look like C017 or ann@example.com."""
    texts = map(str, column.categories[:MAX_INSPECTED_CATEGORIES])
    return column.type is ColumnType.CATEGORY and all(map(_CODE_CHARACTER.search, texts))


def _is_contiguous(column: Column, distinct_count: int) -> bool:
    values = column.values[~column.missing_mask]
    return bool(
        np.count_nonzero(values[1:] != values[:-1]) < 1.1 * distinct_count and len(values) > 1.2 * distinct_count
    )


class _GroupDetector:
    """Tests columns on the sampled `rows` of a table of `row_count` rows."""

    def __init__(self, columns: Sequence[Column], class_codes: np.ndarray, rows: np.ndarray, row_count: int) -> None:
        self._columns, self._codes, self._rows, self._row_count = columns, class_codes[rows], rows, row_count
        self._chance_rate = compute_mismatch_rate(self._codes)

    def inspect_column(self, column: Column) -> GroupCandidate | None:
        values = take_numeric_values(column, self._rows)
        is_label = column.type is ColumnType.CATEGORY or _are_integers(values)
        is_named = is_label and has_identifier_name(column.name)
        counts = np.unique(values[values == values], return_counts=True)[1]
        if len(counts) < MIN_GROUPS:
            return None
        # Equal pairs in the sample estimate the group size without bias, however sparse the sample is.
        size = 1 + float(counts @ (counts - 1)) / counts.sum() * (self._row_count - 1) / (len(values) - 1)
        if size < MIN_GROUP_SIZE or (not is_named and (size > MAX_GROUP_SIZE or len(counts) < MIN_GROUPS_FOR_ANY_NAME)):
            return None
        pairs = make_adjacent_pairs(values)
        is_mismatch = self._codes[pairs.first] != self._codes[pairs.second]
        kappa, z_score = _compare_mismatches(is_mismatch[pairs.is_equal], self._chance_rate, math.inf)
        if is_named and self._is_named_group(column, len(counts), size):
            return GroupCandidate(column, "name", True, size <= MAX_SMALL_GROUP_SIZE, kappa, size)
        repeats = counts[counts > 1]  # a measurement may repeat a few values, such as 0 or a limit
        if len(repeats) < MIN_GROUPS_FOR_ANY_NAME or repeats.max() > MAX_GROUP_FRACTION * repeats.sum():
            return None
        if z_score < MIN_Z_SCORE or size > MAX_GROUP_SIZE:
            return None
        return self._inspect_behavior(column, pairs, is_label, kappa, size)

    @staticmethod
    def _is_named_group(column: Column, distinct_count: int, size: float) -> bool:
        if ENTITY_IDENTIFIER.matches_name(column.name):
            return True
        if distinct_count > MAX_ORDINARY_CATEGORIES and CUSTOMER_NOUN.matches_name(column.name):
            return True
        if distinct_count < MIN_GROUPS_FOR_ANY_NAME:  # "subject" may hold 1 to 10, or the names of school subjects
            is_coded = column.type is ColumnType.NUMBER or _has_code_values(column)
            return is_coded and ENTITY_NOUN.matches_name(column.name)
        is_category_name = split_words(column.name)[-1:] == ["name"] or column.name.endswith("名称")  # as of a city
        return size <= MAX_SMALL_GROUP_SIZE or not is_category_name

    def _inspect_behavior(
        self, column: Column, pairs: AdjacentPairs, is_label: bool, kappa: float, size: float
    ) -> GroupCandidate | None:
        """Test a column whose equal values agree in class. Ordinary features do too, so more evidence is required."""
        distinct = np.unique(column.values[~column.missing_mask])
        is_contiguous = _is_contiguous(column, len(distinct))
        has_identifier_layout = is_contiguous or _has_code_values(column)
        is_mismatch = self._codes[pairs.first] != self._codes[pairs.second]
        # A measurement's adjacent values agree in class as much as its equal values do.
        between = is_mismatch[~pairs.is_equal]
        local_kappa, z_score = _compare_mismatches(is_mismatch[pairs.is_equal], between.mean(), len(between))
        if size > MAX_SMALL_GROUP_SIZE and not has_identifier_layout:
            if kappa < MIN_LARGE_GROUP_KAPPA or not is_label:
                return None
            has_class_evidence = False  # a category or a rounded measurement may determine the class too
        elif z_score < MIN_Z_SCORE:
            has_class_evidence = False
        elif has_identifier_layout:
            has_class_evidence = size <= MAX_SMALL_GROUP_SIZE or local_kappa >= MIN_CLASS_KAPPA
        else:
            has_class_evidence = local_kappa >= MIN_CLASS_KAPPA and len(distinct) >= MIN_GROUPS_FOR_CLASS_EVIDENCE
        if not has_class_evidence and not self._has_constant_attributes(column, pairs):
            return None
        # An identifier is text, or an integer that is sorted, fills its range, or tells nothing by its size.
        is_identifier = column.type is ColumnType.CATEGORY or (
            is_label and (len(distinct) > np.ptp(distinct) / 2 or not self._is_correlated(pairs) or _is_sorted(column))
        )
        if not is_identifier and not is_contiguous and (kappa < MIN_CLASS_KAPPA or size < MIN_MEASUREMENT_GROUP_SIZE):
            return None
        return GroupCandidate(column, "behavior", is_identifier, False, kappa, size)

    def _has_constant_attributes(self, column: Column, pairs: AdjacentPairs) -> bool:
        """Return whether other columns are constant within groups, and together tell groups apart."""
        within = np.flatnonzero(pairs.is_equal)
        within, between = within[:: 1 + len(within) // MAX_ATTRIBUTE_PAIRS], ~pairs.is_equal
        coincides = np.ones(np.count_nonzero(between), bool)
        for other in self._columns:
            first, second = (take_numeric_values(other, self._rows[side[within]]) for side in pairs[:2])
            if other is column or np.mean(np.abs(first - second) > 0) > 1 - MIN_CONSTANT_FRACTION:
                continue
            values = take_numeric_values(other, self._rows)
            steps = np.abs(values[pairs.first[between]] - values[pairs.second[between]])
            if column.type is ColumnType.CATEGORY or not _is_smooth(values, pairs):  # unlike a diameter, given the area
                coincides &= ~(steps > 0)
        return bool(coincides.mean() <= MAX_ATTRIBUTE_COINCIDENCE)

    def _is_correlated(self, pairs: AdjacentPairs) -> bool:
        """Return whether the class depends on the size of the value, over one row of each group."""
        codes = self._codes[pairs.first[~pairs.is_equal]]
        is_majority = codes == np.bincount(codes).argmax()
        ranks = np.linspace(-1, 1, len(codes))
        return bool(abs(ranks @ is_majority) > 3 * is_majority.std() * np.linalg.norm(ranks))


def _compare_mismatches(is_mismatch: np.ndarray, reference_rate: float, reference_count: float) -> tuple[float, float]:
    """Return the relative reduction of the mismatch rate from `reference_rate`, and its z-score."""
    if not reference_rate:
        return 0.0, 0.0
    reduction = reference_rate - is_mismatch.mean()
    variance = max(reference_rate * (1 - reference_rate), 1 / len(is_mismatch)) * (
        1 / len(is_mismatch) + 1 / reference_count
    )
    return float(reduction / reference_rate), float(reduction / math.sqrt(variance))


def _is_smooth(values: np.ndarray, pairs: AdjacentPairs) -> bool:
    """Return whether `values` change less between adjacent groups than between random rows, by rank."""
    ranks = np.sort(values).searchsorted(values)
    steps = np.abs(ranks[pairs.first] - ranks[pairs.second])[~pairs.is_equal]
    return bool(steps.mean() < np.abs(np.diff(ranks)).mean() / 2)


def _is_sorted(column: Column) -> bool:
    return bool((np.diff(column.values[~column.missing_mask].astype(np.float64)) >= 0).all())
