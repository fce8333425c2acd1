"""Half-widths of 95% intervals, for independent rows and for rows that are grouped or ordered in time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearleaf.data.targets import ClassTarget
from nearleaf.model_selection.evaluation import Z_95
from nearleaf.model_selection.splitters import Splitter, assign_periods

PERIOD_QUANTILES = (0.2, 0.4, 0.6, 0.8)
JACKKNIFE_BLOCK_COUNT = 20


def compute_t_95(degrees_of_freedom: int) -> float:
    """Return Student's 97.5% quantile by its Cornish-Fisher series: within 3% from 2 degrees of freedom upward."""
    return Z_95 + sum(term / degrees_of_freedom**power for power, term in enumerate((2.372, 2.823, 2.556, 1.590), 1))


def compute_rate_margin(rate: float, row_count: float) -> float:
    """Return the distance to the farther end of the Agresti-Coull 95% interval, which is shifted toward 0.5."""
    adjusted_count = row_count + Z_95**2
    adjusted_rate = (rate * row_count + Z_95**2 / 2) / adjusted_count
    return abs(rate - adjusted_rate) + Z_95 * math.sqrt(adjusted_rate * (1 - adjusted_rate) / adjusted_count)


def compute_auc_margin(auc: float, positives: float, negatives: float) -> float:
    """Return the Hanley-McNeil 95% margin. `auc` is shrunk by half a row toward 0.5, so the margin is never 0."""
    minority_count = min(positives, negatives)
    auc = (auc * minority_count + 0.25) / (minority_count + 0.5)
    variance_terms = (positives - 1) * (auc / (2 - auc) - auc**2) + (negatives - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return Z_95 * math.sqrt(max(0.0, auc * (1 - auc) + variance_terms) / (positives * negatives))


def compute_jackknife_margin(compute_statistic: Callable[[np.ndarray], float], units: np.ndarray) -> float:
    """Return the delete-a-block jackknife margin of a function of row indices. Equal `units` share a block."""
    blocks = np.unique(units, return_inverse=True)[1] % JACKKNIFE_BLOCK_COUNT
    if not blocks.any():
        return math.inf
    estimates = np.array([compute_statistic(np.flatnonzero(blocks != block)) for block in range(blocks.max() + 1)])
    if len(estimates := estimates[~np.isnan(estimates)]) < 2:
        return math.inf
    return compute_t_95(len(estimates) - 1) * math.sqrt((len(estimates) - 1) * estimates.var())


@dataclass(frozen=True, eq=False)
class MarginEstimator:
    """Widens margins for the dependence among the scored rows, whose groups and times are in `splitter`."""

    splitter: Splitter = Splitter()  # noqa: RUF009 (it is immutable)
    fold_count: int = 1
    class_codes: np.ndarray | None = None  # of the scored rows
    period_rates: np.ndarray | None = None  # by period of the whole table, and class

    def compute_mean_margin(self, values: np.ndarray) -> float:
        """Return the margin of the mean of one value per row."""
        return self.widen_margin(lambda fraction: Z_95 * values.std() / math.sqrt(fraction * len(values)), values)

    def widen_margin(self, compute_margin: Callable[[float], float], influences: np.ndarray) -> float:
        """Return the margin of a statistic whose error is the mean of the centered `influences`.

        `compute_margin(fraction)` is its margin on that fraction of the rows, if they were independent.
        """
        groups, times, residuals = self.splitter.groups, self.splitter.times, influences - influences.mean()
        margin = compute_margin(1.0)
        if groups is not None:
            codes = np.unique(groups, return_inverse=True)[1]
            margin = compute_margin(1 / _compute_design_effect(residuals, codes))
            margin *= compute_t_95(max(1, codes.max())) / Z_95
        if times is not None:  # the next period is a sample too, with its own error and its own drift
            drift_margin = max(_compute_drift_margin(residuals, times), self._compute_class_mix_margin(residuals))
            return float(math.hypot(margin, margin, drift_margin))
        # Folds share most of their training rows, so their errors are not independent (Nadeau and Bengio, 2003).
        return float(margin * (math.sqrt(1 + self.fold_count / (self.fold_count - 1)) if self.fold_count > 1 else 1))

    def _compute_class_mix_margin(self, residuals: np.ndarray) -> float:
        """Return how far the statistic would move if the class rates returned to those of a past period, or season."""
        if self.class_codes is None or self.period_rates is None:
            return 0.0
        class_count = self.period_rates.shape[1]
        counts = np.bincount(self.class_codes, None, class_count)
        return float(
            np.abs(self.period_rates @ (np.bincount(self.class_codes, residuals, class_count) / counts.clip(1))).max()
        )


def compute_period_rates(times: np.ndarray, target: ClassTarget) -> np.ndarray:
    """Return the class rates of each period, with shape (period_count, class_count)."""
    periods = assign_periods(times, PERIOD_QUANTILES)
    counts = np.array([target.take(periods == period).sum_class_weights() for period in range(periods.max() + 1)])
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _compute_design_effect(residuals: np.ndarray, codes: np.ndarray) -> float:
    """Return the cluster-robust variance over that of independent rows. With no variance, a group counts as one row."""
    if not (variance := residuals @ residuals):
        return len(codes) / (codes.max() + 1)
    sums = np.bincount(codes, residuals)
    return max(1.0, sums @ sums / variance * len(sums) / max(1, len(sums) - 1))


def _compute_drift_margin(residuals: np.ndarray, times: np.ndarray) -> float:
    """Return the prediction margin of a new period's mean, from the variance between periods in excess of noise."""
    periods = assign_periods(times, PERIOD_QUANTILES)
    if len(sizes := np.bincount(periods)) < 2:
        return 0.0
    means = np.bincount(periods, residuals) / sizes
    excess_variance = max(0.0, means.var(ddof=1) - (residuals - means[periods]).var() * np.mean(1 / sizes))
    return compute_t_95(len(sizes) - 1) * math.sqrt(excess_variance * (1 + 1 / len(sizes)))
