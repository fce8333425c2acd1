"""Search results, aggregation of tied rows, and the merge of results from disjoint segments of the training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

TIE_TOLERANCE = 1e-9  # relative to the k-th distance


class Neighbors(NamedTuple):
    distances: np.ndarray  # (query_count, k), ordered by (distance, row index)
    indices: np.ndarray
    tie_sums: np.ndarray | None = None  # (query_count, bin_count): sums over the other rows that tie with the k-th


class RaggedNeighbors(NamedTuple):
    """The rows within a radius, as in a CSR matrix. Each query's rows are ordered by (distance, row index)."""

    distances: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray  # query i has the entries from offsets[i] to offsets[i + 1]

    @property
    def counts(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def query_indices(self) -> np.ndarray:
        """The query of each entry."""
        return np.arange(len(self.offsets) - 1).repeat(self.counts)

    @property
    def ranks(self) -> np.ndarray:
        """The index of each entry among those of its query."""
        return np.arange(len(self.indices)) - self.offsets[:-1].repeat(self.counts)

    def select_entries(self, mask: np.ndarray) -> "RaggedNeighbors":
        kept = np.flatnonzero(mask)
        return RaggedNeighbors(self.distances[kept], self.indices[kept], kept.searchsorted(self.offsets))

    def exclude_rows(self, excluded_indices: np.ndarray | None) -> "RaggedNeighbors":
        """Return each query i's entries other than row `excluded_indices[i]`."""
        if excluded_indices is None:
            return self
        return self.select_entries(self.indices != excluded_indices.repeat(self.counts))

    def split_by_query(self, values: np.ndarray) -> np.ndarray:
        """Return scikit-learn's format of one value for each entry: an object array of one view for each query."""
        offsets = self.offsets.tolist()
        return np.fromiter(map(values.__getitem__, map(slice, offsets, offsets[1:])), object, len(offsets) - 1)


@dataclass(frozen=True, eq=False)
class TieReducer:
    """Sums per-row values into bins. Ties are aggregated, not listed: most rows of a categorical table can tie.

    Row i adds `values[i, j]` to bin `bins[i, j]` for each j. Sums are independent of order only if they are exact.
    """

    bins: np.ndarray  # (row_count, values per row)
    values: np.ndarray | None  # the same shape; None means all ones
    bin_count: int

    def sum_rows(self, mask: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return each query's sums over the rows `indices[mask]`, with shape (query_count, bin_count)."""
        return self.sum_pairs(np.flatnonzero(mask) // indices.shape[1], indices[mask], len(indices))

    def sum_pairs(self, query_indices: np.ndarray, rows: np.ndarray, query_count: int) -> np.ndarray:
        """Return the same sums, where row `rows[i]` counts for query `query_indices[i]`."""
        bins = query_indices[:, None] * self.bin_count + self.bins[rows]
        values = None if self.values is None else self.values[rows].ravel()
        sums = np.bincount(bins.ravel(), values, query_count * self.bin_count)
        return sums.reshape(query_count, self.bin_count).astype(np.float64, copy=False)


def concatenate_neighbors(batches: Sequence[Neighbors]) -> Neighbors:
    """Return the results of consecutive batches of queries as one."""
    distances, indices, tie_sums = zip(*batches, strict=True)
    return Neighbors(np.vstack(distances), np.vstack(indices), None if tie_sums[0] is None else np.vstack(tie_sums))


def concatenate_ragged_neighbors(batches: Sequence[RaggedNeighbors]) -> RaggedNeighbors:
    distances, indices, _ = zip(*batches, strict=True)
    counts = np.concatenate([batch.counts for batch in batches])
    return RaggedNeighbors(np.concatenate(distances), np.concatenate(indices), np.append(0, counts.cumsum()))


def exclude_rows(distances: np.ndarray, indices: np.ndarray, excluded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop row `excluded[i]` from the neighbors of query i or, if it is not among them, the last neighbor."""
    is_kept, shape = indices != excluded[:, None], (len(indices), indices.shape[1] - 1)
    is_kept[:, -1] &= ~is_kept.all(axis=1)
    return distances[is_kept].reshape(shape), indices[is_kept].reshape(shape)


def merge_ragged_neighbors(segments: Sequence[RaggedNeighbors]) -> RaggedNeighbors:
    """Return the union of the segments' results, whose indices must be global."""
    segments = [segment for segment in segments if len(segment.indices)] or segments[:1]
    if len(segments) == 1:
        return segments[0]
    distances, indices, _ = concatenate_ragged_neighbors(segments)
    order = np.lexsort((indices, distances, np.concatenate([segment.query_indices for segment in segments])))
    return RaggedNeighbors(distances[order], indices[order], np.sum([segment.offsets for segment in segments], axis=0))


def merge_neighbors(segments: Sequence[Sequence[np.ndarray]], k: int) -> list[np.ndarray]:
    """Return the `k` nearest rows of all segments, as one index over all rows would have found them.

    Each segment, like the result, is (distances, global indices, *other arrays by query and neighbor).
    """
    arrays = [np.hstack(parts) for parts in zip(*segments, strict=True)]
    queries, order = np.arange(len(arrays[0]))[:, None], np.lexsort((arrays[1], arrays[0]))[:, :k]
    return [array[queries, order] for array in arrays]


def sum_segment_ties(
    segment: Neighbors,
    global_indices: np.ndarray,
    kth: tuple[np.ndarray, np.ndarray],
    reducer: TieReducer,
    search_again: Callable[[np.ndarray, np.ndarray], Neighbors],
) -> np.ndarray:
    """Return one segment's contribution to the `tie_sums` of the merged result.

    `segment` is its own result under `reducer`, and `global_indices` are `segment.indices` among all rows. `kth` is
    the merged k-th distance and index, as columns. `search_again(query_indices, tie_limits)` repeats its search.
    """
    assert segment.tie_sums is not None
    (kth_distance, kth_index), distances = kth, segment.distances
    limits = kth_distance * (1 + TIE_TOLERANCE)
    is_after_kth = (distances > kth_distance) | ((distances == kth_distance) & (global_indices > kth_index))
    tie_sums = segment.tie_sums * (distances[:, -1:] <= limits)
    # The segment summed ties with its own k-th row. If that is beyond the merged one, some may exceed `limits`.
    if len(stale := np.flatnonzero((distances[:, -1] > kth_distance[:, 0]) & tie_sums.any(axis=1))):
        tie_sums[stale] = search_again(stale, limits[stale, 0]).tie_sums
    return tie_sums + reducer.sum_rows(is_after_kth & (distances <= limits), segment.indices)
