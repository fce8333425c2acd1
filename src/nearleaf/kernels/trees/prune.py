"""C4.5's error-based pruning, in post-order.

Each split is compared with a leaf, and with its largest branch applied to all of the split's rows (subtree raising).
The unpruned tree is not modified: `results[node]["split"]` is the node whose split now replaces that of `node`.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from nearleaf.kernels.trees import route, status
from nearleaf.kernels.trees.arithmetic import WEIGHT_TOLERANCE
from nearleaf.kernels.trees.node_buffer import DETACHED, LEAF, NodeBuffer, Samples, append_node, can_append, sum_classes
from nearleaf.kernels.trees.route import UNOPENED, PruningStack, Splits
from nearleaf.kernels.trees.traversal import NO_CHILD
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import ArrayType

ERROR_MARGIN = 0.1 + WEIGHT_TOLERANCE  # the simpler tree wins unless its estimated error is higher by more than this
KEEP, MAKE_LEAF, RAISE = range(3)

NODE_RESULT = np.dtype(
    [
        ("split", "i8"),
        ("is_done", "i8"),  # pruned by an earlier task, whose node buffer holds it
        ("is_irregular", "i8"),  # a split in its subtree received a missing value, or a category with no child
        ("estimate", "f8"),  # the estimated error of its subtree
        ("weight", "f8"),
        ("top_class", "i8"),
        ("top_weight", "f8"),
        ("second_weight", "f8"),
    ]
)
DECISION = np.dtype(
    [(name, "i8") for name in ("split", "largest_child", "action")]
    + [(name, "f8") for name in ("weight", "error_weight", "leaf_error", "subtree_error", "raised_error")]
)
# With "is_tracing", the kernel pauses after each decision and computes all of its errors exactly, without bounds.
PRUNING_STATE = np.dtype([("stack_size", "i8"), ("parent", "i8"), ("is_tracing", "i8"), ("budget", "i8")])


class Pruner(NamedTuple):
    """The parameters and the state of one pruning task."""

    results: Annotated[
        np.ndarray, ArrayType(NODE_RESULT)
    ]  # NODE_RESULT per unpruned node, shared by all tasks, plus an all-zero record at NO_CHILD
    state: Annotated[np.ndarray, ArrayType(PRUNING_STATE)]  # one PRUNING_STATE
    decision: Annotated[np.ndarray, ArrayType(DECISION)]  # one DECISION: the most recent
    samples: Samples
    confidence: float
    z_score: float  # the normal quantile of 1 - confidence


@jitable
def estimate_errors(weight: float, error_weight: float, confidence: float, z_score: float) -> float:
    """Return the upper confidence limit of a leaf's errors: exact for 0, Wilson's from 1, interpolated in between."""
    corrected, variance, limit = max(error_weight, 1.0) + 0.5, z_score * z_score, max(weight, 1.0, error_weight)
    if corrected < weight:
        half_width = z_score * math.sqrt(corrected - corrected * corrected / weight + variance / 4)
        limit = (corrected + variance / 2 + half_width) / (1 + variance / weight)
    if error_weight >= 1:
        return limit
    return error_weight * limit + (1 - error_weight) * weight * (1 - confidence ** (1 / weight))


@kernel
def prune_nodes(splits: Splits, pruner: Pruner, stack: PruningStack, buffer: NodeBuffer) -> int:
    """Prune until the stack is empty or about "budget" entries have been routed. Return a code from `status`."""
    state = pruner.state[0]
    while state["stack_size"]:
        frame = stack.frames[state["stack_size"] - 1]
        if state["budget"] <= 0:
            return status.PAUSED
        if not can_append(buffer):
            return status.NEEDS_NODES
        code = route.check_capacity(stack, frame, state["stack_size"])
        if code == status.DONE and frame["buffer_index"] == UNOPENED:
            _open_frame(splits, pruner, stack, buffer)
        elif code == status.DONE:
            code = _choose_pruning_action(splits, pruner, stack, buffer)
        if code != status.DONE:
            return code
    return status.DONE


@jitable
def _open_frame(splits: Splits, pruner: Pruner, stack: PruningStack, buffer: NodeBuffer) -> None:
    """Append the top frame's node. Pop the frame if it is a leaf, and otherwise push its branches."""
    state, stack_size, frames = pruner.state[0], pruner.state[0]["stack_size"], stack.frames
    frame = frames[stack_size - 1]
    node, result = frame["node"], pruner.results[frame["node"]]
    if result["is_done"]:
        result["is_done"] = False  # subtree raising would route new rows to it
        _pop_frame(pruner, frames, result["estimate"], result["is_irregular"])
        return
    route.gather_entries(pruner.samples, stack, frame)
    start, stop, parent = frame["start"], frame["stop"], state["parent"]
    state["budget"] -= stop - start
    class_count = sum_classes(buffer, pruner.samples.class_codes, stack.rows[start:stop], stack.weights[start:stop])
    class_sums = buffer.class_sums[buffer.header[0]["sum_count"] :]
    if stack_size > 1:
        parent = buffer.header[0]["first_id"] + frames[frame["parent_frame"]]["buffer_index"]
    frame["buffer_index"] = append_node(buffer, parent, frame["branch"], class_count)
    weight, top_class, top_weight, second_weight, branch_count = 0.0, 0, 0.0, 0.0, 0
    for i in range(class_count):
        class_weight = class_sums[i]["weight"]
        top_class = class_sums[i]["code"] if class_weight > top_weight else top_class
        weight, second_weight = weight + class_weight, max(second_weight, min(top_weight, class_weight))
        top_weight = max(top_weight, class_weight)
    frame["weight"], frame["error_weight"] = weight, weight - top_weight
    frame["leaf_error"] = estimate_errors(weight, weight - top_weight, pruner.confidence, pruner.z_score)
    if node != NO_CHILD:
        result["weight"], result["top_class"] = weight, top_class
        result["top_weight"], result["second_weight"] = top_weight, second_weight
    if result["split"] != LEAF:
        branch_count = route.route_entries(splits, stack, result["split"], frame, stack_size)
    if not branch_count:
        result["split"] = LEAF
        _pop_frame(pruner, frames, frame["leaf_error"], int(node == NO_CHILD))
        return

    children, max_weight, max_code = frames[stack_size : stack_size + branch_count], 0.0, -1
    for i in range(branch_count):
        children[i]["parent_frame"], children[i]["buffer_index"] = stack_size - 1, UNOPENED
        max_weight = max(max_weight, children[i]["weight"])
    for i in range(branch_count):
        child = children[i]
        if child["weight"] >= max_weight - WEIGHT_TOLERANCE and child["branch"] > max_code:
            frame["largest_child"], max_code = child["node"], child["branch"]
            frame["largest_start"], frame["largest_stop"] = child["start"], child["stop"]
    has_missing_values = children[0]["extra_start"] < stop
    frame["subtree_error"], frame["is_irregular"], frame["can_bound"] = 0.0, has_missing_values, not has_missing_values
    state["stack_size"] += branch_count


