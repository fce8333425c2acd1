"""The cost table of all engines, in seconds on one core, and the batch sizes that follow from it.

Only ratios matter, and no result depends on them. `column_count` is the length of a row, and `dimension` the length
of its point in the embedding.
"""

import math
from statistics import NormalDist

import numpy as np

from nearleaf.kernels.neighbors.distance import MAX_MULTIPLIED_POWER
from nearleaf.kernels.neighbors.top_k import MAX_SORTED_SLOTS
from nearleaf.neighbors.engines.base import SearchProblem
from nearleaf.neighbors.metrics.column_metric import ColumnMetric

NANOSECOND = 1e-9
SETUP_SECONDS = 4e-4  # of any engine but the scan
MIN_SECONDS_FOR_DEDUPLICATION = 2e-3  # a shorter scan would not amortize the search for duplicate rows

MIN_BATCH_SECONDS = 3e-4  # amortizes dispatching a batch to another thread
BATCHES_PER_THREAD = 3  # for load balancing
MAX_BATCH_SECONDS = 1e-2  # keeps Ctrl-C responsive and NumPy's temporaries small, even when interpreted
MAX_SCAN_BATCH_SECONDS = 0.1

# The scan.
MAX_CACHED_COLUMNS = 10_000  # wider rows are evicted from the cache before the next queries read them
STEPS_PER_SCAN_SECOND = 4e7  # the NumPy scan's cost, in interpreted steps, per second of the compiled scan

# The quantized engine.
PER_FILTERED_VALUE, PER_MULTIPLIED_VALUE, PER_PACKED_VALUE, PER_REFINED_VALUE = 2.5e-12, 1.2e-11, 1e-9, 5e-10
PER_PACKED_ROW, PER_REFINED_ROW, PER_PCA_COLUMN = 4e-8, 4e-8, 4e-5
PER_BUILD, PER_CLUSTERING, PER_BATCH = 2.5e-4, 7e-4, 1e-4
MIN_SECONDS_FOR_THREADS = 1.5e-3  # in a shorter job, threads mostly wait for the GIL


def compute_batch_size(query_count: int, query_seconds: float, thread_count: int) -> int:
    """Return the number of queries per batch."""
    seconds = query_count * query_seconds
    if seconds < 2 * MIN_BATCH_SECONDS:
        return max(1, query_count)
    batch_count = thread_count * max(BATCHES_PER_THREAD, math.ceil(seconds / MAX_BATCH_SECONDS / thread_count))
    return math.ceil(query_count / min(batch_count, int(seconds / MIN_BATCH_SECONDS)))


