"""A stratified sample of the distinct labeled rows that does not depend on row order or partitioning.

Each class keeps the rows with the smallest hashes. So the sample of merged samples is the sample of all rows.
"""

from typing import NamedTuple

import numpy as np

from nearleaf.runtime.threads import make_slices

MAX_ROWS, MAX_ELEMENTS, MIN_ROWS_PER_CLASS = 16_384, 1 << 22, 4
ELEMENTS_PER_BLOCK = 1 << 15
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 divided by the golden ratio


class RowSample(NamedTuple):
    """Distinct rows, ordered by class and hash."""

    matrix: np.ndarray  # float64
    codes: np.ndarray
    weights: np.ndarray  # the summed sample weight of each row's duplicates


def sample_rows(matrix: np.ndarray, codes: np.ndarray, weights: np.ndarray | None, class_count: int) -> RowSample:
    hashes = _hash_rows(matrix)
    order = np.lexsort((hashes, codes))
    hashes, codes = hashes[order], codes[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (hashes[1:] != hashes[:-1]) | (codes[1:] != codes[:-1])
    totals = np.bincount(is_first.cumsum() - 1, None if weights is None else weights[order]).astype(np.float64)
    order, codes = order[is_first], codes[is_first]
    max_class_rows = max(MIN_ROWS_PER_CLASS, min(MAX_ROWS, MAX_ELEMENTS // matrix.shape[1]) // class_count)
    is_kept = np.arange(len(codes)) - codes.searchsorted(codes) < max_class_rows
    return RowSample(matrix[order[is_kept]].astype(np.float64), codes[is_kept], totals[is_kept])


def merge_samples(*samples: RowSample, class_count: int) -> RowSample:
    matrix, codes, weights = map(np.concatenate, zip(*samples, strict=True))
    return sample_rows(matrix, codes, weights, class_count)


def _hash_rows(matrix: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(matrix), np.uint64)
    salts = np.random.default_rng(0).integers(1 << 64, size=matrix.shape[1], dtype=np.uint64)
    for block in make_slices(len(matrix), 1 + ELEMENTS_PER_BLOCK // matrix.shape[1]):
        values = matrix[block] + np.float64(0)  # turns -0.0 into 0.0
        bits = np.where(values == values, values, np.nan).view(np.uint64) ^ salts
        for _ in range(2):
            bits = (bits ^ bits >> 32) * HASH_MULTIPLIER
        hashes[block] = (bits ^ bits >> 32).sum(axis=1)
    return hashes
