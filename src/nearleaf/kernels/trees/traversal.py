"""Traverse a fitted tree with a batch of rows. `trees.topology.TreeTopology` specifies the routing rules."""

from typing import Annotated, NamedTuple

import numpy as np

from nearleaf.kernels.trees.arithmetic import to_int64, to_unsigned
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import ArrayType, DynamicArray, Float64Array, Float64Matrix, Int64Array, Int64Matrix

NO_CHILD = -1
BLOCK_SIZE = 512  # rows traversed together
STEPS_PER_COMPACTION = 3  # traversal steps between removals of finished rows
CACHE_LINE_BYTES = 64

# One record per node, so that a step reads one cache line. A categorical split has a NaN threshold. A leaf is its own
# first child and has an infinite threshold, so traversal needs no separate leaf check.
PACKED_NODE = np.dtype([("threshold", "f8"), ("feature", "i4"), ("first_child", "i4")])


class PackedTree(NamedTuple):
    """The topology of a tree in the layout that traversal reads."""

    nodes: Annotated[np.ndarray, ArrayType(PACKED_NODE)]  # PACKED_NODE
    branch: Int64Array
    child_start: Int64Array
    missing_child: Int64Array  # per node: the child for a missing value, or the node itself if there is no single one
    subset_start: Int64Array  # node i owns subset_start[i]:subset_start[i + 1] of `subset_codes`
    subset_codes: Int64Array
    has_categories: bool


class FlatMatrix(NamedTuple):
    """A C- or Fortran-contiguous matrix as a 1-D array, with strides in elements."""

    values: DynamicArray
    row_stride: int
    column_stride: int


@jitable
def find_child(branch: np.ndarray, start: int, stop: int, code: int) -> int:
    """Return the node in range(start, stop) whose branch is `code`, or NO_CHILD."""
    if 0 <= code < stop - start and branch[start + code] == code:  # no earlier branch is empty
        return start + code
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if branch[middle] <= code else (start, middle)
    return start if branch[start] == code else NO_CHILD


@jitable(forceinline=True)
def get_next_node(tree: PackedTree, matrix: FlatMatrix, row: int, node: int, has_categories: bool) -> int:
    """Return the child for `row`, or `node` itself at a leaf, or if the row's value takes no single branch."""
    split = tree.nodes[to_unsigned(node)]
    offset = row * matrix.row_stride + to_int64(split["feature"]) * matrix.column_stride
    value = float(matrix.values[to_unsigned(offset)])
    if value != value:
        return tree.missing_child[to_unsigned(node)]
    if not has_categories or split["threshold"] == split["threshold"]:
        return to_int64(split["first_child"]) + (value > split["threshold"])
    start, stop = tree.subset_start[to_unsigned(node)], tree.subset_start[to_unsigned(node + 1)]
    if start < stop:
        return to_int64(split["first_child"]) + (find_child(tree.subset_codes, start, stop, int(value)) == NO_CHILD)
    child = find_child(tree.branch, tree.child_start[node], tree.child_start[node + 1], int(value))
    return node if child == NO_CHILD else child


@jitable(forceinline=True)
def is_missing(tree: PackedTree, matrix: FlatMatrix, row: int, node: int) -> bool:
    """Return True if `node` is a split and the row's value for its feature is missing."""
    split = tree.nodes[to_unsigned(node)]
    value = matrix.values[to_unsigned(row * matrix.row_stride + to_int64(split["feature"]) * matrix.column_stride)]
    return (value != value) & (split["first_child"] != node)


@jitable(forceinline=True)
def _is_fractional(tree: PackedTree, matrix: FlatMatrix, row: int, node: int) -> bool:
    """Return `is_missing` at the row's terminal node. In a numeric tree, only a missing value stops at a split."""
    if tree.has_categories:
        return is_missing(tree, matrix, row, node)
    return tree.nodes[to_unsigned(node)]["first_child"] != node


