"""The intermediate values of fitting a tree, for worked steps. Entropies are in bits; weights are training weights."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nearleaf.trees.tree import Tree


class StopReason(StrEnum):
    """Why a node is a leaf. The values are parts of message keys."""

    PURE = "pure"  # all rows have one class
    MAX_DEPTH = "max_depth"
    TOO_FEW_ROWS = "too_few_rows"  # its weight is below 2 * min_samples_leaf
    NO_USABLE_COLUMN = "no_usable_column"  # every feature has a `RejectionReason`
    NO_GAIN = "no_gain"
    SIZE_LIMIT = "size_limit"  # CART's max_leaf_nodes, min_samples_split or min_impurity_decrease


class RejectionReason(StrEnum):
    """Why a feature cannot split a node. The values are parts of message keys."""

    ONE_VALUE = "one_value"  # at most one distinct non-missing value
    SMALL_BRANCHES = "small_branches"  # no split has two branches of `min_branch_weight`
    NO_GAIN = "no_gain"  # the gain of the best threshold does not exceed the penalty


@dataclass(frozen=True, eq=False)
class ThresholdCandidates:
    """The thresholds scored for one numeric feature, ascending. Each lies between two values present at the node."""

    left_max: np.ndarray
    right_min: np.ndarray
    threshold: np.ndarray  # as the tree would store it
    expected_entropy: np.ndarray
    gain: np.ndarray  # before the penalty
    best_index: int  # the first maximum of `gain`


@dataclass(frozen=True, eq=False)
class ColumnTrace:
    """One feature at one node: gain = known_fraction * (known_entropy - expected_entropy) - penalty.

    A feature rejected for ONE_VALUE, or a numeric one for SMALL_BRANCHES, is described as a single branch.
    """

    feature: int
    rejection_reason: RejectionReason | None
    branches: np.ndarray  # the category codes present, or 0 for <= and 1 for > at the best threshold
    branch_weights: np.ndarray
    pair_keys: np.ndarray  # ascending: branch index x class count + class code, for the pairs present
    pair_weights: np.ndarray
    entropies: np.ndarray  # per branch
    missing_class_weights: np.ndarray  # of the rows whose value is missing
    known_class_weights: np.ndarray  # of the other rows
    known_fraction: float  # their fraction of the node's weight
    known_entropy: float
    expected_entropy: float
    penalty: float  # log2(threshold count) / node weight if thresholds are penalized; otherwise 0
    gain: float
    split_information: float  # with the missing rows as an additional branch
    gain_ratio: float  # 0 if split_information is 0
    min_branch_weight: float  # min_samples_leaf, or up to 25 for penalized thresholds in a large node
    candidates: ThresholdCandidates | None  # None for a categorical feature, or if no threshold is valid
    is_averaged: bool  # counts in the average gain: it is not rejected, and not of high cardinality
    is_eligible: bool  # not rejected and, under the gain ratio criterion, of at least average gain

    def get_class_weights(self, branch_index: int) -> np.ndarray:
        """Return the weight of each class in `branches[branch_index]`."""
        branch_indices, class_codes = np.divmod(self.pair_keys, len(self.known_class_weights))
        mask = branch_indices == branch_index
        return np.bincount(class_codes[mask], self.pair_weights[mask], len(self.known_class_weights))


@dataclass(frozen=True, eq=False)
class NodeTrace:
    """The selection of one node's split."""

    node: int  # in `Trace.unpruned_tree`
    row_indices: np.ndarray  # in the dataset, ascending
    weights: np.ndarray  # of each row at this node: sample weight x class weight x fraction
    class_weight_sums: np.ndarray
    entropy: float
    columns: tuple[ColumnTrace, ...]  # omits the categorical features of ancestors; empty if no feature was scored
    average_gain: float | None  # under the gain ratio criterion, if any feature is averaged
    best_feature: int | None  # None at a leaf
    tied_features: tuple[int, ...]  # later features with the same value of the criterion
    stop_reason: StopReason | None  # None at a split


@dataclass(frozen=True)
class CollapseStep:
    """A subtree that became a leaf because its training error is no lower than the leaf's."""

    node: int
    leaf_errors: float
    subtree_errors: float


class PruningAction(StrEnum):
    KEEP = "keep"
    LEAF = "leaf"  # if leaf_error is within 0.1 of the minimum estimate
    RAISE = "raise"  # otherwise, if raised_error is within 0.1 of subtree_error


@dataclass(frozen=True)
class PruningStep:
    """One comparison of estimated errors. After RAISE, the raised nodes are compared again on their new rows."""

    node: int  # the node of `Trace.unpruned_tree` that supplies this split
    weight: float
    errors: float  # the training error as a leaf
    leaf_error: float
    subtree_error: float
    raised_error: float  # if the largest branch received all of the node's rows
    largest_child: int  # the root of that branch in `Trace.unpruned_tree`
    action: PruningAction


@dataclass(frozen=True, eq=False)
class Trace:
    """The record of one fit."""

    unpruned_tree: Tree  # before collapsing and pruning; every node index in the trace refers to it
    nodes: tuple[NodeTrace, ...]  # nodes[i] is node i, for the nodes above the requested depth (the root has depth 0)
    collapse_steps: tuple[CollapseStep, ...]  # at every depth
    pruning_steps: tuple[PruningStep, ...]  # at every depth, in post-order
