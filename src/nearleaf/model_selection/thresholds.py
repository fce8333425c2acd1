"""Select the decision threshold of a rare class from out-of-fold probabilities."""

import numpy as np

from nearleaf.data.targets import CLASS_TIE_TOLERANCE

MAX_THRESHOLD = 0.5
CANDIDATE_COUNT = 100
MIN_BASE_RATE_RATIO = 0.5  # a lower threshold would flag rows that are much less likely than average
PLATEAU_FRACTION = 0.97


def select_threshold(probabilities: np.ndarray, is_positive: np.ndarray, scoring: str, max_probability: float) -> float:
    """Return a threshold of two significant digits that maximizes `scoring`, or else the F1 score of the class.

    The exact maximum is noisy, so this is the median of the candidates that nearly reach it. It is at most
    `max_probability`, the highest that the final model gives, so that the class is predicted.
    """
    grid = np.geomspace(MIN_BASE_RATE_RATIO * is_positive.mean(), MAX_THRESHOLD, CANDIDATE_COUNT)
    candidates = np.unique([float(f"{value:.2g}") for value in grid])
    candidates = candidates[: max(1, candidates.searchsorted(max_probability, "right"))]
    positives, negatives = np.sort(probabilities[is_positive]), np.sort(probabilities[~is_positive])
    false_negatives, true_negatives = (
        side.searchsorted(candidates - CLASS_TIE_TOLERANCE) for side in (positives, negatives)
    )
    true_positives, errors = len(positives) - false_negatives, false_negatives + len(negatives) - true_negatives
    scores = 2 * true_positives / (2 * true_positives + errors)
    if scoring == "f1_macro":
        scores = scores + 2 * true_negatives / (2 * true_negatives + errors)
    elif scoring == "balanced_accuracy":
        scores = true_positives / len(positives) + true_negatives / len(negatives)
    plateau = candidates[scores >= scores.min() + PLATEAU_FRACTION * np.ptp(scores) - CLASS_TIE_TOLERANCE]
    return float(plateau[len(plateau) // 2])
