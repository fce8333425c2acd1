"""Estimate each query's k-th neighbor distance from a trial search on a few queries.

A search that starts with an infinite radius refines about k ln(rows / k) rows while the radius shrinks. With a good
estimate it refines little more than k. An underestimate only costs that query a second search.
"""

from typing import NamedTuple

import numpy as np

TRIAL_QUERIES = 120
MIN_QUERIES_FOR_ESTIMATOR = 16 * TRIAL_QUERIES  # amortizes the trial


class RadiusEstimator(NamedTuple):
    """Predicts the log radius as a quadratic in the log of a query's squared distance from its nearest centroid."""

    coefficients: np.ndarray

    def predict_radii(self, squares: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp((_make_features(squares) * self.coefficients).sum(axis=1))


def fit_radius_estimator(squares: np.ndarray, radii: np.ndarray) -> RadiusEstimator | None:
    """Return an estimator that covers all but one of the trial's `radii`, or None if most are zero or infinite."""
    usable = (radii > 0) & (radii < np.inf)
    if usable.sum() < len(radii) / 2:
        return None
    features, logs = _make_features(squares[usable]), np.log(radii[usable])
    coefficients = np.linalg.lstsq(features, logs)[0]
    coefficients[0] += np.sort(logs - (features * coefficients).sum(axis=1))[-2] + 1e-6  # 1e-6 covers tied rows
    return RadiusEstimator(coefficients)


def _make_features(squares: np.ndarray) -> np.ndarray:
    return np.vander(np.log(np.maximum(squares, 1e-30)), 3, increasing=True)
