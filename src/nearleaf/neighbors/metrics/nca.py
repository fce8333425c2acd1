"""Learn a Manhattan metric by diagonal neighborhood components analysis (NCA).

Each training row is classified by the others, with votes of exp(-distance). Adam minimizes the log loss of those
votes plus an L1 penalty. A categorical column has one parameter, its mismatch cost. A numeric column is a sum of ramps
over its quartiles, each with a nonnegative weight, so its transform is monotone. Missing values are a category of
their own, or a learned point on the transformed axis.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from nearleaf.kernels.neighbors.nca import add_pair_distances, add_pair_gradients
from nearleaf.neighbors.metrics.monotone import MonotoneTransform
from nearleaf.neighbors.metrics.row_sample import RowSample
from nearleaf.runtime.threads import map_threaded

KNOT_COUNT, RAMP_COUNT = 33, 4
MISSING_BIN = KNOT_COUNT  # the bin of any other value is the index of its nearest knot
RANK_SCALE = 12**0.5  # gives uniform ranks a variance of 1
INITIAL_WEIGHT_SUM = 4.0

BATCH_SIZE, MAX_REFERENCE_ROWS = 64, 512  # each step compares a batch of queries with a sample of the rows
MIN_STEPS, MAX_STEPS = 32, 256
LEARNING_RATE, MOMENTUM_DECAY, VARIANCE_DECAY = 0.09, 0.8, 0.99  # the rate is for MIN_STEPS
MIN_PROBABILITY = 1e-3  # added to the probability in the loss, which bounds the influence of a mislabeled row
MAX_INT16_SUM = 28_000  # leaves a margin for the rounding of each term
SAMPLE_WEIGHT_RANGE = 1e-6, 1e12  # keeps the votes within float32
PAIRS_PER_INTERPRETED_STEP = 500


class LearnedMetric(NamedTuple):
    feature_weights: np.ndarray  # each column's largest contribution to a distance
    transform: MonotoneTransform


class _BinnedSample(NamedTuple):
    bins: np.ndarray  # (columns, rows), int16: bins of numbers, and codes of categories
    knots: np.ndarray  # (columns, KNOT_COUNT)
    basis: np.ndarray  # (columns, KNOT_COUNT + 1, RAMP_COUNT): each ramp's value in each bin
    is_categorical: np.ndarray
    codes: np.ndarray
    weights: np.ndarray


def learn_metric(sample: RowSample, category_counts: np.ndarray, has_no_missing: np.ndarray) -> LearnedMetric:
    """Return the metric that NCA fits to `sample`. The seed is fixed, and the arithmetic is serial."""
    binned = _bin_sample(sample, category_counts > 0)
    column_count, row_count = binned.bins.shape
    batches = _iterate_batches(row_count)
    # By column: the square roots of the ramps' weights, then the offset of a missing value from the median.
    params = np.full((column_count, RAMP_COUNT + 1), np.sqrt(INITIAL_WEIGHT_SUM / column_count))
    params[:, -1] = 0
    momentum, variance = np.zeros((2, *params.shape))
    penalty = 1 / float(binned.weights.sum())  # per unit of a column's largest difference
    ramp_heights = np.where(binned.is_categorical[:, None], 1 / RAMP_COUNT, np.ptp(binned.basis, axis=1))
    step_count = min(max(row_count // BATCH_SIZE, MIN_STEPS), MAX_STEPS)

    def run_step(step: int) -> None:
        gradient = _compute_gradient(binned, params, next(batches))
        gradient[:, :-1] = 2 * params[:, :-1] * (gradient[:, :-1] + penalty * ramp_heights)
        gradient[:, -1] += penalty * np.sign(params[:, -1])
        momentum[:] += (1 - MOMENTUM_DECAY) * (gradient - momentum)
        variance[:] += (1 - VARIANCE_DECAY) * (gradient**2 - variance)
        rate = LEARNING_RATE * (MIN_STEPS / step_count) ** 0.5 * min(1, 2 * (1 - step / step_count))
        deviation = np.sqrt(variance / (1 - VARIANCE_DECAY ** (step + 1))) + 1e-8
        params[:] -= rate * momentum / (1 - MOMENTUM_DECAY ** (step + 1)) / deviation

    map_threaded(run_step, range(step_count), 1)
    values, extents = _compute_bin_values(binned, params)
    values = np.minimum(values / np.where(extents > 0, extents, 1)[:, None], 1)
    fill_values = np.where(binned.is_categorical, category_counts, values[:, MISSING_BIN])
    fill_values[has_no_missing] = np.nan
    return LearnedMetric(extents, MonotoneTransform(binned.knots, values[:, :-1].copy(), fill_values))


def _iterate_batches(row_count: int) -> Iterator[np.ndarray]:
    """Yield each step's distinct row indices: the next queries of a shuffled cycle, then a sample of the others."""
    random, query_count = np.random.default_rng(0), min(row_count, BATCH_SIZE)
    order, other_count = random.permutation(row_count), min(row_count, MAX_REFERENCE_ROWS) - query_count
    for start in count(0, query_count):
        others = query_count + random.choice(row_count - query_count, other_count, replace=False)
        yield order[(start + np.append(np.arange(query_count), others)) % row_count]


def _bin_sample(sample: RowSample, is_categorical: np.ndarray) -> _BinnedSample:
    columns = np.ascontiguousarray(sample.matrix.T)
    # float32 absorbs the rounding of weights that were summed in another order, as on a cluster.
    weights = sample.weights.clip(*SAMPLE_WEIGHT_RANGE).astype(np.float32)
    bins, knots = np.zeros(columns.shape, np.int16), np.full((len(columns), KNOT_COUNT), np.nan)
    ranks = np.zeros((len(columns), KNOT_COUNT + 1))
    for j, values in enumerate(columns):
        if is_categorical[j]:
            bins[j] = np.unique(values, return_inverse=True)[1].astype(np.int16)
        else:
            bins[j], knots[j], ranks[j] = _bin_numbers(values, weights)
    basis = RANK_SCALE * (ranks[:, :, None] - np.arange(RAMP_COUNT) / RAMP_COUNT).clip(0, 1 / RAMP_COUNT)
    return _BinnedSample(bins, knots, basis, is_categorical, sample.codes, weights)


