"""A fitted classification tree: a topology, and the class weights in each node."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearleaf.data.schema import Schema
from nearleaf.data.targets import CLASS_TIE_TOLERANCE, select_classes
from nearleaf.errors import InputError
from nearleaf.kernels.trees.node_buffer import LEAF as LEAF
from nearleaf.trees.node_buffer import compute_offsets
from nearleaf.trees.topology import TreeTopology

# The other fields are int64.
_FLOAT_FIELDS = ("threshold", "left_max", "right_min", "class_weight_sums", "class_weights", "node_probabilities")
_LEAF_VALUES = {"feature": LEAF, "threshold": np.nan, "left_max": np.nan, "right_min": np.nan, "missing_branch": 0}
_BINARY_FIELDS = ("missing_branch", "subset_start", "subset_codes")


class SparseProbabilities(NamedTuple):
    """The positive class probabilities of all nodes. Node i owns start[i]:start[i + 1] of the other two arrays."""

    start: np.ndarray
    codes: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Tree(TreeTopology):
    """A `TreeTopology` with sparse class weight sums as its node values.

    A row starts with a fraction of 1, which is multiplied by `branch_fractions[child]` for each child that a missing
    value takes. Its probabilities are the sum of fraction x `get_probabilities(node)` over the nodes where it stops.
    Its class is `select_classes` of those: the first class within CLASS_TIE_TOLERANCE of the maximum.
    """

    class_start: np.ndarray  # node i owns class_start[i]:class_start[i + 1] of the next two arrays
    class_codes: np.ndarray  # the classes present at each node, ascending
    class_weight_sums: np.ndarray  # their positive training weights: sample weight x class weight x fraction
    class_weights: np.ndarray  # per class: the positive multiplier derived from class_weight, or 1
    # Of shape (node_count, class_count), if shrinkage or distillation replaces the nodes' class frequencies.
    node_probabilities: np.ndarray | None = field(default=None, kw_only=True)
    # The numeric split features whose training values were all 0 or 1. Their conditions are displayed with "=".
    indicator_features: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64), kw_only=True)

    @property
    def class_count(self) -> int:
        return len(self.class_weights)

    def get_class_weight_sums(self, node: int) -> np.ndarray:
        """Return the training weight of each class at `node`."""
        entries = slice(self.class_start[node], self.class_start[node + 1])
        return np.bincount(self.class_codes[entries], self.class_weight_sums[entries], self.class_count)

    def get_class_counts(self, node: int) -> np.ndarray:
        """Return the row count of each class at `node`, without class weights. These are the counts to display.

        A sample weight is a repeat count, and a row with a missing value counts as its fraction.
        """
        return self.get_class_weight_sums(node) / self.class_weights

    def get_probabilities(self, node: int) -> np.ndarray:
        """Return the class probabilities of a row that stops at `node`."""
        if self.node_probabilities is not None:
            return self.node_probabilities[node].copy()
        return self.get_class_weight_sums(node) / self.node_weights[node]

    @cached_property
    def class_sample_counts(self) -> np.ndarray:
        """`class_weight_sums` without class weights."""
        return self.class_weight_sums / self.class_weights[self.class_codes]

    @cached_property
    def node_weights(self) -> np.ndarray:
        """Each node's training weight."""
        return np.add.reduceat(self.class_weight_sums, self.class_start[:-1])

    @cached_property
    def node_sample_counts(self) -> np.ndarray:
        """Each node's row count, without class weights."""
        return np.add.reduceat(self.class_sample_counts, self.class_start[:-1])

    @cached_property
    def branch_fractions(self) -> np.ndarray:
        """Each node's weight divided by the total of itself and its siblings; 1 for the root."""
        groups = self.parents + 1
        return self.node_weights / np.bincount(groups, self.node_weights)[groups]

    @cached_property
    def class_frequencies(self) -> np.ndarray:
        """`class_weight_sums` normalized per node."""
        return self.class_weight_sums / self.node_weights[self._entry_nodes]

    @cached_property
    def sparse_probabilities(self) -> SparseProbabilities:
        """`get_probabilities` of every node."""
        if self.node_probabilities is None:
            return SparseProbabilities(self.class_start, self.class_codes, self.class_frequencies)
        nodes, codes = self.node_probabilities.nonzero()
        start = nodes.searchsorted(np.arange(len(self) + 1))
        return SparseProbabilities(start, codes.copy(), self.node_probabilities[nodes, codes])

    def make_class_weight_matrix(self) -> np.ndarray:
        """Return `get_class_weight_sums` of every node, with shape (node_count, class_count)."""
        matrix = np.zeros((len(self), self.class_count))
        matrix[self._entry_nodes, self.class_codes] = self.class_weight_sums
        return matrix

    @cached_property
    def predicted_classes(self) -> np.ndarray:
        """For each node, the class code of a row that stops only there."""
        if self.node_probabilities is not None:
            return select_classes(self.node_probabilities)
        starts, probabilities = self.class_start[:-1], self.class_frequencies
        is_tied = probabilities >= np.maximum.reduceat(probabilities, starts)[self._entry_nodes] - CLASS_TIE_TOLERANCE
        return np.minimum.reduceat(np.where(is_tied, self.class_codes, self.class_count), starts)

    @cached_property
    def _entry_nodes(self) -> np.ndarray:
        """The node of each element of `class_weight_sums`."""
        return np.arange(len(self)).repeat(self.class_start[1:] - self.class_start[:-1])

    def keep_splits(self, is_kept: np.ndarray) -> "Tree":
        """Return the tree in which every node outside the mask `is_kept` is a leaf. The others keep their order."""
        is_split, is_reached = is_kept & (self.feature != LEAF), np.ones(len(self), bool)
        for level in self.levels[1:]:
            is_reached[level] = is_split[self.parents[level]]
            is_split[level] &= is_reached[level]
        is_kept, has_entry = is_split[is_reached], is_reached[self._entry_nodes]
        changes: dict[str, Any] = {
            name: np.where(is_kept, getattr(self, name)[is_reached], leaf_value)
            for name, leaf_value in _LEAF_VALUES.items()
            if getattr(self, name) is not None
        }
        if self.subset_start is not None and self.subset_codes is not None:
            sizes = np.diff(self.subset_start)
            changes["subset_start"] = compute_offsets((sizes * is_split)[is_reached])
            changes["subset_codes"] = self.subset_codes[is_split.repeat(sizes)]
        if self.node_probabilities is not None:
            changes["node_probabilities"] = self.node_probabilities[is_reached]
        return replace(
            self,
            branch=self.branch[is_reached],
            child_start=1 + compute_offsets((np.diff(self.child_start) * is_split)[is_reached]),
            class_start=compute_offsets(np.diff(self.class_start)[is_reached]),
            class_codes=self.class_codes[has_entry],
            class_weight_sums=self.class_weight_sums[has_entry],
            **changes,
        )

    def compute_impurities(self, criterion: str) -> np.ndarray:
        """Return each node's Gini impurity if `criterion` is "gini", and otherwise its entropy in bits."""
        frequencies = self.class_frequencies
        losses = 1 - frequencies if criterion == "gini" else 0.0 - np.log2(frequencies)
        return np.add.reduceat(frequencies * losses, self.class_start[:-1])

    def compute_importances(self, feature_count: int, criterion: str) -> np.ndarray:
        """Return each feature's fraction of the total impurity reduction, or all zeros for a single leaf."""
        costs = self.node_weights * self.compute_impurities(criterion)
        reductions, is_split = costs - np.bincount(self.parents[1:], costs[1:], len(self)), self.feature != LEAF
        totals = np.bincount(self.feature[is_split], reductions[is_split].clip(0), feature_count).astype(np.float64)
        return totals / (totals.sum() or 1.0)

    def validate_arrays(self, schema: Schema, class_count: int) -> None:
        """Raise InputError unless the arrays are a valid tree over `schema`. The kernels do no bounds checks."""
        for name in (spec.name for spec in fields(self)):
            array, dtype = getattr(self, name), np.dtype(np.float64 if name in _FLOAT_FIELDS else np.int64)
            if array is None and (name == "node_probabilities" or (name in _BINARY_FIELDS and not self.is_binary)):
                continue
            has_type = isinstance(array, np.ndarray) and array.dtype == dtype
            _check_all(has_type and array.ndim == 1 + (name == "node_probabilities"), f"type of {name}")
        _validate_topology(self, schema)
        _check_all(self.class_count == class_count, "class count")
        _check_all(len(self.class_codes) == len(self.class_weight_sums), "class count")
        _check_all(_is_offset_array(self.class_start, len(self), 0, len(self.class_codes)), "class offsets")
        _check_all(np.diff(self.class_start) > 0, "class offsets")
        _check_all((self.class_codes >= 0) & (self.class_codes < class_count), "class codes")
        _check_all(_is_sorted_within_groups(self.class_codes, self._entry_nodes), "class order")
        with np.errstate(all="ignore"):
            derived = self.node_sample_counts, self.branch_fractions, self.class_frequencies
        for weights in (self.class_weight_sums, self.class_weights, *derived):
            _check_all((weights > 0) & np.isfinite(weights), "weights")
        if (probabilities := self.node_probabilities) is not None:
            _check_all(probabilities.shape == (len(self), class_count), "probabilities")
            _check_all((probabilities >= 0).all() and np.allclose(probabilities.sum(axis=1), 1, 1e-9), "probabilities")


