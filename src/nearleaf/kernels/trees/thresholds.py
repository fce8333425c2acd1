"""Find the best threshold of a binary split, exactly, without evaluating most of the candidates.

The sort keys are scanned in blocks. A block is skipped if an upper bound proves that no threshold in it exceeds the
best gain so far. A threshold at *position* i lies between keys[i] and keys[i + 1].
"""

import math

import numpy as np

from nearleaf.kernels.trees.arithmetic import to_unsigned, xlogx
from nearleaf.kernels.trees.impurity import (
    NO_POSITION,
    BinaryNode,
    BinarySplitParams,
    BinaryWorkspace,
    clear_class_weights,
    compute_impurity,
    compute_side_impurity,
    compute_term,
    is_large_enough,
    round_gain,
)
from nearleaf.runtime.jit import jitable

MISSING_RIGHT, MISSING_LEFT = 0, 1  # the variants of a numeric split
MIN_BLOCK_SIZE = 16
MIN_KEYS_FOR_BOUNDS = 48
KEYS_FOR_BLOCK_DOUBLING = (2_048, 32_768)  # a larger node has larger gains, which tolerate a looser bound
BLOCK_KEYS_PER_CLASS = 4


@jitable
def score_thresholds(
    params: BinarySplitParams,
    workspace: BinaryWorkspace,
    node: BinaryNode,
    keys: np.ndarray,
    min_score: float,
    out: np.void,
) -> None:
    """Write the best threshold to the FEATURE_SCORE `out`, if its gain less its penalty exceeds `min_score`.

    Missing values sort last, so the last position with them on the right separates them from all present values.
    """
    (class_shift, rank_shift, min_missing_key), left_weights = params.layout, workspace.left_weights
    row_mask, class_mask = (1 << class_shift) - 1, (1 << rank_shift - class_shift) - 1
    has_missing, penalty = keys[len(keys) - 1] >= min_missing_key, 0.0
    if params.is_penalized:
        threshold_count = 0
        for i in range(len(keys) - 1):
            threshold_count += (keys[to_unsigned(i)] ^ keys[to_unsigned(i + 1)]) >> rank_shift != 0
        candidate_count = 2.0 * threshold_count - 1 if has_missing else 1.0 * threshold_count
        penalty = round_gain(xlogx(candidate_count) / candidate_count, node.weight)
    best_gain = min_score + penalty
    for variant in range(2 if has_missing else 1):
        clear_class_weights(node, left_weights)
        stop, left_weight, left_rows = len(keys), 0.0, 0.0
        while variant == MISSING_LEFT and keys[stop - 1] >= min_missing_key:
            stop -= 1
            row = to_unsigned(keys[stop] & row_mask)
            weight = 1.0 if node.has_unit_weights else node.weights[row]
            left_weights[to_unsigned(keys[stop] >> class_shift & class_mask)] += weight
            left_weight += weight
            left_rows += 1.0 if params.has_unit_counts else params.row_counts[row]
        first, last = 0, stop - 2
        if params.has_leaf_limits:
            first, last = _find_valid_positions(params, node, keys[:stop], left_weight, left_rows)
        if first > last:
            continue
        if len(node.class_sums) == 2:
            positive_weight = left_weights[node.class_sums[1]["code"]]
            gain, position = _scan_two_classes(params, node, keys, first, last, left_weight, positive_weight, best_gain)
        else:
            gain, position = _scan_classes(params, workspace, node, keys, first, last, left_weight, best_gain)
        if position != NO_POSITION:
            best_gain = out["gain"] = gain
            out["split_score"], out["position"], out["variant"] = gain - penalty, position, variant


@jitable
def _find_valid_positions(
    params: BinarySplitParams, node: BinaryNode, keys: np.ndarray, left_weight: float, left_rows: float
) -> tuple[int, int]:
    """Return the first and the last position that leaves both sides large enough."""
    row_mask, first, last = (1 << params.layout.class_shift) - 1, -1, len(keys) - 1
    while first < last and (first < 0 or not is_large_enough(params, left_weight, left_rows)):
        first += 1
        left_weight += node.weights[to_unsigned(keys[first] & row_mask)]
        left_rows += params.row_counts[to_unsigned(keys[first] & row_mask)]
    right_weight = right_rows = 0.0
    while first <= last and not is_large_enough(params, right_weight, right_rows):
        right_weight += node.weights[to_unsigned(keys[last] & row_mask)]
        right_rows += params.row_counts[to_unsigned(keys[last] & row_mask)]
        last -= 1
    return first, last


