"""Detect duplicate rows, such as a join or oversampling produces."""

from typing import NamedTuple

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.row_sample import sample_row_indices
from nearleaf.runtime.threads import make_slices, map_threaded

ELEMENTS_PER_HASH_BATCH = 1 << 16  # fits in cache
MIN_DUPLICATE_FRACTION = 0.01  # a smaller fraction cannot change a score by more than this
MIN_DISTINCT_FRACTION = 0.9
MIN_DISTINCT_COMBINATIONS = 20
MAX_MEASUREMENT_UNIQUE_FRACTION = 0.8

_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 / golden ratio, which is odd; each column is multiplied by a power of it


class DuplicateRows(NamedTuple):
    unique_indices: np.ndarray  # the first row of each set of equal rows, ascending
    inverse_indices: np.ndarray  # for every row, the index of its set in `unique_indices`


def find_duplicate_rows(dataset: Dataset, min_unique_count: int, thread_count: int = 1) -> DuplicateRows | None:
    """Group the rows with equal features and class. Return None if duplicates are few or could be coincidental.

    With a few low-cardinality columns, distinct entities have equal rows, and so will the rows to be predicted.
    """
    if len(dataset.schema) < 2:
        return None
    keys = hash_rows(dataset.matrix, thread_count) + dataset.target.codes.astype(np.uint64)
    unique_count = _count_distinct(keys)
    if not min_unique_count <= unique_count <= (1 - MIN_DUPLICATE_FRACTION) * len(dataset):
        return None
    _, first_indices, set_indices = np.unique(keys, return_index=True, return_inverse=True)
    unique_indices = np.sort(first_indices)
    if not _excludes_coincidence(dataset, unique_indices, thread_count):
        return None
    return DuplicateRows(unique_indices, unique_indices.searchsorted(first_indices)[set_indices])


def _excludes_coincidence(dataset: Dataset, unique_indices: np.ndarray, thread_count: int) -> bool:
    """Return whether at most half the columns distinguish the unique rows, so that the others need not have matched.

    Columns are taken by descending cardinality, and then by content, so their order in the table does not matter.
    """
    sample = dataset.matrix[unique_indices[sample_row_indices(len(unique_indices))]]
    hashes = [hash_rows(values[:, None]) for values in sample.T]
    order = np.lexsort(([column.sum() for column in hashes], [-_count_distinct(column) for column in hashes]))

    def count_combinations(columns: np.ndarray) -> int:
        return _count_distinct(hash_rows(dataset.matrix[:, columns], thread_count))

    half = -(-len(order) // 2)
    for key_size in (*(1 << power for power in range((half - 1).bit_length())), half):
        if count_combinations(order[:key_size]) >= MIN_DISTINCT_FRACTION * len(unique_indices):
            # Measurements that are nearly all distinct rarely repeat this often, whatever the other columns hold.
            is_mostly_copies = len(unique_indices) <= MAX_MEASUREMENT_UNIQUE_FRACTION * len(dataset)
            if key_size == 1 and is_mostly_copies and not dataset.schema.category_counts[order[0]]:
                return count_combinations(order[1:]) > 1
            return count_combinations(order[key_size:]) >= MIN_DISTINCT_COMBINATIONS
    return False


def hash_rows(rows: np.ndarray, thread_count: int = 1) -> np.ndarray:
    """Return a uint64 hash of each row that does not depend on the dtype of `rows`."""
    multipliers = np.cumprod(np.full(rows.shape[1], _HASH_MULTIPLIER, np.uint64))

    def hash_batch(batch: slice) -> np.ndarray:
        values = np.add(rows[batch], 0.0, dtype=np.float64)  # -0.0 becomes 0.0
        values[np.isnan(values)] = np.inf  # one bit pattern for every NaN
        bits = values.view(np.uint64)
        bits ^= bits >> 32
        return np.asarray(bits @ multipliers)

    batches = make_slices(max(1, len(rows)), 1 + ELEMENTS_PER_HASH_BATCH // rows.shape[1])
    return np.concatenate(map_threaded(hash_batch, batches, thread_count if len(batches) > 8 else 1))


def _count_distinct(keys: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(keys))))
