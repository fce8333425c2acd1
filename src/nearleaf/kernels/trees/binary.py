"""The stages of `grow` for binary trees (CART), in which every entry takes one side and ranges never move.

For best-first growth, the bottom `queue_size` records of the stack are a max-heap of the nodes that have been scored
and not yet split. The records above them are still to be scored. Once there are none, the best node leaves the heap.
"""

import math

import numpy as np

from nearleaf.kernels.trees import grow, subsets, thresholds
from nearleaf.kernels.trees.arithmetic import GAIN_TOLERANCE, to_unsigned, xlogx
from nearleaf.kernels.trees.criteria import CONSTANT_FEATURE
from nearleaf.kernels.trees.grow import UNSCORED, BuilderState, RowLookup
from nearleaf.kernels.trees.impurity import (
    BinaryNode,
    BinarySplitParams,
    BinaryWorkspace,
    compute_impurity,
    compute_term,
)
from nearleaf.kernels.trees.node_buffer import LEAF, NodeBuffer, Samples, append_node, sum_classes
from nearleaf.runtime.jit import jitable, kernel

RANDOM_MODULUS, RANDOM_MULTIPLIER = 2**31 - 1, 48_271  # the Lehmer generator MINSTD
SCORE_MARGIN = 1e-9  # times a node's weight; more than one step of the gain grid, so that tied features are all scored


@jitable
def _has_binary_work(state: BuilderState) -> bool:
    progress = state.progress[0]
    if progress["stack_size"] > progress["queue_size"]:
        return True
    return progress["queue_size"] > 0 and progress["split_budget"] > 0


@jitable
def _precedes(first: np.void, second: np.void) -> bool:
    """Return True if `first` is split before `second`."""
    return first["score"] > second["score"] or (first["score"] == second["score"] and first["start"] < second["start"])