@jitable
def _compute_entropy_gain(impurity: float, total: float, positive_total: float, left: float, positive: float) -> float:
    right, right_positive = total - left, positive_total - positive
    left_bits = xlogx(left) - (xlogx(positive) + xlogx(left - positive))
    right_bits = xlogx(right) - (xlogx(right_positive) + xlogx(right - right_positive))
    return impurity - (left_bits + right_bits)


@jitable(forceinline=True)
def _may_exceed(gain: float, scale: float, total: float, positive_total: float, left: float, positive: float) -> bool:
    """Compare `gain` with a multiple of the split's chi-squared statistic: the Gini gain, or a bound for entropy."""
    deviation = positive * total - positive_total * left
    return deviation * deviation * scale > gain * (left * (total - left))


@jitable
def _scan_two_classes(
    params: BinarySplitParams,
    node: BinaryNode,
    keys: np.ndarray,
    first: int,
    last: int,
    left: float,
    positive: float,
    best_gain: float,
) -> tuple[float, int]:
    """Return the first maximum above `best_gain`, and its position. `positive` is the second class's part of `left`.

    The gain is convex in the two class weights of the left side, so the corners of their range in a block bound it.
    """
    (class_shift, rank_shift, _), total, positive_total = params.layout, node.weight, node.class_sums[1]["weight"]
    row_mask, class_bits = (1 << class_shift) - 1, (1 << rank_shift) - (1 << class_shift)
    positive_bits, best_position = node.class_sums[1]["code"] << class_shift, NO_POSITION
    scale = 2 / total if params.is_gini else total / (positive_total * (total - positive_total) * math.log(2))
    block_size = MIN_BLOCK_SIZE << int(last > KEYS_FOR_BLOCK_DOUBLING[0]) + int(last > KEYS_FOR_BLOCK_DOUBLING[1])
    has_bounds = last >= MIN_KEYS_FOR_BOUNDS
    start, stop = 0, 0
    while stop <= last:
        start, stop = stop, min(stop + block_size, last + 1) if has_bounds else last + 1
        if has_bounds:
            block, added, added_positive = keys[start:stop], 0.0, 0.0
            if node.has_unit_weights:
                positive_count = 0
                for i in range(len(block)):
                    positive_count += block[i] & class_bits == positive_bits
                added, added_positive = float(len(block)), float(positive_count)
            else:
                for i in range(len(block)):
                    weight = node.weights[to_unsigned(block[i] & row_mask)]
                    added += weight
                    added_positive += weight * (block[i] & class_bits == positive_bits)
            is_candidate = False
            for corner in range(4):
                corner_positive = positive + added_positive * (corner & 1)
                corner_left = left + added_positive * (corner & 1) + (added - added_positive) * (corner >> 1)
                if params.is_gini:
                    is_candidate |= _may_exceed(best_gain, scale, total, positive_total, corner_left, corner_positive)
                elif not is_candidate and _may_exceed(
                    best_gain, scale, total, positive_total, corner_left, corner_positive
                ):
                    gain = _compute_entropy_gain(node.impurity, total, positive_total, corner_left, corner_positive)
                    is_candidate = gain > best_gain
            if not ((is_candidate or best_gain < 0) and (block[0] ^ keys[to_unsigned(stop)]) >> rank_shift):
                left, positive = left + added, positive + added_positive
                continue
        for i in range(start, stop):
            key = keys[to_unsigned(i)]
            weight = 1.0 if node.has_unit_weights else node.weights[to_unsigned(key & row_mask)]
            left += weight
            positive += weight * (key & class_bits == positive_bits)
            is_threshold = ((key ^ keys[to_unsigned(i + 1)]) >> rank_shift != 0) & (i >= first)
            if is_threshold & _may_exceed(best_gain, scale, total, positive_total, left, positive):
                if params.is_gini:
                    deviation = positive * total - positive_total * left
                    gain = round_gain(deviation * deviation * scale / (left * (total - left)), total)
                else:
                    gain = round_gain(
                        _compute_entropy_gain(node.impurity, total, positive_total, left, positive), total
                    )
                if gain > best_gain:
                    best_gain, best_position = gain, i
    return best_gain, best_position


