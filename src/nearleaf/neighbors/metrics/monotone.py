"""A monotone transform of each column, and the index that searches transformed rows with the native engines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearleaf.neighbors.dense import DenseIndex
from nearleaf.neighbors.metrics.column_metric import ColumnMetric
from nearleaf.neighbors.metrics.column_statistics import PartitionedRows, Summary
from nearleaf.runtime.threads import make_slices

ROWS_PER_BLOCK = 1 << 13


class MonotoneTransform(NamedTuple):
    """Maps each numeric column into [0, 1] by linear interpolation. Category codes are unchanged."""

    knots: np.ndarray  # (columns, knot_count), ascending; all NaN for a categorical column
    knot_values: np.ndarray  # the same shape
    fill_values: np.ndarray  # by column: what a missing value becomes; NaN if training saw none

    def transform_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return float32 points. Values beyond the first or last knot map to that knot's value."""
        points, numeric = np.empty(rows.shape, np.float32), np.flatnonzero(~np.isnan(self.knots[:, 0])).tolist()
        for block in make_slices(len(rows), ROWS_PER_BLOCK):
            columns = np.array(rows[block].T, np.float64, order="C")
            for j in numeric:
                columns[j] = _interpolate_values(columns[j], self.knots[j], self.knot_values[j])
            points[block] = np.where(columns.T == columns.T, columns.T, self.fill_values)
        return points


def _interpolate_values(values: np.ndarray, knots: np.ndarray, knot_values: np.ndarray) -> np.ndarray:
    """Return `np.interp`, with NaN for NaN. Halving keeps differences finite, and the clamp bounds infinite slopes."""
    result = np.interp(values / 2, knots / 2, knot_values)
    return np.where(values == values, np.minimum(result, knot_values[-1]), np.nan)


class MonotoneIndex(DenseIndex):
    """`metric` describes the transformed rows."""

    def __init__(self, matrix: np.ndarray, transform: MonotoneTransform, metric: ColumnMetric, algorithm: str) -> None:
        self._arguments, self._transform = (matrix, transform, metric, algorithm), transform
        super().__init__(transform.transform_rows(matrix), metric, algorithm)

    def __reduce__(self) -> Any:
        return MonotoneIndex, self._arguments

    def transform_queries(self, queries: np.ndarray) -> np.ndarray:
        return self._transform.transform_rows(queries)


@dataclass(frozen=True, eq=False)
class TransformedRows:
    """`rows` after `transform`, computed one partition at a time."""

    rows: PartitionedRows
    transform: MonotoneTransform

    @property
    def column_count(self) -> int:
        return self.rows.column_count

    def map_partitions(self, summarize: Callable[[np.ndarray, np.ndarray | None], Summary]) -> Sequence[Summary]:
        return self.rows.map_partitions(partial(_summarize_points, self.transform, summarize))


def _summarize_points(
    transform: MonotoneTransform,
    summarize: Callable[[np.ndarray, np.ndarray | None], Summary],
    matrix: np.ndarray,
    weights: np.ndarray | None,
) -> Summary:
    return summarize(transform.transform_rows(matrix), weights)
