"""The structure of a tree, independent of the values in its nodes."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from nearleaf.kernels.trees.node_buffer import LEAF
from nearleaf.kernels.trees.traversal import PACKED_NODE, PackedTree


@dataclass(frozen=True, eq=False)
class TreeTopology:
    """Splits and edges. Nodes are in level order from the root, 0, so a node's children are consecutive and follow it.

    A row starts at the root. At each node, given its value of the feature `feature[node]`:

    - At a leaf, it stops.
    - A number, widened to float64, takes the first child if it is <= `threshold[node]`, and otherwise the second.
      Booleans are the numbers 0 and 1, and dates are days.
    - A category takes the child whose `branch` is its code. Only branches that training rows took are stored. With
      no such child (an empty branch, or a category unseen in training) the row stops at this node.
    - A missing value takes every child.

    A CART tree `is_binary`. Each split has the branches 0 and 1, and every row reaches exactly one leaf:

    - A missing value takes the branch `missing_branch[node]`.
    - A threshold of infinity, on a feature of any type, separates present values (branch 0) from missing ones.
    - A category in `get_subset(node)` takes branch 0. Every other category, seen in training or not, takes branch 1.
    """

    feature: np.ndarray  # per node: the feature that it splits on, or LEAF
    threshold: np.ndarray  # per node; NaN unless the split is numeric
    left_max: np.ndarray  # likewise: the greatest value <= threshold among the node's training rows
    right_min: np.ndarray  # the least value above it; every threshold in [left_max, right_min) splits those rows alike
    branch: np.ndarray  # per node, its incoming edge: a category code, or 0 for <= and 1 for >; 0 at the root
    child_start: np.ndarray  # the children of node i are range(child_start[i], child_start[i + 1])
    _: KW_ONLY  # the remaining arrays are None unless the tree is binary
    missing_branch: np.ndarray | None = None  # per node: 0 or 1; 0 at a leaf
    subset_start: np.ndarray | None = None  # node i owns subset_start[i]:subset_start[i + 1] of `subset_codes`
    subset_codes: np.ndarray | None = None  # the categories of each categorical split's first child, ascending

    def __len__(self) -> int:
        return len(self.feature)

    @property
    def leaf_count(self) -> int:
        """The number of leaves. Empty branches are not counted."""
        return int(np.count_nonzero(self.feature == LEAF))

    @property
    def depth(self) -> int:
        """The maximum number of splits on a path from the root."""
        return int(self.depths[-1])

    def get_children(self, node: int) -> range:
        """Return the children of `node` in ascending order of `branch`. A split has at least two."""
        return range(self.child_start[node], self.child_start[node + 1])

    @property
    def is_binary(self) -> bool:
        return self.missing_branch is not None

    def get_missing_child(self, node: int) -> int | None:
        """Return the child that a missing value takes at the split `node`, or None if it takes every child."""
        return None if self.missing_branch is None else int(self.child_start[node] + self.missing_branch[node])

    def get_subset(self, node: int) -> np.ndarray:
        """Return the category codes that take the first child of a binary categorical split. Otherwise it is empty."""
        return self.packed.subset_codes[self.packed.subset_start[node] : self.packed.subset_start[node + 1]]

    def is_presence_split(self, node: int) -> bool:
        """Return True if `node` separates present values (the first child) from missing ones."""
        return bool(self.threshold[node] == np.inf)

    @cached_property
    def parents(self) -> np.ndarray:
        """Each node's parent; -1 for the root."""
        return np.concatenate(([-1], np.arange(len(self)).repeat(self.child_start[1:] - self.child_start[:-1])))

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes of each depth."""
        level_starts = [0, 1]
        while level_starts[-1] < len(self):
            level_starts.append(int(self.child_start[level_starts[-1]]))
        return [slice(*bounds) for bounds in pairwise(level_starts)]

    @cached_property
    def depths(self) -> np.ndarray:
        """Each node's depth; 0 for the root."""
        return np.arange(len(self.levels)).repeat([level.stop - level.start for level in self.levels])

    def sum_subtrees(self, values: np.ndarray) -> np.ndarray:
        """Return, for each node, the sum of `values` over itself and its descendants, along the first axis."""
        sums = values.copy()
        for level in reversed(self.levels[1:]):
            np.add.at(sums, self.parents[level], sums[level])
        return sums

    @cached_property
    def packed(self) -> PackedTree:
        """The nodes in the layout of the traversal kernels."""
        nodes, is_leaf = np.empty(len(self), PACKED_NODE), self.feature == LEAF
        nodes["threshold"], nodes["feature"] = np.where(is_leaf, np.inf, self.threshold), self.feature.clip(0)
        nodes["first_child"] = np.where(is_leaf, np.arange(len(self)), self.child_start[:-1])
        if self.missing_branch is None or self.subset_start is None or self.subset_codes is None:
            binary_arrays = np.arange(len(self)), np.zeros(len(self) + 1, np.int64), np.zeros(0, np.int64)
        else:
            binary_arrays = nodes["first_child"] + self.missing_branch, self.subset_start, self.subset_codes
        has_categories = bool(np.isnan(nodes["threshold"]).any())
        return PackedTree(nodes, self.branch, self.child_start, *binary_arrays, has_categories)