@jitable
def _add_block(
    params: BinarySplitParams, node: BinaryNode, block: np.ndarray, sign: float, class_weights: np.ndarray
) -> float:
    """Add `sign` times the weights of `block` to `class_weights`, and return their sum."""
    (class_shift, rank_shift, _), total = params.layout, 0.0
    row_mask, class_mask = (1 << class_shift) - 1, (1 << rank_shift - class_shift) - 1
    for i in range(len(block)):
        weight = sign if node.has_unit_weights else sign * node.weights[to_unsigned(block[i] & row_mask)]
        class_weights[to_unsigned(block[i] >> class_shift & class_mask)] += weight
        total += weight
    return total


@jitable
def _scan_classes(
    params: BinarySplitParams,
    workspace: BinaryWorkspace,
    node: BinaryNode,
    keys: np.ndarray,
    first: int,
    last: int,
    left: float,
    best_gain: float,
) -> tuple[float, int]:
    """Return the first maximum above `best_gain`, and its position. `left` is the sum of `workspace.left_weights`.

    Adding entries to a side never lowers its impurity, so leaving a block out of both sides bounds the gains in it.
    """
    _, node_weights, left_weights, left_terms, right_terms, _ = workspace
    (class_shift, rank_shift, _), is_gini, grid = params.layout, params.is_gini, node.term_grid
    row_mask, class_mask = (1 << class_shift) - 1, (1 << rank_shift - class_shift) - 1
    block_size = max(2 * MIN_BLOCK_SIZE, BLOCK_KEYS_PER_CLASS * len(node.class_sums))
    bound_excess = block_size * node.impurity / len(keys)  # typical; a bound is useless unless the gain is larger
    start, stop, best_position, left_sum, right_sum, has_terms = 0, 0, NO_POSITION, 0.0, 0.0, False
    while stop <= last:
        start, stop = stop, min(stop + block_size, last + 1)
        if best_gain > 2 * bound_excess:
            bound = node.impurity - compute_side_impurity(is_gini, node, left_weights, left, False)
            left += _add_block(params, node, keys[start:stop], 1.0, left_weights)
            if bound - compute_side_impurity(is_gini, node, left_weights, left, True) < best_gain:
                has_terms = False
                continue
            left += _add_block(params, node, keys[start:stop], -1.0, left_weights)
        if not has_terms:
            left_sum, right_sum, has_terms = 0.0, 0.0, True
            for i in range(len(node.class_sums)):
                code = to_unsigned(node.class_sums[i]["code"])
                left_terms[code] = compute_term(is_gini, left_weights[code], grid)
                right_terms[code] = compute_term(is_gini, node_weights[code] - left_weights[code], grid)
                left_sum, right_sum = left_sum + left_terms[code], right_sum + right_terms[code]
        run_weight = 0.0
        for i in range(start, stop):
            key, next_key = keys[to_unsigned(i)], keys[to_unsigned(i + 1)]
            run_weight += 1.0 if node.has_unit_weights else node.weights[to_unsigned(key & row_mask)]
            if not (key ^ next_key) >> class_shift and i + 1 < stop:
                continue
            code = to_unsigned(key >> class_shift & class_mask)
            weight = left_weights[code] = left_weights[code] + run_weight
            left_term, right_term = (
                compute_term(is_gini, weight, grid),
                compute_term(is_gini, node_weights[code] - weight, grid),
            )
            left_sum, right_sum = (
                left_sum + (left_term - left_terms[code]),
                right_sum + (right_term - right_terms[code]),
            )
            left_terms[code], right_terms[code], left, run_weight = left_term, right_term, left + run_weight, 0.0
            if (key ^ next_key) >> rank_shift and i >= first:
                left_impurity = compute_impurity(is_gini, left, left_sum)
                gain = node.impurity - (left_impurity + compute_impurity(is_gini, node.weight - left, right_sum))
                gain = round_gain(gain, node.weight)
                if gain > best_gain:
                    best_gain, best_position = gain, i
    return best_gain, best_position
