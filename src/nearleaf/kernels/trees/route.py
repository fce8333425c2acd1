"""Route training entries through a tree that is being pruned.

A stack *frame* is a node with the entries that reach it. Its entries are sorted by branch in place, missing values
last, and one frame is pushed for each branch. Only a branch that also receives missing entries needs a copy:

    | left | right | missing | ... | right + its fraction of missing |
                                   ^ free
"""

from typing import Annotated, NamedTuple

import numpy as np

from nearleaf.kernels.trees import status
from nearleaf.kernels.trees.arithmetic import copy_array, scale_weight, to_int64, to_unsigned
from nearleaf.kernels.trees.node_buffer import Samples
from nearleaf.kernels.trees.traversal import FlatMatrix, find_child
from nearleaf.runtime.jit import jitable
from nearleaf.runtime.signatures import ArrayType, Float64Array, Int32Array, Int64Array

PRUNING_FRAME = np.dtype(
    [
        ("node", "i8"),  # or NO_CHILD, for a category that reaches the parent only after subtree raising
        ("branch", "i8"),
        ("start", "i8"),
        ("stop", "i8"),
        ("extra_start", "i8"),  # a second range of entries, whose weights are multiplied by "fraction"
        ("extra_stop", "i8"),
        ("fraction", "f8"),
        ("free", "i8"),  # the offset of the first unused entry
        ("weight", "f8"),  # of start:stop initially; of all its entries once it is opened
        # The remaining fields are used by `prune`.
        ("parent_frame", "i8"),  # stack index
        ("buffer_index", "i8"),  # in the node buffer, or UNOPENED
        ("error_weight", "f8"),
        ("leaf_error", "f8"),
        ("subtree_error", "f8"),
        ("largest_child", "i8"),  # the node and the range of the branch with the greatest weight
        ("largest_start", "i8"),
        ("largest_stop", "i8"),
        ("can_bound", "i8"),  # whether that range holds all of that branch's entries
        ("is_irregular", "i8"),
    ]
)
UNOPENED = -1


class Splits(NamedTuple):
    """The unpruned tree's arrays, as in `trees.topology.TreeTopology`, and the training matrix."""

    feature: Int64Array
    threshold: Float64Array
    branch: Int64Array
    child_start: Int64Array
    matrix: FlatMatrix


class PruningStack(NamedTuple):
    """One task's entries and frames, followed by the running thread's sort buffers."""

    rows: Int32Array
    weights: Float64Array
    frames: Annotated[np.ndarray, ArrayType(PRUNING_FRAME)]  # PRUNING_FRAME
    row_buffer: Int32Array
    weight_buffer: Float64Array
    codes: Int32Array  # per entry being sorted: its branch
    ranks: Int32Array  # per entry being sorted: the number of earlier entries in that branch
    counts: Int64Array  # per category; zero between calls


@jitable
def check_capacity(stack: PruningStack, frame: np.void, stack_size: int) -> int:
    """Return the status code of the buffer that is too small to gather and route `frame`, or DONE if none is."""
    extra_count = frame["extra_stop"] - frame["extra_start"]
    entry_count = frame["stop"] - frame["start"] + extra_count
    if stack_size + min(len(stack.counts), entry_count) >= len(stack.frames):
        return status.NEEDS_STACK
    return status.NEEDS_ENTRIES if extra_count and frame["free"] + entry_count > len(stack.rows) else status.DONE


@jitable
def gather_entries(samples: Samples, stack: PruningStack, frame: np.void) -> None:
    """Merge the frame's extra range into start:stop, by copying both ranges to the free offset."""
    if frame["extra_start"] == frame["extra_stop"]:
        return
    rows, weights, start, fraction = stack.rows, stack.weights, frame["free"], frame["fraction"]
    copy_array(rows[start:], rows[frame["start"] : frame["stop"]])
    copy_array(weights[start:], weights[frame["start"] : frame["stop"]])
    stop = start + frame["stop"] - frame["start"]
    for i in range(frame["extra_start"], frame["extra_stop"]):
        row = rows[to_unsigned(stop)] = rows[to_unsigned(i)]
        weight = scale_weight(weights[to_unsigned(i)], samples.repeat_counts[row], fraction, samples.quantum)
        weights[to_unsigned(stop)] = weight
        stop += weight > 0
    frame["start"], frame["stop"], frame["free"], frame["extra_stop"] = start, stop, stop, frame["extra_start"]


