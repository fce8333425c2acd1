"""Results merged from segments of the rows equal the naive reference on all rows."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.neighbors.dense import DenseIndex
from nearleaf.neighbors.metrics.column_metric import fit_column_metric
from nearleaf.neighbors.metrics.column_statistics import LocalRows
from nearleaf.neighbors.results import TieReducer, merge_neighbors, sum_segment_ties
from tests.naive import distance as naive


@given(seed=st.integers(0, 999), k=st.integers(1, 8), segment_count=st.integers(1, 4))
def test_merged_segments_match_reference(seed, k, segment_count):
    random = np.random.default_rng(seed)
    # Steps of 0.6e-9 put some rows within the tie tolerance of a segment's k-th row, but not of the merged one.
    rows = random.integers(1, 3, (40, 1)) * (1 + 0.6e-9 * random.integers(4, size=(40, 1)))
    queries, metric = np.array([[0.0], [3.0]]), fit_column_metric("euclidean", LocalRows(rows))
    segments = np.array_split(np.arange(40), segment_count)

    def search_segment(members, query_indices=slice(None), tie_limits=None):
        reducer = TieReducer(members[:, None], None, 40)  # one bin per row
        index = DenseIndex(rows[members], metric, "scan")
        return index.search(queries[query_indices], k, tie_reducer=reducer, tie_limits=tie_limits)

    def sum_ties(members, result):
        kth, reducer = (distances[:, -1:], indices[:, -1:]), TieReducer(members[:, None], None, 40)
        return sum_segment_ties(
            result, members[result.indices], kth, reducer, lambda *args: search_segment(members, *args)
        )

    results = [(members, search_segment(members)) for members in segments]
    distances, indices = merge_neighbors(
        [(result.distances, members[result.indices]) for members, result in results], k
    )
    tie_sums = sum(sum_ties(members, result) for members, result in results)

    expected_distances, expected_indices, tied_rows = naive.find_neighbors(naive.compute_distances(rows, queries), k)
    np.testing.assert_array_equal(distances, expected_distances)
    np.testing.assert_array_equal(indices, expected_indices)
    np.testing.assert_array_equal(tie_sums, [np.bincount(np.array(tied, int), minlength=40) for tied in tied_rows])