def compute_scan_batch_size(query_count: int, query_seconds: float, thread_count: int) -> int:
    """Return a large, even batch size: each batch reads all rows, and the compiled scan takes queries in pairs."""
    if query_count * query_seconds < 2 * MIN_BATCH_SECONDS:
        return max(1, query_count)
    batch_count = thread_count * math.ceil(query_count / thread_count / (1 + MAX_SCAN_BATCH_SECONDS // query_seconds))
    size = math.ceil(query_count / batch_count)
    return size + size % 2 if size > 1 else size


def estimate_tiled_pair_seconds(metric: ColumnMetric) -> float:
    column_count = len(metric.feature_scales)
    nanoseconds = 3 + column_count * (0.045 if column_count < MAX_CACHED_COLUMNS else 0.1)
    return NANOSECOND * nanoseconds * (2.5 if metric.name == "cosine" else 1)


def estimate_scan_pair_seconds(metric: ColumnMetric) -> float:
    column_count = len(metric.feature_scales)
    nanoseconds = 2.5 + (0.25 if metric.missing_columns else 0.13) * column_count
    if metric.name == "minkowski":
        is_multiplied = metric.p.is_integer() and metric.p <= MAX_MULTIPLIED_POWER
        nanoseconds += 12 + (0.2 if is_multiplied else 10) * column_count
    return NANOSECOND * nanoseconds * (3 if metric.name == "cosine" else 1)


def estimate_missing_fraction(problem: SearchProblem, rows: np.ndarray) -> float:
    """Return the fraction of the terms of a distance that involve a missing value."""
    if not problem.metric_params.has_missing:
        return 0.0
    row_fraction, query_fraction = (
        np.isnan(matrix[:: 1 + len(matrix) // 32]).mean() for matrix in (rows, problem.queries)
    )
    return float(1 - (1 - row_fraction) * (1 - query_fraction))


def estimate_missing_seconds(problem: SearchProblem, rows: np.ndarray) -> float:
    """Return the extra cost of missing values in one exact distance. Manhattan distance searches a table for each."""
    term_count = estimate_missing_fraction(problem, rows) * rows.shape[1]
    return NANOSECOND * term_count * (12 if problem.metric_params.p == 2 else 3 * math.log2(len(rows) + 1))


def estimate_missing_refinement_seconds(problem: SearchProblem, rows: np.ndarray) -> float:
    """Return the extra cost of missing values for one query, in an engine that prunes on the embedding.

    Under Manhattan distance, each missing term lowers the bound by about half the standard deviation of a term.
    With few columns, one missing term also dominates the radius of its query.
    """
    if not (fraction := estimate_missing_fraction(problem, rows)):
        return 0.0
    selectivity, normal = min(problem.k / len(rows), 0.5), NormalDist()
    pass_rate = selectivity * (1 - math.log(selectivity))
    if problem.metric_params.p == 1:
        pass_rate += normal.cdf(normal.inv_cdf(selectivity) + 0.6 * fraction * math.sqrt(rows.shape[1]))
        pass_rate += fraction * min(0.5, 8 / rows.shape[1] ** 2)
    return len(rows) * pass_rate * estimate_missing_seconds(problem, rows)


def estimate_column_filter_build_seconds(row_count: int, column_count: int) -> float:
    return SETUP_SECONDS + NANOSECOND * row_count * column_count * 8


def estimate_column_filter_seconds(row_count: int, column_count: int, k: int, pair_seconds: float) -> float:
    """Return the cost of one query, given that of one exact distance."""
    return NANOSECOND * (row_count * (0.2 + 0.03 * column_count) + 1000 + 60 * k) + 1.5 * k * pair_seconds


def estimate_tree_build_seconds(row_count: int, column_count: int, dimension: int) -> float:
    return SETUP_SECONDS + NANOSECOND * row_count * (8 + dimension * (3 if dimension == column_count else 7))


def estimate_tree_search_seconds(counts: tuple[float, ...], column_count: int, dimension: int, k: int) -> float:
    """Return the cost of `counts`: nodes visited, rows compared on a leaf's grid, and exact distances computed."""
    visited, compared, refined = counts
    per_distance = 20 + column_count / 2 + min(k, MAX_SORTED_SLOTS) / 16
    return NANOSECOND * (visited * (40 + dimension) + compared * 0.03 * (3 + dimension) + refined * per_distance)


def estimate_unpruned_tree_seconds(row_count: int, column_count: int, dimension: int, k: int) -> float:
    """Return the cost of one query if no node is pruned."""
    node_count = 1 + row_count / 80
    counts = node_count, row_count, min(row_count, k * (1 + math.log(node_count)))
    return estimate_tree_search_seconds(counts, column_count, dimension, k)


def estimate_product_build_seconds(row_count: int, dimension: int) -> float:
    return SETUP_SECONDS + NANOSECOND * row_count * (15 + 0.9 * dimension)


def estimate_product_seconds(
    query_count: int, row_count: int, column_count: int, dimension: int, k: int, thread_count: int
) -> float:
    """Return the wall seconds of a search by matrix product. Only the product itself runs on several threads."""
    product = row_count * dimension * (0.2 + 0.012 * query_count) / thread_count
    selection = query_count * (0.4 * row_count + 2000 + 2 * k * (100 + column_count / 4))
    return SETUP_SECONDS + NANOSECOND * (product + selection)


def count_refinement_steps(pair_count: int, column_count: int) -> float:
    """Return the cost of exact distances in NumPy, in interpreted steps. It makes several calls per eight columns."""
    return column_count * (5 + pair_count / 80)
