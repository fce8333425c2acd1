"""The label-free part of a fitted k-NN model: the schema, the metric and the index."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nearleaf.data.dataset import Dataset
from nearleaf.data.schema import Schema
from nearleaf.data.table import Matrix
from nearleaf.errors import InputError
from nearleaf.models.fitted_metric import FittedMetric, check_no_missing
from nearleaf.models.params import KnnParams
from nearleaf.neighbors.index import Index
from nearleaf.neighbors.metrics.column_metric import find_missing_columns
from nearleaf.neighbors.results import (
    Neighbors,
    RaggedNeighbors,
    TieReducer,
    concatenate_neighbors,
    concatenate_ragged_neighbors,
)
from nearleaf.neighbors.segments import SegmentedIndex
from nearleaf.runtime.threads import make_slices
from nearleaf.validation import check_positive_integer

MAX_DENSIFIED_ELEMENTS = 1 << 22  # of sparse queries, at a time
BUILD_QUERY_COUNT = 32


@dataclass(frozen=True, eq=False)
class NeighborsModel:
    """`queries` is an encoded matrix, or None for the training rows, each excluded from its own neighbors."""

    schema: Schema
    matrix: Matrix  # the training rows
    params: KnnParams
    fitted_metric: FittedMetric
    index: Index | SegmentedIndex

    def find_neighbors(self, queries: Matrix | None, k: int | None, thread_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and indices of `k` rows (default: n_neighbors), whatever their sample weights."""
        k = self.params.n_neighbors if k is None else k
        check_n_neighbors(k, self.index.row_count, queries is None)
        return self.search_batch(queries, slice(None), k, None, thread_count)[:2]

    def search_batch(
        self, queries: Matrix | None, batch: slice, k: int, reducer: TieReducer | None, thread_count: int
    ) -> Neighbors:
        """Return the neighbors of `queries[batch]`, with tied rows summed by `reducer`."""
        index, queries, excluded = self._prepare_search(queries, batch)
        search = index.search
        if isinstance(queries, np.ndarray) or self.fitted_metric.accepts_sparse:
            return search(queries, k, tie_reducer=reducer, excluded_indices=excluded, thread_count=thread_count)
        return concatenate_neighbors(
            [search(rows, k, tie_reducer=reducer, thread_count=thread_count) for _, rows in _densify_chunks(queries)]
        )

    def search_radius(
        self, queries: Matrix | None, batch: slice, radius: ArrayLike, thread_count: int
    ) -> RaggedNeighbors:
        """Return the rows within `radius` of `queries[batch]`. It is one number, or one for each of `queries`."""
        from nearleaf.neighbors.radius import ResultTooLargeError, check_result_size

        radii = check_radius(radius, self.index.row_count if queries is None else queries.shape[0])[batch]
        index, queries, excluded = self._prepare_search(queries, batch)
        try:
            if isinstance(queries, np.ndarray) or self.fitted_metric.accepts_sparse:
                return index.search_radius(queries, radii, excluded_indices=excluded, thread_count=thread_count)
            results = []
            for chunk, rows in _densify_chunks(queries):
                results.append(index.search_radius(rows, radii[chunk], thread_count=thread_count))
                check_result_size(sum(len(result.indices) for result in results), len(radii))
            return concatenate_ragged_neighbors(results)
        except ResultTooLargeError as error:
            raise error.to_input_error(float(radii.max())) from None

    def build_index(self, thread_count: int) -> None:
        """Build the engines, and load the kernels, that queries like the training rows will use."""
        rows = self.index.rows.segments[0].matrix if isinstance(self.index, SegmentedIndex) else self.matrix
        if self.params.metric != "precomputed":  # otherwise the rows are not indexed
            k = min(self.params.n_neighbors or 1, self.index.row_count)
            self.index.build_engines(rows[:: -(-rows.shape[0] // BUILD_QUERY_COUNT)], k, thread_count)

    def _prepare_search(
        self, queries: Matrix | None, batch: slice
    ) -> tuple[Index | SegmentedIndex, Matrix, np.ndarray | None]:
        """Return the index to search, `queries[batch]`, and the row that each of those excludes."""
        index, excluded = self.index, None
        if queries is None:
            queries = index.rows.matrix if isinstance(index, SegmentedIndex) else self.matrix
            excluded = np.arange(index.row_count)[batch]
        elif not self.fitted_metric.allows_missing:
            check_no_missing(queries, self.schema, self.params)
        elif isinstance(index, SegmentedIndex) and isinstance(queries, np.ndarray) and find_missing_columns(queries):
            index = self._index_for_missing_values
        return index, queries if batch.stop is None else queries[batch], excluded

    @cached_property
    def _index_for_missing_values(self) -> SegmentedIndex:
        """Missing-value costs depend on all rows, so the indexes that outlast an update cannot serve such queries."""
        assert isinstance(self.index, SegmentedIndex)
        datasets = (Dataset(self.schema, segment.matrix) for segment in self.index.rows.segments)
        indexes = [self.fitted_metric.make_index(dataset, self.params.algorithm) for dataset in datasets]
        return SegmentedIndex(self.index.rows, indexes)


def _densify_chunks(queries: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
    for chunk in make_slices(queries.shape[0], 1 + MAX_DENSIFIED_ELEMENTS // queries.shape[1]):
        yield chunk, queries[chunk].toarray()


def check_radius(radius: ArrayLike, query_count: int) -> np.ndarray:
    """Return one radius for each query, or raise InputError."""
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf":
        raise InputError(f"radius must be a number of at least 0, not {radius!r}.")
    if radii.shape not in ((), (query_count,)):
        raise InputError(f"radius must be one number or {query_count:,}, but its shape is {radii.shape}.")
    if not (is_valid := radii >= 0).all():
        raise InputError(f"radius must be a number of at least 0, not {radii[~is_valid][0]}.")
    return np.full(query_count, radii, np.float64)


def check_n_neighbors(k: int, slot_count: int, excludes_self: bool = False) -> None:
    """Raise InputError unless `k` is a positive integer that `slot_count` training rows can supply."""
    if type(k) is not int or k < 1:  # skips the slower general check for a valid int
        check_positive_integer(k, "n_neighbors")
    if k > (slot_count - 1 if excludes_self else slot_count):
        raise InputError(
            f"Expected n_neighbors {'<' if excludes_self else '<='} n_samples_fit, but n_neighbors = {k}, "
            f"n_samples_fit = {slot_count}. Lower `n_neighbors=`, or train on more rows."
        )
