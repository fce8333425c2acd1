"""Grow a tree depth first, keeping every column sorted by stable partitioning.

A *node range* is a range of entries, in `rows`, `weights` and every sorted column, that is still to be processed.
The range on top of the stack is also the last in the arrays, so it can expand when entries with a missing value are
copied to both sides:

    before   | other ranges |  left, right and 2 missing    |
    after    | other ranges |  larger side + 2     | smaller side + 2 |

Every partition is binary. A categorical split is bisected repeatedly, until each range holds one category, so a
feature with thousands of categories never needs thousands of simultaneous copies of its missing entries.

One step has four stages, and `grow_nodes` loops over them. For a large range, Python runs one stage per call, so that
it can distribute the features over threads. `binary` supplies other stages to the same loop.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearleaf.kernels.trees import arithmetic, criteria, status
from nearleaf.kernels.trees.arithmetic import WEIGHT_TOLERANCE, copy_array, scale_weight, to_unsigned
from nearleaf.kernels.trees.criteria import CONSTANT_FEATURE, NodeData, SplitParams, Workspace, select_feature
from nearleaf.kernels.trees.node_buffer import LEAF, NodeBuffer, Samples, append_node, can_append, sum_classes
from nearleaf.kernels.trees.prune import estimate_errors
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import ArrayType, Float64Array, Int32Array, Int64Matrix, UInt8Array

NOT_STOPPED, PURE, MAX_DEPTH, BELOW_MIN_WEIGHT, PRE_PRUNED, NO_VALID_SPLIT = range(6)  # a node's stop reason
SINGLE_NODE = -1
UNSCORED = -1
OPEN, SCORE, SPLIT, PARTITION, ALL_STAGES = 1, 2, 4, 8, 15
MAX_KEYS_PER_CALL = 20_000_000

STACK_RECORD = np.dtype(
    [
        ("start", "i8"),
        ("size", "i8"),
        ("parent", "i8"),
        ("branch", "i8"),  # a row that identifies the branch: it has the category, or the value next to the threshold
        ("depth", "i8"),
        ("bisected_feature", "i8"),  # the feature of which this range still holds several categories, or SINGLE_NODE
        ("class_count", "i8"),  # the OPEN stage sets this field and those below
        ("has_unit_weights", "i8"),
        ("stop_reason", "i8"),
        ("weight", "f8"),
        # The remaining fields are used by `binary`.
        ("side", "i8"),  # 0 for the left child, 1 for the right
        ("has_missing", "i8"),  # whether it received the entries that lack the parent's feature
        ("row_count", "f8"),
        ("node", "i8"),  # the ID of its node, or UNSCORED
        ("feature", "i8"),  # this and the fields below describe its best split
        ("position", "i8"),
        ("variant", "i8"),
        ("score", "f8"),
    ]
)
# Best-first growth ends when "split_budget" reaches 0. "lowest_score" is the minimum over the splits that it has made.
PROGRESS = np.dtype(
    [(name, "i8") for name in ("stack_size", "needs_scoring", "partition_size", "stop_reason")]
    + [("average_gain", "f8"), ("queue_size", "i8"), ("split_budget", "i8"), ("lowest_score", "f8")]
)


class BuilderState(NamedTuple):
    """The state of one task."""

    sorted_columns: Int64Matrix  # sort keys, per feature and entry
    rows: Int32Array  # per entry
    weights: Float64Array  # per entry
    stack: Annotated[np.ndarray, ArrayType(STACK_RECORD)]  # STACK_RECORD
    progress: Annotated[np.ndarray, ArrayType(PROGRESS)]  # one PROGRESS: the stack size, and the result of each stage
    scores: Annotated[np.ndarray, ArrayType(criteria.FEATURE_SCORE)]  # FEATURE_SCORE, per feature


class RowLookup(NamedTuple):
    """Data of the top range's entries, indexed by the training row in a sort key."""

    weights: Float64Array
    sides: UInt8Array  # bit 0: the entry goes to the side that stays in place; bit 1: to the other side


@jitable
def _has_work(state: BuilderState) -> bool:
    return state.progress[0]["stack_size"] > 0


@jitable
def _open_range(
    params: SplitParams, samples: Samples, state: BuilderState, lookup: RowLookup, buffer: NodeBuffer
) -> bool:
    """Sum the classes of the top range, and return True if its features must be scored."""
    top = state.stack[state.progress[0]["stack_size"] - 1]
    rows, weights = state.rows[top["start"] :][: top["size"]], state.weights[top["start"] :][: top["size"]]
    top["stop_reason"], unit_count = NOT_STOPPED, 0
    for i in range(len(rows)):
        lookup.weights[to_unsigned(rows[i])] = weights[i]
        unit_count += weights[i] == 1
    if top["bisected_feature"] != SINGLE_NODE:
        return False
    class_count = sum_classes(buffer, samples.class_codes, rows, weights)
    class_sums, weight, majority_weight = buffer.class_sums[buffer.header[0]["sum_count"] :], 0.0, 0.0
    for i in range(class_count):
        weight += class_sums[i]["weight"]
        majority_weight = max(majority_weight, class_sums[i]["weight"])
    top["weight"], top["class_count"], top["has_unit_weights"] = weight, class_count, unit_count == len(rows)
    if weight - majority_weight < WEIGHT_TOLERANCE:
        top["stop_reason"] = PURE
    elif top["depth"] >= params.max_depth:
        top["stop_reason"] = MAX_DEPTH
    elif weight < 2 * params.min_weight - WEIGHT_TOLERANCE:
        top["stop_reason"] = BELOW_MIN_WEIGHT
    elif params.confidence and _can_pre_prune(params, weight, weight - majority_weight):
        top["stop_reason"] = PRE_PRUNED
    return top["stop_reason"] == NOT_STOPPED


