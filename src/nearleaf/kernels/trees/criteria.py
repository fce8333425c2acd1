"""Split criteria: score each feature at a node, and select the best.

To add a criterion, add it to CRITERIA. Its impurity goes in `score_features` and the functions that it calls, and its
ranking of the features in `select_feature`.

Scoring works on the runs of `kernels.trees.runs`. It takes logarithms only per run, in separate vectorized loops.
A quantity named `*_bits` is a sum of xlogx terms: an entropy multiplied by a weight.
"""

import math
from typing import NamedTuple

import numpy as np

from nearleaf.kernels.trees import arithmetic
from nearleaf.kernels.trees.arithmetic import GAIN_TOLERANCE, WEIGHT_TOLERANCE, to_unsigned, xlogx
from nearleaf.kernels.trees.node_buffer import LEAF
from nearleaf.kernels.trees.runs import KeyLayout, Runs, collect_runs, mark_runs
from nearleaf.runtime.jit import jitable
from nearleaf.runtime.signatures import BoolArray, Float64Array, Int32Array, Int64Array

CRITERIA = ("information_gain", "gain_ratio")
GAIN_RATIO = CRITERIA.index("gain_ratio")

CONSTANT_FEATURE = -1  # replaces the first key of a column with one distinct value, which is then no longer partitioned
VALID, ONE_VALUE, SMALL_BRANCHES, NO_GAIN = range(4)  # a feature's rejection reason

# With `penalize_thresholds`, each side of a threshold needs SIDE_FRACTION of the weight per class, up to a limit.
SIDE_FRACTION, MAX_REQUIRED_WEIGHT = 0.1, 25.0
AVERAGE_GAIN_TOLERANCE = 1e-3

FEATURE_SCORE = np.dtype(
    [(name, "i8") for name in ("rejection", "left_count", "run_count", "is_eligible", "is_tied", "position", "variant")]
    + [(name, "f8") for name in ("gain", "penalty", "split_information", "split_score", "min_weight", "known_weight")]
)


class SplitParams(NamedTuple):
    """The parameters of the growing kernel."""

    is_categorical: BoolArray  # per feature
    is_averaged: BoolArray  # per feature: whether it counts in the average gain that GAIN_RATIO requires
    criterion: int  # index in CRITERIA
    penalize_thresholds: bool
    all_thresholds: bool  # also score thresholds that cannot be optimal, for a trace
    min_weight: float  # of a branch
    max_depth: int
    confidence: float  # of the subsequent pruning, or 0 for none
    z_score: float
    layout: KeyLayout


class Workspace(NamedTuple):
    """One thread's buffers for scoring and partitioning one column."""

    runs: Runs
    gains: Float64Array  # per run: finally, the bits gained by a threshold after it, or -inf
    right_bits: Float64Array  # per run
    run_classes: Int32Array  # per run
    known_weights: Float64Array  # per class: the weight of entries whose value is not missing
    left_weights: Float64Array  # per class: the weight left of the threshold
    class_bits: Float64Array  # per class
    partition_buffer: Int64Array  # per entry


class NodeData(NamedTuple):
    """The node being scored. Its sort keys are the `size` elements from `start` in each sorted column."""

    start: int
    size: int
    weight: float
    has_unit_weights: bool
    weights: np.ndarray  # per training row
    class_sums: np.ndarray  # CLASS_SUM


