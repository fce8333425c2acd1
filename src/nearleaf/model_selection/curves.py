"""The gains, ROC and calibration curves of one class. They are aggregates, of a size independent of the row count."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

GAINS_STEP_COUNT = 100
ROC_STEP_COUNT = 200
MAX_CALIBRATION_BINS = 10
ROWS_PER_CALIBRATION_BIN = 50  # on average; with fewer, a bin's observed rate is mostly noise


class CalibrationBin(NamedTuple):
    mean_probability: float
    positive_fraction: float
    row_count: int


@dataclass(frozen=True)
class RankingCurves:
    """How the probabilities of one class order the rows, and how they compare with observed rates.

    Attributes
    ----------
    positive : class label
    row_count, positive_count : int
        The number of rows, and of those that have this class.
    gains : tuple of float
        `gains[p]` is the fraction of the positive rows that are among the `p` percent of rows ranked highest.
    roc : tuple of (float, float)
        (false positive rate, true positive rate) points, from (0, 0) to (1, 1).
    calibration : tuple of CalibrationBin
        By ascending probability.

    Examples
    --------
    >>> probabilities = np.array([0.9, 0.6, 0.2, 0.1])
    >>> curves = compute_curves("yes", np.array([True, False, True, False]), probabilities, probabilities)
    >>> curves.gains[25], curves.get_precision(25)
    (0.5, 1.0)
    """

    positive: Any
    row_count: int
    positive_count: int
    gains: tuple[float, ...]
    roc: tuple[tuple[float, float], ...]
    calibration: tuple[CalibrationBin, ...]

    @property
    def expected_count(self) -> float:
        """The sum of the probabilities, which is near `positive_count` if they are calibrated."""
        return sum(entry.mean_probability * entry.row_count for entry in self.calibration)

    def get_lift(self, percent: int) -> float:
        """Return the positive fraction of the top `percent` percent of rows, divided by that of all rows."""
        return self.gains[percent] * GAINS_STEP_COUNT / percent

    def get_precision(self, percent: int) -> float:
        """Return the positive fraction of the top `percent` percent of rows."""
        return min(1.0, self.get_lift(percent) * self.positive_count / self.row_count)


def compute_curves(
    label: Any, is_positive: np.ndarray, ranking: np.ndarray, probabilities: np.ndarray
) -> RankingCurves | None:
    """Return the curves of the class `label`, or None if `is_positive` is constant.

    `ranking` is higher for rows that are more likely to be positive. Tied rows count in proportion, so that no curve
    depends on row order.
    """
    row_count, positive_count = len(is_positive), int(np.count_nonzero(is_positive))
    if not 0 < positive_count < row_count:
        return None
    _, row_counts, positive_counts = _count_by_value(-ranking, is_positive)
    rows_above, positives_above = (np.append(0, counts.cumsum()) for counts in (row_counts, positive_counts))
    true_positive_rates = positives_above / positive_count
    false_positive_rates = (rows_above - positives_above) / (row_count - positive_count)
    gains = np.interp(np.linspace(0, row_count, GAINS_STEP_COUNT + 1), rows_above, true_positive_rates)
    roc = _downsample_curve(false_positive_rates, true_positive_rates)
    calibration = _bin_probabilities(probabilities, is_positive)
    return RankingCurves(label, row_count, positive_count, tuple(gains.tolist()), roc, calibration)


def _count_by_value(values: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ascending unique `values`, with the row count and the positive row count of each."""
    unique_values, inverse, row_counts = np.unique(values, return_inverse=True, return_counts=True)
    return unique_values, row_counts, np.bincount(inverse, is_positive)


def _downsample_curve(x: np.ndarray, y: np.ndarray) -> tuple[tuple[float, float], ...]:
    """Return the vertices of a monotonic curve on both sides of ROC_STEP_COUNT equal steps along its length."""
    ends = np.searchsorted(x + y, np.linspace(0, 2, ROC_STEP_COUNT + 1)).clip(1, len(x) - 1)
    kept = np.union1d(ends - 1, ends)
    return tuple(zip(x[kept].tolist(), y[kept].tolist(), strict=True))


def _bin_probabilities(probabilities: np.ndarray, is_positive: np.ndarray) -> tuple[CalibrationBin, ...]:
    """Return bins that keep equal probabilities together.

    Bins have equal mass, half by row count and half by probability. By row count alone, a rare class would have one
    bin for all of its high probabilities.
    """
    values, row_counts, positive_counts = _count_by_value(probabilities, is_positive)
    sums = values * row_counts
    masses = row_counts / row_counts.sum() + sums / (sums.sum() or 1)
    bin_count = min(max(len(probabilities) // ROWS_PER_CALIBRATION_BIN, 2), MAX_CALIBRATION_BINS)
    bin_indices = (bin_count * (masses.cumsum() - masses / 2) / masses.sum()).astype(int)
    totals = (np.bincount(bin_indices, weights).tolist() for weights in (sums, positive_counts, row_counts))
    return tuple(
        CalibrationBin(total / rows, positives / rows, round(rows))
        for total, positives, rows in zip(*totals, strict=True)
        if rows
    )
