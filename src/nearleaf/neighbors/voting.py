"""Class voting: weight each neighbor by its distance and sample weight, and sum the weights by class.

Arrays have shape (query_count, k), nearest first, whichever index or cluster found the neighbors.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearleaf.data.targets import ClassTarget, select_classes
from nearleaf.errors import InputError
from nearleaf.neighbors.results import TIE_TOLERANCE, Neighbors, TieReducer

Weights: TypeAlias = str | Callable[[np.ndarray], ArrayLike] | None
OptionalArray: TypeAlias = np.ndarray | None

KERNEL_WEIGHTS = ("gaussian", "softmax")
GAUSSIAN_DECAY = 4.0
SLOT_TOLERANCE = 1e-9  # fractional sample weights that sum to k, up to rounding, fill all k slots
MAX_SAFE_DISTANCE = 1e150  # within this factor of 1, sums of reciprocals neither overflow nor underflow


class VoteWeights(NamedTuple):
    neighbor_weights: np.ndarray
    tie_weights: OptionalArray  # (query_count, 1): the vote per unit of `tie_sums`; None if tied rows do not vote

    def take_batch(self, batch: slice) -> "VoteWeights":
        return VoteWeights(self.neighbor_weights[batch], None if self.tie_weights is None else self.tie_weights[batch])


def make_class_reducer(
    targets: Sequence[ClassTarget], sample_weight: OptionalArray = None, max_total_weight: float | None = None
) -> TieReducer:
    """Return the reducer that sums sample weights by class, with the classes of all targets numbered consecutively.

    For one segment of the training rows, pass `max_total_weight`: the row count of all times their largest weight.
    """
    offsets = np.cumsum([0, *(len(target.classes) for target in targets)]).tolist()
    bins = np.column_stack([target.codes + offset for target, offset in zip(targets, offsets, strict=False)])
    if sample_weight is None:
        return TieReducer(bins, None, offsets[-1])
    grid = 2 * np.spacing(max_total_weight or sample_weight.max() * len(sample_weight))  # all sums on it are exact
    return TieReducer(bins, (np.rint(sample_weight / grid) * grid)[:, None].repeat(len(targets), axis=1), offsets[-1])


def count_slots(row_count: int, sample_weight: OptionalArray) -> int:
    """Return the largest n_neighbors that these rows can fill."""
    return row_count if sample_weight is None else int(np.maximum(sample_weight, 1).sum() + SLOT_TOLERANCE)


def compute_vote_weights(
    distances: np.ndarray, k: int, weights: Weights, sample_weight: OptionalArray = None, include_ties: bool = False
) -> VoteWeights:
    """Return the vote weight of each neighbor, in the shape of `distances`.

    A neighbor occupies max(sample_weight, 1) of the `k` slots, so fewer than `k` rows may fill them.
    """
    if sample_weight is None:
        votes = compute_distance_weights(distances, weights)
        return VoteWeights(votes, votes[:, -1:] if include_ties else None)
    slots = np.maximum(sample_weight, 1)
    free_slots = k - (np.cumsum(slots, axis=1) - slots)  # not occupied by nearer neighbors
    has_slot = free_slots > SLOT_TOLERANCE
    kth_distances = np.where(has_slot, distances, -np.inf).max(axis=1, keepdims=True)
    votes = compute_distance_weights(
        np.minimum(distances, kth_distances) if weights == "gaussian" else distances, weights
    )
    if not include_ties:
        return VoteWeights(votes * sample_weight * np.where(has_slot, np.minimum(free_slots / slots, 1), 0), None)
    votes = votes * is_within_distance(distances, kth_distances)
    return VoteWeights(votes * sample_weight, votes[:, -1:])


def is_within_distance(distances: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return `distances <= limits`, with the relative tolerance of a tie."""
    return distances <= limits + np.abs(limits) * TIE_TOLERANCE


