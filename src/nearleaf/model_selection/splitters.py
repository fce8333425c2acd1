"""Deterministic train/test splits: stratified, by group, or in time order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearleaf.data.targets import ClassTarget

FOLD_COUNT = 5
# One cutoff, with a long horizon after it. Folds that test only the next period overestimate the score under drift.
TIME_TRAINING_FRACTION = 0.7
TIME_TUNING_QUANTILES = (0.5, 0.625, 0.75, 0.875)


class Fold(NamedTuple):
    """Row indices, in ascending order."""

    train: np.ndarray
    test: np.ndarray


def make_stratified_folds(target: ClassTarget, fold_count: int = FOLD_COUNT) -> list[Fold]:
    """Return folds that test every row once. A class with one row is absent from one fold's training rows."""
    order = _shuffle_within_classes(target)
    fold_count = min(fold_count, len(order))
    return [_make_fold(order[first::fold_count], len(order)) for first in range(fold_count)]


def make_holdout_fold(target: ClassTarget, test_count: int) -> Fold:
    """Return one fold with `test_count` test rows, which also serve as a stratified sample."""
    order = _shuffle_within_classes(target)
    test_indices = (2 * np.arange(test_count) + 1) * len(order) // (2 * test_count)
    return _make_fold(order[test_indices], len(order))


def _shuffle_within_classes(target: ClassTarget) -> np.ndarray:
    """Return row indices grouped by class, and shuffled because files are often sorted or periodic."""
    shuffled = np.random.default_rng(0).permutation(len(target.codes))
    narrow_codes = target.codes.astype(np.min_scalar_type(len(target.classes)))  # NumPy radix-sorts narrow integers
    return shuffled[np.argsort(narrow_codes[shuffled], kind="stable")]


def _make_fold(test: np.ndarray, row_count: int) -> Fold:
    is_test = np.zeros(row_count, bool)
    is_test[test] = True
    return Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test))


@dataclass(frozen=True, eq=False)
class Splitter:
    """Splits rows so that test rows differ from training rows as new rows will: by group, by time, or at random."""

    groups: np.ndarray | None = None  # each row's non-negative group code
    times: np.ndarray | None = None  # each row's time, with -inf for a missing one, so that it is never a later row

    @property
    def is_random(self) -> bool:
        return self.groups is None and self.times is None

    def take(self, indices: np.ndarray) -> "Splitter":
        return Splitter(*(None if values is None else values[indices] for values in (self.groups, self.times)))

    def make_test_folds(self, target: ClassTarget, fold_count: int = FOLD_COUNT) -> list[Fold]:
        """Return the folds that estimate the score. By time, all of them test the latest rows from one cutoff."""
        if self.times is None:
            return self._make_unordered_folds(target, fold_count)
        is_later = assign_periods(self.times, [TIME_TRAINING_FRACTION]) > 0
        later_fold = Fold(np.flatnonzero(~is_later), np.flatnonzero(is_later))
        return _drop_empty_folds(self._exclude_test_groups(later_fold, target))

    def make_tuning_folds(self, target: ClassTarget) -> list[Fold]:
        """Return the folds that compare candidates. By time, they expand, latest first. There may be none."""
        if self.times is None or self.groups is not None:
            return self.make_test_folds(target)
        return _make_expanding_folds(assign_periods(self.times, TIME_TUNING_QUANTILES))[::-1]

    def make_covering_folds(self, target: ClassTarget) -> list[Fold]:
        """Return folds that test every row once. By time, the first period is predicted from the later ones."""
        if self.times is None:
            return self._make_unordered_folds(target, FOLD_COUNT)
        periods = assign_periods(self.times, np.arange(1, FOLD_COUNT) / FOLD_COUNT)
        folds = [_make_fold(np.flatnonzero(periods == 0), len(periods)), *_make_expanding_folds(periods)]
        return [part for fold in folds for part in self._exclude_test_groups(fold, target)]

    def _make_unordered_folds(self, target: ClassTarget, fold_count: int) -> list[Fold]:
        if self.groups is None:
            return _drop_empty_folds(make_stratified_folds(target, fold_count))
        fold_indices = assign_group_folds(self.groups, target, fold_count)
        tests = (np.flatnonzero(fold_indices == index) for index in range(fold_count))
        return _drop_empty_folds(_make_fold(test, len(self.groups)) for test in tests)

    def _exclude_test_groups(self, fold: Fold, target: ClassTarget) -> list[Fold]:
        """Divide `fold` so that no group is on both sides of a part. Return it whole if that is impossible."""
        if self.groups is None or not np.isin(self.groups[fold.test], self.groups[fold.train]).any():
            return [fold]
        fold_indices = assign_group_folds(self.groups, target, FOLD_COUNT)
        parts = [
            Fold(fold.train[fold_indices[fold.train] != index], fold.test[fold_indices[fold.test] == index])
            for index in np.unique(fold_indices[fold.test])
        ]
        return parts if all(len(part.train) for part in parts) else [fold]


def assign_group_folds(groups: np.ndarray, target: ClassTarget, fold_count: int) -> np.ndarray:
    """Return each row's fold index. Groups are dealt in turn, stratified by their rarest class and by their size."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    class_ranks = np.argsort(np.argsort(target.sum_class_weights(), kind="stable"))
    strata = np.full(len(sizes), len(class_ranks))
    np.minimum.at(strata, codes, class_ranks[target.codes])
    order = np.lexsort((np.random.default_rng(0).permutation(len(sizes)), -sizes, strata))
    return (np.argsort(order) % fold_count)[codes]


def assign_periods(times: np.ndarray, quantiles: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return each row's period index, from 0. Periods start near `quantiles`, and equal times share a period."""
    ordered = np.sort(times)
    starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    if not len(starts):
        return np.zeros(len(times), np.intp)
    nearest = [starts[np.abs(starts - quantile * len(times)).argmin()] for quantile in quantiles]
    return np.unique(ordered[nearest]).searchsorted(times, side="right")


def limit_test_rows(fold: Fold, target: ClassTarget, max_count: int) -> Fold:
    """Return `fold` with a stratified sample of at most `max_count` of its test rows."""
    if len(fold.test) <= max_count:
        return fold
    return Fold(fold.train, fold.test[make_holdout_fold(target.take(fold.test), max_count).test])


def _make_expanding_folds(periods: np.ndarray) -> list[Fold]:
    return [Fold(np.flatnonzero(periods < i), np.flatnonzero(periods == i)) for i in range(1, periods.max() + 1)]


def _drop_empty_folds(folds: Iterable[Fold]) -> list[Fold]:
    return [fold for fold in folds if len(fold.train) and len(fold.test)]