def _validate_topology(tree: TreeTopology, schema: Schema) -> None:
    lengths = {len(tree.threshold), len(tree.left_max), len(tree.right_min), len(tree.branch)}
    _check_all(len(tree) > 0 and lengths == {len(tree)}, "node count")
    _check_all(_is_offset_array(tree.child_start, len(tree), 1, len(tree)), "child offsets")
    _check_all(tree.child_start[:-1] > np.arange(len(tree)), "node order")
    _check_all((tree.feature >= LEAF) & (tree.feature < len(schema)), "feature indices")
    child_counts, is_split = np.diff(tree.child_start), tree.feature != LEAF
    category_counts = np.append(schema.category_counts, 0)[tree.feature]
    is_presence = is_split & (tree.threshold == np.inf) & tree.is_binary
    is_numeric = is_split & (category_counts == 0) & ~is_presence
    _check_all(np.where(is_split, child_counts >= 2, child_counts == 0), "branch count")
    for values in (np.where(is_presence, np.nan, tree.threshold), tree.left_max, tree.right_min):
        _check_all(np.where(is_numeric, np.isfinite(values), np.isnan(values)), "thresholds")
    _check_all(~is_numeric | ((tree.left_max <= tree.threshold) & (tree.threshold < tree.right_min)), "thresholds")
    branch_counts = np.append(np.where(is_numeric | tree.is_binary, 2, category_counts), 1)[tree.parents]
    _check_all((tree.branch >= 0) & (tree.branch < branch_counts), "branch codes")
    _check_all(_is_sorted_within_groups(tree.branch, tree.parents), "branch order")
    if tree.missing_branch is None or tree.subset_start is None or tree.subset_codes is None:
        _check_all(tree.subset_start is None and tree.subset_codes is None, "category subsets")
        return
    _check_all(len(tree.missing_branch) == len(tree), "missing-value branches")
    _check_all((tree.missing_branch >= is_presence) & (tree.missing_branch <= is_split), "missing-value branches")
    _check_all(_is_offset_array(tree.subset_start, len(tree), 0, len(tree.subset_codes)), "subset offsets")
    subset_sizes = np.diff(tree.subset_start)
    _check_all((subset_sizes > 0) == (is_split & np.isnan(tree.threshold)), "category subsets")
    nodes = np.arange(len(tree)).repeat(subset_sizes)
    _check_all((tree.subset_codes >= 0) & (tree.subset_codes < category_counts[nodes]), "category subsets")
    _check_all(_is_sorted_within_groups(tree.subset_codes, nodes), "category subsets")


def _check_all(conditions: bool | np.bool_ | np.ndarray, subject: str) -> None:
    if not np.all(conditions):
        raise InputError(f"The tree is corrupt: invalid {subject}.")


def _is_offset_array(offsets: np.ndarray, range_count: int, first: int, last: int) -> bool:
    has_valid_ends = len(offsets) == range_count + 1 and offsets[0] == first and offsets[-1] == last
    return bool(has_valid_ends and (offsets[1:] >= offsets[:-1]).all())


def _is_sorted_within_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return (values[1:] > values[:-1]) | (groups[1:] != groups[:-1])