@jitable
def score_features(
    params: SplitParams, workspace: Workspace, node: NodeData, columns: np.ndarray, out: np.ndarray, features: range
) -> None:
    """Write the FEATURE_SCORE of each of `features` to `out`, and mark the sorted `columns` that are constant."""
    class_shift, rank_shift, min_missing_key = params.layout
    row_mask, class_mask = (1 << class_shift) - 1, (1 << rank_shift - class_shift) - 1
    known_weights, class_sums, node_bits = workspace.known_weights, node.class_sums, xlogx(node.weight)
    # Adding and subtracting `grid` rounds bits to multiples on which sums are exact: equal counts give equal gains.
    grid = 4 * (abs(node_bits) + len(class_sums))
    for feature in features:
        keys, score = columns[feature, node.start : node.start + node.size], out[feature]
        score["rejection"], score["run_count"], score["min_weight"] = ONE_VALUE, 0, params.min_weight
        score["gain"] = score["penalty"] = score["split_information"] = 0.0
        if keys[0] == CONSTANT_FEATURE:
            continue
        for i in range(len(class_sums)):
            known_weights[class_sums[i]["code"]] = class_sums[i]["weight"]
        known_count, known_weight = len(keys), node.weight
        while known_count and keys[known_count - 1] >= min_missing_key:
            known_count -= 1
            weight = node.weights[to_unsigned(keys[known_count] & row_mask)]
            known_weights[to_unsigned(keys[known_count] >> class_shift & class_mask)] -= weight
            known_weight -= weight
        if not known_count or keys[0] >> rank_shift == keys[known_count - 1] >> rank_shift:
            keys[0] = CONSTANT_FEATURE
            continue
        score["known_weight"] = known_weight
        if params.is_categorical[feature]:
            gained_bits, branch_bits = _score_categories(params, workspace.runs, node, keys[:known_count], score)
            gained_bits += xlogx(known_weight) + grid - grid
            for i in range(len(class_sums)):
                gained_bits -= xlogx(known_weights[class_sums[i]["code"]]) + grid - grid
        else:
            gained_bits, branch_bits = _score_thresholds(params, workspace, node, keys[:known_count], score, grid)
        score["gain"] = max(gained_bits / node.weight, 0.0) - score["penalty"]
        score["split_information"] = (node_bits - branch_bits - xlogx(node.weight - known_weight)) / node.weight
        is_penalized = params.penalize_thresholds and not params.is_categorical[feature]
        if score["rejection"] == VALID and is_penalized and score["gain"] <= GAIN_TOLERANCE:
            score["rejection"] = NO_GAIN


@jitable
def _score_categories(
    params: SplitParams, runs: Runs, node: NodeData, keys: np.ndarray, score: np.void
) -> tuple[float, float]:
    """Return the negated bits that remain in the branches, and the sum of xlogx over the branch weights."""
    (is_end, ends, cumulative_weights), (class_shift, rank_shift, _), next_keys = runs, params.layout, keys[1:]
    for i in range(len(next_keys)):
        is_end[i] = (keys[i] ^ next_keys[i]) >> class_shift != 0
    is_end[len(next_keys)] = True
    run_count = collect_runs(keys, node.weights, node.has_unit_weights, class_shift, runs)

    run_bits = branch_bits = run_start = branch_start = 0.0
    large_branch_count = 0
    for run in range(run_count):
        run_bits += xlogx(cumulative_weights[run] - run_start)
        run_start, end = cumulative_weights[run], ends[run]
        if run == run_count - 1 or (keys[end] ^ next_keys[end]) >> rank_shift:
            branch_bits += xlogx(run_start - branch_start)
            large_branch_count += run_start - branch_start >= params.min_weight - WEIGHT_TOLERANCE
            branch_start = run_start
    score["rejection"], score["run_count"] = VALID if large_branch_count >= 2 else SMALL_BRANCHES, run_count
    return run_bits - branch_bits, branch_bits


@jitable
def _score_thresholds(
    params: SplitParams, workspace: Workspace, node: NodeData, keys: np.ndarray, score: np.void, grid: float
) -> tuple[float, float]:
    """Return the bits that the best threshold gains, and the sum of xlogx over the weights of its two sides."""
    (is_end, ends, cumulative_weights), gains, run_classes = workspace.runs, workspace.gains, workspace.run_classes
    (class_shift, rank_shift, _), known_weight = params.layout, score["known_weight"]
    row_mask, class_mask = (1 << class_shift) - 1, (1 << rank_shift) - (1 << class_shift)
    if params.penalize_thresholds:
        required_weight = min(SIDE_FRACTION * known_weight / len(workspace.known_weights), MAX_REQUIRED_WEIGHT)
        score["min_weight"] = max(params.min_weight, required_weight)
    min_weight = score["min_weight"] - WEIGHT_TOLERANCE

    # A threshold may follow the entries from `first` to `last`, inclusive.
    first, last, left_weight, right_weight = -1, len(keys) - 1, 0.0, 0.0
    while left_weight < min_weight and first + 1 < last:
        first += 1
        left_weight += node.weights[to_unsigned(keys[first] & row_mask)]
        is_end[first] = (keys[first] ^ keys[first + 1]) & class_mask != 0
    while right_weight < min_weight and first <= last:
        right_weight += node.weights[to_unsigned(keys[last] & row_mask)]
        last -= 1
    score["rejection"] = SMALL_BRANCHES
    if left_weight < min_weight or first > last or keys[first] >> rank_shift == keys[last + 1] >> rank_shift:
        return 0.0, xlogx(known_weight)

    threshold_count = mark_runs(keys[first : last + 2], params.layout, params.all_thresholds, is_end[first:])
    run_count = collect_runs(keys[: last + 1], node.weights, node.has_unit_weights, class_shift, workspace.runs)
    max_gain = _compute_gains(workspace, params.layout, keys, node.class_sums, run_count, first, known_weight, grid)

    # A threshold between two runs of one class is scored only because a value is repeated, so it must not win a tie.
    min_tied_gain, run = max_gain - GAIN_TOLERANCE * node.weight, 0
    while gains[run] < min_tied_gain or (
        gains[run] < max_gain
        and 0 < run < run_count - 1
        and run_classes[run] == run_classes[run + 1]
        and min(gains[run - 1], gains[run + 1]) > -math.inf
    ):
        run += 1
    score["rejection"], score["left_count"], score["run_count"] = VALID, arithmetic.to_int64(ends[run]) + 1, run_count
    if params.penalize_thresholds:
        score["penalty"] = xlogx(float(threshold_count)) / threshold_count / node.weight
    return gains[run], xlogx(cumulative_weights[run]) + xlogx(known_weight - cumulative_weights[run])