@jitable
def _pop_frame(pruner: Pruner, frames: np.ndarray, estimate: float, is_irregular: int) -> None:
    """Record the top frame's final estimated error, and add it to that of its parent."""
    state = pruner.state[0]
    state["stack_size"] -= 1
    node, parent_frame = frames[state["stack_size"]]["node"], frames[state["stack_size"]]["parent_frame"]
    if node != NO_CHILD:
        pruner.results[node]["estimate"], pruner.results[node]["is_irregular"] = estimate, is_irregular
    if state["stack_size"]:
        frames[parent_frame]["subtree_error"] += estimate
        frames[parent_frame]["is_irregular"] |= is_irregular


@jitable
def _choose_pruning_action(splits: Splits, pruner: Pruner, stack: PruningStack, buffer: NodeBuffer) -> int:
    """Keep, replace or raise the top frame, whose branches are pruned. Return DONE to continue, or a code to return."""
    state, decision = pruner.state[0], pruner.decision[0]
    frame = stack.frames[state["stack_size"] - 1]
    result, largest = pruner.results[frame["node"]], pruner.results[frame["largest_child"]]
    leaf_error = raised_error = frame["leaf_error"]
    max_error = frame["subtree_error"] + ERROR_MARGIN
    if largest["split"] != LEAF:
        limit = math.inf if state["is_tracing"] else max_error + WEIGHT_TOLERANCE
        is_bound = frame["can_bound"] != 0 and not (state["is_tracing"] or largest["is_irregular"])
        raised_error, code = _estimate_raised_error(splits, pruner, stack, buffer, is_bound, limit)
        if code != status.DONE:
            return code
        if is_bound and raised_error <= limit:
            frame["can_bound"] = False
            return status.DONE  # the next call computes the exact error

    decision["split"], decision["largest_child"] = result["split"], frame["largest_child"]
    decision["weight"], decision["error_weight"] = frame["weight"], frame["error_weight"]
    decision["leaf_error"], decision["raised_error"] = leaf_error, raised_error
    decision["subtree_error"] = frame["subtree_error"]
    if leaf_error <= min(max_error, raised_error + ERROR_MARGIN):
        decision["action"], result["split"] = MAKE_LEAF, LEAF
        _pop_frame(pruner, stack.frames, leaf_error, 0)
    elif raised_error <= max_error:
        decision["action"], result["split"] = RAISE, largest["split"]
        buffer.nodes[frame["buffer_index"]]["parent"] = DETACHED  # reopening the frame appends a new node
        frame["buffer_index"] = UNOPENED
    else:
        decision["action"], buffer.nodes[frame["buffer_index"]]["split"] = KEEP, result["split"]
        _pop_frame(pruner, stack.frames, frame["subtree_error"], frame["is_irregular"])
    return status.PAUSED if state["is_tracing"] else status.DONE


