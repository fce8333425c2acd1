"""Training rows as a sequence of immutable segments, so that an update copies and indexes only a few of them.

Added rows form a new segment, and segments of similar size are merged, as in a log-structured merge tree. A removed
row stays in its segment as a tombstone, until the segment is rewritten. Row indices count only the live rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nearleaf.data.table import Matrix
from nearleaf.neighbors.index import Index
from nearleaf.neighbors.results import (
    TIE_TOLERANCE,
    Neighbors,
    RaggedNeighbors,
    TieReducer,
    exclude_rows,
    merge_neighbors,
    merge_ragged_neighbors,
)
from nearleaf.runtime.threads import make_slices

SIZE_RATIO = 8  # each segment has at least this many times the rows of the next
MIN_SEGMENT_ROWS = 256
MAX_TOMBSTONE_FRACTION = 1 / 4
MAX_TIE_PAIRS = 1 << 24  # queries times rows, in one search for tied rows


@dataclass(frozen=True, eq=False)
class Segment:
    matrix: Matrix
    tombstones: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # sorted indices in `matrix`
    index_cache: list[Index] = field(default_factory=list)  # shared by all versions of this segment

    def __len__(self) -> int:
        return self.matrix.shape[0] - len(self.tombstones)

    def get_live_rows(self) -> Matrix:
        if not len(self.tombstones):
            return self.matrix
        return self.matrix[np.delete(np.arange(self.matrix.shape[0]), self.tombstones)]

    def remove_rows(self, live_indices: np.ndarray) -> "Segment":
        live_counts = self.tombstones - np.arange(len(self.tombstones))  # before each tombstone
        indices = live_indices + live_counts.searchsorted(live_indices, "right")
        segment = replace(self, tombstones=np.sort(np.append(self.tombstones, indices), kind="stable"))
        is_dense_enough = len(segment.tombstones) <= MAX_TOMBSTONE_FRACTION * self.matrix.shape[0]
        return segment if is_dense_enough else Segment(segment.get_live_rows())

    def to_live_indices(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index among the live rows of each of `indices`, and whether it is live."""
        preceding = self.tombstones.searchsorted(indices)
        return indices - preceding, self.tombstones.searchsorted(indices, "right") == preceding


@dataclass(frozen=True, eq=False)
class SegmentedRows:
    """A matrix that supports cheap updates. Each update returns a new object."""

    segments: tuple[Segment, ...]  # none is empty

    @cached_property
    def offsets(self) -> list[int]:
        return np.cumsum([0, *map(len, self.segments)]).tolist()

    @property
    def shape(self) -> tuple[int, int]:
        return self.offsets[-1], self.segments[0].matrix.shape[1]

    @cached_property
    def matrix(self) -> Matrix:
        """The live rows as one matrix."""
        return _concatenate_rows([segment.get_live_rows() for segment in self.segments])

    def add_rows(self, rows: Matrix) -> "SegmentedRows":
        kept, merged = list(self.segments), [_convert_like(rows, self.segments[0].matrix)]
        while kept and len(kept[-1]) < max(MIN_SEGMENT_ROWS, SIZE_RATIO * sum(part.shape[0] for part in merged)):
            merged.insert(0, kept.pop().get_live_rows())
        return SegmentedRows((*kept, Segment(_concatenate_rows(merged))))

    def remove_rows(self, indices: np.ndarray) -> "SegmentedRows":
        """`indices` must be sorted and distinct."""
        by_segment = np.split(indices, indices.searchsorted(self.offsets[1:-1]))
        segments = (
            segment.remove_rows(removed - offset) if len(removed) else segment
            for segment, removed, offset in zip(self.segments, by_segment, self.offsets, strict=False)
        )
        return SegmentedRows(tuple(filter(len, segments)))