@jitable
def _prefetch_rows(matrix: FlatMatrix, column_count: int, start: int, stop: int, workspace: np.ndarray) -> None:
    """Load the cache lines of rows start:stop sequentially, which is several times faster than on demand."""
    span_count, length = (column_count, stop - start) if matrix.row_stride == 1 else (1, (stop - start) * column_count)
    total = 0.0
    for span in range(span_count):
        offset = start * matrix.row_stride + span * matrix.column_stride
        for i in range(offset, offset + length, CACHE_LINE_BYTES // matrix.values.itemsize):
            total += float(matrix.values[to_unsigned(i)])
    workspace[0, 0] = total > 0  # prevents dead-code elimination of the loads


@jitable(forceinline=True)
def _interleave_rows(
    tree: PackedTree, matrix: FlatMatrix, rows: np.ndarray, nodes: np.ndarray, workspace: np.ndarray, categorical: bool
) -> None:
    """Step the rows round-robin, so that their cache misses overlap and no branch depends on a numeric value."""
    active, active_rows, active_nodes, active_count = workspace[0], workspace[1], workspace[2], len(nodes)
    for i in range(active_count):
        active[i], active_rows[i], active_nodes[i] = i, rows[i], nodes[i]
    while active_count:
        for _ in range(STEPS_PER_COMPACTION - 1):
            for slot in range(active_count):
                active_nodes[slot] = get_next_node(tree, matrix, active_rows[slot], active_nodes[slot], categorical)
        for slot in range(active_count):
            node = get_next_node(tree, matrix, active_rows[slot], active_nodes[slot], categorical)
            nodes[to_unsigned(active[slot])] = node
        kept_count = 0
        for slot in range(active_count):
            i, row, previous_node, target = active[slot], active_rows[slot], active_nodes[slot], to_unsigned(kept_count)
            node = nodes[to_unsigned(i)]
            active[target], active_rows[target], active_nodes[target] = i, row, node
            kept_count += node != previous_node
        active_count = kept_count


@jitable
def _advance_rows(
    tree: PackedTree, matrix: FlatMatrix, rows: np.ndarray, nodes: np.ndarray, workspace: np.ndarray
) -> None:
    """Advance each of `nodes` to its row's terminal node. The constant argument makes numeric trees branch-free."""
    if tree.has_categories:
        _interleave_rows(tree, matrix, rows, nodes, workspace, True)
    elif matrix.values.itemsize == 8:  # noqa: SIM114 (each branch inlines a copy that is specialized for its dtype)
        _interleave_rows(tree, matrix, rows, nodes, workspace, False)
    elif matrix.values.itemsize == 4:
        _interleave_rows(tree, matrix, rows, nodes, workspace, False)
    else:
        _interleave_rows(tree, matrix, rows, nodes, workspace, False)


@kernel
def apply_tree(tree: PackedTree, matrix: FlatMatrix, prefetched: int, workspace: Int64Matrix, out: Int64Array) -> int:
    """Write each row's terminal node to `out`, as ~node at a missing value, and return the count of the latter.

    `prefetched` is the column count, or 0 to disable prefetching. `workspace` has shape (4, BLOCK_SIZE).
    """
    rows, fractional_count = workspace[3], 0
    for start in range(0, len(out), BLOCK_SIZE):
        nodes = out[start : start + BLOCK_SIZE]
        _prefetch_rows(matrix, prefetched, start, start + len(nodes), workspace)
        for i in range(len(nodes)):
            rows[i], nodes[i] = start + i, 0
        _advance_rows(tree, matrix, rows, nodes, workspace)
        for i in range(len(nodes)):
            is_fractional = int(_is_fractional(tree, matrix, rows[i], nodes[i]))
            nodes[i] ^= -is_fractional
            fractional_count += is_fractional
    return fractional_count


@kernel
def accumulate_probabilities(
    tree: PackedTree,
    matrix: FlatMatrix,
    node_values: tuple[Float64Array, Int64Array, Int64Array, Float64Array],
    row_indices: Int64Array,
    terminal_nodes: Int64Array,
    workspace: Int64Matrix,
    fraction_buffers: Float64Matrix,
    out: Float64Matrix,
) -> None:
    """Continue from the `terminal_nodes` of `apply_tree`, adding the probabilities of `row_indices[i]` to `out[i]`.

    At a missing value a row becomes one *fragment* per child. A block's fragments advance in rounds, each to its next
    terminal node, so a row's terms are added in an order that is independent of the block. `workspace` has 8 rows and
    `fraction_buffers` has 2, each with at least one element per tree node.
    """
    branch_fractions, class_start, class_codes, class_probabilities = node_values  # arrays of `trees.tree.Tree`
    first, block_size, finished, fractional, rows = 0, BLOCK_SIZE, workspace[0], workspace[1], workspace[3]
    while first < len(row_indices):
        block_size = min(block_size, len(row_indices) - first, fraction_buffers.shape[1])
        fragment_count, parity, has_capacity = block_size, 0, True
        for i in range(block_size):
            row = rows[i] = row_indices[first + i]
            node = terminal_nodes[row]
            workspace[4, i], workspace[6, i], fraction_buffers[0, i] = first + i, max(node, ~node), 1.0
        while fragment_count and has_capacity:
            outputs, nodes, fractions = workspace[4 + parity], workspace[6 + parity], fraction_buffers[parity]
            parity, next_count, fractional_count = 1 - parity, 0, 0
            next_outputs, next_nodes = workspace[4 + parity], workspace[6 + parity]
            next_fractions = fraction_buffers[parity]
            for i in range(fragment_count):  # a branch-free partition, since the condition is unpredictable
                finished[to_unsigned(i - fractional_count)] = fractional[to_unsigned(fractional_count)] = i
                fractional_count += _is_fractional(tree, matrix, rows[i], nodes[i])
            for slot in range(fragment_count - fractional_count):
                i = to_unsigned(finished[slot])
                node, sums, fraction = nodes[i], out[to_unsigned(outputs[i])], fractions[i]
                for j in range(class_start[to_unsigned(node)], class_start[to_unsigned(node + 1)]):
                    sums[to_unsigned(class_codes[to_unsigned(j)])] += fraction * class_probabilities[to_unsigned(j)]
            for slot in range(fractional_count):
                i = to_unsigned(fractional[slot])
                start, stop = tree.child_start[to_unsigned(nodes[i])], tree.child_start[to_unsigned(nodes[i] + 1)]
                if next_count + stop - start > len(fractions):
                    has_capacity = False
                    break
                for child in range(start, stop):
                    target = to_unsigned(next_count + child - start)
                    rows[target], next_outputs[target] = row_indices[to_unsigned(outputs[i])], outputs[i]
                    next_nodes[target] = child
                    next_fractions[target] = fractions[i] * branch_fractions[to_unsigned(child)]
                next_count += stop - start
            _advance_rows(tree, matrix, rows, next_nodes[:next_count], workspace)
            fragment_count = next_count
        if has_capacity:
            first += block_size
        else:  # retry with a smaller block; a single row always fits
            for i in range(first, first + block_size):
                for code in range(out.shape[1]):
                    out[i, code] = 0.0
            block_size //= 2