@jitable
def _estimate_raised_error(
    splits: Splits, pruner: Pruner, stack: PruningStack, buffer: NodeBuffer, is_bound: bool, limit: float
) -> tuple[float, int]:
    """Return the estimated error of the top frame's largest branch on all of the frame's entries, and a status code.

    The sum stops once it exceeds `limit`. With `is_bound`, only the other branches' entries are routed, which gives a
    lower bound, since adding rows never lowers a leaf's estimate. The bound requires the largest branch's own entries
    to keep their weights, so none of them may have a missing value at a split.
    """
    state, samples, base_size = pruner.state[0], pruner.samples, pruner.state[0]["stack_size"]
    parent, top, estimate, stack_size = stack.frames[base_size - 1], stack.frames[base_size], 0.0, base_size + 1
    top["node"], top["free"], top["fraction"] = parent["largest_child"], parent["free"], 1.0
    top["start"] = parent["start"]
    top["stop"] = top["extra_start"] = top["extra_stop"] = parent["stop"]
    if is_bound:
        estimate = pruner.results[parent["largest_child"]]["estimate"]
        top["stop"], top["extra_start"] = parent["largest_start"], parent["largest_stop"]

    while stack_size > base_size and estimate <= limit:
        stack_size -= 1
        frame = stack.frames[stack_size]
        code = route.check_capacity(stack, frame, stack_size)
        if code != status.DONE:
            return estimate, code
        route.gather_entries(samples, stack, frame)
        start, stop, result = frame["start"], frame["stop"], pruner.results[frame["node"]]
        state["budget"] -= stop - start
        if result["split"] != LEAF:
            branch_count = route.route_entries(splits, stack, result["split"], frame, stack_size)
            if is_bound:  # the branch fractions are unknown, so omit the missing entries
                for i in range(stack_size, stack_size + branch_count):
                    stack.frames[i]["extra_stop"] = stack.frames[i]["extra_start"]
            stack_size += branch_count
        else:
            class_count = sum_classes(buffer, samples.class_codes, stack.rows[start:stop], stack.weights[start:stop])
            class_sums = buffer.class_sums[buffer.header[0]["sum_count"] :][:class_count]
            estimate += _estimate_added_error(pruner, class_sums, result if is_bound else pruner.results[NO_CHILD])
    return estimate, status.DONE


@jitable
def _estimate_added_error(pruner: Pruner, class_sums: np.ndarray, leaf: np.void) -> float:
    """Return a lower bound on the estimated error that `class_sums` add to `leaf`. It is exact for an empty leaf."""
    weight, top_weight = leaf["weight"], leaf["top_weight"]
    for i in range(len(class_sums)):
        weight += class_sums[i]["weight"]
        max_previous = leaf["top_weight"] if class_sums[i]["code"] == leaf["top_class"] else leaf["second_weight"]
        top_weight = max(top_weight, max_previous + class_sums[i]["weight"])
    return estimate_errors(weight, weight - top_weight, pruner.confidence, pruner.z_score) - leaf["estimate"]