@jitable
def _push_queue(stack: np.ndarray, progress: np.void) -> None:
    """Move the top record into the heap. The free record above the stack is the temporary."""
    index, temporary = progress["queue_size"], progress["stack_size"]
    stack[temporary] = stack[temporary - 1]
    stack[temporary - 1] = stack[index]
    while index and _precedes(stack[temporary], stack[(index - 1) // 2]):
        stack[index] = stack[(index - 1) // 2]
        index = (index - 1) // 2
    stack[index] = stack[temporary]
    progress["queue_size"] += 1


@jitable
def _pop_queue(stack: np.ndarray, progress: np.void) -> None:
    """Move the best record from the heap, which must be the whole stack, to the top."""
    size = progress["queue_size"] = progress["queue_size"] - 1
    stack[size + 1] = stack[size]
    stack[size] = stack[0]
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        child += child + 1 < size and _precedes(stack[child + 1], stack[child])
        if not _precedes(stack[child], stack[size + 1]):
            break
        stack[index] = stack[child]
        index = child
    stack[index] = stack[size + 1]


@jitable
def _open_range(
    params: BinarySplitParams, samples: Samples, state: BuilderState, lookup: RowLookup, buffer: NodeBuffer
) -> bool:
    """Sum the classes of the top range, and return True if its features must be scored."""
    progress = state.progress[0]
    if progress["stack_size"] == progress["queue_size"]:
        _pop_queue(state.stack, progress)
        progress["split_budget"] -= 1
        progress["lowest_score"] = min(progress["lowest_score"], state.stack[progress["queue_size"]]["score"])
        return False
    top = state.stack[progress["stack_size"] - 1]
    rows, weights = state.rows[top["start"] :][: top["size"]], state.weights[top["start"] :][: top["size"]]
    class_count = sum_classes(buffer, samples.class_codes, rows, weights)
    class_sums, weight = buffer.class_sums[buffer.header[0]["sum_count"] :], 0.0
    for i in range(class_count):  # an insertion sort, so that ties between classes do not depend on the row order
        code, class_weight, j = class_sums[i]["code"], class_sums[i]["weight"], i
        while j and class_sums[j - 1]["code"] > code:
            class_sums[j] = class_sums[j - 1]
            j -= 1
        class_sums[j]["code"], class_sums[j]["weight"] = code, class_weight
        weight += class_weight
    unit_count, row_count = 0, float(len(rows))
    for i in range(len(weights)):
        unit_count += weights[i] == 1
    if not params.has_unit_counts:
        row_count = 0.0
        for i in range(len(rows)):
            row_count += params.row_counts[to_unsigned(rows[i])]
    top["weight"], top["class_count"], top["has_unit_weights"] = weight, class_count, unit_count == len(rows)
    top["row_count"], top["score"] = row_count, -math.inf
    is_too_small = row_count < params.min_split_rows or weight < 2 * params.min_leaf_weight
    if class_count == 1 or top["depth"] >= params.max_depth or is_too_small:
        return False
    _select_features(params, state, top["start"], top["size"])
    return True


@jitable
def _select_features(params: BinarySplitParams, state: BuilderState, start: int, size: int) -> None:
    """Mark the constant columns, and set "is_eligible" for a sample of `params.max_features` of the others."""
    columns, scores, remaining_count = state.sorted_columns, state.scores, 0
    for feature in range(len(scores)):
        key, last_key = columns[feature, start], columns[feature, start + size - 1]
        is_constant = key == CONSTANT_FEATURE or not (key ^ last_key) >> params.layout.rank_shift
        columns[feature, start] = CONSTANT_FEATURE if is_constant else key
        scores[feature]["is_eligible"], scores[feature]["split_score"] = not is_constant, -math.inf
        remaining_count += not is_constant
    if remaining_count <= params.max_features:
        return
    # The range identifies the node, so the sample does not depend on the order in which threads reach it.
    random, needed_count = params.seed % RANDOM_MODULUS, params.max_features
    for value in (start, size, start, size):
        random = (random * (random + RANDOM_MULTIPLIER) + (value + 1) * RANDOM_MULTIPLIER) % RANDOM_MODULUS
    for feature in range(len(scores)):
        if scores[feature]["is_eligible"]:
            random = max(random, 1) * RANDOM_MULTIPLIER % RANDOM_MODULUS
            scores[feature]["is_eligible"] = random * remaining_count < needed_count * RANDOM_MODULUS
            needed_count, remaining_count = needed_count - scores[feature]["is_eligible"], remaining_count - 1


@jitable
def _score_range(
    params: BinarySplitParams,
    workspace: BinaryWorkspace,
    state: BuilderState,
    lookup: RowLookup,
    class_sums: np.ndarray,
    features: range,
) -> None:
    """Score `features`, apart from those that cannot reach the best score so far.

    Threads share that score without a lock. Any value that they read is some feature's score, so the winner is fixed.
    """
    top, is_gini, term_sum = state.stack[state.progress[0]["stack_size"] - 1], params.is_gini, 0.0
    weight, margin = top["weight"], SCORE_MARGIN * top["weight"]
    grid = 4 * (weight * weight if is_gini else abs(xlogx(weight)) + weight)
    for i in range(len(class_sums)):
        workspace.node_weights[class_sums[i]["code"]] = class_sums[i]["weight"]
        term_sum += compute_term(is_gini, class_sums[i]["weight"], grid)
    impurity = compute_impurity(is_gini, weight, term_sum)
    node = BinaryNode(
        weight, top["row_count"], impurity, grid, top["has_unit_weights"] != 0, lookup.weights, class_sums
    )
    for feature in features:
        keys, score = state.sorted_columns[feature, top["start"] : top["start"] + top["size"]], state.scores[feature]
        if not score["is_eligible"]:
            continue
        if params.is_categorical[feature]:
            subsets.score_subsets(params, workspace, node, keys, top["score"] - margin, score)
        else:
            thresholds.score_thresholds(params, workspace, node, keys, top["score"] - margin, score)
        if score["split_score"] > top["score"]:
            top["score"] = score["split_score"]
            if score["split_score"] >= impurity:  # both sides are pure, so no later feature can be better
                break


@jitable
def _append_scored_node(params: BinarySplitParams, state: BuilderState, buffer: NodeBuffer) -> bool:
    """Append the top range's node, store its best split in the range's record, and return False if it is a leaf."""
    top, best, scores = state.stack[state.progress[0]["stack_size"] - 1], LEAF, state.scores
    top["score"] = -math.inf
    for feature in range(len(scores) if state.progress[0]["needs_scoring"] else 0):
        if scores[feature]["split_score"] > top["score"]:
            best, top["score"] = feature, scores[feature]["split_score"]
    if best != LEAF and scores[best]["gain"] + GAIN_TOLERANCE * top["weight"] < params.min_gain:
        best = LEAF
    index = append_node(buffer, top["parent"], top["branch"], top["class_count"])
    node = buffer.nodes[index]
    node["split"], node["score"], node["row_count"] = best, top["score"], top["row_count"]
    node["start"], node["size"], node["side"], node["has_missing"] = (
        top["start"],
        top["size"],
        top["side"],
        top["has_missing"],
    )
    top["node"], top["feature"] = buffer.header[0]["first_id"] + index, best
    top["position"], top["variant"] = scores[max(best, 0)]["position"], scores[max(best, 0)]["variant"]
    return best != LEAF


@jitable
def _assign_sides(
    params: BinarySplitParams, workspace: BinaryWorkspace, lookup: RowLookup, top: np.void, keys: np.ndarray
) -> tuple[int, int, int]:
    """Set `lookup.sides` to 1 for left and 2 for right. Return the left size, and a key that identifies each branch."""
    row_mask, sides, position = (1 << params.layout.class_shift) - 1, lookup.sides, top["position"]
    if not params.is_categorical[top["feature"]]:
        left_size, min_left_key = 0, params.layout.min_missing_key
        is_missing_left = top["variant"] == thresholds.MISSING_LEFT
        for i in range(len(keys)):
            is_left = (i <= position) | is_missing_left & (keys[i] >= min_left_key)
            sides[to_unsigned(keys[i] & row_mask)] = 2 - is_left
            left_size += is_left
        return left_size, keys[position], keys[position + 1]
    table, is_exhaustive = workspace.categories, top["variant"] == subsets.EXHAUSTIVE
    category_count = subsets.collect_categories(params, table, keys, lookup.weights, top["has_unit_weights"] != 0)
    if not is_exhaustive:
        subsets.sort_categories(params, table, category_count, top["variant"])
    left_size, left_key, right_key = 0, keys[len(keys) - 1], keys[len(keys) - 1]
    for index in range(category_count):
        category = index if is_exhaustive else table.order[index]
        is_left = position >> index & 1 != 0 if is_exhaustive else index < position
        category_keys = keys[table.entry_start[category] : table.entry_start[category + 1]]
        for i in range(len(category_keys)):
            sides[to_unsigned(category_keys[i] & row_mask)] = 2 - is_left
        if is_left:
            left_size, left_key = left_size + len(category_keys), min(left_key, category_keys[0])
        else:
            right_key = min(right_key, category_keys[0])
    return left_size, left_key, right_key


@jitable
def _split_range(
    params: BinarySplitParams,
    samples: Samples,
    workspace: BinaryWorkspace,
    state: BuilderState,
    lookup: RowLookup,
    buffer: NodeBuffer,
) -> int:
    """Append the top range's node, and queue it or replace it by its two sides. Return the key count to partition."""
    progress, row_mask = state.progress[0], (1 << params.layout.class_shift) - 1
    top = state.stack[progress["stack_size"] - 1]
    if top["node"] == UNSCORED:
        if not _append_scored_node(params, state, buffer):
            progress["stack_size"] -= 1
            return 0
        if params.is_best_first:
            _push_queue(state.stack, progress)
            return 0
    start, size, parent, depth = top["start"], top["size"], top["node"], top["depth"] + 1
    keys, has_unit_weights = state.sorted_columns[top["feature"], start : start + size], top["has_unit_weights"]
    left_size, left_key, right_key = _assign_sides(params, workspace, lookup, top, keys)
    rows, weights, left_index, right_index = state.rows[start:], state.weights[start:], 0, left_size
    for i in range(size):
        row = keys[i] & row_mask
        is_left = lookup.sides[to_unsigned(row)] == 1
        rows[to_unsigned(left_index if is_left else right_index)] = row
        left_index, right_index = left_index + is_left, right_index + 1 - is_left
    for i in range(0 if has_unit_weights else size):
        weights[i] = lookup.weights[to_unsigned(rows[i])]
    missing_side = lookup.sides[keys[size - 1] & row_mask] if keys[size - 1] >= params.layout.min_missing_key else 0
    for side in range(2):
        child = state.stack[progress["stack_size"] - 1 + side]
        child["start"], child["size"] = (start + left_size, size - left_size) if side else (start, left_size)
        child["parent"], child["depth"], child["node"] = parent, depth, UNSCORED
        child["branch"] = (right_key if side else left_key) & row_mask
        child["side"], child["has_missing"] = side, missing_side == 1 + side
    progress["stack_size"] += 1
    return size if depth < params.max_depth else 0


_run_stages = grow.make_stage_loop(_has_binary_work, _open_range, _score_range, _split_range)


@kernel
def grow_binary_nodes(
    params: BinarySplitParams,
    samples: Samples,
    workspace: BinaryWorkspace,
    lookup: RowLookup,
    state: BuilderState,
    buffer: NodeBuffer,
    stages: int,
    start: int,
    stop: int,
) -> int:
    """As `grow.grow_nodes`. `lookup.weights` must hold the weights of all training rows, and is not written."""
    return _run_stages(params, samples, workspace, lookup, state, buffer, stages, start, stop)
