"""Detect queries that are a model's own training rows, on which its scores are too high."""

import numpy as np

from nearleaf.data.duplicates import hash_rows
from nearleaf.data.table import Matrix
from nearleaf.diagnostics import Diagnostic
from nearleaf.models.protocol import LocalModel

MIN_DISTINCT_FRACTION = 0.5  # with fewer distinct rows, new rows equal training rows by coincidence
MIN_ROWS_PER_COUNTER = 8  # so that the sketch is mostly noise as a test of any one row
MAX_COUNTERS = 4096
MIN_Z_SCORE = 4
MIN_LEAVES_FOR_PURE_MATCH = 5  # a smaller tree with pure leaves also matches new rows with the same class counts

_MIX_MULTIPLIERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB  # of SplitMix64's finalizer


class TrainingOverlapCounter:
    """Counts the dense queries that equal a training row. Only a local k-NN model stores rows to compare with."""

    def __init__(self, model: LocalModel) -> None:
        rows = model.dataset.matrix if model.model_type == "knn" and model.is_local else None
        self._training_hashes = np.sort(hash_rows(rows)) if isinstance(rows, np.ndarray) else np.empty(0, np.uint64)
        self._match_count = self._query_count = 0

    @property
    def are_queries_training_rows(self) -> bool:
        """Whether most queries equal a training row, in a table where that is no coincidence."""
        hashes = self._training_hashes
        are_distinct = np.count_nonzero(hashes[1:] != hashes[:-1]) + 1 >= MIN_DISTINCT_FRACTION * len(hashes)
        return 2 * self._match_count > self._query_count and (bool(are_distinct) or self._match_count == len(hashes))

    def count_matches(self, queries: Matrix) -> None:
        if len(self._training_hashes) and isinstance(queries, np.ndarray):
            hashes = np.sort(hash_rows(queries))
            nearest = self._training_hashes.take(self._training_hashes.searchsorted(hashes), mode="clip")
            self._match_count += int(np.count_nonzero(nearest == hashes))
            self._query_count += len(queries)

    def get_diagnostics(self) -> list[Diagnostic]:
        """Report an overlap of at least half of either table. A smaller one can arise by chance."""
        if not self._match_count or 2 * self._match_count < min(self._query_count, len(self._training_hashes)):
            return []
        message = (
            f"Rows that equal a training row: {self._match_count:,} of {self._query_count:,}. k-NN finds each as its "
            "own neighbour, so its answers for them are too good. For fair ones, train with `scores=OUT`."
        )
        return [Diagnostic("training_overlap", message)]


def detect_training_rows(
    model: LocalModel, matrix: Matrix, y_true: np.ndarray, thread_count: int
) -> tuple[bool, list[Diagnostic]]:
    """Return whether the model learned from most of these labeled rows, and a diagnostic on any large overlap."""
    if model.model_type == "knn":
        counter = TrainingOverlapCounter(model)
        counter.count_matches(matrix)
        return counter.are_queries_training_rows, counter.get_diagnostics()
    if _matches_leaf_counts(model, matrix, y_true, thread_count):
        fraction, subject = 1.0, "these rows"
    else:
        fraction = _estimate_overlap(model.record.row_sketch, matrix, thread_count)
        subject = f"about {fraction:.0%} of these rows"
    message = f"The model learned from {subject}, so its scores on them are too good. For fair ones, use other rows."
    return fraction > 1 / 2, [Diagnostic("training_overlap", message)] if fraction else []


def make_row_sketch(matrix: Matrix, thread_count: int) -> np.ndarray | None:
    """Return a count sketch of the distinct rows, or None if rows are too few or too often equal to recognize."""
    if not isinstance(matrix, np.ndarray):
        return None
    hashes = _hash_distinct_rows(matrix, thread_count)
    counter_count = min(len(hashes) // MIN_ROWS_PER_COUNTER, MAX_COUNTERS)
    if not counter_count or len(hashes) < MIN_DISTINCT_FRACTION * len(matrix):
        return None
    return _sum_signs(hashes, counter_count)


def _estimate_overlap(sketch: np.ndarray | None, matrix: Matrix, thread_count: int) -> float:
    """Return the fraction of the distinct rows that are in `sketch`, or 0 unless they are half of either table."""
    if sketch is None or not isinstance(matrix, np.ndarray):
        return 0.0
    hashes, counters = _hash_distinct_rows(matrix, thread_count), sketch.astype(np.float64)
    overlap, training_count = float(counters @ _sum_signs(hashes, len(sketch))), float(counters @ counters)
    noise = np.sqrt(len(hashes) * training_count / len(sketch))
    if overlap <= max(MIN_Z_SCORE * noise, min(len(hashes), training_count) / 2):
        return 0.0
    return min(1.0, round(overlap / len(hashes), 1)) or 0.1


def _matches_leaf_counts(model: LocalModel, matrix: Matrix, y_true: np.ndarray, thread_count: int) -> bool:
    """Return whether the rows reproduce the tree's class counts, as the whole training table does, in any order."""
    from nearleaf.trees.prediction import find_terminal_nodes

    assert model.model_type == "tree"
    tree, class_count = model.tree, len(model.classes)
    totals = np.bincount(y_true, minlength=class_count)
    if len(totals) > class_count or not np.allclose(totals, tree.get_class_counts(0), rtol=1e-9) or len(tree) == 1:
        return False
    keys, counts = np.unique(find_terminal_nodes(tree, matrix, thread_count) * class_count + y_true, return_counts=True)
    entry_nodes = np.arange(len(tree)).repeat(np.diff(tree.class_start))
    stored_keys = entry_nodes * class_count + tree.class_codes
    indices = stored_keys.searchsorted(keys).clip(max=len(stored_keys) - 1)
    # A row with a missing value stops above the leaves, which hold fractions of it, so their counts may be higher.
    is_consistent = (stored_keys[indices] == keys) & (counts <= tree.class_sample_counts[indices] * (1 + 1e-9))
    return bool(is_consistent.all()) and (len(keys) > tree.leaf_count or tree.leaf_count >= MIN_LEAVES_FOR_PURE_MATCH)


def _hash_distinct_rows(matrix: np.ndarray, thread_count: int) -> np.ndarray:
    hashes = np.sort(hash_rows(matrix, thread_count))
    hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]
    for multiplier in _MIX_MULTIPLIERS:  # `hash_rows` is linear, so its bits are not independent
        hashes = (hashes ^ hashes >> 30) * np.uint64(multiplier)
    return hashes


def _sum_signs(hashes: np.ndarray, counter_count: int) -> np.ndarray:
    counters, signs = (hashes >> 32 & 0x7FFFFFFF) % counter_count, np.where(hashes >> 63, 1, -1)
    return np.bincount(counters.astype(np.intp), signs, counter_count).astype(np.int64)