@jitable
def _compute_gains(
    workspace: Workspace,
    layout: KeyLayout,
    keys: np.ndarray,
    class_sums: np.ndarray,
    run_count: int,
    first: int,
    known_weight: float,
    grid: float,
) -> float:
    """Fill in `workspace.gains`, and return their maximum. Each run changes only the terms of its own class."""
    runs, gains, right_bits, run_classes, known_weights, left_weights, class_bits, _ = workspace
    (is_threshold, ends, cumulative_weights), (class_shift, rank_shift, _) = runs, layout  # overwrites runs.is_end
    class_mask, previous_weight = (1 << rank_shift - class_shift) - 1, 0.0
    for i in range(len(class_sums)):  # each class's initial term is stored after the runs and computed with them
        code = class_sums[i]["code"]
        left_weights[code], gains[run_count + i], right_bits[run_count + i] = 0.0, 0.0, known_weights[code]
    for run in range(run_count):
        end = ends[run]
        key = keys[to_unsigned(end)]
        code = run_classes[run] = to_unsigned(key >> class_shift & class_mask)
        is_threshold[run] = ((key ^ keys[to_unsigned(end + 1)]) >> rank_shift != 0) & (end >= first)
        gains[run] = left_weights[code] = left_weights[code] + (cumulative_weights[run] - previous_weight)
        right_bits[run], previous_weight = known_weights[code] - gains[run], cumulative_weights[run]

    unsplit_bits = xlogx(known_weight) + grid - grid
    for run in range(arithmetic.pad_length(run_count + len(class_sums))):
        gains[run] = xlogx(gains[run]) + xlogx(right_bits[run]) + grid - grid
    for run in range(arithmetic.pad_length(run_count)):
        side_bits = xlogx(cumulative_weights[run]) + xlogx(known_weight - cumulative_weights[run]) + grid - grid
        right_bits[run] = unsplit_bits - side_bits if is_threshold[run] else -math.inf

    for i in range(len(class_sums)):
        class_bits[class_sums[i]["code"]] = gains[run_count + i]
    class_bits_change, max_gain = 0.0, -math.inf
    for run in range(run_count):
        code = to_unsigned(run_classes[run])
        class_bits_change += gains[run] - class_bits[code]
        class_bits[code] = gains[run]
        gains[run] = right_bits[run] + class_bits_change
        max_gain = max(max_gain, gains[run])
    return max_gain


@jitable
def select_feature(params: SplitParams, scores: np.ndarray) -> tuple[int, float]:
    """Return the first feature with the best split score, or LEAF, and the average gain that GAIN_RATIO requires."""
    gain_sum, averaged_count, uses_ratio = 0.0, 0, params.criterion == GAIN_RATIO
    for feature in range(len(scores)):
        if scores[feature]["rejection"] == VALID and params.is_averaged[feature]:
            gain_sum += scores[feature]["gain"]
            averaged_count += 1
    average_gain = gain_sum / averaged_count if averaged_count else math.inf

    best_score, min_gain = 0.0, average_gain - AVERAGE_GAIN_TOLERANCE if uses_ratio else -math.inf
    for feature in range(len(scores)):
        score = scores[feature]
        score["is_eligible"], score["split_score"] = score["rejection"] == VALID and score["gain"] >= min_gain, 0.0
        if score["is_eligible"] and score["gain"] > GAIN_TOLERANCE:
            score["split_score"] = score["gain"] / score["split_information"] if uses_ratio else score["gain"]
            best_score = max(best_score, score["split_score"])

    best_feature = LEAF
    for feature in range(len(scores) - 1, -1, -1):
        score = scores[feature]
        score["is_tied"] = score["split_score"] > 0 and score["split_score"] >= best_score - GAIN_TOLERANCE
        if score["is_tied"]:
            best_feature = feature
    return best_feature, average_gain
