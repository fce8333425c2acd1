"""What an evaluation needs of each row's probabilities, in memory that does not grow with the class count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearleaf.data.table import Matrix
from nearleaf.model_selection.metrics import compute_squared_errors
from nearleaf.models.protocol import LocalModel
from nearleaf.runtime.threads import make_slices

MAX_BATCH_PROBABILITIES = 1 << 22


class RowScores(NamedTuple):
    predicted: np.ndarray  # class codes
    squared_errors: np.ndarray  # the terms of the Brier score
    probabilities: np.ndarray  # of shape (row_count, ranked class count)
    percentiles: np.ndarray  # of `probabilities`, by column


def score_rows(
    model: LocalModel, matrix: Matrix, y_true: np.ndarray, ranked_classes: Sequence[int], thread_count: int
) -> RowScores:
    """Predict `matrix`, and keep the probabilities of the class codes `ranked_classes`."""

    def score_batch(rows: slice) -> tuple[np.ndarray, ...]:
        probabilities = model.predict_proba(matrix[rows], thread_count)
        squared_errors = compute_squared_errors(probabilities, y_true[rows])
        return model.decision.select_classes(probabilities), squared_errors, probabilities[:, ranked_classes]

    batches = make_slices(len(y_true), 1 + MAX_BATCH_PROBABILITIES // len(model.classes))
    predicted, squared_errors, probabilities = map(np.concatenate, zip(*map(score_batch, batches), strict=True))
    percentiles = np.reshape([*map(compute_percentiles, probabilities.T)], probabilities.shape[::-1]).T
    return RowScores(predicted, squared_errors, probabilities, percentiles)


def concatenate_scores(parts: Sequence[RowScores]) -> RowScores:
    return RowScores(*map(np.concatenate, zip(*parts, strict=True)))


def compute_percentiles(values: np.ndarray) -> np.ndarray:
    """Return each value's mid-rank from 0 to 1. Each fold has its own model, so only ranks can be pooled."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[inverse]
