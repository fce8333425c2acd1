"""The Gini and entropy criteria of binary splits, and the state that their scoring shares.

An *impurity* here is multiplied by the weight of its rows, and a *gain* is the impurity that a split removes. Both
criteria follow from a sum of one *term* per class: the square of the class's weight for Gini, and its xlogx for
entropy. Adding and subtracting a large `grid` value rounds terms and gains, so that equal counts give equal gains
whatever the order of the rows.
"""

from typing import NamedTuple

import numpy as np

from nearleaf.kernels.trees.arithmetic import to_unsigned, xlogx
from nearleaf.kernels.trees.runs import KeyLayout
from nearleaf.runtime.jit import jitable
from nearleaf.runtime.signatures import BoolArray, Float64Array, Int64Array

GAIN_GRID = 2.0**19  # times a node's weight; rounds gains to about 1e-10 of that weight
NO_POSITION = -1


class BinarySplitParams(NamedTuple):
    """The parameters of the growing kernel for binary trees."""

    is_categorical: BoolArray  # per feature
    row_counts: Float64Array  # per training row: the number of rows that it counts as in `min_leaf_rows`
    has_unit_counts: bool
    has_leaf_limits: bool  # False if any one entry satisfies `min_leaf_rows` and `min_leaf_weight`
    is_gini: bool
    is_penalized: bool  # subtract log2(candidate split count) from each gain
    is_best_first: bool
    min_leaf_rows: float
    min_leaf_weight: float
    min_split_rows: float
    min_gain: float
    max_depth: int
    max_features: int
    seed: int
    layout: KeyLayout


class CategoryTable(NamedTuple):
    """A sparse contingency table of the categories at one node. Missing values are the last category."""

    run_classes: Int64Array  # per nonzero element
    run_weights: Float64Array
    run_start: Int64Array  # category i owns the elements run_start[i]:run_start[i + 1]
    entry_start: Int64Array  # and the sort keys entry_start[i]:entry_start[i + 1]
    weights: Float64Array  # per category
    row_counts: Float64Array
    rates: Float64Array  # per category: the sort value
    order: Int64Array  # the categories by ascending rate


class BinaryWorkspace(NamedTuple):
    """One thread's buffers for scoring and partitioning one column."""

    categories: CategoryTable
    node_weights: Float64Array  # per class
    left_weights: Float64Array  # per class
    left_terms: Float64Array  # per class
    right_terms: Float64Array  # per class
    partition_buffer: Int64Array  # per entry


class BinaryNode(NamedTuple):
    """The node being scored."""

    weight: float
    row_count: float
    impurity: float
    term_grid: float
    has_unit_weights: bool
    weights: np.ndarray  # per training row
    class_sums: np.ndarray  # CLASS_SUM, by ascending class code


@jitable(forceinline=True)
def compute_term(is_gini: bool, weight: float, grid: float) -> float:
    return (weight * weight if is_gini else xlogx(weight)) + grid - grid


@jitable(forceinline=True)
def compute_impurity(is_gini: bool, weight: float, term_sum: float) -> float:
    if not is_gini:
        return xlogx(weight) - term_sum
    return max(weight - term_sum / weight, 0.0) if weight > 0 else 0.0


@jitable(forceinline=True)
def round_gain(gain: float, node_weight: float) -> float:
    grid = GAIN_GRID * node_weight
    return max(gain, 0.0) + grid - grid


@jitable
def compute_side_impurity(
    is_gini: bool, node: BinaryNode, left_weights: np.ndarray, left_weight: float, is_right: bool
) -> float:
    """Return the impurity of the entries with the class weights `left_weights`, or of all others if `is_right`."""
    term_sum = 0.0
    for i in range(len(node.class_sums)):
        weight = left_weights[to_unsigned(node.class_sums[i]["code"])]
        term_sum += compute_term(is_gini, node.class_sums[i]["weight"] - weight if is_right else weight, node.term_grid)
    return compute_impurity(is_gini, node.weight - left_weight if is_right else left_weight, term_sum)


@jitable(forceinline=True)
def clear_class_weights(node: BinaryNode, class_weights: np.ndarray) -> None:
    for i in range(len(node.class_sums)):
        class_weights[to_unsigned(node.class_sums[i]["code"])] = 0.0


@jitable(forceinline=True)
def is_large_enough(params: BinarySplitParams, weight: float, row_count: float) -> bool:
    """Return True if a leaf may have this weight and row count."""
    return (weight >= params.min_leaf_weight) & (row_count >= params.min_leaf_rows)