def _bin_numbers(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each value's bin, the knots, and each bin's rank in [0, 1]. A missing value has the median's rank."""
    is_present = values == values
    unique_values, inverse = np.unique(values[is_present], return_inverse=True)
    bins = np.full(len(values), MISSING_BIN)
    if not len(unique_values):
        return bins, np.zeros(KNOT_COUNT), np.zeros(KNOT_COUNT + 1)
    totals = np.bincount(inverse, weights[is_present])
    fractions = totals / totals.sum()
    cumulative = fractions.cumsum()
    midranks, last = cumulative - fractions / 2, len(unique_values) - 1
    if last < KNOT_COUNT:
        selected = np.minimum(np.arange(KNOT_COUNT), last)
    else:
        # Half of the knots are spread over the distinct values, so that one frequent value cannot take them all.
        positions = (cumulative + np.arange(1, last + 2) / (last + 1)) / 2
        selected = np.append(positions.searchsorted(np.arange(KNOT_COUNT - 1) / (KNOT_COUNT - 1)), last)
        selected[1:] += (selected[1:] == selected[:-1]) & (selected[1:] < last)
    ranks = midranks[selected]
    nearest = ((ranks[1:] + ranks[:-1]) / 2).searchsorted(midranks)
    bins[is_present] = nearest[inverse]
    return bins, unique_values[selected], np.append(ranks, midranks[cumulative.searchsorted(0.5)])


def _compute_bin_values(binned: _BinnedSample, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the transformed value of each bin, starting at 0, and each column's largest difference."""
    weights = params[:, :-1] ** 2
    values = np.einsum("jbr,jr->jb", binned.basis, weights)
    values[:, MISSING_BIN] += params[:, -1]
    values -= values.min(axis=1, keepdims=True)
    return values, np.where(binned.is_categorical, weights.mean(axis=1), values.max(axis=1))


def _compute_gradient(binned: _BinnedSample, params: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the gradient of the loss by the weights and offsets. The queries are the first rows of `indices`."""
    values, extents = _compute_bin_values(binned, params)
    scale, is_categorical = MAX_INT16_SUM / max(float(extents.sum()), 1e-3), binned.is_categorical
    costs = np.where(is_categorical, np.rint(extents * scale), -1).astype(np.int16)
    numeric = np.flatnonzero(~is_categorical)
    points = binned.bins.take(indices, axis=1)
    flat_bins = points[numeric] + numeric[:, None] * values.shape[1]
    points[numeric] = np.rint(values * scale).astype(np.int16).take(flat_bins)

    query_count = min(BATCH_SIZE, len(indices))
    steps = MIN_STEPS * query_count * points.size / PAIRS_PER_INTERPRETED_STEP
    distances = np.zeros((query_count, len(indices)), np.int16)
    add_pair_distances.select_implementation(steps)(points, costs, distances)
    coefficients, unit = _compute_coefficients(distances, scale, binned.codes[indices], binned.weights[indices])
    row_sums, query_sums = np.zeros(points.shape, np.int16), np.zeros((len(points), query_count), np.int16)
    add_pair_gradients.select_implementation(steps)(points, costs, coefficients, row_sums, query_sums)

    by_point = row_sums[numeric].astype(np.float64)
    by_point[:, :query_count] += query_sums[numeric]
    by_bin = np.bincount(flat_bins.ravel(), by_point.ravel(), values.size).reshape(values.shape)
    gradient = np.column_stack([np.einsum("jbr,jb->jr", binned.basis, by_bin), by_bin[:, MISSING_BIN]]).astype(float)
    gradient[is_categorical, :-1] = query_sums[is_categorical].sum(axis=1)[:, None] / RAMP_COUNT
    return gradient * unit


def _compute_coefficients(
    distances: np.ndarray, scale: float, codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the derivative of the mean loss by each of `distances / scale`, as int16, and the value of 1."""
    query_count = len(distances)
    own, own_weights = np.diag_indices(query_count), np.maximum(weights[:query_count] - 1, 0)
    distances[own] = np.where(own_weights > 0, 0, np.iinfo(np.int16).max)  # a row's duplicates still vote
    distances -= distances.min(axis=1, keepdims=True)
    votes = distances.astype(np.float32)
    votes *= np.float32(-1 / scale)
    np.exp(np.maximum(votes, np.float32(-40), out=votes), out=votes)  # the limit avoids slow subnormal results
    votes *= weights
    votes[own] = own_weights
    correct_votes = votes * (codes == codes[:query_count, None])
    totals = np.maximum(np.einsum("qi->q", votes), np.float32(1e-20))
    probabilities = np.einsum("qi->q", correct_votes) / totals
    factors = weights[:query_count] / weights.mean() / (probabilities + np.float32(MIN_PROBABILITY)) / totals
    votes *= probabilities[:, None]
    correct_votes -= votes
    correct_votes *= factors[:, None]
    magnitudes = np.abs(correct_votes, out=votes)
    unit = max(np.einsum("qi->q", magnitudes).max(), np.einsum("qi->i", magnitudes).max(), 1e-20) / MAX_INT16_SUM
    correct_votes *= np.float32(1 / unit)
    return np.rint(correct_votes, out=correct_votes).astype(np.int16), float(unit) / query_count