class SegmentedIndex:
    """Has the search methods of `Index`, and the results of one index over the live rows."""

    def __init__(self, rows: SegmentedRows, indexes: Sequence[Index]) -> None:
        self.rows, self.row_count = rows, rows.shape[0]
        self._parts = list(zip(rows.segments, indexes, rows.offsets, strict=False))

    @classmethod
    def from_cache(cls, rows: SegmentedRows, make_index: Callable[[Matrix], Index]) -> "SegmentedIndex":
        """Reuse each segment's index. `make_index` must have the metric of those that are cached."""
        for segment in rows.segments:
            if not segment.index_cache:
                segment.index_cache.append(make_index(segment.matrix))
        return cls(rows, [segment.index_cache[0] for segment in rows.segments])

    def build_engines(self, queries: Matrix, k: int, thread_count: int) -> None:
        for _, index, _ in self._parts:
            index.build_engines(queries, min(k, index.row_count), thread_count)

    def search(
        self,
        queries: Matrix,
        k: int,
        *,
        tie_reducer: TieReducer | None = None,
        excluded_indices: np.ndarray | None = None,
        thread_count: int = 1,
    ) -> Neighbors:
        # One more row shows which queries have ties.
        count = min(self.row_count, k + (excluded_indices is not None) + (tie_reducer is not None))
        results = []
        for segment, index, offset in self._parts:
            distances, indices = _search_live_rows(segment, index, queries, min(count, len(segment)), thread_count)
            results.append((distances, indices + offset))
        distances, indices = merge_neighbors(results, count) if len(results) > 1 else results[0]
        if excluded_indices is not None:
            distances, indices = exclude_rows(distances, indices, excluded_indices)
        if tie_reducer is None:
            return Neighbors(distances, indices)
        tie_sums, limits = np.zeros((len(indices), tie_reducer.bin_count)), distances[:, k - 1] * (1 + TIE_TOLERANCE)
        tied = np.flatnonzero((distances[:, k:] <= limits[:, None]).any(axis=1))
        for batch in (tied[span] for span in make_slices(len(tied), 1 + MAX_TIE_PAIRS // self.row_count)):
            excluded = None if excluded_indices is None else excluded_indices[batch]
            rows = self.search_radius(
                queries[batch], limits[batch], excluded_indices=excluded, thread_count=thread_count
            )
            rows = rows.select_entries(rows.ranks >= k)
            tie_sums[batch] = tie_reducer.sum_pairs(rows.query_indices, rows.indices, len(batch))
        return Neighbors(distances[:, :k].copy(), indices[:, :k].copy(), tie_sums)

    def search_radius(
        self, queries: Matrix, radii: np.ndarray, *, excluded_indices: np.ndarray | None = None, thread_count: int = 1
    ) -> RaggedNeighbors:
        results = []
        for segment, index, offset in self._parts:
            result = index.search_radius(queries, radii, thread_count=thread_count)
            indices, is_live = segment.to_live_indices(result.indices)
            results.append(result._replace(indices=indices + offset).select_entries(is_live))
        return merge_ragged_neighbors(results).exclude_rows(excluded_indices)


def _search_live_rows(
    segment: Segment, index: Index, queries: Matrix, k: int, thread_count: int, extra_count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Search for `extra_count` more rows than `k`, and repeat with more where too many are tombstones."""
    if not (tombstone_count := len(segment.tombstones)):
        return index.search(queries, k, thread_count=thread_count)[:2]
    extra_count = min(tombstone_count, extra_count or 3 + 3 * k * tombstone_count // index.row_count)
    distances, indices, _ = index.search(queries, k + extra_count, thread_count=thread_count)
    indices, is_live = segment.to_live_indices(indices)
    order = np.argsort(~is_live, axis=1, kind="stable")[:, :k]
    distances, indices = np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)
    if len(short := np.flatnonzero(is_live.sum(axis=1) < k)):
        retried = _search_live_rows(segment, index, queries[short], k, thread_count, 8 * extra_count)
        distances[short], indices[short] = retried
    return distances, indices


def _convert_like(rows: Matrix, reference: Matrix) -> Matrix:
    """Return a copy of `rows` in the format of `reference`, and in its dtype if that changes no value."""
    if not isinstance(reference, np.ndarray):
        return type(reference)(rows, dtype=np.promote_types(rows.dtype, reference.dtype), copy=True)
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    with np.errstate(all="ignore"):
        narrowed = np.array(rows, reference.dtype, order="C")
    if np.array_equal(narrowed, rows, equal_nan=True):
        return narrowed
    return np.array(rows, np.result_type(rows.dtype, reference.dtype, np.float32), order="C")


def _concatenate_rows(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return vstack(parts, format="csr")