@jitable
def route_entries(splits: Splits, stack: PruningStack, node: int, frame: np.void, stack_size: int) -> int:
    """Sort the frame's entries by the split of `node`, push a frame per nonempty branch, and return their count.

    The first pushed frame may overwrite `frame`.
    """
    start, stop, free = frame["start"], frame["stop"], frame["free"]
    matrix, column_start = splits.matrix, splits.feature[node] * splits.matrix.column_stride
    rows, weights, children = stack.rows[start:stop], stack.weights[start:stop], stack.frames[stack_size:]
    threshold = splits.threshold[node]
    if threshold == threshold:
        branch_count = _sort_by_threshold(matrix, column_start, threshold, rows, weights, stack, children)
    else:
        branch_count = _sort_by_category(matrix, column_start, rows, weights, stack, children)
    known_weight, known_stop = 0.0, start + (children[branch_count - 1]["stop"] if branch_count else 0)
    for i in range(branch_count):
        children[i]["weight"] = _sum_weights(weights[children[i]["start"] : children[i]["stop"]])
        known_weight += children[i]["weight"]
    for i in range(branch_count):
        child, first_child = children[i], splits.child_start[node]
        child["node"] = find_child(splits.branch, first_child, splits.child_start[node + 1], child["branch"])
        child["start"], child["stop"], child["free"] = start + child["start"], start + child["stop"], free
        child["extra_start"], child["extra_stop"], child["fraction"] = known_stop, stop, child["weight"] / known_weight
    return branch_count


@jitable
def _sort_by_threshold(
    matrix: FlatMatrix,
    column_start: int,
    threshold: float,
    rows: np.ndarray,
    weights: np.ndarray,
    stack: PruningStack,
    children: np.ndarray,
) -> int:
    """Partition into left, right and missing entries. The missing ones are collected at the end of the buffers."""
    row_buffer, weight_buffer, size = stack.row_buffer, stack.weight_buffer, len(rows)
    left_count, right_count, known_count = 0, 0, size
    for i in range(size):  # write each known entry to both sides, and advance the side that keeps it
        row, weight = rows[i], weights[i]
        value = float(matrix.values[column_start + to_int64(row) * matrix.row_stride])
        if value != value:
            known_count -= 1
            row_buffer[to_unsigned(known_count)], weight_buffer[to_unsigned(known_count)] = row, weight
            continue
        rows[to_unsigned(left_count)] = row_buffer[to_unsigned(right_count)] = row
        weights[to_unsigned(left_count)] = weight_buffer[to_unsigned(right_count)] = weight
        left_count += value <= threshold
        right_count += value > threshold
    copy_array(rows[left_count:], row_buffer[:right_count])
    copy_array(weights[left_count:], weight_buffer[:right_count])
    copy_array(rows[known_count:], row_buffer[known_count:size])
    copy_array(weights[known_count:], weight_buffer[known_count:size])

    left, right = children[0], children[int(left_count > 0)]
    left["branch"], left["start"], left["stop"] = 0, 0, left_count
    right["branch"], right["start"], right["stop"] = 1, left_count, left_count + right_count
    return int(left_count > 0) + int(right_count > 0)


@jitable(fastmath={"reassoc"})
def _sum_weights(weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    return total


@jitable
def _sort_by_category(
    matrix: FlatMatrix,
    column_start: int,
    rows: np.ndarray,
    weights: np.ndarray,
    stack: PruningStack,
    children: np.ndarray,
) -> int:
    """Apply a counting sort that touches only the categories that occur. The last count is for missing values."""
    row_buffer, weight_buffer, codes, ranks, counts = stack[3:]
    copy_array(row_buffer, rows)
    copy_array(weight_buffer, weights)
    missing_code, branch_count, offset = len(counts) - 1, 0, 0
    for i in range(len(rows)):
        value = float(matrix.values[column_start + to_int64(rows[i]) * matrix.row_stride])
        codes[i] = value if value == value else missing_code
    counts[missing_code] = 0
    for i in range(len(rows)):
        code = codes[i]
        rank = ranks[i] = counts[to_unsigned(code)]
        counts[to_unsigned(code)] = rank + 1
        if not rank and code != missing_code:
            children[branch_count]["branch"] = code
            branch_count += 1
    for i in range(branch_count):  # replace each category's count by the offset of its entries
        child = children[i]
        child["start"], child["stop"] = offset, offset + counts[child["branch"]]
        counts[child["branch"]], offset = offset, child["stop"]
    counts[missing_code] = offset
    for i in range(len(rows)):
        target = to_unsigned(counts[to_unsigned(codes[i])] + ranks[i])
        rows[target], weights[target] = row_buffer[i], weight_buffer[i]
    for i in range(branch_count):
        counts[children[i]["branch"]] = 0
    return branch_count