def compute_distance_weights(distances: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the vote of a row with sample weight 1 at each distance."""
    if callable(weights):
        return _check_custom_weights(np.asarray(weights(distances.copy()), np.float64), distances.shape)
    if weights in KERNEL_WEIGHTS:
        return _compute_kernel_weights(distances, weights)
    if weights != "distance":
        return np.ones(distances.shape)
    nearest = distances[:, :1]
    is_safe = (np.abs(nearest) > 1 / MAX_SAFE_DISTANCE) & (nearest < MAX_SAFE_DISTANCE)
    if is_safe.all():
        return 1 / distances
    # Scaling by the nearest distance preserves the probabilities, and gives rows at distance 0 the whole vote.
    unit = np.where(is_safe, 1.0, nearest)
    return np.divide(unit, distances, out=np.ones(distances.shape), where=distances != unit)


def _compute_kernel_weights(distances: np.ndarray, weights: Weights) -> np.ndarray:
    """Return votes that fall smoothly from 1 at the nearest distance. Under "gaussian", the last one is exp(-4)."""
    nearest, farthest = distances[:, :1], distances[:, -1:]
    with np.errstate(all="ignore"):
        exponents = nearest - distances
        if weights == "gaussian":
            exponents /= np.where(is_within_distance(farthest, nearest), np.inf, farthest - nearest)
            exponents *= exponents
            exponents *= -GAUSSIAN_DECAY
        if not np.isfinite(farthest).all():  # infinity minus or divided by itself
            exponents = np.where(distances == nearest, 0, np.nan_to_num(exponents, nan=-GAUSSIAN_DECAY))
        return np.exp(exponents, out=exponents)


def _check_custom_weights(votes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if votes.shape != shape:
        raise InputError(f"The weights function must return the shape of its argument, {shape}, not {votes.shape}.")
    if np.isnan(votes).any():
        raise InputError("The weights function returned NaN.")
    if not votes.any(axis=1).all():
        raise InputError("All neighbors of some sample get zero weights. Change the weights function to avoid that.")
    is_infinite = np.isposinf(votes)  # such as 1 / d ** 2 at distance 0
    return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, votes)


def sum_class_votes(
    votes: VoteWeights, codes: np.ndarray, class_count: int, tie_sums: OptionalArray = None
) -> np.ndarray:
    """Return the votes by query and class. `codes` are the neighbors' classes, and `tie_sums` is the search's."""
    size = len(codes) * class_count
    bins = codes if len(codes) == 1 else codes + np.arange(0, size, class_count)[:, None]
    totals = np.bincount(bins.ravel(), votes.neighbor_weights.ravel(), size).reshape(len(codes), class_count)
    if tie_sums is not None:
        totals += tie_sums * votes.tie_weights
    return totals


def compute_tie_sums(neighbors: Neighbors, codes: np.ndarray, sample_weight: OptionalArray, k: int) -> OptionalArray:
    """Return the `tie_sums` of a search for only `k` rows, so that one search serves every smaller k."""
    distances, _, tie_sums = neighbors
    if tie_sums is None or k >= distances.shape[1]:
        return tie_sums
    queries = np.flatnonzero(is_within_distance(distances[:, k], distances[:, k - 1]))  # those that have a tie
    if not len(queries):
        return None
    is_tied = is_within_distance(distances[queries, k:], distances[queries, k - 1 : k])
    votes = VoteWeights(is_tied if sample_weight is None else is_tied * sample_weight[queries, k:], is_tied[:, -1:])
    sums = np.zeros(tie_sums.shape)
    sums[queries] = sum_class_votes(votes, codes[queries, k:], tie_sums.shape[1], tie_sums[queries])
    return sums


def compute_class_multipliers(totals: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    """Return `class_weights` by query and class, or ones for a query whose weighted votes would all be 0."""
    return np.where((totals * class_weights).any(axis=-1, keepdims=True), class_weights, 1.0)


def normalize_votes(totals: np.ndarray, class_weights: OptionalArray = None) -> np.ndarray:
    """Return class probabilities from the votes by class."""
    if class_weights is not None:
        totals = totals * compute_class_multipliers(totals, class_weights)
    return totals / np.add.reduce(totals, axis=-1, keepdims=True)


def compute_probabilities(
    votes: VoteWeights, codes: np.ndarray, class_count: int, tie_sums: OptionalArray, class_weights: OptionalArray
) -> np.ndarray:
    """Return the probabilities, with shape (query_count, class_count)."""
    if not has_many_classes(codes, class_count, tie_sums):
        return normalize_votes(sum_class_votes(votes, codes, class_count, tie_sums), class_weights)
    _, columns, compact_probabilities = _compute_compact_probabilities(votes, codes, class_count, class_weights)
    probabilities = np.zeros((len(codes), class_count))
    np.put_along_axis(probabilities, codes, np.take_along_axis(compact_probabilities, columns, axis=1), axis=1)
    return probabilities


def predict_codes(
    votes: VoteWeights, codes: np.ndarray, class_count: int, tie_sums: OptionalArray, class_weights: OptionalArray
) -> np.ndarray:
    """Return each query's most probable class under `compute_probabilities`."""
    if not has_many_classes(codes, class_count, tie_sums):
        return select_classes(compute_probabilities(votes, codes, class_count, tie_sums, class_weights))
    sorted_codes, _, compact_probabilities = _compute_compact_probabilities(votes, codes, class_count, class_weights)
    return sorted_codes[np.arange(len(codes)), select_classes(compact_probabilities)]


def has_many_classes(codes: np.ndarray, class_count: int, tie_sums: OptionalArray) -> bool:
    """Return True if most classes get no vote, so that voting in k columns is faster than in `class_count`."""
    return tie_sums is None and class_count > 16 * codes.shape[1]


def _compute_compact_probabilities(
    votes: VoteWeights, codes: np.ndarray, class_count: int, class_weights: OptionalArray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vote in k columns. Return each column's class, each neighbor's column, and the probabilities by column.

    Codes 70, 9, 70 give the column classes 9, 70, 70, and vote in columns 1, 0, 1.
    """
    sorted_codes, k = np.sort(codes, axis=1), codes.shape[1]
    offsets = np.arange(len(codes))[:, None] * class_count
    columns = np.searchsorted((sorted_codes + offsets).ravel(), codes + offsets) % k
    column_weights = None if class_weights is None else class_weights[sorted_codes]
    return sorted_codes, columns, normalize_votes(sum_class_votes(votes, columns, k), column_weights)
