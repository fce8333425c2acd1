"""Regression: the mean of the neighbors' targets, under the vote weights of voting.py."""

import numpy as np

from nearleaf.neighbors.results import TieReducer
from nearleaf.neighbors.voting import VoteWeights


def compute_weighted_terms(targets: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    """Return each row's weight, followed by its weight times each of its targets."""
    weights = np.ones((len(targets), 1)) if sample_weight is None else sample_weight[:, None]
    return np.hstack([weights, weights * targets.reshape(len(targets), -1)])


def make_target_reducer(
    targets: np.ndarray, sample_weight: np.ndarray | None, max_sum: float | np.ndarray | None = None
) -> TieReducer:
    """Return the reducer that sums `compute_weighted_terms`, each split into a coarse part and a remainder.

    Both parts lie on grids where all sums are exact, so the order of the rows does not matter. For one segment of the
    training rows, pass `max_sum`: the row count of all times the largest magnitude of each term.
    """
    terms = compute_weighted_terms(targets, sample_weight)
    grid = 2 * np.spacing(np.abs(terms).max(axis=0) * len(terms) if max_sum is None else max_sum)
    coarse = np.rint(terms / grid) * grid
    fine_grid = 2 * np.spacing(grid * 2.0**32)  # for up to 2 ** 32 rows
    values = np.hstack([coarse, np.rint((terms - coarse) / fine_grid) * fine_grid])
    return TieReducer(np.broadcast_to(np.arange(values.shape[1]), values.shape), values, values.shape[1])


def combine_tie_sums(tie_sums: np.ndarray) -> np.ndarray:
    """Return each query's sums of `compute_weighted_terms`, from those of `make_target_reducer`."""
    coarse, fine = np.hsplit(tie_sums, 2)
    return coarse + fine


def average_targets(votes: VoteWeights, targets: np.ndarray, tie_sums: np.ndarray | None) -> np.ndarray:
    """Return the weighted mean over axis 1 of `targets`, which is by query, neighbor and any output."""
    weights, by_output = votes.neighbor_weights, np.atleast_3d(targets)
    totals, sums = weights.sum(axis=1, keepdims=True), (weights[:, :, None] * by_output).sum(axis=1)
    if tie_sums is not None:
        tied = combine_tie_sums(tie_sums) * votes.tie_weights
        totals, sums = totals + tied[:, :1], sums + tied[:, 1:]
    return (sums / totals).reshape(len(targets), *targets.shape[2:])