@jitable
def _can_pre_prune(params: SplitParams, node_weight: float, error_weight: float) -> bool:
    """Return True if the leaf's estimated error is below that of even a perfect split, at `params.confidence`.

    Small fractional weights from missing values produce many such nodes.
    """
    small_error = estimate_errors(params.min_weight, 0.0, params.confidence, params.z_score)
    large_error = estimate_errors(node_weight - params.min_weight, 0.0, params.confidence, params.z_score)
    return estimate_errors(node_weight, error_weight, params.confidence, params.z_score) < small_error + large_error


@jitable
def _score_range(
    params: SplitParams,
    workspace: Workspace,
    state: BuilderState,
    lookup: RowLookup,
    class_sums: np.ndarray,
    features: range,
) -> None:
    top = state.stack[state.progress[0]["stack_size"] - 1]
    node = NodeData(top["start"], top["size"], top["weight"], top["has_unit_weights"], lookup.weights, class_sums)
    criteria.score_features(params, workspace, node, state.sorted_columns, state.scores, features)


@jitable
def _split_range(
    params: SplitParams,
    samples: Samples,
    workspace: Workspace,
    state: BuilderState,
    lookup: RowLookup,
    buffer: NodeBuffer,
) -> int:
    """Append the top range's node, and replace the range by its two sides, without partitioning the sorted columns.

    Return the number of keys to partition per column: 0 for a leaf, or -1, with no change, if capacity is lacking.
    """
    progress, (class_shift, rank_shift, min_missing_key) = state.progress[0], params.layout
    top = state.stack[progress["stack_size"] - 1]
    start, size, feature = top["start"], top["size"], top["bisected_feature"]
    progress["stop_reason"], is_node = top["stop_reason"], feature == SINGLE_NODE
    if is_node and top["stop_reason"] == NOT_STOPPED:
        feature, progress["average_gain"] = select_feature(params, state.scores)
        progress["stop_reason"] = NO_VALID_SPLIT if feature == LEAF else NOT_STOPPED
    if progress["stop_reason"] != NOT_STOPPED:
        append_node(buffer, top["parent"], top["branch"], top["class_count"])
        progress["stack_size"] -= 1
        return 0

    keys, known_count = state.sorted_columns[feature, start : start + size], size
    while keys[known_count - 1] >= min_missing_key:
        known_count -= 1
    if start + 2 * size - known_count > len(state.rows):
        return -1
    parent, depth = top["parent"], top["depth"]
    if is_node:
        index = append_node(buffer, parent, top["branch"], top["class_count"])
        buffer.nodes[index]["split"] = feature
        parent, depth = buffer.header[0]["first_id"] + index, depth + 1

    row_mask, is_categorical, known_weight = (1 << class_shift) - 1, params.is_categorical[feature], 0.0
    if is_categorical or known_count < size:
        for i in range(known_count):
            known_weight += lookup.weights[to_unsigned(keys[i] & row_mask)]
    left_count, missing = state.scores[feature]["left_count"], keys[known_count:]
    if is_categorical:
        left_count = _bisect_categories(keys[:known_count], lookup.weights, known_weight, row_mask, rank_shift)

    for side in range(2):
        is_left = (2 * left_count >= known_count) == (side == 0)  # the larger side stays in place
        side_keys = keys[:left_count] if is_left else keys[left_count:known_count]
        child = state.stack[progress["stack_size"] - 1 + side]
        child["start"], child["parent"], child["depth"] = start, parent, depth
        child["branch"] = keys[left_count - is_left] & row_mask
        is_mixed = is_categorical and (side_keys[0] ^ side_keys[-1]) >> rank_shift != 0
        child["bisected_feature"] = feature if is_mixed else SINGLE_NODE
        child["size"] = _write_side(samples, state, lookup, start, side_keys, missing, known_weight, row_mask, side)
        start += child["size"]
    progress["stack_size"] += 1
    return size


