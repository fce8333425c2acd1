"""Build a kd-tree without sorting: choose splits on a sample, route every row to its leaf, and pack the leaves.

A leaf's rows are stored in blocks, column by column, as 16-bit codes on a grid that spans the leaf's box. With blocks
of four rows, a leaf of five rows (a to e) and two columns is padded with its first row:

    members   a  b  c  d              | e  a  a  a
    codes     a0 b0 c0 d0 a1 b1 c1 d1 | e0 a0 a0 a0 e1 a1 a1 a1
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from nearleaf.kernels.simd import vector
from nearleaf.kernels.simd.blocks import BLOCK
from nearleaf.kernels.simd.intrinsics import store_vector
from nearleaf.kernels.simd.vector import LANES, load, maximum, minimum
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import (
    DynamicMatrix,
    Float64Array,
    Float64Matrix,
    Int64Array,
    Int64Matrix,
    UInt16Array,
    UInt32Array,
)

MAX_CODE = 65535.0
MIN_BOX_EXTENT, MAX_BOX_EXTENT = 1e-290, 1e290  # keep a grid's scale within float64
ROWS_PER_TRAVERSAL = 512


class Splits(NamedTuple):
    """Arrays indexed by node. The root is node 0."""

    children: UInt32Array  # the first of two consecutive children; for a leaf, its own index
    columns: UInt32Array
    thresholds: Float64Array  # a point above this goes to the second child; infinite for a leaf


class KdTreeArrays(NamedTuple):
    splits: Splits
    multipliers: Float64Matrix  # (1, columns)
    lows: Float64Matrix  # each node's bounding box, padded to a multiple of LANES
    highs: Float64Matrix
    scales: Float64Array  # a leaf's codes per unit of distance; 0 if its extent is too large for a grid
    starts: Int64Array  # a leaf's offset in `members`
    sizes: Int64Array
    members: UInt32Array  # row indices
    codes: UInt16Array


@kernel
def build_splits(
    sample: Float64Matrix,
    multipliers: Float64Matrix,
    max_leaf_size: int,
    splits: Splits,
    order: UInt32Array,
    stack: Int64Matrix,
) -> tuple[int, int]:
    """Split `sample` until no divisible leaf exceeds `max_leaf_size`. Return the node count and the depth."""
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, 0, len(sample), 0
    node_count, top, max_depth = 1, 1, 0
    while top:
        top -= 1
        node, start, stop, depth = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
        max_depth = max(max_depth, depth)
        splits.children[node], splits.columns[node], splits.thresholds[node] = node, 0, np.inf
        if stop - start <= max_leaf_size:
            continue
        column, threshold = _choose_split(sample, multipliers, order[start:stop])
        middle = start
        for n in range(start, stop):
            point = order[n]
            order[n], order[middle] = order[middle], point
            middle += sample[point, column] <= threshold
        if start < middle < stop:
            splits.children[node], splits.columns[node], splits.thresholds[node] = node_count, column, threshold
            stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = node_count + 1, middle, stop, depth + 1
            top += 1
            stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = node_count, start, middle, depth + 1
            node_count, top = node_count + 2, top + 1
    return node_count, max_depth


@jitable(forceinline=True)
def _choose_split(sample: ndarray, multipliers: ndarray, points: ndarray) -> tuple[int, float]:
    """Return the column with the largest mean deviation, and its mean. Unlike a median, a mean separates ties."""
    width, weight = sample.shape[1], 1 / len(points)
    column, threshold, max_deviation = 0, np.inf, 0.0
    for first in range(0, width, LANES):
        origin, means, deviations = load(sample, points[0], first, width), vector.make_zeros(), vector.make_zeros()
        for point in points:  # relative to one of the points, a constant column has no rounding error
            means = means + (load(sample, point, first, width) * weight - origin * weight)
        means = means + origin
        for point in points:
            deviations = deviations + abs(load(sample, point, first, width) - means)
        deviations = deviations * load(multipliers, 0, first, width)
        for position in range(min(LANES, width - first)):
            if vector.get_lane(deviations, position) > max_deviation:
                column, max_deviation = first + position, vector.get_lane(deviations, position)
                threshold = vector.get_lane(means, position)
    return column, threshold


@kernel
def find_leaves(splits: Splits, points: DynamicMatrix, leaves: UInt32Array) -> None:
    """Fill the zeroed `leaves`. Points advance level by level, which overlaps their loads and avoids branches."""
    for start in range(0, len(points), ROWS_PER_TRAVERSAL):
        moved = np.uint32(1)
        while moved:
            moved = np.uint32(0)
            for i in range(np.uint64(start), np.uint64(min(start + ROWS_PER_TRAVERSAL, len(points)))):
                node = leaves[i]
                child = np.uint32(splits.children[node] + (points[i, splits.columns[node]] > splits.thresholds[node]))
                leaves[i] = child
                moved |= node ^ child


@kernel
def group_by_leaf(leaves: UInt32Array, multiple: int, starts: Int64Array, sizes: Int64Array, out: UInt32Array) -> int:
    """Write point indices to `out` by leaf, each padded to a `multiple`. Fill the zeroed `sizes`; return the length."""
    for leaf in leaves:
        sizes[leaf] += 1
    length = 0
    for leaf in range(len(sizes)):
        starts[leaf] = length
        length += (sizes[leaf] + multiple - 1) // multiple * multiple
    for i in range(len(leaves)):
        out[np.uint64(starts[leaves[i]])] = i
        starts[leaves[i]] += 1
    for leaf in range(len(sizes)):
        starts[leaf] -= sizes[leaf]
        for n in range(sizes[leaf], (sizes[leaf] + multiple - 1) // multiple * multiple):
            out[starts[leaf] + n] = out[starts[leaf]]
    return length


@kernel
def pack_leaves(
    tree: KdTreeArrays, first_node: int, last_node: int, points: DynamicMatrix, indices: UInt32Array
) -> None:
    """Fill the boxes and codes of the leaves in a node range. `indices` locates their members in `points`."""
    width = points.shape[1]
    for node in range(first_node, last_node):
        leaf_indices = indices[tree.starts[node] - tree.starts[first_node] :]
        extent = MIN_BOX_EXTENT
        for first in range(0, width, LANES):
            low, high = vector.make_zeros() + np.inf, vector.make_zeros() - np.inf
            for i in range(tree.sizes[node]):
                values = load(points, leaf_indices[i], first, width)
                low, high = minimum(low, values), maximum(high, values)
            store_vector(tree.lows[node], first, low)
            store_vector(tree.highs[node], first, high)
            extent = max(extent, vector.reduce_max(maximum(high - low, 0.0) * load(tree.multipliers, 0, first, width)))
        scale = tree.scales[node] = MAX_CODE / extent if extent < MAX_BOX_EXTENT else 0.0
        for start in range(0, tree.sizes[node] if scale else 0, BLOCK):
            block = leaf_indices[start:]
            for j in range(width):
                codes = tree.codes[(tree.starts[node] + start) * width + j * BLOCK :]
                origin, multiplier = tree.lows[node, j], tree.multipliers[0, j]
                for i in range(BLOCK):
                    codes[i] = np.int32((points[block[i], j] - origin) * multiplier * scale + 0.5)


@kernel
def merge_child_boxes(tree: KdTreeArrays) -> None:
    """Set each internal node's bounding box to the union of its children's."""
    for node in range(len(tree.lows) - 1, -1, -1):
        child = tree.splits.children[node]
        for j in range(tree.lows.shape[1] if child != node else 0):
            tree.lows[node, j] = min(tree.lows[child, j], tree.lows[child + 1, j])
            tree.highs[node, j] = max(tree.highs[child, j], tree.highs[child + 1, j])