@jitable
def _bisect_categories(keys: np.ndarray, weights: np.ndarray, total: float, row_mask: int, rank_shift: int) -> int:
    """Return the number of entries before the category boundary that is nearest to half of the weight `total`."""
    left_count, min_imbalance, weight = 0, np.inf, 0.0
    for i in range(1, len(keys)):
        weight += weights[to_unsigned(keys[i - 1] & row_mask)]
        if (keys[i - 1] ^ keys[i]) >> rank_shift:
            if abs(total - 2 * weight) >= min_imbalance:
                break
            left_count, min_imbalance = i, abs(total - 2 * weight)
    return left_count


@jitable
def _write_side(
    samples: Samples,
    state: BuilderState,
    lookup: RowLookup,
    start: int,
    keys: np.ndarray,
    missing_keys: np.ndarray,
    known_weight: float,
    row_mask: int,
    side: int,
) -> int:
    """Write the entries of one side at `start`, with its fraction of the missing entries, and return their count."""
    rows, weights, sides, side_weight, size = state.rows[start:], state.weights[start:], lookup.sides, 0.0, len(keys)
    for i in range(len(keys)):
        row = to_unsigned(keys[i] & row_mask)
        rows[i], weights[i], sides[row] = row, lookup.weights[row], 1 + side
        side_weight += weights[i]
    for i in range(len(missing_keys)):
        row, fraction = to_unsigned(missing_keys[i] & row_mask), side_weight / known_weight
        weight = scale_weight(lookup.weights[row], samples.repeat_counts[row], fraction, samples.quantum)
        rows[size], weights[size], sides[row] = row, weight, side * int(sides[row]) + (1 + side) * (weight > 0)
        size += weight > 0
    return size


@jitable
def _partition_columns(
    state: BuilderState, sides: np.ndarray, buffer: np.ndarray, class_shift: int, start_feature: int, stop_feature: int
) -> None:
    """Stably partition the sort keys of these features between the two ranges on top of the stack."""
    stack_size, size = state.progress[0]["stack_size"], state.progress[0]["partition_size"]
    start, second_start = state.stack[stack_size - 2]["start"], state.stack[stack_size - 1]["start"]
    columns, row_mask = state.sorted_columns, (1 << class_shift) - 1
    for feature in range(start_feature, stop_feature):
        keys, second_keys = columns[feature, start : start + size], columns[feature, second_start:]
        if keys[0] == CONSTANT_FEATURE:
            second_keys[0] = CONSTANT_FEATURE
            continue
        first_count = second_count = 0
        for i in range(size):  # branch-free: write each key to both sides, and advance the sides that keep it
            key = keys[to_unsigned(first_count)] = buffer[to_unsigned(second_count)] = keys[i]
            side = arithmetic.to_int64(sides[to_unsigned(key & row_mask)])
            first_count += side & 1
            second_count += side >> 1
        copy_array(second_keys, buffer[:second_count])


def make_stage_loop(
    has_work: Callable[[BuilderState], bool],
    open_range: Callable[..., bool],
    score_range: Callable[..., None],
    split_range: Callable[..., int],
) -> Callable[..., int]:
    """Return the body of a growing kernel with these stages. They define the types of `params` and `workspace`."""

    @jitable
    def run_stages(
        params: Any,
        samples: Samples,
        workspace: Any,
        lookup: RowLookup,
        state: BuilderState,
        buffer: NodeBuffer,
        stages: int,
        start: int,
        stop: int,
    ) -> int:
        progress, key_count = state.progress[0], 0
        while key_count < MAX_KEYS_PER_CALL:
            if stages & OPEN:
                if not has_work(state):
                    return status.DONE
                if progress["stack_size"] == len(state.stack):
                    return status.NEEDS_STACK
                if not can_append(buffer):
                    return status.NEEDS_NODES
                progress["needs_scoring"] = open_range(params, samples, state, lookup, buffer)
            if stages & SCORE and progress["needs_scoring"]:
                top = state.stack[progress["stack_size"] - 1]
                sums = buffer.class_sums[buffer.header[0]["sum_count"] :][: top["class_count"]]
                score_range(params, workspace, state, lookup, sums, range(start, stop))
            if stages & SPLIT:
                progress["partition_size"] = split_range(params, samples, workspace, state, lookup, buffer)
                if progress["partition_size"] < 0:
                    return status.NEEDS_ENTRIES
            if stages & PARTITION and progress["partition_size"]:
                _partition_columns(
                    state, lookup.sides, workspace.partition_buffer, params.layout.class_shift, start, stop
                )
                key_count += progress["partition_size"] * stop
            if stages != ALL_STAGES:
                break
        return status.PAUSED

    return run_stages


_run_stages = make_stage_loop(_has_work, _open_range, _score_range, _split_range)


@kernel
def grow_nodes(
    params: SplitParams,
    samples: Samples,
    workspace: Workspace,
    lookup: RowLookup,
    state: BuilderState,
    buffer: NodeBuffer,
    stages: int,
    start: int,
    stop: int,
) -> int:
    """Run one stage on the features start:stop, or ALL_STAGES until the stack is empty or MAX_KEYS_PER_CALL is reached.

    Return a code from `status`.
    """
    return _run_stages(params, samples, workspace, lookup, state, buffer, stages, start, stop)
